"""Vallejos and Steel's analysis of the Veterans' Administration lung cancer trial.

Their slides print no numbers and do not name their five covariates, so this uses all
six. The evidence for heterogeneity rests on the Karnofsky score being among them.
"""

import argparse
from itertools import product

import pandas as pd
from sksurv.datasets import load_veterans_lung_cancer

from skflexsurv import RMWAFTRegressor, compare

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--without", nargs="+", default=[], metavar="COLUMN")
dropped = parser.parse_args().without

data, y = load_veterans_lung_cancer()
X = pd.DataFrame(
    {
        "test": data["Treatment"] == "test",
        **{
            cell: data["Celltype"] == cell
            for cell in ("squamous", "smallcell", "adeno")
        },
        "karnofsky": data["Karnofsky_score"],
        "months": data["Months_from_Diagnosis"],
        "age": data["Age_in_years"],
        "prior": data["Prior_therapy"] == "yes",
    }
).drop(columns=dropped)

# The first two mixings have no parameter, so the prior on the cv does not touch them.
settings = {name: {"mixing": name} for name in ("none", "exponential")}
for mixing, prior, mean in product(
    ("gamma", "inverse_gamma", "inverse_gaussian", "lognormal"),
    ("pareto", "truncated_exponential"),
    (1.5, 5.0),
):
    name = f"{mixing}, {prior}, {mean:g}"
    settings[name] = {"mixing": mixing, "cv_prior": prior, "cv_prior_mean": mean}
models = {
    name: RMWAFTRegressor(**params, random_state=0).fit(X, y)
    for name, params in settings.items()
}

print("Against the Weibull model (mixing, prior on the cv, its mean)")
table = compare(models, reference="none")
columns = ["log_bayes_factor", "log_pseudo_bayes_factor", "elpd_diff_se"]
print(table[columns].round(2).to_string())

print("\nPosterior medians and 95% HPD intervals")
shown = ["test", "smallcell", "adeno", "shape"]
intervals = {
    name: {
        row.Index: f"{row.median:.2f} ({row.lower:.2f}, {row.upper:.2f})"
        for row in model.summary().filter(shown, axis=0).itertuples()
    }
    for name, model in models.items()
}
print(pd.DataFrame(intervals).T.to_string())

print("\nLog Bayes factors for 'outlier' under gamma mixing: the five largest")
factors = pd.DataFrame(
    {
        name.removeprefix("gamma, "): model.outliers()["log_bayes_factor"]
        for name, model in models.items()
        if model.mixing == "gamma"
    }
)
largest = factors.max(axis=1).nlargest(5).index
print(pd.DataFrame(y).join(factors).loc[largest].round(2).to_string())
