"""A batch of parameter vectors."""

from dataclasses import dataclass
from functools import cached_property

from skflexsurv._typing import FloatArray, IntArray
from skflexsurv.families._errors import ErrorDistribution, ErrorModel


@dataclass(frozen=True)
class Draws:
    """Parameters of ``response = intercept + x @ coef + scale * error``.

    Draws run along the last axis of every array. ``scale`` and ``form`` are the
    engine's (the epsilon parameterisation; 1 / shape), not always the reported ones.
    """

    model: ErrorModel
    intercept: FloatArray  # (draws,)
    coef: FloatArray  # (columns, draws)
    scale: FloatArray  # (draws,)
    form: FloatArray  # (len(model.form_names), draws)

    def __len__(self) -> int:
        return len(self.intercept)

    def __getitem__(self, index: slice | IntArray) -> "Draws":
        return Draws(
            self.model,
            self.intercept[index],
            self.coef[:, index],
            self.scale[index],
            self.form[:, index],
        )

    @cached_property
    def errors(self) -> ErrorDistribution:
        """The error distribution of each draw."""
        return self.model.errors(self.form)

    def location(self, X: FloatArray) -> FloatArray:
        """Return the linear predictor, of shape (rows, draws)."""
        location = X @ self.coef
        location += self.intercept
        return location

    def report(self) -> dict[str, FloatArray]:
        """Return the estimated parameters by their public names."""
        return {
            "intercept": self.intercept,
            "coef": self.coef,
            **self.model.report(self.form, self.scale),
        }
