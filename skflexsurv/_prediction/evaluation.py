"""Laws evaluated at the times and levels that users give, ends included."""

from collections.abc import Callable
from functools import partial, wraps
from itertools import pairwise
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from skflexsurv._blocks import blocks
from skflexsurv._prediction import arguments, bands, interpolation
from skflexsurv._prediction.law import Law
from skflexsurv._prediction.posterior import Precision
from skflexsurv._prediction.rows import Rows
from skflexsurv._threads import serial_blas
from skflexsurv._typing import FloatArray

_P = ParamSpec("_P")
_R = TypeVar("_R")

_KNOT_STEP = 0.12  # as a share of a typical curve's interquartile range in log time
_LOG_RANGE = -700.0, 709.0  # log times that stay positive and finite


def numerical(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """Run a public method on one BLAS thread, with overflow and the like silenced."""

    @wraps(method)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        with serial_blas(), np.errstate(all="ignore"):
            np.setbufsize(256)  # or a tile's short rows are copied; errstate undoes it
            return method(*args, **kwargs)

    return run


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
    times: ArrayLike,
    shape: tuple[int, ...],
    fill: Callable[[FloatArray, FloatArray], None],
) -> FloatArray:
    """Return cumulative hazards, from ``fill(u, out)`` for their logarithms."""

    def rising(inner: FloatArray, out: FloatArray) -> None:
        fill(np.log(inner), out)
        np.maximum.accumulate(out, axis=-1, out=out)

    result = _over_points(arguments.read_times(times), np.inf, shape, rising)
    return np.exp(result, out=result)


def cumulative_hazard(law: Law, times: ArrayLike) -> FloatArray:
    """Return the cumulative hazard, of shape (rows, times)."""
    fill = partial(
        interpolation.along_grid,
        lambda rows, u: law[rows].log_h(u),
        lambda rows, knots: law[rows].shared_log_h(knots),
        interpolation.doubt_curve,
        _KNOT_STEP * law.posterior.spread,
    )
    return _hazard_over_times(times, (len(law),), fill)


def _band_filler(
    law: Law, quantity: bands.Quantity, level: float, doubt: interpolation.Doubt
) -> Callable[[FloatArray, FloatArray], None]:
    level = arguments.read_level(level)
    return partial(
        interpolation.along_grid,
        lambda rows, u: law[rows].band(u, quantity, level),
        lambda rows, knots: law[rows].shared_band(knots, quantity, level),
        doubt,
        _KNOT_STEP * law.posterior.spread,
    )


def band(law: Law, times: ArrayLike, level: float) -> FloatArray:
    """Return credible limits of the cumulative hazard, of shape (2, rows, times)."""
    quantity = bands.log_cumulative_hazard
    fill = _band_filler(law, quantity, level, interpolation.doubt_band)
    return _hazard_over_times(times, (2, len(law)), fill)


def _rate_over_times(
    times: ArrayLike,
    shape: tuple[int, ...],
    fill: Callable[[FloatArray, FloatArray], None],
) -> FloatArray:
    """Turn a rate in log time into one in time; the ends get the nearest value."""
    grid = arguments.read_times(times)

    def log_rate(inner: FloatArray, out: FloatArray) -> None:
        u = np.log(inner).clip(*_LOG_RANGE)
        # The ends are far from the rest, and would spoil their interpolation.
        first, last = (u == _LOG_RANGE[0]).sum(), (u < _LOG_RANGE[1]).sum()
        for start, stop in pairwise([0, first, last, len(u)]):
            if start < stop:
                fill(u[start:stop], out[..., start:stop])
        out -= u

    result = _over_points(grid.clip(1e-306, 1e308), np.inf, shape, log_rate)
    return np.exp(result, out=result)


def _mean_rate(law: Law, times: ArrayLike, per_survivor: bool) -> FloatArray:
    def fill(u: FloatArray, out: FloatArray) -> None:
        # The ends are slow, and promised nothing, unless zero starts a residual life.
        at_zero = u[0] == _LOG_RANGE[0] and isinstance(law, Rows)
        at_end = at_zero or u[0] == _LOG_RANGE[1]
        precision = Precision.BODY if at_end else Precision.HAZARD
        for rows in blocks(len(law), len(u), 1_048_576):
            log_rate, cumulative = law[rows].log_hazard(u, precision)
            out[rows] = (
                log_rate if per_survivor else np.fmax(log_rate - cumulative, -np.inf)
            )

    return _rate_over_times(times, (len(law),), fill)


def hazard(law: Law, times: ArrayLike) -> FloatArray:
    """Return the hazard, of shape (rows, times)."""
    return _mean_rate(law, times, per_survivor=True)


def density(law: Law, times: ArrayLike) -> FloatArray:
    """Return the density, of shape (rows, times)."""
    return _mean_rate(law, times, per_survivor=False)


def hazard_band(law: Law, times: ArrayLike, level: float) -> FloatArray:
    """Return credible limits of the hazard, of shape (2, rows, times)."""
    quantity = partial(bands.log_hazard, step=law.posterior.difference_step)
    fill = _band_filler(law, quantity, level, interpolation.doubt_hazard_band)
    return _rate_over_times(times, (2, len(law)), fill)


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
