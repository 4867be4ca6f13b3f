"""Held-out log score of the proper prior, as each of its constants is varied.

Run as ``python -m tests.benchmarks.prior_constants``. Training sets are small or wide,
because that is where the prior matters. Each entry is the mean log score a row, less
that of the constants in use, so a positive entry would be an improvement.
"""

import argparse
import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
from sksurv import datasets
from sksurv.preprocessing import OneHotEncoder

from skflexsurv import BayesianTwoPieceAFT, RMWAFTRegressor, make_target
from skflexsurv._estimators import default_priors as proper_prior

ALTERNATIVES = {
    "COEF_SD": [1.0, 2.5, 5.0],
    "PREDICTOR_SD": [0.5, 0.8, 1.0, 1.5, np.inf],
    "EVENTS_PER_COLUMN": [2.0, 5.0, 10.0],
    "INTERCEPT_SD": [3.0, 10.0, 30.0],
    "SCALE_PRIOR": [(0.1, 0.1), (0.5, 0.75), (1.0, 1.0), (2.0, 2.0)],
}
REAL = {
    "veterans": (datasets.load_veterans_lung_cancer, [20, 70]),
    "whas500": (datasets.load_whas500, [40, 200]),
    "gbsg2": (datasets.load_gbsg2, [30, 150]),
    "aids": (datasets.load_aids, [300]),
    "breast_cancer": (datasets.load_breast_cancer, [130]),
}
# rows, columns, share of the variance explained, correlation between columns
SIMULATED = [
    (40, 100, 0.5, 0.0),
    (40, 100, 0.8, 0.5),
    (60, 30, 0.8, 0.0),
    (60, 10, 0.95, 0.0),
    (30, 3, 0.5, 0.0),
]


def simulate(rng, n_rows, n_columns, explained, correlation):
    X = np.sqrt(1 - correlation) * rng.normal(size=(n_rows, n_columns))
    X += np.sqrt(correlation) * rng.normal(size=(n_rows, 1))
    signal = X @ rng.standard_t(3, n_columns)
    log_time = np.sqrt(explained) * signal / signal.std()
    log_time += np.sqrt(1 - explained) * rng.normal(size=n_rows)
    end = rng.normal(0.8, 1, n_rows)
    return X, make_target(time=np.exp(np.minimum(log_time, end)), event=log_time < end)


def splits(n_splits):
    """Yield a case's name, its data, and the number of leading rows to train on."""
    rng = np.random.default_rng(0)
    for name, (load, sizes) in REAL.items():
        X, y = load()
        X = OneHotEncoder().fit_transform(X).to_numpy(float)
        for size in sizes * n_splits:
            order = rng.permutation(len(y))
            yield f"{name} {size}x{X.shape[1]}", X[order], y[order], size
    for size, *rest in SIMULATED * n_splits:
        name = "simulated {}x{} R2={} rho={}".format(size, *rest)
        yield name, *simulate(rng, size + 300, *rest), size


def held_out_score(estimator, X, y, size, constants):
    with (
        patch.multiple(proper_prior, **constants),
        warnings.catch_warnings(action="ignore"),
    ):
        model = estimator(coef_prior="proper", n_draws=400, random_state=0)
        model.fit(X[:size], y[:size])
        return model.log_predictive(X[size:], y[size:]).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=8)
    in_use = {name: getattr(proper_prior, name) for name in ALTERNATIVES}
    records = []
    for i, (case, *data) in enumerate(splits(parser.parse_args().splits)):
        estimator = (BayesianTwoPieceAFT, RMWAFTRegressor)[i // 2 % 2]
        baseline = held_out_score(estimator, *data, in_use)
        for name, values in ALTERNATIVES.items():
            for value in values:
                if value != in_use[name]:
                    gain = held_out_score(estimator, *data, {name: value}) - baseline
                    records.append((f"{name}={value}", case, gain))
    gains = pd.DataFrame(records, columns=["change", "case", "gain"])
    print("In use:", in_use)
    print(
        gains.pivot_table("gain", "change", "case", sort=False).T.round(3).to_string()
    )
    kind = np.where(gains["case"].str.startswith("simulated"), "simulated", "real")
    summary = gains.groupby(["change", kind], sort=False)["gain"].agg(["mean", "sem"])
    print(summary.unstack().round(3).to_string())


if __name__ == "__main__":
    main()
