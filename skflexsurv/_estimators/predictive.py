"""The estimators' prediction methods."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score

from skflexsurv._data.observations import Censoring, Observations
from skflexsurv._model.problem import Fit
from skflexsurv._nonparametric.concordance import concordance
from skflexsurv._prediction import SurvivalCurves, arguments, evaluation
from skflexsurv._prediction.curves.base import Context
from skflexsurv._prediction.evaluation import numerical
from skflexsurv._prediction.posterior import Posterior
from skflexsurv._prediction.rows import Rows
from skflexsurv._typing import FloatArray


def _index(X: Any) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame) else None


class _PredictionMixin:
    """What does not depend on whether the response is a time."""

    _fit: Fit
    _cache: dict[str, Any]
    _validate_rows: Callable[..., FloatArray]
    _read_target: Callable[..., Observations]

    @numerical
    def _posterior(self) -> Posterior:
        if "posterior" not in self._cache:
            problem = self._fit.problem
            self._cache["posterior"] = Posterior(
                self._fit.draws, problem.centre, problem.observations.log_time
            )
        return self._cache["posterior"]

    @numerical
    def _distribution(self, X: FloatArray) -> Rows:
        return Rows.of(self._posterior(), X)

    @numerical
    def _quantile(self, X: FloatArray, q: ArrayLike) -> FloatArray:
        """Return quantiles of the modelled response, for validated rows."""
        return evaluation.quantile(self._distribution(X), q)

    def _labelled_rows(
        self, X: ArrayLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[FloatArray, Observations]:
        """Return new rows and their outcomes; ``X=None`` stands for every row."""
        rows, outcomes = self._validate_rows(X), self._read_target(y, sample_weight)
        if X is None:
            rows = rows.repeat(len(outcomes), axis=0)
        arguments.check_same_rows(rows.shape[0], len(outcomes))
        return rows, outcomes

    def log_predictive(self, X: ArrayLike | None, y: ArrayLike) -> FloatArray:
        """Return each row's log predictive density or probability.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            Covariates; None for a model without any.
        y : array-like of shape (n_samples,)
            A target in any form that ``fit`` takes.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log of the posterior mean of the row's likelihood: a density in the
            units of ``y`` for an exact value and a probability for a censored one,
            conditional on any delayed entry.
        """
        rows, outcomes = self._labelled_rows(X, y)
        return numerical(self._distribution(rows).log_predictive)(outcomes)


class AFTPredictionMixin(_PredictionMixin):
    """Predictions of a time whose logarithm is modelled."""

    response: str
    unique_times_: FloatArray
    _earliest_time: float | None

    @property
    def _predict_risk_score(self) -> bool:
        """Tell scikit-survival the direction of `predict`."""
        if self.response == "auto":
            return getattr(self, "_survival_target", True)
        return self.response == "risk"

    def _curves(
        self, X: FloatArray, cumulative: bool = False, index: pd.Index | None = None
    ) -> SurvivalCurves:
        context = Context(
            self.unique_times_, self._earliest_time, cumulative, index is not None
        )
        return SurvivalCurves(self._distribution(X), context, index)

    def _lazy_curves(
        self, X: ArrayLike | None, cumulative: bool, return_array: bool
    ) -> SurvivalCurves | FloatArray:
        # Curves are lazy, so they must not see the caller's later changes to X.
        curves = self._curves(self._validate_rows(X).copy(), cumulative, _index(X))
        return curves(self.unique_times_) if return_array else curves

    def _risk(self, X: FloatArray) -> FloatArray:
        return self._curves(X)._risk()

    def predict(self, X: ArrayLike | None) -> FloatArray:
        """Predict a risk score after a survival target, and otherwise the median time.

        ``response`` fixes the choice, and `predict_median` is always a time.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            Covariates; None for a model without any.

        Returns
        -------
        ndarray of shape (n_samples,)
            The median time, or a risk: minus its logarithm. With a cure fraction, the
            risk is minus the log of the mean restricted to the training follow-up.
        """
        if self._predict_risk_score:
            return self._risk(self._validate_rows(X))
        return evaluation.to_time(self._quantile(self._validate_rows(X), 0.5))

    def predict_median(self, X: ArrayLike | None) -> FloatArray:
        """Predict the median time, whatever ``response`` is.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            Covariates; None for a model without any.

        Returns
        -------
        ndarray of shape (n_samples,)
            The median of the posterior predictive distribution. (Its mean is infinite
            for most of these models.)
        """
        return self._curves(self._validate_rows(X)).quantile(0.5)

    def predict_quantile(self, X: ArrayLike | None, q: ArrayLike) -> FloatArray:
        """Predict the times by which the event has happened with probability ``q``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            Covariates; None for a model without any.
        q : float or array-like of shape (n_levels,)
            Probabilities.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_levels)
            Times, whatever ``response`` is.
        """
        return self._curves(self._validate_rows(X)).quantile(q)

    def predict_residual_life(
        self, X: ArrayLike | None, elapsed: ArrayLike, q: ArrayLike = 0.5
    ) -> FloatArray:
        """Predict quantiles of the time remaining, given survival so far.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            Covariates; None for a model without any.
        elapsed : float or array-like of shape (n_samples,)
            The time already survived.
        q : float or array-like of shape (n_levels,), default=0.5
            Probabilities.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_levels)
            Times counted from ``elapsed``.
        """
        curves = self._curves(self._validate_rows(X), index=_index(X))
        return curves.residual_life(elapsed).quantile(q)

    def predict_survival_function(
        self, X: ArrayLike | None, return_array: bool = False
    ) -> SurvivalCurves | FloatArray:
        """Predict each row's survival curve.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            Covariates; None for a model without any.
        return_array : bool, default=False
            Whether to return the values at ``unique_times_`` instead.

        Returns
        -------
        SurvivalCurves, or ndarray of shape (n_samples, n_unique_times)
            The curves also give bands, hazards, quantiles and residual life.
        """
        return self._lazy_curves(X, False, return_array)

    def predict_cumulative_hazard_function(
        self, X: ArrayLike | None, return_array: bool = False
    ) -> SurvivalCurves | FloatArray:
        """Predict each row's cumulative hazard: minus the log of its survival curve.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            Covariates; None for a model without any.
        return_array : bool, default=False
            Whether to return the values at ``unique_times_`` instead.

        Returns
        -------
        SurvivalCurves, or ndarray of shape (n_samples, n_unique_times)
            Calling these curves gives the cumulative hazard.
        """
        return self._lazy_curves(X, True, return_array)

    def score(
        self, X: ArrayLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return Harrell's concordance of the predicted risks with the outcomes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            Covariates; None for a model without any.
        y : array-like of shape (n_samples,)
            A target in any form that ``fit`` takes.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows.

        Returns
        -------
        float
            Among the pairs whose order is certain, the share predicted in that
            order, for either ``response``. Tied predictions count half, and the
            score is 0.5 if there is no such pair. With delayed entry, a row is compared
            only with events that happen while it is at risk.
        """
        rows, outcomes = self._labelled_rows(X, y, sample_weight)
        return concordance(outcomes, -self._risk(rows))


class LinearPredictionMixin(_PredictionMixin):
    """Predictions of a real-valued response."""

    _predict_risk_score = False

    def predict(self, X: ArrayLike | None) -> FloatArray:
        """Predict the median of the posterior predictive distribution.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            Covariates; None for a model without any.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._quantile(self._validate_rows(X), 0.5)

    predict_median = predict

    def predict_quantile(self, X: ArrayLike | None, q: ArrayLike) -> FloatArray:
        """Predict quantiles of the posterior predictive distribution.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            Covariates; None for a model without any.
        q : float or array-like of shape (n_levels,)
            Probabilities.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_levels)
        """
        return self._quantile(self._validate_rows(X), q)

    def score(
        self, X: ArrayLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return R² of the predicted medians, on the uncensored rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            Covariates; None for a model without any.
        y : array-like of shape (n_samples,)
            A target in any form that ``fit`` takes.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows.

        Returns
        -------
        float
        """
        rows, outcomes = self._labelled_rows(X, y, sample_weight)
        exact = (outcomes.censoring == Censoring.EXACT) & outcomes.informative
        if not exact.any():
            raise ValueError(
                "R² needs uncensored rows, and y has none. Use log_predictive, or "
                "scoring=skflexsurv.metrics.log_score."
            )
        predicted = self._quantile(rows[exact], 0.5)
        return float(
            r2_score(
                outcomes.lower[exact], predicted, sample_weight=outcomes.weight[exact]
            )
        )
