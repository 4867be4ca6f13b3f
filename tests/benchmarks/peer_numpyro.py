"""NumPyro at its best: a dense metric, and each whole chain compiled ahead of time.

The models and priors are skflexsurv's defaults, with the frailty integrated out.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special
from numpyro.infer.hmc import hmc

from tests.benchmarks.workloads import MAX_REPEATS

jax.config.update("jax_enable_x64", True)


def two_piece_logistic(position):
    free = position[1]
    scale, skew = jnp.exp(position[0]), -jnp.cos(jnp.pi * special.ndtr(free))

    def fold(z):
        return jnp.abs(z) / jnp.where(z < 0, 1 + skew, 1 - skew)

    def logpdf(z):
        x = fold(z)
        return -x - 2 * jnp.log1p(jnp.exp(-x))

    def logsf(z):
        tail = jax.nn.sigmoid(-fold(z))
        return jnp.log(jnp.where(z < 0, 1 - (1 + skew) * tail, (1 - skew) * tail))

    return {"scale": scale, "skew": skew}, -0.5 * free**2, logpdf, logsf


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


MODELS = {
    "logistic": two_piece_logistic,
    "gamma": gamma_mixing,
    "gamma_simple_prior": partial(gamma_mixing, cv_prior=False),
}


def compile_sampler(family, design, log_time, event, start, chains, draws):
    """Return a function from a seed to draws; see `sampling.peer_sampler`."""
    model = MODELS[family]
    exact, censored = ((design[rows], log_time[rows]) for rows in (event, ~event))

    def chain(key, exact, censored):
        def potential(position):
            _, log_prior, logpdf, logsf = model(position)
            z_exact, z_censored = (
                (response - rows @ position[2:]) * jnp.exp(-position[0])
                for rows, response in (exact, censored)
            )
            log_likelihood = logpdf(z_exact).sum() + logsf(z_censored).sum()
            return len(z_exact) * position[0] - log_likelihood - log_prior

        initialize, advance = hmc(potential, algo="NUTS")

        def step(state, _):
            state = advance(state)
            return state, state.z

        position = jnp.concatenate([jnp.zeros(2), start])
        state = initialize(position, draws, dense_mass=True, rng_key=key)
        positions = jax.lax.scan(step, state, length=2 * draws)[1][draws:]
        reported = jax.vmap(lambda position: model(position)[0])(positions)
        return {"beta": positions[:, 2:], **reported}

    data = jax.device_put((exact, censored))
    compiled = jax.jit(chain).lower(jax.random.key(0), *data).compile()
    keys = list(jax.random.split(jax.random.key(0), MAX_REPEATS * chains))

    def sample(seed):
        runs = [compiled(keys[seed * chains + i], *data) for i in range(chains)]
        return {name: np.stack([run[name] for run in runs]) for name in runs[0]}

    return sample
