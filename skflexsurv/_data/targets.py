"""Building and reading the targets that users pass as ``y``."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import column_or_1d

from skflexsurv._data.columns import (
    as_column,
    as_events,
    as_times,
    as_weights,
    check_aligned,
    is_boolean,
)
from skflexsurv._data.messages import first_few, name_rows
from skflexsurv._data.observations import Observations
from skflexsurv._typing import BoolArray, FloatArray

_FORMS = (
    {"time"},
    {"time", "event"},
    {"time", "entry"},
    {"time", "event", "entry"},
    {"lower", "upper"},
    {"lower", "upper", "entry"},
)
_BOUNDS = [("lower", float), ("upper", float), ("entry", float)]


def make_target(
    *,
    time: ArrayLike | None = None,
    event: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    unit: str = "days",
) -> np.ndarray:
    """Build a target ``y`` with any mix of censoring and delayed entry.

    Give either ``time`` and ``event``, or ``lower`` and ``upper``. Arguments are
    matched by position, not by index, and a scalar stands for every row.

    Parameters
    ----------
    time : array-like of shape (n_samples,), optional
        The time of the event, or of the end of follow-up.
    event : array-like of shape (n_samples,), optional
        True or 1 for an event, False or 0 for a right-censored row. By default every
        time is an event.
    lower, upper : array-like of shape (n_samples,), optional
        The event lies in ``(lower, upper]``; equal bounds are an exact time. A NaN
        or infinite bound is open, so ``(6, nan)`` is right-censored and ``(nan, 3)``
        left-censored.
    entry : array-like of shape (n_samples,), optional
        Delayed entry: the row is in the data only because it lasted until this time.
    unit : str, default="days"
        The unit to which timedelta values are converted: ``"weeks"``, ``"months"``,
        ``"years"`` (of 365.25 days), or any that :class:`pandas.Timedelta` takes.

    Returns
    -------
    y : structured ndarray of shape (n_samples,)
        Given ``time`` and ``event`` alone, scikit-survival's form, with the fields
        ``event`` and ``time``. Otherwise the fields are ``lower``, ``upper`` and
        ``entry``, infinite where open.

    Examples
    --------
    >>> from skflexsurv import make_target
    >>> make_target(time=[5, 8], event=[1, 0]).tolist()
    [(True, 5.0), (False, 8.0)]

    An exact, an interval-censored and a right-censored row:

    >>> make_target(lower=[4, 2, 6], upper=[4, 3, None]).tolist()
    [(4.0, 4.0, -inf), (2.0, 3.0, -inf), (6.0, inf, -inf)]
    """
    given = {
        "time": time,
        "event": event,
        "lower": lower,
        "upper": upper,
        "entry": entry,
    }
    check_aligned(given)
    columns = {
        name: as_column(values, name)
        for name, values in given.items()
        if values is not None
    }
    if set(columns) not in _FORMS:
        raise ValueError(
            "make_target takes time= and event=, or lower= and upper=, and with either "
            f"entry=; it was given {first_few(list(columns)) or 'none of them'}."
        )
    lower, upper, entry = _bounds(columns, unit)
    if set(columns) == {"time", "event"}:
        y = np.empty(len(lower), [("event", bool), ("time", float)])
        y["event"], y["time"] = lower == upper, lower
    else:
        y = np.empty(len(lower), _BOUNDS)
        y["lower"], y["upper"], y["entry"] = lower, upper, entry
    return y


def _refuse(wrong: BoolArray, fault: str, advice: str) -> None:
    if wrong.any():
        raise ValueError(f"{fault} in {name_rows(wrong)}. {advice}")


def _convert(columns: dict[str, np.ndarray], unit: str | None) -> dict[str, np.ndarray]:
    """Return the columns as floats (events as booleans) of one length."""
    lengths = {name: len(column) for name, column in columns.items() if column.ndim}
    if not lengths:
        raise ValueError("The target must be an array, with one value for each row.")
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The target's parts must have one length; got {lengths}.")
    values = {
        name: as_events(column, name)
        if name == "event"
        else as_times(column, name, unit)
        for name, column in columns.items()
    }
    durations = [name for name, column in columns.items() if column.dtype.kind == "m"]
    if durations:
        for name in sorted(set(columns) - {"event", *durations}):
            if (np.isfinite(values[name]) & (values[name] != 0)).any():
                raise ValueError(
                    f"{durations[0]} holds durations but {name} holds plain numbers, "
                    "whose unit is unknown. Pass both in the same way."
                )
    return dict(zip(values, np.broadcast_arrays(*values.values()), strict=True))


def _bounds(
    columns: dict[str, np.ndarray], unit: str | None = None
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return validated lower bounds, upper bounds and entry times, as new arrays."""
    values = _convert(columns, unit)
    if "time" in values:
        lower = values["time"].copy()
        _refuse(
            ~np.isfinite(lower),
            "time is NaN or infinite",
            "Drop those rows, or censor them at the last time they were seen.",
        )
        upper = np.where(values.get("event", True), lower, np.inf)
    else:
        lower = np.fmax(values["lower"], -np.inf)
        upper = np.fmin(values["upper"], np.inf)
        _refuse(lower > upper, "lower is above upper", "Swap or correct the bounds.")
        _refuse(
            (lower == np.inf) | (upper == -np.inf),
            "lower and upper put the event at an infinite time",
            "For a right-censored row, lower is the last time it was seen.",
        )
    if "entry" not in values:
        return lower, upper, np.full(len(lower), -np.inf)
    entry = values["entry"].copy()
    _refuse(
        ~(entry < np.inf),
        "entry is NaN or infinite",
        "Use -inf (or 0, for survival times) for a row followed from the start.",
    )
    bounded = upper < np.inf
    late = np.where(bounded, entry >= upper, lower > -np.inf) & (entry > lower)
    _refuse(
        late,
        "entry is after exit",
        "Measure entry and exit on one clock, such as age, or drop those rows.",
    )
    return lower, upper, entry


def _name_columns(y: Any) -> dict[str, np.ndarray]:
    """Split any accepted ``y`` into the arguments of `make_target`."""
    if y is None:
        raise ValueError("This requires y to be passed, but the target y is None.")
    framed = hasattr(y, "columns") or isinstance(y, Mapping)
    if framed:
        names = getattr(y, "columns", y)
        table = {name: as_column(y[name], f"y[{name!r}]") for name in names}
    else:
        if isinstance(y, pd.Series) and y.dtype == object:
            y = y.tolist()
        pairs = isinstance(y, list) and y and isinstance(y[0], tuple | list)
        y = np.asanyarray(y, object if pairs else None)  # keeps booleans apart
        if y.dtype.names:
            table = {name: as_column(y[name], f"y[{name!r}]") for name in y.dtype.names}
        elif y.ndim == 2:
            table = dict(enumerate(y.T))
        else:
            return {"time": as_column(y, "y")}

    if set(table) in _FORMS[1:]:
        return table
    columns = list(table.values())
    if len(columns) == 1:
        column_or_1d(np.empty((1, 1)), warn=True)  # scikit-learn's usual warning
        return {"time": columns[0]}
    if len(columns) == 2 and is_boolean(columns[0]) != is_boolean(columns[1]):
        time, event = sorted(table, key=lambda name: is_boolean(table[name]))
        # In scikit-survival's structured arrays, a field of any name is the event.
        if framed and "censored" in str(event).lower().replace("uncensored", ""):
            raise ValueError(
                f"y[{event!r}] would be read as True for an event, but its name says "
                "the opposite. Build y with skflexsurv.make_target(time=..., "
                "event=...), where event is False for a censored row."
            )
        return {"time": table[time], "event": table[event]}
    raise ValueError(
        f"Cannot tell what the columns of y ({first_few(list(table))}) mean: a pair "
        "needs one boolean column, for the events. Build y with "
        "skflexsurv.make_target(time=..., event=...) or "
        "make_target(lower=..., upper=...)."
    )


def is_survival_target(y: ArrayLike) -> bool:
    """Whether a valid ``y`` is more than plain numbers."""
    with warnings.catch_warnings(action="ignore", category=DataConversionWarning):
        return set(_name_columns(y)) != {"time"}


def read_bounds(y: ArrayLike, sample_weight: ArrayLike | None = None) -> Observations:
    """Validate a target and its weights, and return them in the user's units."""
    lower, upper, entry = _bounds(_name_columns(y))
    weight = as_weights(sample_weight, len(lower))
    return Observations(np.maximum(lower, entry), upper, entry, weight, log_time=False)


def distinct_times(bounds: Observations) -> FloatArray:
    """Return the sorted times at which informative rows fail or are censored."""
    lower, upper = bounds.lower[bounds.informative], bounds.upper[bounds.informative]
    return np.unique(np.append(lower[lower > 0], upper[upper < np.inf]))


def smallest_positive(times: FloatArray) -> float | None:
    """Return the first positive value among sorted times, if there is one."""
    return next((float(time) for time in times if time > 0), None)


def to_log_time(bounds: Observations, earliest_time: float | None) -> Observations:
    """Take logarithms; an event at time 0 is left-censored at ``earliest_time``."""
    lower, upper, entry = bounds.lower, bounds.upper, bounds.entry
    for name, times in (("entry time", entry), ("time", lower), ("time", upper)):
        _refuse(
            (times < 0) & (times > -np.inf),
            f"y has a negative {name}",
            "Survival times start at 0: correct or drop those rows, or model a "
            "real-valued response with BayesianTwoPieceRegressor.",
        )
    if (at_zero := upper == 0).any():
        earliest_time = earliest_time or smallest_positive(distinct_times(bounds))
        if earliest_time is None:
            raise ValueError("y has no positive time, so it has no time scale.")
        upper = np.where(at_zero, earliest_time, upper)
    with np.errstate(divide="ignore"):
        lower, upper, entry = (np.log(t.clip(min=0)) for t in (lower, upper, entry))
    return Observations(lower, upper, entry, bounds.weight, log_time=True)


def read_target(
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    log_time: bool,
    earliest_time: float | None = None,
) -> Observations:
    """Validate a target and return it as the likelihood sees it.

    ``earliest_time`` is the training data's smallest positive time; by default, that
    of ``y``.
    """
    bounds = read_bounds(y, sample_weight)
    return to_log_time(bounds, earliest_time) if log_time else bounds
