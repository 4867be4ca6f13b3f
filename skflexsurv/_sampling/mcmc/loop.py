"""Three ways to start chains, and the one loop that runs them to the goal."""

import numpy as np
from scipy.optimize import brentq

from skflexsurv._sampling.diagnostics import Sample, find_shortfall
from skflexsurv._sampling.grid import GridCoordinates
from skflexsurv._sampling.laplace import Laplace
from skflexsurv._sampling.mcmc.bridge import bridge_evidence
from skflexsurv._sampling.mcmc.chains import Chains
from skflexsurv._sampling.subsampling import find_surrogate
from skflexsurv._sampling.target import Target
from skflexsurv._sampling.transport.triangular import Transport
from skflexsurv._sampling.weights import Weighted
from skflexsurv._typing import FloatArray

_EVALUATIONS_PER_DRAW = (250, 5000)  # the cap, for many units and for few
_SWEEPS = 5  # of a step in the warm-up
_TEMPERING_EFFICIENCY = 0.4  # leaves about two effective points for each chain
_EXPLORING_ROUNDS = 6  # with half as many, chains missed the mouth of a funnel
_POOL_ROUNDS = 4  # with half as many, they missed a third of a tail near a boundary
_FEW_PCN, _MOST_PCN = 12, 30  # moves in a sweep; the most are for a boundary
_BOLDNESS = 1.0  # bolder moves leave chains stuck at a boundary


def start_by_tempering(
    laplace: Laplace, widening: FloatArray, rng: np.random.Generator
) -> Chains:
    """Carry points from a widened normal to the target, by adaptive tempered SMC.

    Each step raises the target's power as far as the weights allow, refits the map,
    resamples, and moves the chains. All the points that they visit are weighted at the
    next step (Dau and Chopin, 2022). The weights give each mode that the normal covers
    its share of the chains, and pCN moves then go between them.
    """
    dimension, widened = laplace.target.dimension, any(widening > 1)
    chains = Chains(laplace, _n_pcn(laplace.target, widened), rng)
    count = _count(laplace.target, 200 if widened else 100)
    noise = rng.standard_normal((dimension, count * _SWEEPS))
    for exponent in 0.8 ** np.arange(20):  # narrower, while the density overflows
        chains.power, chains.reference_sd = 0.0, widening[:, None] ** exponent
        z = chains.reference_sd * noise
        visited = np.vstack([z, laplace(z)])
        if np.isfinite(visited[-1]).sum() >= count / 2:
            break
    if not chains.n_pcn:
        # With no other mode to weigh, resampling so few points in so many dimensions
        # could only collapse them.
        return start_from_pool(
            laplace, Weighted(z, np.where(np.isfinite(visited[-1]), 0, -np.inf)), rng
        )
    while chains.power < 1:
        z = visited[:-1]
        log_ratio = visited[-1] - chains.log_reference(z)
        power = min(chains.power + _next_step(z, log_ratio), 1)
        chains.power, pool = power, Weighted(z, (power - chains.power) * log_ratio)
        transport = Transport.fit(laplace, pool, pool.ess / 2)
        chains.start(np.repeat(z, pool.repeats(count, rng), axis=1), transport)
        visited = chains.run(_SWEEPS, tune=True).reshape(len(visited), -1)
    _explore(chains, _EXPLORING_ROUNDS, _SWEEPS)
    return chains


def _next_step(z: FloatArray, log_ratio: FloatArray) -> float:
    """Return the power of the ratios that leaves them `_TEMPERING_EFFICIENCY`."""
    wanted = _TEMPERING_EFFICIENCY * np.isfinite(log_ratio).sum()

    def excess(log_step: float) -> float:
        return Weighted(z, np.exp(log_step) * log_ratio).ess - wanted

    return 1.0 if excess(0) >= 0 else float(np.exp(brentq(excess, -740, 0, xtol=0.01)))


def start_from_pool(
    laplace: Laplace, pool: Weighted, rng: np.random.Generator
) -> Chains:
    """Start from resampled proposals, which are right but for the ends of the tails."""
    target = laplace.target
    chains = Chains(laplace, _n_pcn(target, widened=False), rng)
    pool = pool.flattened(laplace.n_scalars).truncated()
    z = np.repeat(pool.z, pool.repeats(_count(target, 200), rng), axis=1)
    chains.start(z, Transport.fit(laplace, pool, pool.ess))
    _explore(chains, _POOL_ROUNDS, _SWEEPS)
    return chains


def start_on_grid(grid: GridCoordinates, rng: np.random.Generator) -> Chains:
    """Hold the grid's coordinates, which start out right, while the others settle."""
    misfit = max(-np.log(grid.efficiency), 4)  # about the variance of a log weight
    chains = Chains(grid, min(int(3 * misfit), _MOST_PCN), rng)
    chains.least_angle = _BOLDNESS / misfit
    chains.surrogate = find_surrogate(grid, rng, for_chains=True)
    thinned = chains.surrogate.thinned if chains.surrogate else grid.target
    shape = thinned.dimension, _count(thinned, 400)
    chains.start(rng.standard_normal(shape), Transport([]))
    chains.run(_SWEEPS, n_held=grid.n_axes)
    chains.run(_SWEEPS)
    return chains


def run_chains(chains: Chains, n_draws: int) -> Sample:
    """Extend the chains until they meet the goal, or the cap on their work."""
    coordinates, target = chains.coordinates, chains.coordinates.target
    adaptive = isinstance(coordinates, Laplace)  # a grid already follows the target
    cap = np.clip(5e6 / target.cost, *_EVALUATIONS_PER_DRAW) * max(n_draws, 4000)
    sweeps = -(-n_draws // chains.count)
    kept, total = chains.run(sweeps), sweeps
    while True:
        flat = kept.reshape(len(kept), -1)
        flat = flat[:, np.arange(n_draws) * flat.shape[1] // n_draws]
        z, points = flat[:-1], coordinates.place(flat[:-1])[0]
        distance = target.boundary_distance(points, np.full(n_draws, 1 / n_draws))
        if distance < 1 and adaptive and chains.n_pcn <= _FEW_PCN:
            chains.n_pcn = min(_FEW_PCN + 2 * target.dimension, _MOST_PCN)
            _explore(chains, _EXPLORING_ROUNDS, min(target.dimension, 20))
            kept = chains.run(total)
            continue
        shortfall = find_shortfall(target.report(points))
        affordable = (cap - chains.cost) / chains.sweep_cost
        if shortfall is None or affordable < 0.3 * total:
            evidence = bridge_evidence(coordinates, z, flat[-1], chains.rng)
            return Sample(points, *evidence, shortfall)
        if adaptive:
            _refit(chains, z, n_draws / 2 * shortfall.share)
            chains.run(_SWEEPS, tune=True)
        growth = np.clip(1.2 / max(shortfall.share, 1e-3) - 1, 0.3, 3)
        more = int(np.ceil(min(growth * total, affordable)))
        # Only so many sweeps are stored, evenly spaced over the whole run.
        stride = max(total // kept.shape[2], 1)
        kept = np.dstack([kept, chains.run(more)[..., stride - 1 :: stride]])
        kept, total = kept[..., :: max(kept.shape[2] // (2 * sweeps), 1)], total + more


def _explore(chains: Chains, rounds: int, sweeps: int) -> None:
    """Let the chains seep into tails and boundaries, with the map following them."""
    for _ in range(rounds):
        z = chains.run(sweeps, tune=True)[:-1]
        _refit(chains, z.reshape(len(z), -1), z[0].size / (4 if chains.n_pcn else 2))


def _refit(chains: Chains, z: FloatArray, ess: float) -> None:
    """Fit the map to points that the chains visited; they stay where they are."""
    pool = Weighted(z, np.zeros(z.shape[1]))
    if chains.n_pcn:
        pool = pool.flattened(chains.coordinates.n_scalars)
    transport = Transport.fit(chains.coordinates, pool, max(ess, chains.count))
    chains.start(chains.state.z, transport)


def _n_pcn(target: Target, widened: bool) -> int:
    """In many dimensions, pCN moves only serve to go between modes."""
    return widened * _FEW_PCN // 3 if target.is_wide else _FEW_PCN


def _count(target: Target, most: int) -> int:
    """Return enough chains to hide Python's overhead; more only add to the warm-up."""
    return int(np.clip(500 * most // target.cost, most / 4, most))
