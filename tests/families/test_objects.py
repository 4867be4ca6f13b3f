"""Families as values that users pass around, and subclass."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

from skflexsurv import BayesianTwoPieceAFT, RMWAFTRegressor, families
from skflexsurv.datasets import make_rmw_survival, make_two_piece_survival
from skflexsurv.families import (
    BASELINES,
    MIXINGS,
    Baseline,
    GammaMixing,
    GeneralizedHyperbolic,
    Logistic,
    Mixing,
    Normal,
    StudentT,
    get_baseline,
    get_mixing,
)
from tests.families.cases import HyperbolicSecant, WeibullMixing


class Scaled(Baseline):
    def __init__(self, sd, mass=1.0):
        self.sd, self.mass = sd, mass

    def logpdf(self, x):
        return np.log(self.mass) + stats.norm.logpdf(x, scale=self.sd)


class PlainLogistic(Baseline):
    def logpdf(self, x):
        return stats.logistic.logpdf(x)


class PlainGamma(Mixing):
    def logpdf(self, u, theta):
        return stats.loggamma.logpdf(u + np.log(theta), theta)

    def min_theta(self, scale):
        return 2 * scale


@pytest.mark.parametrize("family", [*BASELINES.values(), *MIXINGS.values()])
def test_families_are_plain_values(family):
    value = family()
    stored = pickle.dumps(value)
    assert b"skflexsurv.families._" not in stored
    assert pickle.loads(stored) == clone(value, safe=False) == value
    assert eval(repr(value), vars(families)) == value
    assert len({value, family()}) == 1


def test_equality_follows_class_and_parameters():
    assert StudentT(df=4) == StudentT(df=4.0) != StudentT(df=5)
    assert Normal() != Logistic()
    assert Scaled(2.0) == Scaled(2) != Scaled(3.0)
    assert Scaled(np.ones(2)) == Scaled(np.ones(2)) != Scaled(np.zeros(2))
    assert repr(Scaled(2.0)) == "Scaled(sd=2.0, mass=1.0)"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: StudentT(df=0), "df, unless it is 'estimate', must be a positive"),
        (lambda: StudentT(df="auto"), "got 'auto'"),
        (lambda: StudentT(df=np.inf), "finite"),
        (lambda: StudentT(df_prior=np.nan), "df_prior must be"),
        (lambda: StudentT().logpdf(np.ones(1)), "give it a value"),
        (lambda: GeneralizedHyperbolic(a=-1), "a must be a positive"),
        (lambda: GeneralizedHyperbolic(p=None), "p must be a finite"),
        (lambda: GeneralizedHyperbolic(p=500), "overflows"),
        (lambda: get_baseline("gaussian"), "one of 'normal', .* got 'gaussian'"),
        (lambda: get_baseline(Normal), "an instance of"),
        (lambda: get_mixing(Normal()), "instance of skflexsurv.families.Mixing"),
        (lambda: get_baseline(Scaled(1.0, mass=2.0)), r"integrates to exp\(0.693"),
    ],
)
def test_bad_families_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_tail_index():
    class Cauchy(Baseline):
        def logpdf(self, x):
            return -np.log(np.pi) - np.log1p(x * x)

    found = [b.tail_index for b in (Cauchy(), StudentT(), StudentT(df=3))]
    assert found == [1, 1, 3]
    light = (Normal(), Logistic(), GeneralizedHyperbolic(), HyperbolicSecant())
    assert {baseline.tail_index for baseline in light} == {np.inf}


def assert_same_posterior(mine, built_in):
    """Both have an ESS of 1,000 or more, which bounds the medians' errors."""
    for name in set(built_in.posterior_) - {"coef"}:
        below = np.mean(mine.posterior_[name] < np.median(built_in.posterior_[name]))
        assert below == pytest.approx(0.5, abs=4.5 * np.sqrt(2 * 0.25 / 1000)), name
    evidence = [m.criteria()["log_marginal_likelihood"] for m in (mine, built_in)]
    assert evidence[0] == pytest.approx(evidence[1], abs=0.1)


def test_a_baseline_from_its_density_alone_fits_like_the_built_in():
    X, y = make_two_piece_survival(150, skew=0.4, random_state=0)
    mine, built_in = (
        BayesianTwoPieceAFT(family=family, random_state=0).fit(X, y)
        for family in (PlainLogistic(), Logistic())
    )
    assert_same_posterior(mine, built_in)
    assert_allclose(
        mine.predict_median(X[:5]), built_in.predict_median(X[:5]), rtol=0.05
    )


def test_a_mixing_from_its_density_alone_fits_like_the_built_in():
    X, y = make_rmw_survival(150, random_state=0)
    mine, built_in = (
        RMWAFTRegressor(mixing=mixing, random_state=0).fit(X, y)
        for mixing in (PlainGamma(), GammaMixing())
    )
    assert_same_posterior(mine, built_in)
    assert_allclose(mine.outliers()["frailty"], built_in.outliers()["frailty"], 0.1)


def test_new_families_recover_the_coefficients_they_simulated():
    options = {"coef": [1.0, -0.5], "random_state": 0}
    baseline, mixing = HyperbolicSecant(), WeibullMixing()
    for model, (X, y) in (
        (
            BayesianTwoPieceAFT(family=baseline, random_state=0),
            make_two_piece_survival(400, family=baseline, **options),
        ),
        (
            RMWAFTRegressor(mixing=mixing, random_state=0),
            make_rmw_survival(400, mixing=mixing, **options),
        ),
    ):
        model = pickle.loads(pickle.dumps(clone(model).fit(X, y)))
        sd = model.posterior_["coef"].std(axis=(0, 1))
        assert (np.abs(model.coef_ - options["coef"]) < 4 * sd).all()
        assert (sd < 0.15).all()
