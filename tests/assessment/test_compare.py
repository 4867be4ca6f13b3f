"""What `compare` separates, and what it refuses."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    RMWAFTRegressor,
    compare,
)
from skflexsurv.datasets import make_rmw_survival, make_two_piece_survival
from skflexsurv.families import StudentT

X, y = make_two_piece_survival(120, random_state=0)


def two_piece(X=X, y=y, weight=None, **params):
    return BayesianTwoPieceAFT(**params, random_state=0).fit(X, y, weight)


def mixture(X=X, y=y, **params):
    return RMWAFTRegressor(**params, random_state=0).fit(X, y)


@pytest.mark.parametrize(
    ("simulate", "fit", "truth", "plain", "rich", "simple"),
    [
        (make_two_piece_survival, two_piece, {"skew": 0.6}, {}, {}, {"skew": 0.0}),
        (
            make_two_piece_survival,
            two_piece,
            {"family": StudentT(df=2.5)},
            {"family": "normal"},
            {"family": "student_t"},
            {"family": "normal"},
        ),
        (
            make_rmw_survival,
            mixture,
            {"shape": 3.0, "theta": 0.8},
            {"mixing": "none"},
            {},
            {"mixing": "none"},
        ),
    ],
    ids=["skew", "tails", "frailty"],
)
def test_separation(simulate, fit, truth, plain, rich, simple):
    def table(**params):
        data = simulate(1000, **params, random_state=0)
        models = {"simple": fit(*data, **simple), "rich": fit(*data, **rich)}
        return compare(models, reference="simple")

    found = table(**truth)
    assert list(found.index) == ["rich", "simple"]
    best = found.loc["rich"]
    assert best["elpd_diff"] > 2 * best["elpd_diff_se"]
    assert min(best["log_bayes_factor"], best["log_pseudo_bayes_factor"]) > 10
    assert table(**plain).loc["rich", "log_bayes_factor"] < 1


def test_differences_are_paired():
    models = {name: two_piece(family=name, skew=0.0) for name in ["normal", "laplace"]}
    table = compare(models)
    best, worst = (models[name] for name in table.index)
    gain = worst.case_influence()["log_cpo"] - best.case_influence()["log_cpo"]
    assert list(table["elpd_diff"]) == pytest.approx([0, gain.sum()], abs=0.05)
    error = np.sqrt(len(X)) * np.std(gain)
    assert list(table["elpd_diff_se"]) == pytest.approx([0, error], abs=0.05)
    difference = worst.criteria() - best.criteria()
    row = table.iloc[1]
    assert row["log_bayes_factor"] == difference["log_marginal_likelihood"]
    assert row["log_pseudo_bayes_factor"] == difference["lpml"]
    assert list(table["note"]) == ["", ""]


def test_pipelines_and_searches():
    pipe = make_pipeline(StandardScaler(), BayesianTwoPieceAFT(random_state=0))
    search = GridSearchCV(pipe, {"bayesiantwopieceaft__skew": [0.0]}, cv=2)
    table = compare(
        {"pipe": pipe.fit(X, y), "search": search.fit(X, y)}, reference="search"
    )
    expected = pipe[-1].skew_log_bayes_factor()
    assert table.loc["pipe", "log_bayes_factor"] == pytest.approx(expected, abs=0.05)


PAIRS = {
    "unrelated priors": lambda: (two_piece(), mixture()),
    "log time": lambda: (
        two_piece(),
        BayesianTwoPieceRegressor(random_state=0).fit(X, y),
    ),
    "the other the proper": lambda: (two_piece(), two_piece(coef_prior=2.5)),
    "X differs": lambda: (two_piece(), two_piece(X[:, :2])),
    "flat and X": lambda: (two_piece(), two_piece(X * 10)),
    "weights differ": lambda: (two_piece(), two_piece(weight=np.full(len(X), 2))),
    "power differ": lambda: (two_piece(), two_piece(scale_prior_power=2.0)),
    "families differ": lambda: (
        two_piece(scale_prior_power=2.0),
        two_piece(scale_prior_power=2.0, family="normal"),
    ),
    "diffuse": lambda: (mixture(), mixture(shape=1.0)),
    "diffuse prior": lambda: (mixture(), mixture(shape_prior=(1, 1))),
}


@pytest.mark.parametrize("reason", PAIRS)
def test_arbitrary_bayes_factors_are_left_empty(reason):
    other = compare(dict(enumerate(PAIRS[reason]()))).iloc[1]
    assert np.isnan(other["log_bayes_factor"])
    assert reason in other["note"]
    assert np.isnan(other["elpd_diff"]) == (reason == "weights differ")


@pytest.mark.parametrize(
    "pair",
    [
        lambda: (two_piece(), two_piece(np.c_[X[:, ::-1], X[:, 0]])),
        lambda: (two_piece(coef_prior=1.0), two_piece(X[:, :2], coef_prior=1.0)),
        lambda: [two_piece(scale_prior_power=2.0, skew=s) for s in ("estimate", 0.0)],
        lambda: (mixture(shape_prior=(1, 1)), mixture(shape=1.0)),
        lambda: (mixture(), mixture(mixing="none")),
    ],
)
def test_meaningful_bayes_factors_are_given(pair):
    assert compare(dict(enumerate(pair())))["log_bayes_factor"].notna().all()


def test_refusals():
    model = two_piece()
    changed = y.copy()
    changed["event"][7] ^= True
    with pytest.raises(ValueError, match=r"different targets \(first at row 7"):
        compare({"a": model, "b": two_piece(y=changed)})
    with pytest.raises(ValueError, match="120 rows against 100"):
        compare({"a": model, "b": two_piece(X[:100], y[:100])})
    with pytest.raises(NotFittedError):
        compare({"a": model, "b": BayesianTwoPieceAFT()})
    with pytest.raises(TypeError, match="Ridge"):
        compare({"a": model, "b": Ridge()})
    with pytest.raises(TypeError, match="dict"):
        compare([model])
    with pytest.raises(ValueError, match="empty"):
        compare({})
    with pytest.raises(ValueError, match="reference must be"):
        compare({"a": model}, reference="b")
