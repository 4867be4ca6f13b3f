"""Where the observed part of the error distribution lies, as its shape varies.

Data pin down the quantiles that they cover, not the mode or the scale. Sampling the
mean and spread of those quantiles, in place of the intercept and scale, straightens
the posterior's ridges. The change is a shear with Jacobian 1, so this table needs
only to be smooth, not exact.

With a cure fraction π, the quantile at level q is the error's at q / (1 − π). Allowing
for that straightens the ridge along which cure trades against a long tail.
"""

import math

import numpy as np
from scipy import ndimage

from skflexsurv._data.observations import Censoring, Observations
from skflexsurv._logs import softplus
from skflexsurv._typing import FloatArray
from skflexsurv.families._errors import ErrorModel

_N_LEVELS = 8
# Knots are even in asinh(free / 2). The first shape parameter matters most.
_FIRST_COUNT, _FIRST_REACH = 33, 3.2
_OTHER_COUNT, _OTHER_REACH = 9, 1.5
_CURE_COUNT, _SHARPNESS = 16, 8.0


def observed_range(observations: Observations) -> tuple[float, float]:
    """Return the range of probabilities that censoring leaves."""
    rows = observations.informative
    share = np.bincount(
        observations.censoring[rows], observations.weight[rows], len(Censoring)
    )
    left, right = share[[Censoring.LEFT, Censoring.RIGHT]] / share.sum()
    top = max(1 - right, 0.5 / (1 + share.sum()))
    return np.clip(left - right, 0, 0.9 * top), top


class QuantileMoments:
    """Mean and log sd of the error's observed quantiles, by free shapes and cure."""

    def __init__(
        self, model: ErrorModel, observed: tuple[float, float], scale: float, cure: bool
    ) -> None:
        (bottom, self._top), n_shapes = observed, len(model.shape_names)
        counts = np.where(np.arange(n_shapes), _OTHER_COUNT, _FIRST_COUNT)
        reach = np.where(np.arange(n_shapes), _OTHER_REACH, _FIRST_REACH)
        self._middle = (counts[:, None] - 1) / 2
        self._density = self._middle / reach[:, None]
        # The cure's knots are even in log(1 - π), from the observed share to beyond 1.
        self._cure_step = (0.5 - 1.2 * np.log(self._top)) / (_CURE_COUNT - 1)
        self._cure, shape = cure, [*counts.tolist(), *[_CURE_COUNT] * cure]

        knots = np.indices(shape).reshape(len(shape), math.prod(shape))
        free = 2 * np.sinh((knots[:n_shapes] - self._middle) / self._density)
        uncured = np.ones(free.shape[1])
        if cure:
            uncured = self._top * np.exp(self._cure_step * knots[-1])
        levels = (
            bottom + (self._top - bottom) * (np.arange(_N_LEVELS) + 0.5) / _N_LEVELS
        )
        shapes, _ = model.constrain(free, np.full(free.shape[1], scale))
        quantiles = model.errors(shapes).ppf(levels[:, None] / uncured)
        # The mean can be vast at the far knots, which would make a plain spline ring.
        moments = np.arcsinh(quantiles.mean(axis=0)), np.log(quantiles.std(axis=0))
        self._tables = [
            ndimage.spline_filter(table.reshape(shape), mode="mirror")
            if shape
            else table
            for table in np.nan_to_num(moments, posinf=0, neginf=0)
        ]

    def __call__(
        self, free: FloatArray, cure: FloatArray | None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the log sd, given free shapes and log odds of cure."""
        at = np.arcsinh(free / 2) * self._density + self._middle
        at = np.minimum(np.maximum(at, 0), 2 * self._middle)
        if self._cure and cure is not None:  # log((1 - π) / top), kept smoothly above 0
            excess = softplus(_SHARPNESS * (-softplus(cure) - np.log(self._top)))
            at = np.vstack([at, excess / (_SHARPNESS * self._cure_step)])
        mean, log_sd = (
            ndimage.map_coordinates(table, at, mode="mirror", prefilter=False)
            if len(at)
            else table
            for table in self._tables
        )
        return np.sinh(mean), log_sd
