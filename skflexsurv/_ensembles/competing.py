"""Competing risks, from a model of each cause's own hazard."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import HasMethods, StrOptions
from sklearn.utils.validation import check_is_fitted

from skflexsurv._data.observations import Observations
from skflexsurv._data.targets import is_survival_target, make_target, read_causes
from skflexsurv._ensembles.base import BaseEnsemble, fit_member
from skflexsurv._prediction import SurvivalCurves, competing_curves
from skflexsurv._typing import FloatArray


class CompetingRisksAFT(BaseEnsemble):
    """Cumulative incidence and all-cause survival, from one model for each cause.

    Each model is fitted with the other causes' events as censored rows, and so gives
    that cause's hazard among those still free of any event. The likelihood factors in
    this way whether or not the causes are independent.

    Parameters
    ----------
    estimator : estimator, pipeline, or dict of them by cause
        A survival model from this package, which is cloned for each cause.
    response : {"auto", "time", "risk"}, default="auto"
        What `predict` returns, for an event of any cause.

    Attributes
    ----------
    estimators_ : dict
        The fitted model of each cause.
    causes_ : ndarray of int
        The causes with an event in the training data.
    unique_times_ : ndarray
        The distinct training times.

    Examples
    --------
    >>> from sksurv.datasets import load_bmt
    >>> from skflexsurv import CompetingRisksAFT, RMWAFTRegressor
    >>> X, y = load_bmt()
    >>> model = CompetingRisksAFT(RMWAFTRegressor(random_state=0)).fit(X, y)
    >>> curves = model.predict_survival_function(X[:3])
    >>> curves.incidence([12, 24], cause=2).shape
    (3, 2)
    """

    __module__ = "skflexsurv"

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [HasMethods("fit"), Mapping],
        "response": [StrOptions({"auto", "time", "risk"})],
    }

    def __init__(self, estimator: Any, *, response: str = "auto") -> None:
        self.estimator = estimator
        self.response = response

    def fit(
        self, X: ArrayLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit a model to each cause.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
        y : array-like of shape (n_samples,)
            From ``make_target(time=..., cause=...)``, or scikit-survival's array of
            status and time. Delayed entry is allowed.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        self._start_fit(X)
        outcomes, cause = read_causes(y, sample_weight)
        causes = np.setdiff1d(cause[outcomes.informative], 0)
        if not len(causes):
            raise ValueError("y has no event of any cause, so there is nothing to fit.")
        templates = self.estimator
        if not isinstance(templates, Mapping):
            templates = dict.fromkeys(causes.tolist(), templates)
        if missing := [k for k in causes.tolist() if k not in templates]:
            raise ValueError(
                f"y has events of the causes {missing}, but estimator has models only "
                f"for {list(templates)}."
            )
        members, self._survival_target = {}, is_survival_target(y)
        for k in causes.tolist():
            try:
                target = (
                    _target(outcomes, event=cause == k) if self._survival_target else y
                )
                members[k] = fit_member(templates[k], X, target, sample_weight)
            except Exception as error:
                error.add_note(f"This arose in the model for cause {k}.")
                raise
        self._adopt(members)
        self.causes_ = causes
        self._n_events = float(np.sum(outcomes.weight[cause > 0]))
        return self

    def _combine(self, X: Any, cumulative: bool) -> SurvivalCurves:
        return competing_curves(
            {k: self._member_curves(k, X, cumulative) for k in self.estimators_}
        )

    def _outcomes(self, y: ArrayLike, sample_weight: ArrayLike | None) -> Observations:
        return read_causes(y, sample_weight)[0]

    def log_predictive(self, X: ArrayLike | None, y: ArrayLike) -> FloatArray:
        """Return the log predictive density of each row's time and cause.

        For a censored row it is the log probability of no event so far. A cause that
        was not seen among n training events gets 1 / (n + 2) of the density of an
        event, by Laplace's rule of succession, so that a fold's score stays finite.
        """
        check_is_fitted(self)
        outcomes, cause = read_causes(y)
        unseen = ~np.isin(cause, [0, *self.causes_])
        values = super().log_predictive(X, _target(outcomes, cause=cause))
        if unseen.any():
            any_cause = super().log_predictive(X, _target(outcomes, event=cause > 0))
            values[unseen] = any_cause[unseen] - np.log(self._n_events + 2)
        return values


def _target(outcomes: Observations, **status: Any) -> np.ndarray:
    """Return a target with the same times; scikit-survival's form, if it can be."""
    entry = outcomes.entry if (outcomes.entry > -np.inf).any() else None
    return make_target(time=outcomes.lower, entry=entry, **status)
