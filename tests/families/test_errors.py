"""Laws that every error distribution obeys; registering a family enrols it here."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skflexsurv.families import (
    ExponentialMixing,
    GeneralizedHyperbolic,
    Logistic,
    Mixing,
)
from skflexsurv.families._tables import TOLERANCE, Axis, Table
from tests.families.cases import (
    ALL_MIXINGS,
    MODELS,
    errors_at,
    every_model,
    rate_mixture_model,
    two_piece_model,
)

pytestmark = pytest.mark.usefixtures("as_engine")

FREE = np.array([-1.3, 0.0, 0.4, 1.7])
METHODS = ("logpdf", "logsf", "logcdf", "sf")


def grid(*values):
    return np.tile(np.concatenate(values)[:, None], len(FREE))


def exact_errors(model, free=FREE):
    return replace(errors_at(model, free), exact=True)


def quadrature():
    """Return Gauss-Legendre nodes and weights on panels that shrink towards zero."""
    edges = np.geomspace(1e-4, 1e12, 140)
    edges = np.concatenate([-edges[::-1], [0.0], edges])
    nodes, weights = np.polynomial.legendre.leggauss(12)
    half = np.diff(edges)[:, None] / 2
    return edges, edges[:-1, None] + half * (nodes + 1), half * weights


@every_model
def test_density_integrates_to_one_to_the_tails_and_to_the_mean(model):
    errors = exact_errors(model)
    edges, nodes, weights = quadrature()
    density = np.exp(errors.logpdf(grid(nodes.ravel()))).reshape(*nodes.shape, -1)
    mass = np.einsum("pn,pnd->pd", weights, density)
    assert_allclose(mass.sum(axis=0), 1, atol=1e-8)
    assert_allclose(mass.cumsum(axis=0), 1 - errors.sf(grid(edges[1:])), atol=1e-8)
    mean = np.einsum("pn,pnd->d", weights * nodes, density)
    assert_allclose(errors.mean(), mean, atol=1e-6)


@every_model
def test_slopes_of_both_tails_match_the_density(model):
    errors = exact_errors(model)
    z, step = errors.ppf(grid([1e-9, 1e-3, 0.3, 0.7, 0.999, 1 - 1e-9])), 1e-5
    for tail, sign in ((errors.logcdf, 1), (errors.logsf, -1)):
        slope = sign * (tail(z + step) - tail(z - step)) / (2 * step)
        assert_allclose(slope, np.exp(errors.logpdf(z) - tail(z)), rtol=1e-4)


@every_model
@pytest.mark.parametrize("exact", [True, False])
def test_quantiles_invert(model, exact):
    errors = replace(errors_at(model, FREE), exact=exact)
    q = np.array([1e-100, 1e-12, 0.01, 0.3, 0.5, 0.9, 1 - 1e-12])[:, None]
    z = errors.ppf(q)
    assert z.shape == (len(q), len(FREE))
    assert_allclose(errors.logcdf(z) / np.log(q), 1, rtol=1e-6)
    assert_allclose(errors.logsf(z) / np.log1p(-q), 1, rtol=1e-5)


@every_model
def test_interval_probabilities_are_accurate_when_narrow_or_far_out(model):
    errors = exact_errors(model)
    nodes, weights = np.polynomial.legendre.leggauss(20)
    middle = errors.ppf(grid([1e-12, 0.01, 0.3, 0.9, 1 - 1e-12]))
    lower = np.vstack([middle, grid([-60.0])])
    for width in (1e-12, 1e-7, 1e-4):
        upper = lower + width * np.maximum(1, np.abs(lower))
        half = (upper - lower) / 2
        log_density = errors.logpdf(lower + half * (1 + nodes[:, None, None]))
        peak = log_density.max(axis=0)
        total = np.tensordot(weights, np.exp(log_density - peak), 1)
        expected = peak + np.log(half * total)
        resolved = np.ptp(log_density, axis=0) < 10
        found = errors.log_interval(lower, upper)
        assert np.isfinite(found).all()
        assert_allclose(found[resolved], expected[resolved], atol=1e-4)
    wide = errors.log_interval(middle[1:2], middle[3:4])
    assert_allclose(np.exp(wide), 0.89, rtol=1e-7)


@pytest.mark.parametrize("name", ["normal", "logistic", "none", "gamma", "lognormal"])
def test_interval_survives_where_the_probability_underflows(name):
    errors = errors_at(MODELS[name], FREE)
    upper = grid([-2000.0])
    assert_allclose(errors.log_interval(upper - 500, upper), errors.logcdf(upper))
    assert np.isfinite(errors.logcdf(upper)).all()


@every_model
def test_tables_keep_their_error_bound(model):
    rng = np.random.default_rng(0)
    free = rng.normal(0, 4 if "theta" in model.shape_names else 1.5, 1500)
    fast, exact = errors_at(model, free), exact_errors(model, free)
    z = np.sinh(rng.uniform(-4.5, 3.5, (6, len(free))))
    log_density = exact.logpdf(z)
    assert_allclose(fast.logpdf(z) - 1, log_density - 1, rtol=TOLERANCE)
    smaller = np.minimum(exact.logsf(z), exact.logcdf(z))
    # Beside the mode the smaller tail can be a difference, if the skew is extreme.
    usable = smaller > -np.inf if "skew" not in model.shape_names else np.abs(z) > 0.1
    found = np.minimum(fast.logsf(z), fast.logcdf(z))
    assert_allclose(found[usable], smaller[usable], rtol=3 * TOLERANCE)
    assert_allclose(fast.sf(z), exact.sf(z), atol=TOLERANCE)


def test_tables_cover_a_density_with_a_sharp_peak():
    model = two_piece_model(GeneralizedHyperbolic(p=0.2, a=1e-3), skew=0.0)
    errors = errors_at(model, [0.0])
    x = errors.ppf(np.linspace(0.501, 0.999, 200)[:, None])
    for table in (errors._log_density, errors._log_tail):
        cell, _ = table.axis.locate(x)
        assert np.isfinite(table.coefficients[0, 0, cell]).all()


def test_table_hands_kinks_and_outside_points_to_the_exact_function():
    def kinked(z, shapes):
        return -1 - shapes * np.abs(z - 1)

    axis = Axis(-5.0, 5.0, width=2.0, step=0.02)
    table = Table(kinked, 0.0, axis, Axis(-1.0, 1.0, width=1.0, step=0.05))
    z, shapes = np.linspace(-9, 9, 5001)[:, None], np.array([0.01, 0.5, 2.0, 50.0])
    assert_allclose(table(z, shapes), kinked(z, shapes), rtol=TOLERANCE)


@every_model
@pytest.mark.parametrize("method", METHODS)
def test_layout_of_z_does_not_matter(model, method):
    function = getattr(errors_at(model, FREE), method)
    z = np.random.default_rng(0).normal(0, 2, (600, len(FREE)))
    z.flags.writeable = False
    expected = function(z)
    assert_allclose(function(np.asfortranarray(z)), expected, rtol=1e-12)
    assert_allclose(function(z.reshape(3, 200, -1)).reshape(z.shape), expected, 1e-12)
    assert_allclose(function(z[7]), expected[7], rtol=1e-12)
    assert function(z[:0]).shape == (0, len(FREE))


@every_model
def test_extreme_forms_and_points_give_no_nan(model):
    errors = errors_at(model, [-1e3, -30, -12, -6, 6, 12, 30, 1e3])
    side = np.geomspace(1e-3, 1e6, 19)
    z = np.tile(np.concatenate([-side[::-1], [0.0], side])[:, None], 8)
    for method in METHODS:
        assert not np.isnan(getattr(errors, method)(z)).any(), method
    assert (np.diff(errors.sf(z), axis=0) <= 1e-6).all()
    assert not np.isnan(errors.log_interval(z, z + 0.5)).any()
    assert not np.isnan(errors.ppf(np.array([[0.01], [0.5], [0.99]]))).any()


@every_model
def test_kernels_are_smooth_enough_for_finite_differences(model):
    z = errors_at(model, FREE).ppf(grid([0.02, 0.25, 0.65, 0.98])) + 0.01

    def slope(method, step):
        here, there = (errors_at(model, FREE + shift) for shift in (-step, step))
        return (
            getattr(there, method)(z + step) - getattr(here, method)(z - step)
        ) / step

    for method in ("logpdf", "logsf"):
        assert_allclose(slope(method, 5e-7), slope(method, 1e-5), rtol=1e-5, atol=1e-6)


def test_exponential_mixing_is_the_symmetric_logistic():
    mixed = errors_at(rate_mixture_model(ExponentialMixing()), [0.0])
    symmetric = errors_at(two_piece_model(Logistic(), skew=0.0), [0.0])
    z = np.array([-900.0, -40, -2, 0, 0.3, 50, 900])[:, None]
    for method in METHODS:
        assert_allclose(getattr(mixed, method)(z), getattr(symmetric, method)(z), 1e-13)
    assert_allclose(mixed.logpdf(z), stats.logistic.logpdf(z), rtol=1e-13)


@pytest.mark.parametrize(
    ("name", "sign"),
    [("gamma", 1), ("inverse_gamma", 1), ("inverse_gaussian", -1), ("lognormal", -1)],
)
def test_mixings_reach_the_weibull_limit(name, sign):
    free = sign * np.array([18.0, 22, 26, 30, 300])
    errors = errors_at(MODELS[name], free)
    z = np.linspace(-20, 3, 47)[:, None] + 0 * free
    shifted = z - errors.log_mean_frailty
    assert_allclose(errors.logpdf(shifted), stats.gumbel_l.logpdf(z), rtol=1e-6)
    assert_allclose(errors.logsf(shifted), stats.gumbel_l.logsf(z), rtol=1e-6)


@pytest.mark.parametrize("theta", [1.0, 1 + 1e-6, 1.2, 1.999, 2.0, 2.001, 49.0, 51.0])
def test_branches_of_inverse_gamma_mixing_agree_with_quadrature(theta):
    mixing, z = ALL_MIXINGS["inverse_gamma"](), np.linspace(-90, 30, 49)
    for k in range(3):
        expected = Mixing.log_moment(mixing, k, z, theta)
        found = mixing.log_moment(k, z, theta)
        assert_allclose(found, expected, rtol=TOLERANCE / 2, atol=1e-9 * k)


def test_lognormal_mixing_reaches_the_normal_limit():
    errors = errors_at(MODELS["lognormal"], [18.0, 24.0, 30.0])
    x = np.linspace(-6, 6, 25)[:, None]
    sd = np.sqrt(errors.theta)
    z = sd * x - np.euler_gamma
    assert_allclose(errors.logpdf(z) + np.log(sd) - stats.norm.logpdf(x), 0, atol=1e-4)
    assert_allclose(errors.logsf(z) / stats.norm.logsf(x), 1, rtol=1e-5)


def test_student_t_reaches_the_normal_limit():
    errors = MODELS["student_t"].errors(np.array([[0.0] * 3, [1e9, 1e13, 1e16]]))
    z = np.tile(np.linspace(-10, 10, 21)[:, None], 3)
    assert_allclose(errors.logpdf(z), stats.norm.logpdf(z), rtol=1e-6)
    assert_allclose(errors.logsf(z), stats.norm.logsf(z), rtol=1e-4)


@pytest.mark.parametrize("name", [name for name in ALL_MIXINGS if name != "none"])
def test_closed_forms_and_tables_agree_with_the_frailty_density(name):
    errors = errors_at(MODELS[name], FREE)
    mixing, theta, z = errors.mixing, errors.theta, grid(np.linspace(-12, 8, 11))
    for k in range(3):
        expected = Mixing.log_moment(mixing, k, z, theta)
        assert_allclose(errors.log_moment(k, z), expected, rtol=1e-6, atol=2e-5)
    for power in (-0.4, 0.0, 1.0):
        expected = Mixing.log_power_mean(mixing, power, theta)
        assert_allclose(mixing.log_power_mean(power, theta), expected, atol=1e-8)
    assert_array_equal(errors.log_mean_frailty, mixing.log_power_mean(1.0, theta))
