"""nutpie with its low-rank metric, on skflexsurv's two-piece Student's t model.

JAX cannot differentiate the t distribution function in its degrees of freedom.
"""

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt


def compile_sampler(family, design, log_time, event, start, chains, draws):
    """Return a function from a seed to draws; see `sampling.peer_sampler`."""
    with pm.Model() as model:
        beta = pm.Flat("beta", shape=len(start), initval=start)
        scale = pm.Deterministic("scale", pt.exp(pm.Flat("log_scale")))
        skew_level, df_level = (
            pm.math.invprobit(pm.Normal(name)) for name in ("free_skew", "free_df")
        )
        skew = pm.Deterministic("skew", -pt.cos(np.pi * skew_level))
        root = pt.sqrt(1 / 121 + 120 / 121 * df_level)  # the prior's quantile, df > 1
        df = pm.Deterministic("df", 10 * root / (1 - root))

        def fold(rows):
            z = (log_time[rows] - design[rows] @ beta) / scale
            return z, pt.abs(z) / pt.where(z < 0, 1 + skew, 1 - skew)

        _, x = fold(event)
        pm.Potential("exact", pm.logp(pm.StudentT.dist(df), x) - pt.log(scale))
        z, x = fold(~event)
        tail = pt.betainc(df / 2, 0.5, df / (df + x * x)) / 2
        survival = pt.where(z < 0, 1 - (1 + skew) * tail, (1 - skew) * tail)
        pm.Potential("censored", pt.log(survival))

    compiled = nutpie.compile_pymc_model(model)

    def sample(seed):
        posterior = nutpie.sample(
            compiled,
            draws=draws,
            tune=draws,
            chains=chains,
            cores=1,
            seed=seed + 1,
            adaptation="low_rank",
            progress_bar=False,
        ).posterior
        return {
            name: posterior[name].values for name in ("beta", "scale", "skew", "df")
        }

    return sample
