"""What the estimators make of categories, weights and the kind of target."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, cross_val_score
from sksurv.datasets import load_veterans_lung_cancer
from sksurv.metrics import (
    as_concordance_index_ipcw_scorer,
    as_cumulative_dynamic_auc_scorer,
    concordance_index_censored,
)

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    TiedTimesWarning,
    UnidentifiedRowWarning,
    make_target,
)
from skflexsurv.metrics import log_score
from tests.estimators.cases import (
    assert_same_draws,
    assert_same_posterior,
    every_aft_class,
    every_class,
    fit,
    right_censored,
    simulate,
    split_follow_up,
)

X, Y = right_censored()
LEVEL = np.digitize(X[:, 0], [-0.8, 0.3])
CODED = np.column_stack([LEVEL == 1, LEVEL == 2, X[:, 1]])
WORDS = np.array(["low", "mid", "high"])


@every_aft_class
def test_predict_follows_the_library_of_the_target(cls):
    model = fit(cls, X, Y)
    expected = concordance_index_censored(Y["event"], Y["time"], model.predict(X))[0]
    assert model.score(X, Y) == pytest.approx(expected)
    assert expected > 0.7
    median = model.predict_quantile(X, 0.5)
    assert_allclose(model.predict(X), -np.log(median))
    assert_allclose(model.predict_median(X), median)
    assert_allclose(model.set_params(response="time").predict(X), median)
    plain = fit(cls, X, Y["time"])
    assert_allclose(plain.predict(X), plain.predict_quantile(X, 0.5))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: as_concordance_index_ipcw_scorer(model, tau=15),
        lambda model: as_cumulative_dynamic_auc_scorer(model, times=[4, 8]),
    ],
)
def test_scikit_survivals_wrappers_see_a_good_model_as_good(wrap):
    y = make_target(time=Y["time"].clip(max=20), event=Y["event"] & (Y["time"] < 20))
    y["time"][[0, -1]], y["event"][[0, -1]] = 30, False  # both folds end together
    model = BayesianTwoPieceAFT(n_draws=200, random_state=0)
    assert GridSearchCV(wrap(model), {}, cv=2).fit(X, y).best_score_ > 0.7


@every_class
@pytest.mark.parametrize(
    ("frame", "levels"),
    [
        (pd.DataFrame({"a": pd.Categorical(LEVEL * 10)}), [10, 20]),
        (pd.DataFrame({"a": pd.Categorical(WORDS[LEVEL], ["no", *WORDS])}), WORDS[1:]),
        (pl.DataFrame({"a": WORDS[LEVEL]}).cast(pl.Enum(WORDS)), WORDS[1:]),
        (pl.DataFrame({"a": LEVEL.astype(str)}).cast(pl.Categorical), [1, 2]),
        (pd.DataFrame({"a": pd.cut(LEVEL, [-1, 0, 1, 2])}), ["(0, 1]", "(1, 2]"]),
    ],
)
def test_categories_are_coded_against_their_first_level(cls, frame, levels):
    if isinstance(frame, pl.DataFrame):
        frame = frame.with_columns(b=X[:, 1])
    else:
        frame = frame.assign(b=X[:, 1])
    model, expected = fit(cls, frame, Y, n_draws=200), fit(cls, CODED, Y, n_draws=200)
    assert_same_draws(model, expected)
    assert list(model.coef_names_) == [*(f"a={level}" for level in levels), "b"]
    assert list(model.summary().index[1:4]) == list(model.coef_names_)
    assert list(model.feature_names_in_) == ["a", "b"]
    assert_allclose(model.predict(frame[5:6]), expected.predict(CODED[5:6]))


def test_new_categories_are_matched_by_label():
    frame, y = load_veterans_lung_cancer()
    model = fit(BayesianTwoPieceAFT, frame, y)
    expected = model.predict(frame)
    backwards = frame["Celltype"].cat.categories[::-1]
    for cells in (
        frame["Celltype"].astype(str),
        frame["Celltype"].cat.reorder_categories(backwards),
    ):
        assert_array_equal(model.predict(frame.assign(Celltype=cells)), expected)


def test_an_unseen_category_gets_the_average_effect():
    frame = pd.DataFrame({"a": pd.Categorical(WORDS[LEVEL], WORDS), "b": X[:, 1]})
    model = fit(BayesianTwoPieceAFT, frame, Y)
    with pytest.warns(UnidentifiedRowWarning, match="'a'.*unseen category 'new' in"):
        found = model.predict(frame[:1].assign(a="new"))
    average = [[*CODED[:, :2].mean(axis=0), X[0, 1]]]
    assert_allclose(found, fit(BayesianTwoPieceAFT, CODED, Y).predict(average))

    frame["a"] = pd.Categorical(["rare", *WORDS[LEVEL[1:]]], ["rare", *WORDS])
    with pytest.warns(UnidentifiedRowWarning):
        scores = cross_val_score(model, frame, Y, cv=[(np.arange(9, 120), range(9))])
    assert scores[0] > 0.5


@every_class
def test_no_x_fits_the_intercept_alone(cls):
    model, ones = fit(cls, None, Y), np.ones((120, 1))
    expected = fit(cls, ones, Y)
    assert model.coef_.shape == model.coef_names_.shape == (0,)
    assert_allclose(model.intercept_, expected.intercept_)
    assert_allclose(model.predict_median(None), expected.predict_median(ones[:1]))
    assert_allclose(model.log_predictive(None, Y), expected.log_predictive(ones, Y))
    assert log_score(model, None, Y) == pytest.approx(log_score(expected, ones, Y))
    assert_allclose(model.criteria(), expected.criteria(), rtol=1e-6)
    with pytest.raises(ValueError, match=r"X=None.*'x0'"):
        expected.predict(None)
    with pytest.raises(ValueError, match="expecting 0 features"):
        model.predict(ones)


@every_class
def test_weight_types(cls):
    counts = np.arange(120) % 4
    effective = counts * counts.sum() / (counts @ counts)
    rescaled = fit(cls, X, Y, effective, weight_type="frequency")
    assert fit(cls, X, Y, counts * 0.1 * 30).weight_type_ == "frequency"
    for model in (
        fit(cls, X, Y, counts * np.pi),
        fit(cls, X, Y, counts, weight_type="sampling"),
    ):
        assert model.weight_type_ == "sampling"
        assert_same_posterior(model, rescaled)
        assert_allclose(model._fit.problem.observations.weight, effective)
    small = fit(cls, X, Y, counts / 4)  # these already claim less
    assert_allclose(small._fit.problem.observations.weight, counts / 4)


def test_propensity_weights_give_the_sandwich_standard_error():
    rng = np.random.default_rng(0)
    chance = 1 / (1 + np.exp(-rng.normal(size=3000)))
    treated = rng.random(3000) < chance
    weight = 1 / np.where(treated, chance, 1 - chance)
    y = treated + rng.normal(size=3000)
    model = BayesianTwoPieceRegressor(family="normal", skew=0.0, random_state=0)
    sd = model.fit(treated[:, None], y, weight).posterior_["coef"].std()
    # The variance of a difference of weighted means of unit-variance errors
    arms = (weight[treated], weight[~treated])
    assert sd == pytest.approx(sum(w @ w / w.sum() ** 2 for w in arms) ** 0.5, rel=0.1)


def test_plain_numbers_in_a_column_are_no_survival_target():
    X, time, _ = simulate()
    with pytest.warns(UserWarning, match="column-vector") as caught:
        model = fit(BayesianTwoPieceAFT, X, pd.DataFrame({"days": time}))
    assert len(caught) == 1
    assert_allclose(model.predict(X), model.predict_median(X))


def test_concordance_compares_rows_only_while_both_are_at_risk():
    model, rng = fit(BayesianTwoPieceAFT, X[:, :1], Y), np.random.default_rng(0)
    x, time = rng.normal(size=4000), rng.weibull(1.5, 4000)
    entry = np.exp(0.7 * x - 1)
    x, time, entry = (values[time > entry] for values in (x, time, entry))
    score = model.score(x[:, None], make_target(time=time, entry=entry))
    pairs = (entry < time[:, None]) & (time[:, None] < time)
    median = model.predict_median(x[:, None])
    assert score == pytest.approx((median[:, None] < median)[pairs].mean(), abs=1e-5)
    assert score == pytest.approx(0.5, abs=4.5 / np.sqrt(9 * len(x)))  # Kendall's sd


@every_aft_class
def test_splitting_follow_up_changes_neither_the_fit_nor_its_score(cls):
    rows, episodes = split_follow_up(Y["time"], Y["event"])
    model = fit(cls, X, Y)
    assert model.score(X[rows], episodes) == pytest.approx(model.score(X, Y))
    assert_same_posterior(model, fit(cls, X[rows], episodes))


def test_times_piled_on_the_first_month_warn_and_a_resolution_restores_the_skew():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 1))
    time = np.exp(x[:, 0] + 0.5 * rng.logistic(size=600))
    months = np.ceil(time / np.quantile(time, 0.43))
    for y in (months, make_target(time=months, event=1)):
        with pytest.warns(
            TiedTimesWarning, match=r"43%\) are tied at 1\..*resolution="
        ):
            fit(BayesianTwoPieceAFT, x, y, n_draws=100)
    model = fit(BayesianTwoPieceAFT, x, make_target(time=months, resolution=1))
    skew = model.posterior_["skew"]
    assert abs(skew.mean()) < 3 * skew.std() < 0.6


@pytest.mark.slow
def test_propensity_weighted_intervals_cover_the_effect():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        z = rng.normal(size=300)
        chance = 1 / (1 + np.exp(-z))
        treated = rng.random(300) < chance
        time = np.exp(0.5 * treated + 0.3 * z + 0.5 * rng.logistic(size=300))
        weight = 1 / np.where(treated, chance, 1 - chance)
        model = fit(BayesianTwoPieceAFT, treated[:, None], time, weight)
        low, high = np.quantile(model.posterior_["coef"], [0.025, 0.975])
        covered.append(low < 0.5 < high)
    assert np.mean(covered) == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / 400))
