"""A normal approximation to the posterior, from which both samplers start."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from skflexsurv._inference.loose import loose_rows, slide
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._typing import FloatArray

Objective = Callable[[FloatArray], tuple[FloatArray, FloatArray]]

_MOST_ROUNDS = 6
_STEP = 1e-6
VAGUE = 0.2  # the sd of the log spread
_INFORMATION_PER_EVENT = 0.5  # about a location, at scale 1: the families have 1/3 to 1


class Normal(NamedTuple):
    """A normal distribution with covariance ``factor @ factor.T``."""

    mean: FloatArray
    factor: FloatArray  # lower triangular


def approximate(posterior: LogPosterior) -> Normal:
    """Fit a normal where the posterior's mass is, which its mode need not be.

    The posterior is restarted there if its unit proves far off.
    """
    objective = _with_volume(posterior)
    point, factor, rounds = posterior.start, _first_guess(posterior), 0
    while rounds < _MOST_ROUNDS:
        point = _climb(objective, point, factor)
        draw = posterior.draws(point[:, None])
        misfit = abs(np.log(draw.scale[0] / posterior.unit))
        if draw.scale[0] > posterior.least_scale and 3 < misfit < np.inf:
            posterior.restart(draw)
            point, factor, rounds = posterior.start, _first_guess(posterior), 0
            continue
        factor, settled = _reshape(posterior, objective, point, factor)
        rounds += 1
        if settled:
            break
    rows = loose_rows(posterior, point, factor, looseness=1.0)
    for _ in range(_MOST_ROUNDS if len(rows) else 0):
        point, factor, growth = slide(posterior, point, factor, rows)
        if growth < 3:
            break
        # The climb ended at the foot of a plateau, whose curvature is quite different.
        factor, _ = _reshape(posterior, objective, point, factor)
    return Normal(point, triangular(factor))


def has_vague_scale(posterior: LogPosterior, normal: Normal) -> bool:
    """Tell whether the data say so little of the scale that the prior must hold it."""
    problem, at = posterior.problem, posterior.n_shapes
    held = problem.location_prior is not None and problem.model.fixed_scale is None
    return held and bool(normal.factor[at, at] > VAGUE)


def may_have_a_twin(posterior: LogPosterior, normal: Normal) -> bool:
    """Tell whether the opposite skew could hold a second mode, beyond a valley at 0.

    Errors with two peaks do that. About a single mode, the density would fall four
    times as far to the opposite skew as to none.
    """
    if not posterior.has_skew:
        return False
    points = np.repeat(normal.mean[:, None], 3, axis=1)
    points[0] *= [1, 0, -1]
    here, symmetric, opposite = posterior(points)
    return bool(here - symmetric > 2 and here - opposite < 2 * (here - symmetric))


def _first_guess(posterior: LogPosterior) -> FloatArray:
    precision = np.full(posterior.dimension, 1 + posterior.n_events)
    precision[: posterior.n_shapes] = 1 + posterior.n_events / 10
    precision[posterior.n_lead :] += posterior.coef_precision
    return np.diag(precision**-0.5)


def triangular(root: FloatArray) -> FloatArray:
    """Return the Cholesky factor of ``root @ root.T``, or of a stack of them."""
    factor = np.linalg.qr(root.mT).R.mT
    return factor * np.sign(np.linalg.diagonal(factor))[..., None, :]


def _reshape(
    posterior: LogPosterior, objective: Objective, point: FloatArray, factor: FloatArray
) -> tuple[FloatArray, bool]:
    """Return the factor for the curvature here, and whether the search has settled."""
    matrix, slope = curvature(posterior, objective, point, factor)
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


def _with_volume(posterior: LogPosterior) -> Objective:
    """Add to the log posterior the log volume that the coefficients have room in.

    The joint mode favours narrow spikes, at skew ±1 or a small scale. With the volume
    the objective approximates the lead's marginal density.
    """
    n_lead = posterior.n_lead
    steps = _STEP * np.eye(n_lead, n_lead + 1, 1)[:, :, None]
    information = _INFORMATION_PER_EVENT * posterior.n_events

    def objective(points: FloatArray) -> tuple[FloatArray, FloatArray]:
        value, gradient = posterior.with_gradient(points)
        lead = (points[:n_lead, None] + steps).reshape(n_lead, -1)
        _, scale, shapes, _ = posterior.from_lead(lead)
        precision = np.append(posterior.coef_precision, 0.0)[:, None]
        width = scale / posterior.unit * posterior.problem.model.location_width(shapes)
        volume = -0.5 * np.log(information / width**2 + precision).sum(axis=0)
        volume = volume.reshape(n_lead + 1, -1)
        gradient[:n_lead] += np.nan_to_num(volume[1:] - volume[0]) / _STEP
        return value + volume[0], gradient

    return objective


def curvature(
    posterior: LogPosterior,
    objective: Objective,
    point: FloatArray,
    factor: FloatArray,
    smooth: bool = True,
) -> tuple[FloatArray, FloatArray]:
    """Return minus the Hessian, over about one posterior sd, and the gradient.

    Unless ``smooth``, the location's part is local, and so blind to kinks nearby.
    """
    n_own = posterior.n_lead - 1  # the form and the spread
    steps = 1 / np.linalg.norm(np.linalg.inv(factor)[:, :n_own], axis=0)
    smoothing, floor = (posterior.smoothing(point), 0.05) if smooth else (1e-3, 0.0)
    steps = np.maximum(steps, smoothing / 2)
    offsets = np.eye(len(point), n_own) * steps
    _, gradient = objective(
        np.column_stack([point[:, None] + np.hstack([offsets, -offsets]), point])
    )
    columns = (gradient[:, n_own:-1] - gradient[:, :n_own]) / (2 * steps)
    matrix = np.empty((len(point), len(point)))
    matrix[:, :n_own], matrix[:n_own] = columns, columns.T
    matrix[n_own:, n_own:] = posterior.location_information(point, smoothing, floor)
    return (matrix + matrix.T) / 2, gradient[:, -1]
