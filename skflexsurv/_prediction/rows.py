"""The predictive distributions of rows of covariates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skflexsurv._blocks import TILE_SIZE, blocks, log_mean_exp
from skflexsurv._data.observations import Observations
from skflexsurv._inference.draws import Draws
from skflexsurv._inference.likelihood import pointwise_log_likelihood
from skflexsurv._prediction import lattice
from skflexsurv._prediction.law import Law, central_limits
from skflexsurv._prediction.mixture import draw_blocks, mixture_log_h, standardise
from skflexsurv._prediction.posterior import Posterior, Precision
from skflexsurv._typing import FloatArray, IntArray


@dataclass(frozen=True)
class Rows(Law):
    """One posterior predictive distribution for each row of ``X``."""

    posterior: Posterior
    X: FloatArray
    shells: IntArray
    precision: Precision = Precision.BODY

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | IntArray) -> Self:
        return type(self)(
            self.posterior, self.X[rows], self.shells[rows], self.precision
        )

    def at(self, precision: Precision) -> Self:
        return replace(self, precision=precision)

    def _groups(self) -> Iterator[tuple[IntArray, Draws]]:
        """Yield the rows of each shell, with the draws that serve them."""
        for shell in np.flatnonzero(np.bincount(self.shells)):
            draws = self.posterior.draws_for(int(shell), self.precision)
            yield np.flatnonzero(self.shells == shell), draws

    def log_h(self, u: FloatArray) -> FloatArray:
        result = np.empty(u.shape)
        for rows, draws in self._groups():
            result[rows] = mixture_log_h(draws, self.X[rows], u[rows])
        return result

    def shared_log_h(self, points: FloatArray) -> FloatArray:
        result, spread = np.empty((len(self), len(points))), self.posterior.spread
        if self.precision is not Precision.BODY:  # slopes must follow a steep side
            spread *= self.posterior.short_side
        for rows, draws in self._groups():
            result[rows] = lattice.shared_log_h(draws, self.X[rows], points, spread)
        return result

    def mean_survival_by_draw(
        self, share: FloatArray, points: FloatArray
    ) -> FloatArray:
        draws, spread = self.posterior.draws, self.posterior.spread
        return lattice.mean_survival_by_draw(draws, self.X, share, points, spread)

    def log_sf_by_draw(self, u: FloatArray) -> FloatArray:
        draws = self.posterior.draws
        result = np.empty((*u.shape, len(draws)))
        for some, part in draw_blocks(draws, u.size):
            result[..., some] = part.errors.logsf(standardise(part, self.X, u))
        return result

    def guess(self, q: float) -> FloatArray:
        return self.posterior.guess(self.X, q)

    def _median(self) -> FloatArray:
        body = self.at(Precision.BODY)
        return body._solve(np.full(len(self), 0.5), self.guess(0.5))[0]

    def quantile_band(self, q: float, level: float) -> FloatArray:
        draws = self.posterior.draws
        offset = draws.scale * draws.errors.ppf(np.full(len(draws), q))
        limits = np.empty((2, len(self)))
        for rows in blocks(len(self), len(draws)):
            limits[:, rows] = central_limits(
                draws.location(self.X[rows]) + offset, level
            )
        return limits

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
