"""Row-by-row statistics over all draws, without ever holding draws × rows."""

from collections.abc import Callable, Iterator

import numpy as np
from joblib import Parallel, delayed

from skflexsurv._blocks import TILE_SIZE, blocks
from skflexsurv._data.observations import Observations
from skflexsurv._inference.draws import Draws
from skflexsurv._inference.likelihood import pointwise_log_likelihood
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

    @np.errstate(all="ignore")
    def run(rows: IntArray) -> FloatArray:
        parts = (rows[some] for some in blocks(len(rows), len(draws), BLOCK_SIZE))
        return np.concatenate([function(draws, X[p], observations[p]) for p in parts])

    group = 2 * observations.censoring + (observations.entry > -np.inf)
    groups = [np.flatnonzero(group == value) for value in np.unique(group)]
    jobs = [rows[job] for rows in groups for job in blocks(len(rows), 1, ROWS_PER_JOB)]
    # Starting and polling a pool costs more than a small pass.
    parallel = Parallel(n_jobs if len(X) > ROWS_PER_JOB else 1, prefer="threads")
    results = np.concatenate(parallel(delayed(run)(rows) for rows in jobs))
    return results[np.argsort(np.concatenate(jobs))]


def tiles(length: int, width: int) -> Iterator[slice]:
    """Cut one axis of a block into pieces that fit the cache."""
    return blocks(length, width, 2 * TILE_SIZE)


def block_log_likelihood(
    draws: Draws, X: FloatArray, observations: Observations
) -> FloatArray:
    """Return a block's pointwise log likelihood, computed a tile at a time."""
    result = np.empty((len(X), len(draws)))
    for tile in tiles(len(draws), len(X)):
        result[:, tile] = pointwise_log_likelihood(draws[tile], X, observations)
    return result
