"""Baselines for the two-piece model and mixing distributions for the Weibull model.

Pass an instance as ``family=`` or ``mixing=``, or subclass `Baseline` or `Mixing` to
add a distribution of your own.
"""

from skflexsurv.families._baselines import (
    BASELINES,
    Baseline,
    GeneralizedHyperbolic,
    Laplace,
    Logistic,
    Normal,
    StudentT,
    get_baseline,
)
from skflexsurv.families._frailty import Mixing
from skflexsurv.families._mixings import (
    MIXINGS,
    ExponentialMixing,
    GammaMixing,
    InverseGammaMixing,
    InverseGaussianMixing,
    LogNormalMixing,
    NoMixing,
    get_mixing,
)

__all__ = [
    "BASELINES",
    "MIXINGS",
    "Baseline",
    "ExponentialMixing",
    "GammaMixing",
    "GeneralizedHyperbolic",
    "InverseGammaMixing",
    "InverseGaussianMixing",
    "Laplace",
    "LogNormalMixing",
    "Logistic",
    "Mixing",
    "NoMixing",
    "Normal",
    "StudentT",
    "get_baseline",
    "get_mixing",
]

# Pickles then name this module, which leaves the private ones free to move.
for _family in (Baseline, Mixing, *BASELINES.values(), *MIXINGS.values()):
    _family.__module__ = __name__
