"""From a problem to its sampled posterior."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skflexsurv._model.inference.target import PosteriorTarget
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._model.problem import Fit, Problem
from skflexsurv._progress import Progress
from skflexsurv._sampling.driver import sample_target
from skflexsurv._sampling.laplace import approximate
from skflexsurv._sampling.result import Promise, Shortfall
from skflexsurv._threads import serial_blas


@serial_blas()
@np.errstate(all="ignore")
def sample_posterior(
    problem: Problem,
    *,
    n_draws: int,
    sampler: str,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    verbose: bool | int | str = False,
    feature_names: Sequence[str] | None = None,
) -> Fit:
    """Sample until every bulk ESS is ``n_draws / 4``, or warn at the cap."""
    with Progress(verbose) as progress:
        target = PosteriorTarget(LogPosterior(problem, n_jobs, progress))
        promise = Promise(n_draws, target.report)
        progress.expect(n_draws)
        normal = approximate(target)
        target.draws(normal.mean[:, None])  # raises if the scale has collapsed
        if problem.n_groups:
            noise = rng.standard_normal((target.dimension, 32))
            target.posterior.refine_quadrature(
                normal.mean[:, None] + normal.factor @ noise
            )
        sample = sample_target(target, normal, promise, sampler, rng)
        while target.posterior.refine_quadrature(sample.points):
            sample = sample_target(target, normal, promise, sampler, rng)
    if sample.shortfall is not None:
        message = _describe(sample.shortfall, promise, problem, sampler, feature_names)
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    target.draws(sample.points)  # raises if the scale has collapsed
    draws = target.posterior.whole_draws(promise.thin(sample.points), rng)
    return Fit(problem, draws, promise.n_chains, sample.sampler, *sample.evidence)


def _describe(
    shortfall: Shortfall,
    promise: Promise,
    problem: Problem,
    sampler: str,
    feature_names: Sequence[str] | None,
) -> str:
    name = shortfall.name
    if name == "coef":
        column = shortfall.column
        label = f"x{column}" if feature_names is None else feature_names[column]
        name = f"the coefficient of {label!r}"
    remedies = ['sampler="auto"'] * (sampler != "auto")
    if "skew" in problem.model.shape_names:
        remedies.append("a fixed skew, or one kept from ±1 by skew_prior=(2, 2)")
    if problem.location_prior is None:
        remedies.append("the proper prior, such as coef_prior=2.5")
    else:
        remedies.append("a smaller coef_prior")
    target = promise.n_draws / 4
    reached = shortfall.share * target
    return (
        f"The sampler reached its cap with a bulk ESS of {reached:.0f} for {name}, "
        f"short of {target:.0f}, so the posterior may be inaccurate. "
        f"Try {'; '.join(remedies)}; or fewer columns."
    )
