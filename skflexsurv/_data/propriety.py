"""Whether the flat prior gives a proper posterior.

Theorems and corollaries are those of Rubio and Yu, "Flexible objective Bayesian
linear regression with applications in survival analysis".
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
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
    prior : {"flat", "proper"}
        The prior that was used.
    theorem : str
        The result that makes the posterior proper.
    cause : str or None
        Why ``coef_prior="auto"`` could not use the flat prior.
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
        if self.prior == "flat":
            return f"<Propriety: flat prior; {self.theorem}>"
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
    prior = getattr(model, "scale_prior", None)
    return prior.power if isinstance(prior, PowerPrior) else 1.0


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
    def n_parameters(self) -> int:
        return self.design.basis.shape[1] + 1

    def obstacle(self, selected: BoolArray, noun: str) -> Obstacle | None:
        rows = np.flatnonzero(selected)
        count = self.observations.weight[rows].sum()
        needed = 0.0
        if self.model.fixed_scale is None:
            needed = self.n_parameters + 1 - _power(self.model)
        if count <= needed or len(rows) < self.n_parameters:
            counted = count if count <= needed else len(rows)
            return Obstacle(
                f"there are too few {noun} ({counted:g}) for the intercept and "
                f"{self.n_parameters - 1} independent columns",
                advice=_WEIGHT_ADVICE if count < len(rows) else "",
            )
        # What a subset proves still holds with more rows.
        subset = spread_subset(rows, self.n_parameters)
        obstacle = self._geometry(subset, noun)
        if obstacle and len(subset) < len(rows):
            obstacle = self._geometry(rows, noun)
        return obstacle or self._heavy_tails(selected, noun)

    def _decompose(self, rows: IntArray, *extra: FloatArray) -> Design:
        columns = self.X[rows]
        if self.design.aliased.any():
            columns = columns[:, ~self.design.aliased]
        columns = np.column_stack([columns, *extra])
        return Design.from_data(columns, np.ones(len(rows)), flat=True)

    def _geometry(self, rows: IntArray, noun: str) -> Obstacle | None:
        """Check for full column rank, and that no hyperplane meets every row."""
        lower, upper = self.observations.lower[rows], self.observations.upper[rows]
        middle, radius = (lower + upper) / 2, (upper - lower) / 2
        joint = self._decompose(rows, middle)
        if joint.aliased[:-1].any():
            columns = self._undetermined(rows)
            return Obstacle(
                f"the {noun} do not determine the coefficients of "
                f"{first_few(columns)}, as when a category has no events",
                columns,
            )
        if self.model.fixed_scale is not None:
            return None
        if not radius.any():
            fits = joint.aliased[-1]
        else:
            usual = winsorise(middle)
            fits = joint.aliased[-1] or _hyperplane_meets(
                (self.X[rows] - self.design.mean) @ self.design.basis,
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

    def _undetermined(self, rows: IntArray) -> tuple[str, ...]:
        """Name the columns whose coefficients these rows leave free."""
        own = self._decompose(rows)
        assert own.span is not None
        # Constant columns are the clearest culprits, aliased ones included.
        blamed = (np.ptp(self.X[rows], axis=0) == 0) & ~self.design.constant
        if blamed.sum() < own.aliased.sum():
            blamed[~self.design.aliased] |= (own.span**2).sum(axis=1) < 1 - 1e-8
        return tuple(compress(self.names, blamed))

    def _heavy_tails(self, selected: BoolArray, noun: str) -> Obstacle | None:
        """Check what can go wrong only where the density falls as a power."""
        df = tail_index(self.model)
        if df == np.inf:
            return None
        weight = self.observations.weight[selected]

        # Along any direction, the rows it moves must weigh more than 1 / (df + 1).
        if weight.min() * (df + 1) <= 1:
            X = self.X[selected]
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


def _hyperplane_meets(X: FloatArray, middle: FloatArray, radius: FloatArray) -> bool:
    """Whether some hyperplane passes through every interval: programme (8)."""
    X = np.column_stack([np.ones(len(X)), X])
    residual = middle - X @ np.linalg.lstsq(X, middle)[0]
    if residual @ residual > np.abs(residual) @ (radius + _TOUCHING):
        return False  # the residuals are a certificate of infeasibility (Farkas)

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
