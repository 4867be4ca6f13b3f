"""From a problem to its sampled posterior."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skflexsurv._model.draws import Draws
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
        sample = sample_target(target, normal, promise, sampler, rng)
    if sample.shortfall is not None:
        message = _describe(sample.shortfall, promise, problem, sampler, feature_names)
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    draws = target.draws(promise.thin(sample.points))
    draws = _with_unseen_directions(draws, problem, rng)
    return Fit(problem, draws, promise.n_chains, sample.sampler, *sample.evidence)


def _with_unseen_directions(
    draws: Draws, problem: Problem, rng: np.random.Generator
) -> Draws:
    """Add the combinations of coefficients that X cannot see, from their prior."""
    design, prior = problem.design, problem.location_prior
    varying = ~design.aliased
    if prior is None or varying.sum() == design.basis.shape[1]:
        return draws
    seen = design.basis * design.sd[:, None] * design.spread
    unseen = rng.standard_normal(draws.coef.shape)
    unseen -= seen @ (seen.T @ unseen)
    unseen *= (varying * prior.coef_sd / design.sd)[:, None]
    return replace(
        draws,
        intercept=draws.intercept - design.mean @ unseen,
        coef=draws.coef + unseen,
    )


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
