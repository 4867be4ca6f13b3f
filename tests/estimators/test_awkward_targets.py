"""Targets as people really bring them."""

import numpy as np
import pandas as pd
import pytest
from lifelines import LogNormalFitter, WeibullFitter
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.exceptions import NotFittedError

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    ImproperPosteriorError,
    PriorWarning,
    RMWAFTRegressor,
    make_target,
    metrics,
)
from skflexsurv.families import BASELINES, MIXINGS
from tests.estimators.cases import (
    assert_predicts,
    assert_same_draws,
    assert_same_posterior,
    every_aft_class,
    every_class,
    fit,
    location_draws,
    right_censored,
    simulate,
)
from tests.sweep_data import load_raw

X = np.tile([[0.0], [1.0]], (4, 1))
TIME = np.array([2.0, 3, 5, 7, 11, 13, 17, 19])
EVENT = np.array([1, 1, 1, 0, 1, 1, 0, 1], bool)
UPPER = np.where(EVENT, TIME, inf)
Y = make_target(time=TIME, event=EVENT)

FAMILIES = [
    *((BayesianTwoPieceAFT, {"family": name}) for name in BASELINES),
    *((RMWAFTRegressor, {"mixing": name}) for name in MIXINGS),
    *(
        (BayesianTwoPieceRegressor, {"family": name})
        for name in ("normal", "student_t")
    ),
]
every_family = pytest.mark.parametrize(("cls", "params"), FAMILIES, ids=str)


@every_aft_class
def test_an_event_at_zero_is_left_censored_at_the_first_positive_time(cls):
    y = make_target(time=[0, *TIME[1:]], event=EVENT)
    model = fit(cls, X, y)
    spelt_out = make_target(lower=[0, *TIME[1:]], upper=[3, *UPPER[1:]])
    assert_same_draws(model, fit(cls, X, spelt_out))
    # The bound is the training data's, whatever other times are being scored.
    scored = model.log_predictive(X[:2], make_target(time=[0, 0.01], event=[1, 1]))
    survival = model.predict_survival_function(X[:1])([3])
    assert np.exp(scored[0]) == pytest.approx(1 - survival.item(), abs=0.002)


def test_zero_and_negative_responses_are_ordinary_in_the_linear_model():
    model = fit(BayesianTwoPieceRegressor, X, Y)
    shifted = fit(BayesianTwoPieceRegressor, X, make_target(time=TIME - 5, event=EVENT))
    assert_allclose(shifted.predict_median(X), model.predict_median(X) - 5, rtol=1e-4)


@every_class
@pytest.mark.parametrize(
    ("lower", "upper", "entry", "weight"),
    [(0, inf, -inf, 1), (nan, nan, -inf, 1), (4, inf, 4, 1), (0.1, 0.1, -inf, 0)],
)
def test_a_row_without_information_changes_nothing(cls, lower, upper, entry, weight):
    if cls is BayesianTwoPieceRegressor and lower == 0:
        lower = -inf
    y = make_target(
        lower=np.insert(TIME, 2, lower),
        upper=np.insert(UPPER, 2, upper),
        entry=np.insert(np.full(8, -inf), 2, entry),
    )
    model = fit(cls, np.insert(X, 2, 1e6, axis=0), y, np.insert(np.ones(8), 2, weight))
    without = fit(cls, X, Y)
    assert_same_draws(model, without)
    assert_allclose(model.criteria(), without.criteria(), rtol=1e-4)
    assert_array_equal(
        getattr(model, "unique_times_", TIME), getattr(without, "unique_times_", TIME)
    )
    for method in ("case_influence", "residuals", "outliers"):
        if hasattr(model, method):
            by_row = np.asarray(getattr(model, method)(), float)
            assert len(by_row) == 9
            expected = np.asarray(getattr(without, method)(), float)
            assert_allclose(np.delete(by_row, 2, axis=0), expected, rtol=1e-3)


@every_aft_class
@pytest.mark.parametrize(
    "y",
    [
        make_target(time=[2, -3, *TIME[2:]], event=EVENT),
        make_target(time=[2, -3, *TIME[2:]], event=~EVENT),
        make_target(lower=[2, -1, *TIME[2:]], upper=UPPER),
        make_target(time=TIME, entry=[0, -1, 0, 0, 0, 0, 0, 0]),
    ],
)
def test_negative_times_are_refused_by_row(cls, y):
    with pytest.raises(ValueError, match=r"negative .*time in row 1\."):
        fit(cls, X, y)
    with pytest.raises(ValueError, match="negative"):
        fit(cls, X, Y).log_predictive(X, y)


@every_class
@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([2, nan, *TIME[2:]], "NaN or infinite in row 1"),
        ([2, inf, *TIME[2:]], "NaN or infinite in row 1"),
        (pd.DataFrame({"lower": TIME, "upper": 5}), "lower is above upper in rows 3"),
        (pd.DataFrame({"time": TIME, "entry": 2.5}), "entry is after exit in row 0"),
        (pd.DataFrame({"time": TIME, "event": EVENT + 1}), "values 1, 2"),
        (np.column_stack([TIME, EVENT]), "make_target"),
        (make_target(time=TIME, event=False), "no event"),
        (make_target(lower=nan, upper=TIME), "left-censored"),
        (make_target(time=TIME, entry=TIME), "ends as it enters"),
        (Y[:5], "8 and 5"),
    ],
)
def test_a_bad_target_leaves_the_estimator_unfitted(cls, y, message):
    model = fit(cls, X, Y)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert vars(model) == model.get_params()
    with pytest.raises(NotFittedError):
        model.predict_median(X)


@every_class
def test_events_of_weight_zero_are_no_events(cls):
    with pytest.raises(ValueError, match="cannot place the distribution"):
        fit(cls, X, Y, ~EVENT)


@every_class
def test_equivalent_targets_give_one_fit(cls):
    model = fit(cls, X, Y)
    for y in (
        Y[["time", "event"]],
        pd.DataFrame({"days": TIME, "died": pd.array(EVENT)}),
        make_target(time=pd.to_timedelta(TIME, "D"), event=EVENT * 1.0),
        make_target(lower=TIME, upper=np.where(EVENT, TIME, nan)),
    ):
        assert_same_draws(model, fit(cls, X, y))
    all_events = make_target(time=TIME, event=np.ones(8))
    assert_same_draws(fit(cls, X, all_events), fit(cls, X, TIME.astype(int).tolist()))


@every_class
def test_every_method_works_after_mixed_censoring(cls):
    X, time, _ = simulate()
    kind = np.arange(len(time)) % 5
    y = make_target(
        lower=np.choose(kind, [time, time / 2, time / 2, 0, nan]),
        upper=np.choose(kind, [time, nan, time * 2, time * 2, time * 2]),
    )
    assert_predicts(fit(cls, X, y), X, y)


@pytest.mark.parametrize("name", ["turbine", "cracks"])
@pytest.mark.parametrize(
    ("model", "peer"),
    [
        (RMWAFTRegressor(mixing="none", random_state=0), WeibullFitter),
        (BayesianTwoPieceAFT(family="normal", skew=0, random_state=0), LogNormalFitter),
    ],
)
def test_inspection_counts_are_close_to_maximum_likelihood(name, model, peer):
    X, y, weight = load_raw(name)
    if name == "turbine":  # inspected once, so no interval is finite
        with pytest.warns(PriorWarning, match="two finite ends"):
            model.fit(X, y, weight)
    else:
        assert model.fit(X, y, weight).propriety_.prior == "flat"
    weight = np.asarray(weight, float)
    y, weight = y[weight > 0], weight[weight > 0]
    mle = peer().fit_interval_censoring(
        y["lower"].clip(1e-9), y["upper"], weights=weight
    )
    if peer is WeibullFitter:
        expected = {"intercept": np.log(mle.lambda_), "shape": mle.rho_}
    else:
        expected = {"intercept": mle.mu_, "scale": mle.sigma_}
    for parameter, value in expected.items():
        draws = model.posterior_[parameter]
        assert abs(np.median(draws) - value) < 0.35 * draws.std()


@every_family
@pytest.mark.parametrize("time", [np.tile([5.0, 9.0], 4), np.full(8, 5.0)])
def test_an_exact_fit_takes_the_proper_prior(cls, params, time):
    with pytest.raises(ImproperPosteriorError, match="exactly"):
        fit(cls, X, time, coef_prior="flat", **params)
    with pytest.warns(PriorWarning, match="exactly"):
        model = fit(cls, X, time, **params)
    assert_allclose(model.predict_median(X), time, rtol=0.05)
    posterior = model.posterior_
    scale = posterior["scale"] if "scale" in posterior else 1 / posterior["shape"]
    assert scale.min() > 1e-3


@every_family
@pytest.mark.parametrize("effect", [0, 2])
@pytest.mark.filterwarnings("ignore::skflexsurv.TiedTimesWarning")
def test_rounded_times_give_a_sensible_spread_or_name_the_ties(cls, params, effect):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(200, 1))
    years = np.round(3 + effect * X[:, 0] + 0.4 * rng.normal(size=200))
    y = years
    if params.get("family") == "student_t":
        with pytest.raises(ValueError, match=r"ties.*at 3.*make_target\(lower="):
            fit(cls, X, years, **params)
        y = make_target(lower=years - 0.5, upper=years + 0.5)
    low, high = fit(cls, X, y, **params).predict_quantile([[0]], [0.1, 0.9])[0]
    assert 0.4 < high - low < 1.6  # before rounding, 1.03


@every_class
@pytest.mark.parametrize("factor", [1e9, 1e-12])
@pytest.mark.parametrize("time", [TIME, np.full(8, 5.0)])
def test_the_proper_prior_is_free_of_units(cls, factor, time):
    model = fit(cls, X, time, coef_prior=2.5)
    other = fit(cls, X * 1e4 + 7, time * factor, coef_prior=2.5)
    # Rounding can tip a rare proposal the other way; the other draws are the same.
    drawn = location_draws(other, X * 1e4 + 7)
    linear = cls is BayesianTwoPieceRegressor
    drawn = drawn / factor if linear else drawn - np.log(factor)
    assert np.isclose(drawn, location_draws(model, X), 0, 1e-3).mean() > 0.98
    assert_allclose(
        other.predict_quantile(X * 1e4 + 7, [0.2, 0.8]) / factor,
        model.predict_quantile(X, [0.2, 0.8]),
        rtol=0.01,
    )


@every_class
@pytest.mark.parametrize("factor", [1e9, 1e-12])
def test_the_flat_prior_is_free_of_units(cls, factor):
    X, time, event = simulate()
    y, scaled = (make_target(time=t, event=event) for t in (time, time * factor))
    model, other = fit(cls, X, y), fit(cls, X * [1, 1e-7], scaled)
    if cls is BayesianTwoPieceRegressor:
        assert_allclose(other.coef_ * [1, 1e-7] / factor, model.coef_, rtol=1e-3)
    else:
        assert_allclose(other.coef_ * [1, 1e-7], model.coef_, rtol=1e-3)
        assert other.intercept_ - np.log(factor) == pytest.approx(
            model.intercept_, 1e-3
        )
    assert other.score(X * [1, 1e-7], scaled) == pytest.approx(model.score(X, y), 1e-3)


@pytest.mark.parametrize("cls", [BayesianTwoPieceAFT, BayesianTwoPieceRegressor])
def test_censoring_forty_scales_out_has_a_finite_log_survival(cls):
    errors = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    link = np.exp if cls is BayesianTwoPieceAFT else np.positive
    weight = np.full(1000, 1e7)  # so that the posterior is a point
    model = fit(cls, np.ones((1000, 1)), link(errors), weight, family="normal", skew=0)
    y = make_target(time=[link(model.intercept_ + 40 * model.scale_)], event=[0])
    assert model.log_predictive([[1]], y) == pytest.approx(
        special.log_ndtr(-40), abs=0.1
    )


@every_class
def test_weight_two_is_the_row_twice(cls):
    X, y = right_censored(60)
    weight = np.arange(60) % 3 + 1
    weighted = fit(cls, X, y, weight, n_draws=4000)
    repeated = fit(cls, X.repeat(weight, axis=0), y.repeat(weight), n_draws=4000)
    assert_same_posterior(weighted, repeated)
    assert_allclose(weighted.criteria(), repeated.criteria(), atol=0.5)
    assert weighted.score(X, y, weight) == pytest.approx(
        weighted.score(X.repeat(weight, axis=0), y.repeat(weight))
    )


@every_aft_class
def test_extreme_times_and_levels(cls):
    model = fit(cls, X, Y)
    survival = model.predict_survival_function(X)([4, 0, 2, 1e6, inf])
    assert_array_equal(survival[:, [1, 4]], [[1, 0]] * 8)
    assert (np.diff(survival[:, [1, 2, 0, 3]]) < 0).all()
    far = model.predict_quantile(X[:1], 0.999)
    assert model.predict_survival_function(X[:1])(far) == pytest.approx(0.001, rel=0.2)


@pytest.mark.parametrize(
    ("cls", "params"),
    [
        (BayesianTwoPieceAFT, {"family": "normal"}),
        (RMWAFTRegressor, {"mixing": "none"}),
    ],
)
def test_residual_life_after_survival_has_underflowed(cls, params):
    X, y = right_censored()
    model = fit(cls, X, y, **params)
    assert not model.predict_survival_function(X[:3])([1e30]).any()
    remaining = model.predict_residual_life(X[:3], 1e30)
    assert (np.isfinite(remaining) & (remaining > 0)).all()


@every_aft_class
@pytest.mark.parametrize("factor", [0.01, 100])
def test_scorers_are_finite_when_follow_up_differs(cls, factor):
    X, time, event = simulate()
    model = fit(cls, X[:90], make_target(time=time[:90], event=event[:90]))
    y = make_target(time=time[90:] * factor, event=event[90:])
    for scorer in (
        metrics.log_score,
        metrics.concordance_ipcw_score,
        metrics.neg_integrated_brier_score,
        metrics.dynamic_auc_score,
    ):
        assert np.isfinite(scorer(model, X[90:], y))


@pytest.mark.parametrize("coef_prior", ["auto", "proper"])
def test_one_wild_response_does_not_set_the_unit(coef_prior):
    X, time, _ = simulate(200)
    y = np.log(time)
    wild = np.append(1e9, y[1:])
    model, usual = (
        fit(BayesianTwoPieceRegressor, X, v, family="student_t", coef_prior=coef_prior)
        for v in (wild, y)
    )
    assert model.propriety_.prior == usual.propriety_.prior
    assert_allclose(model.coef_, usual.coef_, atol=2 * usual.summary()["sd"]["x0"])
    assert 0.5 < model.scale_ / usual.scale_ < 2


def test_a_placeholder_for_an_open_bound_does_not_make_an_exact_fit():
    X, time, _ = simulate(200)
    lower = np.floor(np.log(time))
    closed, open_ = (
        fit(
            BayesianTwoPieceRegressor,
            X,
            make_target(lower=lower, upper=np.append(end, lower[1:] + 1)),
        )
        for end in (1e9, np.inf)
    )
    assert closed.propriety_.prior == "flat"
    assert_same_posterior(closed, open_)
