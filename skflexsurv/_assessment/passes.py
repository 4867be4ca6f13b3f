"""Row-by-row statistics over the draws, without ever holding draws × rows."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from skflexsurv._blocks import BLOCK_SIZE, TILE_SIZE, blocks
from skflexsurv._data.observations import Observations
from skflexsurv._model.draws import Draws
from skflexsurv._model.likelihood import pointwise_log_likelihood
from skflexsurv._model.problem import Fit, Problem
from skflexsurv._parallel import Workers
from skflexsurv._threads import serial_blas
from skflexsurv._typing import FloatArray, IntArray

ROWS_PER_JOB = 2048
_SIZES = 256, 1024
_MIN_DRAWS_PER_COLUMN = 4  # so that every covariance is matched, and amply
_CHECKED_ROWS = 128
_MAX_BIAS = 0.1  # in the posterior mean of the total log likelihood

BlockFunction = Callable[[Draws, FloatArray, Observations], FloatArray]
# Prediction's choice of draws for each row: ``(n_rows, compute, fewest)``.
ByVariance = Callable[[int, Callable[[Draws, IntArray], FloatArray], int], FloatArray]


@np.errstate(all="ignore")
def row_statistics(
    function: BlockFunction, fit: Fit, by_variance: ByVariance, n_jobs: int | None
) -> FloatArray:
    """Run `map_blocks` with coresets for the draws, on the rows that they serve.

    The function's last column, a variance, decides which those are, and is dropped.
    """
    problem = fit.problem
    fewest = _fewest_draws(fit, by_variance)
    return by_variance(
        len(problem.X),
        lambda draws, rows: map_blocks(function, draws, problem, n_jobs, rows),
        fewest,
    )


def _fewest_draws(fit: Fit, by_variance: ByVariance) -> int:
    """Return a size of coreset whose errors do not add up over the rows.

    They do where the posterior is a curved ridge, as at the Weibull limit: matching
    the moments moves vectors off it. A sample of the rows shows that.
    """
    problem, observations = fit.problem, fit.problem.observations
    if len(observations) < 8 * _CHECKED_ROWS:
        return len(fit.draws)
    count = np.cumsum(observations.weight * observations.informative)
    evenly = (np.arange(_CHECKED_ROWS) + 0.5) / _CHECKED_ROWS
    sample = np.searchsorted(count, count[-1] * evenly)

    def moments(draws: Draws, rows: IntArray) -> FloatArray:
        values = map_blocks(block_log_likelihood, draws, problem, 1, sample[rows])
        return np.column_stack([values.mean(axis=1), values.var(axis=1)])

    exact = by_variance(_CHECKED_ROWS, moments, len(fit.draws))
    for size in _SIZES:
        if size >= _MIN_DRAWS_PER_COLUMN * len(fit.draws.coef):
            error = count[-1] * (by_variance(_CHECKED_ROWS, moments, size) - exact)
            if abs(error.mean()) + 2 * error.std() / _CHECKED_ROWS**0.5 < _MAX_BIAS:
                return size
    return len(fit.draws)


@serial_blas()
@np.errstate(all="ignore")
def _run(
    function: BlockFunction, draws: Draws, job: tuple[FloatArray, Observations]
) -> FloatArray:
    X, observations = job
    parts = blocks(len(X), len(draws), BLOCK_SIZE)
    return np.concatenate([function(draws, X[p], observations[p]) for p in parts])


def map_blocks(
    function: BlockFunction,
    draws: Draws,
    problem: Problem,
    n_jobs: int | None = 1,
    chosen: IntArray | None = None,
) -> FloatArray:
    """Apply ``function(draws, X, observations)`` to blocks of the training rows.

    The rows of a block share one kind of censoring, and all or none of them enter
    late. The results, which have all the rows or the ``chosen`` ones on their first
    axis, come back in training order.
    """
    observations = problem.observations
    chosen = np.arange(len(observations)) if chosen is None else chosen
    group = 2 * observations.censoring[chosen] + (observations.entry[chosen] > -np.inf)
    groups = [chosen[group == value] for value in np.unique(group)]
    jobs = [rows[job] for rows in groups for job in blocks(len(rows), 1, ROWS_PER_JOB)]
    parts = Workers(n_jobs).map(
        partial(_run, function, draws),
        jobs,
        len(chosen) * len(draws),
        load=lambda rows: (problem.X[rows], observations[rows]),
    )
    results = np.concatenate(list(parts))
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
