"""What one curve and a sequence of curves have in common."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skflexsurv._data.columns import as_weights, check_aligned
from skflexsurv._prediction.arguments import read_row_times
from skflexsurv._prediction.distribution import Predictive
from skflexsurv._typing import FloatArray


class Context(NamedTuple):
    """What curves know besides their distributions."""

    times: FloatArray  # the distinct training times
    earliest_time: float | None
    cumulative: bool  # whether a call gives the cumulative hazard
    labelled: bool = False  # whether the index is that of a frame, or mere positions


class CurvesBase(ABC):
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

    @abstractmethod
    def _repeated(self, count: int, index: pd.Index | None) -> Any:
        """Return a sequence of copies of the first curve."""

    def _shaped(self, values: FloatArray) -> Any:
        """Return results that have an axis of rows in this class's shape."""
        return values[0] if self._single else values

    def _by_row(self, values: Any, name: str) -> Any:
        """Return values for the rows, refusing their labels in another order."""
        if self._context.labelled and isinstance(values, pd.Series | pd.DataFrame):
            indexes = {"X": self._index, name: values.index}
            check_aligned({key: pd.Series(0, index) for key, index in indexes.items()})
        return values

    def _row_times(self, times: ArrayLike, name: str) -> FloatArray:
        return read_row_times(self._by_row(times, name), name, len(self._index))

    def _weights(self, sample_weight: ArrayLike | None) -> FloatArray:
        return as_weights(
            self._by_row(sample_weight, "sample_weight"), len(self._index)
        )

    def _from_hazard(self, cumulative: FloatArray) -> FloatArray:
        if self._context.cumulative:
            return cumulative
        return np.exp(np.negative(cumulative, out=cumulative), out=cumulative)
