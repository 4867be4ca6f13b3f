"""The independence sampler: all proposals at once, from an adapted density.

Each proposal enters the chain a random number of times whose mean is proportional
to its importance weight (a self-regenerative chain, with systematic counts). That
wastes fewer proposals than Metropolis–Hastings does, and since repeats stay adjacent
the usual ESS and R-hat see them.
"""

import numpy as np

from skflexsurv._inference.proposal import Proposal
from skflexsurv._inference.sample import Promise, Sample
from skflexsurv._inference.walls import wall_distance
from skflexsurv._inference.weights import Weighted

_CHEAP_ROWS = 1500  # below this, fixed costs outweigh a few thousand more proposals
_MOST_PROPOSALS_PER_DRAW = 100
_LARGEST_BATCH = 40_000
_MOST_REFITS = 8
_FEW_COEFFICIENTS = 2  # up to this many, proposals find their way into the walls
_NO_WEIGHT = -1e300

# Efficiencies, in ESS for each proposal.
_GOOD = 0.7  # a refit would hardly improve on this
_NEAT = 0.6  # the normal approximation reaches this unless a tail is long
_REGULAR = 0.35  # and this unless the posterior is far from elliptical
_FAIR = 0.2  # below this, the weights that would reveal a missed tail are too rare
_POOR = 0.05  # not worth refitting from


class _Batches:
    """The proposals evaluated so far, and the density that the next will come from."""

    def __init__(self, proposal: Proposal, rng: np.random.Generator) -> None:
        self.proposal, self.rng = proposal, rng
        self.posterior = proposal.transport.posterior
        self.seen: list[Weighted] = []
        self.kept: list[Weighted] = []  # those that the draws will come from
        self.refits = 0
        self.cheap = self.posterior.likelihood.n_rows < _CHEAP_ROWS

    def add(self, size: int) -> Weighted:
        points, log_density = self.proposal.sample(size, self.rng)
        log_weight = self.posterior(points) - log_density
        log_weight[~np.isfinite(log_weight)] = _NO_WEIGHT
        self.seen.append(Weighted(points, log_weight))
        self.kept.append(self.seen[-1])
        return self.seen[-1]

    def refit(self, keep: bool) -> None:
        """Fit to the latest batches, each counting as much as it is worth."""
        pool = Weighted.join(
            [
                Weighted(b.points, b.log_weight + np.log(b.efficiency))
                for b in self.seen[-3:]
            ]
        ).flattened(self.posterior.n_lead)
        fitted = pool.levelled(50 + 8 * self.posterior.dimension)
        self.proposal = Proposal.fit(self.proposal.transport, *fitted)
        self.refits += 1
        if not keep:
            self.kept = []

    def are_failing(self, patience: int) -> bool:
        """Tell whether the efficiency is still too low after so many batches."""
        best, count = max(b.efficiency for b in self.seen[-2:]), len(self.seen)
        return count >= patience and best < (_FAIR if count > patience + 1 else _POOR)

    def probes_due(self, distance: float) -> int:
        """Return how many refits are still owed; each reaches further out."""
        # In many dimensions a low efficiency says nothing of irregularity.
        first = 1.0 if self.posterior.is_wide else self.seen[0].efficiency
        if first < _REGULAR or distance < 2:
            return 4 - self.refits
        return (2 if self.cheap and first < _NEAT else 0) - self.refits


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
    batches = _Batches(proposal, rng)
    posterior, cheap, n_draws = batches.posterior, batches.cheap, promise.n_sampled
    patience = 1 if worth or posterior.is_wide else 2 if posterior.dimension > 10 else 3
    wanted = 0.55 * n_draws  # twice the promise, which resampling dilutes
    budget = _MOST_PROPOSALS_PER_DRAW * max(n_draws, 4000)
    size = 1200 if cheap else 600
    while True:
        posterior.progress.expect(size if batches.seen else max(size, n_draws))
        batch = batches.add(size)
        pool = Weighted.join(batches.kept)
        budget -= size

        distance = wall_distance(posterior, batch.points, batch.weight)
        # In many dimensions refits cannot follow the tail that leads to a wall.
        walled = distance < (2 if posterior.is_wide else 1) and batch.ess > 100
        walled &= posterior.n_coef > _FEW_COEFFICIENTS
        if may_give_up and (walled or budget <= 0 or batches.are_failing(patience)):
            return None
        if (probes := batches.probes_due(distance)) > 0:
            batches.refit(keep=not cheap and pool.efficiency > 0.5)
            size = min(2 * size, 4000 if cheap or batch.efficiency < _REGULAR else 1200)
            if probes == 1 and cheap:
                size = max(size, int(1.5 * n_draws))
            continue

        if (pool.ess >= wanted and len(pool) >= n_draws) or budget <= 0:
            repeats = pool.repeats(n_draws, rng)
            draws = promise.to_draws(np.repeat(pool.points, repeats, axis=1))
            shortfall = (
                None if promise.is_assured_by(repeats) else promise.shortfall(draws)
            )
            if shortfall is None or budget <= 0:
                return Sample("independence", draws, pool.evidence, shortfall)
            wanted = 1.5 * pool.ess

        efficiency, ess = batch.efficiency, pool.ess
        spoilt = pool.weight.max() * ess > 0.01 * wanted  # by one outsize weight
        early = worth < ess < wanted / 2
        if batches.refits < _MOST_REFITS and efficiency < _GOOD and (early or spoilt):
            batches.refit(keep=pool.efficiency > 0.5)
            efficiency, ess = max(efficiency, _FAIR), ess if batches.kept else 0.0
        missing = n_draws - sum(map(len, batches.kept))
        if missing > 0 and cheap:
            missing += n_draws // 2
        for_ess = min(1.1 * (wanted - ess) / efficiency, _LARGEST_BATCH)
        size = int(max(for_ess, missing, 300))
