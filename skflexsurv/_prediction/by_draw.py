"""Results that need each draw's own curve: limits, samples and counts."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skflexsurv._blocks import BLOCK_SIZE, blocks
from skflexsurv._prediction import arguments, evaluation, integrals
from skflexsurv._prediction.distribution import (
    Accuracy,
    Predictive,
    Request,
)
from skflexsurv._prediction.evaluation import LOG_RANGE, for_each_row, to_time
from skflexsurv._typing import FloatArray

# From distributions, 1-D times or levels and a cause, values (rows, points, draws).
Quantity = Callable[[Predictive, FloatArray, Any], FloatArray]


def _cumulative_hazard(
    distribution: Predictive, times: FloatArray, cause: None
) -> FloatArray:
    return np.abs(distribution.log_survival(for_each_row(distribution, np.log(times))))


def _hazard(
    distribution: Predictive, times: FloatArray, cause: int | None
) -> FloatArray:
    u = for_each_row(distribution, np.log(times).clip(*LOG_RANGE))
    layer = 1 if cause is None else 2 + distribution.causes.index(cause)
    return np.exp(distribution.evaluate(u, True)[layer] - u)


def _quantile(distribution: Predictive, q: FloatArray, cause: None) -> FloatArray:
    inner = np.where((q > 0) & (q < 1), q, 0.5)
    result = to_time(distribution.quantile(for_each_row(distribution, inner)))
    result[:, q == 0], result[:, q == 1] = 0, np.inf
    return result


def _restricted_mean(
    distribution: Predictive, times: FloatArray, cause: None
) -> FloatArray:
    edges, position = np.unique(np.append(0, times), return_inverse=True)
    n_rows, starts = len(distribution), np.append(0, edges[:-1])
    repeated = distribution[np.arange(n_rows).repeat(len(edges))]
    pieces = integrals.area(repeated, np.tile(starts, n_rows), np.tile(edges, n_rows))
    return pieces.reshape(n_rows, len(edges), -1).cumsum(axis=1)[:, position[1:]]


def _incidence(distribution: Predictive, times: FloatArray, cause: int) -> FloatArray:
    cumulative = _cumulative_hazard(distribution, times, None)
    u = np.log(times)
    mean = distribution.mean(Request(Accuracy.SURVIVAL, tabulate=True))
    grid = integrals.incidence_grid(mean, u)[0]
    for rows in blocks(len(distribution), len(grid) * distribution.n_draws, BLOCK_SIZE):
        known = integrals.shares(distribution[rows], grid)
        cumulative[rows] = integrals.incidence(
            grid, known[[0, 1 + distribution.causes.index(cause)]], u, cumulative[rows]
        )
    return cumulative


QUANTITIES: dict[str, Quantity] = {
    "survival": lambda *args: np.exp(-_cumulative_hazard(*args)),
    "cumulative_hazard": _cumulative_hazard,
    "hazard": _hazard,
    "restricted_mean": _restricted_mean,
    "quantile": _quantile,
    "incidence": _incidence,
}


def read_points(
    distribution: Predictive, quantity: str, at: ArrayLike, cause: int | None
) -> FloatArray:
    """Check a request for one of the `QUANTITIES`, and return its times or levels."""
    if quantity not in QUANTITIES:
        raise ValueError(
            f"quantity must be one of {list(QUANTITIES)}; got {quantity!r}."
        )
    if quantity == "incidence" or cause is not None:
        arguments.check_cause(distribution.causes, cause)
        if quantity not in ("incidence", "hazard"):
            raise ValueError(
                f"cause= goes with 'incidence' or 'hazard', not {quantity!r}."
            )
    if quantity == "quantile":
        return arguments.read_quantiles(at)
    return arguments.read_times(at, finite=quantity == "restricted_mean")


def tiles(n_rows: int, n_points: int, n_draws: int) -> Iterator[tuple[slice, slice]]:
    """Cut rows × points into pieces that, with every draw, are of a size to hold."""
    for points in blocks(n_points, n_draws, BLOCK_SIZE):
        width = len(range(n_points)[points]) * n_draws
        for rows in blocks(n_rows, width, BLOCK_SIZE // 4):  # near the cache's size
            yield rows, points


def percentiles(values: FloatArray, levels: Sequence[float]) -> FloatArray:
    """Return `numpy.quantile` of the last axis, which is reordered and may hold inf."""
    result, last = [], values.shape[-1] - 1
    for level in levels:
        # Selecting one place at a time is vectorised; NumPy's several at once is not.
        place, fraction = divmod(level * last, 1)
        values.partition(int(place))
        below = values[..., int(place)].copy()
        above = values[..., min(int(place) + 1, last) :].min(axis=-1)
        between = np.isfinite(below) & (fraction > 0)
        result.append(np.where(between, below + fraction * (above - below), below))
    return np.array(result)


def tails(level: float, side: str = "both") -> list[float]:
    """Return the posterior probabilities below two credible limits."""
    outside = 1 - arguments.read_level(level)
    if side not in ("both", "lower", "upper"):
        raise ValueError(f"side must be 'both', 'lower' or 'upper'; got {side!r}.")
    tail = outside / 2 if side == "both" else outside
    return [tail, 1 - tail]


def central_limits(values: np.ndarray, level: float) -> FloatArray:
    """Return the equal-tailed limits of the last axis, along a new first one."""
    return percentiles(values, tails(level))


def band(
    distribution: Predictive, times: ArrayLike, level: float, hazard: bool
) -> FloatArray:
    """Return limits of the hazard or cumulative hazard, of shape (2, rows, times)."""
    level = arguments.read_level(level)

    def curve(some: Predictive, u: FloatArray) -> FloatArray:
        limits = np.empty((2, len(some), len(u)))
        for rows, points in tiles(len(some), len(u), some.n_draws):
            logs = some[rows].evaluate(for_each_row(some[rows], u[points]), hazard)
            values = logs[hazard].astype(np.float32)  # twice as quick to select from
            limits[:, rows, points] = central_limits(values, level)
        return limits if hazard else np.log(np.abs(limits[::-1]))

    return evaluation.over_times(distribution, curve, times, hazard, n_layers=2)


def limits(
    distribution: Predictive,
    quantity: str,
    at: FloatArray,
    cause: int | None,
    levels: Sequence[float],
) -> FloatArray:
    """Return percentiles of a quantity, of shape (levels, rows, *at.shape)."""
    arguments.check_size(len(levels), len(distribution), at.size)
    result = np.empty((len(levels), len(distribution), at.size))
    for rows, points in tiles(len(distribution), at.size, distribution.n_draws):
        values = QUANTITIES[quantity](distribution[rows], at.ravel()[points], cause)
        result[:, rows, points] = percentiles(values, levels)
    return result.reshape(*result.shape[:2], *at.shape)


def restricted_mean_limits(
    distribution: Predictive, horizon: FloatArray, level: float
) -> FloatArray:
    """Return limits at a horizon for each row, of shape (2, rows)."""
    result = np.empty((2, len(distribution)))
    for rows in blocks(len(distribution), 8 * distribution.n_draws, BLOCK_SIZE):
        means = integrals.area(distribution[rows], 0, horizon[rows])
        result[:, rows] = central_limits(means, level)
    return np.minimum(result, horizon)


def sample(distribution: Predictive, size: int, random_state: Any) -> FloatArray:
    """Return random values of the response, as (rows, size); a column shares a draw."""
    if not isinstance(size, int | np.integer) or size < 0:
        raise ValueError(f"size must be a whole number, zero or more; got {size!r}.")
    arguments.check_size(len(distribution), int(size))
    rng = np.random.default_rng(random_state)
    result = np.empty((len(distribution), size))
    for columns in blocks(size, 1):
        count = len(range(size)[columns])
        chosen = distribution.select(rng.integers(distribution.n_draws, size=count))
        for rows in blocks(len(distribution), count, BLOCK_SIZE // 8):
            q = rng.uniform(np.finfo(float).tiny, 1, (len(result[rows]), 1, count))
            result[rows, columns] = chosen[rows].quantile(q)[:, 0]
    return result


def event_count(
    distribution: Predictive,
    horizon: FloatArray,
    units: FloatArray,
    cause: int | None,
    random_state: Any,
) -> FloatArray:
    """Return counts of events, of shape (*horizon.shape, draws); one path a draw."""
    rng = np.random.default_rng(random_state)
    times, position = np.unique(horizon, return_inverse=True)
    arguments.check_size(horizon.size, distribution.n_draws)
    counts = np.zeros((len(times), distribution.n_draws), int)
    for rows in blocks(len(distribution), counts.size, BLOCK_SIZE):
        if cause is None:
            chance = -np.expm1(-_cumulative_hazard(distribution[rows], times, None))
        else:
            chance = _incidence(distribution[rows], times, cause)
        left, before = units[rows, None].astype(int), 0.0
        for column, by_now in enumerate(chance.swapaxes(0, 1)):
            next_chance = np.nan_to_num((by_now - before) / (1 - before)).clip(0, 1)
            events = rng.binomial(left, next_chance)
            counts[column] += events.sum(axis=0)
            left, before = left - events, by_now
    return counts.cumsum(axis=0)[position.reshape(horizon.shape)]
