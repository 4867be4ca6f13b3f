"""Drawing of curves with bands, shared by ``plot`` methods and the displays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from skflexsurv._typing import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LABELLED = 10  # more curves than colours get no legend and no bands
AXIS_LABELS = {
    "survival": "Survival probability",
    "hazard": "Hazard",
    "cumulative_hazard": "Cumulative hazard",
    "incidence": "Cumulative incidence",
}


def axes_or_new(ax: Axes | None, height: float | None = None) -> Axes:
    """Return ``ax``, or the axes of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    width, usual = plt.rcParams["figure.figsize"]
    return plt.subplots(figsize=(width, height or usual), layout="constrained")[1]


class Chart(NamedTuple):
    """Curves ready to draw: each row of ``values`` against ``x``."""

    x: FloatArray
    values: FloatArray
    band: FloatArray | None  # lower and upper limits, stacked
    xlabel: str
    ylabel: str
    rows: Any = None  # the index that names the curves, unless labels are given

    def draw(
        self, ax: Axes | None, labels: Sequence[str] | None, **line_kwargs: Any
    ) -> Axes:
        """Draw the curves over their bands."""
        count = len(self.values)
        labels = [labels] if isinstance(labels, str) else labels
        if labels is not None and len(labels) != count:
            raise ValueError(f"Got {len(labels)} labels for {count} curves.")
        if count > MAX_LABELLED:
            line_kwargs = {"alpha": 0.3, **line_kwargs}
        elif labels is None and count > 1 and "label" not in line_kwargs:
            rows = range(count) if self.rows is None else self.rows
            labels = [f"Row {row}" if isinstance(row, int) else row for row in rows]
        ax = axes_or_new(ax)
        lines = ax.plot(self.x, self.values.T, **line_kwargs)
        if labels is not None:
            for line, label in zip(lines, labels, strict=True):
                line.set_label(str(label))
        if self.band is not None:
            # A band may run off towards infinity; the curves set the range.
            ceiling = 3 * self.values.max(initial=0, where=np.isfinite(self.values))
            for line, lower, upper in zip(lines, *self.band, strict=True):
                ax.fill_between(
                    self.x, lower, upper, color=line.get_color(), alpha=0.18, lw=0
                )
            if self.band.max(initial=0) > ceiling > 0:
                ax.set_ylim(0, ceiling)
        if self.ylabel == AXIS_LABELS["survival"]:
            ax.set_ylim(0, 1.02)
        else:
            ax.set_ylim(bottom=0, auto=None)
        ax.margins(x=0)
        ax.set(xlabel=self.xlabel, ylabel=self.ylabel)
        if ax.get_legend_handles_labels()[0]:
            ax.legend()
        return ax
