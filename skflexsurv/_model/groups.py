"""The log likelihood of a block of whole groups, with their effects integrated out."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skflexsurv._blocks import blocks
from skflexsurv._data.observations import Censoring
from skflexsurv._model import quadrature
from skflexsurv._model.likelihood import log_factor
from skflexsurv._model.quadrature import Conditional, Integral
from skflexsurv._model.shards import (
    LARGE_TILE,
    Parameters,
    Shard,
    Standardised,
    Steps,
)
from skflexsurv._typing import FloatArray, IntArray
from skflexsurv.families._errors import INFORMATION_PER_EVENT, ErrorDistribution

_FEWEST_DRAWS = 16  # in a tile: they are NumPy's inner loop here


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
    rows: list[Standardised]

    def log_likelihood(self, effects: FloatArray, draws: IntArray) -> FloatArray:
        """Return each group's log likelihood, given effects (groups, nodes, draws)."""
        errors = self.parts[0].shard.model.errors(self.parameters.shapes[:, draws])
        result = np.zeros((len(effects), effects[0].size))
        for part, rows in zip(self.parts, self.rows, strict=True):
            some = Standardised._make(v if v is None else v[draws] for v in rows)
            values = part.log_factors(errors, some, effects)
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

    def _integrals(
        self,
        parameters: Parameters,
        variants: int = 1,
        rng: np.random.Generator | None = None,
    ) -> Iterator[tuple[slice, _Tile, Integral]]:
        """Yield tiles of draws with their integrals, at fixed shifts or random ones.

        A guess at the conditionals is corrected by how it missed in an earlier tile.
        Across a narrow posterior that is enough, and the search is then skipped.
        """
        width = len(self) * self.n_nodes * variants
        size = max(LARGE_TILE, _FEWEST_DRAWS * width // variants)
        miss, stretch, trusted = np.zeros((1, 1, 1)), np.ones((1, 1, 1)), False
        for draws in blocks(len(parameters.scale), width, size):
            some = parameters.take(draws)
            rows = [part.shard.standardise(some) for part in self._parts]
            tile, sd = _Tile(self._parts, some, rows), _sd(some)
            shift = quadrature.shifts(self.codes, some.scale, sd)
            shift = shift if rng is None else rng.random(shift.shape)
            integrate = partial(
                quadrature.integrate, tile.log_likelihood, sd, shift, self.n_nodes
            )
            centre, spread = self._guess(some, rows)
            start = Conditional(centre + spread * miss, spread * stretch)
            if not (trusted and (result := integrate(start)).is_covered):
                found = quadrature.locate(tile.log_likelihood, start, sd)
                result, trusted = integrate(found), found.is_near(start)
                errors_of_guess = (
                    np.array([found.centre - centre, found.width]) / spread
                )
                typical = np.median(errors_of_guess[..., :9], axis=3, keepdims=True)
                miss, stretch = np.nan_to_num(typical, nan=1)
            yield draws, tile, result

    def _guess(self, draws: Parameters, rows: list[Standardised]) -> Conditional:
        """Return the conditionals for normal errors, from the events alone."""
        residual = np.zeros((len(self.codes), len(draws.scale)))
        for part, (z, scale, _) in zip(self._parts, rows, strict=True):
            if part.shard.kind != Censoring.RIGHT:
                residual += part.total @ (z * scale).T
        each = INFORMATION_PER_EVENT / draws.scale**2
        precision = each * self._n_events + _sd(draws) ** -2
        return Conditional(each * residual[:, None] / precision, precision**-0.5)

    def total(self, parameters: Parameters) -> FloatArray:
        """Return the sum of the groups' log likelihoods, for each draw."""
        total = np.empty(len(parameters.scale))
        for draws, _, integral in self._integrals(parameters):
            total[draws] = integral.log_likelihood.sum(axis=0)
        return total

    def differences(self, parameters: Parameters, steps: Steps) -> FloatArray:
        """As `Shard.differences`: a small change is its mean over the nodes."""
        variants, results = len(steps.intercept), []
        for draws, tile, integral in self._integrals(parameters, variants):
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
            squares = (shares * effects**2).sum(axis=(0, 1)) / _sd(tile.parameters) ** 2
            result[:variants] += own.log_group_sd * (squares - len(self.codes))
            results.append(result)
        return np.hstack(results)

    def draw_effects(self, parameters: Parameters, seed: int) -> FloatArray:
        """Draw each effect as one node, chosen by its share, at a random shift."""
        rng = np.random.default_rng([seed, self.codes[0]])
        result = np.empty((len(self.codes), len(parameters.scale)))
        for draws, _, (_, effects, shares) in self._integrals(parameters, rng=rng):
            level = rng.random(shares[:, :1].shape)
            chosen = (shares[:, :-1].cumsum(axis=1) < level).sum(axis=1, keepdims=True)
            result[:, draws] = np.take_along_axis(effects, chosen, axis=1)[:, 0]
        return result


def _sd(parameters: Parameters) -> FloatArray:
    assert parameters.group_sd is not None
    return parameters.group_sd
