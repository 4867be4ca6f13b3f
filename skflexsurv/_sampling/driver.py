"""The stages, in the order in which they are tried.

A stage returns a `Sample`, or declines with a reason. What it learned stays in the
`Attempt`, for the stages after it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skflexsurv._sampling.diagnostics import FEWEST_CHECKED, Sample
from skflexsurv._sampling.grid import GridCoordinates
from skflexsurv._sampling.importance import Plan, importance_sample
from skflexsurv._sampling.laplace import Laplace
from skflexsurv._sampling.mcmc.loop import run_chains, start_by_tempering, start_on_grid
from skflexsurv._sampling.target import Grid, Normal, Target

# Efficiencies, in ESS for each proposal.
_LIGHT_TAILS = 0.6  # the Laplace approximation reaches this unless a tail is long
_ELLIPTICAL = 0.35  # and this, in many dimensions, unless it is far from the target
_WELL_FITTED = 0.5  # refitted proposals that reached less missed up to 10% of the mass
_THIN_REGION = 0.15  # a grid that predicts less has found mass that is hard to hit
_HOPELESS = 0.03  # chains do better

_FEW_COORDINATES = 2  # beside the scalars; with so few, proposals find a thin region
_WIDENING = 5.0  # where proposals failed; chains from within missed a third of the mass
_DIFFUSE_SD = 3.0  # covers coordinates that are of order 1 before the data are seen
_OTHER_MODES = "there may be another mode"


@dataclass
class Attempt:
    """What the stages share, and what they have learned so far."""

    laplace: Laplace
    n_draws: int
    rng: np.random.Generator
    other_modes: bool
    route: list[tuple[str, str]]  # the stages that declined, and why
    grid: Grid | None = None  # if it found mass that proposals seldom hit


def _laplace_importance(state: Attempt) -> Sample | str:
    laplace, target = state.laplace, state.laplace.target
    if state.other_modes:
        return _OTHER_MODES
    if target.may_have_plateau(laplace.normal):
        return "there may be a plateau"
    plan = Plan(_ELLIPTICAL if target.is_wide else _LIGHT_TAILS, 2, most_refits=0)
    return importance_sample(laplace, plan, state.n_draws, state.rng)


def _grid_importance(state: Attempt) -> Sample | str:
    laplace = state.laplace
    if isinstance(found := laplace.target.grid(laplace.normal), str):
        return found
    grid = GridCoordinates(laplace.target, found, laplace.weak, for_proposals=True)
    state.grid = found if grid.efficiency < _THIN_REGION else None
    if grid.efficiency < _HOPELESS:
        return f"{grid.efficiency:.1%} of the proposals would count"
    return importance_sample(grid, Plan(_HOPELESS / 2), state.n_draws, state.rng)


def _grid_chains(state: Attempt) -> Sample | str:
    if state.grid is None:
        return "no grid found a thin region"
    target, weak = state.laplace.target, state.laplace.weak
    grid = GridCoordinates(target, state.grid, weak, for_proposals=False)
    return run_chains(start_on_grid(grid, state.rng), state.n_draws)


def _adaptive_importance(state: Attempt) -> Sample | str:
    if state.other_modes:
        return _OTHER_MODES
    target = state.laplace.target
    many = target.dimension - target.n_scalars > _FEW_COORDINATES
    plan = Plan(_WELL_FITTED, int(many), explore=True)
    if target.is_wide:  # refits cannot even follow the tail towards a boundary
        plan = Plan(_ELLIPTICAL, 2, explore=True)
    return importance_sample(state.laplace, plan, state.n_draws, state.rng)


def _importance_to_the_cap(state: Attempt) -> Sample | str:
    plan = Plan(0, explore=True)
    return importance_sample(state.laplace, plan, state.n_draws, state.rng)


def _tempered_chains(state: Attempt) -> Sample:
    laplace = state.laplace
    awkward = state.route and not laplace.target.is_wide
    widening = np.full(laplace.target.dimension, _WIDENING if awkward else 1.0)
    if state.other_modes:
        widening = np.maximum(widening, _DIFFUSE_SD / laplace.normal.factor.diagonal())
    return run_chains(start_by_tempering(laplace, widening, state.rng), state.n_draws)


STAGES: dict[str, dict[str, Callable[[Attempt], Sample | str]]] = {
    "auto": {
        "Laplace importance sampling": _laplace_importance,
        "grid importance sampling": _grid_importance,
        "grid chains": _grid_chains,
        "adaptive importance sampling": _adaptive_importance,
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
    other_modes = target.may_have_other_modes(normal)
    n_draws = max(n_draws, FEWEST_CHECKED)
    state = Attempt(Laplace(target, normal), n_draws, rng, other_modes, [])
    for name, stage in STAGES[sampler].items():
        outcome = stage(state)
        if isinstance(outcome, Sample):
            return outcome, [*state.route, (name, "")]
        state.route.append((name, outcome))
    raise AssertionError("A last stage never declines.")
