"""Displays that set a model's curves over model-free estimates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skflexsurv._data.targets import has_field
from skflexsurv._nonparametric.kaplan_meier import Steps
from skflexsurv._prediction import arguments
from skflexsurv._prediction.drawing import Chart, axes_or_new
from skflexsurv._typing import FloatArray
from skflexsurv.plotting._cohort import Cohort, Estimate
from skflexsurv.plotting._display import (
    Display,
    add_legend,
    colours,
    model_name,
    new_label,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS, _INCIDENCE_POINTS = 200, 40  # each of the latter takes an integral
_MOST_MARKS = 150  # more would hide the steps
_LINE_STYLES = "-", "--", ":", "-."


class Stratum(NamedTuple):
    """One estimate, with each model's version of it."""

    group: Any
    cause: int | None
    estimate: Estimate
    charts: dict[str, Chart]
    censoring_times: FloatArray

    @property
    def prefix(self) -> str:
        """What begins its entries in the legend."""
        cause = "" if self.cause is None else f"cause {self.cause}"
        return ", ".join(filter(None, [str(self.group), cause])) + ": "


@dataclass(eq=False, repr=False)
class KaplanMeierDisplay(Display):
    """Models' population curves over a model-free estimate.

    The estimate is Kaplan and Meier's; Turnbull's if events are known only within
    intervals; and Aalen and Johansen's cumulative incidence for competing risks.

    Attributes
    ----------
    strata : dict
        For each group, or (group, cause): its ``estimate``, the models' ``charts`` and
        its ``censoring_times``.
    at_risk : DataFrame
        The numbers at risk, by group and time.
    ax_, figure_ : matplotlib Axes and Figure
    """

    strata: dict[Any, Stratum]
    at_risk: pd.DataFrame

    @property
    def groups(self) -> dict[Any, tuple[Chart, Steps]]:
        """For each stratum, the first model's chart and the estimate's steps."""
        return {
            key: (next(iter(stratum.charts.values())), stratum.estimate.steps)
            for key, stratum in self.strata.items()
        }

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike | None,
        y: ArrayLike,
        *,
        name: str | None = None,
        **options: Any,
    ) -> Self:
        """Draw one model, called ``name``; the options are `from_estimators`'s."""
        if name is None:
            alone = options.get("groups") is None and not has_field(y, "cause")
            name = model_name(estimator) if alone else "model"
        return cls.from_estimators({name: estimator}, X, y, **options)

    @classmethod
    def from_estimators(
        cls,
        estimators: Mapping[Any, Any],
        X: ArrayLike | None,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        times: ArrayLike | None = None,
        cause: int | None = None,
        level: float | None = 0.95,
        show_at_risk: bool = True,
        show_censoring: bool = True,
        ax: Axes | None = None,
    ) -> Self:
        """Compare the average of the rows' curves with their outcomes.

        Parameters
        ----------
        estimators : dict
            Fitted estimators, pipelines or searches, by name.
        X : array-like of shape (n_samples, n_features) or None
        y : array-like of shape (n_samples,)
            With delayed entry, the curves are conditional on survival to the earliest
            entry, and a model's follows the mean hazard of the rows at risk.
        groups : array-like of shape (n_samples,), default=None
            Labels that split the rows; each group gets its own curves.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows.
        times : float or array-like, default=None
            Where to draw the models or, as one number, how far. By default over the
            follow-up.
        cause : int, default=None
            For competing risks, the one cause to draw. By default all.
        level : float or None, default=0.95
            The probability of the models' credible bands.
        show_at_risk, show_censoring : bool, default=True
            Whether to give the numbers at risk, and to mark censored rows.
        ax : matplotlib Axes, default=None

        Returns
        -------
        KaplanMeierDisplay
        """
        from matplotlib.ticker import MaxNLocator

        if not estimators:
            raise ValueError("estimators is empty: there is no model to draw.")
        strata: dict[Any, Stratum] = {}
        for name, model in estimators.items():
            whole = Cohort.read(model, X, y, sample_weight)
            cohorts = dict(whole.split(groups))
            for group, cohort in cohorts.items():
                for one in whole.causes_among(cause):
                    key = group if one is None else (group, one)
                    if key not in strata:
                        estimate, marks = cohort.estimate(one), cohort.censoring_times
                        strata[key] = Stratum(group, one, estimate, {}, marks)
                    grid = _grid(strata[key], times)
                    strata[key].charts[str(name)] = cohort.expected(grid, level, one)
        start = min(stratum.estimate.start for stratum in strata.values())
        end = max(max(s.estimate.end, _grid(s, times)[-1]) for s in strata.values())
        ticks = np.asarray(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(start, end))
        ticks = ticks[(ticks >= start) & (ticks <= end)]
        counts = [cohort.at_risk(ticks) for cohort in cohorts.values()]
        display = cls(strata, pd.DataFrame(counts, list(cohorts), ticks))
        return display.plot(
            ax, show_at_risk=show_at_risk, show_censoring=show_censoring
        )

    def plot(
        self,
        ax: Axes | None = None,
        *,
        show_at_risk: bool = True,
        show_censoring: bool = True,
    ) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax, alone = axes_or_new(ax), len(self.strata) == 1
        earlier = sum(line.get_color() != "black" for line in ax.lines)
        drawn = []
        for stratum, colour in zip(
            self.strata.values(), colours(len(self.strata)), strict=True
        ):
            prefix = "" if alone else stratum.prefix
            palette = colours(earlier + len(stratum.charts))[earlier:]
            for number, (name, chart) in enumerate(stratum.charts.items()):
                style: dict[str, Any] = {"color": palette[number]}
                if not alone:
                    dashes = _LINE_STYLES[(number + (earlier > 0)) % len(_LINE_STYLES)]
                    style = {"color": colour, "linestyle": dashes}
                chart.draw(ax, [new_label(ax, prefix + name)], **style)
                drawn += [chart.values[0]]
            colour = "black" if alone else colour
            drawn += [_draw_estimate(ax, stratum, prefix, colour, show_censoring)]
        least, most = np.min(np.hstack(drawn)), np.max(np.hstack(drawn))
        if stratum.cause is not None:
            ax.set_ylim(0, min(1.02, 1.25 * most or 1))
        elif 0.7 < least < 1:  # rare events would be a flat line
            ax.set_ylim(1 - 1.25 * (1 - least), 1 + 0.025 * (1 - least))
        if show_at_risk and not earlier:
            _draw_at_risk(ax, self.at_risk)
        add_legend(ax)
        return self._drawn_on(ax)


def _grid(stratum: Stratum, times: ArrayLike | None) -> FloatArray:
    estimate = stratum.estimate
    given = np.asarray(estimate.end if times is None else arguments.read_times(times))
    if not np.isfinite(given).all() or given.max() < estimate.start:
        raise ValueError(
            f"times must be finite, and reach the first entry, at {estimate.start:g}."
        )
    if given.ndim == 0:
        count = _POINTS if stratum.cause is None else _INCIDENCE_POINTS
        # Curves bend most at the start.
        return np.interp(
            np.linspace(0, 1, count) ** 2, [0, 1], [estimate.start, float(given)]
        )
    return np.unique(given[given >= estimate.start])


def _draw_estimate(
    ax: Axes, stratum: Stratum, prefix: str, colour: Any, show_censoring: bool
) -> FloatArray:
    """Draw the steps, and return their heights."""
    name, steps, start, end = stratum.estimate
    x = np.hstack([start, steps.times, end])
    marks = stratum.censoring_times
    marks = marks[:: len(marks) // _MOST_MARKS + 1]
    y, heights = np.hstack([1, steps.values, steps(end)]), stratum.estimate.at(marks)
    if stratum.cause is not None:
        y, heights = 1 - y, 1 - heights
    label = prefix + name
    ax.plot(
        x,
        y,
        # Within its intervals Turnbull's estimate is undetermined.
        drawstyle="default" if name == "Turnbull" else "steps-post",
        color=colour,
        linewidth=0.9,
        label="_" if label in ax.get_legend_handles_labels()[1] else label,
    )
    if show_censoring:
        ax.scatter(marks, heights, s=25, color=colour, marker="|", linewidths=0.7)
    return y


def _draw_at_risk(ax: Axes, counts: pd.DataFrame) -> None:
    """Write the table beneath the axis, under its ticks."""
    ax.set_xticks(counts.columns)
    style: dict[str, Any] = {"textcoords": "offset points", "fontsize": "small"}
    names = ["At risk" if name == "" else f"At risk: {name}" for name in counts.index]
    for row, name in enumerate(names):
        drop = -44 - 12 * row
        for time, count in counts.iloc[row].items():
            text, axis = f"{count:,.0f}", ax.get_xaxis_transform()
            ax.annotate(text, (time, 0), (0, drop), axis, ha="center", **style)
        ax.annotate(name, (0, 0), (-24, drop), "axes fraction", ha="right", **style)
