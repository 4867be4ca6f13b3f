"""Windows of walkers, until the promise is kept."""

import numpy as np

from skflexsurv._sampling.grid.proposal import Slices
from skflexsurv._sampling.importance.proposal import Proposal
from skflexsurv._sampling.importance.transport import Transport
from skflexsurv._sampling.importance.weights import Weighted
from skflexsurv._sampling.mcmc.bridge import bridge_evidence
from skflexsurv._sampling.mcmc.shufflers import MOST_SHUFFLES, Shufflers
from skflexsurv._sampling.mcmc.walkers import Walkers
from skflexsurv._sampling.result import Promise, Sample
from skflexsurv._typing import FloatArray

_EVALUATIONS_PER_DRAW = (250, 5000)  # the cap, for many rows and for few
_EXPLORING_ROUNDS = 6
_SETTLING_SWEEPS = 5
_BOLDNESS = 0.7  # bolder moves leave walkers stuck in a wall


def warm_up(transport: Transport, rng: np.random.Generator) -> tuple[Walkers, Proposal]:
    """Start walkers, and learn the posterior's shape from their first moves."""
    walkers = Walkers(transport, _count(transport, 30_000, most=100), rng)
    for size in (500, 1000):
        points = walkers.tune(max(8, size // walkers.count))
        proposal = _learn(walkers, points, points.shape[1] / 2)
    return walkers, proposal


def sample_hmc(walkers: Walkers, promise: Promise, awkward: bool) -> Sample:
    """Run ever longer windows, each warming up the next, to the promise or the cap."""
    posterior = walkers.posterior
    n_kept = promise.n_sampled
    moves = float(n_kept)
    while True:
        if awkward and not walkers.shuffles:
            _explore(walkers)
            moves = max(n_kept, 2.5 * min(posterior.dimension, 24) * walkers.count)
        sweeps, last = _window(walkers, promise, moves)
        walkers.tune(max(3, sweeps // 10))
        points, log_density = walkers.run(sweeps, n_kept)
        awkward = posterior.boundary_distance(points, np.full(n_kept, 1 / n_kept)) < 1
        if awkward and not walkers.shuffles:
            continue
        draws = points
        shortfall = promise.shortfall(draws)
        if shortfall is None or last:
            evidence = bridge_evidence(
                walkers.transport, points, log_density, walkers.rng
            )
            return Sample("hmc", draws, evidence, shortfall)
        shortage = 1 / max(shortfall.share, 1e-3)
        moves *= np.clip(1.4 * shortage, 1.5, 4)
        _learn(walkers, points, n_kept / 2 / shortage)


def walk_on_slices(
    slices: Slices, transport: Transport, promise: Promise, rng: np.random.Generator
) -> Sample:
    """Shuffle in the slices' coordinates, which need no learning, from their forms."""
    posterior, n_kept = slices.posterior, promise.n_sampled
    count = _count(transport, 100_000, most=200)
    forms = slices.forms(count, rng)
    n_shapes = len(forms)
    centre, spread = forms.mean(axis=1, keepdims=True), forms.std(axis=1, keepdims=True)

    def place(position: FloatArray) -> tuple[FloatArray, FloatArray]:
        return slices.place(centre + spread * position[:n_shapes], position[n_shapes:])

    start = rng.standard_normal((posterior.dimension, count))
    start[:n_shapes] = (forms - centre) / spread
    walkers = Shufflers(posterior, place, start, rng)
    misfit = max(-np.log(slices.efficiency), 4)  # about the variance of a log weight
    walkers.least_angle = _BOLDNESS / misfit
    walkers.shuffles = min(int(3 * misfit), MOST_SHUFFLES)
    walkers.settle(_SETTLING_SWEEPS, n_shapes)
    walkers.run(_SETTLING_SWEEPS, count)
    sweeps, last = _window(walkers, promise, n_kept)
    kept, total = np.vstack(walkers.run(sweeps, n_kept)), sweeps
    while True:
        draws = kept[:-1]
        shortfall = promise.shortfall(draws)
        if shortfall is None or last:
            evidence = bridge_evidence(transport, kept[:-1], kept[-1], rng)
            return Sample("hmc", draws, evidence, shortfall)
        more = total * np.clip(1.15 / max(shortfall.share, 1e-3) - 1, 0.3, 3)
        sweeps, last = _window(walkers, promise, more * count)
        total += sweeps
        later = np.vstack(walkers.run(sweeps, n_kept))
        kept = _prolong(kept, later, sweeps / total, count)


def _prolong(
    earlier: FloatArray, later: FloatArray, share: float, count: int
) -> FloatArray:
    """Thin two runs of the same walkers into one, ``share`` of it from the later."""
    size = earlier.shape[1]
    walker, when = np.divmod(np.arange(size) * count / size, 1)
    late = when >= 1 - share
    within = np.where(late, 1 - (1 - when) / share, when / (1 - share))
    column = (
        np.ceil((walker + within) * size / count - 1e-6).astype(int).clip(0, size - 1)
    )
    return np.where(late, later[:, column], earlier[:, column])


def _window(walkers: Shufflers, promise: Promise, moves: float) -> tuple[int, bool]:
    """Return the sweeps for so many moves, and whether the cap allows no more after."""
    n_kept, n_rows = promise.n_sampled, walkers.posterior.n_units
    budget = np.clip(5e6 / n_rows, *_EVALUATIONS_PER_DRAW) * max(n_kept, 4000)
    affordable = (budget - walkers.cost) / walkers.sweep_cost
    sweeps = max(
        int(min(moves / walkers.count, affordable)), -(-n_kept // walkers.count)
    )
    return sweeps, affordable < 2.5 * sweeps


def _explore(walkers: Walkers) -> None:
    """Let the walkers seep into walls and tails, refitting the transport as they go."""
    walkers.start_shuffling(_count(walkers.transport, 60_000, most=200))
    for _ in range(_EXPLORING_ROUNDS):
        points = walkers.tune(min(walkers.transport.posterior.dimension, 20))
        _learn(walkers, points, points.shape[1] / 10)


def _count(transport: Transport, batch_size: int, most: int) -> int:
    """Return enough walkers to hide Python's overhead; more only add to warm-up."""
    return int(np.clip(batch_size // transport.posterior.n_units, most / 4, most))


def _learn(walkers: Walkers, points: FloatArray, ess: float) -> Proposal:
    pool = Weighted(points, np.zeros(points.shape[1]))
    if walkers.shuffles:
        pool = pool.flattened(walkers.transport.posterior.n_scalars)
    proposal = Proposal.fit(
        walkers.transport, points, pool.weight, max(ess, walkers.count)
    )
    walkers.adopt(proposal.transport)
    return proposal
