"""The posterior mode and the maximum of the likelihood."""

from dataclasses import replace
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy import stats

from skflexsurv._model.draws import Draws
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._model.problem import Fit, Problem
from skflexsurv._progress import Progress
from skflexsurv._sampling.target import Objective
from skflexsurv._threads import serial_blas
from skflexsurv._typing import BoolArray, FloatArray
from skflexsurv.families._rate_mixture import RateMixtureErrors
from skflexsurv.families._user_prior import UserPrior

_FAR = 30.0  # a free coordinate at which a shape parameter has reached its limit
_PRECISION = 1e-7  # of the log density
_LIMIT_SLACK = 2e-3  # a limit this close to the best value found is the maximum
_MANY_ROWS = 2000  # beyond this the surface is smooth enough for one start


@serial_blas()
@np.errstate(all="ignore")
def maximise(fit: Fit, kind: Literal["map", "mle"]) -> tuple[Draws, float]:
    """Return the maximiser, as one draw, and the log likelihood there.

    The mode is that of the density of the intercept, the coefficients, the log scale
    and the free shapes. Searches start from the best draws, in order of the first
    shape, since the surface can have a peak inside and another at a limit.
    """
    problem = fit.problem if kind == "map" else _without_bounds(fit.problem)
    posterior, draws = LogPosterior(problem, None, Progress()), fit.draws
    draws = replace(draws, model=problem.model)
    posterior.restart(draws[draws.scale.argsort()[[len(draws) // 2]]])

    def objective(points: FloatArray) -> tuple[FloatArray, FloatArray]:
        return posterior.with_gradient(points, prior=kind == "map")

    def log_likelihood(points: FloatArray, single: bool = False) -> FloatArray:
        values = posterior.likelihood(posterior.parameters(points)[0], single)
        return np.where(np.isfinite(values), values, -np.inf)

    points = posterior.points(draws)
    posterior.refine_quadrature(points, noise=_LIMIT_SLACK)
    spread = np.atleast_2d(np.cov(points)) + 1e-12 * np.eye(len(points))
    if posterior.likelihood.n_rows > _MANY_ROWS:
        starts = np.median(points, axis=1, keepdims=True)
    else:
        points = points[:, np.argsort(points[0])]
        heights = (posterior if kind == "map" else log_likelihood)(points, single=True)
        edges = np.unique(
            (len(heights) * np.array([0, 0.03, 0.5, 0.97, 1])).astype(int)
        )
        starts = points[:, [a + heights[a:b].argmax() for a, b in pairwise(edges)]]
    tops, heights = _ascend(objective, starts, spread)
    best = tops[:, [heights.argmax()]]
    value = float(log_likelihood(best)[0])

    at_limit = np.full(posterior.n_shapes, False)
    for index in range(posterior.n_shapes if kind == "mle" else 0):
        trials = _limits(posterior, best, index)
        values = log_likelihood(trials)
        if values.max() > value - _LIMIT_SLACK:
            best, at_limit[index] = trials[:, [values.argmax()]], True
            value = max(value, float(values.max()))
    draws = replace(posterior.draws(best), model=fit.problem.model)
    return (_snap(draws, at_limit) if at_limit.any() else draws), value


def _without_bounds(problem: Problem) -> Problem:
    """Return the problem without the priors that would confine the search."""
    priors = (
        {"group_sd": UserPrior(stats.halfnorm(), low=0.0)} if problem.n_groups else {}
    )
    model = problem.model.without_bounds()
    return replace(problem, model=model, priors=priors, coef_priors={})


def _ascend(
    objective: Objective, points: FloatArray, covariance: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Run BFGS from each column of ``points``, all in one batch.

    Steps are accepted on the weak Wolfe conditions, with which BFGS also
    converges on kinks and boundaries; SciPy's stops at the first one.
    """
    dimension, count = points.shape
    value, gradient = objective(points)
    inverse = np.repeat(covariance[None], count, axis=0)
    step, low, high = np.ones(count), np.zeros(count), np.full(count, np.inf)
    idle = np.zeros(count)
    for _ in range(300 + 20 * min(dimension, 50)):
        direction = np.einsum("cij,jc->ic", inverse, gradient)
        slope = (gradient * direction).sum(axis=0)
        hopeless = value + 50 * slope + 0.5 < value.max()
        if ((slope < _PRECISION) | (idle > 30) | hopeless).all():
            break
        move = step * direction
        new_value, new_gradient = objective(points + move)
        rose = new_value >= value + 1e-4 * step * slope
        flattened = (new_gradient * direction).sum(axis=0) <= 0.9 * slope
        done = rose & flattened & (slope > 0)
        idle = np.where(done & (new_value > value + 100 * _PRECISION), 0, idle + 1)
        for column in np.flatnonzero(done):
            s, y = move[:, column], (gradient - new_gradient)[:, column]
            bent, curvature = inverse[column] @ y, s @ y
            cross = np.outer(s, (1 + y @ bent / curvature) / 2 * s - bent) / curvature
            inverse[column] += cross + cross.T
        points = np.where(done, points + move, points)
        value = np.where(done, new_value, value)
        gradient = np.where(done, new_gradient, gradient)
        low = np.where(done, 0, np.where(rose, step, low))
        high = np.where(done, np.inf, np.where(rose, high, step))
        step = np.where(done, 1, np.where(high < np.inf, (low + high) / 2, 2 * step))
    return points, value


def _limits(posterior: LogPosterior, point: FloatArray, index: int) -> FloatArray:
    """Return the point with one shape parameter at the end that it lies towards.

    At skew ±1 a residual a hair beyond the mode has no likelihood, so the centre is
    also tried at small distances.
    """
    nudges = np.append(0, np.outer([-1, 1], np.logspace(-8, -3, 11)))
    trials = np.repeat(point, len(nudges), axis=1)
    trials[index] = np.copysign(_FAR, point[index])
    trials[posterior.n_scalars - 1] += nudges
    return trials


def _snap(draws: Draws, at_limit: BoolArray) -> Draws:
    """Replace shapes that are all but at a limit by the limit."""
    errors, intercept = draws.errors, draws.intercept
    if isinstance(errors, RateMixtureErrors) and errors.log_mean_frailty < -_FAR / 2:
        # A frailty that vanishes at the Weibull limit would send the intercept to -inf.
        intercept = intercept - draws.scale * errors.log_mean_frailty
    limit = np.where(draws.shapes > 1e8, np.inf, draws.shapes.round(8))
    shapes = np.where(at_limit[:, None], limit, draws.shapes)
    return replace(draws, intercept=intercept, shapes=shapes)
