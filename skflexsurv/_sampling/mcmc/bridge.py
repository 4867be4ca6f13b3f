"""The normalising constant from chains, by bridge sampling (Meng and Wong, 1996)."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from skflexsurv._sampling.diagnostics import effective_size
from skflexsurv._sampling.target import Standardised
from skflexsurv._sampling.transport.proposal import Proposal
from skflexsurv._sampling.weights import Weighted
from skflexsurv._typing import FloatArray


def bridge_evidence(
    coordinates: Standardised,
    z: FloatArray,
    log_density: FloatArray,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Return the log constant c and its standard error, for chains end to end.

    With r the log of target over proposal, c solves ``Σ expit(r - c)`` over proposals
    ``= Σ expit(c - r)`` over draws. Half the draws fit the proposal and the others
    enter the sum: using any for both would bias the result.
    """
    half = z.shape[1] // 2
    proposal = Proposal.fit(
        coordinates, Weighted(z[:, :half], np.zeros(half)), half / 3
    )
    sampled = log_density[half:] - proposal.log_density(z[:, half:])
    fresh, log_proposal = proposal.sample(len(sampled), rng)
    proposed = coordinates(fresh) - log_proposal

    def imbalance(c: float) -> float:
        return expit(proposed - c).sum() - expit(c - sampled).sum()

    low = min(sampled.min(), proposed.max()) - 50
    c = brentq(imbalance, low, sampled.max() + 50, xtol=1e-8)
    there, back = expit(proposed - c), expit(c - sampled)
    back_ess = float(effective_size(back[None], "mean"))
    variance = there.var() / len(there) + back.var() / back_ess
    return c, float(np.sqrt(variance) / there.mean())
