"""Regression with rate mixtures of Weibull distributions."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from skflexsurv._estimators.assessed import OutlierMixin
from skflexsurv._estimators.base import (
    AFT_CONSTRAINTS,
    PAIR,
    POSITIVE,
    BaseModel,
    Seed,
    positive_pair,
)
from skflexsurv._estimators.docstrings import public_estimator
from skflexsurv._estimators.predictive import AFTPredictionMixin
from skflexsurv._model.optimum import maximise
from skflexsurv._model.problem import Fit
from skflexsurv.exceptions import PriorWarning
from skflexsurv.families import Mixing, get_mixing
from skflexsurv.families._priors import CV_PRIORS, DIFFUSE_SHAPE, InverseGammaPrior
from skflexsurv.families._rate_mixture import RateMixtureModel

# A fit is checked if theta's excess over its bound is below this share of the bound.
_NEAR_BOUND = 0.4
_CONFLICT = 5.0  # in log likelihood: a chi-squared of 10, on one degree of freedom


@public_estimator
class RMWAFTRegressor(AFTPredictionMixin, OutlierMixin, BaseModel):
    """Accelerated failure time model with a rate mixture of Weibull distributions.

    Given its own unobserved frailty, a row has the survival function
    ``exp(-frailty * (time * exp(-intercept - X @ coef)) ** shape)`` [1]_. The frailty
    is integrated out. A positive coefficient means longer life.

    Parameters
    ----------
    mixing : str or skflexsurv.families.Mixing, default="gamma"
        The frailty's distribution: ``"none"`` (the Weibull model), ``"exponential"``
        (the log-logistic model), ``"gamma"``, ``"inverse_gamma"``,
        ``"inverse_gaussian"``, ``"lognormal"``, or an object.
    shape : "estimate" or float, default="estimate"
        A number fixes the Weibull shape; 1 gives a rate mixture of exponentials.
    shape_prior : "auto" or (float, float), default="auto"
        The shape and rate of the gamma prior on the Weibull shape. ``"auto"`` is
        (0.01, 0.01) with the flat prior, with a lower rate for times that barely vary.
        The proper prior has its own.
    cv_prior : {"pareto", "truncated_exponential"}, default="pareto"
        The prior on the time's coefficient of variation (cv), above that of the plain
        Weibull. It induces the prior on the mixing parameter ``theta``.
    cv_prior_mean : float, default=1.5
        Above 1; larger values expect more heterogeneity. It is the cv's prior mean
        when the shape is 1 and the mixing does not bound the cv.
    $feature_parameters
    $cure
    $structure_parameters
    $response
    $common_parameters

    Attributes
    ----------
    shape_ : float
        The posterior median, or the fixed value.
    theta_ : float
        The posterior median, for the mixings that have a parameter.
    $aft_attributes
    $common_attributes

    See Also
    --------
    BayesianTwoPieceAFT : Skewed, possibly heavy-tailed errors on log time.

    References
    ----------
    .. [1] C. A. Vallejos and M. F. J. Steel, "Incorporating unobserved heterogeneity
       in Weibull survival models: a Bayesian approach".

    Examples
    --------
    >>> from sksurv.datasets import load_veterans_lung_cancer
    >>> from skflexsurv import RMWAFTRegressor
    >>> X, y = load_veterans_lung_cancer()
    >>> X = X[["Age_in_years", "Karnofsky_score"]]
    >>> model = RMWAFTRegressor(random_state=0).fit(X, y)
    >>> round(model.score(X, y), 1)
    0.7
    >>> model.predict_residual_life(X[:3], elapsed=90).shape
    (3,)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseModel._parameter_constraints,
        "mixing": [str, Mixing],
        "shape": [StrOptions({"estimate"}), POSITIVE],
        "shape_prior": PAIR,
        "cv_prior": [StrOptions(set(CV_PRIORS))],
        "cv_prior_mean": [Interval(Real, 1, None, closed="neither")],
        **AFT_CONSTRAINTS,
    }

    def __init__(
        self,
        *,
        mixing: str | Mixing = "gamma",
        shape: str | float = "estimate",
        shape_prior: str | tuple[float, float] = "auto",
        cv_prior: str = "pareto",
        cv_prior_mean: float = 1.5,
        location_features: Any = "all",
        scale_features: Any = None,
        cure: Any = False,
        group_feature: str | int | None = None,
        priors: Mapping[str, Any] | None = None,
        response: str = "auto",
        coef_prior: str | float = "auto",
        weight_type: str = "auto",
        n_draws: int = 4000,
        sampler: str = "auto",
        store_data: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: str | bool = "auto",
    ) -> None:
        self.mixing = mixing
        self.shape = shape
        self.shape_prior = shape_prior
        self.cv_prior = cv_prior
        self.cv_prior_mean = cv_prior_mean
        self.location_features = location_features
        self.scale_features = scale_features
        self.cure = cure
        self.group_feature = group_feature
        self.priors = priors
        self.response = response
        self.coef_prior = coef_prior
        self.weight_type = weight_type
        self.n_draws = n_draws
        self.sampler = sampler
        self.store_data = store_data
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _error_model(self, proper_scale: InverseGammaPrior | None) -> RateMixtureModel:
        if isinstance(self.shape_prior, str):
            prior = proper_scale or InverseGammaPrior(DIFFUSE_SHAPE, 0.01)
        else:
            prior = InverseGammaPrior(*positive_pair("shape_prior", self.shape_prior))
        return RateMixtureModel(
            get_mixing(self.mixing),
            None if isinstance(self.shape, str) else float(self.shape),
            prior,
            self.cv_prior,
            float(self.cv_prior_mean),
        )

    def _check_fit(self, fit: Fit) -> None:
        """Warn if the data want a heavier tail than the bound on theta allows."""
        model, draws = cast(RateMixtureModel, fit.problem.model), fit.draws
        if "theta" in model.priors or not model.mixing.has_theta:
            return
        bound = model.mixing.min_theta(draws.scale)
        if np.median(draws.shapes[0] - (1 + _NEAR_BOUND) * bound) > 0:
            return
        lifted = replace(
            fit.problem, model=replace(model.without_bounds(), priors=model.priors)
        )
        gain = (
            maximise(replace(fit, problem=lifted), "map")[1] - maximise(fit, "map")[1]
        )
        if gain > _CONFLICT:
            warnings.warn(
                "The data have a heavier tail than the prior allows: it bounds theta "
                f"to keep the variance of the times finite, at a cost of {gain:.0f} in "
                "log likelihood. Long-term survival is likely to be too low. Try "
                "cure=True if the curve levels off; "
                "priors={'theta': scipy.stats.lognorm(2)}, which lifts the bound; "
                "mixing='lognormal'; or BayesianTwoPieceAFT.",
                PriorWarning,
                stacklevel=3,
            )
