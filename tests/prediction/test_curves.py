"""The interface of `SurvivalCurves` and of single curves."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skflexsurv import SurvivalCurve, SurvivalCurves, make_target
from tests.prediction.cases import fitted, log_survival, log_survival_by_draw

TIMES = np.array([5.0, 20.0, 60.0])


@pytest.fixture
def curves():
    model, X, _ = fitted("logistic")
    return model.predict_survival_function(X[:6])


def test_times_in_any_order_with_both_ends(curves):
    values = curves([4, 0, 2, 1e6, np.inf, 4])
    assert_array_equal(values[:, [1, 4]], [[1, 0]] * 6)
    assert_allclose(values[:, [2, 0, 3]], curves([2, 4, 1e6]))
    assert_array_equal(values[:, 0], values[:, 5])
    assert_array_equal(curves.cumulative_hazard([0, np.inf]), [[0, np.inf]] * 6)
    assert_array_equal(curves.density(np.inf), 0)
    assert_array_equal(curves.quantile([1, 0]), [[np.inf, 0]] * 6)
    assert_array_equal(curves.restricted_mean(0), 0)


@pytest.mark.parametrize(
    "method", ["__call__", "cumulative_hazard", "hazard", "density", "quantile"]
)
def test_shapes(curves, method):
    many, one, none = (getattr(c, method) for c in (curves, curves[2], curves[:0]))
    assert many([0.3, 0.2]).shape == (6, 2)
    assert many([0.3]).shape == (6, 1)
    assert many([]).shape == (6, 0)
    assert none([0.3, 0.2]).shape == (0, 2)
    assert isinstance(one(0.3), float)
    assert one(0.3) == pytest.approx(many(0.3)[2])
    assert_allclose(one(pd.Series([0.3, 0.2])), many([0.3, 0.2])[2])


def test_indexing(curves):
    values = curves(TIMES)
    mask = np.arange(6) % 2 == 0
    for index in (slice(1, None, 2), mask, pd.Series(mask), [4, -1, 4], []):
        assert isinstance(curves[index], SurvivalCurves)
        assert_allclose(curves[index](TIMES), values[index])
    assert isinstance(curves[-1], SurvivalCurve)
    assert_allclose(curves[np.int64(-1)](TIMES), values[5])
    for index in (6, -7, [6], mask[:3], [[0]], 1.5):
        with pytest.raises(IndexError):
            curves[index]


def test_looping_gives_each_row_its_own_values():
    model, X, _ = fitted("logistic")
    curves = model.predict_survival_function(X)
    times, expected = TIMES.copy(), curves(TIMES)
    assert_allclose([curve(times) for curve in curves], expected)
    assert_allclose([curve(times) for curve in reversed(curves)], expected[::-1])
    curves[0](times)[:] = -1
    assert_allclose(curves[0](times), expected[0])
    times *= 2
    assert_allclose(curves[0](times), curves(times)[0])


def test_step_function_attributes_and_arrays():
    model, X, y = fitted("logistic")
    survival = model.predict_survival_function(X[:4], return_array=True)
    hazard = model.predict_cumulative_hazard_function(X[:4], return_array=True)
    assert_allclose(survival, np.exp(-hazard))
    for values, curve in (
        (survival, model.predict_survival_function(X[:4])[1]),
        (hazard, model.predict_cumulative_hazard_function(X[:4])[1]),
    ):
        assert_array_equal(curve.x, np.unique(y["time"]))
        assert_allclose(curve.y, values[1])
        assert curve.domain == (0, np.inf)
        lower, upper = curve.interval(curve.x[::20])
        assert ((lower < curve.y[::20]) & (curve.y[::20] < upper)).all()


def test_curves_keep_their_own_rows():
    model, X, _ = fitted("logistic")
    rows = X[:3].copy()
    curves = model.predict_survival_function(rows)
    rows[:] = 0
    assert_array_equal(curves(TIMES), model.predict_survival_function(X[:3])(TIMES))


def test_residual_life_composes(curves):
    assert_allclose(curves.residual_life(0)(TIMES), curves(TIMES), atol=0.002)
    twice = curves.residual_life(10).residual_life(15)
    assert_allclose(twice(TIMES), curves.residual_life(25)(TIMES), atol=1e-6)
    assert_allclose(twice.hazard([0, 5]), curves.hazard([25, 30]), rtol=1e-3)
    y = make_target(
        lower=[5, 5, 0, 5, 9, 0], upper=[5, np.inf, 5, 9, 9, np.inf], entry=0
    )
    whole = make_target(lower=y["lower"] + 25, upper=y["upper"] + 25, entry=0)
    alive = make_target(time=np.full(6, 25), event=False)
    expected = curves.log_predictive(whole) - curves.log_predictive(alive)
    assert_allclose(curves.residual_life(25).log_predictive(y), expected, atol=1e-4)


@pytest.mark.parametrize("count", [5, 200])
def test_average_is_taken_within_each_draw(count):
    model, X, _ = fitted("logistic")
    X, weight = X[:count], np.arange(count) % 3
    average = model.predict_survival_function(X).average(weight)
    by_row = [np.exp(log_survival_by_draw(model, row, TIMES)) for row in X]
    by_draw = np.average(by_row, axis=0, weights=weight)
    assert_allclose(average(TIMES), by_draw.mean(axis=1), atol=0.002)
    dense = np.append(TIMES, np.linspace(5, 60, 100))
    assert_allclose(average(dense)[:3], by_draw.mean(axis=1), atol=0.002)
    band = np.quantile(by_draw, [0.025, 0.975], axis=1)
    assert_allclose(average.interval(TIMES), band, atol=0.001)
    assert_allclose(average.quantile(1 - by_draw.mean(axis=1)), TIMES, rtol=0.01)
    assert average.quantile_interval(1 - band[0, 1])[0] == pytest.approx(
        TIMES[1], rel=0.01
    )
    expected = by_draw[2].mean() / by_draw[1].mean()
    assert average.residual_life(20)(40) == pytest.approx(expected, abs=0.002)


def test_average_of_residual_curves(curves):
    remaining = curves.residual_life(np.arange(6) * 10)
    assert_allclose(remaining.average()(TIMES), remaining(TIMES).mean(axis=0))
    lower, upper = remaining.average().interval(TIMES)
    assert (
        (lower < remaining.average()(TIMES)) & (remaining.average()(TIMES) < upper)
    ).all()


@pytest.mark.parametrize("name", ["student_t", "rmw_lognormal"])
def test_samples_follow_the_curves(name):
    model, X, _ = fitted(name)
    curves = model.predict_survival_function(X[:2])
    times = curves.sample(3000, random_state=0)
    assert_array_equal(
        times, curves.sample(3000, random_state=np.random.default_rng(0))
    )
    assert curves.sample(2, random_state=np.random.RandomState(0)).shape == (2, 2)
    remaining, average = curves[0].residual_life(30), curves.average()
    for curve, values in (
        (curves[0], times[0]),
        (curves[1], times[1]),
        (remaining, remaining.sample(500, random_state=0)),
        (average, average.sample(3000, random_state=0)),
    ):
        assert stats.kstest(curve(values), "uniform").pvalue > 1e-3


def test_log_survival_far_beyond_underflow():
    model, X, _ = fitted("normal")
    time = model.predict_median(X[:1]) * np.exp(60)
    expected = log_survival(model, X[:1], time)[0]
    assert -np.inf < expected < -800
    assert_allclose(
        model.log_predictive(X[:1], make_target(time=time, event=[0])), expected
    )
    assert (
        800
        < model.predict_survival_function(X[:1])[0].cumulative_hazard(time[0])
        < np.inf
    )


def test_frame_and_reprs(curves):
    frame = curves.to_frame(TIMES)
    assert_array_equal(frame.columns, TIMES)
    assert_array_equal(frame, curves(TIMES))
    assert curves[0].to_frame(5).shape == (1, 1)
    median = f"{curves[0].quantile(0.5):.4g}"
    assert repr(curves).startswith(
        f"<SurvivalCurves: 6 × survival; medians [{median}, "
    )
    assert repr(curves[0]) == f"<SurvivalCurve: survival; median {median}>"
    assert "average" in repr(curves.average())


def test_pickles_are_plain_small_and_identical_in_a_new_process(tmp_path):
    model, X, _ = fitted("large")
    curves = model.predict_survival_function(X[:20])
    stored = [curves, curves[3], curves.residual_life(10), curves.average()]
    data = pickle.dumps(stored)
    assert b"skflexsurv._" not in data
    assert b"families._" not in data
    assert X[100].tobytes() not in data
    (tmp_path / "curves").write_bytes(data)
    results = "[(c(numpy.arange(90)), c.quantile([0.5, 0.9])) for c in stored]"
    script = (
        "import numpy, pickle, sys; stored = pickle.load(open(sys.argv[1], 'rb'));"
        f"pickle.dump({results}, sys.stdout.buffer)"
    )
    command = [sys.executable, "-c", script, tmp_path / "curves"]
    loaded = pickle.loads(
        subprocess.run(command, capture_output=True, check=True).stdout
    )
    for one, (values, quantiles) in zip(stored, loaded, strict=True):
        assert_array_equal(values, one(np.arange(90)))
        assert_array_equal(quantiles, one.quantile([0.5, 0.9]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c([1, -2]), "times must be zero or more; got -2"),
        (lambda c: c[0]([np.nan]), "times must be zero or more; got nan"),
        (lambda c: c([[1, 2]]), "1-D"),
        (lambda c: c(["soon"]), "times must be numbers"),
        (lambda c: c(pd.to_timedelta([1], "D")), "Divide a timedelta"),
        (lambda c: c(pd.Timedelta(days=1)), "times must be numbers"),
        (lambda c: c.quantile(50), "q must be between 0 and 1"),
        (lambda c: c.interval(1, level=95), "level must be"),
        (lambda c: c.restricted_mean(np.inf), "horizon must be finite"),
        (lambda c: c.residual_life(-1), "elapsed must be finite and zero or more"),
        (lambda c: c.residual_life([1, 2]), "one for each of the 6 rows"),
        (lambda c: c.sample(1.5), "size must be a whole number"),
        (lambda c: c.sample(10**9), "over the limit"),
        (lambda c: c.log_predictive([1.0, 2.0]), "inconsistent numbers"),
        (lambda c: c[:0].average(), "no curves"),
        (
            lambda c: c[np.zeros(10**5, int)](np.arange(10**5)),
            "100,000 × 100,000.*fewer times",
        ),
    ],
)
def test_bad_arguments(curves, call, message):
    with pytest.raises(ValueError, match=message):
        call(curves)
