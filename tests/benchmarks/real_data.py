"""Default fits of SurvSet's static data sets, against lifelines' point estimate."""

import warnings
from contextlib import suppress
from functools import partial
from time import process_time

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skflexsurv import CompetingRisksAFT, StackedAFT, make_target
from tests.benchmarks.peers import lifelines_fit
from tests.benchmarks.workloads import estimator, simulated, timed

CLASSES = {"logistic": "BayesianTwoPieceAFT", "gamma": "RMWAFTRegressor"}
LARGER_SETS = "stagec", "Melanoma", "ova", "TRACE", "dataOvarian1"


def measure(options):
    """Return the CPU seconds of each fit: with the set's columns, and with none."""
    from lifelines.exceptions import ConvergenceError

    from tests import survset

    names = survset.catalogue().query("columns <= 200").index
    X, y = simulated(80, 2)
    for warm_up in (
        lifelines_fit(X, y),
        *(partial(estimator(f).fit, X, y) for f in CLASSES),
    ):
        warm_up()
    records = []
    for name in ["ovarian"] if options.tiny else names:
        X, y = survset.load(name)
        for rows in X.to_numpy(), X.to_numpy()[:, :0]:
            with warnings.catch_warnings(action="ignore"):
                peer, start = lifelines_fit(rows, y, penalizer=0.01), process_time()
                with suppress(ConvergenceError):
                    peer()
                theirs = process_time() - start
                for family, label in CLASSES.items():
                    fit = partial(estimator(family).fit, rows if rows.size else None, y)
                    ours, model = timed(fit)
                    route = model.diagnostics_.route[-1][0]
                    records.append((name, *rows.shape, label, route, ours, theirs))
    columns = ["set", "rows", "columns", "estimator", "method", "ours", "theirs"]
    table = pd.DataFrame(records, columns=columns).eval("ratio = ours / theirs")
    return table.sort_values("ratio", ascending=False)


def variants(family):
    """Return the larger models by name, each in a pipeline."""
    model = partial(estimator, family)
    found = {
        "Normal priors": model(priors={"coef": stats.norm(0, 1)}),
        "Student's t priors": model(priors={"coef": stats.t(3, 0, 1)}),
        '`scale_features="all"`': model(scale_features="all"),
        "`cure=True`": model(cure=True),
        '`cure="all"`': model(cure="all"),
        "20 groups": model(group_feature=-1),
        "Two competing risks": CompetingRisksAFT(model()),
        "`StackedAFT`": StackedAFT(random_state=0),
    }
    return {name: make_pipeline(StandardScaler(), one) for name, one in found.items()}


def measure_larger(options):
    """Return the CPU seconds of the larger models, with made-up groups and causes."""
    from tests import survset

    records = []
    for name in ["ovarian"] if options.tiny else LARGER_SETS:
        X, y = survset.load(name)
        X, label = X.to_numpy(), np.arange(len(X)) % 20
        causes = make_target(time=y["time"], cause=y["event"] * (1 + label % 2))
        data = {"20 groups": (np.c_[X, label], y), "Two competing risks": (X, causes)}
        with warnings.catch_warnings(action="ignore"):
            theirs, _ = timed(lifelines_fit(X, y, penalizer=0.01))
            for family in CLASSES:
                for task, model in variants(family).items():
                    ours, _ = timed(partial(model.fit, *data.get(task, (X, y))))
                    print(name, family, task, f"{ours:.2f} s", flush=True)
                    records.append((task, name, ours, ours / theirs))
    return pd.DataFrame(records, columns=["model", "set", "ours", "ratio"])


def run(options):
    table = measure(options)
    print(table.head(15).round(2).to_string(index=False))
    print(table[["ours", "theirs", "ratio"]].describe().round(2))
    print(table["method"].value_counts())
