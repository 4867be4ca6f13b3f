"""Predictive curves, computed from draws alone."""

from skflexsurv._prediction.curves import SurvivalCurve, SurvivalCurves

__all__ = ["SurvivalCurve", "SurvivalCurves"]
