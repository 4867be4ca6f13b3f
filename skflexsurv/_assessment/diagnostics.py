"""How a posterior was sampled, for its user."""

from functools import cached_property

import numpy as np

from skflexsurv._model.problem import Fit
from skflexsurv._sampling.diagnostics import effective_size
from skflexsurv._typing import FloatArray


class Diagnostics:
    """How the posterior was sampled: a fitted model's ``diagnostics_``.

    Attributes
    ----------
    route : tuple of (str, str)
        The methods tried, in order, each with why it was left. The last one gave the
        draws, and its reason is empty. Models stored by 0.1.0 have no route.
    n_evaluations : int
        The points at which the likelihood, or a subsample of it, was evaluated.
    pareto_k : float
        The tail shape of the final importance weights; NaN after chains. Above 0.7
        they are unreliable, and `fit` warns.
    min_ess : float
        The least bulk effective sample size of any parameter.
    """

    def __init__(self, fit: Fit, posterior: dict[str, FloatArray]) -> None:
        self.route, self.n_evaluations, self.pareto_k = fit.diagnostics
        self._posterior = posterior

    @cached_property
    def min_ess(self) -> float:
        """The least bulk effective sample size of any parameter."""
        chains = np.moveaxis(np.dstack(list(self._posterior.values())), -1, 0)
        return float(np.nanmin(effective_size(chains, "bulk")))

    def __repr__(self) -> str:
        route = " > ".join(method for method, _ in self.route)
        return (
            f"Diagnostics(route={route!r}, n_evaluations={self.n_evaluations}, "
            f"pareto_k={self.pareto_k:.2f}, min_ess={self.min_ess:.0f})"
        )
