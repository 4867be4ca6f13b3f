"""Laws evaluated at the times and levels that users give, ends included."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from skflexsurv._blocks import blocks
from skflexsurv._prediction import arguments
from skflexsurv._prediction.interpolation import RowFunction, along_grid
from skflexsurv._prediction.law import Law
from skflexsurv._threads import serial_blas
from skflexsurv._typing import FloatArray, IntArray

_P = ParamSpec("_P")
_R = TypeVar("_R")

_KNOT_STEP = 0.12  # as a share of a typical curve's interquartile range in log time
_LOG_RANGE = -700.0, 709.0  # log times that stay positive and finite


def numerical(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """Run a public method on one BLAS thread, with overflow and the like silenced."""
    return serial_blas()(np.errstate(all="ignore")(method))


def to_time(u: FloatArray) -> FloatArray:
    """Exponentiate in place, so that finite log times stay positive and finite."""
    return np.exp(np.clip(u, *_LOG_RANGE, out=u, where=np.isfinite(u)), out=u)


def _over_points(
    points: FloatArray,
    end: float,
    shape: tuple[int, ...],
    fill: Callable[[FloatArray, FloatArray], None],
) -> FloatArray:
    """Evaluate a function that runs from -inf at zero to inf at ``end``.

    ``fill(points, out)`` gets the distinct points in between, in order. The result
    has ``shape`` followed by the shape of ``points``.
    """
    arguments.check_size(*shape, points.size)
    distinct, position = np.unique(points.ravel(), return_inverse=True)
    result = np.empty((*shape, len(distinct)))
    first, last = int((distinct == 0).sum()), int((distinct < end).sum())
    result[..., :first], result[..., last:] = -np.inf, np.inf
    if first < last:
        fill(distinct[first:last], result[..., first:last])
    if not np.array_equal(distinct, points.ravel()):
        result = result[..., position]
    return result.reshape(*shape, *points.shape)


def _hazard_over_times(
    law: Law,
    times: ArrayLike,
    shape: tuple[int, ...],
    at_points: RowFunction,
    at_knots: RowFunction,
) -> FloatArray:
    step = _KNOT_STEP * law.posterior.spread
    result = _over_points(
        arguments.read_times(times),
        np.inf,
        shape,
        lambda inner, out: along_grid(at_points, at_knots, np.log(inner), step, out),
    )
    return np.exp(result, out=result)


def cumulative_hazard(law: Law, times: ArrayLike) -> FloatArray:
    """Return the cumulative hazard, of shape (rows, times)."""
    return _hazard_over_times(
        law,
        times,
        (len(law),),
        lambda rows, u: law[rows].log_h(u),
        lambda rows, knots: law[rows].shared_log_h(knots),
    )


def band(law: Law, times: ArrayLike, level: float) -> FloatArray:
    """Return credible limits of the cumulative hazard, of shape (2, rows, times)."""
    level = arguments.read_level(level)

    def limits(rows: IntArray, u: FloatArray) -> FloatArray:
        return law[rows].band(np.broadcast_to(u, (len(rows), u.shape[-1])), level)

    return _hazard_over_times(law, times, (2, len(law)), limits, limits)


def _rate_over_times(
    law: Law,
    times: ArrayLike,
    shape: tuple[int, ...],
    log_rate: Callable[[Law, FloatArray], FloatArray],
) -> FloatArray:
    """Turn a rate in log time into one in time; the ends get the nearest value."""
    grid = arguments.read_times(times)
    arguments.check_size(*shape, grid.size)
    u = np.log(grid.ravel()).clip(*_LOG_RANGE)
    result = np.empty((*shape, len(u)))
    for rows in blocks(len(law), len(u), 1_048_576):
        result[..., rows, :] = np.exp(log_rate(law[rows], u) - u)
    return result.reshape(*shape, *grid.shape)


def hazard(law: Law, times: ArrayLike) -> FloatArray:
    """Return the hazard, of shape (rows, times)."""
    return _rate_over_times(
        law, times, (len(law),), lambda some, u: some.log_hazard(u)[0]
    )


def density(law: Law, times: ArrayLike) -> FloatArray:
    """Return the density, of shape (rows, times)."""

    def log_density(some: Law, u: FloatArray) -> FloatArray:
        return np.fmax(np.subtract(*some.log_hazard(u)), -np.inf)

    return _rate_over_times(law, times, (len(law),), log_density)


def hazard_band(law: Law, times: ArrayLike, level: float) -> FloatArray:
    """Return credible limits of the hazard, of shape (2, rows, times)."""
    level = arguments.read_level(level)

    def limits(some: Law, u: FloatArray) -> FloatArray:
        return some.log_hazard_band(np.broadcast_to(u, (len(some), len(u))), level)

    return _rate_over_times(law, times, (2, len(law)), limits)


def quantile(law: Law, q: ArrayLike) -> FloatArray:
    """Return quantiles of the modelled response, of shape (rows, levels)."""

    def fill(levels: FloatArray, out: FloatArray) -> None:
        out[:] = law.quantile(levels)

    return _over_points(arguments.read_quantiles(q), 1, (len(law),), fill)


def quantile_band(law: Law, q: ArrayLike, level: float) -> FloatArray:
    """Return credible limits of those quantiles, of shape (2, rows, levels)."""
    level = arguments.read_level(level)

    def fill(levels: FloatArray, out: FloatArray) -> None:
        for column, one in enumerate(levels):
            out[..., column] = law.quantile_band(one, level)

    return _over_points(arguments.read_quantiles(q), 1, (2, len(law)), fill)


def sample(law: Law, size: int, random_state: Any) -> FloatArray:
    """Return random values of the modelled response, of shape (rows, size)."""
    if not isinstance(size, int | np.integer) or size < 0:
        raise ValueError(f"size must be a whole number, zero or more; got {size!r}.")
    arguments.check_size(len(law), int(size))
    rng = np.random.default_rng(random_state)
    result = np.empty(len(law) * int(size))
    for block in blocks(len(result), 8 + len(law.posterior.centre), 524_288):
        result[block] = law[np.arange(*block.indices(len(result))) // size].sample(rng)
    return result.reshape(len(law), size)
