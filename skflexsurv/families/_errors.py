"""What the engine needs to know about the error term.

Every model is ``response = intercept + x @ coef + scale * error``. The error's own
parameters (skew, df, theta) are its ``shapes``, as in SciPy. Draws always run along the
last axis: each of those is an array ``(draws,)``, and broadcasts against ``z``.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from skflexsurv._typing import FloatArray
from skflexsurv.families._priors import ScalePrior
from skflexsurv.families._user_prior import UserPrior

INFORMATION_PER_EVENT = 0.5  # about a location, at scale 1: the families have 1/3 to 1
UNDERFLOW = 1e-290  # a probability below this may have lost digits


class ErrorDistribution(ABC):
    """The standardised error, for a batch of draws of its shape parameters.

    Methods take finite ``z``, never write to it, and return a new array. They are
    accurate in both far tails. Callers silence NumPy's floating-point warnings, once,
    outside their loops.
    """

    @abstractmethod
    def logpdf(self, z: FloatArray) -> FloatArray:
        """Return the log density."""

    @abstractmethod
    def logsf(self, z: FloatArray) -> FloatArray:
        """Return the log probability above ``z``."""

    @abstractmethod
    def logcdf(self, z: FloatArray) -> FloatArray:
        """Return the log probability below ``z``."""

    @abstractmethod
    def ppf(self, q: FloatArray) -> FloatArray:
        """Return the quantiles at levels ``q`` in (0, 1)."""

    @abstractmethod
    def mean(self) -> FloatArray:
        """Return each draw's mean, or NaN where there is none."""

    def sf(self, z: FloatArray) -> FloatArray:
        """Return the probability above ``z``."""
        result = self.logsf(z)
        return np.exp(result, out=result)

    def log_interval(self, lower: FloatArray, upper: FloatArray) -> FloatArray:
        """Return the log probability between two finite bounds."""
        # logsf is accurate even when tiny, so it serves in the left tail as well.
        above, beyond = self.logsf(lower), self.logsf(upper)
        result = _log_difference(above, beyond)
        narrow = beyond - above >= (1e-6 * above).clip(-1e-3, 0.0)
        if narrow.any():
            midpoint = self.logpdf((lower + upper) / 2) + np.log(upper - lower)
            np.copyto(result, midpoint, where=narrow)
        if beyond.max(initial=-1.0) > -UNDERFLOW:
            left = _log_difference(self.logcdf(upper), self.logcdf(lower))
            np.copyto(result, left, where=beyond > -UNDERFLOW)
        return result


def _log_difference(larger: FloatArray, smaller: FloatArray) -> FloatArray:
    """Return ``log(exp(larger) - exp(smaller))``, and -inf if both are zero."""
    result = smaller - larger
    np.expm1(result, out=result)
    np.negative(result, out=result)
    np.log(result, out=result)
    result += larger
    return np.fmax(result, -np.inf, out=result)


class ErrorModel(ABC):
    """A family of errors with the prior on its shape parameters and on the scale.

    Attributes
    ----------
    shape_names : tuple of str
        The estimated shape parameters, in the order of the rows of ``shapes``. The one
        that bends the posterior most (skew, theta) comes first.
    fixed_scale : float or None
        The scale, where it is not estimated.
    priors : dict of UserPrior
        By the reported parameter's name. Each replaces the default prior.
    scale_prior : ScalePrior
        The default.
    """

    shape_names: tuple[str, ...]
    fixed_scale: float | None
    priors: Mapping[str, UserPrior]
    scale_prior: ScalePrior

    @property
    def prior_scale(self) -> float:
        """A scale that is typical of its prior; 0 if that is flat or diffuse."""
        if "shape" in self.priors:
            return 1 / self.priors["shape"].median
        if "scale" in self.priors:
            return self.priors["scale"].median
        return self.scale_prior.typical

    @property
    @abstractmethod
    def allows_single_precision(self) -> bool:
        """Whether the family is built in, and so tested on float32 arguments."""

    @property
    @abstractmethod
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The range of each reported parameter that can be given a prior."""

    @property
    def knows_scale(self) -> bool:
        """Whether the scale is fixed, or has a prior that places it."""
        return self.fixed_scale is not None or self.prior_scale > 0

    @abstractmethod
    def without_bounds(self) -> "ErrorModel":
        """Return the model with coordinates that no prior confines."""

    @abstractmethod
    def errors(self, shapes: FloatArray) -> ErrorDistribution:
        """Return the error distribution at ``shapes``, of shape (names, draws)."""

    @abstractmethod
    def constrain(
        self, free: FloatArray, scale: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Map unconstrained coordinates, of shape (names, draws), to the shapes.

        Returns those and the joint log prior density of ``free`` and, unless it
        is fixed, of the log scale. Every proper factor is normalised. Zero in
        ``free`` is an unremarkable shape, and the prior's spread there is about one.
        """

    @abstractmethod
    def restrict_scale(
        self, free: FloatArray, scale: FloatArray
    ) -> tuple[FloatArray, FloatArray | float]:
        """Move the scale into its prior's support; also its log's log Jacobian."""

    @abstractmethod
    def unconstrain(self, shapes: FloatArray, scale: FloatArray) -> FloatArray:
        """Invert `constrain`, to finite values."""

    @abstractmethod
    def report(self, shapes: FloatArray, scale: FloatArray) -> dict[str, FloatArray]:
        """Return the estimated parameters as users see them, by name."""

    @abstractmethod
    def report_fixed(self) -> dict[str, float]:
        """Return the parameters that are held fixed, likewise."""

    def location_width(self, shapes: FloatArray) -> FloatArray:
        """Return how the coefficients' posterior sd grows with the shapes, roughly."""
        return np.ones(shapes.shape[1])
