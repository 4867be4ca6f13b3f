"""The independence sampler: all proposals at once, from an adapted density.

Each proposal enters the chain a random number of times whose mean is proportional
to its importance weight (a self-regenerative chain, with systematic counts). That
wastes fewer proposals than Metropolis–Hastings does, and since repeats stay adjacent
the usual ESS and R-hat see them.
"""

import math

import numpy as np

from skflexsurv._sampling.grid.proposal import Slices
from skflexsurv._sampling.importance.proposal import Proposal
from skflexsurv._sampling.importance.weights import Weighted
from skflexsurv._sampling.result import Promise, Sample
from skflexsurv._sampling.subsampling import Density
from skflexsurv._sampling.target import Target

_CHEAP_ROWS = 1500  # below this, fixed costs outweigh a few thousand more proposals
_MOST_PROPOSALS_PER_DRAW = 100
_LARGEST_BATCH = 40_000
_MOST_REFITS = 8
_FEW_COEFFICIENTS = 2  # up to this many, proposals find their way into the walls
_NO_WEIGHT = -1e300
_WANTED = 0.55  # ESS for each draw: twice the promise, which resampling dilutes

# Efficiencies, in ESS for each proposal.
_GOOD = 0.7  # a refit would hardly improve on this
_NEAT = 0.6  # the normal approximation reaches this unless a tail is long
_REGULAR = 0.35  # and this unless the posterior is far from elliptical
_FAIR = 0.2  # below this, the weights that would reveal a missed tail are too rare
_POOR = 0.05  # not worth refitting from
_HOPELESS = 0.03  # walkers do better
_MISLED = 25  # slices may take so many times the proposals that they foretold


def _is_cheap(posterior: Target) -> bool:
    return posterior.n_units < _CHEAP_ROWS


def _weigh(
    proposal: Proposal | Slices, target: Density, size: int, rng: np.random.Generator
) -> Weighted:
    points, log_density = proposal.sample(size, rng)
    log_weight = target(points) - log_density
    undefined = ~np.isfinite(log_weight)
    log_weight[undefined], points[:, undefined] = _NO_WEIGHT, 0
    return Weighted(points, log_weight)


def _resample(pool: Weighted, promise: Promise, rng: np.random.Generator) -> Sample:
    repeats = pool.repeats(promise.n_sampled, rng)
    draws = np.repeat(pool.points, repeats, axis=1)
    return Sample(
        "independence", draws, pool.evidence, promise.shortfall(draws, repeats)
    )


class Batches:
    """The proposals evaluated so far, and the density that the next will come from.

    Attributes
    ----------
    regular : bool
        Whether a first small batch shows no sign of hidden mass or a long tail.
    """

    def __init__(
        self, proposal: Proposal, target: Density, rng: np.random.Generator
    ) -> None:
        self.proposal, self.target, self.rng = proposal, target, rng
        self.posterior = proposal.transport.posterior
        self.seen: list[Weighted] = []
        self.kept: list[Weighted] = []  # those that the draws will come from
        self.refits = 0
        self.cheap = _is_cheap(self.posterior)
        self.add(1200 if self.cheap else 600)
        normal = proposal.transport.normal
        self.regular = (
            self.seen[0].efficiency >= _REGULAR
            and self.distance >= 2
            and not self.posterior.hidden_mass(normal)
        )
        if not self.regular:  # a surrogate is made for the normal, which is far off
            self.target = self.posterior

    def add(self, size: int) -> None:
        """Evaluate so many more."""
        batch = _weigh(self.proposal, self.target, size, self.rng)
        self.seen.append(batch)
        self.kept.append(batch)
        self.distance = self.posterior.boundary_distance(batch.points, batch.weight)

    def refit(self, keep: bool) -> None:
        """Fit to the latest batches, each counting as much as it is worth."""
        pool = Weighted.join(
            [
                Weighted(b.points, b.log_weight + np.log(b.efficiency))
                for b in self.seen[-3:]
            ]
        ).flattened(self.posterior.n_scalars)
        fitted = pool.levelled(50 + 8 * self.posterior.dimension)
        self.proposal = Proposal.fit(self.proposal.transport, *fitted)
        self.refits += 1
        if not keep:
            self.kept = []

    def are_failing(self, patience: int) -> bool:
        """Tell whether the efficiency is still too low after so many batches."""
        best, count = max(b.efficiency for b in self.seen[-2:]), len(self.seen)
        return count >= patience and best < (_FAIR if count > patience + 1 else _POOR)

    def probes_due(self) -> int:
        """Return how many refits are still owed; each reaches further out."""
        # In many dimensions a low efficiency says nothing of irregularity.
        first = 1.0 if self.posterior.is_wide else self.seen[0].efficiency
        if first < _REGULAR or self.distance < 2:
            return 4 - self.refits
        return (2 if self.cheap and first < _NEAT else 0) - self.refits


def sample_from_slices(
    slices: Slices, target: Density, promise: Promise, rng: np.random.Generator
) -> Sample | None:
    """Sample to the promise; None if the slices are too inefficient, or misled."""
    n_draws, posterior = promise.n_sampled, slices.posterior
    if slices.efficiency < _HOPELESS:
        return None
    wanted = _WANTED * n_draws
    goal = max(
        wanted / slices.efficiency, n_draws * (1.5 if _is_cheap(posterior) else 1)
    )
    budget = min(_MISLED * goal, _MOST_PROPOSALS_PER_DRAW / 2 * n_draws)
    batches: list[Weighted] = []
    while goal <= budget:
        while (missing := math.ceil(goal) - sum(map(len, batches))) > 0:
            posterior.progress.expect(missing)
            batches.append(_weigh(slices, target, min(missing, _LARGEST_BATCH), rng))
        batches = [pool := Weighted.join(batches)]
        if pool.ess >= wanted:
            sample = _resample(pool, promise, rng)
            if sample.shortfall is None:
                return sample
            wanted = 1.5 * pool.ess
        # If a few outsize weights are to blame, the ESS grows with the count squared.
        goal = 1.15 * len(pool) * math.sqrt(wanted / pool.ess)
    return None


def sample_adaptively(
    batches: Batches, promise: Promise, may_give_up: bool, worth: float = 0.0
) -> Sample | None:
    """Refit and sample, to the promise or the cap; None if it gave up.

    ``worth`` is the ESS that the first proposal was fitted to, if any.
    """
    posterior, cheap, n_draws = batches.posterior, batches.cheap, promise.n_sampled
    patience = 1 if worth or posterior.is_wide else 2 if posterior.dimension > 10 else 3
    wanted = _WANTED * n_draws
    budget = _MOST_PROPOSALS_PER_DRAW * max(n_draws, 4000)
    size = 0
    while True:
        if size:
            posterior.progress.expect(size)
            batches.add(size)
        batch, pool = batches.seen[-1], Weighted.join(batches.kept)
        budget -= len(batch)

        # In many dimensions refits cannot follow the tail that leads to a wall.
        walled = batches.distance < (2 if posterior.is_wide else 1) and batch.ess > 100
        walled &= posterior.n_coef > _FEW_COEFFICIENTS
        if may_give_up and (walled or budget <= 0 or batches.are_failing(patience)):
            return None
        if (probes := batches.probes_due()) > 0:
            batches.refit(keep=not cheap and pool.efficiency > 0.5)
            most = 4000 if cheap or batch.efficiency < _REGULAR else 1200
            size = min(2 * len(batch), most)
            if probes == 1 and cheap:
                size = max(size, int(1.5 * n_draws))
            continue

        if (pool.ess >= wanted and len(pool) >= n_draws) or budget <= 0:
            sample = _resample(pool, promise, batches.rng)
            if sample.shortfall is None or budget <= 0:
                return sample
            wanted = 1.5 * pool.ess

        efficiency, ess = batch.efficiency, pool.ess
        spoilt = pool.weight.max() * ess > 0.01 * wanted  # by one outsize weight
        if (
            spoilt
            and len(batches.seen) > 1
            and may_give_up
            and batches.regular
            and not (cheap or worth)
        ):
            return None  # on many rows, slices learn a tail for less than refits do
        early = worth < ess < wanted / 2
        if batches.refits < _MOST_REFITS and efficiency < _GOOD and (early or spoilt):
            batches.refit(keep=pool.efficiency > 0.5)
            efficiency, ess = max(efficiency, _FAIR), ess if batches.kept else 0.0
        missing = n_draws - sum(map(len, batches.kept))
        if missing > 0 and cheap:
            missing += n_draws // 2
        for_ess = min(1.1 * (wanted - ess) / efficiency, _LARGEST_BATCH)
        size = int(max(for_ess, missing, 300))
