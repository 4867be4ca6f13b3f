"""A spherical t with far longer tails along its first few coordinates."""

from dataclasses import dataclass, replace

import numpy as np

from skflexsurv._sampling.importance.proposal import GuardedStudent
from skflexsurv._typing import FloatArray

_SHARE = 0.15
_REACH = 4.0  # the Cauchy's scale


@dataclass(frozen=True)
class Spiked:
    """In a share of the draws, one of the first ``n_spikes`` coordinates is Cauchy.

    Under Student's t errors, the coefficient of a category with one event has such a
    tail.
    """

    body: GuardedStudent
    n_spikes: int

    def sample(
        self, size: int, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Return independent points and their log densities."""
        points = self.body.sample(size, rng)
        if not self.n_spikes:
            return points, self.body.log_density(points)
        moved = np.flatnonzero(rng.random(size) < _SHARE)
        spike = rng.integers(self.n_spikes, size=len(moved))
        points[spike, moved] = _REACH * rng.standard_cauchy(len(moved))

        squares, along = (points**2).sum(axis=0), points[: self.n_spikes] ** 2
        body = self.body.at_radius(squares)
        across = replace(self.body, dimension=len(points) - 1).at_radius(
            squares - along
        )
        ratio = np.exp(across - body) * _REACH / (np.pi * (_REACH**2 + along))
        return points, body + np.log1p(_SHARE * (ratio.mean(axis=0) - 1))
