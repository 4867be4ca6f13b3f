"""The model's curves at dense rows: for each draw, and averaged over them."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from skflexsurv._blocks import BLOCK_SIZE, blocks
from skflexsurv._data.observations import Censoring
from skflexsurv._model.draws import Draws, Predictors
from skflexsurv._model.likelihood import log_factor
from skflexsurv._prediction.distribution import Logs, mix
from skflexsurv._typing import BoolArray, FloatArray
from skflexsurv.families._errors import ErrorDistribution

# The families' tables are quickest with many points for each draw, so a tile holds no
# more draws than this if it can help it.
_TILE_DRAWS = 128
# Past this cumulative hazard, log density minus log survival is lost to rounding.
_CANCELLING = 1e8


def predictors(draws: Draws, X: FloatArray) -> Predictors:
    """Return the rows' predictors, with a scale that is positive and finite."""
    location, scale, cure = draws.predictors(X)
    return Predictors(location, scale.clip(1e-200, 1e200), cure)


def _tiles(
    draws: Draws, X: FloatArray, u: FloatArray
) -> Iterator[tuple[slice, slice, ErrorDistribution, Predictors]]:
    """Yield rows, draws, their errors and predictors, with ``z`` for the location."""
    n_points = u.shape[1]
    for rows in blocks(len(X), n_points * min(len(draws), _TILE_DRAWS)):
        values = predictors(draws, X[rows])
        for some in blocks(len(draws), len(values.location) * n_points):
            location = values.location[:, None, some]
            scale = values.scale[:, None, some]
            cure = None if values.cure is None else values.cure[:, None, some]
            z = (u[rows] if u.shape[2] == 1 else u[rows, :, some]) - location
            z *= 1 / scale
            errors = draws.model.errors(draws.shapes[:, some])
            yield rows, some, errors, Predictors(z, scale, cure)


def by_draw(draws: Draws, X: FloatArray, u: FloatArray, hazard: bool) -> Logs:
    """Evaluate each draw's curves at finite points."""
    logs = [np.empty((*u.shape[:2], len(draws))) for _ in range(1 + hazard)]
    for rows, some, errors, (z, scale, cure) in _tiles(draws, X, u):
        log_survival = log_factor(Censoring.RIGHT, errors, z, z, scale, cure)
        logs[0][rows, :, some] = log_survival
        if hazard:
            rate = log_factor(Censoring.EXACT, errors, z, z, scale, cure) - log_survival
            if (far := log_survival < -_CANCELLING).any():
                step = 1e-7 * np.abs(z)
                slope = (log_survival - errors.logsf(z + step)) / step
                rate[far] = np.log(np.fmin(slope[far], np.inf))  # NaN is inf - inf
            logs[1][rows, :, some] = rate - np.log(scale)
    return logs


def terms(errors: ErrorDistribution, z: FloatArray, density: bool) -> list[FloatArray]:
    """Return the error's survival S₀ and, if asked, its density f₀."""
    return [errors.sf(z), np.exp(errors.logpdf(z))] if density else [errors.sf(z)]


def factors(
    scale: FloatArray, cure: FloatArray | None, density: bool
) -> list[FloatArray]:
    """Return the `terms`' factors: S = π + (1 - π) S₀, f = (1 - π) f₀ / scale."""
    if cure is None:
        uncured = np.ones(scale.shape)
    else:  # several times as quick as expit
        uncured = np.exp(cure)
        uncured += 1
        np.reciprocal(uncured, out=uncured)
    return [uncured, uncured / scale] if density else [uncured]


def _direct_sums(
    draws: Draws, X: FloatArray, u: FloatArray, density: bool
) -> FloatArray:
    """Return survival and density summed over the draws, as (1 or 2, rows, points)."""
    sums = np.zeros((1 + density, *u.shape[:2]))
    for rows, _, errors, (z, scale, cure) in _tiles(draws, X, u):
        pairs = zip(
            terms(errors, z, density), factors(scale, cure, density), strict=True
        )
        for total, (term, weight) in zip(sums, pairs, strict=True):
            if len(weight) == 1:  # one product for all rows is much quicker
                flat = term.reshape(-1, z.shape[2])
                total[rows] += (flat @ weight[0, 0]).reshape(z.shape[:2])
            else:
                total[rows] += np.vecdot(term, weight)
        if cure is not None:
            sums[0, rows] += expit(cure).sum(axis=2)
    return sums


def to_logs(means: FloatArray) -> tuple[Logs, BoolArray]:
    """Convert mean survival and density; also flag where that loses the digits."""
    logs = [np.log(means[0]), *np.log(means[1:] / means[0])]
    return logs, (means[0] > 1 - 1e-7) | ~(means.min(axis=0) > 1e-250)


def mean_over_draws(
    draws: Draws,
    X: FloatArray,
    u: FloatArray,
    hazard: bool,
    sums: FloatArray | None = None,
) -> Logs:
    """Evaluate the posterior predictive distribution, from any given ``sums``."""
    sums = _direct_sums(draws, X, u, hazard) if sums is None else sums
    logs, extreme = to_logs(sums / len(draws))
    row, point = np.nonzero(extreme)
    for some in blocks(len(row), len(draws), BLOCK_SIZE):
        pairs = row[some], point[some]
        each = by_draw(draws, X[row[some]], u[pairs][:, None], hazard)
        mixed = mix([values[:, 0].T for values in each], np.ones(len(draws)))
        for values, exact in zip(logs, mixed, strict=True):
            values[pairs] = exact
    return [values[..., None] for values in logs]
