"""Hamiltonian Monte Carlo for many dimensions, with many walkers in one batch.

Walkers move in coordinates where the posterior is close to a standard normal. That
part of the motion is integrated exactly, as a rotation (Casas, Sanz-Serna and Shaw,
2022), so a quarter turn often takes one or two gradients.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skflexsurv._inference.approximation import Normal
from skflexsurv._inference.bridge import bridge_evidence
from skflexsurv._inference.conditional import Conditional
from skflexsurv._inference.posterior import LogPosterior
from skflexsurv._inference.sample import Promise, Sample
from skflexsurv._typing import FloatArray

_QUARTER_TURN = np.pi / 2
_TARGET_ACCEPTANCE = 0.75
_MOST_STEPS = 32
_MOST_GRADIENTS_PER_DRAW = 1000


class _State(NamedTuple):
    """The walkers; they run along the last axis."""

    position: FloatArray
    force: FloatArray  # the gradient, less the standard normal's
    log_target: FloatArray  # the density of position
    points: FloatArray
    log_density: FloatArray  # the density of points


@dataclass(frozen=True)
class _Target:
    """The posterior in whitened coordinates."""

    posterior: LogPosterior
    lead: Normal
    conditional: Conditional

    @classmethod
    def from_normal(cls, posterior: LogPosterior, normal: Normal) -> Self:
        n_lead = posterior.n_lead
        lead = Normal(normal.mean[:n_lead], normal.factor[:n_lead, :n_lead])
        return cls(posterior, lead, Conditional.from_normal(normal, n_lead))

    @classmethod
    def fit(
        cls, posterior: LogPosterior, normal: Normal, points: FloatArray, ess: float
    ) -> Self:
        n_lead, size = posterior.n_lead, points.shape[1]
        prior = normal.factor[:n_lead] @ normal.factor[:n_lead].T
        covariance = (ess * np.cov(points[:n_lead]) + prior) / (ess + 1)
        lead = Normal(points[:n_lead].mean(axis=1), np.linalg.cholesky(covariance))
        weight = np.full(size, 1 / size)
        return cls(
            posterior, lead, Conditional.fit(normal, n_lead, points, weight, ess)
        )

    def at(self, position: FloatArray) -> _State:
        n_lead = self.posterior.n_lead
        lead = self.lead.mean[:, None] + self.lead.factor @ position[:n_lead]
        points, log_jacobian = self.conditional.place(lead, position[n_lead:])
        log_density, gradient = self.posterior.with_gradient(points)
        by_lead, by_standard = self.conditional.pull_back(points, gradient)
        force = np.vstack([self.lead.factor.T @ by_lead, by_standard]) + position
        return _State(position, force, log_density + log_jacobian, points, log_density)

    def holding(self, points: FloatArray) -> _State:
        lead = points[: self.posterior.n_lead] - self.lead.mean[:, None]
        standard, _ = self.conditional.standardise(points)
        return self.at(np.vstack([np.linalg.solve(self.lead.factor, lead), standard]))


class _Walkers:
    """Walkers that share a target and a step size."""

    def __init__(self, target: _Target, count: int, rng: np.random.Generator) -> None:
        self.target, self.count, self.rng = target, count, rng
        self.step = 0.5
        self.gradients = 0
        start = rng.standard_normal((target.posterior.dimension, count))
        self.state = target.at(0.7 * start)

    @property
    def n_steps(self) -> int:
        return int(np.clip(np.ceil(0.85 * _QUARTER_TURN / self.step), 1, _MOST_STEPS))

    def retarget(self, target: _Target) -> None:
        self.target, self.state = target, target.holding(self.state.points)

    def warm_up(self, moves: int) -> FloatArray:
        """Tune the step size; return the points visited, shaped (dimension, moves × walkers)."""
        visited = []
        moved = np.zeros(self.count)
        for move in range(moves):
            acceptance = self._move()
            moved += acceptance
            gain = 2 / np.sqrt(1 + move)
            self.step *= np.exp(gain * (acceptance.mean() - _TARGET_ACCEPTANCE))
            self.step = min(self.step, _QUARTER_TURN)
            visited.append(self.state.points)
        return np.hstack(visited)

    def rescue(self) -> None:
        """Move walkers that began far out, and are still there, onto others."""
        height = np.nan_to_num(self.state.log_target, nan=-np.inf)
        low, high = np.quantile(height, [0.5, 0.9], method="higher")
        fine = height >= low - 4 * (high - low)
        source = np.where(
            fine,
            np.arange(self.count),
            self.rng.choice(np.flatnonzero(fine), self.count),
        )
        self.state = _State(*(part[..., source] for part in self.state))

    def run(self, moves: int, n_kept: int) -> tuple[FloatArray, FloatArray]:
        """Return evenly thinned points and their log densities, walker by walker."""
        self.target.posterior.progress.expect(moves * self.count * self.n_steps)
        walker, when = np.divmod(
            np.arange(n_kept) * (moves * self.count) // n_kept, moves
        )
        points = np.empty((len(self.state.points), n_kept))
        log_density = np.empty(n_kept)
        for move in range(moves):
            self._move()
            slots = np.flatnonzero(when == move)
            points[:, slots] = self.state.points[:, walker[slots]]
            log_density[slots] = self.state.log_density[walker[slots]]
        return points, log_density

    def _move(self) -> FloatArray:
        """Take one trajectory for each walker; return the acceptance probabilities."""
        rng, state, n_steps = self.rng, self.state, self.n_steps
        step = min(self.step, _QUARTER_TURN / n_steps) * rng.uniform(
            0.8, 1.2, self.count
        )
        # An occasional short step frees a walker from a stiff corner.
        step *= np.where(rng.random(self.count) < 0.08, 0.3, 1)
        cos, sin = np.cos(step), np.sin(step)
        momentum = rng.standard_normal(state.position.shape)
        before = state.log_target - 0.5 * (momentum**2).sum(axis=0)
        for _ in range(n_steps):
            momentum += step / 2 * state.force
            position = cos * state.position + sin * momentum
            momentum = cos * momentum - sin * state.position
            state = self.target.at(position)
            momentum += step / 2 * state.force
        self.gradients += n_steps * self.count
        after = state.log_target - 0.5 * (momentum**2).sum(axis=0)
        acceptance = np.nan_to_num(np.exp(np.minimum(after - before, 0)))
        accept = rng.random(self.count) < acceptance
        self.state = _State(
            *(
                np.where(accept, new, old)
                for new, old in zip(state, self.state, strict=True)
            )
        )
        return acceptance


def sample_hmc(
    posterior: LogPosterior, normal: Normal, promise: Promise, rng: np.random.Generator
) -> Sample:
    """Run ever longer windows, each warming up the next, until one keeps the promise."""
    from skflexsurv._inference.independence import TRACE

    count = int(np.clip(40_000 // posterior.likelihood.n_rows, 24, 100))
    n_kept = max(promise.n_draws, 1000)  # the bridge needs some
    budget = _MOST_GRADIENTS_PER_DRAW * max(promise.n_draws, 4000)
    posterior.progress.expect(3 * n_kept)
    walkers = _Walkers(_Target.from_normal(posterior, normal), count, rng)
    walkers.warm_up(6)
    walkers.rescue()
    points = walkers.warm_up(max(8, 600 // count))
    ess = points.shape[1] / 3
    moves = -(-n_kept // count)
    while True:
        walkers.retarget(_Target.fit(posterior, normal, points, ess))
        walkers.warm_up(max(8, moves // 10))
        points, log_density = walkers.run(moves, n_kept)
        draws = promise.to_draws(
            points[:, np.arange(promise.n_draws) * n_kept // promise.n_draws]
        )
        shortfall = promise.shortfall(draws)
        TRACE.append(
            (
                "hmc",
                moves,
                walkers.n_steps,
                round(walkers.step, 3),
                shortfall and (round(shortfall.ess), shortfall.name),
            )
        )
        affordable = (budget - walkers.gradients) // (count * walkers.n_steps)
        if shortfall is None or affordable < moves:
            evidence = bridge_evidence(posterior, normal, points, log_density, rng)
            return Sample("hmc", draws, evidence, shortfall)
        ess = max(2 * shortfall.ess, count)
        growth = np.clip(1.5 * promise.ess / max(shortfall.ess, 1), 1.5, 5)
        moves = min(int(growth * moves), affordable)
