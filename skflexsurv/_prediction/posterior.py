"""The choice of how many draws each row needs."""

from collections.abc import Iterator
from enum import Enum

import numpy as np

from skflexsurv._inference.draws import Draws
from skflexsurv._typing import FloatArray, IntArray


class Precision(Enum):
    """What a prediction must get right."""

    BODY = "survival probabilities and the median"
    TAILS = "also other quantiles, hazards and residual life"


class Posterior:
    """Draws, with what prediction works out about them on first use."""

    def __init__(self, draws: Draws, centre: FloatArray, log_time: bool) -> None:
        self.draws = draws
        self.centre = centre
        self.log_time = log_time
        some = draws[:: max(len(draws) // 64, 1)]
        self.typical = some
        lower, upper = some.errors.ppf(np.array([[0.25], [0.75]]) + 0 * some.scale)
        self.spread = float(np.median(some.scale * (upper - lower)))
        self.difference_step = 1e-5 * min(self.spread, 1)
        self.unit = 1.0 if log_time else self.spread
        self.coef = draws.coef.mean(axis=1)

    def shell(self, X: FloatArray) -> IntArray:
        return np.zeros(len(X), int)

    def draws_for(self, shell: int, precision: Precision) -> Draws:
        return self.draws

    def ladder(self) -> Iterator[Draws]:
        yield self.draws

    def guess(self, X: FloatArray, q: FloatArray) -> FloatArray:
        some = self.typical
        levels, index = np.unique(q, return_inverse=True)
        at = some.location(self.centre[None]) + some.scale * some.errors.ppf(
            levels[:, None] + 0 * some.scale
        )
        return X @ self.coef - self.centre @ self.coef + np.median(at, axis=1)[index]
