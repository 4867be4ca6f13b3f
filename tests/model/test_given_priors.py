"""The priors that users give: their posteriors against quadrature, and bad ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    RMWAFTRegressor,
    compare,
    make_target,
)
from tests.estimators.cases import (
    LEVEL_ERROR,
    assert_same_distribution,
    assert_same_draws,
    assert_same_posterior,
    fit,
    right_censored,
)

X, Y = right_censored()
FRAME = pd.DataFrame(X, columns=["age", "dose"]).assign(
    site=pd.Categorical(np.resize(list("abc"), len(X)))
)
NORMAL = stats.norm(0, 0.1)


def assert_matches_grid(model, grids, log_density):
    """Compare the medians and the evidence with a product of even grids."""
    density = np.exp(log_density)
    volume = np.prod([grid[1] - grid[0] for grid in grids.values()])
    evidence = model.criteria(which="log_marginal_likelihood").iloc[0]
    assert evidence == pytest.approx(np.log(density.sum() * volume), abs=0.1)
    for axis, (name, grid) in enumerate(grids.items()):
        margin = np.moveaxis(density, axis, 0).reshape(len(grid), -1).sum(axis=1)
        levels = (margin.cumsum() - margin / 2) / margin.sum()
        level = np.interp(np.median(model.posterior_[name]), grid, levels)
        assert level == pytest.approx(0.5, abs=4.5 * LEVEL_ERROR), name


def midpoints(low, high, n):
    return low + (high - low) * (np.arange(n) + 0.5) / n


@pytest.mark.parametrize(
    ("prior", "low", "high"),
    [
        (stats.norm(0, 0.3), -2, 2),
        (stats.cauchy(0, 0.1), -3, 4),
        (stats.uniform(-0.5, 0.7), -0.5, 0.2),
        (stats.expon(1, 0.5), 1, 4),
        (stats.weibull_max(2, 0.1), -3, 0.1),
    ],
    ids=lambda value: getattr(getattr(value, "dist", None), "name", ""),
)
def test_any_prior_on_a_coefficient_against_a_grid(prior, low, high):
    x = np.tile([1.0, 2.0], 6)
    y = 0.5 * x + np.random.default_rng(0).normal(0, 0.7, 12)
    priors = {
        "intercept": stats.halfnorm(-0.5),
        "coef": prior,
        "scale": stats.uniform(0.2, 1.3),
    }
    model = fit(
        BayesianTwoPieceRegressor, x[:, None], y, family="normal", skew=0, priors=priors
    )
    grids = {
        "intercept": midpoints(-0.5, 3, 100),
        "coef": midpoints(low, high, 200),
        "scale": midpoints(0.2, 1.5, 40),
    }
    a, b, scale = np.ix_(*grids.values())
    log_density = sum(
        stats.norm.logpdf(v, a + b * u, scale) for u, v in zip(x, y, strict=True)
    )
    for name, values in zip(grids, (a, b, scale), strict=True):
        log_density += priors[name].logpdf(values)
    assert_matches_grid(model, grids, log_density)
    assert model.propriety_.prior == "given"


def test_a_test_without_failures_against_a_grid():
    times = np.repeat([500.0, 1500.0], 6)
    y = make_target(time=times, event=np.zeros(12))
    priors = {"intercept": stats.norm(8, 1), "shape": stats.norm(2, 0.5)}
    with pytest.raises(ValueError, match="priors= for 'intercept' and 'shape'"):
        fit(RMWAFTRegressor, None, y, mixing="none")
    model = fit(RMWAFTRegressor, None, y, mixing="none", priors=priors)
    with pytest.raises(ValueError, match="no events"):
        model.point_estimate("mle")
    grids = {"intercept": midpoints(5, 14, 300), "shape": midpoints(0, 5, 200)}
    a, shape = np.ix_(*grids.values())
    log_density = priors["intercept"].logpdf(a) + priors["shape"].logpdf(shape)
    log_density -= sum((time / np.exp(a)) ** shape for time in times)
    assert_matches_grid(model, grids, log_density)


@pytest.mark.parametrize("parameterization", ["epsilon", "inverse_scale"])
def test_tight_priors_hold_the_reported_parameters(parameterization):
    centres = {"scale": 0.5, "skew": 0.6, "df": 7}
    priors = {name: stats.norm(value, 1e-3) for name, value in centres.items()}
    params = {"family": "student_t", "skew_parameterization": parameterization}
    model = fit(BayesianTwoPieceAFT, X, Y, priors=priors, **params)
    assert_allclose(
        model.point_estimate()[list(centres)], [*centres.values()], atol=1e-3
    )


def test_a_prior_equal_to_the_default_changes_nothing():
    params = {"mixing": "none", "cure": True}
    priors = {"cure_intercept": stats.logistic(), "shape": stats.gamma(4, scale=0.5)}
    given = fit(RMWAFTRegressor, X, Y, priors=priors, **params)
    default = fit(RMWAFTRegressor, X, Y, shape_prior=(4, 2), **params)
    assert_same_posterior(given, default)
    table = compare({"given": given, "default": default})
    assert_allclose(table["log_bayes_factor"], 0, atol=0.1)


def test_a_prior_on_theta_lifts_its_bound():
    priors = {"theta": stats.lognorm(0.01, scale=0.2)}
    model = fit(RMWAFTRegressor, X, Y, shape=2, priors=priors)
    assert model.theta_ == pytest.approx(0.2, rel=0.02)
    assert "cv" not in model.posterior_  # which is infinite


def test_columns_may_be_named_in_any_way():
    first, *others = (
        fit(RMWAFTRegressor, FRAME[["age", "site"]], Y, priors={"coef": value})
        for value in (
            NORMAL,
            [NORMAL] * 3,
            {"age": NORMAL, "site": NORMAL},
            {0: NORMAL, "site=b": NORMAL, "site=c": NORMAL},
        )
    )
    for other in others:
        assert_same_draws(first, other)


def test_a_given_prior_determines_a_category_without_events():
    frame = FRAME.assign(withdrew=~Y["event"])
    model = fit(RMWAFTRegressor, frame, Y, priors={"coef": {"withdrew": NORMAL}})
    assert model.propriety_.prior == "flat"
    assert 0 < model.coef_[-1] < 0.6


def test_a_heavy_tail_that_no_event_cuts_is_sampled_whole():
    """Far out the likelihood is flat, so the posterior is the prior there."""
    frame, prior = FRAME.assign(withdrew=~Y["event"]), stats.cauchy(0, 2.5)
    params = {"mixing": "none", "priors": {"coef": {"withdrew": prior}}}
    coef = fit(RMWAFTRegressor, frame, Y, n_draws=8000, **params).posterior_["coef"]
    tail = coef[..., -1][coef[..., -1] > 10]
    for level in (0.5, 0.1):
        share = np.mean(tail > prior.isf(level * prior.sf(10)))
        assert abs(share - level) < 4.5 * np.sqrt(level * (1 - level) / (len(tail) / 4))


@pytest.mark.parametrize(
    "priors",
    [
        {"coef": stats.norm(0, 1e-3)},
        {"coef": stats.uniform(-1e-3, 2e-3)},
        {"coef": stats.norm(0, 1e-3), "intercept": stats.uniform(-30, 1e-3)},
    ],
)
def test_a_prior_that_fights_the_data_is_still_honoured(priors):
    time = np.exp(10 * X[:, 0] + 0.01 * X[:, 1])
    model = fit(RMWAFTRegressor, X[:, :1], time, mixing="none", priors=priors)
    fixed = {"intercept": priors["intercept"]} if "intercept" in priors else None
    alone = fit(RMWAFTRegressor, None, time, mixing="none", priors=fixed)
    assert_same_distribution(*(m.posterior_["shape"].ravel() for m in (model, alone)))


def test_data_overrule_a_sharp_heavy_prior_however_far_away():
    rng, arm = np.random.default_rng(0), np.arange(10) % 2
    time = np.exp(-90 * arm) * rng.exponential(size=10)
    priors = {
        "intercept": stats.t(2, 0, 0.3),
        "coef": stats.cauchy(0, 0.1),
        "shape": stats.lognorm(0.5),
    }
    model = RMWAFTRegressor(mixing="none", priors=priors, random_state=0)
    # At the prior's peak the scale is 50, which is a mode with no mass.
    assert model.fit(arm[:, None], time).coef_[0] == pytest.approx(-90, abs=3)


def test_an_intercepts_prior_reaches_redundant_columns():
    """With full one-hot coding only the priors tell the intercept from the levels."""
    coded = pd.get_dummies(FRAME["site"])
    model = fit(RMWAFTRegressor, coded, Y, coef_prior=2.5, priors={"intercept": NORMAL})
    assert model.posterior_["intercept"].std() == pytest.approx(0.1, rel=0.2)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"scale_features": True}, "'scale_features' parameter"),
        ({"cure": 1}, "'cure' parameter"),
        ({"priors": {"shape": stats.poisson(2)}}, "'shape' is discrete"),
        ({"priors": {"shape": stats.norm(0, 1)}}, "50% of its mass outside"),
        ({"priors": {"shape": stats.norm}}, "frozen continuous"),
        ({"priors": {"shape": 2.0}}, "frozen continuous"),
        ({"priors": {"shape": stats.gamma(-1)}}, "invalid arguments"),
        ({"priors": {"coef": stats.norm([0, 1])}}, "arrays"),
        ({"priors": {"scale": NORMAL}}, "names 'scale'.*'shape', 'theta'"),
        ({"priors": {"cv": NORMAL}}, "follows from shape and theta"),
        ({"priors": {"group_sd": stats.halfnorm()}}, "does not estimate"),
        ({"priors": {"shape": stats.gamma(2)}, "shape": 1}, "does not estimate"),
        ({"priors": {"shape": stats.gamma(2)}, "shape_prior": (1, 1)}, "twice"),
        ({"priors": {"coef": {"age": NORMAL, 0: NORMAL}}}, "'age' twice"),
        ({"priors": {"coef": {"weight": NORMAL}}}, "'weight', which is no column"),
        ({"priors": {"coef": [NORMAL]}}, "1 entries, for 4"),
        ({"priors": {"cure_coef": {"age": NORMAL}}, "cure": [1]}, "cure leaves out"),
    ],
)
def test_a_bad_prior_or_selection_is_refused_by_name(params, message):
    with pytest.raises(ValueError, match=message):
        fit(RMWAFTRegressor, FRAME, Y, **params)
