"""What a sampler returns, and the promise it works towards."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from skflexsurv._typing import BoolArray, FloatArray, IntArray

_FEWEST_CHECKED = 1000  # the ESS of fewer draws is too noisy to judge by
_CHAINS = 4
_MARGIN = 1.6  # by which an estimate of the ESS can fall short of the ESS


def effective_size(chains: FloatArray, method: str) -> FloatArray:
    """Return the ESS of each array of shape (chain, draw)."""
    from arviz_stats.base import array_stats  # slow to import: it loads matplotlib

    return array_stats.ess(chains, method=method)


class Shortfall(NamedTuple):
    """A parameter whose bulk ESS is only ``share`` of that promised."""

    share: float
    name: str
    column: int


@dataclass(frozen=True)
class Promise:
    """``n_draws`` draws, with a bulk ESS of a quarter of that in every parameter."""

    n_draws: int
    report: Callable[[FloatArray], dict[str, FloatArray]]

    @property
    def n_chains(self) -> int:
        """Four chains, if they divide the draws evenly and leave each some length."""
        return math.gcd(self.n_draws, _CHAINS if self.n_draws >= 40 else 1)

    @property
    def n_sampled(self) -> int:
        """The draws that a sampler is to make and check, before `thin`."""
        return max(self.n_draws, _FEWEST_CHECKED)

    def thin(self, points: FloatArray) -> FloatArray:
        """Keep ``n_draws``, evenly spaced, which cannot lower the ESS for each."""
        return points[:, np.arange(self.n_draws) * points.shape[1] // self.n_draws]

    def shortfall(
        self, points: FloatArray, repeats: IntArray | None = None
    ) -> Shortfall | None:
        """Return a parameter that misses the promise, if any does.

        ``repeats`` says that the draws are independent points, each repeated so often.
        """
        size = points.shape[1]
        for name, values in self.report(points).items():
            values = np.atleast_2d(values)
            columns = np.flatnonzero(values.any(axis=1))  # an aliased one stays at zero
            values = values[columns]
            doubtful = np.flatnonzero(_in_doubt(values, repeats))
            if len(doubtful):
                values = values[doubtful]
                chains = values.reshape(len(values), math.gcd(size, _CHAINS), -1)
                ess = np.nan_to_num(effective_size(chains, "bulk"))
                ess[np.ptp(values, axis=1) == 0] = 0  # arviz gives these full marks
                share, worst = 4 * ess / size, ess.argmin()
                if share[worst] < 1:
                    return Shortfall(
                        float(share[worst]), name, columns[doubtful[worst]]
                    )
        return None


def _in_doubt(values: FloatArray, repeats: IntArray | None) -> BoolArray:
    """Tell which rows need their ESS estimated; repeats give a quick formula for it."""
    if repeats is None or values.shape[1] < 2 * _FEWEST_CHECKED:
        return np.full(len(values), True)
    by_draw = np.repeat(repeats, repeats)
    squares = ndtri((np.arange(len(by_draw)) + 0.5) / len(by_draw)) ** 2
    # No parameter is worse than one whose most extreme ranks are repeated most.
    if _MARGIN * np.mean(np.sort(by_draw) * np.sort(squares)) < 4:
        return np.full(len(values), False)
    return _MARGIN * (by_draw[values.argsort(axis=1)] * squares).mean(axis=1) >= 4


class Evidence(NamedTuple):
    """The log marginal likelihood and its Monte Carlo standard error."""

    log_value: float
    error: float


class Sample(NamedTuple):
    """Equally weighted draws, chains end to end."""

    sampler: str
    points: FloatArray
    evidence: Evidence
    shortfall: Shortfall | None
