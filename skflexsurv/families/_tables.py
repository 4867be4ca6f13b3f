"""Cubic tables that stand in for slow log densities and log probabilities."""

import math
import threading
from collections.abc import Callable, Hashable

import numpy as np
from scipy import sparse

from skflexsurv._typing import FloatArray, IntArray
from skflexsurv.families._numerics import Kernel

TOLERANCE = 2e-6

# The cubic B-splines on one cell: a row for each power, a column for each spline.
_B_SPLINES = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_MARGIN = 4  # nodes beyond each end that the splines and the error estimate read
_MAX_TABLES = 64


class Axis:
    """Nodes ``step`` apart in ``arcsinh(x / width)``: dense near 0, sparse far out."""

    def __init__(self, low: float, high: float, *, width: float, step: float) -> None:
        self.width, self.step = width, step
        self.first = math.floor(math.asinh(low / width) / step) - _MARGIN
        self.last = math.ceil(math.asinh(high / width) / step) + _MARGIN

    def nodes(self) -> FloatArray:
        """Return the nodes, margins included."""
        index = np.arange(self.first, self.last + 1)
        return self.width * np.sinh(self.step * index)

    def locate(self, x: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return each point's cell and its place in it; cell 0 starts at node 1."""
        place = x * (1 / self.width)
        np.arcsinh(place, out=place)
        place *= 1 / self.step
        place -= self.first + 1
        place.clip(0, self.last - self.first - 3, out=place)
        cell = np.floor(place)
        place -= cell
        return cell.astype(np.intp), place


class Table:
    """A fast stand-in for ``exact(z)``, or for ``exact(z, shape)`` with ``shape > 0``.

    The table is a cubic spline of ``g = log(ceiling - exact)``, with an error of at
    most ``TOLERANCE * max(1, -g)``. For a log survival function, that is a relative
    error in the logarithm of whichever tail is the smaller. Cells where fourth
    differences cannot vouch for the bound hold NaN, as do the margins, and points
    that land there get the exact function.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, exact: Kernel, ceiling: float, axis: Axis, log_shape_axis: Axis | None
    ) -> None:
        self.exact, self.ceiling = exact, ceiling
        self.axis, self.log_shape_axis = axis, log_shape_axis
        if log_shape_axis is None:
            splines = _spline_coefficients(np.log(ceiling - exact(axis.nodes()[None])))
        else:
            z, shapes = np.meshgrid(axis.nodes(), np.exp(log_shape_axis.nodes()))
            values = np.log(ceiling - exact(z, shapes))
            splines = _spline_coefficients(_spline_coefficients(values.T).T)
        windows = np.lib.stride_tricks.sliding_window_view(splines, 4, axis=1)
        # A polynomial in z for each B-spline of the shape: (power, spline, cell).
        self.coefficients = np.einsum("pk,sck->psc", _B_SPLINES, windows, order="C")

    def __call__(self, z: FloatArray, *shapes: FloatArray) -> FloatArray:
        cell, place = self.axis.locate(z)
        coefficient = self._reader(cell, place.dtype, *shapes)
        result = coefficient(3)
        for power in (2, 1, 0):
            result *= place
            result += coefficient(power)
        np.exp(result, out=result)
        np.subtract(self.ceiling, result, out=result)
        if np.isnan(result.max(initial=0.0)):
            missing = np.isnan(result)
            points = (np.broadcast_to(x, result.shape)[missing] for x in (z, *shapes))
            result[missing] = self.exact(*(x.astype(float) for x in points))
        return result

    def _reader(
        self, cell: IntArray, dtype: np.dtype, *shapes: FloatArray
    ) -> Callable[[int], FloatArray]:
        """Return a function that gives each point's coefficient of a power of z."""
        if self.log_shape_axis is None:
            coefficients = self.coefficients.astype(dtype, copy=False)
            return lambda power: _take(coefficients[power], cell)

        first, place = self.log_shape_axis.locate(np.log(shapes[0], dtype=float))
        square = place * place
        weights = _B_SPLINES.T @ [np.ones(len(place)), place, square, square * place]
        _, n_splines, n_cells = self.coefficients.shape
        first = first.clip(0, n_splines - 4)  # for a shape that is NaN
        low = max(cell.min(initial=n_cells - 1), 0)
        n_used = cell.max(initial=low) + 1 - low
        if 0 < n_used * len(first) <= 3 * cell.size:
            # Many points a draw: collapse the shape's axis once for each draw.
            collapsed = self._collapse(first, weights, slice(low, low + n_used))
            collapsed = collapsed.ravel().astype(dtype, copy=False)
            index = cell + (np.arange(len(first)) * (4 * n_used) - low)
            return lambda power: _take(collapsed[power * n_used :], index)

        index = cell + first * n_cells

        def combine(power: int) -> FloatArray:
            result = _take(self.coefficients[power], index)
            result *= weights[0]
            for spline in (1, 2, 3):
                term = _take(self.coefficients[power, spline:], index)
                term *= weights[spline]
                result += term
            return result

        return combine

    def _collapse(
        self, first: IntArray, weights: FloatArray, cells: slice
    ) -> FloatArray:
        """Return each draw's own polynomials, shaped (draw, power × cell)."""
        low, high = first.min(), first.max() + 4
        splines = (first - low)[:, None] + np.arange(4)
        # Sparse, so that a NaN reaches only the draws that weigh it.
        matrix = sparse.csr_array(
            (weights.T.ravel(), splines.ravel(), np.arange(0, splines.size + 1, 4)),
            shape=(len(first), high - low),
        )
        used = self.coefficients[:, low:high, cells]
        return matrix @ used.swapaxes(0, 1).reshape(high - low, -1)


def _take(values: FloatArray, index: IntArray) -> FloatArray:
    """Index the flattened values, keeping the memory order of ``index``."""
    if index.flags.f_contiguous:
        return values.take(index.T, mode="clip").T
    return values.take(index, mode="clip")


def _spline_coefficients(values: FloatArray) -> FloatArray:
    """Return B-spline coefficients along the last axis; NaN where they are in doubt.

    The filter is local, unlike a solve, so that a bad value spoils only its
    neighbours. The spline's error is about the fourth difference over 384.
    """
    second, fourth = np.diff(values, 2)[:, 1:-1], np.diff(values, 4)
    inner = values[:, 2:-2] - second / 6 + fourth / 36
    allowed = 150 * TOLERANCE * np.maximum(1, -inner)
    inner[~(np.abs(fourth) < allowed)] = np.nan
    return np.pad(inner, ((0, 0), (2, 2)), constant_values=np.nan)


_tables: dict[Hashable, Table] = {}
_lock = threading.RLock()


def cached_table(key: Hashable, build: Callable[[], Table]) -> Table:
    """Return the table under a key, built once a process."""
    with _lock:
        if key not in _tables:
            if len(_tables) >= _MAX_TABLES:
                del _tables[next(iter(_tables))]
            _tables[key] = build()
        return _tables[key]
