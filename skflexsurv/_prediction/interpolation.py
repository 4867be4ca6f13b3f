"""Evaluation of curves at many times from their values at a few."""

from collections.abc import Callable

import numpy as np

from skflexsurv._prediction.mixture import blocks
from skflexsurv._typing import FloatArray, IntArray

_STENCIL = np.arange(-1, 3)  # knots used on the interval from knot 0 to knot 1
# A cubic's error is 3/128 of the fourth difference on a smooth curve, and up to a
# tenth of it across a kink in the density.
_ERROR_PER_DIFFERENCE = 0.06
_TOLERANCE = 4e-4  # in survival probability
_RELATIVE_TOLERANCE = 0.05  # in the cumulative hazard, which matters in the tails
_BLOCK_SIZE = 131_072
_FAR = 1e6  # stands in for an infinite log cumulative hazard


def _lagrange_weights(fraction: FloatArray) -> FloatArray:
    """Return the weight of each knot of the stencil, of shape (knots, points)."""
    powers = np.vander(fraction, len(_STENCIL))
    return np.linalg.solve(np.vander(_STENCIL).T, powers.T)


def _unreliable(values: FloatArray, left: IntArray) -> np.ndarray:
    """Flag the intervals, starting at knots ``left``, that a cubic does not follow."""
    fourth = np.abs(np.diff(values, 4))
    sides = (np.clip(left - shift, 0, fourth.shape[-1] - 1) for shift in (1, 2))
    error = _ERROR_PER_DIFFERENCE * np.maximum(*(fourth[..., side] for side in sides))
    steepest = np.exp(np.clip(0, values[..., left], values[..., left + 1]))
    in_survival = error * steepest * np.exp(-steepest)
    return (in_survival > _TOLERANCE) | (error > _RELATIVE_TOLERANCE)


def along_grid(
    log_h: Callable[[IntArray, FloatArray], FloatArray],
    u: FloatArray,
    step: float,
    out: FloatArray,
) -> None:
    """Fill ``out``, of shape (..., rows, points), with curves at sorted points ``u``.

    ``log_h(rows, u)`` takes a row of points for each row. Where it saves work, it is
    called at the multiples of ``step`` only. The result is interpolated, except on
    the intervals of each curve where the estimated error is too large.
    """
    cell, fraction = np.divmod(u / step, 1)
    cells, interval = np.unique(cell, return_inverse=True)
    knots = np.unique(cells[:, None] + np.append(_STENCIL, 3))
    # Each difference must be over adjacent knots, so runs are padded on both sides.
    if len(cells) and (np.diff(knots) > 1).any():
        knots = np.unique(cells[:, None] + np.arange(-2, 4))
    elif len(knots) > len(_STENCIL) + 1:
        knots = knots[:-1]
    left = np.searchsorted(knots, cells)
    direct = len(u) < 1.5 * len(knots)
    weights = _lagrange_weights(fraction)
    for block in blocks(out.shape[-2], len(u), _BLOCK_SIZE):
        rows = np.arange(*block.indices(out.shape[-2]))
        points = u if direct else step * knots
        values = log_h(rows, np.broadcast_to(points, (len(rows), len(points))))
        if not direct:
            at_knots = values.clip(-_FAR, _FAR)
            values = sum(
                at_knots[..., left[interval] + shift] * weight
                for shift, weight in zip(_STENCIL, weights, strict=True)
            )
            flags = _unreliable(at_knots, left).reshape(-1, len(rows), len(left))
            row, point = np.nonzero(flags.any(axis=0)[:, interval])
            values[..., row, point] = log_h(rows[row], u[point, None])[..., 0]
        np.maximum.accumulate(values, axis=-1, out=out[..., block, :])
