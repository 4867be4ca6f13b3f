"""Recognising rows that only continue the follow-up of other rows.

A row that enters at the time when one with the same covariates is censored tells us
what a single row would. Scores and plots count the two as one subject.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_consistent_length

from skflexsurv._data import tables
from skflexsurv._data.observations import Observations
from skflexsurv._typing import FloatArray, IntArray

_ROUNDING = 1e-9  # what is left of the difference between equal sums of weights


def covariate_patterns(X: Any, outcomes: Observations) -> IntArray:
    """Return a code for each distinct row of ``X``, if any could continue another."""
    censored = outcomes.lower[(outcomes.upper == np.inf) & outcomes.informative]
    if X is None or not np.isin(outcomes.entry, censored).any():
        return np.zeros(len(outcomes), np.intp)
    table = tables.as_table(X)
    check_consistent_length(table, outcomes.entry)
    if sparse.issparse(table):
        return pd.factorize(table @ np.random.default_rng(0).random(table.shape[1]))[0]
    columns = {j: tables.column(table, j).array for j in range(table.shape[1])}
    hashes = pd.util.hash_pandas_object(pd.DataFrame(columns), index=False)
    return pd.factorize(hashes)[0]


def first_and_last(outcomes: Observations, pattern: IntArray) -> FloatArray:
    """Return the weight with which each row starts a follow-up, and ends one."""
    n, censored = len(outcomes), outcomes.upper == np.inf
    time = pd.factorize(np.append(outcomes.entry, outcomes.lower))[0]
    key = pd.factorize(np.tile(pattern, 2) * 2 * n + time)[0].reshape(2, n)
    weight = outcomes.weight * outcomes.informative
    entering = np.bincount(key[0], weight, 2 * n)
    leaving = np.bincount(key[1], weight * censored, 2 * n)
    totals = np.stack([entering, leaving])
    share = 1 - totals.min(axis=0) / np.where(totals > 0, totals, 1)
    share[share < _ROUNDING] = 0
    first, last = np.take_along_axis(share, key, axis=1)
    shares = np.stack([first, np.where(censored, last, 1)])
    return outcomes.weight * np.where(outcomes.informative, shares, 1)
