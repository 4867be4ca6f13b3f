"""Inversion of many increasing functions at once."""

from collections.abc import Callable

import numpy as np

from skflexsurv._typing import FloatArray, IntArray

_MAX_STEPS = 200
_LOCAL = 0.25  # a secant over a larger rise says too little about the slope
_FAR = 1e3  # a residual is cut off here, to keep the secant finite


def solve(
    residual: Callable[[IntArray, FloatArray], FloatArray],
    start: FloatArray,
    slope: FloatArray,
    unit: float,
    slope_is_local: bool = False,
    tolerance: float = 2e-3,
) -> tuple[FloatArray, FloatArray]:
    """Find the zeros of increasing functions by a safeguarded secant method.

    ``residual(which, u)`` evaluates the functions numbered ``which``, each at its own
    point. Both the residual and the last step, in ``unit``, must fall below
    ``tolerance``; that step is still taken, which leaves a far smaller error. Every
    function stops by its own test, so none affects another. Returns the zeros and the
    slopes there.
    """
    roots, slopes = np.empty(len(start)), np.empty(len(start))
    which = np.arange(len(start))
    u, value = start, residual(which, start).clip(-_FAR, _FAR)
    low, high = np.full(len(u), -np.inf), np.full(len(u), np.inf)
    reach, local = 4 / slope, np.full(len(u), slope_is_local)
    for count in range(_MAX_STEPS):
        step = -value / slope
        done = local & (np.abs(value) < tolerance) & (np.abs(step) < tolerance * unit)
        done |= high - low < 1e-12 * (unit + np.abs(u))
        roots[which], slopes[which] = (u + step).clip(low, high), slope
        if done.all():
            break
        which, u, value, slope, step, low, high, reach = (
            array[~done] for array in (which, u, value, slope, step, low, high, reach)
        )
        low, high = np.where(value < 0, u, low), np.where(value < 0, high, u)
        # The shortest step still measures the slope.
        trial = u + np.copysign(np.abs(step).clip(1e-6 / slope, reach), step)
        # A secant can creep along a sharp bend; regular bisections bound the work.
        stalled = (trial <= low) | (trial >= high) | (count > 4 and count % 2 == 1)
        trial = np.where(stalled & (high - low < np.inf), (low + high) / 2, trial)
        following = residual(which, trial).clip(-_FAR, _FAR)
        secant = (following - value) / (trial - u)
        slope = np.where((secant > 0) & (secant < np.inf), secant, slope / 4)
        local = np.abs(following - value) < _LOCAL
        u, value, reach = trial, following, 4 * reach
    return roots, slopes
