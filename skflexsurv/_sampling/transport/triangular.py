"""A triangular transport map (Marzouk et al., 2016), fitted to weighted points.

It places each curved coordinate, then the skewed block, then the rest, each given all
that came before. That takes out funnels and bent ridges.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from skflexsurv._sampling.target import Standardised
from skflexsurv._sampling.transport.conditional import ConditionalMap
from skflexsurv._sampling.transport.spline import weighted_quantiles
from skflexsurv._sampling.weights import Weighted
from skflexsurv._typing import FloatArray

_KNOT_LEVELS = np.array([0.002, 0.03, 0.2, 0.5, 0.8, 0.97, 0.998])
# An error in the width counts once for every coordinate, so many get fewer knots.
_WIDE_KNOT_LEVELS = np.array([0.002, 0.3, 0.7, 0.998])


def partition(coordinates: Standardised) -> list[tuple[slice, int]]:
    """Return the blocks, each with its number of weakly identified coordinates."""
    n_scalars, dimension = coordinates.n_scalars, coordinates.target.dimension
    edges = sorted({*range(coordinates.n_curved + 1), n_scalars, dimension})
    return [
        (slice(start, stop), coordinates.n_weak * (start == n_scalars))
        for start, stop in pairwise(edges)
    ]


@dataclass(frozen=True)
class Transport:
    """Conditional maps of consecutive blocks; with none, the identity."""

    maps: list[tuple[slice, ConditionalMap]]

    @classmethod
    def fit(cls, coordinates: Standardised, pool: Weighted, ess: float) -> Self:
        """Fit to points that are worth ``ess`` independent draws."""
        levels = _WIDE_KNOT_LEVELS if coordinates.target.is_wide else _KNOT_LEVELS
        knots = weighted_quantiles(pool.z[: coordinates.n_curved], pool.weight, levels)
        # Halfway to even spacing, or a sample cut short would crowd them at its end.
        knots = (knots + np.linspace(knots[:, 0], knots[:, -1], len(levels)).T) / 2
        knots += 1e-9 * np.arange(len(levels))  # repeated points can tie
        maps = []
        for block, n_weak in partition(coordinates):
            given, values = pool.z[: block.start], pool.z[block]
            n_splines = len(values) if block.start < coordinates.n_scalars else n_weak
            fitted = ConditionalMap.fit(
                given, values, pool.weight, ess, knots[: block.start], n_splines
            )
            maps.append((block, fitted))
        return cls(maps)

    def place(
        self, standard: FloatArray
    ) -> tuple[FloatArray, FloatArray, Callable[[FloatArray], FloatArray]]:
        """Return the points, the log Jacobian, and the chain rule for a gradient."""
        z, log_jacobian, steps = standard.copy(), np.zeros(standard.shape[1]), []
        for block, each in self.maps:
            z[block], term, step = each.place(z[: block.start], standard[block])
            log_jacobian += term
            steps.append((block, step))

        def pull_back(gradient: FloatArray) -> FloatArray:
            for block, step in reversed(steps):
                step(gradient[: block.start], gradient[block])
            return gradient

        return z, log_jacobian, pull_back

    def standardise(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Invert the map; the log Jacobian is still that of `place`."""
        standard, log_jacobian = z.copy(), np.zeros(z.shape[1])
        for block, each in self.maps:
            standard[block], term = each.standardise(z[: block.start], z[block])
            log_jacobian += term
        return standard, log_jacobian
