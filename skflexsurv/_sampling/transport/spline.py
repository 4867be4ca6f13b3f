"""Monotone maps that give standard normal coordinates a skewed or long-tailed shape."""

from dataclasses import dataclass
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

    # Knot, value, slope and curvature, by row and by the number of knots passed.
    pieces: FloatArray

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
        slopes = np.column_stack([tails[:, [0, 0]], inner, tails[:, 1]])
        bends = np.diff(slopes, append=slopes[:, -1:])
        heights = np.zeros(slopes.shape)
        heights[:, 2:] = np.cumsum((slopes + bends / 2)[:, 1:-1], axis=1)
        at_zero = heights[:, 1 + len(_KNOTS) // 2]
        heights += (trust * quantiles[:, -1] - at_zero)[:, None]
        knots = np.r_[_KNOTS[0], _KNOTS] + 0 * slopes
        return cls(np.array([knots, heights, slopes, bends]))

    def __len__(self) -> int:
        return self.pieces.shape[1]

    def forward(self, standard: FloatArray) -> tuple[FloatArray, ...]:
        """Return the map's value, slope and curvature."""
        knot, value, slope, bend = self._piece((standard - _KNOTS[0] + 1).astype(int))
        away = standard - knot
        return value + away * (slope + bend * away / 2), slope + bend * away, bend

    def inverse(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the standard values, and the map's slope there."""
        passed = (values[:, None] >= self.pieces[1, :, 1:, None]).sum(axis=1)
        knot, value, slope, bend = self._piece(passed)
        new_slope = np.sqrt(slope**2 + 2 * bend * (values - value))
        return knot + 2 * (values - value) / (slope + new_slope), new_slope

    def _piece(self, passed: IntArray) -> FloatArray:
        rows = np.arange(len(self))[:, None] * (len(_KNOTS) + 1)
        return self.pieces.reshape(4, -1).take(rows + passed.clip(0, len(_KNOTS)), 1)
