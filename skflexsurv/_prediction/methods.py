"""The methods that one curve and a sequence of curves share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skflexsurv._data.targets import read_target
from skflexsurv._prediction import arguments, evaluation
from skflexsurv._prediction.derived import Average, Residual
from skflexsurv._prediction.drawing import MAX_LABELLED, QUANTITIES, Chart
from skflexsurv._prediction.evaluation import numerical
from skflexsurv._prediction.law import Law
from skflexsurv._typing import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLOT_POINTS = 200


class Context(NamedTuple):
    """What curves know besides their distributions."""

    times: FloatArray  # the distinct training times
    earliest_time: float | None
    cumulative: bool  # whether a call gives the cumulative hazard


class BaseCurves(ABC):
    """Predictive curves, one or many.

    Shapes are given for a sequence of ``n`` curves. A single curve drops the first
    axis, and one time or level given as a scalar drops the last.
    """

    _law: Law
    _context: Context

    @abstractmethod
    def _shaped(self, values: FloatArray) -> Any:
        """Return results that have an axis of rows in this class's shape."""

    @abstractmethod
    def _like(self, law: Law) -> Self:
        """Return other distributions, as many, in the same form."""

    @property
    def _subject(self) -> str:
        quantity = "cumulative hazard" if self._context.cumulative else "survival"
        prefix = {Average: "average ", Residual: "residual "}.get(type(self._law), "")
        return prefix + quantity

    def _from_hazard(self, hazard: FloatArray) -> FloatArray:
        if self._context.cumulative:
            return hazard
        return np.exp(np.negative(hazard, out=hazard), out=hazard)

    @numerical
    def __call__(self, times: ArrayLike) -> FloatArray:
        """Evaluate the curves.

        Parameters
        ----------
        times : float or array-like of shape (n_times,)
            From zero to infinity, in any order.

        Returns
        -------
        ndarray of shape (n, n_times)
            Survival probabilities, or cumulative hazards if the curves came from
            ``predict_cumulative_hazard_function``.
        """
        return self._shaped(
            self._from_hazard(evaluation.cumulative_hazard(self._law, times))
        )

    @numerical
    def cumulative_hazard(self, times: ArrayLike) -> FloatArray:
        """Return minus the log of the survival probability, as (n, n_times)."""
        return self._shaped(evaluation.cumulative_hazard(self._law, times))

    @numerical
    def hazard(self, times: ArrayLike) -> FloatArray:
        """Return the event rate among the survivors at each time, as (n, n_times)."""
        return self._shaped(evaluation.hazard(self._law, times))

    @numerical
    def density(self, times: ArrayLike) -> FloatArray:
        """Return the predictive density at each time, as (n, n_times)."""
        return self._shaped(evaluation.density(self._law, times))

    @numerical
    def interval(
        self, times: ArrayLike, *, level: float = 0.95
    ) -> tuple[FloatArray, FloatArray]:
        """Return the pointwise, equal-tailed credible band of the curves.

        Parameters
        ----------
        times : float or array-like of shape (n_times,)
            From zero to infinity, in any order.
        level : float, default=0.95
            The posterior probability inside the band.

        Returns
        -------
        lower, upper : ndarray of shape (n, n_times)
            On the scale that calling the curves gives.
        """
        least, most = self._from_hazard(evaluation.band(self._law, times, level))
        lower, upper = (least, most) if self._context.cumulative else (most, least)
        return self._shaped(lower), self._shaped(upper)

    @numerical
    def hazard_interval(
        self, times: ArrayLike, *, level: float = 0.95
    ) -> tuple[FloatArray, FloatArray]:
        """Return the credible band ``(lower, upper)`` of the hazard."""
        lower, upper = evaluation.hazard_band(self._law, times, level)
        return self._shaped(lower), self._shaped(upper)

    @numerical
    def quantile(self, q: ArrayLike) -> FloatArray:
        """Return the times by which the event has happened with probability ``q``.

        Parameters
        ----------
        q : float or array-like of shape (n_levels,)
            Probabilities; 0.5 gives the median.

        Returns
        -------
        ndarray of shape (n,) or (n, n_levels)
        """
        return self._shaped(evaluation.to_time(evaluation.quantile(self._law, q)))

    @numerical
    def quantile_interval(
        self, q: ArrayLike, *, level: float = 0.95
    ) -> tuple[FloatArray, FloatArray]:
        """Return credible limits ``(lower, upper)`` of the quantiles at ``q``.

        They show the uncertainty about a quantile. For the range of one new time,
        use `quantile` with two levels.
        """
        lower, upper = evaluation.to_time(evaluation.quantile_band(self._law, q, level))
        return self._shaped(lower), self._shaped(upper)

    @numerical
    def restricted_mean(self, horizon: ArrayLike) -> FloatArray:
        """Return the expected time lived up to a horizon: the area under the curve.

        Parameters
        ----------
        horizon : float or array-like of shape (n,)
            Finite, since the unrestricted predictive mean is usually infinite.

        Returns
        -------
        ndarray of shape (n,)
        """
        end = arguments.read_row_times(horizon, "horizon", len(self._law))
        return self._shaped(self._law.restricted_mean(end))

    @numerical
    def restricted_mean_interval(
        self, horizon: ArrayLike, *, level: float = 0.95
    ) -> tuple[FloatArray, FloatArray]:
        """Return credible limits ``(lower, upper)`` of the restricted mean."""
        end = arguments.read_row_times(horizon, "horizon", len(self._law))
        lower, upper = self._law.restricted_mean_band(end, arguments.read_level(level))
        return self._shaped(lower), self._shaped(upper)

    @numerical
    def residual_life(self, elapsed: ArrayLike) -> Self:
        """Return the curves of the time remaining, given survival so far.

        Parameters
        ----------
        elapsed : float or array-like of shape (n,)
            The time already survived.

        Returns
        -------
        curves
            At time ``t`` they equal ``S(elapsed + t) / S(elapsed)``.
        """
        so_far = arguments.read_row_times(elapsed, "elapsed", len(self._law))
        return self._like(
            Residual.after(self._law, np.log(so_far), np.ndim(elapsed) == 0)
        )

    @numerical
    def sample(self, size: int, random_state: Any = None) -> FloatArray:
        """Draw times from the predictive distributions, independently for each row.

        Parameters
        ----------
        size : int
            The number of times for each curve.
        random_state : int, Generator, RandomState or None, default=None
            The source of randomness.

        Returns
        -------
        ndarray of shape (n, size)
        """
        return self._shaped(
            evaluation.to_time(evaluation.sample(self._law, size, random_state))
        )

    def _law_for(self, n_targets: int) -> Law:
        arguments.check_same_rows(len(self._law), n_targets)
        return self._law

    @numerical
    def log_predictive(self, y: ArrayLike) -> FloatArray:
        """Return the log predictive density or probability of each outcome.

        Parameters
        ----------
        y : array-like of shape (n,)
            A target in any form that ``fit`` takes. A single curve scores any number
            of outcomes.

        Returns
        -------
        ndarray of shape (n,)
            A log density on the time scale for an event, and a log probability for a
            censored row.
        """
        observations = read_target(
            y, None, log_time=True, earliest_time=self._context.earliest_time
        )
        return self._law_for(len(observations)).log_predictive(observations)

    def to_frame(self, times: ArrayLike) -> pd.DataFrame:
        """Return the curves' values, with a row for each curve and a column a time."""
        grid = np.atleast_1d(arguments.read_times(times))
        return pd.DataFrame(
            np.atleast_2d(self(grid)), columns=pd.Index(grid, name="time"), copy=False
        )

    @numerical
    def _plot_end(self) -> float:
        """Return the end of follow-up, unless nearly every curve ends well before."""
        some = self._law[:: max(len(self._law) // 100, 1)]
        late = np.exp(some.rough_quantile(0.95).max(initial=-np.inf))
        return min(self._context.times[-1], 1.5 * late)

    @numerical
    def _chart(self, kind: str, times: ArrayLike | None, level: float | None) -> Chart:
        """Evaluate one of `QUANTITIES` for drawing."""
        if kind not in QUANTITIES:
            raise ValueError(f"kind must be one of {list(QUANTITIES)}; got {kind!r}.")
        law = self._law
        if times is None:
            end = self._plot_end()
            # A hazard may be infinite at zero.
            times = np.linspace(0, end, _PLOT_POINTS + 1)[int(kind == "hazard") :]
        grid = np.sort(arguments.read_times(times), axis=None)
        if kind == "hazard":
            curve, band = evaluation.hazard, evaluation.hazard_band
        else:
            curve, band = evaluation.cumulative_hazard, evaluation.band
        values = curve(law, grid)[None]
        if level is not None and len(law) <= MAX_LABELLED:
            values = np.concatenate([values, band(law, grid, level)])
        if kind == "survival":
            values = np.exp(-values)
        limits = np.sort(values[1:], axis=0) if len(values) > 1 else None
        xlabel = "Time remaining" if isinstance(law, Residual) else "Time"
        return Chart(grid, values[0], limits, xlabel, QUANTITIES[kind])

    def plot(
        self,
        ax: Axes | None = None,
        *,
        times: ArrayLike | None = None,
        level: float | None = 0.95,
        labels: Sequence[str] | None = None,
        **line_kwargs: Any,
    ) -> Axes:
        """Draw the curves with their credible bands.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default a new figure.
        times : array-like, default=None
            Where to evaluate; by default over the training data's follow-up.
        level : float or None, default=0.95
            The bands' probability. None draws none, nor do more than ten curves.
        labels : sequence of str, default=None
            A legend entry for each curve.
        **line_kwargs
            Passed to ``Axes.plot``.

        Returns
        -------
        matplotlib Axes
        """
        kind = "cumulative_hazard" if self._context.cumulative else "survival"
        return self._chart(kind, times, level).draw(ax, labels, **line_kwargs)
