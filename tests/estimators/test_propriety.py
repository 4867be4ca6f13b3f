"""Each theorem's conditions, on both sides of their boundary."""

import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import linprog

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    ImproperPosteriorError,
    PriorWarning,
    RMWAFTRegressor,
    make_target,
)
from skflexsurv._data import propriety
from skflexsurv._data.design import Design
from skflexsurv._data.targets import read_target
from skflexsurv._estimators import base
from skflexsurv.families import StudentT
from tests.estimators.cases import (
    LEVEL_ERROR,
    assert_predicts,
    every_class,
    fit,
    right_censored,
    simulate,
)

X = np.tile([[0.0], [1.0]], (4, 1))
TIME = np.array([2.0, 3, 5, 7, 11, 13, 17, 19])
CENSORED = make_target(time=TIME, event=[1, 1, 1, 0, 1, 1, 0, 1])
INTERVALS = make_target(lower=TIME, upper=TIME + 1)


def verdict(X, y, weight=None, cls=BayesianTwoPieceAFT, **params):
    """Return the theorem or the cause, without sampling."""
    X = np.asarray(X, float)
    observations = read_target(y, weight, log_time=cls._log_time)
    design = Design.from_data(X, observations.weight * observations.informative, True)
    names = [f"x{j}" for j in range(X.shape[1])]
    model = cls(**params)._error_model(None)
    outcome = propriety.prove_propriety(X, observations, design, model, names)
    return outcome.cause or outcome.theorem


@pytest.mark.parametrize(
    ("y", "power", "expected"),
    [
        (TIME, 1, "Theorem 1 and Corollary 1"),
        (TIME, 2, "Theorem 1 and Corollary 2"),
        (CENSORED, 1, "Theorems 1 and 2 and Corollary 1"),
        (CENSORED, 0, "Theorems 1 and 2 and Corollary 2"),
        (INTERVALS, 1, "Theorem 1 and Corollary 3"),
        (INTERVALS, 3, "Theorem 1 and Corollary 4"),
    ],
)
def test_the_theorem_is_named(y, power, expected):
    params = {"scale_prior_power": power, "coef_prior": "flat"}
    found = fit(BayesianTwoPieceAFT, X, y, **params).propriety_
    assert repr(found) == f"<Propriety: flat prior; {expected} of Rubio and Yu>"
    assert (found.prior, found.cause, found.coef_sd) == ("flat", None, None)


@pytest.mark.parametrize(("power", "fewest"), [(0, 4), (0.5, 3), (1, 3), (2, 3)])
def test_the_count_of_events(power, fewest):
    for n_events in (fewest - 1, fewest):
        y = make_target(time=TIME, event=np.arange(8) < n_events)
        found = verdict(X, y, scale_prior_power=power)
        assert ("Corollary" in found) == (n_events == fewest)


def test_events_are_counted_by_weight():
    assert "too few events (1)" in verdict(X, TIME, np.full(8, 1 / 8))
    assert "Corollary 1" in verdict(X, TIME, np.full(8, 0.3))
    assert "exactly" in verdict(X[:2], TIME[:2], [50, 50])


def test_normalised_weights_are_pointed_out():
    with pytest.warns(PriorWarning, match="rescale relative weights"):
        fit(RMWAFTRegressor, X, TIME, np.full(8, 1 / 8))


def test_heavy_tails_need_enough_weight_on_each_coefficient():
    X, time, _ = simulate()
    X = np.column_stack([X, np.arange(120) == 0])
    for lone, proved in ((0.4, False), (0.6, True)):  # the boundary is 1 / (df + 1)
        weight = np.append(lone, np.full(119, 0.2))
        assert ("Corollary" in verdict(X, time, weight, family="student_t")) == proved
        assert "Corollary" in verdict(X, time, weight)


def test_students_t_is_covered_only_at_power_one():
    assert "Corollary 1" in verdict(X, TIME, family="student_t")
    for family in ("student_t", StudentT(df=5)):
        assert "no theorem" in verdict(X, TIME, family=family, scale_prior_power=2)


@pytest.mark.parametrize(
    ("params", "proved"),
    [
        ({"scale_prior_power": 1.9}, True),
        ({"scale_prior_power": 2}, False),
        ({"scale_prior_power": 2, "skew_prior": (0.6, 3)}, True),
        ({"scale_prior_power": 3, "skew_prior": (3, 1)}, False),
        ({"scale_prior_power": 3, "skew": 0.2}, True),
    ],
)
def test_condition_three_under_the_inverse_scale(params, proved):
    found = verdict(X, TIME, skew_parameterization="inverse_scale", **params)
    assert ("Corollary 2" if proved else "Theorem 1 (iii) needs") in found
    assert "Corollary 2" in verdict(X, TIME, **params)


@pytest.mark.parametrize("cls", [BayesianTwoPieceAFT, RMWAFTRegressor])
@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [
        ([1, 3, 1, 3], [2, 4, 2, 4], "exactly"),
        ([1, 3, 2, 4], [2, 4, 3, 5], "exactly"),  # touching is enough
        ([1, 3, 2.01, 3], [2, 4, 3, 4], "Corollary 3"),
        ([1, 3, 2.01, 3], [1, 3, 3, 4], "Corollary 3"),  # exact rows help
        ([0, 3, 2.01, 3], [2, 4, 3, 4], "exactly"),  # (0, 2] is not finite
        ([1, 3, 3, 3, 5], [2, inf, 4, inf, 6], "coefficients of 'x0'"),
        ([nan, nan, 3, 3], [2, 2, nan, nan], "two finite ends"),
    ],
)
def test_the_interval_condition(cls, lower, upper, expected):
    y = make_target(lower=lower, upper=upper)
    assert expected in verdict(X[: len(y)], y, cls=cls)


def test_zero_is_a_finite_bound_in_the_linear_model():
    y = make_target(lower=[0, 3, 2.01, 3], upper=[2, 4, 3, 4])
    assert "Corollary 3" in verdict(X[:4], y, cls=BayesianTwoPieceRegressor)


@pytest.mark.parametrize("n_rows", [8, 1500])
def test_the_shortcuts_agree_with_the_whole_programme(n_rows):
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(20):
        X = rng.normal(size=(n_rows, 3))
        middle = X.sum(axis=1) + rng.uniform(-1, 1, n_rows)
        radius = rng.uniform(0.2, 0.8) if n_rows == 8 else rng.uniform(0.985, 1.005)
        ones = np.column_stack([np.ones(n_rows), X])
        whole = linprog(
            np.zeros(4),
            np.vstack([ones, -ones]),
            np.append(middle + radius, radius - middle),
            bounds=(None, None),
        )
        y = make_target(lower=middle - radius, upper=middle + radius)
        assert (
            "exactly" in verdict(X, y, cls=BayesianTwoPieceRegressor)
        ) == whole.success
        outcomes.add(whole.success)
    assert outcomes == {True, False}


def test_ordinary_intervals_need_no_programme(monkeypatch):
    monkeypatch.delattr(propriety, "linprog")
    X, time, _ = simulate(5000)
    assert "Corollary 3" in verdict(
        X, make_target(lower=time // 1, upper=time // 1 + 1)
    )


def test_one_event_among_thousands_determines_its_category():
    X, time, _ = simulate(5000)
    X = np.column_stack([X, np.isin(np.arange(5000), [1, 2])])
    for event, expected in ((True, "Corollary 1"), (False, "coefficients of 'x2'")):
        y = make_target(time=time, event=np.append([1, 0, event], np.ones(4997)))
        assert expected in verdict(X, y)


@every_class
def test_delayed_entry_does_not_count_towards_a_proof(cls):
    late = make_target(time=TIME, entry=1)
    assert "delayed entry" in verdict(X, late, cls=cls)
    for followed, proved in ((2, False), (3, True)):
        y = make_target(time=TIME, entry=np.where(np.arange(8) < followed, -inf, 1))
        assert ("without delayed entry" not in verdict(X, y, cls=cls)) == proved


def test_a_fixed_shape_needs_only_full_rank():
    exact = np.tile([5.0, 9.0], 4)
    assert "exactly" in verdict(X, exact, cls=RMWAFTRegressor)
    assert "full column rank" in verdict(X[:2], exact[:2], cls=RMWAFTRegressor, shape=1)
    y = make_target(time=TIME, event=X[:, 0])
    assert "'x0'" in verdict(X, y, cls=RMWAFTRegressor, shape=1)


@pytest.mark.parametrize(("df", "fewest"), [("estimate", 11), (3, 16), (0.5, 8)])
def test_ties_against_the_smallest_df(df, fewest):
    for tied in (fewest - 1, fewest):  # improper once tied - 1 >= df * (21 - tied)
        time = np.append(np.full(tied, 50), np.arange(1, 22 - tied))
        found = verdict(np.ones((21, 1)), time, family=StudentT(df=df))
        assert ("ties" in found) == (tied == fewest)
        assert "Corollary 1" in verdict(np.ones((21, 1)), time, family="laplace")


def test_ties_on_a_sloping_hyperplane_are_found():
    X, time, _ = simulate(3000)
    time[::4], time[1::4], time[2::4] = (np.exp(X[i::4].sum(axis=1)) for i in range(3))
    assert "2250 of the 3000" in verdict(X, time, family="student_t")


@pytest.mark.parametrize(
    ("coded", "silent", "named"),
    [("abc", "a", "a"), ("abc", "c", "c"), ("bc", "c", "c"), ("bc", "a", "bc")],
)
def test_the_columns_are_named(coded, silent, named):
    X, time, _ = simulate()
    group = np.resize(list("abc"), 120)
    frame = pd.get_dummies(group)[list(coded)].assign(age=X[:, 0], one=1)
    y = make_target(time=time, event=group != silent)
    with pytest.raises(ImproperPosteriorError, match=f"'{named[0]}'.*coef_prior"):
        fit(RMWAFTRegressor, frame, y, coef_prior="flat")
    with pytest.warns(PriorWarning):
        found = fit(RMWAFTRegressor, frame, y).propriety_
    assert found.columns == tuple(named)
    assert repr(found).startswith("<Propriety: proper prior with coef_sd=")


@every_class
def test_a_collapse_while_sampling_is_treated_like_any_failure(cls, monkeypatch):
    (X, TIME, _), sample = simulate(), base.sample_posterior

    def collapse_if_flat(problem, **options):
        if problem.location_prior is None:
            raise ImproperPosteriorError
        return sample(problem, **options)

    monkeypatch.setattr(base, "sample_posterior", collapse_if_flat)
    with pytest.raises(ImproperPosteriorError, match="collapsed"):
        fit(cls, X, TIME, coef_prior="flat")
    with pytest.warns(PriorWarning, match="collapsed"):
        assert_predicts(fit(cls, X, TIME), X, TIME)


def test_the_proper_prior_is_the_documented_one():
    """Against a grid over the scale, with the location integrated out exactly."""
    X, time, _ = simulate(6, 8)
    X[:, 1] *= 1000
    model = fit(
        BayesianTwoPieceRegressor, X, time, family="normal", skew=0, coef_prior=0.3
    )
    Z, y = stats.zscore(X), stats.zscore(time)
    # Eight columns fit six rows exactly, so the errors' spread is the response's own.
    spread = (1.25 * np.abs(y).sum() / np.sqrt(5 * 6)) ** (5 / 6)
    scale = np.geomspace(1e-2, 30, 400)
    density = scale * stats.invgamma(0.5, scale=0.5 * spread).pdf(scale)
    for i, value in enumerate(scale):
        covariance = 10**2 + 0.3**2 * Z @ Z.T + value**2 * np.eye(6)
        density[i] *= stats.multivariate_normal(cov=covariance).pdf(y)
    evidence = np.log(np.trapezoid(density, np.log(scale))) - 6 * np.log(time.std())
    assert model.criteria()["log_marginal_likelihood"] == pytest.approx(
        evidence, abs=0.1
    )
    level = np.interp(
        model.scale_ / time.std(), scale, density.cumsum() / density.sum()
    )
    assert level == pytest.approx(0.5, abs=4.5 * LEVEL_ERROR)


@pytest.mark.parametrize("coef_prior", ["flat", 2.5])
def test_a_users_priors_are_always_honoured(coef_prior):
    X, y = right_censored()
    model = fit(BayesianTwoPieceAFT, X, y, skew_prior=(3e4, 1e4), coef_prior=coef_prior)
    assert_allclose(model.skew_, -0.5, atol=0.01)
    model = fit(RMWAFTRegressor, X, y, shape_prior=(5e4, 1e4), coef_prior=coef_prior)
    assert_allclose(model.shape_, 5, rtol=0.01)
