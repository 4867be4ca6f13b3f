"""The predictive distribution as an equally weighted mixture over draws.

Throughout this package ``u`` is the modelled response (log time, for survival) and a
distribution is described by ``log_h``, the logarithm of its cumulative hazard. That
function is increasing, close to linear, and keeps its precision in both tails.
"""

from collections.abc import Iterator

import numpy as np

from skflexsurv._inference.draws import Draws
from skflexsurv._inference.likelihood import TILE_SIZE
from skflexsurv._typing import FloatArray

# Beyond these, a plain mean of probabilities has lost digits or underflowed.
_NEAR_ONE = 1 - 1e-5
_NEAR_ZERO = 1e-250


def blocks(length: int, width: int, size: int = TILE_SIZE) -> Iterator[slice]:
    """Cut ``length`` items of ``width`` elements each into blocks of about ``size``."""
    step = max(size // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, length, step))


def log_mean_exp(values: FloatArray) -> FloatArray:
    """Average along the last axis, in logarithms."""
    top = np.nan_to_num(values.max(axis=-1))
    return top + np.log(np.exp(values - top[..., None]).mean(axis=-1))


def log_h_of_level(q: FloatArray) -> FloatArray:
    """Return the log cumulative hazard at which the distribution function is ``q``."""
    return np.log(-np.log1p(-q))


def standardise(draws: Draws, X: FloatArray, u: FloatArray) -> FloatArray:
    """Return the errors that put rows at ``u``, of shape (rows, points, draws)."""
    z = u[:, :, None] - draws.location(X)[:, None, :]
    z *= 1 / draws.scale
    return z


def mixture_log_h(draws: Draws, X: FloatArray, u: FloatArray) -> FloatArray:
    """Return the mixture's log cumulative hazard at ``u``, of shape (rows, points)."""
    errors, weight = draws.errors, np.full(len(draws), 1 / len(draws))
    result = np.empty(u.shape)
    for points in blocks(u.shape[1], len(draws)):
        for rows in blocks(len(u), u[:1, points].size * len(draws)):
            z = standardise(draws, X[rows], u[rows, points]).reshape(-1, len(draws))
            survival = errors.sf(z) @ weight
            log_h = np.log(-np.log(survival))
            if (early := survival > _NEAR_ONE).any():
                log_cdf = log_mean_exp(errors.logcdf(z[early]))
                log_h[early] = log_cdf + np.exp(log_cdf) / 2  # -log(1 - F), in series
            if (late := survival < _NEAR_ZERO).any():
                log_h[late] = np.log(-log_mean_exp(errors.logsf(z[late])))
            result[rows, points] = log_h.reshape(len(u[rows]), -1)
    return result
