"""Random effects against closed forms, adaptive quadrature and refitting."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    PriorWarning,
    RMWAFTRegressor,
    compare,
    make_target,
)
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._progress import Progress
from skflexsurv.datasets import make_rmw_survival, make_two_piece_survival
from skflexsurv.metrics import log_score
from tests.estimators.cases import LEVEL_ERROR, assert_same_draws, fit

WEIBULL = {"mixing": "none", "group_feature": -1}


def clustered(n_rows=120, n_groups=20, **options):
    options = {"mixing": "none", "random_state": 0, **options}
    return make_rmw_survival(n_rows, 1, n_groups=n_groups, **options)


@pytest.mark.parametrize(
    ("sizes", "group_sd"), [([1, 2, 3, 6] * 4, 1.5), ([40] * 4, 0.5), ([4] * 10, 0.0)]
)
def test_the_normal_mixed_model(sizes, group_sd):
    """Given the two sds everything is normal, so a grid over those is exact."""
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(len(sizes)), sizes)
    x = rng.normal(size=len(group))
    y = x + rng.normal(0, group_sd, len(sizes))[group] + rng.normal(0, 0.5, len(x))
    priors = {
        "intercept": stats.norm(0, 2),
        "coef": stats.norm(0, 2),
        "scale": stats.lognorm(1),
        "group_sd": stats.halfnorm(),
    }
    params = {"family": "normal", "skew": 0, "group_feature": 1, "priors": priors}
    model = fit(BayesianTwoPieceRegressor, np.c_[x, group], y, **params)

    sds, scales = (np.arange(100) + 0.5) * 0.03, np.linspace(0.2, 1.1, 91)
    log_density, below = np.empty((2, len(sds), len(scales)))
    effect = model.group_effects()["median"].iloc[0]
    for i, sd in enumerate(sds):
        shared = 4 + 4 * np.outer(x, x) + sd**2 * np.equal.outer(group, group)
        values, axes = np.linalg.eigh(shared)
        variance, link = values + scales[:, None] ** 2, sd**2 * (group == 0) @ axes
        log_density[i] = stats.norm.logpdf(y @ axes, 0, np.sqrt(variance)).sum(axis=1)
        spread = np.sqrt(sd**2 - link**2 @ (1 / variance.T))
        below[i] = stats.norm.cdf(effect, (y @ axes / variance) @ link, spread)
    log_density += priors["group_sd"].logpdf(sds)[:, None] + priors["scale"].logpdf(
        scales
    )
    evidence = special.logsumexp(log_density) + np.log(0.03 * 0.01)
    found = model.criteria(which="log_marginal_likelihood").iloc[0]
    assert found == pytest.approx(evidence, abs=0.1)
    weight = special.softmax(log_density)
    level = np.interp(model.group_sd_, sds + 0.015, weight.sum(axis=1).cumsum())
    assert_allclose([level, (weight * below).sum()], 0.5, atol=4.5 * LEVEL_ERROR)


@pytest.mark.parametrize(("n_groups", "group_sd"), [(4, 0.5), (40, 0.3), (40, 3.0)])
def test_a_kinked_likelihood_against_a_fine_grid(n_groups, group_sd):
    X, y = make_two_piece_survival(
        120,
        1,
        family="laplace",
        n_groups=n_groups,
        group_sd=group_sd,
        censoring=0.6,
        random_state=0,
    )
    params = {"family": "laplace", "skew": 0, "group_feature": -1, "n_draws": 100}
    result = fit(BayesianTwoPieceAFT, X, y, **params)._fit
    posterior, draws = LogPosterior(result.problem, None, Progress()), result.draws[::2]
    points = posterior.points(draws)
    with np.errstate(all="ignore"):
        posterior.refine_quadrature(posterior.points(result.draws))
        found = posterior.likelihood(posterior.parameters(points)[0])

    grid = np.linspace(-6, 6, 1201)[:, None, None]
    location = draws.intercept + X[:, :1] @ draws.coef + grid * draws.groups.sd
    law, log_time = stats.laplace(location, draws.scale), np.log(y["time"])[:, None]
    rows = np.where(
        y["event"][:, None], law.logpdf(log_time) - log_time, law.logsf(log_time)
    )
    groups = rows.reshape(len(grid), n_groups, -1, len(draws)).sum(axis=2)
    expected = special.logsumexp(
        groups + stats.norm.logpdf(grid) + np.log(0.01), axis=0
    )
    error = found - expected.sum(axis=0)
    # The estimate is noisy but unbiased, which keeps the posterior exact.
    assert error.std() < 0.6
    assert abs(np.exp(error).mean() - 1) < 0.01 + 4 * stats.sem(np.exp(error))


def test_leave_one_out_against_refits():
    X, y = clustered(60, 25, group_sd=1.5, shape=2, censoring=0.1)
    priors = {"shape": stats.lognorm(0.3, scale=2)}
    model = fit(RMWAFTRegressor, X, y, priors=priors, n_draws=4000, **WEIBULL)
    found = model.case_influence()["log_cpo"]
    for row in (found.idxmin(), 0, 30):
        weight = np.arange(60) != row
        refit = fit(
            RMWAFTRegressor, X, y, weight, priors=priors, n_draws=8000, **WEIBULL
        )
        expected = refit.log_predictive(X[[row]], y[[row]]).item()
        assert found[row] == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize("group_sd", [0.0, 0.8])
def test_compare_finds_whether_there_are_clusters(group_sd):
    X, y = clustered(300, 30, group_sd=group_sd)
    plain = fit(RMWAFTRegressor, X[:, :1], y, mixing="none")
    grouped = fit(RMWAFTRegressor, X, y, **WEIBULL)
    table = compare({"plain": plain, "grouped": grouped}, reference="plain")
    assert (table.loc["grouped", "log_bayes_factor"] > 0) == (group_sd > 0)
    assert (table.loc["grouped", "bic"] < table.loc["plain", "bic"]) == (group_sd > 0)
    assert np.isfinite(table.drop(columns="note")).all(axis=None)


def test_labels_of_any_type_give_one_fit():
    X, y = clustered()
    text = np.array([f"site {int(code):02d}" for code in X[:, 1]])
    frame = pd.DataFrame({"x": X[:, 0], "site": text})
    expected = fit(RMWAFTRegressor, X, y, **WEIBULL)
    for table in (
        frame,
        frame.astype({"site": "category"}),
        pl.DataFrame({"x": X[:, 0], "site": text}),
    ):
        model = fit(RMWAFTRegressor, table, y, mixing="none", group_feature="site")
        assert_same_draws(model, expected)
        assert list(model.group_effects().index) == sorted(set(text))
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict(table), model.predict(table))
    assert loaded.attach_data(table, y).criteria().equals(model.criteria())


def test_folds_within_and_between_groups_mean_what_they_should():
    X, y = clustered(240, 12, group_sd=1.5)
    frame = pd.DataFrame({"x": X[:, 0], "site": X[:, 1].astype(str)})
    steps = make_column_transformer(
        (StandardScaler(), ["x"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    model = RMWAFTRegressor(
        mixing="none", group_feature="site", n_draws=200, random_state=0
    )
    known, new = (
        cross_val_score(make_pipeline(steps, model), frame, y, scoring=log_score, cv=cv)
        for cv in (
            KFold(3, shuffle=True, random_state=0),
            GroupKFold(3).split(X, y, X[:, 1]),
        )
    )
    assert known.mean() > new.mean() + 0.3


def test_a_group_without_information_keeps_its_prior():
    X, y = clustered()
    model = fit(RMWAFTRegressor, X, y, X[:, 1] != 3, **WEIBULL)
    standardised = (
        model._fit.draws.groups.effects[3] / model.posterior_["group_sd"].ravel()
    )
    assert stats.kstest(standardised, "norm").pvalue > 1e-4


def test_groups_of_one_row_need_the_proper_prior():
    X, y = clustered(60, 60)
    with pytest.warns(PriorWarning, match="groups' effects can fit all the events"):
        model = fit(RMWAFTRegressor, X, y, n_draws=200, **WEIBULL)
    assert np.isfinite(model.predict(X)).all()


def test_delayed_entry_is_conditioned_on_given_the_effect():
    X, y = clustered(censoring=0)
    halves = make_target(
        time=np.r_[y["time"] / 2, y["time"]],
        event=np.r_[np.zeros(120), y["event"]],
        entry=np.r_[np.zeros(120), y["time"] / 2],
    )
    priors = {
        "intercept": stats.norm(),
        "coef": stats.norm(),
        "shape": stats.lognorm(1),
    }
    whole, split = (
        fit(RMWAFTRegressor, *data, priors=priors, **WEIBULL).criteria(
            which="log_marginal_likelihood"
        )
        for data in ((X, y), (np.r_[X, X], halves))
    )
    assert split.iloc[0] == pytest.approx(whole.iloc[0], abs=0.15)


@pytest.mark.parametrize(
    ("labels", "params", "message"),
    [
        (np.r_[np.nan, np.arange(119) // 4], {}, "missing in row 0"),
        (np.zeros(120), {}, "single group"),
        (np.arange(120) // 2, {"n_draws": 10**7}, "60 groups is over the limit"),
    ],
)
def test_bad_groups_are_refused(labels, params, message):
    X, y = clustered()
    with pytest.raises(ValueError, match=message):
        fit(RMWAFTRegressor, np.c_[X[:, 0], labels], y, **WEIBULL, **params)
