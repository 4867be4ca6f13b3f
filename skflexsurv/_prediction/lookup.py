"""Sums of many rows' curves, from tables in place of special functions.

Within a draw, rows are rounded to a grid, whose curves are computed once. The draws'
grids are staggered, so that their rounding errors cancel. Few rows are rounded too, so
that no result depends on its company.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from skflexsurv._blocks import TILE_SIZE, blocks
from skflexsurv._model.draws import Draws
from skflexsurv._prediction import kernels
from skflexsurv._typing import FloatArray

_MANY_ROWS, _MANY_DRAWS = 2000, 320
GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over the unit interval


def sums(
    draws: Draws,
    X: FloatArray,
    u: FloatArray,
    density: bool,
    gap: float,
    share: FloatArray | None = None,
) -> FloatArray:
    """Sum survival and density over the draws, or over the rows with their ``share``.

    The result has shape (1 or 2, rows or draws, points), at points ``u`` that all rows
    share. The grid is ``gap`` wide at the central scale.
    """
    result = np.zeros((1 + density, len(X) if share is None else len(draws), len(u)))
    offsets = np.arange(len(draws), dtype=float) * GOLDEN % 1
    # A table of whole curves is the quickest to read, but costly to fill on the fine
    # grid of a density, or for an average of few rows.
    whole = not (
        "scale" in draws.ancillary
        or (density and len(draws) > _MANY_DRAWS)
        or (share is not None and len(X) < _MANY_ROWS)
    )
    for some in blocks(len(draws), max(len(X), 16 * len(u)), 8 * TILE_SIZE):
        part, totals = draws[some], result if share is None else result[:, some]
        location, scale, cure = kernels.predictors(part, X)
        factors = kernels.factors(scale, cure)[: 1 + density]
        if cure is not None:
            cured = 1 - factors[0]
            totals[0] += (cured.sum(axis=1) if share is None else share @ cured)[
                :, None
            ]
        by_row = np.ones((len(X), 1)) if share is None else share[:, None]
        weights = [(by_row * factor).ravel() for factor in factors]
        starts = np.arange(0, location.size + 1, len(part), dtype=np.int32)
        for points, entry, tables in _tables(
            part, location, scale, u, density, gap, offsets[some], whole
        ):
            index = entry.ravel().astype(np.int32 if share is None else np.intp)
            for total, table, weight in zip(totals, tables, weights, strict=True):
                flat = table.reshape(-1, table.shape[2])
                if share is None:
                    picks = csr_array((weight, index, starts), (len(X), len(flat)))
                    total[:, points] += picks @ flat
                elif whole:
                    mass = np.bincount(index, weight, len(flat)).reshape(len(part), -1)
                    total[:, points] += np.einsum("dc,dcp->dp", mass, table)
                else:
                    picked = weight[:, None] * flat.take(index, axis=0, mode="clip")
                    total[:, points] += picked.reshape(*entry.shape, -1).sum(axis=0)
    return result


def _tables(
    draws: Draws,
    location: FloatArray,
    scale: FloatArray,
    u: FloatArray,
    density: bool,
    gap: float,
    offset: FloatArray,
    whole_curves: bool,
) -> Iterator[tuple[slice, np.ndarray, FloatArray]]:
    """Yield some points, each (row, draw)'s entry there, and the tables.

    Those have shape (1 or 2, draws, cells, points); an entry counts draws × cells.
    """
    step, each = gap / draws.scale, np.arange(len(draws))

    def tabulate(z: FloatArray) -> FloatArray:
        tables = np.empty((1 + density, len(draws), *z.shape[:2]))
        for cells in blocks(len(z), z[0].size):
            terms = kernels.terms(draws.errors, z[cells], density)
            tables[:, :, cells] = np.moveaxis(np.array(terms), -1, 1)
        return tables

    own_cells = np.arange(len(location))[:, None] + len(location) * each
    if whole_curves:  # rows differ in location alone, and a cell is one location
        cell = np.rint(location * (1 / gap) - offset)
        first, n_cells = cell.min(axis=0), np.ptp(cell, axis=0).max() + 1
        entry = own_cells
        if n_cells < len(cell):
            entry = cell + (n_cells * each - first)
            cell = first + np.arange(n_cells)[:, None]
        yield (
            np.s_[:],
            entry,
            tabulate((u[:, None] / gap - offset - cell[:, None]) * step),
        )
        return
    # A cell is one standardised error, at slope * u + shift.
    slope = 1 / (scale * step)
    shift = offset - location * slope
    first = np.floor((slope * u.min() + shift).min(axis=0)) - 1
    n_cells = np.ceil((slope * u.max() + shift - first).max()) + 1
    if not n_cells < len(shift) * len(u) / 4:
        for points in blocks(len(u), shift.size):
            cell = np.floor(slope[:, None] * u[points, None] + shift[:, None])
            yield points, own_cells, tabulate((cell + 0.5 - offset) * step)
        return
    tables = tabulate((first + np.arange(n_cells)[:, None, None] + 0.5 - offset) * step)
    shift += n_cells * each - first
    for k, point in enumerate(u):
        yield np.s_[k : k + 1], point * slope + shift, tables
