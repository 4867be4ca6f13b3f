"""Held-out log score and coverage, as each constant of the default priors is varied.

Run as ``python -m tests.benchmarks.prior_constants``. The data are small, because that
is where a prior matters. It prints the tables of docs/default-priors.md.
"""

import warnings
from unittest.mock import patch

import numpy as np
from scipy import stats
from sklearn.model_selection import KFold, cross_val_score

from skflexsurv import RMWAFTRegressor
from skflexsurv._estimators import default_priors
from skflexsurv.datasets import make_rmw_survival
from skflexsurv.metrics import log_score
from tests import survset

PROPER, SCALE, CURE = (
    {"coef_prior": "proper"},
    {"scale_features": "all"},
    {"cure": "all"},
)
# The constant, the model that it matters to, and the other values to try.
ALTERNATIVES = [
    ("COEF_SD", PROPER, [1.0, 5.0]),
    ("INTERCEPT_SD", PROPER, [3.0, 30.0]),
    ("SCALE_PRIOR_SHAPE", PROPER, [0.1, 2.0]),
    ("SCALE_COEF_SD", SCALE, [0.25, 1.0]),
    ("CURE_COEF_SD", CURE, [0.5, 2.0]),
    ("SHARING", SCALE, [0.25, 0.75]),
]
# The constant, the model, the truth, and the parameter that it is judged by.
SIMULATED = [
    ("SCALE_COEF_SD", SCALE, {"scale_coef": [0.4]}, [0.1, 0.25, 0.5]),
    ("CURE_COEF_SD", CURE, {"cure_coef": [1.0], "cure": 0.3}, [0.25, 0.5, 1.0]),
    (
        "GROUP_SD",
        {"group_feature": -1},
        {"group_sd": 0.8, "n_groups": 8},
        [0.3, 1.0, 3.0],
    ),
]


def model(params):
    return RMWAFTRegressor(mixing="exponential", n_draws=500, random_state=0, **params)


def held_out(data, params):
    folds = KFold(3, shuffle=True, random_state=0)
    return np.array(
        [
            cross_val_score(model(params), *own, scoring=log_score, cv=folds).mean()
            for own in data
        ]
    )


def coverage(params, truth, n_replicates=100):
    name, value = next(iter(truth.items()))
    hits = []
    for seed in range(n_replicates):
        data = make_rmw_survival(
            100, 1, mixing="exponential", random_state=seed, **truth
        )
        level = np.mean(model(params).fit(*data).posterior_[name] < value)
        hits.append(0.025 < level < 0.975)
    return np.mean(hits)


def main():
    sizes = survset.catalogue().loc[survset.accuracy_sets()]
    data = [survset.load(name) for name in sizes.query("rows <= 700").index]
    print(
        f"{len(data)} data sets\n| Constant | In use | Changed to | Change in log "
        "score |"
    )
    for name, params, values in ALTERNATIVES:
        in_use, baseline = getattr(default_priors, name), held_out(data, params)
        for value in set(values) - {in_use}:
            with patch.object(default_priors, name, value):
                gain = held_out(data, params) - baseline
            print(
                f"| {name} | {in_use} | {value} | {gain.mean():+.4f} ± "
                f"{stats.sem(gain):.4f} |",
                flush=True,
            )
    print("| Constant | Truth | Value | Coverage |")
    for name, params, truth, values in SIMULATED:
        for value in values:
            with patch.object(default_priors, name, value):
                print(
                    f"| {name} | {truth} | {value} | {coverage(params, truth):.0%} |",
                    flush=True,
                )


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main()
