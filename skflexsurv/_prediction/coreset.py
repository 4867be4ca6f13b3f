"""Coresets: a few parameter vectors whose mean curve is nearly that of all draws."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from skflexsurv._blocks import TILE_SIZE, blocks
from skflexsurv._model.draws import Draws, GroupEffects
from skflexsurv._prediction.lookup import GOLDEN
from skflexsurv._typing import FloatArray

# Relaxing costs a pass over all draws for each node and step. It pays while the nodes
# are few, and dense enough to show the posterior's shape, or when hazards, which are
# asked for at many times, would otherwise need every draw.
_RELAXED_SIZES = 64, 128, 320, 640, 1280
_MAX_RELAXED_DIMENSION = 16
_RELAXATION_STEPS = 8
_REPEATS = 8  # with four effects a draw, a new group's density is out by over 1%


def median_error(draws: Draws) -> FloatArray:
    """Return the median of each draw's scaled error."""
    return draws.scale * draws.errors.ppf(np.full(len(draws), 0.5))


def new_group_scores(code: float, n_draws: int) -> FloatArray:
    """Return a new group's standardised effects: normal quantiles, in its own order."""
    levels = np.random.default_rng(int(code)).permutation(n_draws) + 0.5
    return ndtri(levels / n_draws)


def in_a_new_group(draws: Draws) -> Draws:
    """Repeat the draws, with one group: a new one, whose effect is thus integrated out.

    Each draw gets an effect from every one of `_REPEATS` equally likely ranges.
    """
    assert draws.groups is not None
    # Draws with much the same sd get levels that are evenly spread.
    levels = (
        draws.groups.sd.argsort().argsort() * GOLDEN % 1
    ).argsort().argsort() + 0.5
    ranges = np.arange(_REPEATS)[:, None]
    # Every other range runs backwards, so that the errors of neighbours cancel.
    levels = ranges + np.where(ranges % 2, len(draws) - levels, levels) / len(draws)
    sd = np.tile(draws.groups.sd, _REPEATS)
    effects = sd * ndtri(levels.ravel() / _REPEATS)
    repeated = replace(draws, groups=None)[np.tile(np.arange(len(draws)), _REPEATS)]
    return replace(repeated, groups=GroupEffects(sd, effects[None]))


def with_new_groups(draws: Draws, X: FloatArray) -> tuple[Draws, FloatArray]:
    """Keep the rows' own groups, with effects drawn for new ones; recode the rows."""
    groups = draws.groups
    if groups is None:
        return draws, X
    codes, position = np.unique(X[:, -1], return_inverse=True)
    effects = groups(codes[:, None])
    for new in np.flatnonzero(groups.is_new(codes[:, None])):
        effects[new] = groups.sd * new_group_scores(codes[new], len(draws))
    groups = replace(groups, effects=effects)
    return replace(draws, groups=groups), np.column_stack([X[:, :-1], position])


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
    dimension, nodes = len(nodes), centred(nodes)
    variance, axes = np.linalg.eigh(nodes @ nodes.T / nodes.shape[1])
    axes, variance = axes[:, variance > 1e-10], variance[variance > 1e-10]
    return (
        axes * np.sqrt(dimension / max(len(variance), 1) / variance) @ (axes.T @ nodes)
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
        deviations = centred(self._coordinates)
        self._root, axes = whiten(deviations)
        self._white = axes.T @ deviations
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
