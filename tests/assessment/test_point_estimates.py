"""Maximum likelihood against lifelines, and the mode against closed forms."""

import lifelines
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skflexsurv import BayesianTwoPieceAFT, BayesianTwoPieceRegressor, RMWAFTRegressor
from tests.assessment.cases import SCHEMES, flat_draws, simulate

SPECIAL_CASES = {
    "weibull": (RMWAFTRegressor, {"mixing": "none"}, lifelines.WeibullAFTFitter),
    "exponential_mixing": (
        RMWAFTRegressor,
        {"mixing": "exponential"},
        lifelines.LogLogisticAFTFitter,
    ),
    "log_logistic": (
        BayesianTwoPieceAFT,
        {"skew": 0.0},
        lifelines.LogLogisticAFTFitter,
    ),
    "log_normal": (
        BayesianTwoPieceAFT,
        {"family": "normal", "skew": 0.0},
        lifelines.LogNormalAFTFitter,
    ),
}


def fit_lifelines(fitter, scheme, X, y, weight):
    frame = pd.DataFrame(X, columns=["x0", "x1"]).assign(weight=weight)
    options = {"weights_col": "weight", "fit_options": {"ftol": 1e-14}}
    if scheme in ("entry", "mixed"):
        frame["entry"], options["entry_col"] = y["entry"], "entry"
    event = y["lower"] == y["upper"]
    if scheme in ("right", "entry"):
        frame = frame.assign(time=y["lower"], event=event)
        return fitter.fit(frame, "time", "event", **options)
    if scheme == "left":
        frame = frame.assign(time=y["upper"], event=event)
        return fitter.fit_left_censoring(frame, "time", "event", **options)
    # lifelines' log-normal gradient is NaN at an open bound.
    frame = frame.assign(lower=y["lower"].clip(1e-9), upper=y["upper"].clip(max=1e9))
    return fitter.fit_interval_censoring(frame, "lower", "upper", **options)


@pytest.mark.filterwarnings("ignore:::lifelines")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("case", SPECIAL_CASES)
def test_maximum_likelihood_equals_lifelines(case, scheme, weighted):
    estimator, params, fitter = SPECIAL_CASES[case]
    X, y = simulate(scheme)
    weight = 1 + weighted * (np.arange(len(X)) % 3)
    model = estimator(**params, random_state=0).fit(X, y, sample_weight=weight)
    peer = fit_lifelines(fitter(), scheme, X, y, weight)

    found = model.point_estimate("mle")
    location = peer.params_[peer._primary_parameter_name][["Intercept", "x0", "x1"]]
    assert_allclose(found[:3], location, atol=2e-4)
    log_scale = -np.log(found["shape"]) if "shape" in found else np.log(found["scale"])
    sign = 1 if case == "log_normal" else -1
    ancillary = peer.params_[peer._ancillary_parameter_name].item()
    assert sign * log_scale == pytest.approx(ancillary, abs=2e-4)
    bic = 4 * np.log(weight.sum()) - 2 * peer.log_likelihood_
    assert model.criteria(which="bic").item() == pytest.approx(bic, abs=1e-4)


@pytest.mark.parametrize("scheme", ["right", "mixed"])
def test_exponential_mixing_is_the_symmetric_logistic_model(scheme):
    X, y = simulate(scheme)
    mixture = RMWAFTRegressor(mixing="exponential", random_state=0).fit(X, y)
    logistic = BayesianTwoPieceAFT(skew=0.0, random_state=1).fit(X, y)
    first, second = flat_draws(mixture), flat_draws(logistic)
    levels = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    for ours, theirs in [
        (first["intercept"], second["intercept"]),
        (1 / first["shape"], second["scale"]),
        *zip(first["coef"].T, second["coef"].T, strict=True),
    ]:
        share = np.mean(ours[:, None] < np.quantile(theirs, levels), axis=0)
        assert np.all(abs(share - levels) < 4.5 * np.sqrt(levels * (1 - levels) / 500))
    # The priors differ by a factor that is all but constant.
    shape = mixture.shape_
    constant = np.log(shape * stats.gamma(0.01, scale=100).pdf(shape))
    difference = mixture.criteria() - logistic.criteria()
    assert difference["log_marginal_likelihood"] == pytest.approx(constant, abs=0.1)
    assert abs(difference["lpml"]) < 0.5


@pytest.mark.parametrize(("kind", "power"), [("mle", 3), ("map", 1), ("map", 3)])
def test_normal_errors_give_least_squares(kind, power):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    model = BayesianTwoPieceRegressor(
        family="normal", skew=0.0, scale_prior_power=power, random_state=0
    ).fit(X, y)
    coef, squares = np.linalg.lstsq(np.c_[np.ones(30), X], y)[:2]
    scale = np.sqrt(squares / (30 + (kind == "map") * (power - 1)))
    assert_allclose(model.point_estimate(kind), np.r_[coef, scale], atol=2e-4)


def test_a_maximum_on_a_boundary_is_the_limit():
    levels = (np.arange(100) + 0.5) / 100
    X = np.ones((100, 1))
    half_normal = stats.halfnorm.ppf(levels)
    model = BayesianTwoPieceRegressor(family="normal", random_state=0)
    model.fit(X, half_normal)
    assert model.point_estimate("mle")["skew"] == -1
    assert model.point_estimate("mle")["intercept"] == pytest.approx(
        half_normal.min(), abs=1e-3
    )
    assert -1 < model.point_estimate("map")["skew"] < -0.8

    # Uniform times have a lighter right tail than any mixture.
    weibull = RMWAFTRegressor(mixing="none", random_state=0).fit(X, levels)
    limit = weibull.point_estimate("mle")
    for mixing, theta in [("gamma", np.inf), ("lognormal", 0)]:
        model = RMWAFTRegressor(mixing=mixing, random_state=0).fit(X, levels)
        found = model.point_estimate("mle")
        assert found["theta"] == theta
        assert_allclose(found[limit.index], limit, atol=2e-3)


@pytest.mark.parametrize("estimator", [BayesianTwoPieceAFT, RMWAFTRegressor])
def test_an_unbounded_likelihood_has_no_maximum(estimator):
    rng = np.random.default_rng(0)
    model = estimator(coef_prior=0.5, random_state=0)
    found = model.fit(rng.normal(size=(20, 40)), rng.exponential(size=20)).criteria()
    assert list(found.index[found.isna()]) == ["bic"]
    assert np.isfinite(model.point_estimate("map")).all()
    with pytest.raises(ValueError, match="no maximum-likelihood estimate"):
        model.point_estimate("mle")


def test_the_pareto_limit_is_a_maximum():
    times = stats.pareto(3).ppf((np.arange(40) + 0.5) / 40)
    model = RMWAFTRegressor(random_state=0).fit(np.ones((40, 1)), times)
    assert model.point_estimate("mle")["shape"] > 1000
    height = stats.pareto(*stats.pareto.fit(times, floc=0)).logpdf(times).sum()
    bic = model.criteria(which="bic").item()
    assert bic == pytest.approx(3 * np.log(40) - 2 * height, abs=0.1)
