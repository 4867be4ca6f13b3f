"""Many Markov chains that advance together, in the transport's coordinates.

There the posterior is close to a standard normal, and that part of the Hamiltonian
motion is integrated exactly, as a rotation (Casas, Sanz-Serna and Shaw, 2022). A
trajectory then often takes two or three gradients.
"""

import numpy as np

from skflexsurv._sampling.importance.transport import Transport
from skflexsurv._sampling.mcmc.shufflers import (
    MOST_SHUFFLES,
    QUARTER_TURN,
    Shufflers,
    State,
    choose,
    half_square,
)
from skflexsurv._typing import FloatArray

FEW_DIMENSIONS = 12

_TRAJECTORY = 2.1  # radians; going past the quarter turn makes up for rejections
_TARGET_ACCEPTANCE = 0.8
_MOST_STEPS = 24
_MOST_STEPS_WHILE_SHUFFLING = 4
_GRADIENT_COST = 5  # in evaluations of the density


class Walkers(Shufflers):
    """Chains that share a transport and a step size, and shuffle only when told to."""

    def __init__(
        self, transport: Transport, count: int, rng: np.random.Generator
    ) -> None:
        posterior = transport.posterior
        start = 0.7 * rng.standard_normal((posterior.dimension, count))
        super().__init__(posterior, transport.place, start, rng)
        self.transport, self.shuffles, self._step = transport, 0, 0.5
        self._state, self._force = self._with_force(start)
        self.tune(5)
        self._rescue()

    @property
    def n_steps(self) -> int:
        """Gradients in a trajectory; none where shuffles do better for the cost."""
        wanted = int(np.ceil(0.9 * _TRAJECTORY / self._step))
        if not self.shuffles:
            return min(wanted, _MOST_STEPS)
        few = self.posterior.dimension <= FEW_DIMENSIONS
        return 0 if few else min(wanted, _MOST_STEPS_WHILE_SHUFFLING)

    @property
    def sweep_cost(self) -> int:
        """The work of moving every walker once."""
        return self.count * (_GRADIENT_COST * self.n_steps + self.shuffles)

    def adopt(self, transport: Transport) -> None:
        """Change transport; the walkers keep their place in the posterior."""
        self.transport, self._place = transport, transport.place
        points = self._state.points.take(np.arange(self.count), axis=1, mode="wrap")
        self._state, self._force = self._with_force(transport.standardise(points)[0])

    def start_shuffling(self, count: int) -> None:
        """Add the gradient-free moves, and grow to ``count`` walkers."""
        self.shuffles, self.count = min(2 * len(self._force), MOST_SHUFFLES), count
        self.adopt(self.transport)

    def tune(self, sweeps: int) -> FloatArray:
        """Adapt the step size, and return every point visited."""
        self.posterior.progress.expect(sweeps * self.sweep_cost)
        visited = []
        for sweep in range(sweeps):
            # Walkers at a wall reject any step, and must not set it for the others.
            acceptance = np.sort(self._sweep())[
                self.count // 4 if self.shuffles else 0 :
            ]
            gain = 2 / np.sqrt(1 + sweep)
            self._step *= np.exp(gain * (acceptance.mean() - _TARGET_ACCEPTANCE))
            self._step = min(self._step, QUARTER_TURN)
            visited.append(self._state.points)
        return np.hstack(visited)

    def _sweep(self) -> FloatArray:
        super()._sweep()
        if not self.n_steps:
            return np.full(self.count, _TARGET_ACCEPTANCE)
        if self.shuffles:
            _, self._force = self._with_force(self._state.position)
        return self._glide()

    def _glide(self) -> FloatArray:
        """Take a Hamiltonian trajectory; return the acceptance probabilities."""
        rng, state, force, n_steps = self.rng, self._state, self._force, self.n_steps
        jitter = rng.uniform(0.8, 1.2, self.count)
        # An occasional short step frees a walker from a stiff corner.
        shortened = np.where(rng.random(self.count) < 0.08, 0.3, 1)
        step = min(self._step, _TRAJECTORY / n_steps) * jitter * shortened
        cos, sin = np.cos(step), np.sin(step)
        momentum = rng.standard_normal(state.position.shape)
        before = state.log_target - half_square(momentum)
        for _ in range(n_steps):
            momentum += step / 2 * force
            position = cos * state.position + sin * momentum
            momentum = cos * momentum - sin * state.position
            state, force = self._with_force(position)
            momentum += step / 2 * force
        after = state.log_target - half_square(momentum)
        acceptance = np.nan_to_num(np.exp(np.minimum(after - before, 0)))
        accept = rng.random(self.count) < acceptance
        self._state = choose(accept, state, self._state)
        self._force = np.where(accept, force, self._force)
        return acceptance

    def _with_force(self, position: FloatArray) -> tuple[State, FloatArray]:
        """Return the state at ``position``, and its gradient less the normal's."""
        points, log_jacobian, pull_back = self.transport.place(position)
        log_density, gradient = self.posterior.with_gradient(points)
        state = State(position, log_density + log_jacobian, points, log_density)
        return state, pull_back(gradient) + position

    def _rescue(self) -> None:
        """Move walkers that began far out, and are still there, onto others."""
        height = np.nan_to_num(self._state.log_density, nan=-np.inf)
        middle, high = np.quantile(height, [0.5, 0.9], method="higher")
        fine = height >= middle - 4 * (high - middle)
        others = self.rng.choice(np.flatnonzero(fine), self.count)
        source = np.where(fine, np.arange(self.count), others)
        self._state = State(*(part[..., source] for part in self._state))
        self._force = self._force[:, source]
