"""Simulation-based calibration (Talts et al., 2018).

Parameters are drawn from the prior, data from the model, and the posterior is fitted.
If it is right, the share of draws below the truth is uniform. The data come from
NumPy's and SciPy's generators, not from the package's distributions.

``python -m tests.model.calibration`` prints the table of docs/validation.md.
"""

import argparse
import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

from skflexsurv import BayesianTwoPieceAFT, RMWAFTRegressor, make_target
from skflexsurv.exceptions import PriorWarning

N_DRAWS = 200
PRIORS = {
    "intercept": stats.norm(0, 0.7),
    "coef": stats.norm(0, 0.5),
    "scale": stats.lognorm(0.7, scale=0.6),
    "skew": stats.beta(1.5, 1.5, -1, 2),
    "df": stats.lognorm(0.7, 1, 4),
    "shape": stats.lognorm(0.7, scale=1.5),
    "theta": stats.lognorm(0.7, scale=2),
    "scale_coef": stats.norm(0, 0.4),
    "cure_intercept": stats.norm(-0.5, 1),
    "cure_coef": stats.norm(0, 0.7),
    "group_sd": stats.halfnorm(0, 0.7),
}
BASELINES = {
    "normal": lambda p: stats.norm(),
    "logistic": lambda p: stats.logistic(),
    "laplace": lambda p: stats.laplace(),
    "student_t": lambda p: stats.t(p["df"]),
    "generalized_hyperbolic": lambda p: stats.genhyperbolic(1, 1, 0),
}
FRAILTIES = {
    "none": lambda theta: stats.randint(1, 2),
    "exponential": lambda theta: stats.expon(),
    "gamma": lambda theta: stats.gamma(theta, scale=1 / theta),
    "inverse_gamma": lambda theta: stats.invgamma(theta),
    "inverse_gaussian": lambda theta: stats.invgauss(theta),
    "lognormal": lambda theta: stats.lognorm(np.sqrt(theta)),
}


@dataclass(frozen=True)
class Scenario:
    family: str
    n_rows: int
    censoring: str = "right"
    params: dict = field(default_factory=dict)
    priors: dict = field(default_factory=dict)
    n_groups: int = 0
    follow_up: float = 1.0  # the median log censoring time

    def names(self):
        if self.family in BASELINES:
            own = ["scale", "skew"] + ["df"] * (self.family == "student_t")
        else:
            own = ["shape"] + ["theta"] * (self.family not in ("none", "exponential"))
        own += ["scale_coef"] * ("scale_features" in self.params)
        own += ["cure_intercept"] * ("cure" in self.params)
        own += ["cure_coef"] * isinstance(self.params.get("cure"), list)
        return ["intercept", "coef", *own, *["group_sd"] * bool(self.n_groups)]

    def estimator(self, priors, seed):
        params = {"priors": priors, "n_draws": N_DRAWS, "random_state": seed}
        params |= self.params | ({"group_feature": 2} if self.n_groups else {})
        if self.family in BASELINES:
            return BayesianTwoPieceAFT(family=self.family, **params)
        return RMWAFTRegressor(mixing=self.family, **params)

    def errors(self, truth, size, rng):
        if self.family in FRAILTIES:
            frailty = FRAILTIES[self.family](truth.get("theta")).rvs(size, rng)
            return np.log(rng.exponential(size=size) / frailty) / truth["shape"]
        skew = truth["skew"]
        side = np.where(rng.random(size) < (1 - skew) / 2, 1 - skew, -1 - skew)
        return (
            truth["scale"] * side * np.abs(BASELINES[self.family](truth).rvs(size, rng))
        )

    def simulate(self, truth, rng):
        """Return X and y. The scale's column is 0, and the cure's is 1."""
        n = self.n_rows
        X = np.column_stack([rng.normal(0.5, 1, n), np.arange(n) % 2])
        group = np.arange(n) * self.n_groups // n
        location = truth["intercept"] + X @ truth["coef"]
        if self.n_groups:
            location += truth["effects"][group]
        spread = np.exp((X[:, 0] - X[:, 0].mean()) * truth.get("scale_coef", 0))
        odds = truth.get("cure_intercept", -np.inf) + X[:, 1] * truth.get(
            "cure_coef", 0
        )

        # With delayed entry, each row is redrawn until it outlives its entry.
        entry = np.exp(rng.normal(-2, 1, n)) * (self.censoring == "entry")
        tries = 300 if self.censoring == "entry" else 1
        log_times = location + spread * self.errors(truth, (tries, n), rng)
        times = np.exp(log_times.clip(-700, 700))
        times[rng.random(times.shape) < special.expit(odds)] = np.inf
        if not (times > entry).any(axis=0).all():
            return None
        time = times[(times > entry).argmax(axis=0), np.arange(n)]

        end, extra = entry + np.exp(rng.normal(self.follow_up, 0.5, n)), {}
        X = np.column_stack([X, group]) if self.n_groups else X
        if self.censoring == "interval":  # three inspections
            visits = np.array([0, 0.1, 0.4, 1, np.inf])[:, None] * end
            passed = (visits[1:-1] < time).sum(axis=0), np.arange(n)
            return X, make_target(lower=visits[:-1][passed], upper=visits[1:][passed])
        if self.censoring == "left":  # a limit of detection
            low = time < end / 10
            lower, upper = np.where(low, 0, time), np.where(low, end / 10, time)
            return X, make_target(lower=lower, upper=upper)
        if self.censoring == "background":
            extra["background_hazard"] = hazard = rng.uniform(0.02, 0.2, n)
            time = np.minimum(time, rng.exponential(1 / hazard))
        if self.censoring == "entry":
            extra["entry"] = entry
        return X, make_target(time=np.minimum(time, end), event=time <= end, **extra)

    def replicate(self, rng):
        """Return the truth's level in each posterior, the route, and any shortfall."""
        priors = {name: self.priors.get(name, PRIORS[name]) for name in self.names()}
        data = None
        while data is None:
            truth = {
                name: prior.rvs(2 if name == "coef" else None, rng)
                for name, prior in priors.items()
            }
            if self.n_groups:
                truth["effects"] = rng.normal(0, truth["group_sd"], self.n_groups)
            data = self.simulate(truth, rng)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = self.estimator(priors, rng).fit(*data)
        categories = {warning.category for warning in caught}
        assert PriorWarning not in categories
        draws = {k: np.concatenate(model.posterior_[k]) for k in priors}
        if self.n_groups:
            draws["effects"], truth["effects"] = (
                model._fit.draws.groups.effects[0],
                truth["effects"][0],
            )
        levels = {}
        for name, values in draws.items():
            below = np.atleast_1d((values < truth[name]).sum(axis=0))
            for j, count in enumerate(below):
                levels[f"{name}[{j}]"] = (count + rng.random()) / (len(values) + 1)
        return levels, model.diagnostics_.route[-1][0], ConvergenceWarning in categories


def run(scenario, n_replicates, seed=0):
    """Return each parameter's p-value, the routes taken, and the count of warnings.

    Normal scores of the levels are tested for a shift and for the wrong spread.
    """
    rng = np.random.default_rng(seed)
    levels, routes, warned = zip(
        *(scenario.replicate(rng) for _ in range(n_replicates)), strict=True
    )
    p_values = {}
    for name in levels[0]:
        scores = special.ndtri([own[name] for own in levels])
        shift = stats.norm.sf(abs(scores.sum()) / np.sqrt(n_replicates))
        level = stats.chi2(n_replicates).cdf(scores @ scores)
        p_values[name] = min(4 * min(shift, level, 1 - level), 1)
    return p_values, Counter(routes), sum(warned)


BOUNDED = {
    "intercept": stats.uniform(-1, 2),
    "coef": stats.halfnorm(0, 0.5),
    "scale": stats.uniform(0.3, 0.7),
    "skew": stats.uniform(-0.2, 0.8),
    "shape": stats.uniform(1, 2),
}
HEAVY = {"intercept": stats.t(2, 0, 0.3), "coef": stats.cauchy(0, 0.1)}
CURE, SCALE = {"cure": [1]}, {"scale_features": [0]}
SCENARIOS = {
    "normal, 8 rows": Scenario("normal", 8),
    "logistic, 150 rows": Scenario("logistic", 150),
    "Laplace, left-censored": Scenario("laplace", 30, "left"),
    "Student's t, 40 rows": Scenario("student_t", 40),
    "hyperbolic, intervals": Scenario("generalized_hyperbolic", 30, "interval"),
    "Weibull, 4 rows": Scenario(
        "none", 4, priors={"shape": stats.lognorm(1.2)}, follow_up=-1
    ),
    "log-logistic, delayed entry": Scenario("exponential", 40, "entry"),
    "gamma frailty, 150 rows": Scenario("gamma", 150),
    "inverse-gamma frailty, intervals": Scenario("inverse_gamma", 30, "interval"),
    "inverse-Gaussian frailty, left-censored": Scenario("inverse_gaussian", 30, "left"),
    "log-normal frailty, 20 rows": Scenario("lognormal", 20),
    "bounded priors, logistic": Scenario("logistic", 15, priors=BOUNDED),
    "bounded priors, Weibull": Scenario("none", 15, priors=BOUNDED),
    "heavy-tailed priors": Scenario("none", 10, priors=HEAVY),
    "skew near ±1": Scenario("normal", 60, priors={"skew": stats.arcsine(-1, 2)}),
    "sampler='independence'": Scenario(
        "logistic", 30, params={"sampler": "independence"}
    ),
    "sampler='hmc'": Scenario("logistic", 30, params={"sampler": "hmc"}),
    "scale effects, intervals": Scenario("logistic", 60, "interval", SCALE),
    "cure, long follow-up": Scenario("normal", 100, params=CURE, follow_up=3),
    "cure, no plateau": Scenario("none", 200, params={"cure": True}, follow_up=-0.7),
    "cure, delayed entry": Scenario("exponential", 60, "entry", CURE),
    "background, cure and scale": Scenario("none", 100, "background", CURE | SCALE),
    "20 groups of 2": Scenario("none", 40, n_groups=20),
    "5 groups of 30": Scenario("logistic", 150, n_groups=5),
    "groups, Laplace errors": Scenario("laplace", 40, n_groups=10),
    "groups, cure and scale": Scenario(
        "none", 60, "interval", CURE | SCALE, n_groups=10
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a part of the scenarios' names")
    options = parser.parse_args()
    print(
        "| Scenario | Parameters | Smallest p | Routes | Warnings |\n"
        + "|---" * 5
        + "|"
    )
    for name, scenario in SCENARIOS.items():
        if options.only in name:
            p_values, routes, warned = run(scenario, options.replicates, options.seed)
            taken = ", ".join(f"{route} {n}" for route, n in routes.most_common())
            taken = taken.replace(" importance sampling", "")
            row = name, len(p_values), f"{min(p_values.values()):.3f}", taken, warned
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
