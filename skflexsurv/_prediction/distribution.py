"""The interface of a predictive distribution, and what follows from it alone.

Throughout this package ``u`` is the modelled response (log time, for survival), and a
hazard is for each unit of ``u``. Arrays have the axes (rows, points, draws), and the
draws weigh equally. Callers silence NumPy's floating-point warnings.
"""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from skflexsurv._blocks import BLOCK_SIZE, blocks
from skflexsurv._data.observations import Censoring, Observations
from skflexsurv._logs import log1mexp, log_mean_exp
from skflexsurv._roots import solve_increasing
from skflexsurv._typing import FloatArray, IntArray

# Over its interquartile range, a log cumulative hazard rises by about this much.
QUARTILE_RISE = 1.57

Index = slice | IntArray
# Log survival. If hazards are asked for: then the log hazard, and that of each cause.
Logs = list[FloatArray]


class Accuracy(IntEnum):
    """What a posterior mean must get right; see the table in docs/predictions.md."""

    ROUGH = 0  # nothing: it starts a search
    SURVIVAL = 1
    MEDIAN = 2
    HAZARD = 3
    QUANTILE = 4  # also life after an early time
    TAIL = 5  # life after any time, and all that lies further out


class Request(NamedTuple):
    """What is asked of a posterior mean."""

    accuracy: Accuracy
    # All rows get the same points, and a noise of about 1e-4 in survival does no harm.
    tabulate: bool = False
    slack: float = 1.0  # by which errors in survival may exceed the usual ones

    def of_parts(self) -> "Request":
        """Return what this asks of the distributions that are mixed or multiplied."""
        is_median = self.accuracy is Accuracy.MEDIAN  # which lies in the parts' tails
        return self._replace(accuracy=Accuracy.QUANTILE) if is_median else self


ROUGH, TAIL = Request(Accuracy.ROUGH), Request(Accuracy.TAIL)


class Predictive(ABC):
    """A distribution of ``u`` for each row and posterior draw.

    Attributes
    ----------
    n_draws : int
    spread : float
        The steeper curves' interquartile range: the length over which they change.
    seed : int
        Equal for distributions whose draws come from the same fits.
    causes : tuple of int
        The competing risks, if there are any.
    unit : float
        What an error in ``u`` is measured against: 1 for log time.
    """

    n_draws: int
    spread: float
    seed: int
    causes: tuple[int, ...] = ()
    unit = 1.0

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: Index) -> Self: ...

    @abstractmethod
    def evaluate(self, u: FloatArray, hazard: bool = False) -> Logs:
        """Return log survival and, if asked, the log hazards.

        ``u`` has shape (rows, points, 1 or draws). It may be infinite for survival.
        """

    @abstractmethod
    def select(self, draws: IntArray) -> Self:
        """Return the distributions under some of the draws, in that order."""

    @abstractmethod
    def mean(self, request: Request) -> "Predictive":
        """Return the posterior predictive distributions, as if under a single draw."""

    @abstractmethod
    def guess(self) -> FloatArray:
        """Return a rough median for each row, among those who are not cured."""

    def log_survival(self, u: FloatArray) -> FloatArray:
        """Return log survival; at infinity, that of the cured share."""
        return self.evaluate(u)[0]

    def _empty_logs(self, shape: tuple[int, ...], hazard: bool) -> FloatArray:
        return np.empty((2 + len(self.causes) if hazard else 1, *shape, self.n_draws))

    def shuffled(self, n_draws: int) -> Self:
        """Reorder the draws, alike within a fit and independently between fits."""
        order = np.random.default_rng(self.seed).permutation(self.n_draws)
        return self.select(np.resize(order, n_draws))

    def quantile(self, q: FloatArray) -> FloatArray:
        """Return each draw's quantiles at levels in (0, 1), shaped like points."""
        return self.invert(q, 1e-6)[0]

    def invert(
        self,
        q: FloatArray,
        tolerance: float,
        start: FloatArray | None = None,
        slope: FloatArray | None = None,
    ) -> tuple[FloatArray, FloatArray]:
        """Solve for quantiles, on the log cumulative hazard, which is nearly linear.

        A level beyond the share who have the event gives infinity. The result, which
        includes the slopes, can start a more accurate search.
        """
        target, usual_slope = np.log(-np.log1p(-q)), QUARTILE_RISE / self.spread
        rise = target - np.log(np.log(2))
        if start is None or np.isinf(start).any():
            guess = self.guess()[:, None, None] + rise / usual_slope
            start = guess if start is None else np.where(start < np.inf, start, guess)
        cured = self.log_survival(np.full((len(self), 1, 1), np.inf))

        def residual(u: FloatArray, rows: IntArray) -> FloatArray:
            some = self if len(rows) == len(self) else self[rows]
            return np.log(np.abs(some.log_survival(u))) - target[rows]

        return solve_increasing(
            residual,
            np.where(cured < np.log1p(-q), start, np.inf),
            usual_slope if slope is None else slope,
            tolerance,
            self.unit,
            slope_is_local=slope is not None,
        )

    def merge_rows(self, share: FloatArray) -> tuple["Predictive", FloatArray]:
        """Return fewer rows with the same weighted average, if that is possible."""
        return self, share

    def average_rows(self, share: FloatArray, u: FloatArray, hazard: bool) -> Logs:
        """Evaluate the mixture of the rows, at points of shape (points, 1 or draws)."""
        total: Logs = []
        for rows in blocks(len(self), len(u) * self.n_draws, BLOCK_SIZE):
            points = np.broadcast_to(u, (len(share[rows]), *u.shape))
            logs = mix(self[rows].evaluate(points, hazard), share[rows])
            if total:
                both = [np.stack(pair) for pair in zip(total, logs, strict=True)]
                weights = np.array([share[: rows.start].sum(), share[rows].sum()])
                logs = mix(both, weights)
            total = logs
        return total

    def log_predictive(
        self, observations: Observations, cause: IntArray | None = None
    ) -> FloatArray:
        """Return the log posterior mean of the likelihood of one outcome a row."""
        result, delayed = np.empty(len(self)), observations.entry > -np.inf
        # Without delayed entry the likelihood is linear in the curve.
        for chosen, source in (~delayed, self.mean(TAIL)), (delayed, self):
            for block in blocks(chosen.sum(), 3 * source.n_draws, BLOCK_SIZE):
                rows = np.flatnonzero(chosen)[block]
                values = source[rows]._log_likelihood(
                    observations[rows], None if cause is None else cause[rows]
                )
                result[rows] = log_mean_exp(values)
        return result

    def _log_likelihood(
        self, observations: Observations, cause: IntArray | None
    ) -> FloatArray:
        bounds = np.column_stack(
            [observations.entry, observations.lower, observations.upper]
        )[..., None]
        entry, lower, upper = self.log_survival(bounds).swapaxes(0, 1)
        result = np.where(bounds[:, 2] < np.inf, log1mexp(np.fmin(upper - lower, 0)), 0)
        exact = np.flatnonzero(observations.censoring == Censoring.EXACT)
        u = bounds[exact, 1:2]
        rates = np.array(self[exact].evaluate(u, True)[1:]) - u
        layer = 0
        if cause is not None:
            layer = 1 + (cause[exact, None] == self.causes).argmax(axis=1)
        result[exact] = rates[layer, np.arange(len(exact)), 0]
        if (background := observations.background_hazard) is not None:
            result[exact] = np.logaddexp(result[exact], np.log(background[exact, None]))
        return result + lower - entry


def mix(logs: Logs, weights: FloatArray) -> Logs:
    """Return the mixture over the first axis: S = Σ w S / Σ w, h = Σ w S h / Σ w S."""
    weights = weights / weights.sum()
    peak = logs[0].max(axis=0)
    relative = np.fmin(logs[0] - peak, 0)
    # expm1 keeps the digits of a survival near 1, and exp those of one near 0.
    deficit = np.tensordot(weights, np.expm1(relative), 1)
    at_risk = np.exp(relative, out=relative)
    total = np.tensordot(weights, at_risk, 1)
    mixed = [peak + np.where(total > 0.5, np.log1p(deficit), np.log(total))]
    for log_hazard in logs[1:]:
        rate = np.where(at_risk > 0, at_risk * np.exp(log_hazard), 0)
        mixed.append(np.log(np.tensordot(weights, rate, 1) / total))
    return mixed
