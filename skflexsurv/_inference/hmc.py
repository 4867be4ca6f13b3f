"""The gradient sampler: windows of Hamiltonian walkers, until the promise is kept."""

import numpy as np

from skflexsurv._inference.bridge import bridge_evidence
from skflexsurv._inference.proposal import Proposal
from skflexsurv._inference.sample import Promise, Sample
from skflexsurv._inference.transport import Transport
from skflexsurv._inference.walkers import Walkers
from skflexsurv._inference.walls import wall_distance
from skflexsurv._inference.weights import Weighted
from skflexsurv._typing import FloatArray

_EVALUATIONS_PER_DRAW = (250, 5000)  # the cap, for many rows and for few
_EXPLORING_ROUNDS = 6


def warm_up(transport: Transport, rng: np.random.Generator) -> tuple[Walkers, Proposal]:
    """Start walkers, and learn the posterior's shape from their first moves."""
    walkers = Walkers(transport, _count(transport, 30_000, most=100), rng)
    for size in (500, 1000):
        points = walkers.tune(max(8, size // walkers.count))
        proposal = _learn(walkers, points, points.shape[1] / 2)
    return walkers, proposal


def sample_hmc(walkers: Walkers, promise: Promise, awkward: bool) -> Sample:
    """Run ever longer windows, each warming up the next, to the promise or the cap."""
    posterior = walkers.transport.posterior
    n_kept = promise.n_sampled
    per_draw = np.clip(5e6 / posterior.likelihood.n_rows, *_EVALUATIONS_PER_DRAW)
    budget = per_draw * max(n_kept, 4000)
    moves = float(n_kept)
    while True:
        if awkward and not walkers.shuffles:
            _explore(walkers)
            moves = max(n_kept, 2.5 * min(posterior.dimension, 24) * walkers.count)
        affordable = (budget - walkers.cost) / walkers.sweep_cost
        sweeps = max(
            int(min(moves / walkers.count, affordable)), -(-n_kept // walkers.count)
        )
        walkers.tune(max(3, sweeps // 10))
        points, log_density = walkers.run(sweeps, n_kept)
        awkward = wall_distance(posterior, points, np.full(n_kept, 1 / n_kept)) < 1
        if awkward and not walkers.shuffles:
            continue
        draws = promise.to_draws(points)
        shortfall = promise.shortfall(draws)
        if shortfall is None or affordable < 2.5 * sweeps:
            evidence = bridge_evidence(
                walkers.transport, points, log_density, walkers.rng
            )
            return Sample("hmc", draws, evidence, shortfall)
        shortage = 1 / max(shortfall.share, 1e-3)
        moves *= np.clip(1.4 * shortage, 1.5, 4)
        _learn(walkers, points, n_kept / 2 / shortage)


def _explore(walkers: Walkers) -> None:
    """Let the walkers seep into walls and tails, refitting the transport as they go."""
    walkers.start_shuffling(_count(walkers.transport, 60_000, most=200))
    for _ in range(_EXPLORING_ROUNDS):
        points = walkers.tune(min(walkers.transport.posterior.dimension, 20))
        _learn(walkers, points, points.shape[1] / 10)


def _count(transport: Transport, batch_size: int, most: int) -> int:
    """Return enough walkers to hide Python's overhead; more only add to warm-up."""
    return int(
        np.clip(batch_size // transport.posterior.likelihood.n_rows, most / 4, most)
    )


def _learn(walkers: Walkers, points: FloatArray, ess: float) -> Proposal:
    pool = Weighted(points, np.zeros(points.shape[1]))
    if walkers.shuffles:
        pool = pool.flattened(walkers.transport.posterior.n_lead)
    proposal = Proposal.fit(
        walkers.transport, points, pool.weight, max(ess, walkers.count)
    )
    walkers.adopt(proposal.transport)
    return proposal
