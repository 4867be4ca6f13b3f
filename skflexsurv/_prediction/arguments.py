"""Checks on the times, levels and sizes that users ask for."""

import math
from collections.abc import Callable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from skflexsurv._data.columns import as_column
from skflexsurv._data.limits import MAX_CELLS
from skflexsurv._data.messages import first_few
from skflexsurv._typing import BoolArray, FloatArray


def check_size(*shape: int) -> None:
    """Refuse a result too large to hold."""
    if math.prod(shape) > MAX_CELLS:
        raise ValueError(
            f"The result would hold {' × '.join(f'{n:,}' for n in shape)} values, over "
            f"the limit of {MAX_CELLS:,}. Ask for fewer times, as in "
            "predict_survival_function(X)(times), or for a slice of the rows at a time."
        )


def _numbers(
    values: ArrayLike, name: str, rule: str, valid: Callable[[FloatArray], BoolArray]
) -> FloatArray:
    array = np.asarray(values)
    if array.dtype.kind not in "iufO":
        raise ValueError(
            f"{name} must be numbers, not {array.dtype}. Divide a timedelta by the "
            "unit of the training times, such as np.timedelta64(1, 'D')."
            if array.dtype.kind == "m"
            else f"{name} must be numbers, not {array.dtype}."
        )
    try:
        array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers: {error}") from error
    if array.ndim > 1:
        raise ValueError(
            f"{name} must be a number or a 1-D sequence; got shape {array.shape}."
        )
    if (wrong := ~valid(array)).any():
        raise ValueError(f"{name} must be {rule}; got {first_few(array[wrong])}.")
    return array


def read_times(times: ArrayLike) -> FloatArray:
    """Return one time or several, from zero to infinity."""
    return _numbers(times, "times", "zero or more", lambda t: t >= 0)


def read_quantiles(q: ArrayLike) -> FloatArray:
    """Return one probability or several."""
    return _numbers(q, "q", "between 0 and 1", lambda q: (q >= 0) & (q <= 1))


def read_level(level: float) -> float:
    """Return the probability of a credible interval."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must be a number between 0 and 1; got {level!r}.")
    return float(level)


def read_row_times(times: ArrayLike, name: str, n_rows: int) -> FloatArray:
    """Return a finite time for each row, from one for all or one for each."""
    rule = "finite and zero or more"
    column = as_column(times, name)
    array = _numbers(column, name, rule, lambda t: (t >= 0) & (t < np.inf))
    if array.ndim and len(array) != n_rows:
        raise ValueError(
            f"{name} must be one number, or one for each of the {n_rows:,} rows; "
            f"got {len(array):,}."
        )
    return np.broadcast_to(array, n_rows)


def check_same_rows(n_rows: int, n_targets: int) -> None:
    """Refuse a target of another length than the rows."""
    if n_rows != n_targets:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"{n_rows:,} rows to predict, but y has {n_targets:,}."
        )
