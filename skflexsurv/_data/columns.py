"""Single columns of a target, in whatever container and dtype they come."""

from collections.abc import Mapping
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import infer_dtype

from skflexsurv._data.messages import first_few, name_rows
from skflexsurv._typing import BoolArray, FloatArray, IntArray

_DAYS = {"weeks": 7, "months": 365.25 / 12, "years": 365.25}


def check_aligned(columns: Mapping[str, object]) -> None:
    """Refuse Series of the same rows in different orders."""
    indexes = {k: v.index for k, v in columns.items() if isinstance(v, pd.Series)}
    for (name, index), (other, second) in pairwise(indexes.items()):
        reordered = len(index) == len(second) and not index.equals(second)
        if reordered and index.isin(second).all():
            raise ValueError(
                f"{name} and {other} have the same index labels in different orders. "
                f"Align them, as in {other}.loc[{name}.index], or pass arrays to match "
                "them by position."
            )


def as_column(values: ArrayLike, name: str) -> np.ndarray:
    """Return a scalar or one-dimensional array, with durations as timedelta64."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.array(values.tolist())  # None where masked
    column = np.asarray(values)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim > 1:
        raise ValueError(
            f"{name} must hold one value for each row, but has shape {column.shape}."
        )
    if column.dtype == object and infer_dtype(column.ravel()).startswith("timedelta"):
        return pd.to_timedelta(column.ravel()).to_numpy().reshape(column.shape)
    return column


def is_boolean(column: np.ndarray) -> bool:
    """Whether the column's type, rather than its values, makes it boolean."""
    return infer_dtype(column) == "boolean"


def _floats(column: np.ndarray) -> FloatArray | None:
    """Return a copy with NaN for missing values; None unless all are real numbers."""
    if column.dtype.kind in "biuf":
        return column.astype(float)
    if column.dtype != object or any(isinstance(v, str | bytes) for v in column.flat):
        return None
    try:
        return np.where(pd.isna(column), np.nan, column).astype(float)
    except (TypeError, ValueError):
        return None


def as_numbers(column: np.ndarray, name: str) -> FloatArray:
    """Return a copy as floats, with NaN for missing values."""
    numbers = _floats(column)
    if numbers is not None:
        return numbers
    advice = {
        "m": "Pass durations through skflexsurv.make_target, which sets their unit.",
        "M": "Subtract each row's start date to get durations.",
    }.get(column.dtype.kind, "Convert text to numbers, and dates to durations.")
    raise ValueError(
        f"{name} must hold real numbers, but has dtype {column.dtype} and holds "
        f"{first_few([str(value) for value in column.ravel()[:3]])}. {advice}"
    )


def as_times(column: np.ndarray, name: str, unit: str | None) -> FloatArray:
    """Return times as floats; durations need a ``unit``."""
    if column.dtype.kind == "b":
        raise ValueError(
            f"{name} is boolean, but must hold times. Pass both times and events as "
            "skflexsurv.make_target(time=..., event=...)."
        )
    if column.dtype.kind != "m" or unit is None:
        return as_numbers(column, name)
    if (missing := np.isnat(column)).any():
        raise ValueError(
            f"{name} is NaT in {name_rows(missing)}. Drop or fill those rows; for open "
            f"bounds, pass numbers such as {name} / pd.Timedelta(days=1)."
        )
    # Dividing the durations would take them through nanoseconds, and overflow.
    own, count = np.datetime_data(column.dtype)
    own = {"Y": "years", "M": "months"}.get(own, own)
    ratio = Fraction(count * _nanoseconds(own), _nanoseconds(unit))
    return column.astype(float) * ratio.numerator / ratio.denominator


def _nanoseconds(unit: str) -> int:
    return pd.Timedelta(*((_DAYS[unit], "D") if unit in _DAYS else (1, unit))).value


def as_causes(column: np.ndarray, name: str) -> IntArray:
    """Return causes of failure: whole numbers, with 0 for a censored row."""
    numbers = _floats(column)
    numbers = np.full(column.shape, np.nan) if numbers is None else numbers
    wrong = ~((numbers >= 0) & (numbers < 2**53) & (numbers == numbers.round()))
    if wrong.any():
        raise ValueError(
            f"{name} must be 0 for a censored row and 1, 2, ... for the causes, but "
            f"holds {first_few(pd.unique(column[wrong]))} (see {name_rows(wrong)}). "
            "Drop missing values, and number the causes."
        )
    return numbers.astype(np.intp)


def as_events(column: np.ndarray, name: str) -> BoolArray:
    """Return event indicators, from booleans or from zeros and ones."""
    if column.dtype == bool:
        return column
    numbers = _floats(column)
    if numbers is not None and np.isin(numbers, (0, 1)).all():
        return numbers == 1
    wrong = (
        np.full(column.shape, True) if numbers is None else ~np.isin(numbers, (0, 1))
    )
    values = sorted(pd.unique(column.ravel().astype(object)), key=str)
    raise ValueError(
        f"{name} must be True or 1 for an event and False or 0 for a censored row, but "
        f"holds the values {first_few(values)} (see {name_rows(wrong)}). Drop missing "
        "values, and say which value is the event, as in "
        "skflexsurv.make_target(time=time, event=(status == 2)). If the values are "
        "causes of failure, use CompetingRisksAFT with cause=status."
    )


def as_weights(sample_weight: ArrayLike | None, n_rows: int) -> FloatArray:
    """Return validated weights, as a copy."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.ndim(np.asarray(sample_weight)) > 1:
        raise ValueError("sample_weight must be one-dimensional.")
    weight = as_numbers(as_column(sample_weight, "sample_weight"), "sample_weight")
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if len(weight) != n_rows:
        raise ValueError(f"sample_weight has {len(weight)} rows, but y has {n_rows}.")
    if (wrong := ~(np.isfinite(weight) & (weight >= 0))).any():
        raise ValueError(
            f"sample_weight is negative, NaN or infinite in {name_rows(wrong)}. Use "
            "0 to leave a row out."
        )
    if not weight.any():
        raise ValueError("sample_weight is zero in every row; some must be positive.")
    return weight


def as_frequencies(weight: FloatArray, weight_type: str) -> tuple[str, FloatArray]:
    """Return how the weights are read, and the number of rows that each stands for.

    Sampling weights are scaled down until they sum to no more than the effective
    number of rows, (Σw)² / Σw² (Kish, Survey Sampling, 1965).
    """
    if weight_type == "auto":
        whole = np.allclose(weight, weight.round(), rtol=1e-12, atol=0)
        weight_type = "frequency" if whole else "sampling"
    if weight_type == "sampling":
        relative = weight / weight.max()  # whose squares cannot overflow
        weight = np.minimum(weight, relative * relative.sum() / (relative @ relative))
    return weight_type, weight
