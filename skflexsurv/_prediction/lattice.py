"""Mixtures over many rows, from each draw's curves on a lattice of locations.

Within one draw, rows differ only in their location. So a few hundred curves stand
for any number of rows, and a row costs additions instead of special functions.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from skflexsurv._blocks import blocks
from skflexsurv._inference.draws import Draws
from skflexsurv._prediction.mixture import TILE_DRAWS, log_h_of_mean
from skflexsurv._typing import FloatArray, IntArray

# Gaps as shares of the curves' spread. The first is for a single draw, and leaves an
# sd of about 1e-4 in a survival probability; the second leaves a bias of that size.
_ROUNDING_GAP = 1 / 2048
_BINNING_GAP = 1 / 32
_GOLDEN = (5**0.5 - 1) / 2
_BLOCK_SIZE = 262_144


def _curves(
    draws: Draws, location: FloatArray, points: FloatArray
) -> Iterator[tuple[slice, FloatArray]]:
    """Yield blocks of locations with their survival, as (locations, points, draws)."""
    for rows in blocks(len(location), len(draws) * len(points)):
        z = points[:, None] - location[rows, None, :]
        z *= 1 / draws.scale
        yield rows, draws.errors.sf(z)


def shared_log_h(
    draws: Draws, X: FloatArray, points: FloatArray, spread: float
) -> FloatArray:
    """Return the mixture's log cumulative hazard at points that all rows share.

    Locations are rounded to the lattice however few the rows are, so that no result
    depends on its company. Every draw has its own offset, and so the errors cancel.
    """
    gap = _ROUNDING_GAP * spread * np.sqrt(len(draws))
    offsets = np.arange(len(draws)) * _GOLDEN % 1
    survival = np.zeros((len(X), len(points)))
    per_draw = min(len(X) * len(points), _BLOCK_SIZE // TILE_DRAWS)
    for some in blocks(len(draws), max(len(X), len(points), per_draw), _BLOCK_SIZE):
        part, offset = draws[some], offsets[some]
        cell = np.rint(part.location(X) / gap - offset)
        first = cell.min(axis=0)
        n_cells = (cell.max(axis=0) - first).max() + 1
        if not n_cells < len(X) / 2:
            for rows, values in _curves(part, (cell + offset) * gap, points):
                survival[rows] += values @ np.ones(len(part))
            continue
        lattice = (np.arange(n_cells)[:, None] + first + offset) * gap
        table = np.empty((*lattice.shape, len(points)))
        for rows, values in _curves(part, lattice, points):
            table[rows] = values.transpose(0, 2, 1)
        index = ((cell - first) * len(part) + np.arange(len(part))).astype(np.int32)
        starts = np.arange(0, index.size + 1, len(part), dtype=np.int32)
        lookup = csr_array(
            (np.ones(index.size), index.ravel(), starts), (len(X), lattice.size)
        )
        survival += lookup @ table.reshape(lattice.size, -1)

    def z_at(row: IntArray, point: IntArray) -> FloatArray:
        location = (np.rint(draws.location(X[row]) / gap - offsets) + offsets) * gap
        return (points[point, None] - location) / draws.scale

    return log_h_of_mean(survival / len(draws), draws, z_at)


def mean_survival_by_draw(
    draws: Draws, X: FloatArray, share: FloatArray, points: FloatArray, spread: float
) -> FloatArray:
    """Return the rows' weighted mean survival, of shape (points, draws)."""
    survival = np.zeros((len(points), len(draws)))
    for rows in blocks(len(X), 1):
        width = max(len(X[rows]), 32 * len(points))
        for some in blocks(len(draws), width, _BLOCK_SIZE // 2):
            part = draws[some]
            location, mass = _binned(part, X[rows], share[rows], _BINNING_GAP * spread)
            for cells, values in _curves(part, location, points):
                survival[:, some] += np.einsum("cpd,cd->pd", values, mass[cells])
    return survival


def _binned(
    draws: Draws, X: FloatArray, share: FloatArray, gap: float
) -> tuple[FloatArray, FloatArray]:
    """Split each row's share between its two nearest locations on a lattice.

    Returns locations and their masses, both of shape (locations, draws).
    """
    place = np.ascontiguousarray(draws.coef.T / gap) @ X.T
    first = place.min(axis=1, keepdims=True)
    place -= first
    n_cells = np.floor(place.max()) + 2
    if not n_cells < len(X):
        return draws.location(X), np.tile(share[:, None], len(draws))
    cell = place.astype(np.intp)
    place -= cell
    place *= share
    mass = np.empty((int(n_cells), len(draws)))
    for draw in range(len(draws)):
        whole, above = (
            np.bincount(cell[draw], w, len(mass)) for w in (share, place[draw])
        )
        mass[:, draw] = whole - above
        mass[1:, draw] += above[:-1]
    return (np.arange(n_cells) + first).T * gap + draws.intercept, mass
