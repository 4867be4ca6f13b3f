"""What follows from a cumulative hazard: quantiles, means, densities and bands."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cache
from typing import Self

import numpy as np

from skflexsurv._blocks import blocks
from skflexsurv._data.observations import Censoring, Observations
from skflexsurv._prediction.bands import Quantity, central_limits, log_cumulative_hazard
from skflexsurv._prediction.interpolation import MANY_POINTS
from skflexsurv._prediction.mixture import log_h_of_level, tiles
from skflexsurv._prediction.posterior import Posterior, Precision
from skflexsurv._prediction.roots import solve
from skflexsurv._typing import FloatArray, IntArray

_SOLVED_TOGETHER = 16_384
_MEAN_NODES = 28  # on each side of the median
_MEAN_DEPTH = 12.0  # log times this far below the median add nothing to a mean


@cache
def _unit_quadrature() -> tuple[FloatArray, FloatArray]:
    nodes, weights = np.polynomial.legendre.leggauss(_MEAN_NODES)
    return (nodes + 1) / 2, weights / 2


class Law(ABC):
    """A sequence of predictive distributions of the modelled response ``u``.

    Points ``u`` are finite, with a row for each distribution. Callers silence NumPy's
    floating-point warnings.
    """

    posterior: Posterior

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: slice | IntArray) -> Self: ...

    @abstractmethod
    def at(self, precision: Precision) -> Self:
        """Return the same distributions, evaluated to another precision."""

    @abstractmethod
    def log_h(self, u: FloatArray) -> FloatArray:
        """Return the log cumulative hazard, of shape (rows, points)."""

    @abstractmethod
    def log_sf_by_draw(self, u: FloatArray) -> FloatArray:
        """Return log survival, of shape (rows, points, draws), for a small ``u``."""

    @abstractmethod
    def guess(self, q: float) -> FloatArray:
        """Return a rough quantile of each distribution."""

    def for_life_after(self, u: FloatArray) -> Self:
        """Return them to the precision that survivors to one point each need."""
        return self.at(Precision.LATE)

    def shared_log_h(self, points: FloatArray) -> FloatArray:
        """Return ``log_h`` at many points that all rows share, to within 1e-3 in S."""
        return self.log_h(np.broadcast_to(points, (len(self), len(points))))

    def mean_survival_by_draw(
        self, share: FloatArray, points: FloatArray
    ) -> FloatArray:
        """Return the rows' weighted mean survival, of shape (points, draws)."""
        u = np.broadcast_to(points, (len(self), len(points)))
        survival = np.zeros((len(points), len(self.posterior.draws)))
        for rows, some in self._tiles(u.shape):
            values = np.exp(self[rows].log_sf_by_draw(u[rows, some]))
            survival[some] += np.tensordot(share[rows], values, 1)
        return survival

    def log_hazard(
        self, u: FloatArray, precision: Precision = Precision.HAZARD
    ) -> tuple[FloatArray, FloatArray]:
        """Return the log hazard of ``u``, and the cumulative hazard.

        One-dimensional points are shared by all rows.
        """
        step, law = self.posterior.difference_step, self.at(precision)
        both = np.hstack([u - step, u + step])
        if u.ndim == 1 and len(u) >= MANY_POINTS:
            log_h = law.shared_log_h(both)
        else:
            log_h = law.log_h(np.broadcast_to(both, (len(self), both.shape[-1])))
        before, after = log_h[:, : u.shape[-1]], log_h[:, u.shape[-1] :]
        middle = (before + after) / 2
        slope = np.fmax((after - before) / (2 * step), np.finfo(float).tiny)
        return middle + np.log(slope), np.exp(middle)

    def quantile(self, q: FloatArray) -> FloatArray:
        """Return the quantiles at sorted levels in (0, 1), as (rows, levels)."""
        result = np.empty((len(self), len(q)))
        for rows in blocks(len(self), 1, _SOLVED_TOGETHER):
            law = self[rows]
            median = law._median()
            for column, level in enumerate(q):
                found = median
                if level != 0.5:
                    inner = 0.005 <= level <= 0.995
                    precision = Precision.TAILS if inner else Precision.LATE
                    levels = np.full(len(law), level)
                    found = law._invert(levels, law.guess(level), precision)
                # The median may come from fewer draws; it must still lie in order.
                side = np.maximum if level > 0.5 else np.minimum
                result[rows, column] = side(found, median)
        return np.maximum.accumulate(result, axis=1, out=result)

    def rough_quantile(self, q: float) -> FloatArray:
        """Return a quantile from the draws that serve the curves' body."""
        return self.at(Precision.BODY)._solve(np.full(len(self), q), self.guess(q))[0]

    def _median(self) -> FloatArray:
        return self._invert(np.full(len(self), 0.5), self.guess(0.5), Precision.TAILS)

    def _invert(
        self, q: FloatArray, start: FloatArray, precision: Precision
    ) -> FloatArray:
        """Solve for one level a row: first cheaply, then to the given precision."""
        found = self.at(Precision.BODY)._solve(q, start)
        return self.at(precision)._solve(q, *found)[0]

    def _solve(
        self,
        q: FloatArray,
        start: FloatArray,
        slope: FloatArray | None = None,
        log_h: Callable[[Self, FloatArray], FloatArray] | None = None,
    ) -> tuple[FloatArray, FloatArray]:
        target = log_h_of_level(q)
        evaluate = log_h or type(self).log_h
        known = slope is not None
        if slope is None:
            slope = np.full(len(self), 1.5 / self.posterior.spread)

        def residual(rows: IntArray, u: FloatArray) -> FloatArray:
            law = self if len(rows) == len(self) else self[rows]
            return evaluate(law, u[:, None])[:, 0] - target[rows]

        return solve(residual, start, slope, self.posterior.unit, known)

    def sample(self, rng: np.random.Generator) -> FloatArray:
        """Return one random value from each distribution."""
        q = rng.uniform(np.finfo(float).tiny, 1, len(self))
        return self._invert(q, self.guess(0.5), Precision.LATE)

    def restricted_mean(self, horizon: FloatArray) -> FloatArray:
        """Return the mean of the time capped at a positive horizon for each row."""
        mean = self._area(horizon)
        # Far past the bulk, the sum hangs on small probabilities.
        far = np.flatnonzero(mean < horizon / 20)
        mean[far] = self[far].at(Precision.LATE)._area(horizon[far])
        return np.minimum(mean, horizon)

    def _area(self, horizon: FloatArray) -> FloatArray:
        """Integrate survival up to the horizon, at this law's own precision."""
        result = np.empty(len(self))
        for rows in blocks(len(self), 2 * _MEAN_NODES):
            u, weight, floor = self[rows]._mean_quadrature(horizon[rows])
            survival = np.exp(-np.exp(self[rows].log_h(u)))
            result[rows] = floor + np.vecdot(survival, weight)
        return result

    def _mean_quadrature(
        self, horizon: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return nodes, weights and a constant that integrate survival over time."""
        end = np.log(np.maximum(horizon, np.finfo(float).tiny))
        middle = np.minimum(self.rough_quantile(0.5), end)
        width = min(self.posterior.spread, 1) / 2
        nodes, weights = _unit_quadrature()
        # Nodes crowd around the median and thin out geometrically on both sides.
        sides = np.column_stack([np.full(len(self), -_MEAN_DEPTH), end - middle])
        extent = np.arcsinh(sides / width)[:, :, None]
        u = middle[:, None, None] + width * np.sinh(extent * nodes)
        weight = np.exp(u) * width * np.cosh(extent * nodes) * np.abs(extent) * weights
        shape = len(self), 2 * _MEAN_NODES
        return u.reshape(shape), weight.reshape(shape), np.exp(middle - _MEAN_DEPTH)

    def _tiles(self, shape: tuple[int, ...]) -> Iterator[tuple[slice, slice]]:
        """Cut rows × points into pieces for `log_sf_by_draw`, of some 8 MB each."""
        return tiles(shape, len(self.posterior.draws) // 32)

    def band(self, u: FloatArray, quantity: Quantity, level: float) -> FloatArray:
        """Return a quantity's credible limits, of shape (2, rows, points)."""
        limits = np.empty((2, *u.shape))
        for rows, points in self._tiles(u.shape):
            values = quantity(self[rows].log_sf_by_draw, u[rows, points])
            limits[:, rows, points] = central_limits(values, level)
        return limits

    def shared_band(
        self, points: FloatArray, quantity: Quantity, level: float
    ) -> FloatArray:
        """Return `band` at many points that all rows share."""
        u = np.broadcast_to(points, (len(self), len(points)))
        return self.band(u, quantity, level)

    def quantile_band(self, q: float, level: float) -> FloatArray:
        """Return credible limits of a quantile, of shape (2, rows).

        A quantile lies below a time in just those draws whose curve has passed its
        level by then, so the limits are the quantiles of the band's edges.
        """
        levels, start = np.full(len(self), q), self.rough_quantile(q)

        def edge(side: int) -> FloatArray:
            def log_h(law: Self, u: FloatArray) -> FloatArray:
                return law.band(u, log_cumulative_hazard, level)[side]

            return self._solve(levels, start, log_h=log_h)[0]

        return np.sort([edge(1), edge(0)], axis=0)

    def restricted_mean_band(self, horizon: FloatArray, level: float) -> FloatArray:
        """Return credible limits of the restricted mean, of shape (2, rows)."""
        limits = np.empty((2, len(self)))
        for rows in blocks(len(self), len(self.posterior.draws), 1_048_576):
            means = self[rows]._area_by_draw(horizon[rows])
            limits[:, rows] = central_limits(means, level)
        return np.minimum(limits, horizon)

    def _area_by_draw(self, horizon: FloatArray) -> FloatArray:
        """Return each draw's `_area`, of shape (rows, draws)."""
        u, weight, floor = self._mean_quadrature(horizon)
        means = np.tile(floor[:, None], len(self.posterior.draws))
        for rows, points in self._tiles(u.shape):
            survival = np.exp(self[rows].log_sf_by_draw(u[rows, points]))
            means[rows] += np.einsum("rp,rpd->rd", weight[rows, points], survival)
        return means

    def log_predictive(self, observations: Observations) -> FloatArray:
        """Return the log density or probability of one observation a row."""
        bounds = np.column_stack(
            [observations.entry, observations.lower, observations.upper]
        )
        finite = np.isfinite(bounds)
        log_h = self.at(Precision.LATE).log_h(np.where(finite, bounds, 0))
        entry, lower, upper = np.exp(np.where(finite, log_h, bounds)).T
        result = np.log(-np.expm1(lower - upper))
        exact = np.flatnonzero(observations.censoring == Censoring.EXACT)
        u = observations.lower[exact]
        result[exact] = self[exact].log_hazard(u[:, None], Precision.LATE)[0][:, 0] - u
        return result + entry - lower
