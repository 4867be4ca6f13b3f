"""Held-out scores on scikit-survival's data sets, beside Cox and lifelines.

Each side tunes itself by a search inside the training data, and all see the same
folds and columns. Prints a Markdown table of means over the outer folds.
"""

import argparse
import time
import warnings
from collections import Counter

import lifelines
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.functions import StepFunction
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.preprocessing import OneHotEncoder

from skflexsurv import BayesianTwoPieceAFT, PriorWarning, RMWAFTRegressor, make_target
from skflexsurv.metrics import (
    concordance_ipcw_score,
    log_score,
    neg_integrated_brier_score,
)
from tests.sweep_data import PACKAGED, load_raw


class LifelinesAFT(BaseEstimator):
    """One of lifelines' AFT models, with the methods that the scorers call."""

    _predict_risk_score = False

    def __init__(self, family="Weibull", penalizer=0.0):
        self.family = family
        self.penalizer = penalizer

    @staticmethod
    def frame(X, y=None):
        columns = pd.DataFrame(X).add_prefix("x")
        return columns if y is None else columns.join(pd.DataFrame(y))

    def fit(self, X, y):
        fitter = getattr(lifelines, f"{self.family}AFTFitter")(penalizer=self.penalizer)
        self.fitter_ = fitter.fit(self.frame(X, y), "time", "event")
        self.times_ = np.linspace(1e-9, y["time"].max(), 2000)
        return self

    def predict(self, X):
        return self.fitter_.predict_median(self.frame(X))

    def predict_survival_function(self, X):
        values = self.fitter_.predict_survival_function(self.frame(X), self.times_)
        return np.array([StepFunction(self.times_, row) for row in values.to_numpy().T])

    def score(self, X, y):
        """Return the mean log density or probability, as `log_score` does."""
        return self.fitter_.score(self.frame(X, y), scoring_method="log_likelihood")


# Each side's grid, and the scorer that it is searched by.
SIDES = {
    "skflexsurv": (
        [
            {
                "model": [BayesianTwoPieceAFT(n_draws=1000, random_state=0)],
                "model__family": ["normal", "logistic"],
                "model__skew": ["estimate", 0.0],
            },
            {
                "model": [RMWAFTRegressor(n_draws=1000, random_state=0)],
                "model__mixing": ["none", "gamma"],
            },
        ],
        log_score,
    ),
    "Cox": (
        [{"model": [CoxPHSurvivalAnalysis()], "model__alpha": [0.1, 10, 100]}],
        neg_integrated_brier_score,
    ),
    "lifelines": (
        [
            {
                "model": [LifelinesAFT()],
                "model__family": ["Weibull", "LogNormal", "LogLogistic"],
                "model__penalizer": [0.001, 0.1],
            }
        ],
        None,
    ),
}
MEASURES = ["Log score", "Brier score", "Concordance"]


def load(name):
    X, y, _ = load_raw(f"sksurv.{name}")
    event, days = (y[field] for field in y.dtype.names)
    kept = days > 0  # lifelines refuses flchain's three deaths on day 0
    X = OneHotEncoder().fit_transform(X).to_numpy(float)
    return X[kept], make_target(time=days[kept], event=event[kept])


def folds(count, y):
    splitter = StratifiedKFold(count, shuffle=True, random_state=0)
    return list(splitter.split(y, y["event"]))


def evaluate(side, X, y, n_folds):
    """Return the measures, with a row for each outer fold."""
    grid, scoring = SIDES[side]
    steps = [
        ("impute", SimpleImputer()),
        ("varying", VarianceThreshold()),
        ("scale", StandardScaler()),
        ("model", grid[0]["model"][0]),
    ]
    scores = []
    for train, test in folds(n_folds, y):
        search = GridSearchCV(
            Pipeline(steps), grid, scoring=scoring, cv=folds(3, y[train])
        ).fit(X[train], y[train])
        held_out = X[test], y[test]
        scores.append(
            [
                np.nan if side == "Cox" else search.score(*held_out),
                -neg_integrated_brier_score(search, *held_out),
                concordance_ipcw_score(search, *held_out),
            ]
        )
    return pd.DataFrame(scores, columns=MEASURES)


def cell(scores, ours):
    """Format a mean and, for a peer, the standard error of its gap from ours."""
    if scores.isna().all():
        return "none"
    mean = f"{scores.mean(skipna=False):.4f}"
    return mean if scores.equals(ours) else f"{mean} ({(scores - ours).sem():.4f})"


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=PACKAGED, default=PACKAGED)
    parser.add_argument("--folds", type=int, default=5)
    options = parser.parse_args(arguments)

    print("| Data | Model |", " | ".join(MEASURES), "| CPU s | Warnings |")
    print("|---" * (len(MEASURES) + 4) + "|")
    for name in options.data:
        X, y = load(name)
        label, results = f"`{name}`, {len(X):,} × {X.shape[1]}", {}
        for side in SIDES:
            start = time.process_time()
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                warnings.simplefilter("ignore", PriorWarning)
                warnings.simplefilter("ignore", DeprecationWarning)
                results[side] = evaluate(side, X, y, options.folds)
            cells = [
                cell(results[side][measure], results["skflexsurv"][measure])
                for measure in MEASURES
            ]
            counts = Counter(warning.category.__name__ for warning in caught)
            seen = ", ".join(f"{count} {kind}" for kind, count in counts.items())
            seconds = f"{time.process_time() - start:.0f}"
            row = " | ".join([label, side, *cells, seconds, seen])
            print(f"| {row} |", flush=True)
            label = ""


if __name__ == "__main__":
    main()
