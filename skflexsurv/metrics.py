"""Scorers for ``scoring=``; greater is better.

Each takes a fitted estimator, pipeline or search, is right for either ``response``,
and requests ``sample_weight`` through metadata routing.

``log_score``
    The mean log predictive density or probability, for any kind of censoring. Choose
    error families by this one: concordance hardly sees them.
``concordance_ipcw_score``
    Uno's concordance, over the events up to the horizon.
``neg_integrated_brier_score``
    Minus the Brier score, averaged over the time grid.
``dynamic_auc_score``
    The cumulative/dynamic AUC, averaged over the events on the time grid.

The last three need right-censored data and also take scikit-survival's models. They
equal the functions of ``sksurv.metrics``, extended to weights and to large folds.
The censoring estimate comes from the test fold. So does the grid, 50 even steps from
its first time to the horizon: the 90th percentile of its times, or the last time
before its largest if that is earlier.

Examples
--------
>>> from sklearn.model_selection import cross_val_score
>>> from sksurv.datasets import load_veterans_lung_cancer
>>> from skflexsurv import BayesianTwoPieceAFT
>>> from skflexsurv.metrics import log_score
>>> X, y = load_veterans_lung_cancer()
>>> model = BayesianTwoPieceAFT(random_state=0)
>>> scores = cross_val_score(model, X[["Karnofsky_score"]], y, scoring=log_score)
>>> round(float(scores.mean()))
-5
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.metadata_routing import MetadataRequest
from sksurv.base import SurvivalAnalysisMixin

from skflexsurv._blocks import blocks
from skflexsurv._data.columns import as_weights
from skflexsurv._data.messages import name_rows
from skflexsurv._data.targets import read_bounds
from skflexsurv._estimators.unwrap import final_estimator, transform_to_final
from skflexsurv._nonparametric.concordance import concordance, dense_ranks
from skflexsurv._nonparametric.kaplan_meier import kaplan_meier
from skflexsurv._prediction import SurvivalCurves
from skflexsurv._prediction.arguments import check_same_rows
from skflexsurv._typing import FloatArray

__all__ = [
    "concordance_ipcw_score",
    "dynamic_auc_score",
    "log_score",
    "neg_integrated_brier_score",
]

_GRID_SIZE = 50
_HORIZON_LEVEL = 0.9


class _Scorer:
    """A scorer that asks scikit-learn for ``sample_weight``."""

    def __init__(
        self, score: Callable[[Any, Any, ArrayLike, ArrayLike | None], float]
    ) -> None:
        self._score = score
        self._request: bool | str | None = True

    def __call__(
        self,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        return float(self._score(*transform_to_final(estimator, X), y, sample_weight))

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Return a copy that declines the weights, or takes them under an alias."""
        scorer = type(self)(self._score)
        scorer._request = sample_weight
        return scorer

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the request for ``sample_weight``."""
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._request)
        return request

    def _accept_sample_weight(self) -> bool:
        # Without routing, a search over several scorers asks each of them this.
        return self._request is True

    def __repr__(self) -> str:
        return self._score.__name__.lstrip("_")


class _Fold:
    """A right-censored test fold, with its censoring weights and time grid."""

    def __init__(self, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        outcomes = read_bounds(y, sample_weight)
        self.used = outcomes.informative
        event = outcomes.lower == outcomes.upper
        for wrong, what in (
            (~event & (outcomes.upper < np.inf), "left or interval censoring"),
            (np.isfinite(outcomes.entry) & (outcomes.entry != 0), "delayed entry"),
        ):
            if (wrong & self.used).any():
                raise ValueError(
                    "Scorers that weight by the inverse probability of censoring need "
                    f"right-censored data, but y has {what} in "
                    f"{name_rows(wrong & self.used)}. Use log_score, or the "
                    "estimator's own score."
                )
        if not self.used.any():
            raise ValueError("y has no informative row of positive weight to score.")
        self.outcomes = outcomes[self.used]
        self.time, self.weight = self.outcomes.lower, self.outcomes.weight
        event = event[self.used]
        self.survival, self.uncensored = kaplan_meier(self.time, event, self.weight)
        self.inverse_probability = event * _reciprocal(self.uncensored(self.time))
        times = self.survival.times
        late = np.quantile(
            self.time, _HORIZON_LEVEL, weights=self.weight, method="inverted_cdf"
        )
        self.horizon = min(late, times[-2:][0])
        self.grid = np.linspace(times[0], self.horizon, _GRID_SIZE)

    def select(self, predictions: Any) -> Any:
        """Return the predictions for the rows that count."""
        check_same_rows(len(predictions), len(self.used))
        return predictions[self.used]


def _reciprocal(probability: FloatArray) -> FloatArray:
    return 1 / np.where(probability > 0, probability, np.inf)


def _predicts_risk(estimator: Any) -> bool:
    """Tell the direction of ``predict``; a wrapper has that of the model inside."""
    if hasattr(estimator, "_predict_risk_score"):
        return estimator._predict_risk_score
    if isinstance(estimator, SurvivalAnalysisMixin):
        return True
    if hasattr(estimator, "estimator_"):
        return _predicts_risk(final_estimator(estimator.estimator_))
    return not isinstance(estimator, RegressorMixin)


def _longevity(estimator: Any, X: Any) -> FloatArray:
    """Return a prediction that is larger for a longer life."""
    predicted = np.asarray(estimator.predict(X), float)
    if not np.isfinite(predicted).all():
        raise ValueError(
            f"The prediction is not finite in {name_rows(~np.isfinite(predicted))}."
        )
    if _predicts_risk(estimator):
        return -predicted
    # What counts as a tie must not depend on the response's unit.
    if getattr(estimator, "_log_time", True) and (predicted > 0).all():
        return np.log(predicted)
    return predicted / (max(np.ptp(predicted), 1e-5 * np.abs(predicted).max()) or 1)


def _survival(curves: Any, times: FloatArray) -> FloatArray:
    if isinstance(curves, SurvivalCurves):
        return curves(times)
    # A step function keeps its last value after the training data's follow-up.
    return np.array([curve(times.clip(*curve.domain)) for curve in curves])


def _log_score(
    estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None
) -> float:
    if hasattr(estimator, "log_predictive"):
        values = estimator.log_predictive(X, y)
    elif hasattr(estimator, "predict_survival_function") and isinstance(
        curves := estimator.predict_survival_function(X), SurvivalCurves
    ):
        values = curves.log_predictive(y)
    else:
        raise TypeError(
            f"log_score needs a predictive density, which {type(estimator).__name__} "
            "lacks. To compare with it, use neg_integrated_brier_score or "
            "concordance_ipcw_score."
        )
    weight = as_weights(sample_weight, len(values))
    return np.average(values[weight > 0], weights=weight[weight > 0])


def _concordance_ipcw_score(
    estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None
) -> float:
    fold = _Fold(y, sample_weight)
    early_weight = fold.inverse_probability**2 * (fold.time <= fold.horizon)
    return concordance(
        fold.outcomes, fold.select(_longevity(estimator, X)), early_weight
    )


def _neg_integrated_brier_score(
    estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None
) -> float:
    fold = _Fold(y, sample_weight)
    curves = fold.select(estimator.predict_survival_function(X))
    survivor_weight = _reciprocal(fold.uncensored(fold.grid))
    total = np.zeros(_GRID_SIZE)
    for rows in blocks(len(curves), _GRID_SIZE, 524_288):
        survival = _survival(curves[rows], fold.grid)
        total += fold.weight[rows] @ np.where(
            fold.time[rows, None] > fold.grid,
            (1 - survival) ** 2 * survivor_weight,
            survival**2 * fold.inverse_probability[rows, None],
        )
    return -np.trapezoid(total / fold.weight.sum(), dx=1 / (_GRID_SIZE - 1))


def _dynamic_auc_score(
    estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None
) -> float:
    fold = _Fold(y, sample_weight)
    ranks = dense_ranks(fold.select(_longevity(estimator, X)))
    case_weight = fold.weight * fold.inverse_probability
    areas, shares = [], []
    for time, share in zip(
        fold.grid, -np.diff(fold.survival(fold.grid), prepend=1), strict=True
    ):
        alive = fold.time > time
        if share > 0 and alive.any():
            cases = np.bincount(ranks, case_weight * ~alive)
            controls = np.bincount(ranks, fold.weight * alive)
            ordered = controls @ (np.cumsum(cases) - cases / 2)
            areas.append(ordered / (cases.sum() * controls.sum()))
            shares.append(share)
    return np.average(areas, weights=shares) if areas else 0.5


log_score = _Scorer(_log_score)
concordance_ipcw_score = _Scorer(_concordance_ipcw_score)
neg_integrated_brier_score = _Scorer(_neg_integrated_brier_score)
dynamic_auc_score = _Scorer(_dynamic_auc_score)
