"""Adaptive importance sampling, and resampling.

Each proposal is repeated a number of times whose mean is proportional to its weight.
The repeats stay adjacent, so that the usual estimate of the ESS sees them.
"""

from typing import NamedTuple

import numpy as np

from skflexsurv._sampling.diagnostics import (
    RELIABLE_K,
    Sample,
    find_shortfall,
    is_assured,
)
from skflexsurv._sampling.subsampling import find_surrogate
from skflexsurv._sampling.target import Standardised, Target
from skflexsurv._sampling.transport.proposal import Proposal
from skflexsurv._sampling.transport.spline import weighted_quantiles
from skflexsurv._sampling.weights import Weighted

_PILOT = 1000  # proposals in a first batch
_LEAST_POOL = 1.35  # for each draw; fewer repeat more, as audited ones do in any case
_LARGEST_BATCH = 40_000  # to bound the memory
_BUDGET = 50  # proposals for each draw; chains seldom cost more
_WANTED = 0.55  # ESS for each draw: twice the goal, which resampling dilutes
_USUAL_EFFICIENCY = 0.7  # of a well-fitted proposal; half of it is worth a refit
_PROGRESS = 1.5  # the gain in efficiency, over two refits, that justifies a third
_LEAST_ESS = 100  # from which a pool says where its tails are
_LEAST_REFITS = 3  # of an exploration; with fewer, it lost most of a 2.5% tail
_EDGE, _SPILL = 0.002, 0.005  # see `_has_spread`


class Plan(NamedTuple):
    """When importance sampling refits its proposal, and when it gives up."""

    least_efficiency: float  # once refits stop helping; at 0 it never gives up
    least_distance: float = 0  # see `Target.boundary_distance`
    most_refits: int = 16
    explore: bool = False  # whether to refit even if the weights look good


class Declined(NamedTuple):
    """Why importance sampling gave up, and its last two pools."""

    reason: str
    pool: Weighted


def importance_sample(
    coordinates: Standardised, plan: Plan, n_draws: int, rng: np.random.Generator
) -> Sample | Declined:
    """Return draws, or the reason for giving up."""
    target, n_scalars = coordinates.target, coordinates.n_scalars
    proposal = Proposal.initial(coordinates)
    surrogate = find_surrogate(coordinates, rng)
    estimate = surrogate.estimate if surrogate else lambda x: (target(x), 0 * x[0])

    def weigh(size: float) -> Weighted:
        target.progress.expect(int(size))
        z, log_density = proposal.sample(int(min(size, _LARGEST_BATCH)), rng)
        points, log_jacobian = coordinates.place(z)
        values, noise = estimate(points)
        log_weight = np.fmax(values + noise + log_jacobian - log_density, -np.inf)
        return Weighted(z, log_weight, points, noise)

    # A predicted efficiency knows of mass that proposals seldom hit. Weights do not.
    predicted, wanted = coordinates.efficiency or 1, _WANTED * n_draws
    least_size = max((1 if surrogate else _LEAST_POOL) * n_draws, wanted / predicted)
    pool = weigh(_PILOT / predicted)
    spent, earlier, history, flat = len(pool), None, list[float](), False
    while True:
        # Each of the last two pools counts as much as it is worth.
        latest = Weighted(pool.z, pool.log_weight + np.log(pool.efficiency))
        watch = plan.least_distance if pool.ess > _LEAST_ESS else 0
        if watch and target.boundary_distance(pool.points, pool.weight) < watch:
            return Declined("the sample reaches towards a boundary", latest + earlier)

        enough = pool.ess >= wanted and len(pool) >= least_size
        efficiencies = [*history, pool.efficiency]
        stalled = max(efficiencies[-2:]) < _PROGRESS * max(history[:-1], default=0)
        spreading = plan.explore and len(history) < _LEAST_REFITS
        spreading |= earlier is not None and _has_spread(pool, earlier, n_scalars)
        fault = ""
        if (flat or spreading) and pool.ess > _LEAST_ESS:
            fault = "the sample kept spreading"
        elif pool.efficiency < plan.least_efficiency:
            fault = f"{pool.efficiency:.1%} of the proposals counted"
        elif enough and pool.pareto_k > RELIABLE_K:
            fault = f"the weights' Pareto k was {pool.pareto_k:.2f}"
        elif enough:
            sample = _resample(target, pool, n_draws, rng)
            if sample.shortfall is None:
                return sample
            wanted = 1.5 * pool.ess
        best = earlier.ess if earlier else 0
        learning = not stalled or (fault and max(pool.ess, best) > _LEAST_ESS)
        mendable = learning and len(history) < plan.most_refits
        if spent > _BUDGET * n_draws or (fault and not mendable):
            if not plan.least_efficiency:
                return _resample(target, pool, n_draws, rng)
            return Declined(fault or "its budget was spent", latest + earlier)

        poor = 2 * pool.efficiency < min(predicted, _USUAL_EFFICIENCY) and not enough
        if mendable and (fault or poor):
            # While it spreads, flat margins put many proposals at the sample's edges.
            flat = spreading
            both = (latest + earlier).flattened(n_scalars, 1.0 if flat else 0.5)
            both = both.truncated()
            proposal = Proposal.fit(coordinates, both, both.ess, explore=flat)
            earlier, history = latest, efficiencies
            batch = pool = weigh(2 * _PILOT if flat else min(2 * len(pool), n_draws))
        else:
            # If a few outsize weights are to blame, the ESS grows faster than the pool.
            size = min(1.1 * wanted / pool.efficiency, 2 * max(len(pool), least_size))
            batch = weigh(max(size, least_size, len(pool) + _PILOT / 3) - len(pool))
            pool += batch
        spent += len(batch)


def _has_spread(pool: Weighted, earlier: Weighted, n_scalars: int) -> bool:
    """Tell whether more than `_SPILL` lies beyond where an earlier pool had `_EDGE`.

    Proposals that leave a bent ridge get no weight, so the weights can look perfect
    while its end is missing. Only the next fit, which follows it further, shows that.
    """
    if earlier.ess < _LEAST_ESS:
        return True
    z, levels = pool.z[:n_scalars], np.array([_EDGE, 1 - _EDGE])
    edges = weighted_quantiles(earlier.z[:n_scalars], earlier.weight, levels)
    beyond = np.vstack([z < edges[:, :1], z > edges[:, 1:]])
    return bool((beyond @ pool.weight > _SPILL).any())


def _resample(
    target: Target, pool: Weighted, n_draws: int, rng: np.random.Generator
) -> Sample:
    repeats = pool.repeats(n_draws, rng)
    points = np.repeat(pool.points, repeats, axis=1)
    assured = is_assured(np.repeat(repeats, repeats), worst_order=True)
    shortfall = None if assured else find_shortfall(target.report(points), repeats)
    return Sample(points, *pool.evidence, shortfall, pool.pareto_k)
