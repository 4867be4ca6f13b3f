"""The predictive distributions of rows of covariates, under one fitted model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, log_expit

from skflexsurv._blocks import BLOCK_SIZE, TILE_SIZE, blocks
from skflexsurv._data.observations import Observations
from skflexsurv._data.tables import dense
from skflexsurv._logs import log_mean_exp
from skflexsurv._model.draws import Draws
from skflexsurv._model.likelihood import pointwise_log_likelihood
from skflexsurv._prediction import kernels, lookup
from skflexsurv._prediction.distribution import (
    Accuracy,
    Index,
    Logs,
    Predictive,
    Request,
)
from skflexsurv._prediction.groups import with_own_groups
from skflexsurv._prediction.posterior import Posterior
from skflexsurv._typing import FloatArray, IntArray

# The lookup grid, as a share of the spread. It leaves an sd of 1e-4 in one survival
# probability, and so may widen with the root of the number that are averaged.
_GAP = 1 / 2048
_WIDEST_GAP = 1 / 48  # its bias, of gap² / 24 times the curvature, must not matter
_MANY_ROWS = 100  # an average of fewer distinct rows is quick without approximations
# Rows this close, over the spread, are averaged as one; the bias is half its square.
_MERGED_DISTANCE = 0.04
_MIN_BLOCK_WIDTH = 64  # blocks have at most 16,384 rows, however few the columns


@dataclass(frozen=True)
class Rows(Predictive):
    """One distribution for each row of ``X``, which may be sparse."""

    posterior: Posterior
    X: Any
    distance: FloatArray
    chosen: IntArray | None = None  # the draws, if not all in their own order

    @classmethod
    def of(cls, posterior: Posterior, X: Any) -> Self:
        """Locate coded rows among the training data."""
        distance = np.empty(X.shape[0])
        for rows in blocks(X.shape[0], X.shape[1], 4 * TILE_SIZE):
            distance[rows] = posterior.distance(dense(X[rows]))
        return cls(posterior, X, distance)

    def __post_init__(self) -> None:
        posterior = self.posterior
        n_draws = len(posterior.draws if self.chosen is None else self.chosen)
        vars(self).update(
            n_draws=n_draws,
            spread=posterior.narrow_spread,
            seed=posterior.seed,
            unit=posterior.unit,
        )

    def __len__(self) -> int:
        return len(self.distance)

    def __getitem__(self, rows: Index) -> Self:
        return replace(self, X=self.X[rows], distance=self.distance[rows])

    def select(self, draws: IntArray) -> Self:
        return replace(
            self, chosen=draws if self.chosen is None else self.chosen[draws]
        )

    def mean(self, request: Request) -> "MeanRows":
        sizes = np.empty(len(self), int)
        for posterior, rows in self._by_posterior():
            sizes[rows] = posterior.sizes_for(self.distance[rows], request)
        width = float(request.tabulate)
        if request.accuracy is Accuracy.HAZARD:  # it follows the errors' steeper side
            width *= min(2 * self.posterior.short_side, 1)
        return MeanRows(self.posterior, self.X, self.distance, None, sizes, width)

    def _blocks(self) -> Iterator[tuple[IntArray, Draws, FloatArray]]:
        """Yield the positions of some rows, their draws, and those rows, dense."""
        draws = self.posterior.draws
        for rows in blocks(len(self), self._width(draws), BLOCK_SIZE):
            local, X = with_own_groups(draws, dense(self.X[rows]))
            yield (
                np.arange(*rows.indices(len(self))),
                local if self.chosen is None else local[self.chosen],
                X,
            )

    def _width(self, draws: Draws) -> int:
        """Return the values that a row may add to a block, its group's among them."""
        effects = 0 if draws.groups is None else min(len(draws) // 4, 1024)
        return max(self.X.shape[1], effects, _MIN_BLOCK_WIDTH)

    def _by_posterior(self) -> Iterator[tuple[Posterior, IntArray]]:
        """Yield the posteriors that means are taken over, each with its rows."""
        groups, new = self.posterior.draws.groups, np.full(len(self), False)
        if groups is not None:
            new = groups.is_new(dense(self.X[:, [-1]]))
        yield self.posterior, np.flatnonzero(~new)
        if new.any():
            yield self.posterior.new_group, np.flatnonzero(new)

    def _mean_blocks(
        self, draws: Draws, rows: IntArray, width: int
    ) -> Iterator[tuple[IntArray, Draws, FloatArray]]:
        for block in blocks(len(rows), width, BLOCK_SIZE):
            X = dense(self.X[rows[block]])
            if draws.groups is not None and len(draws.groups.effects) == 1:
                X[:, -1] = 0  # all new groups are alike
            yield rows[block], *with_own_groups(draws, X)

    def _typical(self) -> FloatArray:
        """Return each row's typical median and other predictors, as columns."""
        typical = self.posterior.typical
        result = np.empty((len(self), 1 + len(typical.ancillary)))
        for rows in blocks(len(self), self.X.shape[1], BLOCK_SIZE):
            X = dense(self.X[rows])
            others = (predictor(X) for predictor in typical.ancillary.values())
            result[rows] = np.hstack([typical.location(X), *others])
        return result

    def guess(self) -> FloatArray:
        return self._typical()[:, 0]

    def evaluate(self, u: FloatArray, hazard: bool = False) -> Logs:
        logs, finite = list(self._empty_logs(u.shape[:2], hazard)), np.isfinite(u)
        inner = u
        if finite.any() and not finite.all():
            inner = np.where(finite, u, self.guess()[:, None, None])
        for rows, draws, X in self._blocks() if finite.any() else ():
            for values, part in zip(
                logs, self._finite(draws, X, inner[rows], hazard), strict=True
            ):
                values[rows] = part
        if not finite.all():
            logs[0] = np.where(finite, logs[0], np.where(u > 0, self._log_cured(), 0))
        return logs

    def _finite(self, draws: Draws, X: FloatArray, u: FloatArray, hazard: bool) -> Logs:
        return kernels.by_draw(draws, X, u, hazard)

    def _log_cured(self) -> FloatArray:
        """Return log survival at infinity."""
        if "cure" not in self.posterior.draws.ancillary:
            return np.full(1, -np.inf)
        result = np.empty((len(self), 1, self.n_draws))
        for rows, draws, X in self._blocks():
            for some in blocks(len(X), len(draws)):
                each = log_expit(draws.ancillary["cure"](X[some]))
                mean = log_mean_exp(each)[:, None] if self.n_draws == 1 else each
                result[rows[some], 0] = mean
        return result

    def quantile(self, q: FloatArray) -> FloatArray:
        result = np.empty((*q.shape[:2], self.n_draws))
        for rows, draws, X in self._blocks():
            location, scale, cure = kernels.predictors(draws, X)
            # Without a cure fraction, rows at the same levels share their errors.
            levels = q[:1] if q.strides[0] == 0 else q[rows]
            if cure is not None:
                levels = levels / expit(-cure[:, None])
            reached = levels < 1
            error = draws.errors.ppf(np.where(reached, levels, 0.5))
            error = np.where(reached, error, np.inf)
            result[rows] = location[:, None] + scale[:, None] * error
        return result

    def merge_rows(self, share: FloatArray) -> tuple[Predictive, FloatArray]:
        """Merge equal rows and, among many, those that are close in every draw."""
        key, posterior = self._typical(), self.posterior
        if len(np.unique(key.sum(axis=1))) > _MANY_ROWS:
            close = _MERGED_DISTANCE * np.sqrt(posterior.short_side)
            cell = np.full(key.shape[1], close)
            cell[0] *= posterior.spread
            near = self.distance < close * posterior.spread
            key[near] = np.floor(key[near] / cell) * cell
        if posterior.draws.groups is not None:
            group = np.unique(dense(self.X[:, [-1]]), return_inverse=True)[1]
            key = np.column_stack([key, group])
        # Equal keys have equal projections, which are far quicker to sort.
        projection = np.vecdot(key, np.sqrt(np.arange(2, key.shape[1] + 2)))
        _, first, cell = np.unique(projection, return_index=True, return_inverse=True)
        total = np.bincount(cell, share).astype(float)
        means = csr_array((share / total[cell], (cell, np.arange(len(self)))))
        # Averaging the differences leaves equal rows, and codes of groups, exact.
        X = self.X[first] + means @ (self.X - self.X[first[cell]])
        return replace(Rows.of(posterior, X), chosen=self.chosen), total

    def _gap(self, n_terms: float) -> float:
        return min(_GAP * np.sqrt(n_terms), _WIDEST_GAP) * self.posterior.spread

    def average_rows(self, share: FloatArray, u: FloatArray, hazard: bool) -> Logs:
        if len(self) < _MANY_ROWS or u.shape[1] > 1 or self.n_draws == 1:
            return super().average_rows(share, u, hazard)
        # 2.5 times the usual noise is still small beside the spread of the draws.
        finite, gap = np.isfinite(u[:, 0]), self._gap(6 / np.sum(share**2))
        gap *= self.posterior.short_side if hazard else 1
        means = np.zeros((1 + hazard, len(u), self.n_draws))
        for rows, draws, X in self._blocks() if finite.any() else ():
            means[:, finite] += lookup.averages(
                draws, X, u[finite, 0], hazard, gap, share[rows]
            )
        logs, extreme = kernels.to_logs(means)
        if (redo := extreme.any(axis=1)).any():
            exact = super().average_rows(share, u[redo], hazard)
            for values, part in zip(logs, exact, strict=True):
                values[redo] = part
        return logs

    def log_predictive(
        self, observations: Observations, cause: IntArray | None = None
    ) -> FloatArray:
        def compute(draws: Draws, rows: IntArray) -> FloatArray:
            found = np.zeros((len(self), 2))
            # Sixteen times the width makes a block that fits the cache.
            for some, local, X in self._mean_blocks(
                draws, served[rows], 16 * len(draws)
            ):
                values = pointwise_log_likelihood(local, X, observations[some])
                if draws is not posterior.draws:  # or no more could be asked for
                    found[some, 1] = values.var(axis=1)
                found[some, 0] = log_mean_exp(values)
            return found[served[rows]]

        result = np.empty(len(self))
        for posterior, served in self._by_posterior():
            each = posterior.by_variance(len(served), compute, most_usual=128)
            result[served] = each[:, 0]
        return result


@dataclass(frozen=True)
class MeanRows(Rows):
    """The posterior mean of `Rows`, each from a coreset of its own size."""

    sizes: Any = None
    grid_width: float = 0.0  # of the lookup tables, over the usual; 0 for no tables

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(n_draws=1)

    def __getitem__(self, rows: Index) -> Self:
        X, distance, sizes = self.X[rows], self.distance[rows], self.sizes[rows]
        return replace(self, X=X, distance=distance, sizes=sizes)

    def _blocks(self) -> Iterator[tuple[IntArray, Draws, FloatArray]]:
        for posterior, rows in self._by_posterior():
            sizes = self.sizes[rows]
            for size in np.flatnonzero(np.bincount(sizes)).tolist():
                draws, served = posterior.draws, rows[sizes == size]
                if size == len(draws):
                    yield from self._mean_blocks(draws, served, self._width(draws))
                    continue
                draws = posterior.coreset(size)
                for some, local, X in self._mean_blocks(
                    draws, served, self._width(draws)
                ):
                    yield some, *posterior.widened(local, X, self.distance[some])

    def _finite(self, draws: Draws, X: FloatArray, u: FloatArray, hazard: bool) -> Logs:
        sums = None
        if self.grid_width:
            gap = self._gap(len(draws)) * self.grid_width
            sums = lookup.sums(draws, X, u[0, :, 0], hazard, gap)
        return kernels.mean_over_draws(draws, X, u, hazard, sums)
