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
before its largest if that is earlier. ``scorer.at(horizon)`` fixes the horizon.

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
from copy import copy
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.metadata_routing import MetadataRequest
from sksurv.base import SurvivalAnalysisMixin
from sksurv.meta import Stacking
from sksurv.meta.ensemble_selection import (
    EnsembleAverage,
    MeanEstimator,
    MeanRankEstimator,
)

from skflexsurv._blocks import BLOCK_SIZE, blocks
from skflexsurv._data.episodes import covariate_patterns, first_and_last
from skflexsurv._data.messages import name_rows
from skflexsurv._data.targets import has_field, read_bounds, read_causes, read_recorded
from skflexsurv._estimators.unwrap import final_estimator, transform_to_final
from skflexsurv._nonparametric.concordance import concordance, tie_range
from skflexsurv._nonparametric.kaplan_meier import kaplan_meier
from skflexsurv._prediction import SurvivalCurves
from skflexsurv._prediction.arguments import check_same_rows
from skflexsurv._typing import FloatArray, IntArray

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

    def __init__(self, score: Callable[..., float]) -> None:
        self._score = score
        self._request: bool | str | None = True

    def __call__(
        self,
        estimator: Any,
        X: ArrayLike | None,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        return float(self._score(*transform_to_final(estimator, X), y, sample_weight))

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Decline the weights, or take them under an alias; return this scorer."""
        self._request = sample_weight
        return self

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


class _HorizonScorer(_Scorer):
    """A scorer that weights by the inverse probability of censoring."""

    _horizon: float | None = None

    def __call__(
        self,
        estimator: Any,
        X: ArrayLike | None,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        estimator, X = transform_to_final(estimator, X)
        if not hasattr(estimator, "causes_") and has_field(y, "cause"):
            read_bounds(y)  # which says what to use
        return float(
            self._score(estimator, X, _Fold(X, y, sample_weight, self._horizon))
        )

    def at(self, horizon: float) -> Self:
        """Return a copy that scores the follow-up until ``horizon``."""
        if not isinstance(horizon, Real) or not np.isfinite(horizon):
            raise ValueError(
                f"horizon must be one finite time, in the unit of y; got {horizon!r}."
            )
        scorer = copy(self)
        scorer._horizon = float(horizon)
        return scorer

    def __repr__(self) -> str:
        at = "" if self._horizon is None else f".at({self._horizon:g})"
        return super().__repr__() + at


class _Fold:
    """A right-censored test fold, with its censoring weights and time grid."""

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        horizon: float | None,
    ) -> None:
        outcomes = read_recorded(y, sample_weight)
        first, last = first_and_last(outcomes, covariate_patterns(X, outcomes))
        late = np.isfinite(outcomes.entry) & (outcomes.entry != 0) & (first > 0)
        self.used = outcomes.informative & (last > 0)
        event = outcomes.lower == outcomes.upper
        for wrong, what in (
            (~event & (outcomes.upper < np.inf), "left or interval censoring"),
            (late, "delayed entry"),
        ):
            if (wrong := wrong & outcomes.informative).any():
                raise ValueError(
                    "Scorers that weight by the inverse probability of censoring need "
                    f"right-censored data, but y has {what} in "
                    f"{name_rows(wrong)}. Use log_score, or the "
                    "estimator's own score."
                )
        if not self.used.any():
            raise ValueError("y has no informative row of positive weight to score.")
        # A subject's last episode stands for its whole follow-up.
        start = np.full(len(last), -np.inf)
        self.outcomes = replace(outcomes, entry=start, weight=last)[self.used]
        self.time, self.weight = self.outcomes.lower, self.outcomes.weight
        event = event[self.used]
        self.survival, self.uncensored = kaplan_meier(self.time, event, self.weight)
        self.inverse_probability = event * _reciprocal(self.uncensored(self.time))
        times = self.survival.times
        self.horizon = self._horizon(horizon)
        self.grid = np.linspace(min(times[0], self.horizon), self.horizon, _GRID_SIZE)
        if has_field(y, "resolution") and self.horizon >= times[0]:
            # Who is still alive is known only at the ends of the periods.
            self.grid = times[np.searchsorted(times, self.grid, side="right") - 1]

    def _horizon(self, given: float | None) -> float:
        times = self.survival.times
        if given is None:
            late = np.quantile(
                self.time, _HORIZON_LEVEL, weights=self.weight, method="inverted_cdf"
            )
            return min(late, times[-2:][0])
        if self.uncensored(np.array(given)) > 0:
            return given
        if given > times[-1]:
            raise ValueError(
                f"The horizon {given:g} is beyond the follow-up of these rows, which "
                f"ends at {times[-1]:g}. Choose an earlier one."
            )
        return np.nextafter(given, -np.inf)  # the last rows leave at the horizon

    def rows(self, X: Any, n_predictions: int) -> IntArray:
        """Return the positions of the predictions for the rows that count."""
        if X is None:
            return np.zeros(len(self.time), np.intp)
        check_same_rows(n_predictions, len(self.used))
        return np.flatnonzero(self.used)


def _reciprocal(probability: FloatArray) -> FloatArray:
    return 1 / np.where(probability > 0, probability, np.inf)


def _members(estimator: Any) -> list[Any]:
    """Return the fitted models whose predictions a wrapper or an ensemble passes on."""
    for name in ("final_estimator_", "fitted_models_", "estimators_", "estimator_"):
        found = getattr(estimator, name, None)
        if not isinstance(found, MeanEstimator | MeanRankEstimator | None):
            found = found.ravel().tolist() if isinstance(found, np.ndarray) else found
            return found if isinstance(found, list) else [found]
    # EnsembleSelection wraps the fits of each of its members in an average.
    return estimator.base_estimators if isinstance(estimator, EnsembleAverage) else []


def _predicts_risk(estimator: Any) -> bool:
    """Tell the direction of ``predict``; an ensemble has that of its members."""
    estimator = final_estimator(estimator)
    if hasattr(estimator, "_predict_risk_score") and not isinstance(
        estimator, Stacking
    ):
        return estimator._predict_risk_score
    directions = {_predicts_risk(member) for member in _members(estimator)}
    if len(directions) > 1:
        raise ValueError(
            f"This {type(estimator).__name__} mixes predictions of risk with "
            "predictions of time, so its own has no direction. Give its members the "
            "same response."
        )
    if directions:
        return directions.pop()
    is_survival = isinstance(estimator, SurvivalAnalysisMixin)
    return is_survival or not isinstance(estimator, RegressorMixin)


def _longevity(estimator: Any, X: Any) -> FloatArray:
    """Return a prediction that is larger for a longer life."""
    if hasattr(estimator, "_risk"):  # which is finite where a median is not
        return -estimator._risk(estimator._validate_rows(X))
    predicted = np.asarray(estimator.predict(X), float)
    if (missing := np.isnan(predicted)).any():
        raise ValueError(f"The prediction is NaN in {name_rows(missing)}.")
    if _predicts_risk(estimator):
        return -predicted
    # What counts as a tie must not depend on the response's unit.
    if getattr(estimator, "_log_time", True) and (predicted > 0).all():
        return np.log(predicted)
    finite = np.nan_to_num(predicted, posinf=0, neginf=0)
    return predicted / (max(np.ptp(finite), 1e-5 * np.abs(finite).max()) or 1)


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
    if has_field(y, "cause"):
        outcomes = read_causes(y, sample_weight)[0]
    else:
        outcomes = read_bounds(y, sample_weight)
    subjects = first_and_last(outcomes, covariate_patterns(X, outcomes))[0]
    used = outcomes.weight > 0
    return values[used] @ outcomes.weight[used] / subjects.sum()


def _concordance_ipcw_score(estimator: Any, X: Any, fold: _Fold) -> float:
    longevity = _longevity(estimator, X)
    early_weight = fold.inverse_probability**2 * (fold.time <= fold.horizon)
    return concordance(
        fold.outcomes, longevity[fold.rows(X, len(longevity))], early_weight
    )


def _neg_integrated_brier_score(estimator: Any, X: Any, fold: _Fold) -> float:
    curves = estimator.predict_survival_function(X)
    curves = curves[fold.rows(X, len(curves))]
    survivor_weight = _reciprocal(fold.uncensored(fold.grid))
    total = np.zeros(_GRID_SIZE)
    for rows in blocks(len(curves), _GRID_SIZE, BLOCK_SIZE):
        survival = _survival(curves[rows], fold.grid)
        total += fold.weight[rows] @ np.where(
            fold.time[rows, None] > fold.grid,
            (1 - survival) ** 2 * survivor_weight,
            survival**2 * fold.inverse_probability[rows, None],
        )
    return -np.trapezoid(total / fold.weight.sum(), dx=1 / (_GRID_SIZE - 1))


def _dynamic_auc_score(estimator: Any, X: Any, fold: _Fold) -> float:
    longevity = _longevity(estimator, X)
    longevity = longevity[fold.rows(X, len(longevity))]
    ordered, ranks = np.unique(longevity, return_inverse=True)
    ties = tie_range(ordered)
    case_weight = fold.weight * fold.inverse_probability
    areas, shares = [], []
    for time, share in zip(
        fold.grid, -np.diff(fold.survival(fold.grid), prepend=1), strict=True
    ):
        alive = fold.time > time
        if share > 0 and alive.any():
            cases = np.bincount(ranks, case_weight * ~alive)
            controls = np.bincount(ranks, fold.weight * alive)
            below = np.append(0, np.cumsum(cases))[ties].mean(axis=0)
            areas.append(controls @ below / (cases.sum() * controls.sum()))
            shares.append(share)
    return np.average(areas, weights=shares) if areas else 0.5


log_score = _Scorer(_log_score)
concordance_ipcw_score = _HorizonScorer(_concordance_ipcw_score)
neg_integrated_brier_score = _HorizonScorer(_neg_integrated_brier_score)
dynamic_auc_score = _HorizonScorer(_dynamic_auc_score)
