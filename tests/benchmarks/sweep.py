"""Every public method by family, censoring and size, with the worst gaps listed."""

import copy
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from skflexsurv import compare, metrics, plotting
from tests.benchmarks.workloads import (
    CENSORING,
    FAMILIES,
    estimator,
    process_seconds,
    simulated,
    timed,
)

SIZES = {"small": (180, 4), "large": (10_000, 8), "wide": (400, 60)}
CELL = ["size", "censoring", "family"]
TIMES = np.geomspace(0.05, 8, 50)
FOLDS = ShuffleSplit(1, test_size=0.2, random_state=0)
NOTICEABLE = 0.05  # seconds; a gap in anything quicker is not worth listing

# By default only these, on small and large data, see more than right censoring.
REPRESENTATIVES = ("logistic", "student_t", "gamma")


def curve_calls(y):
    return {
        "__call__": lambda curves: curves(TIMES),
        "loop": lambda curves: [curve(TIMES) for curve in curves],
        "cumulative_hazard": lambda curves: curves.cumulative_hazard(TIMES),
        "hazard": lambda curves: curves.hazard(TIMES),
        "hazard(0, inf)": lambda curves: curves.hazard([0, np.inf]),
        "density": lambda curves: curves.density(TIMES),
        "quantile": lambda curves: curves.quantile([0.1, 0.9]),
        "restricted_mean": lambda curves: curves.restricted_mean(3.0),
        "residual_life": lambda curves: curves.residual_life(1.0)(TIMES),
        "average": lambda curves: curves.average()(TIMES),
        "sample": lambda curves: curves.sample(10, random_state=0),
        "log_predictive": lambda curves: curves.log_predictive(y),
        "to_frame": lambda curves: curves.to_frame(TIMES),
        # A band needs every draw, and is asked of few rows at a time.
        "interval[:100]": lambda curves: curves[:100].interval(TIMES),
        "hazard_interval[:100]": lambda curves: curves[:100].hazard_interval(TIMES),
        "quantile_interval[:100]": lambda curves: curves[:100].quantile_interval(0.5),
        "restricted_mean_interval[:100]": lambda curves: curves[
            :100
        ].restricted_mean_interval(3.0),
        "plot[:5]": lambda curves: curves[:5].plot(ax=Figure().subplots()),
    }


def on_curves(call, X, model):
    return call(model.predict_survival_function(X))


def draw(display, arguments, model):
    return display.from_estimator(model, *arguments, ax=Figure().subplots())


def calls(model, X, y):
    """Return, by name, each call that applies to this model and target."""
    right_censored = "event" in y.dtype.names
    found = {
        "predict": lambda m: m.predict(X),
        "predict_quantile": lambda m: m.predict_quantile(X, [0.1, 0.5, 0.9]),
        "predict_residual_life": lambda m: m.predict_residual_life(X, 1.0),
        "survival array[:100]": lambda m: m.predict_survival_function(
            X[:100], return_array=True
        ),
        "hazard array[:100]": lambda m: m.predict_cumulative_hazard_function(
            X[:100], return_array=True
        ),
        "score": lambda m: m.score(X, y),
        "log_predictive": lambda m: m.log_predictive(X, y),
        "summary": lambda m: m.summary(),
        "point_estimate(map)": lambda m: m.point_estimate("map"),
        "point_estimate(mle)": lambda m: m.point_estimate("mle"),
        "centered_intercept": lambda m: m.centered_intercept("median"),
        "criteria": lambda m: m.criteria(),
        "case_influence": lambda m: m.case_influence(),
        "residuals": lambda m: m.residuals(),
        "to_arviz": lambda m: m.to_arviz(log_likelihood=len(X) <= 1000),
        "compare": lambda m: compare({"one": m, "two": copy.deepcopy(m)}),
    }
    for name, call in curve_calls(y).items():
        found[f"curves.{name}"] = partial(on_curves, call, X)
    for name in metrics.__all__ if right_censored else ["log_score"]:
        found[name] = lambda m, name=name: getattr(metrics, name)(m, X, y)

    displays = {
        "SurvivalCurve": [X[:5]],
        "ResidualLife": [X[:5]],
        "TimeRatio": [],
        "ErrorDensity": [],
        "Residual": [],
        **({"KaplanMeier": [X, y]} if right_censored else {}),
    }
    if "family" in model.get_params():
        found["skew_log_bayes_factor"] = lambda m: m.skew_log_bayes_factor()
    elif model.mixing != "none":
        found["outliers"] = lambda m: m.outliers()
        displays["Outlier"] = []
    for name, arguments in displays.items():
        display = getattr(plotting, f"{name}Display")
        found[display.__name__] = partial(draw, display, arguments)
    return found


def time_cell(family, X, y, only=None):
    """Yield each call's CPU seconds, on a fresh copy so that no result is cached."""
    model = estimator(family)
    clone(model).fit(*simulated(80, 2))  # builds the family's tables, once a process
    yield "fit", timed(partial(model.fit, X, y))[0]
    for name, call in calls(model, X, y).items():
        if only is None or name in only:
            yield name, timed(partial(call, copy.deepcopy(model)))[0]
    if only is not None:
        return

    def folds():
        for train, test in FOLDS.split(X):
            metrics.log_score(clone(model).fit(X[train], y[train]), X[test], y[test])

    search = GridSearchCV(model, {}, scoring=metrics.log_score, cv=FOLDS, refit=False)
    yield "bare folds", timed(folds)[0]
    yield "GridSearchCV", timed(partial(search.fit, X, y))[0]


def worst(title, seconds, reference):
    """Print the largest ratio of each method, the largest first."""
    table = pd.DataFrame(
        {"seconds": seconds.stack(), "ratio": seconds.div(reference, axis=0).stack()}
    )
    table = table[table["seconds"] > NOTICEABLE].dropna().reset_index()
    table = table.sort_values("ratio", ascending=False).drop_duplicates("method")
    print(f"\n{title}")
    print(table.head(15).round(2).to_string(index=False) if len(table) else "None.")


def report(timings):
    seconds = timings.pivot(index=CELL, columns="method", values="seconds")
    print("\nSeconds to fit")
    print(seconds["fit"].unstack(["size", "censoring"]).round(3).to_string())
    searches = ["GridSearchCV", "bare folds"]
    worst("Against the fit", seconds.drop(columns=[*searches, "fit"]), seconds["fit"])
    for level, base in (("family", "logistic"), ("censoring", "right")):
        labels = seconds.index.to_frame().assign(**{level: base})
        reference = seconds.reindex(pd.MultiIndex.from_frame(labels))
        worst(f"Against {level} {base!r}", seconds, reference.set_axis(seconds.index))
    worst(
        "Against the same folds run bare", seconds[searches[:1]], seconds[searches[1]]
    )


def families(options, size, censoring):
    """Return the families to time; a selection on the command line is run in full."""
    selected = options.families != FAMILIES or options.censoring != CENSORING
    if options.all or selected or censoring == "right":
        return options.families
    return () if size == "wide" else REPRESENTATIVES


def run(options):
    seconds = process_seconds("import skflexsurv")
    print(f"New process, importing skflexsurv: {seconds:.2f} s")
    # ArviZ and what it loads on first use are paid for once a process.
    array_stats.psislw(np.random.default_rng(0).normal(size=100))

    records = []
    for size, censoring in product(options.sizes, options.censoring):
        X, y = simulated(*((80, 2) if options.tiny else SIZES[size]), censoring)
        for family in families(options, size, censoring):
            cell = dict(time_cell(family, X, y))
            records += [(size, censoring, family, *item) for item in cell.items()]
            total = sum(cell.values())
            print(f"{size}, {censoring}, {family}: {total:.1f} s", flush=True)
    timings = pd.DataFrame(records, columns=[*CELL, "method", "seconds"])
    if options.csv:
        timings.to_csv(options.csv, index=False)
    report(timings)
