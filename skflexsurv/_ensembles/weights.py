"""The weights of the models in a pool."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import softmax

from skflexsurv._comparison import compare, leave_one_out
from skflexsurv._typing import FloatArray

# From a model's name to the cross-validated log density of each informative row
Refit = Callable[[Any], FloatArray]

METHODS = ("stacking", "evidence", "equal")
# With more columns than rows, importance sampling cannot leave a row out, and the
# estimates favour the model that overfits most. A few such rows do no harm.
_MOST_UNRELIABLE_ROWS, _MOST_UNRELIABLE_SHARE = 10, 0.1
_NEGLIGIBLE = 1e-6  # a smaller weight would cost a prediction and change nothing


def stacking_weights(
    log_density: FloatArray, count: FloatArray, prior: float = 0.0
) -> FloatArray:
    """Maximise the mixture's leave-one-out log score (Yao et al., 2018).

    With a row of ``log_density`` for each observation, and a column for each model::

        Σᵢ countᵢ log Σₖ wₖ pᵢₖ + prior Σₖ log wₖ
    """
    n_models = log_density.shape[1]
    density = softmax(np.nan_to_num(log_density, nan=-1e300, neginf=-1e300), axis=1)
    # The Dirichlet prior acts as rows that only one model predicts.
    density = np.vstack([density, np.eye(n_models)])
    count = np.append(count, np.full(n_models, prior))
    count /= count.sum()

    def loss(weights: FloatArray) -> tuple[float, FloatArray]:
        # The added sum makes the weights total 1 at the minimum, with no constraint.
        mixed = density @ weights
        return weights.sum() - count @ np.log(mixed), 1 - (count / mixed) @ density

    start, bounds = np.full(n_models, 1 / n_models), [(1e-12, None)] * n_models
    options = {"ftol": 1e-15, "gtol": 1e-10}
    return minimize(loss, start, jac=True, bounds=bounds, options=options).x


def _stack(models: dict[Any, Any], prior: float, refit: Refit | None) -> FloatArray:
    """Return stacking weights, by cross-validation if leave-one-out is unreliable."""
    if len(models) == 1:
        return np.ones(1)
    log_density, count, doubtful = leave_one_out(models)
    if doubtful > max(_MOST_UNRELIABLE_ROWS, _MOST_UNRELIABLE_SHARE * len(count)):
        if refit is not None:
            log_density = np.column_stack([refit(name) for name in models])
        else:
            warnings.warn(
                f"The leave-one-out predictions of {doubtful:,} of the {len(count):,} "
                "rows are unreliable (Pareto k above 0.7), so stacking favours the "
                "model that overfits most. Use StackedAFT, which then cross-validates.",
                stacklevel=5,
            )
    return stacking_weights(log_density, count, prior)


def _given(weights: Any, names: list[Any]) -> FloatArray:
    by_name = isinstance(weights, Mapping | pd.Series)
    if by_name and set(weights.keys()) == set(names):
        weights, by_name = [weights[name] for name in names], False
    if not by_name and not isinstance(weights, str):
        values = np.array(weights, float)
        valid = values.shape == (len(names),) and np.isfinite(values).all()
        if valid and values.min() >= 0 and values.max() > 0:
            return values
    raise ValueError(
        f"weights must be one of {METHODS}, or a number for each of the models "
        f"{names}: none negative, and not all zero. Got {weights!r}."
    )


def weigh(
    models: dict[Any, Any], weights: Any, prior: float = 0.0, refit: Refit | None = None
) -> pd.Series:
    """Return weights that sum to 1, by one of `METHODS` or from the numbers given."""
    names = list(models)
    if not isinstance(weights, str) or weights not in METHODS:
        values = _given(weights, names)
    elif weights == "equal":
        values = np.ones(len(names))
    elif weights == "stacking":
        values = _stack(models, prior, refit)
    else:
        table = compare(models).loc[names]
        if (refused := table["log_bayes_factor"].isna()).any():
            name = refused.idxmax()
            raise ValueError(
                f"The model {name!r} cannot be weighed by its evidence. "
                f"{table['note'][name]} Use weights='stacking'."
            )
        values = softmax(table["log_bayes_factor"].to_numpy())
    values = np.where(values < _NEGLIGIBLE * values.max(), 0, values)
    return pd.Series(values / values.sum(), names, name="weight")
