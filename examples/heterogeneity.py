"""Unobserved heterogeneity and outliers in the Veterans' lung cancer trial.

A figure is saved in the working directory.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sksurv.datasets import load_veterans_lung_cancer
from sksurv.preprocessing import OneHotEncoder

from skflexsurv import RMWAFTRegressor, compare, plotting

data, y = load_veterans_lung_cancer()
X = OneHotEncoder().fit_transform(data)
models = {
    mixing: RMWAFTRegressor(mixing=mixing, random_state=0).fit(X, y)
    for mixing in ["none", "exponential", "gamma", "inverse_gaussian", "lognormal"]
}
ranking = compare(models, reference="none")
print("Against the plain Weibull model; positive favours heterogeneity")
print(ranking[["log_bayes_factor", "elpd_diff", "elpd_diff_se"]].round(2))

# Exponential mixing imposes heterogeneity, and flags the longest lives in any data.
model = models["gamma"]
patients = data[["Celltype", "Karnofsky_score"]].join(pd.DataFrame(y))

print("\nUnexpectedly long survivors under gamma mixing; above 3 is strong evidence")
outliers = patients.join(model.outliers()[["frailty", "log_bayes_factor"]])
print(outliers.nlargest(3, "log_bayes_factor").round(2).to_string())

print("\nThe patients who move the posterior most")
influence = patients.join(model.case_influence()[["kl", "pareto_k"]])
print(influence.nlargest(3, "kl").round(2).to_string())

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
plotting.ComparisonDisplay.from_estimators(models, reference="none", ax=left)
plotting.OutlierDisplay.from_estimator(model, ax=right)
figure.savefig("heterogeneity.png")
