"""Events that one hyperplane fits exactly, on which heavy tails let the scale collapse.

Fernández and Steel (1999): as the scale goes to 0 on a hyperplane, each event on it
beyond their rank gives a factor ``1 / scale``, and each row off it ``scale ** df``.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skflexsurv._data.design import Design, spread_subset
from skflexsurv._data.messages import first_few
from skflexsurv._data.observations import Censoring, Observations, winsorise
from skflexsurv._typing import BoolArray, FloatArray
from skflexsurv.families._errors import ErrorModel
from skflexsurv.families._priors import InverseGammaPrior
from skflexsurv.families._two_piece import TwoPieceModel

_SEARCH_STEPS = 8
_ON_PLANE = 1e-9  # of the responses' range

INTERVAL_ADVICE = (
    " If the values are rounded, give the intervals they stand for, as in "
    "skflexsurv.make_target(lower=time - 0.5, upper=np.where(event, time + 0.5, "
    "np.inf))."
)


class Ties(NamedTuple):
    """Events on one hyperplane."""

    description: str
    excess: float  # the likelihood, integrated over the location, is scale ** -excess
    gap: float  # the other rows' median distance from the hyperplane


def tail_index(model: ErrorModel) -> float:
    """Return the smallest df that the errors allow; infinite for light tails."""
    return model.baseline.tail_index if isinstance(model, TwoPieceModel) else np.inf


def _candidates(
    X: FloatArray,
    observations: Observations,
    exact: BoolArray,
    design: Design,
    df: float,
    tolerance: float,
) -> Iterator[FloatArray | float]:
    """Yield the largest tie in the response, then a least-trimmed-squares fit.

    The fullest hyperplane is combinatorial to find, so this is a search, not a proof.
    """
    rows = np.flatnonzero(exact)
    values, group = np.unique(observations.lower[rows], return_inverse=True)
    mode = values[np.bincount(group, observations.weight[rows]).argmax()]
    yield mode

    n_parameters = design.rank + 1
    rows = spread_subset(rows, n_parameters)
    Z = np.column_stack([np.ones(len(rows)), design.whiten(X[rows])])
    y, weight = observations.lower[rows] - mode, observations.weight[rows]
    enough = (df * weight.sum() + n_parameters) / (df + 1)
    nearest = np.arange(len(rows))
    for _ in range(_SEARCH_STEPS):
        root = np.sqrt(weight[nearest])
        b = np.linalg.lstsq(Z[nearest] * root[:, None], y[nearest] * root)[0]
        distance = np.abs(y - Z @ b)
        order = np.argsort(distance)
        nearest = order[: np.searchsorted(weight[order].cumsum(), enough) + 1]
        if distance[nearest[-1]] <= tolerance:
            break
    coef = design.basis @ b[1:]
    yield X[:, : len(coef)] @ coef + (mode + b[0] - design.mean @ coef)


def collapsing_ties(
    X: FloatArray,
    observations: Observations,
    among: BoolArray,
    design: Design,
    df: float,
) -> Ties | None:
    """Look ``among`` some rows for ties that outweigh the others."""
    exact = among & (observations.censoring == Censoring.EXACT)
    if not exact.any():
        return None
    lower, upper, weight = observations.lower, observations.upper, observations.weight
    tolerance = _ON_PLANE * np.ptp(winsorise(lower[exact]))
    n_parameters = design.rank + 1
    found = []
    for plane in _candidates(X, observations, exact, design, df, tolerance):
        distance = np.maximum(lower - plane, plane - upper)
        missed = among & (distance > tolerance)
        hit = exact & ~missed
        count = weight[hit].sum()
        # Ties of a lower rank leave the hyperplane free to meet that many more rows.
        margin = count - df * (weight[missed].sum() - n_parameters)
        if count <= 1 or margin < df + 1:
            continue
        on_plane = X[np.ix_(hit, np.flatnonzero(design.used))]
        rank = Design.from_data(on_plane, np.ones(len(on_plane)), flat=False).rank + 1
        excess = margin - (df + 1) * rank
        if count <= rank or excess < 0:
            continue
        values = np.unique(lower[hit])
        values = np.exp(values) if observations.log_time else values
        description = (
            f"{count:g} of the {weight[exact].sum():g} events are ties that the model "
            f"fits exactly (at {first_few(values)})"
        )
        gap = np.median(distance[missed]) if missed.any() else 0.0
        found.append(Ties(description, excess, float(gap)))
    return max(found, key=lambda ties: ties.excess, default=None)


def refuse_collapse(
    X: FloatArray,
    observations: Observations,
    design: Design,
    model: ErrorModel,
    prior: InverseGammaPrior,
) -> None:
    """Raise if, even under the proper prior, the scale would describe only the ties."""
    if (df := tail_index(model)) == np.inf:
        return
    ties = collapsing_ties(X, observations, observations.informative, design, df)
    if ties and prior.rate / (prior.shape + ties.excess) < ties.gap / 20:
        raise ValueError(
            f"{ties.description}, and with tails this heavy the scale collapses onto "
            f"them.{INTERVAL_ADVICE} Otherwise use a family with lighter tails."
        )
