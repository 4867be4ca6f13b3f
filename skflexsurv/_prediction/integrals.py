"""Integrals of any distribution's curves: restricted means and cumulative incidence."""

import numpy as np
from scipy.sparse import csr_array

from skflexsurv._blocks import blocks
from skflexsurv._prediction.distribution import BLOCK_SIZE, Predictive
from skflexsurv._typing import FloatArray

# The four-point Gauss–Lobatto rule and its Kronrod extension, on the unit interval
# (Gander and Gautschi, Adaptive quadrature revisited, 2000). They include the ends, so
# that a falling curve can hide nothing from them.
_NODES = (
    0.5
    + np.array([-1, -((2 / 3) ** 0.5), -(0.2**0.5), 0, 0.2**0.5, (2 / 3) ** 0.5, 1]) / 2
)
_KRONROD = np.array([77, 432, 625, 672, 625, 432, 77]) / 2940
_LOBATTO = np.array([1, 0, 5, 0, 5, 0, 1]) / 12
# The rules' difference, over the row's area. The finer rule's error is far smaller.
_AREA_TOLERANCE = 1.5e-3

# A cell is split while the chance of an event in it, times the change in the cause's
# share, is above this; or while that chance alone could hide a change.
_INCIDENCE_TOLERANCE = 3e-4
_MAX_CELL_PROBABILITY = 0.1
_MAX_SPLITS = 30


def area(distribution: Predictive, start: FloatArray, end: FloatArray) -> FloatArray:
    """Integrate each row's survival between two times; the result is (rows, draws).

    Panels are split until the two rules agree under every draw.
    """
    total = np.zeros((len(distribution), distribution.n_draws))
    row = np.flatnonzero(start < end)
    horizon = end
    start, end, least = start[row], end[row], np.zeros(total.shape)
    while len(row):
        rough = np.empty(len(row), bool)
        for some in blocks(len(row), len(_NODES) * distribution.n_draws, BLOCK_SIZE):
            rows, width = row[some], (end - start)[some, None]
            u = np.log(start[some, None] + width * _NODES)[..., None]
            survival = np.exp(distribution[rows].log_survival(u))
            fine, coarse = (
                width * np.einsum("p,rpd->rd", w, survival)
                for w in (_KRONROD, _LOBATTO)
            )
            # A curve falls, so the area so far is at least time × survival.
            bound = (np.exp(u) * survival).max(axis=1)
            allowed = _AREA_TOLERANCE * np.maximum(bound, least[rows])
            least[rows] = np.maximum(least[rows], bound)
            rough[some] = (np.abs(fine - coarse) > allowed).any(axis=1)
            rough[some] &= width[:, 0] > 1e-12 * start[some] + 1e-300
            accepted = ~rough[some], (rows, np.arange(len(rows)))
            total += csr_array(accepted, (len(total), len(rows))) @ fine
        row, start, end = row[rough], start[rough], end[rough]
        # Curves change on the scale of log time, so cuts are geometric, and those
        # towards zero reach ever further.
        towards_zero = end * np.clip(end / horizon[row], 1e-20, 1 / 4)
        cut = np.where(start > 0, np.sqrt(start) * np.sqrt(end), towards_zero)
        row, start, end = np.tile(row, 2), np.append(start, cut), np.append(cut, end)
    return total


def incidence_grid(mean: Predictive, u: FloatArray) -> FloatArray:
    """Return sorted points, ``u`` among them, that resolve every row's incidences."""
    reach = np.geomspace(mean.spread / 2, 1400, 12)
    grid = np.median(mean.guess()) + np.concatenate([-reach, [0], reach])
    grid = np.union1d(grid[grid < u.max()].clip(-700, 700), u.clip(-700, 700))
    survival, shares = _shares(mean, grid, mean.causes)
    for _ in range(_MAX_SPLITS):
        chance = -np.diff(survival, axis=1)
        change = np.abs(np.diff(shares, axis=2)).max(axis=0)
        wide = (chance * change > _INCIDENCE_TOLERANCE) | (
            chance > _MAX_CELL_PROBABILITY
        )
        if not len(cells := np.flatnonzero(wide.any(axis=(0, 2)))):
            break
        middle = (grid[cells] + grid[cells + 1]) / 2
        new_survival, new_shares = _shares(mean, middle, mean.causes)
        grid = np.insert(grid, cells + 1, middle)
        survival = np.insert(survival, cells + 1, new_survival, axis=1)
        shares = np.insert(shares, cells + 1, new_shares, axis=2)
    return grid


def _shares(
    distribution: Predictive, grid: FloatArray, causes: tuple[int, ...]
) -> tuple[FloatArray, FloatArray]:
    """Return survival, and each cause's share of the hazard along a first axis."""
    u = np.broadcast_to(grid[:, None], (len(distribution), len(grid), 1))
    log_survival, total = distribution.evaluate(u, True)
    each = np.array([distribution.evaluate(u, True, cause)[1] for cause in causes])
    # Where the hazard is zero or infinite nothing is left to share.
    shares = np.nan_to_num(np.exp(each - total), nan=1 / len(distribution.causes))
    return np.exp(log_survival), shares


def incidence(distribution: Predictive, grid: FloatArray, cause: int) -> FloatArray:
    """Return F(t) = ∫ (cause's hazard / whole hazard) d(1 - S), at the grid's points.

    The trapezoid rule is exact for proportional hazards, and makes the causes'
    incidences and survival sum to 1.
    """
    survival, (share,) = _shares(distribution, grid, (cause,))
    share[:, 1:] = (share[:, 1:] + share[:, :-1]) / 2
    return np.cumsum(
        share * -np.diff(survival, axis=1, prepend=1).clip(None, 0), axis=1
    )
