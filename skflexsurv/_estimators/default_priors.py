"""The default proper priors, in units that censoring cannot shrink.

When a test stops on one day, nearly all recorded times are equal, and their sd says
nothing of the lives. So the units here rest on the events. The constants are tried in
``tests/benchmarks/prior_constants.py``.
"""

import numpy as np
from scipy.linalg import lstsq

from skflexsurv._data.design import Design
from skflexsurv._data.observations import Censoring, Observations, winsorise
from skflexsurv._model.problem import NormalPrior
from skflexsurv._typing import FloatArray
from skflexsurv.families._priors import DIFFUSE_SHAPE, InverseGammaPrior

SKEW_PRIOR = (2.0, 2.0)
SCALE_PRIOR_SHAPE = 0.5  # of the inverse gamma: the weight of half an event
INTERCEPT_SD = 10.0
COEF_SD = 2.5  # unless the design is crowded
EVENTS_PER_COLUMN = 10  # a design with fewer is crowded (Peduzzi et al., 1995)
SCALE_COEF_SD, CURE_COEF_SD = 0.5, 1.0  # for each sd of a column
SHARING = 0.5  # k columns each get k ** -SHARING of that: they share one variance
GROUP_SD = 1.0  # the scale of its half-normal prior

_SIDES = Censoring.LEFT, Censoring.RIGHT


def ancillary_sd(name: str, n_columns: int) -> float:
    """Return the prior sd of a standardised coefficient of the scale or the cure."""
    sd = SCALE_COEF_SD if name == "scale" else CURE_COEF_SD
    return sd / max(n_columns, 1) ** SHARING


class ResponseUnits:
    """The centre and the spreads of the modelled response.

    Attributes
    ----------
    centre : float
    spread : float
        The sd of a sample that is half events and half all rows.
    unit : float
        The size of an effect that would surprise nobody. On log time it is at least 1.
    """

    def __init__(self, observations: Observations, fixed_scale: float | None) -> None:
        self._informative = observations.informative
        rows = self._rows = observations[observations.informative]
        self._bounded = np.isin(rows.censoring, [Censoring.EXACT, Censoring.INTERVAL])
        events = rows.weight * self._bounded
        if not events.any():  # the rarer side of the censoring says the most
            sides = (rows.weight * (rows.censoring == side) for side in _SIDES)
            events = min(sides, key=np.sum)
        share = rows.weight / rows.weight.sum()
        if events.any():
            share = (share + events / events.sum()) / 2
        self._rarity = np.log(rows.weight.sum() / (events.sum() or rows.weight.sum()))

        self._values = winsorise(observations.typical, share)
        width = np.where(
            rows.censoring == Censoring.INTERVAL, rows.upper - rows.lower, 0
        )
        if (self._values != observations.typical).any():  # a wild bound, a wild width
            width = np.minimum(width, 2 * np.ptp(self._values))
        self._within = width**2 / 12  # an interval counts as uniform

        self.centre = float(share @ self._values)
        spread = np.sqrt(share @ ((self._values - self.centre) ** 2 + self._within))
        self._rounding = 1e-12 * (abs(self.centre) + rows.log_time)
        if spread <= self._rounding:
            # Log times are free of units; other responses set their own.
            spread = 1.0 if rows.log_time else abs(self.centre) or 1.0
        # The location is no sharper than the errors.
        self.spread = max(float(spread), fixed_scale or 0.0)
        self.unit = max(self.spread, float(rows.log_time))

    def location_prior(self, coef_sd: float) -> NormalPrior:
        """Return the normal prior, with ``coef_sd`` in the response's own units.

        If one row in N fails, the location lies about log N scales beyond the data.
        """
        sd = INTERCEPT_SD * self.unit * (1 + self._rarity)
        return NormalPrior(self.centre, float(sd), coef_sd)

    def error_spread(self, X: FloatArray, design: Design) -> float:
        """Return the spread of the events about their least-squares fit.

        Each estimate leans on a rougher one, which has the weight of one event: this on
        the events' own spread, and that on `unit`.
        """
        bounded = self._bounded
        weight, values = self._rows.weight[bounded], self._values[bounded]
        whitened = design.whiten(X[np.flatnonzero(self._informative)[bounded]])
        spread, ones = self.unit, np.ones((len(weight), 1))
        for columns in ones, np.hstack([ones, whitened]):
            if (df := weight.sum() - columns.shape[1]) <= 0:
                break
            weighted = columns.T * weight
            fit = lstsq(weighted @ columns, weighted @ (values - self.centre))[0]
            residual = values - self.centre - columns @ fit
            # Absolute residuals resist outliers; 1.25 makes them a normal's sd.
            estimate = 1.25 * weight @ np.sqrt(residual**2 + self._within[bounded])
            estimate /= np.sqrt(df * weight.sum())
            if estimate > max(self._rounding, 1e-6 * spread):  # not an exact fit
                spread *= (estimate / spread) ** (df / (df + 1))
        return float(spread)


def proper_scale_prior(error_spread: float) -> InverseGammaPrior:
    """Return a weak prior whose log scale is most probable at ``error_spread``."""
    return InverseGammaPrior(SCALE_PRIOR_SHAPE, SCALE_PRIOR_SHAPE * error_spread)


def diffuse_shape_prior(error_spread: float) -> InverseGammaPrior:
    """Return Vallejos and Steel's Gamma(0.01, 0.01), with a lower rate for tight data.

    Their rate would hold the shape below a few hundred, whatever the data say.
    """
    return InverseGammaPrior(DIFFUSE_SHAPE, min(0.01, error_spread / 10))
