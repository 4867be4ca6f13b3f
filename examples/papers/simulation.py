"""The simulation study of Rubio and Yu's section 5, and one cell for each mixing.

Prints Markdown tables: how often 95% equal-tailed intervals cover the truth, then
the medians over replicates of each point estimate and of the Bayes factor.
"""

import argparse
import time
import warnings
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    RMWAFTRegressor,
    make_target,
)
from skflexsurv.datasets import make_rmw_survival
from skflexsurv.distributions import two_piece
from skflexsurv.families import StudentT

LOCATION = {"intercept": 1.0, "x0": 2.0, "x1": 3.0}
DF = {"t2": 2.0, "t5": 5.0}
THETA = {
    "none": None,
    "exponential": None,
    "gamma": 3.0,
    "inverse_gamma": 3.0,
    "inverse_gaussian": 0.5,
    "lognormal": 0.5,
}
PARAMETERS = [*LOCATION, "scale", "skew", "df", "shape", "theta"]


class Cell(NamedTuple):
    """One setting of the study."""

    scenario: str
    n: int
    true_skew: float | None


CELLS = [
    Cell(scenario, n, skew)
    for scenario in ("normal", "t2", "t5", "censored")
    for n in (100, 250, 500)
    for skew in (0.0, 0.25, 0.5, 0.75)
] + [Cell(mixing, 250, None) for mixing in THETA]


def simulate(cell, rng):
    """Return an estimator, its data, and the true values of its parameters."""
    scenario, n, skew = cell
    intercept, *coef = LOCATION.values()
    if scenario in THETA:
        truth = {"shape": 1.5, "theta": THETA[scenario]}
        X, y = make_rmw_survival(
            n,
            mixing=scenario,
            coef=coef,
            intercept=intercept,
            random_state=rng,
            **truth,
        )
        return RMWAFTRegressor(mixing=scenario), X, y, truth

    truth = {"scale": 0.25 if scenario == "censored" else 1.0, "skew": skew}
    family = StudentT(df=DF[scenario]) if scenario in DF else "normal"
    errors = two_piece(family=family, **truth).rvs(n, random_state=rng)
    X = rng.standard_normal((n, 2))
    if scenario == "censored":
        X = np.abs(X) / 3
        times = np.exp(intercept + X @ coef + errors)
        y = make_target(time=np.minimum(times, 17.5), event=times <= 17.5)
        return BayesianTwoPieceAFT(family="normal"), X, y, truth
    model = BayesianTwoPieceRegressor(
        family="student_t" if scenario in DF else "normal"
    )
    return model, X, intercept + X @ coef + errors, {**truth, "df": DF.get(scenario)}


def replicate(cell, seed, estimates):
    """Fit one simulated data set, and return its results by (quantity, name)."""
    rng = np.random.default_rng([CELLS.index(cell), seed])
    model, X, y, truth = simulate(cell, rng)
    found = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        start = time.process_time()
        model.set_params(coef_prior="flat", random_state=rng, verbose=False).fit(X, y)
        found["run", "seconds"] = time.process_time() - start
    found["run", "warned"] = any(w.category is ConvergenceWarning for w in caught)

    draws = dict(model.posterior_)
    draws["x0"], draws["x1"] = np.moveaxis(draws["coef"], -1, 0)
    for name, value in {**LOCATION, **truth}.items():
        if value is not None:
            lower, upper = np.quantile(draws[name], [0.025, 0.975])
            found["covered", name] = float(lower <= value <= upper)
    if estimates:
        for kind in ("median", "map", "mle"):
            point = model.point_estimate(kind)
            found.update({(kind, name): value for name, value in point.items()})
        if cell.true_skew is not None:
            found["run", "BF01"] = np.exp(-model.skew_log_bayes_factor())
    return found


def run(cell, replicates, estimates=True):
    """Return a cell's results, a row for each replicate."""
    rows = [replicate(cell, seed, estimates) for seed in range(replicates)]
    return pd.DataFrame(rows, columns=pd.MultiIndex.from_tuples(rows[0]))


def coverage_row(results):
    shares = results["covered"].mean()
    seconds = results["run", "seconds"]
    return {
        **{name: f"{100 * share:.1f}" for name, share in shares.items()},
        "warnings": results["run", "warned"].sum(),
        "ms (worst)": f"{1000 * seconds.median():.0f} ({1000 * seconds.max():.0f})",
    }


def estimate_row(results):
    medians = results.median()
    row = {
        name: " / ".join(f"{medians[k, name]:.2f}" for k in ("median", "map", "mle"))
        for name in results["covered"]
    }
    if "BF01" in results["run"]:
        row["BF01"] = f"{medians['run', 'BF01']:.2g}"
    return row


def print_table(results, make_row):
    """Print one Markdown table for the two-piece cells and one for the mixtures."""
    for mixtures in (False, True):
        rows = [
            {**cell._asdict(), **make_row(found)}
            for cell, found in results.items()
            if (cell.scenario in THETA) == mixtures
        ]
        if rows:
            table = pd.DataFrame(rows).dropna(axis=1, how="all")
            order = [*Cell._fields, *PARAMETERS, "BF01", "warnings", "ms (worst)"]
            table = table[[name for name in order if name in table]].fillna("")
            print_markdown(table)


def print_pooled(results):
    """Print the coverage over all the cells of one model and size."""
    groups = defaultdict(list)
    for cell, found in results.items():
        model = "RMW" if cell.scenario in THETA else "two-piece"
        groups[model, cell.n].append(found["covered"])
    rows = []
    for (model, n), cells in groups.items():
        covered = pd.concat(cells)
        rows.append(
            {
                "pooled": model,
                "n": n,
                "fits": len(covered),
                "standard error": f"{standard_error(len(covered)):.1f}",
                **{name: f"{100 * covered[name].mean():.1f}" for name in covered},
            }
        )
    print_markdown(pd.DataFrame(rows).fillna(""))


def standard_error(replicates):
    return 100 * np.sqrt(0.95 * 0.05 / replicates)


def print_markdown(table):
    print()
    for line in [table.columns, ["---"] * table.shape[1], *table.to_numpy()]:
        print("|", " | ".join(map(str, line)), "|")


def main():
    scenarios = list(dict.fromkeys(cell.scenario for cell in CELLS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=10, help="the paper has 1000")
    parser.add_argument("--scenarios", nargs="+", choices=scenarios, default=scenarios)
    parser.add_argument("--coverage-only", action="store_true", help="twice as fast")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    options = parser.parse_args()

    cells = [cell for cell in CELLS if cell.scenario in options.scenarios]
    finished = Parallel(options.jobs, return_as="generator")(
        delayed(run)(cell, options.replicates, not options.coverage_only)
        for cell in cells
    )
    results = dict(zip(cells, tqdm(finished, total=len(cells)), strict=True))

    error = standard_error(options.replicates)
    print(
        f"Coverage of 95% intervals, in percent, over {options.replicates} replicates "
        f"(binomial standard error {error:.1f}):"
    )
    print_table(results, coverage_row)
    print_pooled(results)
    if not options.coverage_only:
        print("\nMedians over replicates of the posterior median / MAP / MLE, and of")
        print("the Bayes factor for symmetry:")
        print_table(results, estimate_row)


if __name__ == "__main__":
    main()
