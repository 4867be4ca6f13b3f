"""The built-in distributions of the frailty in a rate mixture of Weibulls."""

import numpy as np
from scipy import special

from skflexsurv._logs import softplus
from skflexsurv._typing import FloatArray
from skflexsurv.families._family import look_up
from skflexsurv.families._frailty import FREE_LIMIT, REACH, Mixing, log_survival
from skflexsurv.families._special import (
    HALF_LOG_2PI,
    log_gamma_curvature,
    log_gamma_peak,
    log_scaled_bessel_k,
)
from skflexsurv.families._tables import Axis


class NoMixing(Mixing):
    """A frailty of 1 for everyone: the Weibull model."""

    has_theta = False
    tabulated = False

    def logpdf(self, u: FloatArray, theta: FloatArray) -> FloatArray:
        """Return the log density of a point mass at zero."""
        return np.where(u == 0, np.inf, -np.inf)

    def log_moment(self, k: int, z: FloatArray, theta: FloatArray) -> FloatArray:
        """Return ``-exp(z)``."""
        result = np.exp(z)
        result *= -1
        return result

    def log_power_mean(
        self, power: FloatArray | float, theta: FloatArray
    ) -> FloatArray:
        """Return zero."""
        return 0.0 * power * theta

    def _invert(self, hazard: FloatArray, theta: FloatArray) -> FloatArray:
        return np.log(hazard)


class GammaMixing(Mixing):
    """Gamma(theta, theta) frailty, with ``theta > 2 / shape``: Burr XII times."""

    tabulated = False

    def logpdf(self, u: FloatArray, theta: FloatArray) -> FloatArray:
        """Return the log density of the log frailty."""
        return log_gamma_peak(theta) + theta * (u - np.expm1(u))

    def min_theta(self, scale: FloatArray) -> FloatArray:
        """Return the bound above which the survival time has a variance."""
        return 2 * scale

    def log_moment(self, k: int, z: FloatArray, theta: FloatArray) -> FloatArray:
        """Return ``log E[frailty**k * exp(-frailty * exp(z))]``."""
        result = softplus(z - np.log(theta))
        result *= -k - theta
        if k == 2:
            result += np.log1p(1 / theta)
        return result

    @np.errstate(all="ignore")
    def log_power_mean(
        self, power: FloatArray | float, theta: FloatArray
    ) -> FloatArray:
        """Return ``log E[frailty**power]``."""
        moved = theta + power
        value = log_gamma_peak(theta) - log_gamma_peak(moved) - power
        return np.where(moved > 0, value + moved * np.log1p(power / theta), np.inf)

    def dispersion(self, scale: FloatArray, theta: FloatArray) -> FloatArray:
        """Return what the frailty adds to ``log(1 + cv**2)``."""
        return log_gamma_curvature(np.maximum(theta - 2 * scale, 0.0), scale)

    def max_dispersion(self, scale: FloatArray) -> float:
        """Return infinity."""
        return np.inf

    def _invert(self, hazard: FloatArray, theta: FloatArray) -> FloatArray:
        return hazard / theta + np.log(-theta * np.expm1(-hazard / theta))


class ExponentialMixing(GammaMixing):
    """Exponential(1) frailty, which is gamma at ``theta = 1``: log-logistic times."""

    has_theta = False


class InverseGammaMixing(Mixing):
    """Inverse-gamma(theta, 1) frailty, with ``theta > 1``."""

    _log_theta_axis = Axis(0.0, FREE_LIMIT, width=0.7, step=0.04)

    def logpdf(self, u: FloatArray, theta: FloatArray) -> FloatArray:
        """Return the log density of the log frailty."""
        return GammaMixing().logpdf(self._log_centre(theta) - u, theta)

    def min_theta(self, scale: FloatArray) -> float:
        """Return the bound above which the frailty has a mean."""
        return 1.0

    @np.errstate(all="ignore")
    def log_moment(self, k: int, z: FloatArray, theta: FloatArray) -> FloatArray:
        """Return ``log E[frailty**k * exp(-frailty * exp(z))]``."""
        z, theta = np.broadcast_arrays(z, theta)
        # The closed form overflows or cancels for large theta, and as it nears zero.
        result = np.full(z.shape, np.nan)
        small = theta < 50
        order, x = theta[small] - k, 2 * np.exp(z[small] / 2)
        result[small] = (
            log_scaled_bessel_k(order, x)
            + (order * z[small] / 2 - x)
            + (np.log(2) - special.gammaln(theta[small]))
        )
        if k == 0:
            result[result > -1e-3] = np.nan
            # Far left, the series' first two terms, which nearly cancel at theta = 1.
            early = (z < -25) & (theta <= 2)
            excess = np.where(np.abs(theta[early] - 1) < 1e-8, 1e-8, theta[early] - 1)
            # The pole at theta = 2 cancels against a later, negligible term.
            log_ratio = special.gammaln(np.maximum(1 - excess, 0.01))
            log_ratio -= special.gammaln(2 + excess)
            share = np.expm1(excess * z[early] + log_ratio)
            result[early] = np.log1p(np.exp(z[early]) * share / excess)
        rest = ~np.isfinite(result)
        result[rest] = super().log_moment(k, z[rest], theta[rest])
        return result

    def log_power_mean(
        self, power: FloatArray | float, theta: FloatArray
    ) -> FloatArray:
        """Return ``log E[frailty**power]``."""
        return GammaMixing().log_power_mean(-power, theta) - power * np.log(theta)

    def dispersion(self, scale: FloatArray, theta: FloatArray) -> FloatArray:
        """Return what the frailty adds to ``log(1 + cv**2)``."""
        return log_gamma_curvature(theta, scale)

    def max_dispersion(self, scale: FloatArray) -> FloatArray:
        """Return the dispersion at ``theta = 1``."""
        return log_gamma_curvature(1.0, scale)

    def _log_centre(self, theta: FloatArray) -> FloatArray:
        return -np.log(theta)


class InverseGaussianMixing(Mixing):
    """Inverse-Gaussian frailty with mean ``theta`` and shape 1."""

    tabulated = False

    def logpdf(self, u: FloatArray, theta: FloatArray) -> FloatArray:
        """Return the log density of the log frailty."""
        half = np.sinh((u - np.log(theta)) / 2)
        return -HALF_LOG_2PI - u / 2 - 2 * half * half / theta

    def log_moment(self, k: int, z: FloatArray, theta: FloatArray) -> FloatArray:
        """Return ``log E[frailty**k * exp(-frailty * exp(z))]``."""
        inverse = 1 / theta
        twice = np.exp(np.clip(z, -np.inf, REACH))
        twice *= 2
        root = np.sqrt(twice + inverse * inverse)
        result = twice / (-inverse - root)  # 1 / theta - root, without cancellation
        if k == 1:
            result -= np.log(root)
        elif k == 2:
            result += np.log1p(root) - 3 * np.log(root)
        return result

    def log_power_mean(
        self, power: FloatArray | float, theta: FloatArray
    ) -> FloatArray:
        """Return ``log E[frailty**power]``."""
        return power * np.log(theta) + _log_bessel_ratio(power, theta)

    def dispersion(self, scale: FloatArray, theta: FloatArray) -> FloatArray:
        """Return what the frailty adds to ``log(1 + cv**2)``."""
        first = _log_bessel_ratio(-scale, theta)
        return _log_bessel_ratio(-2 * scale, theta) - 2 * first

    def max_dispersion(self, scale: FloatArray) -> FloatArray:
        """Return the dispersion as ``theta`` grows: a Lévy distribution's."""
        return log_gamma_curvature(0.5, scale)

    def _invert(self, hazard: FloatArray, theta: FloatArray) -> FloatArray:
        return np.log(hazard * (hazard / 2 + 1 / theta))


def _log_bessel_ratio(power: FloatArray | float, theta: FloatArray) -> FloatArray:
    """Return ``log(K(power - 1/2, 1 / theta) / K(1/2, 1 / theta))``.

    A series takes over towards the Weibull limit, where the ratio rounds to 1.
    """
    m = power * (power - 1)
    tail = (m - 6) / 12 - theta * (m - 3) / 4
    series = m * theta / 2 * (1 - theta * (0.5 + theta * tail))
    direct = log_scaled_bessel_k(power - 0.5, 1 / theta) - np.log(np.pi / 2 * theta) / 2
    return np.where(theta * (1 + np.abs(power)) < 0.004, series, direct)


class LogNormalMixing(Mixing):
    """Log-normal frailty, whose logarithm has mean 0 and variance ``theta``."""

    _log_theta_axis = Axis(-FREE_LIMIT, FREE_LIMIT, width=2.5, step=0.036)

    def logpdf(self, u: FloatArray, theta: FloatArray) -> FloatArray:
        """Return the log density of the log frailty."""
        return u * u * (-0.5 / theta) - (np.log(theta) / 2 + HALF_LOG_2PI)

    @np.errstate(all="ignore")
    def log_moment(self, k: int, z: FloatArray, theta: FloatArray) -> FloatArray:
        """Return ``log E[frailty**k * exp(-frailty * exp(z))]``."""
        if k:
            return super().log_moment(k, z, theta)

        def above(w: FloatArray, z: FloatArray, theta: FloatArray) -> FloatArray:
            return w - np.exp(w) + special.log_ndtr((w - z) / np.sqrt(theta))

        def below(w: FloatArray, z: FloatArray, theta: FloatArray) -> FloatArray:
            return w - np.exp(w) + special.log_ndtr((z - w) / np.sqrt(theta))

        # Where the frailty is far wider than the Weibull, integrate over the latter.
        z, theta = np.broadcast_arrays(z, theta)
        wide = theta > 200
        result = np.empty(z.shape)
        result[wide] = log_survival(above, below, z[wide], theta[wide], 0.0)
        result[~wide] = super().log_moment(0, z[~wide], theta[~wide])
        return result

    def log_power_mean(
        self, power: FloatArray | float, theta: FloatArray
    ) -> FloatArray:
        """Return ``log E[frailty**power]``."""
        return power * power * theta / 2

    def max_dispersion(self, scale: FloatArray) -> float:
        """Return infinity."""
        return np.inf

    def _spread(self, theta: FloatArray) -> FloatArray:
        return np.sqrt(1 + theta / 2)


MIXINGS: dict[str, type[Mixing]] = {
    "none": NoMixing,
    "exponential": ExponentialMixing,
    "gamma": GammaMixing,
    "inverse_gamma": InverseGammaMixing,
    "inverse_gaussian": InverseGaussianMixing,
    "lognormal": LogNormalMixing,
}


def get_mixing(mixing: str | Mixing) -> Mixing:
    """Return the distribution that a name in `MIXINGS` stands for, or the object."""
    return look_up(mixing, MIXINGS, Mixing, "mixing")
