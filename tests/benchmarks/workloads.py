"""The models, the data and the clock that the benchmarks share."""

import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
from sksurv.datasets import load_veterans_lung_cancer
from sksurv.preprocessing import OneHotEncoder

from skflexsurv import BayesianTwoPieceAFT, RMWAFTRegressor, make_target
from skflexsurv.datasets import make_two_piece_survival
from skflexsurv.families import BASELINES, MIXINGS

FAMILIES = [*BASELINES, *MIXINGS]
CENSORING = ["right", "left", "interval", "mixed", "entry"]
BUDGET = 2.0  # seconds, after which a measurement is not repeated
MAX_REPEATS = 9


def estimator(family, **params):
    params = {"random_state": 0, "verbose": False, **params}
    if family in BASELINES:
        return BayesianTwoPieceAFT(family=family, **params)
    return RMWAFTRegressor(mixing=family, **params)


def lung():
    from lifelines.datasets import load_lung

    frame = load_lung().dropna(subset="ph.ecog")
    event = frame["status"] == frame["status"].max()
    X = frame[["age", "sex", "ph.ecog"]].to_numpy(float)
    return X, make_target(time=frame["time"], event=event)


def veterans():
    X, y = load_veterans_lung_cancer()
    y = make_target(time=y["Survival_in_days"], event=y["Status"])
    return OneHotEncoder().fit_transform(X).to_numpy(float), y


def simulated(n_rows, n_columns, censoring="right"):
    """Return two-piece logistic data under one of the kinds of `CENSORING`."""
    share = 0.3 if censoring in ("right", "entry") else 0.0
    X, y = make_two_piece_survival(
        n_rows, n_columns, skew=0.3, scale=0.5, censoring=share, random_state=0
    )
    if censoring == "right":
        return X, y
    rng = np.random.default_rng(1)
    exact, late = y["time"], rng.random(n_rows) < 0.5
    if censoring == "entry":
        entry = late * rng.lognormal(-2.5, 0.5, n_rows)
        seen = exact > entry
        return X[seen], make_target(
            time=exact[seen], event=y["event"][seen], entry=entry[seen]
        )
    lower, upper = exact, exact
    if censoring in ("interval", "mixed"):
        phase = rng.random(n_rows)
        visit = np.exp((np.floor(2 * np.log(exact) + phase) - phase) / 2)
        between = late | (censoring == "interval")
        lower = np.where(between, visit, exact)
        upper = np.where(between, visit * np.exp(0.5), exact)
    if censoring in ("left", "mixed"):
        first = np.quantile(exact, 0.2)
        lower, upper = np.where(upper < first, 0.0, lower), np.maximum(upper, first)
    if censoring == "mixed":
        last = np.quantile(exact, 0.8)
        lower, upper = np.minimum(lower, last), np.where(lower > last, np.inf, upper)
    return X, make_target(lower=lower, upper=upper)


def timed(function, clock=time.process_time):
    """Return the seconds that a call takes, and its result."""
    start = clock()
    result = function()
    return clock() - start, result


def repeated(function, clock=time.process_time):
    """Time ``function(repeat)`` within the budget; return the `timed` pairs."""
    runs = []
    while len(runs) < MAX_REPEATS and sum(seconds for seconds, _ in runs) < BUDGET:
        runs.append(timed(lambda: function(len(runs)), clock))
    return runs


def median_seconds(function, clock=time.process_time):
    return np.median([seconds for seconds, _ in repeated(lambda _: function(), clock)])


def process_seconds(script):
    """Return the wall time of a script in a new interpreter, with bytecode cached."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    run = partial(
        subprocess.check_call, [sys.executable, "-c", script], env=environment
    )
    run()
    return median_seconds(run, time.perf_counter)
