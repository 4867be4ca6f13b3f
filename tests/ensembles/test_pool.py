"""Pools of fitted models, against brute force and ArviZ."""

import pickle

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    RMWAFTRegressor,
    pool,
    summary,
)
from skflexsurv.metrics import concordance_ipcw_score
from skflexsurv.plotting import KaplanMeierDisplay
from tests.estimators.cases import fit, right_censored

X, Y = right_censored()


@pytest.fixture(scope="module")
def models():
    return {
        "first": fit(BayesianTwoPieceAFT, X, Y, location_features=[0], skew=0.0),
        "second": fit(
            BayesianTwoPieceAFT, X, Y, location_features=[1], family="normal"
        ),
        "neither": fit(RMWAFTRegressor, X, Y, location_features=[], mixing="none"),
    }


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # ArviZ's use of pandas
def test_stacking_weights_equal_arvizs(models):
    table = arviz_stats.compare({k: m.to_arviz() for k, m in models.items()})
    weights = pool(models).weights_
    assert 0.1 < weights["first"] < 0.9
    assert_allclose(weights, table["weight"][weights.index], atol=0.01)


def test_curves_and_bands_are_those_of_the_members_draws(models):
    pooled, times = pool(models, {"neither": 0, "second": 1, "first": 1}), [3, 9, 30]
    members = [models["first"], models["second"]]
    draws = np.dstack(
        [m.predict_survival_function(X[:4]).draws("survival", times) for m in members]
    )
    curves = pooled.predict_survival_function(X[:4])
    assert_allclose(curves(times), draws.mean(axis=-1), atol=0.002)
    assert_allclose(
        curves.interval(times), np.quantile(draws, [0.025, 0.975], axis=-1), atol=0.01
    )
    hazard = pooled.predict_cumulative_hazard_function(X[:4], return_array=True)
    assert_allclose(np.exp(-hazard), curves(pooled.unique_times_))
    median = pooled.predict_median(X[:4])
    assert_allclose(np.diag(curves(median)), 0.5, atol=0.002)
    assert_allclose(pooled.predict(X[:4]), -np.log(median))
    expected = logsumexp([m.log_predictive(X, Y) for m in members], axis=0, b=0.5)
    assert_allclose(pooled.log_predictive(X, Y), expected, atol=0.01)
    for score in (type(pooled).score, concordance_ipcw_score):
        assert score(pooled, X, Y) > max(m.score(X, Y) for m in members)
    chart, _ = KaplanMeierDisplay.from_estimator(
        pooled, X[:4], Y[:4], ax=Figure().subplots()
    ).groups[""]
    assert_allclose(chart.values[0], curves(chart.x).mean(axis=0), atol=0.002)


def test_evidence(models):
    families = [fit(BayesianTwoPieceAFT, X, Y, family=f) for f in ("normal", "laplace")]
    evidence = [m.criteria(which="log_marginal_likelihood").iloc[0] for m in families]
    assert_allclose(pool(families, "evidence").weights_, softmax(evidence))
    assert list(pool(families).summary().index) == ["x0", "x1"]
    with pytest.raises(
        ValueError, match=r"cannot be weighed by its evidence.*stacking"
    ):
        pool(models, "evidence")


def test_imputations_pool_their_draws():
    rng, frame = (
        np.random.default_rng(0),
        pd.DataFrame(X, np.arange(120) + 5, ["a", "b"]),
    )
    model = make_pipeline(
        StandardScaler(), BayesianTwoPieceAFT(n_draws=400, random_state=0)
    )
    fits = [clone(model).fit(frame + rng.normal(size=X.shape), Y) for _ in range(3)]
    pooled = pool(pickle.loads(pickle.dumps(fits)), "equal")
    table = summary(pooled, interval="equal_tailed")
    assert list(table.index) == ["intercept", "a", "b", "scale", "skew"]
    draws = np.hstack([one[-1].posterior_["coef"][..., 1].ravel() for one in fits])
    expected = [*np.quantile(draws, [0.5, 0.025, 0.975]), draws.mean(), draws.std()]
    assert_allclose(
        table.loc["b", ["median", "lower", "upper", "mean", "sd"]], expected, rtol=2e-3
    )
    assert table.loc["b", "time_ratio"] == pytest.approx(np.exp(expected[0]))
    assert pooled.predict_survival_function(frame[:2]).to_frame(9).index.tolist() == [
        5,
        6,
    ]


def test_a_pool_keeps_its_own_copies():
    model = fit(BayesianTwoPieceAFT, X, Y, n_draws=200)
    pooled, expected = pool([model]), model.predict(X)
    model.fit(-X, Y)
    assert_allclose(pooled.predict(X), expected)


def test_refusals(models):
    first = models["first"]
    with pytest.raises(ValueError, match="different targets"):
        pool([first, fit(BayesianTwoPieceAFT, X, Y[::-1], n_draws=100)])
    with pytest.raises(ValueError, match="different weights"):
        pool([first, fit(BayesianTwoPieceAFT, X, Y, np.full(120, 2), n_draws=100)])
    with pytest.raises(ValueError, match="attach_data"):
        pool([first, pickle.loads(pickle.dumps(first))])
    with pytest.raises(TypeError, match="got BayesianTwoPieceRegressor"):
        pool([first, BayesianTwoPieceRegressor()])
    with pytest.raises(NotFittedError):
        pool([first, clone(first)])
    with pytest.raises(ValueError, match="one or more models"):
        pool([])
    for weights in (
        "best",
        [1, 2],
        [1, -1, 1],
        [0, 0, 0],
        [1, np.nan, 1],
        {"first": 1},
    ):
        with pytest.raises(ValueError, match="a number for each of the models"):
            pool(models, weights)
    with pytest.raises(ValueError, match="do not have the same coefficients"):
        pool(models, "equal").summary()
