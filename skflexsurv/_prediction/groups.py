"""The effects of groups that training did not see."""

from dataclasses import replace

import numpy as np
from scipy.constants import golden
from scipy.special import ndtri

from skflexsurv._model.draws import Draws, GroupEffects
from skflexsurv._typing import FloatArray

REPEATS = 16  # with half as many, a new group's density is out by over 1% in a tail


def normal_scores(seed: float, n_draws: int) -> FloatArray:
    """Return evenly spread quantiles of the standard normal, in a random order."""
    levels = np.random.default_rng(int(seed)).permutation(n_draws) + 0.5
    return ndtri(levels / n_draws)


def with_own_groups(draws: Draws, X: FloatArray) -> tuple[Draws, FloatArray]:
    """Keep the rows' groups alone, and recode the rows to match.

    A new group gets one effect in each draw, which depends only on its code.
    """
    groups = draws.groups
    if groups is None:
        return draws, X
    codes, position = np.unique(X[:, -1], return_inverse=True)
    effects = groups(codes[:, None])
    for new in np.flatnonzero(groups.is_new(codes[:, None])):
        effects[new] = groups.sd * normal_scores(codes[new], len(draws))
    groups = replace(groups, effects=effects)
    return replace(draws, groups=groups), np.column_stack([X[:, :-1], position])


def common_effect(draws: Draws) -> FloatArray:
    """Return several groups' mean effect, which trades against the intercept."""
    if draws.groups is None or len(draws.groups.effects) == 1:
        return np.zeros(len(draws))
    return draws.groups.effects.mean(axis=0)


def in_a_new_group(draws: Draws) -> Draws:
    """Repeat the draws, with one group: a new one, whose effect is thus integrated out.

    Each draw gets an effect from every one of `REPEATS` equally likely ranges.
    """
    assert draws.groups is not None
    sd = draws.groups.sd
    common = common_effect(draws)
    ranges = np.arange(REPEATS)[:, None]
    # Draws with much the same sd get evenly spread places within a range. Every other
    # range runs backwards, so that the errors of neighbours cancel.
    place = (sd.argsort().argsort() + 0.5) * golden % 1
    levels = (ranges + np.where(ranges % 2, 1 - place, place)) / REPEATS
    effects = (sd * ndtri(levels) - common).reshape(1, -1)
    shifted = replace(draws, intercept=draws.intercept + common, groups=None)
    repeated = shifted[np.tile(np.arange(len(draws)), REPEATS)]
    return replace(repeated, groups=GroupEffects(np.tile(sd, REPEATS), effects))


def fewer_repeats(repeated: Draws, size: int) -> Draws:
    """Thin `in_a_new_group`'s result, keeping every draw and range equally often."""
    n_draws = len(repeated) // REPEATS
    rank = np.argsort(repeated.groups.sd[:n_draws])  # type: ignore[union-attr]
    ranges = np.arange(n_draws) + np.arange(0, REPEATS, len(repeated) // size)[:, None]
    return repeated[(ranges % REPEATS * n_draws + rank).ravel()]
