"""Where a survival regression's posterior may have a second mode."""

import numpy as np

from skflexsurv._model.inference.grid_search import DEPTH
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._sampling.laplace import climb, first_guess
from skflexsurv._sampling.target import DIFFUSE_SD, Normal, Target
from skflexsurv._typing import FloatArray
from skflexsurv.families._errors import INFORMATION_PER_EVENT

_FEW_CURED = -3  # the shift in log odds from which the second search starts
_APART = 3  # sds between two modes
_VAGUE_CURE = 0.2  # an sd of the log odds at which a wide search cannot rule a mode out
_SHARP = 4.0  # a likelihood's sd over a prior's, from which a valley can hide a mode


def offsets(target: Target, posterior: LogPosterior, normal: Normal) -> FloatArray:
    """Return moves from the normal's mean, one a column, that may reach a mode."""
    reach, cure = _reach_of_sharp_priors(posterior), posterior.indices("cure_intercept")
    if _has_opposite_skew(posterior, normal):
        reach[: target.n_scalars] = DIFFUSE_SD
    if target.is_wide and any(normal.factor.diagonal()[cure] > _VAGUE_CURE):
        reach[cure] = DIFFUSE_SD
    found = np.diag(reach)[:, reach > 0]
    if not len(cure):
        return found

    # Search again from a low cure fraction, for which a long tail can make up.
    start = target.start.copy()
    start[cure] += _FEW_CURED
    start = first_guess(target, start).mean
    other = climb(target.search_objective, Normal(start, normal.factor))
    (here, there), _ = target.search_objective(np.column_stack([normal.mean, other]))
    distance = np.linalg.norm(np.linalg.solve(normal.factor, other - normal.mean))
    if distance > _APART and there > here - DEPTH:
        return np.column_stack([found, other - normal.mean])
    return found


def _has_opposite_skew(posterior: LogPosterior, normal: Normal) -> bool:
    """Look for the mode across 0 that errors with two peaks give the skew.

    About a single mode, the density would fall four times as far to the opposite skew
    as to none.
    """
    if not len(skew := posterior.indices("skew")):
        return False
    points = np.repeat(normal.mean[:, None], 3, axis=1)
    points[skew] *= [1, 0, -1]
    here, symmetric, opposite = posterior(points)
    return bool(here - symmetric > 2 and here - opposite < 2 * (here - symmetric))


def _reach_of_sharp_priors(posterior: LogPosterior) -> FloatArray:
    """Return how far each coordinate may move, if data overrule a heavy-tailed prior.

    Between its peak and the likelihood's lies a valley, whose depth is about the log of
    the ratio of their sds.
    """
    reach = np.zeros(posterior.dimension)
    for name, coef in posterior.coefficients.items():
        if coef.is_heavy.any():
            sharp = _variance(posterior, name) * coef.precision > _SHARP**2
            # These coordinates are stretched, and the scale makes up for a misfit.
            far = coef.free(np.full((coef.size, 1), DIFFUSE_SD * coef.unit))[:, 0]
            reach[posterior.indices(name)] = (
                sharp * coef.is_heavy * abs(far - coef.mean)
            )
    reach[posterior.indices("log_spread")] = reach.any()
    for prior in posterior.problem.priors.values():
        precision = INFORMATION_PER_EVENT * posterior.n_events / posterior.unit**2
        if prior.is_heavy and precision * prior.sd**2 < 1:
            # Any column can make up for an intercept.
            reach = np.where(reach > 0, reach, DIFFUSE_SD)
    return reach


def _variance(posterior: LogPosterior, name: str) -> FloatArray:
    """Return roughly the variances that the data alone leave some coefficients."""
    gram = 1e-6 * np.eye(posterior.coefficients[name].size)  # columns may be dependent
    if name == "coef":
        for X, weight in posterior.likelihood.whitened_rows():
            gram += X.T * weight @ X
    else:
        gram += posterior.n_events * np.eye(len(gram))
    return np.asarray(np.linalg.inv(INFORMATION_PER_EVENT * gram).diagonal(), float)
