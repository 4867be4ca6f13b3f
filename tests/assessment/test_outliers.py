"""Outlier Bayes factors against references, quadrature and planted outliers."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skflexsurv import RMWAFTRegressor
from skflexsurv.datasets import make_rmw_survival
from tests.assessment.cases import flat_draws, simulate
from tests.reference_data import fit_record, records

FRAILTIES = {
    "exponential": lambda theta: stats.expon(),
    "gamma": lambda theta: stats.gamma(theta, scale=1 / theta),
    "inverse_gamma": stats.invgamma,
    "inverse_gaussian": stats.invgauss,
    "lognormal": lambda theta: stats.lognorm(np.sqrt(theta)),
}
KEY = "outlier_log_bf_by_position"


@pytest.mark.parametrize("record", [r for r in records() if KEY in r.values[0]])
def test_reference_factors(record):
    found = fit_record(record, random_state=0)[0].outliers()["log_bayes_factor"]
    for position, expected in record[KEY].items():
        assert found[int(position)] == pytest.approx(expected, abs=0.15, rel=0.25)


def by_quadrature(mixing, draws, index, X, y):
    """Return one draw's mean frailty, reference and likelihood ratio, for each row."""
    law = FRAILTIES[mixing](draws["theta"][index] if "theta" in draws else None)
    steps = np.linspace(-10.5, 10.5, 2000)
    grid = law.median() * np.exp(0.01 * np.sinh(steps))
    mass = np.exp(law.logpdf(grid) + np.log(grid * np.cosh(steps)))[:, None]
    grid = grid[:, None]
    unit = np.exp(draws["intercept"][index] + X @ draws["coef"][index])
    lower, upper, entry = (
        (y[field] / unit) ** draws["shape"][index]
        for field in ("lower", "upper", "entry")
    )

    def weibull(frailty):
        within = np.where(lower == upper, frailty, -np.expm1(frailty * (lower - upper)))
        return within * np.exp(-frailty * (lower - entry))

    def mean(weights):
        return (grid * weights).sum(axis=0) / weights.sum(axis=0)

    entered = mass * np.exp(-grid * entry)
    entered /= entered.sum(axis=0)
    posterior = entered * weibull(grid)
    reference = np.where(entry > 0, mean(entered), law.mean())
    correction = mean(posterior) / mean(posterior * grid)
    reference *= np.where(np.isinf(upper), correction, 1)
    return mean(posterior), reference, weibull(reference) / posterior.sum(axis=0)


@pytest.mark.parametrize("mixing", FRAILTIES)
def test_every_kind_of_row_against_quadrature(mixing):
    X, y = simulate("mixed", n=80)
    model = RMWAFTRegressor(mixing=mixing, random_state=0).fit(X, y)
    model._adopt(replace(model._fit, draws=model._fit.draws[::200]))
    draws = flat_draws(model)
    frailty, reference, ratio = np.stack(
        [by_quadrature(mixing, draws, index, X, y) for index in range(20)], axis=1
    )
    found = model.outliers()
    assert_allclose(found["frailty"], frailty.mean(axis=0), rtol=1e-3)
    assert_allclose(found["reference"], stats.gmean(reference), rtol=1e-3)
    assert_allclose(found["log_bayes_factor"], -np.log(ratio.mean(axis=0)), atol=1e-3)


@pytest.mark.parametrize("mixing", FRAILTIES)
def test_a_narrow_interval_is_an_event_and_an_empty_row_says_nothing(mixing):
    X, y = simulate("right")
    X[1], y[:3] = X[0], [(3, 3, 0), (3, 3 + 1e-7, 0), (0, np.inf, 0)]
    found = RMWAFTRegressor(mixing=mixing, random_state=0).fit(X, y).outliers()
    assert_allclose(found.iloc[1], found.iloc[0], atol=1e-3)
    assert found["log_bayes_factor"][2] == 0


@pytest.mark.parametrize("mixing", FRAILTIES)
def test_planted_long_survivors_are_found(mixing):
    X, y = make_rmw_survival(300, mixing="none", censoring=0.1, random_state=0)
    X[:3], y["time"][:3], y["event"][:3] = 0, [40, 60, 80], [True, False, True]
    found = RMWAFTRegressor(mixing=mixing, random_state=0).fit(X, y).outliers()
    assert set(found["log_bayes_factor"].nlargest(3).index) == {0, 1, 2}
    assert (found["log_bayes_factor"][:3] > 3).all()
    assert (found["frailty"] < found["reference"])[:3].all()


@pytest.mark.parametrize("mixing", list(FRAILTIES)[1:])
def test_clean_data_flag_almost_none(mixing):
    factors = [
        RMWAFTRegressor(mixing=mixing, random_state=seed)
        .fit(*make_rmw_survival(mixing="none", random_state=seed))
        .outliers()["log_bayes_factor"]
        for seed in range(5)
    ]
    assert np.mean(np.concatenate(factors) > 3) < 0.005  # the documented threshold


def test_the_weibull_model_has_no_frailties():
    model = RMWAFTRegressor(mixing="none", random_state=0).fit(*simulate("right"))
    with pytest.raises(ValueError, match="case_influence"):
        model.outliers()
