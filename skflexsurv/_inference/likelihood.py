"""The likelihood of censored rows, for many draws at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skflexsurv._data.observations import Censoring, Observations
from skflexsurv._inference.draws import Draws
from skflexsurv._typing import BoolArray, FloatArray, IntArray
from skflexsurv.families._errors import ErrorDistribution

# glibc hands freed tiles back to the system, and faults them in again, until it has
# seen one larger block come and go. Without this line kernels run 2.5 times slower.
np.empty(2**21)


class Factor(NamedTuple):
    """Rows whose likelihood has a factor of one kind, raised to the power ``sign``."""

    kind: Censoring
    rows: IntArray
    bound: FloatArray
    width: FloatArray  # upper minus lower bound; read for intervals only
    sign: int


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
            yield Factor(kind, rows, bound[rows], upper[rows] - lower[rows], sign)


def log_factor(
    kind: Censoring,
    errors: ErrorDistribution,
    z: FloatArray,
    width: FloatArray,
    scale: FloatArray,
) -> FloatArray:
    """Return the log factor at standardised bounds ``z``, of shape (rows, draws).

    A density is that of the standardised error: it lacks the Jacobian.
    """
    if kind == Censoring.EXACT:
        return errors.logpdf(z)
    if kind == Censoring.RIGHT:
        return errors.logsf(z)
    if kind == Censoring.LEFT:
        return errors.logcdf(z)
    return errors.log_interval(z, z + width[:, None] / scale)


@np.errstate(all="ignore")
def pointwise_log_likelihood(
    draws: Draws, X: FloatArray, observations: Observations
) -> FloatArray:
    """Return each row's log likelihood on the time scale, of shape (rows, draws).

    Weights are not applied, and a row without information gets zero. Callers pass
    blocks of rows, so that the result stays small.
    """
    result = np.zeros((len(X), len(draws)))
    for kind, rows, bound, width, sign in factors(observations, np.full(len(X), True)):
        z = draws.location(X[rows])
        np.subtract(bound[:, None], z, out=z)
        z /= draws.scale
        values = log_factor(kind, draws.errors, z, width, draws.scale)
        if kind == Censoring.EXACT:
            values -= np.log(draws.scale)
            if observations.log_time:
                values -= bound[:, None]
        if sign > 0:
            result[rows] = values
        else:
            result[rows] -= values
    return result
