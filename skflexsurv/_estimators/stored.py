"""Pickling an estimator, by default without its training rows."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skflexsurv._blocks import blocks
from skflexsurv._data.features import Features
from skflexsurv._data.observations import Observations
from skflexsurv._model.problem import Fit, Problem
from skflexsurv._storage import from_state, to_state
from skflexsurv._typing import FloatArray

# The stored name of each private attribute that `fit` sets.
_PRIVATE = {
    "fit": "_fit",
    "features": "_features",
    "earliest_time": "_earliest_time",
    "survival_target": "_survival_target",
    "checksums": "_checksums",
}
# The other fitted attributes follow from the draws.
_PUBLIC = (
    "n_features_in_",
    "feature_names_in_",
    "unique_times_",
    "propriety_",
    "weight_type_",
)


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") or name in ("_cache", *_PRIVATE.values())


def _checksums(problem: Problem) -> FloatArray:
    """Return one irregularly weighted sum for X, and one for y.

    Unlike a hash, they allow for the rounding by which a pipeline's output can differ
    between machines. Two numbers cannot give the rows back.
    """
    rows, design = problem.observations, problem.design
    target = [rows.lower, rows.upper, rows.entry, rows.weight]
    if rows.background_hazard is not None:
        target.append(np.log(rows.background_hazard.clip(1e-300)))
    no_groups = 0, problem.X.shape[1] - len(design.sd)
    mean = np.pad(design.mean, no_groups)
    sd = np.pad(design.sd, no_groups, constant_values=1)
    y = np.nan_to_num(target, posinf=9, neginf=-9).T
    by_row, sums = _irregular(len(rows)), np.array([len(rows), 0.0, 0.0])
    for some in blocks(len(rows), len(mean)):
        for k, values in enumerate([(problem.X[some] - mean) / sd, y[some]], 1):
            sums[k] += by_row[some] @ np.arcsinh(values) @ _irregular(values.shape[1])
    return sums


def _irregular(length: int) -> FloatArray:
    return np.sin(np.arange(1.0, length + 1) * np.sqrt(np.arange(1.0, length + 1)))


class StorageMixin:
    """Pickles, copies, and giving a loaded model its rows back."""

    store_data: bool
    _fit: Fit
    _checksums: FloatArray
    _adopt: Callable[[Fit], None]
    _reread_training_data: Callable[..., tuple[FloatArray, Observations]]

    def _forget(self) -> None:
        """Delete all that `fit` has set."""
        for name in list(vars(self)):
            if _is_fitted_attribute(name):
                delattr(self, name)

    def _checked_fit(self, rows: bool = True) -> Fit:
        """Return the fit; with ``rows``, only if it has its training rows."""
        check_is_fitted(self)
        if rows and not len(self._fit.problem.X):
            raise ValueError(
                "This needs the training rows, which the model left behind when it was "
                "pickled, or sent back from another process. Give them back with "
                "attach_data(X, y), or set store_data=True before pickling."
            )
        return self._fit

    def attach_data(
        self, X: ArrayLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Give a loaded model its training rows, for criteria, residuals and outliers.

        Parameters
        ----------
        X, y, sample_weight
            As they were given to `fit`, in the same order. In a pipeline, ``X`` is the
            output of the earlier steps.

        Returns
        -------
        self : object

        Raises
        ------
        ValueError
            If they are not the training data.
        """
        fit = self._checked_fit(rows=False)
        rows, observations = self._reread_training_data(X, y, sample_weight)
        problem = replace(fit.problem, X=rows, observations=observations)
        expected = _checksums(fit.problem) if len(fit.problem.X) else self._checksums
        tolerance = 1e-9 * np.sqrt(len(rows))
        differs = ~np.isclose(_checksums(problem), expected, 0, tolerance)
        if differs.any():
            what = "The number of rows", "X", "y or sample_weight"
            raise ValueError(
                f"{what[differs.argmax()]} differs from the training data. Pass the "
                "same rows, in the same order and units."
            )
        self._adopt(replace(fit, problem=problem))
        return self

    def __getstate__(self) -> dict[str, Any]:
        own = vars(self)
        state = {
            name: value
            for name, value in own.items()
            if name in _PUBLIC or not _is_fitted_attribute(name)
        }
        state["priors"] = to_state(own["priors"])
        if "_fit" in own:
            private = {key: own.get(name) for key, name in _PRIVATE.items()}
            problem = self._fit.problem
            if not self.store_data and len(problem.X):
                none = np.arange(0)  # unlike a slice, this copies
                bare = replace(
                    problem, X=problem.X[none], observations=problem.observations[none]
                )
                private["fit"] = replace(self._fit, problem=bare)
                private["checksums"] = _checksums(problem)
            state["_fit"] = to_state(private)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        private = from_state(state["_fit"]) if "_fit" in state else {}
        if "store_data" not in state:
            state, private = self._from_format_1(state, private)
        vars(self).update(state, priors=from_state(state["priors"]))
        if private:
            vars(self).update({name: private[key] for key, name in _PRIVATE.items()})
            self._adopt(self._fit)

    def _from_format_1(
        self, state: dict[str, Any], fit: Any
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Add the later parameters, with the values that behave as format 1 did."""
        state = {**vars(type(self)()), **state, "priors": to_state(None)}
        state.update(store_data=True, weight_type="frequency")
        if not fit:
            return state, {}
        state["weight_type_"] = "frequency"
        features = Features.numeric(
            fit.problem.X.shape[1], state.get("feature_names_in_")
        )
        return state, {
            "fit": fit,
            "features": features,
            "earliest_time": state["_earliest_time"],
            "survival_target": True,
            "checksums": None,
        }

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = memo[id(self)] = object.__new__(type(self))
        state = {**vars(self), "_cache": {}} if "_cache" in vars(self) else vars(self)
        vars(other).update(deepcopy(state, memo))
        return other
