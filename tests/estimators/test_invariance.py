"""Changes to the data that must leave the posterior as it was."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from skflexsurv import BayesianTwoPieceRegressor, make_target
from tests.estimators.cases import (
    CLASSES,
    assert_same_distribution,
    assert_same_posterior,
    fit,
    location_draws,
    simulate,
)

quick = settings(max_examples=15, deadline=None, derandomize=True, database=None)
factors = st.floats(-12, 12).map(lambda power: 10.0**power)


@st.composite
def problems(draw):
    """Return a class, a prior, X, and the bounds of a target with mixed censoring."""
    n_rows, seed = draw(st.integers(30, 90)), draw(st.integers(0, 2**16))
    X, time, event = simulate(n_rows, draw(st.integers(1, 3)), seed)
    kind = np.arange(n_rows) % draw(st.integers(1, 4))
    bounds = {
        "lower": np.where(event & (kind == 1), time * 0.7, time),
        "upper": np.where(event, time, np.inf),
        "entry": np.where(kind == 2, time / 3, -np.inf),
    }
    prior = draw(st.sampled_from(["flat", 0.5]))
    return draw(st.sampled_from(CLASSES)), prior, X, bounds


@quick
@given(problems(), factors)
def test_time_units(problem, factor):
    cls, prior, X, bounds = problem
    scaled = make_target(**{name: values * factor for name, values in bounds.items()})
    first = location_draws(fit(cls, X, make_target(**bounds), coef_prior=prior), X[:4])
    second = location_draws(fit(cls, X, scaled, coef_prior=prior), X[:4])
    linear = cls is BayesianTwoPieceRegressor
    assert_same_distribution(
        first, second / factor if linear else second - np.log(factor)
    )


@quick
@given(problems(), factors, st.floats(-1e6, 1e6), st.sampled_from([-1, 1]))
def test_shifted_scaled_and_reordered_columns(problem, factor, shift, sign):
    cls, prior, X, bounds = problem
    moved = X[:, ::-1].copy()
    moved[:, 0] = (moved[:, 0] + shift) * factor * sign
    y = make_target(**bounds)
    assert_same_distribution(
        location_draws(fit(cls, X, y, coef_prior=prior), X[:4]),
        location_draws(fit(cls, moved, y, coef_prior=prior), moved[:4]),
    )


@quick
@given(problems(), st.data())
def test_row_order(problem, data):
    cls, prior, X, bounds = problem
    y, order = make_target(**bounds), data.draw(st.permutations(range(len(X))))
    assert_same_posterior(
        fit(cls, X, y, coef_prior=prior),
        fit(cls, X[order], y[order], coef_prior=prior, random_state=1),
    )


@quick
@given(problems(), st.lists(st.integers(0, 5), min_size=1, max_size=4))
def test_weights_against_repeated_rows(problem, pattern):
    cls, prior, X, bounds = problem
    y, weight = make_target(**bounds), np.ones(len(X), int)
    weight[20:] = np.resize(pattern, len(X) - 20)
    repeated = X.repeat(weight, axis=0), y.repeat(weight)
    assert_same_posterior(
        fit(cls, X, y, weight, coef_prior=prior),
        fit(cls, *repeated, coef_prior=prior, random_state=1),
    )
