"""Priors on the scale, the skew, Student's df and the coefficient of variation.

Each is expressed in the unconstrained coordinate that the samplers move in.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from skflexsurv._logs import softplus
from skflexsurv._typing import FloatArray
from skflexsurv.families._special import log_normal_density

CV_PRIORS = ("pareto", "truncated_exponential")

# Of the gamma prior that Vallejos and Steel put on a Weibull shape.
DIFFUSE_SHAPE = 0.01
MAX_SKEW = 1 - 1e-12
_BELOW_ONE = 1 - 1e-16


@dataclass(frozen=True)
class PowerPrior:
    """The improper density ``scale ** -power``."""

    power: float

    typical = 0.0

    def log_density(self, scale: FloatArray) -> FloatArray:
        """Return the log density of the log scale."""
        return (1 - self.power) * np.log(scale)


@dataclass(frozen=True)
class InverseGammaPrior:
    """A gamma prior, with this shape and rate, on ``1 / scale``."""

    shape: float
    rate: float

    @property
    def is_diffuse(self) -> bool:
        """Whether the prior stands in for the improper ``1 / scale``."""
        return self.shape <= DIFFUSE_SHAPE

    @property
    def typical(self) -> float:
        """The scale at the mode of its logarithm; 0 if the prior is diffuse."""
        return 0.0 if self.is_diffuse else self.rate / self.shape

    def log_density(self, scale: FloatArray) -> FloatArray:
        """Return the log density of the log scale."""
        ratio = self.rate / scale
        return self.shape * np.log(ratio) - ratio - math.lgamma(self.shape)


ScalePrior = PowerPrior | InverseGammaPrior


def _logit_moments(a: float, b: float) -> tuple[float, float]:
    """Return the mean and sd of ``2 * arctanh(skew)`` under the prior."""
    mean = special.digamma(b) - special.digamma(a)
    return mean, math.sqrt(special.zeta(2, a) + special.zeta(2, b))


def constrain_skew(
    free: FloatArray, a: float, b: float
) -> tuple[FloatArray, FloatArray]:
    """Return the skew and the log density of ``free``; (1 - skew) / 2 is Beta(a, b).

    The default priors have quantiles in closed form, which make ``free`` standard
    normal. Under the others it is the standardised logit.
    """
    if a == b and a in (0.5, 2):
        level = special.erf(free * math.sqrt(0.5))
        skew = (
            np.sin(np.pi / 2 * level) if a == 0.5 else 2 * np.sin(np.arcsin(level) / 3)
        )
        return MAX_SKEW * skew, log_normal_density(free)
    mean, sd = _logit_moments(a, b)
    logit = mean + sd * free
    constant = math.log(sd) - special.betaln(a, b)
    log_density = constant - a * softplus(logit) - b * softplus(-logit)
    return MAX_SKEW * np.tanh(logit / 2), log_density


def unconstrain_skew(skew: FloatArray, a: float, b: float) -> FloatArray:
    """Invert `constrain_skew`."""
    skew = np.clip(skew / MAX_SKEW, -_BELOW_ONE, _BELOW_ONE)
    if a == b and a in (0.5, 2):
        beyond = special.betainc(a, a, (1 - np.abs(skew)) / 2)
        return -np.sign(skew) * special.ndtri(beyond)
    mean, sd = _logit_moments(a, b)
    return (2 * np.arctanh(skew) - mean) / sd


def constrain_df(free: FloatArray, d: float) -> tuple[FloatArray, FloatArray]:
    """Return df and the log density of ``free``, which is standard normal.

    Before the restriction to df > 1, the prior's CDF is ``(df / (df + d)) ** 2``.
    """
    above = (1 - (1 + d) ** -2) * special.ndtr(-np.minimum(free, 8.0))
    root = np.sqrt(1 - above)
    return d * root * (1 + root) / above, log_normal_density(free)


def unconstrain_df(df: FloatArray, d: float) -> FloatArray:
    """Invert `constrain_df`."""
    share = d / (df + d)
    above = share * (2 - share) / (1 - (1 + d) ** -2)
    return -special.ndtri(np.clip(above, 1e-16, _BELOW_ONE))


def log_dispersion_density(
    dispersion: FloatArray,
    max_dispersion: FloatArray | float,
    weibull: FloatArray,
    cv_prior: str,
    cv_prior_mean: float,
) -> FloatArray:
    """Return the log density of the dispersion that the prior on the cv induces.

    ``log(1 + cv**2)`` is ``weibull + dispersion``. Either prior is an exponential
    distribution: of ``log(cv / c0)`` or of ``cv - c0``, with ``c0`` the Weibull's cv.
    """
    share = -np.expm1(-weibull)
    log_ratio, max_log_ratio = (
        np.log1p(np.expm1(value) / share) / 2 for value in (dispersion, max_dispersion)
    )
    log_slope = -np.log(-2 * np.expm1(-weibull - dispersion))
    rate: FloatArray | float
    if cv_prior == "pareto":
        rate = cv_prior_mean / (cv_prior_mean - 1)
        excess, max_excess = log_ratio, max_log_ratio
    else:
        rate = np.sqrt(np.expm1(weibull)) / (cv_prior_mean - 1)
        excess, max_excess = np.expm1(log_ratio), np.expm1(max_log_ratio)
        log_slope += log_ratio
    return np.log(rate / -np.expm1(-rate * max_excess)) - rate * excess + log_slope
