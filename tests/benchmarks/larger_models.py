"""Scale effects, cure and groups, against NumPyro."""

import tracemalloc
from functools import partial

import numpy as np
from scipy import special, stats

from skflexsurv import make_target
from skflexsurv.distributions import two_piece
from tests import reference_data
from tests.benchmarks import sampling
from tests.benchmarks.peers import Result, race
from tests.benchmarks.workloads import estimator, timed

PRIORS = {
    "scale": {"scale_coef": stats.norm(0, 1)},
    "cure": {"cure_intercept": stats.norm(0, 1.5), "cure_coef": stats.norm(0, 1)},
    "group": {"group_sd": stats.halfnorm(0, 1)},
}
PARAMETERS = {"scale": "scale_features", "cure": "cure", "group": "group_feature"}


def real(name):
    X, y = reference_data.load_structured(name)
    return X.to_numpy(float), y


def simulated(n_rows, n_columns, group_size=0):
    """Return two-piece logistic data, in groups or with scale effects and cure."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    log_time = X @ rng.normal(0, 0.5 / np.sqrt(n_columns), n_columns)
    errors = two_piece(0.3, scale=0.5).rvs(n_rows, random_state=rng)
    if group_size:
        group = np.arange(n_rows) // group_size
        log_time += errors + rng.normal(0, 0.5, group[-1] + 1)[group]
        X = np.column_stack([X, group])
    else:
        log_time += errors * np.exp(X[:, :2] @ [0.2, -0.1])
        log_time[rng.random(n_rows) < special.expit(X[:, :2] @ [0.5, 0.3] - 1)] = np.inf
    end = rng.normal(1 if group_size else 2, 1, n_rows)
    return X, make_target(time=np.exp(np.minimum(log_time, end)), event=log_time < end)


def model(family, structure, **params):
    params |= {PARAMETERS[name]: columns for name, columns in structure.items()}
    priors = {k: prior for name in structure for k, prior in PRIORS[name].items()}
    if family == "logistic":
        params["skew_prior"] = 3, 3
    return estimator(family, coef_prior="flat", priors=priors, **params)


def row(task, data, target, options, family="logistic", centred=False, **structure):
    if data[0] is real and not (reference_data.ROOT / "data").exists():
        return
    X, y = data[0](*data[1:]) if not options.tiny else simulated(300, 2, *data[3:])
    columns, covariates = {name: X[:, at] for name, at in structure.items()}, X
    if "group" in structure:
        structure["group"] = X.shape[1] - 1
        columns["group"] = np.unique(X[:, -1], return_inverse=True)[1]
        covariates = X[:, :-1]

    def fit(seed):
        draws = 10 if options.tiny else 4000
        return (
            model(family, structure, random_state=seed, n_draws=draws)
            .fit(X, y)
            .posterior_
        )

    name = "logistic_beta_prior" if family == "logistic" else family
    arguments = "NumPyro", name, covariates, y, 1000, 4 if len(X) < 10_000 else 1
    make = partial(sampling.peer_sampler, *arguments, centred=centred, **columns)
    yield race(task, fit, "NumPyro", make, target, options)


def many_groups(options):
    """Ten times the groups, with the fewest draws that are checked."""
    costs = []
    for n_rows in (100, 200) if options.tiny else (10_000, 100_000):
        X, y = simulated(n_rows, 3, 10)
        tracemalloc.start()
        seconds, _ = timed(
            partial(model("logistic", {"group": 3}, n_draws=1000).fit, X, y)
        )
        costs.append((seconds, tracemalloc.get_traced_memory()[1] / 1e6))
        tracemalloc.stop()
    for unit, few, many in zip(["s", "MB"], *costs, strict=True):
        task = "100,000 x 3 in 10,000 groups, 1,000 draws"
        yield Result(task, many, few, unit, "a tenth of them", 1 / 12)


# With groups, the peer samples the effects in whichever way is the faster for it.
ROWS = {
    "scale": partial(
        row, "gbsg, two columns on the scale", (real, "gbsg"), 5, scale=[0, 1]
    ),
    "cure": partial(row, "colon, two columns on cure", (real, "colon"), 5, cure=[0, 1]),
    "both": partial(
        row,
        "50,000 x 10, with both",
        (simulated, 50_000, 10),
        30,
        scale=[0, 1],
        cure=[0, 1],
    ),
    "kidney": partial(
        row, "kidney, Weibull, 38 groups", (real, "kidney"), 10, family="none", group=-1
    ),
    "groups": partial(
        row,
        "10,000 x 3 in 1,000 groups",
        (simulated, 10_000, 3, 10),
        10,
        centred=True,
        group=-1,
    ),
    "many_groups": many_groups,
}
