"""Search over error families on the Veterans' lung cancer trial.

Prints the ranking, the best model's summary and three patients' residual lives.
"""

import pandas as pd
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sksurv.datasets import load_veterans_lung_cancer
from sksurv.preprocessing import OneHotEncoder

from skflexsurv import BayesianTwoPieceAFT
from skflexsurv.metrics import log_score

X, y = load_veterans_lung_cancer()
pipe = Pipeline(
    [("encode", OneHotEncoder()), ("model", BayesianTwoPieceAFT(random_state=0))]
)
grid = {
    "model__family": ["normal", "logistic", "laplace", "student_t"],
    "model__skew": ["estimate", 0.0],
}
# The rows are sorted by treatment and cell type, so the folds must be shuffled.
folds = KFold(5, shuffle=True, random_state=0)
search = GridSearchCV(pipe, grid, scoring=log_score, cv=folds).fit(X, y)

results = pd.DataFrame(search.cv_results_).sort_values("rank_test_score")
columns = {
    "param_model__family": "family",
    "param_model__skew": "skew",
    "mean_test_score": "log score",
}
print("Ranking by held-out log score (greater is better)")
print(results[list(columns)].rename(columns=columns).round(3).to_string(index=False))

best = search.best_estimator_
print("\nPosterior of the best model")
summary = best["model"].summary()
print(summary[["median", "lower", "upper", "time_ratio", "r_hat"]].round(3))

patients = X.iloc[[0, 15, 45]]
left = best.predict_survival_function(patients).residual_life(90)
lower, upper = left.quantile_interval(0.5)
print("\nMedian days left if alive on day 90, with 95% credible limits")
print(
    patients[["Celltype", "Karnofsky_score"]]
    .assign(median=left.quantile(0.5), lower=lower, upper=upper)
    .round()
)
