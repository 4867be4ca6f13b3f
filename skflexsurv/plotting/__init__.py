"""Displays in scikit-learn's style.

``from_estimator`` (or ``from_estimators``, for a dict of models) takes fitted
estimators, pipelines or searches, draws on ``ax`` or a new figure, and returns the
display. A display keeps what it drew, so ``plot`` can draw it again elsewhere.
"""

from skflexsurv.plotting._checks import (
    ComparisonDisplay,
    OutlierDisplay,
    ResidualDisplay,
)
from skflexsurv.plotting._curves import (
    KaplanMeierDisplay,
    ResidualLifeDisplay,
    SurvivalCurveDisplay,
)
from skflexsurv.plotting._parameters import (
    ErrorDensityDisplay,
    TimeRatioDisplay,
    TraceDisplay,
)

__all__ = [
    "ComparisonDisplay",
    "ErrorDensityDisplay",
    "KaplanMeierDisplay",
    "OutlierDisplay",
    "ResidualDisplay",
    "ResidualLifeDisplay",
    "SurvivalCurveDisplay",
    "TimeRatioDisplay",
    "TraceDisplay",
]
