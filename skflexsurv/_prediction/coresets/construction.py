"""Coresets: a few parameter vectors whose mean curve is nearly that of all draws."""

from dataclasses import replace

import numpy as np

from skflexsurv._blocks import BLOCK_SIZE, TILE_SIZE, blocks
from skflexsurv._model.draws import Draws, GroupEffects
from skflexsurv._prediction.groups import common_effect, normal_scores
from skflexsurv._typing import FloatArray

# Relaxing costs a pass over half the draws for each node and step. It pays while the
# nodes are few, and dense enough to show the posterior's shape, or when hazards, which
# are asked for at many times, would otherwise need every draw.
_RELAXED_SIZES = 64, 128, 320, 640, 1280
_MAX_RELAXED_DIMENSION = 16
_RELAXATION_STEPS = 8
# Up to this size, a coreset with fewer nodes than dimensions is corrected row by row.
FEW_NODES = 128
_GUIDING_DRAWS = 8000  # more would cost more than they tell


def median_error(draws: Draws) -> FloatArray:
    """Return the median of each draw's scaled error."""
    return draws.scale * draws.errors.ppf(np.full(len(draws), 0.5))


def centred(values: FloatArray) -> FloatArray:
    """Subtract each row's mean; a constant row becomes exactly zero."""
    shifted = values - values[:, :1]
    shifted -= shifted.mean(axis=1, keepdims=True)
    return shifted


def whiten(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Factor centred rows as ``root @ white``, where ``white = axes.T @ values``."""
    covariance = values @ values.T / values.shape[1]
    sd = np.sqrt(covariance.diagonal())
    sd = np.where(sd > 0, sd, np.inf)[:, None]
    variance, axes = np.linalg.eigh(covariance / sd / sd.T)
    varies = variance > 1e-14
    axes = axes[:, varies] / np.sqrt(variance[varies]) / sd
    return covariance @ axes, axes


def _match_moments(nodes: FloatArray) -> FloatArray:
    """Move nodes as little as possible to mean zero and identity covariance.

    With fewer nodes than dimensions, they get the right total variance.
    """
    left, lengths, right = np.linalg.svd(centred(nodes), full_matrices=False)
    kept = lengths > 1e-4
    return np.sqrt(nodes.size / max(kept.sum(), 1)) * left[:, kept] @ right[kept]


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

    # The halves of the draws take turns, and momentum evens out their differences.
    halves, velocity = [lift(white[:, k::2]) for k in (0, 1)], np.zeros(nodes.shape)
    for half in halves * (_RELAXATION_STEPS // 2):
        repulsion, crowding = pull(lift(nodes))
        velocity = 0.6 * velocity + 2 * (pull(half)[0] - repulsion) / crowding
        nodes = _match_moments(nodes + velocity)
    return nodes


class Coresets:
    """Makes, and keeps, coresets with the mean and covariance of all the draws.

    A smooth function of the parameters then has the right mean to second order. The
    moments are those of coordinates in which the posterior is nearly normal: the median
    response at ``centre``, the log scale, the unconstrained shape parameters and the
    coefficients.
    """

    def __init__(self, draws: Draws, centre: FloatArray) -> None:
        self._draws, self._centre = draws, centre
        self._common = common_effect(draws)
        parts = [
            draws.intercept + self._common + centre @ draws.coef + median_error(draws),
            np.log(draws.scale),
            draws.model.unconstrain(draws.shapes, draws.scale),
            draws.coef,
            *(np.vstack([p.intercept, p.coef]) for p in draws.ancillary.values()),
        ]
        if draws.groups is not None:
            parts.append(normal_scores(0, len(draws)))
        self._ends = np.cumsum([len(np.atleast_2d(part)) for part in parts])
        self._coordinates = np.vstack(parts)
        deviations = centred(self._coordinates)
        self._root, axes = whiten(deviations)
        self._white = axes.T @ deviations
        self._made: dict[int, Draws] = {}

    def __call__(self, size: int) -> Draws:
        """Return ``size`` equally weighted parameter vectors."""
        if size not in self._made:
            n_draws = self._white.shape[1]
            chosen = np.linspace(0, n_draws - 1, size).astype(int)
            nodes = self._white[:, chosen]
            if size <= min(len(nodes), FEW_NODES):  # mirrored, they have no chance skew
                nodes = np.hstack([nodes[:, ::2], -nodes[:, ::2]])
            nodes = _match_moments(nodes)
            if size in _RELAXED_SIZES and len(nodes) <= _MAX_RELAXED_DIMENSION:
                # An odd stride, since a new group's draws are repeats.
                nodes = _relax(nodes, self._white[:, :: n_draws // _GUIDING_DRAWS | 1])
            self._made[size] = self._to_draws(nodes)
        return self._made[size]

    def _to_draws(self, nodes: FloatArray) -> Draws:
        values = self._coordinates.mean(axis=1, keepdims=True) + self._root @ nodes
        (median,), (log_scale,), free, coef, *rest = np.split(values, self._ends)
        model, scale = self._draws.model, np.exp(log_scale)
        ancillary = {
            name: replace(predictor, intercept=part[0], coef=part[1:])
            for (name, predictor), part in zip(
                self._draws.ancillary.items(), rest, strict=False
            )
        }
        shapes = model.constrain(free, scale)[0]
        groups = self._draws.groups
        if groups is not None:
            groups = self._effects(groups.effects, nodes, scores=values[-1])
        draws = Draws(model, median, coef, scale, shapes, ancillary, groups)
        intercept = median - self._centre @ coef - median_error(draws)
        return replace(draws, intercept=intercept)

    def _effects(
        self, effects: FloatArray, nodes: FloatArray, scores: FloatArray
    ) -> GroupEffects:
        """Give the nodes an effect for each group.

        A row has one group, so the effects need not be right jointly. Each is its
        regression on the coordinates, plus its own residual's quantiles in the order of
        the nodes' ``scores``, which keeps the residual's skew and tails.
        """
        size, n_draws = len(scores), effects.shape[1]
        # The scores are left out of the regression, for the residual to follow them.
        along = self._root[-1] / np.linalg.norm(self._root[-1])
        white, nodes = (v - np.outer(along, along @ v) for v in (self._white, nodes))
        projection = np.linalg.pinv(nodes, 1e-8) @ nodes
        edges, rank = np.arange(size + 1) * n_draws // size, scores.argsort().argsort()
        result = np.empty((len(effects), size))
        for some in blocks(len(effects), n_draws, BLOCK_SIZE):
            own = effects[some] - self._common
            slopes = own @ white.T / n_draws
            sums = np.add.reduceat(np.sort(own - slopes @ white), edges[:-1], axis=1)
            residual = centred(sums / np.diff(edges))[:, rank]
            # Remove any chance correlation with the nodes, and keep the variance.
            free = residual - residual @ projection
            stretch = np.nan_to_num(residual.std(axis=1) / free.std(axis=1))[:, None]
            result[some] = own.mean(axis=1)[:, None] + slopes @ nodes + stretch * free
        return GroupEffects(np.full(size, np.nan), result)
