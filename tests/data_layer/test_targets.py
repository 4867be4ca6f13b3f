"""Every accepted form of a target gives the same bounds; the rest are refused."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning
from sksurv.datasets import load_bmt
from sksurv.util import Surv

from skflexsurv import make_target
from skflexsurv._data.observations import Censoring
from skflexsurv._data.targets import read_bounds, read_causes, read_target

TIME = np.array([2.0, 3, 5, 7])
EVENT = np.array([True, True, False, True])


def assert_reads_as_usual(y):
    bounds = read_bounds(y)
    assert_allclose(bounds.lower, TIME)
    assert_allclose(bounds.upper, [2, 3, inf, 7])
    assert_array_equal(bounds.entry, -inf)


def test_time_and_event_give_scikit_survivals_form():
    y, expected = make_target(time=TIME, event=EVENT), Surv.from_arrays(EVENT, TIME)
    assert y.dtype == expected.dtype
    assert_array_equal(y, expected)


@pytest.mark.parametrize(
    "arguments",
    [
        {"time": TIME},
        {"time": TIME, "event": EVENT, "entry": 0},
        {"lower": TIME, "upper": TIME},
    ],
)
def test_the_arguments_decide_the_fields(arguments):
    assert make_target(**arguments).dtype.names == ("lower", "upper", "entry")


def test_bounds_are_kept_as_given_and_missing_ones_are_open():
    y = make_target(lower=[-2, nan, 0, None], upper=pd.array([-1, 3, None, 4], "Int64"))
    assert y["lower"].tolist() == [-2, -inf, 0, -inf]
    assert y["upper"].tolist() == [-1, 3, inf, 4]


@pytest.mark.parametrize(
    "event",
    [
        EVENT.tolist(),
        EVENT.astype(np.uint8),
        EVENT.astype(np.float32),
        EVENT.astype(object),
        EVENT.astype(int).astype(object),
        pd.Series(EVENT, dtype="boolean", index=[9, 3, 5, 1]),
        pd.Series(EVENT * 1, dtype="Int64"),
        pd.Series(EVENT * 1, dtype="Float64"),
        pd.Series(EVENT * 1, dtype="category"),
        pd.DataFrame({"died": EVENT}),
        pl.Series(EVENT),
    ],
)
def test_events_of_any_type(event):
    assert_reads_as_usual(make_target(time=TIME, event=event))


@pytest.mark.parametrize(
    ("event", "listed"),
    [
        (EVENT + 1, "1, 2"),
        ([2, 2, 2, 2], "values 2 "),
        ([1, 0, -1, 1], "-1, 0, 1"),
        ([1, 0.5, 0, 1], "0.5"),
        (["dead", "dead", "alive", "dead"], "'alive', 'dead'"),
        (["1", "1", "0", "1"], "'0', '1'"),
        (pd.Series(["yes", "no", "no", "no"], dtype="category"), "'no', 'yes'"),
        ([1, nan, 0, 1], r"nan \(see row 1\)"),
        (pd.array([True, None, False, True]), "row 1"),
        (pl.Series([True, None, False, True]), "None"),
        (np.ma.array(EVENT, mask=[0, 1, 0, 0]), "row 1"),
    ],
)
def test_other_event_codes_are_listed_and_refused(event, listed):
    with pytest.raises(ValueError, match=f"event must be .*{listed}"):
        make_target(time=TIME, event=event)


def records(**fields):
    return np.rec.fromarrays(list(fields.values()), names=list(fields))


@pytest.mark.parametrize(
    "y",
    [
        records(died=EVENT, days=TIME),
        records(days=TIME.astype(int), died=EVENT),
        records(event=EVENT * 1, time=TIME),
        pd.DataFrame({"days": TIME, "died": EVENT}),
        pd.DataFrame({0: pd.array(EVENT), 1: TIME}),
        pd.DataFrame({"time": TIME, "event": EVENT * 1}),
        pd.DataFrame({"days": TIME, "died": EVENT}).to_numpy(),
        pd.DataFrame({"upper": [2, 3, nan, 7], "lower": TIME}),
        pl.DataFrame({"days": TIME, "died": EVENT}),
        list(zip(EVENT.tolist(), TIME.tolist(), strict=True)),
    ],
)
def test_unambiguous_pairs(y):
    assert_reads_as_usual(y)


@pytest.mark.parametrize(
    "y",
    [
        np.column_stack([EVENT, TIME]),
        pd.DataFrame({"a": TIME, "b": EVENT * 1}),
        records(start=TIME, stop=TIME + 1),
        records(a=EVENT, b=TIME, c=TIME),
        EVENT,
        pd.to_timedelta(TIME, "D"),
    ],
)
def test_ambiguous_targets_point_to_make_target(y):
    with pytest.raises(ValueError, match="make_target"):
        read_bounds(y)


def test_a_column_vector_is_read_with_the_usual_warning():
    with pytest.warns(DataConversionWarning):
        assert_array_equal(read_bounds(TIME[:, None]).upper, TIME)


@pytest.mark.parametrize(
    "time",
    [
        pd.to_timedelta(TIME, "D"),
        pd.Series(pd.to_timedelta(TIME, "D")).astype("timedelta64[s]"),
        TIME.astype("timedelta64[D]"),
        [datetime.timedelta(days=t) for t in TIME],
        pl.Series([datetime.timedelta(days=t) for t in TIME]),
    ],
)
def test_durations_are_converted_to_the_stated_unit(time):
    assert_reads_as_usual(make_target(time=time, event=EVENT))
    assert_allclose(make_target(time=time, event=1, unit="hours")["time"], 24 * TIME)
    y = make_target(time=time, entry=pd.Timedelta(hours=12))
    assert_allclose(y["entry"], 0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"time": [1, nan, nan]}, "time is NaN or infinite in rows 1, 2"),
        ({"time": [1, inf], "event": [1, 0]}, "time is NaN or infinite in row 1"),
        ({"time": np.full(99, nan)}, "rows 0, 1, 2, 3, 4 and 94 more"),
        ({"time": pd.to_timedelta([1, None], "D")}, "time is NaT in row 1"),
        ({"time": pd.to_datetime(["2020-01-01"])}, "Subtract"),
        ({"time": ["1", "2"]}, "time must hold real numbers"),
        ({"time": EVENT, "event": TIME}, "time is boolean"),
        ({"time": np.ones((3, 2))}, "one value for each row"),
        ({"time": [1, 2], "event": [1]}, "one length"),
        ({"time": pd.to_timedelta([3], "D"), "entry": [1]}, "unit is unknown"),
        ({"time": pd.to_timedelta([3], "D"), "unit": "ages"}, "invalid unit"),
        ({"lower": [1, 3], "upper": [2, 2]}, "lower is above upper in row 1"),
        ({"lower": [inf], "upper": [inf]}, "infinite time"),
        ({"time": [3, 3], "event": [1, 1], "entry": [1, 4]}, "after exit in row 1"),
        ({"time": [3, 3], "event": [1, 0], "entry": [1, 4]}, "after exit in row 1"),
        ({"lower": [1], "upper": [3], "entry": [3]}, "after exit in row 0"),
        ({"time": [3], "entry": [nan]}, "entry is NaN"),
        ({"time": [1], "upper": [2]}, "takes time= and event="),
        ({"lower": [1]}, "given 'lower'"),
        ({}, "none of them"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_target(**arguments)


def test_kinds_of_censoring():
    rows = [
        (4, 4, 0, Censoring.EXACT),
        (4, 4, 4, Censoring.EXACT),
        (6, inf, 0, Censoring.RIGHT),
        (6, nan, 2, Censoring.RIGHT),
        (0, 3, 0, Censoring.LEFT),
        (nan, 3, 0, Censoring.LEFT),
        (0, 0, 0, Censoring.LEFT),
        (1, 3, 0, Censoring.INTERVAL),
        (nan, 3, 1, Censoring.INTERVAL),
        (0, inf, 0, Censoring.UNINFORMATIVE),
        (nan, nan, 2, Censoring.UNINFORMATIVE),
        (2, inf, 2, Censoring.UNINFORMATIVE),
    ]
    lower, upper, entry, kinds = zip(*rows, strict=True)
    y = make_target(lower=lower, upper=upper, entry=entry)
    assert_array_equal(read_target(y, log_time=True).censoring, kinds)


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        ([1, -1, 1, 1], "negative, NaN or infinite in row 1"),
        ([1, 1, nan, inf], "rows 2, 3"),
        ([1, 1], "has 2 rows, but y has 4"),
        (np.zeros(4), "zero in every row"),
        (np.ones((4, 2)), "one-dimensional"),
        (list("abcd"), "real numbers"),
    ],
)
def test_bad_weights(weight, message):
    with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
        read_bounds(TIME, weight)


def test_a_dict_and_a_series_of_pairs_are_targets():
    assert_reads_as_usual({"time": TIME, "event": EVENT})
    assert_reads_as_usual(pd.Series(zip(EVENT, TIME, strict=True)))


def test_a_column_named_censored_is_not_taken_for_events():
    with pytest.raises(ValueError, match="its name says the opposite"):
        read_bounds(pd.DataFrame({"time": TIME, "is_censored": ~EVENT}))
    assert_reads_as_usual(pd.DataFrame({"time": TIME, "uncensored": EVENT}))


def test_series_in_different_orders_are_refused():
    time, event = pd.Series(TIME), pd.Series(EVENT)
    with pytest.raises(ValueError, match="different orders"):
        make_target(time=time, event=event[::-1])
    assert_reads_as_usual(make_target(time=time, event=event.set_axis(range(5, 9))))


@pytest.mark.parametrize(
    ("unit", "days"), [("weeks", 7), ("months", 30.4375), ("years", 365.25)]
)
def test_calendar_units(unit, days):
    time = pd.to_timedelta(TIME * days, "D")
    assert_reads_as_usual(make_target(time=time, event=EVENT, unit=unit))


@pytest.mark.parametrize(
    ("duration", "unit", "expected"),
    [
        (np.array([146_000], "m8[D]"), "days", 146_000),
        (np.array([146_100], "m8[D]"), "years", 400),
        (np.array([500], "m8[Y]"), "days", 500 * 365.25),
        (np.array([18], "m8[M]"), "years", 1.5),
        (np.array([3], "m8[12h]"), "days", 1.5),
        (np.array([10**11], "m8[s]"), "ms", 1e14),
    ],
)
def test_long_durations_and_coarse_units(duration, unit, expected):
    assert make_target(time=duration, event=1, unit=unit)["time"] == expected


def test_a_resolution_puts_each_event_in_the_period_before_its_time():
    y = make_target(
        time=[0.1, 0.2, 0.3, 0.3, 0.5],
        event=[1, 1, 1, 0, 1],
        entry=[0, 0, 0, 0, 0.45],
        resolution=0.1,
    )
    for form in (y, pd.DataFrame(y)):
        bounds = read_bounds(form)
        assert bounds.lower.tolist() == [0, 0.1, 0.2, 0.3, 0.45]
        assert bounds.upper.tolist() == [0.1, 0.2, 0.3, inf, 0.5]
    weeks = make_target(time=TIME.astype("m8[W]"), resolution=pd.Timedelta(days=7))
    assert_array_equal(read_bounds(weeks).lower, 7 * TIME - 7)


def test_a_background_hazard_reaches_the_likelihood_in_the_users_unit():
    hazard = [0.01, 0, 0.03, 0.04]
    y = make_target(time=TIME.astype("m8[D]"), event=EVENT, background_hazard=hazard)
    assert_reads_as_usual(y)
    assert_array_equal(read_target(y, log_time=True).background_hazard, hazard)
    assert read_target(TIME, log_time=True).background_hazard is None


def test_causes():
    _, bmt = load_bmt()
    status, time = bmt["status"], bmt["ftime"]
    for y in (
        bmt,
        make_target(time=time, cause=status * 1.0, entry=0),
        pd.DataFrame({"time": time, "event": status}),
    ):
        outcomes, cause = read_causes(y)
        assert_array_equal(cause, status)
        assert_array_equal(outcomes.upper, np.where(status > 0, time, inf))
        with pytest.raises(ValueError, match="CompetingRisksAFT"):
            read_bounds(y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"background_hazard": [0, -1]}, "negative, missing or infinite in row 1"),
        ({"background_hazard": [None, 1]}, "negative, missing or infinite in row 0"),
        ({"resolution": 0}, "resolution is not a positive number"),
        ({"resolution": 1, "time": [0, 1]}, "at 0 or before in row 0.*rounded down"),
        ({"resolution": 1, "background_hazard": 1}, "one of resolution="),
        ({"cause": [1, 2], "event": [1, 1]}, "in place of event="),
        ({"cause": [1.5, -1]}, r"holds 1.5, -1 \(see rows 0, 1"),
        ({"cause": [1, nan]}, "see row 1"),
        ({"cause": ["wear", "shock"]}, "'wear', 'shock'.*number the causes"),
    ],
)
def test_bad_additions_to_times(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_target(**{"time": [1, 2], **arguments})


def test_start_and_stop_point_to_delayed_entry():
    y = pd.DataFrame({"start": TIME - 1, "stop": TIME, "event": EVENT})
    with pytest.raises(ValueError, match="time=stop and entry=start") as caught:
        read_bounds(y)
    assert "lower" not in str(caught.value)
