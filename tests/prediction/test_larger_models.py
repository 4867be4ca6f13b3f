"""The error table with scale effects, a cure fraction, groups and several models."""

import copy
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.integrate import simpson
from scipy.special import expit, logsumexp

from skflexsurv import BayesianTwoPieceAFT, contrast, make_target
from skflexsurv._model.likelihood import pointwise_log_likelihood
from skflexsurv._prediction import competing_curves, mix_curves
from skflexsurv._prediction import rows as rows_module
from tests.prediction.cases import (
    LARGER,
    fitted,
    log_survival,
    log_survival_by_draw,
    near_and_far,
    simulate,
    simulate_larger,
)

LEVELS = np.array([0.01, 0.2, 0.5, 0.9, 0.99])


def single(name):
    """Return curves, and their true log survival at a row of times each."""
    model, X, _ = fitted(name)
    rows = near_and_far(X, 6)
    if name == "groups":
        rows[:, -1] = np.arange(len(rows)) * 2
    return model.predict_survival_function(rows), partial(log_survival, model, rows)


def pooled():
    (a, first), (b, second) = single("scale"), single("cure")

    def truth(times):
        return np.logaddexp(np.log(0.3) + first(times), np.log(0.7) + second(times))

    return mix_curves([a, b], [0.3, 0.7]), truth


def competing():
    (a, first), (b, second) = single("scale_large"), single("cure")
    return competing_curves({1: a, 2: b}), lambda times: first(times) + second(times)


def with_background():
    curves, net = single("cure")

    def truth(times):
        return net(times) - 0.002 * times - 0.01 * np.maximum(times - 40, 0)

    return curves.with_background([0, 40], [0.002, 0.012]), truth


CASES = {name: partial(single, name) for name in LARGER} | {
    case.__name__: case for case in (pooled, competing, with_background)
}
every_case = pytest.mark.parametrize("name", CASES)


@every_case
def test_survival_and_restricted_mean(name):
    curves, truth = CASES[name]()
    times = np.geomspace(0.5, 600, 150)
    expected = np.exp(truth(times[::7]))
    assert_allclose(curves(times)[:, ::7], expected, atol=0.002)
    assert_allclose(curves(times[::35]), expected[:, ::5], atol=0.002)
    u = np.log(90) - np.linspace(3.5, 0, 81) ** 2
    integrand = np.exp(truth(np.exp(u)) + u)
    area = integrand[:, 0] + simpson(integrand, x=u)
    assert_allclose(curves.restricted_mean(90), area, rtol=0.005)


@every_case
def test_quantiles_and_residual_life(name):
    curves, truth = CASES[name]()
    for elapsed in 0.0, 25.0:
        found = (
            curves.residual_life(elapsed).quantile(LEVELS)
            if elapsed
            else curves.quantile(LEVELS)
        )
        start = truth(np.array([elapsed])) if elapsed else np.zeros((len(curves), 1))
        before, after = (
            truth(elapsed + factor * found.clip(0, 1e300)) - start
            for factor in (0.99, 1.01)
        )
        promised = start[:, 0] > np.log(0.01)
        assert (before > np.log1p(-LEVELS))[promised].all()
        assert ((after < np.log1p(-LEVELS)) == np.isfinite(found))[promised].all()


@every_case
def test_hazard_and_log_predictive(name):
    curves, truth = CASES[name]()
    times = np.geomspace(2, 150, 60)
    before, after = truth(times[::8]), truth(times[::8] * (1 + 1e-6))
    hazard = (before - after) / (1e-6 * times[::8])
    promised = (before < np.log(0.99)) & (before > np.log(0.01)) & (hazard > 1e-6)
    for found in curves.hazard(times)[:, ::8], curves.hazard(times[::8]):
        assert_allclose(found[promised], hazard[promised], rtol=0.01)
    for event in False, True:
        y = make_target(time=np.full(len(curves), times[32]), event=event)
        expected = before[:, 4] + event * np.log(hazard[:, 4].clip(1e-300))
        clear = promised[:, 4] | (not event)  # where a difference gives the hazard
        assert_allclose(curves.log_predictive(y)[clear], expected[clear], atol=0.02)


@pytest.mark.parametrize("name", ["scale", "cure_and_scale", "groups"])
def test_bands(name):
    model, X, _ = fitted(name)
    times = np.geomspace(1, 300, 120)
    each = np.exp([log_survival_by_draw(model, row, times[::7]) for row in X[:4]])
    lower, upper = expected = np.quantile(each, [0.025, 0.975], axis=2)
    found = np.array(model.predict_survival_function(X[:4]).interval(times))[..., ::7]
    assert (np.abs(found - expected) <= np.maximum(0.002, 0.04 * (upper - lower))).all()


@pytest.mark.parametrize("name", ["scale_large", "cure_and_scale", "groups"])
def test_average_of_many_rows(name):
    model, X, _ = fitted(name)
    X, times = X[:400], np.array([8.0, 30.0, 90.0])
    each = sum(np.exp(log_survival_by_draw(model, row, times)) for row in X) / len(X)
    average = model.predict_survival_function(X).average()
    assert_allclose(average.draws("survival", times), each, atol=0.001)
    assert_allclose(average(times), each.mean(axis=1), atol=0.002)


def test_cured_share_and_infinite_medians():
    model, X, y = fitted("cure")
    draws = {k: v.reshape(-1, *v.shape[2:]) for k, v in model.posterior_.items()}
    cured = expit(draws["cure_intercept"] + X[:, [0, 2]] @ draws["cure_coef"].T)
    curves = model.predict_survival_function(X)
    assert_allclose(curves(np.inf), cured.mean(axis=1), atol=0.002)
    assert_allclose(curves[:5].draws("survival", np.inf), cured[:5])
    assert_array_equal(np.isinf(curves[:5].draws("quantile", 0.5)), cured[:5] >= 0.5)
    endless = np.isinf(model.predict_median(X))
    assert_array_equal(endless, cured.mean(axis=1) >= 0.5)
    assert 0 < endless.sum() < len(X)

    follow_up = y["time"].max()
    assert_allclose(model.predict(X), -np.log(curves.restricted_mean(follow_up)))
    assert 0.6 < model.score(X, y) < 1
    never = curves[endless]
    assert "inf" in repr(never)
    assert np.isinf(never[:9].summary("quantile", 0.99)).all(axis=None)
    assert (contrast(never[0], never[1], "quantile", 0.99) == 0).all(axis=None)
    # Four standard errors of a share of 4,000.
    assert_allclose(
        np.isinf(curves[:3].sample(4000, 0)).mean(axis=1),
        cured[:3].mean(axis=1),
        atol=0.032,
    )


def test_a_new_group_has_its_effect_integrated_out():
    model, X, _ = fitted("groups")
    draws, rows = model._fit.draws, X[:4].copy()
    rows[:, -1] = [100, 101, 102, np.nan]
    nodes, weights = np.polynomial.hermite_e.hermegauss(24)

    def truth(times):
        """Integrate the Weibull's survival over the effect, within every draw."""
        location = (draws.intercept + rows[:, :3] @ draws.coef)[:, None, None]
        u = np.log(times)[..., None, None] - nodes[:, None] * draws.groups.sd
        each = np.exp(-np.exp((u - location) / draws.scale))
        return each.mean(axis=-1) @ weights / weights.sum()

    curves, times = model.predict_survival_function(rows), np.geomspace(1, 400, 50)
    assert_allclose(curves(times)[:, ::5], truth(times[::5]), atol=0.002)
    quantiles = curves.quantile(LEVELS)
    assert (truth(0.99 * quantiles) > 1 - LEVELS).all()
    assert (truth(1.01 * quantiles) < 1 - LEVELS).all()
    before, after = truth(quantiles), truth(quantiles * (1 + 1e-6))
    density = (before - after) / (1e-6 * quantiles)
    for column in range(len(LEVELS)):
        time = quantiles[:, column]
        assert_allclose(curves.density(time).diagonal(), density[:, column], rtol=0.01)
        found = curves.log_predictive(make_target(time=time, event=True))
        assert_allclose(found, np.log(density[:, column]), atol=0.02)


def test_a_new_group_needs_few_repeats_if_groups_differ_little(monkeypatch):
    X, y = simulate(400, 2, "normal")
    model = BayesianTwoPieceAFT(
        family="normal", skew=0.0, group_feature=2, random_state=0
    ).fit(np.column_stack([X, np.arange(400) % 20]), y)
    draws, X, time, work = model._fit.draws, X[:100], y["time"][:100], []

    def counting(draws, rows, observations):
        work.append(len(draws) * len(rows))
        return pointwise_log_likelihood(draws, rows, observations)

    monkeypatch.setattr(rows_module, "pointwise_log_likelihood", counting)
    found = model.log_predictive(np.column_stack([X, np.full(100, 99)]), time)
    # A normal effect and a normal error add up to a normal.
    sd, median = (
        np.hypot(draws.scale, draws.groups.sd),
        draws.intercept + X @ draws.coef,
    )
    density = stats.lognorm.pdf(time[:, None], sd, scale=np.exp(median))
    assert_allclose(found, np.log(density.mean(axis=1)), atol=0.02)
    assert sum(work) < 3 * len(X) * len(draws)


def test_rows_of_one_new_group_share_its_effect():
    model, X, _ = fitted("groups")
    sd = model._fit.draws.groups.sd

    def curves(labels):
        rows = np.tile(X[0], (len(labels), 1))
        rows[:, -1] = labels
        return model.predict_survival_function(rows)

    first, again, other = np.log(curves([50, 50, 51]).draws("quantile", 0.5))
    assert_array_equal(first, again)
    # The difference of two independent effects; its sd is known to 1.1%.
    assert ((first - other) / sd).std() == pytest.approx(2**0.5, rel=0.045)
    assert (contrast(curves([50]), curves([7, 50])[1], "survival", 30) == 0).all(
        axis=None
    )

    shared, separate = curves([50] * 60), curves(np.arange(50, 110))
    each = shared[0].draws("survival", 30)
    assert_allclose(shared.average().draws("survival", 30), each)
    assert separate.average().draws("survival", 30).std() < each.std() / 2
    variance = 60 * np.mean(each * (1 - each)) + 60**2 * each.var()
    assert shared.event_count(30, random_state=0).var() == pytest.approx(
        variance, rel=0.1
    )
    assert separate.event_count(30, random_state=0).var() < variance / 3


@pytest.mark.parametrize("name", ["cure_and_scale", "groups"])
def test_sparse_rows_stay_sparse_and_give_the_same(name):
    model, X, y = fitted(name)
    X, y, times = X[:120], y[:120], np.linspace(5, 90, 40)
    dense, thin = (
        model.predict_survival_function(v) for v in (X, sparse.coo_matrix(X))
    )
    assert sparse.issparse(thin._distribution.X)
    for call in (
        lambda curves: curves(times),
        lambda curves: curves[3:9].residual_life(5).quantile(0.2),
        lambda curves: copy.deepcopy(curves).average().draws("survival", 20),
        lambda curves: curves.log_predictive(y),
    ):
        assert_allclose(call(thin), call(dense), atol=1e-9)
    assert model.score(sparse.csr_array(X), y) == model.score(X, y)


def test_delayed_entry_has_one_log_predictive():
    model, X, _ = fitted("cure")
    X, time, entry = X[:3], np.array([300.0, 60, 900]), np.array([250.0, 20, 200])
    y = make_target(time=time, event=[1, 0, 1], entry=entry)
    each = [
        log_survival_by_draw(model, row, [start, end, end * (1 + 1e-5)])
        for row, start, end in zip(X, entry, time, strict=True)
    ]
    entered, before, after = np.swapaxes(each, 0, 1)
    hazard = np.where([[1], [0], [1]], (before - after) / (1e-5 * time[:, None]), 1)
    expected = logsumexp(before - entered, axis=1, b=hazard / hazard.shape[1])
    curves = model.predict_survival_function(X)
    found = curves.log_predictive(y)
    assert_array_equal(curves.residual_life(0).log_predictive(y), found)
    assert_array_equal(model.log_predictive(X, y), found)
    for values in (
        found,
        curves.with_background([0], [0]).log_predictive(y),
        [curves[[k]].average().log_predictive(y[[k]])[0] for k in range(3)],
    ):
        assert_allclose(values, expected, atol=1e-3)


def test_log_predictive_adds_the_background_hazard_of_events():
    model, X, y = fitted("cure")
    X, y = X[:40], y[:40]
    relative = make_target(time=y["time"], event=y["event"], background_hazard=0.01)
    curves = model.predict_survival_function(X)
    survival, hazard = (np.diag(f(y["time"])) for f in (curves, curves.hazard))
    expected = np.log(survival) + y["event"] * np.log(hazard + 0.01)
    for same in curves, curves.residual_life(0), curves.with_background([0], [0]):
        assert_allclose(same.log_predictive(relative), expected, atol=0.02)


def test_coresets_are_checked_around_a_column_that_only_the_cure_uses():
    X, y = simulate_larger(300, cure=True)
    X[:, 2] += 2000  # as a calendar year is
    model = BayesianTwoPieceAFT(location_features=[0, 1], cure=[2], random_state=0)
    curves, times = model.fit(X, y).predict_survival_function(X), np.array([10.0, 100])
    assert_allclose(model._posterior().centre, X.mean(axis=0))
    assert_allclose(curves(times), np.exp(log_survival(model, X, times)), atol=0.002)
