"""Displays of predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skflexsurv._data.messages import name_rows
from skflexsurv._data.targets import read_bounds
from skflexsurv._estimators.unwrap import transform_to_final
from skflexsurv._nonparametric.kaplan_meier import Steps, kaplan_meier
from skflexsurv._prediction import SurvivalCurves, arguments
from skflexsurv._prediction.drawing import MAX_LABELLED, Chart, axes_or_new
from skflexsurv.plotting._display import Display, fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ELAPSED_POINTS = 40


def _curves(model: Any, X: ArrayLike) -> SurvivalCurves:
    estimator = fitted(model, survival=True)
    return estimator.predict_survival_function(transform_to_final(model, X)[1])


@dataclass(eq=False, repr=False)
class _ChartDisplay(Display):
    chart: Chart
    labels: Sequence[str] | None = None

    def plot(self, ax: Axes | None = None, **line_kwargs: Any) -> Self:
        """Draw on ``ax``, or on a new figure; keywords go to ``Axes.plot``."""
        return self._drawn_on(self.chart.draw(ax, self.labels, **line_kwargs))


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
        kind : {"survival", "hazard", "cumulative_hazard"}, default="survival"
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
        chart = _curves(estimator, X)._chart(kind, times, level)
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
        curves = _curves(estimator, X)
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
        band = values[1:] if len(q) > 1 else None
        chart = Chart(grid, values[0], band, "Time already survived", ylabel)
        return cls(chart, labels).plot(ax, **line_kwargs)


@dataclass(eq=False, repr=False)
class KaplanMeierDisplay(Display):
    """The model's population curve over the Kaplan–Meier estimate.

    Attributes
    ----------
    groups : dict
        For each group, the model's chart and the estimate's ``(times, values)``.
    ax_, figure_ : matplotlib Axes and Figure
    """

    groups: dict[Any, tuple[Chart, Steps]]

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        level: float | None = 0.95,
        ax: Axes | None = None,
    ) -> Self:
        """Compare the average of the rows' curves with their outcomes.

        Parameters
        ----------
        estimator : fitted estimator, pipeline or search
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Right-censored outcomes. With delayed entry, both curves are conditional
            on survival to the earliest entry.
        groups : array-like of shape (n_samples,), default=None
            Labels that split the rows; each group gets its own pair of curves.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequency weights.
        level : float or None, default=0.95
            The probability of the model's credible band.
        ax : matplotlib Axes, default=None

        Returns
        -------
        KaplanMeierDisplay
        """
        curves, outcomes = _curves(estimator, X), read_bounds(y, sample_weight)
        arguments.check_same_rows(len(curves), len(outcomes))
        event = outcomes.lower == outcomes.upper
        if (wrong := ~event & (outcomes.upper < np.inf) & outcomes.informative).any():
            raise ValueError(
                "Kaplan–Meier needs right-censored data, but y has left or interval "
                f"censoring in {name_rows(wrong)}. ResidualDisplay checks any model."
            )
        names = np.full(len(curves), "") if groups is None else np.asarray(groups)
        if names.shape != (len(curves),):
            raise ValueError(
                f"groups must have one label for each of the {len(curves):,} rows; "
                f"got shape {names.shape}."
            )
        codes, distinct = pd.factorize(names, sort=True, use_na_sentinel=False)
        pairs = {}
        for code in np.unique(codes[outcomes.informative]):
            rows = (codes == code) & outcomes.informative
            some = outcomes[rows]
            steps = kaplan_meier(some.lower, event[rows], some.weight, some.entry)[0]
            start = max(some.entry.min(), 0)
            model = curves[rows].average(some.weight)
            if start > 0:
                model = model.residual_life(start)
            times = np.linspace(0, steps.times[-1] - start, 200)
            chart = model._chart("survival", times, level)
            pairs[distinct[code]] = (
                chart._replace(x=start + times, xlabel="Time"),
                steps,
            )
        return cls(pairs).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax = axes_or_new(ax)
        for name, (chart, steps) in self.groups.items():
            prefix = f"{name}: " if len(self.groups) > 1 else ""
            chart.draw(ax, [f"{prefix}model" if prefix else "Model"])
            ax.step(
                np.append(chart.x[0], steps.times),
                np.append(1, steps.values),
                where="post",
                color=ax.lines[-1].get_color() if prefix else "black",
                linewidth=0.9,
                label=f"{prefix}Kaplan–Meier",
            )
        ax.legend()
        return self._drawn_on(ax)
