"""The predictive distributions of rows of covariates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from skflexsurv._blocks import TILE_SIZE, blocks, log_mean_exp
from skflexsurv._data.observations import Observations
from skflexsurv._model.draws import Draws
from skflexsurv._model.likelihood import pointwise_log_likelihood
from skflexsurv._prediction import areas, bands, lattice
from skflexsurv._prediction.interpolation import with_slopes
from skflexsurv._prediction.law import Law
from skflexsurv._prediction.mixture import draw_blocks, mixture_log_h, standardise
from skflexsurv._prediction.posterior import Posterior, Precision
from skflexsurv._prediction.probes import EARLY
from skflexsurv._typing import BoolArray, FloatArray, IntArray

_BLOCK_SIZE = 1_048_576
_SMOOTH_DRAWS = 256
_SLOPE_STEP = 0.06  # as a share of the spread


@dataclass(frozen=True)
class Rows(Law):
    """One posterior predictive distribution for each row of ``X``."""

    posterior: Posterior
    X: FloatArray
    shells: IntArray
    precision: Precision = Precision.BODY
    late: BoolArray | None = None  # rows that need `Precision.LATE` instead

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | IntArray) -> Self:
        late = None if self.late is None else self.late[rows]
        return type(self)(
            self.posterior, self.X[rows], self.shells[rows], self.precision, late
        )

    def at(self, precision: Precision) -> Self:
        return replace(self, precision=precision, late=None)

    def for_life_after(self, u: FloatArray) -> Self:
        late = self.at(Precision.BODY).log_h(u[:, None])[:, 0] > np.log(EARLY)
        return replace(self, precision=Precision.TAILS, late=late)

    def _groups(self) -> Iterator[tuple[IntArray, Draws]]:
        """Yield the rows that the same draws serve, with those draws."""
        key = 2 * self.shells + (0 if self.late is None else self.late)
        size, by_size = np.bincount(key), {}
        for value in np.flatnonzero(size).tolist():
            precision = Precision.LATE if value % 2 else self.precision
            draws = self.posterior.draws_for(value // 2, precision)
            size[value], by_size[len(draws)] = len(draws), draws
        for draws in by_size.values():
            yield np.flatnonzero(size[key] == len(draws)), draws

    def log_h(self, u: FloatArray) -> FloatArray:
        result = np.empty(u.shape)
        for rows, draws in self._groups():
            result[rows] = mixture_log_h(draws, self.X[rows], u[rows])
        return result

    def shared_log_h(self, points: FloatArray) -> FloatArray:
        result, spread = np.empty((len(self), len(points))), self.posterior.spread
        sloped = self.precision is not Precision.BODY
        if sloped:  # slopes must follow a steep side
            spread *= self.posterior.short_side

        def shared(draws: Draws, rows: IntArray, u: FloatArray) -> FloatArray:
            return lattice.shared_log_h(draws, self.X[rows], u, spread)

        for rows, draws in self._groups():
            # The wider the posterior, the more draws it takes and the smoother it is.
            if sloped and len(draws) >= _SMOOTH_DRAWS:
                step = _SLOPE_STEP * spread
                result[rows] = with_slopes(partial(shared, draws), rows, points, step)
            else:
                result[rows] = shared(draws, rows, points)
        return result

    def mean_survival_by_draw(
        self, share: FloatArray, points: FloatArray
    ) -> FloatArray:
        draws, spread = self.posterior.draws, self.posterior.spread
        X, share = self.posterior.merged(self.X, share)
        return lattice.mean_survival_by_draw(draws, X, share, points, spread)

    def log_sf_by_draw(self, u: FloatArray) -> FloatArray:
        draws = self.posterior.draws
        result = np.empty((*u.shape, len(draws)))
        for some, part in draw_blocks(draws, u.size):
            result[..., some] = part.errors.logsf(standardise(part, self.X, u))
        return result

    def shared_band(
        self, points: FloatArray, quantity: bands.Quantity, level: float
    ) -> FloatArray:
        draws, limits = self.posterior.draws, np.empty((2, len(self), len(points)))
        for some in blocks(len(points), len(draws), _BLOCK_SIZE):
            grid = bands.lattice_for(points[some], self.posterior.spread)
            limits[..., some] = (
                bands.shared_limits(draws, self.X, grid, quantity, level)
                if grid.stride
                else super().shared_band(points[some], quantity, level)
            )
        return limits

    def guess(self, q: float) -> FloatArray:
        return self.posterior.guess(self.X, q)

    def _median(self) -> FloatArray:
        return self.rough_quantile(0.5)

    def quantile_band(self, q: float, level: float) -> FloatArray:
        draws = self.posterior.draws
        offset = draws.scale * draws.errors.ppf(np.full(len(draws), q))
        limits = np.empty((2, len(self)))
        for rows in blocks(len(self), len(draws)):
            limits[:, rows] = bands.central_limits(
                draws.location(self.X[rows]) + offset, level
            )
        return limits

    def _area(self, horizon: FloatArray) -> FloatArray:
        result, spread = np.empty(len(self)), self.posterior.spread
        for rows, draws in self._groups():
            for block in blocks(len(rows), len(draws), _BLOCK_SIZE):
                some = rows[block]
                means = areas.means_by_draw(draws, self.X[some], horizon[some], spread)
                result[some] = means.mean(axis=1)
        return result

    def _area_by_draw(self, horizon: FloatArray) -> FloatArray:
        draws, spread = self.posterior.draws, self.posterior.spread
        return areas.means_by_draw(draws, self.X, horizon, spread)

    def sample(self, rng: np.random.Generator) -> FloatArray:
        draws = self.posterior.draws[
            rng.integers(len(self.posterior.draws), size=len(self))
        ]
        error = draws.errors.ppf(rng.uniform(np.finfo(float).tiny, 1, len(self)))
        return draws.intercept + np.vecdot(self.X, draws.coef.T) + draws.scale * error

    def log_predictive(self, observations: Observations) -> FloatArray:
        def compute(draws: Draws, rows: IntArray) -> FloatArray:
            result = np.empty((len(rows), 2))
            for block in blocks(len(rows), len(draws), 2 * TILE_SIZE):
                some = rows[block]
                values = pointwise_log_likelihood(
                    draws, self.X[some], observations[some]
                )
                result[block, 0] = log_mean_exp(values)
                result[block, 1] = values.var(axis=1)
            return result

        return self.posterior.by_variance(len(self), compute)[:, 0]
