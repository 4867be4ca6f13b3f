"""The stages, in the order in which they are tried.

A stage returns a `Sample`, or declines with a reason. What it learned stays in the
`Attempt`, for the stages after it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skflexsurv._sampling.diagnostics import FEWEST_CHECKED, Sample
from skflexsurv._sampling.grid import GridCoordinates
from skflexsurv._sampling.importance import Declined, Plan, importance_sample
from skflexsurv._sampling.laplace import Laplace
from skflexsurv._sampling.mcmc.loop import (
    run_chains,
    start_by_tempering,
    start_from_pool,
    start_on_grid,
)
from skflexsurv._sampling.target import Grid, Normal, Standardised, Target
from skflexsurv._sampling.weights import Weighted
from skflexsurv._typing import FloatArray

# Efficiencies, in ESS for each proposal.
_LIGHT_TAILS = 0.6  # the Laplace approximation reaches this unless a tail is long
_ELLIPTICAL = 0.35  # and this, in many dimensions, unless it is far from the target
_WELL_FITTED = 0.5  # refitted proposals that reached less missed up to 10% of the mass
_THIN_REGION = 0.15  # a grid that predicts less has found mass that is hard to hit
_HOPELESS = 0.03  # chains do better

_FEW_TO_MANY = 8, 20  # dimensions, each of which costs a good fit some efficiency
_FEW_COORDINATES = 2  # beside the scalars; with so few, proposals find a thin region
_WIDENING = 5.0  # where proposals failed; chains from within missed a third of the mass
_LEAST_ESS = 50  # of a pool that chains can start from
_OTHER_MODES = "there may be another mode"


@dataclass
class Attempt:
    """What the stages share, and what they have learned so far."""

    laplace: Laplace
    n_draws: int
    rng: np.random.Generator
    other_modes: FloatArray  # see `Target.offsets_of_other_modes`
    route: list[tuple[str, str]]  # the stages that declined, and why
    grid: Grid | None = None  # if it found mass that proposals seldom hit
    pool: Weighted | None = None  # the last proposals in the Laplace coordinates

    def weigh(self, coordinates: Standardised, plan: Plan) -> Sample | str:
        """Run importance sampling, and keep its pool if it declines."""
        outcome = importance_sample(coordinates, plan, self.n_draws, self.rng)
        if not isinstance(outcome, Declined):
            return outcome
        if coordinates is self.laplace:
            self.pool = outcome.pool
        return outcome.reason


def _laplace_importance(state: Attempt) -> Sample | str:
    laplace, target = state.laplace, state.laplace.target
    if state.other_modes.size:
        return _OTHER_MODES
    if target.may_have_plateau(laplace.normal):
        return "there may be a plateau"
    plan = Plan(_ELLIPTICAL if target.is_wide else _LIGHT_TAILS, 2, most_refits=0)
    return state.weigh(laplace, plan)


def _grid_importance(state: Attempt) -> Sample | str:
    laplace = state.laplace
    if isinstance(found := laplace.target.grid(laplace.normal), str):
        return found
    grid = GridCoordinates(laplace.target, found, laplace.weak, for_proposals=True)
    state.grid = found if grid.efficiency < _THIN_REGION else None
    if grid.efficiency < _HOPELESS:
        return f"{grid.efficiency:.1%} of the proposals would count"
    return state.weigh(grid, Plan(_HOPELESS / 2))


def _grid_chains(state: Attempt) -> Sample | str:
    if state.grid is None:
        return "no grid found a thin region"
    target, weak = state.laplace.target, state.laplace.weak
    grid = GridCoordinates(target, state.grid, weak, for_proposals=False)
    return run_chains(start_on_grid(grid, state.rng), state.n_draws)


def _adaptive_importance(state: Attempt) -> Sample | str:
    if state.other_modes.size:
        return _OTHER_MODES
    target = state.laplace.target
    many = target.dimension - target.n_scalars > _FEW_COORDINATES
    least = np.interp(target.dimension, _FEW_TO_MANY, [_WELL_FITTED, _ELLIPTICAL])
    plan = Plan(float(least), int(many), explore=True)
    if target.is_wide:  # refits cannot even follow the tail towards a boundary
        plan = plan._replace(least_distance=2)
    return state.weigh(state.laplace, plan)


def _importance_to_the_cap(state: Attempt) -> Sample | str:
    plan = Plan(0, explore=True)
    return state.weigh(state.laplace, plan)


def _warm_started_chains(state: Attempt) -> Sample | str:
    if state.pool is None or state.pool.ess < _LEAST_ESS:
        return "there are too few proposals to start from"
    chains = start_from_pool(state.laplace, state.pool, state.rng)
    return run_chains(chains, state.n_draws)


def _tempered_chains(state: Attempt) -> Sample:
    laplace = state.laplace
    awkward = state.pool is not None and not laplace.target.is_wide
    # The start is wide enough, along each axis, to cover every other mode.
    reach = np.linalg.norm(np.linalg.solve(laplace.factor, state.other_modes), axis=1)
    widening = np.hypot(_WIDENING if awkward else 1.0, reach)
    return run_chains(start_by_tempering(laplace, widening, state.rng), state.n_draws)


STAGES: dict[str, dict[str, Callable[[Attempt], Sample | str]]] = {
    "auto": {
        "Laplace importance sampling": _laplace_importance,
        "grid importance sampling": _grid_importance,
        "grid chains": _grid_chains,
        "adaptive importance sampling": _adaptive_importance,
        "warm-started chains": _warm_started_chains,
        "tempered chains": _tempered_chains,
    },
    "independence": {
        "Laplace importance sampling": _laplace_importance,
        "grid importance sampling": _grid_importance,
        "adaptive importance sampling": _importance_to_the_cap,
    },
    "hmc": {"tempered chains": _tempered_chains},
}
SAMPLERS = tuple(STAGES)


def sample_target(
    target: Target, normal: Normal, n_draws: int, sampler: str, rng: np.random.Generator
) -> tuple[Sample, list[tuple[str, str]]]:
    """Return at least ``n_draws`` from the first stage that gives any, and the route.

    The route pairs each stage tried with why it was left; the last has no reason.
    """
    other_modes = target.offsets_of_other_modes(normal)
    n_draws = max(n_draws, FEWEST_CHECKED)
    state = Attempt(Laplace(target, normal), n_draws, rng, other_modes, [])
    for name, stage in STAGES[sampler].items():
        outcome = stage(state)
        if isinstance(outcome, Sample):
            return outcome, [*state.route, (name, "")]
        state.route.append((name, outcome))
    raise AssertionError("A last stage never declines.")
