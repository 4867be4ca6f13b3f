"""The log likelihood of a block of rows, in tiles that fit the cache.

Arrays here are (draws, rows), so that NumPy's inner loops run along the rows.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from skflexsurv._blocks import TILE_SIZE, blocks
from skflexsurv._data.observations import Censoring
from skflexsurv._model.likelihood import log_factor
from skflexsurv._typing import FloatArray, IntArray
from skflexsurv.families._errors import ErrorDistribution, ErrorModel

SHARD_ROWS = 2048  # at least
LARGE_TILE = 4 * TILE_SIZE  # for long shards: threads then seldom wait for the GIL


class Parameters(NamedTuple):
    """Draws, for whitened columns and a centred response; None where there is none."""

    intercept: FloatArray
    coef: FloatArray
    scale: FloatArray
    shapes: FloatArray
    scale_coef: FloatArray | None = None
    cure_intercept: FloatArray | None = None
    cure_coef: FloatArray | None = None
    group_sd: FloatArray | None = None

    @property
    def linear(self) -> FloatArray:
        """The coordinates whose products with a shard's columns are its ``z``."""
        linear = np.empty((len(self.coef) + 2, len(self.scale)), self.scale.dtype)
        linear[0], linear[1], linear[2:] = -1, self.intercept, self.coef
        linear /= -self.scale
        return linear

    @property
    def largest_term(self) -> FloatArray:
        """Roughly the largest part of a row's location, in scales."""
        groups = () if self.group_sd is None else (self.group_sd,)
        terms = np.vstack([self.intercept, self.coef, *groups])
        return np.abs(terms).max(axis=0) / self.scale

    def take(self, draws: slice | IntArray) -> "Parameters":
        """Return some of the draws."""
        return Parameters._make(None if v is None else v[..., draws] for v in self)

    def astype(self, dtype: type) -> "Parameters":
        """Return the draws in another precision."""
        return Parameters._make(None if v is None else v.astype(dtype) for v in self)


class Perturbations(NamedTuple):
    """Small changes to the scalar parameters, each of shape (variants, draws).

    The first variant changes nothing, and each of the others one parameter.
    ``variant_of`` gives, for each vector of coefficients, the variant that moves its
    predictor.
    """

    intercept: FloatArray
    log_scale: FloatArray
    cure_intercept: FloatArray
    log_group_sd: FloatArray
    shapes: FloatArray  # (names, variants, draws)
    variant_of: Mapping[str, int]

    def take(self, draws: slice | IntArray) -> "Perturbations":
        """Return the steps of some of the draws."""
        return Perturbations._make(
            [*(step[..., draws] for step in self[:-1]), self.variant_of]
        )

    def astype(self, dtype: type) -> "Perturbations":
        """Return the steps in another precision."""
        return Perturbations._make(
            [*(step.astype(dtype) for step in self[:-1]), self.variant_of]
        )

    def errors(self, model: ErrorModel, shapes: FloatArray) -> ErrorDistribution:
        """Return the error distribution of every variant of every draw."""
        varied = shapes[:, None] + self.shapes
        return model.errors(varied.reshape(len(shapes), self.intercept.size))


class RowValues(NamedTuple):
    """What the likelihood needs of some rows; each broadcasts to (draws, rows)."""

    z: FloatArray
    scale: FloatArray
    cure: FloatArray | None

    def varied(self, steps: Perturbations) -> "RowValues":
        """Return every variant, as (variants × draws, rows)."""
        size, ratio = steps.intercept.size, np.exp(steps.log_scale)[..., None]
        z = self.z - steps.intercept[..., None] / self.scale
        z *= 1 / ratio
        cure = self.cure
        if cure is not None:
            cure = (cure + steps.cure_intercept[..., None]).reshape(size, -1)
        scale = (self.scale * ratio).reshape(size, -1)
        return RowValues(z.reshape(size, -1), scale, cure)


@dataclass(frozen=True)
class Shard:
    """Rows with one kind of factor. Every array has the rows on its last axis."""

    model: ErrorModel
    kind: Censoring
    columns: FloatArray  # the bound, ones, and the whitened columns of the location
    width: FloatArray
    weight: FloatArray  # negative for the factors of delayed entry
    scale_columns: FloatArray | None = None
    cure_columns: FloatArray | None = None
    background: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def arrays(self) -> dict[str, FloatArray]:
        """The fields that have a value for each row."""
        return {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}

    def transform(self, function: Callable[[FloatArray], Any]) -> Self:
        """Apply a function to each of the `arrays`."""
        return replace(self, **{k: function(v) for k, v in self.arrays.items()})

    def take(self, rows: IntArray | slice) -> Self:
        """Return a copy of some of the rows."""
        return self.transform(lambda values: values[..., rows].copy())

    def in_single_precision(self) -> Self | None:
        """Return a copy in float32, unless the factors are differences."""
        if self.kind == Censoring.INTERVAL:
            return None
        return self.transform(np.float32)

    def standardise(self, draws: Parameters, rows: slice = slice(None)) -> RowValues:
        """Return the standardised bounds, the scales and the log odds of cure."""
        z, scale = draws.linear.T @ self.columns[:, rows], draws.scale[:, None]
        if draws.scale_coef is not None:
            assert self.scale_columns is not None
            ratio = np.exp(draws.scale_coef.T @ self.scale_columns[:, rows])
            z /= ratio
            scale = np.multiply(ratio, scale, out=ratio)
        cure = None if draws.cure_intercept is None else draws.cure_intercept[:, None]
        if cure is not None and draws.cure_coef is not None:
            assert self.cure_columns is not None
            offsets = draws.cure_coef.T @ self.cure_columns[:, rows]
            cure = np.add(offsets, cure, out=offsets)
        return RowValues(z, scale, cure)

    def log_factors(
        self, errors: ErrorDistribution, values: RowValues, rows: slice = slice(None)
    ) -> FloatArray:
        """Return each row's log factor, without its weight or its Jacobian."""
        z, scale, cure = values
        return log_factor(
            self.kind,
            errors,
            z.T,
            self.width[rows],
            scale.T,
            None if cure is None else cure.T,
            None if self.background is None else self.background[rows],
        ).T

    def _tiles(
        self, n_draws: int, variants: int
    ) -> Iterator[tuple[slice, list[slice]]]:
        n_rows = len(self)
        tile = (LARGE_TILE if n_rows > SHARD_ROWS / 2 else TILE_SIZE) // variants
        tile *= 8 // self.weight.itemsize
        draws = min(n_draws or 1, max(16, tile // n_rows))
        rows = tile // draws
        rows = -(-n_rows // max(1, round(n_rows / rows)))
        row_blocks = [slice(at, at + rows) for at in range(0, n_rows, rows)]
        for at in range(0, n_draws, draws):
            yield slice(at, at + draws), row_blocks

    def total(self, parameters: Parameters) -> FloatArray:
        """Return the weighted sum of the log factors, for each draw."""
        total = np.zeros(len(parameters.scale))
        for draws, row_blocks in self._tiles(len(total), 1):
            some = parameters.take(draws)
            errors = self.model.errors(some.shapes)
            for rows in row_blocks:
                values = self.log_factors(errors, self.standardise(some, rows), rows)
                # Unlike @, dot releases the GIL even when its result is small.
                total[draws] += np.dot(values, self.weight[rows])
        return total

    def differences(self, parameters: Parameters, steps: Perturbations) -> FloatArray:
        """Return `sum_differences` of all the rows, for each draw."""
        variants, n_draws = steps.intercept.shape
        results = []
        for draws, row_blocks in self._tiles(n_draws, variants):
            some, own, result = parameters.take(draws), steps.take(draws), np.zeros(())
            errors = own.errors(self.model, some.shapes)
            for rows in row_blocks:
                varied = self.standardise(some, rows).varied(own)
                values = self.log_factors(errors, varied, rows)
                values = values.reshape(variants, len(some.scale), -1)
                values[1:] -= values[0]
                result = result + self.sum_differences(values, own, rows)
            results.append(result)
        return np.hstack(results)

    def sum_differences(
        self, values: FloatArray, steps: Perturbations, rows: slice = slice(None)
    ) -> FloatArray:
        """Sum the rows' log factors, and their changes in the later variants.

        Below those come, for each coefficient, the first-order change if it moved as
        far as its predictor's intercept has: the rows' changes times its column.
        """
        weight = self.weight[rows]
        columns = {
            "coef": self.columns[2:],
            "scale_coef": self.scale_columns,
            "cure_coef": self.cure_columns,
        }
        totals = np.dot(values.reshape(-1, len(weight)), weight)
        slopes = [
            np.dot(columns[name][:, rows], (values[variant] * weight).T)  # type: ignore[index]
            for name, variant in steps.variant_of.items()
        ]
        return np.vstack([totals.reshape(len(values), -1), *slopes])

    def third_differences(self, parameters: Parameters) -> FloatArray:
        """See `TotalLikelihood.third_differences`."""
        errors, result = self.model.errors(parameters.shapes), np.empty(len(self))
        for rows in blocks(len(result), len(parameters.scale), LARGE_TILE):
            values = self.log_factors(errors, self.standardise(parameters, rows), rows)
            result[rows] = third_difference(values)
        return result * np.abs(self.weight)

    def information(self, draw: Parameters, step: float, floor: float) -> FloatArray:
        """See `TotalLikelihood.information`."""
        z, scale, cure = self.standardise(draw)
        z = z - step * np.array([[0], [1], [-1]])
        errors = self.model.errors(draw.shapes.repeat(3, axis=1))
        middle, ahead, behind = self.log_factors(errors, RowValues(z, scale, cure))
        bend = (2 * middle - ahead - behind) / (step * scale[0]) ** 2
        slope = (ahead - behind) / (2 * step * scale[0])
        # The squared score estimates the same, and still does between two kinks.
        blend = np.where(np.abs(bend) < floor / 50 * slope**2, floor * slope**2, bend)
        design = self.columns[1:]
        return np.dot(design * np.nan_to_num(self.weight * blend), design.T)


def third_difference(values: FloatArray) -> FloatArray:
    """Return each unit's root mean square, from values of shape (4 × lines, units)."""
    third = np.tensordot([-1, 3, -3, 1], values.reshape(4, -1, values.shape[1]), 1)
    return np.sqrt((third**2).mean(axis=0))
