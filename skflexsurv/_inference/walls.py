"""Whether a sample comes near skew ±1, where the posterior is hard to see.

There the error has no short side, so every row is a hard constraint on the
coefficients. With many of them the region that is left is too thin for proposals or
trajectories to find, yet under Jeffreys' prior it can hold a fifth of the mass, and
no diagnostic of the sample shows that it is missing.
"""

import numpy as np

from skflexsurv._inference.posterior import LogPosterior
from skflexsurv._typing import FloatArray

_FEW_COEFFICIENTS = 6  # up to this many, proposals do find the region
_THIN = 0.1  # 1 - skew² at the wall


def is_near_wall(posterior: LogPosterior, points: FloatArray) -> bool:
    """Tell whether the short side can have fewer events than there are coefficients.

    It matters only if the sample, or the prior's central 95%, reaches the wall.
    """
    lead = points[: posterior.n_lead, :4].copy()
    lead[0] = *np.quantile(points[0], [0.002, 0.998]), -2, 2
    form = posterior.from_lead(lead)[2]
    room = posterior.problem.model.location_width(form) ** 2
    on_short_side = posterior.n_events * room[:2].min() / 4
    return bool(on_short_side < posterior.n_coef + 1 and room.min() < _THIN)


def hides_mass(posterior: LogPosterior, points: FloatArray) -> bool:
    """Tell whether an independence sampler's points cannot be trusted."""
    return posterior.n_coef > _FEW_COEFFICIENTS and is_near_wall(posterior, points)
