"""Each registered family against its textbook formula in arbitrary precision."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skflexsurv.families import BASELINES, MIXINGS
from skflexsurv.families._rate_mixture import RateMixtureErrors
from skflexsurv.families._special import log_gamma_curvature
from skflexsurv.families._tables import TOLERANCE
from tests.families.cases import two_piece_model

pytestmark = pytest.mark.usefixtures("as_engine")

SKEW, DF, THETA = 0.25, 3.5, 2.5

DENSITIES = {
    "normal": mp.npdf,
    "logistic": lambda x: mp.sech(x / 2) ** 2 / 4,
    "laplace": lambda x: mp.exp(-x) / 2,
    "student_t": lambda x: (
        (1 + x * x / DF) ** (-(DF + 1) / 2) / mp.sqrt(DF) / mp.beta(0.5, DF / 2)
    ),
    "generalized_hyperbolic": lambda x: mp.exp(-mp.hypot(1, x)) / 2 / mp.besselk(1, 1),
}


def lognormal_transform(s):
    peak = -mp.lambertw(s * THETA).real
    knots = [peak + u for u in mp.linspace(-24, 24, 33)]
    sd, top = mp.sqrt(THETA), mp.exp(-s * mp.exp(peak) - peak**2 / (2 * THETA))
    return top * mp.quad(
        lambda u: mp.npdf(u, 0, sd) * mp.exp(-s * mp.exp(u)) / top, knots
    )


LAPLACE_TRANSFORMS = {
    "none": lambda s: mp.exp(-s),
    "exponential": lambda s: 1 / (1 + s),
    "gamma": lambda s: (1 + s / THETA) ** -THETA,
    "inverse_gamma": lambda s: (
        2 * s ** (THETA / 2) * mp.besselk(THETA, 2 * mp.sqrt(s)) / mp.gamma(THETA)
    ),
    "inverse_gaussian": lambda s: mp.exp(
        1 / mp.mpf(THETA) - mp.sqrt(2 * s + mp.mpf(THETA) ** -2)
    ),
    "lognormal": lognormal_transform,
}


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.parametrize("z", [-300.0, -40.0, -3.0, 0.5, 16.0, 40.0, 300.0])
def test_two_piece(name, z):
    model = two_piece_model(BASELINES[name]())
    errors = model.errors(np.array([[SKEW], [DF]])[: len(model.shape_names)])
    stretch = 1 - SKEW if z > 0 else 1 + SKEW
    x, density = mp.mpf(abs(z)) / stretch, DENSITIES[name]
    top = density(x)
    ratio = mp.quad(lambda u: density(x + u) / top, [0, 0.01, 0.1, 1, 10, 1e3, mp.inf])
    tail = errors.logsf if z > 0 else errors.logcdf
    assert_allclose(errors.logpdf(np.array([z])), float(mp.log(top)), TOLERANCE)
    assert_allclose(
        tail(np.array([z])), float(mp.log(stretch * top * ratio)), TOLERANCE
    )


@pytest.mark.parametrize("name", MIXINGS)
@pytest.mark.parametrize("z", [-30.0, -1.0, 4.0, 25.0])
@pytest.mark.parametrize("exact", [True, False])
def test_rate_mixture(name, z, exact):
    mixing, transform = MIXINGS[name](), LAPLACE_TRANSFORMS[name]
    theta = np.array([THETA if mixing.has_theta else 1.0])
    errors = RateMixtureErrors(mixing, theta, 1, exact)
    with mp.workdps(30):
        step = mp.mpf("1e-7")
        below, above = (mp.log(transform(mp.exp(z + h))) for h in (-step, step))
        logsf = (below + above) / 2
        logpdf = logsf + mp.log((below - above) / (2 * step))
        expected = [float(v) for v in (logpdf, logsf, mp.log1p(-mp.exp(logsf)))]
    found = [f(np.array([z]))[0] for f in (errors.logpdf, errors.logsf, errors.logcdf)]
    assert_allclose(found, expected, rtol=1e-8 if exact else TOLERANCE, atol=1e-300)


def test_normal_log_survival_forty_scales_out():
    errors = two_piece_model(BASELINES["normal"](), skew=0.0).errors(np.empty((0, 1)))
    assert_allclose(errors.logsf(np.array([40.0])), -804.608442, rtol=TOLERANCE)


@pytest.mark.parametrize("low", [1e-9, 0.5, 7.0, 1e4, 1e13])
@pytest.mark.parametrize("step", [1e-6, 0.1, 1.0, 300.0])
def test_log_gamma_curvature(low, step):
    with mp.workdps(70):
        first, middle, last = (mp.loggamma(low + k * mp.mpf(step)) for k in range(3))
        expected = float(first - 2 * middle + last)
    assert_allclose(log_gamma_curvature(low, np.array(step)), expected, rtol=1e-7)
