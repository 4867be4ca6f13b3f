"""Distributions built on several models: a mixture, and competing risks."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from skflexsurv._data.observations import Observations
from skflexsurv._logs import log_mean_exp
from skflexsurv._prediction.distribution import (
    Index,
    Logs,
    Predictive,
    Request,
    mix,
)
from skflexsurv._typing import FloatArray, IntArray


@dataclass(frozen=True)
class _Combined(Predictive):
    parts: tuple[Predictive, ...]

    def __post_init__(self) -> None:
        vars(self).update(spread=min(part.spread for part in self.parts))

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, rows: Index) -> Self:
        return replace(self, parts=tuple(part[rows] for part in self.parts))


@dataclass(frozen=True)
class Mixture(_Combined):
    """One of several models, with probabilities ``weights``.

    Each draw comes from the part that ``owner`` names. The posterior mean has no owner,
    and weighs the parts' means.
    """

    weights: FloatArray
    owner: IntArray | None

    @classmethod
    def of(cls, parts: list[Predictive], weights: FloatArray) -> Self:
        """Take as many draws as the parts have, in proportion to their weights."""
        total = np.min([part.n_draws for part in parts] / weights)
        counts = np.diff(np.rint(total * weights.cumsum()), prepend=0).astype(int)
        chosen = (
            part.select(np.arange(count) * part.n_draws // max(count, 1))
            for part, count in zip(parts, counts, strict=True)
        )
        return cls(tuple(chosen), weights, np.arange(len(parts)).repeat(counts))

    def __post_init__(self) -> None:
        super().__post_init__()
        n_draws = 1 if self.owner is None else len(self.owner)
        seed = hash((*(part.seed for part in self.parts), *self.weights)) % 2**32
        vars(self).update(n_draws=n_draws, seed=seed, causes=self.parts[0].causes)

    def _owned(self) -> list[tuple[Predictive, IntArray]]:
        owned = (np.flatnonzero(self.owner == k) for k in range(len(self.parts)))
        return list(zip(self.parts, owned, strict=True))

    def select(self, draws: IntArray) -> Self:
        assert self.owner is not None
        parts = (
            part.select(own.searchsorted(draws[np.isin(draws, own)]))
            for part, own in self._owned()
        )
        return replace(self, parts=tuple(parts), owner=self.owner[draws])

    def guess(self) -> FloatArray:
        return self.parts[self.weights.argmax()].guess()

    def mean(self, request: Request) -> Predictive:
        # The parts' errors are independent, and count in proportion to their weights.
        slacks = np.maximum(1 / self.weights / np.sqrt(len(self.parts)), 1)
        parts = (
            part.mean(request.of_parts()._replace(slack=request.slack * slack))
            for part, slack in zip(self.parts, slacks, strict=True)
        )
        return replace(self, parts=tuple(parts), owner=None)

    def evaluate(self, u: FloatArray, hazard: bool = False) -> Logs:
        if self.owner is None:
            each = np.array([part.evaluate(u, hazard) for part in self.parts])
            return mix(list(each.swapaxes(0, 1)), self.weights)
        logs = self._empty_logs(u.shape[:2], hazard)
        for part, own in self._owned():
            if len(own):
                logs[..., own] = part.evaluate(_under(u, own), hazard)
        return list(logs)

    def quantile(self, q: FloatArray) -> FloatArray:
        result = np.empty((*q.shape[:2], self.n_draws))
        for part, own in self._owned():
            if len(own):
                result[..., own] = part.quantile(_under(q, own))
        return result

    def log_predictive(
        self, observations: Observations, cause: IntArray | None = None
    ) -> FloatArray:
        each = [part.log_predictive(observations, cause) for part in self.parts]
        return log_mean_exp(np.transpose(each) + np.log(len(each) * self.weights))


def _under(points: FloatArray, draws: IntArray) -> FloatArray:
    return points if points.shape[2] == 1 else points[..., draws]


@dataclass(frozen=True)
class Competing(_Combined):
    """The first of several independent times: survivals multiply, and hazards add.

    The parts' posteriors are independent, so their means multiply too. ``labels`` gives
    the cause that each part is. If they are None, the causes are the first part's.
    """

    labels: tuple[Any, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        first = self.parts[0]
        seed, causes = first.seed, first.causes  # a known hazard changes neither
        if None not in self.labels:
            seed = hash(tuple(part.seed for part in self.parts)) % 2**32
            causes = self.labels
        vars(self).update(n_draws=first.n_draws, seed=seed, causes=causes)

    def select(self, draws: IntArray) -> Self:
        return replace(self, parts=tuple(part.select(draws) for part in self.parts))

    def guess(self) -> FloatArray:
        return np.min([part.guess() for part in self.parts], axis=0)

    def mean(self, request: Request) -> Predictive:
        return replace(
            self, parts=tuple(p.mean(request.of_parts()) for p in self.parts)
        )

    def evaluate(self, u: FloatArray, hazard: bool = False) -> Logs:
        each = [part.evaluate(u, hazard) for part in self.parts]
        logs = [reduce(np.add, (part[0] for part in each))]
        if hazard:
            rates = [part[1] for part in each]
            by_cause = each[0][2:] if None in self.labels else rates
            logs += [reduce(np.logaddexp, rates), *by_cause]
        return logs

    def log_predictive(
        self, observations: Observations, cause: IntArray | None = None
    ) -> FloatArray:
        if None in self.labels or (
            cause is None and (observations.upper < np.inf).any()
        ):
            return super().log_predictive(observations, cause)
        # The likelihood factorises: an event of one cause censors the others.
        result = np.zeros(len(self))
        for part, label in zip(self.parts, self.labels, strict=True):
            upper = np.where(cause == label, observations.upper, np.inf)
            result += part.log_predictive(replace(observations, upper=upper))
        return result


@dataclass(frozen=True)
class KnownHazard(Predictive):
    """A hazard that is constant from each of ``times`` on, alike in every draw."""

    times: FloatArray  # (k,), from zero
    hazards: FloatArray  # (rows, k)

    n_draws, spread, seed = 1, np.inf, 0

    def __len__(self) -> int:
        return len(self.hazards)

    def __getitem__(self, rows: Index) -> Self:
        return replace(self, hazards=self.hazards[rows])

    def select(self, draws: IntArray) -> Self:
        return self

    def guess(self) -> FloatArray:
        return -np.log(self.hazards.max(axis=1))

    def mean(self, request: Request) -> Predictive:
        return self

    def evaluate(self, u: FloatArray, hazard: bool = False) -> Logs:
        time, row = np.exp(u), np.arange(len(self))[:, None, None]
        piece = self.times.searchsorted(time, "right") - 1
        whole = np.diff(self.times) * self.hazards[:, :-1]
        before = np.pad(whole, ((0, 0), (1, 0))).cumsum(axis=1)[row, piece]
        rate = self.hazards[row, piece]
        log_survival = -before - np.where(
            rate > 0, rate * (time - self.times[piece]), 0
        )
        return [log_survival, np.log(rate) + u] if hazard else [log_survival]
