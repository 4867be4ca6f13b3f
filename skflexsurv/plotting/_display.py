"""What every display shares."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from sklearn.utils.validation import check_is_fitted

from skflexsurv._estimators.assessed import AssessmentMixin
from skflexsurv._estimators.predictive import AFTPredictionMixin
from skflexsurv._estimators.unwrap import final_estimator, layers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GUIDE: dict[str, Any] = {
    "color": "0.45",
    "linestyle": "--",
    "linewidth": 1,
    "zorder": 1,
}


class Display:
    """A plot with its data; ``ax_`` and ``figure_`` are where it was last drawn."""

    def _drawn_on(self, ax: Axes) -> Self:
        self.ax_ = ax
        self.figure_ = ax.figure
        return self


def fitted(model: Any, *, survival: bool = False) -> Any:
    """Return the fitted estimator of this package in which ``model`` ends."""
    estimator = final_estimator(model)
    if not isinstance(estimator, AFTPredictionMixin if survival else AssessmentMixin):
        needed = "a survival estimator" if survival else "an estimator"
        raise TypeError(
            f"This display needs {needed} from skflexsurv, or a pipeline or search "
            f"that ends in one; got {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    return estimator


def feature_names(model: Any) -> list[str]:
    """Return the names of the columns that the final estimator sees."""
    estimator, transformers = fitted(model), layers(model)[0]
    if transformers and not hasattr(estimator, "feature_names_in_"):
        # A step that cannot name its output raises one of these.
        with suppress(AttributeError, ValueError):
            return list(transformers[-1].get_feature_names_out())
    return estimator._column_names()
