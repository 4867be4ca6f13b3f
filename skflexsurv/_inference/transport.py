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

from skflexsurv._inference.approximation import Normal
from skflexsurv._inference.layer import Layer
from skflexsurv._inference.posterior import LogPosterior
from skflexsurv._inference.warp import weighted_quantiles
from skflexsurv._typing import FloatArray

_KNOT_LEVELS = np.array([0.002, 0.03, 0.2, 0.5, 0.8, 0.97, 0.998])
_LOOSE = 0.3  # posterior sd of a row's location, in scales, that few events leave
_MOST_WARPS = 48


@dataclass(frozen=True)
class Transport:
    """Layers over consecutive blocks of the coordinates."""

    posterior: LogPosterior
    normal: Normal
    blocks: list[slice]
    layers: list[Layer]
    loose: FloatArray | None = None

    @classmethod
    def from_normal(cls, posterior: LogPosterior, normal: Normal) -> Self:
        """Return the map onto the normal approximation."""
        n_pivots = max(posterior.n_form, 1)
        edges = sorted({*range(n_pivots + 1), posterior.n_lead, posterior.dimension})
        blocks = [slice(*edge) for edge in pairwise(edges)]
        sd = np.linalg.norm(normal.factor[:n_pivots], axis=1)
        knots = normal.mean[:n_pivots, None] + np.outer(sd, [-4, 4])
        layers = [Layer.from_normal(normal, block, knots) for block in blocks]
        return cls(posterior, normal, blocks, layers)

    def refit(self, points: FloatArray, weight: FloatArray, ess: float) -> Self:
        """Fit to points whose weights sum to 1 and are worth ``ess`` draws."""
        loose = self._loose_rows() if self.loose is None else self.loose
        pivots = points[: max(self.posterior.n_form, 1)]
        knots = np.array(
            [weighted_quantiles(row, weight, _KNOT_LEVELS) for row in pivots]
        )
        knots += 1e-9 * np.arange(len(_KNOT_LEVELS))  # repeated points can tie
        layers = []
        for block in self.blocks:
            in_lead = block.start < self.posterior.n_lead
            skewed = np.eye(block.stop - block.start) if in_lead else loose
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

    def _loose_rows(self) -> FloatArray:
        """Pick rows of X, one for each direction in which few events hold the fit.

        A category with few events or none has a lopsided posterior, and its rows
        point along it. This is a pivoted Gram–Schmidt on the rows' locations.
        """
        posterior, n_lead = self.posterior, self.posterior.n_lead
        scale = (
            posterior.parameters(self.normal.mean[:, None])[0].scale / posterior.unit
        )
        factor = self.normal.factor[n_lead:, n_lead:] / scale
        candidates = []
        for rows in posterior.centred_rows():
            candidates.append(rows[np.square(rows @ factor).sum(axis=1) > _LOOSE**2])
        rows = np.vstack(candidates)
        left, picked = rows @ factor, []
        while len(rows) and len(picked) < _MOST_WARPS:
            variance = np.einsum("ij,ij->i", left, left)
            row = variance.argmax()
            if variance[row] <= _LOOSE**2:
                break
            picked.append(row)
            left -= np.outer(left @ left[row], left[row] / variance[row])
        return rows[picked]
