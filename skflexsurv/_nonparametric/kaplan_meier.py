"""The Kaplan–Meier and Aalen–Johansen estimates, with weights and delayed entry."""

from typing import NamedTuple

import numpy as np

from skflexsurv._data.observations import Observations
from skflexsurv._typing import BoolArray, FloatArray


class Steps(NamedTuple):
    """A right-continuous step function that is 1 before its first time."""

    times: FloatArray
    values: FloatArray

    def __call__(self, times: FloatArray | float) -> FloatArray:
        return np.append(1, self.values)[np.searchsorted(self.times, times, "right")]


def open_lower_bound(outcomes: Observations) -> FloatArray:
    """Return the times that the events lie strictly above, even exact ones."""
    lower = outcomes.lower
    return np.where(lower == outcomes.upper, np.nextafter(lower, -np.inf), lower)


def kaplan_meier(
    time: FloatArray,
    event: BoolArray,
    weight: FloatArray,
    entry: FloatArray | None = None,
) -> tuple[Steps, Steps]:
    """Return the survival functions of the event and of censoring.

    Weights are positive. At a tie, events come before censoring.
    """
    times, index = np.unique(time, return_inverse=True)
    events = np.bincount(index, weight * event)
    censored = np.bincount(index, weight * ~event)

    def later(amounts: np.ndarray) -> np.ndarray:
        return np.append(np.cumsum(amounts[:0:-1])[::-1], 0)

    staying = later(events + censored)
    if entry is not None:
        first_at_risk = np.minimum(np.searchsorted(times, entry, "right"), index)
        staying = (
            staying - later(np.bincount(first_at_risk, weight, len(times)))
        ).clip(0)

    def product(leaving: np.ndarray, at_risk: np.ndarray) -> Steps:
        return Steps(times, np.cumprod(1 - leaving / np.where(leaving > 0, at_risk, 1)))

    return product(events, staying + censored + events), product(
        censored, staying + censored
    )


def aalen_johansen(
    time: FloatArray,
    event: BoolArray,
    of_cause: BoolArray,
    weight: FloatArray,
    entry: FloatArray,
) -> Steps:
    """Return one minus a cause's cumulative incidence: its share of each fall in S."""
    times, survival = kaplan_meier(time, event, weight, entry)[0]
    index = np.searchsorted(times, time)
    events, own = (np.bincount(index, weight * rows) for rows in (event, of_cause))
    fall = np.diff(survival, prepend=1) * own / np.where(events > 0, events, 1)
    return Steps(times, 1 + fall.cumsum())
