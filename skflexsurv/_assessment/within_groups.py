"""A row's likelihood given the rest of its group, with their effect integrated out.

Leaving a row out of a small group moves that group's effect too far for importance
sampling. The other parameters θ hardly move, and::

    p(y | θ, the others) = ∫ p(y | u) p(others | u) p(u) du / ∫ p(others | u) p(u) du
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from skflexsurv._blocks import blocks
from skflexsurv._data.observations import Observations
from skflexsurv._model import quadrature
from skflexsurv._model.draws import Draws, GroupEffects
from skflexsurv._model.likelihood import pointwise_log_likelihood
from skflexsurv._model.problem import Problem
from skflexsurv._model.shards import LARGE_TILE
from skflexsurv._model.splitting import whole_groups
from skflexsurv._typing import BoolArray, FloatArray, IntArray

# Without its one row, an effect is as wide as its prior, so the nodes must reach far.
_N_NODES, _STRETCH = 32, 1.5
_BLOCK_ROWS = 128
_LEAST_VALUE = -1e8  # so that a row can be subtracted from its group's sum again


def given_the_others(
    draws: Draws, problem: Problem, chosen: BoolArray
) -> Iterator[tuple[IntArray, FloatArray]]:
    """Yield blocks of the chosen rows, with their log likelihoods (rows, draws)."""
    needed = np.isin(problem.groups, problem.groups[chosen])
    for rows in whole_groups(problem, needed, _BLOCK_ROWS):
        own = np.flatnonzero(chosen[rows])
        yield rows[own], _block(draws, problem.X[rows], problem.observations[rows], own)


def _block(
    draws: Draws, X: FloatArray, observations: Observations, chosen: IntArray
) -> FloatArray:
    assert draws.groups is not None
    codes, group = np.unique(X[:, -1].astype(int), return_inverse=True)
    X, sd, drawn = np.c_[X[:, :-1], group], draws.groups.sd, draws.groups.effects[codes]
    total = sparse.csr_array((observations.weight, (group, np.arange(len(X)))))
    dropped = np.minimum(observations.weight[chosen], 1)[:, None, None]
    draws, spread = replace(draws, groups=None), drawn.std(axis=1)[:, None, None]

    def by_row(some: IntArray, effects: FloatArray) -> FloatArray:
        each = np.tile(some, effects.shape[1])
        groups = GroupEffects(sd[each], effects.reshape(len(codes), -1))
        at_nodes = replace(draws[each], groups=groups)
        return np.fmax(
            pointwise_log_likelihood(at_nodes, X, observations), _LEAST_VALUE
        )

    def leave_out(some: IntArray) -> FloatArray:
        centre = drawn[:, None, some]
        found = quadrature.locate(
            lambda u, left: (total @ by_row(some[left], u)).reshape(u.shape),
            quadrature.Conditional(centre, np.minimum(spread, sd[some])),
            sd[some],
        )
        shifts = quadrature.shifts(codes, draws.scale[some], sd[some])
        effects, terms = quadrature.nodes(found, sd[some], shifts, _N_NODES, _STRETCH)
        values = by_row(some, effects)
        terms += (total @ values).reshape(terms.shape)
        own = values[chosen].reshape(len(chosen), _N_NODES, -1)
        others = terms[group[chosen]] - dropped * own
        return quadrature.normalise(others + own)[0] - quadrature.normalise(others)[0]

    tiles = blocks(len(draws), len(X) * _N_NODES, LARGE_TILE)
    return np.hstack([leave_out(np.arange(len(draws))[tile]) for tile in tiles])
