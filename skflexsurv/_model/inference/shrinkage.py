"""Choosing the strength of the coefficients' normal prior by the evidence.

Under a normal approximation with prior sd s, let the standardised coefficients have
means m and variances v along their principal axes. The data alone then give each axis
the information λ = 1 / v − 1 / s² and the score h = m / v. For any other prior sd τ::

    log evidence(τ) = constant + ½ Σ [h² τ² / (1 + λ τ²) − log(1 + λ τ²)]

The result is the root of τ²'s posterior mean, under a flat prior on τ (Gelman, 2006).
Unlike the maximum, that is never 0, and it is large where there are too few columns to
tell.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from skflexsurv._model.inference.target import PosteriorTarget
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._model.problem import Problem
from skflexsurv._progress import Progress
from skflexsurv._sampling.laplace import approximate

_MOST_ROUNDS = 8
_FURTHEST = 3.0  # the factor by which one round may move the sd
_SETTLED = 1.25  # a round that moves it by less than this factor is the last
# Over the prior's; below that it is the approximation's error.
_LEAST_INFORMATION = 0.02


@np.errstate(all="ignore")
def choose_coef_sd(
    problem_with: Callable[[float], Problem], start: float, largest: float
) -> float:
    """Return the prior sd that the data support, which is at most ``largest``."""
    sd, centre = start, None
    for _ in range(_MOST_ROUNDS):
        problem = problem_with(sd)
        posterior = LogPosterior(problem, None, Progress())
        if centre is not None:
            posterior.restart(centre)
        target = PosteriorTarget(posterior)
        normal = approximate(target)
        centre = posterior.draws(normal.mean[:, None])

        # The scale and shapes are held, as their trade-off with τ is far from linear.
        factor = normal.factor[:, posterior.n_scalars - 1 :]
        # A Newton step, or the search's slack would pass for a score on empty axes.
        slope = target.search_objective(normal.mean[:, None])[1][:, 0]
        mean = normal.mean + factor @ (slope @ factor)

        given = problem.design.axes_of(list(problem.coef_priors.get("coef", ())))
        axes = np.delete(np.arange(posterior.n_coef), given)
        rows = posterior.n_scalars + axes
        length = posterior.unit / (sd * problem.design.spread[axes])  # so that s is 1
        root = length[:, None] * factor[rows]
        variance, principal = np.linalg.eigh(root @ root.T)
        score = (length * mean[rows]) @ principal / variance
        information = np.fmax(1 / variance - 1, _LEAST_INFORMATION)

        squares = np.geomspace(1e-3, 2 * largest / sd, 200)[:, None] ** 2
        spread = 1 + information * squares
        log_evidence = (score**2 * squares / spread - np.log(spread)).sum(axis=1) / 2
        weight = softmax(log_evidence + np.log(squares[:, 0]) / 2)
        ratio = np.clip(np.sqrt(weight @ squares[:, 0]), 1 / _FURTHEST, _FURTHEST)
        previous, sd = sd, min(sd * float(ratio), largest)
        if abs(np.log(sd / previous)) < np.log(_SETTLED):
            break
    return sd
