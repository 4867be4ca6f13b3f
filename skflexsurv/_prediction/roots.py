"""Inversion of many increasing functions at once."""

from collections.abc import Callable

import numpy as np

from skflexsurv._typing import FloatArray, IntArray

# A last secant step this small is taken unchecked: its own error is of second order.
_TOLERANCE = 2e-3
_MAX_STEPS = 200
_FAR = 1e3  # a residual is cut off here, to keep the secant finite


def solve(
    residual: Callable[[IntArray, FloatArray], FloatArray],
    start: FloatArray,
    slope: FloatArray,
    unit: float,
) -> tuple[FloatArray, FloatArray]:
    """Find the zeros of increasing functions by a safeguarded secant method.

    ``residual(which, u)`` evaluates the functions numbered ``which``, each at its own
    point. Both the residual and the last step, in ``unit``, must become small. Every
    function stops by its own test, so none affects another. Returns the zeros and the
    slopes there.
    """
    roots, slopes = np.empty(len(start)), np.empty(len(start))
    which = np.arange(len(start))
    u, value = start, residual(which, start).clip(-_FAR, _FAR)
    low, high = np.full(len(u), -np.inf), np.full(len(u), np.inf)
    reach = 4 / slope
    for count in range(_MAX_STEPS):
        step = -value / slope
        done = (np.abs(value) < _TOLERANCE) & (np.abs(step) < _TOLERANCE * unit)
        done |= high - low < 1e-12 * (unit + np.abs(u))
        roots[which], slopes[which] = (u + step).clip(low, high), slope
        if done.all():
            break
        which, u, value, slope, step, low, high, reach = (
            array[~done] for array in (which, u, value, slope, step, low, high, reach)
        )
        low, high = np.where(value < 0, u, low), np.where(value < 0, high, u)
        trial = u + step.clip(-reach, reach)
        # A secant can creep along a sharp bend; regular bisections bound the work.
        stalled = (trial <= low) | (trial >= high) | (count > 4 and count % 2 == 1)
        trial = np.where(stalled & (high - low < np.inf), (low + high) / 2, trial)
        following = residual(which, trial).clip(-_FAR, _FAR)
        secant = (following - value) / (trial - u)
        slope = np.where((secant > 0) & (secant < np.inf), secant, slope / 4)
        u, value, reach = trial, following, 4 * reach
    return roots, slopes
