"""The Laplace approximation, from which every stage starts."""

import numpy as np
from scipy.optimize import minimize

from skflexsurv._sampling.target import Normal, Objective, Standardised, Target
from skflexsurv._typing import FloatArray

_MOST_ROUNDS = 6
_MOST_CHANGE = (1e-2, 1e4)  # of the curvature in one round, as a kink can mislead
_FIRST_STEP = 3  # of a search, in sds
_NEAR = 0.5  # a distance from the top, in the coordinates' own units
_CLIFF = 20  # a fall in log density, over one sd, that no normal could mimic
_UNCHANGED = (0.04, 10)  # a curvature that changed less gave a good enough search


class Laplace(Standardised):
    """The coordinates ``z`` of ``normal.mean + factor @ z``."""

    def __init__(self, target: Target, normal: Normal) -> None:
        self.target, self.normal = target, normal
        self.weak = target.weak_directions(normal)
        self.n_curved, self.n_scalars = max(target.n_curved, 1), target.n_scalars
        self.n_weak, self.df = len(self.weak), 5 + target.n_events / 30
        self.factor, rest = normal.factor.copy(), slice(self.n_scalars, None)
        self.factor[rest, rest] = aligned(self.factor[rest, rest], self.weak)
        self._log_volume = np.log(normal.factor.diagonal()).sum()

    def place(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the target's points, and the log Jacobian of the map to them."""
        return self.normal.mean[:, None] + self.factor @ z, self._log_volume

    def with_gradient(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the log density of ``z``, and its gradient."""
        values, gradient = self.target.with_rough_gradient(self.place(z)[0])
        return values + self._log_volume, self.factor.T @ gradient


def approximate(target: Target) -> Normal:
    """Alternate a rough maximisation with a new Hessian, until both settle."""
    normal, rounds = first_guess(target, target.start), 0
    while rounds < _MOST_ROUNDS:
        point, factor = climb(target.search_objective, normal), normal.factor
        if target.rescale(point):
            normal, rounds = first_guess(target, target.start), 0
            continue
        matrix, slope = target.curvature(target.search_objective, Normal(point, factor))
        change, axes = np.linalg.eigh(np.nan_to_num(factor.T @ matrix @ factor))
        change = np.abs(change).clip(*_MOST_CHANGE)
        root = factor @ (axes / np.sqrt(change))
        if (flat := np.flatnonzero(change == _MOST_CHANGE[0])).size:
            # An axis without curvature may still end in cliffs, and must then not grow.
            ends = [target(point[:, None] + sign * root[:, flat]) for sign in (1, -1)]
            flat = flat[np.maximum(*ends) < target(point[:, None]) - _CLIFF]
            root[:, flat] = factor @ axes[:, flat]
        normal, rounds = Normal(point, triangular(root)), rounds + 1
        # The Newton step that remains, in sds, against a draw's usual distance.
        near_top = np.linalg.norm(slope @ root) < 0.5 + 0.3 * np.sqrt(len(slope))
        if near_top and (change.clip(*_UNCHANGED) == change).all():
            return Normal(point + root @ (slope @ root), normal.factor)
    return normal


def first_guess(target: Target, start: FloatArray) -> Normal:
    """Hold the curved coordinates at first: from far off, they would run to a limit."""
    factor = np.diag(target.start_sd)
    held = factor * (np.arange(target.dimension) >= target.n_curved)
    slope = _NEAR / np.median(target.start_sd)
    return Normal(climb(target.with_gradient, Normal(start, held), slope), factor)


def climb(objective: Objective, start: Normal, slope: float = 0.2) -> FloatArray:
    """Maximise from a normal's mean, until the slope for each of its sds is so low."""
    factor, heights = _FIRST_STEP * start.factor, []

    def descent(step: FloatArray) -> tuple[float, FloatArray]:
        value, gradient = objective((start.mean + factor @ step)[:, None])
        heights.append(value[0])
        drop = heights[0] - value[0]
        # The line search backs off from a large value, but not from an infinite one.
        return (drop if drop < 1e10 else 1e10), -factor.T @ gradient[:, 0]

    options = {"gtol": _FIRST_STEP * slope, "ftol": 1e-6, "maxfun": 60, "maxls": 10}
    result = minimize(
        descent, 0 * start.mean, jac=True, method="L-BFGS-B", options=options
    )
    return start.mean + factor @ result.x


def triangular(root: FloatArray) -> FloatArray:
    """Return the Cholesky factor of ``root @ root.T``, or of a stack of them."""
    factor = np.linalg.qr(root.mT).R.mT
    return factor * np.sign(np.linalg.diagonal(factor))[..., None, :]


def aligned(root: FloatArray, rows: FloatArray) -> FloatArray:
    """Rotate a root so that only its first k axes move the k-th of these rows."""
    return root @ np.linalg.qr((rows @ root).T, mode="complete").Q
