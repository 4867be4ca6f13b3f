"""The independence sampler: all proposals at once, from an adapted density.

Each proposal enters the chain a random number of times whose mean is proportional
to its importance weight: the self-regenerative chain of Sahu and Zhigljavsky (2003),
with systematic counts. It wastes fewer proposals than Metropolis–Hastings does, and
since repeats stay adjacent the usual ESS and R-hat see them.
"""

import numpy as np

from skflexsurv._inference.proposal import Proposal
from skflexsurv._inference.sample import Promise, Sample
from skflexsurv._inference.walls import hides_mass
from skflexsurv._inference.weights import Weighted

_CHEAP_ROWS = 1500  # below this, fixed costs outweigh a few thousand more proposals
_MOST_REFITS = 8
_MOST_PROPOSALS_PER_DRAW = 100
_LARGEST_BATCH = 40_000
_NO_WEIGHT = -1e300

# Efficiencies, in ESS for each proposal.
_GOOD = 0.7  # a refit would hardly improve on this
_FAIR = 0.25  # one more refit will probably be the last
_POOR = 0.07  # walkers are quicker, unless the dimension is low

TRACE: list[object] = []


def sample_independently(
    proposal: Proposal,
    promise: Promise,
    rng: np.random.Generator,
    may_give_up: bool,
    worth: float = 0.0,
) -> Sample | None:
    """Sample to the promise or the cap; None if it gave up in favour of walkers.

    ``worth`` is the ESS that ``proposal`` was fitted to, if any.
    """
    posterior = proposal.transport.posterior
    n_draws, dimension = promise.n_draws, posterior.dimension
    cheap = posterior.likelihood.n_rows < _CHEAP_ROWS
    wanted = max(0.55 * n_draws, 600)
    budget = _MOST_PROPOSALS_PER_DRAW * max(n_draws, 4000)
    size = 1200 if cheap else 600
    seen: list[Weighted] = []
    kept: list[Weighted] = []  # from the present proposal, or from good ones before it
    refits = 0
    while True:
        posterior.progress.expect(size if seen else max(size, n_draws))
        points, log_density = proposal.sample(size, rng)
        log_weight = posterior(points) - log_density
        batch = Weighted(
            points, np.where(np.isfinite(log_weight), log_weight, _NO_WEIGHT)
        )
        seen.append(batch)
        kept.append(batch)
        budget -= size
        pool = Weighted.join(kept)
        TRACE.append((size, round(batch.efficiency, 3), round(pool.ess)))

        if (
            may_give_up
            and pool.ess > 100
            and hides_mass(posterior, pool.resample(1000, rng))
        ):
            return None
        if (pool.ess >= wanted and len(pool) >= n_draws) or budget <= 0:
            draws = promise.to_draws(pool.resample(n_draws, rng))
            shortfall = promise.shortfall(draws)
            if shortfall is None or (budget <= 0 and not may_give_up):
                return Sample("independence", draws, pool.evidence, shortfall)
            wanted = 1.5 * pool.ess
        if may_give_up and (budget <= 0 or _is_hopeless(seen, dimension, worth)):
            return None

        efficiency, ess = batch.efficiency, pool.ess
        spoilt = pool.weight.max() * ess > 0.01 * wanted  # by one outsize weight
        early = worth < ess < wanted / 2
        if refits < _MOST_REFITS and efficiency < _GOOD and (early or spoilt):
            proposal = _refit(proposal, seen)
            refits += 1
            if pool.efficiency < 0.5:
                kept, ess = [], 0.0
            if efficiency < _FAIR and batch.ess < 400 + 30 * dimension:
                size = min(2 * size, _LARGEST_BATCH)
                continue
            efficiency = min(1.3 * efficiency, _GOOD)
        missing = n_draws - sum(map(len, kept))
        if missing > 0 and cheap:
            missing += n_draws // 2
        for_ess = min(1.15 * (wanted - ess) / efficiency, _LARGEST_BATCH)
        size = int(max(for_ess, missing, 300))


def _is_hopeless(seen: list[Weighted], dimension: int, worth: float) -> bool:
    patience = 2 if worth else 1 if dimension > 40 else 2 if dimension > 10 else 6
    return len(seen) >= patience and max(b.efficiency for b in seen[-2:]) < _POOR


def _refit(proposal: Proposal, seen: list[Weighted]) -> Proposal:
    """Fit to the latest batches, each counting as much as it is worth."""
    pool = Weighted.join(
        [Weighted(b.points, b.log_weight + np.log(b.efficiency)) for b in seen[-3:]]
    )
    return Proposal.fit(proposal.transport, *pool.levelled(50 + 8 * len(pool.points)))
