"""Mixtures over many rows, from each draw's curves on a lattice of locations.

Within one draw, rows differ only in their location. So a few hundred curves stand
for any number of rows, and a row costs additions instead of special functions. At
evenly spaced points, those curves are all stretches of a single one.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array

from skflexsurv._blocks import TILE_SIZE, blocks
from skflexsurv._model.draws import Draws
from skflexsurv._prediction.mixture import TILE_DRAWS, draw_blocks, log_h_of_mean
from skflexsurv._typing import FloatArray, IntArray

# Gaps as shares of the curves' spread. The first is for a single draw, and leaves an
# sd of about 1e-4 in a survival probability; the second leaves a bias of that size.
_ROUNDING_GAP = 1 / 2048
_BINNING_GAP = 1 / 32
_GOLDEN = (5**0.5 - 1) / 2
_BLOCK_SIZE = 262_144
_COPIES_PER_VALUE = 8  # that take as long as computing one

Curves = Iterator[tuple[slice, FloatArray]]


class Lattice:
    """Locations at most ``gap`` apart, and the points at which curves are wanted.

    If the points are evenly spaced, each step is ``stride`` gaps. Otherwise ``stride``
    is zero.
    """

    def __init__(self, points: FloatArray, gap: float) -> None:
        self.points, self.gap, self.stride = points, gap, 0
        steps = np.diff(points)
        if len(steps) and steps[0] > gap / 2 and np.ptp(steps) < 1e-9 * steps[0]:
            self.stride = int(np.ceil(steps[0] / gap))
            self.gap = steps[0] / self.stride

    def along(self, most_back: int, margin: int = 0) -> FloatArray:
        """Return the points of a `Line` that serves locations so many cells back."""
        length = self.stride * (len(self.points) + most_back // self.stride)
        return self.points[0] + self.gap * np.arange(-margin, length + margin)

    def curves(self, draws: Draws, origin: FloatArray, cell: FloatArray) -> Curves:
        """Yield survival at the locations ``origin + gap * cell``, of whole cells.

        Each block of locations comes with an array (locations, draws, points).
        """
        last, span = cell.max(axis=0), len(self.points)
        back = last - cell
        work = back.max() + span * (self.stride + len(cell) / _COPIES_PER_VALUE)
        if not (self.stride and work < len(cell) * span):
            yield from _computed(draws, origin + self.gap * cell, self.points)
            return
        points, location = self.along(int(back.max())), origin + self.gap * last
        values = np.empty((len(draws), len(points)))
        for some, part in draw_blocks(draws, len(points)):
            values[some] = next(_computed(part, location[None, some], points))[1]
        line = Line(self, values)
        for rows in blocks(len(cell), len(draws) * span, 2 * TILE_SIZE):
            yield rows, line(back[rows].astype(np.intp))


class Line:
    """One long curve for each draw, whose stretches are those of earlier locations.

    ``values`` has shape (draws, points), at the points of `Lattice.along`.
    """

    def __init__(self, lattice: Lattice, values: np.ndarray) -> None:
        n_draws, length = values.shape
        # Reordered so that a stretch is contiguous, and copied as one opaque item.
        flat = values.reshape(n_draws, -1, lattice.stride).swapaxes(1, 2).ravel()
        stretches = sliding_window_view(flat, len(lattice.points))
        self._stretches = stretches.view(f"V{stretches[0].nbytes}")[:, 0]
        self._start = np.arange(length).reshape(lattice.stride, -1).T.ravel()
        self._first = np.arange(n_draws) * length
        self._dtype = flat.dtype

    def __call__(self, back: IntArray, draws: slice = np.s_[:]) -> FloatArray:
        """Return curves (..., draws, points), from cells back of shape (..., draws)."""
        items = self._stretches[self._start[back] + self._first[draws]]
        return items[..., None].view(self._dtype)


def _computed(draws: Draws, location: FloatArray, points: FloatArray) -> Curves:
    """Yield blocks of locations with their survival, as (locations, draws, points)."""
    for rows in blocks(len(location), len(draws) * len(points)):
        z = points[:, None] - location[rows, None, :]
        z *= 1 / draws.scale
        yield rows, draws.errors.sf(z).swapaxes(1, 2)


def shared_log_h(
    draws: Draws, X: FloatArray, points: FloatArray, spread: float
) -> FloatArray:
    """Return the mixture's log cumulative hazard at points that all rows share.

    Locations are rounded to the lattice however few the rows are, so that no result
    depends on its company. Every draw has its own offset, and so the errors cancel.
    """
    lattice = Lattice(points, _ROUNDING_GAP * spread * np.sqrt(len(draws)))
    gap, offsets = lattice.gap, np.arange(len(draws)) * _GOLDEN % 1
    survival = np.zeros((len(X), len(points)))
    per_draw = min(len(X) * len(points), _BLOCK_SIZE // TILE_DRAWS)
    for some in blocks(len(draws), max(len(X), len(points), per_draw), _BLOCK_SIZE):
        part, offset = draws[some], offsets[some]
        cell = np.rint(part.location(X) / gap - offset)
        first = cell.min(axis=0)
        n_cells = (cell.max(axis=0) - first).max() + 1
        if not n_cells < len(X) / 2:
            for rows, values in lattice.curves(part, offset * gap, cell):
                survival[rows] += np.ones(len(part)) @ values
            continue
        cells = np.arange(n_cells)[:, None] + first
        table = np.empty((*cells.shape, len(points)))
        for rows, values in lattice.curves(part, offset * gap, cells):
            table[rows] = values
        index = ((cell - first) * len(part) + np.arange(len(part))).astype(np.int32)
        starts = np.arange(0, index.size + 1, len(part), dtype=np.int32)
        lookup = csr_array(
            (np.ones(index.size), index.ravel(), starts), (len(X), cells.size)
        )
        survival += lookup @ table.reshape(cells.size, -1)

    def z_at(row: IntArray, point: IntArray) -> FloatArray:
        location = (np.rint(draws.location(X[row]) / gap - offsets) + offsets) * gap
        return (points[point, None] - location) / draws.scale

    return log_h_of_mean(survival / len(draws), draws, z_at)


def mean_survival_by_draw(
    draws: Draws, X: FloatArray, share: FloatArray, points: FloatArray, spread: float
) -> FloatArray:
    """Return the rows' weighted mean survival, of shape (points, draws)."""
    lattice = Lattice(points, _BINNING_GAP * spread)
    survival = np.zeros((len(draws), len(points)))
    for rows in blocks(len(X), 1):
        width = max(len(X[rows]), 32 * len(points))
        for some in blocks(len(draws), width, _BLOCK_SIZE // 2):
            mass, curves = _binned(draws[some], X[rows], share[rows], lattice)
            for cells, values in curves:
                survival[some] += np.einsum("cdp,cd->dp", values, mass[cells])
    return survival.T


def _binned(
    draws: Draws, X: FloatArray, share: FloatArray, lattice: Lattice
) -> tuple[FloatArray, Curves]:
    """Split each row's share between its two nearest locations on a lattice.

    Returns the masses, of shape (locations, draws), and the locations' curves.
    """
    place = np.ascontiguousarray(draws.coef.T / lattice.gap) @ X.T
    first = place.min(axis=1, keepdims=True)
    place -= first
    n_cells = np.floor(place.max()) + 2
    if not n_cells < len(X) * (_COPIES_PER_VALUE / 2 if lattice.stride else 1):
        mass = np.tile(share[:, None], len(draws))
        return mass, _computed(draws, draws.location(X), lattice.points)
    cell = place.astype(np.intp)
    place -= cell
    place *= share
    cell += int(n_cells) * np.arange(len(draws))[:, None]
    mass = np.zeros(int(n_cells) * len(draws))
    mass += np.bincount(cell.ravel(), (share - place).ravel(), len(mass))
    mass[1:] += np.bincount(cell.ravel(), place.ravel(), len(mass) - 1)
    origin = first[:, 0] * lattice.gap + draws.intercept
    cells = np.tile(np.arange(n_cells)[:, None], len(draws))
    return mass.reshape(len(draws), -1).T, lattice.curves(draws, origin, cells)
