"""The predictive distribution as an equally weighted mixture over draws.

Throughout this package ``u`` is the modelled response (log time, for survival) and a
distribution is described by ``log_h``, the logarithm of its cumulative hazard. That
function is increasing, close to linear, and keeps its precision in both tails.
"""

from collections.abc import Callable, Iterator

import numpy as np

from skflexsurv._blocks import TILE_SIZE, blocks, log_mean_exp
from skflexsurv._model.draws import Draws
from skflexsurv._typing import BoolArray, FloatArray, IntArray

# The families' tables are quickest with many points for each draw, so a tile holds no
# more draws than this if it can help it.
TILE_DRAWS = 128


def tiles(shape: tuple[int, ...], n_draws: int) -> Iterator[tuple[slice, slice]]:
    """Cut rows × points into pieces that, with the draws, fit the cache."""
    n_rows, n_points = shape
    for points in blocks(n_points, n_draws):
        for rows in blocks(n_rows, len(range(n_points)[points]) * n_draws):
            yield rows, points


def log_h_of_level(q: FloatArray) -> FloatArray:
    """Return the log cumulative hazard at which the distribution function is ``q``."""
    return np.log(-np.log1p(-q))


def median_error(draws: Draws) -> FloatArray:
    """Return the median of each draw's scaled error."""
    return draws.scale * draws.errors.ppf(np.full(len(draws), 0.5))


def standardise(draws: Draws, X: FloatArray, u: FloatArray) -> FloatArray:
    """Return the errors that put rows at ``u``, of shape (rows, points, draws)."""
    z = u[:, :, None] - draws.location(X)[:, None, :]
    z *= 1 / draws.scale
    return z


def draw_blocks(draws: Draws, n_points: int) -> Iterator[tuple[slice, Draws]]:
    """Cut the draws into parts that, at so many points each, fit the cache."""
    if len(draws) * n_points <= TILE_SIZE:
        return iter([(slice(None), draws)])
    return ((some, draws[some]) for some in blocks(len(draws), n_points))


def log_h_of_mean(
    survival: FloatArray, draws: Draws, z_at: Callable[[IntArray, IntArray], FloatArray]
) -> FloatArray:
    """Convert a mean survival, of shape (rows, points), to ``log_h``.

    Where it has lost its digits or underflows, the mean is taken again in logarithms,
    from the errors ``z_at(rows, points)``, of shape (pairs, draws).
    """
    log_h = np.log(-np.log(survival))

    def pairs(selected: BoolArray) -> Iterator[tuple[IntArray, IntArray]]:
        row, point = np.nonzero(selected)
        return ((row[some], point[some]) for some in blocks(len(row), len(draws)))

    for at in pairs(survival > 1 - 1e-7):
        log_cdf = log_mean_exp(draws.errors.logcdf(z_at(*at)))
        log_h[at] = log_cdf + np.exp(log_cdf) / 2  # -log(1 - F), as a series
    for at in pairs(survival < 1e-250):
        log_h[at] = np.log(-log_mean_exp(draws.errors.logsf(z_at(*at))))
    return log_h


def mixture_log_h(draws: Draws, X: FloatArray, u: FloatArray) -> FloatArray:
    """Return the mixture's log cumulative hazard at ``u``, of shape (rows, points)."""
    total = np.zeros(u.shape)
    for rows, points in tiles(u.shape, min(len(draws), TILE_DRAWS)):
        tile = u[rows, points]
        for _, part in draw_blocks(draws, tile.size):
            z = standardise(part, X[rows], tile).reshape(tile.size, -1)
            survival = part.errors.sf(z) @ np.ones(len(part))
            total[rows, points] += survival.reshape(tile.shape)

    def z_at(row: IntArray, point: IntArray) -> FloatArray:
        return standardise(draws, X[row], u[row, point, None])[:, 0]

    return log_h_of_mean(total / len(draws), draws, z_at)
