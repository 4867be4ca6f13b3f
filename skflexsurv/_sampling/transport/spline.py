"""Monotone maps that give standard normal coordinates a skewed or long-tailed shape."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr

from skflexsurv._typing import FloatArray, IntArray

_KNOTS = np.arange(-3.0, 4.0)
_LEVELS = ndtr(_KNOTS[1:] - 0.5)  # the inner knots' slopes are spacings of these
_LEAST_SLOPE = 0.1  # quantiles of repeated points can all but tie
_LEAST_TAIL_SLOPE = 0.6  # a tail that is too short hides the evidence against it


def weighted_quantiles(
    rows: FloatArray, weight: FloatArray, levels: FloatArray
) -> FloatArray:
    """Interpolate each row's quantiles; unlike NumPy's, they seldom tie."""
    result = np.empty((len(rows), len(levels)))
    for row, order, out in zip(rows, np.argsort(rows), result, strict=True):
        out[:] = np.interp(
            levels, weight[order].cumsum() - weight[order] / 2, row[order]
        )
    return result


@dataclass(frozen=True)
class Splines:
    """One quadratic spline a row, with unit knots and straight tails."""

    median: FloatArray  # (rows,)
    slopes: FloatArray  # (rows, knots)

    @classmethod
    def fit(
        cls, values: FloatArray, weight: FloatArray, ess: float, blur: float
    ) -> Self:
        """Match the quantiles of rows with mean 0 and sd 1, as far as ``ess`` allows.

        ``blur`` is the error in the rows' own position: no edge is made sharper.
        """
        quantiles = weighted_quantiles(values, weight, np.append(_LEVELS, 0.5))
        log_slopes = np.log(np.diff(quantiles[:, :-1]).clip(_LEAST_SLOPE))
        # A spacing that holds n points has a log with variance 1 / n.
        signal = log_slopes**2 @ (ess * np.diff(_LEVELS))
        trust = 1 - log_slopes.shape[1] / np.maximum(signal, log_slopes.shape[1])
        inner = np.hypot(np.exp(trust[:, None] * log_slopes), blur)
        tails = inner[:, [0, -1]].clip(_LEAST_TAIL_SLOPE)
        slopes = np.column_stack([tails[:, 0], inner, tails[:, 1]])
        return cls(trust * quantiles[:, -1], slopes)

    def __len__(self) -> int:
        return len(self.median)

    def forward(
        self, standard: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the map's value, slope and curvature."""
        piece = (standard - _KNOTS[0] + 1).clip(0, len(_KNOTS)).astype(np.intp)
        knot, value, slope, bend = self._pieces_at(piece)
        away = standard - knot
        new_slope = slope + bend * away
        return value + away * (slope + new_slope) / 2, new_slope, bend

    def inverse(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the standard values, and the map's slope there."""
        piece = (values[:, None] >= self._pieces[1, :, 1:, None]).sum(axis=1)
        knot, value, slope, bend = self._pieces_at(piece)
        rise = values - value
        new_slope = np.sqrt(slope**2 + 2 * bend * rise)
        return knot + 2 * rise / (slope + new_slope), new_slope

    @cached_property
    def _pieces(self) -> FloatArray:
        """Knot, value, slope and curvature, by row, for each piece and both tails."""
        rises = (self.slopes[:, 1:] + self.slopes[:, :-1]) / 2
        values = np.cumsum(np.column_stack([np.zeros(len(self)), rises]), axis=1)
        values += (self.median - values[:, len(_KNOTS) // 2])[:, None]
        knot = np.maximum(np.arange(-1, len(_KNOTS)), 0)
        pieces = np.zeros((4, len(self), len(knot)))
        pieces[0], pieces[1:3] = _KNOTS[knot], [values[:, knot], self.slopes[:, knot]]
        pieces[3, :, 1:-1] = np.diff(self.slopes)
        return pieces

    def _pieces_at(self, piece: IntArray) -> FloatArray:
        first = (len(_KNOTS) + 1) * np.arange(len(self))[:, None]
        return self._pieces.reshape(4, -1).take(piece + first, axis=1, mode="clip")
