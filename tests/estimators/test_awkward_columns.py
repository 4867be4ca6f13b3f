"""Covariates as people really bring them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skflexsurv import (
    BayesianTwoPieceRegressor,
    PriorWarning,
    UnidentifiedRowWarning,
    make_target,
)
from tests.estimators.cases import (
    assert_predicts,
    assert_same_distribution,
    assert_same_draws,
    every_aft_class,
    every_class,
    fit,
    location_draws,
    predictions,
    right_censored,
    simulate,
)

X, Y = right_censored()
DUMMIES = np.eye(3)[np.digitize(X[:, 0], [-0.8, 0.3])]
FULL_RANK = np.column_stack([X[:, 1], DUMMIES[:, :2]])


@every_class
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize(
    "extra", [np.full(120, 0.1), np.zeros(120), X[:, 1], 3 - X[:, 1], DUMMIES[:, 2]]
)
def test_an_aliased_column_changes_no_prediction(cls, container, extra):
    padded = container(np.column_stack([FULL_RANK, extra]))
    model = fit(cls, padded, Y)
    assert not model.posterior_["coef"][..., -1].any()
    assert model.summary()["aliased"].sum() == 1
    assert_allclose(
        model.predict_median(padded),
        fit(cls, FULL_RANK, Y).predict_median(FULL_RANK),
        rtol=1e-4,
    )


@every_class
def test_the_proper_prior_drops_only_constant_columns(cls):
    model = fit(cls, np.column_stack([DUMMIES, np.ones(120)]), Y, coef_prior=1.0)
    assert_array_equal(model.posterior_["coef"].any(axis=(0, 1)), [1, 1, 1, 0])


@every_class
@pytest.mark.parametrize("coef_prior", ["auto", 2.5])
def test_an_unseen_category_does_not_depend_on_column_order(cls, coef_prior):
    found = []
    for order in ([0, 1, 2], [2, 0, 1], [1, 2, 0]):
        model = fit(cls, DUMMIES[:, order], Y, coef_prior=coef_prior, n_draws=4000)
        with pytest.warns(UnidentifiedRowWarning, match="row 1 of X.*unseen category"):
            found.append(model.predict_median([[1, 0, 0], [0, 0, 0]])[1])
    # Taking the last column as the reference would spread them over this range.
    contrast = np.ptp(model.predict_median(np.eye(3)))
    assert np.ptp(found) < contrast / (20 if coef_prior == "auto" else 3)


@every_class
def test_a_category_that_is_absent_from_the_training_rows_warns(cls):
    model = fit(cls, np.column_stack([X, np.zeros(120)]), Y)
    with pytest.warns(UnidentifiedRowWarning) as caught:
        first, second = model.predict_median([[0, 0, 0], [0, 0, 1]])
    assert first == second
    assert [warning.filename for warning in caught] == [__file__]


@every_class
def test_a_category_without_events_barely_moves_the_others(cls):
    X, time, event = simulate(200, 3)
    rare = ~event & (np.cumsum(~event) <= 4)
    frame = pd.DataFrame(X, columns=list("abc")).assign(rare=rare)
    y = make_target(time=time, event=event)
    with pytest.warns(PriorWarning, match="'rare'") as caught:
        model = cls(random_state=0).fit(frame, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert (model.propriety_.prior, model.propriety_.columns) == ("proper", ("rare",))
    assert_predicts(model, frame, y)
    others = fit(cls, X[~rare], y[~rare], n_draws=4000)
    sd = others.posterior_["coef"].std(axis=(0, 1))
    assert (np.abs(model.coef_[:3] - others.coef_) < 0.35 * sd).all()


@every_class
def test_wide_data_beat_the_intercept_alone(cls):
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(340, 1))
    X = factor + rng.normal(size=(340, 60))
    y = np.exp(2 + 0.4 * factor[:, 0] + 0.3 * rng.normal(size=340))
    with pytest.warns(PriorWarning, match="too few events"):
        model = fit(cls, X[:40], y[:40])
    alone = fit(cls, np.ones((40, 1)), y[:40])
    gain = model.log_predictive(X[40:], y[40:]) - alone.log_predictive(
        np.ones((300, 1)), y[40:]
    )
    assert gain.mean() > 2 * gain.std() / np.sqrt(300)
    assert model.propriety_.coef_sd < 0.2


@every_class
@pytest.mark.parametrize("coef_prior", ["auto", 2.5])
def test_no_covariates(cls, coef_prior):
    ones = np.ones((120, 1))
    model = fit(cls, ones, Y, coef_prior=coef_prior)
    assert_predicts(model, ones, Y)
    assert_allclose(
        model.predict_median(ones[:5]), np.full(5, model.predict_median([[1]])[0])
    )


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


@every_class
@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda X: pd.DataFrame(X, columns=["a", "b"]).astype({"a": bool, "b": "Int64"}),
        lambda X: pl.DataFrame(X, schema=["a", "b"]).cast({"a": pl.Boolean}),
        np.ndarray.tolist,
        np.float32,
        np.uint8,
        np.bool_,
        lambda X: X.astype(object),
        np.asfortranarray,
        read_only,
        sparse.csc_array,
    ],
)
def test_any_container_gives_the_same_fit(cls, convert):
    binary = (X > 0) * 1.0
    given = convert(binary.copy())
    model, expected = fit(cls, given, Y), fit(cls, binary, Y)
    assert_same_draws(model, expected)
    assert_allclose(model.predict_median(given), expected.predict_median(binary))
    dense = given.toarray() if sparse.issparse(given) else np.asarray(given, float)
    assert_array_equal(dense, binary)


@every_class
@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_the_model_does_not_alias_the_callers_arrays(cls, container):
    X, time, _ = simulate()
    given = [container(X), time.copy(), np.ones(120)]
    model, expected = fit(cls, *given), fit(cls, X, time)
    assert_array_equal(given[1], time)
    for array in given:
        array[:] = 7
    model.posterior_["intercept"][:] = 0
    assert_allclose(model.criteria(), expected.criteria())


@every_class
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frame: frame.assign(a=np.nan), "contains NaN"),
        (
            lambda frame: frame.assign(a=pd.array([None] * 120, "Float64")),
            "contains NaN",
        ),
        (lambda frame: frame.assign(a=np.inf), "contains infinity"),
        (lambda frame: frame.assign(a="high"), "Column .a. of X holds text"),
        (lambda frame: frame[["b", "a"]], "same order"),
        (lambda frame: frame.rename(columns={"a": "c"}), "unseen at fit time"),
    ],
)
def test_bad_columns_get_a_clear_error_from_every_method(cls, spoil, message):
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = fit(cls, frame, Y)
    for call in predictions(model, spoil(frame), Y).values():
        with pytest.raises(ValueError, match=message):
            call()
    if list(spoil(frame)) == ["a", "b"]:
        with pytest.raises(ValueError, match=message):
            model.fit(spoil(frame), Y)
        assert vars(model) == model.get_params()


@every_class
def test_a_timestamp_column_is_as_good_as_a_centred_one(cls):
    stamped = X * [3600, 1] + [1.7e9, 0]
    assert_same_distribution(
        location_draws(fit(cls, stamped, Y), stamped[:5]),
        location_draws(fit(cls, X, Y), X[:5]),
    )


@every_class
@pytest.mark.parametrize(
    ("X", "params", "message"),
    [
        (np.broadcast_to(0.0, (10, 10_001)), {}, "10,000 with at most.*PCA"),
        (np.broadcast_to(0.0, (10**7, 1001)), {}, "limit is 1,000 columns"),
        ([[0] * 10_001] * 2, {}, "limit is 1,000 columns"),
        (sparse.coo_array((10**6, 501)), {}, "limit of 500,000,000 values"),
        (np.vstack([[0, 1.7e308], X[1:]]), {}, "X is beyond the limit .* row 0"),
        (X, {"n_draws": 10**9}, "Lower n_draws"),
    ],
)
def test_inputs_over_a_limit_are_refused(cls, X, params, message):
    with pytest.raises(ValueError, match=message):
        fit(cls, X, np.resize(Y, min(np.shape(X)[0], 10**6)), **params)


@every_aft_class
def test_an_array_over_the_limit_is_refused(cls):
    model = fit(cls, X, Y)
    curves = model.predict_survival_function(np.zeros((100_000, 2)))
    with pytest.raises(ValueError, match="limit"):
        curves(np.arange(100_000.0))


@pytest.mark.slow
def test_the_widest_input_allowed_fits():
    X = np.random.default_rng(0).normal(size=(12, 10_000))
    model = fit(BayesianTwoPieceRegressor, X, X[:, 0], coef_prior=0.01, n_draws=4000)
    assert np.isfinite(model.predict_median(X)).all()


@every_aft_class
def test_a_rare_category_without_events_gets_a_plausible_time(cls):
    """The rarer the category, the smaller its sd; its prediction must not follow."""
    ratios = []
    for n_rows in (200, 5000):
        rows, time, event = simulate(n_rows)
        rows[0], time[0], event[0] = 0, np.exp(2), False
        rows = np.column_stack([rows, np.arange(n_rows) == 0])
        with pytest.warns(PriorWarning, match="coef_prior='proper'"):
            model = fit(cls, rows, make_target(time=time, event=event))
        ratios.append(model.predict_median(rows[:1])[0] / time[0])
        # Censored at the others' median, the effect is nearly its prior's upper half.
        prior_sd = 2.5 * np.log(time).std() * np.sqrt(2 * np.pi)
        assert_same_distribution(
            model.posterior_["coef"][..., 2].ravel(),
            np.abs(np.random.default_rng(0).normal(0, prior_sd, 4000)),
        )
    assert max(ratios) < 200


@every_class
def test_the_proper_prior_can_be_named(cls):
    rows = np.column_stack([X, ~Y["event"] & (X[:, 0] > 1)])
    with pytest.warns(PriorWarning):
        automatic = fit(cls, rows, Y)
    assert_same_draws(fit(cls, rows, Y, coef_prior="proper"), automatic)


@every_class
def test_masked_values_are_missing(cls):
    with pytest.raises(ValueError, match="NaN"):
        fit(cls, np.ma.masked_greater(X, 1), Y)
    assert_same_draws(fit(cls, np.ma.masked_greater(X, 100), Y), fit(cls, X, Y))


@every_class
def test_a_vanishing_column_is_refused_by_name(cls):
    with pytest.raises(ValueError, match=r"varies by less than .* in 'x1'"):
        fit(cls, X * [1, 1e-170], Y)


@every_aft_class
def test_elapsed_can_be_a_column(cls):
    model, elapsed = fit(cls, X, Y), pd.DataFrame({"elapsed": [1.0, 5.0]})
    assert_array_equal(
        model.predict_residual_life(X[:2], elapsed),
        model.predict_residual_life(X[:2], [1, 5]),
    )
