"""The coefficients of one linear predictor: their coordinates and their prior."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from scipy.linalg import lstsq

from skflexsurv._data.design import Design
from skflexsurv._typing import FloatArray
from skflexsurv.families._special import HALF_LOG_2PI
from skflexsurv.families._user_prior import UserPrior


class Coefficients:
    """Maps the samplers' coordinates to coefficients on the axes of a design.

    A coordinate is the coefficient over ``unit``. Where a given prior is bounded or has
    heavy tails, `UserPrior` then bends it.

    Parameters
    ----------
    design : Design
        Each column with a given prior has an axis of its own.
    coef_sd : float or None
        Of the default normal prior on a standardised column; None if it is flat.
    given : dict of UserPrior
        By column.
    unit, n_events : float
        The data alone would leave a coefficient an sd of about ``unit / √n_events``.

    Attributes
    ----------
    mean, precision : ndarray of shape (size,)
        Of a normal that is, or resembles, the prior of the coordinates.
    is_heavy : ndarray of shape (size,)
        Whether each has a given prior with heavy tails.
    at_means : ndarray of shape (size,)
        What each coefficient adds to the predictor at the columns' means.
    """

    def __init__(
        self,
        design: Design,
        coef_sd: float | None,
        given: Mapping[int, UserPrior],
        unit: float,
        n_events: float,
    ) -> None:
        self.design, self.unit, self.size = design, unit, design.rank
        self.at_means = design.mean @ design.basis
        self.mean, self.precision, self._log_constant = np.zeros((3, self.size))
        if coef_sd is not None:
            self.precision = (unit / (coef_sd * design.spread)) ** 2
            self._log_constant = 0.5 * np.log(self.precision) - HALF_LOG_2PI
        else:
            self._log_constant += np.log(unit)

        # SciPy is slow to call, so the columns that share a prior go to it together.
        columns_of = defaultdict(list)
        for column, prior in given.items():
            columns_of[prior].append(column)
        self._given, self.is_heavy = [], np.full(self.size, False)
        for prior, columns in columns_of.items():
            axes, length = design.axes_of(columns), unit / design.sd[columns]
            self.mean[axes], self.is_heavy[axes] = prior.median / length, prior.is_heavy
            self.precision[axes] = (length / prior.sd) ** 2
            posterior_sd = length / np.sqrt(n_events + self.precision[axes])
            self._given.append((prior, axes, length[:, None], posterior_sd[:, None]))

    def __call__(self, free: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the coefficients, and the log prior density of the coordinates."""
        values, log_prior = self._each(free)
        return values, log_prior.sum(axis=0)

    def gradient(
        self, free: FloatArray, slopes: FloatArray, step: float, prior: bool
    ) -> FloatArray:
        """Return the slopes by the coordinates, given those by the coefficients."""
        if not self._given:
            return self.unit * slopes - prior * self.precision[:, None] * free
        (ahead, above), (behind, below) = (
            self._each(free + step),
            self._each(free - step),
        )
        return ((ahead - behind) * slopes + prior * (above - below)) / (2 * step)

    def _each(self, free: FloatArray) -> tuple[FloatArray, FloatArray]:
        values = self.unit * free
        log_prior = self._log_constant[:, None] - self.precision[:, None] / 2 * free**2
        for prior, axes, length, bend in self._given:
            coef, log_density = prior.constrain(free[axes] * length, bend)
            values[axes] = coef * (self.unit / length)
            log_prior[axes] = log_density + np.log(length)
        return values, log_prior

    def free(self, values: FloatArray) -> FloatArray:
        """Return the coordinates of coefficients on the design's axes."""
        free = values / self.unit
        for prior, axes, length, bend in self._given:
            free[axes] = prior.unconstrain(free[axes] * length, bend) / length
        return free

    def on_axes(self, coef: FloatArray) -> FloatArray:
        """Invert ``design.basis @ values``, dropping what the data cannot see."""
        if not self.size:
            return coef[:0]
        sd = self.design.sd[:, None]
        return lstsq(sd * self.design.basis, sd * coef)[0]

    def unseen(
        self, coef_sd: float, n_draws: int, rng: np.random.Generator
    ) -> FloatArray:
        """Draw from the normal prior the combinations of columns that never vary."""
        design = self.design
        seen = design.basis * design.sd[:, None] * design.spread
        unseen = rng.standard_normal((len(seen), n_draws))
        unseen -= seen @ (seen.T @ unseen)
        return unseen * (~design.aliased * coef_sd / design.sd)[:, None]
