"""Importance-weighted points."""

from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np

from skflexsurv._sampling.diagnostics import pareto_k
from skflexsurv._typing import FloatArray, IntArray

_NO_MASS = 1e-4  # a bin with less holds only points that missed
_NEGLIGIBLE = 1e-5  # of the largest weight


@dataclass(frozen=True)
class Weighted:
    """Points ``z``, with the log of target over proposal density.

    Proposals also keep their place in the target's coordinates, and the part of each
    log weight that is the bounded noise of a `Surrogate`.
    """

    z: FloatArray
    log_weight: FloatArray
    points: FloatArray = field(default_factory=lambda: np.empty(0))
    noise: FloatArray = field(default_factory=lambda: np.zeros(1))

    def __len__(self) -> int:
        return len(self.log_weight)

    def __add__(self, other: "Weighted | None") -> "Weighted":
        if other is None:
            return self
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return Weighted(*map(np.hstack, pairs))

    @cached_property
    def weight(self) -> FloatArray:
        """The weights, summing to 1; equal ones if every point has zero density."""
        weight = np.exp(np.fmax(self.log_weight - self.log_weight.max(), -200))
        return weight / weight.sum()

    @cached_property
    def ess(self) -> float:
        """Kish's effective sample size, ``1 / Σ w²``."""
        hits = np.isfinite(self.log_weight).any()
        return float(1 / (self.weight @ self.weight)) if hits else 1.0

    @property
    def efficiency(self) -> float:
        """The ESS for each point."""
        return self.ess / len(self)

    @cached_property
    def pareto_k(self) -> float:
        """The shape of the weights' upper tail."""
        return float(pareto_k(self.weight[None] / np.exp(self.noise))[0])

    @property
    def evidence(self) -> tuple[float, float]:
        """The log of the mean weight, and its standard error."""
        log_mean = self.log_weight.max() - np.log(self.weight.max() * len(self))
        return float(log_mean), max(1 / self.ess - 1 / len(self), 0) ** 0.5

    def flattened(self, n_scalars: int, power: float = 0.5) -> "Weighted":
        """Favour the scalars' tails: divide by a power of their least density.

        A proposal fitted to the result reaches further out than the points did. The
        marginal densities are histograms, in bins of half an sd.
        """
        density = np.ones(len(self))
        for row in self.z[:n_scalars]:
            away = row - self.weight @ row
            width = 0.5 * np.sqrt(self.weight @ away**2) + 0.02 * away.std()
            bins = (away / width + 40.5).clip(0, 80).astype(np.intp)
            density = np.minimum(density, np.bincount(bins, self.weight)[bins])
        return Weighted(self.z, self.log_weight - power * np.log(density + _NO_MASS))

    def truncated(self) -> "Weighted":
        """Cap the weights just enough to fit a map to, and drop negligible points."""
        ess = 50 + 8 * len(self.z)
        caps, n_capped = np.sort(self.weight), np.arange(len(self))[::-1]
        sums = np.cumsum(caps) + n_capped * caps
        squares = np.cumsum(caps**2) + n_capped * caps**2
        enough = sums**2 >= min(ess, len(self) / 3) * squares
        weight = np.minimum(self.weight, caps[enough][-1])
        matter = weight > _NEGLIGIBLE * weight.max()
        return Weighted(self.z.compress(matter, axis=1), np.log(weight[matter]))

    def repeats(self, size: int, rng: np.random.Generator) -> IntArray:
        """Resample systematically: counts that sum to ``size``, each within 1."""
        edges = np.append(0, np.cumsum(self.weight))
        return np.diff((edges / edges[-1] * size + rng.random()).astype(np.intp))
