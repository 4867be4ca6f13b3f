"""Evaluation of curves at many times from their values at evenly spaced knots."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from skflexsurv._blocks import BLOCK_SIZE, blocks
from skflexsurv._typing import BoolArray, FloatArray, IntArray

MANY_POINTS = 16  # fewer are never interpolated
_FIRST_STEP = 0.3  # as a share of the spread; enough for a smooth, symmetric error
# A cubic's error is 3/128 of the fourth difference on a smooth curve, a tenth of it
# across a sharp bend, and 3/8 at a corner. So tolerances are a quarter of the promise.
_ERROR_PER_DIFFERENCE = 0.1
_FROM_VALUES = np.linalg.inv(np.vander(np.arange(4)))  # to a cubic's coefficients
_LARGEST_LOG = 750.0  # replaces an infinite logarithm, and has the same exponential
_SURVIVAL_TOLERANCE = 5e-4
_RELATIVE_TOLERANCE = 0.02  # in the cumulative hazard, which matters in the tails
_HAZARD_TOLERANCE = 0.002  # relative
_BAND_TOLERANCE = 0.01  # of a band's width: about the Monte Carlo error of its edges

# From logarithms at the knots, as (1 or 2, rows, knots), whether the error is too large
# near each knot that has a fourth difference. Two layers are the edges of a band.
Test = Callable[[FloatArray], BoolArray]


def _error(known: FloatArray) -> FloatArray:
    error = _ERROR_PER_DIFFERENCE * np.abs(np.diff(known, 4))
    # An end has one difference, which weighs it little and can vanish by chance.
    error[..., [0, -1]] = 1.5 * np.maximum(error[..., [0, -1]], error[..., [1, -2]])
    return error


def _near(reduce: np.ufunc, values: FloatArray) -> FloatArray:
    """Reduce the three knots in the middle of each fourth difference."""
    return reduce(reduce(values[..., 1:-3], values[..., 2:-2]), values[..., 3:-1])


def _least_extreme(values: FloatArray) -> FloatArray:
    return np.clip(0, _near(np.minimum, values), _near(np.maximum, values))


def _slack(edges: FloatArray) -> FloatArray:
    return _BAND_TOLERANCE * _near(np.minimum, np.abs(edges[1] - edges[0]))


def rough_cumulative_hazard(known: FloatArray) -> BoolArray:
    """Test a log cumulative hazard."""
    steepest = _least_extreme(known)
    relative = _RELATIVE_TOLERANCE * np.maximum(np.abs(steepest) - 9, 1)
    absolute: FloatArray | float = _SURVIVAL_TOLERANCE
    if len(known) == 2:
        absolute = np.maximum(absolute, _slack(np.exp(-np.exp(known))))
        relative = np.maximum(relative, 3 * _slack(known))
    # An error in log H moves survival by H S times as much.
    absolute = absolute * np.exp(np.exp(steepest) - steepest)
    return _error(known) > np.minimum(absolute, relative)


def rough_rate(known: FloatArray) -> BoolArray:
    """Test a log hazard or density, less strictly far into a tail."""
    error = _error(known)
    error[..., [0, -1]] *= 2  # a rate can turn sharply
    in_tail = _RELATIVE_TOLERANCE * (np.abs(_least_extreme(known)) - 7)
    slack = _slack(known) if len(known) == 2 else 0
    return error > np.maximum(in_tail.clip(_HAZARD_TOLERANCE), slack)


def _cubic(known: FloatArray, position: FloatArray) -> FloatArray:
    """Interpolate between values at 0, 1, 2, ..., by the nearest four."""
    first = (position.astype(int) - 1).clip(0, known.shape[2] - 4)
    weights = np.vander(position - first, 4) @ _FROM_VALUES
    columns = (first[:, None] + np.arange(4)).ravel()
    entries = weights.ravel(), columns, np.arange(0, weights.size + 1, 4)
    matrix = csr_array(entries, (len(position), known.shape[2]))
    values = matrix @ known.reshape(-1, known.shape[2]).T
    return values.T.reshape(*known.shape[:2], len(position))


def interpolate(
    function: Callable[[IntArray, FloatArray], FloatArray],
    is_rough: Test,
    spread: float,
    u: FloatArray,
    out: FloatArray,
    n_batches: int,
) -> None:
    """Fill ``out``, of shape (layers, rows, points), with logarithms at sorted ``u``.

    ``function(rows, points)`` computes them. A row's intervals are halved while any has
    too large an estimated error, but new values are computed only inside those, for
    ``n_batches`` of rows in turn.
    """
    n_rows, span = out.shape[1], u[-1] - u[0]
    n_knots = max(np.ceil(span / (_FIRST_STEP * spread)) + 1, 6)
    # Refining will add to the knots.
    worthwhile = 0 < span < np.inf and max(1.6 * n_knots, MANY_POINTS) < len(u)
    for block in blocks(n_rows, len(u), BLOCK_SIZE):
        rows = np.arange(*block.indices(n_rows))
        if not worthwhile:
            out[:, block] = function(rows, u)
            continue
        known = function(rows, np.linspace(u[0], u[-1], int(n_knots)))
        while len(rows):
            known, n_steps = known.clip(-_LARGEST_LOG, _LARGEST_LOG), known.shape[2] - 1
            rough = np.pad(is_rough(known).any(axis=0), [(0, 0), (2, 2)], "edge")
            rough = rough[:, :-1] | rough[:, 1:]  # by interval
            position, good = (u - u[0]) / span * n_steps, ~rough.any(axis=1)
            out[:, rows[good]] = _cubic(known[:, good], position)
            rows, known, rough = rows[~good], known[:, ~good], rough[~good]
            last = 2 * n_steps >= len(u)
            position = position if last else np.arange(n_steps) + 0.5
            values = _cubic(known, position)
            rough = rough[:, position.astype(int).clip(0, n_steps - 1)]
            # A batch holds rows that are rough in much the same place.
            order = np.argsort(rough @ position / rough.sum(axis=1).clip(1))
            for some in np.array_split(order, n_batches):
                if len(wanted := np.flatnonzero(rough[some].any(axis=0))):
                    points = u[0] + span / n_steps * position[wanted]
                    exact = function(rows[some], points)
                    part = np.s_[:, some[:, None], wanted]
                    values[part] = np.where(rough[part[1:]], exact, values[part])
            if last:
                out[:, rows] = values
                break
            known = np.insert(known, np.arange(1, n_steps + 1), values, axis=2)
