"""Probability paper, on which a Weibull, log-normal or log-logistic life is a line."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from skflexsurv._data.targets import has_field
from skflexsurv._prediction import arguments
from skflexsurv._prediction.drawing import Chart, axes_or_new
from skflexsurv._typing import FloatArray
from skflexsurv.plotting._cohort import Cohort
from skflexsurv.plotting._display import (
    Display,
    add_legend,
    colours,
    draw_band,
    tick_ratios,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The name of each paper, and the distribution of log time that is straight on it.
_PAPERS = {
    "weibull": ("Weibull", stats.gumbel_l),
    "lognormal": ("log-normal", stats.norm),
    "loglogistic": ("log-logistic", stats.logistic),
}
_NEGLIGIBLE = 1e-8  # what iteration leaves of a probability that should be 0
_TICKS = np.array([*10.0 ** np.arange(-9, 0), 0.3, 0.5, 0.7, 0.9, 0.99, 0.999])
_FINE_TICKS = np.outer(10.0 ** np.arange(-9, 0), [2, 5]).ravel()[:-2]


@dataclass(eq=False, repr=False)
class ProbabilityPlotDisplay(Display):
    """The share failed against time, observed and fitted, on probability paper.

    An exact time is drawn at the middle of its Kaplan–Meier step. Interval or rounded
    times are drawn at the ends of their intervals.

    Attributes
    ----------
    points : dict
        For each group, the times and the observed shares failed, stacked.
    charts : dict
        For each group, ``x``, the fitted share in ``values``, and its ``band``.
    paper : str
    ax_, figure_ : matplotlib Axes and Figure
    """

    points: dict[Any, FloatArray]
    charts: dict[Any, Chart]
    paper: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike | None,
        y: ArrayLike,
        *,
        paper: str = "weibull",
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        times: ArrayLike | None = None,
        level: float | None = 0.95,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the data and the average of the rows' curves.

        Parameters
        ----------
        estimator : fitted estimator, pipeline or search
        X : array-like of shape (n_samples, n_features) or None
        y : array-like of shape (n_samples,)
        paper : {"weibull", "lognormal", "loglogistic"}, default="weibull"
        groups : array-like of shape (n_samples,), default=None
            Labels that split the rows, such as the levels of stress.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows.
        times : array-like, default=None
            Where to draw the fit; by default a little beyond the data on both sides.
        level : float or None, default=0.95
            The probability of the credible band.
        ax : matplotlib Axes, default=None

        Returns
        -------
        ProbabilityPlotDisplay
        """
        if paper not in _PAPERS:
            raise ValueError(f"paper must be one of {list(_PAPERS)}; got {paper!r}.")
        whole = Cohort.read(estimator, X, y, sample_weight)
        if times is None:
            upper = whole.outcomes.upper
            end = np.where(upper < np.inf, upper, whole.outcomes.lower).max()
            first = upper.min(where=upper > 0, initial=end)
            margin = (end / first) ** 0.1 if end > first else 10
            times = np.geomspace(first / margin, end * margin, 100)
        grid = np.unique(arguments.read_times(times))
        points, charts = {}, {}
        for group, cohort in whole.split(groups):
            name, (x, survival), start, _ = cohort.estimate()
            fall = -np.diff(survival, prepend=1)
            if name != "Turnbull" and not has_field(y, "resolution"):
                survival = survival + fall / 2
            shown = (fall > _NEGLIGIBLE) & (survival > _NEGLIGIBLE) & (x > 0)
            points[group] = np.stack([x, 1 - survival])[:, shown]
            chart = cohort.expected(grid[grid > start], level)
            band = None if chart.band is None else 1 - chart.band[::-1]
            charts[group] = chart._replace(values=1 - chart.values, band=band)
        return cls(points, charts, paper).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        from matplotlib.ticker import FixedLocator, NullLocator

        ax, (paper, distribution) = axes_or_new(ax), _PAPERS[self.paper]

        def height(share: FloatArray) -> FloatArray:
            return distribution.ppf(np.clip(share, 1e-15, 1 - 1e-15))

        ax.set_xscale("log")
        ax.set_yscale("function", functions=(height, distribution.cdf))
        for (name, chart), colour in zip(
            self.charts.items(), colours(len(self.charts)), strict=True
        ):
            ax.plot(chart.x, chart.values[0], color=colour, label=str(name) or "Fit")
            draw_band(ax, chart.x, chart.band, colour)
            ax.plot(*self.points[name], "o", color=colour, markersize=4)
        shares = np.hstack([y for _, y in self.points.values()])
        if not len(shares):
            shares = np.hstack([chart.values[0] for chart in self.charts.values()])
        low, high = height(np.array([shares.min(), shares.max()]))
        margin = max(0.2 * (high - low), 0.5)
        limits = distribution.cdf([low - margin, high + margin]).clip(max=0.9999)
        fine = _FINE_TICKS if limits[1] < 1e3 * limits[0] else _TICKS
        ax.yaxis.set_major_locator(FixedLocator(np.union1d(_TICKS, fine).tolist()))
        ax.yaxis.set_minor_locator(NullLocator())
        ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        ax.margins(x=0)
        ax.set(xlabel="Time", ylabel=f"Share failed, on {paper} paper", ylim=limits)
        tick_ratios(ax.xaxis)
        ax.grid(color="0.9")
        ax.set_axisbelow(True)
        add_legend(ax)
        return self._drawn_on(ax)
