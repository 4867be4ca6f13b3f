"""Displays of the posterior."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from skflexsurv._assessment.summary import parameter_table
from skflexsurv._estimators.unwrap import with_feature_names
from skflexsurv._prediction.arguments import read_level
from skflexsurv._prediction.by_draw import central_limits
from skflexsurv._prediction.drawing import Chart, axes_or_new
from skflexsurv._typing import FloatArray
from skflexsurv.families._two_piece import TwoPieceErrors
from skflexsurv.plotting._display import (
    GUIDE,
    Display,
    colours,
    fitted,
    new_label,
    tick_ratios,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_RATIOS = 30
_RATIO_RANGE = 1e-30, 1e30  # a column in tiny units has ratios that overflow
_WIDEST_RATIO = 100  # the axis goes further only if most intervals do
_MAX_NAMED_GROUPS = 40
_MAX_TRACED_COEFFICIENTS = 5
_MAX_TRACED_CHAINS = 4
_RATIO_COLUMNS = ["time_ratio", "time_ratio_lower", "time_ratio_upper"]


def _select(table: pd.DataFrame, names: Sequence[str], argument: str) -> pd.DataFrame:
    names = [names] if isinstance(names, str) else list(names)
    known = table.index.get_level_values(-1)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"{argument} has {unknown}, not among {list(known.unique())}.")
    return table.iloc[np.concatenate([np.flatnonzero(known == name) for name in names])]


@dataclass(eq=False, repr=False)
class TimeRatioDisplay(Display):
    """A forest plot of time ratios, for one model or several.

    A ratio of 2 means that one more unit of the feature doubles the time. An arrow
    marks an interval that runs off the axis.

    Attributes
    ----------
    ratios : DataFrame
        The median and interval, indexed by model and feature.
    level : float
        The intervals' probability.
    ax_, figure_ : matplotlib Axes and Figure
    """

    ratios: pd.DataFrame
    level: float

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        features: Sequence[str] | None = None,
        level: float = 0.95,
        ax: Axes | None = None,
    ) -> Self:
        """Draw one model's time ratios; the options are `from_estimators`'s."""
        return cls.from_estimators(
            {"": estimator}, features=features, level=level, ax=ax
        )

    @classmethod
    def from_estimators(
        cls,
        estimators: Mapping[Any, Any],
        *,
        features: Sequence[str] | None = None,
        level: float = 0.95,
        ax: Axes | None = None,
    ) -> Self:
        """Draw several models' time ratios side by side.

        Parameters
        ----------
        estimators : dict
            Fitted estimators, pipelines or searches, by name.
        features : sequence of str, default=None
            Which to show, in order. By default all that are not aliased or, of more
            than 30, those furthest from 1 for the width of their intervals.
        level : float, default=0.95
            The probability of the highest-density intervals.
        ax : matplotlib Axes, default=None

        Returns
        -------
        TimeRatioDisplay
        """
        tables = {}
        for name, model in estimators.items():
            fitted(fitted(model, curves=True))
            estimator = with_feature_names(model)
            names = estimator.coef_names_[estimator._fit.problem.design.used]
            table = (
                estimator.summary(level=level).iloc[1 : 1 + len(names)].set_axis(names)
            )
            tables[name] = table.loc[~table["aliased"], _RATIO_COLUMNS]
        ratios = pd.concat(tables, names=["model", "feature"])
        if ratios.empty:
            raise ValueError(
                "There is no time ratio to draw: every column is constant."
            )
        if features is not None:
            return cls(_select(ratios, features, "features"), level).plot(ax)
        logs = np.log(ratios.clip(*_RATIO_RANGE))
        middle, lower, upper = (logs[column] for column in _RATIO_COLUMNS)
        clarity = (middle.abs() / (upper - lower)).groupby("feature").max()
        shown = ratios.index.isin(clarity.nlargest(_MAX_RATIOS).index, level="feature")
        return cls(ratios[shown], level).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        models, features = (self.ratios.index.unique(level) for level in (0, 1))
        ax = axes_or_new(ax, height=1.4 + len(features) * (0.2 + 0.1 * len(models)))
        reach = np.abs(np.log(self.ratios.clip(*_RATIO_RANGE))).max(axis=1)
        edge = max(_WIDEST_RATIO, np.exp(2 * reach.quantile(0.5, "lower")))
        for number, colour in enumerate(colours(len(models))):
            table = self.ratios.xs(models[number], level=0)
            middle, lower, upper = table.clip(1 / edge, edge).to_numpy().T
            offset = 0.7 * ((number + 0.5) / len(models) - 0.5)
            y = features.get_indexer(table.index) + offset
            middle = np.where((1 / edge < middle) & (middle < edge), middle, np.nan)
            ax.plot(middle, y, "o", color=colour, ms=4.5, label=str(models[number]))
            ax.hlines(y, lower, upper, color=colour)
            for ends, cut, arrow in ((lower, 1 / edge, "<"), (upper, edge, ">")):
                if (beyond := ends == cut).any():
                    ax.scatter(ends[beyond], y[beyond], color=colour, marker=arrow)
        ax.axvline(1, **GUIDE)
        ax.set_yticks(range(len(features)), list(features))
        ax.set(
            xscale="log",
            ylim=(len(features) - 0.5, -0.5),
            xlabel=f"Time ratio per unit, with {100 * self.level:g}% interval",
        )
        tick_ratios(ax.xaxis)
        if len(models) > 1:
            ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
        return self._drawn_on(ax)


@dataclass(eq=False, repr=False)
class GroupEffectsDisplay(Display):
    """A caterpillar plot: each group's effect on log time, in order, with its limits.

    Attributes
    ----------
    effects : DataFrame
        The model's ``group_effects``, sorted by median.
    level : float
        The intervals' probability.
    ax_, figure_ : matplotlib Axes and Figure
    """

    effects: pd.DataFrame
    level: float

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, level: float = 0.95, ax: Axes | None = None
    ) -> Self:
        """Draw the random effects; up to 40 groups are named.

        Parameters
        ----------
        estimator : fitted estimator, pipeline or search, with a ``group_feature``
        level : float, default=0.95
            The probability of the credible intervals.
        ax : matplotlib Axes, default=None

        Returns
        -------
        GroupEffectsDisplay
        """
        model = fitted(estimator)
        if model.group_feature is None:
            raise ValueError("This model has no groups: fit it with a group_feature.")
        effects = model.group_effects(level=level)
        return cls(effects.sort_values("median"), level).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        effects, rank = self.effects, 1 + np.arange(len(self.effects))
        named = len(effects) <= _MAX_NAMED_GROUPS
        ax = axes_or_new(ax, height=1.4 + 0.18 * len(effects) if named else None)
        (points,) = ax.plot(effects["median"], rank, "o", ms=4.5 if named else 1.5)
        colour, alpha = points.get_color(), 1 if named else 0.3
        ax.hlines(rank, effects["lower"], effects["upper"], colour, alpha=alpha)
        ax.axvline(0, **GUIDE)
        if named:
            ax.set_yticks(rank, list(map(str, effects.index)))
            points_each = 72 * ax.bbox.height / ax.figure.dpi / len(effects)
            usual = ax.get_yticklabels()[0].get_fontsize()
            ax.tick_params(axis="y", labelsize=min(float(usual), 0.9 * points_each))
        ax.set(
            xlabel=f"Effect of the group, with {100 * self.level:g}% interval",
            ylabel="Group" if named else "Rank of the group",
            ylim=(0.3, len(effects) + 0.7),
        )
        return self._drawn_on(ax)


@dataclass(eq=False, repr=False)
class ErrorDensityDisplay(Display):
    """The fitted density of the errors, against its symmetric version.

    Attributes
    ----------
    chart : named tuple
        ``x``, the posterior mean density in ``values``, and its ``band``.
    symmetric : ndarray or None
        The density with the skew set to zero; None unless the model is a skewed
        two-piece one.
    ax_, figure_ : matplotlib Axes and Figure
    """

    chart: Chart
    symmetric: FloatArray | None

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, level: float = 0.95, ax: Axes | None = None
    ) -> Self:
        """Draw the density of ``scale * error``.

        Parameters
        ----------
        estimator : fitted estimator, pipeline or search
        level : float, default=0.95
            The probability of the credible band.
        ax : matplotlib Axes, default=None

        Returns
        -------
        ErrorDensityDisplay
        """
        fit = fitted(estimator)._fit
        errors, scale = fit.draws.errors, fit.draws.scale
        with np.errstate(all="ignore"):
            quantiles = errors.ppf(np.array([[0.002], [0.25], [0.75], [0.998]]))
            least, lower, upper, most = np.median(scale * quantiles, axis=1)
            # Heavy tails would squeeze the peak into a spike.
            least = max(least, lower - 3 * (upper - lower))
            most = min(most, upper + 3 * (upper - lower))
            versions = [errors]
            if isinstance(errors, TwoPieceErrors) and np.any(errors.skew):
                versions.append(replace(errors, skew=0.0))
                half = (most - least) / 2
                least, most = min(least, -half), max(most, half)
            x = np.linspace(least, most, 301)
            density, *symmetric = (
                np.exp(version.logpdf(x[:, None] / scale)) / scale
                for version in versions
            )
        chart = Chart(
            x,
            density.mean(axis=1)[None],
            central_limits(density, read_level(level))[:, None],
            "Error in log time" if fit.problem.observations.log_time else "Error",
            "Density",
        )
        return cls(chart, symmetric[0].mean(axis=1) if symmetric else None).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax = axes_or_new(ax)
        if self.symmetric is not None:
            ax.plot(self.chart.x, self.symmetric, label="Without skew", **GUIDE)
        return self._drawn_on(self.chart.draw(ax, [new_label(ax, "Fitted")]))


@dataclass(eq=False, repr=False)
class TraceDisplay(Display):
    """The draws in sampling order, with a panel for each parameter.

    Attributes
    ----------
    traces : dict
        Arrays of shape (chain, draw), by parameter.
    ax_ : ndarray of matplotlib Axes
    figure_ : matplotlib Figure
    """

    traces: dict[str, FloatArray]

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        parameters: Sequence[str] | None = None,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Self:
        """Draw the traces of the first four chains.

        Parameters
        ----------
        estimator : fitted estimator, pipeline or search
        parameters : sequence of str, default=None
            Names of features or other parameters. By default the intercept, the
            first five coefficients and the parameters of the errors.
        ax : matplotlib Axes, or one for each parameter, default=None
            A single Axes gives up its space to the panels.

        Returns
        -------
        TraceDisplay
        """
        fit = fitted(estimator)._fit
        table = parameter_table(
            fit.draws,
            fit.problem.design.used,
            with_feature_names(estimator)._column_names(),
        )
        if parameters is None:
            aliased = fit.problem.design.aliased[fit.problem.design.used]
            hidden = aliased | (np.cumsum(~aliased) > _MAX_TRACED_COEFFICIENTS)
            shown = np.delete(np.arange(len(table)), 1 + np.flatnonzero(hidden))
            table = table.iloc[shown]
        else:
            table = _select(table, parameters, "parameters")
        traces = table.to_numpy().reshape(len(table), fit.n_chains, -1)
        return cls(dict(zip(table.index, traces, strict=True))).plot(ax)

    def plot(self, ax: Axes | Sequence[Axes] | None = None) -> Self:
        """Draw in the space of one Axes, on one for each parameter, or anew."""
        count = len(self.traces)
        given: Any = axes_or_new(None, 0.6 + 1.05 * count) if ax is None else ax
        panels: Any = np.ravel(given)
        if len(panels) == 1 < count:
            grid = panels[0].get_subplotspec().subgridspec(count, 1)
            panels[0].remove()
            panels = grid.subplots(sharex=True)
        if len(panels) != count:
            raise ValueError(f"Got {len(panels)} axes for {count} parameters.")
        for panel, (name, chains) in zip(panels, self.traces.items(), strict=True):
            panel.plot(chains[:_MAX_TRACED_CHAINS].T, linewidth=0.4, alpha=0.7)
            if chains.min() > 0 and chains.max() > 20 * np.median(chains):
                panel.set_yscale("log")
            panel.margins(x=0)
            panel.set_ylabel(name, rotation=0, ha="right", va="center")
        panels[-1].set_xlabel("Draw")
        self._drawn_on(panels[0])
        self.ax_ = panels
        return self
