"""Simulated targets of every kind, and their likelihood straight from SciPy."""

import numpy as np
from scipy import stats

from skflexsurv import make_target

SCHEMES = ("right", "left", "interval", "entry", "mixed")


def simulate(scheme, n=120, seed=0, errors=stats.logistic):
    """Return X and a target with the fields lower, upper and entry."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(4 * n, 2))
    time = np.exp(1 + X @ [0.5, -0.3] + 0.5 * errors.rvs(size=4 * n, random_state=rng))
    entry = np.zeros(4 * n)
    if scheme in ("entry", "mixed"):
        entry = rng.uniform(0, 2, 4 * n) * (rng.random(4 * n) < 0.5)
    seen = np.flatnonzero(time > entry)[:n]
    X, time, entry = X[seen], time[seen], entry[seen]

    kind = {"entry": "right"}.get(scheme, scheme)
    kind = rng.choice(SCHEMES[:3], n) if scheme == "mixed" else np.full(n, kind)
    first = entry + rng.exponential(4, n)
    second = first + rng.exponential(4, n)
    before = (time <= first) & (kind != "right")
    between = (time > first) & (time <= second) & (kind == "interval")
    after = (time > second) & (kind != "left")
    lower = np.select([before, between, after], [entry, first, second], time)
    upper = np.select([before, between, after], [first, second, np.inf], time)
    return X, make_target(lower=lower, upper=upper, entry=entry)


def flat_draws(model):
    return {
        name: values.reshape(-1, *values.shape[2:])
        for name, values in model.posterior_.items()
    }


def log_logistic(draws, X):
    """Return the symmetric logistic model's time distribution, as (draws, rows)."""
    location = draws["intercept"][:, None] + draws["coef"] @ X.T
    return stats.fisk(1 / draws["scale"][:, None], scale=np.exp(location))


def likelihood(distribution, y):
    lower, upper = y["lower"], y["upper"]
    between = distribution.sf(lower) - distribution.sf(upper)
    seen = np.where(lower == upper, distribution.pdf(lower), between)
    return seen / distribution.sf(y["entry"])
