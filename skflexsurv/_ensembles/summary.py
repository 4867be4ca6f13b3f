"""One table of parameters for several models with the same columns."""

from typing import Any

import numpy as np
import pandas as pd

from skflexsurv._assessment.summary import median_and_interval, parameter_table
from skflexsurv._estimators.unwrap import with_feature_names


def pooled_summary(
    models: dict[Any, Any], weights: pd.Series, level: float, interval: str
) -> pd.DataFrame:
    """Summarise the mixture of the models' posteriors."""
    weights = weights[weights > 0]
    members = [with_feature_names(models[name]) for name in weights.index]
    coefficients = {
        tuple(member.coef_names_[member._fit.problem.design.used])
        if hasattr(member, "coef_names_")
        else None
        for member in members
    }
    if len(coefficients) > 1 or None in coefficients:
        raise ValueError(
            "These models do not have the same coefficients, so their draws cannot be "
            "pooled. See weights_, and the summary of each of estimators_."
        )
    tables = [member.summary(level=level, interval=interval) for member in members]
    first, rows = tables[0], tables[0].index
    families = {
        (type(m), repr(getattr(m, "family", None) or m.mixing)) for m in members
    }
    if len(families) > 1 or not all(table.index.equals(rows) for table in tables):
        rows = rows[first["time_ratio"].notna()]  # only these mean the same in each

    # Each model gives draws in proportion to its weight, and one gives all it has.
    sizes = np.array([len(member._fit.draws) for member in members])
    counts = (weights * (sizes / weights).min()).round().astype(int)
    parts = []
    for member, size, count in zip(members, sizes, counts, strict=True):
        fit = member._fit
        draws = parameter_table(fit.draws, fit.problem.design.used, member.coef_names_)
        parts.append(
            draws.loc[rows].to_numpy()[:, np.arange(count) * size // max(count, 1)]
        )
    median, lower, upper = median_and_interval(np.hstack(parts), level, interval)

    def stacked(column: str) -> np.ndarray:
        return np.array([table.loc[rows, column] for table in tables])

    share = weights.to_numpy()
    mean = share @ stacked("mean")
    table = pd.DataFrame(
        {
            "median": median,
            "mean": mean,
            "sd": np.sqrt(share @ (stacked("sd") ** 2 + (stacked("mean") - mean) ** 2)),
            "lower": lower,
            "upper": upper,
            "p_positive": share @ stacked("p_positive"),
        },
        rows,
    )
    is_coefficient = first.loc[rows, "time_ratio"].notna()
    logs = table.loc[is_coefficient, ["median", "lower", "upper"]]
    with np.errstate(over="ignore"):
        table[["time_ratio", "time_ratio_lower", "time_ratio_upper"]] = np.exp(logs)
    return table.rename_axis(columns=first.columns.name)
