"""A density close to the target that is quick to draw from and to evaluate."""

from dataclasses import dataclass
from math import lgamma
from typing import Self

import numpy as np

from skflexsurv._logs import log_add_exp
from skflexsurv._sampling.target import Standardised
from skflexsurv._sampling.transport.triangular import Transport, partition
from skflexsurv._sampling.weights import Weighted
from skflexsurv._typing import FloatArray

_WIDE_DF = 3.0  # the heaviest tail that has a variance
_CAUCHY_SHARE, _CAUCHY_SCALE = 0.12, 4.0  # it starts where the t's own tail fades


@dataclass(frozen=True)
class Defensive:
    """A t near the standard normal, in a defensive mixture (Hesterberg, 1995).

    A ``share`` of the draws comes from a wider t, which is how a missed tail shows up.
    In another share, one of the first ``n_weak`` coordinates is Cauchy, since a weakly
    identified direction can have a polynomial tail.
    """

    size: int
    df: float
    share: float
    n_weak: int

    @property
    def _components(self) -> list[tuple[float, float, float]]:
        """Share, df and squared scale."""
        main = 1 - self.share, self.df, 1 - 1 / self.df
        wider = (1 + 2 / np.sqrt(self.size + 1)) ** 2
        return [main, (self.share, _WIDE_DF, wider)]

    def sample(self, count: int, rng: np.random.Generator) -> FloatArray:
        """Return independent points, of shape (size, count)."""
        (_, df, variance), (_, wide_df, wide_variance) = self._components
        mixing = df * variance / rng.chisquare(df, count)
        wide = rng.random(count) < self.share
        mixing[wide] = wide_df * wide_variance / rng.chisquare(wide_df, wide.sum())
        points = rng.standard_normal((self.size, count)) * np.sqrt(mixing)
        if self.n_weak:
            moved = np.flatnonzero(rng.random(count) < _CAUCHY_SHARE)
            along = rng.integers(self.n_weak, size=len(moved))
            points[along, moved] = _CAUCHY_SCALE * rng.standard_cauchy(len(moved))
        return points

    def log_density(self, points: FloatArray) -> FloatArray:
        """Return the log density of each point."""
        squares = np.einsum("dn,dn->n", points, points)
        body = self._spherical(squares, self.size)
        if not self.n_weak:
            return body
        along = points[: self.n_weak] ** 2
        across = self._spherical((squares - along).clip(0), self.size - 1)
        ratio = np.exp(across - body) * _CAUCHY_SCALE / (_CAUCHY_SCALE**2 + along)
        return body + np.log1p(_CAUCHY_SHARE * (ratio.mean(axis=0) / np.pi - 1))

    def _spherical(self, squares: FloatArray, size: int) -> FloatArray:
        """Return the log density of so many coordinates, by their squared length."""
        main, wide = (
            np.log(share)
            + lgamma((df + size) / 2)
            - lgamma(df / 2)
            - size / 2 * np.log(np.pi * df * variance)
            - (df + size) / 2 * np.log1p(squares / (df * variance))
            for share, df, variance in self._components
        )
        return log_add_exp(main, wide)


@dataclass(frozen=True)
class Proposal:
    """A transport applied to an independent t for each block of the coordinates."""

    transport: Transport
    bases: list[tuple[slice, Defensive]]

    @classmethod
    def initial(cls, coordinates: Standardised) -> Self:
        """Return the approximation itself, with heavier tails."""
        df, bases = coordinates.df, []
        for block, n_weak in partition(coordinates):
            # A low df spreads the radius, which wastes more in more dimensions.
            size = block.stop - block.start
            own_df = min(df + size, 30 + 8 * size)
            bases.append((block, Defensive(size, own_df, 0.004 + 0.2 / df, n_weak)))
        return cls(Transport([]), bases)

    @classmethod
    def fit(
        cls,
        coordinates: Standardised,
        pool: Weighted,
        ess: float,
        explore: bool = False,
    ) -> Self:
        """Fit to points that are worth ``ess`` independent draws.

        To ``explore``, the curved coordinates reach far beyond those points. Without
        that, one fit in fifteen lost half of a 2.5% tail.
        """
        transport = Transport.fit(coordinates, pool, ess)
        standard, bases = transport.standardise(pool.z)[0], []
        for block, n_weak in partition(coordinates):
            # A t's squared radius has relative variance near 2 / size + 2 / (df - 4).
            size, squares = block.stop - block.start, (standard[block] ** 2).sum(axis=0)
            excess = max((squares - size) ** 2 @ pool.weight - 2 * size, 0) / size**2
            df = 4 + 1 / (excess / 2 + 1 / (6 + 4 * size))
            df = _WIDE_DF if explore and block.start < coordinates.n_curved else df
            share = 0.04 if block.start == 0 else 0.005 + 0.15 / df
            bases.append((block, Defensive(size, df, share, n_weak)))
        return cls(transport, bases)

    def sample(self, size: int, rng: np.random.Generator) -> tuple[FloatArray, ...]:
        """Return independent points and their log densities."""
        standard = np.vstack([base.sample(size, rng) for _, base in self.bases])
        z, log_jacobian, _ = self.transport.place(standard)
        return z, self._log_base(standard) - log_jacobian

    def log_density(self, z: FloatArray) -> FloatArray:
        """Return the log density of each point."""
        standard, log_jacobian = self.transport.standardise(z)
        return self._log_base(standard) - log_jacobian

    def _log_base(self, standard: FloatArray) -> FloatArray:
        return np.sum([base.log_density(standard[at]) for at, base in self.bases], 0)
