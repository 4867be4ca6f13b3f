"""Unbiased estimates of the posterior density, from a fraction of many rows.

Across a narrow posterior most rows' log likelihoods are all but quadratic. The
surrogate keeps a weighted sample of the rows, above all the least quadratic, and one
quadratic for what that leaves out. A random share of the points is *audited* against
all the rows, and each error found stands for those that were not looked for.
Importance weights need only be unbiased, so the sampler's target stays exact.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from skflexsurv._sampling.target import Normal, Target
from skflexsurv._typing import FloatArray

Density = Callable[[FloatArray], FloatArray]

_FEWEST_ROWS = 5000
_N_LINES = 10
_SPACING = 2.2  # of a line's points, in draws from the normal
_REMAINDER = 0.05  # of a row, for each unit of its third differences at that spacing
_N_TRIALS = 32
_MARGIN = 4  # the share audited, over the error's sd
_LEAST_SHARE = 0.015  # of rows kept, and of points audited
_MOST_ROWS = 0.25
_MEAN_GROWTH = 2  # of the error, from the centre to the proposals
_DEAREST = 0.65  # of the exact density's cost


def cheapest_target(
    posterior: Target, normal: Normal, rng: np.random.Generator
) -> Density:
    """Return a `Surrogate` if that saves much work, or else the posterior itself."""
    if posterior.n_units < _FEWEST_ROWS:
        return posterior
    standard = rng.standard_normal((posterior.dimension, _N_LINES))
    steps = normal.factor @ (standard / standard.std(axis=1, keepdims=True, mean=0))
    # Off centre, or a kink at the centre would have no third difference.
    lines = steps[:, None] * (_SPACING * np.arange(-1, 3))[:, None]
    points = normal.mean[:, None] + lines.reshape(len(steps), -1)
    third = posterior.roughness(points)
    if third is None or not np.isfinite(third).all():
        return posterior
    chance = _chances(_REMAINDER * third)
    thinned = posterior.subsample(chance, normal.mean, rng.random())
    surrogate = Surrogate(posterior, thinned, normal, rng)
    cost = chance.mean() + _MEAN_GROWTH * surrogate.share
    return surrogate if cost < _DEAREST else posterior


def _chances(remainder: FloatArray) -> FloatArray:
    """Return each row's chance to be kept.

    Chances in proportion to the remainders give the least error. More rows then
    allow fewer audits, and the cheapest balance is taken.
    """
    ordered = np.sort(remainder) + np.finfo(float).tiny
    # Each candidate is the remainder from which rows are kept for certain.
    below, above = np.cumsum(ordered), np.arange(len(ordered))[::-1]
    kept = (below / ordered + above) / len(ordered)
    error = np.sqrt(np.abs(below * ordered - np.cumsum(ordered**2)))
    cost = kept + _MEAN_GROWTH * _MARGIN * error
    best = np.argmin(np.where(kept < _MOST_ROWS, cost, np.inf))
    return (remainder / ordered[best]).clip(_LEAST_SHARE, 1)


class Surrogate:
    """A random function whose exponential has the posterior density for its mean.

    Attributes
    ----------
    share : float
        The chance of an audit near the normal's centre; it is higher further out.
    """

    def __init__(
        self,
        posterior: Target,
        thinned: Target,
        normal: Normal,
        rng: np.random.Generator,
    ) -> None:
        self._posterior, self._thinned = posterior, thinned
        self._normal, self._rng = normal, rng
        (matrix, slope), (kept_matrix, kept_slope) = (
            density.curvature(density.with_gradient, normal, smooth=False)
            for density in (posterior, thinned)
        )
        self._matrix, self._slope = matrix - kept_matrix, slope - kept_slope

        standard = rng.standard_normal((posterior.dimension, _N_TRIALS))
        trials = normal.mean[:, None] + normal.factor @ standard
        error = posterior(trials) - self._rough(trials)
        self._level = np.median(error)
        sd = np.sqrt(np.mean(((error - self._level) / self._growth(trials)) ** 2))
        self.share = float(np.maximum(_MARGIN * sd, _LEAST_SHARE))

    def __call__(self, points: FloatArray) -> FloatArray:
        """Return the log of an estimate for each point."""
        chance = np.minimum(self.share * self._growth(points), 1)
        audited, unsure = self._rng.random(len(chance)) < chance, chance < 1
        # Erring low leaves room for an audit to correct downwards.
        low = np.full(len(chance), -np.inf)
        low[unsure] = self._rough(points[:, unsure]) + self._level
        low += np.log1p(-chance)
        exact, chance = self._posterior(points[:, audited]), chance[audited]
        excess = np.exp(low[audited] - exact, where=chance < 1, out=0 * chance)
        excess *= 1 - chance
        if not (excess < 1).all():  # an estimate would be negative
            self.share *= 2
            return self(points)
        low[audited] = exact + np.log1p(-excess) - np.log(chance)
        return low

    def _rough(self, points: FloatArray) -> FloatArray:
        away = points - self._normal.mean[:, None]
        slope = self._slope[:, None] - self._matrix @ away / 2
        return self._thinned(points) + (away * slope).sum(axis=0)

    def _growth(self, points: FloatArray) -> FloatArray:
        """Return how much larger than usual the error is: it is cubic in distance."""
        mean, factor = self._normal
        away = points - mean[:, None]
        squares = solve_triangular(factor, away, lower=True, check_finite=False) ** 2
        lead = squares[: self._posterior.n_scalars]
        return np.maximum(squares.mean(axis=0), lead.mean(axis=0)).clip(1) ** 1.5
