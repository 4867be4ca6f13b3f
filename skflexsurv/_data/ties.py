"""Tied responses, on which a heavy-tailed model's scale can collapse."""

from dataclasses import dataclass

import numpy as np

from skflexsurv._data.observations import Censoring, Observations
from skflexsurv._typing import BoolArray, FloatArray
from skflexsurv.families._errors import ErrorModel
from skflexsurv.families._two_piece import TwoPieceModel


@dataclass(frozen=True)
class Tie:
    """The most frequent exact response; counts are weighted."""

    value: float
    rows: BoolArray
    count: float
    total: float
    gap: float  # to the nearest other exact response; 0 if there is none
    log_time: bool

    def describe(self) -> str:
        """Name the tie in the user's units."""
        value = np.exp(self.value) if self.log_time else self.value
        return f"{self.count:g} of the {self.total:g} events are ties at {value:g}"


def largest_tie(observations: Observations) -> Tie:
    """Find the exact response that carries the most weight."""
    exact = (observations.censoring == Censoring.EXACT) & observations.informative
    values, group = np.unique(observations.lower[exact], return_inverse=True)
    if not len(values):
        return Tie(np.nan, exact, 0.0, 0.0, 0.0, observations.log_time)
    counts = np.bincount(group, observations.weight[exact])
    top = counts.argmax()
    gaps = np.diff(values[max(top - 1, 0) : top + 2])
    return Tie(
        values[top],
        exact & (observations.lower == values[top]),
        counts[top],
        counts.sum(),
        min(gaps, default=0.0),
        observations.log_time,
    )


def tail_index(model: ErrorModel) -> float:
    """Return the smallest df that the errors allow; infinite for light tails."""
    return model.baseline.tail_index if isinstance(model, TwoPieceModel) else np.inf


def refuse_collapse(
    observations: Observations, model: ErrorModel, scale: FloatArray
) -> None:
    """Raise if the draws of the scale describe the rounding rather than the data."""
    if tail_index(model) == np.inf:
        return
    tie = largest_tie(observations)
    if tie.count > max(tie.total / 4, 2) and np.median(scale) < tie.gap / 20:
        raise ValueError(
            f"{tie.describe()}, and with tails this heavy the scale collapses onto "
            "them. Give rounded values as the intervals they stand for, as in "
            "skflexsurv.make_target(lower=time - 0.5, upper=np.where(event, time + "
            "0.5, np.inf)), or use a family with lighter tails."
        )
