"""Where the observed part of the error distribution lies, as its shape varies.

Data pin down the quantiles that they cover, not the mode or the scale. Sampling the
mean and spread of those quantiles, in place of the intercept and scale, straightens
the posterior's ridges. The change is a shear with Jacobian 1, so this table needs
only to be smooth, not exact.
"""

import numpy as np
from scipy import ndimage

from skflexsurv._data.observations import Censoring, Observations
from skflexsurv._typing import FloatArray
from skflexsurv.families._errors import ErrorModel

_N_LEVELS = 8
# Knots are even in asinh(free / 2). The first shape parameter matters most.
_FIRST_COUNT, _FIRST_REACH = 33, 3.2
_OTHER_COUNT, _OTHER_REACH = 9, 1.5


def observed_levels(observations: Observations, cured: float) -> FloatArray:
    """Return evenly spaced probabilities over the range that censoring leaves.

    They are of the error distribution, and so among the rows that are not cured.
    """
    rows = observations.informative
    share = np.bincount(
        observations.censoring[rows], observations.weight[rows], len(Censoring)
    )
    left, right = share[[Censoring.LEFT, Censoring.RIGHT]] / share.sum()
    top = np.clip((1 - right) / (1 - cured), 0.5 / (1 + share.sum()), 1)
    bottom = np.clip(left - right, 0, 0.9 * top)
    return bottom + (top - bottom) * (np.arange(_N_LEVELS) + 0.5) / _N_LEVELS


class QuantileMoments:
    """Mean and log sd of the error's quantiles at ``levels``, by its free shapes."""

    def __init__(self, model: ErrorModel, levels: FloatArray, scale: float) -> None:
        n_shapes = len(model.shape_names)
        counts = np.where(np.arange(n_shapes), _OTHER_COUNT, _FIRST_COUNT)
        reach = np.where(np.arange(n_shapes), _OTHER_REACH, _FIRST_REACH)
        self._middle = (counts[:, None] - 1) / 2
        self._density = self._middle / reach[:, None]
        knots = np.indices(counts.tolist()).reshape(n_shapes, counts.prod())
        free = 2 * np.sinh((knots - self._middle) / self._density)
        shapes, _ = model.constrain(free, np.full(free.shape[1], scale))
        quantiles = model.errors(shapes).ppf(
            np.repeat(levels[:, None], free.shape[1], 1)
        )
        # The mean can be vast at the far knots, which would make a plain spline ring.
        moments = np.arcsinh(quantiles.mean(axis=0)), np.log(quantiles.std(axis=0))
        tables = np.nan_to_num(moments, posinf=0, neginf=0)
        self._tables = [
            ndimage.spline_filter(table.reshape(counts), mode="mirror")
            if n_shapes
            else table
            for table in tables
        ]

    def __call__(self, free: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the log sd for ``free``, of shape (names, draws)."""
        at = np.arcsinh(free / 2) * self._density + self._middle
        at = at.clip(0, 2 * self._middle)
        mean, log_sd = (
            ndimage.map_coordinates(table, at, mode="mirror", prefilter=False)
            if len(free)
            else table
            for table in self._tables
        )
        return np.sinh(mean), log_sd
