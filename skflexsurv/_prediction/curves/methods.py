"""The methods that one curve and a sequence of curves share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skflexsurv._data.targets import has_field, read_causes, read_target, to_log_time
from skflexsurv._prediction import arguments, by_draw, evaluation
from skflexsurv._prediction.combined import Competing, KnownHazard
from skflexsurv._prediction.curves.uncertainty import UncertaintyMixin
from skflexsurv._prediction.derived import Average, Residual
from skflexsurv._prediction.distribution import ROUGH
from skflexsurv._prediction.drawing import AXIS_LABELS, MAX_LABELLED, Chart
from skflexsurv._prediction.evaluation import numerical
from skflexsurv._typing import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLOT_POINTS = 200


class CurveMethods(UncertaintyMixin):
    """The posterior predictive distribution, the curves derived from it, and plots."""

    @property
    def _subject(self) -> str:
        quantity = "cumulative hazard" if self._context.cumulative else "survival"
        prefix = {Average: "average ", Residual: "residual "}.get(
            type(self._distribution), ""
        )
        return prefix + quantity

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
            self._from_hazard(evaluation.cumulative_hazard(self._distribution, times))
        )

    @numerical
    def cumulative_hazard(self, times: ArrayLike) -> FloatArray:
        """Return minus the log of the survival probability, as (n, n_times)."""
        return self._shaped(evaluation.cumulative_hazard(self._distribution, times))

    @numerical
    def hazard(self, times: ArrayLike) -> FloatArray:
        """Return the event rate among the survivors at each time, as (n, n_times)."""
        return self._shaped(evaluation.hazard(self._distribution, times))

    @numerical
    def density(self, times: ArrayLike) -> FloatArray:
        """Return the predictive density at each time, as (n, n_times)."""
        return self._shaped(evaluation.density(self._distribution, times))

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
            Infinite at a level beyond the share who ever have the event.
        """
        return self._shaped(
            evaluation.to_time(evaluation.quantile(self._distribution, q))
        )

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
        end = self._row_times(horizon, "horizon")
        return self._shaped(evaluation.restricted_mean(self._distribution, end))

    @numerical
    def residual_life(self, elapsed: ArrayLike) -> Self:
        """Return the curves of the time remaining, given survival so far.

        Parameters
        ----------
        elapsed : float or array-like of shape (n,)
            The time already survived. One curve takes any number of times, and gives a
            sequence of curves.

        Returns
        -------
        curves
            At time ``t`` they equal ``S(elapsed + t) / S(elapsed)``.
        """
        if len(self._index) == 1 and (count := np.size(elapsed)) > 1:
            index = elapsed.index if isinstance(elapsed, pd.Series) else None
            return self._repeated(count, index).residual_life(elapsed)
        so_far = self._row_times(elapsed, "elapsed")
        return self._like(Residual.after(self._distribution, np.log(so_far)))

    def with_background(self, times: ArrayLike, hazards: ArrayLike) -> Self:
        """Return all-cause curves, by adding a known hazard such as a life table's.

        Parameters
        ----------
        times : array-like of shape (k,)
            Increasing from zero, on the curves' own clock.
        hazards : array-like of shape (k,) or (n, k)
            The hazard, per unit of time, from each of ``times`` on.

        Returns
        -------
        curves
        """
        if np.ndim(hazards) == 2:
            hazards = self._by_row(hazards, "hazards")
        known = KnownHazard(
            *arguments.read_background(times, hazards, len(self._distribution))
        )
        return self._like(Competing((self._distribution, known), (None, None)))

    @numerical
    def incidence(self, times: ArrayLike, cause: int) -> FloatArray:
        """Return the probability of an event of one competing cause by each time.

        Parameters
        ----------
        times : float or array-like of shape (n_times,)
            From zero to infinity, in any order.
        cause : int
            As in the training target.

        Returns
        -------
        ndarray of shape (n, n_times)
        """
        at = by_draw.read_points(self._distribution, "incidence", times, cause)
        values = evaluation.incidence(self._distribution, at.ravel(), cause)
        return self._shaped(values.reshape(len(values), *at.shape))

    @numerical
    def _risk(self) -> FloatArray:
        """Return −log(median), or −log(restricted mean) if some are cured."""
        distribution = self._distribution
        end = evaluation.for_each_row(distribution[:1], np.array([np.inf]))
        if np.isneginf(distribution[:1].mean(ROUGH).log_survival(end)).all():
            return -evaluation.quantile(distribution, 0.5)
        follow_up = np.broadcast_to(self._context.times[-1], len(distribution))
        return -np.log(evaluation.restricted_mean(distribution, follow_up))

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
        distribution = self._distribution
        earliest = self._context.earliest_time
        cause = None
        if distribution.causes and has_field(y, "cause"):
            bounds, cause = read_causes(y)
            observations = to_log_time(bounds, earliest)
        else:
            observations = read_target(y, log_time=True, earliest_time=earliest)
        if self._single:
            distribution = distribution[np.zeros(len(observations), np.intp)]
        arguments.check_same_rows(len(distribution), len(observations))
        result = distribution.log_predictive(observations, cause)
        if cause is not None:  # a cause without a model cannot happen
            result[~np.isin(cause, [0, *distribution.causes])] = -np.inf
        return result

    def to_frame(self, times: ArrayLike) -> pd.DataFrame:
        """Return the curves' values, with a row for each curve and a column a time."""
        grid = np.atleast_1d(arguments.read_times(times))
        columns = pd.Index(grid, name="time")
        return pd.DataFrame(np.atleast_2d(self(grid)), self._index, columns, copy=False)

    @numerical
    def _plot_end(self) -> float:
        """Return the end of follow-up, unless nearly every curve ends well before."""
        some = self._distribution[:: max(len(self._distribution) // 100, 1)]
        late = np.exp(evaluation.rough_quantile(some, 0.95)[0].max(initial=-np.inf))
        return min(self._context.times[-1], 1.5 * late)

    @numerical
    def _chart(
        self,
        kind: str,
        times: ArrayLike | None,
        level: float | None,
        cause: int | None = None,
    ) -> Chart:
        """Evaluate one of `AXIS_LABELS` for drawing."""
        if kind not in AXIS_LABELS:
            raise ValueError(f"kind must be one of {list(AXIS_LABELS)}; got {kind!r}.")
        distribution, rate, band = self._distribution, kind == "hazard", None
        if times is None:  # a hazard may be infinite at zero
            times = np.linspace(0, self._plot_end(), _PLOT_POINTS + 1)[int(rate) :]
        grid = np.sort(by_draw.read_points(distribution, kind, times, cause), axis=None)
        level = level if len(distribution) <= MAX_LABELLED else None
        if kind == "incidence":
            values = evaluation.incidence(distribution, grid, cause)
            if level is not None:
                tails = by_draw.tails(level)
                band = by_draw.limits(distribution, kind, grid, cause, tails)
        else:
            curve = evaluation.hazard if rate else evaluation.cumulative_hazard
            values = curve(distribution, grid)
            if level is not None:
                band = by_draw.band(distribution, grid, level, rate)
        if kind == "survival":
            values = np.exp(-values)
            band = None if band is None else np.exp(-band[::-1])
        xlabel = "Time remaining" if isinstance(distribution, Residual) else "Time"
        return Chart(grid, values, band, xlabel, AXIS_LABELS[kind], self._index)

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
            A legend entry for each curve; by default from the index of ``X``.
        **line_kwargs
            Passed to ``Axes.plot``.

        Returns
        -------
        matplotlib Axes
        """
        kind = "cumulative_hazard" if self._context.cumulative else "survival"
        return self._chart(kind, times, level).draw(ax, labels, **line_kwargs)
