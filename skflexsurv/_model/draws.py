"""A batch of parameter vectors, and the predictors that it gives to rows.

For a row with covariates x, and the family's standardised error e::

    response = location(x) + scale(x) * e      with probability 1 - expit(cure(x))
    response = infinity                        otherwise

With groups, the last column of X holds each row's group as 0, 1, ..., and the location
includes the group's effect. Draws run along the last axis of every array.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from skflexsurv._typing import BoolArray, FloatArray, IntArray
from skflexsurv.families._errors import ErrorDistribution, ErrorModel


@dataclass(frozen=True)
class LinearPredictor:
    """``intercept + X[:, columns] @ coef``, for each draw."""

    columns: IntArray
    intercept: FloatArray  # (draws,)
    coef: FloatArray  # (len(columns), draws)

    def __getitem__(self, index: slice | IntArray) -> Self:
        return replace(self, intercept=self.intercept[index], coef=self.coef[:, index])

    def __call__(self, X: FloatArray) -> FloatArray:
        values = X[:, self.columns] @ self.coef
        values += self.intercept
        return values


@dataclass(frozen=True)
class GroupEffects:
    """The training groups' shifts of the location, which are Normal(0, sd²)."""

    sd: FloatArray  # (draws,)
    effects: FloatArray  # (groups, draws)

    def __getitem__(self, index: slice | IntArray) -> Self:
        return replace(self, sd=self.sd[index], effects=self.effects[:, index])

    def is_new(self, X: FloatArray) -> BoolArray:
        """Whether each row's group is one that training did not see."""
        return X[:, -1] >= len(self.effects)

    def __call__(self, X: FloatArray) -> FloatArray:
        """Return each row's effect; 0 in a new group, which callers integrate over."""
        values = self.effects.take(X[:, -1].astype(int), axis=0, mode="clip")
        values[self.is_new(X)] = 0
        return values


class Predictors(NamedTuple):
    """What the draws say of some rows; each array broadcasts to (rows, draws)."""

    location: FloatArray
    scale: FloatArray
    cure: FloatArray | None  # the log odds of never having the event


@dataclass(frozen=True)
class Draws:
    """Parameter vectors, in the user's columns and units.

    Attributes
    ----------
    model : ErrorModel
    intercept : ndarray of shape (draws,)
    coef : ndarray of shape (columns, draws)
    scale : ndarray of shape (draws,)
        At the training means. With ``shapes``, it is in the engine's terms (the epsilon
        parameterisation; 1 / Weibull shape), which are not always the reported ones.
    shapes : ndarray of shape (len(model.shape_names), draws)
        The error's shape parameters: skew, df or theta.
    ancillary : dict of LinearPredictor
        The predictors besides the location, if the model has them: ``"scale"``, the log
        of a row's scale over `scale`, and ``"cure"``.
    groups : GroupEffects or None
    """

    model: ErrorModel
    intercept: FloatArray
    coef: FloatArray
    scale: FloatArray
    shapes: FloatArray
    ancillary: Mapping[str, LinearPredictor] = field(default_factory=dict)
    groups: GroupEffects | None = None

    def __len__(self) -> int:
        return len(self.intercept)

    def __getitem__(self, index: slice | IntArray) -> "Draws":
        return Draws(
            self.model,
            self.intercept[index],
            self.coef[:, index],
            self.scale[index],
            self.shapes[:, index],
            {name: predictor[index] for name, predictor in self.ancillary.items()},
            self.groups and self.groups[index],
        )

    @cached_property
    def errors(self) -> ErrorDistribution:
        """The error distribution of each draw."""
        return self.model.errors(self.shapes)

    def location(self, X: FloatArray) -> FloatArray:
        """Return the rows' locations, of shape (rows, draws)."""
        location = X[:, : len(self.coef)] @ self.coef
        location += self.intercept
        if self.groups is not None:
            location += self.groups(X)
        return location

    def predictors(self, X: FloatArray) -> Predictors:
        """Return the rows' locations, scales and log odds of cure."""
        values = {name: predictor(X) for name, predictor in self.ancillary.items()}
        scale = self.scale * np.exp(values.get("scale", np.zeros((1, 1))))
        return Predictors(self.location(X), scale, values.get("cure"))

    def report(self) -> dict[str, FloatArray]:
        """Return the estimated parameters by their public names."""
        values = {
            "intercept": self.intercept,
            "coef": self.coef,
            **self.model.report(self.shapes, self.scale),
        }
        for name, predictor in self.ancillary.items():
            if name != "scale":  # whose intercept only centres the columns
                values[f"{name}_intercept"] = predictor.intercept
            if len(predictor.columns):
                values[f"{name}_coef"] = predictor.coef
        if self.groups is not None:
            values["group_sd"] = self.groups.sd
        return values
