"""What the estimators that are made of other estimators share."""

from abc import ABCMeta, abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from skflexsurv._data.observations import Observations
from skflexsurv._data.tables import as_table
from skflexsurv._data.targets import read_target
from skflexsurv._estimators.predictive import AFTPredictionMixin
from skflexsurv._estimators.unwrap import final_estimator, transform_to_final
from skflexsurv._nonparametric.concordance import concordance
from skflexsurv._prediction import SurvivalCurves, arguments
from skflexsurv._typing import FloatArray


def check_member(name: Any, model: Any) -> Any:
    """Return the survival estimator in which a fitted member ends."""
    estimator = final_estimator(model)
    if not isinstance(estimator, AFTPredictionMixin):
        raise TypeError(
            f"The model {name!r} must be a survival estimator from skflexsurv, or a "
            f"pipeline or search that ends in one; got {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    return estimator


def _weighted_steps(model: Any, prefix: str = "") -> list[str]:
    """Name the parameters by which a model, or a pipeline's steps, take weights."""
    if not isinstance(model, Pipeline):
        return [f"{prefix}sample_weight"]
    return [
        name
        for step_name, step in model.steps
        if step is model[-1] or has_fit_parameter(step, "sample_weight")
        for name in _weighted_steps(step, f"{prefix}{step_name}__")
    ]


def fit_member(model: Any, X: Any, y: ArrayLike, weight: ArrayLike | None) -> Any:
    """Fit a clone. The weights describe the rows, so every step that can takes them."""
    names = [] if weight is None else _weighted_steps(model)
    with config_context(enable_metadata_routing=False):
        return clone(model).fit(X, y, **dict.fromkeys(names, weight))


class BaseEnsemble(
    AFTPredictionMixin, RegressorMixin, BaseEstimator, metaclass=ABCMeta
):
    """A survival estimator whose curves are made from those of its members."""

    estimators_: dict[Any, Any]

    @abstractmethod
    def _combine(self, X: Any, cumulative: bool) -> SurvivalCurves:
        """Return the curves of rows as the user gave them."""

    def _start_fit(self, X: Any) -> None:
        """Forget any earlier fit, and note the columns; members check the values."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._validate_params()
        table = np.empty((1, 0)) if X is None else as_table(X)
        validate_data(self, table, skip_check_array=True)

    def _adopt(self, members: dict[Any, Any]) -> None:
        finals = [check_member(*pair) for pair in members.items()]
        self.unique_times_ = np.unique(np.hstack([e.unique_times_ for e in finals]))
        self._earliest_time = finals[0]._earliest_time
        self.estimators_ = members

    def _member_curves(self, name: Any, X: Any, cumulative: bool) -> SurvivalCurves:
        estimator, rows = transform_to_final(self.estimators_[name], X)
        curves = estimator._lazy_curves(rows, cumulative, False)
        if isinstance(X, pd.DataFrame):  # whose index a transformer may have dropped
            curves._index = X.index
        return curves

    def _validate_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return X  # each member reads it in its own way

    def _curves(
        self, X: Any, cumulative: bool = False, index: Any = None
    ) -> SurvivalCurves:
        return self._combine(X, cumulative)

    def _lazy_curves(self, X: Any, cumulative: bool, return_array: bool) -> Any:
        curves = self._combine(self._validate_rows(X), cumulative)
        return curves(self.unique_times_) if return_array else curves

    @np.errstate(divide="ignore")
    def _quantile(self, X: Any, q: ArrayLike) -> FloatArray:
        return np.log(self._curves(X).quantile(q))

    def _outcomes(self, y: ArrayLike, sample_weight: ArrayLike | None) -> Observations:
        return read_target(
            y, sample_weight, log_time=True, earliest_time=self._earliest_time
        )

    def log_predictive(self, X: ArrayLike | None, y: ArrayLike) -> FloatArray:
        """Return each row's log predictive density or probability."""
        curves = self._curves(self._validate_rows(X))
        return (curves[0] if X is None else curves).log_predictive(y)

    def score(
        self, X: ArrayLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return Harrell's concordance of the predicted risks with the outcomes."""
        risk = self._risk(self._validate_rows(X))
        outcomes = self._outcomes(y, sample_weight)
        risk = risk.repeat(len(outcomes)) if X is None else risk
        arguments.check_same_rows(len(risk), len(outcomes))
        return concordance(outcomes, -risk)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.positive_only = True
        return tags
