"""A learned map from standard normal coordinates onto the posterior.

It is triangular: the pivot (skew or theta), then the other lead coordinates, then
the coefficients, each given what came before. That takes out the funnels and curved
ridges which lead to skew ±1 and to the Weibull limit. Both samplers work through it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from skflexsurv._sampling.importance.layer import Layer
from skflexsurv._sampling.importance.warp import weighted_quantiles
from skflexsurv._sampling.target import Normal, Target
from skflexsurv._typing import FloatArray

_KNOT_LEVELS = np.array([0.002, 0.03, 0.2, 0.5, 0.8, 0.97, 0.998])
# An error in the width counts once for every coefficient, so many get fewer knots.
_WIDE_KNOT_LEVELS = np.array([0.002, 0.3, 0.7, 0.998])


@dataclass(frozen=True)
class Transport:
    """Layers over consecutive blocks of the coordinates."""

    posterior: Target
    normal: Normal
    blocks: list[slice]
    layers: list[Layer]
    loose: FloatArray | None = None  # the rows along which coefficients get a warp

    @classmethod
    def from_normal(cls, posterior: Target, normal: Normal) -> Self:
        """Return the map onto the normal approximation."""
        n_pivots = max(posterior.n_curved, 1)
        edges = sorted({*range(n_pivots + 1), posterior.n_scalars, posterior.dimension})
        blocks = [slice(*edge) for edge in pairwise(edges)]
        sd = np.linalg.norm(normal.factor[:n_pivots], axis=1)
        knots = normal.mean[:n_pivots, None] + np.outer(sd, [-4, 4])
        layers = [Layer.from_normal(normal, block, knots) for block in blocks]
        return cls(posterior, normal, blocks, layers)

    def refit(self, points: FloatArray, weight: FloatArray, ess: float) -> Self:
        """Fit to points whose weights sum to 1 and are worth ``ess`` draws."""
        loose = self.loose
        if loose is None:
            loose = self.posterior.weak_directions(self.normal, 0.3)
            loose = loose[:, self.posterior.n_scalars :]
        pivots = points[: max(self.posterior.n_curved, 1)]
        levels = _WIDE_KNOT_LEVELS if self.posterior.is_wide else _KNOT_LEVELS
        knots = np.array([weighted_quantiles(row, weight, levels) for row in pivots])
        knots += 1e-9 * np.arange(len(levels))  # repeated points can tie
        layers = []
        for block in self.blocks:
            in_scalars = block.start < self.posterior.n_scalars
            skewed = np.eye(block.stop - block.start) if in_scalars else loose
            start = Layer.from_normal(self.normal, block, knots)
            layers.append(start.refit(points[: block.stop], weight, ess, skewed))
        return replace(self, layers=layers, loose=loose)

    def place(
        self, standard: FloatArray
    ) -> tuple[FloatArray, FloatArray, Callable[[FloatArray], FloatArray]]:
        """Return the points, the log Jacobian, and the chain rule for a gradient."""
        points = np.empty_like(standard)
        steps = []
        for block, layer in zip(self.blocks, self.layers, strict=True):
            placed = layer.place(points[: block.start], standard[block])
            points[block] = placed.values
            steps.append((block, layer, placed))

        def pull_back(gradient: FloatArray) -> FloatArray:
            for block, layer, placed in reversed(steps):
                layer.pull_back(placed, gradient[: block.stop])
            return gradient

        log_jacobian = np.sum([placed.log_jacobian for *_, placed in steps], axis=0)
        return points, log_jacobian, pull_back

    def standardise(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Invert the map; the log Jacobian is still that of `place`."""
        standard, log_jacobians = zip(
            *(
                layer.standardise(points[: block.start], points[block])
                for block, layer in zip(self.blocks, self.layers, strict=True)
            ),
            strict=True,
        )
        return np.vstack(standard), np.sum(log_jacobians, axis=0)
