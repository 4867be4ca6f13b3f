"""Predicted against observed risk."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils import check_scalar

from skflexsurv._data.columns import as_frequencies
from skflexsurv._data.targets import has_field
from skflexsurv._prediction.arguments import read_level
from skflexsurv._prediction.drawing import axes_or_new
from skflexsurv.plotting._cohort import Cohort
from skflexsurv.plotting._display import (
    GUIDE,
    Display,
    add_legend,
    model_name,
    new_label,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NONE_LEFT = 1e-6  # Turnbull's estimate only tends to 0
_EVENTS_PER_BIN = 15  # which give a rare risk to within about a half


@dataclass(eq=False, repr=False)
class CalibrationDisplay(Display):
    """Predicted against observed risk by a given time, in bins of predicted risk.

    The observed risk is the estimate that `KaplanMeierDisplay` draws, and so allows
    for censoring. A calibrated model's points follow the diagonal.

    Attributes
    ----------
    bins : DataFrame
        The ``predicted`` and ``observed`` risks, the latter's ``lower`` and ``upper``
        confidence limits, and the ``count`` of subjects. A bin whose follow-up ends
        before ``time`` is left out.
    time : float
    name : str
    ax_, figure_ : matplotlib Axes and Figure
    """

    bins: pd.DataFrame
    time: float
    name: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike | None,
        y: Any,
        *,
        time: float,
        n_bins: int | None = None,
        sample_weight: ArrayLike | None = None,
        cause: int | None = None,
        level: float = 0.95,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Check a model's risks, on its training data or on any other.

        Parameters
        ----------
        estimator : fitted estimator, pipeline or search
        X : array-like of shape (n_samples, n_features) or None
        y : array-like of shape (n_samples,)
            With delayed entry, a bin's risks are conditional on its earliest entry.
        time : float
            The risk is that of an event by this time or, if ``y`` has a resolution, by
            the end of the last whole period.
        n_bins : int, default=None
            How many bins of equal weight; by default one for every 15 events by
            ``time``, from 3 to 10. Equal risks share a bin.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows.
        cause : int, default=None
            For competing risks, the cause whose incidence to check. By default any.
        level : float, default=0.95
            The confidence of the observed risks' limits.
        name : str, default=None
            The model's entry in the legend.
        ax : matplotlib Axes, default=None

        Returns
        -------
        CalibrationDisplay
        """
        check_scalar(
            time, "time", Real, min_val=0, max_val=np.inf, include_boundaries="neither"
        )
        cohort = Cohort.read(estimator, X, y, sample_weight)
        if has_field(y, "resolution"):
            # Who has had the event is known only at the ends of the periods.
            period = np.max(np.asarray(y["resolution"]))
            if not np.isclose(time / period, round(time / period)):
                time = time // period * period
        weight = as_frequencies(cohort.outcomes.weight, "auto")[1]
        cohort = replace(cohort, outcomes=replace(cohort.outcomes, weight=weight))
        ended = cohort.outcomes.upper <= time
        if cause is None:
            risk = cohort.curves.cumulative_hazard(time)
        else:
            risk = cohort.curves.incidence(time, *cohort.causes_among(cause))
            ended &= cohort.causes == cause
        if n_bins is None:
            n_bins = int(np.clip(weight @ ended // _EVENTS_PER_BIN, 3, 10))
        check_scalar(n_bins, "n_bins", Integral, min_val=1)

        # A row's bin is set by the weight below the middle of its ties.
        rank = np.unique(risk.astype("f4"), return_inverse=True)[1]
        subjects = np.bincount(rank, cohort.subjects * (cohort.outcomes.entry < time))
        middle = (subjects.cumsum() - subjects / 2) / (subjects.sum() or 1)
        number = (middle * n_bins).astype(int).clip(max=n_bins - 1)[rank]
        z = ndtri(0.5 + read_level(level) / 2)
        rows = [_bin(cohort[number == k], time, cause, z) for k in np.unique(number)]
        if not any(rows):
            raise ValueError(
                f"No row of y is followed until time={time:g}, so the risk by then is "
                "not observed. Choose a time within the follow-up."
            )
        bins = pd.DataFrame(list(filter(None, rows)))
        return cls(bins, time, name or model_name(estimator)).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax, bins = axes_or_new(ax), self.bins
        top = min(1.08 * bins[["predicted", "upper"]].to_numpy().max(), 1.01)
        top = max(top, ax.get_xlim()[1]) if ax.has_data() else top
        label = new_label(ax, self.name)
        (line,) = ax.plot(bins["predicted"], bins["observed"], "o-", label=label)
        ax.vlines(bins["predicted"], bins["lower"], bins["upper"], line.get_color())
        ax.axline((0, 0), slope=1, **GUIDE)
        ax.set(
            xlabel=f"Predicted risk by time {self.time:g}",
            ylabel="Observed risk",
            xlim=(0, top),
            ylim=(-0.01 * top, top),
        )
        add_legend(ax)
        return self._drawn_on(ax)


def _bin(cohort: Cohort, time: float, cause: int | None, z: float) -> dict[str, float]:
    """Return one bin's risks, with Wilson's limits; nothing if it is not followed."""
    estimate = cohort.estimate()
    start, survival = estimate.start, float(estimate.at(time))
    if time <= start or (estimate.end < time and survival > _NONE_LEFT):
        return {}
    times = np.linspace(start, time, 50 if cohort.enters_late else 2)
    predicted = cohort.expected(times, None, cause).values[0, -1]
    if cause is None:
        predicted, risk = 1 - predicted, 1 - survival
    else:
        risk = 1 - float(cohort.estimate(cause).at(time))
    n = _effective_size(cohort, time, survival)
    half = z * np.sqrt(n * risk * (1 - risk) + z**2 / 4)
    lower, upper = (n * risk + z**2 / 2 + np.array([-half, half])) / (n + z**2)
    count = cohort.subjects.sum()
    return {
        "predicted": predicted,
        "observed": risk,
        "lower": lower,
        "upper": upper,
        "count": count,
    }


def _effective_size(cohort: Cohort, time: float, survival: float) -> float:
    """Return the number of uncensored rows that would estimate survival as well.

    That is S (1 - S) / Var S, by Greenwood's formula. Where that does not apply, it is
    Peto's cautious number: the rows still at risk, over S.
    """
    rows = cohort.outcomes
    if survival <= _NONE_LEFT:
        return float(rows.weight @ (rows.upper < np.inf))
    ended = rows.upper <= time
    if survival == 1 or (rows.lower < rows.upper)[rows.upper < np.inf].any():
        return float(cohort.at_risk(time)) / survival
    times, index = np.unique(rows.upper[ended], return_inverse=True)
    events, at_risk = np.bincount(index, rows.weight[ended]), cohort.at_risk(times)
    return (1 - survival) / survival / np.sum(events / at_risk / (at_risk - events))
