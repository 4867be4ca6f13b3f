"""The table of speed targets, with both sides measured in one run."""

import multiprocessing
import os
import platform
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored

from tests.benchmarks import sampling
from tests.benchmarks.workloads import (
    FAMILIES,
    estimator,
    lung,
    median_seconds,
    process_seconds,
    simulated,
    timed,
    veterans,
)

PACKAGES = ("numpy", "scipy", "scikit-survival", "lifelines", "numpyro", "nutpie")
WITHOUT_CLOSED_FORM = (
    "student_t",
    "generalized_hyperbolic",
    "inverse_gamma",
    "lognormal",
)
LINE = "{:<46}{:>11}{:>11}  {:<7}{:<17}{:>8}{:>8}  {:<7}{}"


class Result(NamedTuple):
    """One line of the table; ``target`` is the least advantage that is good enough."""

    task: str
    ours: float
    theirs: float
    unit: str
    peer: str
    target: float
    note: str = ""

    @property
    def advantage(self):
        ratio = self.ours / self.theirs
        return ratio if self.unit == "ESS/s" else 1 / ratio

    def __str__(self):
        advantage = self.advantage
        verdict = "met" if advantage >= self.target else "MISSED"
        return LINE.format(
            self.task,
            *(
                f"{x:,.0f}" if x >= 100 else f"{x:.3g}"
                for x in (self.ours, self.theirs)
            ),
            self.unit,
            self.peer,
            f"{advantage:.2f}x",
            f"{self.target:.2g}x",
            "" if np.isnan(advantage) else verdict,
            self.note,
        )


def load(options, loader, *args):
    return simulated(80, 2) if options.tiny else loader(*args)


def versions():
    found = {d.name.lower(): d.version for d in metadata.distributions()}
    return {name: found[name] for name in PACKAGES if name in found}


def absent(options, peer):
    """Return why a peer cannot be measured, or nothing if it can."""
    if options.no_peers:
        return "peer skipped"
    return "" if peer.lower() in versions() else f"{peer} is not installed"


def race(task, fit, peer, make_sampler, target, options):
    """Measure effective draws a second on both sides, and check that they agree."""
    ours, posterior = sampling.ess_per_second(fit)
    theirs, note = np.nan, absent(options, peer)
    if not note:
        theirs, peer_posterior = sampling.ess_per_second(make_sampler())
        gap = sampling.disagreement(posterior, peer_posterior)
        note = f"posteriors {'agree' if gap < 4.5 else 'DISAGREE'} ({gap:.1f} se)"
    return Result(task, ours, theirs, "ESS/s", peer, target, note)


def effective_draws(task, family, data, peer, target, options, chains=4):
    X, y = load(options, *data)

    def fit(seed):
        return (
            estimator(family, coef_prior="flat", random_state=seed).fit(X, y).posterior_
        )

    estimator(family).fit(*simulated(80, 2))  # as for the peer, one-off set-up is free
    make = partial(sampling.peer_sampler, peer, family, X, y, 1000, chains)
    result = race(task, fit, peer, make, target, options)
    yield result

    if family == "gamma" and not absent(options, peer):
        # The prior on the cv is most of the peer's cost; its best case goes without.
        sample = sampling.peer_sampler(peer, "gamma_simple_prior", X, y, 1000)
        theirs, _ = sampling.ess_per_second(sample)
        task = f"{task}, the peer with a cheaper prior"
        yield result._replace(task=task, theirs=theirs, note="")


def lifelines_fit(X, y, **params):
    """Return a function that fits lifelines' log-logistic model."""
    from lifelines import LogLogisticAFTFitter

    frame = pd.DataFrame(X).add_prefix("x").assign(time=y["time"], event=y["event"])
    return lambda: LogLogisticAFTFitter(**params).fit(frame, "time", "event")


def every_family(options):
    first_fits = set()
    for name, loader in (("lung", lung), ("Veterans", veterans)):
        X, y = load(options, loader)
        missing = absent(options, "lifelines")
        theirs = np.nan if missing else median_seconds(lifelines_fit(X, y))
        for family in FAMILIES:
            fit = partial(estimator(family).fit, X, y)
            note = missing
            if family not in first_fits:
                first_fits.add(family)
                note = f"first fit {1e3 * timed(fit)[0]:.0f} ms {missing}"
            target = 1 / 3 if family in WITHOUT_CLOSED_FORM else 1.0
            ours = median_seconds(fit)
            task = f"fit {name}, {family}"
            yield Result(
                task, 1e3 * ours, 1e3 * theirs, "ms", "lifelines", target, note
            )


def fit_large(options, use_lifelines):
    """Return the wall time of one fit, and the whole process's peak memory in MB."""
    import resource

    X, y = load(options, simulated, 1_000_000, 20)
    ours = partial(estimator("logistic", n_jobs=2).fit, X, y)
    seconds, _ = timed(
        lifelines_fit(X, y) if use_lifelines else ours, time.perf_counter
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def million_rows(options):
    def measure(use_lifelines):
        # A child of the fork server does not inherit this process's peak memory.
        context = multiprocessing.get_context("forkserver")
        with ProcessPoolExecutor(1, context) as pool:
            return pool.submit(fit_large, options, use_lifelines).result()

    ours, memory = measure(False)
    note = absent(options, "lifelines")
    theirs, their_memory = (np.nan, np.nan) if note else measure(True)
    task = "1,000,000 x 20, n_jobs=2"
    yield Result(f"{task}: wall time", ours, theirs, "s", "lifelines", 1 / 1.5, note)
    note = f"lifelines {their_memory:,.0f} MB"
    yield Result(f"{task}: peak memory", memory, 1000, "MB", "limit", 1, note)


def two_jobs(options):
    X, y = load(options, simulated, 1_000_000, 20)
    models = [estimator("logistic", n_jobs=n) for n in (1, 2)]
    serial, parallel = (
        timed(partial(model.fit, X, y), time.perf_counter)[0] for model in models
    )
    same = np.array_equal(*(model.posterior_["coef"] for model in models))
    note = "same draws" if same else "DIFFERENT draws"
    task = "1,000,000 x 20, n_jobs=2: wall time"
    yield Result(task, parallel, serial, "s", "n_jobs=1", 1.6, note)


def survival_curves(options):
    X, y = load(options, lung)
    rng = np.random.default_rng(0)
    # Jittered, since repeated rows could be answered from a cache.
    rows = rng.choice(X, 20 if options.tiny else 10_000)
    rows += rng.normal(0, 0.1 * X.std(axis=0), rows.shape)
    times = np.linspace(*np.quantile(y["time"], [0.01, 0.99]), 100)
    cox = CoxPHSurvivalAnalysis().fit(X, y)
    theirs = median_seconds(
        lambda: np.array(
            [curve(times) for curve in cox.predict_survival_function(rows)]
        )
    )
    for family in FAMILIES:
        model = estimator(family).fit(X, y)

        def predict(model=model):
            return model.predict_survival_function(rows)(times)

        note = f"first call {1e3 * timed(predict)[0]:.0f} ms"
        ours, task = median_seconds(predict), f"10,000 curves x 100, {family}"
        yield Result(task, 1e3 * ours, 1e3 * theirs, "ms", "sksurv Cox", 1, note)


def concordance(options):
    X, y = load(options, simulated, 100_000, 10)
    model = estimator("logistic").fit(X[:2000], y[:2000])
    ours, risk = median_seconds(lambda: model.score(X, y)), -model.predict_median(X)
    theirs, (expected, *_) = timed(
        lambda: concordance_index_censored(y["event"], y["time"], risk)
    )
    note = f"indices differ by {abs(model.score(X, y) - expected):.0e}"
    yield Result("score, 100,000 rows", ours, theirs, "s", "scikit-survival", 10, note)


OUR_SCRIPT = """
from skflexsurv import BayesianTwoPieceAFT
BayesianTwoPieceAFT().fit(X, y).predict(X)
"""
LIFELINES_SCRIPT = """
import lifelines, pandas
frame = pandas.DataFrame(X).add_prefix("x").assign(time=y["time"], event=y["event"])
lifelines.LogLogisticAFTFitter().fit(frame, "time", "event").predict_median(frame)
"""


def new_process(options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.npz")
        np.savez(path, *load(options, lung))

        setup = f"import numpy; X, y = numpy.load({str(path)!r}).values()"
        ours, note = process_seconds(setup + OUR_SCRIPT), absent(options, "lifelines")
        theirs = np.nan if note else process_seconds(setup + LIFELINES_SCRIPT)
    task = "new process: import, fit lung, predict"
    yield Result(task, ours, theirs, "s", "lifelines", 1 / 1.5, note)


def simulated_row(n_rows, n_columns, target):
    task, data = f"{n_rows:,} x {n_columns}, logistic", (simulated, n_rows, n_columns)
    chains = 4 if n_rows * n_columns < 100_000 else 1  # the rate is the same
    return partial(
        effective_draws, task, "logistic", data, "NumPyro", target, chains=chains
    )


# The families come first, so that their first fits are the process's first.
ROWS = {
    "families": every_family,
    "lung": partial(
        effective_draws, "lung, logistic", "logistic", [lung], "NumPyro", 3
    ),
    "student_t": partial(
        effective_draws, "lung, student_t", "student_t", [lung], "nutpie", 10
    ),
    "veterans": partial(
        effective_draws, "Veterans, gamma", "gamma", [veterans], "NumPyro", 2
    ),
    "500x50": simulated_row(500, 50, 2),
    "2000x100": simulated_row(2000, 100, 5),
    "10000x10": simulated_row(10_000, 10, 10),
    "100000x20": simulated_row(100_000, 20, 40),
    "million": million_rows,
    "n_jobs": two_jobs,
    "curves": survival_curves,
    "score": concordance,
    "new_process": new_process,
}


def run(options, rows=ROWS):
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores")
    print(", ".join(f"{name} {version}" for name, version in versions().items()))
    print("Times are CPU time unless marked; an advantage above 1 favours skflexsurv.")
    print(LINE.format("Task", "Ours", "Peer", "", "", "Ratio", "Target", "", ""))
    for name in options.rows:
        for result in rows[name](options):
            print(result, flush=True)
