"""What a sampler returns, and the promise it works towards."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from skflexsurv._inference.draws import Draws
from skflexsurv._typing import FloatArray


class Shortfall(NamedTuple):
    """The least bulk ESS found, and its parameter."""

    ess: float
    name: str
    column: int


@dataclass(frozen=True)
class Promise:
    """``n_draws`` draws, with a bulk ESS of a quarter of that in every parameter."""

    n_draws: int
    to_draws: Callable[[FloatArray], Draws]

    @property
    def ess(self) -> float:
        """The bulk ESS to reach."""
        return self.n_draws / 4

    @property
    def n_chains(self) -> int:
        """Four chains, if they divide the draws evenly."""
        return math.gcd(self.n_draws, 4)

    def shortfall(self, draws: Draws) -> Shortfall | None:
        """Return a parameter that misses the promise, if any does."""
        reported = draws.report()
        coef = reported.pop("coef")
        # The coefficients are many and seldom the slowest, so they come last.
        for names, values in (
            (list(reported), np.array(list(reported.values()))),
            (["coef"] * len(coef), coef),
        ):
            if len(values):
                chains = values.reshape(len(values), self.n_chains, -1)
                ess = np.nan_to_num(array_stats.ess(chains, method="bulk"))
                ess[np.ptp(values, axis=1) == 0] = self.n_draws * (names[0] == "coef")
                worst = int(ess.argmin())
                if ess[worst] < self.ess:
                    return Shortfall(float(ess[worst]), names[worst], worst)
        return None


class Evidence(NamedTuple):
    """The log marginal likelihood and its Monte Carlo standard error."""

    log_value: float
    error: float


class Sample(NamedTuple):
    """Equally weighted draws, chains end to end."""

    sampler: str
    draws: Draws
    evidence: Evidence
    shortfall: Shortfall | None
