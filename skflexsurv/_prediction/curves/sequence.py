"""The curves that users hold: a sequence, and its items."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skflexsurv._prediction import evaluation
from skflexsurv._prediction.curves import pickling
from skflexsurv._prediction.curves.base import Context
from skflexsurv._prediction.curves.methods import CurveMethods
from skflexsurv._prediction.derived import average
from skflexsurv._prediction.distribution import Predictive
from skflexsurv._prediction.evaluation import numerical
from skflexsurv._typing import FloatArray

_LOOK_AHEAD = 65_536  # values computed at once for a loop over single curves


class SurvivalCurves(CurveMethods):
    """A lazy sequence of smooth predictive curves, one for each row.

    ``predict_survival_function`` and ``predict_cumulative_hazard_function`` return
    these. Calling the sequence evaluates every curve. An integer index or iteration
    gives a `SurvivalCurve`; a slice, mask or list gives ``SurvivalCurves``.

    Examples
    --------
    >>> from sksurv.datasets import load_veterans_lung_cancer
    >>> from skflexsurv import BayesianTwoPieceAFT
    >>> X, y = load_veterans_lung_cancer()
    >>> X = X[["Age_in_years", "Karnofsky_score"]]
    >>> model = BayesianTwoPieceAFT(random_state=0).fit(X, y)
    >>> curves = model.predict_survival_function(X[:3])
    >>> curves([30, 90, 365]).shape
    (3, 3)
    >>> curves.residual_life(90).quantile(0.5).shape
    (3,)
    >>> float(curves[0](0))
    1.0
    """

    __module__ = "skflexsurv"

    # The times of the last call on a single curve, and the block of rows known there.
    _recent: tuple[bytes, int, FloatArray] = (b"", 0, np.empty(0))

    def __init__(
        self, distribution: Predictive, context: Context, index: pd.Index | None = None
    ) -> None:
        self._distribution, self._context = distribution, context
        self._index = pd.RangeIndex(len(distribution)) if index is None else index

    def _like(self, distribution: Predictive) -> Self:
        return type(self)(distribution, self._context, self._index)

    def _repeated(self, count: int, index: pd.Index | None) -> Self:
        copies = self._distribution[np.zeros(count, np.intp)]
        context = self._context._replace(labelled=index is not None)
        return type(self)(copies, context, index)

    def __len__(self) -> int:
        return len(self._distribution)

    @property
    def shape(self) -> tuple[int]:
        """The number of curves, as for scikit-survival's array of functions."""
        return (len(self),)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            if not -len(self) <= index < len(self):
                raise IndexError(f"There is no curve {index} among {len(self):,}.")
            return SurvivalCurve(self, int(index) % len(self))
        if not isinstance(index, slice):
            index = np.arange(len(self))[index]
            if index.ndim != 1:
                raise IndexError(
                    "Select curves by a position, slice, 1-D list or mask."
                )
        return type(self)(self._distribution[index], self._context, self._index[index])

    def __iter__(self) -> Iterator[SurvivalCurve]:
        return (SurvivalCurve(self, row) for row in range(len(self)))

    @numerical
    def average(self, sample_weight: ArrayLike | None = None) -> SurvivalCurve:
        """Return the population's curve: the rows averaged within each draw.

        Parameters
        ----------
        sample_weight : array-like of shape (n,), default=None
            Frequency weights.

        Returns
        -------
        SurvivalCurve
        """
        if not len(self):
            raise ValueError("There are no curves to average.")
        weight = self._weights(sample_weight)
        used = np.flatnonzero(weight)
        members = (
            self._distribution if len(used) == len(self) else self._distribution[used]
        )
        share = weight[used] / weight.sum()
        return SurvivalCurves(average(members, share), self._context)[0]

    def _row_values(self, row: int, times: ArrayLike) -> FloatArray:
        """Evaluate one curve; once the times repeat, evaluate the next ones with it."""
        grid = np.asarray(times)
        key = f"{grid.dtype.str}{grid.shape}".encode() + grid.tobytes()
        known, start, values = self._recent
        repeated = key == known and grid.dtype.kind != "O"
        if not (repeated and 0 <= row - start < len(values)):
            in_sequence = repeated and row == start + len(values)
            count = (
                min(8 * len(values), _LOOK_AHEAD // max(grid.size, 1))
                if in_sequence
                else 1
            )
            start, values = row, self[row : row + max(count, 1)](grid)
            self._recent = key, start, values
        return values[row - start].copy()

    def __getstate__(self) -> dict[str, Any]:
        state = {
            "law": pickling.to_state(self._distribution),
            **self._context._asdict(),
        }
        if self._index.name or not self._index.equals(pd.RangeIndex(len(self))):
            state["index"] = self._index.tolist(), list(self._index.names)
        return state

    @numerical
    def __setstate__(self, state: dict[str, Any]) -> None:
        self._distribution = pickling.from_state(state["law"])
        labels, names = state.get("index", (range(len(self)), [None]))
        self._index = pd.Index(labels).set_names(names)
        self._context = Context(**{k: state[k] for k in Context._fields if k in state})

    @numerical
    def __repr__(self) -> str:
        shown = evaluation.to_time(evaluation.quantile(self._distribution[:3], 0.5))
        medians = [f"{median:.4g}" for median in shown] + ["..."] * (len(self) > 3)
        return (
            f"<SurvivalCurves: {len(self):,} × {self._subject}; "
            f"medians [{', '.join(medians)}]>"
        )


class SurvivalCurve(CurveMethods):
    """One predictive curve, with the methods of `SurvivalCurves`.

    Results lack the axis of rows. ``x``, ``y`` and ``domain`` serve code written for
    scikit-survival's ``StepFunction``.
    """

    __module__ = "skflexsurv"

    _single = True
    domain = (0.0, np.inf)
    """The times at which the curve is defined."""

    def __init__(self, curves: SurvivalCurves, row: int) -> None:
        self._curves = curves
        self._row = row
        self._context = curves._context

    @property
    def _distribution(self) -> Predictive:  # type: ignore[override]
        return self._curves._distribution[self._row : self._row + 1]

    @property
    def _index(self) -> pd.Index:
        return self._curves._index[self._row : self._row + 1]

    def _like(self, distribution: Predictive) -> Self:
        return type(self)(SurvivalCurves(distribution, self._context, self._index), 0)

    def _repeated(self, count: int, index: pd.Index | None) -> SurvivalCurves:
        return self._curves[self._row : self._row + 1]._repeated(count, index)

    def __call__(self, times: ArrayLike) -> Any:
        """Evaluate the curve at one time, or at a sequence of them."""
        return self._curves._row_values(self._row, times)

    @property
    def x(self) -> FloatArray:
        """The distinct training times."""
        return self._context.times.copy()

    @property
    def y(self) -> FloatArray:
        """The curve's values at `x`."""
        return self(self._context.times)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._curves[self._row : self._row + 1], 0)

    def __repr__(self) -> str:
        return f"<SurvivalCurve: {self._subject}; median {self.quantile(0.5):.4g}>"
