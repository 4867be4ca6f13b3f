"""What holds for any row and time, however extreme."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skflexsurv.families import Logistic
from skflexsurv.families._two_piece import TwoPieceErrors
from tests.prediction.cases import FAMILIES, fitted, log_survival, near_and_far

seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)
names = st.sampled_from(list(FAMILIES))
rows = st.lists(st.floats(-4, 4), min_size=3, max_size=3).map(
    lambda row: np.array([row])
)
any_times = st.lists(
    st.floats(0, allow_nan=False) | st.floats(0, 500), min_size=1, max_size=30
)
levels = st.floats(0.01, 0.99)


@seeded
@given(names, rows, any_times, st.booleans())
def test_curves_fall_from_one_to_zero(name, row, times, dense):
    model = fitted(name)[0]
    times = np.sort([0, *times, *np.linspace(5, 60, 200 * dense), np.inf])
    curves = model.predict_survival_function(row)
    for values in (
        curves(times),
        *curves.interval(times),
        curves.residual_life(30)(times),
    ):
        assert values[0, 0] == 1
        assert values[0, -1] == 0
        assert (np.diff(values) <= 0).all()
    assert (curves.hazard(times) >= 0).all()
    assert (curves.density(times) >= 0).all()


@seeded
@given(names, rows, levels)
def test_quantiles_invert_the_curves(name, row, q):
    curve = fitted(name)[0].predict_survival_function(row)[0]
    assert curve(curve.quantile(q)) == pytest.approx(1 - q, abs=0.002)


@seeded
@given(
    names,
    rows,
    st.lists(st.floats(1e-20, 1, exclude_max=True), min_size=2, max_size=6),
)
def test_quantiles_are_finite_and_ordered(name, row, q):
    found = fitted(name)[0].predict_quantile(row, sorted(q))
    assert ((found > 0) & (found < np.inf)).all()
    assert (np.diff(found) >= 0).all()


@seeded
@given(names, rows, levels, levels)
def test_residual_life_meets_its_definition(name, row, passed, q):
    model = fitted(name)[0]
    elapsed = model.predict_quantile(row, passed)[0]
    remaining = model.predict_residual_life(row, elapsed, q)[0]
    start, before, after = log_survival(
        model, row, elapsed + remaining * np.array([0, 0.99, 1.01])
    )[0]
    assert before - start > np.log1p(-q) > after - start


@seeded
@given(names, rows, st.floats(1e-3, 1e5))
def test_survival_is_within_the_promised_error(name, row, time):
    model = fitted(name)[0]
    expected = np.exp(log_survival(model, row, [time]))
    assert_allclose(model.predict_survival_function(row)([time]), expected, atol=0.002)


@pytest.mark.parametrize("name", list(FAMILIES))
def test_residual_life_after_survival_has_underflowed(name):
    model, X, _ = fitted(name)
    elapsed = np.array([1e6, 1e12, 1e40, 1e100, 1e300])
    found = model.predict_residual_life(X[:5], elapsed, [0.1, 0.5, 0.9])
    assert ((found > 0) & (found < np.inf)).all()
    assert (np.diff(found) >= 0).all()


@pytest.mark.parametrize("name", ["normal", "student_t", "rmw_gamma"])
def test_absurd_rows_still_give_numbers(name):
    model = fitted(name)[0]
    X = np.array([[1e3], [-1e6], [1e30]]) * [1, 0.2, -1]
    curves = model.predict_survival_function(X)
    grid = np.linspace(1, 100, 200)
    for survival in curves(grid), *curves.interval(grid):
        assert ((survival >= 0) & (survival <= 1)).all()
    assert (np.array([curves.hazard(grid), *curves.hazard_interval(grid)]) >= 0).all()
    for times in (curves.quantile([0.1, 0.5]), curves.residual_life(9).quantile(0.5)):
        assert ((times > 0) & (times < np.inf)).all()
    assert (curves.restricted_mean(50) <= 50).all()
    assert (np.array(curves.restricted_mean_interval(50)) <= 50).all()


@pytest.mark.parametrize("name", ["normal", "scale_large"])
@pytest.mark.parametrize("size", [1e14, 1e15, 1e30])
def test_many_copies_of_an_absurd_row(name, size):
    model = fitted(name)[0]
    curves = model.predict_survival_function(np.tile([0, 0, size], (30, 1)))
    survival = curves(np.linspace(1, 100, 20))
    assert ((survival >= 0) & (survival <= 1)).all()
    assert_allclose(survival[0], curves[0](np.linspace(1, 100, 20)), atol=0.002)


def test_late_weibull_residual_life_follows_the_slowest_draw():
    model, X, _ = fitted("rmw_none")
    draws, elapsed = model._fit.draws, 1e30
    cumulative = np.exp((np.log(elapsed) - draws.location(X[:1])[0]) / draws.scale)
    hazard = (cumulative / draws.scale)[cumulative.argmin()] / elapsed
    found = model.predict_residual_life(X[:1], elapsed)
    assert_allclose(found, np.log(2) / hazard, rtol=0.001)


@pytest.mark.parametrize("name", ["student_t", "large"])
def test_a_row_does_not_depend_on_its_company(name):
    model, X, y = fitted(name)
    X = np.vstack([near_and_far(X, 3), np.tile(X[:200], (15, 1))])
    y, times = np.resize(y, len(X)), np.linspace(10, 60, 80)
    for count, predict in (
        (len(X), lambda rows: model.predict_median(X[rows])),
        (len(X), lambda rows: model.predict_survival_function(X[rows])(times)),
        (300, lambda rows: model.log_predictive(X[rows], y[rows])),
        (50, lambda rows: model.predict_residual_life(X[rows], y["time"][rows], 0.8)),
    ):
        together = predict(slice(count))
        model._cache.clear()
        alone = [predict([row])[0] for row in reversed(range(12))]
        assert_allclose(alone[::-1], together[:12], rtol=1e-9)


@pytest.mark.parametrize("name", ["student_t", "large"])
def test_shared_curves_do_not_depend_on_the_company(name):
    model, X, _ = fitted(name)
    X = np.vstack([near_and_far(X, 2), np.tile(X[:200], (3, 1))])
    curves, times = model.predict_survival_function(X), np.linspace(10, 60, 80)
    for count, predict in (
        (len(X), lambda some: some.hazard(times)),
        (len(X), lambda some: some.residual_life(20)(times)),
        (len(X), lambda some: some.restricted_mean(40)),
        (30, lambda some: some.restricted_mean_interval(40)[0]),
        (30, lambda some: some.interval(times)[0]),
        (30, lambda some: some.hazard_interval(times)[1]),
    ):
        alone = [predict(curves[row]) for row in range(8)]
        # Differences and single precision magnify rounding.
        assert_allclose(alone, predict(curves[:count])[:8], rtol=1e-6, atol=1e-12)


def test_a_subclass_with_another_tail_does_not_inherit_a_shortcut():
    class Steeper(Logistic):
        def logsf(self, x):
            return super().logsf(2 * x)

    z = np.linspace(-5, 5, 11)[:, None]
    for baseline in Logistic(), Steeper():
        errors = TwoPieceErrors(baseline, np.array([0.3]), (), 1)
        assert_allclose(errors.sf(z), np.exp(errors.logsf(z)))
