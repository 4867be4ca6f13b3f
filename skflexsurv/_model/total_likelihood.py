"""The weighted log likelihood of a whole data set, in tiles that fit the cache."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from skflexsurv._blocks import TILE_SIZE, blocks
from skflexsurv._data.observations import Censoring
from skflexsurv._model.likelihood import Factor, factors, log_factor
from skflexsurv._model.problem import Problem
from skflexsurv._parallel import Workers
from skflexsurv._progress import Progress
from skflexsurv._threads import serial_blas
from skflexsurv._typing import FloatArray
from skflexsurv.families._errors import ErrorModel

_SHARD_ROWS = 2048  # at least
_LARGE_TILE = 4 * TILE_SIZE  # for long shards: threads then seldom wait for the GIL


class Parameters(NamedTuple):
    """Draws for whitened columns and a centred response.

    For a gradient, all but ``coef`` have an axis of variants before that of the
    draws. The second variant differs from the first in its intercept alone.
    """

    intercept: FloatArray
    coef: FloatArray
    scale: FloatArray
    shapes: FloatArray

    @property
    def linear(self) -> FloatArray:
        """The coordinates whose products with a shard's columns are its ``z``."""
        ones = np.ones_like(self.scale)
        return np.vstack([ones, -self.intercept, -self.coef]) / self.scale


@dataclass(frozen=True)
class Shard:
    """Rows with one kind of factor: the unit of work that joblib hands out."""

    model: ErrorModel
    kind: Censoring
    columns: FloatArray  # (bound, ones, whitened X) × rows
    width: FloatArray
    weight: FloatArray  # negative for the factors of delayed entry

    def __len__(self) -> int:
        return len(self.weight)

    def _tiles(
        self, n_draws: int, variants: int
    ) -> Iterator[tuple[slice, list[slice]]]:
        n_rows = len(self.weight)
        tile = (_LARGE_TILE if n_rows > _SHARD_ROWS / 2 else TILE_SIZE) // variants
        draws = min(n_draws or 1, max(16, tile // n_rows))
        rows = tile // draws
        rows = -(-n_rows // max(1, round(n_rows / rows)))
        row_blocks = [slice(at, at + rows) for at in range(0, n_rows, rows)]
        for at in range(0, n_draws, draws):
            yield slice(at, at + draws), row_blocks

    def total(self, parameters: Parameters) -> FloatArray:
        *_, scale, shapes = parameters
        standardise = parameters.linear.T
        total = np.zeros(len(scale))
        for draws, row_blocks in self._tiles(len(scale), 1):
            errors = self.model.errors(shapes[:, draws])
            for rows in row_blocks:
                z = standardise[draws] @ self.columns[:, rows]
                values = log_factor(
                    self.kind, errors, z.T, self.width[rows], scale[draws]
                )
                # Unlike @, dot releases the GIL even when its result is small.
                total[draws] += np.dot(self.weight[rows], values)
        return total

    def totals_and_slopes(self, parameters: Parameters) -> FloatArray:
        intercept, coef, scale, shapes = parameters
        variants, n_draws = scale.shape
        residualise = np.vstack([np.ones(n_draws), -intercept[0], -coef]).T
        shift, inverse = (intercept - intercept[0])[..., None], 1 / scale[..., None]
        result = np.zeros((variants + len(coef), n_draws))
        for draws, row_blocks in self._tiles(n_draws, variants):
            scales = scale[:, draws].ravel()
            errors = self.model.errors(
                shapes[..., draws].reshape(len(shapes), len(scales))
            )
            for rows in row_blocks:
                columns, weight = self.columns[:, rows], self.weight[rows]
                z = residualise[draws] @ columns - shift[:, draws]
                z *= inverse[:, draws]
                values = log_factor(
                    self.kind,
                    errors,
                    z.reshape(len(scales), -1).T,
                    self.width[rows],
                    scales,
                ).T.reshape(z.shape)
                totals = np.dot(values.reshape(len(scales), -1), weight)
                result[:variants, draws] += totals.reshape(variants, -1)
                change = values[1] - values[0]
                change *= weight
                result[variants:, draws] += np.dot(columns[2:], change.T)
        return result

    def third_differences(self, parameters: Parameters) -> FloatArray:
        *_, scale, shapes = parameters
        standardise, errors = parameters.linear.T, self.model.errors(shapes)
        result = np.empty(len(self.weight))
        for rows in blocks(len(result), len(scale), _LARGE_TILE):
            z = standardise @ self.columns[:, rows]
            values = log_factor(self.kind, errors, z.T, self.width[rows], scale).T
            third = np.tensordot([-1, 3, -3, 1], values.reshape(4, -1, z.shape[1]), 1)
            result[rows] = np.sqrt((third**2).mean(axis=0))
        return result * np.abs(self.weight)

    def information(self, parameters: Parameters, floor: float) -> FloatArray:
        intercept, coef, scale, shapes = parameters
        residual = self.columns[0] - coef[:, 0] @ self.columns[2:]
        z = (residual - intercept) / scale
        errors = self.model.errors(shapes[..., 0])
        middle, ahead, behind = log_factor(
            self.kind, errors, z.T, self.width, scale[:, 0]
        ).T
        step = intercept[1, 0] - intercept[0, 0]
        bend = (2 * middle - ahead - behind) / step**2
        slope = (ahead - behind) / (2 * step)
        # The squared score estimates the same, and still does between two kinks.
        blend = np.where(np.abs(bend) < floor / 50 * slope**2, floor * slope**2, bend)
        design = self.columns[1:]
        return np.dot(design * np.nan_to_num(self.weight * blend), design.T)


def _make_shard(problem: Problem, offset: float, job: tuple[Factor, slice]) -> Shard:
    (factor, part), design = job, problem.design
    rows = factor.rows[part]
    columns = np.empty((design.basis.shape[1] + 2, len(rows)))
    columns[0], columns[1] = factor.bound[part] - offset, 1
    X = problem.X.take(rows, axis=0)
    X -= design.mean
    np.matmul(design.basis.T, X.T, out=columns[2:])
    weight = factor.sign * problem.observations.weight[rows]
    return Shard(problem.model, factor.kind, columns, factor.width[part], weight)


def _even_parts(length: int, most: int) -> Iterator[slice]:
    edges = np.linspace(0, length, -(-length // most) + 1).astype(int)
    return map(slice, edges, edges[1:])


@serial_blas()
@np.errstate(all="ignore")
def _evaluate(
    method: Callable[[Shard, Parameters], FloatArray],
    parameters: Parameters,
    shard: Shard,
) -> FloatArray:
    # Rows shorter than NumPy's buffer would have each broadcast value copied into it.
    np.setbufsize(256)  # until errstate exits
    return method(shard, parameters)


class TotalLikelihood:
    """The log likelihood on the time scale, for a response centred at ``offset``.

    Shards depend on the data alone and are summed in order, so that the result is
    the same for any number of workers.
    """

    def __init__(
        self, problem: Problem, offset: float, n_jobs: int | None, progress: Progress
    ) -> None:
        observations = problem.observations
        self._workers, self._progress = Workers(n_jobs), progress
        # Long shards keep threads from waiting for the GIL, and many suit many cores.
        size = max(_SHARD_ROWS, 36 * math.isqrt(len(observations)))
        parts = [
            (factor, part)
            for factor in factors(observations, observations.informative)
            for part in _even_parts(len(factor.rows), size)
        ]
        self.shards = [
            *self._workers.map(
                partial(_make_shard, problem, offset), parts, 4 * len(observations)
            )
        ]
        self.n_rows = sum(map(len, self.shards))
        exact = observations.censoring == Censoring.EXACT
        self.n_exact = observations.weight[exact].sum()
        self._log_time_total = (
            observations.weight[exact] @ observations.lower[exact]
            if observations.log_time
            else 0.0
        )

    def __call__(self, parameters: Parameters) -> FloatArray:
        """Return the log likelihood of each draw."""
        return self._sum(Shard.total, parameters) + self._jacobian(parameters.scale)

    def with_slopes(self, parameters: Parameters) -> tuple[FloatArray, FloatArray]:
        """Return the log likelihood of each variant, and differences for ``coef``.

        A coefficient's difference is, to first order, the change in log likelihood
        if it moved as far as the second variant's intercept has.
        """
        result = self._sum(Shard.totals_and_slopes, parameters)
        variants = len(parameters.scale)
        return result[:variants] + self._jacobian(parameters.scale), result[variants:]

    def information(self, draw: Parameters, step: float, floor: float) -> FloatArray:
        """Return minus the Hessian in (intercept, coef), at one draw.

        Each row's curvature is a second difference over ``step`` scales, which
        smooths over kinks. A row with next to none gets ``floor`` times its squared
        score.
        """
        variants = Parameters(
            draw.intercept + step * draw.scale * np.array([[0], [1], [-1]]),
            draw.coef,
            np.tile(draw.scale, (3, 1)),
            np.repeat(draw.shapes[:, None], 3, axis=1),
        )
        return self._sum(partial(Shard.information, floor=floor), variants)

    def third_differences(self, parameters: Parameters) -> FloatArray:
        """Return each row's root mean square over lines of four evenly spaced draws.

        The draws are every line's first, then every line's second, and so on.
        """
        return np.hstack([*self._map(Shard.third_differences, parameters)])

    def thinned(self, chance: FloatArray, draw: Parameters, start: float) -> Self:
        """Return a copy with rows kept by chance, and weighted up to match.

        The sample is systematic, from ``start`` in (0, 1), in order of the residuals at
        one draw. That balances it in all that depends on those alone.
        """
        other, ends = copy(self), np.cumsum([len(shard) for shard in self.shards])
        groups = defaultdict(list)
        for shard, own in zip(self.shards, np.split(chance, ends[:-1]), strict=True):
            order = np.argsort(draw.linear[:, 0] @ shard.columns)
            passed = start + np.cumsum(own[order])
            rows = order[np.diff(np.floor(passed), prepend=0) > 0]
            start = passed[-1] % 1
            weight = shard.weight[rows] / own[rows]
            kept = shard.columns[:, rows], shard.width[rows], weight
            groups[shard.kind, shard.weight[0] > 0].append(kept)
        other.shards = []
        for (kind, _), parts in groups.items():
            arrays = [*map(np.hstack, zip(*parts, strict=True))]
            for part in _even_parts(len(arrays[-1]), _SHARD_ROWS):
                pieces = (array[..., part].copy() for array in arrays)
                other.shards.append(Shard(shard.model, kind, *pieces))
        other.n_rows = sum(map(len, other.shards))
        return other

    def least_squares(self, limit: float) -> tuple[FloatArray, float]:
        """Regress the bounds, clipped at ±limit, on (1, X): a rough fit and spread."""
        parts = [
            (shard.columns[1:], shard.columns[0].clip(-limit, limit), shard.weight)
            for shard in self.shards
            if shard.weight[0] > 0
        ]
        total = sum(weight.sum() for *_, weight in parts)
        # The columns are orthonormal under the weights.
        fit = np.sum([X @ (weight * y) for X, y, weight in parts], axis=0) / total
        squares = sum(weight @ (y - fit @ X) ** 2 for X, y, weight in parts)
        return fit, float(np.sqrt(squares / total))

    def whitened_rows(self) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield blocks of whitened X, with the weight of each row as an event."""
        for shard in self.shards:
            yield shard.columns[2:].T, shard.weight * (shard.kind != Censoring.RIGHT)

    def _jacobian(self, scale: FloatArray) -> FloatArray:
        return -self.n_exact * np.log(scale) - self._log_time_total

    def _sum(
        self, method: Callable[[Shard, Parameters], FloatArray], parameters: Parameters
    ) -> FloatArray:
        return sum(self._map(method, parameters), np.zeros(()))

    def _map(
        self, method: Callable[[Shard, Parameters], FloatArray], parameters: Parameters
    ) -> Iterator[FloatArray]:
        work = self.n_rows * parameters.scale.size
        parts = self._workers.map(
            partial(_evaluate, method, parameters), self.shards, work
        )
        for shard, part in zip(self.shards, parts, strict=True):
            self._progress.advance(len(shard) / self.n_rows * parameters.scale.size)
            yield part
