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


def _finite(values: ArrayLike, name: str) -> FloatArray:
    rule = "finite and zero or more"
    return _numbers(values, name, rule, lambda t: (t >= 0) & (t < np.inf))


def read_times(times: ArrayLike, finite: bool = False) -> FloatArray:
    """Return one time or several, from zero to infinity unless ``finite``."""
    if finite:
        return _finite(times, "The horizon of a restricted mean")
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
    array = _finite(as_column(times, name), name)
    if array.ndim and len(array) != n_rows:
        raise ValueError(
            f"{name} must be one number, or one for each of the {n_rows:,} rows; "
            f"got {len(array):,}."
        )
    return np.broadcast_to(array, n_rows)


def read_background(
    times: ArrayLike, hazards: ArrayLike, n_rows: int
) -> tuple[FloatArray, FloatArray]:
    """Return the starts of a step function's pieces, and each row's hazards on them."""
    starts, shape = np.atleast_1d(_finite(times, "times")), np.shape(hazards) or (1,)
    if not len(starts) or starts[0] != 0 or (np.diff(starts) <= 0).any():
        raise ValueError(
            "times must start at 0 and increase, so that the hazard is known at every "
            f"time; got {first_few(starts)}."
        )
    if shape not in (starts.shape, (n_rows, len(starts))):
        raise ValueError(
            f"hazards must have shape ({len(starts)},) or ({n_rows}, {len(starts)}), "
            f"with a column for each of times; got {shape}."
        )
    values = _finite(np.ravel(hazards), "hazards").reshape(shape)
    return starts, np.broadcast_to(values, (n_rows, len(starts)))


def check_cause(causes: tuple[int, ...], cause: int | None) -> None:
    """Refuse a cause that the curves do not have."""
    if not causes:
        raise ValueError(
            "These curves have one kind of event, whose incidence is 1 - survival. "
            "For competing risks, use CompetingRisksAFT."
        )
    if cause not in causes:
        raise ValueError(f"cause must be one of {list(causes)}; got {cause!r}.")


def check_same_rows(n_rows: int, n_targets: int) -> None:
    """Refuse a target of another length than the rows."""
    if n_rows != n_targets:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"{n_rows:,} rows to predict, but y has {n_targets:,}."
        )
