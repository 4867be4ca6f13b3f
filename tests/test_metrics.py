"""The scorers, alone and in searches."""

import pickle
from copy import copy

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import BaggingRegressor, VotingRegressor
from sklearn.feature_selection import RFE
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sksurv import metrics as sksurv_metrics
from sksurv.datasets import load_veterans_lung_cancer
from sksurv.linear_model import CoxPHSurvivalAnalysis, IPCRidge
from sksurv.meta import EnsembleSelection, MeanEstimator, Stacking
from sksurv.preprocessing import OneHotEncoder

from skflexsurv import BayesianTwoPieceAFT, BayesianTwoPieceRegressor, make_target
from skflexsurv.metrics import (
    concordance_ipcw_score,
    dynamic_auc_score,
    log_score,
    neg_integrated_brier_score,
)
from tests.estimators.cases import split_follow_up
from tests.prediction.cases import fitted, simulate

IPCW = [concordance_ipcw_score, dynamic_auc_score, neg_integrated_brier_score]
every_scorer = pytest.mark.parametrize("scorer", [log_score, *IPCW], ids=repr)
ipcw_scorers = pytest.mark.parametrize("scorer", IPCW, ids=repr)


def informative(X):
    return X[:, :1]


def useless(X):
    return np.sin(1000 * X[:, :1])


def good_or_bad(model):
    pipeline = Pipeline([("columns", FunctionTransformer()), ("model", model)])
    return pipeline, {"columns__func": [useless, informative]}


def test_the_introductory_example():
    from matplotlib import pyplot as plt

    X, y = load_veterans_lung_cancer()
    pipe = make_pipeline(OneHotEncoder(), BayesianTwoPieceAFT(random_state=0))
    grid = {
        "bayesiantwopieceaft__family": ["normal", "logistic", "laplace", "student_t"],
        "bayesiantwopieceaft__skew": ["estimate", 0.0],
    }
    search = GridSearchCV(pipe, grid, scoring=log_score).fit(X, y)
    curves = search.best_estimator_.predict_survival_function(X[:3])
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert curves([30, 90, 365]).shape == (3, 3)
    assert (curves.residual_life(90).quantile(0.5) > 0).all()
    ax = curves.plot()
    assert len(ax.lines) == 3
    plt.close(ax.figure)
    assert log_score(search, X[:3], y[:3]) == pytest.approx(
        curves.log_predictive(y[:3]).mean()
    )


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("cox", [False, True])
def test_values_equal_scikit_survivals(tied, cox):
    model, X, y = fitted("logistic")
    if tied:
        X, y = X.round(), make_target(time=np.ceil(y["time"] / 3) * 3, event=y["event"])
    if cox:
        model = CoxPHSurvivalAnalysis().fit(X, y)
    risk = model.predict(X) if cox else -np.log(model.predict_median(X))
    horizon = np.quantile(y["time"], 0.9, method="inverted_cdf")
    grid = np.linspace(y["time"].min(), horizon, 50)
    survival = [curve(grid) for curve in model.predict_survival_function(X)]
    with_cases = grid[grid >= y["time"][y["event"]].min()]
    expected = [
        sksurv_metrics.concordance_index_ipcw(y, y, risk, tau=horizon + 1e-9)[0],
        sksurv_metrics.cumulative_dynamic_auc(y, y, risk, with_cases)[1],
        -sksurv_metrics.integrated_brier_score(y, y, survival, grid),
    ]
    assert_allclose([scorer(model, X, y) for scorer in IPCW], expected)


@every_scorer
@pytest.mark.parametrize("response", ["time", "risk"])
def test_a_good_model_beats_a_bad_one(scorer, response):
    model = BayesianTwoPieceAFT(response=response, random_state=0)
    search = GridSearchCV(*good_or_bad(model), scoring=scorer, cv=3).fit(*simulate())
    bad, good = search.cv_results_["mean_test_score"]
    assert good > bad + 0.02


@pytest.mark.parametrize(
    ("wrapper", "options", "response"),
    [
        ("as_integrated_brier_score_scorer", {"times": np.arange(5, 30)}, "time"),
        ("as_concordance_index_ipcw_scorer", {"tau": 30}, "risk"),
        ("as_cumulative_dynamic_auc_scorer", {"times": [10, 20]}, "risk"),
    ],
)
def test_scikit_survivals_wrappers(wrapper, options, response):
    X, y = simulate()
    y = make_target(time=np.minimum(y["time"], 40), event=y["event"] & (y["time"] < 40))
    pipeline, _ = good_or_bad(BayesianTwoPieceAFT(response=response, random_state=0))
    wrapped = getattr(sksurv_metrics, wrapper)(pipeline, **options)
    grid = {"estimator__columns__func": [useless, informative]}
    bad, good = (
        GridSearchCV(wrapped, grid, cv=2).fit(X, y).cv_results_["mean_test_score"]
    )
    assert good > bad + 0.02


def test_cox_in_the_same_search():
    pipeline = Pipeline(
        [("scale", StandardScaler()), ("model", CoxPHSurvivalAnalysis())]
    )
    grid = {"model": [CoxPHSurvivalAnalysis(), BayesianTwoPieceAFT(random_state=0)]}
    scoring = {repr(scorer): scorer for scorer in IPCW}
    search = GridSearchCV(pipeline, grid, scoring=scoring, refit=False, cv=3)
    results = search.fit(*simulate()).cv_results_
    for name in scoring:
        cox, ours = results[f"mean_test_{name}"]
        assert ours == pytest.approx(cox, abs=0.02)


def test_other_estimators_are_read_in_their_own_direction():
    X, y = simulate()
    y = make_target(time=np.minimum(y["time"], 40), event=y["event"] & (y["time"] < 40))
    linear = BayesianTwoPieceRegressor(random_state=0).fit(X, y)
    for model in (IPCRidge().fit(X, y), linear):
        assert concordance_ipcw_score(model, X, y) > 0.6
    assert log_score(linear, X, y) == pytest.approx(linear.log_predictive(X, y).mean())
    with pytest.raises(TypeError, match="CoxPHSurvivalAnalysis lacks"):
        log_score(CoxPHSurvivalAnalysis().fit(X, y), X, y)


@every_scorer
def test_weights_repeat_rows_and_scorers_pickle(scorer):
    model, X, y = fitted("logistic")
    weight = np.arange(len(y)) % 3
    expected = scorer(model, X.repeat(weight, axis=0), y.repeat(weight))
    found = pickle.loads(pickle.dumps(scorer))(model, X, y, sample_weight=weight)
    assert found == pytest.approx(expected)
    assert found != pytest.approx(scorer(model, X, y))


@pytest.mark.parametrize("routing", [True, False])
def test_searches_pass_weights_to_the_scorers(routing):
    model, X, y = fitted("logistic")
    weight = np.arange(len(y)) % 3
    train, test = next(KFold(2).split(X))
    fold = clone(model).fit(X[train], y[train], weight[train])
    scoring = {repr(scorer): scorer for scorer in (log_score, *IPCW)}
    with sklearn.config_context(enable_metadata_routing=routing):
        model = clone(model).set_fit_request(sample_weight=True) if routing else model
        search = GridSearchCV(
            model, {}, scoring=scoring, refit=False, cv=[(train, test)]
        )
        results = search.fit(X, y, sample_weight=weight).cv_results_
    for name, scorer in scoring.items():
        expected = scorer(fold, X[test], y[test], weight[test])
        assert results[f"mean_test_{name}"] == pytest.approx(expected)


def test_a_scorer_can_decline_weights():
    model, X, y = fitted("logistic")
    scoring = {"with": log_score, "without": copy(log_score)}
    scoring["without"].set_score_request(sample_weight=False)
    with sklearn.config_context(enable_metadata_routing=True):
        model = clone(model).set_fit_request(sample_weight=False)
        params = {"sample_weight": np.arange(len(y)) % 3}
        routed = cross_validate(model, X, y, scoring=scoring, params=params, cv=2)
    plain = cross_validate(model, X, y, scoring=log_score, cv=2)["test_score"]
    assert_allclose(routed["test_without"], plain)
    assert not np.allclose(routed["test_with"], plain)


@every_scorer
@pytest.mark.parametrize(
    ("time", "event"),
    [
        ([1e-3, 2e-3, 3e-3, 4e-3], [1, 0, 1, 0]),
        ([1e4, 2e4, 3e4, 4e4], [1, 0, 1, 1]),
        ([5, 6, 7, 8], [0, 0, 0, 0]),
        ([5, 6, 7, 8], [0, 0, 0, 1]),
        ([5, 9, 9, 9], [1, 1, 0, 0]),
        ([9, 9, 9, 9], [1, 0, 1, 0]),
        ([0, 0, 7, 8], [1, 0, 1, 0]),
        ([5], [1]),
    ],
)
def test_awkward_folds_are_finite(scorer, time, event):
    model, X, y = fitted("logistic")
    models = (
        [model] if scorer is log_score else [model, CoxPHSurvivalAnalysis().fit(X, y)]
    )
    for one in models:
        assert np.isfinite(
            scorer(one, X[: len(time)], make_target(time=time, event=event))
        )


@ipcw_scorers
def test_censoring_weights_need_right_censored_data(scorer):
    model, X, y = fitted("logistic")
    as_bounds = make_target(
        lower=y["time"], upper=np.where(y["event"], y["time"], np.inf), entry=0
    )
    assert scorer(model, X, as_bounds) == scorer(model, X, y)
    with pytest.raises(
        ValueError, match=r"right-censored data.*interval censoring in row 1"
    ):
        scorer(model, X[:2], make_target(lower=[1, 2], upper=[1, 3]))
    with pytest.raises(
        ValueError, match=r"right-censored data.*delayed entry in row 0"
    ):
        scorer(model, X[:2], make_target(time=[2, 3], entry=[1, 0]))


@pytest.mark.parametrize("scorer", [concordance_ipcw_score, dynamic_auc_score])
@pytest.mark.parametrize("response", ["time", "risk"])
def test_a_wrapped_model_keeps_its_direction(scorer, response):
    X, y = simulate()
    model = BayesianTwoPieceAFT(response=response, n_draws=400, random_state=0)
    wrapped = [
        RFE(model, n_features_to_select=2).fit(X, y),
        sksurv_metrics.as_integrated_brier_score_scorer(model, [10, 20]).fit(X, y),
        BaggingRegressor(model, 2, bootstrap=False).fit(X, y["time"]),
        LinearRegression().fit(X, y["time"]),
    ]
    assert min(scorer(wrapper, X, y) for wrapper in wrapped) > 0.6


def test_log_score_sees_through_feature_elimination():
    X, y = simulate()
    model = BayesianTwoPieceAFT(n_draws=400, random_state=0)
    selector = RFE(model, n_features_to_select=2).fit(X, y)
    kept = X[:, selector.support_]
    assert log_score(selector, X, y) == log_score(model.fit(kept, y), kept, y)


@pytest.mark.parametrize(("factor", "shift"), [(1e-10, 0), (1, 1e7)])
def test_a_real_response_is_ranked_in_any_unit(factor, shift):
    X, y = simulate()
    scores = []
    for values in (np.log(y["time"]), np.log(y["time"]) * factor + shift):
        target = make_target(time=values, event=y["event"])
        model = BayesianTwoPieceRegressor(random_state=0).fit(X, target)
        scores.append(concordance_ipcw_score(model, X, target))
    assert scores[1] == pytest.approx(scores[0], abs=0.002)


def test_delayed_entry_below_zero_is_refused_too():
    X, y = simulate()
    model = BayesianTwoPieceRegressor(n_draws=400, random_state=0).fit(X, y)
    target = make_target(time=y["time"], event=y["event"], entry=-1)
    with pytest.raises(ValueError, match="delayed entry"):
        concordance_ipcw_score(model, X, target)


@pytest.mark.parametrize("response", ["auto", "time", "risk"])
def test_an_ensemble_has_the_direction_of_its_members(response):
    X, y = simulate()
    model = BayesianTwoPieceAFT(response=response, n_draws=200, random_state=0)
    members = [("a", model), ("b", clone(model).set_params(skew=0.0))]
    expected = concordance_ipcw_score(clone(model).fit(X, y), X, y)
    for ensemble in (
        Stacking(MeanEstimator(), members, probabilities=False).fit(X, y),
        Stacking(CoxPHSurvivalAnalysis(1), members, probabilities=False).fit(X, y),
        EnsembleSelection(
            members, scorer=concordance_ipcw_score, n_estimators=1, cv=KFold(2)
        ).fit(X, y),
        VotingRegressor(members).fit(X[y["event"]], y["time"][y["event"]]),
        BaggingRegressor(model, 2, bootstrap=False).fit(X, y["time"]),
    ):
        assert concordance_ipcw_score(ensemble, X, y) == pytest.approx(
            expected, abs=0.03
        )


def test_an_ensemble_of_risks_and_times_is_refused():
    X, y = simulate()
    members = [
        (r, BayesianTwoPieceAFT(response=r, n_draws=200)) for r in ("time", "risk")
    ]
    with pytest.raises(ValueError, match="mixes predictions of risk with"):
        dynamic_auc_score(VotingRegressor(members).fit(X, y["time"]), X, y)


class FirstColumn(BaseEstimator):
    def predict(self, X):
        return X[:, 0]


def test_near_ties_do_not_chain():
    y = make_target(time=np.arange(1.0, 2001), event=1)
    risk = -4.9e-9 * np.arange(2000)
    model, X = FirstColumn(), risk[:, None]
    expected = sksurv_metrics.concordance_index_ipcw(y, y, risk, tau=1000.5)[0]
    assert concordance_ipcw_score.at(1000)(model, X, y) == pytest.approx(expected)
    # At each time, only three pairs of a case and a control are within 1e-8.
    assert 0.999 < dynamic_auc_score(model, X, y) < 1


@pytest.mark.parametrize("scorer", IPCW[:2], ids=repr)
def test_infinite_predictions_are_ranked(scorer):
    _, X, y = fitted("logistic")
    high = X[:, :1] > 0
    infinite, finite = (np.where(high, top, X[:, :1]) for top in (np.inf, 9))
    assert scorer(FirstColumn(), infinite, y) == scorer(FirstColumn(), finite, y)


def test_a_fixed_horizon():
    model, X, y = fitted("logistic")
    grid = np.linspace(y["time"].min(), 20, 50)
    survival = model.predict_survival_function(X)(grid)
    scorer = pickle.loads(pickle.dumps(neg_integrated_brier_score.at(20)))
    assert repr(scorer) == "neg_integrated_brier_score.at(20)"
    expected = -sksurv_metrics.integrated_brier_score(y, y, survival, grid)
    assert scorer(model, X, y) == pytest.approx(expected)
    assert neg_integrated_brier_score(model, X, y) != pytest.approx(expected)

    stopped = make_target(
        time=y["time"].clip(max=20), event=y["event"] & (y["time"] < 20)
    )
    assert scorer(model, X, stopped) == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"21 is beyond the follow-up.*ends at 20"):
        scorer.at(21)(model, X, stopped)
    with pytest.raises(ValueError, match="one finite time"):
        scorer.at([1, 2])


def test_rounded_times_are_scored_at_the_ends_of_their_periods():
    model, X, _ = fitted("logistic")
    curves = model.predict_survival_function(X)
    time = curves.sample(1, random_state=0)[:, 0]
    y = make_target(time=np.ceil(time / 10) * 10, resolution=10)
    grid = np.linspace(10, 40, 50) // 10 * 10
    errors = ((time[:, None] > grid) - curves(grid)) ** 2
    expected = -np.trapezoid(errors.mean(axis=0), dx=1 / 49)
    assert neg_integrated_brier_score.at(40)(model, X, y) == pytest.approx(expected)
    for scorer in IPCW[:2]:
        assert scorer(model, X, y) == scorer(model, X, y["time"])


@ipcw_scorers
def test_a_model_without_covariates(scorer):
    y, ones = simulate()[1], np.ones((200, 1))
    model = BayesianTwoPieceAFT(n_draws=200, random_state=0)
    expected = scorer(clone(model).fit(ones, y), ones, y)
    assert scorer(model.fit(None, y), None, y) == pytest.approx(expected)


@ipcw_scorers
def test_net_survival_and_single_causes_are_not_scored_against_all_deaths(scorer):
    model, X, y = fitted("logistic")
    with pytest.raises(ValueError, match="net survival"):
        scorer(model, X, make_target(time=y["time"], background_hazard=0.01))
    with pytest.raises(ValueError, match="CompetingRisksAFT"):
        scorer(model, X, make_target(time=y["time"], cause=np.arange(200) % 3))


@every_scorer
@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_splitting_follow_up_changes_no_score(scorer, convert):
    model, X, y = fitted("logistic")
    X, weight = X.round(), 0.1 * (np.arange(len(y)) % 3)
    rows, episodes = split_follow_up(np.ceil(y["time"]), y["event"])
    whole = make_target(time=np.ceil(y["time"]), event=y["event"])
    found = scorer(model, convert(X[rows]), episodes, weight[rows])
    # Each episode's likelihood is averaged over the posterior on its own, which drops
    # their covariance: of the order of one over the number of training rows.
    error = 1 / len(y) if scorer is log_score else 1e-6
    assert found == pytest.approx(scorer(model, X, whole, weight), abs=error)


def test_another_row_that_enters_as_one_leaves_is_a_subject_of_its_own():
    model, X, _ = fitted("logistic")
    y = make_target(time=[5, 9], event=[0, 1], entry=[0, 5])
    assert log_score(model, X[:2], y) == pytest.approx(
        model.log_predictive(X[:2], y).mean()
    )
