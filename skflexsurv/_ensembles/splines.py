"""Bending the numeric columns, for the candidate that allows non-linear effects."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from skflexsurv._data.columns import as_weights
from skflexsurv._data.features import Features
from skflexsurv._data.tables import as_table, dense
from skflexsurv._storage import from_state, to_state
from skflexsurv._typing import FloatArray

_FEWEST_VALUES = 6  # a column with fewer is a code or a grade, and stays as it is
# Ranks are interpolated between quantiles, so that no row's own value need be kept.
_SCORES = np.linspace(-2.5, 2.5, 21)


def is_continuous(rows: FloatArray) -> list[bool]:
    """Whether each column has enough distinct values to bend."""
    return [len(np.unique(column)) >= _FEWEST_VALUES for column in rows.T]


class RankSplines(TransformerMixin, BaseEstimator):
    """Linear splines in the normal scores of the continuous columns.

    Scores tame skewed columns and outliers, and are constant beyond the training range.
    Other columns pass through, and categories are coded as the estimators code them.

    Parameters
    ----------
    n_knots : int, default=3
        At evenly spaced quantiles. With none, a column becomes its normal score.
    """

    __module__ = "skflexsurv"

    def __init__(self, n_knots: int = 3) -> None:
        self.n_knots = n_knots

    def fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the columns' distributions."""
        check_scalar(self.n_knots, "n_knots", Integral, min_val=0)
        table = as_table(X)
        validate_data(self, table, skip_check_array=True)
        weight = as_weights(sample_weight, table.shape[0])
        names = getattr(self, "feature_names_in_", None)
        features = Features.learn(table, names, weight)
        rows = dense(features.encode(table, training=True))[weight > 0]
        self._features = to_state(features)
        self.scores_ = {}
        for j in np.flatnonzero(is_continuous(rows)).tolist():
            values, index = np.unique(rows[:, j], return_inverse=True)
            share = np.bincount(index, weight[weight > 0]) / weight.sum()
            scores = ndtri((share.cumsum() - share / 2).clip(1e-9, 1 - 1e-9))
            kept = np.unique(_SCORES.clip(scores[0], scores[-1]))
            self.scores_[j] = np.interp(kept, scores, values), kept
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Return the coded columns, and then each continuous one's hinges."""
        check_is_fitted(self)
        table = as_table(X)
        validate_data(self, table, reset=False, skip_check_array=True)
        rows = dense(from_state(self._features).encode(table), copy=True)
        for j, (values, scores) in self.scores_.items():
            rows[:, j] = np.interp(rows[:, j], values, scores)
        knots = ndtri(np.arange(1, self.n_knots + 1) / (self.n_knots + 1))
        hinges = (rows[:, list(self.scores_), None] - knots).clip(0)
        return np.hstack([rows, hinges.reshape(len(rows), -1)])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns of `transform`."""
        check_is_fitted(self)
        features = from_state(self._features)
        if input_features is not None:
            features = replace(features, names=list(map(str, input_features)))
        names = features.coded_names
        hinges = [
            f"{names[j]}_knot{k + 1}" for j in self.scores_ for k in range(self.n_knots)
        ]
        return np.array(names + hinges, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
