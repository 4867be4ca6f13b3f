"""Competing risks, against closed forms and model-free estimates."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.datasets import load_bmt
from sksurv.nonparametric import cumulative_incidence_competing_risks

from skflexsurv import (
    BayesianTwoPieceAFT,
    CompetingRisksAFT,
    RMWAFTRegressor,
    make_target,
    pool,
)
from skflexsurv.metrics import concordance_ipcw_score, log_score
from skflexsurv.plotting import (
    CalibrationDisplay,
    KaplanMeierDisplay,
    SurvivalCurveDisplay,
)

FAST = {"n_draws": 200, "random_state": 0}
WEIBULL = RMWAFTRegressor(mixing="none", **FAST)


def simulate(n=600, shapes=(1, 1), delayed=False):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(n, 1))
    lives = [
        np.full(n, 2),
        np.exp(X[:, 0]) * rng.weibull(shapes[0], n),
        2 * rng.weibull(shapes[1], n),
    ]
    time, cause = np.min(lives, axis=0), np.argmin(lives, axis=0)
    entry = delayed * rng.uniform(-0.5, 1, n).clip(0)
    return X[time > entry], make_target(
        time=time, cause=cause, entry=entry.clip(max=time)
    )[time > entry]


def test_constant_hazards_have_a_closed_form():
    (X, y), times = simulate(), np.array([0.1, 1, 3])
    exponential = RMWAFTRegressor(
        mixing="none", shape=1.0, n_draws=4000, random_state=0
    )
    model = CompetingRisksAFT(exponential).fit(None, y)
    curve = model.predict_survival_function(None)[0]
    # Under flat priors on the log rates, the total rate is gamma, and the share beta.
    events, exposure = np.bincount(y["cause"])[1:], y["time"].sum()
    survival = (1 + times / exposure) ** -float(events.sum())
    error = 4.5 * np.sqrt(0.25 / events.sum() / 1000)
    assert_allclose(curve(times), survival, atol=error)
    for cause in (1, 2):
        share = events[cause - 1] / events.sum()
        assert_allclose(
            curve.incidence(times, cause), share * (1 - survival), atol=error
        )
    rate = np.append(exposure + 1, events)[y["cause"]] / (exposure + y["time"])
    expected = -events.sum() * np.log1p(y["time"] / exposure)
    expected += np.where(y["cause"] > 0, np.log(rate), 0)
    assert_allclose(
        model.log_predictive(None, y), expected, atol=4.5 / np.sqrt(events.min() * 1000)
    )
    assert model.score(None, y) == 0.5 < model.fit(X, y).score(X, y)


@pytest.mark.parametrize("delayed", [False, True])
def test_falling_hazards_follow_the_estimate_and_sum_to_one(delayed):
    X, y = simulate(1500, (0.5, 0.8), delayed)
    model = CompetingRisksAFT(WEIBULL).fit(X, y)
    curves, times = model.predict_survival_function([[0], [1]]), [1e-4, 0.5, 9]
    total = curves(times) + curves.incidence(times, 1) + curves.incidence(times, 2)
    assert_allclose(total, 1, atol=1e-3)
    chart = SurvivalCurveDisplay.from_estimator(
        model,
        [[0], [1]],
        kind="incidence",
        cause=2,
        times=times,
        ax=Figure().subplots(),
    ).chart
    assert_allclose(chart.values, curves.incidence(times, 2))
    options = {"level": 0.95, "ax": Figure().subplots()}
    error = 3 * np.sqrt(0.25 / (y["entry"] == 0).sum())
    for chart, steps in KaplanMeierDisplay.from_estimator(
        model, X, y, **options
    ).groups.values():
        assert_allclose(chart.values[0], 1 - steps(chart.x), atol=error)
    bins = CalibrationDisplay.from_estimator(
        model, X, y, time=1, cause=1, **options
    ).bins
    assert_allclose(bins["predicted"], bins["observed"], atol=error * np.sqrt(2))
    assert np.ptp(bins["observed"]) > 0.05


@pytest.mark.parametrize("cure", [False, True])
def test_bone_marrow_transplants(cure):
    _, y = load_bmt()
    model = CompetingRisksAFT(BayesianTwoPieceAFT(cure=cure, **FAST)).fit(None, y)
    times, expected = cumulative_incidence_competing_risks(y["status"], y["ftime"])
    display = KaplanMeierDisplay.from_estimator(
        model, None, y, times=times, ax=Figure().subplots()
    )
    for cause in (1, 2):
        chart, steps = display.groups["", cause]
        assert_allclose(1 - steps(times), expected[cause], atol=1e-12)
        assert_allclose(
            chart.values[0], expected[cause], atol=1.5 * np.sqrt(0.25 / len(y))
        )


def test_a_model_for_each_cause_with_weights():
    X, y = simulate(200)
    counts, models = (
        np.arange(200) % 3,
        {2: WEIBULL, 1: BayesianTwoPieceAFT(**FAST), 7: WEIBULL},
    )
    model = CompetingRisksAFT(models).fit(X, y, counts)
    assert model.causes_.tolist() == list(model.estimators_) == [1, 2]
    alone = make_target(time=y["time"], event=y["cause"] == 2)
    expected = RMWAFTRegressor(mixing="none", **FAST).fit(X, alone, counts)
    assert_allclose(
        model.estimators_[2].posterior_["coef"], expected.posterior_["coef"]
    )
    pooled = pool([model, model], "equal")
    assert pooled.score(X, y) == pytest.approx(model.score(X, y))
    assert log_score(pooled, X, y) == pytest.approx(log_score(model, X, y), abs=1e-3)
    with pytest.raises(
        ValueError, match=r"causes \[1\], but estimator has models only"
    ):
        CompetingRisksAFT({2: WEIBULL}).fit(X, y)
    with pytest.raises(ValueError, match="exact or right-censored"):
        model.fit(X, make_target(lower=y["time"], upper=y["time"] + 1))
    with pytest.raises(ValueError, match="no event of any cause"):
        model.fit(X, make_target(time=y["time"], cause=0))


def test_a_cause_missing_from_a_fold_does_not_spoil_a_search():
    X, y = simulate(300, (3, 3))
    y["cause"][0] = 3
    pipeline = make_pipeline(StandardScaler(), CompetingRisksAFT(WEIBULL))
    search = GridSearchCV(
        pipeline,
        {"competingrisksaft__estimator__shape": [1.0, "estimate"]},
        scoring={"log": log_score, "concordance": concordance_ipcw_score},
        refit=False,
        cv=[(np.arange(100, 300), np.arange(100))],
    ).fit(X, y)
    wrong, right = search.cv_results_["mean_test_log"]
    assert -np.inf < wrong < right - 0.1
    assert search.cv_results_["mean_test_concordance"].min() > 0.6
