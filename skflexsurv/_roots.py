"""Inversion of many increasing functions at once."""

from collections.abc import Callable

import numpy as np

from skflexsurv._typing import FloatArray, IntArray

_MAX_STEPS = 200
_LOCAL = 0.25  # a secant over a larger rise says too little about the slope
_FAR = 1e3  # a residual is cut off here, to keep the secant finite


@np.errstate(all="ignore")
def solve_increasing(
    residual: Callable[[FloatArray, IntArray], FloatArray],
    start: FloatArray,
    slope: FloatArray | float,
    tolerance: float,
    unit: float = 1.0,
    slope_is_local: bool = False,
) -> tuple[FloatArray, FloatArray]:
    """Find zeros by the secant method, kept inside a bracket; also return the slopes.

    There is a function for each entry of ``start``, and an infinite entry is returned
    as it is. ``residual(x, rows)`` evaluates those ``rows`` of the first axis that are
    unfinished. Both the residual and the last step, in ``unit``, must fall below
    ``tolerance``; that step is still taken, which leaves a far smaller error. Every
    function stops by its own test, so none affects another.
    """
    roots, slopes = start.copy(), np.full(start.shape, slope, float)
    rows, x, slope = np.arange(len(start)), start, slopes.copy()
    low, high = np.full(x.shape, -np.inf), np.full(x.shape, np.inf)
    value, reach = residual(x, rows).clip(-_FAR, _FAR), 4 / slope
    local, done = np.full(x.shape, slope_is_local), np.isinf(x)
    for count in range(_MAX_STEPS):
        step = -value / slope
        roots[rows] = np.where(done, roots[rows], (x + step).clip(low, high))
        slopes[rows] = slope
        done |= local & (np.abs(value) < tolerance) & (np.abs(step) < tolerance * unit)
        done |= high - low < 1e-12 * (unit + np.abs(x))
        if done.all():
            break
        left = ~done.reshape(len(rows), -1).all(axis=1)
        if not left.all():
            rows, done = rows[left], done[left]
            x, value, slope, step, low, high, reach = (
                array[left] for array in (x, value, slope, step, low, high, reach)
            )
        low, high = np.where(value < 0, x, low), np.where(value < 0, high, x)
        # The shortest step still measures the slope.
        shortest = 1e-3 * tolerance / slope
        trial = x + np.copysign(np.abs(step).clip(shortest, reach), step)
        # A secant can creep along a sharp bend; regular bisections bound the work.
        stalled = (trial <= low) | (trial >= high) | (count > 4 and count % 2 == 1)
        trial = np.where(stalled & (high - low < np.inf), (low + high) / 2, trial)
        trial = np.where(done, x, trial)
        following = residual(trial, rows).clip(-_FAR, _FAR)
        secant = (following - value) / (trial - x)
        slope = np.where((secant > 0) & (secant < np.inf), secant, slope / 4)
        local = np.abs(following - value) < _LOCAL
        x, value, reach = trial, following, 4 * reach
    return roots, slopes


def invert(
    function: Callable[[FloatArray], FloatArray], target: FloatArray, start: FloatArray
) -> FloatArray:
    """Solve ``function(x) = target``, of a slope near one, to about ten digits.

    The function accepts a further leading axis.
    """
    roots, _ = solve_increasing(lambda x, _: function(x) - target, start[None], 1, 1e-7)
    return roots[0]
