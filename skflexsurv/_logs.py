"""Arithmetic on logarithms, which keeps its digits where the plain forms lose them."""

import numpy as np

from skflexsurv._typing import FloatArray


def softplus(x: FloatArray) -> FloatArray:
    """Return ``log(1 + exp(x))``, many times faster than ``logaddexp``."""
    result = np.asarray(np.clip(x, -np.inf, 40.0))
    np.exp(result, out=result)
    if result.dtype == np.float32:  # as `log1p_in_place`, with the rounding added back
        rounded = result + 1
        result -= rounded - 1
        result /= rounded
        result += np.log(rounded, out=rounded)
    else:
        np.log1p(result, out=result)
    return np.maximum(result, x, out=result)


def log_add_exp(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return `numpy.logaddexp` of arrays, from functions that NumPy vectorises."""
    larger, gap = np.maximum(a, b), np.minimum(a, b)
    gap -= larger
    np.fmin(gap, 0, out=gap)  # NaN is the gap between equal infinities
    larger += log1p_in_place(np.exp(gap, out=gap))
    return larger


def log1p_in_place(x: FloatArray) -> FloatArray:
    """Return ``log(1 + x)``; in single precision, with a small absolute error only.

    Single precision serves sums of log factors, which need no more, and NumPy
    vectorises ``log`` on many more processors than ``log1p``.
    """
    if x.dtype == np.float32:
        return np.log(np.add(x, 1, out=x), out=x)
    return np.log1p(x, out=x)


def log1mexp(x: FloatArray) -> FloatArray:
    """Return ``log(1 - exp(x))`` for negative ``x``."""
    return np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def log_mean_exp(values: FloatArray) -> FloatArray:
    """Average along the last axis, in logarithms, accurately even near zero."""
    peak = values.max(axis=-1)
    shifted = values - np.nan_to_num(peak)[..., None]
    return peak + np.log1p(np.expm1(shifted, out=shifted).mean(axis=-1))
