"""Small sets of parameter vectors that stand in for all the draws."""

from dataclasses import replace

import numpy as np

from skflexsurv._blocks import TILE_SIZE, blocks
from skflexsurv._model.draws import Draws
from skflexsurv._prediction.mixture import median_error
from skflexsurv._typing import FloatArray

# Relaxing costs a pass over all draws for each node and step. It pays while the nodes
# are few, and dense enough to show the posterior's shape, or when hazards, which are
# asked for at many times, would otherwise need every draw.
HAZARD_SIZES = (16, 64, 128, 640, 1280)
_RELAXED_SIZES = HAZARD_SIZES[1:]
_MAX_RELAXED_DIMENSION = 16
_RELAXATION_STEPS = 8


def whiten(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Write centred rows as ``root @ white``, with uncorrelated ``white``."""
    shifted = values - values[:, :1]  # a constant row becomes exactly zero
    shifted -= shifted.mean(axis=1, keepdims=True)
    covariance = shifted @ shifted.T / values.shape[1]
    sd = np.sqrt(covariance.diagonal())
    sd = np.where(sd > 0, sd, np.inf)[:, None]
    variance, axes = np.linalg.eigh(covariance / sd / sd.T)
    varies = variance > 1e-14
    axes = axes[:, varies] / np.sqrt(variance[varies]) / sd
    return covariance @ axes, axes.T @ shifted


def _match_moments(nodes: FloatArray) -> FloatArray:
    """Move nodes as little as possible to mean zero and identity covariance.

    With fewer nodes than dimensions, they get the right total variance.
    """
    dimension, size = nodes.shape
    centred = nodes - nodes.mean(axis=1, keepdims=True)
    variance, axes = np.linalg.eigh(centred @ centred.T / size)
    kept = variance > 1e-10
    inflation = dimension / max(kept.sum(), 1)
    return (
        axes[:, kept]
        * np.sqrt(inflation / variance[kept])
        @ (axes[:, kept].T @ centred)
    )


def _relax(nodes: FloatArray, white: FloatArray) -> FloatArray:
    """Descend the kernel distance between nodes and draws, keeping two moments.

    Draws attract the nodes and nodes repel each other. That brings the higher moments
    close too, and leaves about a third of the error.
    """
    dimension = len(nodes)

    def lift(points: FloatArray) -> np.ndarray:
        square = (points**2).sum(axis=0)
        return np.vstack([points, np.ones(len(square)), square], dtype=np.float32)

    def pull(sources: np.ndarray) -> tuple[FloatArray, FloatArray]:
        # One product gives -|node - source|² / dimension.
        terms = np.vstack(
            [2 * nodes, -(nodes**2).sum(axis=0), -np.ones(nodes.shape[1])]
        )
        terms = (terms / dimension).astype(np.float32)
        moments = np.zeros((dimension + 1, nodes.shape[1]))
        for some in blocks(sources.shape[1], nodes.shape[1], 2 * TILE_SIZE):
            kernel = sources[:, some].T @ terms
            moments += sources[:-1, some] @ np.exp(kernel, out=kernel)
        moments /= sources.shape[1]
        return moments[:-1] - nodes * moments[-1], moments[-1]

    draws, velocity = lift(white), np.zeros(nodes.shape)
    for _ in range(_RELAXATION_STEPS):
        repulsion, crowding = pull(lift(nodes))
        velocity = 0.6 * velocity + 2 * (pull(draws)[0] - repulsion) / crowding
        nodes = _match_moments(nodes + velocity)
    return nodes


class Compressor:
    """Makes, and keeps, stand-ins with the mean and covariance of all the draws.

    The moments are those of coordinates in which the posterior is nearly normal: the
    coefficients, the median response at ``centre``, the log scale and the
    unconstrained form.
    """

    def __init__(self, draws: Draws, centre: FloatArray) -> None:
        self._model, self._centre = draws.model, centre
        coordinates = np.vstack(
            [
                draws.coef,
                draws.location(centre[None]) + median_error(draws),
                np.log(draws.scale),
                draws.model.unconstrain(draws.shapes, draws.scale),
            ]
        )
        self._mean = coordinates.mean(axis=1, keepdims=True)
        self._root, self._white = whiten(coordinates)
        self._made: dict[int, Draws] = {}

    def __call__(self, size: int) -> Draws:
        """Return ``size`` equally weighted parameter vectors."""
        if size not in self._made:
            chosen = np.linspace(0, self._white.shape[1] - 1, size).astype(int)
            nodes = _match_moments(self._white[:, chosen])
            if size in _RELAXED_SIZES and len(nodes) <= _MAX_RELAXED_DIMENSION:
                nodes = _relax(nodes, self._white)
            self._made[size] = self._to_draws(self._mean + self._root @ nodes)
        return self._made[size]

    def _to_draws(self, coordinates: FloatArray) -> Draws:
        coef, rest = np.split(coordinates, [len(self._centre)])
        scale = np.exp(rest[1])
        shapes = self._model.constrain(rest[2:], scale)[0]
        at_median = Draws(
            self._model, rest[0] - self._centre @ coef, coef, scale, shapes
        )
        return replace(
            at_median, intercept=at_median.intercept - median_error(at_median)
        )
