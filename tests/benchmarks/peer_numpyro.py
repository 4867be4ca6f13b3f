"""NumPyro at its best: a dense metric, and each whole chain compiled ahead of time.

The models and priors are those given to skflexsurv, with any frailty integrated out.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy import special
from numpyro.infer.hmc import hmc

from tests.benchmarks.workloads import MAX_REPEATS

jax.config.update("jax_enable_x64", True)


def two_piece_logistic(position, beta_prior=False):
    scale, free = jnp.exp(position[0]), position[1]
    skew, log_prior = -jnp.cos(jnp.pi * special.ndtr(free)), -0.5 * free**2
    if beta_prior:  # Beta(3, 3) on (1 + skew) / 2
        skew = jnp.tanh(free)
        log_prior = 3 * jnp.log1p(-(skew**2))

    def fold(z):
        return jnp.abs(z) / jnp.where(z < 0, 1 + skew, 1 - skew)

    def logpdf(z):
        x = fold(z)
        return -x - 2 * jnp.log1p(jnp.exp(-x))

    def logsf(z):
        tail = jax.nn.sigmoid(-fold(z))
        return jnp.log(jnp.where(z < 0, 1 - (1 + skew) * tail, (1 - skew) * tail))

    return {"scale": scale, "skew": skew}, log_prior, logpdf, logsf


def gamma_mixing(position, cv_prior=True):
    scale = jnp.exp(position[0])
    excess = 2 * scale * jnp.exp(position[1])
    theta = 2 * scale + excess
    # The Jacobian is a central difference: JAX's derivative of digamma is slow.
    sides = excess * jnp.exp(jnp.array([[-1e-3], [1e-3]]))
    points = jnp.vstack([sides, jnp.ones((1, 1))]) + scale * jnp.arange(3)
    below, above, weibull = special.gammaln(points) @ jnp.array([1.0, -2.0, 1.0])
    total = weibull + (below + above) / 2  # log(1 + cv**2)
    log_prior = (
        -0.01 * (position[0] + 1 / scale)  # Gamma(0.01, 0.01) on the shape
        + 1.5 * jnp.log(jnp.expm1(weibull))  # Pareto, with index 3, on the cv
        - 2.5 * jnp.log(jnp.expm1(total))
        + total
        + jnp.log(below - above)
    )

    if not cv_prior:  # a cheaper model than ours: flat log scale, log-normal excess
        log_prior = -0.5 * position[1] ** 2

    def logpdf(z):
        return z - (theta + 1) * jnp.log1p(jnp.exp(z) / theta)

    def logsf(z):
        return -theta * jnp.log1p(jnp.exp(z) / theta)

    return {"shape": 1 / scale, "theta": theta}, log_prior, logpdf, logsf


def weibull(position):
    scale = jnp.exp(position[0])
    log_prior = -0.01 * (position[0] + 1 / scale) - position[1] ** 2 / 2  # 1 is unused
    return (
        {"shape": 1 / scale},
        log_prior,
        lambda z: z - jnp.exp(z),
        lambda z: -jnp.exp(z),
    )


MODELS = {
    "logistic": two_piece_logistic,
    "logistic_beta_prior": partial(two_piece_logistic, beta_prior=True),
    "gamma": gamma_mixing,
    "gamma_simple_prior": partial(gamma_mixing, cv_prior=False),
    "none": weibull,
}


def compile_sampler(
    family, design, log_time, event, start, chains, draws, centred=False, **columns
):
    """Return a function from a seed to draws; see `sampling.peer_sampler`.

    ``columns`` may hold the covariates of the ``scale`` and the ``cure``, and each
    row's ``group``, whose effects are sampled ``centred`` or not.
    """
    first = {"errors": np.zeros(2), "beta": start}
    if "scale" in columns:
        columns["scale"] = columns["scale"] - columns["scale"].mean(axis=0)
        first["scale_coef"] = np.zeros(columns["scale"].shape[1])
    if "cure" in columns:
        first["cure_intercept"] = np.array(0.0)
        first["cure_coef"] = np.zeros(columns["cure"].shape[1])
    if "group" in columns:
        first["log_sd"] = np.array(-1.0)
        first["effects"] = np.zeros(columns["group"].max() + 1)
    position, unravel = ravel_pytree(first)
    model, table = MODELS[family], {"design": design, "y": log_time, **columns}
    data = [{name: v[rows] for name, v in table.items()} for rows in (event, ~event)]

    def potential(position, data):
        p = unravel(position)
        _, total, logpdf, logsf = model(p["errors"])
        if "group" in columns:
            sd, free = jnp.exp(p["log_sd"]), p["effects"]
            effects, standard = (free, free / sd) if centred else (sd * free, free)
            total += p["log_sd"] * (1 - centred * len(free)) - sd**2 / 2
            total -= standard @ standard / 2
        for name, prior_sd in (
            ("scale_coef", 1),
            ("cure_coef", 1),
            ("cure_intercept", 1.5),
        ):
            total -= jnp.sum((p.get(name, 0.0) / prior_sd) ** 2) / 2
        for rows, exact in zip(data, (True, False), strict=True):
            residual, log_scale = rows["y"] - rows["design"] @ p["beta"], p["errors"][0]
            if "group" in columns:
                residual -= effects[rows["group"]]
            if "scale" in columns:
                log_scale += rows["scale"] @ p["scale_coef"]
            z = residual * jnp.exp(-log_scale)
            terms = logpdf(z) - log_scale if exact else logsf(z)
            if "cure" in columns:
                odds = p["cure_intercept"] + rows["cure"] @ p["cure_coef"]
                terms = terms if exact else jnp.logaddexp(terms, odds)
                terms -= jax.nn.softplus(odds)
            total += terms.sum()
        return -total

    def report(position):
        p = unravel(position)
        if p.pop("effects", None) is not None:
            p["group_sd"] = jnp.exp(p.pop("log_sd"))
        return model(p.pop("errors"))[0] | p

    def chain(key, data):
        initialize, advance = hmc(partial(potential, data=data), algo="NUTS")

        def step(state, _):
            state = advance(state)
            return state, state.z

        dense = len(position) < 500  # a thousand effects would make it slower
        state = initialize(position, draws, dense_mass=dense, rng_key=key)
        return jax.vmap(report)(jax.lax.scan(step, state, length=2 * draws)[1][draws:])

    data = jax.device_put(data)
    compiled = jax.jit(chain).lower(jax.random.key(0), data).compile()
    keys = list(jax.random.split(jax.random.key(0), MAX_REPEATS * chains))

    def sample(seed):
        runs = [compiled(keys[seed * chains + i], data) for i in range(chains)]
        return {name: np.stack([run[name] for run in runs]) for name in runs[0]}

    return sample
