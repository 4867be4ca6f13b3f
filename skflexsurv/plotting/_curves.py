"""Displays of predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skflexsurv._prediction import SurvivalCurve, arguments, contrast
from skflexsurv._prediction.drawing import MAX_LABELLED, Chart, axes_or_new
from skflexsurv._typing import FloatArray
from skflexsurv.plotting._display import (
    GUIDE,
    Display,
    add_legend,
    draw_band,
    new_label,
    survival_curves,
    tick_ratios,
    within_reach,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ELAPSED_POINTS = 40
_CONTRAST_POINTS = 60


@dataclass(eq=False, repr=False)
class _ChartDisplay(Display):
    chart: Chart
    labels: Sequence[str] | None = None

    def plot(self, ax: Axes | None = None, **line_kwargs: Any) -> Self:
        """Draw on ``ax``, or on a new figure; keywords go to ``Axes.plot``."""
        ax = self.chart.draw(ax, self.labels, **line_kwargs)
        if ax.get_legend():
            add_legend(ax)
        return self._drawn_on(ax)


class SurvivalCurveDisplay(_ChartDisplay):
    """Survival, hazard or cumulative hazard curves with credible bands.

    Attributes
    ----------
    chart : named tuple
        ``x``, ``values`` with a row for each curve, and their ``band``.
    ax_, figure_ : matplotlib Axes and Figure

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sksurv.datasets import load_veterans_lung_cancer
    >>> from skflexsurv import BayesianTwoPieceAFT
    >>> from skflexsurv.plotting import SurvivalCurveDisplay
    >>> X, y = load_veterans_lung_cancer()
    >>> X = X[["Karnofsky_score"]]
    >>> model = BayesianTwoPieceAFT(random_state=0).fit(X, y)
    >>> ax = Figure().subplots()
    >>> display = SurvivalCurveDisplay.from_estimator(model, X[:2], ax=ax)
    >>> display.ax_.get_ylabel()
    'Survival probability'
    """

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        *,
        kind: str = "survival",
        cause: int | None = None,
        times: ArrayLike | None = None,
        level: float | None = 0.95,
        labels: Sequence[str] | None = None,
        ax: Axes | None = None,
        **line_kwargs: Any,
    ) -> Self:
        """Draw a curve for each row of ``X``.

        Parameters
        ----------
        estimator : fitted estimator, pipeline or search
        X : array-like of shape (n_samples, n_features)
        kind : {"survival", "hazard", "cumulative_hazard", "incidence"}
            By default survival.
        cause : int, default=None
            For the incidence of competing risks.
        times : array-like, default=None
            Where to evaluate; by default over the training data's follow-up.
        level : float or None, default=0.95
            The bands' probability. None draws none, nor do more than ten rows.
        labels : sequence of str, default=None
            A legend entry for each row.
        ax : matplotlib Axes, default=None
        **line_kwargs
            Passed to ``Axes.plot``.

        Returns
        -------
        SurvivalCurveDisplay
        """
        chart = survival_curves(estimator, X)._chart(kind, times, level, cause)
        return cls(chart, labels).plot(ax, **line_kwargs)


class ResidualLifeDisplay(_ChartDisplay):
    """The median time remaining against the time already survived.

    Attributes
    ----------
    chart : named tuple
        ``x``, ``values`` with a row for each curve, and their ``band``.
    ax_, figure_ : matplotlib Axes and Figure
    """

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        *,
        elapsed: ArrayLike | None = None,
        level: float | None = 0.5,
        labels: Sequence[str] | None = None,
        ax: Axes | None = None,
        **line_kwargs: Any,
    ) -> Self:
        """Draw the residual life of each row of ``X``.

        Parameters
        ----------
        estimator : fitted estimator, pipeline or search
        X : array-like of shape (n_samples, n_features)
        elapsed : array-like, default=None
            The times survived; by default over the training data's follow-up.
        level : float or None, default=0.5
            The band holds the time remaining with this predictive probability. None
            draws none, nor do more than ten rows.
        labels : sequence of str, default=None
            A legend entry for each row.
        ax : matplotlib Axes, default=None
        **line_kwargs
            Passed to ``Axes.plot``.

        Returns
        -------
        ResidualLifeDisplay
        """
        curves = survival_curves(estimator, X)
        if elapsed is None:
            elapsed = np.linspace(0, curves._plot_end(), _ELAPSED_POINTS)
        grid = np.sort(arguments.read_times(elapsed), axis=None)
        q, ylabel = [0.5], "Median time remaining"
        if level is not None and len(curves) <= MAX_LABELLED:
            half = arguments.read_level(level) / 2
            q += [0.5 - half, 0.5 + half]
            ylabel = f"Time remaining: median and central {100 * level:g}%"
        repeated = curves[np.tile(np.arange(len(curves)), len(grid))]
        values = repeated.residual_life(grid.repeat(len(curves))).quantile(q)
        values = values.reshape(len(grid), len(curves), len(q)).T
        band = within_reach(values[1:]) if len(q) > 1 else None
        chart = Chart(grid, values[0], band, "Time already survived", ylabel)
        return cls(chart, labels).plot(ax, **line_kwargs)


@dataclass(eq=False, repr=False)
class ContrastDisplay(Display):
    """A contrast over time with its credible band, such as the hazard ratio.

    Attributes
    ----------
    table : DataFrame
        The result of ``skflexsurv.contrast``, with a row for each of ``at``.
    at : ndarray
    quantity, kind : str
    ax_, figure_ : matplotlib Axes and Figure
    """

    table: pd.DataFrame
    at: FloatArray
    quantity: str
    kind: str

    @classmethod
    def from_estimator(
        cls, estimator: Any, X_a: ArrayLike, X_b: ArrayLike, **options: Any
    ) -> Self:
        """Contrast the average curves of two sets of rows, as `from_curves` does.

        Pass the same rows under two treatments for a standardised contrast.
        """
        a, b = (survival_curves(estimator, X).average() for X in (X_a, X_b))
        return cls.from_curves(a, b, **options)

    @classmethod
    def from_curves(
        cls,
        a: SurvivalCurve,
        b: SurvivalCurve,
        quantity: str = "hazard",
        *,
        kind: str | None = None,
        times: ArrayLike | None = None,
        cause: int | None = None,
        level: float = 0.95,
        label: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a - b, or a / b.

        Parameters
        ----------
        a, b : SurvivalCurve
        quantity : str, default="hazard"
            Any that ``skflexsurv.contrast`` takes.
        kind : {"difference", "ratio"}, default=None
            By default a ratio for hazards and quantiles, and otherwise a difference.
        times : array-like, default=None
            Where to evaluate; by default over the training data's follow-up. For
            quantiles these are levels.
        cause : int, default=None
            For the incidence of competing risks.
        level : float, default=0.95
            The band's probability.
        label : str, default=None
            An entry for the legend.
        ax : matplotlib Axes, default=None

        Returns
        -------
        ContrastDisplay
        """
        if kind is None:
            is_rate = quantity in ("hazard", "cumulative_hazard", "quantile")
            kind = "ratio" if is_rate else "difference"
        if times is None:
            end = 0.9 if quantity == "quantile" else min(a._plot_end(), b._plot_end())
            times = np.linspace(0, end, _CONTRAST_POINTS + 1)[1:]
        at = np.sort(arguments.read_times(times), axis=None)
        table = contrast(a, b, quantity, at, kind=kind, level=level, cause=cause)
        if len(table) != len(at):
            raise ValueError("a and b must be single curves: index or average() them.")
        return cls(table, at, quantity, kind).plot(ax, label=label)

    def plot(self, ax: Axes | None = None, *, label: str | None = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax, name = axes_or_new(ax), self.quantity.replace("_", " ")
        label = None if label is None else new_label(ax, label)
        (line,) = ax.plot(self.at, self.table["median"], label=label)
        band = self.table[["lower", "upper"]].to_numpy().T
        draw_band(ax, self.at, band, line.get_color())
        ax.axhline(int(self.kind == "ratio"), **GUIDE)
        ax.margins(x=0)
        ax.set_xlabel("Probability" if self.quantity == "quantile" else "Time")
        if self.kind == "ratio":
            ax.set(yscale="log", ylabel=f"{name.capitalize()} ratio")
            tick_ratios(ax.yaxis)
        else:
            ax.set_ylabel(f"Difference in {name}")
        if label is not None:
            add_legend(ax)
        return self._drawn_on(ax)
