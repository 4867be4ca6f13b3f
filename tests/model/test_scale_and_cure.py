"""Scale effects, a cure fraction and a background hazard, against other libraries."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lifelines import ExponentialFitter, MixtureCureFitter, WeibullAFTFitter
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.compose import make_column_selector
from sklearn.model_selection import GridSearchCV
from sksurv.datasets import load_gbsg2

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    ImproperPosteriorError,
    RMWAFTRegressor,
    compare,
    contrast,
    make_target,
)
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._progress import Progress
from skflexsurv.datasets import make_rmw_survival, make_two_piece_survival
from skflexsurv.metrics import log_score
from tests.estimators.cases import (
    assert_same_draws,
    assert_same_posterior,
    every_aft_class,
    every_class,
    fit,
    predictions,
    right_censored,
)
from tests.reference_data import read_csv

EFFECTS = {"scale_coef": [0.4, 0], "cure": 0.3, "cure_coef": [0, 1]}
LARGER = {"scale_features": [0], "cure": [1]}


@pytest.fixture(scope="module")
def trial():
    X, y = load_gbsg2()
    frame = pd.DataFrame({"treated": X["horTh"] == "yes", "nodes": np.log(X["pnodes"])})
    years = y["time"] / 365.25
    return (
        frame.astype(float),
        years,
        y["cens"],
        np.exp(-9.5 + 0.095 * (X["age"] + years)),
    )


def maximum(model, n_parameters):
    """Return the estimate and the log likelihood there."""
    n_rows = len(model._fit.problem.X)
    bic = model.criteria(which="bic").item()
    return model.point_estimate("mle"), (n_parameters * np.log(n_rows) - bic) / 2


@pytest.mark.filterwarnings("ignore:::lifelines")
def test_the_maximum_with_scale_effects_is_lifelines(trial):
    X, time, event, _ = trial
    peer = WeibullAFTFitter().fit(X.assign(t=time, e=event), "t", "e", ancillary=True)
    y = make_target(time=time, event=event)
    found, height = maximum(
        fit(RMWAFTRegressor, X, y, mixing="none", scale_features="all"), 6
    )
    assert height == pytest.approx(peer.log_likelihood_, abs=1e-3)
    assert_allclose(found[X.columns], peer.params_["lambda_"][X.columns], atol=2e-3)
    on_scale = found[["scale_coef[treated]", "scale_coef[nodes]"]]
    assert_allclose(on_scale, -peer.params_["rho_"][X.columns], atol=2e-3)


def test_the_maximum_with_a_cure_fraction_is_lifelines():
    _, y = make_rmw_survival(
        400, coef=[0], mixing="none", shape=1, cure=0.4, random_state=0
    )
    peer = MixtureCureFitter(ExponentialFitter()).fit(y["time"], y["event"])
    found, height = maximum(
        fit(RMWAFTRegressor, None, y, mixing="none", shape=1, cure=True), 2
    )
    assert height == pytest.approx(peer.log_likelihood_, abs=1e-3)
    assert special.expit(found["cure_intercept"]) == pytest.approx(
        peer.cured_fraction_, abs=1e-3
    )


def test_the_maxima_are_flexsurvs(trial):
    """From flexsurv 2.3.2, with the formula ``Surv(time, event) ~ treated + nodes``."""
    X, time, event, hazard = trial
    # anc = list(sdlog = ~nodes), dist = "lognormal"
    params = {"family": "normal", "skew": 0, "scale_features": ["nodes"]}
    y = make_target(time=time, event=event)
    found, height = maximum(fit(BayesianTwoPieceAFT, X, y, **params), 5)
    assert height == pytest.approx(-809.293105, abs=1e-3)
    scale = np.exp(0.11894934 - 0.07384184 * X["nodes"].mean())
    assert_allclose(found, [1.974090, 0.342992, -0.481094, scale, -0.073842], atol=2e-3)

    # bhazard = hazard, dist = "weibull"
    y = make_target(time=time, event=event, background_hazard=hazard)
    model = fit(RMWAFTRegressor, X, y, mixing="none")
    found, height = maximum(model, 4)
    assert height == pytest.approx(-785.672044, abs=1e-3)
    assert_allclose(
        found[:4], [2.352971, 0.384275, -0.474845, np.exp(0.306039)], atol=2e-3
    )
    assert model.propriety_.prior == "proper"
    with pytest.raises(ImproperPosteriorError, match="background hazard"):
        fit(RMWAFTRegressor, X, y, coef_prior="flat")
    with pytest.raises(ValueError, match="background hazard needs"):
        fit(BayesianTwoPieceRegressor, X, y)


class Posed(Exception):
    """Carries a problem out of ``fit``, before it is sampled."""


@pytest.mark.parametrize("n_groups", [0, 30])
@every_aft_class
def test_the_gradient_of_the_whole_model(cls, n_groups, monkeypatch):
    def stop(self, problem):
        raise Posed(problem)

    monkeypatch.setattr(cls, "_draw", stop)
    X, y = make_rmw_survival(
        150, 2, **EFFECTS, background_hazard=0.05, n_groups=n_groups, random_state=0
    )
    priors = {
        "intercept": stats.uniform(-3, 6),
        "coef": {1: stats.uniform(-2, 2)},
        "cure_intercept": stats.norm(),
    }
    group = -1 if n_groups else None
    with pytest.raises(Posed) as posed:
        fit(cls, X + 1, y, **LARGER, priors=priors, group_feature=group)
    posterior = LogPosterior(posed.value.args[0], None, Progress())
    noise = np.random.default_rng(0).normal(0, 0.2, (posterior.dimension, 4))
    points = posterior.start[:, None] + noise
    with np.errstate(all="ignore"):
        if n_groups:
            posterior.likelihood._set_nodes(256)
        value, gradient = posterior.with_gradient(points)
        steps = 1e-4 * np.eye(len(points))[:, :, None]
        expected = [
            (posterior(points + h) - posterior(points - h)) / 2e-4 for h in steps
        ]
        assert_allclose(value, posterior(points), rtol=1e-7)
    assert_allclose(gradient, expected, atol=0.01, rtol=1e-3)


@every_aft_class
def test_every_method_takes_the_larger_model(cls):
    X, y = make_rmw_survival(300, 2, **EFFECTS, theta=5, random_state=0)
    model = fit(cls, X, y, **LARGER)
    table = model.summary()
    for name, truth in {"scale_coef[x0]": 0.4, "cure_coef[x1]": 1}.items():
        assert abs(table.loc[name, "median"] - truth) < 4 * table.loc[name, "sd"]
        assert table.loc[name, "p_positive"] > 0.99
    assert model.scale_coef_.shape == model.cure_coef_.shape == (1,)
    assert np.isinf(model.predict_median(X)).any()
    assert np.isfinite(model.predict(X)).all()
    criteria = model.criteria()
    assert criteria["dic"] == pytest.approx(criteria["waic"], abs=3)
    assert criteria["waic"] == pytest.approx(-2 * criteria["elpd_loo"], abs=1)
    assert np.isfinite(model.residuals("deviance")).all()
    assert model.to_arviz().posterior["cure_coef"].cure_feature.values == ["x1"]
    loaded = pickle.loads(pickle.dumps(model))
    for name, call in predictions(loaded, X, y).items():
        assert_array_equal(call(), predictions(model, X, y)[name]())


def test_outliers_with_cure_and_background_against_quadrature():
    X, y = make_rmw_survival(60, 2, **EFFECTS, background_hazard=0.1, random_state=0)
    entry = np.where(np.arange(60) % 3, 0, y["time"] / 2)
    y = make_target(
        time=y["time"],
        event=y["event"],
        entry=entry,
        background_hazard=np.full(60, 0.1),
    )
    priors = {
        "intercept": stats.norm(0, 0.3),
        "coef": stats.norm(0, 0.3),
        "shape": stats.lognorm(0.2, scale=1.5),
    }
    model = fit(
        RMWAFTRegressor, X, y, mixing="exponential", n_draws=40, priors=priors, **LARGER
    )
    found = model.outliers()

    draws = {name: np.concatenate(v).T for name, v in model.posterior_.items()}
    unit = np.exp(draws["intercept"] + X @ draws["coef"])
    shape = draws["shape"] / np.exp((X[:, :1] - X[:, 0].mean()) @ draws["scale_coef"])
    odds = np.exp(draws["cure_intercept"] + X[:, 1:] @ draws["cure_coef"])
    time, event = y["time"][:, None], y["event"][:, None]
    at_exit, at_entry = (time / unit) ** shape, (entry[:, None] / unit) ** shape

    def likelihood(frailty):
        uncured = np.exp(-frailty * at_exit)
        density = frailty * shape * at_exit / time * uncured
        return np.where(event, density + 0.1 * (odds + uncured), odds + uncured)

    log_grid = np.linspace(-30, 4, 400)[:, None, None]
    grid = np.exp(log_grid)
    joint = likelihood(grid) * grid * np.exp(-grid) * (log_grid[1] - log_grid[0])
    marginal = joint.sum(axis=0) / (odds + 1 / (1 + at_entry))
    reference = np.where(event, 1, 0.5) / (1 + at_entry)
    weibull = likelihood(reference) / (odds + np.exp(-reference * at_entry))
    frailty = (grid * joint).sum(axis=0) / joint.sum(axis=0)
    assert_allclose(found["frailty"], frailty.mean(axis=1), rtol=1e-4)
    expected = -np.log((weibull / marginal).mean(axis=1))
    assert_allclose(found["log_bayes_factor"], expected, atol=1e-4)


@every_class
def test_an_unselected_column_plays_no_part(cls):
    X, y = right_censored()
    frame = pd.DataFrame({"unused": np.arange(120.0), "a": X[:, 0], "b": X[:, 1]})
    alone = fit(cls, X, y, scale_features=[1])
    for location, scale in (
        (["a", "b"], "b"),
        ([False, True, True], [-1]),
        (make_column_selector("^[ab]$"), make_column_selector("b")),
    ):
        model = fit(cls, frame, y, location_features=location, scale_features=scale)
        assert model.coef_[0] == 0
        assert_allclose(model.coef_[1:], alone.coef_, rtol=1e-4)
    assert "unused" not in model.summary().index
    assert_allclose(model.predict(frame.assign(unused=-5)), alone.predict(X), rtol=1e-3)


def test_units_and_counts_change_nothing():
    X, y = make_two_piece_survival(200, 2, **EFFECTS, random_state=0)
    model = fit(BayesianTwoPieceAFT, X, y, **LARGER)
    other = make_target(time=y["time"] * 24, event=y["event"])
    rescaled = fit(BayesianTwoPieceAFT, 1000 * X + 7, other, **LARGER)
    # The samplers' coordinates are free of units, so the densities differ by a
    # constant.
    first, second = (
        LogPosterior(m._fit.problem, None, Progress()) for m in (model, rescaled)
    )
    points = first.points(model._fit.draws)
    assert np.ptp(first(points) - second(points)) < 1e-8
    expected, found = first.draws(points).report(), second.draws(points).report()
    for name in "coef", "scale_coef", "cure_coef":
        assert_allclose(1000 * found[name], expected[name], rtol=1e-8)
    counts = 1 + np.arange(200) % 2
    weighted = BayesianTwoPieceAFT(**LARGER, random_state=0).fit(X, y, counts)
    repeated = fit(BayesianTwoPieceAFT, X.repeat(counts, 0), y.repeat(counts), **LARGER)
    assert_same_posterior(weighted, repeated)
    assert_same_draws(
        fit(RMWAFTRegressor, X, y, mixing="none", cure=[]),
        fit(RMWAFTRegressor, X, y, mixing="none", cure=True),
    )


@pytest.mark.parametrize("present", [True, False])
def test_compare_and_a_search_find_whether_the_effects_are_there(present):
    X, y = make_two_piece_survival(500, 2, **EFFECTS if present else {}, random_state=0)
    grid = {"plain": {}, "scale": {"scale_features": "all"}, "cure": {"cure": "all"}}
    models = {k: fit(BayesianTwoPieceAFT, X, y, skew=0, **v) for k, v in grid.items()}
    factors = compare(models, reference="plain")["log_bayes_factor"].drop("plain")
    assert ((factors > 0) == present).all()
    if present:
        model = BayesianTwoPieceAFT(n_draws=200, random_state=0)
        search = GridSearchCV(model, {"cure": [False, [1]]}, scoring=log_score, cv=2)
        assert search.fit(X, y).best_params_ == {"cure": [1]}


@pytest.mark.parametrize("failed", [0.1, 0.3])
def test_without_a_plateau_the_whole_ridge_is_sampled(failed):
    """Against a grid over the odds of cure, the shape and the hazard by the end."""
    rng, n_rows = np.random.default_rng(0), 2000
    time = (rng.exponential(size=n_rows) / -np.log1p(-failed)) ** (1 / 1.5)
    time[rng.random(n_rows) < 0.5] = np.inf
    events, y = time[time < 1], make_target(time=time.clip(0, 1), event=time < 1)
    model = fit(RMWAFTRegressor, None, y, mixing="none", cure=True, n_draws=16_000)

    odds, shape, hazard = np.ix_(
        np.linspace(-10, 5, 150),
        np.geomspace(0.9, 2.5, 30),
        np.geomspace(0.01, 20, 800),
    )
    cured, powers = special.expit(odds), (events ** shape[..., None]).sum(axis=-1)
    log_density = len(events) * np.log((1 - cured) * shape * hazard) - hazard * powers
    log_density += (
        shape * np.log(events).sum() - np.log(shape) + stats.logistic.logpdf(odds)
    )
    log_density += (n_rows - len(events)) * np.log(
        cured + (1 - cured) * np.exp(-hazard)
    )
    margin, q = (
        special.softmax(log_density).sum(axis=(1, 2)),
        np.array([0.025, 0.5, 0.975]),
    )
    quantiles = np.interp(q, margin.cumsum() - margin / 2, odds.ravel())
    found = (model.posterior_["cure_intercept"][..., None] < quantiles).mean(
        axis=(0, 1)
    )
    assert (np.abs(found - q) < 4.5 * np.sqrt(q * (1 - q) / 4000)).all()


def colon(kind):
    frame = read_csv("colon").query(f"etype == {kind}")
    return pd.DataFrame({"treated": frame["rx"] == "Lev+5FU"}), frame


def test_colon_deaths_differ_in_spread():
    X, frame = colon(2)
    y = make_target(time=frame["time"], event=frame["status"])
    plain, larger = (
        fit(BayesianTwoPieceAFT, X, y, scale_features=s) for s in (None, "all")
    )
    assert compare({"plain": plain, "larger": larger}).index[0] == "larger"
    curves = larger.predict_survival_function(pd.DataFrame({"treated": [True, False]}))
    benefit = contrast(curves[0], curves[1], "survival", 1826)["median"].item()
    assert benefit == pytest.approx(
        0.104, abs=0.015
    )  # Kaplan–Meier's, with an sd of 0.03


@every_aft_class
def test_colon_recurrence_levels_off(cls):
    X, frame = colon(1)
    event = (frame["status"] == 1) & (frame["time"] <= 1095)
    y = make_target(time=frame["time"].clip(upper=1095), event=event)
    params = {"mixing": "none"} if cls is RMWAFTRegressor else {}
    plain, larger = (fit(cls, X, y, cure=cure, **params) for cure in (False, "all"))
    assert compare({"plain": plain, "larger": larger}).index[0] == "larger"
    curve = larger.predict_survival_function(pd.DataFrame({"treated": [True]}))
    band = curve.summary("survival", 8 * 365.25)
    assert band["lower"].item() < 0.599 < band["upper"].item()  # in the full follow-up
