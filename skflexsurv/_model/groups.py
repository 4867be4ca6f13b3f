"""The log likelihood of a block of whole groups, with their effects integrated out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skflexsurv._blocks import blocks
from skflexsurv._data.observations import Censoring
from skflexsurv._model import quadrature
from skflexsurv._model.likelihood import log_factor
from skflexsurv._model.quadrature import Conditional
from skflexsurv._model.shards import (
    LARGE_TILE,
    Parameters,
    Shard,
    Standardised,
    Steps,
)
from skflexsurv._typing import FloatArray, IntArray
from skflexsurv.families._errors import ErrorDistribution

_FEWEST_DRAWS = 16  # in a tile: they are NumPy's inner loop here
_INFORMATION_PER_EVENT = 0.5  # about a location, at scale 1: the families have 1/3 to 1


class _Part(NamedTuple):
    """The rows of one kind."""

    shard: Shard
    group: IntArray  # each row's position among the block's groups
    total: sparse.csr_array  # (groups, rows): sums with the rows' weights

    def log_factors(
        self, errors: ErrorDistribution, rows: Standardised, effects: FloatArray
    ) -> FloatArray:
        """Return the log factors at each node, as (rows, nodes, draws)."""
        shard = self.shard
        z, scale, cure = (v if v is None else v.T[:, None] for v in rows)
        shifted = effects.take(self.group, axis=0)
        shifted *= -1 / scale  # type: ignore[operator]
        shifted += np.ascontiguousarray(z)
        width, background = shard.width[:, None], shard.background
        background = None if background is None else background[:, None]
        return log_factor(shard.kind, errors, shifted, width, scale, cure, background)  # type: ignore[arg-type]


class _Tile(NamedTuple):
    """Some draws, and what they say of each part's rows at an effect of 0."""

    parts: list[_Part]
    parameters: Parameters
    errors: ErrorDistribution
    rows: list[Standardised]

    def log_likelihood(self, effects: FloatArray) -> FloatArray:
        """Return each group's log likelihood, given effects (groups, nodes, draws)."""
        result = np.zeros((len(effects), effects[0].size))
        for part, rows in zip(self.parts, self.rows, strict=True):
            values = part.log_factors(self.errors, rows, effects)
            result += part.total @ values.reshape(len(values), -1)
        return result.reshape(effects.shape)


class GroupShard:
    """Whole groups, with the same methods as a `Shard` of independent rows.

    Parameters
    ----------
    codes : ndarray
        The groups, in increasing order.
    shards : sequence of (Shard, ndarray)
        All their rows, with the code of each.
    n_nodes : int
    """

    def __init__(
        self, codes: IntArray, shards: Sequence[tuple[Shard, IntArray]], n_nodes: int
    ) -> None:
        self.codes, self.n_nodes, self._parts = codes, n_nodes, []
        self._n_events = np.zeros((len(codes), 1, 1))
        for shard, own in shards:
            group, rows = np.searchsorted(codes, own), np.arange(len(own))
            shape = len(codes), len(rows)
            total = sparse.csr_array((shard.weight, (group, rows)), shape)
            self._parts.append(_Part(shard, group, total))
            if shard.kind != Censoring.RIGHT:
                self._n_events[:, 0, 0] += total.sum(axis=1)

    def __len__(self) -> int:
        return sum(len(part.shard) for part in self._parts)

    def _tiles(
        self, parameters: Parameters, variants: int = 1
    ) -> Iterator[tuple[slice, _Tile, Conditional]]:
        """Yield tiles of draws, with the effects' conditionals."""
        width = len(self) * self.n_nodes * variants
        size = max(LARGE_TILE, _FEWEST_DRAWS * width // variants)
        shift, stretch = np.zeros((1, 1, 1)), np.ones((1, 1, 1))
        for draws in blocks(len(parameters.scale), width, size):
            some = parameters.take(draws)
            errors = self._parts[0].shard.model.errors(some.shapes)
            rows = [part.shard.standardise(some) for part in self._parts]
            tile = _Tile(self._parts, some, errors, rows)
            centre, spread = self._guess(some, rows)
            start = Conditional(centre + spread * shift, spread * stretch)
            found = quadrature.locate(tile.log_likelihood, start, _sd(some))
            # The next guess is likely to miss as this one did.
            misses = (
                np.array([found.centre - centre, found.width])[..., :5]
                / spread[..., :5]
            )
            shift, stretch = np.nan_to_num(np.median(misses, 3, keepdims=True), nan=1)
            yield draws, tile, found

    def _guess(self, draws: Parameters, rows: list[Standardised]) -> Conditional:
        """Return the conditionals for normal errors, from the events alone."""
        residual = np.zeros((len(self.codes), len(draws.scale)))
        for part, (z, scale, _) in zip(self._parts, rows, strict=True):
            if part.shard.kind != Censoring.RIGHT:
                residual += part.total @ (z * scale).T
        each = _INFORMATION_PER_EVENT / draws.scale**2
        precision = each * self._n_events + _sd(draws) ** -2
        return Conditional(each * residual[:, None] / precision, precision**-0.5)

    def _integrate(
        self, tile: _Tile, found: Conditional, shift: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the groups' log likelihoods, the nodes, and the nodes' shares."""
        sd = _sd(tile.parameters)
        if shift is None:
            shift = quadrature.shifts(self.codes, tile.parameters.scale, sd)
        effects, terms = quadrature.nodes(found, sd, shift, self.n_nodes)
        terms += tile.log_likelihood(effects)
        log_likelihood, shares = quadrature.normalise(terms)
        return log_likelihood, effects, shares

    def total(self, parameters: Parameters) -> FloatArray:
        """Return the sum of the groups' log likelihoods, for each draw."""
        total = np.empty(len(parameters.scale))
        for draws, tile, found in self._tiles(parameters):
            total[draws] = self._integrate(tile, found)[0].sum(axis=0)
        return total

    def differences(self, parameters: Parameters, steps: Steps) -> FloatArray:
        """As `Shard.differences`: a small change is its mean over the nodes."""
        variants, results = len(steps.intercept), []
        for draws, tile, found in self._tiles(parameters, variants):
            log_likelihood, effects, shares = self._integrate(tile, found)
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
            squares = (shares * effects**2).sum(axis=(0, 1)) / _sd(tile.parameters) ** 2
            result[:variants] += own.log_group_sd * (squares - len(self.codes))
            results.append(result)
        return np.hstack(results)

    def draw_effects(self, parameters: Parameters, seed: int) -> FloatArray:
        """Draw each effect as one node, chosen by its share, at a random shift."""
        rng = np.random.default_rng([seed, self.codes[0]])
        result = np.empty((len(self.codes), len(parameters.scale)))
        for draws, tile, found in self._tiles(parameters):
            shift, level = rng.random((2, *found.centre.shape))
            _, effects, shares = self._integrate(tile, found, shift)
            chosen = (shares[:, :-1].cumsum(axis=1) < level).sum(axis=1, keepdims=True)
            result[:, draws] = np.take_along_axis(effects, chosen, axis=1)[:, 0]
        return result


def _sd(parameters: Parameters) -> FloatArray:
    assert parameters.group_sd is not None
    return parameters.group_sd
