"""One search over both estimators and Cox, on the German breast cancer study.

Cox has no density, so the search ranks by the integrated Brier score.
"""

import pandas as pd
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sksurv.datasets import load_gbsg2
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.preprocessing import OneHotEncoder

from skflexsurv import BayesianTwoPieceAFT, RMWAFTRegressor
from skflexsurv.metrics import concordance_ipcw_score, neg_integrated_brier_score

X, y = load_gbsg2()
models = {
    "Cox": CoxPHSurvivalAnalysis(),
    "log-normal": BayesianTwoPieceAFT(family="normal", skew=0.0, random_state=0),
    "two-piece normal": BayesianTwoPieceAFT(family="normal", random_state=0),
    "two-piece logistic": BayesianTwoPieceAFT(random_state=0),
    "Weibull": RMWAFTRegressor(mixing="none", random_state=0),
    "exponential frailty": RMWAFTRegressor(mixing="exponential", random_state=0),
}
search = GridSearchCV(
    Pipeline([("encode", OneHotEncoder()), ("model", models["Cox"])]),
    {"model": list(models.values())},
    scoring={"brier": neg_integrated_brier_score, "uno": concordance_ipcw_score},
    refit="brier",
    cv=KFold(5, shuffle=True, random_state=0),
).fit(X, y)

table = pd.DataFrame(
    {
        "Brier score": -search.cv_results_["mean_test_brier"],
        "sd over folds": search.cv_results_["std_test_brier"],
        "concordance": search.cv_results_["mean_test_uno"],
    },
    index=list(models),
)
print(table.sort_values("Brier score").round(4))
