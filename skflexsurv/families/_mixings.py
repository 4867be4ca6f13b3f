"""Distributions of the frailty in a rate mixture of Weibulls."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from scipy import special

from skflexsurv._typing import FloatArray
from skflexsurv.families._family import Family, look_up
from skflexsurv.families._numerics import Kernel, log_integral
from skflexsurv.families._special import (
    HALF_LOG_2PI,
    log_gamma_curvature,
    log_gamma_peak,
    log_scaled_bessel_k,
    softplus,
)
from skflexsurv.families._tables import Axis

FREE_LIMIT = 30.0  # on the log of theta's excess over its bound: the limits, in effect
_REACH = 700.0  # integrals run over the log frailty; the frailty stays finite


class Mixing(Family):
    """Base class of the distributions of the frailty, which multiplies the hazard.

    A subclass needs only `logpdf`, and `min_theta` if small values of ``theta`` make
    the survival time's variance infinite. The other methods default to quadrature;
    override them where there is a closed form. The prior needs the coefficient of
    variation to be monotone in ``theta``, and the frailty to become constant at one
    end of its range. Methods are given arrays that broadcast against each other,
    which they must not change, and return new arrays.

    Attributes
    ----------
    has_theta : bool
        Whether there is a parameter to estimate. If not, ``theta`` is given as 1.
    tabulated : bool
        Whether `log_moment` is slow enough that a fit should read the density and
        survival function from tables, with a relative error below 2e-6.

    Examples
    --------
    >>> import numpy as np
    >>> from skflexsurv.families import Mixing
    >>> class WeibullMixing(Mixing):
    ...     def logpdf(self, u, theta):
    ...         return np.log(theta) + theta * u - np.exp(theta * u)
    ...
    ...     def min_theta(self, scale):
    ...         return 2 * scale
    >>> np.exp(WeibullMixing().log_mean(np.array([1.0, 2.0]))).round(4)
    array([1.    , 0.8862])
    """

    has_theta: ClassVar[bool] = True
    tabulated: ClassVar[bool] = True
    _log_theta_axis: ClassVar[Axis] = Axis(
        -FREE_LIMIT, FREE_LIMIT, width=1.0, step=0.025
    )

    @abstractmethod
    def logpdf(self, u: FloatArray, theta: FloatArray) -> FloatArray:
        """Return the log density of ``u = log(frailty)``; smooth, with one peak."""

    def min_theta(self, scale: FloatArray) -> FloatArray | float:
        """Return the bound that ``theta`` exceeds, given ``scale = 1 / shape``."""
        return 0.0

    @np.errstate(all="ignore")
    def log_moment(self, k: int, z: FloatArray, theta: FloatArray) -> FloatArray:
        """Return ``log E[frailty**k * exp(-frailty * exp(z))]``, for k = 0, 1, 2."""

        def above(u: FloatArray, z: FloatArray, theta: FloatArray) -> FloatArray:
            return self.logpdf(u, theta) + k * u - np.exp(z + u)

        def below(u: FloatArray, z: FloatArray, theta: FloatArray) -> FloatArray:
            return self.logpdf(u, theta) + np.log(-np.expm1(-np.exp(z + u)))

        if k:
            return log_integral(above, _REACH + np.abs(z), z, theta)
        return _log_survival(above, below, z, theta, self._log_center(theta))

    def log_power_mean(
        self, power: FloatArray | float, theta: FloatArray
    ) -> FloatArray:
        """Return ``log E[frailty**power]``."""

        def tilted(u: FloatArray, power: FloatArray, theta: FloatArray) -> FloatArray:
            return self.logpdf(u, theta) + power * u

        return log_integral(tilted, _REACH, power, theta)

    def dispersion(self, scale: FloatArray, theta: FloatArray) -> FloatArray:
        """Return ``log(E[w**2] / E[w]**2)``, where ``w = frailty**-scale``.

        This is what the frailty adds to the survival time's ``log(1 + cv**2)``.
        """
        # The zeroth moment cancels any rounding in the density's constant.
        zeroth, first, second = (
            self.log_power_mean(-order * scale, theta) for order in range(3)
        )
        return second - 2 * first + zeroth

    def max_dispersion(self, scale: FloatArray) -> FloatArray | float:
        """Return the supremum of `dispersion` over ``theta``."""
        low, high = (
            self.dispersion(scale, self._theta(np.array(free), scale))
            for free in (-FREE_LIMIT / 2, FREE_LIMIT / 2)
        )
        return np.where(np.isnan(low + high), np.inf, np.maximum(low, high))

    def log_mean(self, theta: FloatArray) -> FloatArray:
        """Return ``log E[frailty]``."""
        return self.log_power_mean(1.0, theta)

    def _log_total_mass(self) -> FloatArray:
        one = np.ones(1)
        theta = self._theta(one, one) if self.has_theta else one
        return Mixing.log_power_mean(self, 0.0, theta)

    def _theta(self, free: FloatArray, scale: FloatArray) -> FloatArray:
        """Return theta from the log of its excess over the bound, relative if any."""
        bound = self.min_theta(scale)
        return bound + np.where(bound > 0, bound, 1.0) * np.exp(free)

    def _log_center(self, theta: FloatArray) -> FloatArray | float:
        """Return a typical log frailty."""
        return 0.0

    def _spread(self, theta: FloatArray) -> FloatArray | float:
        """Return roughly how much wider the errors are than the Weibull's."""
        return 1.0

    def _invert(self, hazard: FloatArray, theta: FloatArray) -> FloatArray | None:
        """Return the ``z`` of a cumulative hazard, where it has a closed form."""
        return None


def _log_survival(
    above: Kernel,
    below: Kernel,
    z: FloatArray,
    theta: FloatArray,
    log_center: FloatArray | float,
) -> FloatArray:
    """Integrate whichever of the two tails is small, so that both are accurate."""
    z, theta = np.broadcast_arrays(z, theta)
    result = np.zeros(z.shape)
    early = np.asarray(z + log_center < 0)
    log_cdf = log_integral(below, _REACH, z[early], theta[early])
    result[early] = np.log1p(-np.exp(log_cdf))
    late = ~(early & (result > -2))
    result[late] = log_integral(above, _REACH + np.abs(z[late]), z[late], theta[late])
    return result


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
        return GammaMixing().logpdf(self._log_center(theta) - u, theta)

    def min_theta(self, scale: FloatArray) -> float:
        """Return the bound above which the frailty has a mean."""
        return 1.0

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

    def _log_center(self, theta: FloatArray) -> FloatArray:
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
        twice = np.exp(np.clip(z, -np.inf, _REACH))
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
        result[wide] = _log_survival(above, below, z[wide], theta[wide], 0.0)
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
