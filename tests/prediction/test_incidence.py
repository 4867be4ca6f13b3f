"""All-cause curves and cumulative incidence, from one model for each cause."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skflexsurv import RMWAFTRegressor, contrast, make_target
from skflexsurv._prediction import competing_curves, mix_curves
from tests.prediction.cases import fitted, log_survival

TIMES = np.array([0.3, 0, 4, 1e-4, np.inf])


@cache
def weibull(shape, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 1))
    time = np.exp(X[:, 0] / seed) * rng.weibull(shape, 60)
    return RMWAFTRegressor(mixing="none", shape=shape, random_state=0).fit(X, time)


def combined(models, X):
    return competing_curves(
        {k: m.predict_survival_function(X) for k, m in models.items()}
    )


@pytest.mark.parametrize("shape", [1.0, 0.4])
def test_proportional_hazards_have_a_closed_form(shape):
    curves = combined({1: weibull(shape, 1), 3: weibull(shape, 2)}, [[-1.0], [2.0]])
    rates = [curves.draws("hazard", [1.0], cause=k) / shape for k in (1, 3)]
    expected = rates[1] / sum(rates) * -np.expm1(-sum(rates) * TIMES[:, None] ** shape)
    assert_allclose(curves.draws("incidence", TIMES, cause=3), expected, atol=1e-9)
    assert_allclose(curves.incidence(TIMES, 3), expected.mean(axis=-1), atol=0.002)
    # Twin seeds must not tie the causes' draws together.
    assert abs(np.corrcoef(rates[0][0, 0], rates[1][0, 0])[0, 1]) < 4 / 4000**0.5
    if shape == 1:  # which has no memory
        assert_allclose(
            curves.residual_life(2).draws("incidence", TIMES, cause=3),
            expected,
            atol=1e-6,
        )
    average = curves.average([1, 3]).draws("incidence", TIMES, cause=3)
    assert_allclose(average, np.average(expected, axis=0, weights=[1, 3]), atol=0.001)
    gap = contrast(curves[0], curves[1], "incidence", 4, cause=3)["median"]
    assert_allclose(gap, np.median(expected[0, 2] - expected[1, 2]))
    counts = curves.event_count(4, [500, 500], 0, cause=3)
    # Four standard errors, at the largest binomial variance.
    assert (counts - 500 * expected[:, 2].sum(axis=0)).mean() == pytest.approx(0, abs=1)


@pytest.mark.parametrize(
    "names", ["shapes", ("cure", "cure_and_scale"), ("laplace", "scale", "cure")]
)
def test_incidence_is_the_integral_and_sums_with_survival_to_one(names):
    if names == "shapes":
        models, X = (
            [weibull(0.5, 1), weibull(12.0, 2)],
            np.array([[-1.0], [0.0], [3.0]]),
        )
    else:
        models, X = [fitted(name)[0] for name in names], fitted("cure")[1][:3]
    curves = combined(dict(enumerate(models, 1)), X)
    grid = np.exp(
        np.log(curves.quantile(0.3)).mean() + 0.7 * np.sinh(np.linspace(-3.9, 3.9, 400))
    )
    logs = np.array([log_survival(model, X, grid) for model in models]).clip(-1e3)
    at, total = np.s_[150::50], curves([*grid[150::50], np.inf])
    for cause, own in enumerate(logs, 1):
        others = np.exp(logs.sum(axis=0) - own)
        others[:, 1:] = (others[:, 1:] + others[:, :-1]) / 2
        expected = np.cumsum(others * -np.diff(np.exp(own), prepend=1), axis=1)
        found = curves.incidence([*grid[at], np.inf], cause)
        assert_allclose(found[:, :-1], expected[:, at], atol=0.002)
        total += found
    assert_allclose(total, 1, atol=1e-9)
    each = [
        curves[0].draws("incidence", grid[200], cause=k + 1) for k in range(len(models))
    ]
    assert_allclose(sum(each) + curves[0].draws("survival", grid[200]), 1)


def test_log_predictive_of_a_cause():
    models, X = (
        {1: weibull(1.0, 1), 3: weibull(0.4, 2)},
        np.array([[0.0], [1], [-1], [0]]),
    )
    curves, time = combined(models, X), np.array([0.5, 2, 0.1, 1])
    y = make_target(time=time, cause=[1, 3, 0, 2])
    hazards = [
        np.diag(m.predict_survival_function(X).hazard(time)) for m in models.values()
    ]
    survival = np.log(np.diag(curves(time)))
    expected = survival + np.array(
        [np.log(hazards[0][0]), np.log(hazards[1][1]), 0, -np.inf]
    )
    for same in (
        curves,
        pickle.loads(pickle.dumps(curves)),
        curves.residual_life(0),
        curves.with_background([0], [0]),
        mix_curves([curves, curves], [1, 2]),
    ):
        assert_allclose(same.log_predictive(y), expected, atol=0.02)
    any_cause = curves.log_predictive(make_target(time=time, event=True))
    assert_allclose(any_cause, survival + np.log(sum(hazards)), atol=0.02)
    with pytest.raises(ValueError, match=r"cause must be one of \[1, 3\]; got 2"):
        curves.incidence(1, 2)
