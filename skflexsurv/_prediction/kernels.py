"""The model's curves at dense rows: for each draw, and summed over draws or rows."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from skflexsurv._blocks import blocks
from skflexsurv._data.observations import Censoring
from skflexsurv._model.draws import Draws, Predictors
from skflexsurv._model.likelihood import log_factor
from skflexsurv._prediction.distribution import BLOCK_SIZE, Logs, mix
from skflexsurv._typing import BoolArray, FloatArray
from skflexsurv.families._errors import ErrorDistribution

# The families' tables are quickest with many points for each draw, so a tile holds no
# more draws than this if it can help it.
_TILE_DRAWS = 128
# Past this cumulative hazard, log density minus log survival is lost to rounding.
_CANCELLING = 1e8
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over the unit interval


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
            location, scale = (
                values.location[:, None, some],
                values.scale[:, None, some],
            )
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


def _terms(errors: ErrorDistribution, z: FloatArray, density: bool) -> list[FloatArray]:
    return [errors.sf(z), np.exp(errors.logpdf(z))] if density else [errors.sf(z)]


def _weights(scale: FloatArray, cure: FloatArray | None) -> list[FloatArray]:
    """Return the `_terms`' factors: S = π + (1 - π) S₀, f = (1 - π) f₀ / scale."""
    uncured = np.ones(scale.shape) if cure is None else expit(-cure)
    return [uncured, uncured / scale]


def _direct_sums(
    draws: Draws, X: FloatArray, u: FloatArray, density: bool
) -> FloatArray:
    """Return survival and density summed over the draws, as (1 or 2, rows, points)."""
    sums = np.zeros((1 + density, *u.shape[:2]))
    for rows, _, errors, (z, scale, cure) in _tiles(draws, X, u):
        terms, weights = _terms(errors, z, density), _weights(scale, cure)
        for total, term, weight in zip(sums, terms, weights, strict=False):
            if len(weight) == 1:  # one product for all rows is much quicker
                total[rows] += (term.reshape(-1, z.shape[2]) @ weight[0, 0]).reshape(
                    z.shape[:2]
                )
            else:
                total[rows] += np.vecdot(term, weight)
        if cure is not None:
            sums[0, rows] += expit(cure).sum(axis=2)
    return sums


def tabulated_sums(
    draws: Draws,
    X: FloatArray,
    u: FloatArray,
    density: bool,
    gap: float,
    share: FloatArray | None = None,
) -> FloatArray:
    """Sum survival and density over the draws, or over the rows with their ``share``.

    The result has shape (1 or 2, points, rows or draws), at points ``u`` that all rows
    share. Each draw's standardised error is rounded to a grid, ``gap`` wide in ``u`` at
    the central scale, so that a lookup can replace a special function. The draws' grids
    are staggered, and their rounding errors cancel. Few rows are rounded too, so that
    no result depends on its company.
    """
    sums = np.zeros((1 + density, len(u), len(X) if share is None else len(draws)))
    offset = np.arange(len(draws))[:, None] * _GOLDEN % 1
    for block in blocks(len(draws), len(X), BLOCK_SIZE):
        part = draws[block]
        values = predictors(part, X)
        location, scale = values.location.T.copy(), values.scale.T.copy()
        cure = None if values.cure is None else values.cure.T.copy()
        # Axes are (draws, rows) from here, and a point's cell is slope * u + shift.
        step = gap / part.scale
        slope = 1 / (scale * step[:, None])
        shift = offset[block] - location * slope
        weights = _weights(scale, cure)[: 1 + density]
        if share is not None:
            weights = [weight * share for weight in weights]
        if cure is not None and share is not None:
            sums[0, :, block] += expit(cure) @ share
        elif cure is not None:
            sums[0] += expit(cure).sum(axis=0)
        for some in blocks(len(part), len(X)):
            errors = part.model.errors(part.shapes[:, some])
            grid = step[some], 0.5 - offset[block][some, 0]
            for points, terms in _lookups(
                errors, *grid, slope[some], shift[some], u, density
            ):
                for total, term, weight in zip(sums, terms, weights, strict=True):
                    if share is not None:
                        total[points, block][:, some] += np.vecdot(term, weight[some])
                    elif weight.shape[1] == 1:
                        total[points] += weight[some, 0] @ term
                    else:
                        total[points] += np.einsum("pdr,dr->pr", term, weight[some])
    return sums


def _lookups(
    errors: ErrorDistribution,
    step: FloatArray,
    origin: FloatArray,
    slope: FloatArray,
    shift: FloatArray,
    u: FloatArray,
    density: bool,
) -> Iterator[tuple[slice, list[FloatArray]]]:
    """Yield `_terms` at z = step · (origin + cell), as (points, draws, rows)."""

    def at(cells: FloatArray) -> list[FloatArray]:
        z = (cells.swapaxes(-1, -2) + origin) * step
        return [term.swapaxes(-1, -2) for term in _terms(errors, z, density)]

    first = np.floor((slope * u.min() + shift).min(axis=1, keepdims=True)) - 1
    n_cells = np.ceil((slope * u.max() + shift - first).max()) + 1
    tables = []
    if n_cells < shift.shape[1] * len(u) / 2:
        tables = [table.ravel() for table in at(first + np.arange(n_cells))]
        shift = shift + (n_cells * np.arange(len(shift))[:, None] - first)
    for points in blocks(len(u), shift.size):
        cells = u[points, None, None] * slope + shift
        if tables:
            index = cells.astype(np.intp)
            yield points, [table.take(index, mode="clip") for table in tables]
        else:
            yield points, at(np.floor(cells))


def to_logs(means: FloatArray) -> tuple[Logs, BoolArray]:
    """Convert mean survival and density; also flag where that loses the digits."""
    logs = [np.log(means[0]), *np.log(means[1:] / means[0])]
    return logs, (means[0] > 1 - 1e-7) | ~(means.min(axis=0) > 1e-250)


def mean_over_draws(
    draws: Draws, X: FloatArray, u: FloatArray, hazard: bool, gap: float | None = None
) -> Logs:
    """Evaluate the posterior predictive distribution, by lookup if given a ``gap``."""
    if gap is None:
        sums = _direct_sums(draws, X, u, hazard)
    else:
        sums = tabulated_sums(draws, X, u[0, :, 0], hazard, gap).swapaxes(1, 2)
    logs, extreme = to_logs(sums / len(draws))
    row, point = np.nonzero(extreme)
    for some in blocks(len(row), len(draws), BLOCK_SIZE):
        pairs = row[some], point[some]
        each = by_draw(draws, X[row[some]], u[pairs][:, None], hazard)
        mixed = mix([values[:, 0].T for values in each], np.ones(len(draws)))
        for values, exact in zip(logs, mixed, strict=True):
            values[pairs] = exact
    return [values[..., None] for values in logs]
