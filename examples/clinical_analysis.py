"""From a raw data frame to residual life: the NCCTG lung cancer study.

The data come with lifelines. A figure is saved in the working directory.
"""

import matplotlib.pyplot as plt
import pandas as pd
from lifelines.datasets import load_lung
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from skflexsurv import BayesianTwoPieceAFT, compare, make_target, plotting

frame = load_lung()
frame["sex"] = frame["sex"].map({1: "male", 2: "female"})
X = frame[["age", "sex", "ph.ecog", "wt.loss"]]  # the last two have missing values
y = make_target(time=frame["time"], event=frame["status"])

columns = make_column_transformer(
    (SimpleImputer(strategy="median"), ["age", "ph.ecog", "wt.loss"]),
    (OneHotEncoder(drop="first", sparse_output=False), ["sex"]),
    verbose_feature_names_out=False,
).set_output(transform="pandas")
pipe = Pipeline([("columns", columns), ("model", BayesianTwoPieceAFT(random_state=0))])

settings = {
    "two-piece logistic": {},
    "two-piece normal": {"model__family": "normal"},
    "log-logistic": {"model__skew": 0.0},
    "log-normal": {"model__family": "normal", "model__skew": 0.0},
}
models = {
    name: clone(pipe).set_params(**params).fit(X, y)
    for name, params in settings.items()
}
ranking = compare(models)
print(ranking[["elpd_diff", "elpd_diff_se", "log_bayes_factor"]].round(2))

best = models[ranking.index[0]]
print(f"\n{ranking.index[0]}: {best['model'].propriety_}")
print(best["model"].summary()[["median", "lower", "upper", "time_ratio"]].round(3))

patients = pd.DataFrame(
    {"age": 65, "sex": ["female", "male"], "ph.ecog": [0, 2], "wt.loss": [0, 10]},
    index=["Woman, ECOG 0", "Man, ECOG 2"],
)
curves = best.predict_survival_function(patients)
print("\nQuartiles of the days left, if alive after one year")
quartiles = curves.residual_life(365).quantile([0.25, 0.5, 0.75])
print(pd.DataFrame(quartiles, patients.index, ["25%", "50%", "75%"]).round())

figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
plotting.KaplanMeierDisplay.from_estimator(best, X, y, groups=X["sex"], ax=axes[0, 0])
plotting.ResidualDisplay.from_estimator(best, ax=axes[0, 1])
plotting.TimeRatioDisplay.from_estimator(best, ax=axes[1, 0])
plotting.ResidualLifeDisplay.from_estimator(
    best, patients, labels=patients.index, ax=axes[1, 1]
)
figure.savefig("clinical_analysis.png")
