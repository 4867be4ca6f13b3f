"""Flexible Bayesian survival regression as scikit-learn estimators."""

from skflexsurv._data.targets import make_target
from skflexsurv.exceptions import ImproperPosteriorError, PriorWarning

__all__ = ["ImproperPosteriorError", "PriorWarning", "make_target"]
