"""The predictive distributions of rows of covariates."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skflexsurv._data.observations import Observations
from skflexsurv._inference.likelihood import pointwise_log_likelihood
from skflexsurv._prediction.law import Law, central_limits
from skflexsurv._prediction.mixture import (
    blocks,
    log_mean_exp,
    mixture_log_h,
    standardise,
)
from skflexsurv._prediction.posterior import Posterior, Precision
from skflexsurv._typing import FloatArray, IntArray

# The standard error that plain thinning would leave in a log predictive value.
# Matched moments remove its first two orders, so the real error is far smaller.
_THINNING_ERROR = 0.005


@dataclass(frozen=True)
class Rows(Law):
    """One posterior predictive distribution for each row of ``X``."""

    posterior: Posterior
    X: FloatArray
    precision: Precision = Precision.BODY

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | IntArray) -> Self:
        return replace(self, X=self.X[rows])

    def at(self, precision: Precision) -> Self:
        return replace(self, precision=precision)

    def log_h(self, u: FloatArray) -> FloatArray:
        result = np.empty(u.shape)
        shells = self.posterior.shell(self.X)
        for shell in np.flatnonzero(np.bincount(shells)):
            rows = np.flatnonzero(shells == shell)
            draws = self.posterior.draws_for(int(shell), self.precision)
            result[rows] = mixture_log_h(draws, self.X[rows], u[rows])
        return result

    def log_sf_by_draw(self, u: FloatArray) -> FloatArray:
        draws = self.posterior.draws
        return draws.errors.logsf(standardise(draws, self.X, u))

    def guess(self, q: float) -> FloatArray:
        return self.posterior.guess(self.X, np.full(len(self), q))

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
        """Average each row's likelihood over as many draws as its variation needs."""
        result = np.empty(len(self))
        needed = np.zeros(len(self))
        for draws in self.posterior.ladder():
            last = draws is self.posterior.draws
            pending = np.flatnonzero((needed >= 0) & (last | (needed <= len(draws))))
            for block in blocks(len(pending), len(draws), 65_536):
                rows = pending[block]
                values = pointwise_log_likelihood(
                    draws, self.X[rows], observations[rows]
                )
                result[rows] = log_mean_exp(values)
                if not last:
                    enough = (
                        np.nan_to_num(values.var(axis=1), nan=np.inf)
                        / _THINNING_ERROR**2
                    )
                    needed[rows] = np.where(enough <= len(draws), -1, enough)
        return result
