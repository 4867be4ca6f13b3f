"""What the engine needs to know about the error term.

Every model is ``response = intercept + x @ coef + scale * error``. The error's own
parameters (skew, df, theta) are its *form*. Draws always run along the last axis: a
form parameter has shape ``(draws,)`` and broadcasts against ``z`` of shape
``(..., draws)``.
"""

from abc import ABC, abstractmethod

import numpy as np

from skflexsurv._typing import FloatArray


class ErrorDistribution(ABC):
    """The standardised error, for a batch of draws of its form.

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

    def sf(self, z: FloatArray) -> FloatArray:
        """Return the probability above ``z``."""
        return np.exp(self.logsf(z))

    def log_interval(self, lower: FloatArray, upper: FloatArray) -> FloatArray:
        """Return the log probability between two finite bounds."""
        above = self.logsf(lower)
        return above + np.log(-np.expm1(self.logsf(upper) - above))


class ErrorModel(ABC):
    """A family of errors with the prior on its form and on the scale.

    Attributes
    ----------
    form_names : tuple of str
        The estimated form parameters, in the order of the rows of ``form``. The one
        that bends the posterior most (skew, theta) comes first.
    fixed_scale : float or None
        The scale, where it is not estimated.
    """

    form_names: tuple[str, ...]
    fixed_scale: float | None

    @abstractmethod
    def errors(self, form: FloatArray) -> ErrorDistribution:
        """Return the error distribution at ``form``, of shape (names, draws)."""

    @abstractmethod
    def constrain(
        self, free: FloatArray, scale: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Map unconstrained coordinates, of shape (names, draws), to the form.

        Returns the form and the joint log prior density of ``free`` and, unless it
        is fixed, of the log scale. Every proper factor is normalised. Zero in
        ``free`` is an unremarkable form, and the prior's spread there is about one.
        """

    @abstractmethod
    def unconstrain(self, form: FloatArray, scale: FloatArray) -> FloatArray:
        """Invert `constrain`, to finite values."""

    @abstractmethod
    def report(self, form: FloatArray, scale: FloatArray) -> dict[str, FloatArray]:
        """Return the estimated parameters as users see them, by name."""

    def location_width(self, form: FloatArray) -> FloatArray:
        """Return how the coefficients' posterior sd grows with the form, roughly."""
        return np.ones(form.shape[1])
