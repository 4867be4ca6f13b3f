"""Posteriors against those of an independent, slow importance sampler."""

import numpy as np
import pytest

from tests.reference_data import fit_record, records

LEVELS = {"q2.5": 0.025, "q25": 0.25, "median": 0.5, "q75": 0.75, "q97.5": 0.975}


def shares_below_reference(record, seed, **params):
    """Return the share of draws below each reference quantile, and the evidence."""
    model, X, _ = fit_record(record, random_state=seed, **params)
    draws = dict(model.posterior_)
    draws.update(zip(X.columns, np.moveaxis(draws["coef"], -1, 0), strict=True))
    shares = [
        [np.mean(draws[name] < quantiles[key]) for key in LEVELS]
        for name, quantiles in record["posterior"].items()
    ]
    return np.array(shares), model._fit.log_marginal_likelihood


def assert_shares(shares, ess):
    q = np.array(list(LEVELS.values()))
    standard_errors = (shares - q) / np.sqrt(q * (1 - q) / ess)
    assert np.abs(standard_errors).max() < 4.5, standard_errors.round(1)


def check_seeds(record, seeds, **params):
    results = [shares_below_reference(record, seed, **params) for seed in seeds]
    for shares, evidence in results:
        assert_shares(shares, ess=1000)
        if record["log_marginal_likelihood"] is not None:
            assert evidence == pytest.approx(record["log_marginal_likelihood"], abs=0.1)
    if len(results) >= 20:  # pooling is what catches a missed tail
        assert_shares(np.mean([shares for shares, _ in results], axis=0), ess=10_000)


@pytest.mark.parametrize("record", records())
def test_default_settings_singly_and_pooled(record):
    check_seeds(record, range(20))


@pytest.mark.parametrize("record", records())
def test_gradient_sampler(record):
    check_seeds(record, [0], sampler="hmc")


@pytest.mark.slow
@pytest.mark.parametrize("record", records())
def test_gradient_sampler_pooled(record):
    check_seeds(record, range(20), sampler="hmc")
