"""Data and comparisons shared by the estimators' tests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    RMWAFTRegressor,
    make_target,
)

AFT_CLASSES = [BayesianTwoPieceAFT, RMWAFTRegressor]
CLASSES = [*AFT_CLASSES, BayesianTwoPieceRegressor]
every_class = pytest.mark.parametrize("cls", CLASSES)
every_aft_class = pytest.mark.parametrize("cls", AFT_CLASSES)

N_DRAWS = 1000
# The sd of a median's level, at the promised effective sample size.
LEVEL_ERROR = np.sqrt(0.25 / (N_DRAWS / 4))


def fit(cls, X, y, sample_weight=None, **params):
    params = {"n_draws": N_DRAWS, "random_state": 0, **params}
    return cls(**params).fit(X, y, sample_weight)


def simulate(n_rows=120, n_columns=2, seed=0):
    """Return X, times and events from a log-logistic model with coefficients 0.5."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    time = np.exp(2 + X.sum(axis=1) / 2 + 0.3 * rng.logistic(size=n_rows))
    end = np.exp(rng.normal(3, 0.7, n_rows))
    return X, np.minimum(time, end), time <= end


def right_censored(*args, **kwargs):
    X, time, event = simulate(*args, **kwargs)
    return X, make_target(time=time, event=event)


def location_draws(model, X):
    posterior = model.posterior_
    location = posterior["intercept"][..., None] + posterior["coef"] @ np.asarray(X).T
    return location.reshape(-1, len(X))


def assert_same_distribution(first, second):
    """Compare two sets of draws at their median, up to Monte Carlo error."""
    level = np.mean(first < np.median(second, axis=0), axis=0)
    assert_allclose(level, 0.5, atol=4.5 * np.sqrt(2) * LEVEL_ERROR)


def assert_same_posterior(first, second):
    assert first.posterior_.keys() == second.posterior_.keys()
    for name in first.posterior_:
        assert_same_distribution(
            np.concatenate(first.posterior_[name]),
            np.concatenate(second.posterior_[name]),
        )


def assert_same_draws(first, second):
    for name, draws in first.posterior_.items():
        assert_allclose(draws, second.posterior_[name], rtol=1e-5, atol=1e-7)


def predictions(model, X, y):
    """Return a call of each method that takes new rows, by name."""
    calls = {
        "predict": lambda: model.predict(X),
        "predict_quantile": lambda: model.predict_quantile(X, [0.1, 0.9]),
        "log_predictive": lambda: model.log_predictive(X, y),
        "score": lambda: model.score(X, y),
        "predict_residual_life": lambda: model.predict_residual_life(X, 2.0),
        "predict_survival_function": lambda: model.predict_survival_function(X)([1, 9]),
        "predict_cumulative_hazard_function": lambda: (
            model.predict_cumulative_hazard_function(X, return_array=True)
        ),
    }
    return {name: call for name, call in calls.items() if hasattr(model, name)}


def assert_predicts(model, X, y):
    for name, call in predictions(model, X, y).items():
        assert np.isfinite(call()).all(), name


def split_follow_up(time, event, entry=0.0):
    """Cut every other row in two; return the source of each new row, and the target."""
    entry, cut = np.broadcast_to(entry, len(time)), np.arange(0, len(time), 2)
    middle, later = (entry + time)[cut] / 2, entry.copy()
    later[cut] = middle
    return np.append(np.arange(len(time)), cut), make_target(
        time=np.append(time, middle),
        event=np.append(event, np.zeros(len(cut))),
        entry=np.append(later, entry[cut]),
    )
