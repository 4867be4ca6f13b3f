"""Integrals of any distribution's curves: restricted means and cumulative incidence."""

import numpy as np
from numpy.typing import ArrayLike

from skflexsurv._blocks import BLOCK_SIZE, blocks
from skflexsurv._prediction.distribution import Predictive
from skflexsurv._typing import FloatArray

# The Kronrod extension of the four-point Gauss–Lobatto rule, on the unit interval
# (Gander and Gautschi, Adaptive quadrature revisited, 2000). It includes the ends, so
# that a falling curve can hide nothing from it.
_NODES = (
    0.5 + np.sqrt([1, 2 / 3, 0.2, 0, 0.2, 2 / 3, 1]) * np.sign(np.arange(-3, 4)) / 2
)
_KRONROD = np.array([77, 432, 625, 672, 625, 432, 77]) / 2940
# The error is judged by the two highest Legendre coefficients, since at a kink either
# can vanish by chance. It then stays below 0.25%, and is near 1e-5 on a smooth curve.
_HIGHEST = np.linalg.inv(np.polynomial.legendre.legvander(2 * _NODES - 1, 6))[5:]
_RULES = np.vstack([_KRONROD, 0.23 * _HIGHEST[0], 0.44 * _HIGHEST[1]])
_PLACES = np.arange(7)[:, None] + [0, 6]  # of two adjacent panels' nodes, among the 13
_AREA_TOLERANCE = 4e-3  # for each panel, over the row's area

# A cell is split while the chance of an event in it, times the change in a cause's
# share, is above the first of these, or the second times the chance of an event so far.
_INCIDENCE_TOLERANCE = 1.2e-3
_EARLY_TOLERANCE = 0.05
_NEGLIGIBLE = 1e-5
_FURTHEST = 700.0  # log time
_MAX_CELL_CHANCE = 0.15  # a likelier cell could hide a change
_MAX_SPLITS = 40


def area(distribution: Predictive, start: ArrayLike, end: ArrayLike) -> FloatArray:
    """Integrate each row's survival between two times; the result is (rows, draws).

    The variable is v = √t, in which a curve leaves zero smoothly. Panels are split in
    two until their error is small under every draw. If all rows have the same times,
    those that are evaluated together share their points.
    """
    total, least = np.zeros((2, len(distribution), distribution.n_draws))
    start, end = (np.broadcast_to(np.sqrt(t), len(total)) for t in (start, end))
    rows = np.flatnonzero(start < end)
    pending: list[tuple[np.ndarray, ...]] = [(rows, start[rows], end[rows])]
    while pending:
        rows, left, right = pending.pop()
        # Curves change on the scale of log time, so cuts are geometric, and those
        # towards zero reach ever further.
        towards_zero = right * np.clip(right / end[rows], 1e-10, 1 / 2)
        cut = np.where(left > 0, np.sqrt(left * right), towards_zero)
        edges, rough = np.array([left, cut, right]), np.empty((2, len(rows)), bool)
        for some in blocks(
            len(rows), 2 * len(_NODES) * total.shape[1], BLOCK_SIZE // 4
        ):
            row = rows[some]
            fine, error, bound = _halves(distribution[row], edges[:, some])
            least[row] = np.maximum(least[row], bound)
            rough[:, some] = (error > _AREA_TOLERANCE * least[row]).any(axis=2)
            rough[:, some] &= (right - left)[some] > 1e-12 * left[some] + 1e-150
            total[row] += (fine * ~rough[:, some, None]).sum(axis=0)
        for half, again in enumerate(rough):
            if again.any():
                pending.append((rows[again], *edges[half : half + 2, again]))
    return total


def _halves(distribution: Predictive, edges: FloatArray) -> tuple[FloatArray, ...]:
    """Integrate the two panels between three edges, which are (3, rows).

    Returns their areas and errors, as (2, rows, draws), and a bound below the whole.
    """
    width = np.diff(edges, axis=0)
    v = edges[:2] + width * _NODES[:, None, None]  # (nodes, 2, rows)
    # The panels share a node, and one at zero has no weight.
    first = int(not edges[0].any())
    nodes = np.vstack([v[first:, 0], v[1:, 1]])
    u = 2 * np.log(np.where(nodes > 0, nodes, v[1, 0]))
    known = np.exp(distribution.log_survival(u.T[..., None])).swapaxes(0, 1)
    survival = known[_PLACES.clip(first) - first]
    height = 2 * v[..., None] * survival  # dt = 2 v dv
    fine, *highest = np.tensordot(_RULES, height, 1) * width[..., None]
    # Before the first node, a fall would go unseen.
    unseen = ((v[0] == 0) * v[1] ** 2 / 2)[..., None] * (1 - survival[1])
    # A curve falls, so the whole area is at least time × survival.
    bound = (nodes[..., None] ** 2 * known).max(axis=0)
    return fine, np.abs(highest).sum(axis=0) + unseen, bound


def shares(distribution: Predictive, grid: FloatArray) -> FloatArray:
    """Return 1 - S and each cause's share of the hazard, along a first axis."""
    u = np.broadcast_to(grid[:, None], (len(distribution), len(grid), 1))
    log_survival, total, *each = distribution.evaluate(u, True)
    # Where the hazard is zero or infinite, nothing is left to share.
    share = np.nan_to_num(np.exp(np.array(each) - total), nan=1 / len(each))
    return np.concatenate([[np.maximum.accumulate(-np.expm1(log_survival), 1)], share])


def incidence_grid(mean: Predictive, u: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return points that resolve the rows' incidences up to ``u``, with `shares`."""
    centre, latest = np.median(mean.guess()), min(u.max(initial=-np.inf), _FURTHEST)
    grid = centre + mean.spread * np.array([-4, -2, -1, -0.5, 0, 0.5])
    known, earliest = shares(mean, grid), u[u > -np.inf].min(initial=np.inf)
    for _ in range(_MAX_SPLITS):
        chance, *changes = np.abs(np.diff(known, axis=2))
        # Cells before the first time asked for matter only through their sum.
        before = known[0, :, max(grid.searchsorted(earliest, "right") - 1, 0), None]
        so_far = np.maximum(known[0], before * (grid[0] <= earliest))
        allowed = np.clip(_EARLY_TOLERANCE * so_far, _NEGLIGIBLE, _INCIDENCE_TOLERANCE)
        wide = chance * np.max(changes, axis=0) > allowed[:, 1:]
        wide = (wide | (chance > _MAX_CELL_CHANCE)).any(axis=(0, 2))
        wide &= grid[:-1] < latest
        # Besides the middles of wide cells, each end may move twice as far out.
        early = (known[0, :, 0] > allowed[:, 0]).any() and grid[0] > -_FURTHEST
        places = np.flatnonzero([early, *wide, grid[-1] < latest])
        if not len(places):
            break
        first, last = 2 * grid[[0, -1]] - centre
        points = np.array([first, *(grid[1:] + grid[:-1]) / 2, last])[places]
        grid = np.insert(grid, places, points)
        known = np.insert(known, places, shares(mean, points), axis=2)
    return grid, known


def incidence(
    grid: FloatArray, known: FloatArray, u: FloatArray, cumulative_hazard: FloatArray
) -> FloatArray:
    """Return a cause's incidence ∫ share d(1 - S) at ``u``, from a grid's `shares`.

    The share is taken as linear in 1 - S within a cell. That is exact for proportional
    hazards, and makes the causes' incidences and survival sum to 1.
    """
    (failed, share), chance = known, -np.expm1(-cumulative_hazard)
    cells = (share[:, 1:] + share[:, :-1]) / 2 * np.diff(failed, axis=1)
    own = np.concatenate([share[:, :1] * failed[:, :1], cells], axis=1).cumsum(axis=1)
    k = (grid.searchsorted(u) - 1).clip(0, len(grid) - 2)
    left, width = failed[:, k], (failed[:, k + 1] - failed[:, k]).clip(1e-300)
    into = np.clip(chance - left, 1e-300, width)
    mean_share = share[:, k] + (share[:, k + 1] - share[:, k]) * into / width / 2
    # The grid gives only the cause's fraction, since its 1 - S may be less accurate.
    return chance * (own[:, k] + mean_share * into) / (left + into)
