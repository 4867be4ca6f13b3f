"""Statistics of many training rows, against the same from every draw."""

import copy
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skflexsurv import BayesianTwoPieceAFT, RMWAFTRegressor
from skflexsurv._assessment import passes
from skflexsurv.datasets import make_two_piece_survival
from tests.assessment.cases import simulate

N = 1500


def with_rare_category():
    X, y = simulate("mixed", N)
    return np.column_stack([X, np.arange(N) < 6]), y


def skewed(family, skew):
    return lambda: make_two_piece_survival(
        N, 2, family=family, skew=skew, random_state=0
    )


def heavy_tailed():
    return simulate("right", N, errors=stats.t(2))


CASES = {
    "ordinary": (RMWAFTRegressor(), lambda: simulate("right", 2 * N)),
    "rare_category": (RMWAFTRegressor(), with_rare_category),
    "weibull_limit": (
        RMWAFTRegressor(mixing="inverse_gaussian"),
        lambda: simulate("entry", N, errors=stats.gumbel_l),
    ),
    "heavy_tails": (BayesianTwoPieceAFT(family="student_t"), heavy_tailed),
    "wrong_family": (BayesianTwoPieceAFT(family="normal"), heavy_tailed),
    "kink": (BayesianTwoPieceAFT(family="laplace"), skewed("laplace", 0.85)),
    "wall": (BayesianTwoPieceAFT(family="normal"), skewed("normal", -0.99)),
}


@cache
def fitted(name):
    model, load = CASES[name]
    return model.set_params(random_state=0).fit(*load())


@pytest.mark.parametrize("name", CASES)
def test_documented_bounds(name):
    model, exact = (copy.deepcopy(fitted(name)) for _ in range(2))
    exact._posterior().sizes = []
    found, expected = model.criteria(), exact.criteria()
    assert_allclose(found, expected, rtol=0, atol=0.4)
    assert found["elpd_loo"] == pytest.approx(expected["elpd_loo"], abs=0.2)

    found, expected = model.case_influence(), exact.case_influence()
    assert_allclose(found[["log_cpo", "kl"]], expected[["log_cpo", "kl"]], atol=0.02)
    flagged = (found["pareto_k"] > 0.5) | (expected["kl"] > 0.1)
    assert_allclose(found[flagged], expected[flagged], atol=1e-6)

    assert_allclose(model.residuals(), exact.residuals(), rtol=0.002, atol=1e-100)
    if hasattr(model, "outliers"):
        found, expected = model.outliers(), exact.outliers()
        assert_allclose(found.iloc[:, :2], expected.iloc[:, :2], rtol=0.005)
        assert_allclose(found.iloc[:, 2], expected.iloc[:, 2], atol=0.02)


@pytest.mark.parametrize("method", ["case_influence", "residuals", "outliers"])
def test_few_rows_need_every_draw(method, monkeypatch):
    model, work = copy.deepcopy(fitted("ordinary")), []
    original = passes.map_blocks

    def counting(function, draws, problem, n_jobs, rows):
        work.append(len(rows) * (len(draws) == model.n_draws))
        return original(function, draws, problem, n_jobs, rows)

    monkeypatch.setattr(passes, "map_blocks", counting)
    getattr(model, method)()
    # Which coreset passes its check is a matter of chance, so only rows are counted.
    assert 0 < sum(work) < passes._CHECKED_ROWS + 2 * N / 10
