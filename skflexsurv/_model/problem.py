"""What is to be sampled, and the result of sampling it."""

from dataclasses import dataclass

from skflexsurv._data.design import Design
from skflexsurv._data.observations import Observations
from skflexsurv._model.draws import Draws
from skflexsurv._typing import FloatArray
from skflexsurv.families._errors import ErrorModel


@dataclass(frozen=True)
class NormalPrior:
    """The proper prior on the location, in the units of the modelled response.

    The intercept meant here is the location at the columns' means, and ``coef_sd``
    is for the coefficient of a standardised column.
    """

    intercept_mean: float
    intercept_sd: float
    coef_sd: float


@dataclass(frozen=True)
class Problem:
    """Data, model and prior. Rows are the user's, uninformative ones included."""

    X: FloatArray
    observations: Observations
    design: Design
    model: ErrorModel
    location_prior: NormalPrior | None  # None: density 1 on the raw coefficients


@dataclass(frozen=True)
class Fit:
    """A sampled posterior.

    ``draws`` are in the user's units, with a row of ``coef`` for every column of X,
    and hold ``n_chains`` chains end to end. The marginal likelihood is on the time
    scale.
    """

    problem: Problem
    draws: Draws
    n_chains: int
    sampler: str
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
