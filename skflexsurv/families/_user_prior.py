"""A user's SciPy distribution as the prior of a coordinate on the whole real line."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from skflexsurv._logs import softplus
from skflexsurv._typing import FloatArray
from skflexsurv.families._special import log_normal_density

# A prior is cut to the parameter's range if it loses no more than this. So a normal
# prior on a Weibull shape works, but not one that was meant for the shape's logarithm.
_MOST_MASS_OUTSIDE = 0.05
# In sds, as the quartiles give them. A normal's central 99.8% spans 6.2.
_HEAVY_RANGE, _LINEAR_RANGE = 12.0, 3.0
_NORMAL_IQR = 2 * special.ndtri(0.75)


class _Link(NamedTuple):
    """An increasing map from a parameter's natural range onto the real line."""

    forward: Callable[[Any], FloatArray]
    inverse: Callable[[FloatArray], FloatArray]
    log_slope: Callable[[FloatArray], FloatArray]  # of the inverse


_IDENTITY = _Link(np.asarray, np.asarray, np.zeros_like)
_LOG = _Link(np.log, np.exp, np.asarray)
_ARCTANH = _Link(
    np.arctanh, np.tanh, lambda x: np.log(4) - softplus(2 * x) - softplus(-2 * x)
)


@dataclass(frozen=True)
class UserPrior:
    """A frozen SciPy distribution, on a parameter whose range is ``(low, high)``.

    The samplers move a free coordinate x. A link (none, log or arctanh) removes the
    parameter's range. If the prior's support has ends a and b on the link's scale,
    then::

        link(parameter) = a + softplus(x - a) - softplus(x - b)

    This is x itself well inside the support, and turns each end into an exponential
    tail, which is far easier to sample than an edge. Without a link, a prior with heavy
    tails first has x stretched by a sinh, which makes those exponential too.
    """

    distribution: Any
    low: float = -np.inf
    high: float = np.inf

    def check(self, name: str) -> None:
        """Raise unless this can be the prior of one continuous parameter."""
        family = getattr(self.distribution, "dist", None)
        if isinstance(family, stats.rv_discrete):
            raise ValueError(
                f"The prior on {name} is discrete ({family.name}), but the parameter "
                "is continuous."
            )
        if not isinstance(family, stats.rv_continuous):
            raise ValueError(
                f"The prior on {name} must be a frozen continuous SciPy distribution, "
                f"such as scipy.stats.norm(0, 1); got {self.distribution!r}."
            )
        if np.shape(support := self.distribution.support()) != (2,):
            raise ValueError(
                f"The prior on {name} has arrays for its arguments. Give one "
                "distribution for all entries, or a dict of them by column."
            )
        if np.isnan(support).any():
            raise ValueError(f"The prior on {name} has invalid arguments.")
        if 1 - self._mass > _MOST_MASS_OUTSIDE:
            raise ValueError(
                f"The prior on {name} has {1 - self._mass:.0%} of its mass outside the "
                f"parameter's range, ({self.low:g}, {self.high:g}). Use a distribution "
                "on that range, such as lognorm for a positive parameter, or truncnorm."
            )

    @cached_property
    def _mass(self) -> float:
        return float(np.diff(self.distribution.cdf([self.low, self.high]))[0])

    @property
    def _link(self) -> _Link:
        if self.high < np.inf:
            return _ARCTANH
        return _LOG if self.low > -np.inf else _IDENTITY

    @cached_property
    @np.errstate(divide="ignore")
    def _ends(self) -> FloatArray:
        support = np.clip(self.distribution.support(), self.low, self.high)
        return self._link.forward(support)

    @property
    def _is_bounded(self) -> bool:
        """Whether the support ends inside the parameter's range."""
        return bool(np.isfinite(self._ends).any())

    @cached_property
    def is_heavy(self) -> bool:
        """Whether its tails are so heavy that the coordinate is stretched."""
        span = np.ptp(self.distribution.ppf([0.001, 0.999]))
        return self._link is _IDENTITY and bool(span > _HEAVY_RANGE * self.sd)

    @property
    def is_bent(self) -> bool:
        """Whether the coordinate differs from ``link(parameter)``."""
        return self._is_bounded or self.is_heavy

    @cached_property
    def median(self) -> float:
        """The median."""
        return float(self.distribution.median())

    @cached_property
    def sd(self) -> float:
        """The sd of a normal distribution with the same interquartile range."""
        return float(np.ptp(self.distribution.ppf([0.25, 0.75]))) / _NORMAL_IQR

    def restrict(
        self, free: FloatArray, unit: FloatArray | float = 1.0
    ) -> tuple[FloatArray, FloatArray]:
        """Map into the support, on the link's scale; also return the log Jacobian.

        The map bends over a length of about ``unit``.
        """
        if not self._is_bounded:
            return free, np.zeros(free.shape)
        a, b = self._ends
        past_a, past_b = (free - a) / unit, (free - b) / unit
        log_jacobian = -softplus(-past_a) - softplus(past_b)
        log_jacobian += np.log(-np.expm1((a - b) / unit))
        # Measured from the nearer end, so that no digits are lost there.
        if b == np.inf:
            return a + unit * softplus(past_a), log_jacobian
        from_a = a + unit * (softplus(past_a) - softplus(past_b))
        from_b = b - unit * (softplus(-past_b) - softplus(-past_a))
        return np.where(past_a < -past_b, from_a, from_b), log_jacobian

    @np.errstate(all="ignore")
    def log_density(self, parameter: FloatArray) -> FloatArray:
        """Return the log density of ``link(parameter)``."""
        log_slope = self._link.log_slope(self._link.forward(parameter))
        if self.distribution.dist.name == "norm":  # the usual prior, and SciPy is slow
            standard = (parameter - self.median) / self.sd
            log_density = log_normal_density(standard) - np.log(self.sd)
        else:
            log_density = self.distribution.logpdf(parameter)
        return log_density + log_slope - np.log(self._mass)

    def constrain(
        self, free: FloatArray, unit: FloatArray | float = 1.0
    ) -> tuple[FloatArray, FloatArray]:
        """Return the parameter, and the log density of ``free``."""
        log_stretch = np.zeros(())
        if self.is_heavy:
            away = (free - self.median) / (_LINEAR_RANGE * self.sd)
            free = self.median + _LINEAR_RANGE * self.sd * np.sinh(away)
            log_stretch = np.log(np.cosh(away))
        linked, log_jacobian = self.restrict(free, unit)
        parameter = self._link.inverse(linked)
        return parameter, self.log_density(parameter) + log_jacobian + log_stretch

    @np.errstate(all="ignore")
    def unconstrain(
        self, parameter: FloatArray, unit: FloatArray | float = 1.0
    ) -> FloatArray:
        """Invert `constrain`; a value outside the support is moved inside it."""
        (a, b), linked = self._ends, self._link.forward(parameter)
        from_a, to_b = (
            np.where(g > 0, g / unit, 1.0) for g in (linked - a, b - linked)
        )
        shift = np.log(-np.expm1(-from_a)) - np.log(-np.expm1(-to_b))
        free, length = linked.clip(a, b) + unit * shift, _LINEAR_RANGE * self.sd
        if self.is_heavy:
            return self.median + length * np.arcsinh((free - self.median) / length)
        return free
