"""The parameter table and the re-centred intercept."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from skflexsurv import BayesianTwoPieceAFT, BayesianTwoPieceRegressor, RMWAFTRegressor
from tests.assessment.cases import flat_draws, simulate


def test_intervals_and_ratios():
    model = RMWAFTRegressor(random_state=0).fit(*simulate("right"))
    draws = flat_draws(model)
    equal = model.summary(level=0.9, interval="equal_tailed")
    shortest = model.summary(level=0.9)
    assert list(equal.index) == ["intercept", "x0", "x1", "shape", "theta", "cv"]
    theta = draws["theta"]
    expected = np.quantile(theta, [0.5, 0.05, 0.95])
    assert_allclose(list(equal.loc["theta", ["median", "lower", "upper"]]), expected)
    lower, upper = shortest.loc["theta", ["lower", "upper"]]
    assert np.mean((theta >= lower) & (theta <= upper)) == pytest.approx(0.9, abs=0.003)
    assert upper - lower < expected[2] - expected[1]

    assert_allclose(equal["sd"][1:3], draws["coef"].std(axis=0, ddof=1))
    assert_allclose(equal["time_ratio"][1:3], np.exp(model.coef_))
    assert_allclose(equal["time_ratio_upper"][1:3], np.exp(equal["upper"][1:3]))
    hazard_ratio = np.exp(-draws["shape"][:, None] * draws["coef"])
    assert_allclose(
        equal[["hazard_ratio", "hazard_ratio_lower", "hazard_ratio_upper"]][1:3].T,
        np.quantile(hazard_ratio, [0.5, 0.05, 0.95], axis=0),
        rtol=1e-5,
    )
    assert equal["time_ratio"].count() == 2
    assert (equal["ess_bulk"] >= 1000).all()
    assert (equal["r_hat"] < 1.01).all()
    assert_allclose(model.point_estimate("median"), equal["median"])


@pytest.mark.parametrize(
    ("model", "missing"),
    [
        (BayesianTwoPieceAFT(), []),
        (BayesianTwoPieceAFT(family="student_t"), ["df"]),
        (BayesianTwoPieceAFT(skew_parameterization="inverse_scale"), ["skew"]),
        (RMWAFTRegressor(), ["theta", "cv"]),
        (RMWAFTRegressor(shape=1.0), ["theta"]),
        (RMWAFTRegressor(mixing="lognormal"), ["cv"]),
    ],
)
def test_moments_that_do_not_exist(model, missing):
    table = model.set_params(random_state=0).fit(*simulate("right")).summary()
    for column in ("mean", "sd"):
        assert list(table.index[table[column].isna()]) == missing


def test_aliased_columns_and_clashing_names():
    X, y = simulate("right")
    frame = pd.DataFrame({"scale": X[:, 0], "twice": 2 * X[:, 0], "dose": X[:, 1]})
    table = BayesianTwoPieceRegressor(random_state=0).fit(frame, y["lower"]).summary()
    assert list(table.index[1:5]) == ["coef[scale]", "twice", "dose", "scale"]
    assert list(table.index[table["aliased"]]) == ["twice"]
    assert table.loc["twice", "median"] == 0
    assert list(table.index[table["ess_bulk"].isna()]) == ["twice"]
    assert "time_ratio" not in table


@pytest.mark.parametrize("parameterization", ["epsilon", "inverse_scale"])
def test_centered_intercept_of_the_two_piece_normal(parameterization):
    model = BayesianTwoPieceAFT(
        family="normal", skew_parameterization=parameterization, random_state=0
    ).fit(*simulate("right"))
    mode, scale, skew = (model.posterior_[k] for k in ("intercept", "scale", "skew"))
    a, b = (1 - skew, 1 + skew) if parameterization == "epsilon" else (skew, 1 / skew)
    mean = mode + scale * (a - b) * np.sqrt(2 / np.pi)
    assert_allclose(model.centered_intercept("mean"), mean)
    for at, level in [("median", 0.5), (0.1, 0.1), (0.9, 0.9)]:
        z = (model.centered_intercept(at) - mode) / scale
        left, right = b * stats.norm.cdf(z / b), a * stats.norm.sf(z / a)
        assert_allclose(np.where(z < 0, 2 * left, a + b - 2 * right) / (a + b), level)


def test_centered_intercept_under_gamma_mixing():
    model = RMWAFTRegressor(random_state=0).fit(*simulate("right"))
    start, shape, theta = (model.posterior_[k] for k in ("intercept", "shape", "theta"))
    mean = np.log(theta) - special.digamma(theta) - np.euler_gamma
    assert_allclose(model.centered_intercept("mean"), start + mean / shape, atol=1e-6)
    median = np.log(stats.lomax(theta, scale=theta).median())
    assert_allclose(model.centered_intercept("median"), start + median / shape)


@pytest.mark.parametrize(
    ("method", "argument", "value"),
    [
        ("summary", "level", 95),
        ("summary", "interval", "hdi"),
        ("point_estimate", "kind", "mean"),
        ("centered_intercept", "at", "mode"),
        ("centered_intercept", "at", 1.0),
    ],
)
def test_bad_arguments_are_named(method, argument, value):
    model = BayesianTwoPieceAFT(random_state=0).fit(*simulate("right"))
    with pytest.raises(ValueError, match=f"{argument} must be"):
        getattr(model, method)(**{argument: value})


@pytest.mark.parametrize("n_draws", [10, 39, 49])
def test_the_table_is_labelled_and_complete_with_few_draws(n_draws):
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = BayesianTwoPieceAFT(n_draws=n_draws, random_state=0)
    table = model.fit(X[:, :1], np.exp(X[:, 1])).summary(level=0.9)
    assert table.columns.name == "90% HPD"
    assert model.summary(interval="equal_tailed").columns.name == "95% equal-tailed"
    assert np.isfinite(table[["ess_bulk", "ess_tail", "r_hat"]]).all(axis=None)
    assert table.loc["x0", "p_positive"] == np.mean(model.posterior_["coef"] > 0)
