"""The estimator that fits and pools candidates, and what it shares with the others."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from sksurv.datasets import load_veterans_lung_cancer

from skflexsurv import (
    BayesianTwoPieceAFT,
    CompetingRisksAFT,
    RankSplines,
    RMWAFTRegressor,
    StackedAFT,
    make_target,
    pool,
)
from skflexsurv._ensembles.weights import stacking_weights
from skflexsurv.metrics import log_score
from tests.estimators.cases import assert_predicts, right_censored, simulate
from tests.estimators.test_scikit_learn import MONTE_CARLO

X, Y = right_censored()
FAST = {"n_draws": 100, "random_state": 0}
NORMAL = BayesianTwoPieceAFT(family="normal", skew=0.0, coef_prior="proper", **FAST)
WEIBULL = RMWAFTRegressor(mixing="none", **FAST)


@parametrize_with_checks(
    [
        StackedAFT([clone(NORMAL).set_params(random_state=None)]),
        CompetingRisksAFT(NORMAL),
        RankSplines(),
    ],
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{kind}_data": MONTE_CARLO
        for kind in ("dense", "sparse")
        if not isinstance(estimator, RankSplines)
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "truth", ["splines", "scale_effects", "cure", "cure_effects", "weibull"]
)
def test_the_true_kind_of_model_carries_the_most_weight(truth):
    rng = np.random.default_rng(0)
    x, error, chance = (
        rng.normal(size=600),
        rng.logistic(size=600),
        rng.logistic(size=600),
    )
    log_time = {
        "splines": x**2 + 0.3 * rng.normal(size=600),
        "scale_effects": x + 0.3 * np.exp(0.7 * x) * error,
        "cure": np.where(chance > 0, np.inf, x + 0.3 * error),
        "cure_effects": np.where(chance > 2 * x, np.inf, 0.3 * error),
        "weibull": x + np.log(rng.weibull(2, 600)),
    }[truth]
    y = make_target(time=np.exp(log_time.clip(max=5)), event=log_time < 5)
    weights = StackedAFT(n_draws=200, random_state=0).fit(x[:, None], y).weights_
    assert weights.idxmax() == truth


def test_raw_frames_and_a_pickle_without_rows():
    frame, y = load_veterans_lung_cancer()
    frame["noise"] = np.random.default_rng(0).normal(size=len(y))
    model = StackedAFT(**FAST).fit(frame, y)
    members = model.estimators_.values()
    expected = [member.predict_survival_function(frame[:3])(90) for member in members]
    curves = model.predict_survival_function(frame[:3])
    assert_allclose(curves(90), model.weights_ @ np.array(expected), atol=0.002)
    stored = pickle.dumps(model)
    assert b"skflexsurv._" not in stored
    assert sum(value.tobytes() in stored for value in frame["noise"].to_numpy()) <= 2
    assert_array_equal(
        pickle.loads(stored).predict(frame[:3]), model.predict(frame[:3])
    )


@pytest.mark.parametrize("convert", [sparse.csr_array, pl.DataFrame, lambda _: None])
def test_any_table_and_any_censoring(convert):
    X, time, event = simulate()
    lower = np.floor(time)
    y = make_target(
        lower=lower, upper=np.where(event, lower + 1, np.inf), entry=lower // 4
    )
    model = StackedAFT(**FAST).fit(convert(X), y, np.arange(120) % 3)
    assert_predicts(model, convert(X[:4]), y[:4])


def test_given_candidates_are_stacked_as_by_pool():
    counts, models = np.arange(120) % 3, {"normal": NORMAL, "weibull": WEIBULL}
    expected = pool({k: clone(m).fit(X, Y, counts) for k, m in models.items()}).weights_
    for given in (models, list(models.items())):
        pd.testing.assert_series_equal(
            StackedAFT(given).fit(X, Y, counts).weights_, expected
        )
    pipeline = make_pipeline(StandardScaler(), StackedAFT(models))
    assert np.isfinite(cross_val_score(pipeline, X, Y, scoring=log_score, cv=2)).all()


def test_counts_and_the_prior_in_stacking():
    log_density = np.array([[0, -np.inf], [-np.inf, 0]])  # each row has its own model
    assert_allclose(
        stacking_weights(log_density, np.array([3.0, 1])), [0.75, 0.25], 1e-6
    )
    assert_allclose(
        stacking_weights(log_density, np.array([3.0, 1]), 1), [2 / 3, 1 / 3], 1e-6
    )


def test_a_candidate_that_fails_is_left_out_with_a_warning():
    broken = clone(NORMAL).set_params(scale_features=[9])
    with pytest.warns(FitFailedWarning, match="'broken' is left out.*position 9"):
        model = StackedAFT({"broken": broken, "sound": NORMAL}).fit(X, Y)
    assert model.weights_.to_dict() == {"sound": 1}
    with pytest.raises(ValueError, match="position 9"):
        StackedAFT([broken]).fit(X, Y)
    with pytest.raises(ValueError, match="CompetingRisksAFT"):
        StackedAFT().fit(X, make_target(time=Y["time"], cause=np.arange(120) % 3))


def test_splines_are_in_normal_scores():
    scores = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    frame = pd.DataFrame({"a": np.exp(scores), "b": pd.Categorical(scores > 0)})
    splines = RankSplines(1).fit(frame)
    clipped = scores.clip(-2.5, 2.5)
    expected = np.column_stack([clipped, scores > 0, clipped.clip(0)])
    assert_allclose(splines.transform(frame), expected, atol=0.01)
    assert list(splines.get_feature_names_out()) == ["a", "b=True", "a_knot1"]


def test_unreliable_leave_one_out_estimates_do_not_set_the_weights():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 100)) + rng.normal(size=(40, 1))
    time = np.sort(np.exp(X.mean(axis=1)))
    X = X[np.argsort(X.mean(axis=1))]
    models = [NORMAL, clone(NORMAL).set_params(location_features=[0, 1, 2])]
    model = StackedAFT(models).fit(X, time)
    density = np.empty((40, 2))
    for train, test in PredefinedSplit(np.arange(40) % 5).split():
        for k, one in enumerate(models):
            fold = clone(one).fit(X[train], time[train])
            density[test, k] = np.exp(fold.log_predictive(X[test], time[test]))
    shares = np.linspace(0, 1, 1001)
    best = shares[np.log(density @ [shares, 1 - shares]).sum(axis=0).argmax()]
    assert model.weights_[0] == pytest.approx(best, abs=0.001)
    with pytest.warns(UserWarning, match="of the 40 rows are unreliable") as caught:
        pool(model.estimators_)
    assert caught[0].filename == __file__
