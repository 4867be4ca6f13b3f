"""Residuals under every kind of censoring.

Under the model, the cumulative hazard from entry to the event is Exponential(1). A
row tells us that it lies between two bounds, and each residual is a function of
those. The forms for intervals are Farrington's (2000).
"""

from dataclasses import replace

import numpy as np
from scipy.special import exprel, ndtri_exp

from skflexsurv._assessment.passes import (
    ByVariance,
    block_log_likelihood,
    map_blocks,
    row_statistics,
    tiles,
)
from skflexsurv._data.observations import Censoring, Observations
from skflexsurv._logs import log_mean_exp
from skflexsurv._model.draws import Draws
from skflexsurv._model.problem import Fit
from skflexsurv._typing import FloatArray

KINDS = ("cox_snell", "martingale", "deviance", "quantile")
# A plot of so many rows needs few draws: their error is an eighth of a posterior sd.
MANY_ROWS, _FEW_DRAWS = 20_000, 64


def hazard_bounds(fit: Fit, by_variance: ByVariance, n_jobs: int | None) -> FloatArray:
    """Return the predictive cumulative hazard at each row's bounds, as (rows, 2).

    With a background hazard, a third column is the chance that an event was due to it.
    """
    return row_statistics(_block_bounds, fit, by_variance, n_jobs)


def rough_hazard_bounds(fit: Fit, _: ByVariance, n_jobs: int | None) -> FloatArray:
    """Return `hazard_bounds` closely enough to draw."""
    draws = fit.draws[:: max(len(fit.draws) // _FEW_DRAWS, 1)]
    return map_blocks(_block_bounds, draws, fit.problem, n_jobs)[:, :-1]


def _block_bounds(
    draws: Draws, X: FloatArray, observations: Observations
) -> FloatArray:
    unbounded = np.full(len(X), np.inf)

    def hazard(bound: FloatArray) -> tuple[FloatArray, FloatArray]:
        survivors = replace(observations, lower=bound, upper=unbounded)
        values = block_log_likelihood(draws, X, survivors)
        log_survival, variance = np.empty((2, len(X)))
        for rows in tiles(*values.shape):
            log_survival[rows] = log_mean_exp(values[rows])
            # A small hazard must keep its relative precision.
            unit = np.expm1(log_survival[rows, None])
            variance[rows] = (values[rows] / unit).var(axis=1)
        at_risk = bound > observations.entry
        return np.maximum(-log_survival, 0), np.where(at_risk, variance, 0)

    (lower, variance), kind = hazard(observations.lower), observations.censoring[0]
    upper = lower if kind == Censoring.EXACT else unbounded
    if kind in (Censoring.LEFT, Censoring.INTERVAL):
        upper, other = hazard(observations.upper)
        variance = np.maximum(variance, other)
    columns = [lower, np.maximum(lower, upper)]
    if (background := observations.background_hazard) is not None:
        # An event's likelihood is f + h S, of which h S is the population's part.
        total = log_mean_exp(block_log_likelihood(draws, X, observations))
        columns.append(background * np.exp(-lower - total) * (kind == Censoring.EXACT))
    return np.column_stack([*columns, variance])


def censor_background(bounds: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return two bounds a row, censoring each event by its chance of another cause."""
    if bounds.shape[1] == 2:
        return bounds
    lower, upper, chance = bounds.T
    other_cause = rng.random(len(bounds)) < chance
    return np.column_stack([lower, np.where(other_cause, np.inf, upper)])


@np.errstate(all="ignore")
def residuals(bounds: FloatArray, kind: str, rng: np.random.Generator) -> FloatArray:
    """Return residuals of one of the `KINDS` from `hazard_bounds`."""
    lower, upper = censor_background(bounds, rng).T
    # An event whose probability so far underflows still gets a finite residual.
    tiny = np.finfo(float).tiny
    width, survived = upper - lower, upper == np.inf
    if kind == "quantile":
        drawn = lower - np.log1p(rng.random(len(lower)) * np.expm1(-width))
        return -ndtri_exp(-np.maximum(drawn, tiny))

    expected = lower + 1 - 1 / exprel(width)
    if kind == "cox_snell":
        return np.where(survived, lower, expected)
    if kind == "martingale":
        return 1 - expected

    # The log likelihood gained by giving the row's hazard its own best multiplier.
    start = np.maximum(lower, tiny)
    best = np.where(width > 0, np.log1p(width / start) / width, 1 / start)
    gain = start * (1 - best) + np.log(best * exprel(-best * width) / exprel(-width))
    one_sided = survived | ((lower == 0) & (width > 0))
    gain = np.where(one_sided, lower - np.log(-np.expm1(-width)), gain)
    return np.sign(1 - expected) * np.sqrt(2 * np.maximum(gain, 0))
