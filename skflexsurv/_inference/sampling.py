"""From a problem to its sampled posterior."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skflexsurv._inference.approximation import approximate
from skflexsurv._inference.grid import find_grid
from skflexsurv._inference.independence import (
    Batches,
    sample_adaptively,
    sample_from_slices,
)
from skflexsurv._inference.loose import loose_rows
from skflexsurv._inference.proposal import Proposal
from skflexsurv._inference.sample import Promise, Sample, Shortfall
from skflexsurv._inference.slices import Slices
from skflexsurv._inference.surrogate import cheapest_target
from skflexsurv._inference.transport import Transport
from skflexsurv._inference.walkers import FEW_DIMENSIONS
from skflexsurv._inference.walking import sample_hmc, walk_on_slices, warm_up
from skflexsurv._model.draws import Draws
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._model.problem import Fit, Problem
from skflexsurv._progress import Progress
from skflexsurv._threads import serial_blas
from skflexsurv._typing import FloatArray
from skflexsurv.exceptions import ImproperPosteriorError

SAMPLERS = ("auto", "independence", "hmc")

_TROUBLED = 0.15  # in ESS for each proposal
_COLLAPSED = 1e-5  # of the scale at the posterior's centre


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
        posterior = LogPosterior(problem, n_jobs, progress)

        def to_draws(points: FloatArray) -> Draws:
            draws = _with_unseen_directions(posterior.draws(points), problem, rng)
            _refuse_collapse(draws, posterior)
            return draws

        promise = Promise(n_draws, to_draws)
        progress.expect(n_draws)
        normal = approximate(posterior)
        _refuse_collapse(posterior.draws(normal.mean[:, None]), posterior)
        transport = Transport.from_normal(posterior, normal)
        sample = _sample(transport, promise, sampler, rng)
    if sample.shortfall is not None:
        message = _describe(sample.shortfall, promise, problem, sampler, feature_names)
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    draws = promise.thin(sample.draws)
    return Fit(problem, draws, promise.n_chains, sample.sampler, *sample.evidence)


def _sample(
    transport: Transport, promise: Promise, sampler: str, rng: np.random.Generator
) -> Sample:
    """Try the cheapest way that suits the posterior, and Hamiltonian walkers last."""
    automatic = sampler == "auto"
    if sampler != "hmc":
        target = cheapest_target(transport.posterior, transport.normal, rng)
        batches = Batches(Proposal.initial(transport), target, rng)
        ways = [
            partial(_sample_on_grid, batches, promise, automatic),
            partial(sample_adaptively, batches, promise, automatic),
        ]
        for way in ways[:: -1 if batches.regular else 1]:
            if sample := way():
                return sample
    walkers, proposal = warm_up(transport, rng)
    # In few dimensions proposals fail for an odd shape, not for want of a good start.
    awkward = automatic and transport.posterior.dimension <= FEW_DIMENSIONS
    if automatic and not awkward:
        sample = sample_adaptively(
            Batches(proposal, transport.posterior, rng), promise, True, worth=500
        )
        if sample is not None:
            return sample
    return sample_hmc(walkers, promise, awkward)


def _sample_on_grid(
    batches: Batches, promise: Promise, may_walk: bool
) -> Sample | None:
    transport, rng = batches.proposal.transport, batches.rng
    posterior, normal = transport.posterior, transport.normal
    grid = find_grid(posterior, normal)
    if grid is None:
        return None
    slices = Slices(posterior, grid, loose_rows(posterior, *normal, looseness=0.5))
    sample = sample_from_slices(slices, batches.target, promise, rng)
    # Slices that failed though they foretold no trouble are no guide for walkers.
    if sample is None and may_walk and slices.efficiency < _TROUBLED:
        return walk_on_slices(slices, transport, promise, rng)
    return sample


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


def _refuse_collapse(draws: Draws, posterior: LogPosterior) -> None:
    flat = posterior.problem.location_prior is None
    least = max(_COLLAPSED * posterior.unit, posterior.least_scale)
    if flat and draws.scale.min() < least:
        raise ImproperPosteriorError("The scale collapsed towards 0 while sampling.")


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
