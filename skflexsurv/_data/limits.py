"""The sizes of input that a fit accepts."""

import numpy as np

from skflexsurv._data.messages import first_few, name_rows
from skflexsurv._data.observations import Observations
from skflexsurv._typing import FloatArray

MAX_COLUMNS = 10_000
MAX_RANK = 1_000  # the smaller of rows and columns
MAX_CELLS = 500_000_000  # of an array made on the user's behalf: 4 GB
MAX_MAGNITUDE = 1e150  # squares must not overflow


def check_fit_size(n_rows: int, n_columns: int, n_groups: int, n_draws: int) -> None:
    """Refuse a fit that is beyond the sampler, or whose draws are beyond memory."""
    if n_columns > MAX_COLUMNS or min(n_rows, n_columns) > MAX_RANK:
        raise ValueError(
            f"X has {n_rows:,} rows and {n_columns:,} columns, but the limit is "
            f"{MAX_RANK:,} columns, or {MAX_COLUMNS:,} with at most {MAX_RANK:,} rows. "
            "Reduce the columns first, with PCA, feature selection or "
            "OneHotEncoder(max_categories=...)."
        )
    if n_draws * (n_columns + n_groups + 4) > MAX_CELLS:
        groups = f" and {n_groups:,} groups" if n_groups else ""
        raise ValueError(
            f"n_draws={n_draws:,} with {n_columns:,} columns{groups} is over the limit "
            f"of {MAX_CELLS:,} stored values. Lower n_draws."
        )


def check_dense_size(n_rows: int, n_columns: int) -> None:
    """Refuse a sparse matrix that is too large to be made dense."""
    if n_rows * n_columns > MAX_CELLS:
        raise ValueError(
            f"Sparse X is made dense, and {n_rows:,} rows by {n_columns:,} columns is "
            f"over the limit of {MAX_CELLS:,} values. Use fewer columns, predict in "
            "batches, or pass X.toarray() if it fits in memory."
        )


def check_variation(sd: FloatArray, names: list[str]) -> None:
    """Refuse columns whose coefficients would be beyond the largest magnitude."""
    if tiny := [names[j] for j in np.flatnonzero(sd < 1 / MAX_MAGNITUDE)]:
        raise ValueError(
            f"X varies by less than the limit of {1 / MAX_MAGNITUDE:g} in "
            f"{first_few(tiny)}. Rescale, take logarithms, or drop those columns."
        )


def check_magnitude(X: FloatArray, observations: Observations) -> None:
    """Refuse values so large that they can only be placeholders."""
    bounds = (observations.lower, observations.upper, observations.entry)
    y = np.nan_to_num(bounds, posinf=0, neginf=0).T
    for name, values in (("X", X), ("y", y)):
        if max(values.max(initial=0), -values.min(initial=0)) > MAX_MAGNITUDE:
            rows = name_rows(np.abs(values).max(axis=1) > MAX_MAGNITUDE)
            raise ValueError(
                f"{name} is beyond the limit of ±{MAX_MAGNITUDE:g} in {rows}. Rescale "
                "it, or replace the placeholders that stand for infinite values."
            )
