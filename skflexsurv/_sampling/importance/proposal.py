"""A density close to the posterior that is quick to draw from and to evaluate."""

from dataclasses import dataclass
from math import lgamma
from typing import Self

import numpy as np

from skflexsurv._sampling.importance.transport import Transport
from skflexsurv._typing import FloatArray

_GUARD_DF = 3.0


@dataclass(frozen=True)
class GuardedStudent:
    """A spherical t near the standard normal, with a share that is wider and heavier.

    The guard is how a tail that the fit has missed shows up in the next batch.
    """

    dimension: int
    df: float
    guard: float

    @property
    def _components(self) -> list[tuple[float, float, float]]:
        """Share, df and squared scale."""
        widening = 1 + 2 / np.sqrt(self.dimension + 1)
        return [
            (1 - self.guard, self.df, 1 - 1 / self.df),
            (self.guard, _GUARD_DF, widening**2),
        ]

    def sample(self, size: int, rng: np.random.Generator) -> FloatArray:
        """Return independent points, of shape (dimension, size)."""
        main, guard = self._components
        variance = main[1] * main[2] / rng.chisquare(main[1], size)
        guarded = rng.random(size) < self.guard
        variance[guarded] = guard[1] * guard[2] / rng.chisquare(guard[1], guarded.sum())
        return rng.standard_normal((self.dimension, size)) * np.sqrt(variance)

    def log_density(self, standard: FloatArray) -> FloatArray:
        """Return the log density of each point."""
        return self.at_radius(np.einsum("dn,dn->n", standard, standard))

    def at_radius(self, squares: FloatArray) -> FloatArray:
        """Return the log density at these squared distances from the origin."""
        half = self.dimension / 2
        main, guard = (
            np.log(share)
            + lgamma(df / 2 + half)
            - lgamma(df / 2)
            - half * np.log(np.pi * df * variance)
            - (df / 2 + half) * np.log1p(squares / (df * variance))
            for share, df, variance in self._components
        )
        return np.maximum(main, guard) + np.log1p(np.exp(-np.abs(main - guard)))


@dataclass(frozen=True)
class Proposal:
    """The transport applied to an independent t for each of its blocks."""

    transport: Transport
    bases: list[GuardedStudent]

    @classmethod
    def initial(cls, transport: Transport) -> Self:
        """Give the approximation tails that are the heavier, the fewer the events."""
        df = 5 + transport.posterior.n_events / 30
        sizes = [block.stop - block.start for block in transport.blocks]
        return cls(
            transport,
            [
                GuardedStudent(size, min(df + size, 30 + 8 * size), 0.004 + 0.2 / df)
                for size in sizes
            ],
        )

    @classmethod
    def fit(
        cls, transport: Transport, points: FloatArray, weight: FloatArray, ess: float
    ) -> Self:
        """Fit to points whose weights sum to 1 and are worth ``ess`` draws."""
        transport = transport.refit(points, weight, ess)
        standard, _ = transport.standardise(points)
        bases = []
        for block in transport.blocks:
            # The squared radius has relative variance 2 / size + 2 / (df - 4), roughly.
            size, squares = block.stop - block.start, (standard[block] ** 2).sum(axis=0)
            excess = max((squares - size) ** 2 @ weight - 2 * size, 0) / (2 * size**2)
            df = 4 + 1 / (excess + 1 / (6 + 4 * size))
            guard = 0.04 if block.start == 0 else 0.005 + 0.15 / df
            bases.append(GuardedStudent(size, df, guard))
        return cls(transport, bases)

    def sample(
        self, size: int, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Return independent points and their log densities."""
        standard = np.vstack([base.sample(size, rng) for base in self.bases])
        points, log_jacobian, _ = self.transport.place(standard)
        return points, self._log_base(standard) - log_jacobian

    def log_density(self, points: FloatArray) -> FloatArray:
        """Return the log density of each point."""
        standard, log_jacobian = self.transport.standardise(points)
        return self._log_base(standard) - log_jacobian

    def _log_base(self, standard: FloatArray) -> FloatArray:
        pairs = zip(self.bases, self.transport.blocks, strict=True)
        return np.sum([base.log_density(standard[block]) for base, block in pairs], 0)
