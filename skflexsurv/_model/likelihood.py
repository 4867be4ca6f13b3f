"""The likelihood of censored rows, for many draws at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skflexsurv._data.observations import Censoring, Observations
from skflexsurv._logs import log_add_exp, softplus
from skflexsurv._model.draws import Draws
from skflexsurv._typing import BoolArray, FloatArray, IntArray
from skflexsurv.families._errors import ErrorDistribution

# glibc hands freed tiles back to the system, and faults them in again, until it has
# seen one larger block come and go. Without this line kernels run 2.5 times slower.
np.empty(2**21)

_CERTAIN = 100.0  # log odds beyond which nothing changes


class Factor(NamedTuple):
    """Rows whose likelihood has a factor of one kind, raised to the power ``sign``."""

    kind: Censoring
    rows: IntArray
    bound: FloatArray
    width: FloatArray  # upper minus lower bound; read for intervals only
    sign: int
    background: FloatArray | None  # the hazard for each unit of log time


def factors(observations: Observations, include: BoolArray) -> Iterator[Factor]:
    """Split the likelihood of the included rows by kind; delayed entry divides."""
    kinds = np.where(include, observations.censoring, Censoring.UNINFORMATIVE)
    lower, upper, entry = observations.lower, observations.upper, observations.entry
    delayed = (entry > -np.inf) & (kinds != Censoring.UNINFORMATIVE)
    for kind, selected, bound, sign in (
        (Censoring.EXACT, kinds == Censoring.EXACT, lower, 1),
        (Censoring.RIGHT, kinds == Censoring.RIGHT, lower, 1),
        (Censoring.LEFT, kinds == Censoring.LEFT, upper, 1),
        (Censoring.INTERVAL, kinds == Censoring.INTERVAL, lower, 1),
        (Censoring.RIGHT, delayed, entry, -1),
    ):
        rows = np.flatnonzero(selected)
        if len(rows):
            background = None
            if kind == Censoring.EXACT and observations.background_hazard is not None:
                background = observations.background_hazard[rows] * np.exp(bound[rows])
            width = upper[rows] - lower[rows]
            yield Factor(kind, rows, bound[rows], width, sign, background)


def log_factor(
    kind: Censoring,
    errors: ErrorDistribution,
    z: FloatArray,
    width: FloatArray,
    scale: FloatArray,
    cure: FloatArray | None = None,
    background: FloatArray | None = None,
) -> FloatArray:
    """Return the log factor at standardised bounds ``z``, of shape (rows, draws).

    A density is that of the standardised error: it lacks the Jacobian ``1 / scale``.
    With a cure fraction π = expit(cure) and a background hazard h, the factors are::

        S = π + (1 - π) S₀        f = (1 - π) f₀ + h S        otherwise (1 - π) P₀
    """
    if kind == Censoring.RIGHT and cure is not None:
        # The cured keep S from underflowing, so it needs no logarithms on the way.
        odds, values = np.exp(np.minimum(cure, _CERTAIN)), errors.sf(z)
        values += odds
        odds += 1
        values /= odds
        return np.log(values, out=values)
    if kind == Censoring.EXACT:
        values = errors.logpdf(z)
    elif kind == Censoring.RIGHT:
        values = errors.logsf(z)
    elif kind == Censoring.LEFT:
        values = errors.logcdf(z)
    else:
        values = errors.log_interval(z, z + width[:, None] / scale)
    if cure is not None:
        values -= softplus(cure)
    if background is not None and kind == Censoring.EXACT:
        other_causes = log_factor(Censoring.RIGHT, errors, z, width, scale, cure)
        other_causes += np.log(background[:, None] * scale)
        values = log_add_exp(values, other_causes)
    return values


@np.errstate(all="ignore")
def pointwise_log_likelihood(
    draws: Draws, X: FloatArray, observations: Observations
) -> FloatArray:
    """Return each row's log likelihood on the time scale, of shape (rows, draws).

    Weights are not applied, and a row without information gets zero. Callers pass
    blocks of rows, so that the result stays small.
    """
    result = np.zeros((len(X), len(draws)))
    for factor in factors(observations, np.full(len(X), True)):
        z, scale, cure = draws.predictors(X[factor.rows])
        np.subtract(factor.bound[:, None], z, out=z)
        z /= scale
        values = log_factor(
            factor.kind, draws.errors, z, factor.width, scale, cure, factor.background
        )
        if factor.kind == Censoring.EXACT:
            values -= np.log(scale)
            if observations.log_time:
                values -= factor.bound[:, None]
        if factor.sign > 0:
            result[factor.rows] = values
        else:
            result[factor.rows] -= values
    return result
