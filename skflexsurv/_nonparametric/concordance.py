"""Concordance between predictions and censored times, in O(n log n)."""

import numpy as np

from skflexsurv._data.observations import Observations
from skflexsurv._typing import FloatArray, IntArray

_TIED = 1e-8  # predictions this close differ by rounding alone


def dense_ranks(values: FloatArray) -> IntArray:
    """Return dense ranks, equal for tied values."""
    order = np.argsort(values)
    ranks = np.zeros(len(values), np.intp)
    ranks[order[1:]] = np.cumsum(np.diff(values[order]) > _TIED)
    return ranks


def _weight_below(
    ranks: IntArray, weight: FloatArray, count: IntArray, rank: IntArray
) -> FloatArray:
    """Sum the weights, among the first ``count`` items, of ranks below ``rank``.

    Equal ranks count half. This is a wavelet matrix: the items are split stably by
    one bit of their rank after another, and each query follows its own range.
    """
    start, stop = np.zeros_like(count), count
    below = np.zeros(len(count))
    n_low, low_weight = np.zeros(len(ranks) + 1, np.intp), np.zeros(len(ranks) + 1)
    for bit in reversed(range(int(max(ranks.max(), rank.max())).bit_length())):
        low = (ranks & (1 << bit)) == 0
        np.cumsum(low, out=n_low[1:])
        np.cumsum(weight * low, out=low_weight[1:])
        high = (rank >> bit) & 1
        below += high * (low_weight[stop] - low_weight[start])
        start, stop = (
            (lows := n_low[end]) + high * (n_low[-1] + end - 2 * lows)
            for end in (start, stop)
        )
        order = np.concatenate([np.flatnonzero(low), np.flatnonzero(~low)])
        ranks, weight = ranks[order], weight[order]
    np.cumsum(weight, out=low_weight[1:])
    return below + (low_weight[stop] - low_weight[start]) / 2


def concordance(
    observations: Observations,
    predicted: FloatArray,
    early_weight: FloatArray | float = 1.0,
) -> float:
    """Return the share of pairs in a certain order that ``predicted`` puts in it.

    ``predicted`` is larger for a longer life, and a tie counts half. A pair weighs
    the product of its rows' weights, times ``early_weight`` of the earlier row.
    Without any such pair the result is one half.
    """
    lower, upper = observations.lower, observations.upper
    early_weight = observations.weight * early_weight
    early = np.flatnonzero((upper < np.inf) & (early_weight > 0))
    early = early[np.argsort(upper[early])]
    # A censored row lies strictly above its lower bound, an exact one on it.
    floor = np.where(lower == upper, np.nextafter(lower, -np.inf), lower)
    late = np.argsort(floor)
    count = np.searchsorted(upper[early], floor[late], side="right")
    weight = observations.weight[late]
    pairs = weight @ np.append(0, np.cumsum(early_weight[early]))[count]
    if pairs == 0:
        return 0.5
    ranks = dense_ranks(predicted)
    below = _weight_below(ranks[early], early_weight[early], count, ranks[late])
    return float(np.clip(weight @ below / pairs, 0, 1))
