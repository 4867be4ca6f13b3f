"""The priors, in the coordinates that the samplers use."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from skflexsurv.families import MIXINGS, Logistic, StudentT
from skflexsurv.families._priors import CV_PRIORS, InverseGammaPrior
from tests.families.cases import (
    ALL_MIXINGS,
    MODELS,
    WITH_THETA,
    every_model,
    rate_mixture_model,
    two_piece_model,
)

# The table of Vallejos and Steel: cv, |d cv / d theta| and the largest cv, at shape 1.
CV_TABLE = {
    "gamma": (
        lambda t: np.sqrt(t / (t - 2)),
        lambda t: t**-0.5 * (t - 2) ** -1.5,
        np.inf,
    ),
    "inverse_gamma": (
        lambda t: np.sqrt((t + 2) / t),
        lambda t: t**-1.5 * (t + 2) ** -0.5,
        np.sqrt(3),
    ),
    "inverse_gaussian": (
        lambda t: np.sqrt((5 * t**2 + 4 * t + 1) / (t**2 + 2 * t + 1)),
        lambda t: (3 * t + 1) / np.sqrt(5 * t**2 + 4 * t + 1) / (t + 1) ** 2,
        np.sqrt(5),
    ),
    "lognormal": (
        lambda t: np.sqrt(2 * np.exp(t) - 1),
        lambda t: np.exp(t) / np.sqrt(2 * np.exp(t) - 1),
        np.inf,
    ),
}


def prior_cdf(model, free, scale=1.0):
    """Return the first form parameter on a grid, and the prior's mass up to there."""
    shapes, log_prior = model.constrain(free[None], np.full(len(free), scale))
    return shapes[0], integrate.cumulative_simpson(np.exp(log_prior), x=free, initial=0)


@pytest.mark.parametrize("pair", [(0.5, 0.5), (2, 2), (1, 1), (5, 1.5), (0.7, 40)])
def test_skew_prior_is_beta_on_the_right_hand_share(pair):
    model = two_piece_model(Logistic(), skew_prior=pair)
    skew, mass = prior_cdf(model, np.linspace(-30, 30, 6001))
    assert (np.abs(skew) < 1).all()
    assert_allclose(mass, stats.beta(*pair).sf((1 - skew) / 2), atol=1e-6)
    free = np.linspace(-4, 4, 9)[None]
    shapes, _ = model.constrain(free, np.ones(9))
    assert_allclose(model.unconstrain(shapes, np.ones(9)), free, atol=1e-6)


@pytest.mark.parametrize("d", [0.5, 10.0])
def test_df_prior_is_restricted_and_renormalised(d):
    model = two_piece_model(StudentT(df_prior=d), skew=0.0)
    df, mass = prior_cdf(model, np.linspace(-9, 3, 1201))

    def unrestricted(upper):
        return integrate.quad(lambda x: 2 * d * x / (x + d) ** 3, 1, upper)[0]

    expected = [unrestricted(value) / unrestricted(np.inf) for value in df[::100]]
    assert_allclose(mass[::100], expected, atol=1e-7)


def test_scale_priors_are_densities_of_the_log_scale():
    scale = np.array([0.1, 1.0, 7.0])
    expected = stats.gamma(2.0, scale=1 / 3).logpdf(1 / scale) - np.log(scale)
    assert_allclose(InverseGammaPrior(2.0, 3.0).log_density(scale), expected)
    model = two_piece_model(Logistic(), skew=0.3, power=4.0)
    assert_allclose(model.constrain(np.empty((0, 3)), scale)[1], -3 * np.log(scale))


@pytest.mark.parametrize("power", [1.0, 2.5])
def test_inverse_scale_is_the_same_likelihood_with_its_own_prior(power):
    epsilon, inverse = (
        two_piece_model(Logistic(), power=power, parameterization=name)
        for name in ("epsilon", "inverse_scale")
    )
    free, scale = np.array([[-1.0, 0.2, 2.0]]), np.array([0.5, 1.0, 3.0])
    shapes, log_prior = inverse.constrain(free, scale)
    reported = inverse.report(shapes, scale)
    assert_allclose(reported["scale"] * reported["skew"], scale * (1 - shapes[0]))
    assert_allclose(reported["scale"] / reported["skew"], scale * (1 + shapes[0]))
    assert_allclose(log_prior, epsilon.constrain(free, reported["scale"])[1])


@pytest.mark.parametrize("name", CV_TABLE)
@pytest.mark.parametrize("cv_prior", CV_PRIORS)
def test_cv_and_its_prior_match_the_published_table(name, cv_prior):
    cv, slope, largest = CV_TABLE[name]
    model = rate_mixture_model(MIXINGS[name](), 1.0, cv_prior, cv_prior_mean=2.5)
    free, scale = np.linspace(-8, 1.5, 39)[None], np.ones(39)
    shapes, log_prior = model.constrain(free, scale)
    theta = shapes[0]
    assert_allclose(model.report(shapes, scale)["cv"], cv(theta), rtol=1e-7)

    law = stats.pareto(2.5 / 1.5) if cv_prior == "pareto" else stats.expon(1, 1.5)
    assert law.mean() == pytest.approx(2.5)
    jacobian = slope(theta) * (theta - model.mixing.min_theta(1.0))
    expected = law.logpdf(cv(theta)) - law.logcdf(largest) + np.log(jacobian)
    assert_allclose(log_prior, expected, atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("name", WITH_THETA)
@pytest.mark.parametrize("cv_prior", CV_PRIORS)
@pytest.mark.parametrize("shape", [0.3, 1.0, 8.0])
def test_induced_prior_integrates_to_one(name, cv_prior, shape):
    model = rate_mixture_model(ALL_MIXINGS[name](), shape, cv_prior)
    _, mass = prior_cdf(model, np.linspace(-32, 32, 1601), 1 / shape)
    assert mass[-1] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("scale", [0.05, 0.5, 4.0])
def test_inverse_gaussian_dispersion_is_accurate_to_the_weibull_limit(scale):
    theta = np.geomspace(1e-12, 1e6, 55)
    with mp.workdps(50):
        orders = [0.5 + k * mp.mpf(scale) for k in range(3)]
        logs = [[mp.log(mp.besselk(v, 1 / mp.mpf(t))) for v in orders] for t in theta]
        expected = [float(a - 2 * b + c) for a, b, c in logs]
    found = MIXINGS["inverse_gaussian"]().dispersion(np.array(scale), theta)
    assert_allclose(found, expected, rtol=1e-8)


@every_model
def test_constrain_inverts_is_smooth_and_never_nan(model):
    rng = np.random.default_rng(0)
    size = len(model.shape_names), 200
    free, scale = rng.uniform(-3, 3, size), np.exp(rng.uniform(-2, 1, 200))
    shapes, _ = model.constrain(free, scale)
    assert_allclose(model.unconstrain(shapes, scale), free, atol=1e-7)

    def slope(step):
        below, above = (model.constrain(free + h, scale + h)[1] for h in (-step, step))
        return (above - below) / (2 * step)

    if type(getattr(model, "mixing", None)) is not ALL_MIXINGS["user_mixing"]:
        assert_allclose(slope(5e-7), slope(1e-4), rtol=1e-3, atol=1e-3)

    free, scale = 20 * free, np.exp(rng.uniform(-15, 8, 200))
    shapes, log_prior = model.constrain(free, scale)
    assert (log_prior < np.inf).all()
    assert np.isfinite(shapes).all()
    assert np.isfinite(model.unconstrain(shapes, scale)).all()


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (MODELS["student_t"], ["scale", "skew", "df"]),
        (two_piece_model(StudentT(df=3), skew=0.0), ["scale"]),
        (MODELS["gamma"], ["shape", "theta", "cv"]),
        (MODELS["none"], ["shape", "cv"]),
        (MODELS["exponential"], ["shape"]),  # no variance at shape 1
        (rate_mixture_model(MIXINGS["lognormal"](), 1.0), ["theta", "cv"]),
        (rate_mixture_model(MIXINGS["none"](), 1.0), []),
    ],
)
def test_report_names_what_is_estimated(model, names):
    shapes, _ = model.constrain(np.zeros((len(model.shape_names), 2)), np.ones(2))
    assert list(model.report(shapes, np.ones(2))) == names


@pytest.mark.parametrize(
    ("name", "theta", "cv"),
    [
        ("gamma", np.inf, 1),
        ("inverse_gamma", np.inf, 1),
        ("inverse_gaussian", 0.0, 1),
        ("inverse_gaussian", np.inf, np.sqrt(5)),
        ("lognormal", 0.0, 1),
        ("lognormal", np.inf, np.inf),
    ],
)
def test_cv_at_the_limits_of_theta(name, theta, cv):
    assert_allclose(
        MODELS[name].report(np.array([[theta]]), np.ones(1))["cv"], cv, 1e-7
    )


def test_weibull_cv():
    scale = np.array([0.1, 1.0, 3.0])
    expected = np.sqrt(special.gamma(1 + 2 * scale) / special.gamma(1 + scale) ** 2 - 1)
    assert_allclose(
        MODELS["none"].report(np.empty((0, 3)), scale)["cv"], expected, 1e-7
    )
