"""How near a sample comes to skew ±1, where the posterior is hard to see.

There the error has no short side, so every row is a hard constraint on the
coefficients. With several of them the region that is left is too thin for proposals
or trajectories to find, yet under Jeffreys' prior it can hold much of the mass, and
neither the weights nor the ESS show that it is missing.
"""

import numpy as np

from skflexsurv._inference.warp import weighted_quantiles
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._typing import FloatArray

_EDGES = np.array([0.002, 0.998])
_THIN = 0.1  # 1 - skew² at the wall
_STEEP = 20  # with more coefficients, the density falls faster from edge to wall


def wall_distance(
    posterior: LogPosterior, points: FloatArray, weight: FloatArray
) -> float:
    """Return the events on the short side for each coefficient, at the sample's edge.

    Below 1 the wall may hold mass; in simulations above 1 it held 0.1% at most. The
    result is infinite if neither the sample nor the prior's central 95% reaches it.
    """
    lead = points[: posterior.n_lead, :4].copy()
    lead[0] = *weighted_quantiles(points[0], weight, _EDGES), -2, 2
    room = posterior.problem.model.location_width(posterior.from_lead(lead)[2]) ** 2
    if room.min() >= _THIN:
        return np.inf
    each = posterior.n_events * room[:2].min() / 4 / (posterior.n_coef + 1)
    return float(each * np.sqrt(max(posterior.n_coef / _STEEP, 1)))
