"""What a sampler must reach, how that is judged, and what it returns."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from skflexsurv._typing import BoolArray, FloatArray, IntArray

RELIABLE_K = 0.7  # above this, importance weights converge too slowly to be trusted
FEWEST_CHECKED = 1000  # the ESS of fewer draws is too noisy to judge by
_MOST_CHECKED = 1000  # entries of a vector; more are mixtures of far fewer coordinates
_MARGIN = 1.6  # by which an estimate of the ESS can fall short of the ESS


def effective_size(chains: FloatArray, method: str) -> FloatArray:
    """Return the ESS of each array of shape (chain, draw)."""
    from arviz_stats.base import array_stats  # slow to import: it loads matplotlib

    return array_stats.ess(chains, method=method)


def pareto_k(ratios: FloatArray) -> FloatArray:
    """Estimate the tail shape of each row of ratios, reordering it; NaN if it is flat.

    The tail, the fit (Zhang and Stephens, 2009) and the shrinkage towards 0.5 are those
    of Pareto smoothed importance sampling (Vehtari et al., 2024). Given ``b = -k / σ``,
    the likeliest k is ``mean(log(1 - b x))``; b is averaged over a grid by likelihood.
    """
    n = ratios.shape[1]
    size = int(min(3 * np.sqrt(n), n / 5))
    ratios.partition(n - size - 1, axis=1)
    # The rows go last, so that NumPy's inner loops run along them.
    x = (np.sort(ratios[:, n - size :], axis=1) - ratios[:, [-size - 1]]).T.copy()
    count, top = 20 + math.isqrt(size), x[-1]
    b = 1 - np.sqrt(count / (np.arange(count)[:, None] + 0.5))
    b = b / (3 * x[int(size / 4 + 0.5) - 1]) + 1 / top
    terms = (x / top).astype("f4")[:, None] * (-b * top).astype("f4")
    k = np.log1p(terms, out=terms).mean(axis=0)
    b = (b * softmax(size * (np.log(-b / k) - k), axis=0)).sum(axis=0)
    return (np.log1p(-b * x).sum(axis=0) + 10 * 0.5) / (size + 10)


class Shortfall(NamedTuple):
    """A parameter whose bulk ESS is only ``share`` of the goal."""

    share: float
    name: str
    column: int


def find_shortfall(
    report: dict[str, FloatArray], repeats: IntArray | None = None
) -> Shortfall | None:
    """Return a parameter whose bulk ESS is under a quarter of its draws, if any is.

    ``repeats`` says that the draws are independent points, each repeated so often.
    """
    for name, values in report.items():
        values = np.atleast_2d(values)
        stride, size = -(-len(values) // _MOST_CHECKED) or 1, values.shape[1]
        values = values[::stride]
        doubtful = values.any(axis=1)  # an aliased column stays at zero
        if repeats is not None:
            doubtful &= ~is_assured(np.repeat(repeats, repeats)[values.argsort(axis=1)])
        if len(columns := np.flatnonzero(doubtful)):
            chains = values[columns].reshape(len(columns), math.gcd(size, 4), -1)
            share = 4 * np.nan_to_num(effective_size(chains, "bulk")) / size
            share[np.ptp(chains, axis=(1, 2)) == 0] = 0  # arviz gives these full marks
            if share[worst := share.argmin()] < 1:
                return Shortfall(float(share[worst]), name, stride * columns[worst])
    return None


def is_assured(repeats: IntArray, worst_order: bool = False) -> BoolArray:
    """Tell if the ESS meets its goal, from the repeats of the draws in order of rank.

    Draws over ESS is the mean of repeats × normal score², which is quicker to find than
    the usual estimate. In the ``worst_order``, the most extreme ranks repeat most.
    """
    size = repeats.shape[-1]
    squares = ndtri((np.arange(size) + 0.5) / size) ** 2
    if worst_order:
        repeats, squares = np.sort(repeats), np.sort(squares)
    return (_MARGIN * (repeats @ squares) < 4 * size) & (size >= 2 * FEWEST_CHECKED)


class Sample(NamedTuple):
    """Equally weighted draws, chains end to end, and the log normalising constant."""

    points: FloatArray
    log_evidence: float
    log_evidence_error: float
    shortfall: Shortfall | None
    pareto_k: float = math.nan
