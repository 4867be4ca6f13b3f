"""Sums of many rows' curves, from tables in place of special functions.

Within a draw, rows are rounded to a grid, whose curves are computed once. The draws'
grids are staggered, so that their rounding errors cancel. Few rows are rounded too, so
that no result depends on its company.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.constants import golden
from scipy.sparse import csr_array

from skflexsurv._blocks import TILE_SIZE, blocks
from skflexsurv._model.draws import Draws
from skflexsurv._prediction import kernels
from skflexsurv._typing import FloatArray

_USUAL_CELLS = 400  # of a table, which should stay near the cache's size
_SAVED_BY_LOOKUP = 0.7  # of the time that it takes to compute a value


# Some points, each (row, draw)'s entry, and tables of shape (1 or 2, entries, points).
Lookup = tuple[slice, FloatArray, FloatArray]


def sums(
    draws: Draws, X: FloatArray, u: FloatArray, density: bool, gap: float
) -> FloatArray:
    """Sum survival and density over the draws, as (1 or 2, rows, points).

    All rows share the points ``u``. The grid is ``gap`` wide at the central scale.
    """
    result = np.zeros((1 + density, len(X), len(u)))
    for _, part, grid in _grids(draws, len(X), len(u), gap, density):
        location, scale, cure = kernels.predictors(part, X)
        weights = [
            np.broadcast_to(factor, location.shape).ravel()
            for factor in kernels.factors(scale, cure, density)
        ]
        if cure is not None:  # the cured are the rest
            uncured = weights[0].reshape(len(X), -1) @ np.ones((len(part), 1))
            result[0] += len(part) - uncured
        starts = np.arange(0, location.size + 1, len(part), dtype=np.int32)
        for points, entries, tables in (
            grid.points(location, scale, u)
            if "scale" in draws.ancillary
            # Passes are quickest with the rows, which are the many, side by side.
            else grid.curves(np.multiply(location, 1 / gap, order="F"), u / gap)
        ):
            index = entries.astype(np.int32, order="C").ravel()
            # An absurd row's entry is lost to rounding, and SciPy checks no bounds.
            index.clip(0, tables.shape[1] - 1, out=index)
            for total, table, weight in zip(result, tables, weights, strict=True):
                picks = csr_array((weight, index, starts), (len(X), len(table)))
                total[:, points] += picks @ table
    return result


def averages(
    draws: Draws,
    X: FloatArray,
    u: FloatArray,
    density: bool,
    gap: float,
    share: FloatArray,
) -> FloatArray:
    """Like `sums`, but over the rows with their ``share``: (1 or 2, points, draws)."""
    result = np.zeros((1 + density, len(draws), len(u)))
    for some, part, grid in _grids(draws, len(X), len(u), gap, density):
        location, scale, cure = kernels.predictors(part, X)
        factors = kernels.factors(scale, cure, density)
        weights = [
            np.multiply(factor.T, share, order="C")[:, None] for factor in factors
        ]
        if cure is not None:
            result[0, some] += share.sum() - weights[0].sum(axis=2)
        location, scale = np.asfortranarray(location), np.asfortranarray(scale)
        # Rounding the points, as whole curves do, would not cancel over the rows.
        for points, entries, tables in grid.points(location, scale, u):
            index = entries.T.astype(np.intp)
            for total, table, weight in zip(result, tables, weights, strict=True):
                values = table.take(index, axis=0, mode="clip")
                total[some, points] += (weight @ values)[:, 0]
    return result.swapaxes(1, 2)


def _grids(
    draws: Draws, n_rows: int, n_points: int, gap: float, density: bool
) -> Iterator[tuple[slice, Draws, "_Grid"]]:
    """Yield as many draws at a time as have tables of a size to hold."""
    offsets = np.arange(len(draws), dtype=float) * golden % 1  # evenly spread
    width = max(n_rows, min(n_rows, _USUAL_CELLS) * n_points)
    for some in blocks(len(draws), width, 8 * TILE_SIZE):
        part = draws[some]
        yield some, part, _Grid(part, gap / part.scale, offsets[some], density)


@dataclass
class _Grid:
    """For each draw, the standardised errors z = (cell + offset) · step."""

    draws: Draws
    step: FloatArray
    offset: FloatArray
    density: bool

    def _tabulate(self, cells: FloatArray) -> FloatArray:
        """Turn cells (n, points, draws) into tables (1 or 2, draws · n, points)."""
        n, n_points, n_draws = cells.shape
        tables = np.empty((1 + self.density, n_draws, n, n_points))
        for some in blocks(n, n_points * n_draws):
            z = (cells[some] + self.offset) * self.step
            for table, term in zip(
                tables, kernels.terms(self.draws.errors, z, self.density), strict=True
            ):
                table[:, some] = np.moveaxis(term, -1, 0)
        return tables.reshape(len(tables), -1, n_points)

    def _starts(self, n_cells: float) -> FloatArray:
        return n_cells * np.arange(len(self.draws), dtype=float)

    def curves(self, location: FloatArray, u: FloatArray) -> Iterator[Lookup]:
        """Tabulate whole curves, for rows that share a scale; arguments are in gaps."""
        # A point lies at a whole number + 2 offsets, and a location at one + 1 offset.
        point = np.rint(u[:, None] - 2 * self.offset)
        cell = np.rint(np.subtract(location, self.offset, out=location), out=location)
        first = cell.min(axis=0)
        n_cells = (cell.max(axis=0) - first).max() + 1
        if n_cells < len(cell):
            entries = np.add(cell, self._starts(n_cells) - first, out=cell)
            cell = first + np.arange(n_cells)[:, None]
        else:
            entries = np.arange(len(cell))[:, None] + self._starts(len(cell))
        # The curves are all stretches of one, which may be the shorter to compute.
        lowest = point.min(axis=0) - cell.max(axis=0)
        length = np.ptp(point, axis=0).max() + n_cells
        if length < len(cell) * len(u):
            line = self._tabulate(lowest + np.arange(length)[:, None, None])
            ahead, back = (
                np.array(v.T, np.intp, order="C")
                for v in (point + self._starts(length) - lowest, cell)
            )
            index = (ahead[:, None] - back[..., None]).reshape(-1, len(u))
            yield np.s_[:], entries, line[..., 0].take(index, axis=1, mode="clip")
        else:
            yield np.s_[:], entries, self._tabulate(point - cell[:, None])

    def points(
        self, location: FloatArray, scale: FloatArray, u: FloatArray
    ) -> Iterator[Lookup]:
        """Tabulate single errors; a point's cell is the floor of slope · u + shift."""
        slope = 1 / (scale * self.step)
        shift = 0.5 - self.offset - location * slope
        first = np.floor((slope * u.min() + shift).min(axis=0)) - 1
        n_cells = np.ceil((slope * u.max() + shift - first).max()) + 1
        if n_cells < len(shift) * len(u) * _SAVED_BY_LOOKUP:
            tables = self._tabulate(first + np.arange(n_cells)[:, None, None])
            shift += self._starts(n_cells) - first
            for k, point in enumerate(u):
                yield np.s_[k : k + 1], point * slope + shift, tables
        else:
            entries = np.arange(len(shift))[:, None] + self._starts(len(shift))
            for some in blocks(len(u), shift.size):
                cells = np.floor(slope[:, None] * u[some, None] + shift[:, None])
                yield some, entries, self._tabulate(cells)
