"""Noticing times that were rounded too coarsely to be taken as exact."""

import warnings

import numpy as np

from skflexsurv._data.observations import Censoring, Observations
from skflexsurv.exceptions import TiedTimesWarning

# Rounding up piles the whole left tail onto the first value. On simulated log-logistic
# times, 15 events there moved the skew by about two posterior sds, and 2% of them by
# 0.08. Ties elsewhere leave the tails alone, and matter only when they are most coarse.
_FEWEST_TIED = 15
_SHARE_AT_FIRST = 0.02
_SHARE_ELSEWHERE = 0.25
_MOST_LABELS = 4  # plain numbers with so few values are codes, not rounded measurements


def warn_of_rounding(observations: Observations, is_survival: bool) -> None:
    """Warn if many of the events are given as exact at one time."""
    exact = observations.censoring == Censoring.EXACT
    exact &= observations.informative
    values, index = np.unique(observations.lower[exact], return_inverse=True)
    counts = np.bincount(index, observations.weight[exact])
    total = observations.weight @ (observations.upper < np.inf)
    share = np.where(np.arange(len(values)), _SHARE_ELSEWHERE, _SHARE_AT_FIRST)
    piled = np.flatnonzero(counts >= np.maximum(_FEWEST_TIED, share * total))
    if len(piled) and (is_survival or len(values) > _MOST_LABELS):
        worst = piled[counts[piled].argmax()]
        value = np.exp(values[worst]) if observations.log_time else values[worst]
        warnings.warn(
            f"{counts[worst]:g} of the {total:g} events ({counts[worst] / total:.0%}) "
            f"are tied at {value:g}. Ties taken as exact distort the skew and the "
            "tails. If times were recorded at the end of a period, give its length, as "
            "in skflexsurv.make_target(time=time, event=event, resolution=1); for "
            "other rounding, give lower= and upper=.",
            TiedTimesWarning,
            stacklevel=3,
        )
