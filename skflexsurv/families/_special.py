"""Special functions in forms that keep their accuracy where the usual ones cancel."""

import numpy as np
from scipy import special

from skflexsurv._typing import FloatArray

HALF_LOG_2PI = 0.5 * float(np.log(2 * np.pi))


def log_normal_density(x: FloatArray) -> FloatArray:
    """Return the standard normal's log density."""
    result = -0.5 * x
    result *= x
    result -= HALF_LOG_2PI
    return result


def log_scaled_bessel_k(order: FloatArray | float, x: FloatArray | float) -> FloatArray:
    """Return ``log(exp(x) * K(order, x))``, also past the range of SciPy's ``kve``."""
    capped = np.minimum(x, 1e9)
    return np.log(special.kve(order, capped) * np.sqrt(capped / x))


def log_gamma_peak(shape: FloatArray) -> FloatArray:
    """Return ``shape * log(shape) - shape - gammaln(shape)``."""
    log_shape, inverse = np.log(shape), 1 / shape
    square = inverse * inverse
    remainder = inverse * (1 / 12 - square * (1 / 360 - square / 1260))
    return np.where(
        shape > 40,
        log_shape / 2 - HALF_LOG_2PI - remainder,
        shape * (log_shape - 1) - special.gammaln(shape),
    )


def log_gamma_curvature(low: FloatArray | float, step: FloatArray) -> FloatArray:
    """Return the second difference of ``gammaln`` on ``low + (0, 1, 2) * step``.

    Every term is proportional to ``step**2``, so that nothing cancels: the gamma
    function's recurrence moves the argument up, to where Stirling's series holds.
    """
    shifts = 8
    square, span = step * step, 2 * step
    near = np.add.outer(np.arange(shifts), low + np.zeros_like(step))
    near *= near + span
    recurrence = np.log1p(square / near).sum(axis=0)

    low = low + shifts
    middle = low + step
    ends = low * (low + span)
    ratio = square / ends
    reciprocal = 2 * ratio / middle  # the second difference of 1 / x
    return (
        recurrence
        + step * np.log1p(span / low)
        - (middle - 0.5) * np.log1p(ratio)
        + reciprocal
        * (1 / 12 - (6 + ratio * (9 + 4 * ratio)) / (360 * middle * middle))
    )
