"""Concordance between predictions and censored times, in O(n log n)."""

import numpy as np

from skflexsurv._data.observations import Observations
from skflexsurv._nonparametric.kaplan_meier import open_lower_bound
from skflexsurv._typing import FloatArray, IntArray

_TIED = 1e-8  # predictions this close differ by rounding alone


def tie_range(ordered: FloatArray) -> IntArray:
    """Return where the ties of each of some sorted values start and stop, stacked."""
    ends = np.arange(len(ordered)) + np.array([[0], [1]])
    close = np.flatnonzero(ordered[1:] <= ordered[:-1] + 2 * _TIED)
    ends[0, close + 1] = ordered.searchsorted(ordered[close + 1] - _TIED)
    ends[1, close] = ordered.searchsorted(ordered[close] + _TIED, side="right")
    return ends


def _weight_below(
    ranks: IntArray, weight: FloatArray, start: IntArray, stop: IntArray, rank: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Sum the weights, among the items ``start:stop``, of ranks below and at ``rank``.

    This is a wavelet matrix: the items are split stably by one bit of their rank
    after another, and each query follows its own range.
    """
    below = np.zeros(rank.shape)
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
    return below, low_weight[stop] - low_weight[start]


def concordance(
    observations: Observations,
    predicted: FloatArray,
    early_weight: FloatArray | float = 1.0,
) -> float:
    """Return the share of pairs in a certain order that ``predicted`` puts in it.

    ``predicted`` is larger for a longer life, and a tie counts half. A pair weighs
    the product of its rows' weights, times ``early_weight`` of the earlier row.
    The later row must have entered before the earlier one ends. Without any such pair
    the result is one half.
    """
    floor, upper = open_lower_bound(observations), observations.upper
    early_weight = observations.weight * early_weight
    early = np.flatnonzero((upper < np.inf) & (early_weight > 0))
    early = early[np.argsort(upper[early])]
    late = np.argsort(floor)
    stop = np.searchsorted(upper[early], floor[late], side="right")
    start = np.searchsorted(upper[early], observations.entry[late], side="right")
    start = np.minimum(start, stop)
    weight = observations.weight[late]
    total = np.append(0, np.cumsum(early_weight[early]))
    pairs = weight @ (total[stop] - total[start])
    if pairs == 0:
        return 0.5
    ordered, ranks = np.unique(predicted, return_inverse=True)
    first, after = tie_range(ordered).take(ranks[late], axis=1)
    # A row that ties with several distinct values asks about both ends of its ties.
    near = np.flatnonzero(after > first + 1)
    below, tied = _weight_below(
        ranks[early],
        early_weight[early],
        np.append(start, start[near]),
        np.append(stop, stop[near]),
        np.append(first, after[near]),
    )
    tied[near] = below[len(late) :] - below[near]
    ahead = (below + tied / 2)[: len(late)]
    return float(np.clip(weight @ ahead / pairs, 0, 1))
