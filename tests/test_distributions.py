"""The SciPy-style distributions, against SciPy's own and against simulation."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skflexsurv.distributions import rmw, two_piece
from skflexsurv.families import BASELINES, MIXINGS, GeneralizedHyperbolic, StudentT


def registered():
    for name in BASELINES:
        family = StudentT(df=9) if name == "student_t" else name
        yield pytest.param(two_piece(0.4, loc=1, scale=2, family=family), id=name)
    for name, mixing in MIXINGS.items():
        theta = 2.5 if mixing.has_theta else None
        yield pytest.param(rmw(6.0, theta, scale=3, mixing=name), id=name)


every_distribution = pytest.mark.parametrize("law", list(registered()))


@pytest.mark.parametrize(
    ("ours", "scipys"),
    [
        (two_piece(loc=1, scale=2, family="normal"), stats.norm(1, 2)),
        (two_piece(), stats.logistic()),
        (two_piece(family=StudentT(df=5.5)), stats.t(5.5)),
        (two_piece(family=StudentT(df=150)), stats.t(150)),
        (two_piece(family="generalized_hyperbolic"), stats.genhyperbolic(1, 1, 0)),
        (
            two_piece(family=GeneralizedHyperbolic(p=-0.5, a=3.0)),
            stats.norminvgauss(3.0, 0),
        ),
        (two_piece(0.6, family="laplace"), stats.laplace_asymmetric(2.0, scale=0.8)),
        (rmw(1.7, scale=2, mixing="none"), stats.weibull_min(1.7, scale=2)),
        (rmw(5.0, mixing="exponential"), stats.fisk(5.0)),
        (rmw(2.0, 4.0), stats.burr12(2.0, 4.0, scale=2)),
        (rmw(1.0, 6.0), stats.lomax(6.0, scale=6)),
    ],
)
def test_special_cases_equal_scipy(ours, scipys):
    q = np.array([0.001, 0.2, 0.5, 0.9, 0.999])
    x = scipys.ppf(q)
    for method in ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf"):
        assert_allclose(getattr(ours, method)(x), getattr(scipys, method)(x), 1e-6)
    assert_allclose(ours.ppf(q), x, rtol=1e-6, atol=1e-8)
    assert_allclose(ours.isf(1 - q), x, rtol=1e-6, atol=1e-8)
    assert_allclose(ours.stats("mvsk"), scipys.stats("mvsk"), rtol=1e-6, atol=1e-9)


@every_distribution
def test_draws_follow_the_distribution(law):
    draws = law.rvs(size=(100, 50), random_state=np.random.default_rng(0))
    assert draws.shape == (100, 50)
    assert stats.kstest(draws.ravel(), law.cdf).pvalue > 1e-4
    assert abs(draws.mean() - law.mean()) < 4.5 * law.std() / np.sqrt(draws.size)
    assert np.isscalar(law.rvs(random_state=0))


@pytest.mark.parametrize(
    ("name", "frailty"),
    [
        ("gamma", stats.gamma(2.5, scale=1 / 2.5)),
        ("inverse_gamma", stats.invgamma(2.5)),
        ("inverse_gaussian", stats.invgauss(2.5)),
        ("lognormal", stats.lognorm(np.sqrt(2.5))),
    ],
)
def test_mixtures_are_weibulls_with_a_random_rate(name, frailty):
    rng = np.random.default_rng(0)
    times = rng.weibull(2.0, 5000) / np.sqrt(frailty.rvs(5000, random_state=rng))
    law = rmw(2.0, 2.5, mixing=name)
    assert stats.kstest(times, law.cdf).pvalue > 1e-4
    assert law.cv() == pytest.approx(law.std() / law.mean())


@every_distribution
def test_ends_of_the_support_scalars_and_pickling(law):
    law = pickle.loads(pickle.dumps(law))
    ends = np.array(law.support())
    assert_array_equal(law.cdf(ends), [0, 1])
    assert_array_equal(law.pdf(ends), [0, 0])
    assert_array_equal(law.ppf([0, 1]), ends)
    assert law.sf(law.isf(1e-200)) == pytest.approx(1e-200, rel=1e-5, abs=0)
    assert law.cdf(law.median()) == pytest.approx(0.5)
    assert law.expect(lambda x: 1.0) == pytest.approx(1)


@pytest.mark.parametrize("mixing", ["gamma", "inverse_gamma", "lognormal"])
def test_parameters_broadcast(mixing):
    shape, theta = np.array([[1.0], [2.0]]), np.array([2.5, 3.0, 4.0])
    law = rmw(shape, theta, mixing=mixing)
    for method, args in (("pdf", [0.7]), ("ppf", [0.3]), ("mean", []), ("cv", [])):
        expected = [
            [getattr(rmw(s, t, mixing=mixing), method)(*args) for t in theta]
            for s in shape[:, 0]
        ]
        assert_allclose(getattr(law, method)(*args), expected)
    assert law.rvs(size=(4, 2, 3), random_state=0).shape == (4, 2, 3)
    assert_allclose(two_piece([-0.5, 0.5]).cdf(0.0), [0.25, 0.75])


def test_density_at_time_zero_is_the_mean_frailty_for_shape_one():
    assert rmw(1.0, 3.0, mixing="inverse_gamma").pdf(0.0) == pytest.approx(0.5)


def test_moments_that_do_not_exist():
    assert np.isnan(two_piece(0.2, family=StudentT(df=1)).mean())
    assert two_piece(0.2, family=StudentT(df=2)).var() == np.inf
    assert rmw(1.0, mixing="exponential").mean() == np.inf
    assert rmw(1.0, 1.5).cv() == np.inf


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: two_piece(1.0), r"skew must lie in \(-1, 1\); got 1.0"),
        (lambda: two_piece(scale=[1, -2]), "scale must lie in .* got -2"),
        (lambda: two_piece(family="student_t"), r"StudentT\(df=4\)"),
        (lambda: rmw(2.0), "needs theta"),
        (lambda: rmw(2.0, 1.0, mixing="none"), "has no theta"),
        (lambda: rmw(np.nan, 1.0), "shape must lie"),
    ],
)
def test_bad_parameters_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("ours", "scipys"),
    [
        # Stretching the halves by 1 + skew and 1 - skew leaves the entropy alone.
        (two_piece([0.3, -0.9], scale=2), stats.logistic(scale=2)),
        (two_piece(0.5, family=StudentT(df=1)), stats.cauchy()),
        (two_piece(0.6, family="laplace"), stats.laplace_asymmetric(2.0, scale=0.8)),
        (rmw(0.4, scale=2, mixing="none"), stats.weibull_min(0.4, scale=2)),
        (rmw(1.0, 4.0), stats.lomax(4, scale=4)),
    ],
)
def test_entropy(ours, scipys):
    assert_allclose(ours.entropy(), scipys.entropy(), rtol=1e-8)


@every_distribution
def test_the_rest_of_scipys_interface(law):
    low, high = law.interval(0.5)
    assert law.expect(lambda x: 1, lb=low, ub=high) == pytest.approx(0.5)
    assert law.support()[0] < low < law.median() < high
    assert law.std() ** 2 == pytest.approx(law.stats("mvsk")[1])
    levels = (np.arange(2000) + 0.5) / 2000
    assert law.entropy() == pytest.approx(-law.logpdf(law.ppf(levels)).mean(), abs=0.01)


def test_maximum_likelihood_through_scipy():
    law = two_piece(0.4, loc=1, scale=2)
    typical = law.ppf((np.arange(500) + 0.5) / 500)
    assert_allclose(law.dist.fit(typical), (0.4, 1, 2), atol=0.01)
