"""Errors and warnings particular to this package."""

__all__ = [
    "ImproperPosteriorError",
    "PriorWarning",
    "TiedTimesWarning",
    "UnidentifiedRowWarning",
]


class ImproperPosteriorError(ValueError):
    """The flat prior was asked for, but its posterior cannot be shown proper."""


class PriorWarning(UserWarning):
    """The proper prior was used because the flat one could not be shown safe."""


class TiedTimesWarning(UserWarning):
    """So many events share a time that their rounding distorts the fit."""


class UnidentifiedRowWarning(UserWarning):
    """The training data do not determine a new row, as for an unseen category."""
