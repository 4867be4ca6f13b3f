"""Criteria and case influence against references, ArviZ and brute force."""

import pickle

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import NotFittedError

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    ImproperPosteriorError,
    RMWAFTRegressor,
    make_target,
)
from skflexsurv.datasets import make_two_piece_survival
from skflexsurv.families import BASELINES, MIXINGS
from tests.assessment.cases import (
    SCHEMES,
    flat_draws,
    likelihood,
    log_logistic,
    simulate,
)
from tests.reference_data import fit_record, records


def symmetric(**params):
    return BayesianTwoPieceAFT(skew=0.0, **{"random_state": 0, **params})


@pytest.mark.parametrize("record", records())
def test_reference_criteria(record):
    model, X, _ = fit_record(record, random_state=0)
    found = model.criteria()
    if record["log_marginal_likelihood"] is not None:
        expected = record["log_marginal_likelihood"]
        assert found["log_marginal_likelihood"] == pytest.approx(expected, abs=0.1)
    tolerance = 0.5 if len(X) >= 100 else 1.0
    assert found["lpml"] == pytest.approx(record["lpml"], abs=tolerance)
    assert -0.5 < found["bic"] - record["bic"] < 0.1


@pytest.mark.parametrize("scheme", SCHEMES)
def test_definitions(scheme):
    X, y = simulate(scheme)
    model = symmetric().fit(X, y)
    draws = flat_draws(model)
    values = likelihood(log_logistic(draws, X), y)
    logs = np.log(values)
    log_cpo = -np.log(np.mean(1 / values, axis=0))
    medians = {name: np.median(v, axis=0)[None] for name, v in draws.items()}
    plug_in = np.log(likelihood(log_logistic(medians, X), y)).sum()

    influence, found = model.case_influence(), model.criteria()
    unsmoothed = values.min(axis=0) > np.exp(log_cpo) / 10
    assert unsmoothed.mean() > 0.9
    assert_allclose(influence["log_cpo"][unsmoothed], log_cpo[unsmoothed], atol=1e-8)
    kl = logs.mean(axis=0) - influence["log_cpo"]
    assert_allclose(influence["kl"], kl, atol=1e-8)
    assert found["lpml"] == pytest.approx(influence["log_cpo"].sum())
    waic = -2 * np.sum(np.log(values.mean(axis=0)) - logs.var(axis=0, ddof=1))
    assert found["waic"] == pytest.approx(waic)
    dic = 2 * plug_in - 4 * logs.mean(axis=0).sum()
    assert found["dic"] == pytest.approx(dic, abs=0.05)


@pytest.mark.parametrize("skew", [0.0, "estimate"])
def test_lpml_against_refits(skew):
    X, y = simulate("mixed", n=40)
    model = BayesianTwoPieceAFT(skew=skew, n_draws=20_000, random_state=0).fit(X, y)
    refitted = np.array(
        [
            BayesianTwoPieceAFT(skew=skew, random_state=row)
            .fit(np.delete(X, row, axis=0), np.delete(y, row))
            .log_predictive(X[[row]], y[[row]])
            .item()
            for row in range(len(X))
        ]
    )
    # Each refit's error is about the sd of its log likelihood over sqrt(ESS).
    error = np.sqrt(model._pointwise().variance / 1000)
    influence = model.case_influence()
    # Without an extreme row the skew can reach ±1, where the full posterior has no
    # draws to reweight. The Pareto shape or the divergence must give such rows away,
    # and even they must be closer than their divergence.
    miss = np.abs(influence["log_cpo"] - refitted)
    reliable = (influence["pareto_k"] < 0.5) & (influence["kl"] < 0.15)
    assert reliable.sum() >= 30
    assert (miss < 4.5 * error + np.where(reliable, 0, influence["kl"])).all()
    found = model.criteria(which=["lpml", "elpd_loo"])[["lpml", "elpd_loo"]]
    tolerance = 4.5 * np.linalg.norm(error) if skew == 0 else 1.0
    assert_allclose(found, refitted.sum(), atol=tolerance)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_leave_one_out_against_arviz_smoothing_every_row():
    X, y = simulate("right", n=60, errors=stats.t(2))
    model = BayesianTwoPieceAFT(family="normal", random_state=0).fit(X, y)
    smoothed = model._pointwise().largest_ratio > 10
    assert 0 < smoothed.sum() < 20
    expected = arviz_stats.loo(model.to_arviz(), pointwise=True, reff=1.0)
    found, k = model.criteria(), model.case_influence()["pareto_k"].to_numpy()
    assert found["elpd_loo"] == pytest.approx(expected.elpd, abs=0.01)
    assert found["elpd_loo_se"] == pytest.approx(expected.se, abs=0.01)
    assert_allclose(k[smoothed], expected.pareto_k[smoothed])
    # The other rows' estimator differs by less than the sampling error of either.
    assert np.mean((k - expected.pareto_k.values) ** 2) < 1 / 189  # draws in the tail


def test_weight_two_is_the_row_twice():
    X, y = simulate("mixed")
    weight = np.random.default_rng(0).integers(0, 3, len(X))
    rows = np.repeat(np.arange(len(X)), weight)
    weighted = symmetric().fit(X, y, sample_weight=weight)
    repeated = symmetric().fit(X[rows], y[rows])
    # On the same draws the two agree exactly.
    object.__setattr__(repeated._fit, "draws", weighted._fit.draws)
    exact = ["lpml", "elpd_loo", "elpd_loo_se", "waic", "dic", "bic"]
    assert_allclose(weighted.criteria()[exact], repeated.criteria()[exact], rtol=1e-6)
    assert_allclose(weighted.case_influence().iloc[rows], repeated.case_influence())
    exported = weighted.to_arviz().log_likelihood["y"]
    assert_allclose(exported, repeated.to_arviz().log_likelihood["y"])
    assert list(exported["row"]) == list(rows)
    elpd = arviz_stats.loo(weighted.to_arviz(), reff=1.0).elpd
    assert weighted.criteria()["elpd_loo"] == pytest.approx(elpd, abs=0.01)


def test_light_rows_are_left_out_entirely():
    X, y = simulate("right")
    weight = np.r_[0, 0.4, np.ones(len(X) - 2)]
    model = symmetric().set_params(weight_type="frequency").fit(X, y, weight)
    values = likelihood(log_logistic(flat_draws(model), X), y)
    expected = np.average(values, weights=values**-weight, axis=0)
    influence = model.case_influence()
    assert_allclose(influence["log_cpo"][:2], np.log(expected)[:2], atol=1e-8)
    assert influence["kl"][0] == 0
    assert np.isnan(influence["pareto_k"][0])


@pytest.mark.parametrize(
    "model",
    [BayesianTwoPieceAFT(family=name) for name in BASELINES]
    + [RMWAFTRegressor(mixing=name) for name in MIXINGS],
    ids=repr,
)
def test_every_family_keeps_the_position_of_an_empty_row(model):
    X, y = simulate("mixed", n=400)
    y[3] = (0, np.inf, 0)
    model.set_params(random_state=0).fit(X, y)
    found, influence = model.criteria(), model.case_influence()
    assert len(influence) == len(X)
    assert list(influence.iloc[3, :2]) == [0, 0]
    assert np.isfinite(influence.drop(3)).all(axis=None)
    # WAIC is leave-one-out up to the third cumulant of each row's log likelihood.
    slack = np.sum(model._pointwise().variance ** 1.5)
    assert_allclose(found[["lpml", "elpd_loo"]], -found["waic"] / 2, atol=slack)
    assert np.isfinite(found).all()
    for kind in ["cox_snell", "martingale", "deviance"]:
        residuals = model.residuals(kind)
        assert residuals[3] == 0
        assert np.isfinite(residuals).all()


def test_criteria_are_on_the_time_scale():
    time = make_two_piece_survival(censoring=0, random_state=0)[1]["time"]
    X = np.ones((len(time), 1))
    on_time = BayesianTwoPieceAFT(random_state=0).fit(X, time).criteria()
    on_logs = BayesianTwoPieceRegressor(random_state=0).fit(X, np.log(time)).criteria()
    jacobian = np.log(time).sum() * np.array([-1, 0, -1, -1, np.nan, 2, 2, 2])
    difference = (on_time - on_logs - jacobian).drop("elpd_loo_se")
    assert_allclose(difference, 0, atol=1e-3)


def test_dic_ignores_the_origin_of_a_column():
    X, y = simulate("right")
    near, far = (symmetric().fit(X + shift, y).criteria()["dic"] for shift in (0, 2000))
    assert far == pytest.approx(near, abs=0.01)


def test_planted_early_events_are_the_most_influential():
    X, y = make_two_piece_survival(family="normal", scale=0.5, random_state=0)
    X[:3], y["time"][:3], y["event"][:3] = 0, [1e-3, 2e-3, 3e-3], True
    for model in BayesianTwoPieceAFT(), symmetric(family="normal"), RMWAFTRegressor():
        influence = model.set_params(random_state=0).fit(X, y).case_influence()
        assert set(influence["kl"].nlargest(3).index) == {0, 1, 2}


@pytest.mark.parametrize("coef_prior", ["flat", 2.5])
def test_skew_bayes_factor_is_the_savage_dickey_ratio(coef_prior):
    X, y = make_two_piece_survival(skew=0.1, random_state=0)
    params = {"coef_prior": coef_prior, "random_state": 0}
    model = BayesianTwoPieceAFT(n_draws=40_000, **params).fit(X, y)
    near = np.abs(model.posterior_["skew"]) < 0.02
    a = 0.5 if coef_prior == "flat" else 2
    ratio = np.log(stats.beta(a, a).pdf(0.5) / 2 / (near.mean() / 0.04))
    error = np.sqrt(4 / near.sum())  # the ESS is at least a quarter of the draws
    assert model.skew_log_bayes_factor() == pytest.approx(ratio, abs=3 * error)
    from_symmetry = symmetric(**params).fit(X, y).skew_log_bayes_factor()
    assert from_symmetry == pytest.approx(model.skew_log_bayes_factor(), abs=0.05)


def test_skew_bayes_factor_when_skew_is_clear():
    X, y = make_two_piece_survival(1000, skew=0.7, random_state=0)
    model = BayesianTwoPieceAFT(store_data=True).fit(X, y)
    assert 20 < model.skew_log_bayes_factor() < np.inf
    restored = pickle.loads(pickle.dumps(model))
    assert restored.skew_log_bayes_factor() == model.skew_log_bayes_factor()
    assert not hasattr(RMWAFTRegressor(), "skew_log_bayes_factor")


def test_skew_bayes_factor_refuses_an_improper_counterpart():
    model = symmetric(skew_parameterization="inverse_scale", scale_prior_power=3.0)
    with pytest.raises(ImproperPosteriorError, match="skewed model"):
        model.fit(*simulate("right")).skew_log_bayes_factor()


def test_which_skips_the_costly_criteria():
    model = symmetric().fit(*simulate("right"))
    assert list(model.criteria(which="log_marginal_likelihood").index) == [
        "log_marginal_likelihood",
        "log_marginal_likelihood_error",
    ]
    assert not model._cache
    with pytest.raises(ValueError, match="which must be one of"):
        model.criteria(which=["aic"])


def test_threads_and_refits_do_not_change_the_result():
    X, y = simulate("mixed", n=5000)
    model = RMWAFTRegressor(n_draws=200, random_state=0)
    model.fit(X[:100], y[:100]).case_influence()
    serial = model.fit(X, y).case_influence()
    threaded = model.set_params(n_jobs=2).fit(X, y).case_influence()
    assert len(serial) == len(X)
    pd.testing.assert_frame_equal(serial, threaded)


def test_export_has_a_limit():
    y = make_target(time=[2, 3, 5, 7, 11], event=[1, 1, 1, 0, 1], resolution=1)
    model = symmetric().fit(np.ones((5, 1)), y, sample_weight=np.full(5, 1e6))
    with pytest.raises(ValueError, match="log_likelihood=False"):
        model.to_arviz()
    posterior = model.to_arviz(log_likelihood=False).posterior
    assert posterior["coef"].dims == ("chain", "draw", "feature")
    assert_allclose(posterior["scale"], model.posterior_["scale"])


@pytest.mark.parametrize(
    "method",
    [
        "summary",
        "point_estimate",
        "centered_intercept",
        "criteria",
        "case_influence",
        "residuals",
        "outliers",
        "to_arviz",
    ],
)
def test_unfitted(method):
    with pytest.raises(NotFittedError):
        getattr(RMWAFTRegressor(), method)()
