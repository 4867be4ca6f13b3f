"""Default fits of SurvSet's static data sets, against lifelines' point estimate."""

import warnings
from contextlib import suppress
from functools import partial
from time import process_time

import pandas as pd

from tests.benchmarks.peers import lifelines_fit
from tests.benchmarks.workloads import estimator, simulated, timed

CLASSES = {"logistic": "BayesianTwoPieceAFT", "gamma": "RMWAFTRegressor"}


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


def run(options):
    table = measure(options)
    print(table.head(15).round(2).to_string(index=False))
    print(table[["ours", "theirs", "ratio"]].describe().round(2))
    print(table["method"].value_counts())
