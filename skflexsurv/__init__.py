"""Flexible Bayesian survival regression as scikit-learn estimators."""

from importlib.metadata import version as _version

# Importing scikit-survival makes Pipeline forward predict_survival_function.
import sksurv as _sksurv  # noqa: F401

from skflexsurv import datasets, distributions, exceptions, families, metrics, plotting
from skflexsurv._assessment.diagnostics import Diagnostics
from skflexsurv._comparison import compare
from skflexsurv._data.propriety import Propriety
from skflexsurv._data.targets import make_target
from skflexsurv._ensembles.competing import CompetingRisksAFT
from skflexsurv._ensembles.splines import RankSplines
from skflexsurv._ensembles.stacked import StackedAFT, pool
from skflexsurv._estimators.rate_mixture import RMWAFTRegressor
from skflexsurv._estimators.two_piece import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
)
from skflexsurv._estimators.unwrap import summary
from skflexsurv._prediction import SurvivalCurve, SurvivalCurves, contrast
from skflexsurv.exceptions import (
    ImproperPosteriorError,
    PriorWarning,
    TiedTimesWarning,
    UnidentifiedRowWarning,
)

__version__ = _version("skflexsurv")

__all__ = [
    "BayesianTwoPieceAFT",
    "BayesianTwoPieceRegressor",
    "CompetingRisksAFT",
    "Diagnostics",
    "ImproperPosteriorError",
    "PriorWarning",
    "Propriety",
    "RMWAFTRegressor",
    "RankSplines",
    "StackedAFT",
    "SurvivalCurve",
    "SurvivalCurves",
    "TiedTimesWarning",
    "UnidentifiedRowWarning",
    "compare",
    "contrast",
    "datasets",
    "distributions",
    "exceptions",
    "families",
    "make_target",
    "metrics",
    "plotting",
    "pool",
    "summary",
]
