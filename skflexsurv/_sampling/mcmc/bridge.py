"""The marginal likelihood from posterior draws, by bridge sampling."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from skflexsurv._sampling.importance.proposal import Proposal
from skflexsurv._sampling.importance.transport import Transport
from skflexsurv._sampling.result import Evidence, effective_size
from skflexsurv._typing import FloatArray


def bridge_evidence(
    transport: Transport,
    points: FloatArray,
    log_density: FloatArray,
    rng: np.random.Generator,
) -> Evidence:
    """Solve the optimal bridge's equation, for chains that lie end to end.

    Half the points shape the other end of the bridge and the rest cross it: using
    any for both would bias the result.
    """
    half = points.shape[1] // 2
    proposal = Proposal.fit(
        transport, points[:, :half], np.full(half, 1 / half), half / 3
    )
    sampled = log_density[half:] - proposal.log_density(points[:, half:])
    fresh, log_proposal = proposal.sample(len(sampled), rng)
    proposed = np.nan_to_num(transport.posterior(fresh) - log_proposal, nan=-np.inf)

    def imbalance(log_evidence: float) -> float:
        return (
            expit(proposed - log_evidence).sum() - expit(log_evidence - sampled).sum()
        )

    low = min(sampled.min(), proposed.max()) - 50
    log_evidence = brentq(imbalance, low, sampled.max() + 50, xtol=1e-8)
    there, back = expit(proposed - log_evidence), expit(log_evidence - sampled)
    back_ess = float(effective_size(back[None], "mean"))
    variance = there.var() / len(there) + back.var() / back_ess
    return Evidence(log_evidence, float(np.sqrt(variance) / there.mean()))
