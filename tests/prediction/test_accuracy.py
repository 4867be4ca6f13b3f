"""The promised accuracy, against the average over all draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import simpson
from scipy.special import logsumexp

from skflexsurv import BayesianTwoPieceAFT, make_target
from skflexsurv._model.likelihood import pointwise_log_likelihood
from skflexsurv._prediction import rows as rows_module
from tests import reference_data
from tests.prediction.cases import (
    FAMILIES,
    HARD,
    fitted,
    log_survival,
    log_survival_by_draw,
    near_and_far,
    residual_quantile,
    simulate,
)

every_case = pytest.mark.parametrize("name", [*FAMILIES, *HARD])
KINKED = ["lung_laplace", "bcdeter", "left_wall", "right_wall"]
LEVELS = np.array([0.01, 0.2, 0.5, 0.9, 0.99])


def check_quantiles(model, X, elapsed, found):
    """Check that the true curve crosses each level within 1% of its quantile."""
    start = log_survival(model, X, elapsed[:, None]) if elapsed.any() else 0
    before, after = (
        log_survival(model, X, elapsed[:, None] + factor * found) - start
        for factor in (0.99, 1.01)
    )
    assert (before > np.log1p(-LEVELS)).all()
    assert (after < np.log1p(-LEVELS)).all()


@every_case
def test_survival(name):
    model, X, _ = fitted(name)
    curves = model.predict_survival_function(X := near_and_far(X, 10))
    low, middle, high = np.median(curves.quantile([0.01, 0.5, 0.99]), axis=0)
    times = np.geomspace(max(low, middle / 50), min(high, middle * 50), 360)
    expected = np.exp(log_survival(model, X, times[::7]))
    assert_allclose(curves(times)[:, ::7], expected, atol=0.002)  # interpolated
    assert_allclose(curves(times[::56]), expected[:, ::8], atol=0.002)


@every_case
def test_quantiles_and_residual_life(name):
    model, X, _ = fitted(name)
    X = near_and_far(X, 8)
    quantiles = model.predict_quantile(X, LEVELS)
    check_quantiles(model, X, np.zeros(len(X)), quantiles)
    assert_allclose(model.predict_median(X), quantiles[:, 2], rtol=1e-12)
    for elapsed in *quantiles[:, [0, 2, 4]].T, model.predict_quantile(X, 0.44):
        check_quantiles(
            model, X, elapsed, model.predict_residual_life(X, elapsed, LEVELS)
        )


@every_case
def test_hazard_and_density(name):
    model, X, _ = fitted(name)
    X = near_and_far(X, 8)
    levels = [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99]
    curves = model.predict_survival_function(X)
    for row, curve, times in zip(X, curves, curves.quantile(levels), strict=True):
        before, after = log_survival(model, [row] * 2, np.outer([1, 1 + 1e-5], times))
        hazard = (before - after) / (1e-5 * times)
        assert_allclose(curve.hazard(times), hazard, rtol=0.01)
        many = np.append(times, np.geomspace(times[0], times[-1], 40))
        assert_allclose(curve.hazard(many)[:8], hazard, rtol=0.01)
        assert_allclose(curve.density(times), hazard * np.exp(before), rtol=0.01)


@pytest.mark.parametrize(
    "name", ["logistic", "imotor", "heavy_tails", "large", *KINKED]
)
def test_residual_curves(name):
    model, X, _ = fitted(name)
    X = X[np.argsort(model.predict_median(X))[-6:]]
    elapsed = model.predict_quantile(X, 0.98).min()
    times = np.linspace(0, 3 * elapsed, 300)
    logs = log_survival(model, X, elapsed + times[::10])
    for given in (elapsed, np.full(len(X), elapsed)):
        found = model.predict_survival_function(X).residual_life(given)(times)
        assert_allclose(found[:, ::10], np.exp(logs - logs[:, :1]), atol=0.002)


@every_case
def test_log_predictive_in_the_body_and_the_tails(name):
    model, X, y = fitted(name)
    far = near_and_far(X, 10)
    times = model.predict_median(far) * np.geomspace(1e-4, 1e4, len(far))
    outliers = make_target(time=times, event=np.arange(len(far)) % 2)
    for rows, target in ((X[:150], y[:150]), (far, outliers)):
        values = pointwise_log_likelihood(
            model._fit.draws, rows, model._read_target(target)
        )
        expected = logsumexp(values, axis=1, b=1 / values.shape[1])
        assert_allclose(model.log_predictive(rows, target), expected, atol=0.02)


def test_log_predictive_needs_few_draws_on_large_data(monkeypatch):
    model, X, y = fitted("large")
    work = []

    def counting(draws, rows, observations):
        work.append(len(draws) * len(rows))
        return pointwise_log_likelihood(draws, rows, observations)

    monkeypatch.setattr(rows_module, "pointwise_log_likelihood", counting)
    model.log_predictive(X, y)
    assert 0 < sum(work) < 200 * len(X)


def test_against_scipy_from_the_public_posterior():
    _, X, y = fitted("normal")
    model = BayesianTwoPieceAFT(family="normal", skew=0.0, random_state=0).fit(X, y)
    draws = {k: v.reshape(-1, *v.shape[2:]) for k, v in model.posterior_.items()}
    median = np.exp(draws["intercept"] + draws["coef"] @ X[0])
    law = stats.lognorm(draws["scale"], scale=median)
    curve = model.predict_survival_function(X[:1])[0]
    times = model.predict_median(X[:1]) * np.array([0.1, 0.5, 1, 3, 20])
    survival, density = law.sf(times[:, None]), law.pdf(times[:, None])

    assert_allclose(curve(times), survival.mean(axis=1), atol=0.002)
    assert_allclose(curve.density(times), density.mean(axis=1), rtol=0.01)
    hazard = density.mean(axis=1) / survival.mean(axis=1)
    assert_allclose(curve.hazard(times), hazard, rtol=0.01)
    many = np.append(times, np.linspace(1, 100, 50))
    assert_allclose(curve.hazard(many)[:5], hazard, rtol=0.01)

    def limits(values, level=0.9):
        return np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=-1)

    assert_allclose(curve.interval(times, level=0.9), limits(survival), atol=5e-4)
    dense = np.append(times, np.geomspace(times[0], times[-1], 200))
    assert_allclose(
        np.array(curve.interval(dense))[:, :5], limits(survival, 0.95), atol=0.002
    )
    assert_allclose(
        curve.hazard_interval(times, level=0.9), limits(density / survival), rtol=0.005
    )
    assert_allclose(
        curve.quantile_interval(0.3, level=0.9), limits(law.ppf(0.3)), rtol=0.002
    )

    remaining = law.isf(law.sf(times[2]) / 2) - times[2]
    found = curve.residual_life(times[2]).quantile_interval(0.5, level=0.9)
    assert_allclose(found, limits(remaining), rtol=0.003)

    for horizon in (*times, 1e9):
        below = stats.norm.cdf(
            np.log(horizon / median) / draws["scale"] - draws["scale"]
        )
        means = law.mean() * below + horizon * law.sf(horizon)
        assert curve.restricted_mean(horizon) == pytest.approx(means.mean(), rel=0.003)
        found = curve.restricted_mean_interval(horizon, level=0.9)
        assert_allclose(found, limits(means), rtol=0.002)

    a, b, c = times[1:4]
    target = make_target(
        lower=[b, b, 0, a, c], upper=[b, np.inf, a, c, c], entry=[0, 0, 0, 0, b]
    )
    each = [
        law.pdf(b),
        law.sf(b),
        law.cdf(a),
        law.cdf(c) - law.cdf(a),
        law.pdf(c) / law.sf(b),
    ]
    assert_allclose(
        curve.log_predictive(target), np.log(np.mean(each, axis=1)), atol=1e-3
    )
    assert_allclose(
        model.log_predictive(X[[0] * 5], target), curve.log_predictive(target)
    )


@pytest.mark.parametrize("name", ["laplace", "heavy_tails", "left_wall", "imotor"])
def test_restricted_mean_is_the_area_under_the_curve(name):
    model, X, _ = fitted(name)
    horizon = model.predict_median(X[:3]) * [0.7, 4, 300]
    times = horizon[:, None] * np.geomspace(1e-6, 1, 400)
    expected = np.trapezoid(
        np.exp(log_survival(model, X[:3], times)) * times, np.log(times)
    )
    found = model.predict_survival_function(X[:3]).restricted_mean(horizon)
    assert_allclose(found, expected, rtol=0.005)


@every_case
def test_restricted_mean_and_its_limits(name):
    model, X, _ = fitted(name)
    X = near_and_far(X, 2)
    horizon = model.predict_median(X) * [0.01, 0.7, 1.2, 30, 4]
    means = []
    for row, end in zip(X, horizon, strict=True):
        u = np.log(end) - np.linspace(4, 0, 161) ** 2
        survival = np.exp(log_survival_by_draw(model, row, np.exp(u)))
        integrand = survival * np.exp(u)[:, None]
        means.append(integrand[0] + simpson(integrand, x=u, axis=0))
    curves = model.predict_survival_function(X)
    assert_allclose(curves.restricted_mean(horizon), np.mean(means, 1), rtol=0.005)
    shared = [curves.restricted_mean(end)[k] for k, end in enumerate(horizon)]
    assert_allclose(shared, np.mean(means, 1), rtol=0.005)  # from lookup tables
    limits = np.quantile(means, [0.025, 0.975], axis=1, method="nearest")
    assert_allclose(curves.restricted_mean_interval(horizon), limits, rtol=0.005)


@every_case
def test_bands_at_many_times(name):
    model, X, _ = fitted(name)
    curves = model.predict_survival_function(X := near_and_far(X, 3))
    low, middle, high = np.median(curves.quantile([0.01, 0.5, 0.99]), axis=0)
    times = np.geomspace(max(low, middle / 50), min(high, middle * 50), 200)
    before, after = (
        np.array([log_survival_by_draw(model, row, factor * times[::7]) for row in X])
        for factor in (1, 1 + 1e-6)
    )
    survival = np.sort(np.exp(before))
    hazard = np.sort((before - after) / (1e-6 * times[::7, None]))
    for level, place in (0.95, 100), (0.5, 1000):
        lower, upper = expected = np.moveaxis(survival[..., [place, -1 - place]], 2, 0)
        found = np.array(curves.interval(times, level=level))[..., ::7]
        bound = np.maximum(0.002, 0.04 * (upper - lower))
        assert (np.abs(found - expected) <= bound).all()

        promised = (lower > 1e-6) & (upper < 1 - 1e-6)
        expected = np.log(hazard[promised][:, [place, -1 - place]].T)
        found = np.array(curves.hazard_interval(times, level=level))[..., ::7]
        bound = np.maximum(0.01, 0.04 * np.diff(expected, axis=0))
        assert (np.abs(np.log(found[:, promised]) - expected) <= bound).all()


@pytest.mark.parametrize("name", ["large", "right_wall", "eventless_category"])
def test_band_of_an_average_of_many_rows(name):
    model, X, _ = fitted(name)
    X = X[:600]
    average = model.predict_survival_function(X).average()
    times = np.geomspace(*average.quantile([0.02, 0.98]), 100)
    total = sum(np.exp(log_survival_by_draw(model, row, times[::24])) for row in X)
    expected = np.quantile(total / len(X), [0.025, 0.975], axis=1)
    assert_allclose(np.array(average.interval(times))[:, ::24], expected, atol=0.001)


def test_quantiles_far_out_match_a_root_finder():
    model, X, _ = fitted("logistic")
    q = np.array([1e-6, 0.001, 0.999, 1 - 1e-6])
    assert_allclose(
        model.predict_quantile(X[:1], q)[0],
        residual_quantile(model, X[0], 0, q),
        rtol=0.01,
    )


@pytest.mark.parametrize("record", reference_data.records())
def test_reference_predictions(record):
    model, X, y = reference_data.fit_record(record, random_state=0)
    expected, first = record["first_row"], X[:1]
    curve = model.predict_survival_function(first)[0]
    for time, survival in expected["survival"].items():
        assert curve(float(time)) == pytest.approx(survival, abs=0.01)
    assert model.predict_median(first)[0] == pytest.approx(expected["median"], rel=0.05)
    for elapsed, remaining in expected["median_residual_life"].items():
        found = model.predict_residual_life(first, float(elapsed))[0]
        assert found == pytest.approx(remaining, rel=0.05)
    if lifetimes := record.get("table_3_total_lifetime"):
        rows = np.flatnonzero(~y["event"])[:5]
        elapsed = y["time"][rows]
        q = [0.05, 0.25, 0.5, 0.75, 0.95]
        remaining = model.predict_residual_life(X.iloc[rows], elapsed, q)
        totals = np.array([lifetimes[str(time)] for time in elapsed])
        assert_allclose(remaining, totals - elapsed[:, None], rtol=0.05)


@pytest.mark.parametrize("name", ["right_wall", "left_wall", "large"])
def test_interpolation_across_corners(name):
    model, X, _ = fitted(name)
    curves, times = model.predict_survival_function(X[:40]), np.geomspace(3, 150, 300)
    hazards = np.outer(np.geomspace(1e-4, 0.05, 40), [0, 1]) * (name == "large")
    curves = curves.with_background([0, 17], hazards)
    direct = np.hstack([curves(few) for few in np.split(times, 20)])
    assert_allclose(curves(times), direct, atol=0.002)


def test_a_coreset_with_fewer_nodes_than_columns():
    X, y = simulate(4000, 40)
    model = BayesianTwoPieceAFT(random_state=0).fit(X, y)
    X = np.vstack([X[:40], near_and_far(X, 5)])
    curves, times = model.predict_survival_function(X), np.array([8.0, 20.0, 50.0])
    expected = np.exp(log_survival(model, X, times))
    assert_allclose(curves(times), expected, atol=0.002)
    posterior, rows = model._posterior(), np.vstack([X, model._posterior().centre])
    nodes, rows = posterior.widened(
        posterior.coreset(16), rows, posterior.distance(rows)
    )
    found = nodes.location(rows[:-1]) - nodes.location(rows[-1:])
    expected = (X - posterior.centre) @ posterior.draws.coef
    assert_allclose(found.mean(axis=1), expected.mean(axis=1))
    assert_allclose(found.std(axis=1), expected.std(axis=1))
    check_quantiles(model, X, np.zeros(len(X)), curves.quantile(LEVELS))
