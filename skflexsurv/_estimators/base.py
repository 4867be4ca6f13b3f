"""Reading the data and fitting, shared by the estimators."""

from abc import ABCMeta, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from skflexsurv._assessment.diagnostics import Diagnostics
from skflexsurv._data.columns import as_frequencies
from skflexsurv._data.features import Features
from skflexsurv._data.limits import check_fit_size, check_magnitude
from skflexsurv._data.messages import first_few
from skflexsurv._data.observations import Observations
from skflexsurv._data.rounding import warn_of_rounding
from skflexsurv._data.tables import as_table, dense
from skflexsurv._data.targets import (
    distinct_times,
    is_survival_target,
    read_bounds,
    read_target,
    smallest_positive,
    to_log_time,
)
from skflexsurv._estimators.prior_choice import PriorChoice
from skflexsurv._estimators.specification import Specification
from skflexsurv._estimators.stored import StorageMixin
from skflexsurv._model.inference.fit import sample_posterior
from skflexsurv._model.problem import Fit, Problem
from skflexsurv._sampling.driver import SAMPLERS
from skflexsurv._threads import serial_blas
from skflexsurv._typing import FloatArray
from skflexsurv.families._errors import ErrorModel
from skflexsurv.families._priors import InverseGammaPrior

Seed = int | np.random.RandomState | np.random.Generator | None
POSITIVE = Interval(Real, 0, None, closed="neither")
PAIR = [StrOptions({"auto"}), "array-like"]
SELECTION = [str, "array-like", callable]
AFT_CONSTRAINTS: dict[str, list[Any]] = {
    "cure": ["boolean", *SELECTION],
    "response": [StrOptions({"auto", "time", "risk"})],
}


def positive_pair(name: str, value: ArrayLike) -> tuple[float, float]:
    """Validate the two parameters of a beta or gamma prior."""
    pair = np.asarray(value)
    numeric = pair.shape == (2,) and pair.dtype.kind in "iuf"
    if not (numeric and ((pair > 0) & (pair < np.inf)).all()):
        raise ValueError(
            f"{name} must be 'auto' or a pair of positive numbers; got {value!r}."
        )
    return float(pair[0]), float(pair[1])


class BaseModel(StorageMixin, RegressorMixin, BaseEstimator, metaclass=ABCMeta):
    """A location-scale regression whose errors a subclass chooses."""

    _log_time: ClassVar[bool] = True
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "location_features": SELECTION,
        "scale_features": [*SELECTION, None],
        "group_feature": [str, Integral, None],
        "priors": [Mapping, None],
        "store_data": ["boolean"],
        "coef_prior": [StrOptions({"auto", "flat", "proper"}), POSITIVE],
        "weight_type": [StrOptions({"auto", "frequency", "sampling"})],
        "n_draws": [Interval(Integral, 10, None, closed="left")],
        "sampler": [StrOptions(set(SAMPLERS))],
        "n_jobs": [
            Interval(Integral, None, -1, closed="right"),
            Interval(Integral, 1, None, closed="left"),
            None,
        ],
        "random_state": ["random_state", np.random.Generator],
        "verbose": [StrOptions({"auto"}), "verbose"],
    }

    coef_prior: str | float
    weight_type: str
    group_feature: str | int | None
    n_draws: int
    sampler: str
    n_jobs: int | None
    random_state: Seed
    verbose: str | bool

    @abstractmethod
    def _error_model(self, proper_scale: InverseGammaPrior | None) -> ErrorModel:
        """Return the model under the proper prior or, given None, the flat one."""

    def fit(
        self, X: ArrayLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features) or None
            Covariates, in any units; None for none. An intercept is always added. A
            ``category`` or Enum column is coded against its first level.
        y : array-like of shape (n_samples,)
            The result of :func:`~skflexsurv.make_target`, scikit-survival's
            structured array, or plain numbers, all of them observed.
        sample_weight : array-like of shape (n_samples,), optional
            Counts, where 2 stands for the row twice, or sampling or propensity
            weights: see ``weight_type``.

        Returns
        -------
        self : object
            The fitted estimator. After an error it is unfitted.

        Raises
        ------
        ImproperPosteriorError
            If ``coef_prior="flat"`` and the posterior cannot be shown proper.

        Warns
        -----
        PriorWarning
            If ``coef_prior="auto"`` uses the proper prior because the flat one's
            posterior may not exist, or the data fight a bound of the prior.
        sklearn.exceptions.ConvergenceWarning
            If the sampler stops short of its effective sample size.
        """
        self._forget()
        try:
            self._validate_params()
            table = None if X is None else as_table(X)
            observations = self._read_training_target(y, sample_weight)
            rows = self._read_training_rows(table, observations.weight)
            check_magnitude(rows, observations)
            specification = Specification.read(
                vars(self), self._features, table, self._error_model(None)
            )
            choice = PriorChoice(
                rows,
                observations,
                specification,
                self._error_model,
                self.coef_prior,
                self._column_names(),
                self._draw,
            )
            with serial_blas():
                fit, self.propriety_ = choice.sample()
            warn_of_rounding(observations, self._survival_target)
            self._adopt(fit)
            self._check_fit(fit)
        except BaseException:  # Ctrl-C too
            self._forget()
            raise
        return self

    def _check_fit(self, fit: Fit) -> None:
        """Warn of any conflict between the data and the family's own prior."""

    def _read_training_rows(self, table: Any, weight: FloatArray) -> FloatArray:
        """Learn the columns of a table, and return the coded rows as a dense copy."""
        table = np.empty((len(weight), 0)) if table is None else table
        validate_data(self, table, skip_check_array=True)
        check_fit_size(table.shape[0], table.shape[1], 0, self.n_draws)
        if table.shape[0] != len(weight):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {table.shape[0]} and "
                f"{len(weight)}."
            )
        names = getattr(self, "feature_names_in_", None)
        features = self._features = Features.learn(
            table, names, weight, self.group_feature
        )
        sizes = len(weight), len(features.coded_names), len(features.groups)
        check_fit_size(*sizes, self.n_draws)
        return dense(features.encode(table, training=True), copy=True)

    def _read_rows(self, X: Any) -> Any:
        """Return new rows, coded as the training rows were, and sparse if X is."""
        if X is None and self.n_features_in_:
            raise ValueError(
                "X=None stands for a row without covariates, but this model was fitted "
                f"with the columns {first_few(self._features.names)}."
            )
        table = np.empty((1, 0)) if X is None else as_table(X, min_columns=0)
        validate_data(self, table, reset=False, skip_check_array=True)
        return self._features.encode(table)

    @property
    def coef_names_(self) -> np.ndarray:
        """The name of each entry of ``coef_``."""
        check_is_fitted(self)
        return np.array(self._column_names(), object)

    def _read_training_target(
        self, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> Observations:
        observations = read_bounds(y, sample_weight)
        self._survival_target = is_survival_target(y)
        self.weight_type_, weight = as_frequencies(
            observations.weight, self.weight_type
        )
        observations = replace(observations, weight=weight)
        self._earliest_time = None
        if not self._log_time and observations.background_hazard is not None:
            raise ValueError(
                "A background hazard needs a model of survival times: use "
                "BayesianTwoPieceAFT or RMWAFTRegressor."
            )
        if self._log_time:
            self.unique_times_ = distinct_times(observations)
            self._earliest_time = smallest_positive(self.unique_times_)
            observations = to_log_time(observations, self._earliest_time)
        return observations

    def _reread_training_data(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[FloatArray, Observations]:
        """Return the rows and the target as `fit` read them."""
        observations = self._read_target(y, sample_weight)
        _, weight = as_frequencies(observations.weight, self.weight_type_)
        rows = dense(self._read_rows(X), copy=True)
        if X is None:
            rows = rows.repeat(len(weight), axis=0)
        check_consistent_length(rows, weight)
        return rows, replace(observations, weight=weight)

    def _draw(self, problem: Problem) -> Fit:
        return sample_posterior(
            problem,
            n_draws=int(self.n_draws),
            sampler=self.sampler,
            rng=np.random.default_rng(self._seed()),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            feature_names=self._column_names(),
        )

    def _column_names(self) -> list[str]:
        return self._features.coded_names

    def _seed(self) -> Any:
        if isinstance(self.random_state, np.random.RandomState):
            return self.random_state.randint(2**32, size=4, dtype=np.uint64)
        return self.random_state  # None draws fresh entropy, not the global state

    def _adopt(self, fit: Fit) -> None:
        """Set every attribute that follows from the draws."""
        self._fit = fit
        self._cache: dict[str, Any] = {}
        self.posterior_ = {name: v.copy() for name, v in fit.posterior.items()}
        self.diagnostics_ = Diagnostics(fit, self.posterior_)
        points: dict[str, Any] = fit.draws.model.report_fixed()
        for name in self.posterior_.keys() - {"cv"}:
            median = np.median(np.concatenate(self.posterior_[name]), axis=0)
            points[name] = median if median.ndim else float(median)
        for name in sorted(points):
            setattr(self, f"{name}_", points[name])

    def _validate_rows(self, X: ArrayLike) -> Any:
        """Return new rows, checked against the training columns; sparse if X is."""
        check_is_fitted(self)
        return self._fit.problem.design.identify(self._read_rows(X))

    def _read_target(
        self, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Observations:
        """Return a new target, read as the training target was."""
        check_is_fitted(self)
        return read_target(
            y, sample_weight, log_time=self._log_time, earliest_time=self._earliest_time
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.positive_only = self._log_time
        return tags
