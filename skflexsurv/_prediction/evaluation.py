"""Posterior predictive results, at the times and levels that users give."""

from collections.abc import Callable
from functools import wraps
from itertools import pairwise
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from skflexsurv._blocks import BLOCK_SIZE, blocks
from skflexsurv._prediction import arguments, integrals, interpolation
from skflexsurv._prediction.distribution import (
    ROUGH,
    TAIL,
    Accuracy,
    Logs,
    Predictive,
    Request,
)
from skflexsurv._prediction.rows import MeanRows
from skflexsurv._threads import serial_blas
from skflexsurv._typing import FloatArray, IntArray

_P = ParamSpec("_P")
_R = TypeVar("_R")
# From some rows' distributions and points that they share, (layers, rows, points).
Curve = Callable[[Predictive, FloatArray], FloatArray]

LOG_RANGE = -700.0, 700.0  # log times that stay positive and finite
_SOLVED_TOGETHER = 16_384
_TIME_TOLERANCE = 2e-3  # of the last step of a search, which leaves a far smaller error
_CENTRAL_LEVELS = 0.005, 0.995  # those that `Accuracy.QUANTILE` covers


def numerical(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """Run a public method on one BLAS thread, with overflow and the like silenced."""

    @wraps(method)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        with serial_blas(), np.errstate(all="ignore"):
            np.setbufsize(1024)  # or a tile's short rows are copied; errstate undoes it
            return method(*args, **kwargs)

    return run


def to_time(u: FloatArray) -> FloatArray:
    """Exponentiate in place, so that finite log times stay positive and finite."""
    return np.exp(np.clip(u, *LOG_RANGE, out=u, where=np.isfinite(u)), out=u)


def for_each_row(distribution: Predictive, points: FloatArray) -> FloatArray:
    """Give every row the same points, as (rows, points, 1)."""
    return np.broadcast_to(points[:, None], (len(distribution), len(points), 1))


def over_times(
    distribution: Predictive,
    curve: Curve,
    times: ArrayLike,
    rate: bool,
    n_layers: int = 1,
) -> FloatArray:
    """Return a cumulative hazard or a rate in time, as (layers, rows, *times.shape).

    ``curve`` gives its logarithm at log times. A rate at zero or infinity is the value
    at the nearest time that can be represented.
    """
    grid = arguments.read_times(times)
    arguments.check_size(n_layers, len(distribution), grid.size)
    u = np.log(grid.ravel())
    u, position = np.unique(u.clip(*LOG_RANGE) if rate else u, return_inverse=True)
    result = np.empty((n_layers, len(distribution), len(u)))
    test, spread = interpolation.rough_cumulative_hazard, distribution.spread
    if rate:  # a derivative is rougher
        test, spread = interpolation.rough_rate, spread / 2

    def at(rows: IntArray, points: FloatArray) -> FloatArray:
        return curve(distribution[rows], points)

    # Where each value takes every draw, it pays to compute few that are not needed.
    n_batches = 1 if distribution.n_draws == 1 else 32
    # The ends are far from the rest, and would spoil their interpolation.
    first, last = (u <= LOG_RANGE[0]).sum(), (u < LOG_RANGE[1]).sum()
    for start, stop in pairwise([0, first, last, len(u)]):
        if start < stop:
            out = result[..., start:stop]
            interpolation.interpolate(at, test, spread, u[start:stop], out, n_batches)
    if rate:
        result -= u
    else:
        falls = np.nonzero((result[..., 1:] < result[..., :-1]).any(axis=2))
        result[falls] = np.maximum.accumulate(result[falls], axis=-1)
    if not np.array_equal(position, np.arange(len(position))):
        result = result[..., position]
    return np.exp(result, out=result).reshape(*result.shape[:2], *grid.shape)


def _mean_curve(
    distribution: Predictive,
    times: ArrayLike,
    accuracy: Accuracy,
    logarithm: Callable[[Logs], FloatArray],
) -> FloatArray:
    rate, many = accuracy is Accuracy.HAZARD, np.size(times) > interpolation.MANY_POINTS

    def curve(rows: Predictive, u: FloatArray) -> FloatArray:
        return logarithm(rows.evaluate(for_each_row(rows, u), rate))[None, ..., 0]

    return over_times(distribution.mean(Request(accuracy, many)), curve, times, rate)[0]


def cumulative_hazard(distribution: Predictive, times: ArrayLike) -> FloatArray:
    """Return the cumulative hazard, of shape (rows, times)."""
    return _mean_curve(
        distribution, times, Accuracy.SURVIVAL, lambda logs: np.log(np.abs(logs[0]))
    )


def hazard(distribution: Predictive, times: ArrayLike) -> FloatArray:
    """Return the hazard, of shape (rows, times)."""
    return _mean_curve(distribution, times, Accuracy.HAZARD, lambda logs: logs[1])


def density(distribution: Predictive, times: ArrayLike) -> FloatArray:
    """Return the density, of shape (rows, times)."""
    return _mean_curve(
        distribution,
        times,
        Accuracy.HAZARD,
        lambda logs: np.fmax(logs[0] + logs[1], -np.inf),
    )


def quantile(distribution: Predictive, q: ArrayLike) -> FloatArray:
    """Return quantiles of the modelled response, of shape (rows, levels)."""
    given = arguments.read_quantiles(q)
    arguments.check_size(len(distribution), given.size)
    levels, position = np.unique(given, return_inverse=True)
    result = np.where(levels > 0, np.inf, -np.inf)[:, None].repeat(len(distribution), 1)
    for rows in blocks(len(distribution), 1, _SOLVED_TOGETHER):
        median = _solve(distribution[rows], 0.5)
        for k in np.flatnonzero((levels > 0) & (levels < 1)):
            found = (
                median if levels[k] == 0.5 else _solve(distribution[rows], levels[k])
            )
            # The median may come from fewer draws; it must still lie in order.
            beside = np.maximum if levels[k] > 0.5 else np.minimum
            result[k, rows] = beside(found, median)
    for lower, higher in pairwise(result):
        np.maximum(lower, higher, out=higher)
    return result.T.take(position.reshape(given.shape), axis=1)


def rough_quantile(
    distribution: Predictive, level: float
) -> tuple[FloatArray, FloatArray]:
    """Return a quantile from the fewest draws, as `Predictive.invert` does."""
    q = np.full((len(distribution), 1, 1), level)
    return distribution.mean(ROUGH).invert(q, _TIME_TOLERANCE)


def _solve(distribution: Predictive, level: float) -> FloatArray:
    central = _CENTRAL_LEVELS[0] <= level <= _CENTRAL_LEVELS[1]
    accuracy = Accuracy.QUANTILE if central else Accuracy.TAIL
    mean = distribution.mean(Request(Accuracy.MEDIAN if level == 0.5 else accuracy))
    found, slope = rough_quantile(distribution, level)
    rows = np.arange(len(mean))
    if isinstance(mean, MeanRows):  # for many, the fewest draws were enough
        rows = rows[mean.sizes > mean.posterior.fewest]
    q = np.full((len(rows), 1, 1), level)
    found[rows] = mean[rows].invert(q, _TIME_TOLERANCE, found[rows], slope[rows])[0]
    return found[:, 0, 0]


def restricted_mean(distribution: Predictive, horizon: FloatArray) -> FloatArray:
    """Return the mean of the time capped at a horizon for each row."""
    shared = horizon.strides == (0,)  # one time was given for all
    mean = distribution.mean(Request(Accuracy.SURVIVAL, tabulate=shared))
    result = integrals.area(mean, 0, horizon)[:, 0]
    # Far past the bulk, the area hangs on small probabilities.
    far = np.flatnonzero(result < horizon / 20)
    tail = distribution[far].mean(TAIL)
    result[far] = integrals.area(tail, 0, horizon[far])[:, 0]
    return np.minimum(result, horizon)


def incidence(distribution: Predictive, times: FloatArray, cause: Any) -> FloatArray:
    """Return a cause's cumulative incidence, of shape (rows, times)."""
    result, u = cumulative_hazard(distribution, times)[..., None], np.log(times)
    layers = [0, 1 + distribution.causes.index(cause)]
    for rows in blocks(len(result), 128 + len(u), 4 * BLOCK_SIZE):
        mean = distribution[rows].mean(Request(Accuracy.SURVIVAL, tabulate=True))
        grid, known = integrals.incidence_grid(mean, u)
        result[rows] = integrals.incidence(grid, known[layers], u, result[rows])
    return result[..., 0]
