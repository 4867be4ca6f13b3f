"""Estimates of the density from a fraction of many units, corrected by them all.

Across a narrow posterior, most units' log likelihoods are all but quadratic. The
surrogate keeps a weighted sample of the units, above all the least quadratic, and one
quadratic for what that leaves out. Importance sampling *audits* a random share of its
points against all the units, and chains check where each sweep ends.
"""

import numpy as np
from scipy.linalg import solve_triangular

from skflexsurv._sampling.target import Normal, Standardised, Target
from skflexsurv._typing import FloatArray

_FEWEST_UNITS = 5000  # with fewer, building a surrogate costs what it saves
_N_LINES, _SPACING = 10, 2.2  # along which third differences are taken, in draws
_REMAINDER = 0.025  # of a unit, for each unit of its third differences at that spacing
_N_TRIALS = 32
_MARGIN = 4  # the share audited, over the error's sd; estimates then stay positive
# What an error of sd 1 costs, in exact evaluations: in audits, which are twice as many
# among the proposals as at the centre, and in the sweeps that chains reject.
_AUDIT_PRICE, _CHAIN_PRICE = 2 * _MARGIN, 0.2
_LEAST_SHARE = 0.015  # of units kept, and of points audited
_MOST_KEPT = 0.25
_DEAREST = 0.65  # of the exact density's cost


def find_surrogate(
    coordinates: Standardised, rng: np.random.Generator, for_chains: bool = False
) -> "Surrogate | None":
    """Return a surrogate, if one saves much work."""
    target = coordinates.target
    if target.n_units < _FEWEST_UNITS:
        return None
    z = rng.standard_normal((target.dimension, 500 + 10 * target.dimension))
    points = coordinates.place(z)[0]
    normal = Normal(points.mean(1), np.linalg.cholesky(np.atleast_2d(np.cov(points))))
    standard = z[:, :_N_LINES]
    steps = normal.factor @ (standard / standard.std(axis=1, keepdims=True, mean=0))
    # Off centre, or a kink at the centre would have no third difference.
    lines = steps[:, None] * (_SPACING * np.arange(-1, 3))[:, None]
    third = target.roughness(normal.mean[:, None] + lines.reshape(len(steps), -1))
    if third is None or not np.isfinite(third).all():
        return None
    price = _CHAIN_PRICE if for_chains else _AUDIT_PRICE
    chance = _chances(_REMAINDER * third, price)
    thinned = target.subsample(chance, normal.mean, rng.random())
    surrogate = Surrogate(target, thinned, normal, rng)
    cost = chance.mean() + price * surrogate.share / _MARGIN
    return surrogate if cost < _DEAREST else None


def _chances(remainder: FloatArray, price: float) -> FloatArray:
    """Return each unit's chance to be kept, ``min(remainder / c, 1)``.

    The error then has variance ``Σ remainder² (1 / chance - 1)``. The cut c minimises
    the share kept plus ``price`` times the error's sd.
    """
    cuts = np.sort(remainder) + np.finfo(float).tiny
    below, above = np.cumsum(cuts), np.arange(len(cuts))[::-1]
    kept = (below / cuts + above) / len(cuts)
    error = np.sqrt(np.abs(below * cuts - np.cumsum(cuts**2)))
    best = np.argmin(np.where(kept < _MOST_KEPT, kept + price * error, np.inf))
    return (remainder / cuts[best]).clip(_LEAST_SHARE, 1)


class Surrogate:
    """A cheap approximation to a target, and an unbiased estimate built on it."""

    share: float  # the chance of an audit near the centre; it is higher further out

    def __init__(
        self, target: Target, thinned: Target, normal: Normal, rng: np.random.Generator
    ) -> None:
        self._target, self.thinned = target, thinned
        self._normal, self._rng, self._level = normal, rng, 0.0
        (matrix, slope), (kept_matrix, kept_slope) = (
            density.curvature(density.with_gradient, normal, smooth=False)
            for density in (target, thinned)
        )
        self._matrix, self._slope = matrix - kept_matrix, slope - kept_slope

        standard = rng.standard_normal((target.dimension, _N_TRIALS))
        trials = normal.mean[:, None] + normal.factor @ standard
        error = target(trials) - self.rough(trials)
        self._level = np.median(error)
        sd = np.sqrt(np.mean(((error - self._level) / self._growth(trials)) ** 2))
        self.share = float(np.maximum(_MARGIN * sd, _LEAST_SHARE))

    def rough(self, points: FloatArray) -> FloatArray:
        """Return the approximate log density."""
        away = points - self._normal.mean[:, None]
        slope = self._slope[:, None] - self._matrix @ away / 2
        return self.thinned(points) + (away * slope).sum(axis=0) + self._level

    def estimate(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each point's best known log density, and the noise that unbiases it.

        With rough density r, exact density p and a chance c of an audit, the estimate
        is ``(1 - c) r``, or ``(p - (1 - c)² r) / c`` if audited. Its mean is p.
        """
        chance = np.minimum(self.share * self._growth(points), 1)
        audited, unsure = self._rng.random(len(chance)) < chance, chance < 1
        values, noise = np.full(len(chance), -np.inf), np.log1p(-np.nan_to_num(chance))
        values[unsure] = self.rough(points[:, unsure])
        exact, chance = self._target(points[:, audited]), chance[audited]
        excess = np.exp(values[audited] - exact, where=chance < 1, out=0 * chance)
        excess *= (1 - chance) ** 2
        if not (excess < 1).all():  # an estimate would be negative
            self.share *= 2
            return self.estimate(points)
        values[audited], noise[audited] = exact, np.log((1 - excess) / chance)
        return values, noise

    def _growth(self, points: FloatArray) -> FloatArray:
        """Return how much larger than usual the error is: it is cubic in distance."""
        mean, factor = self._normal
        away = points - mean[:, None]
        squares = solve_triangular(factor, away, lower=True, check_finite=False) ** 2
        scalars = squares[: self._target.n_scalars or None]
        return np.maximum(squares.mean(axis=0), scalars.mean(axis=0)).clip(1) ** 1.5
