"""Many Markov chains that advance together, in the transport's coordinates.

There the posterior is close to a standard normal, and that part of the Hamiltonian
motion is integrated exactly, as a rotation (Casas, Sanz-Serna and Shaw, 2022). A
trajectory then often takes two or three gradients.
"""

from typing import NamedTuple

import numpy as np

from skflexsurv._inference.transport import Transport
from skflexsurv._typing import BoolArray, FloatArray

FEW_DIMENSIONS = 12

_QUARTER_TURN = np.pi / 2
_TRAJECTORY = 2.1  # radians; going past the quarter turn makes up for rejections
_TARGET_ACCEPTANCE = 0.8
_MOST_STEPS = 24
_MOST_STEPS_WHILE_SHUFFLING = 4
_MOST_SHUFFLES = 30
_SHUFFLE_DF = 4
_GRADIENT_COST = 5  # in evaluations of the density


class _State(NamedTuple):
    """The walkers; they run along the last axis."""

    position: FloatArray
    log_target: FloatArray  # the log density of position
    points: FloatArray
    log_density: FloatArray  # of points


def _choose(accept: BoolArray, new: _State, old: _State) -> _State:
    return _State(*(np.where(accept, a, b) for a, b in zip(new, old, strict=True)))


class Walkers:
    """Chains that share a transport and a step size.

    Attributes
    ----------
    shuffles : int
        Gradient-free moves after each trajectory. At skew ±1 the posterior ends in
        walls, where gradients are of no use and only these make progress.
    cost : int
        The work so far, in evaluations of the density.
    """

    def __init__(
        self, transport: Transport, count: int, rng: np.random.Generator
    ) -> None:
        self.transport, self.count, self.rng = transport, count, rng
        self.shuffles = self.cost = 0
        self._step = 0.5
        start = rng.standard_normal((transport.posterior.dimension, count))
        self._state, self._force = self._with_force(0.7 * start)
        self.tune(5)
        self._rescue()

    @property
    def n_steps(self) -> int:
        """Gradients in a trajectory; none where shuffles do better for the cost."""
        wanted = int(np.ceil(0.9 * _TRAJECTORY / self._step))
        if not self.shuffles:
            return min(wanted, _MOST_STEPS)
        few = self.transport.posterior.dimension <= FEW_DIMENSIONS
        return 0 if few else min(wanted, _MOST_STEPS_WHILE_SHUFFLING)

    @property
    def sweep_cost(self) -> int:
        """The work of moving every walker once."""
        return self.count * (_GRADIENT_COST * self.n_steps + self.shuffles)

    def adopt(self, transport: Transport) -> None:
        """Change transport; the walkers keep their place in the posterior."""
        self.transport = transport
        points = self._state.points.take(np.arange(self.count), axis=1, mode="wrap")
        self._state, self._force = self._with_force(transport.standardise(points)[0])

    def start_shuffling(self, count: int) -> None:
        """Add the gradient-free moves, and grow to ``count`` walkers."""
        self.shuffles, self.count = min(2 * len(self._force), _MOST_SHUFFLES), count
        self.adopt(self.transport)

    def tune(self, sweeps: int) -> FloatArray:
        """Adapt the step size, and return every point visited."""
        self.transport.posterior.progress.expect(sweeps * self.sweep_cost)
        visited = []
        for sweep in range(sweeps):
            # Walkers at a wall reject any step, and must not set it for the others.
            acceptance = np.sort(self._sweep())[
                self.count // 4 if self.shuffles else 0 :
            ]
            gain = 2 / np.sqrt(1 + sweep)
            self._step *= np.exp(gain * (acceptance.mean() - _TARGET_ACCEPTANCE))
            self._step = min(self._step, _QUARTER_TURN)
            visited.append(self._state.points)
        return np.hstack(visited)

    def run(self, sweeps: int, n_kept: int) -> tuple[FloatArray, FloatArray]:
        """Return evenly thinned points and their log densities, walker by walker."""
        self.transport.posterior.progress.expect(sweeps * self.sweep_cost)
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

    def _sweep(self) -> FloatArray:
        self.cost += self.sweep_cost
        for _ in range(self.shuffles):
            self._shuffle()
        if not self.n_steps:
            return np.full(self.count, _TARGET_ACCEPTANCE)
        if self.shuffles:
            _, self._force = self._with_force(self._state.position)
        return self._glide()

    def _glide(self) -> FloatArray:
        """Take a Hamiltonian trajectory; return the acceptance probabilities."""
        rng, state, force, n_steps = self.rng, self._state, self._force, self.n_steps
        step = min(self._step, _TRAJECTORY / n_steps) * rng.uniform(
            0.8, 1.2, self.count
        )
        # An occasional short step frees a walker from a stiff corner.
        step *= np.where(rng.random(self.count) < 0.08, 0.3, 1)
        cos, sin = np.cos(step), np.sin(step)
        momentum = rng.standard_normal(state.position.shape)
        before = state.log_target - _half_square(momentum)
        for _ in range(n_steps):
            momentum += step / 2 * force
            position = cos * state.position + sin * momentum
            momentum = cos * momentum - sin * state.position
            state, force = self._with_force(position)
            momentum += step / 2 * force
        after = state.log_target - _half_square(momentum)
        acceptance = np.nan_to_num(np.exp(np.minimum(after - before, 0)))
        accept = rng.random(self.count) < acceptance
        self._state = _choose(accept, state, self._state)
        self._force = np.where(accept, force, self._force)
        return acceptance

    def _shuffle(self) -> None:
        """Rotate with no force, by an angle of any size, leaving a t invariant.

        This is preconditioned Crank–Nicolson with a t for its reference, which
        also copes with the heavy tails that stall the rotation about a normal.
        """
        rng, old = self.rng, self._state
        dimension = len(old.position)
        share = rng.random((2, self.count)) ** 1.5
        angle, pivot_angle = (_QUARTER_TURN * dimension) ** share / dimension
        before = _SHUFFLE_DF + 2 * _half_square(old.position)
        noise = rng.standard_normal(old.position.shape)
        noise *= np.sqrt(before / rng.chisquare(_SHUFFLE_DF + dimension, self.count))
        position = np.cos(angle) * old.position + np.sin(angle) * noise
        # Deep in a wall the pivot moves freely, however little the rest can.
        angle = np.maximum(angle, pivot_angle)
        position[0] = np.cos(angle) * old.position[0] + np.sin(angle) * noise[0]
        points, log_jacobian, _ = self.transport.place(position)
        log_density = self.transport.posterior(points)
        new = _State(position, log_density + log_jacobian, points, log_density)
        after = _SHUFFLE_DF + 2 * _half_square(position)
        gain = new.log_target - old.log_target
        gain += (_SHUFFLE_DF + dimension) / 2 * np.log(after / before)
        self._state = _choose(gain > -rng.exponential(size=self.count), new, old)

    def _with_force(self, position: FloatArray) -> tuple[_State, FloatArray]:
        """Return the state at ``position``, and its gradient less the normal's."""
        points, log_jacobian, pull_back = self.transport.place(position)
        log_density, gradient = self.transport.posterior.with_gradient(points)
        state = _State(position, log_density + log_jacobian, points, log_density)
        return state, pull_back(gradient) + position

    def _rescue(self) -> None:
        """Move walkers that began far out, and are still there, onto others."""
        height = np.nan_to_num(self._state.log_density, nan=-np.inf)
        middle, high = np.quantile(height, [0.5, 0.9], method="higher")
        fine = height >= middle - 4 * (high - middle)
        others = self.rng.choice(np.flatnonzero(fine), self.count)
        source = np.where(fine, np.arange(self.count), others)
        self._state = _State(*(part[..., source] for part in self._state))
        self._force = self._force[:, source]


def _half_square(vectors: FloatArray) -> FloatArray:
    return 0.5 * np.einsum("dn,dn->n", vectors, vectors)
