"""``predict``, ``score`` and their relatives."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import r2_score
from sksurv.metrics import concordance_index_censored

from skflexsurv import BayesianTwoPieceAFT, BayesianTwoPieceRegressor, make_target
from skflexsurv._data.targets import read_bounds
from skflexsurv._nonparametric.concordance import concordance
from skflexsurv.metrics import log_score
from tests.prediction.cases import fitted, simulate


def test_score_matches_scikit_survival_with_ties():
    model, X, y = fitted("logistic")
    X, y = X.round(), make_target(time=np.ceil(y["time"] / 5), event=y["event"])
    expected = concordance_index_censored(
        y["event"], y["time"], -model.predict_median(X)
    )[0]
    assert model.score(X, y) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_concordance_counts_the_pairs_whose_order_is_certain(seed):
    rng = np.random.default_rng(seed)
    lower = rng.integers(0, 12, 90).astype(float)
    upper = lower + rng.choice([0, 0, 1, 3, np.inf], 90)
    predicted, weight = rng.integers(0, 5 + 20 * seed, 90) * 1.0, rng.integers(0, 4, 90)
    touching = (upper[:, None] == lower) & (lower < upper)
    pairs = ((upper[:, None] < lower) | touching) * np.outer(weight, weight)
    credit = (np.sign(predicted - predicted[:, None]) + 1) / 2
    outcomes = read_bounds(make_target(lower=lower, upper=upper), weight)
    assert concordance(outcomes, predicted) == pytest.approx(
        (pairs * credit).sum() / pairs.sum()
    )


def test_score_weights_repeat_rows_and_no_pairs_give_a_half():
    model, X, y = fitted("logistic")
    weight = np.arange(len(y)) % 3
    repeated = model.score(X.repeat(weight, axis=0), y.repeat(weight))
    assert model.score(X, y, weight) == pytest.approx(repeated)
    assert model.score(X[~y["event"]], y[~y["event"]]) == 0.5
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.score(X, y[:-1])


def test_risk_response_changes_predict_alone():
    model, X, y = fitted("logistic")
    risk = copy.copy(model).set_params(response="risk")
    assert risk._predict_risk_score
    assert not copy.copy(model).set_params(response="time")._predict_risk_score
    assert_allclose(risk.predict(X), -np.log(model.predict_median(X)))
    assert_allclose(risk.predict_quantile(X, 0.5), model.predict_median(X))
    assert risk.score(X, y) == model.score(X, y) > 0.65


@pytest.mark.parametrize("factor", [1e9, 1e-12])
def test_units_of_time(factor):
    model, X, y = fitted("logistic")
    scaled = make_target(time=y["time"] * factor, event=y["event"])
    other = clone(model).fit(X, scaled)
    assert_allclose(
        other.predict_median(X), model.predict_median(X) * factor, rtol=0.02
    )
    assert other.score(X, scaled) == pytest.approx(model.score(X, y), abs=0.001)


def test_no_covariates():
    X, y = np.ones((200, 1)), simulate()[1]
    model = BayesianTwoPieceAFT(random_state=0).fit(X, y)
    assert_allclose(model.predict_median(X[:4]), [model.predict_median(X[:1])[0]] * 4)
    assert model.predict_survival_function(X[:4])(np.arange(300)).shape == (4, 300)
    assert_allclose(
        model.predict_quantile(X[:1], 0.25), np.median(model.predict_quantile(X, 0.25))
    )
    assert model.score(X, y) == 0.5


@pytest.mark.parametrize("n_draws", [20, 100])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_few_draws(n_draws):
    full, X, y = fitted("logistic")
    model = clone(full).set_params(n_draws=n_draws).fit(X, y)
    assert_allclose(model.predict_median(X), full.predict_median(X), rtol=0.35)
    assert log_score(model, X, y) == pytest.approx(log_score(full, X, y), abs=0.05)


def test_event_at_time_zero_is_scored_as_before_the_first_training_time():
    model, X, y = fitted("logistic")
    zero = make_target(time=[0.0], event=[True])
    early = make_target(lower=[0], upper=[y["time"].min()])
    assert model.log_predictive(X[:1], zero) == model.log_predictive(X[:1], early)
    assert model.predict_survival_function(X[:1]).log_predictive(
        zero
    ) == model.log_predictive(X[:1], early)


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_linear_regressor_gives_the_classical_prediction_interval(unit):
    """With normal errors and this prior, the predictive law is Student's t."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    y = unit * (X @ [1, -2] - 1 + rng.normal(size=60))
    model = BayesianTwoPieceRegressor(family="normal", skew=0.0, random_state=0).fit(
        X, y
    )
    design = np.column_stack([np.ones(60), X])
    hat = design @ np.linalg.pinv(design)
    scale = np.sqrt(np.sum((y - hat @ y) ** 2) / 57 * (1 + hat.diagonal()))
    law = stats.t(57, hat @ y, scale)
    q = np.array([0.025, 0.5, 0.9])
    # Four Monte Carlo errors, at a posterior sd of 0.35 and 1,000 effective draws.
    assert_allclose(
        model.predict_quantile(X, q), law.ppf(q[:, None]).T, atol=0.045 * unit
    )
    assert_allclose(model.predict_median(X), model.predict_quantile(X, 0.5))
    assert model.log_predictive(X, y).mean() == pytest.approx(
        law.logpdf(y).mean(), abs=0.01
    )

    exact, weight = np.arange(60) % 4 > 0, np.arange(60) % 3
    expected = r2_score(
        y[exact], model.predict_median(X[exact]), sample_weight=weight[exact]
    )
    assert model.score(X, make_target(time=y, event=exact), weight) == pytest.approx(
        expected
    )
    with pytest.raises(ValueError, match="needs uncensored rows"):
        model.score(X, make_target(time=y, event=False))
