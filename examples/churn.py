"""
Churn, from a search to a stored model
======================================

Which customers will leave in the next six months, and how many? The 3,000 customers are
simulated. Each signed up at one of 40 shops, and some shops keep theirs longer.
"""

# %%
# The data
# --------
# As in a billing table, the frame has text and missing values, and tenures are whole
# months.

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

import skflexsurv
from skflexsurv import BayesianTwoPieceAFT, RMWAFTRegressor, make_target, plotting
from skflexsurv.metrics import log_score

rng, n = np.random.default_rng(0), 3000
shop, price = rng.integers(40, size=n), rng.uniform(20, 80, n).round()
plan = rng.choice(["basic", "family", "premium"], n)
log_life = 3.6 - 0.015 * price + 0.6 * (plan == "family") + rng.normal(0, 0.5, 40)[shop]
life, seen = np.exp(rng.logistic(log_life, 0.6)), rng.integers(1, 37, n)
frame = pd.DataFrame(
    {
        "shop": [f"shop {k}" for k in shop],
        "plan": plan,
        "price": np.where(rng.random(n) < 0.05, np.nan, price),
        "tenure": np.minimum(np.ceil(life), seen),
        "left": life <= seen,
    }
)
print(frame.head(3))

# %%
# ``resolution=1`` says that a tenure of 3 means leaving during the third month. Taken
# as exact, the ties would distort the fit.

X = frame[["shop", "plan", "price"]]
y = make_target(time=frame["tenure"], event=frame["left"], resolution=1)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

# %%
# Search
# ------
# The estimators go in pipelines and searches like any other. Score by ``log_score``:
# concordance sees only the order of the customers, on which these models agree.

columns = make_column_transformer(
    (OneHotEncoder(drop="first", sparse_output=False), ["plan"]),
    (SimpleImputer(strategy="median"), ["price"]),
    verbose_feature_names_out=False,
).set_output(transform="pandas")
pipe = Pipeline([("columns", columns), ("model", BayesianTwoPieceAFT(random_state=0))])
grid = [
    {"model__family": ["logistic", "normal"]},
    {"model": [RMWAFTRegressor(random_state=0)], "model__mixing": ["none"]},
]
search = GridSearchCV(pipe, grid, scoring=log_score, cv=3).fit(X_train, y_train)
scores = search.cv_results_["mean_test_score"]
print(pd.Series(scores, ["logistic", "normal", "Weibull"]).round(3))

# %%
# The two skewed families are almost tied, and both beat the Weibull.
#
# Look for clusters
# -----------------
# Quantile residuals are independent standard normals if the model is right. So a shop's
# mean residual, times the root of its size, should lie within ±2 for 19 shops in 20.

plain = search.best_estimator_
residuals = pd.Series(plain["model"].residuals("quantile"), X_train.index)
by_shop = residuals.groupby(X_train["shop"])
z = by_shop.mean() * np.sqrt(by_shop.size())
print(f"{(z.abs() > 2).sum()} of {len(z)} shops are beyond ±2")

# %%
# Far more are. Pass the shop's label through, and give each shop a random effect. Judge
# the change on the customers who were held out.

grouped = clone(plain).set_params(
    columns__remainder="passthrough", model__group_feature="shop"
)
grouped.fit(X_train, y_train)
held_out = {
    "plain": log_score(plain, X_test, y_test),
    "shop effects": log_score(grouped, X_test, y_test),
}
print(pd.Series(held_out).round(3), end="\n\n")
summary = skflexsurv.summary(grouped)
print(summary[["median", "lower", "upper", "time_ratio"]].round(3))

_, (left, right) = plt.subplots(1, 2, figsize=(10, 6), layout="constrained")
plotting.GroupEffectsDisplay.from_estimator(grouped, ax=left)
plotting.CalibrationDisplay.from_estimator(grouped, X_test, y_test, time=12, ax=right)

# %%
# The held-out score is higher. ``group_sd`` is the sd of the shops' effects on log
# time, and is 0.5 in the simulation. On the right, the predicted risk of leaving within
# a year follows what the held-out customers did.
#
# Store it, and use it
# --------------------
# Refit on everyone. The pickle holds the posterior draws, and none of the customers'
# rows. ``joblib.dump`` would write it to a file.

stored = pickle.dumps(grouped.fit(X, y))
model = pickle.loads(stored)

# %%
# A current customer has already stayed for their tenure, and ``residual_life`` allows
# for that. A shop that the model has not seen is predicted as a new one.

active = frame[~frame["left"]]
curves = model.predict_survival_function(active[X.columns])
future = curves.residual_life(active["tenure"])
print(active.assign(risk=1 - future(6)).nlargest(3, "risk").round(2), end="\n\n")

leavers = future.event_count(6, random_state=0)
low, middle, high = np.percentile(leavers, [2.5, 50, 97.5])
truth = np.sum((seen < life) & (life <= seen + 6))
print(f"Of {len(active)}, {middle:.0f} will leave ({low:.0f} to {high:.0f}).")
print(f"In the simulation, {truth} do.")
plt.show()

# %%
# Next: :doc:`/model-selection` has the other scorers, :doc:`StackedAFT </ensembles>`
# mixes several models in place of a search, and :doc:`/limits` covers stored models.

# sphinx_gallery_start_ignore
# What the text concludes, checked whenever the manual is built.
assert scores.argmin() == 2
assert (z.abs() > 2).sum() > 8
assert held_out["shop effects"] > held_out["plain"]
assert abs(middle - truth) < 4 * leavers.std()
# sphinx_gallery_end_ignore
