"""Distributions built on others: the time remaining, and a population's average."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skflexsurv._prediction.law import Law
from skflexsurv._prediction.mixture import blocks, log_mean_exp
from skflexsurv._prediction.posterior import Precision
from skflexsurv._typing import FloatArray, IntArray


@dataclass(frozen=True)
class Residual(Law):
    """The log time remaining, given survival to a log time ``elapsed`` for each row."""

    whole: Law
    elapsed: FloatArray  # -inf at time zero
    spent: FloatArray  # the whole life's ``log_h`` at ``elapsed``
    precision: Precision

    @classmethod
    def after(
        cls, whole: Law, elapsed: FloatArray, precision: Precision = Precision.TAILS
    ) -> Self:
        """Condition ``whole`` on survival to ``elapsed``."""
        whole, started = whole.at(precision), elapsed > -np.inf
        spent = whole.log_h(np.where(started, elapsed, 0)[:, None])[:, 0]
        return cls(whole, elapsed, np.where(started, spent, -np.inf), precision)

    def __post_init__(self) -> None:
        object.__setattr__(self, "posterior", self.whole.posterior)

    def __len__(self) -> int:
        return len(self.whole)

    def __getitem__(self, rows: slice | IntArray) -> Self:
        return replace(
            self,
            whole=self.whole[rows],
            elapsed=self.elapsed[rows],
            spent=self.spent[rows],
        )

    def at(self, precision: Precision) -> Self:
        if precision is self.precision:
            return self
        return self.after(self.whole, self.elapsed, precision)

    def _total(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the log of the whole time, and of the share of its hazard to count.

        A stretch that is tiny beside the elapsed time would be lost to rounding, so
        it takes its share of the hazard over a longer one.
        """
        shortest = np.log(self.posterior.difference_step)
        stretch = np.maximum(u, self.elapsed[:, None] + shortest)
        return np.logaddexp(self.elapsed[:, None], stretch), u - stretch

    def log_h(self, u: FloatArray) -> FloatArray:
        total, log_share = self._total(u)
        log_h = self.whole.log_h(total)
        growth = np.fmax(log_h - self.spent[:, None], np.finfo(float).tiny)
        return log_h + np.log(-np.expm1(-growth)) + log_share

    def log_sf_by_draw(self, u: FloatArray) -> FloatArray:
        total, log_share = self._total(u)
        started = self.elapsed[:, None] > -np.inf
        before = self.whole.log_sf_by_draw(np.where(started, self.elapsed[:, None], 0))
        log_sf = self.whole.log_sf_by_draw(total) - np.where(
            started[..., None], before, 0
        )
        return np.fmax(log_sf * np.exp(log_share)[..., None], -np.inf)

    def guess(self, q: float) -> FloatArray:
        return self.whole.guess(q)


@dataclass(frozen=True)
class Average(Law):
    """The distribution of a random one of ``members``, repeated ``copies`` times."""

    members: Law
    share: FloatArray  # positive, summing to one
    copies: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "posterior", self.members.posterior)

    def __len__(self) -> int:
        return self.copies

    def __getitem__(self, rows: slice | IntArray) -> Self:
        return replace(self, copies=len(np.empty(self.copies)[rows]))

    def at(self, precision: Precision) -> Self:
        return replace(self, members=self.members.at(precision))

    def log_h(self, u: FloatArray) -> FloatArray:
        points, size = u.ravel(), len(self.members)
        result, log_weight = np.empty(len(points)), np.log(size * self.share)
        for some in blocks(len(points), size, 1_048_576):
            shape = size, len(points[some])
            log_h = self.members.log_h(np.broadcast_to(points[some], shape)).T
            hazard = np.exp(log_h)
            cdf = -np.expm1(-hazard) @ self.share
            # Each form keeps its precision in its own range.
            late = -log_mean_exp(log_weight - hazard)
            total = np.where(cdf < 0.5, -np.log1p(-cdf), late)
            early = log_mean_exp(log_weight + log_h)
            result[some] = np.where(cdf > 1e-200, np.log(total), early)
        return result.reshape(u.shape)

    def log_sf_by_draw(self, u: FloatArray) -> FloatArray:
        points, n_draws = u.ravel(), len(self.posterior.draws)
        survival = np.zeros((len(points), n_draws))
        for rows in blocks(len(self.members), survival.size):
            members = self.members[rows]
            at = np.broadcast_to(points, (len(members), len(points)))
            survival += np.tensordot(
                self.share[rows], np.exp(members.log_sf_by_draw(at)), 1
            )
        return np.log(survival).reshape(*u.shape, n_draws)

    def guess(self, q: float) -> FloatArray:
        return np.full(len(self), np.median(self.members.guess(q)))

    def sample(self, rng: np.random.Generator) -> FloatArray:
        chosen = rng.choice(len(self.members), len(self), p=self.share)
        return self.members[chosen].sample(rng)
