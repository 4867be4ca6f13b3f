"""The log likelihood of a block of whole groups, with their effects integrated out."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skflexsurv._blocks import blocks
from skflexsurv._data.observations import Censoring
from skflexsurv._model import quadrature
from skflexsurv._model.likelihood import log_factor
from skflexsurv._model.quadrature import Conditional, Integral
from skflexsurv._model.shards import (
    Parameters,
    Perturbations,
    RowValues,
    Shard,
)
from skflexsurv._typing import FloatArray, IntArray
from skflexsurv.families._errors import INFORMATION_PER_EVENT, ErrorDistribution

FEWEST_NODES = 8
_TILE_BYTES = 2**21  # past the cache's size, since a tile takes some fifty calls
_FEWEST_DRAWS = 16  # in a tile: they are NumPy's inner loop here


class _Part(NamedTuple):
    """The rows of one kind."""

    shard: Shard
    group: IntArray  # each row's position among the block's groups
    total: sparse.csr_array  # (groups, rows): sums with the rows' weights

    def log_factors(
        self, errors: ErrorDistribution, rows: RowValues, effects: FloatArray
    ) -> FloatArray:
        """Return the log factors at each node, as (rows, nodes, draws)."""
        shard = self.shard
        z, scale = rows.z.T[:, None], rows.scale.T[:, None]
        cure = None if rows.cure is None else rows.cure.T[:, None]
        if len(scale) == 1:  # the groups are fewer than the rows
            shifted = (effects / scale).take(self.group, axis=0)
        else:
            shifted = effects.take(self.group, axis=0) / scale
        np.subtract(np.ascontiguousarray(z), shifted, out=shifted)
        width, background = shard.width[:, None], shard.background
        background = None if background is None else background[:, None]
        return log_factor(shard.kind, errors, shifted, width, scale, cure, background)


class _Tile(NamedTuple):
    """Some draws, and what they say of each part's rows at an effect of 0."""

    parts: list[_Part]
    parameters: Parameters
    sd: FloatArray
    rows: list[RowValues]

    @classmethod
    def of(cls, parts: list[_Part], draws: Parameters) -> "_Tile":
        assert draws.group_sd is not None
        rows = [part.shard.standardise(draws) for part in parts]
        return cls(parts, draws, draws.group_sd, rows)

    def log_likelihood(self, effects: FloatArray, draws: IntArray) -> FloatArray:
        """Return each group's log likelihood, given effects (groups, nodes, draws)."""
        errors = self.parts[0].shard.model.errors(self.parameters.shapes[:, draws])
        result = np.zeros((len(effects), effects[0].size), effects.dtype)
        for part, rows in zip(self.parts, self.rows, strict=True):
            if len(draws) < len(self.sd):
                rows = RowValues._make(v if v is None else v[draws] for v in rows)
            values = part.log_factors(errors, rows, effects)
            result += part.total @ values.reshape(len(values), -1)
        return result.reshape(effects.shape)

    def guess(self) -> Conditional:
        """Return the conditionals for normal errors, from the events alone."""
        residual = count = np.zeros((self.parts[0].total.shape[0], 1), self.sd.dtype)
        for part, (z, scale, _) in zip(self.parts, self.rows, strict=True):
            if part.shard.kind != Censoring.RIGHT:
                residual = residual + part.total @ (z * scale).T
                count = count + part.total @ np.ones((z.shape[1], 1), z.dtype)
        each = INFORMATION_PER_EVENT / self.parameters.scale**2
        variance = 1 / (each * count[:, None] + 1 / self.sd**2)
        return Conditional(each * residual[:, None] * variance, np.sqrt(variance))


class GroupShard:
    """Whole groups, with the same methods as a `Shard` of independent rows.

    Parameters
    ----------
    shards : sequence of (Shard, ndarray)
        All their rows, with the code of each.
    """

    def __init__(self, shards: Sequence[tuple[Shard, IntArray]]) -> None:
        self.shards = [shard for shard, _ in shards]
        self.codes = codes = np.unique(np.hstack([own for _, own in shards]))
        self.n_nodes, self._parts = FEWEST_NODES, []
        self._correction = np.array([0.0, 1.0])  # of the guess's centre and width
        for shard, own in shards:
            group, rows = np.searchsorted(codes, own), np.arange(len(own))
            shape = len(codes), len(rows)
            total = sparse.csr_array((shard.weight, (group, rows)), shape)
            self._parts.append(_Part(shard, group, total))

    def __len__(self) -> int:
        return sum(map(len, self.shards))

    def in_single_precision(self) -> Self | None:
        """Return a copy in float32, unless intervals or delayed entry subtract."""
        other = copy(self)
        other._parts = []
        for shard, group, total in self._parts:
            if shard.weight[0] < 0 or not (single := shard.in_single_precision()):
                return None
            other._parts.append(_Part(single, group, total.astype(np.float32)))
        return other

    @np.errstate(all="ignore")
    def calibrate(self, parameters: Parameters) -> None:
        """Learn how the guess at each conditional misses, to spare most searches."""
        tile = _Tile.of(self._parts, parameters)
        guess = tile.guess()
        found = quadrature.locate(tile.log_likelihood, guess, tile.sd)
        errors = np.array([found.centre - guess.centre, found.width]) / guess.width
        self._correction = np.nan_to_num(np.median(errors, 3, keepdims=True), nan=1)

    def _integrals(
        self,
        parameters: Parameters,
        variants: int = 1,
        rng: np.random.Generator | None = None,
    ) -> Iterator[tuple[IntArray, _Tile, Integral]]:
        """Yield tiles of draws with their integrals, at fixed or random shifts.

        The nodes go where the conditionals are guessed to be. Draws under which they
        miss come again, after a search.
        """
        miss, stretch = self._correction.astype(parameters.scale.dtype)
        width = len(self) * self.n_nodes * variants
        size = max(_TILE_BYTES // miss.itemsize, _FEWEST_DRAWS * width // variants)
        done = np.full(len(parameters.scale), False)
        for search in False, True:
            left = np.flatnonzero(~done)
            for draws in (left[block] for block in blocks(len(left), width, size)):
                tile = _Tile.of(self._parts, parameters.take(draws))
                centre, spread = tile.guess()
                place = Conditional(centre + spread * miss, spread * stretch)
                if search:
                    place = quadrature.locate(tile.log_likelihood, place, tile.sd)
                shift = quadrature.shifts(self.codes, tile.parameters.scale, tile.sd)
                shift = shift if rng is None else rng.random(shift.shape)
                arguments = tile.log_likelihood, place, tile.sd, shift, self.n_nodes
                integral = quadrature.integrate(*arguments)
                done[draws] = search | integral.is_covered
                if done[draws].any():
                    yield draws, tile, integral

    def total(self, parameters: Parameters) -> FloatArray:
        """Return the sum of the groups' log likelihoods, for each draw."""
        total = np.empty(len(parameters.scale))
        for draws, _, integral in self._integrals(parameters):
            total[draws] = integral.log_likelihood.sum(axis=0, dtype=float)
        return total

    def differences(self, parameters: Parameters, steps: Perturbations) -> FloatArray:
        """As `Shard.differences`: a small change is its mean over the nodes."""
        variants = len(steps.intercept)
        n_coef = sum(len(getattr(parameters, name)) for name in steps.variant_of)
        results = np.empty((variants + n_coef, len(parameters.scale)))
        for draws, tile, integral in self._integrals(parameters, variants=variants):
            log_likelihood, effects, shares = integral
            own, result = steps.take(draws), np.zeros(())
            errors = own.errors(self._parts[0].shard.model, tile.parameters.shapes)
            repeated = np.tile(effects, variants)
            for part, rows in zip(self._parts, tile.rows, strict=True):
                values = part.log_factors(errors, rows.varied(own), repeated)
                values = values.reshape(*values.shape[:2], variants, -1)
                change = np.nan_to_num(values - values[:, :, :1])
                change = np.einsum("rkvd,rkd->vdr", change, shares[part.group])
                result = result + part.shard.sum_differences(change, own)
            result[0] = log_likelihood.sum(axis=0)
            squares = (shares * effects**2).sum(axis=(0, 1)) / tile.sd**2
            result[:variants] += own.log_group_sd * (squares - len(self.codes))
            results[:, draws] = result
        return results

    def draw_effects(self, parameters: Parameters, seed: int) -> FloatArray:
        """Draw each effect as one node, chosen by its share, at a random shift."""
        rng = np.random.default_rng([seed, self.codes[0]])
        result = np.empty((len(self.codes), len(parameters.scale)))
        for draws, _, integral in self._integrals(parameters, rng=rng):
            log_likelihood, effects, shares = integral
            level, chosen = rng.random(log_likelihood.shape), effects[:, 0]
            for node in range(1, self.n_nodes):
                level -= shares[:, node - 1]
                chosen = np.where(level > 0, effects[:, node], chosen)
            result[:, draws] = chosen + 0 * log_likelihood  # NaN after an overflow
        return result
