"""
Reliability, from a life test and from the field
================================================

An accelerated test gives the B10 life at the temperature of use, and warranty returns
give a forecast of next year's failures. Both data sets are simulated, so that each
answer can be set beside the truth.
"""

# %%
# An accelerated life test
# ------------------------
# A hundred units at each of three temperatures are inspected every 250 hours, for 4,000
# hours. The record counts the failures between inspections, so no time is exact.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

from skflexsurv import RMWAFTRegressor, compare, make_target, plotting


def arrhenius(celsius):
    """Return 1 / kT, whose coefficient is the activation energy in eV."""
    return pd.DataFrame({"energy": 11604.5 / (np.asarray(celsius) + 273.15)})


def true_life(celsius):
    energy = arrhenius(celsius)["energy"].to_numpy()
    shape = 1.3 * np.exp(0.25 * (energy - 29))  # hotter units vary more
    return stats.weibull_min(shape, scale=np.exp(-8 + 0.5 * energy))


rng = np.random.default_rng(0)
celsius = np.repeat([85, 105, 125], 100)
checks = np.append(np.arange(0, 4001, 250), np.inf)
found = np.searchsorted(checks, true_life(celsius).rvs(random_state=rng))
units = {"celsius": celsius, "working": checks[found - 1], "failed": checks[found]}
test = pd.DataFrame(units).value_counts().sort_index().reset_index()
print(test.head(3))

# %%
# The bounds are the target, and the counts are weights. The usual model is a Weibull
# with one shape, which gives parallel lines on Weibull paper. ``scale_features`` lets
# the shape change with the stress.

X = arrhenius(test["celsius"])
y = make_target(lower=test["working"], upper=test["failed"])
models = {
    "one shape": RMWAFTRegressor(mixing="none", random_state=0),
    "shape by stress": RMWAFTRegressor(
        mixing="none", scale_features=["energy"], random_state=0
    ),
}
_, axes = plt.subplots(1, 2, figsize=(10, 4.5), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    model.fit(X, y, sample_weight=test["count"])
    plotting.ProbabilityPlotDisplay.from_estimator(
        model, X, y, groups=test["celsius"], sample_weight=test["count"], ax=ax
    )
    ax.set(title=name, xlabel="Hours")

ranking = compare(models)
print(ranking[["elpd_diff", "elpd_diff_se"]].round(1))

# %%
# The points are not parallel: the coolest units rise most steeply. ``compare`` agrees,
# as one shape is behind by more than two standard errors. In a real test, first ask
# whether the heat has brought in another failure mode.
#
# The B10 life is the time by which a tenth have failed. Here it is at 70 °C, with a
# one-sided 95% limit.

b10 = {}
for name, model in models.items():
    in_use = model.predict_survival_function(arrhenius([70]))
    b10[name] = in_use.summary("quantile", 0.1, side="lower").iloc[0]
b10 = pd.DataFrame(b10).T.assign(truth=true_life([70]).ppf(0.1).item())
print(b10[["median", "lower", "truth"]].round(-1))

# %%
# Returns from the field
# ----------------------
# Five thousand units were sold over three years. One in twelve has a defect that makes
# it fail early, and the rest outlast the warranty. Nobody knows which are which.

age, defective = rng.uniform(0, 36, 5000), stats.weibull_min(1.6, scale=9)
life = np.where(rng.random(5000) < 1 / 12, defective.ppf(rng.random(5000)), np.inf)
field = pd.DataFrame({"months": np.minimum(life, age), "returned": life <= age})
y = make_target(time=field["months"], event=field["returned"])

# %%
# There are no covariates, so ``X`` is ``None``. With ``cure=True``, a share of the
# units never fails: engineers call this a limited failure population.

fits = {
    "Weibull": RMWAFTRegressor(mixing="none", random_state=0),
    "some defective": RMWAFTRegressor(mixing="none", cure=True, random_state=0),
}
for model in fits.values():
    model.fit(None, y)
display = plotting.KaplanMeierDisplay.from_estimators(
    fits, None, y, times=np.linspace(0, 48, 97), show_censoring=False
)
display.ax_.set(xlabel="Months in service", ylim=(0.8, 1))

# %%
# The Kaplan–Meier estimate reaches a plateau while many units are still at risk, and
# the plain Weibull runs through it. Survival at infinity is the share without a defect:

curve = fits["some defective"].predict_survival_function(None)
print(curve.summary("survival", np.inf).round(3))

# %%
# To forecast, give each unit in service its age, and count the failures of the next
# twelve months. The range allows for chance and for the uncertain parameters.

ages = field.loc[~field["returned"], "months"]
forecast = {}
for name, model in fits.items():
    fleet = model.predict_survival_function(None).residual_life(ages)
    counts = fleet.event_count(12, random_state=0)
    forecast[name] = np.percentile(counts, [50, 2.5, 97.5])
forecast = pd.DataFrame(forecast, ["median", "lower", "upper"]).T
true_survival = 1 - defective.cdf([ages, ages + 12]) / 12
forecast["true mean"] = np.sum(1 - true_survival[1] / true_survival[0])
print(forecast.round())
plt.show()

# %%
# The plain Weibull asks for about twice the spares that are needed.
#
# Next: with few failures or none, give the shape a :doc:`prior </priors>`. For several
# failure modes, see :doc:`competing risks </ensembles>`.

# sphinx_gallery_start_ignore
# What the text concludes, checked whenever the manual is built.
assert ranking.eval("elpd_diff < -2 * elpd_diff_se")["one shape"]
assert b10.eval("lower < truth")["shape by stress"]
assert forecast.eval("lower > `true mean`")["Weibull"]
assert forecast.eval("lower < `true mean` < upper")["some defective"]
# sphinx_gallery_end_ignore
