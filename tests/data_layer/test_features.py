"""Coding the columns of X, selecting them, and taking out groups."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.preprocessing import StandardScaler

from skflexsurv._data.features import Features
from skflexsurv._data.tables import as_table, dense

FRAME = pd.DataFrame(
    {
        "age": [1.0, 2, 3, 4],
        "site": ["b", "a", "b", "c"],
        "cell": pd.Categorical(["u", "v", "w", "u"]),
        "dose": [5, 6, 7, 8],
    }
)


def learn(X, group=None):
    table = as_table(X)
    return Features.learn(table, getattr(X, "columns", None), np.ones(4), group)


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("all", [0, 1, 2, 3]),
        (["dose", "cell"], [1, 2, 3]),
        ("age", [0]),
        (pd.Index(["dose"]), [3]),
        (np.array([-1, 0, 0]), [0, 3]),
        (np.array([False, False, True, False]), [1, 2]),
        (make_column_selector(dtype_exclude="number"), [1, 2]),
    ],
)
def test_selections(selection, expected):
    assert_array_equal(learn(FRAME, "site").select(selection, FRAME, "cure"), expected)


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (["sex"], "'sex', which is no column.*'age'"),
        (["cell=v"], "selected whole"),
        ([4], "position 4.*4 columns"),
        ([1.5], "names or positions"),
        ([True], "mask of length 1"),
        (["site"], "group_feature"),
        ([], "selects no column"),
        ([False] * 4, "selects no column"),
        (make_column_selector("none"), "selects no column"),
    ],
)
def test_bad_selections(selection, message):
    with pytest.raises(ValueError, match=f"cure.*{message}"):
        learn(FRAME, "site").select(selection, FRAME, "cure")


def test_only_an_empty_list_may_select_nothing_and_arrays_have_no_names():
    features = learn(X := np.eye(4))
    assert len(features.select([], X, "location_features", allow_empty=True)) == 0
    with pytest.raises(ValueError, match="selects no column"):
        features.select(lambda X: [], X, "location_features", allow_empty=True)
    with pytest.raises(ValueError, match=r'set_output\(transform="pandas"\)'):
        features.select(["x0"], X, "cure")


def transformed(frame):
    steps = ("passthrough", ["site"]), (StandardScaler(with_mean=False), ["age"])
    return (
        make_column_transformer(*steps)
        .fit(FRAME.assign(age=[0, 0, 2, 2]))
        .transform(frame)
    )


def numbered(frame):
    return frame[["site", "age"]].assign(site=frame["site"].map(ord, "ignore"))


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame[["site", "age"]],
        lambda frame: frame[["site", "age"]].astype({"site": "category"}),
        lambda frame: numbered(frame).astype({"site": "Int64"}),
        lambda frame: numbered(frame).to_numpy(float),
        lambda frame: sparse.csc_array(numbered(frame).to_numpy(float)),
        lambda frame: pl.DataFrame(
            {
                "site": [None if pd.isna(v) else v for v in frame["site"]],
                "age": list(frame["age"]),
            }
        ),
        transformed,
    ],
)
def test_groups_are_numbered_in_a_last_column(convert):
    features = learn(X := convert(FRAME), 0)
    coded = features.encode(as_table(X))
    assert sparse.issparse(coded) == sparse.issparse(X)
    assert_array_equal(dense(coded), [[1, 1], [2, 0], [3, 1], [4, 2]])
    new = FRAME.iloc[[0] * 6].assign(site=["z", None, "c", "y", "z", None])
    codes = dense(features.encode(as_table(convert(new))))[:, -1]
    assert codes[2] == 2 < np.delete(codes, 2).min()
    assert_array_equal(pd.factorize(codes)[0], [0, 1, 2, 3, 0, 4])
    assert dense(features.encode(as_table(convert(new[4:5]))))[0, -1] == codes[4]


@pytest.mark.parametrize(
    ("site", "message"),
    [(["a", None, "b", "b"], "'site' is missing in row 1"), ("a", "single group")],
)
def test_bad_groups(site, message):
    with pytest.raises(ValueError, match=message):
        learn(FRAME.assign(site=site), "site")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "2", "3", "4"], r'text.*astype\("category"\)'),
        ([1, "n/a", 3, 4], "text, such as 'n/a'"),
        ([1, np.nan, 3, 4], "row 1"),
        (pd.array([1, pd.NA, 3, 4], object), "row 1"),
        (pd.Categorical([1, None, 3, 4]), "row 1"),
        ([1, 2, -np.inf, 4], "row 2"),
        (pd.to_timedelta([1, 2, 3, 4], "D"), "dates or durations"),
        (pd.date_range("2020", periods=4), "dates or durations"),
    ],
)
def test_a_bad_column_is_named(values, message):
    X = FRAME.assign(site=values)
    with pytest.raises(ValueError, match=f"'site'.*{message}"):
        learn(X).encode(X)


def test_a_bad_column_of_an_array_is_named():
    for X in (np.diag([1, np.nan, 1, 1]), sparse.csr_array(np.diag([1, np.nan, 1, 1]))):
        with pytest.raises(ValueError, match="'x1', row 1"):
            learn(X).encode(X)
