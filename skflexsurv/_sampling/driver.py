"""The stages, in the order in which they are tried.

A stage returns a `Sample`, or declines with a reason. What it learned stays in the
`Attempt`, for the stages after it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skflexsurv._sampling.diagnostics import Goal, Sample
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
    goal: Goal
    rng: np.random.Generator
    other_modes: bool
    route: list[tuple[str, str]]  # the stages that declined, and why
    grid: Grid | None = None  # if it found mass that proposals seldom hit


def _laplace_importance(attempt: Attempt) -> Sample | str:
    laplace, target = attempt.laplace, attempt.laplace.target
    if attempt.other_modes:
        return _OTHER_MODES
    if target.may_have_plateau(laplace.normal):
        return "there may be a plateau"
    plan = Plan(_ELLIPTICAL if target.is_wide else _LIGHT_TAILS, 2, most_refits=0)
    return importance_sample(laplace, plan, attempt.goal, attempt.rng)


def _grid_importance(attempt: Attempt) -> Sample | str:
    laplace = attempt.laplace
    if isinstance(found := laplace.target.grid(laplace.normal), str):
        return found
    grid = GridCoordinates(laplace.target, found, laplace.weak, for_proposals=True)
    attempt.grid = found if grid.efficiency < _THIN_REGION else None
    if grid.efficiency < _HOPELESS:
        return f"{grid.efficiency:.1%} of the proposals would count"
    return importance_sample(grid, Plan(_HOPELESS / 2), attempt.goal, attempt.rng)


def _grid_chains(attempt: Attempt) -> Sample | str:
    if attempt.grid is None:
        return "no grid found a thin region"
    target, weak = attempt.laplace.target, attempt.laplace.weak
    grid = GridCoordinates(target, attempt.grid, weak, for_proposals=False)
    return run_chains(start_on_grid(grid, attempt.rng), attempt.goal)


def _adaptive_importance(attempt: Attempt) -> Sample | str:
    if attempt.other_modes:
        return _OTHER_MODES
    target = attempt.laplace.target
    many = target.dimension - target.n_scalars > _FEW_COORDINATES
    plan = Plan(_WELL_FITTED, int(many), explore=True)
    if target.is_wide:  # refits cannot even follow the tail towards a boundary
        plan = Plan(_ELLIPTICAL, 2, explore=True)
    return importance_sample(attempt.laplace, plan, attempt.goal, attempt.rng)


def _importance_to_the_cap(attempt: Attempt) -> Sample | str:
    plan = Plan(0, explore=True)
    return importance_sample(attempt.laplace, plan, attempt.goal, attempt.rng)


def _tempered_chains(attempt: Attempt) -> Sample:
    laplace = attempt.laplace
    awkward = attempt.route and not laplace.target.is_wide
    widening = np.full(laplace.target.dimension, _WIDENING if awkward else 1.0)
    if attempt.other_modes:
        widening = np.maximum(widening, _DIFFUSE_SD / laplace.normal.factor.diagonal())
    return run_chains(start_by_tempering(laplace, widening, attempt.rng), attempt.goal)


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
    target: Target, normal: Normal, goal: Goal, sampler: str, rng: np.random.Generator
) -> tuple[Sample, list[tuple[str, str]]]:
    """Return the first stage's draws that meet the goal, or the last's, and the route.

    The route pairs each stage tried with why it was left; the last has no reason.
    """
    other_modes = target.may_have_other_modes(normal)
    attempt = Attempt(Laplace(target, normal), goal, rng, other_modes, [])
    for name, stage in STAGES[sampler].items():
        outcome = stage(attempt)
        if isinstance(outcome, Sample):
            return outcome, [*attempt.route, (name, "")]
        attempt.route.append((name, outcome))
    raise AssertionError("A last stage never declines.")
