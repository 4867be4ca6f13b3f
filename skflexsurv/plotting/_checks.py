"""Displays that compare and check models."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from skflexsurv._assessment import residuals
from skflexsurv._comparison import compare
from skflexsurv._data.observations import Censoring
from skflexsurv._nonparametric.kaplan_meier import kaplan_meier
from skflexsurv._prediction.drawing import axes_or_new
from skflexsurv._typing import BoolArray, FloatArray
from skflexsurv.plotting._display import GUIDE, Display, colours, fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "osD^vP<>X*h"
_STRONG_EVIDENCE = 3.0  # in log Bayes factor (Kass and Raftery, 1995)
_MAX_ANNOTATED = 5
_MANY_POINTS = 2_000
_MOST_UNITS = 100_000  # that counts are written out to
_RESIDUAL_AXES = {
    "quantile": ("Standard normal quantile", "Quantile residual"),
    "cox_snell": ("Cox–Snell residual", "Cumulative hazard of the residuals"),
    "martingale": ("Linear predictor", "Martingale residual"),
    "deviance": ("Linear predictor", "Deviance residual"),
}


def _draw_rows(
    ax: Axes, x: FloatArray, y: FloatArray, censored: BoolArray | None
) -> None:
    """Draw a point for each row, hollow where it is censored."""
    style: dict[str, Any] = {"linestyle": "none", "marker": "o", "markersize": 4}
    if len(x) > _MANY_POINTS:
        style.update(markersize=1.5, alpha=0.4, rasterized=True)
    if censored is None:
        ax.plot(x, y, **style)
        return
    for rows, label, fill in (
        (~censored, "Event", "full"),
        (censored, "Censored", "none"),
    ):
        if rows.any():
            ax.plot(x[rows], y[rows], label=label, fillstyle=fill, **style)
    # Outside the axes it hides no point, and needs no slow search for a free corner.
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)


@dataclass(eq=False, repr=False)
class ComparisonDisplay(Display):
    """Each model's log Bayes factor against its log pseudo-Bayes factor.

    Better models lie up and to the right. One without a Bayes factor against the
    reference is a vertical line.

    Attributes
    ----------
    table : DataFrame
        The result of ``skflexsurv.compare``.
    ax_, figure_ : matplotlib Axes and Figure
    """

    table: pd.DataFrame

    @classmethod
    def from_estimators(
        cls,
        estimators: Mapping[Any, Any],
        *,
        reference: Hashable | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Compare models fitted to the same target.

        Parameters
        ----------
        estimators : dict
            Fitted estimators, pipelines or searches, by name.
        reference : key of ``estimators``, default=None
            The model at the origin; by default the best.
        ax : matplotlib Axes, default=None

        Returns
        -------
        ComparisonDisplay
        """
        return cls(compare(estimators, reference=reference)).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax = axes_or_new(ax)
        ax.axhline(0, **GUIDE)
        ax.axvline(0, **GUIDE)
        factors = self.table[["log_pseudo_bayes_factor", "log_bayes_factor"]]
        palette = colours(len(factors))
        for number, (name, x, y) in enumerate(factors.itertuples()):
            colour, marker = palette[number], _MARKERS[number % len(_MARKERS)]
            if np.isnan(y):
                ax.axvline(x, color=colour, label=f"{name} (no Bayes factor)")
            else:
                ax.plot(x, y, marker, color=colour, markersize=8, label=str(name))
        ax.set(xlabel="Log pseudo-Bayes factor", ylabel="Log Bayes factor")
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
        return self._drawn_on(ax)


@dataclass(eq=False, repr=False)
class OutlierDisplay(Display):
    """Each training row's log Bayes factor for being an outlier.

    A dashed line marks strong evidence, a log Bayes factor of 3. The five largest
    positive values are labelled with their positions.

    Attributes
    ----------
    log_bayes_factor, censored : ndarray of shape (n_samples,)
    ax_, figure_ : matplotlib Axes and Figure
    """

    log_bayes_factor: FloatArray
    censored: BoolArray

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw the outlier Bayes factors of a rate mixture.

        Parameters
        ----------
        estimator : fitted RMWAFTRegressor, or a pipeline or search that ends in one
        ax : matplotlib Axes, default=None

        Returns
        -------
        OutlierDisplay
        """
        model = fitted(estimator)
        if not hasattr(model, "outliers"):
            raise TypeError(
                "Outlier Bayes factors need RMWAFTRegressor, not "
                f"{type(model).__name__}. Use case_influence() or ResidualDisplay."
            )
        censored = (
            model._checked_fit().problem.observations.censoring != Censoring.EXACT
        )
        return cls(model.outliers()["log_bayes_factor"].to_numpy(), censored).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax, values = axes_or_new(ax), self.log_bayes_factor
        _draw_rows(ax, np.arange(len(values), dtype=float), values, self.censored)
        ax.axhline(0, **{**GUIDE, "linestyle": "-"})
        ax.axhline(_STRONG_EVIDENCE, **GUIDE)
        for row in np.argsort(-values)[:_MAX_ANNOTATED]:
            if values[row] > 0:
                ax.annotate(
                    str(row),
                    (row, values[row]),
                    xytext=(4, 3),
                    textcoords="offset points",
                )
        if np.nanmax(values, initial=0) > 10 * _STRONG_EVIDENCE:
            ax.set_yscale("symlog", linthresh=_STRONG_EVIDENCE)
        ax.margins(y=0.08)
        ax.set(xlabel="Training row", ylabel="Log Bayes factor for an outlier")
        return self._drawn_on(ax)


@dataclass(eq=False, repr=False)
class ResidualDisplay(Display):
    """A check of the training rows' residuals.

    Attributes
    ----------
    kind : str
    x, y : ndarray
        The points drawn.
    censored : ndarray or None
        Which points are censored rows, for martingale and deviance residuals.
    ax_, figure_ : matplotlib Axes and Figure
    """

    kind: str
    x: FloatArray
    y: FloatArray
    censored: BoolArray | None = None

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, kind: str = "quantile", ax: Axes | None = None
    ) -> Self:
        """Draw the residuals; a good model's follow the dashed line.

        Parameters
        ----------
        estimator : fitted estimator, pipeline or search
        kind : {"quantile", "cox_snell", "martingale", "deviance"}, default="quantile"
            ``"quantile"`` is a normal quantile plot, valid for any censoring.
            ``"cox_snell"`` plots the residuals' own cumulative hazard, for
            right-censored data. The others are plotted against the linear predictor.
        ax : matplotlib Axes, default=None

        Returns
        -------
        ResidualDisplay
        """
        if kind not in _RESIDUAL_AXES:
            raise ValueError(f"kind must be one of {residuals.KINDS}; got {kind!r}.")
        model = fitted(estimator)
        problem = model._checked_fit().problem
        used = problem.observations.informative
        many = len(used) > residuals.MANY_ROWS
        compute = residuals.rough_hazard_bounds if many else residuals.hazard_bounds
        bounds, rng = model._by_row(compute)[used], model._derived_rng()
        weight = problem.observations.weight[used]
        censoring = problem.observations.censoring[used]
        if kind == "quantile":
            # Each unit that a censored row counts needs a draw of its own.
            count = max(len(weight), min(round(weight.sum()), _MOST_UNITS))
            share = (np.arange(count) + 0.5) / count
            units = np.searchsorted(weight.cumsum(), share * weight.sum())
            values = residuals.residuals(bounds[units], kind, rng)
            return cls(kind, ndtri(share), np.sort(values)).plot(ax)
        bounds = residuals.censor_background(bounds, rng)
        values = residuals.residuals(bounds, kind, rng)
        exact = (censoring == Censoring.EXACT) & (bounds[:, 1] < np.inf)
        if kind == "cox_snell":
            if np.isin(censoring, [Censoring.LEFT, Censoring.INTERVAL]).any():
                raise ValueError(
                    "The Cox–Snell plot needs right-censored data. Use kind='quantile'."
                )
            x, survival = kaplan_meier(values, exact, weight)[0]
            shown = (np.diff(survival, prepend=1) < 0) & (survival > 0)
            return cls(kind, x[shown], -np.log(survival[shown])).plot(ax)
        predictor = problem.X[used, : len(model.coef_)] @ model.coef_ + model.intercept_
        return cls(kind, predictor, values, ~exact).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax = axes_or_new(ax)
        _draw_rows(ax, self.x, self.y, self.censored)
        if self.censored is None:
            ax.axline((0, 0), slope=1, **GUIDE)
        else:
            ax.axhline(0, **GUIDE)
        xlabel, ylabel = _RESIDUAL_AXES[self.kind]
        ax.set(xlabel=xlabel, ylabel=ylabel)
        return self._drawn_on(ax)
