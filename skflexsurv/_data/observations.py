"""Responses as the likelihood sees them."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from skflexsurv._typing import BoolArray, FloatArray, IntArray

_WILD = 10.0  # in lengths of the central 80%


def winsorise(values: FloatArray, weight: FloatArray | None = None) -> FloatArray:
    """Pull in values so wild that they alone would set the response's unit."""
    low, high = np.quantile(values, [0.1, 0.9], weights=weight, method="inverted_cdf")
    reach = _WILD * (high - low) or np.inf
    return values.clip(low - reach, high + reach)


class Censoring(IntEnum):
    """What a row says about its response."""

    EXACT = 0
    RIGHT = 1
    LEFT = 2
    INTERVAL = 3
    UNINFORMATIVE = 4


@dataclass(frozen=True)
class Observations:
    """Bounds on the modelled response, one row for each row of the user's data.

    Attributes
    ----------
    lower, upper : ndarray
        Equal for an exact row; infinite where open. A finite ``entry`` is never above
        ``lower``.
    entry : ndarray
        The row is known to lie above this; ``-inf`` without delayed entry.
    weight : ndarray
        Frequency weights, zero allowed.
    log_time : bool
        Whether the bounds are logarithms of the user's values.
    background_hazard : ndarray or None
        The population's hazard at each row's time, for each unit of the user's time.
    """

    lower: FloatArray
    upper: FloatArray
    entry: FloatArray
    weight: FloatArray
    log_time: bool
    background_hazard: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.lower)

    def __getitem__(self, rows: slice | IntArray | BoolArray) -> Self:
        background = self.background_hazard
        return replace(
            self,
            lower=self.lower[rows],
            upper=self.upper[rows],
            entry=self.entry[rows],
            weight=self.weight[rows],
            background_hazard=None if background is None else background[rows],
        )

    @cached_property
    def censoring(self) -> IntArray:
        """Each row's `Censoring`, whatever its weight."""
        open_above = self.upper == np.inf
        kind = np.full(len(self), Censoring.INTERVAL.value)
        kind[self.lower == self.upper] = Censoring.EXACT
        kind[self.lower == -np.inf] = Censoring.LEFT
        kind[open_above] = Censoring.RIGHT
        kind[open_above & (self.lower == self.entry)] = Censoring.UNINFORMATIVE
        return kind

    @cached_property
    def informative(self) -> BoolArray:
        """Whether each row affects the posterior."""
        return (self.censoring != Censoring.UNINFORMATIVE) & (self.weight > 0)

    @property
    def typical(self) -> FloatArray:
        """One value for each informative row: its finite bound, or their midpoint."""
        lower, upper = self.lower[self.informative], self.upper[self.informative]
        lower = np.where(np.isfinite(lower), lower, upper)
        return (lower + np.where(np.isfinite(upper), upper, lower)) / 2
