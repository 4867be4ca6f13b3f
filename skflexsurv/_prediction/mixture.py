"""The predictive distribution as an equally weighted mixture over draws.

Throughout this package ``u`` is the modelled response (log time, for survival) and a
distribution is described by ``log_h``, the logarithm of its cumulative hazard. That
function is increasing, close to linear, and keeps its precision in both tails.
"""

from collections.abc import Iterator

import numpy as np

from skflexsurv._blocks import blocks, log_mean_exp
from skflexsurv._inference.draws import Draws
from skflexsurv._typing import BoolArray, FloatArray
from skflexsurv.families._errors import ErrorDistribution


def tiles(shape: tuple[int, ...], n_draws: int) -> Iterator[tuple[slice, slice]]:
    """Cut rows × points into pieces that, with the draws, fit the cache."""
    n_rows, n_points = shape
    for points in blocks(n_points, n_draws):
        for rows in blocks(n_rows, len(range(n_points)[points]) * n_draws):
            yield rows, points


def log_h_of_level(q: FloatArray) -> FloatArray:
    """Return the log cumulative hazard at which the distribution function is ``q``."""
    return np.log(-np.log1p(-q))


def standardise(draws: Draws, X: FloatArray, u: FloatArray) -> FloatArray:
    """Return the errors that put rows at ``u``, of shape (rows, points, draws)."""
    z = u[:, :, None] - draws.location(X)[:, None, :]
    z *= 1 / draws.scale
    return z


def off_range(survival: FloatArray) -> tuple[BoolArray, BoolArray]:
    """Return where a mean survival has lost its digits, and where it underflows."""
    return survival > 1 - 1e-7, survival < 1e-250


def log_h_of_mean(
    survival: FloatArray, errors: ErrorDistribution, z: FloatArray
) -> FloatArray:
    """Convert the mean survival at ``z``, of shape (points, draws), to ``log_h``."""
    log_h = np.log(-np.log(survival))
    early, late = off_range(survival)
    if early.any():
        log_cdf = log_mean_exp(errors.logcdf(z[early]))
        log_h[early] = log_cdf + np.exp(log_cdf) / 2  # -log(1 - F), as a series
    if late.any():
        log_h[late] = np.log(-log_mean_exp(errors.logsf(z[late])))
    return log_h


def mixture_log_h(draws: Draws, X: FloatArray, u: FloatArray) -> FloatArray:
    """Return the mixture's log cumulative hazard at ``u``, of shape (rows, points)."""
    errors, weight = draws.errors, np.full(len(draws), 1 / len(draws))
    result = np.empty(u.shape)
    for rows, points in tiles(u.shape, len(draws)):
        z = standardise(draws, X[rows], u[rows, points])
        flat = z.reshape(-1, len(draws))
        log_h = log_h_of_mean(errors.sf(flat) @ weight, errors, flat)
        result[rows, points] = log_h.reshape(z.shape[:2])
    return result
