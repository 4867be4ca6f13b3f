"""Whitening and aliasing, against NumPy's own linear algebra."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skflexsurv import UnidentifiedRowWarning
from skflexsurv._data.design import Design


def one_hot_data(n_rows=60):
    rng = np.random.default_rng(0)
    return np.column_stack([np.eye(3)[np.arange(n_rows) % 3], rng.normal(size=n_rows)])


def decompose(X, flat=True):
    return Design.from_data(X, np.ones(len(X)), flat=flat)


@pytest.mark.parametrize("flat", [True, False])
@pytest.mark.parametrize("shape", [(30, 1), (200, 7), (20_000, 12), (10, 40)])
def test_basis_whitens_the_weighted_rows(shape, flat):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=shape) + rng.normal(size=(shape[0], 1)) + 50) * np.logspace(
        -6, 6, shape[1]
    )
    weight = np.arange(len(X)) % 4 * 1.0
    design = Design.from_data(X, weight, flat=flat)
    repeated = X.repeat(weight.astype(int), axis=0)
    assert_allclose(design.mean, repeated.mean(axis=0))
    assert_allclose(design.sd, repeated.std(axis=0))
    Z = (repeated - design.mean) @ design.basis
    rank = min(shape[1], np.count_nonzero(weight) - 1)
    assert_allclose(Z.T @ Z / len(Z), np.eye(rank), atol=1e-9)
    assert_allclose(design.leverage(repeated), (Z**2).sum(axis=1))


def test_log_volume_is_the_determinant():
    design = decompose(one_hot_data() * [1, 10, 100, 1000])
    expected = np.linalg.slogdet(design.basis[~design.aliased])[1]
    assert design.log_volume == pytest.approx(expected)


def test_spread_holds_the_principal_sds():
    X = one_hot_data()
    eigenvalues = np.linalg.eigvalsh(np.corrcoef(X.T))[:0:-1]
    assert_allclose(decompose(X, flat=False).spread ** 2, eigenvalues)


@pytest.mark.parametrize(
    ("factor", "offset"), [(1, 0), (1e-150, 0), (1e150, 0), (0.1, 1e9), (1e-3, 1e9)]
)
def test_aliasing_ignores_units_and_offsets(factor, offset):
    a, b, c = np.random.default_rng(0).normal(size=(3, 100))
    X = np.column_stack([a * factor + offset, b, a - 2 * b, np.full(100, 0.1), c])
    design = decompose(X)
    assert_array_equal(design.aliased, [False, False, True, True, False])
    assert not design.basis[design.aliased].any()
    assert design.identify(X) is X
    proper = decompose(X, flat=False)
    assert_array_equal(proper.aliased, [False, False, False, True, False])
    assert len(proper.spread) == 3


def test_shares_that_sum_to_one_in_single_precision_are_aliased():
    X = np.random.default_rng(0).dirichlet(np.ones(4), 200).astype(np.float32)
    assert_array_equal(decompose(X.astype(float)).aliased, [False] * 3 + [True])


def test_a_raw_polynomial_in_calendar_years_is_not_aliased():
    year = np.arange(1980.0, 2021)
    assert not decompose(year[:, None] ** [1, 2, 3]).aliased.any()


def test_a_column_that_varies_only_in_weightless_rows_is_constant():
    X = np.array([[9.0, 0], [1, 1], [1, 2], [1, 4]])
    design = Design.from_data(X, np.array([0.0, 1, 1, 1]), flat=True)
    assert_array_equal(design.aliased, [True, False])


def test_an_unidentified_row_gets_the_minimum_norm_prediction():
    X = one_hot_data(61)
    y = X @ [1, 2, 4, -1]
    design = decompose(X)
    coef = design.basis @ np.linalg.lstsq((X - design.mean) @ design.basis, y)[0]
    new = np.array([[0, 0, 0, 0.5], [0, 1, 0, 0.5]])
    with pytest.warns(UnidentifiedRowWarning, match="row 0 of X"):
        rows = design.identify(new)
    minimum_norm = np.linalg.pinv((X - X.mean(0)) / X.std(0), rtol=1e-10) @ y
    expected = (new - X.mean(0)) / X.std(0) @ minimum_norm
    assert_allclose((rows - design.mean) @ coef, expected)
    assert_array_equal(rows[1], new[1])
    assert not new[0, :3].any()


def test_new_rows_of_wide_data_are_no_surprise():
    X = np.random.default_rng(0).normal(size=(20, 30))
    assert decompose(X[:10], flat=False).identify(X) is X


def test_no_copy_of_a_tall_matrix_is_made():
    X = np.random.default_rng(0).normal(size=(100_000, 20))
    tracemalloc.start()
    decompose(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3


def test_tempering_gives_every_indicator_one_unit_and_spares_normal_columns():
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.normal(size=20_000), *(7.0 * (np.arange(20_000) < k) for k in (1, 500))]
    )
    weight = rng.integers(1, 3, len(X)) * 1.0
    design = Design.from_data(X, weight, flat=False, tempered=True)
    assert_allclose(design.sd[0], 1, rtol=0.02)
    assert_allclose(design.sd[1:], 7 / np.sqrt(2 * np.pi))
    whitened = (X - design.mean) @ design.basis
    assert_allclose(np.cov(whitened.T, aweights=weight, ddof=0), np.eye(3), atol=1e-9)
    axes = design.basis * design.sd[:, None] * design.spread
    assert_allclose(axes.T @ axes, np.eye(3), atol=1e-9)
