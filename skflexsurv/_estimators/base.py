"""Fitting, input checks and storage, shared by the estimators."""

import warnings
from abc import ABCMeta, abstractmethod
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from skflexsurv._data.columns import as_frequencies
from skflexsurv._data.design import Design
from skflexsurv._data.features import Features
from skflexsurv._data.limits import (
    check_fit_size,
    check_magnitude,
    check_variation,
)
from skflexsurv._data.messages import first_few
from skflexsurv._data.observations import Observations
from skflexsurv._data.propriety import Obstacle, Propriety, prove_propriety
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
from skflexsurv._data.ties import INTERVAL_ADVICE, refuse_collapse
from skflexsurv._estimators.proper_prior import automatic_coef_sd, proper_prior
from skflexsurv._model.inference.fit import sample_posterior
from skflexsurv._model.problem import Fit, Problem
from skflexsurv._sampling.driver import SAMPLERS
from skflexsurv._storage import from_state, to_state
from skflexsurv._threads import serial_blas
from skflexsurv._typing import FloatArray
from skflexsurv.exceptions import ImproperPosteriorError, PriorWarning
from skflexsurv.families._errors import ErrorModel
from skflexsurv.families._priors import InverseGammaPrior

Seed = int | np.random.RandomState | np.random.Generator | None
POSITIVE = Interval(Real, 0, None, closed="neither")
PAIR = [StrOptions({"auto"}), "array-like"]

_POINTS = ("intercept", "coef", "scale", "skew", "df", "shape", "theta")
_DERIVED = ("_fit", "_cache", "posterior_", *(f"{name}_" for name in _POINTS))
_READ = ("_columns", "_earliest_time", "_survival_target")


def positive_pair(name: str, value: ArrayLike) -> tuple[float, float]:
    """Validate the two parameters of a beta or gamma prior."""
    pair = np.asarray(value)
    numeric = pair.shape == (2,) and pair.dtype.kind in "iuf"
    if not (numeric and ((pair > 0) & (pair < np.inf)).all()):
        raise ValueError(
            f"{name} must be 'auto' or a pair of positive numbers; got {value!r}."
        )
    return float(pair[0]), float(pair[1])


def _refuse_unplaced(observations: Observations) -> None:
    """Raise if every row is open on the same side."""
    informative = observations.informative
    if not (observations.upper[informative] < np.inf).any():
        raise ValueError(
            "y has no event: every row with weight is right-censored, so the data "
            "cannot place the distribution. Check the event coding (True is an "
            "event), or stratify cross-validation by event."
        )
    if not (observations.lower > observations.entry)[informative].any():
        raise ValueError(
            "Every row of y is left-censored or ends as it enters, so the data cannot "
            "place the distribution. Check the lower bounds and entry times."
        )


class BaseModel(RegressorMixin, BaseEstimator, metaclass=ABCMeta):
    """A location-scale regression whose errors a subclass chooses."""

    _log_time: ClassVar[bool] = True
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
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
    group_feature: str | int | None = None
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
            If ``coef_prior="auto"`` has to use the proper prior.
        sklearn.exceptions.ConvergenceWarning
            If the sampler stops short of its effective sample size.
        """
        self._forget()
        try:
            self._validate_params()
            table = None if X is None else as_table(X)
            observations = self._read_training_target(y, sample_weight)
            rows = self._read_training_rows(table, observations.weight)
            _refuse_unplaced(observations)
            check_magnitude(rows, observations)
            with serial_blas():
                fit, self.propriety_ = self._sample(rows, observations)
            self._adopt(fit)
            warn_of_rounding(observations, self._survival_target)
        except BaseException:  # Ctrl-C too
            self._forget()
            raise
        return self

    def _forget(self) -> None:
        for name in list(vars(self)):
            if name.endswith("_") or name in (*_DERIVED, *_READ):
                delattr(self, name)

    def _read_training_rows(self, table: Any, weight: FloatArray) -> FloatArray:
        """Learn the columns of a table, and return the coded rows as a dense copy."""
        table = np.empty((len(weight), 0)) if table is None else table
        validate_data(self, table, skip_check_array=True)
        check_fit_size(table.shape[0], table.shape[1], self.n_draws)
        if table.shape[0] != len(weight):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {table.shape[0]} and "
                f"{len(weight)}."
            )
        names = getattr(self, "feature_names_in_", None)
        features = Features.learn(table, names, weight, self.group_feature)
        self._columns = vars(features)
        check_fit_size(len(weight), len(features.coded_names), self.n_draws)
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
    def _features(self) -> Features:
        return Features(**self._columns)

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
        if self._log_time:
            self.unique_times_ = distinct_times(observations)
            self._earliest_time = smallest_positive(self.unique_times_)
            observations = to_log_time(observations, self._earliest_time)
        return observations

    def _sample(
        self, X: FloatArray, observations: Observations
    ) -> tuple[Fit, Propriety]:
        """Choose between the flat and the proper prior, and sample."""
        obstacle = None
        if self.coef_prior in ("auto", "flat"):
            outcome = self._try_flat_prior(X, observations)
            if not isinstance(outcome, Obstacle):
                return outcome
            obstacle = outcome
            if self.coef_prior == "flat":
                raise ImproperPosteriorError(
                    "The posterior under the flat prior cannot be shown proper, "
                    f"because {obstacle.cause}. Use coef_prior='auto', 'proper' or a "
                    f"number for the proper prior.{obstacle.advice}"
                )
        fit, coef_sd = self._use_proper_prior(X, observations)
        propriety = Propriety("proper", "the prior is proper", coef_sd=coef_sd)
        if obstacle is None:
            return fit, propriety
        warnings.warn(
            f"Using the proper prior instead of the flat one, because {obstacle.cause}"
            ". To choose it without this warning, pass coef_prior='proper'."
            f"{obstacle.advice}",
            PriorWarning,
            stacklevel=3,
        )
        return fit, replace(propriety, cause=obstacle.cause, columns=obstacle.columns)

    def _design(self, X: FloatArray, observations: Observations, flat: bool) -> Design:
        weight = observations.weight * observations.informative
        tempered = not flat and isinstance(self.coef_prior, str)
        design = Design.from_data(X, weight, flat, tempered)
        check_variation(design.sd, self._column_names())
        return design

    def _try_flat_prior(
        self, X: FloatArray, observations: Observations
    ) -> tuple[Fit, Propriety] | Obstacle:
        design = self._design(X, observations, flat=True)
        model = self._error_model(None)
        outcome = prove_propriety(X, observations, design, model, self._column_names())
        if isinstance(outcome, Obstacle):
            return outcome
        try:
            return self._draw(Problem(X, observations, design, model, None)), outcome
        except ImproperPosteriorError:
            return Obstacle(
                "the scale collapsed towards 0 while sampling, as it does when the "
                "model fits many events exactly",
                advice=INTERVAL_ADVICE,
            )

    def _use_proper_prior(
        self, X: FloatArray, observations: Observations
    ) -> tuple[Fit, float]:
        design = self._design(X, observations, flat=False)
        if isinstance(self.coef_prior, str):
            coef_sd = automatic_coef_sd(int((~design.aliased).sum()), observations)
        else:
            coef_sd = float(self.coef_prior)
        fixed_scale = self._error_model(None).fixed_scale
        location, scale = proper_prior(observations, coef_sd, fixed_scale)
        model = self._error_model(scale)
        refuse_collapse(X, observations, design, model, scale)
        return self._draw(Problem(X, observations, design, model, location)), coef_sd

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
        points: dict[str, Any] = fit.draws.model.report_fixed()
        for name in self.posterior_.keys() & _POINTS:
            median = np.median(np.concatenate(self.posterior_[name]), axis=0)
            points[name] = median if name == "coef" else float(median)
        for name in sorted(points):
            setattr(self, f"{name}_", points[name])

    def _validate_rows(self, X: ArrayLike) -> FloatArray:
        """Return new rows, checked against the training columns."""
        check_is_fitted(self)
        return self._fit.problem.design.identify(dense(self._read_rows(X)))

    def _read_target(
        self, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Observations:
        """Return a new target, read as the training target was."""
        check_is_fitted(self)
        return read_target(
            y, sample_weight, log_time=self._log_time, earliest_time=self._earliest_time
        )

    def __getstate__(self) -> dict[str, Any]:
        state = {name: v for name, v in vars(self).items() if name not in _DERIVED}
        if hasattr(self, "_fit"):
            state["_fit"] = to_state(self._fit)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"weight_type": "frequency", **state})
        if "_fit" in state and "_columns" not in state:  # format 1
            names = state.get("feature_names_in_")
            self._columns = vars(Features.numeric(self.n_features_in_, names))
            self.weight_type_, self._survival_target = "frequency", True
        if "_fit" in state:
            self._adopt(from_state(state["_fit"]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.positive_only = self._log_time
        return tags
