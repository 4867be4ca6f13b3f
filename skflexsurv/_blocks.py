"""Working through large arrays in pieces that fit the cache."""

from collections.abc import Iterator

import numpy as np

from skflexsurv._typing import FloatArray

TILE_SIZE = 32_768  # elements; a few temporaries of this size fit the L2 cache


def blocks(length: int, width: int, size: int = TILE_SIZE) -> Iterator[slice]:
    """Cut ``length`` items of ``width`` elements each into blocks of about ``size``."""
    step = max(size // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, length, step))


def log_mean_exp(values: FloatArray) -> FloatArray:
    """Average along the last axis, in logarithms, accurately even near zero."""
    peak = values.max(axis=-1)
    shifted = values - np.nan_to_num(peak)[..., None]
    return peak + np.log1p(np.expm1(shifted, out=shifted).mean(axis=-1))
