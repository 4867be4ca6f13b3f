"""The proper prior, expressed in the units of the modelled response.

The constants come from ``tests/benchmarks/prior_constants.py``.
"""

import numpy as np

from skflexsurv._data.observations import Censoring, Observations, winsorise
from skflexsurv._model.problem import NormalPrior
from skflexsurv.families._priors import InverseGammaPrior

SKEW_PRIOR = (2.0, 2.0)
SCALE_PRIOR = (0.5, 0.75)  # inverse-gamma shape and rate
INTERCEPT_SD = 10.0
COEF_SD = 2.5  # with many events for each column
PREDICTOR_SD = 0.8  # of all the columns' effects together, with few events for each
EVENTS_PER_COLUMN = 5.0  # where the one gives way to the other


def response_units(observations: Observations) -> tuple[float, float]:
    """Return the centre and the sd by which the response is standardised."""
    rows = observations[observations.informative]
    typical = winsorise(observations.typical, rows.weight)
    centre = np.average(typical, weights=rows.weight)
    width = np.where(rows.censoring == Censoring.INTERVAL, rows.upper - rows.lower, 0)
    if (typical != observations.typical).any():  # a wild bound makes a wild width too
        width = np.minimum(width, 2 * np.ptp(typical))
    variance = np.average((typical - centre) ** 2 + width**2 / 12, weights=rows.weight)
    if np.sqrt(variance) > 1e-12 * abs(centre) + 1e-12 * observations.log_time:
        return float(centre), float(np.sqrt(variance))
    # Equal responses: log times are free of units, and other values set their own.
    return float(centre), 1.0 if observations.log_time else float(abs(centre) or 1)


def automatic_coef_sd(n_columns: int, observations: Observations) -> float:
    """Return the sd of a standardised coefficient, which shrinks on wide data."""
    n_events = observations.weight[observations.upper < np.inf].sum()
    crowding = (EVENTS_PER_COLUMN * n_columns / n_events) ** 2
    shrinkage = crowding / (1 + crowding) * n_columns / PREDICTOR_SD**2
    return float((COEF_SD**-2 + shrinkage) ** -0.5)


def proper_prior(
    observations: Observations, coef_sd: float, fixed_scale: float | None
) -> tuple[NormalPrior, InverseGammaPrior]:
    """Return the priors on the location and on the scale."""
    centre, unit = response_units(observations)
    unit = max(unit, fixed_scale or 0.0)  # the location is no sharper than the errors
    shape, rate = SCALE_PRIOR
    location = NormalPrior(centre, INTERCEPT_SD * unit, coef_sd * unit)
    return location, InverseGammaPrior(shape, rate * unit)
