"""Frailties and outlier Bayes factors of a rate mixture (Vallejos and Steel, 2014).

With s = exp(z), write M_k(z) = E[Λ^k exp(-sΛ)]. The Bayes factor for "this row's
frailty is the reference value" is the posterior mean of the row's Weibull likelihood
at that frailty over its likelihood with the frailty integrated out.

A cure fraction and a background hazard add terms to both likelihoods: the row may be
cured, or have died of another cause.
"""

from functools import reduce
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from skflexsurv._assessment.passes import ByVariance, row_statistics, tiles
from skflexsurv._data.observations import Censoring, Observations
from skflexsurv._logs import log_mean_exp
from skflexsurv._model.draws import Draws
from skflexsurv._model.problem import Fit
from skflexsurv._typing import FloatArray
from skflexsurv.families._mixings import NoMixing
from skflexsurv.families._rate_mixture import RateMixtureErrors


class _Term(NamedTuple):
    """One way in which a row can have come about, up to a common factor."""

    log_marginal: FloatArray  # with the frailty integrated out
    log_weibull: FloatArray  # at the reference frailty
    log_frailty: FloatArray  # its mean, given this way

    def plus(self, other: "_Term") -> "_Term":
        total = np.logaddexp(self.log_marginal, other.log_marginal)
        shares = (
            term.log_marginal - total + term.log_frailty for term in (self, other)
        )
        log_weibull = np.logaddexp(self.log_weibull, other.log_weibull)
        return _Term(total, log_weibull, np.logaddexp(*shares))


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
    location, scale, cure = draws.predictors(X)
    log_mean = np.broadcast_to(errors.log_mean_frailty, (1, len(draws)))

    def standardise(bound: FloatArray) -> FloatArray:
        return (bound[:, None] - location) / scale

    def survived(z: FloatArray, log_reference: FloatArray) -> list[_Term]:
        log_marginal = errors.log_moment(0, z)
        log_frailty = errors.log_moment(1, z) - log_marginal
        term = _Term(log_marginal, -np.exp(log_reference + z), log_frailty)
        return [term] if cure is None else [term, _Term(cure, cure, log_mean)]

    # Those who survive to a late entry are less frail, and are the ones to compare to.
    log_reference, entry = log_mean, None
    if observations.entry[0] > -np.inf:
        entry = standardise(observations.entry)
        log_reference = errors.log_moment(1, entry) - errors.log_moment(0, entry)

    z = standardise(observations.lower)
    if kind == Censoring.UNINFORMATIVE:
        return log_reference, log_reference, np.zeros((1, 1))
    if kind == Censoring.EXACT:
        first, at_reference = errors.log_moment(1, z), log_reference + z
        log_frailty = errors.log_moment(2, z) - first
        terms = [_Term(first + z, at_reference - np.exp(at_reference), log_frailty)]
        if (hazard := observations.background_hazard) is not None:
            rate = np.log(hazard[:, None] * scale) + observations.lower[:, None]
            terms += [
                _Term(a + rate, b + rate, c) for a, b, c in survived(z, log_reference)
            ]
    elif kind == Censoring.RIGHT:
        moments = [errors.log_moment(k, z) for k in range(3)]
        log_reference = log_reference + 2 * moments[1] - moments[0] - moments[2]
        terms = survived(z, log_reference)
    else:
        upper = standardise(observations.upper)
        lower = None if kind == Censoring.LEFT else z
        log_marginal, log_frailty = _between(errors, lower, upper)
        hazard_within = np.exp(log_reference + upper) * -np.expm1(z - upper)
        log_weibull = np.log(-np.expm1(-hazard_within)) - np.exp(log_reference + z)
        terms = [_Term(log_marginal, log_weibull, log_frailty)]

    total = reduce(_Term.plus, terms)
    log_ratio = total.log_weibull - total.log_marginal
    if entry is not None:
        entered = reduce(_Term.plus, survived(entry, log_reference))
        log_ratio -= entered.log_weibull - entered.log_marginal
    return total.log_frailty, log_reference, log_ratio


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
