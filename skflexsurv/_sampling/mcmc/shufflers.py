"""Many Markov chains that advance together, by moves that need no gradient.

At skew ±1 the posterior ends in walls, where only such moves make progress.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skflexsurv._sampling.target import Target
from skflexsurv._typing import BoolArray, FloatArray

MOST_SHUFFLES = 30
QUARTER_TURN = np.pi / 2

_SHUFFLE_DF = 4

# From near-normal positions to points, then the log Jacobian.
Placement = Callable[[FloatArray], tuple[FloatArray, FloatArray, *tuple[Any, ...]]]


class State(NamedTuple):
    """The walkers; they run along the last axis."""

    position: FloatArray
    log_target: FloatArray  # the log density of position
    points: FloatArray
    log_density: FloatArray  # of points


def choose(accept: BoolArray, new: State, old: State) -> State:
    """Take the new state of the walkers that accept it."""
    return State(*(np.where(accept, a, b) for a, b in zip(new, old, strict=True)))


def half_square(vectors: FloatArray) -> FloatArray:
    """Return half of each column's squared length."""
    return 0.5 * np.einsum("dn,dn->n", vectors, vectors)


class Shufflers:
    """Chains in coordinates where the posterior is close to a standard normal.

    Attributes
    ----------
    shuffles : int
        The gradient-free moves in a sweep.
    cost : int
        The work so far, in evaluations of the density.
    """

    def __init__(
        self,
        posterior: Target,
        place: Placement,
        start: FloatArray,
        rng: np.random.Generator,
    ) -> None:
        self.posterior, self._place, self.rng = posterior, place, rng
        self.count, self.shuffles, self.cost = start.shape[1], MOST_SHUFFLES, 0
        self.least_angle = 1 / len(start)
        self._state = self._at(start)

    @property
    def sweep_cost(self) -> int:
        """The work of moving every walker once."""
        return self.count * self.shuffles

    def settle(self, sweeps: int, n_held: int) -> None:
        """Move all but the first coordinates, which are right already."""
        self.posterior.progress.expect(sweeps * self.sweep_cost)
        for _ in range(sweeps * self.shuffles):
            self._shuffle(n_held)

    def run(self, sweeps: int, n_kept: int) -> tuple[FloatArray, FloatArray]:
        """Return evenly thinned points and their log densities, walker by walker."""
        self.posterior.progress.expect(sweeps * self.sweep_cost)
        kept = np.arange(n_kept) * (sweeps * self.count) // n_kept
        walker, when = np.divmod(kept, sweeps)
        points = np.empty((len(self._state.points), n_kept))
        log_density = np.empty(n_kept)
        for sweep in range(sweeps):
            self._sweep()
            slots = np.flatnonzero(when == sweep)
            points[:, slots] = self._state.points[:, walker[slots]]
            log_density[slots] = self._state.log_density[walker[slots]]
        return points, log_density

    def _sweep(self) -> Any:
        self.cost += self.sweep_cost
        for _ in range(self.shuffles):
            self._shuffle()

    def _at(self, position: FloatArray) -> State:
        points, log_jacobian, *_ = self._place(position)
        log_density = self.posterior(points)
        log_target = np.fmax(log_density + log_jacobian, -np.inf)  # never NaN
        return State(position, log_target, points, log_density)

    def _shuffle(self, n_held: int = 0) -> None:
        """Rotate with no force, by an angle of any size, leaving a t invariant.

        This is preconditioned Crank–Nicolson with a t for its reference, which
        also copes with the heavy tails that stall the rotation about a normal.
        """
        rng, old = self.rng, self._state
        dimension = len(old.position)
        share = rng.random((2, self.count)) ** 1.5
        angle, pivot_angle = (
            QUARTER_TURN / self.least_angle
        ) ** share * self.least_angle
        before = _SHUFFLE_DF + 2 * half_square(old.position)
        noise = rng.standard_normal(old.position.shape)
        noise *= np.sqrt(before / rng.chisquare(_SHUFFLE_DF + dimension, self.count))
        position = np.cos(angle) * old.position + np.sin(angle) * noise
        # Deep in a wall the pivot moves freely, however little the rest can.
        angle = np.maximum(angle, pivot_angle)
        position[0] = np.cos(angle) * old.position[0] + np.sin(angle) * noise[0]
        position[:n_held] = old.position[:n_held]
        new = self._at(position)
        after = _SHUFFLE_DF + 2 * half_square(position)
        gain = new.log_target - old.log_target
        gain += (_SHUFFLE_DF + dimension) / 2 * np.log(after / before)
        self._state = choose(gain > -rng.exponential(size=self.count), new, old)
