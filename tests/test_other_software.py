"""The conversions in docs/other-software.md give the other packages' estimates.

R's numbers are from survival 3.8.12 and flexsurv 2.3.2, on ``survival::veteran``, with
``f = Surv(time, status) ~ karno`` and ``test = as.numeric(trt == 2)``. flexsurv was run
with ``control = list(reltol = 1e-14)``.
"""

from functools import cache, partial

import lifelines
import numpy as np
import pandas as pd
import pytest
from numpy import exp, log
from scipy.stats import norm
from sksurv.datasets import load_veterans_lung_cancer

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    RMWAFTRegressor,
    make_target,
)

# lifelines calls pandas in a way that pandas 3 deprecates.
pytestmark = pytest.mark.filterwarnings("ignore:Starting with pandas version 4")

FRAME, Y = load_veterans_lung_cancer()
TIME, EVENT = Y["Survival_in_days"], Y["Status"]
X = pd.DataFrame(
    {"karno": FRAME["Karnofsky_score"], "test": 1.0 * (FRAME["Treatment"] == "test")}
)
ENTRY = np.where(TIME > 20, 10, 0)
MONTH_END = 30 * np.ceil(TIME / 30)
LOWER, UPPER = np.where(EVENT, MONTH_END - 30, TIME), np.where(EVENT, MONTH_END, np.inf)
TARGETS = {
    "right": Y,
    "intervals": make_target(lower=LOWER, upper=UPPER),
    "entry": make_target(time=TIME, event=EVENT, entry=ENTRY),
    "background": make_target(
        time=TIME, event=EVENT, background_hazard=np.full(len(Y), 0.001)
    ),
}
MODELS = {
    "weibull": partial(RMWAFTRegressor, mixing="none"),
    "exponential": partial(RMWAFTRegressor, mixing="none", shape=1.0),
    "lognormal": partial(BayesianTwoPieceAFT, family="normal", skew=0.0),
    "loglogistic": partial(BayesianTwoPieceAFT, skew=0.0),
    "gaussian": partial(BayesianTwoPieceRegressor, family="normal", skew=0.0),
}
# Each optimiser stops within a small fraction of a standard error.
close = partial(pytest.approx, rel=1e-3, abs=1e-4)


@cache
def ours(name, target="right", by_arm=False):
    """Return the intercept, coef, scale where ``test`` is 0, and scale_coef."""
    model = MODELS[name](
        location_features=["karno"],
        scale_features=["test"] if by_arm else None,
        random_state=0,
    )
    mle = model.fit(X, TARGETS[target]).point_estimate("mle")
    scale = mle.get("scale", 1 / mle.get("shape", 1.0))
    slope = mle.get("scale_coef[test]", 0.0)
    return mle["intercept"], mle["karno"], scale * exp(-X["test"].mean() * slope), slope


@pytest.mark.parametrize(
    ("dist", "target", "expected"),
    [  # survreg(f, veteran, dist = dist)
        ("weibull", "right", [2.644716, 0.03498579, 1.022485]),
        ("exponential", "right", [2.661214, 0.03486257, 1]),
        ("lognormal", "right", [1.796239, 0.04037353, 1.119113]),
        ("loglogistic", "right", [1.860204, 0.03950662, 0.6201061]),
        ("gaussian", "right", [-68.54743, 3.415294, 147.9102]),
        # Surv(lower, upper, type = "interval2"), with NA for 0 and infinity
        ("weibull", "intervals", [2.455587, 0.03722149, 1.105526]),
    ],
)
def test_survreg(dist, target, expected):
    assert list(ours(dist, target)[:3]) == close(expected)


def test_survreg_with_strata():
    """``survreg(Surv(time, status) ~ karno + strata(trt), veteran)``."""
    intercept, coef, scale, slope = ours("weibull", by_arm=True)
    expected = [2.623248, 0.03532024, 1.039211, 1.005812]
    assert [intercept, coef, scale, scale * exp(slope)] == close(expected)


TO_FLEXSURV = {
    "weibull": ("weibull", lambda a, b, s, c: [1 / s, exp(a), b, -c]),
    "llogis": ("loglogistic", lambda a, b, s, c: [1 / s, exp(a), b, -c]),
    "weibullPH": ("weibull", lambda a, b, s, c: [1 / s, exp(-a / s), -b / s, 0]),
    "exp": ("exponential", lambda a, b, s, c: [exp(-a), -b, 0]),
    "lnorm": ("lognormal", lambda a, b, s, c: [a, s, b, c]),
}


@pytest.mark.parametrize(
    ("dist", "target", "expected"),
    [  # flexsurvreg(f, data = veteran, dist = dist)$res, then 0 for no `anc`
        ("weibull", "right", [0.9780097, 14.07945, 0.03498579, 0]),
        ("weibullPH", "right", [0.9780097, 0.0752787, -0.03421644, 0]),
        ("exp", "right", [0.06986334, -0.03486257, 0]),
        ("lnorm", "right", [1.796239, 1.119113, 0.04037353, 0]),
        ("llogis", "right", [1.612627, 6.425045, 0.03950662, 0]),
        # anc = list(shape = ~test), and anc = list(sdlog = ~test)
        ("weibull", "right", [0.9622688, 13.78041, 0.03532024, 0.03266598]),
        ("lnorm", "right", [1.812219, 1.081995, 0.04015984, 0.06530098]),
        # Surv(entry, time, status), and bhazard = rep(0.001, 137)
        ("weibull", "entry", [0.8109974, 9.088404, 0.03841442, 0]),
        ("weibull", "background", [0.9667609, 12.18063, 0.04004239, 0]),
    ],
)
def test_flexsurv(dist, target, expected):
    name, convert = TO_FLEXSURV[dist]
    assert convert(*ours(name, target, expected[-1] != 0)) == close(expected)


@pytest.mark.parametrize(
    ("name", "fitter", "location", "spread", "sign"),
    [
        ("weibull", lifelines.WeibullAFTFitter, "lambda_", "rho_", -1),
        ("lognormal", lifelines.LogNormalAFTFitter, "mu_", "sigma_", 1),
        ("loglogistic", lifelines.LogLogisticAFTFitter, "alpha_", "beta_", -1),
    ],
)
def test_lifelines(name, fitter, location, spread, sign):
    frame = X.assign(t=TIME, d=EVENT)
    options = {"formula": "karno", "ancillary": "test", "fit_options": {"ftol": 1e-13}}
    theirs = fitter().fit(frame, "t", "d", **options).params_
    intercept, coef, scale, slope = ours(name, by_arm=True)
    assert theirs[location].to_dict() == close({"Intercept": intercept, "karno": coef})
    expected = {"Intercept": sign * log(scale), "test": sign * slope}
    assert theirs[spread].to_dict() == close(expected)


def test_lifelines_with_intervals_and_entry():
    frame, fitter = X[["karno"]], lifelines.WeibullAFTFitter
    # lifelines takes the log of a lower bound.
    intervals = frame.assign(a=LOWER.clip(1e-10), b=UPPER)
    late = frame.assign(t=TIME, d=EVENT, s=ENTRY)
    for target, fit in {
        "intervals": fitter().fit_interval_censoring(intervals, "a", "b"),
        "entry": fitter().fit(late, "t", "d", entry_col="s"),
    }.items():
        theirs = fit.params_["lambda_"][["Intercept", "karno"]]
        assert list(theirs) == close(list(ours("weibull", target)[:2]))


def test_predictions_at_the_same_parameters():
    """Narrow priors hold the posterior at the other packages' estimates."""
    at = {"intercept": 2.644716, "coef": 0.03498579, "shape": 0.9780097}
    priors = {name: norm(value, 1e-4 * value) for name, value in at.items()}
    model = MODELS["weibull"](priors=priors, random_state=0).fit(X[["karno"]], Y)
    new = pd.DataFrame({"karno": [60]})
    curve = model.predict_survival_function(new)[0]
    survival, decile = curve(90), curve.quantile(0.1)
    later = curve.residual_life(30)(90)

    # summary(fit, new, ...) with t = 90; type = "quantile", quantiles = 0.1;
    # start = 30, t = 120; and type = "rmst", t = 90
    expected = [0.4549075, 11.50633, 0.4608797, 62.00175]
    assert [survival, decile, later, curve.restricted_mean(90)] == close(expected)

    fit = lifelines.WeibullAFTFitter().fit(
        X[["karno"]].assign(t=TIME, d=EVENT), "t", "d"
    )
    theirs = [
        fit.predict_survival_function(new, [90]),
        fit.predict_percentile(new, p=0.9),
        fit.predict_survival_function(new, [90], conditional_after=[30]),
    ]
    assert [survival, decile, later] == close([np.ravel(one)[0] for one in theirs])
