"""The default priors never overrule the data, and shrink as hard as the data say."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.model_selection import KFold, cross_val_score

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    PriorWarning,
    RMWAFTRegressor,
    make_target,
)
from skflexsurv.datasets import make_two_piece_survival
from skflexsurv.metrics import log_score
from tests import survset
from tests.estimators.cases import LEVEL_ERROR, fit
from tests.reference_data import read_csv


def weibull_levels(y, weight, log_prior, shapes):
    """Return the shape's posterior CDF, with a flat intercept integrated out."""
    log_time, n_events = np.log(y["time"]), weight @ y["event"]
    log_density = log_prior(shapes) + (n_events - 1) * np.log(shapes)
    log_density += shapes * (weight * y["event"] @ log_time)
    log_density -= n_events * special.logsumexp(np.outer(shapes, log_time), 1, weight)
    return special.softmax(log_density + np.log(np.gradient(shapes))).cumsum()


def assert_shape_is(model, y, weight, log_prior):
    """Allow for Monte Carlo error, and for a shift of a tenth of an sd."""
    shapes = np.geomspace(0.05, 2e4, 5000)
    levels = weibull_levels(y, weight, log_prior, shapes)
    found = np.interp(
        np.quantile(model.posterior_["shape"], [0.1, 0.5, 0.9]), shapes, levels
    )
    assert_allclose(found, [0.1, 0.5, 0.9], atol=0.04 + 4.5 * LEVEL_ERROR / 2)


def test_a_second_lot_without_failures_leaves_the_first_alone():
    time = [230, 334, 423, 690, 809, 910, 1000, 1000]
    y = make_target(time=time, event=np.less(time, 1000))
    weight, lot = np.array([1] * 6 + [1697, 5]), np.c_[[0] * 7 + [1]]
    params = {"mixing": "none", "n_draws": 4000}
    first = fit(RMWAFTRegressor, None, y[:7], weight[:7], **params)
    with pytest.warns(PriorWarning, match="category has no events"):
        both = fit(RMWAFTRegressor, lot, y, weight, **params)
    assert_shape_is(both, y[:7], weight[:7], lambda shape: -np.log(shape))
    expected = first.predict_survival_function(None)(3000)
    assert both.predict_survival_function([[0]])(3000) == pytest.approx(
        expected, abs=0.005
    )


@pytest.mark.parametrize("coef_prior", ["auto", "proper"])
def test_one_failure_and_a_prior_on_the_shape(coef_prior):
    y, weight = make_target(time=[950, 1000], event=[1, 0]), np.array([1, 499])
    params = {"mixing": "none", "shape_prior": (25, 12.5), "coef_prior": coef_prior}
    model = fit(RMWAFTRegressor, None, y, weight, n_draws=4000, **params)
    assert_shape_is(model, y, weight, stats.gamma(25, scale=1 / 12.5).logpdf)


@pytest.mark.parametrize("coef_prior", ["auto", "proper"])
def test_times_that_barely_vary(coef_prior):
    time = 5000 * stats.weibull_min(2000).ppf((np.arange(12) + 0.5) / 12)
    y = make_target(time=time, event=np.ones(12))
    params = {"mixing": "none", "coef_prior": coef_prior, "n_draws": 4000}
    model = fit(RMWAFTRegressor, None, y, **params)
    assert_shape_is(model, y, np.ones(12), lambda shape: -np.log(shape))


def censor(pattern, time, rng):
    n, low = len(time), np.quantile(time, 0.01)
    if pattern == "one stopping day":
        return make_target(time=np.minimum(time, low), event=time <= low)
    if pattern == "early drop-out":
        end = np.where(np.arange(n) < 50, np.inf, low * rng.random(n) ** 5)
        return make_target(time=np.minimum(time, end), event=time <= end)
    if pattern == "limit of detection":
        high = np.quantile(time, 0.99)
        return make_target(
            lower=np.where(time < high, 0, time), upper=np.maximum(time, high)
        )
    time = time[:50]
    if pattern == "inspections":
        step = np.log(time).std() / 50
        upper = np.ceil(np.log(time) / step) * step
        return make_target(lower=np.exp(upper - step), upper=np.exp(upper))
    return make_target(
        time=time, entry=np.where(np.arange(50) % 2, 0, time * rng.random(50))
    )


@pytest.mark.parametrize(
    "pattern",
    [
        "one stopping day",
        "early drop-out",
        "limit of detection",
        "inspections",
        "entry",
    ],
)
@pytest.mark.parametrize(
    ("cls", "params", "scale", "effect"),
    [
        (RMWAFTRegressor, {"mixing": "none"}, 3.0, 0.0),
        (RMWAFTRegressor, {"mixing": "exponential"}, 0.002, 0.002),
        (BayesianTwoPieceAFT, {"family": "normal", "skew": 0}, 0.01, 1.0),
        (BayesianTwoPieceAFT, {"family": "laplace", "skew": 0.3}, 1.0, 1.0),
    ],
    ids=["Weibull", "tight log-logistic", "strong signal", "Laplace"],
)
def test_the_proper_prior_leaves_alone_what_the_flat_one_determines(
    cls, params, scale, effect, pattern
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 1))
    y = censor(
        pattern, np.exp(5 + effect * X[:, 0] + scale * rng.logistic(size=4000)), rng
    )
    flat, proper = (
        fit(cls, X[: len(y)], y, coef_prior=prior, **params).posterior_
        for prior in ("flat", "proper")
    )
    for name in flat.keys() - {"cv"}:
        level = np.mean(flat[name] < np.median(proper[name]))
        assert level == pytest.approx(0.5, abs=4.5 * np.sqrt(2) * LEVEL_ERROR), name
        widths = stats.iqr(proper[name], axis=None) / stats.iqr(flat[name], axis=None)
        assert 0.7 < widths < 1.4


@pytest.mark.parametrize(("n_rows", "prior"), [(49, "proper"), (50, "flat")])
def test_a_crowded_design_is_shrunk_without_a_warning(n_rows, prior):
    X, y = make_two_piece_survival(n_rows, 5, censoring=0, random_state=0)
    found = fit(BayesianTwoPieceAFT, X, y).propriety_
    assert found.prior == prior
    assert ("10 events for each column" in repr(found)) == (prior == "proper")
    assert fit(BayesianTwoPieceAFT, X, y, coef_prior="flat").propriety_.prior == "flat"


@pytest.mark.parametrize("signal", [0.0, 0.1, 2.0])
def test_the_strength_is_that_of_the_exact_evidence(signal):
    rng = np.random.default_rng(0)
    X = stats.zscore(rng.normal(size=(120, 30)))
    y = X @ rng.normal(0, signal, 30) + rng.normal(size=120)
    found = fit(BayesianTwoPieceRegressor, X, y, family="normal", skew=0).propriety_

    values, axes = np.linalg.eigh(X @ X.T)
    sds, scales = np.geomspace(1e-3, 10, 300), np.geomspace(0.5, 2, 60)
    variance = sds[:, None, None] ** 2 * values.clip(0) + scales[:, None] ** 2
    evidence = stats.norm.logpdf((y - y.mean()) @ axes, 0, np.sqrt(variance)).sum(
        axis=2
    )
    weight = special.softmax(evidence + np.log(scales) + np.log(sds)[:, None])
    expected = np.sqrt(weight.sum(axis=1) @ sds**2)
    assert found.coef_sd * y.std() == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(("n_rows", "n_columns"), [(60, 50), (60, 300)])
@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_predicts_about_as_well_as_no_covariates(n_rows, n_columns, seed):
    X, y = make_two_piece_survival(
        n_rows + 500, coef=np.zeros(n_columns), random_state=seed
    )
    params = {"coef_prior": "proper", "skew": 0, "n_draws": 200}
    noise, none = (
        log_score(
            fit(
                BayesianTwoPieceAFT,
                X[:n_rows],
                y[:n_rows],
                location_features=used,
                **params,
            ),
            X[n_rows:],
            y[n_rows:],
        )
        for used in ("all", [])
    )
    assert noise > none - 3 / n_rows  # about the cost of six needless parameters


@pytest.mark.parametrize("name", ["wpbc", "hepatoCellular", "dataOvarian1"])
def test_crowded_real_data_predict_no_worse_than_the_alternatives(name):
    X, y = survset.load(name)
    with warnings.catch_warnings(action="ignore"):
        default, *others = (
            cross_val_score(
                BayesianTwoPieceAFT(skew=0, n_draws=100, random_state=0, **params),
                X,
                y,
                scoring=log_score,
                cv=KFold(4, shuffle=True, random_state=0),
            )
            for params in ({}, {"location_features": []}, {"coef_prior": 2.5})
        )
    for other in others:
        assert np.mean(default - other) > -2 * stats.sem(default - other)


def test_the_maximum_ignores_the_bound_on_theta_and_the_fit_warns():
    frame = read_csv("colon").query("etype == 1")
    treated = (frame["rx"] == "Lev+5FU").to_numpy(float)
    time = frame["time"].clip(upper=1095).to_numpy(float)
    event = ((frame["status"] == 1) & (frame["time"] <= 1095)).to_numpy()
    with pytest.warns(
        PriorWarning, match="heavier tail than the prior allows.*cure=True"
    ):
        model = fit(
            RMWAFTRegressor, treated[:, None], make_target(time=time, event=event)
        )

    def deviance(p):
        law = stats.burr12(*np.exp(p[2:]), scale=np.exp(p[0] + p[1] * treated))
        return -2 * np.where(event, law.logpdf(time), law.logsf(time)).sum()

    best = optimize.minimize(deviance, [5, 0, 0.5, -1.5], method="Nelder-Mead")
    expected = best.fun + 4 * np.log(len(time))
    assert model.criteria(which="bic").item() == pytest.approx(expected, abs=0.01)


def test_only_a_conflict_with_the_bound_warns():
    levels = (np.arange(400) + 0.5) / 400
    with pytest.warns(PriorWarning, match="heavier tail"):
        fit(RMWAFTRegressor, None, stats.burr12(2, 0.2).ppf(levels))
    fit(RMWAFTRegressor, None, stats.burr12(2, 1).ppf(levels))  # on the bound itself


def test_a_weibull_is_pointed_to_its_estimator():
    with pytest.raises(ValueError, match=r'RMWAFTRegressor\(mixing="none"\)'):
        fit(BayesianTwoPieceAFT, None, [1, 2, 3], family="Weibull")
