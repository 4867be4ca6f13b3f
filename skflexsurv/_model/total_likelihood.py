"""The weighted log likelihood of a whole data set, as a sum over shards."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np

from skflexsurv._data.observations import Censoring
from skflexsurv._logs import log_mean_exp
from skflexsurv._model import splitting
from skflexsurv._model.groups import FEWEST_NODES, GroupShard
from skflexsurv._model.problem import Problem
from skflexsurv._model.shards import Parameters, Perturbations, Shard
from skflexsurv._parallel import Workers
from skflexsurv._progress import Progress
from skflexsurv._threads import serial_blas
from skflexsurv._typing import FloatArray

_MOST_NODES = 128
# Single precision is two to five times as quick. In a sum up to this size, its rounding
# is below 0.02 and differs from draw to draw, so that it leaves the posterior as it is.
_MOST_SINGLE = 2**17
_MOST_CANCELLING = 200  # scales; larger terms of a residual would round by more
_QUADRATURE_BIAS = 0.05  # in the log likelihood, from tails beyond the outer nodes


@serial_blas()
@np.errstate(all="ignore")
def _evaluate(
    method: str,
    by_draw: tuple[Any, ...],
    options: dict[str, Any],
    single: bool,
    shard: Shard | GroupShard,
) -> FloatArray:
    """Call a shard's method; if ``single``, in float32 under draws with small terms."""
    # Rows shorter than NumPy's buffer would have each broadcast value copied into it.
    np.setbufsize(1024)  # until errstate exits
    exact = partial(getattr(shard, method), **options)
    if not (single and (rounded := shard.in_single_precision())):
        return exact(*by_draw)
    arguments = (each.astype(np.float32) for each in by_draw)
    result = getattr(rounded, method)(*arguments, **options)
    small = np.abs(np.atleast_2d(result)).max(axis=0) < _MOST_SINGLE
    small &= by_draw[0].largest_term < _MOST_CANCELLING
    if len(again := np.flatnonzero(~small)):
        result[..., again] = exact(*(each.take(again) for each in by_draw))
    return result


class TotalLikelihood:
    """The log likelihood on the time scale, for a response centred at ``offset``.

    It sums over independent units: rows, or groups. Shards depend on the data alone and
    are summed in order, so that the result is the same for any number of workers.
    """

    def __init__(
        self, problem: Problem, offset: float, n_jobs: int | None, progress: Progress
    ) -> None:
        observations = problem.observations
        self._workers, self._progress = Workers(n_jobs), progress
        self.group_shards: list[GroupShard] = []
        if problem.n_groups:
            self.group_shards = list(splitting.group_shards(problem, offset))
            self.shards = [shard for own in self.group_shards for shard in own.shards]
        else:
            self.shards = splitting.row_shards(problem, offset, self._workers)
        self.n_rows = sum(map(len, self.shards))
        few = observations.weight.sum() < _MOST_SINGLE
        self._allows_single = few and problem.model.allows_single_precision

        # The densities' Jacobians, 1 / (scale × time), are linear in the parameters.
        exact = [shard for shard in self.shards if shard.kind == Censoring.EXACT]
        self.n_exact = sum(shard.weight.sum() for shard in exact)
        self._scale_totals = np.sum(
            [s.scale_columns @ s.weight for s in exact if s.scale_columns is not None],
            axis=0,
        )
        log_times = sum((shard.columns[0] + offset) @ shard.weight for shard in exact)
        self._log_time_total = log_times if observations.log_time else 0.0

    def __call__(self, parameters: Parameters, single: bool = False) -> FloatArray:
        """Return each draw's log likelihood; ``single`` accepts float32's rounding."""
        return sum(
            self._map("total", parameters, single=single), self._jacobian(parameters)
        )

    def differences(
        self, parameters: Parameters, steps: Perturbations, single: bool
    ) -> FloatArray:
        """Return the log likelihood, its change in each later variant, and slopes.

        See `Shard.sum_differences` for the rows of the result.
        """
        variants = len(steps.intercept)
        parts = self._map(
            "differences", parameters, steps, variants=variants, single=single
        )
        result = sum(parts, np.zeros(()))
        result[0] += self._jacobian(parameters)
        result[:variants] -= self.n_exact * steps.log_scale
        if parameters.scale_coef is not None:
            start, step = variants + len(parameters.coef), steps.log_scale.sum(axis=0)
            rows = slice(start, start + len(parameters.scale_coef))
            result[rows] -= np.outer(self._scale_totals, step)
        return result

    def information(self, draw: Parameters, step: float, floor: float) -> FloatArray:
        """Return minus the Hessian in (intercept, coef), at one draw, without groups.

        Each row's curvature is a second difference over ``step`` scales, which
        smooths over kinks. A row with next to none gets ``floor`` times its squared
        score.
        """
        return sum(
            self._map("information", draw, variants=3, step=step, floor=floor),
            np.zeros(()),
        )

    def third_differences(self, parameters: Parameters) -> FloatArray:
        """Return each row's root mean square over lines of four evenly spaced draws.

        The draws are every line's first, then every line's second, and so on.
        """
        return np.hstack([*self._map("third_differences", parameters)])

    def thinned(self, chance: FloatArray, draw: Parameters, start: float) -> Self:
        """Return a copy with the rows that `splitting.thin` keeps."""
        other = copy(self)
        other.shards = splitting.thin(self.shards, chance, draw, start)
        other.n_rows = sum(map(len, other.shards))
        return other

    def refine(self, parameters: Parameters, noise: float) -> bool:
        """Add nodes until the groups' log likelihood has an sd below ``noise``.

        It must also show no bias against twice as many. Returns whether any were added.
        """
        for shard in self.group_shards:
            shard.calibrate(parameters.take(slice(None, None, 4)))
        first = n_nodes = self.group_shards[0].n_nodes
        while n_nodes < _MOST_NODES:
            self._set_nodes(2 * n_nodes)
            fine = self(parameters)
            self._set_nodes(n_nodes)
            error = np.nan_to_num(self(parameters) - fine).clip(-5, 5)
            bias = abs(log_mean_exp(error)) - 3 * error.std() / np.sqrt(len(error))
            if error.std() < noise and bias < _QUADRATURE_BIAS:
                break
            # Bias falls very fast with the nodes, and noise from kinks does not.
            n_nodes += n_nodes if error.std() > 2 * noise else n_nodes // 4
            self._set_nodes(n_nodes)
        return n_nodes > first

    def _set_nodes(self, n_nodes: int) -> None:
        for shard in self.group_shards:
            shard.n_nodes = n_nodes

    def draw_effects(
        self, parameters: Parameters, n_groups: int, rng: np.random.Generator
    ) -> FloatArray:
        """Draw every group's effect given each draw, as (groups, draws)."""
        assert parameters.group_sd is not None
        effects = np.empty((n_groups, len(parameters.scale)))
        no_rows = np.full(n_groups, True)
        parts = self._map(
            "draw_effects", parameters, single=True, seed=rng.integers(2**32)
        )
        for shard, part in zip(self.group_shards, parts, strict=True):
            effects[shard.codes], no_rows[shard.codes] = part, False
        effects[no_rows] = rng.normal(0, parameters.group_sd, effects[no_rows].shape)
        return effects

    def normal_equations(self, limit: float) -> FloatArray:
        """Return the weighted cross-products of (bound clipped at ±limit, 1, X)."""
        total = np.zeros(())
        for shard in self.shards:
            if shard.weight[0] > 0:
                columns = shard.columns * np.sqrt(shard.weight)
                columns[0] = shard.columns[0].clip(-limit, limit) * columns[1]
                total = total + columns @ columns.T
        return total

    def whitened_rows(self) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield blocks of whitened X, with the weight of each row as an event."""
        for shard in self.shards:
            yield shard.columns[2:].T, shard.weight * (shard.kind != Censoring.RIGHT)

    def _jacobian(self, parameters: Parameters) -> FloatArray:
        result = -self.n_exact * np.log(parameters.scale) - self._log_time_total
        if parameters.scale_coef is not None:
            result -= (self._scale_totals * parameters.scale_coef.T).sum(axis=1)
        return result

    def _map(
        self,
        method: str,
        *by_draw: Any,
        variants: int = 1,
        single: bool = False,
        **options: Any,
    ) -> Iterator[FloatArray]:
        """Yield the result of one method of each shard."""
        shards: Sequence[Shard | GroupShard] = self.group_shards or self.shards
        size = variants * len(by_draw[0].scale)
        work = self.n_rows * size * (FEWEST_NODES if self.group_shards else 1)
        single = single and self._allows_single
        call = partial(_evaluate, method, by_draw, options, single)
        for shard, part in zip(
            shards, self._workers.map(call, shards, work), strict=True
        ):
            self._progress.advance(len(shard) / self.n_rows * size)
            yield part
