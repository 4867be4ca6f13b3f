"""Credible limits: order statistics, over all the draws, of a curve's logarithm."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from skflexsurv._blocks import TILE_SIZE, blocks
from skflexsurv._model.draws import Draws
from skflexsurv._prediction.lattice import Lattice, Line
from skflexsurv._prediction.mixture import draw_blocks
from skflexsurv._typing import FloatArray

_GAP = 1 / 32  # as a share of the curves' spread
# A straight line between two cells is out by an eighth of the second difference, and
# by up to half of it at a kink.
_MAX_BEND = 0.006
_FAR_OUT = 6  # the bend allowed grows with the logarithm's size, up to this
_MAX_CELLS = 512  # between the rows that share a line
_BLOCK_SIZE = 1_048_576

LogSurvival = Callable[[FloatArray], FloatArray]
# The logarithm of what a band is for, from log survival and the points.
Quantity = Callable[[LogSurvival, FloatArray], FloatArray]


def log_cumulative_hazard(log_sf: LogSurvival, u: FloatArray) -> FloatArray:
    """Return ``log_h``."""
    values = log_sf(u)
    return np.log(np.abs(values, out=values), out=values)


def log_hazard(log_sf: LogSurvival, u: FloatArray, step: float) -> FloatArray:
    """Return the log hazard, by a difference over ``step`` each way."""
    values = log_sf(u - step)
    values -= log_sf(u + step)
    values *= 1 / (2 * step)
    np.fmin(values.clip(0, None, out=values), np.inf, out=values)  # NaN is inf - inf
    return np.log(values, out=values)


def central_limits(values: np.ndarray, level: float) -> FloatArray:
    """Return the central interval of the last axis, stacked along a new first one.

    The values are reordered.
    """
    last = values.shape[-1] - 1
    tail = min(round(last * (1 - level) / 2), last // 2)
    # Selecting one place at a time is vectorised; np.quantile's two at once is not.
    values.partition(tail)
    lower, rest = values[..., tail].copy(), values[..., tail:]
    rest.partition(-1 - tail)
    return np.stack([lower, rest[..., -1 - tail]])


def lattice_for(points: FloatArray, spread: float) -> Lattice:
    """Return the lattice for `shared_limits`, which must have a stride."""
    return Lattice(points, _GAP * spread)


def shared_limits(
    draws: Draws, X: FloatArray, lattice: Lattice, quantity: Quantity, level: float
) -> FloatArray:
    """Return limits of shape (2, rows, points)."""
    order = np.argsort(X @ draws.coef.mean(axis=1))  # neighbours share a short line
    limits = np.empty((2, len(X), len(lattice.points)))
    for rows in blocks(len(X), len(draws), _BLOCK_SIZE):
        position = draws.location(X[order[rows]]) / lattice.gap
        found = _by_draw(draws, position, lattice, quantity)
        limits[:, order[rows]] = np.hstack([central_limits(v, level) for v in found])
    return limits


def _by_draw(
    draws: Draws, position: FloatArray, lattice: Lattice, quantity: Quantity
) -> Iterator[np.ndarray]:
    """Yield a quantity for blocks of rows, as (rows, points, draws).

    A row's curve is interpolated between those of the two cells about its
    ``position``, or computed where it bends too sharply for that.
    """
    cell, span = np.floor(position), len(lattice.points)
    last = cell.max(axis=0)
    if len(cell) > 1 and not (last - cell).max() < _MAX_CELLS:
        for half in np.array_split(position, 2):
            yield from _by_draw(draws, half, lattice, quantity)
        return

    draws = replace(draws, coef=draws.coef[:0])  # quicker to select from
    back = (last - cell).astype(np.intp) + 1
    fraction = (position - cell).astype(np.float32)[..., None]
    line = _smooth_line(draws, last + 1, back.max(), lattice, quantity)
    for rows in blocks(len(back), len(draws) * span, _BLOCK_SIZE):
        found = np.empty((len(back[rows]), span, len(draws)), np.float32)
        for some in blocks(len(draws), len(found) * span, 2 * TILE_SIZE):
            start, curves = (line(back[rows, some] - step, some) for step in (0, 1))
            curves -= start
            curves *= fraction[rows, some]
            curves += start
            found[..., some] = curves.swapaxes(1, 2)
        missing = np.flatnonzero(np.isnan(found))
        for some in blocks(len(missing), 1):
            row, point, draw = np.unravel_index(missing[some], found.shape)
            error = lattice.points[point] - lattice.gap * position[rows][row, draw]
            found[row, point, draw] = _exact(draws[draw], error, quantity)
        yield found


def _smooth_line(
    draws: Draws, last: FloatArray, most_back: int, lattice: Lattice, quantity: Quantity
) -> Line:
    """Return the line of the cells ``last``, with NaN wherever it bends sharply."""
    points = lattice.along(most_back, margin=1)[:, None]
    values = np.empty((len(draws), len(points) - 2), np.float32)
    for some, part in draw_blocks(draws, len(points)):
        exact = _exact(part, points - lattice.gap * last[some], quantity)
        allowed = _MAX_BEND * np.abs(exact[1:-1]).clip(1, _FAR_OUT)
        smooth = np.abs(np.diff(exact, 2, axis=0)) < allowed
        values[some] = np.where(smooth, exact[1:-1], np.nan).T
    return Line(lattice, values)


def _exact(draws: Draws, error: FloatArray, quantity: Quantity) -> FloatArray:
    return quantity(lambda scaled: draws.errors.logsf(scaled / draws.scale), error)
