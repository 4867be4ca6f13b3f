"""Turnbull's estimate of survival, for interval censoring and delayed entry."""

import numpy as np

from skflexsurv._data.observations import Observations
from skflexsurv._nonparametric.kaplan_meier import Steps, open_lower_bound
from skflexsurv._typing import FloatArray, IntArray

# The iteration converges slowly, but by then moves mass only between close neighbours.
_TOLERANCE = 1e-7
_MAX_ITERATIONS = 5_000
_LARGEST_HAZARD = 1 - 1e-9  # so that a later entrant can be conditioned on


def turnbull(outcomes: Observations) -> Steps:
    """Return the survival function at both ends of each interval in which it falls.

    Mass lies in the innermost intervals (Turnbull, 1976), for which entry times count
    as upper bounds (Frydman, 1994). Each EM step shares every event among its
    intervals, and sets each interval's hazard to its events over its rows at risk.
    """
    floor, upper, entry = open_lower_bound(outcomes), outcomes.upper, outcomes.entry
    lefts, rights = np.unique(floor), np.union1d(upper, entry)
    rights = rights[(rights > lefts[0]) & (rights < np.inf)]
    before, first_right = np.unique(np.searchsorted(lefts, rights), return_index=True)
    starts, ends = lefts[before - 1], rights[first_right]
    size = len(ends) + 1

    def passed(times: FloatArray) -> IntArray:
        return np.searchsorted(ends, times, side="right")

    def so_far(index: IntArray, weight: FloatArray) -> FloatArray:
        return np.bincount(index, weight, size).cumsum()[:-1]

    event, weight = upper < np.inf, outcomes.weight
    followed = so_far(passed(entry), weight)
    followed -= so_far(passed(floor[~event]), weight[~event])
    spans, row = np.unique(
        passed(floor[event]) * size + passed(upper[event]), return_inverse=True
    )
    (first, stop), count = np.divmod(spans, size), np.bincount(row, weight[event])

    survival = np.linspace(1, 0.5, size)
    for _ in range(_MAX_ITERATIONS):
        share = count / np.maximum(survival[first] - survival[stop], 1e-300)
        events = -np.diff(survival) * (so_far(first, share) - so_far(stop, share))
        at_risk = followed - (events.cumsum() - events)
        hazard = (events / np.where(at_risk > 0, at_risk, 1)).clip(0, _LARGEST_HAZARD)
        previous, survival = survival, np.append(1, np.cumprod(1 - hazard))
        if np.abs(survival - previous).max() < _TOLERANCE:
            break
    return Steps(np.column_stack([starts, ends]).ravel(), survival.repeat(2)[1:-1])
