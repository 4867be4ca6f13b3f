"""The simulated data sets."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from sksurv.nonparametric import kaplan_meier_estimator

from skflexsurv.datasets import make_rmw_survival, make_two_piece_survival
from skflexsurv.families import MIXINGS, StudentT

both = pytest.mark.parametrize("make", [make_two_piece_survival, make_rmw_survival])


@pytest.mark.parametrize(
    ("make", "options", "law"),
    [
        (
            make_two_piece_survival,
            {"family": "laplace", "skew": 0.6, "scale": 2.0},
            stats.laplace_asymmetric(2.0, scale=1.6),
        ),
        (make_rmw_survival, {"mixing": "none", "shape": 4.0}, stats.gumbel_l(0, 0.25)),
    ],
)
def test_residuals_follow_the_model(make, options, law):
    coef = [2.0, -1.0]
    X, y = make(5000, coef=coef, intercept=3, censoring=0, random_state=0, **options)
    assert y["event"].all()
    assert stats.kstest(np.log(y["time"]) - 3 - X @ coef, law.cdf).pvalue > 1e-4


@both
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_share_of_censored_rows(make, share):
    _, y = make(10_000, censoring=share, random_state=0)
    error = np.sqrt(2 * share * (1 - share) / 10_000)  # the sample's and the pilot's
    assert 1 - y["event"].mean() == pytest.approx(share, abs=4.5 * error)


def test_censoring_is_independent():
    _, y = make_two_piece_survival(20_000, coef=[0.0], censoring=0.4, random_state=0)
    time, survival = kaplan_meier_estimator(y["event"], y["time"])
    followed = time < np.quantile(y["time"], 0.8)  # 4,000 or more rows at risk
    gap = survival - stats.fisk(1).sf(time)
    assert np.abs(gap[followed]).max() < 4.5 * 0.5 / np.sqrt(4000)


@both
def test_one_seed_gives_one_data_set(make):
    (X, y), (same_X, same_y) = (make(20, 5, random_state=1) for _ in range(2))
    assert X.shape == (20, 5)
    assert_array_equal(X, same_X)
    assert_array_equal(y, same_y)
    assert (make(20, 5, random_state=np.random.RandomState(2))[0] != X).all()


@pytest.mark.parametrize("mixing", MIXINGS)
def test_every_mixing_has_usable_defaults(mixing):
    _, y = make_rmw_survival(mixing=mixing, random_state=0)
    assert (y["time"] > 0).all()
    assert 0.5 < y["event"].mean() < 0.9


def test_times_stay_finite_under_the_heaviest_tails():
    family = StudentT(df=0.3)
    _, y = make_two_piece_survival(2000, family=family, censoring=0, random_state=0)
    assert np.isfinite(y["time"]).all()


@both
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_samples": 0}, "n_samples"),
        ({"n_features": 0}, "n_features"),
        ({"n_features": 3, "coef": [1, 2]}, "coef must hold 3 finite numbers"),
        ({"censoring": 1.0}, "censoring must lie"),
        ({"intercept": np.nan}, "intercept"),
    ],
)
def test_bad_options_are_refused(make, options, message):
    with pytest.raises(ValueError, match=message):
        make(**options)
