"""Evaluation of curves at many times from their values at evenly spaced knots."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from skflexsurv._blocks import blocks
from skflexsurv._typing import BoolArray, FloatArray, IntArray

_STENCIL = np.arange(-1, 3)  # the knots used on the interval from knot 0 to knot 1
_CHECKED = np.arange(-2, 4)  # and those that give its two fourth differences
# A cubic's error is 3/128 of the fourth difference on a smooth curve, and about a
# tenth of it across a sharp bend. Its slope's error, over one step, is also a tenth.
_ERROR_PER_DIFFERENCE = 0.1
_TOLERANCE = 4e-4  # in survival probability
_RELATIVE_TOLERANCE = 0.02  # in the cumulative hazard, which matters in the tails
_HAZARD_TOLERANCE = 0.002  # relative
_PROMISED = np.log([0.003, 15])  # the log cumulative hazards between which it applies
# Of a band's width. Its edges are rough on this scale, and less certain than that.
_BAND_TOLERANCE = 0.007
MANY_POINTS = 16
_KNOTS_PER_POINT = 2  # that are quicker, being evenly spaced
_KNOT_BLOCK_SIZE = 1_048_576
_FAR = 1e6  # stands in for an infinite logarithm

RowFunction = Callable[[IntArray, FloatArray], FloatArray]
# From the values at the two ends of each interval, and the estimated error there.
Doubt = Callable[[FloatArray, FloatArray, FloatArray], BoolArray]


def doubt_curve(
    start: FloatArray, end: FloatArray, error: FloatArray, slack: FloatArray | float = 0
) -> BoolArray:
    """Flag the intervals on which ``log_h`` is not accurate enough."""
    steepest = np.exp(np.minimum(np.maximum(start, 0), end))
    in_survival = error * steepest * np.exp(-steepest)
    return (in_survival > np.maximum(_TOLERANCE, slack)) | (error > _RELATIVE_TOLERANCE)


def doubt_band(start: FloatArray, end: FloatArray, error: FloatArray) -> BoolArray:
    """Do so for the two limits of ``log_h``, which run along the second axis."""
    survival = np.exp(-np.exp([start, end]))
    width = np.abs(np.diff(survival, axis=2)).min(axis=0)
    return doubt_curve(start, end, error, _BAND_TOLERANCE * width)


def doubt_hazard_band(
    start: FloatArray, end: FloatArray, error: FloatArray
) -> BoolArray:
    """Do so for the two limits of the log hazard."""
    slack = _BAND_TOLERANCE * np.diff([start, end], axis=2).min(axis=0)
    return error > slack.clip(_HAZARD_TOLERANCE, _RELATIVE_TOLERANCE)


def _doubt_slope(start: FloatArray, end: FloatArray, error: FloatArray) -> BoolArray:
    promised = (end > _PROMISED[0]) & (start < _PROMISED[1])
    tolerance = np.where(promised, _HAZARD_TOLERANCE, _RELATIVE_TOLERANCE)
    return ~(error < tolerance * (end - start))


class _Cubic:
    """Piecewise cubic interpolation at points ``u``, between multiples of ``step``."""

    def __init__(self, u: FloatArray, step: float) -> None:
        cell, fraction = np.divmod(u / step, 1)
        cells, self.interval = np.unique(cell, return_inverse=True)
        knots = np.unique(cells[:, None] + _CHECKED)
        if np.ptp(knots) < 2 * len(knots):  # evenly spaced knots are cheap
            knots = np.arange(knots[0], knots[-1] + 1)
        self.knots, self._left = step * knots, np.searchsorted(knots, cells)
        self._fraction = fraction

    @cached_property
    def _matrix(self) -> csr_array:
        weights = np.vander(self._fraction, 4) @ np.linalg.inv(np.vander(_STENCIL))
        columns = self._left[self.interval, None] + _STENCIL
        starts = np.arange(0, weights.size + 1, 4)
        shape = len(weights), len(self.knots)
        return csr_array((weights.ravel(), columns.ravel(), starts), shape)

    def fill(self, known: FloatArray, doubt: Doubt, out: FloatArray) -> BoolArray:
        """Fill ``out``, of shape (..., rows, points), from the values at the knots.

        Returns the intervals in doubt, as (intervals, rows).
        """
        left, (*_, n_rows, n_points) = self._left, out.shape
        doubtful = np.empty((len(left), n_rows), bool)
        for rows in blocks(n_rows, n_points, 65_536):
            values = np.moveaxis(known[..., rows, :], -1, 0)
            values = values.clip(-_FAR, _FAR, order="C")
            smooth = self._matrix @ values.reshape(len(values), -1)
            out[..., rows, :] = smooth.T.reshape(*values.shape[1:], n_points)
            fourth = _ERROR_PER_DIFFERENCE * np.abs(np.diff(values, 4, axis=0))
            error = np.maximum(fourth[left - 2], fourth[left - 1])
            flags = doubt(values[left], values[left + 1], error)
            doubtful[:, rows] = flags.reshape(len(left), -1, flags.shape[-1]).any(1)
        return doubtful


def along_grid(
    at_points: RowFunction,
    at_knots: RowFunction,
    doubt: Doubt,
    step: float,
    u: FloatArray,
    out: FloatArray,
) -> None:
    """Fill ``out``, of shape (..., rows, points), with a function's values at ``u``.

    ``at_points(rows, u)`` evaluates rows at a row of points each, and
    ``at_knots(rows, knots)`` at the same ones. Unless the points are few, the curves
    are evaluated at multiples of ``step`` and interpolated, except on the intervals
    of each curve that are in doubt.
    """
    cubic, n_rows = _Cubic(u, step), out.shape[-2]
    worth = _KNOTS_PER_POINT if len(u) >= MANY_POINTS else 1
    few = worth * len(u) <= len(cubic.knots)
    for block in blocks(n_rows, len(u) if few else len(cubic.knots), _KNOT_BLOCK_SIZE):
        rows, result = np.arange(*block.indices(n_rows)), out[..., block, :]
        if few:
            result[:] = at_points(rows, np.broadcast_to(u, (len(rows), len(u))))
            continue
        doubtful = cubic.fill(at_knots(rows, cubic.knots), doubt, result)
        point, row = np.nonzero(doubtful[cubic.interval])
        for some in blocks(len(row), 1):
            exact = at_points(rows[row[some]], u[point[some], None])
            result[..., row[some], point[some]] = exact[..., 0]


def with_slopes(
    at_shared: RowFunction, rows: IntArray, u: FloatArray, step: float
) -> FloatArray:
    """Return ``at_shared(rows, u)``, a ``log_h``, by way of evenly spaced points.

    Differences between the values stay accurate however close the points are. So a
    row is interpolated everywhere, or nowhere.
    """
    cubic = _Cubic(u, step)
    if len(cubic.knots) > 2 * _KNOTS_PER_POINT * len(u):
        return at_shared(rows, u)
    result = np.empty((len(rows), len(u)))
    rough = cubic.fill(at_shared(rows, cubic.knots), _doubt_slope, result).any(axis=0)
    if rough.any():
        result[rough] = at_shared(rows[rough], u)
    return result
