"""Quadratics that stand in for log factors, each a function of one projection."""

from functools import cache
from typing import NamedTuple

import numpy as np

from skflexsurv._typing import FloatArray

N_ABSCISSAE = 10  # five on each side of the split, which is exact to degree 9

_SPLITS = np.linspace(-4, 4, 321)
_LEAST_VARIANCE = 0.05  # the most that one sweep narrows a projection


class Sites(NamedTuple):
    """Slope at the mean and minus the curvature, each of shape (nodes, rows)."""

    slope: FloatArray
    precision: FloatArray


class Conditionals(NamedTuple):
    """A normal in the linear coordinates at each of several nodes; see `Grid`."""

    sites: list[Sites]  # for each shard, then for all that depends on the scale alone
    held: FloatArray  # (nodes, axes)
    mean: FloatArray
    root: FloatArray
    log_density: FloatArray
    log_cost: FloatArray


@cache
def _split_rules() -> FloatArray:
    """Return abscissae and weights for a standard normal, split at each of `_SPLITS`.

    Each side has its own Gauss rule (Golub and Welsch, 1969), so that a kink or a
    step at the split costs no accuracy.
    """
    roots, lengths = np.polynomial.legendre.leggauss(40)
    half = (8 - _SPLITS[:, None]) / 2
    x = _SPLITS[:, None] + half * (roots + 1)
    mass = half * lengths * np.exp(-x * x / 2) / np.sqrt(2 * np.pi)
    powers = (x - x[:, :1])[..., None] ** np.arange(N_ABSCISSAE // 2)
    basis = np.linalg.qr(np.sqrt(mass)[..., None] * powers).Q
    nodes, vectors = np.linalg.eigh(basis.mT @ (x[..., None] * basis))
    weights = mass.sum(axis=1, keepdims=True) * vectors[:, 0] ** 2
    above, below = np.array([nodes, weights]), np.array([-nodes, weights])[:, ::-1]
    return np.concatenate([above, below], axis=2).mT.copy()


class Projections:
    """Normal projections (nodes, rows), with a quadrature split where they are 0."""

    def __init__(self, mean: FloatArray, sd: FloatArray) -> None:
        place = (-mean / sd - _SPLITS[0]) / (_SPLITS[1] - _SPLITS[0])
        split = np.rint(place.clip(0, len(_SPLITS) - 1)).astype(np.intp)
        self._standard, self._weight = _split_rules().take(split, axis=2, mode="clip")
        self._away = sd * self._standard
        self.mean, self.sd, self.abscissae = mean, sd, mean + self._away

    def match(
        self, sites: Sites, log_factor: FloatArray, damping: FloatArray, sign: float = 1
    ) -> tuple[Sites, FloatArray]:
        """Move the sites towards the mean and variance that the factors would give.

        Let t be a standardised projection, and r = (factor / site) ** power. If t has
        mean m and variance v once weighted by r, the site's slope gains
        ``m / (v sd power)`` and its precision ``(1 / v - 1) / (sd² power)``.

        ``sign`` is -1 for factors that divide. The second result has two sums over the
        rows: of log E[r], for the mass, and of log(E[r²] / E[r]²), for the cost.
        """
        # A power of the ratio (Minka, 2004) has moments where the ratio has none: for a
        # divisor, a convex site, or one that others leave sharper than its projection.
        power = sign / np.maximum(sites.precision * self.sd**2, 1) ** 2
        power[sign * sites.precision < 0] /= 3
        ratio = self._away * (sites.precision / 2)
        ratio -= sites.slope
        ratio *= self._away
        ratio += log_factor
        ratio *= power
        peak = ratio.max(axis=0)
        ratio -= peak
        np.exp(ratio, out=ratio)
        tilted = ratio * self._weight
        total, square = tilted.sum(axis=0), np.einsum("anr,anr->nr", tilted, ratio)
        tilted *= self._standard
        mean = tilted.sum(axis=0) / total
        variance = np.einsum("anr,anr->nr", tilted, self._standard) / total - mean**2
        # Narrowing waits for a distant mean, or the normal would collapse on its way.
        gain = 1 / np.maximum(variance, (mean**2 / 4).clip(_LEAST_VARIANCE, 1))
        rate = damping[:, None] / (power * self.sd)
        moved = Sites(
            sites.slope + rate * gain * mean,
            sites.precision + rate * (gain - 1) / self.sd,
        )
        # Slopes that are still unmatched cancel between rows, so their part comes off.
        log_mass = (np.log(total) + peak - mean**2 / 2) / power
        log_cost = (np.log(square / total**2) - mean**2).clip(0)
        return moved, np.sum([log_mass, log_cost], axis=2)
