"""Small sets of parameter vectors that stand in for all the draws."""

import numpy as np

from skflexsurv._inference.draws import Draws
from skflexsurv._typing import FloatArray


class Compressor:
    """The draws in whitened, unconstrained coordinates."""

    def __init__(self, draws: Draws, centre: FloatArray) -> None:
        self.draws = draws
        self.centre = centre
        coordinates = np.vstack(
            [
                draws.coef,
                draws.location(centre[None]),
                np.log(draws.scale),
                draws.model.unconstrain(draws.form, draws.scale),
            ]
        )
        self.mean = coordinates.mean(axis=1, keepdims=True)
        coordinates -= self.mean
        covariance = coordinates @ coordinates.T / len(draws)
        sd = np.sqrt(covariance.diagonal())
        sd = np.where(sd > 1e-12 * np.abs(self.mean[:, 0]), sd, np.inf)
        variance, axes = np.linalg.eigh(covariance / sd / sd[:, None])
        axes = axes[:, variance > 1e-12] / np.sqrt(variance[variance > 1e-12])
        self.white = (axes.T / sd) @ coordinates
        self.root = covariance @ (axes / sd[:, None])
        self._made: dict[int, Draws] = {}

    def __getitem__(self, size: int) -> Draws:
        if size >= len(self.draws):
            return self.draws
        if size not in self._made:
            self._made[size] = self._to_draws(self._nodes(size))
        return self._made[size]

    def _nodes(self, size: int) -> FloatArray:
        nodes = self.white[:, np.linspace(0, len(self.draws) - 1, size).astype(int)]
        return _match_moments(nodes)

    def _to_draws(self, nodes: FloatArray) -> Draws:
        values = self.mean + self.root @ nodes
        p, model = len(self.centre), self.draws.model
        coef, scale = values[:p], np.exp(values[p + 1])
        form = model.constrain(values[p + 2 :], scale)[0]
        return Draws(model, values[p] - self.centre @ coef, coef, scale, form)


def _match_moments(nodes: FloatArray) -> FloatArray:
    """Move nodes as little as possible to mean zero and identity covariance."""
    dimension, size = nodes.shape
    left, spread, right = np.linalg.svd(
        nodes - nodes.mean(axis=1, keepdims=True), full_matrices=False
    )
    kept = spread > 1e-8
    return left[:, kept] @ right[kept] * np.sqrt(size * dimension / max(kept.sum(), 1))
