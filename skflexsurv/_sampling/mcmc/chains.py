"""Many Markov chains that advance together, through a transport map.

Behind the map the target is close to a standard normal, which both kinds of move
exploit. Hamiltonian moves are the faster where the density is smooth. Preconditioned
Crank–Nicolson (pCN) moves need no gradient, and also cope with hard boundaries, heavy
tails and separate modes.
"""

from typing import NamedTuple

import numpy as np

from skflexsurv._sampling.laplace import Laplace
from skflexsurv._sampling.subsampling import Surrogate
from skflexsurv._sampling.target import Standardised
from skflexsurv._sampling.transport.triangular import Transport
from skflexsurv._typing import FloatArray

_QUARTER_TURN = np.pi / 2  # the rotation that gives an independent normal point
_PCN_DF = 4  # low, so that heavy tails do not trap a chain
_TRAJECTORY = 2.1  # radians; going past the quarter turn makes up for rejections
_ACCEPTANCE = 0.8  # the usual aim for Hamiltonian moves
_MOST_STEPS, _MOST_STEPS_WITH_PCN = 24, 4  # a boundary would cut a longer one short
_GRADIENT_COST = 5  # in evaluations of the density


class _State(NamedTuple):
    position: FloatArray  # behind the transport
    log_tempered: FloatArray  # the log density of the position
    z: FloatArray
    log_density: FloatArray  # of z, under the target itself
    force: FloatArray  # the gradient of log_tempered, less a standard normal's


class Chains:
    """Chains on ``target ** power * reference ** (1 - power)``.

    The reference is a normal in ``z``, with mean 0 and independent ``reference_sd``.

    Attributes
    ----------
    n_pcn : int
        The pCN moves in a sweep. One Hamiltonian move follows, if there is a gradient.
    least_angle : float
        Of a pCN move. Each chain draws its angle anew, between this and a quarter turn.
    cost : int
        The work so far, in evaluations of the density.
    """

    def __init__(
        self, coordinates: Standardised, n_pcn: int, rng: np.random.Generator
    ) -> None:
        self.coordinates, self.n_pcn, self.rng = coordinates, n_pcn, rng
        dimension = coordinates.target.dimension
        self.surrogate: Surrogate | None = None
        self.power, self.reference_sd = 1.0, np.ones((dimension, 1))
        self.least_angle, self._step, self.cost = 1 / max(dimension, 20), 0.5, 0

    def start(self, z: FloatArray, transport: Transport) -> None:
        """Put one chain at each point."""
        self.transport, self.count = transport, z.shape[1]
        self.state = self._at(transport.standardise(z)[0], self._n_steps > 0)
        if self.surrogate:
            self.state = self.state._replace(log_density=self.coordinates(z))

    def log_reference(self, z: FloatArray) -> FloatArray:
        """Return the reference's log density, up to a constant."""
        return -_squares(z / self.reference_sd) / 2

    @property
    def sweep_cost(self) -> int:
        """The work of moving every chain once."""
        return self.count * (_GRADIENT_COST * self._n_steps + self.n_pcn)

    @property
    def _n_steps(self) -> int:
        if not isinstance(self.coordinates, Laplace):  # a grid has no gradient
            return 0
        most = _MOST_STEPS_WITH_PCN if self.n_pcn else _MOST_STEPS
        return min(int(np.ceil(0.9 * _TRAJECTORY / self._step)), most)

    def run(self, sweeps: int, tune: bool = False, n_held: int = 0) -> FloatArray:
        """Return ``z``, with the log density as a last row, by chain and then sweep.

        pCN moves leave the first ``n_held`` coordinates alone.
        """
        self.coordinates.target.progress.expect(sweeps * self.sweep_cost)
        visited = []
        for sweep in range(sweeps):
            self.cost += self.sweep_cost
            start = self.state
            for _ in range(self.n_pcn):
                self._pcn_move(n_held)
            if self.surrogate:
                # The sweep as a whole is a proposal for the exact target (Liu, 2001).
                end = self.state._replace(log_density=self.coordinates(self.state.z))
                gain = end.log_density - start.log_density
                self.state = start
                self._accept(end, gain - (end.log_tempered - start.log_tempered))
            if self._n_steps:
                chance = np.sort(self._hamiltonian_move())
                # Chains at a boundary reject any step, and must not set it for others.
                rate = chance[self.count // 4 if self.n_pcn else 0 :].mean()
                gain = np.exp(tune * 2 * (rate - _ACCEPTANCE) / np.sqrt(1 + sweep))
                self._step = min(self._step * gain, _QUARTER_TURN)
            visited.append(np.vstack([self.state.z, self.state.log_density]))
        return np.dstack(visited)

    def _at(self, position: FloatArray, with_force: bool) -> _State:
        z, log_jacobian, pull_back = self.transport.place(position)
        if with_force and isinstance(self.coordinates, Laplace):
            log_density, slope = self.coordinates.with_gradient(z)
            slope = self.power * slope - (1 - self.power) * z / self.reference_sd**2
            force = pull_back(slope) + position
        elif self.surrogate:
            points, log_volume = self.coordinates.place(z)
            log_density, force = self.surrogate.rough(points) + log_volume, position
        else:
            log_density, force = self.coordinates(z), position
        tempered = self.power * log_density + (1 - self.power) * self.log_reference(z)
        return _State(position, tempered + log_jacobian, z, log_density, force)

    def _accept(self, new: _State, log_ratio: FloatArray) -> None:
        accept = log_ratio > -self.rng.exponential(size=self.count)
        pairs = zip(new, self.state, strict=True)
        self.state = _State(*(np.where(accept, *pair) for pair in pairs))

    def _pcn_move(self, n_held: int) -> None:
        """Propose ``cos(a) x + sin(a) noise``, which leaves a Student's t invariant.

        A t is a normal with a random variance, so the noise takes a variance drawn
        given x (Kamatani, 2018). The acceptance ratio is that of the target over the t.
        """
        rng, old, df = self.rng, self.state, _PCN_DF + len(self.state.position)
        boldness = rng.random((2, self.count)) ** 1.5
        angle, bolder = self.least_angle ** (1 - boldness) * _QUARTER_TURN**boldness
        before = _PCN_DF + _squares(old.position)
        noise = rng.standard_normal(old.position.shape)
        noise *= np.sqrt(before / rng.chisquare(df, self.count))
        position = np.cos(angle) * old.position + np.sin(angle) * noise
        # One curved coordinate may go further: along a boundary, or to another mode.
        which = rng.integers(self.coordinates.target.n_curved or 1, size=self.count)
        one, angle = (which, np.arange(self.count)), np.maximum(angle, bolder)
        position[one] = np.cos(angle) * old.position[one] + np.sin(angle) * noise[one]
        position[:n_held] = old.position[:n_held]
        new = self._at(position, with_force=False)
        by_t = df / 2 * np.log((_PCN_DF + _squares(position)) / before)
        self._accept(new, new.log_tempered - old.log_tempered + by_t)

    def _hamiltonian_move(self) -> FloatArray:
        """Take a trajectory, and return each chain's chance of accepting it.

        The standard normal's part of the motion is integrated exactly, as a rotation
        (Casas, Sanz-Serna and Shaw, 2022), so that two or three steps often suffice.
        """
        if self.n_pcn:
            self.state = self._at(self.state.position, with_force=True)
        rng, new, n_steps = self.rng, self.state, self._n_steps
        # An occasional short step frees a chain from a stiff corner.
        jitter = np.where(rng.random(self.count) < 0.08, 0.3, 1)
        jitter *= rng.uniform(0.8, 1.2, self.count)
        step = min(self._step, _TRAJECTORY / n_steps) * jitter
        cos, sin = np.cos(step), np.sin(step)
        momentum = rng.standard_normal(new.position.shape)
        before = new.log_tempered - _squares(momentum) / 2
        for _ in range(n_steps):
            momentum += step / 2 * new.force
            position = cos * new.position + sin * momentum
            momentum = cos * momentum - sin * new.position
            new = self._at(position, with_force=True)
            momentum += step / 2 * new.force
        log_ratio = new.log_tempered - _squares(momentum) / 2 - before
        self._accept(new, log_ratio)
        return np.nan_to_num(np.exp(np.minimum(log_ratio, 0)))


def _squares(vectors: FloatArray) -> FloatArray:
    return np.einsum("dn,dn->n", vectors, vectors)
