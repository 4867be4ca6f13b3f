"""Fitted models, easy and hard, and predictions by brute force over all draws."""

from functools import cache

import numpy as np
import pytest
from scipy.optimize.elementwise import bracket_root, find_root
from scipy.special import expit, log_expit, logsumexp
from sklearn.base import clone

from skflexsurv import BayesianTwoPieceAFT, PriorWarning, RMWAFTRegressor, make_target
from skflexsurv.families import BASELINES, MIXINGS
from tests import reference_data


def simulate(n=200, p=3, noise="logistic", seed=0, censored=0.3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    error = {
        "logistic": rng.logistic(size=n),
        "normal": rng.normal(size=n),
        "heavy": rng.standard_t(1.3, size=n).clip(-100, 100),
        "right_only": np.abs(rng.normal(size=n)),
        "left_only": -np.abs(rng.normal(size=n)),
    }[noise]
    log_time = 3 + X @ np.linspace(1, -0.5, p) / np.sqrt(p) + 0.5 * error
    end = np.quantile(log_time, 1 - censored) + rng.normal(size=n)
    return X, make_target(time=np.exp(np.minimum(log_time, end)), event=log_time <= end)


def _with_eventless_category():
    X, y = simulate()
    rare = np.isin(np.arange(len(y)), np.flatnonzero(~y["event"])[:3])
    return np.column_stack([X, rare]), y


FAMILIES = {
    **{name: BayesianTwoPieceAFT(family=name) for name in BASELINES},
    **{f"rmw_{name}": RMWAFTRegressor(mixing=name) for name in MIXINGS},
}
HARD = {
    "lung": ("logistic", lambda: reference_data.load("lung")),
    "lung_laplace": ("laplace", lambda: reference_data.load("lung")),
    "veteran": ("rmw_gamma", lambda: reference_data.load("veteran")),
    "imotor": ("normal", lambda: reference_data.load("imotor")),
    "bcdeter": ("logistic", lambda: reference_data.load("bcdeter")),
    "heavy_tails": ("student_t", lambda: simulate(300, noise="heavy")),
    "left_wall": ("normal", lambda: simulate(300, 2, "right_only")),
    "right_wall": ("laplace", lambda: simulate(2000, 2, "left_only")),
    "eventless_category": ("logistic", _with_eventless_category),
    "wide": ("rmw_none", lambda: simulate(40, 60)),
    "six_rows": ("normal", lambda: simulate(6, 1, censored=0)),
    "no_covariates": ("logistic", lambda: (np.ones((200, 1)), simulate()[1])),
    "large": ("logistic", lambda: simulate(8000, 5)),
    "mostly_censored": ("rmw_none", lambda: simulate(6000, 3, censored=0.85)),
}


def simulate_larger(n, scale=0.0, cure=False, n_groups=0):
    """Return rows whose spread, cure fraction or group, in a last column, matters."""
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.random(n) < 0.5, rng.normal(size=(n, 2))])
    spread = 0.4 * np.exp(scale * (X[:, 0] - X[:, 1]))
    log_time = 3 + X @ [0.5, -0.3, 0.2] + spread * rng.logistic(size=n)
    if cure:
        log_time[rng.random(n) < expit(-0.7 + X[:, 0] + 0.5 * X[:, 2])] = np.inf
    if n_groups:
        X = np.column_stack([X, np.arange(n) % n_groups])
        log_time += rng.normal(0, 0.6, n_groups)[np.arange(n) % n_groups]
    end = 4.8 + 0.5 * rng.normal(size=n)
    return X, make_target(time=np.exp(np.minimum(log_time, end)), event=log_time <= end)


# The family, the estimator's parameters and those of the data.
LARGER = {
    "scale": ("logistic", {"scale_features": "all"}, {"n": 300, "scale": 0.5}),
    "scale_large": ("rmw_none", {"scale_features": "all"}, {"n": 4000, "scale": 0.6}),
    "cure": ("normal", {"cure": [0, 2]}, {"n": 300, "cure": True}),
    "cure_and_scale": (
        "logistic",
        {"cure": "all", "scale_features": [0, 1]},
        {"n": 2000, "cure": True, "scale": 0.3},
    ),
    "groups": ("rmw_none", {"group_feature": 3}, {"n": 120, "n_groups": 30}),
}


@cache
def fitted(name):
    """Return a model with its data; it is shared, so leave it unchanged."""
    if name in LARGER:
        family, params, data = LARGER[name]
        X, y = simulate_larger(**data)
        return (
            clone(FAMILIES[family]).set_params(random_state=0, **params).fit(X, y),
            X,
            y,
        )
    family, load = HARD.get(name, (name, simulate))
    X, y = load()
    X = np.asarray(X, float)
    template = FAMILIES[family]
    model = type(template)(**{**template.get_params(), "random_state": 0})
    if name in ("eventless_category", "wide"):
        with pytest.warns(PriorWarning):
            return model.fit(X, y), X, y
    return model.fit(X, y), X, y


def near_and_far(X, count, seed=0):
    """Return training rows, and made-up ones out to ten times their spread."""
    rng = np.random.default_rng(seed)
    reach = np.geomspace(0.2, 10, count)[:, None] * X.std(axis=0)
    made_up = X.mean(axis=0) + reach * rng.normal(size=reach.shape)
    return np.vstack([rng.choice(X, count), X[X[:, -1].argmax()], made_up])


@np.errstate(all="ignore")
def log_survival_by_draw(model, row, times, chosen=np.s_[:]):
    """Return (times, draws); the times may have an axis of draws too."""
    draws, times = model._fit.draws[chosen], np.reshape(times, (len(times), -1))
    location, scale = draws.intercept + row[: len(draws.coef)] @ draws.coef, draws.scale
    linear = {
        k: p.intercept + row[p.columns] @ p.coef for k, p in draws.ancillary.items()
    }
    if draws.groups is not None:
        location = location + draws.groups.effects[int(row[-1])]
    z = (np.log(times) - location) / (scale * np.exp(linear.get("scale", 0)))
    values = draws.errors.logsf(z)
    if "cure" in linear:
        values = np.logaddexp(
            log_expit(linear["cure"]), log_expit(-linear["cure"]) + values
        )
    return values


def log_survival(model, X, times):
    """Return the log of the mean over all draws, at shared or per-row times."""
    times = np.broadcast_to(times, (len(X), np.shape(times)[-1]))
    by_draw = (
        log_survival_by_draw(model, *pair) for pair in zip(X, times, strict=True)
    )
    return np.array([logsumexp(v, axis=1, b=1 / v.shape[1]) for v in by_draw])


def residual_quantile(model, row, elapsed, q):
    """Solve S(elapsed + t) = (1 - q) S(elapsed) with SciPy."""
    start = log_survival(model, [row], [elapsed])[0, 0] if elapsed else 0

    def excess(log_time, level):
        times = elapsed + np.exp(log_time.ravel().clip(-700, 700))
        values = log_survival(model, [row], times).reshape(log_time.shape)
        return np.log1p(-level) + start - values.clip(-1e6)

    bracket = bracket_root(excess, np.zeros(len(q)), args=(q,)).bracket
    return np.exp(find_root(excess, bracket, args=(q,), tolerances={"xatol": 1e-5}).x)
