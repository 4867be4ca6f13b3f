"""Frailties and outlier Bayes factors of a rate mixture (Vallejos and Steel, 2014).

With s = exp(z), write M_k(z) = E[Λ^k exp(-sΛ)]. The Bayes factor for "this row's
frailty is the reference value" is the posterior mean of the row's Weibull likelihood
at that frailty over its likelihood with the frailty integrated out.
"""

from typing import cast

import numpy as np
import pandas as pd

from skflexsurv._assessment.passes import ByVariance, row_statistics, tiles
from skflexsurv._blocks import log_mean_exp
from skflexsurv._data.observations import Censoring, Observations
from skflexsurv._model.draws import Draws
from skflexsurv._model.problem import Fit
from skflexsurv._typing import FloatArray
from skflexsurv.families._mixings import NoMixing
from skflexsurv.families._rate_mixture import RateMixtureErrors


def outliers(fit: Fit, by_variance: ByVariance, n_jobs: int | None) -> pd.DataFrame:
    """Return each training row's frailty, reference and log Bayes factor."""
    if isinstance(cast(RateMixtureErrors, fit.draws.errors).mixing, NoMixing):
        raise ValueError(
            "With mixing='none' every frailty is 1, so none can be outlying. Fit "
            "another mixing, such as 'gamma', or use case_influence()."
        )
    return pd.DataFrame(
        row_statistics(_block_outliers, fit, by_variance, n_jobs),
        columns=["frailty", "reference", "log_bayes_factor"],
    )


def _block_outliers(
    draws: Draws, X: FloatArray, observations: Observations
) -> FloatArray:
    logs = np.empty((3, len(X), len(draws)))
    for tile in tiles(len(draws), len(X)):
        for whole, part in zip(logs, _logs(draws[tile], X, observations), strict=True):
            whole[:, tile] = part
    result = np.empty((len(X), 4))
    for rows in tiles(len(X), len(draws)):
        log_frailty, log_reference, log_ratio = logs[:, rows]
        result[rows, 0] = np.exp(log_frailty).mean(axis=1)
        result[rows, 1] = np.exp(log_reference.mean(axis=1))
        result[rows, 2] = -log_mean_exp(log_ratio)
        result[rows, 3] = np.maximum(log_frailty.var(axis=1), log_ratio.var(axis=1))
    return result


def _logs(
    draws: Draws, X: FloatArray, observations: Observations
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each draw's log frailty, log reference and log likelihood ratio."""
    errors, kind = cast(RateMixtureErrors, draws.errors), observations.censoring[0]
    location = draws.location(X)

    def standardise(bound: FloatArray) -> FloatArray:
        return (bound[:, None] - location) / draws.scale

    # Those who survive to a late entry are less frail, and are the ones to compare to.
    log_reference = np.broadcast_to(errors.log_mean_frailty, (1, len(draws)))
    log_entered = hazard_at_entry = np.zeros((1, 1))
    if observations.entry[0] > -np.inf:
        entry = standardise(observations.entry)
        log_entered, hazard_at_entry = errors.log_moment(0, entry), np.exp(entry)
        log_reference = errors.log_moment(1, entry) - log_entered

    z = standardise(observations.lower)
    if kind == Censoring.UNINFORMATIVE:
        return log_reference, log_reference, np.zeros((1, 1))
    if kind == Censoring.EXACT:
        log_marginal = errors.log_moment(1, z)
        log_frailty = errors.log_moment(2, z) - log_marginal
        log_event = log_reference
    elif kind == Censoring.RIGHT:
        log_marginal, first = errors.log_moment(0, z), errors.log_moment(1, z)
        log_frailty = first - log_marginal
        log_reference = log_reference + log_frailty - (errors.log_moment(2, z) - first)
        log_event = np.zeros((1, 1))
    else:
        upper = standardise(observations.upper)
        lower = None if kind == Censoring.LEFT else z
        log_marginal, log_frailty = _between(errors, lower, upper)
        hazard_within = np.exp(log_reference + upper) * -np.expm1(z - upper)
        log_event = np.log(-np.expm1(-hazard_within))

    log_weibull = log_event - np.exp(log_reference) * (np.exp(z) - hazard_at_entry)
    return log_frailty, log_reference, log_weibull - log_marginal + log_entered


def _between(
    errors: RateMixtureErrors, lower: FloatArray | None, upper: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the log probability of an interval, and the log mean frailty in it."""
    last = errors.log_moment(1, upper)
    if lower is None:
        log_probability, first = errors.logcdf(upper), errors.log_mean_frailty
        most = np.full((1, 1), np.inf)
    else:
        log_probability = errors.log_interval(lower, upper)
        first = errors.log_moment(1, lower)
        most = errors.log_moment(2, lower) - first
    log_frailty = first + np.log(-np.expm1(last - first)) - log_probability
    # The difference cancels in a narrow interval; events at its ends bracket it.
    least = errors.log_moment(2, upper) - last
    return log_probability, np.fmin(np.fmax(log_frailty, least), most)
