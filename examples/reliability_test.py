"""An accelerated life test in which units are inspected, not watched.

Simulated: 60 units at each of three temperatures are checked every 250 hours. Only
the count of failures between inspections is kept, so no time is exact. A probability
plot is saved in the working directory.
"""

import numpy as np
import pandas as pd

from skflexsurv import RMWAFTRegressor, make_target, plotting

ACTIVATION_ENERGY, SHAPE, INTERCEPT = 0.6, 2.0, -11.0  # the truth
BOLTZMANN = 8.617e-5  # eV per kelvin


def arrhenius(celsius):
    """Return the column whose coefficient is the activation energy, in eV."""
    return pd.DataFrame({"energy": 1 / (BOLTZMANN * (np.asarray(celsius) + 273.15))})


def true_scale(celsius):
    """Return the Weibull's time scale, in hours."""
    return np.exp(INTERCEPT + ACTIVATION_ENERGY * arrhenius(celsius)["energy"])


celsius = np.repeat([85, 105, 125], 60)
life = true_scale(celsius) * np.random.default_rng(0).weibull(SHAPE, len(celsius))
inspections = np.append(np.arange(0, 3001, 250), np.inf)
found = np.searchsorted(inspections, life)
units = {"celsius": celsius, "last": inspections[found - 1], "next": inspections[found]}
record = pd.DataFrame(units).value_counts().sort_index().reset_index()
print(record.tail(), end="\n\n")

y = make_target(lower=record["last"], upper=record["next"])
model = RMWAFTRegressor(mixing="none", random_state=0)
model.fit(arrhenius(record["celsius"]), y, sample_weight=record["count"])
estimates = model.summary()[["median", "lower", "upper"]]
truth = {"intercept": INTERCEPT, "energy": ACTIVATION_ENERGY, "shape": SHAPE}
print(estimates.assign(truth=pd.Series(truth)).round(3))

in_use = model.predict_survival_function(arrhenius([55]))[0]
b10, lower, upper = in_use.summary("quantile", 0.1).iloc[0]
true_b10 = true_scale([55]).item() * (-np.log(0.9)) ** (1 / SHAPE)
print(
    f"\nAt 55 C, 10% fail by {b10:,.0f} hours "
    f"(95% limits {lower:,.0f} to {upper:,.0f}; truth {true_b10:,.0f})."
)
reliability, least, _ = in_use.summary("survival", 8760, side="lower").iloc[0]
print(f"Reliability at one year: {reliability:.3f}; at least {least:.3f}, at 95%.")

display = plotting.ProbabilityPlotDisplay.from_estimator(
    model,
    arrhenius(record["celsius"]),
    y,
    groups=record["celsius"],
    sample_weight=record["count"],
)
display.figure_.savefig("reliability_test.png")
