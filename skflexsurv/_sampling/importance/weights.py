"""Importance-weighted points."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skflexsurv._sampling.result import Evidence
from skflexsurv._typing import FloatArray, IntArray


@dataclass(frozen=True)
class Weighted:
    """Points with the log of posterior over proposal density."""

    points: FloatArray
    log_weight: FloatArray

    @classmethod
    def join(cls, batches: list[Self]) -> Self:
        """Pool batches, in order."""
        if len(batches) == 1:
            return batches[0]
        return cls(
            np.hstack([batch.points for batch in batches]),
            np.hstack([batch.log_weight for batch in batches]),
        )

    def __len__(self) -> int:
        return len(self.log_weight)

    @cached_property
    def weight(self) -> FloatArray:
        """The weights, summing to 1."""
        weight = np.exp(self.log_weight - self.log_weight.max())
        return weight / weight.sum()

    @cached_property
    def ess(self) -> float:
        """Kish's effective sample size."""
        return float(1 / (self.weight @ self.weight))

    @property
    def efficiency(self) -> float:
        """The ESS for each point."""
        return self.ess / len(self)

    @property
    def evidence(self) -> Evidence:
        """The mean weight, which estimates the marginal likelihood."""
        log_mean = self.log_weight.max() - np.log(self.weight.max() * len(self))
        error = np.sqrt(max(1 / self.ess - 1 / len(self), 0))
        return Evidence(float(log_mean), float(error))

    def flattened(self, n_scalars: int) -> "Weighted":
        """Favour the lead's tails: divide by the root of the least marginal density."""
        density = np.ones(len(self))
        for row in self.points[:n_scalars]:
            away = row - self.weight @ row
            width = 0.5 * np.sqrt(self.weight @ away**2) + 0.02 * away.std()
            bins = (away / width + 40.5).clip(0, 80).astype(np.intp)
            density = np.minimum(density, np.bincount(bins, self.weight)[bins])
        return Weighted(self.points, self.log_weight - 0.5 * np.log(density + 1e-12))

    def levelled(self, ess: float) -> tuple[FloatArray, FloatArray, float]:
        """Cap the weights just enough to reach ``ess``, and drop negligible points.

        Returns the points, their weights and the ESS.
        """
        weight = np.maximum(self.weight, 1e-100)
        if self.ess < ess:
            caps, n_capped = np.sort(weight), np.arange(len(self))[::-1]
            sums = np.cumsum(caps) + n_capped * caps
            squares = np.cumsum(caps**2) + n_capped * caps**2
            enough = sums**2 >= min(ess, len(self) / 3) * squares
            weight = np.minimum(weight, caps[enough][-1])
        matter = weight > 1e-5 * weight.max()
        weight = weight[matter] / weight[matter].sum()
        return (
            self.points.compress(matter, axis=1),
            weight,
            float(1 / (weight @ weight)),
        )

    def repeats(self, size: int, rng: np.random.Generator) -> IntArray:
        """Return counts that sum to ``size``, each within 1 of its share by weight."""
        edges = np.append(0, np.cumsum(self.weight))
        return np.diff((edges / edges[-1] * size + rng.random()).astype(np.intp))
