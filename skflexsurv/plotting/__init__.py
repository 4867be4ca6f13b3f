"""Displays in scikit-learn's style.

``from_estimator`` (or ``from_estimators``, for a dict of models) takes fitted
estimators, pipelines or searches, draws on ``ax`` or a new figure, and returns the
display. A display keeps what it drew, so ``plot`` can draw it again elsewhere.
"""

from skflexsurv.plotting._calibration import CalibrationDisplay
from skflexsurv.plotting._checks import (
    ComparisonDisplay,
    OutlierDisplay,
    ResidualDisplay,
)
from skflexsurv.plotting._curves import (
    ContrastDisplay,
    ResidualLifeDisplay,
    SurvivalCurveDisplay,
)
from skflexsurv.plotting._observed import KaplanMeierDisplay
from skflexsurv.plotting._parameters import (
    ErrorDensityDisplay,
    GroupEffectsDisplay,
    TimeRatioDisplay,
    TraceDisplay,
)
from skflexsurv.plotting._probability import ProbabilityPlotDisplay

__all__ = [
    "CalibrationDisplay",
    "ComparisonDisplay",
    "ContrastDisplay",
    "ErrorDensityDisplay",
    "GroupEffectsDisplay",
    "KaplanMeierDisplay",
    "OutlierDisplay",
    "ProbabilityPlotDisplay",
    "ResidualDisplay",
    "ResidualLifeDisplay",
    "SurvivalCurveDisplay",
    "TimeRatioDisplay",
    "TraceDisplay",
]
