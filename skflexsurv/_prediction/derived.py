"""Distributions built on one other: the time remaining, and a population's average."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skflexsurv._blocks import BLOCK_SIZE, blocks
from skflexsurv._data.observations import Observations
from skflexsurv._prediction.combined import Mixture
from skflexsurv._prediction.coresets.validation import EARLY
from skflexsurv._prediction.distribution import (
    ROUGH,
    TAIL,
    Accuracy,
    Index,
    Logs,
    Predictive,
    Request,
)
from skflexsurv._prediction.rows import Rows
from skflexsurv._typing import FloatArray, IntArray

# A stretch shorter than this share of the time elapsed, at a spread of 1, would be lost
# to rounding.
_SHORTEST = 1e-5
_SMALLEST_SURVIVAL = 1e-8  # below it, 1 - S has too few digits to serve as a level


def _inherit(wrapper: Predictive, inner: Predictive) -> None:
    names = "n_draws", "spread", "seed", "causes"
    vars(wrapper).update({name: getattr(inner, name) for name in names})


@dataclass(frozen=True)
class Residual(Predictive):
    """The log time remaining: S(elapsed + t) / S(elapsed).

    Around a posterior mean this is a ratio of means, so that survival so far reweighs
    the draws.
    """

    whole: Predictive
    elapsed: FloatArray  # a log time for each row
    spent: FloatArray | None = None  # log survival there, if it is small enough to keep

    @classmethod
    def after(cls, whole: Predictive, elapsed: FloatArray) -> Self:
        """Condition ``whole`` on survival to ``elapsed``."""
        if isinstance(whole, Residual):
            return cls(whole.whole, np.logaddexp(whole.elapsed, elapsed))
        return cls(whole, elapsed)

    def __post_init__(self) -> None:
        _inherit(self, self.whole)

    def __len__(self) -> int:
        return len(self.elapsed)

    def __getitem__(self, rows: Index) -> Self:
        spent = None if self.spent is None else self.spent[rows]
        return type(self)(self.whole[rows], self.elapsed[rows], spent)

    def select(self, draws: IntArray) -> Self:
        return replace(self, whole=self.whole.select(draws))

    def guess(self) -> FloatArray:
        return self.whole.guess()

    def mean(self, request: Request) -> Predictive:
        if request.accuracy is Accuracy.ROUGH:
            whole = self.whole.mean(ROUGH)
        elif request.accuracy in (Accuracy.HAZARD, Accuracy.TAIL) or not isinstance(
            self.whole, Rows
        ):
            whole = self.whole.mean(TAIL)
        else:
            whole = _mean_by_age(self.whole, self.elapsed)
        return Residual(
            whole, self.elapsed, whole.log_survival(self.elapsed[:, None, None])
        )

    def _spent(self) -> FloatArray:
        if self.spent is not None:
            return self.spent
        return self.whole.log_survival(self.elapsed[:, None, None])

    @property
    def _shortest(self) -> FloatArray:
        return self.elapsed[:, None, None] + np.log(_SHORTEST * min(self.spread, 1))

    def evaluate(self, u: FloatArray, hazard: bool = False) -> Logs:
        # A very short stretch takes its share of the hazard over the shortest.
        stretch = np.maximum(u, self._shortest)
        total = np.logaddexp(self.elapsed[:, None, None], stretch)
        logs = self.whole.evaluate(total, hazard)
        logs[0] -= self._spent()
        np.fmax(logs[0].clip(None, 0), -np.inf, out=logs[0])  # NaN is inf - inf
        if (u < stretch).any():
            share = np.exp(np.fmin(u - stretch, 0))
            logs[0] = np.where(share > 0, logs[0] * share, 0)
        return [logs[0], *(rate + (u - total) for rate in logs[1:])]

    def quantile(self, q: FloatArray) -> FloatArray:
        # The whole life's quantile less the time elapsed, or a search if that cancels.
        survival = np.exp(self._spent()) * (1 - q)
        total = self.whole.quantile((1 - survival).clip(q, 1 - _SMALLEST_SURVIVAL))
        result = total + np.log(-np.expm1(self.elapsed[:, None, None] - total))
        lost = (survival < _SMALLEST_SURVIVAL) | ~(result > self._shortest)
        if len(rows := np.flatnonzero(lost.any(axis=(1, 2)))):
            searched = Predictive.quantile(self[rows], q[rows])
            result[rows] = np.where(lost[rows], searched, result[rows])
        return result

    def log_predictive(
        self, observations: Observations, cause: IntArray | None = None
    ) -> FloatArray:
        delayed = observations.entry > -np.inf
        lower, upper, entry = np.logaddexp(
            self.elapsed, [observations.lower, observations.upper, observations.entry]
        )
        entry[~delayed] = -np.inf
        outcome = replace(observations, lower=lower, upper=upper, entry=entry)
        # A later entry already conditions on survival to `elapsed`.
        never = np.full(len(self), np.inf)
        start = np.where(delayed, -never, self.elapsed)
        alive = replace(observations, lower=start, upper=never, entry=-never)
        joint = self.whole.log_predictive(outcome, cause)
        return joint - self.whole.log_predictive(alive)


def _mean_by_age(whole: Rows, elapsed: FloatArray) -> Predictive:
    """Return the whole life's mean, from fewer draws for rows that are young."""
    rough, sizes = whole.mean(ROUGH), np.empty(len(whole), int)
    late = rough.log_survival(elapsed[:, None, None])[:, 0, 0] < -EARLY
    for rows, request in (~late, Request(Accuracy.QUANTILE)), (late, TAIL):
        sizes[rows] = whole[np.flatnonzero(rows)].mean(request).sizes
    return replace(rough, sizes=sizes)


@dataclass(frozen=True)
class Average(Predictive):
    """The distribution of a random one of ``members``, repeated ``copies`` times."""

    members: Predictive
    share: FloatArray  # positive, summing to one
    copies: int = 1

    def __post_init__(self) -> None:
        _inherit(self, self.members)

    def __len__(self) -> int:
        return self.copies

    def __getitem__(self, rows: Index) -> Self:
        return replace(self, copies=len(np.empty(self.copies)[rows]))

    def select(self, draws: IntArray) -> Self:
        return replace(self, members=self.members.select(draws))

    def guess(self) -> FloatArray:
        return np.full(len(self), np.median(self.members.guess()))

    def mean(self, request: Request) -> Predictive:
        return replace(self, members=self.members.mean(request.of_parts()))

    def evaluate(self, u: FloatArray, hazard: bool = False) -> Logs:
        points = u.reshape(-1, u.shape[2])
        logs = self._empty_logs((len(points),), hazard)
        for some in blocks(len(points), self.n_draws, BLOCK_SIZE):
            logs[:, some] = self.members.average_rows(self.share, points[some], hazard)
        return list(logs.reshape(len(logs), *u.shape[:2], self.n_draws))


def average(members: Predictive, share: FloatArray) -> Predictive:
    """Return the one distribution of a random row."""
    if isinstance(members, Mixture):  # each model can then merge its own rows
        return replace(members, parts=tuple(average(p, share) for p in members.parts))
    return Average(*members.merge_rows(share))
