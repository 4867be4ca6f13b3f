"""The costly calls after a fit, each beside what it should be measured against."""

import copy
import tracemalloc
from functools import partial

import numpy as np
from scipy import sparse
from sksurv.linear_model import CoxPHSurvivalAnalysis

from skflexsurv import StackedAFT, contrast, make_target
from skflexsurv._prediction import competing_curves, mix_curves
from skflexsurv.metrics import log_score
from tests.benchmarks.peers import LINE, Result, load
from tests.benchmarks.workloads import (
    estimator,
    lung,
    median_seconds,
    simulated,
    timed,
)


def first_call(model, call):
    """Time a call on a fresh copy of the model, which has chosen no coreset yet."""
    return min(timed(partial(call, copy.deepcopy(model)))[0] for _ in range(3))


def jittered(X, n_rows):
    rng = np.random.default_rng(0)
    rows = rng.choice(X, n_rows)
    return rows + rng.normal(0, 0.1 * X.std(axis=0), rows.shape)


def residual_life(options):
    X, y = load(options, simulated, 100_000, 10)
    curves = estimator("logistic").fit(X[:5000], y[:5000]).predict_survival_function(X)
    remaining = curves.residual_life(y["time"])
    plain, ours = (
        median_seconds(partial(some[:10_000].sample, 100))
        for some in (curves, remaining)
    )
    yield Result("Sampling residual life", ours, plain, "s", "plain sampling", 1 / 10)
    grid = np.linspace(0, np.quantile(y["time"], 0.9), 37)
    ours = median_seconds(lambda: remaining.restricted_mean(grid[-1]))
    theirs = median_seconds(lambda: np.trapezoid(remaining(grid), grid))
    yield Result(
        "Residual restricted mean, 100,000 rows", ours, theirs, "s", "trapezoid rule", 1
    )


def many_columns(options):
    seconds = []
    for n_columns in 30, 300:
        X, y = load(options, simulated, 10_000, n_columns)
        model = estimator("logistic").fit(X, y)
        calls = lambda m, X=X: m.predict(X), lambda m, X=X, y=y: m.score(X, y)
        seconds.append([first_call(model, call) for call in calls])
    for name, (few, many) in zip(
        ["predict", "score"], np.transpose(seconds), strict=True
    ):
        yield Result(f"{name}, 10,000 x 300", many, few, "s", "30 columns", 1 / 12)


def held_out_score(options):
    X, y = load(options, simulated, 10_000, 85)
    fit, model = timed(lambda: estimator("logistic").fit(X, y))
    ours = first_call(model, lambda m: log_score(m, X, y))
    yield Result("log_score, 10,000 x 85", ours, fit, "s", "the fit", 4)


def sparse_rows(options):
    n_train, n_rows, width = (80, 80, 3) if options.tiny else (20_000, 1_000_000, 265)
    rng = np.random.default_rng(0)
    columns = rng.integers(width, size=(n_rows, 8))
    starts = np.arange(0, columns.size + 1, 8)
    X = sparse.csr_array((rng.normal(size=columns.size), columns.ravel(), starts))
    time = np.exp(
        X[:n_train] @ rng.normal(0, 0.2, width) + rng.logistic(0, 0.5, n_train)
    )
    model = estimator("logistic").fit(X[:n_train], time)
    tracemalloc.start()
    seconds, values = timed(lambda: model.predict_survival_function(X)([1, 2, 3]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    needed = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes + values.nbytes
    task, note = "Survival, 1,000,000 sparse rows x 265", f"{seconds:.1f} s"
    yield Result(task, peak / 1e6, needed / 1e6, "MB", "input and output", 1 / 3, note)


def standardised_contrast(options):
    X, y = load(options, simulated, 929, 3)
    X[:, 0] = X[:, 0] > 0

    def call(model):
        arms = (np.column_stack([np.full(len(X), arm), X[:, 1:]]) for arm in (1, 0))
        a, b = (model.predict_survival_function(rows).average() for rows in arms)
        return contrast(a, b, "restricted_mean", np.quantile(y["time"], 0.8))

    ours = first_call(estimator("logistic").fit(X, y), call)
    yield Result("Standardised restricted mean, 929 rows", ours, np.nan, "s", "", 5)


def new_models(options):
    X, y = load(options, lung)
    n_rows = 20 if options.tiny else 10_000
    rows = jittered(X, n_rows)
    times = np.linspace(*np.quantile(y["time"], [0.01, 0.99]), 100)
    cox = CoxPHSurvivalAnalysis().fit(X, y)
    theirs = median_seconds(
        lambda: np.array(
            [curve(times) for curve in cox.predict_survival_function(rows)]
        )
    )

    def predictor(family="logistic", X=X, y=y, rows=rows, **params):
        return partial(
            estimator(family, **params).fit(X, y).predict_survival_function, rows
        )

    grouped = partial(
        predictor,
        X=np.column_stack([X, np.arange(len(X)) % 20]),
        group_feature=X.shape[1],
    )
    members = [predictor(family) for family in ("logistic", "normal", "none")]
    stacked = StackedAFT(random_state=0).fit(X, y)
    cause = y["event"] * (1 + np.arange(len(y)) % 2)
    causes = {
        k: predictor(y=make_target(time=y["time"], event=cause == k)) for k in (1, 2)
    }

    def competing():
        return competing_curves({k: predict() for k, predict in causes.items()})

    for name, predict in {
        "scale effects": predictor(scale_features="all"),
        "one cure fraction": predictor(cure=True),
        "cure by column": predictor(cure="all"),
        "known groups": grouped(rows=np.column_stack([rows, np.arange(n_rows) % 20])),
        "new groups": grouped(rows=np.column_stack([rows, 20 + np.arange(n_rows)])),
        "pool of three": lambda: mix_curves([m() for m in members], [0.5, 0.3, 0.2]),
        "StackedAFT": partial(stacked.predict_survival_function, rows),
        "two causes": competing,
        "one's incidence": lambda: partial(competing().incidence, cause=1),
    }.items():

        def call(predict=predict):
            return predict()(times)

        note = f"first call {1e3 * timed(call)[0]:.0f} ms"
        ours, task = median_seconds(call), f"10,000 curves x 100, {name}"
        yield Result(task, 1e3 * ours, 1e3 * theirs, "ms", "sksurv Cox", 1, note)
    cured = estimator("logistic", cure="all").fit(X, y)
    ours = median_seconds(lambda: cured.predict(rows))
    yield Result(
        "predict, 10,000 rows, cure by column", 1e3 * ours, np.nan, "ms", "", 1
    )


ROWS = {
    row.__name__: row
    for row in (
        residual_life,
        many_columns,
        held_out_score,
        sparse_rows,
        standardised_contrast,
        new_models,
    )
}


def run(options):
    print(LINE.format("", "ours", "against", "", "", "ratio", "least", "", ""))
    for name in options.rows:
        for result in ROWS[name](options):
            print(result, flush=True)
