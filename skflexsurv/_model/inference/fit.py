"""From a problem to its sampled posterior."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skflexsurv._model.inference.target import PosteriorTarget
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._model.problem import Fit, Problem
from skflexsurv._progress import Progress
from skflexsurv._sampling.diagnostics import RELIABLE_K, Sample
from skflexsurv._sampling.driver import sample_target
from skflexsurv._sampling.laplace import approximate
from skflexsurv._threads import serial_blas

_MOSTLY_DISTINCT = 0.9  # of the rows; merging the rest would not repay a copy of X


@serial_blas()
@np.errstate(all="ignore")
def sample_posterior(
    problem: Problem,
    *,
    n_draws: int,
    sampler: str,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    verbose: bool | int | str = False,
    feature_names: Sequence[str] | None = None,
) -> Fit:
    """Sample until every bulk ESS is ``n_draws / 4``, or warn at the cap."""
    with Progress(verbose) as progress:
        posterior = LogPosterior(merge_rows(problem), n_jobs, progress)
        target = PosteriorTarget(posterior)
        progress.expect(n_draws)
        normal = approximate(target)
        target.checked(posterior.draws(normal.mean[:, None]))
        if problem.n_groups:
            noise = rng.standard_normal((target.dimension, 32))
            posterior.refine_quadrature(normal.mean[:, None] + normal.factor @ noise)
        sample, route = sample_target(target, normal, n_draws, sampler, rng)
        while posterior.refine_quadrature(sample.points):
            route[-1] = route[-1][0], "the groups needed a finer quadrature"
            sample, again = sample_target(target, normal, n_draws, sampler, rng)
            route += again
    kept = np.arange(n_draws) * sample.points.shape[1] // n_draws
    draws = target.checked(posterior.whole_draws(sample.points[:, kept], rng))
    if sample.shortfall is not None or sample.pareto_k > RELIABLE_K:
        message = _describe(sample, n_draws, problem, sampler, feature_names)
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    n_chains = math.gcd(n_draws, 4 if n_draws >= 40 else 1)  # even, and of some length
    diagnostics = tuple(route), round(progress.done), sample.pareto_k
    evidence = sample.log_evidence, sample.log_evidence_error
    return Fit(problem, draws, n_chains, diagnostics, *evidence)


def merge_rows(problem: Problem) -> Problem:
    """Return the same posterior, with rows that the model sees as equal made one."""
    X, rows = problem.X, problem.observations
    time = np.where(np.isfinite(rows.lower), rows.lower, rows.upper)
    if len(np.unique(time)) > _MOSTLY_DISTINCT * len(X):
        return problem
    designs = problem.designs
    used = np.ones(X.shape[1], bool)  # a last column, of groups, counts too
    used[: len(designs[0].used)] = np.any([design.used for design in designs], axis=0)
    # Sorting by an irregular mixture of the columns makes equal rows neighbours.
    mixture = np.einsum("ij,j->i", X, used * np.log(np.arange(len(used)) + np.pi))
    keys = [rows.lower, rows.upper, rows.entry, mixture]
    keys += [] if rows.background_hazard is None else [rows.background_hazard]
    order = np.lexsort(keys)
    same = np.all([key[order[1:]] == key[order[:-1]] for key in keys], axis=0)
    same[same] = ((X[order[1:][same]] == X[order[:-1][same]]) | ~used).all(axis=1)
    starts = np.flatnonzero(np.append(True, ~same))
    if len(starts) > _MOSTLY_DISTINCT * len(X):
        return problem
    weight = np.add.reduceat(rows.weight[order], starts)
    merged = replace(rows[order[starts]], weight=weight)
    return replace(problem, X=X[order[starts]], observations=merged)


def _describe(
    sample: Sample,
    n_draws: int,
    problem: Problem,
    sampler: str,
    feature_names: Sequence[str] | None,
) -> str:
    fault = f"importance weights whose Pareto k is {sample.pareto_k:.2f}"
    if sample.shortfall is not None:
        share, name, column = sample.shortfall
        if name == "coef":
            label = f"x{column}" if feature_names is None else feature_names[column]
            name = f"the coefficient of {label!r}"
        wanted = n_draws / 4
        fault = f"a bulk ESS of {share * wanted:.0f} for {name}, short of {wanted:.0f}"
    remedies = ['sampler="auto"'] * (sampler != "auto")
    if "skew" in problem.model.shape_names:
        remedies.append("a fixed skew, or one kept from ±1 by skew_prior=(2, 2)")
    flat = problem.location_prior is None
    remedies.append('coef_prior="proper"' if flat else "a smaller coef_prior")
    return (
        f"The sampler reached its cap with {fault}, so the posterior may be "
        f"inaccurate. Try {'; '.join(remedies)}; or fewer columns."
    )
