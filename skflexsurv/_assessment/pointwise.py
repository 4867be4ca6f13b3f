"""What each training row contributes to the predictive criteria, in one pass."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skflexsurv._assessment.passes import (
    ByVariance,
    block_log_likelihood,
    row_statistics,
    tiles,
)
from skflexsurv._assessment.within_groups import given_the_others
from skflexsurv._data.observations import Observations
from skflexsurv._logs import log_mean_exp
from skflexsurv._model.draws import Draws
from skflexsurv._model.problem import Fit
from skflexsurv._sampling import diagnostics
from skflexsurv._typing import FloatArray

# Smoothing changes only the largest importance ratios. It is skipped where none is
# this many times their mean, since it would then move nothing.
SMOOTHING_THRESHOLD = 10.0
_FINITE_VARIANCE_K = 0.5  # the Pareto k below which importance ratios have a variance
_RELIABLE_VARIANCE = 0.25  # of a row's log likelihood, given its group's effect
_INTEGRATED_DRAWS = 1000  # with the effect integrated out it varies little
_FEWEST_DRAWS = 25  # that leave PSIS a tail to fit


class Pointwise(NamedTuple):
    """Statistics of the log likelihood of one copy of each row."""

    mean: FloatArray
    variance: FloatArray
    log_predictive: FloatArray
    log_cpo: FloatArray
    kl: FloatArray
    pareto_k: FloatArray
    largest_ratio: FloatArray  # over the mean ratio


@np.errstate(all="ignore")
def pointwise(fit: Fit, by_variance: ByVariance, n_jobs: int | None) -> Pointwise:
    """Return the statistics of every training row."""
    block = partial(_block_statistics, len(fit.draws))
    table = row_statistics(block, fit, by_variance, n_jobs)
    if fit.draws.groups is not None:
        found, weight = Pointwise(*table.T), fit.problem.observations.weight
        doubtful = found.variance > _RELIABLE_VARIANCE
        doubtful |= found.pareto_k > _FINITE_VARIANCE_K
        draws = fit.draws[:: max(len(fit.draws) // _INTEGRATED_DRAWS, 1)]
        for rows, values in given_the_others(draws, fit.problem, doubtful):
            integrated = _statistics(values, weight[rows].clip(0, 1), sampled=True)
            # The mean, which DIC uses, stays conditional on the effects.
            table[rows, 1:] = integrated[:, 1:-1]
    return Pointwise(*table.T)


def _block_statistics(
    n_sampled: int, draws: Draws, X: FloatArray, observations: Observations
) -> FloatArray:
    values = block_log_likelihood(draws, X, observations)
    # Leaving a row out drops one copy, or all there is of it if that is less.
    dropped = np.minimum(observations.weight, 1)
    return np.concatenate(
        [
            _statistics(values[rows], dropped[rows], len(draws) == n_sampled)
            for rows in tiles(*values.shape)
        ]
    )


def _statistics(
    log_likelihood: FloatArray, dropped: FloatArray, sampled: bool
) -> FloatArray:
    """Return the columns of `Pointwise`, and the variance that judges a coreset.

    A coreset's values are not ``sampled``, so any hint of a heavy tail rejects it.
    """
    n_draws = log_likelihood.shape[1]
    mean = log_likelihood.mean(axis=1)
    work = log_likelihood - mean[:, None]
    variance = np.vecdot(work, work) / (n_draws - sampled)
    log_predictive = log_mean_exp(log_likelihood)

    partial = dropped < 1
    removed = log_likelihood
    if partial.any():
        removed = np.nan_to_num(log_likelihood) * dropped[:, None]
    least = removed.min(axis=1)
    ratios = np.exp(np.subtract(least[:, None], removed, out=work), out=work)
    largest_ratio = 1 / ratios.mean(axis=1)
    # The CPO is E[L / L ** dropped] / E[1 / L ** dropped].
    log_numerator = np.zeros(len(dropped))
    if partial.any():
        log_numerator[partial] = log_mean_exp((log_likelihood - removed)[partial])
    log_cpo = log_numerator + least + np.log(largest_ratio)

    pareto_k = diagnostics.pareto_k(ratios)
    heavy = largest_ratio > SMOOTHING_THRESHOLD
    if sampled and heavy.any() and n_draws >= _FEWEST_DRAWS:
        from arviz_stats.base import array_stats  # slow to import

        # psislw takes the log likelihood, and negates it itself.
        log_weights, pareto_k[heavy] = array_stats.psislw(removed[heavy])
        smoothed = log_mean_exp(log_weights + log_likelihood[heavy])
        log_cpo[heavy] = smoothed + np.log(n_draws)
    kl = np.where(dropped > 0, mean * dropped + log_numerator - log_cpo, 0).clip(0)
    rows = Pointwise(
        mean, variance, log_predictive, log_cpo, kl, pareto_k, largest_ratio
    )
    doubtful = heavy | (pareto_k > _FINITE_VARIANCE_K)
    return np.column_stack([*rows, np.where(doubtful, np.inf, variance)])
