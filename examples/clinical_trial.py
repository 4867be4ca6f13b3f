"""
A clinical trial, with extrapolation
====================================

How many years free of recurrence does hormone therapy add, within the follow-up and
over twenty years? The data are the 686 patients of the German Breast Cancer Study
Group, which come with scikit-survival. The event is recurrence or death.
"""

# %%
# The data
# --------
# ``make_target`` turns times and events into ``y``. Categories need no encoding, and
# numbers no scaling. The two counts are skewed, so we take their logs.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sksurv.datasets import load_gbsg2

from skflexsurv import (
    BayesianTwoPieceAFT,
    RMWAFTRegressor,
    compare,
    contrast,
    make_target,
    plotting,
    pool,
)

frame, outcome = load_gbsg2()
y = make_target(time=outcome["time"] / 365.25, event=outcome["cens"])
X = pd.DataFrame(
    {
        "therapy": frame["horTh"],
        "grade": frame["tgrade"],
        "log_nodes": np.log(frame["pnodes"]),
        "log_progesterone": np.log1p(frame["progrec"]),
    }
)
print(X.head(3))

# %%
# Fit, and look
# -------------
# Start with the Weibull model, which has proportional hazards, and with the default
# model, which estimates the skew of log time. Draw each over the Kaplan–Meier estimate.

models = {
    "Weibull": RMWAFTRegressor(mixing="none", random_state=0).fit(X, y),
    "two-piece": BayesianTwoPieceAFT(random_state=0).fit(X, y),
}
_, axes = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    plotting.KaplanMeierDisplay.from_estimator(model, X, y, groups=X["therapy"], ax=ax)
    ax.set(title=name, xlabel="Years")

# %%
# The Weibull curves fall too soon in the first year, and too slowly in the second. The
# hazard rises and then declines, which a Weibull hazard cannot do.
#
# A declining hazard may mean that some patients are cured, so add a cure fraction. Also
# let the arms differ in spread, as they would if therapy only put off the early events.

for name, options in {
    "cure": {"cure": ["therapy", "log_nodes"]},
    "spread by arm": {"scale_features": ["therapy"]},
}.items():
    models[name] = BayesianTwoPieceAFT(**options, random_state=0).fit(X, y)

ranking = compare(models)
print(ranking[["elpd_diff", "elpd_diff_se"]].round(1))

# %%
# ``elpd_diff`` measures how well a model predicts a patient who was left out, against
# the best model. The Weibull is behind by well over two standard errors. The data do
# not separate the others, so we report the simplest.
#
# Effects within the follow-up
# ----------------------------
# A time ratio multiplies the time to the event: above 1 is longer. ``lower`` and
# ``upper`` are 95% credible limits.

model = models["two-piece"]
print(model.summary()[["median", "lower", "upper", "time_ratio"]].round(2))

# %%
# To compare the arms, predict every patient under each, and average. The difference in
# restricted mean is the time gained in the first five years, and ``p_greater`` is the
# probability of a gain.


def arms(model):
    return [
        model.predict_survival_function(X.assign(therapy=arm)).average()
        for arm in ("yes", "no")
    ]


treated, control = arms(model)
print(contrast(treated, control, "restricted_mean", 5).round(2))

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
plotting.TimeRatioDisplay.from_estimator(model, ax=left)
plotting.ContrastDisplay.from_curves(treated, control, "hazard", ax=right)
right.set(title="Therapy against none", xlabel="Years")

# %%
# Under this model the hazard ratio is not constant: it fades towards 1.
#
# Extrapolate
# -----------
# Models that agree for seven years can part afterwards, and the trial cannot say which
# is right. So show them all, and pool those that fit.

del models["spread by arm"]
models["pooled"] = pool([models["two-piece"], models["cure"]], weights="equal")
display = plotting.KaplanMeierDisplay.from_estimators(
    models, X, y, times=np.linspace(0, 20, 81), level=None
)
display.ax_.set(xlabel="Years")

# %%
# Over twenty years, deaths from other causes matter, and even the cured die.
# ``with_background`` adds a known hazard. These yearly rates are made up: take yours
# from a life table. They start at year 7, as the fit already counts the earlier deaths.

life_table = {"times": [0, 7, 10, 15], "hazards": [0, 0.01, 0.015, 0.025]}
gains = {}
for name, model in models.items():
    treated, control = (arm.with_background(**life_table) for arm in arms(model))
    gains[name] = contrast(treated, control, "restricted_mean", 20).iloc[0]
gains = pd.DataFrame(gains).T
print(gains.round(2))
plt.show()

# %%
# The models agree on a gain of about a year and a half, but the cure model is far less
# sure of it. Report the pooled row, with the others as a sensitivity analysis. For a
# cost-effectiveness model, ``treated.draws("survival", times)`` gives a curve for each
# posterior draw.
#
# Next: :doc:`/larger-models` explains cure fractions and scale effects, and
# :doc:`/predictions` lists what else the curves give.

# sphinx_gallery_start_ignore
# What the text concludes, checked whenever the manual is built.
behind = ranking["elpd_diff"] < -2 * ranking["elpd_diff_se"]
assert list(ranking.index[behind]) == ["Weibull"]
assert gains["median"].between(1.2, 1.9).all()
assert gains["lower"].idxmin() == "cure"
# sphinx_gallery_end_ignore
