"""Evaluation of curves at many times from their values at fewer."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from skflexsurv._blocks import blocks
from skflexsurv._typing import BoolArray, FloatArray, IntArray

_STENCIL = np.arange(-1, 3)  # the knots used on the interval from knot 0 to knot 1
_CHECKED = np.arange(-2, 4)  # and those that give its two fourth differences
# A cubic's error is 3/128 of the fourth difference on a smooth curve, and about a
# tenth of it across a sharp bend.
_ERROR_PER_DIFFERENCE = 0.1
_TOLERANCE = 4e-4  # in survival probability
_RELATIVE_TOLERANCE = 0.02  # in the cumulative hazard, which matters in the tails
_KNOT_BLOCK_SIZE = 1_048_576
_FAR = 1e6  # stands in for an infinite log cumulative hazard

RowFunction = Callable[[IntArray, FloatArray], FloatArray]


def _unreliable(values: FloatArray, left: IntArray) -> BoolArray:
    """Flag the intervals, starting at knots ``left``, that a cubic does not follow.

    Knots run along the first axis.
    """
    fourth = np.abs(np.diff(values, 4, axis=0))
    error = _ERROR_PER_DIFFERENCE * np.maximum(fourth[left - 2], fourth[left - 1])
    steepest = np.exp(np.minimum(np.maximum(values[left], 0), values[left + 1]))
    in_survival = error * steepest * np.exp(-steepest)
    return (in_survival > _TOLERANCE) | (error > _RELATIVE_TOLERANCE)


def along_grid(
    at_points: RowFunction,
    at_knots: RowFunction,
    u: FloatArray,
    step: float,
    out: FloatArray,
) -> None:
    """Fill ``out``, of shape (..., rows, points), with ``log_h`` at sorted ``u``.

    ``at_points(rows, u)`` evaluates rows at a row of points each, and
    ``at_knots(rows, knots)`` at the same ones. Unless the points are few, the curves
    are evaluated at multiples of ``step`` and interpolated, except on the intervals
    of each curve where the estimated error is too large.
    """
    cell, fraction = np.divmod(u / step, 1)
    cells, interval = np.unique(cell, return_inverse=True)
    knots = np.unique(cells[:, None] + _CHECKED)
    left = np.searchsorted(knots, cells)
    n_rows = out.shape[-2]
    if len(u) <= len(knots):
        for block in blocks(n_rows, len(u), _KNOT_BLOCK_SIZE):
            rows = np.arange(*block.indices(n_rows))
            values = at_points(rows, np.broadcast_to(u, (len(rows), len(u))))
            np.maximum.accumulate(values, axis=-1, out=out[..., block, :])
        return

    weights = np.vander(fraction, 4) @ np.linalg.inv(np.vander(_STENCIL))
    columns = left[interval, None] + _STENCIL
    starts = np.arange(0, weights.size + 1, 4)
    cubic = csr_array((weights.ravel(), columns.ravel(), starts), (len(u), len(knots)))
    for block in blocks(n_rows, len(knots), _KNOT_BLOCK_SIZE):
        rows = np.arange(*block.indices(n_rows))
        known, result = at_knots(rows, step * knots), out[..., block, :]
        doubtful = np.empty((len(cells), len(rows)), bool)
        for some in blocks(len(rows), len(u), 65_536):
            values = np.moveaxis(known[..., some, :], -1, 0).clip(
                -_FAR, _FAR, order="C"
            )
            smooth = cubic @ values.reshape(len(knots), -1)
            result[..., some, :] = smooth.T.reshape(*values.shape[1:], len(u))
            flags = _unreliable(values, left)
            doubtful[:, some] = flags.reshape(len(cells), -1, flags.shape[-1]).any(
                axis=1
            )
        point, row = np.nonzero(doubtful[interval])
        for some in blocks(len(row), 1):
            exact = at_points(rows[row[some]], u[point[some], None])
            result[..., row[some], point[some]] = exact[..., 0]
        np.maximum.accumulate(result, axis=-1, out=result)
