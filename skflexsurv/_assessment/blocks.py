"""Row-by-row statistics over all draws, without ever holding draws × rows."""

from collections.abc import Callable, Iterator

import numpy as np
from joblib import Parallel, delayed

from skflexsurv._data.observations import Observations
from skflexsurv._inference.draws import Draws
from skflexsurv._inference.likelihood import TILE_SIZE, pointwise_log_likelihood
from skflexsurv._inference.problem import Fit
from skflexsurv._threads import serial_blas
from skflexsurv._typing import FloatArray, IntArray

BLOCK_SIZE = 2**20  # rows × draws: enough rows for the families' tables to pay off
ROWS_PER_JOB = 2048

BlockFunction = Callable[[Draws, FloatArray, Observations], FloatArray]


@serial_blas()
def map_blocks(function: BlockFunction, fit: Fit, n_jobs: int | None) -> FloatArray:
    """Apply ``function(draws, X, observations)`` to blocks of the training rows.

    The rows of a block share one kind of censoring, and all or none of them enter
    late. The results, which have rows on their first axis, come back in training
    order.
    """
    X, observations, draws = fit.problem.X, fit.problem.observations, fit.draws
    block_rows = max(1, BLOCK_SIZE // len(draws))

    @np.errstate(all="ignore")
    def run(rows: IntArray) -> FloatArray:
        blocks = _split(rows, block_rows)
        return np.concatenate([function(draws, X[b], observations[b]) for b in blocks])

    group = 2 * observations.censoring + (observations.entry > -np.inf)
    jobs = [
        rows
        for value in np.unique(group)
        for rows in _split(np.flatnonzero(group == value), ROWS_PER_JOB)
    ]
    # Starting and polling a pool costs more than a small pass.
    parallel = Parallel(n_jobs if len(X) > ROWS_PER_JOB else 1, prefer="threads")
    results = np.concatenate(parallel(delayed(run)(rows) for rows in jobs))
    return results[np.argsort(np.concatenate(jobs))]


def _split(rows: IntArray, size: int) -> list[IntArray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def tiles(length: int, width: int) -> Iterator[slice]:
    """Cut one axis of an array into pieces that fit the cache."""
    step = max(1, 2 * TILE_SIZE // width)
    return (slice(start, start + step) for start in range(0, length, step))


def block_log_likelihood(
    draws: Draws, X: FloatArray, observations: Observations
) -> FloatArray:
    """Return a block's pointwise log likelihood, computed a tile at a time."""
    result = np.empty((len(X), len(draws)))
    for tile in tiles(len(draws), len(X)):
        result[:, tile] = pointwise_log_likelihood(draws[tile], X, observations)
    return result


def log_mean_exp(values: FloatArray) -> FloatArray:
    """Return the log of each row's mean exponential, accurately even near zero."""
    peak = values.max(axis=1)
    shifted = values - np.nan_to_num(peak)[:, None]
    return peak + np.log1p(np.expm1(shifted, out=shifted).mean(axis=1))
