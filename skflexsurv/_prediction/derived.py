"""Distributions built on others: the time remaining, and a population's average."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skflexsurv._blocks import blocks, log_mean_exp
from skflexsurv._prediction.law import Law
from skflexsurv._prediction.posterior import Precision
from skflexsurv._typing import FloatArray, IntArray

_TINY = -40.0  # below this log, a probability equals its cumulative hazard


def _log_growth(larger: FloatArray, smaller: FloatArray) -> FloatArray:
    """Return the log of a cumulative hazard's rise, kept positive despite rounding."""
    growth = np.fmax(larger - smaller, np.finfo(float).tiny)
    return larger + np.log(-np.expm1(-growth))


@dataclass(frozen=True)
class Residual(Law):
    """The log time remaining, given survival to a log time ``elapsed`` for each row."""

    whole: Law
    elapsed: FloatArray  # -inf at time zero
    common: bool  # whether one time was given for all rows
    precision: Precision
    spent: FloatArray  # the whole life's ``log_h`` at ``elapsed``

    @classmethod
    def after(
        cls,
        whole: Law,
        elapsed: FloatArray,
        common: bool,
        precision: Precision = Precision.TAILS,
    ) -> Self:
        """Condition ``whole`` on survival to ``elapsed``."""
        if isinstance(whole, Residual):
            elapsed = np.logaddexp(whole.elapsed, elapsed)
            common, whole = common and whole.common, whole.whole
        started = elapsed > -np.inf
        start = np.where(started, elapsed, whole.guess(0.01))
        tails = precision is Precision.TAILS
        whole = whole.for_life_after(start) if tails else whole.at(precision)
        spent = whole.log_h(start[:, None])[:, 0]
        return cls(whole, elapsed, common, precision, np.where(started, spent, -np.inf))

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
        if precision is Precision.HAZARD:  # the rest of a life reaches further out
            precision = Precision.LATE
        if precision is self.precision:
            return self
        return self.after(self.whole, self.elapsed, self.common, precision)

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
        return _log_growth(self.whole.log_h(total), self.spent[:, None]) + log_share

    def shared_log_h(self, points: FloatArray) -> FloatArray:
        if not self.common:
            return super().shared_log_h(points)
        if self.elapsed[0] == -np.inf:
            return self.whole.shared_log_h(points)
        total, log_share = self[:1]._total(points[None])
        log_h = self.whole.shared_log_h(np.append(self.elapsed[0], total))
        return _log_growth(log_h[:, 1:], log_h[:, :1]) + log_share

    def log_sf_by_draw(self, u: FloatArray) -> FloatArray:
        total, log_share = self._total(u)
        started = self.elapsed > -np.inf
        start = np.where(started, self.elapsed, 0)
        log_sf = self.whole.log_sf_by_draw(np.column_stack([start, total]))
        log_sf[~started, 0] = 0
        fall = log_sf[:, 1:] - log_sf[:, :1]
        return np.fmax(fall * np.exp(log_share)[..., None], -np.inf)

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

    def _average(
        self, points: FloatArray, log_h_at: Callable[[Law, FloatArray], FloatArray]
    ) -> FloatArray:
        """Average the members' curves, with precision in both tails."""
        log_cdf, log_sf = np.full((2, len(points)), -np.inf)
        for rows in blocks(len(self.members), len(points), 1_048_576):
            log_h = log_h_at(self.members[rows], points).T
            hazard, log_weight = (
                np.exp(log_h),
                np.log(log_h.shape[1] * self.share[rows]),
            )
            early = np.where(log_h < _TINY, log_h, np.log(-np.expm1(-hazard)))
            log_cdf = np.logaddexp(log_cdf, log_mean_exp(log_weight + early))
            log_sf = np.logaddexp(log_sf, log_mean_exp(log_weight - hazard))
        log_sf = np.where(log_cdf < -1, np.log1p(-np.exp(log_cdf)), log_sf)
        return np.where(log_cdf < _TINY, log_cdf, np.log(-log_sf))

    def log_h(self, u: FloatArray) -> FloatArray:
        def exactly(members: Law, points: FloatArray) -> FloatArray:
            return members.log_h(np.broadcast_to(points, (len(members), len(points))))

        return self._average(u.ravel(), exactly).reshape(u.shape)

    def shared_log_h(self, points: FloatArray) -> FloatArray:
        log_h = self._average(points, type(self.members).shared_log_h)
        return np.tile(log_h, (len(self), 1))

    def log_sf_by_draw(self, u: FloatArray) -> FloatArray:
        survival = self.members.mean_survival_by_draw(self.share, u.ravel())
        return np.log(survival.clip(0, 1)).reshape(*u.shape, -1)

    def guess(self, q: float) -> FloatArray:
        return np.full(len(self), np.median(self.members.guess(q)))

    def sample(self, rng: np.random.Generator) -> FloatArray:
        chosen = rng.choice(len(self.members), len(self), p=self.share)
        return self.members[chosen].sample(rng)
