"""Draws, summaries, contrasts and counts, against brute force over the draws."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import simpson
from sklearn.base import clone

from skflexsurv import BayesianTwoPieceAFT, contrast
from skflexsurv._prediction import mix_curves
from tests import reference_data
from tests.prediction.cases import FAMILIES, fitted, log_survival_by_draw

TIMES = np.array([30.0, 8.0])
SOME = np.s_[::100]  # the draws that are checked


def survival(name, row, times):
    """Return survival at times of shape (points, 1 or draws), under `SOME` draws."""
    return np.exp(log_survival_by_draw(fitted(name)[0], row, times, SOME))


def check_draws(curve, truth):
    """Check every quantity of one curve against its survival function."""
    times = TIMES[:, None]

    def found(quantity, at):
        return curve.draws(quantity, at)[..., SOME]

    assert_allclose(found("survival", TIMES), truth(times), rtol=1e-9)
    assert_allclose(found("cumulative_hazard", TIMES), -np.log(truth(times)), rtol=1e-8)
    before, after = (np.log(truth(times * f)) for f in (1 - 1e-6, 1 + 1e-6))
    assert_allclose(
        found("hazard", TIMES), (before - after) / (2e-6 * times), rtol=1e-3
    )
    root = np.linspace(1e-9, 1, 101)[:, None]
    areas = [simpson(2 * t * root * truth(t * root**2), dx=0.01, axis=0) for t in TIMES]
    assert_allclose(found("restricted_mean", TIMES), areas, rtol=0.001)
    assert_allclose(
        truth(found("quantile", [0.1, 0.3])).T, [[0.9, 0.7]] * 40, atol=1e-5
    )


@pytest.mark.parametrize("name", [*FAMILIES, "cure_and_scale", "groups"])
def test_draws_of_plain_averaged_and_residual_curves(name):
    model, X, _ = fitted(name)
    X = X[X[:, 0] < 0.5][:2]  # with few cured
    curves = model.predict_survival_function(X)

    def remaining(row, times):
        return survival(name, row, 12 + times) / survival(name, row, np.array([[12.0]]))

    check_draws(curves[1], lambda t: survival(name, X[1], t))
    check_draws(curves.residual_life(12)[0], lambda t: remaining(X[0], t))
    check_draws(
        curves.average([1, 3]),
        lambda t: (survival(name, X[0], t) + 3 * survival(name, X[1], t)) / 4,
    )


@pytest.fixture
def curves():
    model, X, _ = fitted("logistic")
    return model.predict_survival_function(X[:4])


def test_draws_follow_the_posterior_and_drop_axes(curves):
    model, X, _ = fitted("rmw_none")
    draws = {k: v.reshape(-1, *v.shape[2:]) for k, v in model.posterior_.items()}
    law = stats.weibull_min(
        draws["shape"], scale=np.exp(draws["intercept"] + draws["coef"] @ X[0])
    )
    assert_allclose(
        model.predict_survival_function(X)[0].draws("quantile", 0.1), law.ppf(0.1)
    )
    for quantity in "survival", "hazard", "restricted_mean", "quantile":
        assert curves.draws(quantity, [0.2, 0, 1]).shape == (4, 3, 4000)
        assert curves.draws(quantity, 0.2).shape == (4, 4000)
        assert curves[0].draws(quantity, 0.2).shape == (4000,)
        assert curves[:0].summary(quantity, [0.2]).shape == (0, 3)
        assert curves.summary(quantity, []).shape == (0, 3)


@pytest.mark.parametrize(
    ("quantity", "at", "top"),
    [("survival", TIMES, 1), ("quantile", [0.1], np.inf), ("restricted_mean", [9], 9)],
)
def test_summary_holds_the_draws_percentiles(curves, quantity, at, top):
    values = curves.draws(quantity, at).reshape(-1, 4000)
    median, low, high = np.quantile(values, [0.5, 0.1, 0.9], axis=1)
    assert_allclose(curves.summary(quantity, at, 0.8).T, [median, low, high])
    lower, upper = (
        curves.summary(quantity, at, 0.9, side) for side in ("lower", "upper")
    )
    assert_allclose(lower.T, [median, low, np.full_like(low, top)])
    assert_allclose(upper.T, [median, 0 * low, high])


def test_contrasts_pair_the_draws_of_one_fit(curves):
    stored = pickle.loads(pickle.dumps(curves))
    for a, b in (curves[:2], stored[2:]), (curves.residual_life(5), curves.average()):
        first, second = (some.draws("hazard", TIMES) for some in (a, b))
        for kind, values in ("difference", first - second), ("ratio", first / second):
            expected = [
                *np.quantile(values, [0.5, 0.05, 0.95], axis=-1),
                (first > second).mean(-1),
            ]
            found = contrast(a, b, "hazard", TIMES, kind, 0.9)
            assert list(found) == ["median", "lower", "upper", "p_greater"]
            assert_allclose(found.T, np.reshape(expected, (4, -1)))


def test_contrasts_between_fits_are_independent():
    # Twin fits with one seed have nearly the same draws, in the same order.
    model, X, y = fitted("logistic")
    twins = (
        model,
        clone(model).fit(X * (1 + 1e-9), y),
        clone(model).set_params(n_draws=2000).fit(X, y),
    )
    a, *others = (m.predict_survival_function(X[:1])[0] for m in twins)
    sd = 2**0.5 * a.draws("survival", 20).std()
    for b in others:
        median, lower, upper, p_greater = contrast(a, b, "survival", 20).iloc[0]
        # Four Monte Carlo errors, at 2,000 draws.
        assert_allclose(
            [median, lower, upper], np.array([0, -1.96, 1.96]) * sd, atol=0.24 * sd
        )
        assert p_greater == pytest.approx(0.5, abs=0.045)


def test_standardised_contrast_is_close_to_flexsurv():
    """The values are those of flexsurv 2.3.2, on colon's recurrences.

    fit <- flexsurvreg(Surv(time, status) ~ treated + node4 + age, dist = "lnorm")
    standsurv(fit, type = "rmst", t = 1825, contrast = "difference", ci = TRUE,
              at = list(list(treated = 0), list(treated = 1)), trans = "none")
    """
    X, y = reference_data.load_structured("colon")
    model = BayesianTwoPieceAFT(family="normal", skew=0.0, random_state=0).fit(X, y)
    arms = [
        model.predict_survival_function(X.assign(treated=k)).average() for k in (1, 0)
    ]
    for quantity, expected in (
        ("restricted_mean", [217.9, 135.091, 300.709]),
        ("survival", [0.14814, 0.0905397, 0.20574]),  # type = "survival"
    ):
        found = contrast(*arms, quantity, 1825).iloc[0]
        # Four Monte Carlo errors of a limit, at 2,000 effective draws.
        assert_allclose(found[:3], expected, atol=0.06 * (expected[2] - expected[1]))
        assert found["p_greater"] > 0.999


def test_event_count_is_binomial_within_each_draw(curves):
    fleet, units = curves.residual_life([0, 5, 10, 40]), np.array([300, 0, 200, 1])
    counts = fleet.event_count([6, 0, 2, np.inf], units, random_state=0)
    assert_array_equal(counts[[1, 3]].T, [[0, 501]] * 4000)
    assert (counts[2] <= counts[0]).all()
    for count, time in (
        (counts[0], 6),
        (counts[2], 2),
        (fleet.event_count(6, units, 1), 6),
    ):
        chance = 1 - fleet.draws("survival", time)
        z = (count - units @ chance) / np.sqrt(units @ (chance * (1 - chance)))
        assert abs(z.mean()) < 4 / 4000**0.5
        assert abs(z.std() - 1) < 4 / 8000**0.5


def test_a_column_of_samples_shares_one_draw():
    model, X, _ = fitted("six_rows")
    curves = model.predict_survival_function(X[[0] * 400])
    time = curves[0].quantile(0.5)
    for some in curves, curves.residual_life(time / 2):
        shares = (some.sample(500, random_state=0) > time).mean(axis=0)
        rng = np.random.default_rng(1)
        expected = rng.binomial(400, some[0].draws("survival", time)) / 400
        assert stats.ks_2samp(shares, expected).pvalue > 1e-3


def test_pooled_draws_are_the_members_in_proportion():
    X = fitted("logistic")[1][:3]
    members = [
        fitted(name)[0].predict_survival_function(X) for name in ("laplace", "rmw_none")
    ]
    even, uneven = (
        mix_curves(members, [1, 1]),
        mix_curves([*members, members[0]], [1, 4, 0]),
    )
    for derive in (
        lambda c: c[0],
        lambda c: c.average(),
        lambda c: c.residual_life(9)[1],
    ):
        for quantity, at in (
            ("survival", 20),
            ("quantile", 0.1),
            ("restricted_mean", 30),
            ("hazard", 9),
        ):
            first, second = (derive(m).draws(quantity, at) for m in members)
            both = np.append(first, second)
            assert_allclose(derive(even).draws(quantity, at), both, rtol=1e-4)
            assert_allclose(
                derive(uneven).draws(quantity, at),
                np.append(first[::4], second),
                rtol=1e-4,
            )
    limits = np.quantile(even.draws("survival", TIMES), [0.025, 0.975], axis=-1)
    assert_allclose(even.interval(TIMES), limits, atol=1e-6)
    assert stats.kstest(uneven[0](uneven[0].sample(2000, 0)), "uniform").pvalue > 1e-3
    assert (contrast(uneven, pickle.loads(pickle.dumps(uneven)), "hazard", 9) == 0).all(
        axis=None
    )


def test_background_by_row(curves):
    hazards = np.outer([0, 1, 2, 3], [0.01, 0, 0.03])
    total = curves.with_background([0, 10, 20], hazards)
    cumulative = hazards @ [[10, 8], [10, 0], [10, 0]]
    assert_allclose(total(TIMES), curves(TIMES) * np.exp(-cumulative))
    assert_allclose(total.hazard(TIMES), curves.hazard(TIMES) + hazards[:, [2, 0]])
    assert_allclose(
        total[[3, 1]].draws("cumulative_hazard", TIMES),
        (curves.draws("cumulative_hazard", TIMES) + cumulative[..., None])[[3, 1]],
    )
    assert_array_equal(total([0, np.inf]), [[1, 0]] * 4)
    excess = contrast(total, curves, "cumulative_hazard", 30)  # the draws stay paired
    assert_allclose(excess[["lower", "upper"]], cumulative[:, [0, 0]])
    assert_array_equal(pickle.loads(pickle.dumps(total))(TIMES), total(TIMES))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["Ada", "Bo", "Cy"], name="patient"),
        pd.Index([7, 3, 3]),
        pd.MultiIndex.from_arrays([[1, 1, 2], ["a", "b", "a"]], names=["lot", "unit"]),
    ],
)
def test_frames_and_legends_keep_the_index(index):
    X, y = fitted("logistic")[1:]
    X = pd.DataFrame(X, columns=list("abc"))
    model = BayesianTwoPieceAFT(n_draws=400, random_state=0).fit(X, y)
    curves = model.predict_survival_function(X[:3].set_axis(index))
    for same in curves, curves.residual_life(1), pickle.loads(pickle.dumps(curves)):
        pd.testing.assert_index_equal(same.to_frame(TIMES).index, index)
    assert curves[[2, 0]].summary("quantile", 0.1).index.equals(index[[2, 0]])
    assert curves[1].to_frame(TIMES).index.equals(index[[1]])
    long = contrast(curves[0], curves, "survival", TIMES).index
    assert long.droplevel("time").equals(index.repeat(2))
    assert list(long.get_level_values("time")) == [*TIMES] * 3
    assert list(curves[0].summary("hazard", TIMES).index) == [*TIMES]
    legend = curves.plot(Figure().subplots(), level=None).get_legend().get_texts()
    assert all(
        str(row) in text.get_text() for row, text in zip(index, legend, strict=True)
    )


def test_a_series_in_another_order_is_refused():
    X, y = fitted("logistic")[1:]
    X = pd.DataFrame(X, columns=list("abc"))
    model = BayesianTwoPieceAFT(n_draws=400, random_state=0).fit(X, y)
    rows, ages = X.loc[[2, 0, 1]], pd.Series([10, 20, 30])
    curves = pickle.loads(pickle.dumps(model.predict_survival_function(rows)))
    for call in (
        curves.residual_life,
        curves.restricted_mean,
        curves.restricted_mean_interval,
        curves.average,
        lambda values: curves.event_count(5, values),
        lambda values: curves.with_background([0], values.to_frame()),
        lambda values: model.predict_residual_life(rows, values),
    ):
        call(ages[rows.index])
        with pytest.raises(ValueError, match="same index labels in different orders"):
            call(ages)
    # An array's rows have no labels to contradict.
    model, X, _ = fitted("logistic")
    found = model.predict_residual_life(X[:3], ages[::-1])
    assert_array_equal(found, model.predict_residual_life(X[:3], [30, 20, 10]))


def test_one_curve_takes_many_ages(curves):
    ages = pd.Series([0, 10, 50], index=list("xyz"))
    expected = curves[[1, 1, 1]].residual_life(ages)(TIMES)
    for one in curves[1], curves[1:2]:
        frame = one.residual_life(ages).to_frame(TIMES)
        assert_array_equal(frame, expected)
        assert frame.index.equals(ages.index)
    assert curves.average().residual_life(ages).event_count(5).shape == (4000,)


def test_curves_stored_by_the_first_release_load():
    data = (Path(__file__).parent / "stored" / "curves-1.pkl").read_bytes()
    for curves, expected in pickle.loads(data):
        assert_allclose(curves([0.5, 1, 3]), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.draws("rmst", 1), "quantity must be one of"),
        (lambda c: c.draws("restricted_mean", np.inf), "finite"),
        (lambda c: c.summary("quantile", 10), "between 0 and 1"),
        (lambda c: c.summary("survival", 1, side="left"), "side must be"),
        (lambda c: c.summary("survival", 1, level=95), "level must be"),
        (lambda c: c.incidence(1, 1), "CompetingRisksAFT"),
        (lambda c: c[[0] * 1000].draws("survival", np.arange(200)), "over the limit"),
        (lambda c: contrast(c, c[:2], "survival", 1), "4 curves and b has 2"),
        (lambda c: contrast(c, c, "survival", 1, "odds"), "kind must be"),
        (lambda c: c.event_count(1, [1, 2, 0.5, 1]), "whole number in row 2"),
        (lambda c: c.with_background([1, 2], [0, 0]), "start at 0"),
        (lambda c: c.with_background([0, 2], [0, 0, 0]), r"shape \(2,\) or \(4, 2\)"),
        (lambda c: c.with_background([0], [np.nan]), "hazards must be finite"),
    ],
)
def test_bad_arguments(curves, call, message):
    with pytest.raises(ValueError, match=message):
        call(curves)
