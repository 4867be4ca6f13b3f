"""Directions in which few events, or none, hold the coefficients.

A rare category makes one. Along it the posterior is lopsided: without events it is
the prior, cut off on one side.
"""

import numpy as np

from skflexsurv._model.posterior import LogPosterior
from skflexsurv._typing import FloatArray

_MOST_ROWS = 48
_SCAN = np.linspace(-8, 8, 41)  # asinh of the distance, in sds


def loose_rows(
    posterior: LogPosterior, point: FloatArray, factor: FloatArray, looseness: float
) -> FloatArray:
    """Pick rows of whitened X that point along such directions, one for each.

    This is a pivoted Gram–Schmidt on the rows' locations, under the normal with this
    ``factor``. It stops when no location has an sd above ``looseness`` scales.
    """
    n_lead = posterior.n_lead
    scale = posterior.parameters(point[:, None])[0].scale / posterior.unit
    factor = factor[n_lead:, n_lead:] / (scale * looseness)
    # A row's length bounds its sd, and is quicker to find.
    least = np.linalg.norm(factor, 2) ** -2 if len(factor) else np.inf
    rows = np.vstack(
        [
            rows[np.einsum("ij,ij->i", rows, rows) > least]
            for rows in posterior.centred_rows()
        ]
    )
    rows = rows[np.square(rows @ factor).sum(axis=1) > 1]
    left = rows @ factor
    picked: list[int] = []
    while len(rows) and len(picked) < _MOST_ROWS:
        variance = np.einsum("ij,ij->i", left, left)
        row = int(variance.argmax())
        if variance[row] <= 1:
            break
        picked.append(row)
        left -= np.outer(left @ left[row], left[row] / variance[row])
    return rows[picked]


def slide(
    posterior: LogPosterior, point: FloatArray, factor: FloatArray, rows: FloatArray
) -> tuple[FloatArray, FloatArray, float]:
    """Give a normal the posterior's mean and sd along each row's direction.

    Returns the new mean, a factor that is no longer triangular, and the most that an
    sd grew.
    """
    n_lead = posterior.n_lead
    axes = np.zeros((len(point), len(rows)))
    axes[n_lead:] = np.linalg.qr((rows @ factor[n_lead:, n_lead:]).T).Q
    directions, distance = factor @ axes, np.sinh(_SCAN)
    line = point[:, None, None] + directions[:, :, None] * distance
    height = posterior(line.reshape(len(point), -1)).reshape(len(rows), -1)
    weight = np.exp(height - height.max(axis=1, keepdims=True)) * np.cosh(_SCAN)
    weight /= weight.sum(axis=1, keepdims=True)
    mean = weight @ distance
    sd = np.sqrt((weight @ distance**2 - mean**2).clip(0.1))
    stretched = factor + (directions * (sd - 1)) @ axes.T
    return point + directions @ mean, stretched, float(sd.max())
