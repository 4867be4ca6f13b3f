"""The independence sampler: all proposals at once, from an adapted density.

Each proposal enters the chain a random number of times whose mean is proportional
to its importance weight: the self-regenerative chain of Sahu and Zhigljavsky (2003),
with systematic counts. It wastes fewer proposals than Metropolis–Hastings does, and
since repeats stay adjacent the usual ESS and R-hat see them.
"""

from typing import NamedTuple

import numpy as np

from skflexsurv._inference.approximation import Normal
from skflexsurv._inference.posterior import LogPosterior
from skflexsurv._inference.proposal import Proposal
from skflexsurv._inference.sample import Evidence, Promise, Sample
from skflexsurv._typing import FloatArray

_CHEAP_ROWS = 1500  # below this, fixed costs outweigh a few thousand more proposals
_MOST_REFITS = 8
_MOST_PROPOSALS_PER_DRAW = 100
_LARGEST_BATCH = 40_000
_GOOD = 0.7  # efficiency (ESS per proposal) that a refit would hardly improve
_FAIR = 0.25  # efficiency from which one more refit is taken to be the last


class _Batch(NamedTuple):
    points: FloatArray
    log_weight: FloatArray

    @property
    def weight(self) -> FloatArray:
        weight = np.exp(self.log_weight - self.log_weight.max())
        return np.nan_to_num(weight / weight.sum(), nan=1 / len(weight))

    @property
    def ess(self) -> float:
        if self.log_weight.max() == -np.inf:
            return 1.0
        return float(1 / np.square(self.weight).sum())

    @property
    def efficiency(self) -> float:
        return self.ess / len(self.log_weight)


def _join(batches: list[_Batch]) -> _Batch:
    return _Batch(
        *(np.concatenate(part, axis=-1) for part in zip(*batches, strict=True))
    )


def sample_independently(
    posterior: LogPosterior,
    normal: Normal,
    promise: Promise,
    rng: np.random.Generator,
    may_give_up: bool,
) -> Sample | None:
    """Sample to the promise or the cap; None if it gave up in favour of HMC."""
    n_draws, dimension = promise.n_draws, posterior.dimension
    cheap = posterior.likelihood.n_rows < _CHEAP_ROWS
    wanted = max(n_draws * (1.0 if cheap else 0.6), 600)
    budget = _MOST_PROPOSALS_PER_DRAW * max(n_draws, 4000)
    proposal = Proposal.from_normal(normal, posterior.n_lead, posterior.n_events)
    size = 1200 if cheap else 600
    seen: list[_Batch] = []
    kept: list[_Batch] = []
    refits = 0
    while True:
        posterior.progress.expect(size if seen else max(size, n_draws))
        points, log_density = proposal.sample(size, rng)
        log_weight = np.nan_to_num(
            posterior(points) - log_density, nan=-np.inf, posinf=-np.inf, neginf=-np.inf
        )
        seen.append(_Batch(points, log_weight))
        kept.append(seen[-1])
        budget -= size
        pool = _join(kept)
        efficiency, ess = seen[-1].efficiency, pool.ess
        TRACE.append((size, round(efficiency, 3), round(ess)))
        if (ess >= wanted and len(pool.log_weight) >= n_draws) or budget <= 0:
            draws = promise.to_draws(_resample(pool, n_draws, rng))
            shortfall = promise.shortfall(draws)
            if shortfall is None or budget <= 0:
                if shortfall and may_give_up:
                    return None
                return Sample("independence", draws, _evidence(pool), shortfall)
            wanted = 1.5 * ess
        if may_give_up and _hopeless(seen, dimension):
            return None

        spoilt = pool.weight.max() * wanted > 25 * ess / wanted
        if (
            refits < _MOST_REFITS
            and efficiency < _GOOD
            and (ess < wanted / 2 or spoilt)
        ):
            proposal = _refit(seen, normal, posterior.n_lead)
            refits += 1
            if pool.efficiency < 0.5:
                kept, ess = [], 0.0
            if efficiency < _FAIR and size * efficiency < 400 + 30 * dimension:
                size = min(2 * size, _LARGEST_BATCH)
                continue
            efficiency = min(1.3 * efficiency, _GOOD)
        missing = n_draws - sum(len(batch.log_weight) for batch in kept)
        size = int(np.clip(1.15 * (wanted - ess) / efficiency, 300, _LARGEST_BATCH))
        size = max(size, missing)


TRACE: list[object] = []


def _hopeless(seen: list[_Batch], dimension: int) -> bool:
    """Tell whether HMC is likely to be quicker, which it is in many dimensions only."""
    best = max(batch.efficiency for batch in seen[-2:])
    if dimension > 40:
        return best < 0.1
    return dimension > 12 and len(seen) >= 4 and best < 0.06


def _refit(seen: list[_Batch], normal: Normal, n_lead: int) -> Proposal:
    """Fit a proposal to the latest batches, each counting as much as it is worth."""
    points, log_weight = _join(
        [
            _Batch(batch.points, batch.log_weight + np.log(batch.efficiency))
            for batch in seen[-3:]
        ]
    )
    weight = _cap(_Batch(points, log_weight).weight, 50 + 8 * len(points))
    matter = weight > 1e-5 * weight.max()
    weight = weight[matter] / weight[matter].sum()
    ess = float(1 / (weight @ weight))
    return Proposal.fit(normal, n_lead, points.compress(matter, axis=1), weight, ess)


def _cap(weight: FloatArray, ess: float) -> FloatArray:
    """Level the largest weights, just enough to reach ``ess``."""
    weight = np.maximum(weight, 1e-100)
    caps = np.sort(weight)
    capped = np.arange(len(caps))[::-1]
    sums, squares = (
        np.cumsum(caps) + capped * caps,
        np.cumsum(caps**2) + capped * caps**2,
    )
    enough = np.flatnonzero(sums**2 >= min(ess, len(caps) / 3) * squares)
    return np.minimum(weight, caps[enough[-1]])


def _resample(pool: _Batch, n_draws: int, rng: np.random.Generator) -> FloatArray:
    cumulative = np.cumsum(pool.weight)
    levels = (rng.random() + np.arange(n_draws)) * (cumulative[-1] / n_draws)
    return pool.points.take(np.searchsorted(cumulative, levels), axis=1, mode="clip")


def _evidence(pool: _Batch) -> Evidence:
    size = len(pool.log_weight)
    log_mean = pool.log_weight.max() - np.log(pool.weight.max() * size)
    return Evidence(float(log_mean), float(np.sqrt(max(1 / pool.ess - 1 / size, 0))))
