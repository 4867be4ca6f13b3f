"""Whether the flat prior gives a proper posterior.

Theorems and corollaries are those of Rubio and Yu, "Flexible objective Bayesian
linear regression with applications in survival analysis". They carry over to the larger
model:

- A cure fraction multiplies an event's factor by less than 1.
- Scale effects γ multiply the integral by at most exp(c |γ|), which a normal prior on γ
  integrates.
- Coefficients with proper priors act as known offsets, so only the others need to be
  determined. But no value of them, nor of the groups' effects, may fit every event.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from skflexsurv._data.design import Design, spread_subset
from skflexsurv._data.messages import first_few
from skflexsurv._data.observations import Censoring, Observations, winsorise
from skflexsurv._data.ties import INTERVAL_ADVICE, collapsing_ties, tail_index
from skflexsurv._typing import BoolArray, FloatArray, IntArray
from skflexsurv.families._errors import ErrorModel
from skflexsurv.families._priors import PowerPrior
from skflexsurv.families._two_piece import TwoPieceModel

_TOUCHING = 1e-6  # a miss this small, in sds of the response, counts as a hit
_WEIGHT_ADVICE = (
    " Each sample_weight counts as that many rows; rescale relative weights to a mean "
    "of 1."
)


@dataclass(frozen=True, repr=False)
class Propriety:
    """Which prior a fit used, and why its posterior is proper.

    Attributes
    ----------
    prior : {"flat", "proper", "given"}
        The default prior that was used; ``"given"`` if ``priors`` left it nothing to
        do.
    theorem : str
        The result that makes the posterior proper.
    cause : str or None
        Why ``coef_prior="auto"`` did not use the flat prior.
    columns : tuple of str
        The columns involved in that cause.
    coef_sd : float or None
        The proper prior's sd for a standardised coefficient.
    """

    __module__ = "skflexsurv"

    prior: str
    theorem: str
    cause: str | None = None
    columns: tuple[str, ...] = ()
    coef_sd: float | None = None

    def __repr__(self) -> str:
        if self.prior != "proper":
            return f"<Propriety: {self.prior} prior; {self.theorem}>"
        because = f", because {self.cause}" if self.cause else ""
        return f"<Propriety: proper prior with coef_sd={self.coef_sd:.3g}{because}>"


class Obstacle(NamedTuple):
    """What stands in the way of a proof; ``cause`` completes "because ..."."""

    cause: str
    columns: tuple[str, ...] = ()
    advice: str = ""


def prove_propriety(
    X: FloatArray,
    observations: Observations,
    design: Design,
    model: ErrorModel,
    names: Sequence[str],
) -> Propriety | Obstacle:
    """Find the theorem that makes the flat prior's posterior proper, or the obstacle.

    ``design`` and ``model`` are those of the flat prior.
    """
    if obstacle := _prior_obstacle(model):
        return obstacle
    # With delayed entry a likelihood need not vanish as the location goes to -inf.
    usable = observations.informative & (observations.entry == -np.inf)
    exact = observations.censoring == Censoring.EXACT
    bounded = exact | (observations.censoring == Censoring.INTERVAL)
    delayed = (bounded & observations.informative & ~usable).any()
    exact, bounded = exact & usable, bounded & usable
    if not bounded.any():
        return Obstacle(
            "every event has delayed entry, and such rows cannot support a proof"
            if delayed
            else "no row has an exact response or an interval with two finite ends"
        )

    check = _Check(X, observations, design, model, names)
    aside = " without delayed entry" if delayed else ""
    if exact.any():
        obstacle = check.obstacle(exact, "events" + aside)
        if obstacle is None:
            censored = (observations.informative & ~exact).any()
            return Propriety("flat", _theorem(model, False, bool(censored)))
    if obstacle is None or (bounded != exact).any():
        # An exact row is an interval of no width, for which the proofs also hold.
        noun = "events and finite intervals" if exact.any() else "finite intervals"
        obstacle = check.obstacle(bounded, noun + aside)
    return obstacle or Propriety("flat", _theorem(model, True, True))


def _power(model: ErrorModel) -> float:
    """Return q; a proper prior on the scale asks no more of the data than q = 1."""
    return model.scale_prior.power if isinstance(model.scale_prior, PowerPrior) else 1.0


def _theorem(model: ErrorModel, intervals: bool, censored: bool) -> str:
    if not isinstance(model, TwoPieceModel):
        if intervals:
            return "the interval condition of Corollary 3 of Rubio and Yu"
        return "events of full column rank (Vallejos and Steel)"
    corollary = 1 + (_power(model) != 1) + 2 * intervals
    theorems = "Theorems 1 and 2" if censored and not intervals else "Theorem 1"
    return f"{theorems} and Corollary {corollary} of Rubio and Yu"


def _prior_obstacle(model: ErrorModel) -> Obstacle | None:
    """Check the conditions that do not involve the data."""
    power = _power(model)
    if not isinstance(model, TwoPieceModel) or power == 1:
        return None
    if not model.baseline.any_power:
        return Obstacle(
            f"no theorem covers scale_prior_power={power:g} with this family, only 1"
        )
    unbounded = model.parameterization == "inverse_scale" and model.skew is None
    if unbounded and min(model.skew_prior) <= (power - 1) / 2:
        return Obstacle(
            f"with the inverse-scale parameterisation and scale_prior_power={power:g}, "
            f"Theorem 1 (iii) needs both values of skew_prior above {(power - 1) / 2:g}"
        )
    return None


@dataclass(frozen=True)
class _Check:
    """The conditions on a set of rows whose responses lie between finite bounds."""

    X: FloatArray
    observations: Observations
    design: Design
    model: ErrorModel
    names: Sequence[str]

    @property
    def free(self) -> IntArray:
        """The columns with a flat prior on their coefficients."""
        return np.flatnonzero(self.design.whitened & ~self.design.aliased)

    def obstacle(self, selected: BoolArray, noun: str) -> Obstacle | None:
        rows, n_parameters = np.flatnonzero(selected), len(self.free) + 1
        count = self.observations.weight[rows].sum()
        needed = (
            0.0 if self.model.knows_scale else n_parameters + 1 - _power(self.model)
        )
        if count <= needed or len(rows) < n_parameters:
            counted = count if count <= needed else len(rows)
            return Obstacle(
                f"there are too few {noun} ({counted:g}) for the intercept and "
                f"{n_parameters - 1} independent columns",
                advice=_WEIGHT_ADVICE if count < len(rows) else "",
            )
        # Events that only just place the location say nothing of the scale, so an exact
        # fit is harmless if the scale has a prior of its own.
        can_collapse = self.model.fixed_scale is None and (
            count > n_parameters or not self.model.knows_scale
        )
        # What a subset proves still holds with more rows.
        subset = spread_subset(rows, self.design.rank + 1)
        obstacle = self._geometry(subset, noun, can_collapse)
        if obstacle and len(subset) < len(rows):
            obstacle = self._geometry(rows, noun, can_collapse)
        if not obstacle and can_collapse and self.X.shape[1] > len(self.design.mean):
            obstacle = self._within_groups(rows, noun)
        return obstacle or self._heavy_tails(selected, noun)

    def _decompose(self, rows: IntArray, *extra: FloatArray) -> Design:
        columns = np.column_stack([self.X[np.ix_(rows, self.free)], *extra])
        return Design.from_data(columns, np.ones(len(rows)), flat=True)

    def _geometry(
        self, rows: IntArray, noun: str, can_collapse: bool
    ) -> Obstacle | None:
        """Check for full column rank, and that no hyperplane meets every row."""
        lower, upper = self.observations.lower[rows], self.observations.upper[rows]
        middle, radius = (lower + upper) / 2, (upper - lower) / 2
        given = np.flatnonzero(self.design.used & ~self.design.whitened)
        joint = self._decompose(rows, self.X[np.ix_(rows, given)], middle)
        if joint.aliased[: len(self.free)].any():
            columns = self._undetermined(rows)
            return Obstacle(
                f"the {noun} do not determine the coefficients of "
                f"{first_few(columns)}, as when a category has no events",
                columns,
            )
        if not can_collapse:
            return None
        if not radius.any():
            fits = joint.aliased[-1]
        else:
            usual = winsorise(middle)
            fits = joint.aliased[-1] or _hyperplane_meets(
                self.design.whiten(self.X[rows]),
                (middle - usual.mean()) / usual.std(),
                radius / usual.std(),
            )
        if fits:
            return Obstacle(
                f"the model fits all the {noun} exactly, so nothing keeps its scale "
                "away from 0",
                advice="" if radius.any() else INTERVAL_ADVICE,
            )
        return None

    def _within_groups(self, rows: IntArray, noun: str) -> Obstacle | None:
        """Check that no hyperplane meets every row when each group may shift it."""
        lower, upper = self.observations.lower[rows], self.observations.upper[rows]
        middle, radius = (lower + upper) / 2, (upper - lower) / 2
        table = pd.DataFrame(
            np.column_stack([middle, self.design.whiten(self.X[rows])])
        )
        within = (table - table.groupby(self.X[rows, -1]).transform("mean")).to_numpy()
        residual = (
            within[:, 0]
            - within[:, 1:] @ np.linalg.lstsq(within[:, 1:], within[:, 0])[0]
        )
        if _misses(residual, radius + _TOUCHING * winsorise(middle).std()):
            return None
        return Obstacle(
            f"the groups' effects can fit all the {noun} exactly, as when no group has "
            "two, so nothing keeps the scale away from 0"
        )

    def _undetermined(self, rows: IntArray) -> tuple[str, ...]:
        """Name the columns whose coefficients these rows leave free."""
        own = self._decompose(rows)
        assert own.span is not None
        # Constant columns are the clearest culprits, aliased ones included.
        varies = self.design.whitened & ~self.design.constant
        blamed = (np.ptp(self.X[rows, : len(varies)], axis=0) == 0) & varies
        if blamed.sum() < own.aliased.sum():
            blamed[self.free] |= (own.span**2).sum(axis=1) < 1 - 1e-8
        return tuple(compress(self.names, blamed))

    def _heavy_tails(self, selected: BoolArray, noun: str) -> Obstacle | None:
        """Check what can go wrong only where the density falls as a power."""
        df = tail_index(self.model)
        if df == np.inf:
            return None
        weight = self.observations.weight[selected]

        # Along any direction, the rows it moves must weigh more than 1 / (df + 1).
        if weight.min() * (df + 1) <= 1:
            X = self.X[np.ix_(selected, self.free)]
            leverage = Design.from_data(X, weight, flat=True).leverage(X)
            if 1 + leverage.max() >= (df + 1) * weight.sum():
                return Obstacle(
                    f"some {noun} that alone determine a coefficient have too little "
                    "sample_weight for tails this heavy"
                )

        ties = collapsing_ties(self.X, self.observations, selected, self.design, df)
        if ties:
            return Obstacle(
                f"{ties.description}, on which heavy tails let the scale collapse",
                advice=INTERVAL_ADVICE,
            )
        return None


def _misses(residual: FloatArray, radius: FloatArray) -> bool:
    """Whether least-squares residuals prove that no fit meets all rows (Farkas)."""
    return bool(residual @ residual > np.abs(residual) @ radius)


def _hyperplane_meets(X: FloatArray, middle: FloatArray, radius: FloatArray) -> bool:
    """Whether some hyperplane passes through every interval: programme (8)."""
    X = np.column_stack([np.ones(len(X)), X])
    residual = middle - X @ np.linalg.lstsq(X, middle)[0]
    if _misses(residual, radius + _TOUCHING):
        return False

    # Minimise the largest miss over a working set, adding the rows missed worst.
    batch = max(100, 4 * X.shape[1])
    working = np.full(len(X), False)
    while True:
        miss = np.where(working, -np.inf, np.abs(residual) - radius)
        if miss.max() <= _TOUCHING:
            return True
        working[np.argsort(-miss)[:batch]] = True
        slack = np.full((working.sum(), 1), -1)
        solution = linprog(
            np.append(np.zeros(X.shape[1]), 1),
            A_ub=np.block([[X[working], slack], [-X[working], slack]]),
            b_ub=np.append((middle + radius)[working], (radius - middle)[working]),
            bounds=[(None, None)] * X.shape[1] + [(-1, None)],
        )
        if not solution.success:
            return True  # nothing has been shown
        if solution.fun > _TOUCHING:
            return False
        residual = middle - X @ solution.x[:-1]
