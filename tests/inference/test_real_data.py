"""Every family on real data as it comes, cross-validated at default settings."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_validate

from skflexsurv.metrics import log_score
from tests.sweep_data import MODELS, NAMES, load_raw, pipeline

# Folds lose rare categories. Any other warning, such as of convergence, is an error.
pytestmark = [
    pytest.mark.filterwarnings("ignore::skflexsurv.PriorWarning"),
    pytest.mark.filterwarnings("ignore::skflexsurv.UnidentifiedRowWarning"),
]

SAMPLE = {
    ("sksurv.aids", "rmw_gamma"),
    ("sksurv.breast_cancer", "rmw_inverse_gaussian"),
    ("sksurv.gbsg2", "generalized_hyperbolic"),
    ("sksurv.whas500", "laplace"),
    ("bcdeter", "student_t"),
    ("capacitor", "normal"),
    ("channing", "rmw_none"),
    ("rats", "logistic"),
    ("turbine", "rmw_lognormal"),
}


@pytest.mark.parametrize(
    ("name", "model"),
    [
        pytest.param(
            name, model, marks=[] if (name, model) in SAMPLE else pytest.mark.slow
        )
        for name in NAMES
        for model in MODELS
    ],
)
def test_cross_validation(name, model):
    X, y, weight = load_raw(name)
    estimator = clone(MODELS[model]).set_params(random_state=0)
    with config_context(enable_metadata_routing=weight is not None):
        if weight is not None:
            estimator.set_fit_request(sample_weight=True)
        scores = cross_validate(
            pipeline(estimator),
            X,
            y,
            cv=KFold(5, shuffle=True, random_state=0),
            scoring=log_score,
            params=None if weight is None else {"sample_weight": weight},
            error_score="raise",
        )
    assert np.isfinite(scores["test_score"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["logistic", "student_t", "rmw_gamma"])
@pytest.mark.parametrize("name", ["sksurv.aids", "rats", "sksurv.whas500"])
def test_tails_match_a_much_longer_run_of_the_other_sampler(name, model):
    X, y, _ = load_raw(name)

    def draws(**params):
        fitted = pipeline(clone(MODELS[model]).set_params(**params)).fit(X, y)[-1]
        return np.dstack(list(fitted.posterior_.values())).reshape(fitted.n_draws, -1)

    long = draws(n_draws=100_000, sampler="hmc", random_state=100)
    varies = np.ptp(long, axis=0) > 0
    low, high = np.quantile(long[:, varies], [0.025, 0.975], axis=0)
    runs = [draws(random_state=seed)[:, varies] for seed in range(10)]
    # Pooled, the runs show a bias that each alone would hide.
    for short in (*runs, np.vstack(runs)):
        shares = np.append((short < low).mean(axis=0), (short > high).mean(axis=0))
        error = np.sqrt(0.025 * 0.975 * (4 / len(short) + 1 / 25_000))
        assert np.abs(shares - 0.025).max() < 4.5 * error
