"""Reading ``X`` from frames, arrays and sparse matrices, naming any column at fault."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from skflexsurv._data.limits import check_dense_size
from skflexsurv._data.messages import first_few, name_rows
from skflexsurv._typing import FloatArray, IntArray

Label = str | int | float

_TEXT = {"string", "bytes", "mixed", "mixed-integer"}  # as `infer_dtype` names them


def is_frame(X: Any) -> bool:
    """Whether ``X`` is a data frame, of pandas, polars or their like."""
    return nw.dependencies.is_into_dataframe(X)


def as_table(X: Any, min_columns: int = 1) -> Any:
    """Return a frame as it is, and anything else as a 2-D array or a CSR matrix."""
    if is_frame(X) and min(X.shape) > 0:
        return X
    if isinstance(X, np.ma.MaskedArray):  # scikit-learn would ignore the mask
        X = np.ma.filled(X.astype(float), np.nan)
    return check_array(
        np.empty(X.shape) if is_frame(X) else X,
        accept_sparse="csr",
        dtype=None,
        ensure_all_finite=False,
        ensure_min_features=min_columns,
        input_name="X",
    )


def dense(rows: Any, copy: bool = False) -> FloatArray:
    """Return coded rows as an array."""
    if not sparse.issparse(rows):
        return rows.copy() if copy else rows
    check_dense_size(*rows.shape)
    return rows.toarray()


def column(table: Any, position: int) -> pd.Series:
    """Return one column; a categorical one keeps the order of its levels."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, position]
    if sparse.issparse(table):
        return pd.Series(table[:, [position]].toarray()[:, 0])
    if not is_frame(table):
        return pd.Series(table[:, position])
    series = nw.from_native(table, eager_only=True)[:, position]
    if isinstance(series.dtype, nw.Enum):
        return pd.Series(pd.Categorical(series.to_numpy(), series.dtype.categories))
    return pd.Series(series.to_numpy())


def _dtypes(table: Any) -> list[Any]:
    """Return the type of each column of a frame, and none for an array."""
    if not is_frame(table):
        return []
    return nw.from_native(table, eager_only=True).schema.dtypes()


def categorical_columns(table: Any) -> list[int]:
    """Return the positions of the columns whose type is a category or an Enum."""
    return [j for j, t in enumerate(_dtypes(table)) if t in (nw.Categorical, nw.Enum)]


def factorize(values: pd.Series) -> tuple[IntArray, list[Label]]:
    """Return each row's code, -1 if missing, and the labels that occur, in order.

    Labels are built-in values, which any version of any library can unpickle: others,
    such as dates and the intervals of `pandas.cut`, stand as their text.
    """
    codes, found = pd.factorize(values, sort=True)
    labels = (v.item() if isinstance(v, np.generic) else v for v in found)
    return codes, [v if isinstance(v, Label) else str(v) for v in labels]


def refuse_missing(missing: Any, name: str) -> None:
    """Raise if any row of a column is missing."""
    if missing.any():
        raise ValueError(
            f"X contains NaN or a missing value in column {name!r}, "
            f"{name_rows(np.asarray(missing))}. Drop those rows, or fill them, as "
            "sklearn.impute.SimpleImputer does."
        )


def _refuse_text(values: pd.Series, name: str) -> None:
    if infer_dtype(values) in _TEXT:
        shown = [v for v in values if isinstance(v, str | bytes)]
        if shown:
            raise ValueError(
                f"Column {name!r} of X holds text, such as "
                f"{first_few(list(dict.fromkeys(shown))[:3])}. If these are "
                'categories, convert it with astype("category"), or in polars with '
                "cast(pl.Categorical). Otherwise convert it to numbers, or drop it."
            )


def numbers(table: Any, positions: Sequence[int], names: Sequence[str]) -> Any:
    """Return some columns as finite floats: sparse if they were, and maybe no copy."""
    if len(positions) == 0:
        return np.empty((table.shape[0], 0))
    if len(positions) < table.shape[1]:
        table = _safe_indexing(table, list(positions), axis=1)
    names = [names[j] for j in positions]
    for j, dtype in enumerate(_dtypes(table)):
        if dtype.is_temporal():  # as floats, their unit would follow their resolution
            raise ValueError(
                f"Column {names[j]!r} of X holds dates or durations. Convert it to "
                "numbers in a unit of your choice, such as days since a fixed date."
            )
        if not dtype.is_numeric():
            _refuse_text(column(table, j), names[j])
    try:
        return check_array(
            table, accept_sparse="csr", dtype=np.float64, order="C", input_name="X"
        )
    except (TypeError, ValueError) as error:
        fault = error
    for j, name in enumerate(names):
        values = column(table, j)
        _refuse_text(values, name)
        refuse_missing(values.isna(), name)
        if (infinite := values.isin([np.inf, -np.inf]).to_numpy()).any():
            raise ValueError(
                f"X contains infinity in column {name!r}, {name_rows(infinite)}. Drop "
                "those rows, or give them finite values."
            )
    raise fault
