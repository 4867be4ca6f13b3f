"""Mixtures of models: fitted together by `StackedAFT`, or given to `pool`."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import _safe_indexing
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from skflexsurv._data.targets import as_records, is_survival_target, read_bounds
from skflexsurv._ensembles.base import BaseEnsemble, check_member, fit_member
from skflexsurv._ensembles.candidates import WEIGHT_PRIOR, candidates
from skflexsurv._ensembles.summary import pooled_summary
from skflexsurv._ensembles.weights import METHODS, Refit, weigh
from skflexsurv._estimators.unwrap import final_estimator, transform_to_final
from skflexsurv._prediction import SurvivalCurves, mix_curves
from skflexsurv._typing import FloatArray

_FOLDS = 5


def _by_name(models: Any, parameter: str) -> dict[Any, Any]:
    """Read a dict, a list of (name, model) pairs, or a list to number from 0."""
    if not isinstance(models, Mapping | list | tuple) or not models:
        raise ValueError(
            f"{parameter} must be a dict or a list of one or more models; got "
            f"{models!r}."
        )
    if isinstance(models, Mapping):
        return dict(models)
    named = all(isinstance(item, tuple) for item in models)
    found = dict(models if named else enumerate(models))
    if len(found) < len(models):
        raise ValueError(f"{parameter} gives two models the same name.")
    return found


def _try_to_fit(
    model: Any, seed: Any, X: Any, y: ArrayLike, weight: ArrayLike | None
) -> Any:
    """Return a fitted clone, or the error; ``seed`` stands in for any that it lacks."""
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    model = clone(model).set_params(**dict.fromkeys(unseeded, seed))
    try:
        return fit_member(model, X, y, weight)
    except (ValueError, ArithmeticError, RuntimeError) as error:
        return error


def _cross_validate(
    model: Any, seed: Any, X: Any, y: ArrayLike, weight: ArrayLike | None
) -> FloatArray:
    """Return the informative rows' held-out log densities; -inf where a fit fails."""
    outcomes, y = read_bounds(y, weight), as_records(y)
    X = X.tocsr() if sparse.issparse(X) else X
    # Dealing the rows out in order gives each fold its share of events and late times.
    order = np.lexsort([outcomes.lower, outcomes.censoring, outcomes.informative])
    fold, result = np.argsort(order) % _FOLDS, np.full(len(y), -np.inf)
    for k in range(_FOLDS):
        train, test = np.flatnonzero(fold != k), np.flatnonzero(fold == k)
        own = None if weight is None else outcomes.weight[train]
        fit = _try_to_fit(model, seed, _safe_indexing(X, train), y[train], own)
        if not isinstance(fit, Exception):
            estimator, rows = transform_to_final(fit, _safe_indexing(X, test))
            result[test] = estimator.log_predictive(rows, y[test])
    return result[outcomes.informative]


class StackedAFT(BaseEnsemble):
    """Fit several survival models, and mix their predictions.

    The weights maximise the mixture's leave-one-out log score, which needs no refits.
    Where its estimate is unreliable, five-fold cross-validation takes its place.

    Parameters
    ----------
    estimators : "auto", dict or list, default="auto"
        Survival estimators, or pipelines that end in one. "auto" chooses a few that
        suit the data; see :doc:`/ensembles`. One that cannot be fitted is left out,
        with a ``FitFailedWarning``.
    weights : {"stacking", "evidence", "equal"} or array-like, default="stacking"
        As for `pool`.
    response : {"auto", "time", "risk"}, default="auto"
        What `predict` returns. "auto" is a risk after a survival target, and the median
        time after plain numbers.
    n_draws : int, default=1000
    n_jobs : int, default=None
        These two are passed to each automatic candidate.
    random_state : int, Generator, RandomState or None, default=None
        Seeds every candidate that has no seed of its own.

    Attributes
    ----------
    weights_ : Series
        Each model's weight, by name.
    estimators_ : dict
        The fitted models, by name.
    unique_times_ : ndarray
        The distinct training times.

    Examples
    --------
    >>> from sksurv.datasets import load_veterans_lung_cancer
    >>> from skflexsurv import StackedAFT
    >>> X, y = load_veterans_lung_cancer()
    >>> model = StackedAFT(random_state=0).fit(X, y)
    >>> print(model.weights_.sum().round(6))
    1.0
    >>> model.predict_survival_function(X[:3])([30, 90]).shape
    (3, 2)
    """

    __module__ = "skflexsurv"

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimators": [StrOptions({"auto"}), Mapping, list, tuple],
        "weights": [StrOptions(set(METHODS)), Mapping, "array-like"],
        "response": [StrOptions({"auto", "time", "risk"})],
        "n_draws": [Interval(Integral, 10, None, closed="left")],
        "n_jobs": [Integral, None],
        "random_state": ["random_state", np.random.Generator],
    }

    def __init__(
        self,
        estimators: Any = "auto",
        *,
        weights: Any = "stacking",
        response: str = "auto",
        n_draws: int = 1000,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.response = response
        self.n_draws = n_draws
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, X: ArrayLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the candidates, and weigh them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
        y : array-like of shape (n_samples,)
            A target with any kind of censoring.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        self._start_fit(X)
        outcomes, automatic = read_bounds(y, sample_weight), self.estimators == "auto"
        if automatic:
            templates = candidates(
                X, outcomes, n_draws=self.n_draws, n_jobs=self.n_jobs
            )
        else:
            templates = _by_name(self.estimators, "estimators")
        fits = [
            _try_to_fit(one, self.random_state, X, y, sample_weight)
            for one in templates.values()
        ]
        members = dict(zip(templates, fits, strict=True))
        errors = {k: fit for k, fit in members.items() if isinstance(fit, Exception)}
        if len(errors) == len(members):
            raise fits[0]
        for name, error in errors.items():
            del members[name]
            warnings.warn(
                f"The candidate {name!r} is left out, as it could not be fitted: "
                f"{error}",
                FitFailedWarning,
                stacklevel=2,
            )
        weights = self.weights
        if not isinstance(weights, str):
            weights = weigh(templates, weights).drop(list(errors))

        def refit(name: Any) -> FloatArray:
            return _cross_validate(
                templates[name], self.random_state, X, y, sample_weight
            )

        self._mix(members, weights, WEIGHT_PRIOR if automatic else 0.0, refit)
        self._survival_target = is_survival_target(y)
        return self

    def _mix(
        self,
        members: dict[Any, Any],
        weights: Any,
        prior: float = 0.0,
        refit: Refit | None = None,
    ) -> None:
        finals = [check_member(*pair) for pair in members.items()]
        causes = {tuple(getattr(final, "causes_", ())) for final in finals}
        if len(causes) > 1:
            raise ValueError("The models to mix must have the same competing risks.")
        # A dict, unlike a Series, can be unpickled under any version of pandas.
        self._weights = weigh(members, weights, prior, refit).to_dict()
        if causes != {()}:
            self.causes_ = finals[0].causes_
        self._adopt(members)

    @property
    def weights_(self) -> pd.Series:
        """Each model's weight, by name."""
        check_is_fitted(self)
        return pd.Series(self._weights, name="weight")

    def _combine(self, X: Any, cumulative: bool) -> SurvivalCurves:
        used = self.weights_[self.weights_ > 0]
        curves = [self._member_curves(name, X, cumulative) for name in used.index]
        return mix_curves(curves, used.to_numpy())

    def _outcomes(self, y: ArrayLike, sample_weight: ArrayLike | None) -> Any:
        first = final_estimator(next(iter(self.estimators_.values())))
        if isinstance(first, BaseEnsemble):  # which may read competing risks
            return first._outcomes(y, sample_weight)
        return super()._outcomes(y, sample_weight)

    def summary(self, *, level: float = 0.95, interval: str = "hpd") -> pd.DataFrame:
        """Tabulate the members' draws together, each model's by its weight.

        The models must have the same columns, as after multiple imputation. If their
        error families differ, only the coefficients are listed.

        Parameters
        ----------
        level : float, default=0.95
            The probability of the credible intervals.
        interval : {"hpd", "equal_tailed"}, default="hpd"

        Returns
        -------
        DataFrame
            As from one model, without the sampler's diagnostics.
        """
        check_is_fitted(self)
        return pooled_summary(self.estimators_, self.weights_, level, interval)


def pool(models: Any, weights: Any = "stacking") -> StackedAFT:
    """Mix the predictions of fitted models.

    Parameters
    ----------
    models : dict or list
        Fitted survival estimators, or pipelines or searches that end in one. The pool
        keeps copies of them.
    weights : {"stacking", "evidence", "equal"} or array-like, default="stacking"
        "stacking" maximises the mixture's leave-one-out log score. "evidence" is
        Bayesian model averaging, where `compare` gives Bayes factors. Both need models
        fitted to one target. "equal" suits multiple imputation. Numbers, in order or
        in a dict by name, are scaled to sum to 1.

    Returns
    -------
    StackedAFT
        Already fitted, with ``weights_`` and ``estimators_``.

    Examples
    --------
    >>> from sksurv.datasets import load_veterans_lung_cancer
    >>> from skflexsurv import BayesianTwoPieceAFT, RMWAFTRegressor, pool
    >>> X, y = load_veterans_lung_cancer()
    >>> models = {"two-piece": BayesianTwoPieceAFT(), "frailty": RMWAFTRegressor()}
    >>> pooled = pool({name: model.fit(X, y) for name, model in models.items()})
    >>> list(pooled.weights_.index)
    ['two-piece', 'frailty']
    """
    members = _by_name(models, "models")
    first, *_ = [check_member(*pair) for pair in members.items()]
    pooled = StackedAFT(clone(members), weights=weights, response=first.response)
    pooled._mix(deepcopy(members), weights)
    pooled._survival_target = first._survival_target
    return pooled
