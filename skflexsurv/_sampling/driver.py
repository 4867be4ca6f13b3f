"""The stages, in the order in which they are tried."""

from functools import partial

import numpy as np

from skflexsurv._sampling.grid.proposal import Slices
from skflexsurv._sampling.importance.independence import (
    Batches,
    sample_adaptively,
    sample_from_slices,
)
from skflexsurv._sampling.importance.proposal import Proposal
from skflexsurv._sampling.importance.transport import Transport
from skflexsurv._sampling.mcmc.walkers import FEW_DIMENSIONS
from skflexsurv._sampling.mcmc.walking import sample_hmc, walk_on_slices, warm_up
from skflexsurv._sampling.result import Promise, Sample
from skflexsurv._sampling.subsampling import cheapest_target
from skflexsurv._sampling.target import Normal, Target

SAMPLERS = ("auto", "independence", "hmc")

_TROUBLED = 0.15  # in ESS for each proposal


def sample_target(
    target: Target,
    normal: Normal,
    promise: Promise,
    sampler: str,
    rng: np.random.Generator,
) -> Sample:
    """Try the cheapest way that suits the posterior, and Hamiltonian walkers last."""
    transport = Transport.from_normal(target, normal)
    automatic = sampler == "auto"
    if sampler != "hmc":
        density = cheapest_target(transport.posterior, transport.normal, rng)
        batches = Batches(Proposal.initial(transport), density, rng)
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
    grid = posterior.grid(normal)
    if grid is None:
        return None
    weak = posterior.weak_directions(normal, 0.5)[:, posterior.n_scalars :]
    slices = Slices(posterior, grid, weak)
    sample = sample_from_slices(slices, batches.target, promise, rng)
    # Slices that failed though they foretold no trouble are no guide for walkers.
    if sample is None and may_walk and slices.efficiency < _TROUBLED:
        return walk_on_slices(slices, transport, promise, rng)
    return sample
