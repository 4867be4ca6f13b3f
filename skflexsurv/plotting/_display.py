"""What every display shares."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skflexsurv._estimators.assessed import AssessmentMixin
from skflexsurv._estimators.unwrap import final_estimator, transform_to_final
from skflexsurv._prediction import SurvivalCurves
from skflexsurv._typing import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

GUIDE: dict[str, Any] = {
    "color": "0.45",
    "linestyle": "--",
    "linewidth": 1,
    "zorder": 1,
}
_MOST_ENTRIES_INSIDE = 4


class Display:
    """A plot with its data; ``ax_`` and ``figure_`` are where it was last drawn."""

    def _drawn_on(self, ax: Axes) -> Self:
        self.ax_ = ax
        self.figure_ = ax.figure
        return self


def fitted(model: Any, *, curves: bool = False) -> Any:
    """Return the fitted estimator of this package in which ``model`` ends.

    It must predict ``curves``, or else have a posterior of its own.
    """
    estimator = final_estimator(model)
    has_curves = hasattr(estimator, "predict_residual_life")
    if not (has_curves if curves else isinstance(estimator, AssessmentMixin)):
        needed = "a survival estimator" if curves else "a single model"
        raise TypeError(
            f"This display needs {needed} from skflexsurv, or a pipeline or search "
            f"that ends in one; got {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    return estimator


def survival_curves(model: Any, X: Any) -> SurvivalCurves:
    """Return the curves of an estimator, a pipeline or a search."""
    estimator = fitted(model, curves=True)
    return estimator.predict_survival_function(transform_to_final(model, X)[1])


def model_name(model: Any) -> str:
    """Return a model's default entry in a legend."""
    return type(final_estimator(model)).__name__


def new_label(ax: Axes, label: str) -> str:
    """Return ``label``, numbered if ``ax`` already has it."""
    taken = ax.get_legend_handles_labels()[1]
    options = [label, *(f"{label} ({n + 2})" for n in range(len(taken)))]
    return next(option for option in options if option not in taken)


def colours(count: int) -> list[Any]:
    """Return distinct colours: the style's own, while they last."""
    import matplotlib as mpl

    if count <= len(mpl.rcParams["axes.prop_cycle"]):
        return [f"C{number}" for number in range(count)]
    return list(map(tuple, mpl.colormaps["turbo"](np.linspace(0, 1, count))))


def within_reach(band: FloatArray) -> FloatArray:
    """Bring infinite limits, which would leave a gap, just beyond the finite ones."""
    reach = 2 * np.abs(band).max(where=np.isfinite(band), initial=0)
    return band.clip(-reach, reach)


def draw_band(ax: Axes, x: FloatArray, band: FloatArray | None, colour: Any) -> None:
    """Shade between the limits of one curve, if it has any."""
    if band is not None:
        ax.fill_between(
            x, *within_reach(band).reshape(2, -1), color=colour, alpha=0.18, lw=0
        )


def tick_ratios(axis: Axis) -> None:
    """Label a logarithmic axis with plain, round numbers."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

    least, most = axis.get_view_interval()
    steps = (1, 2, 5) if most < 200 * least else (1,)
    narrow = most < 8 * least
    axis.set_major_locator(MaxNLocator(6) if narrow else LogLocator(subs=steps))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:g}")


def add_legend(ax: Axes) -> None:
    """Add a legend: beside the axes, if it is long enough to cover curves."""
    if len(ax.get_legend_handles_labels()[1]) > _MOST_ENTRIES_INSIDE:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    else:
        ax.legend()
