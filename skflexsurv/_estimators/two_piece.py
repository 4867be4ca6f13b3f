"""Regression with two-piece errors, on log time or on a real response."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar, Self

from sklearn.utils._param_validation import Interval, StrOptions

from skflexsurv._estimators.assessed import AssessmentMixin
from skflexsurv._estimators.base import (
    AFT_CONSTRAINTS,
    PAIR,
    BaseModel,
    Seed,
    positive_pair,
)
from skflexsurv._estimators.default_priors import SKEW_PRIOR
from skflexsurv._estimators.docstrings import public_estimator
from skflexsurv._estimators.predictive import AFTPredictionMixin, LinearPredictionMixin
from skflexsurv.families import Baseline, get_baseline
from skflexsurv.families._priors import InverseGammaPrior, PowerPrior
from skflexsurv.families._two_piece import TwoPieceModel

_JEFFREYS = (0.5, 0.5)
_WEIBULLS = {"weibull": 'mixing="none"', "exponential": 'mixing="none", shape=1'}


class _TwoPiece(AssessmentMixin, BaseModel):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseModel._parameter_constraints,
        "family": [str, Baseline],
        "skew": [StrOptions({"estimate"}), Interval(Real, -1, 1, closed="neither")],
        "skew_prior": PAIR,
        "scale_prior_power": [Interval(Real, 0, None, closed="left")],
        "skew_parameterization": [StrOptions({"epsilon", "inverse_scale"})],
    }

    family: str | Baseline
    skew: str | float
    skew_prior: str | tuple[float, float]
    scale_prior_power: float
    skew_parameterization: str

    def set_params(self, **params: Any) -> Self:
        """Set parameters, the family's own included, as in ``family__df=4``.

        Returns
        -------
        self : object
        """
        nested = [name for name in params if name.startswith("family__")]
        if nested:  # a family is immutable, so it is replaced
            family = get_baseline(params.get("family", self.family))
            own = {name.removeprefix("family__"): params.pop(name) for name in nested}
            if unknown := sorted(own.keys() - vars(family).keys()):
                raise ValueError(f"family={family!r} has no parameter {unknown[0]!r}.")
            params["family"] = type(family)(**{**vars(family), **own})
        return super().set_params(**params)

    def _error_model(self, proper_scale: InverseGammaPrior | None) -> TwoPieceModel:
        if isinstance(self.skew_prior, str):
            skew_prior = SKEW_PRIOR if proper_scale else _JEFFREYS
        else:
            skew_prior = positive_pair("skew_prior", self.skew_prior)
        if isinstance(self.family, str) and self.family.lower() in _WEIBULLS:
            raise ValueError(
                f"family={self.family!r} is no two-piece family. Use "
                f"RMWAFTRegressor({_WEIBULLS[self.family.lower()]})."
            )
        return TwoPieceModel(
            get_baseline(self.family),
            None if isinstance(self.skew, str) else float(self.skew),
            skew_prior,
            proper_scale or PowerPrior(float(self.scale_prior_power)),
            self.skew_parameterization,
        )


@public_estimator
class BayesianTwoPieceAFT(AFTPredictionMixin, _TwoPiece):
    """Accelerated failure time model with skewed, possibly heavy-tailed errors.

    ``log(time) = intercept + X @ coef + scale * error``, where the error is a
    symmetric baseline stretched differently on each side of its mode [1]_. A positive
    coefficient means longer life.

    Parameters
    ----------
    $two_piece_parameters
    $feature_parameters
    $cure
    $structure_parameters
    $response
    $common_parameters

    Attributes
    ----------
    $two_piece_attributes
    $aft_attributes
    $common_attributes

    See Also
    --------
    RMWAFTRegressor : Weibull times with unobserved heterogeneity.
    BayesianTwoPieceRegressor : The same errors on a real-valued response.

    References
    ----------
    .. [1] F. J. Rubio and K. Yu, "Flexible objective Bayesian linear regression with
       applications in survival analysis".

    Examples
    --------
    >>> from sksurv.datasets import load_veterans_lung_cancer
    >>> from skflexsurv import BayesianTwoPieceAFT
    >>> X, y = load_veterans_lung_cancer()
    >>> X = X[["Age_in_years", "Karnofsky_score"]]
    >>> model = BayesianTwoPieceAFT(random_state=0).fit(X, y)
    >>> model.coef_.round(2)[1].item()
    0.04
    >>> model.predict_survival_function(X[:3])([30, 90, 365]).shape
    (3, 3)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_TwoPiece._parameter_constraints,
        **AFT_CONSTRAINTS,
    }

    def __init__(
        self,
        *,
        family: str | Baseline = "logistic",
        skew: str | float = "estimate",
        skew_prior: str | tuple[float, float] = "auto",
        scale_prior_power: float = 1.0,
        skew_parameterization: str = "epsilon",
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
        self.family = family
        self.skew = skew
        self.skew_prior = skew_prior
        self.scale_prior_power = scale_prior_power
        self.skew_parameterization = skew_parameterization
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


@public_estimator
class BayesianTwoPieceRegressor(LinearPredictionMixin, _TwoPiece):
    """Linear regression with skewed, possibly heavy-tailed errors.

    ``y = intercept + X @ coef + scale * error``, for a real-valued and possibly
    censored ``y`` [1]_. With ``family="laplace"`` and ``skew=2 * q - 1`` this is
    Bayesian quantile regression: ``intercept_ + X @ coef_`` estimates quantile ``q``.

    Parameters
    ----------
    $two_piece_parameters
    $feature_parameters
    $structure_parameters
    $common_parameters

    Attributes
    ----------
    $two_piece_attributes
    $common_attributes

    See Also
    --------
    BayesianTwoPieceAFT : The same errors on log survival time.

    References
    ----------
    .. [1] F. J. Rubio and K. Yu, "Flexible objective Bayesian linear regression with
       applications in survival analysis".

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skflexsurv import BayesianTwoPieceRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = BayesianTwoPieceRegressor(random_state=0).fit(X, y)
    >>> round(model.score(X, y), 1)
    0.5
    >>> model.predict_quantile(X[:3], [0.05, 0.95]).shape
    (3, 2)
    """

    _log_time = False

    def __init__(
        self,
        *,
        family: str | Baseline = "logistic",
        skew: str | float = "estimate",
        skew_prior: str | tuple[float, float] = "auto",
        scale_prior_power: float = 1.0,
        skew_parameterization: str = "epsilon",
        location_features: Any = "all",
        scale_features: Any = None,
        group_feature: str | int | None = None,
        priors: Mapping[str, Any] | None = None,
        coef_prior: str | float = "auto",
        weight_type: str = "auto",
        n_draws: int = 4000,
        sampler: str = "auto",
        store_data: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: str | bool = "auto",
    ) -> None:
        self.family = family
        self.skew = skew
        self.skew_prior = skew_prior
        self.scale_prior_power = scale_prior_power
        self.skew_parameterization = skew_parameterization
        self.location_features = location_features
        self.scale_features = scale_features
        self.group_feature = group_feature
        self.priors = priors
        self.coef_prior = coef_prior
        self.weight_type = weight_type
        self.n_draws = n_draws
        self.sampler = sampler
        self.store_data = store_data
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
