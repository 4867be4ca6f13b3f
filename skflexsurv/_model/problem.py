"""What is to be sampled, and the result of sampling it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from skflexsurv._data.design import Design
from skflexsurv._data.observations import Observations
from skflexsurv._model.draws import Draws
from skflexsurv._typing import FloatArray, IntArray
from skflexsurv.families._errors import ErrorModel
from skflexsurv.families._user_prior import UserPrior


@dataclass(frozen=True)
class NormalPrior:
    """The proper prior on the location, in the units of the modelled response.

    The intercept meant here is the location at the columns' means, and ``coef_sd``
    is for the coefficient of a standardised column.
    """

    intercept_mean: float
    intercept_sd: float
    coef_sd: float


class Ancillary(NamedTuple):
    """A linear predictor besides the location: of the log scale, or of cure."""

    design: Design
    coef_sd: float  # of the default prior, for a standardised column


@dataclass(frozen=True)
class Problem:
    """Data, model and prior.

    Attributes
    ----------
    X, observations
        The user's rows, uninformative ones included. A stored model may have none.
    design : Design
        Of the location.
    model : ErrorModel
        With the priors on the scale and the shapes.
    location_prior : NormalPrior or None
        The default; None is density 1 on the intercept and the coefficients.
    ancillary : dict of Ancillary
        ``"scale"`` and ``"cure"``, if the model has them.
    n_groups : int
        0 without groups. Otherwise the last column of ``X`` holds their codes.
    priors : dict of UserPrior
        On ``"intercept"`` and ``"cure_intercept"``, in place of the defaults, and on
        ``"group_sd"``.
    coef_priors : dict
        For ``"coef"``, ``"scale_coef"`` and ``"cure_coef"``, priors by column of ``X``.
    """

    X: FloatArray
    observations: Observations
    design: Design
    model: ErrorModel
    location_prior: NormalPrior | None
    ancillary: Mapping[str, Ancillary] = field(default_factory=dict)
    n_groups: int = 0
    priors: Mapping[str, UserPrior] = field(default_factory=dict)
    coef_priors: Mapping[str, Mapping[int, UserPrior]] = field(default_factory=dict)

    @property
    def groups(self) -> IntArray:
        """The code of each row's group, if there are groups."""
        return self.X[:, -1].astype(int)

    @property
    def designs(self) -> list[Design]:
        """Those of the location and of the other predictors."""
        return [self.design, *(each.design for each in self.ancillary.values())]

    @property
    def centre(self) -> FloatArray:
        """The mean of each column that some predictor uses; 0 for the others."""
        designs = self.designs
        return np.select([own.used for own in designs], [own.mean for own in designs])

    @property
    def n_parameters(self) -> int:
        """The number that the likelihood depends on, with group effects integrated."""
        scalars = (
            self.model.fixed_scale is None,
            "cure" in self.ancillary,
            self.n_groups,
        )
        n_scalars = 1 + len(self.model.shape_names) + sum(map(bool, scalars))
        return n_scalars + sum(design.rank for design in self.designs)


@dataclass(frozen=True)
class Fit:
    """A sampled posterior.

    ``draws`` are in the user's units, with a row of ``coef`` for every column of X,
    and hold ``n_chains`` chains end to end. The marginal likelihood is on the time
    scale. ``diagnostics`` holds the route, the number of evaluations and the Pareto k.
    """

    problem: Problem
    draws: Draws
    n_chains: int
    diagnostics: tuple[tuple[tuple[str, str], ...], int, float]
    log_marginal_likelihood: float
    log_marginal_likelihood_error: float

    @property
    def posterior(self) -> dict[str, FloatArray]:
        """The reported parameters, shaped (chain, draw) or (chain, draw, column)."""
        chains = self.n_chains, len(self.draws) // self.n_chains
        return {
            name: values.T.reshape(*chains, *values.shape[:-1])
            for name, values in self.draws.report().items()
        }
