"""Held-out accuracy on SurvSet's data, beside ridge Cox and a random survival forest.

Prints a Markdown table of the percentage by which each model's integrated Brier score
beats Kaplan–Meier's, and of the CPU time to fit and predict.
"""

import argparse
import time
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import integrated_brier_score
from sksurv.nonparametric import kaplan_meier_estimator

from skflexsurv import BayesianTwoPieceAFT, StackedAFT
from skflexsurv.metrics import neg_integrated_brier_score
from tests import survset


def folds(count, y):
    splitter = StratifiedKFold(count, shuffle=True, random_state=0)
    return list(splitter.split(y, y["event"]))


def steps(knots, values, times):
    """Evaluate step functions that are 1 before their first knot."""
    values = np.insert(values, 0, 1, axis=-1)
    return values[..., np.searchsorted(knots, times, "right")]


def kaplan_meier(X, y, new, times):
    return steps(*kaplan_meier_estimator(y["event"], y["time"]), times)


def cox(X, y, new, times):
    model = GridSearchCV(
        make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis()),
        {"coxphsurvivalanalysis__alpha": [1, 10, 100, 1000]},
        scoring=neg_integrated_brier_score,
        cv=folds(3, y),
    )
    best = model.fit(X, y).best_estimator_
    values = best.predict_survival_function(new, return_array=True)
    return steps(best[-1].unique_times_, values, times)


def forest(X, y, new, times):
    model = RandomSurvivalForest(100, min_samples_leaf=15, random_state=0).fit(X, y)
    values = model.predict_survival_function(new, return_array=True)
    return steps(model.unique_times_, values, times)


def ours(cls):
    def predict(X, y, new, times):
        return cls(random_state=0).fit(X, y).predict_survival_function(new)(times)

    return predict


SIDES = {
    "Default": ours(BayesianTwoPieceAFT),
    "Stacked": ours(StackedAFT),
    "Cox": cox,
    "Forest": forest,
}


def brier_score(predict, X, y, n_folds):
    """Return the integrated Brier score of the folds' pooled predictions."""
    first, last = np.quantile(y["time"], [0.05, 0.85])
    # The censoring weights do not exist at the very end of follow-up.
    times = np.linspace(first, min(last, y["time"].max() * (1 - 1e-6)), 30)
    survival = np.empty((len(y), len(times)))
    for train, test in folds(n_folds, y):
        survival[test] = predict(X[train], y[train], X[test], times)
    return integrated_brier_score(y, y, survival, times)


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=survset.accuracy_sets())
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--folds", type=int, default=5)
    options = parser.parse_args(arguments)

    show("Data", *options.sides)
    show(*["---"] * (1 + len(options.sides)))
    gains, seconds, seen = pd.DataFrame(), pd.DataFrame(), Counter()
    for name in options.data or survset.accuracy_sets():
        X, y = survset.load(name)
        data, cells = (X.to_numpy(float), y, options.folds), []
        baseline = brier_score(kaplan_meier, *data)
        for side in options.sides:
            start = time.process_time()
            with warnings.catch_warnings(record=True, action="always") as caught:
                gain = 100 * (1 - brier_score(SIDES[side], *data) / baseline)
            gains.loc[name, side] = gain
            seconds.loc[name, side] = time.process_time() - start
            seen.update((side, name, one.category.__name__) for one in caught)
            cells.append(f"{gain:.1f} ({seconds.loc[name, side]:.1f} s)")
        show(f"`{name}`, {len(X):,} × {X.shape[1]}", *cells)
    show("Mean gain", *(f"{mean:.2f}" for mean in gains.mean()))
    if {"Cox", "Forest"} <= set(gains):
        better = gains[["Cox", "Forest"]].max(axis=1)
        worst = gains.sub(better, axis=0).min()
        show("Worst against the better peer", *(f"{gap:.1f}" for gap in worst))
    show("Total CPU time", *(f"{total:.0f} s" for total in seconds.sum()))
    if {"Cox", "Forest"} <= set(gains):
        print(f"\nMean gain of the better peer on each set: {better.mean():.2f}")
    print("\nWarnings:", dict(seen))
    return gains


if __name__ == "__main__":
    main()
