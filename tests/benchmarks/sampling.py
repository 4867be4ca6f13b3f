"""Effective draws per CPU second, and whether two samplers found one posterior."""

from importlib import import_module

import numpy as np
from arviz_stats.base import array_stats

from tests.benchmarks.workloads import repeated

LEVELS = np.array([0.05, 0.5, 0.95])


def peer_sampler(peer, family, X, y, draws, chains=4, **structure):
    """Return a function from a seed to draws named and scaled as in ``posterior_``.

    The peer gets standardised columns, a least-squares start, and as much warm-up as
    draws. Compilation happens here, before the clock starts.
    """
    mean, sd = X.mean(axis=0), X.std(axis=0)
    design = np.column_stack([np.ones(len(X)), (X - mean) / sd])
    log_time = np.log(y["time"])
    start = np.linalg.lstsq(design, log_time)[0]
    sample = import_module(f"tests.benchmarks.peer_{peer.lower()}").compile_sampler(
        family, design, log_time, y["event"], start, chains, draws, **structure
    )

    def in_original_units(seed):
        posterior = sample(seed)
        beta = posterior.pop("beta")
        coef = beta[..., 1:] / sd
        return {"intercept": beta[..., 0] - coef @ mean, "coef": coef, **posterior}

    return in_original_units


def stack(posterior, names):
    """Return draws of shape (parameter, chain, draw)."""
    return np.moveaxis(np.dstack([posterior[name] for name in names]), -1, 0)


def ess_per_second(sample):
    """Return the median over seeds of the least bulk ESS a second, and a posterior."""
    runs = repeated(sample)
    rates = [
        array_stats.ess(stack(posterior, posterior), method="bulk").min() / seconds
        for seconds, posterior in runs
    ]
    return np.median(rates), runs[0][1]


def disagreement(ours, theirs):
    """Return the largest gap between quantiles, in Monte Carlo standard errors."""
    names = list(theirs)
    ours, theirs = stack(ours, names), stack(theirs, names)
    gaps = []
    for level in LEVELS:
        quantile = np.quantile(ours, level, axis=(1, 2), keepdims=True)
        variance = sum(
            level * (1 - level) / array_stats.ess(draws, method="quantile", prob=level)
            for draws in (ours, theirs)
        )
        gaps.append(((theirs < quantile).mean(axis=(1, 2)) - level) / np.sqrt(variance))
    return np.abs(gaps).max()
