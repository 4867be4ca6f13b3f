"""Tables 1, 2 and 3 of Rubio and Yu, beside the printed values.

The lung data come with lifelines. Table 1 needs ``--smallcell``: a CSV file of the
``smallcell`` data of the R package emplik (arm, entry, survival, indicator).
"""

import argparse

import numpy as np
import pandas as pd
from lifelines.datasets import load_lung

from skflexsurv import BayesianTwoPieceAFT, compare, make_target

# By (family, skew): each parameter's median and interval, then BIC, Bayes factor, LPML.
TABLE_1 = {
    ("laplace", "estimate"): (
        "6.690 (5.964, 7.445); -0.009 (-0.021, 0.004); -0.446 (-0.682, -0.197); "
        "0.650 (0.517, 0.792); -0.395 (-0.599, -0.1872); 283.09; 1; -134.893"
    ),
    ("normal", "estimate"): (
        "7.150 (6.282, 8.150); -0.016 (-0.031, -0.002); -0.387 (-0.660, -0.107); "
        "0.785 (0.664, 0.915); -0.383 (-0.639, -0.116); 284.75; 0.721; -136.416"
    ),
    ("laplace", 0.0): (
        "7.114 (6.168, 8.294); -0.011 (-0.029, 0.004); -0.403 (-0.683, -0.137); "
        "0.648 (0.532, 0.795); 292.49; 0.016; -141.0203"
    ),
    ("normal", 0.0): (
        "7.633 (6.560, 8.653); -0.017 (0.033, -0.0003); -0.408 (-0.703, -0.139); "
        "0.759 (0.660, 0.890); 287.59; 0.174; -138.1511"
    ),
}
TABLE_2 = {
    ("logistic", "estimate"): (
        "6.531 (5.514, 7.565); -0.010 (-0.025, 0.004); 0.435 (0.188, 0.720); "
        "-0.363 (-0.533, -0.167); 0.495 (0.429, 0.569); 0.384 (0.129, 0.600); "
        "556.60; 1; -268.966"
    ),
    ("normal", "estimate"): (
        "6.940 (5.840, 7.979); -0.015 (-0.029, 0.001); 0.446 (0.197, 0.726); "
        "-0.326 (0.507, -0.119); 0.906 (0.806, 1.018); 0.481 (0.270, 0.669); "
        "566.50; 0.006; -274.415"
    ),
    ("logistic", 0.0): (
        "5.965 (4.985, 6.962); -0.008 (-0.023, 0.006); 0.496 (0.222, 0.761); "
        "-0.407 (-0.601, -0.221); 0.548 (0.479, 0.628); 562.17; 0.019; -272.91"
    ),
    ("normal", 0.0): (
        "6.477 (5.309, 7.628); -0.018 (-0.034, -0.002); 0.529 (0.231, 0.842); "
        "-0.359 (-0.571, -0.157); 1.043 (0.929, 1.170); 580.96; 2e-06; -283.23"
    ),
}
LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
TABLE_3 = {
    ("logistic", "estimate"): [
        [1037.6, 1163.9, 1382.0, 1774.0, 2976.8],
        [1040.2, 1126.7, 1287.3, 1605.0, 2641.4],
        [992.4, 1117.3, 1332.4, 1719.3, 2886.6],
        [868.8, 1078.9, 1406.8, 1927.5, 3358.7],
        [866.5, 986.3, 1187.5, 1545.6, 2604.5],
    ],
    ("logistic", 0.0): [
        [1043.9, 1211.7, 1549.4, 2318.6, 5700.5],
        [1052.9, 1206.9, 1520.3, 2241.5, 5453.9],
        [997.8, 1160.0, 1485.5, 2225.7, 5481.2],
        [857.6, 1034.8, 1378.8, 2136.7, 5387.6],
        [869.3, 1013.5, 1302.4, 1956.2, 4829.0],
    ],
}


def title(family, skew):
    return f"{'Two-piece' if skew == 'estimate' else 'Symmetric'} {family}"


def fit_and_print(printed, X, y):
    """Fit a table's four models, print them beside it, and return them."""
    models = {
        title(family, skew): BayesianTwoPieceAFT(
            family=family, skew=skew, n_draws=10_000, random_state=0
        ).fit(X, y)
        for family, skew in printed
    }
    table = compare(models, reference=next(iter(models)))
    # The paper's criteria are for the density of log time.
    jacobian = np.log(y["time"][y["event"]]).sum()
    for (name, model), values in zip(models.items(), printed.values(), strict=True):
        found = {
            row.Index: f"{row.median:.3f} ({row.lower:.3f}, {row.upper:.3f})"
            for row in model.summary().itertuples()
        }
        found["BIC"] = f"{table.loc[name, 'bic'] - 2 * jacobian:.2f}"
        found["Bayes factor"] = f"{np.exp(table.loc[name, 'log_bayes_factor']):.3g}"
        found["LPML"] = f"{table.loc[name, 'lpml'] + jacobian:.2f}"
        beside = pd.DataFrame({"here": found}).assign(printed=values.split("; "))
        print(f"\n{name}\n{beside}")
    return models


def print_lifetimes(models, X, y):
    first = np.flatnonzero(~y["event"])[:5]
    elapsed = y["time"][first]
    for key, printed in TABLE_3.items():
        left = models[title(*key)].predict_residual_life(X.iloc[first], elapsed, LEVELS)
        beside = {"here": elapsed[:, None] + left, "printed": printed}
        frames = {
            source: pd.DataFrame(values, index=range(1, 6), columns=LEVELS)
            for source, values in beside.items()
        }
        print(f"\n{title(*key)}\n{pd.concat(frames, axis=1).round(1).to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallcell", metavar="CSV")
    path = parser.parse_args().smallcell

    print("Table 1: small cell lung cancer")
    if path is None:
        print("Skipped: pass --smallcell with the path of the data.")
    else:
        data = pd.read_csv(path)
        y = make_target(time=data["survival"], event=data["indicator"])
        fit_and_print(TABLE_1, data[["entry", "arm"]], y)

    print("\nTable 2: NCCTG lung cancer")
    data = load_lung().dropna(subset="ph.ecog")
    X = data[["age", "sex", "ph.ecog"]]
    y = make_target(time=data["time"], event=data["status"])
    models = fit_and_print(TABLE_2, X, y)

    print("\nTable 3: quantiles of the total lifetime of five censored patients")
    print_lifetimes(models, X, y)


if __name__ == "__main__":
    main()
