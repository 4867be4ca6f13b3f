"""What one curve and a sequence of curves have in common."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from skflexsurv._prediction.distribution import Predictive
from skflexsurv._typing import FloatArray


class Context(NamedTuple):
    """What curves know besides their distributions."""

    times: FloatArray  # the distinct training times
    earliest_time: float | None
    cumulative: bool  # whether a call gives the cumulative hazard


class Holder(ABC):
    """Predictive curves, one or many.

    Shapes are given for a sequence of ``n`` curves. A single curve drops the first
    axis, and one time or level given as a scalar drops its own.
    """

    _distribution: Predictive
    _context: Context
    _index: pd.Index
    _single = False

    @abstractmethod
    def _like(self, distribution: Predictive) -> Self:
        """Return other distributions, as many, in the same form."""

    def _shaped(self, values: FloatArray) -> Any:
        """Return results that have an axis of rows in this class's shape."""
        return values[0] if self._single else values

    def _from_hazard(self, cumulative: FloatArray) -> FloatArray:
        if self._context.cumulative:
            return cumulative
        return np.exp(np.negative(cumulative, out=cumulative), out=cumulative)
