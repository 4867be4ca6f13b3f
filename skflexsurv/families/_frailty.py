"""The base class of mixing distributions: all that follows from a frailty's density."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from skflexsurv._typing import FloatArray
from skflexsurv.families._family import Family
from skflexsurv.families._numerics import Kernel, log_integral
from skflexsurv.families._tables import Axis

FREE_LIMIT = 30.0  # on the log of theta's excess over its bound: the limits, in effect
REACH = 700.0  # integrals run over the log frailty; the frailty stays finite
_FAR_LEFT = -25.0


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

        z, theta = np.broadcast_arrays(z, theta)
        result = np.full(z.shape, np.nan)
        far = np.asarray(z + self._log_centre(theta) < _FAR_LEFT)
        result[far] = self._far_left(k, z[far], theta[far])
        rest = np.isnan(result)
        z, theta = z[rest], theta[rest]
        if k:
            result[rest] = log_integral(above, REACH + np.abs(z), z, theta)
        else:
            result[rest] = log_survival(above, below, z, theta, self._log_centre(theta))
        return result

    def _far_left(self, k: int, z: FloatArray, theta: FloatArray) -> FloatArray:
        """Return the leading term of `log_moment`; NaN where the next one matters."""
        order = max(k, 1)
        leading, following = (self.log_power_mean(order + j, theta) for j in (0, 1))
        value = leading if k else -np.exp(z + leading)
        return np.where(z + following - leading < _FAR_LEFT, value, np.nan)

    def log_power_mean(
        self, power: FloatArray | float, theta: FloatArray
    ) -> FloatArray:
        """Return ``log E[frailty**power]``."""

        def tilted(u: FloatArray, power: FloatArray, theta: FloatArray) -> FloatArray:
            return self.logpdf(u, theta) + power * u

        return log_integral(tilted, REACH, power, theta)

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

    def _log_centre(self, theta: FloatArray) -> FloatArray | float:
        """Return a typical log frailty."""
        return 0.0

    def _spread(self, theta: FloatArray) -> FloatArray | float:
        """Return roughly how much wider the errors are than the Weibull's."""
        return 1.0

    def _invert(self, hazard: FloatArray, theta: FloatArray) -> FloatArray | None:
        """Return the ``z`` of a cumulative hazard, where it has a closed form."""
        return None


def log_survival(
    above: Kernel,
    below: Kernel,
    z: FloatArray,
    theta: FloatArray,
    log_centre: FloatArray | float,
) -> FloatArray:
    """Integrate whichever of the two tails is small, so that both are accurate."""
    z, theta = np.broadcast_arrays(z, theta)
    result = np.zeros(z.shape)
    early = np.asarray(z + log_centre < 0)
    log_cdf = log_integral(below, REACH, z[early], theta[early])
    result[early] = np.log1p(-np.exp(log_cdf))
    late = ~(early & (result > -2))
    result[late] = log_integral(above, REACH + np.abs(z[late]), z[late], theta[late])
    return result
