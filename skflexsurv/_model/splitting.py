"""Cutting a problem's rows into shards, and sampling rows from them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from skflexsurv._model.groups import GroupShard
from skflexsurv._model.likelihood import Factor, factors
from skflexsurv._model.problem import Problem
from skflexsurv._model.shards import SHARD_ROWS, Parameters, Shard
from skflexsurv._parallel import Workers
from skflexsurv._typing import BoolArray, FloatArray, IntArray

_GROUPED_ROWS = 512  # in a shard of groups, where each row has many nodes


def row_shards(problem: Problem, offset: float, workers: Workers) -> list[Shard]:
    """Cut independent rows by kind, and then into even parts."""
    observations = problem.observations
    # Long shards keep threads from waiting for the GIL; many suit many cores.
    size = max(SHARD_ROWS, 36 * math.isqrt(len(observations)))
    parts = [
        (factor, part)
        for factor in factors(observations, observations.informative)
        for part in _even_parts(len(factor.rows), size)
    ]
    make = partial(_make_shard, problem, offset)
    return list(workers.map(make, parts, 4 * len(observations), local=True))


def group_shards(problem: Problem, offset: float) -> Iterator[GroupShard]:
    """Cut the rows into blocks of whole groups, and each of those by kind."""
    for rows in whole_groups(problem, problem.observations.informative, _GROUPED_ROWS):
        own = replace(
            problem, X=problem.X[rows], observations=problem.observations[rows]
        )
        yield GroupShard(
            [
                (
                    _make_shard(own, offset, (factor, slice(None))),
                    own.groups[factor.rows],
                )
                for factor in factors(own.observations, own.observations.informative)
            ]
        )


def whole_groups(problem: Problem, included: BoolArray, size: int) -> list[IntArray]:
    """Return the included rows in blocks of about ``size``, none splitting a group."""
    rows = np.flatnonzero(included)
    rows = rows[np.argsort(problem.groups[rows], kind="stable")]
    codes = problem.groups[rows]
    _, starts = np.unique(np.searchsorted(codes, codes) // size, return_index=True)
    return np.split(rows, starts)[1:]


def thin(
    shards: list[Shard], chance: FloatArray, draw: Parameters, start: float
) -> list[Shard]:
    """Keep each row by its chance, and weight it up to match.

    The sample is systematic, from ``start`` in (0, 1), in order of the residuals at one
    draw. That balances it in all that depends on those alone.
    """
    ends, alike = np.cumsum([len(shard) for shard in shards]), defaultdict(list)
    for shard, own in zip(shards, np.split(chance, ends[:-1]), strict=True):
        order = np.argsort(shard.standardise(draw).z[0])
        passed = start + np.cumsum(own[order])
        rows = order[np.diff(np.floor(passed), prepend=0) > 0]
        start = passed[-1] % 1
        kept = replace(shard.take(rows), weight=shard.weight[rows] / own[rows])
        alike[shard.kind, shard.weight[0] > 0].append(kept)
    thinned: list[Shard] = []
    for parts in alike.values():
        arrays = {k: np.hstack([p.arrays[k] for p in parts]) for k in parts[0].arrays}
        joined = replace(parts[0], **arrays)  # type: ignore[arg-type]
        thinned += map(joined.take, _even_parts(len(joined), SHARD_ROWS))
    return thinned


def _make_shard(problem: Problem, offset: float, job: tuple[Factor, slice]) -> Shard:
    (factor, part), design = job, problem.design
    rows = factor.rows[part]
    X = problem.X.take(rows, axis=0)
    columns = np.ones((design.rank + 2, len(rows)))
    columns[0], columns[2:] = factor.bound[part] - offset, design.whiten(X).T
    ancillary = {
        f"{name}_columns": design.whiten(X).T.copy()
        for name, (design, _) in problem.ancillary.items()
    }
    return Shard(
        problem.model,
        factor.kind,
        columns,
        factor.width[part],
        factor.sign * problem.observations.weight[rows],
        background=None if factor.background is None else factor.background[part],
        **ancillary,
    )


def _even_parts(length: int, most: int) -> Iterator[slice]:
    edges = np.linspace(0, length, -(-length // most) + 1).astype(int)
    return map(slice, edges, edges[1:])
