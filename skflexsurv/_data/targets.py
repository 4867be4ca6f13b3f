"""Building and reading the targets that users pass as ``y``."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import column_or_1d

from skflexsurv._data.columns import (
    as_causes,
    as_column,
    as_events,
    as_numbers,
    as_times,
    as_weights,
    check_aligned,
    is_boolean,
)
from skflexsurv._data.messages import first_few, name_rows
from skflexsurv._data.observations import Observations
from skflexsurv._typing import BoolArray, FloatArray, IntArray

_FORMS = [
    {*names, *entry}
    for names in (
        ["time"],
        ["time", "event"],
        ["time", "resolution"],
        ["time", "event", "resolution"],
        ["time", "background_hazard"],
        ["time", "event", "background_hazard"],
        ["time", "cause"],
        ["lower", "upper"],
    )
    for entry in ([], ["entry"])
]
_NOT_TIMES = {"event": as_events, "cause": as_causes, "background_hazard": as_numbers}


def make_target(
    *,
    time: ArrayLike | None = None,
    event: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    resolution: ArrayLike | None = None,
    background_hazard: ArrayLike | None = None,
    cause: ArrayLike | None = None,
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
    resolution : float or array-like of shape (n_samples,), optional
        Times were recorded at the end of the period in which they fell, as monthly
        tenures are: an event lies in ``(time - resolution, time]``.
    background_hazard : array-like of shape (n_samples,), optional
        For relative survival: the population's hazard at each row's ``time``, per unit
        of time. A model's curves are then net survival.
    cause : array-like of shape (n_samples,), optional
        In place of ``event``, for `CompetingRisksAFT`: 0 for a censored row, and 1, 2,
        ... for the cause of its event.
    unit : str, default="days"
        The unit to which timedelta values are converted: ``"weeks"``, ``"months"``,
        ``"years"`` (of 365.25 days), or any that :class:`pandas.Timedelta` takes.

    Returns
    -------
    y : structured ndarray of shape (n_samples,)
        Given ``time`` and ``event`` alone, scikit-survival's form, with the fields
        ``event`` and ``time``. With ``resolution``, ``background_hazard`` or ``cause``,
        a field for each argument. Otherwise the fields are ``lower``, ``upper`` and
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
        "cause": cause,
        "lower": lower,
        "upper": upper,
        "entry": entry,
        "resolution": resolution,
        "background_hazard": background_hazard,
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
            "entry=. Times may also have one of resolution=, background_hazard= and, "
            "in place of event=, cause=. It was given "
            f"{first_few(list(columns)) or 'none of them'}."
        )
    values = _convert(columns, unit)
    bounds = _bounds(values)
    as_given = values.keys() & {"resolution", "background_hazard", "cause"}
    if not as_given and values.keys() != {"time", "event"}:
        values = dict(zip(("lower", "upper", "entry"), bounds, strict=True))
    fields = sorted(values, key=lambda name: name not in ("event", "cause"))
    y = np.empty(len(bounds[0]), [(name, values[name].dtype) for name in fields])
    for name, column in values.items():
        y[name] = column
    return y


def _refuse(wrong: BoolArray, fault: str, advice: str) -> None:
    if wrong.any():
        raise ValueError(f"{fault} in {name_rows(wrong)}. {advice}")


def _convert(
    columns: dict[str, np.ndarray], unit: str | None = None
) -> dict[str, np.ndarray]:
    """Return the columns at one length, as floats, boolean events or whole causes."""
    lengths = {name: len(column) for name, column in columns.items() if column.ndim}
    if not lengths:
        raise ValueError("The target must be an array, with one value for each row.")
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The target's parts must have one length; got {lengths}.")
    values = {
        name: _NOT_TIMES[name](column, name)
        if name in _NOT_TIMES
        else as_times(column, name, unit)
        for name, column in columns.items()
    }
    durations = [name for name, column in columns.items() if column.dtype.kind == "m"]
    if durations:
        for name in sorted(set(columns) - {*_NOT_TIMES, *durations}):
            if (np.isfinite(values[name]) & (values[name] != 0)).any():
                raise ValueError(
                    f"{durations[0]} holds durations but {name} holds plain numbers, "
                    "whose unit is unknown. Pass both in the same way."
                )
    return dict(zip(values, np.broadcast_arrays(*values.values()), strict=True))


def _period_start(time: FloatArray, event: BoolArray, length: FloatArray) -> FloatArray:
    """Return lower bounds for times recorded at the end of their periods."""
    _refuse(
        ~(np.isfinite(length) & (length > 0)),
        "resolution is not a positive number",
        "Give the length of the periods, in the unit of time.",
    )
    _refuse(
        event & (time <= 0),
        "resolution= reads time as the end of a period, but an event is at 0 or before",
        "If times were rounded down, add the resolution to those of the events.",
    )
    # Periods that adjoin must do so exactly, though 0.3 - 0.1 is not 0.2 in floats.
    start, ends, slack = (time - length).clip(0), np.union1d(time, 0), 1e-6 * length
    nearest = ends[np.searchsorted(ends, start - slack).clip(max=len(ends) - 1)]
    start = np.where(np.abs(nearest - start) < slack, nearest, start)
    return np.where(event, start, time)


def _bounds(values: dict[str, np.ndarray]) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return validated lower bounds, upper bounds and entry times, as new arrays."""
    if (hazard := values.get("background_hazard")) is not None:
        _refuse(
            ~(np.isfinite(hazard) & (hazard >= 0)),
            "background_hazard is negative, missing or infinite",
            "Give the population's hazard at each row's time, from a life table.",
        )
    if "time" in values:
        lower = values["time"].copy()
        _refuse(
            ~np.isfinite(lower),
            "time is NaN or infinite",
            "Drop those rows, or censor them at the last time they were seen.",
        )
        event = np.not_equal(values.get("event", values.get("cause", 1)), 0)
        upper = np.where(event, lower, np.inf)
        if "resolution" in values:
            lower = _period_start(lower, event, values["resolution"])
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


def _split_columns(y: Any) -> dict[Any, np.ndarray]:
    """Return the columns of any accepted ``y``, by name or position."""
    if y is None:
        raise ValueError("This requires y to be passed, but the target y is None.")
    if _is_framed(y):
        names = getattr(y, "columns", y)
        return {name: as_column(y[name], f"y[{name!r}]") for name in names}
    if isinstance(y, pd.Series) and y.dtype == object:
        y = y.tolist()
    pairs = isinstance(y, list) and y and isinstance(y[0], tuple | list)
    y = np.asanyarray(y, object if pairs else None)  # keeps booleans apart
    if y.dtype.names:
        return {name: as_column(y[name], f"y[{name!r}]") for name in y.dtype.names}
    return dict(enumerate(y.T)) if y.ndim == 2 else {None: as_column(y, "y")}


def _is_framed(y: Any) -> bool:
    return hasattr(y, "columns") or isinstance(y, Mapping)


def _name_columns(y: Any, warn: bool = True) -> dict[str, np.ndarray]:
    """Split any accepted ``y`` into the arguments of `make_target`."""
    table = _split_columns(y)
    if set(table) in _FORMS[1:]:
        return table
    columns = list(table.values())
    if len(columns) == 1:
        if warn and None not in table:
            column_or_1d(np.empty((1, 1)), warn=True)  # scikit-learn's usual warning
        return {"time": columns[0]}
    if len(columns) == 2 and is_boolean(columns[0]) != is_boolean(columns[1]):
        time, event = sorted(table, key=lambda name: is_boolean(table[name]))
        # In scikit-survival's structured arrays, a field of any name is the event.
        if _is_framed(y) and "censored" in str(event).lower().replace("uncensored", ""):
            raise ValueError(
                f"y[{event!r}] would be read as True for an event, but its name says "
                "the opposite. Build y with skflexsurv.make_target(time=..., "
                "event=...), where event is False for a censored row."
            )
        return {"time": table[time], "event": table[event]}
    if len(columns) == 2 and str(next(iter(table))).lower() in ("status", "cause"):
        return {"cause": columns[0], "time": columns[1]}  # as scikit-survival has them
    advice = "(time=..., event=...) or make_target(lower=..., upper=...)"
    if len(columns) == 3:
        advice = (
            "(time=..., event=..., entry=...). For rows that are followed from a start "
            "to a stop, that is time=stop and entry=start"
        )
    raise ValueError(
        f"Cannot tell what the columns of y ({first_few(list(table))}) mean: a pair "
        "needs one boolean column, for the events. Build y with "
        f"skflexsurv.make_target{advice}. For CompetingRisksAFT, give cause= in place "
        "of event=."
    )


def is_survival_target(y: ArrayLike) -> bool:
    """Whether a valid ``y`` is more than plain numbers."""
    return set(_name_columns(y, warn=False)) != {"time"}


def _observations(
    values: dict[str, np.ndarray], sample_weight: ArrayLike | None
) -> Observations:
    lower, upper, entry = _bounds(values)
    weight = as_weights(sample_weight, len(lower))
    hazard = values.get("background_hazard")
    hazard = None if hazard is None else hazard.copy()
    return Observations(np.maximum(lower, entry), upper, entry, weight, False, hazard)


def read_bounds(y: ArrayLike, sample_weight: ArrayLike | None = None) -> Observations:
    """Validate a target and its weights, and return them in the user's units."""
    values = _convert(_name_columns(y))
    if "cause" in values:
        raise ValueError(
            "y holds status codes or causes of failure, but this takes one kind of "
            "event. Say which code is the event, as in make_target(time=time, "
            "event=(status == 1)), or use skflexsurv.CompetingRisksAFT."
        )
    return _observations(values, sample_weight)


def read_causes(
    y: ArrayLike, sample_weight: ArrayLike | None = None
) -> tuple[Observations, IntArray]:
    """Return the times to an event of any cause, and the causes; 0 is censored."""
    columns = _name_columns(y)
    if not columns.keys() <= {"time", "event", "cause", "entry"}:
        raise ValueError(
            "Competing risks need exact or right-censored times, as from skflexsurv."
            f"make_target(time=..., cause=...); y has {first_few(list(columns))}."
        )
    cause = columns.pop("event", np.ones((), int))
    values = _convert({"cause": cause, **columns})
    return _observations(values, sample_weight), values["cause"]


def as_records(y: ArrayLike) -> np.ndarray:
    """Return a valid ``y`` as a structured array, whose rows can be indexed."""
    columns: dict[str, Any] = _name_columns(y, warn=False)
    return make_target(**columns)


def has_field(y: ArrayLike, name: str) -> bool:
    """Whether a valid ``y`` was built with this argument of `make_target`."""
    return name in _name_columns(y, warn=False)


def read_recorded(y: ArrayLike, sample_weight: ArrayLike | None = None) -> Observations:
    """Return outcomes as a model-free estimate of survival takes them.

    An event of any cause counts, and one with a resolution is at its recorded time.
    """
    values = _convert(_name_columns(y))
    if "background_hazard" in values:
        raise ValueError(
            "y has a background hazard, so the curves are net survival, and cannot be "
            "set against deaths from all causes. Use log_score, or draw "
            "curves.with_background(...)."
        )
    outcomes = _observations(values, sample_weight)
    if "resolution" in values:
        return replace(outcomes, lower=values["time"])
    return outcomes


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
    return replace(bounds, lower=lower, upper=upper, entry=entry, log_time=True)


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
