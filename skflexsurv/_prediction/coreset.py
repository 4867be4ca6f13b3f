"""Coresets: a few parameter vectors whose mean curve is nearly that of all draws."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from skflexsurv._blocks import TILE_SIZE, blocks
from skflexsurv._model.draws import Draws, GroupEffects
from skflexsurv._typing import FloatArray

# Relaxing costs a pass over all draws for each node and step. It pays while the nodes
# are few, and dense enough to show the posterior's shape, or when hazards, which are
# asked for at many times, would otherwise need every draw.
_RELAXED_SIZES = 64, 128, 640, 1280
_MAX_RELAXED_DIMENSION = 16
_RELAXATION_STEPS = 8


def median_error(draws: Draws) -> FloatArray:
    """Return the median of each draw's scaled error."""
    return draws.scale * draws.errors.ppf(np.full(len(draws), 0.5))


def new_group_scores(code: float, n_draws: int) -> FloatArray:
    """Return a new group's standardised effects: normal quantiles, in its own order."""
    levels = np.random.default_rng(int(code)).permutation(n_draws) + 0.5
    return ndtri(levels / n_draws)


def with_new_groups(draws: Draws, X: FloatArray) -> tuple[Draws, FloatArray]:
    """Draw an effect for each new group among the rows, and recode them to match."""
    groups = draws.groups
    if groups is None or not groups.is_new(X).any():
        return draws, X
    codes, position = np.unique(X[:, -1], return_inverse=True)
    effects = groups(codes[:, None])
    for new in np.flatnonzero(groups.is_new(codes[:, None])):
        effects[new] = groups.sd * new_group_scores(codes[new], len(draws))
    groups = replace(groups, effects=effects)
    return replace(draws, groups=groups), np.column_stack([X[:, :-1], position])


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


class Coresets:
    """Makes, and keeps, coresets with the mean and covariance of all the draws.

    A smooth function of the parameters then has the right mean to second order. The
    moments are those of coordinates in which the posterior is nearly normal: the median
    response at ``centre``, the log scale, the unconstrained shape parameters and the
    coefficients.
    """

    def __init__(self, draws: Draws, centre: FloatArray) -> None:
        self._draws, self._centre = draws, centre
        parts = [
            draws.intercept + centre @ draws.coef + median_error(draws),
            np.log(draws.scale),
            draws.model.unconstrain(draws.shapes, draws.scale),
            draws.coef,
            *(np.vstack([p.intercept, p.coef]) for p in draws.ancillary.values()),
        ]
        if draws.groups is not None:
            parts.append(new_group_scores(len(draws.groups.effects), len(draws)))
        self._ends = np.cumsum([len(np.atleast_2d(part)) for part in parts])
        self._coordinates = np.vstack(parts)
        self._root, self._white = whiten(self._coordinates)
        self._made = {len(draws): draws}

    def __call__(self, size: int) -> Draws:
        """Return ``size`` equally weighted parameter vectors."""
        if size not in self._made:
            chosen = np.linspace(0, self._white.shape[1] - 1, size).astype(int)
            nodes = _match_moments(self._white[:, chosen])
            if size in _RELAXED_SIZES and len(nodes) <= _MAX_RELAXED_DIMENSION:
                nodes = _relax(nodes, self._white)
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
        groups = self._draws.groups and self._effects(
            self._draws.groups, nodes, values[-1]
        )
        draws = Draws(model, median, coef, scale, shapes, ancillary, groups)
        return replace(
            draws, intercept=median - self._centre @ coef - median_error(draws)
        )

    def _effects(
        self, groups: GroupEffects, nodes: FloatArray, scores: FloatArray
    ) -> GroupEffects:
        """Give the nodes an effect for each group, and a last one for a new group.

        A row has one group, so the effects need not be right jointly. Each is its
        regression on the coordinates, plus its own residual's quantiles in the order of
        the nodes' ``scores``, which keeps the residual's skew and tails.
        """
        new = groups.sd * self._coordinates[-1]
        white, size = self._white, len(scores)
        # The scores are left out of the regression, for the residual to follow them.
        along = self._root[-1] / np.linalg.norm(self._root[-1])
        white, nodes = (v - np.outer(along, along @ v) for v in (white, nodes))
        projection = np.linalg.pinv(nodes, 1e-8) @ nodes
        starts = np.arange(size) * len(new) // size
        rank, parts = scores.argsort().argsort(), []
        for effects in (
            *(
                groups.effects[some]
                for some in blocks(len(groups.effects), len(new), 2**20)
            ),
            new[None],
        ):
            mean = effects.mean(axis=1, keepdims=True)
            slopes = (effects - mean) @ white.T / len(new)
            residual = np.sort(effects - mean - slopes @ white)
            typical = np.add.reduceat(residual, starts, 1) / np.diff(
                [*starts, len(new)]
            )
            typical = typical[:, rank] - typical.mean(axis=1, keepdims=True)
            typical -= typical @ projection
            typical *= np.nan_to_num(residual.std(axis=1) / typical.std(axis=1))[
                :, None
            ]
            parts.append(mean + slopes @ nodes + typical)
        return GroupEffects(np.full(size, np.nan), np.vstack(parts))
