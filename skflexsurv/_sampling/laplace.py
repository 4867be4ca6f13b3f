"""A normal approximation to the posterior, from which both samplers start."""

import numpy as np
from scipy.optimize import minimize

from skflexsurv._sampling.target import Normal, Objective, Target
from skflexsurv._typing import FloatArray

_MOST_ROUNDS = 6
_SCAN = np.linspace(-8, 8, 41)  # asinh of the distance, in sds


def approximate(posterior: Target) -> Normal:
    """Fit a normal where the posterior's mass is, which its mode need not be.

    The posterior is restarted there if its unit proves far off.
    """
    objective = posterior.search_objective
    point, factor, rounds = posterior.start, np.diag(posterior.start_sd), 0
    while rounds < _MOST_ROUNDS:
        point = _climb(objective, point, factor)
        if posterior.rescale(point):
            point, factor, rounds = posterior.start, np.diag(posterior.start_sd), 0
            continue
        factor, settled = _reshape(posterior, objective, point, factor)
        rounds += 1
        if settled:
            break
    rows = posterior.weak_directions(Normal(point, factor), 1.0)
    for _ in range(_MOST_ROUNDS if len(rows) else 0):
        point, factor, growth = slide(posterior, point, factor, rows)
        if growth < 3:
            break
        # The climb ended at the foot of a plateau, whose curvature is quite different.
        factor, _ = _reshape(posterior, objective, point, factor)
    return Normal(point, triangular(factor))


def triangular(root: FloatArray) -> FloatArray:
    """Return the Cholesky factor of ``root @ root.T``, or of a stack of them."""
    factor = np.linalg.qr(root.mT).R.mT
    return factor * np.sign(np.linalg.diagonal(factor))[..., None, :]


def _reshape(
    posterior: Target, objective: Objective, point: FloatArray, factor: FloatArray
) -> tuple[FloatArray, bool]:
    """Return the factor for the curvature here, and whether the search has settled."""
    matrix, slope = posterior.curvature(objective, Normal(point, factor))
    bends, axes = np.linalg.eigh(np.nan_to_num(factor.T @ matrix @ factor))
    bends = np.abs(bends).clip(1e-2, 1e4)
    root = factor @ (axes / np.sqrt(bends))
    near_top = np.linalg.norm(slope @ root) < 0.5 + 0.3 * np.sqrt(len(slope))
    unchanged = 0.04 < bends.min() <= bends.max() < 10
    return triangular(root), near_top and unchanged


def _climb(objective: Objective, start: FloatArray, factor: FloatArray) -> FloatArray:
    """Maximise roughly, in the coordinates that ``factor`` whitens."""
    heights: list[float] = []

    def descent(step: FloatArray) -> tuple[float, FloatArray]:
        value, gradient = objective((start + factor @ step)[:, None])
        heights.append(value[0])
        drop = heights[0] - value[0]
        # The line search backs off from a large value, but not from an infinite one.
        return (drop if drop < 1e10 else 1e10), -factor.T @ gradient[:, 0]

    result = minimize(
        descent,
        np.zeros(len(start)),
        jac=True,
        method="L-BFGS-B",
        options={"gtol": 0.1, "ftol": 1e-6, "maxfun": 60, "maxls": 10},
    )
    return start + factor @ result.x


def slide(
    posterior: Target, point: FloatArray, factor: FloatArray, rows: FloatArray
) -> tuple[FloatArray, FloatArray, float]:
    """Give a normal the posterior's mean and sd along each row's direction.

    Returns the new mean, a factor that is no longer triangular, and the most that an
    sd grew.
    """
    n_scalars = posterior.n_scalars
    axes = np.zeros((len(point), len(rows)))
    axes[n_scalars:] = np.linalg.qr((rows @ factor)[:, n_scalars:].T).Q
    directions, distance = factor @ axes, np.sinh(_SCAN)
    line = point[:, None, None] + directions[:, :, None] * distance
    height = posterior(line.reshape(len(point), -1)).reshape(len(rows), -1)
    weight = np.exp(height - height.max(axis=1, keepdims=True)) * np.cosh(_SCAN)
    weight /= weight.sum(axis=1, keepdims=True)
    mean = weight @ distance
    sd = np.sqrt((weight @ distance**2 - mean**2).clip(0.1))
    stretched = factor + (directions * (sd - 1)) @ axes.T
    return point + directions @ mean, stretched, float(sd.max())
