"""Checks of a coreset against all the draws, at made-up rows.

A check is set up once, and returns a function that gives a coreset's largest error as a
multiple of its tolerance.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.constants import golden

from skflexsurv._model.draws import Draws
from skflexsurv._prediction.distribution import Accuracy
from skflexsurv._prediction.kernels import mean_over_draws
from skflexsurv._typing import FloatArray

# Half of what is promised: other rows can be worse than those checked.
_SURVIVAL_TOLERANCE = 0.001
_TIME_TOLERANCE = 0.004
_HAZARD_TOLERANCE = 0.007

N_ROWS = 16
EARLY = 0.6  # a cumulative hazard; life after it needs `Accuracy.TAIL`
_LATE = -np.log(0.005)  # life is checked from, and over, cumulative hazards up to this


def directions(slopes: FloatArray, axes: FloatArray, draws: Draws) -> FloatArray:
    """Return `N_ROWS` moves of a row, along which coresets are likely to fail.

    ``slopes`` are centred coefficients, and ``axes`` whiten them. The first moves are
    chosen, in both senses; the rest are random.
    """
    # Columns whose coefficients are far from normal, as a rare category's is.
    z = slopes / slopes.std(axis=1, keepdims=True)
    square = z * z
    oddness = np.abs(np.vecdot(square, z)) + np.abs(np.vecdot(square, square - 3)) / 2
    odd = np.argsort(-oddness)[:3, None] == np.arange(len(z))
    # The combinations that move most with the scale and the first shape parameter.
    errors = np.vstack([np.log(draws.scale), draws.shapes[:1].argsort().argsort()])
    errors = np.tile(errors[np.ptp(errors, axis=1) > 0], z.shape[1] // len(draws))
    noise = np.random.default_rng(0).normal(size=(N_ROWS, axes.shape[1]))
    white = np.vstack([errors @ slopes.T @ axes, noise])
    moves = np.vstack([odd[odd @ np.isfinite(oddness)], white @ axes.T])
    return moves[: N_ROWS // 2].repeat(2, axis=0) * np.resize([1, -1], (N_ROWS, 1))


def _evaluate(draws: Draws, X: FloatArray, u: FloatArray, hazard: bool) -> FloatArray:
    return np.array(mean_over_draws(draws, X, u[..., None], hazard))[..., 0]


Excess = Callable[[Draws, FloatArray], float]


def _survival(draws: Draws, X: FloatArray, u: FloatArray, unit: float) -> Excess:
    """Check survival probabilities and the median, which is the middle point."""
    exact, middle = np.exp(_evaluate(draws, X, u, False)[0]), u.shape[1] // 2
    around = np.s_[:, middle - 1 : middle + 2 : 2]
    density = -np.diff(exact[around]) / np.diff(u[around]) * unit
    allowed = np.full(u.shape, _SURVIVAL_TOLERANCE)
    if "cure" not in draws.ancillary:  # whose medians come from all the draws
        allowed[:, middle] = np.minimum(_TIME_TOLERANCE * density[:, 0], allowed[:, 0])
    return lambda coreset, X: np.max(
        np.abs(np.exp(_evaluate(coreset, X, u, False)[0]) - exact) / allowed
    )


def _hazard(draws: Draws, X: FloatArray, u: FloatArray, unit: float) -> Excess:
    """Check the hazard and the density."""
    exact = _evaluate(draws, X, u, True)

    def excess(coreset: Draws, X: FloatArray) -> float:
        survival, hazard = _evaluate(coreset, X, u, True) - exact
        return np.abs([hazard, hazard + survival]).max() / _HAZARD_TOLERANCE

    return excess


def _remaining_life(
    latest: float, draws: Draws, X: FloatArray, u: FloatArray, unit: float
) -> Excess:
    """Check curves and quantiles of life from zero, and from each point to later ones.

    Starts count up to the cumulative hazard ``latest``.
    """
    # A close neighbour of each point tests short stretches, and gives the hazard.
    step = 0.02 * np.diff(u)[:, 2:4].sum(axis=1, keepdims=True)  # of the quartile range
    u = np.hstack([u, u + step])
    cumulative = -_evaluate(draws, X, u, False)[0]
    before, after = np.hsplit(cumulative, 2)
    hazard = np.tile((after - before) / step, 2)[:, None, :]

    def between(values: FloatArray, at_zero: float) -> FloatArray:
        starts = np.pad(values, ((0, 0), (1, 0)), constant_values=at_zero)
        return values[:, None, :] - starts[:, :, None]

    stretch, spent = between(u / unit, -np.inf), between(cumulative, 0)
    start = cumulative[:, None, :] - spent
    promised = (stretch > 0) & (start < latest) & (spent < _LATE)
    # An error e in the hazard spent moves survival by e S, and the log of the time
    # remaining by e / (hazard · the share of the whole time that it is).
    allowed = np.minimum(
        _SURVIVAL_TOLERANCE * np.exp(spent),
        _TIME_TOLERANCE * hazard * unit * -np.expm1(-stretch),
    )

    def excess(coreset: Draws, X: FloatArray) -> float:
        error = between(_evaluate(coreset, X, u, False)[0] + cumulative, 0)
        return np.abs(error / allowed)[promised].max() if promised.any() else np.inf

    return excess


def _staggered(*levels: float) -> FloatArray:
    """Give each row its own level in every gap, so that together they miss no kink."""
    index = np.arange(len(levels))
    shift = (np.arange(N_ROWS)[:, None] * golden + 0.5) % 1
    return np.interp(index[:-1] + shift, index, levels)


class Check(NamedTuple):
    """How to choose a coreset for one `Accuracy`."""

    prepare: Callable[[Draws, FloatArray, FloatArray, float], Excess]
    levels: FloatArray  # of the quantiles at which to compare
    reach: float  # the distance, over the spread, beyond which hardly a coreset passes
    sizes: tuple[int, ...] = (16, 64, 128, 256, 1024, 4096)


CHECKS = {
    Accuracy.SURVIVAL: Check(
        _survival,
        _staggered(0.02, 0.1, 0.25, 0.42, 0.58, 0.75, 0.9, 0.98),
        0.8,
        (16, 64, 128, 256, 320, 640, 1024, 4096),
    ),
    Accuracy.HAZARD: Check(
        _hazard,
        _staggered(0.005, 0.005, 0.05, 0.2, 0.4, 0.6, 0.8, 0.92, 0.975, 0.993, 0.993),
        0.22,
        (16, 64, 128, 640, 1280, 4096),
    ),
    Accuracy.QUANTILE: Check(
        partial(_remaining_life, 1.5 * EARLY),
        np.array([0.005, 0.05, 0.25, 0.5, 0.75, 0.9, 0.98, 0.997]),
        0.22,
    ),
    Accuracy.TAIL: Check(
        partial(_remaining_life, _LATE),
        np.array([0.005, 0.05, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999, 0.9999]),
        0.15,
    ),
}
