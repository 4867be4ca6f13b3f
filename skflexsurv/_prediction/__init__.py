"""Predictive curves, computed from draws alone.

`distribution` defines the interface. `rows` implements it for rows of covariates, and
`derived` and `combined` wrap it. `evaluation` (posterior means) and `by_draw` (bands,
samples) turn any distribution into results, which `curves` hands to users.

Three approximations make it fast, and none is needed for it to be right: `coresets` in
place of all the draws, `interpolation` in time, and `lookup` tables.
"""

from skflexsurv._prediction.curves.combining import competing_curves, mix_curves
from skflexsurv._prediction.curves.sequence import SurvivalCurve, SurvivalCurves
from skflexsurv._prediction.curves.uncertainty import contrast

__all__ = [
    "SurvivalCurve",
    "SurvivalCurves",
    "competing_curves",
    "contrast",
    "mix_curves",
]
