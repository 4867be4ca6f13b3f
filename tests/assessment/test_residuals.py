"""Residuals against their definitions and their distribution under the model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

from skflexsurv import BayesianTwoPieceAFT, BayesianTwoPieceRegressor
from tests.assessment.cases import SCHEMES, flat_draws, log_logistic, simulate


def deviance(lower, upper):
    """Return twice the log likelihood gained by rescaling one row's hazard."""

    def loss(log_rate):
        law = stats.expon(scale=np.exp(-log_rate))
        if lower == upper:
            return -law.logpdf(lower)
        return -law.logsf(lower) - law.logcdf(upper - lower)

    return 2 * (loss(0) - optimize.minimize_scalar(loss, bounds=(-20, 20)).fun)


def test_definitions():
    X, y = simulate("mixed", n=40)
    model = BayesianTwoPieceAFT(skew=0.0, random_state=0).fit(X, y)
    law = log_logistic(flat_draws(model), X)
    with np.errstate(divide="ignore"):
        lower, upper = (
            -np.log(np.mean(law.sf(y[field]) / law.sf(y["entry"]), axis=0))
            for field in ("lower", "upper")
        )
    expected = np.array(
        [
            a if a == b else stats.expon.expect(lb=a, ub=b, conditional=True)
            for a, b in zip(lower, upper, strict=True)
        ]
    )
    assert_allclose(model.residuals(), np.where(np.isinf(upper), lower, expected))
    assert_allclose(model.residuals("martingale"), 1 - expected, atol=1e-7)
    size = np.sqrt(list(map(deviance, lower, upper)))
    assert_allclose(
        model.residuals("deviance"), np.sign(1 - expected) * size, atol=1e-4
    )
    drawn = -stats.norm.logsf(model.residuals("quantile"))
    assert np.all((drawn > lower - 1e-9) & (drawn < upper + 1e-9))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_quantile_residuals_are_normal_under_the_model(scheme):
    model = BayesianTwoPieceAFT(n_draws=500, random_state=0)
    model.fit(*simulate(scheme, n=2000))
    assert stats.kstest(model.residuals("quantile"), "norm").pvalue > 0.001
    assert abs(model.residuals("martingale").mean()) < 4.5 / np.sqrt(2000)


def test_quantile_residuals_expose_the_wrong_family():
    model = BayesianTwoPieceAFT(family="normal", n_draws=500, random_state=0)
    model.fit(*simulate("right", n=2000, errors=stats.t(2)))
    assert stats.kstest(model.residuals("quantile"), "norm").pvalue < 1e-6


def test_far_tails_on_both_sides():
    y = np.r_[-30, 30, np.random.default_rng(0).normal(size=2000)]
    weight = np.r_[0, 0, np.ones(2000)]
    model = BayesianTwoPieceRegressor(family="normal", skew=0.0, random_state=0)
    model.fit(np.ones((len(y), 1)), y, sample_weight=weight)
    draws = flat_draws(model)
    z = (y[:2, None] - draws["intercept"]) / draws["scale"]
    expected = stats.norm.isf(stats.norm.sf(np.abs(z)).mean(axis=1))
    assert_allclose(model.residuals("quantile")[:2], expected * [-1, 1])


def test_randomness_is_under_control():
    model = BayesianTwoPieceAFT().fit(*simulate("interval"))
    assert_array_equal(model.residuals("quantile"), model.residuals("quantile"))
    first, second = (model.residuals("quantile", random_state=seed) for seed in (0, 1))
    assert np.all(first != second)
    with pytest.raises(ValueError, match="kind must be one of"):
        model.residuals("schoenfeld")
