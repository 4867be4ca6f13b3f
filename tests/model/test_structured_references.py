"""Models with priors, predictors and groups, against long runs of another sampler."""

import numpy as np
import pytest

from tests.inference.test_reference_posteriors import LEVELS, assert_shares
from tests.reference_data import load_structured, records, structured_model

RECORDS = records("structured")


def shares_below_reference(record, seed):
    X, y = load_structured(record["data"])
    model = structured_model(record, random_state=seed).fit(X, y)
    rows = {"survival": X[:1]}
    if model.group_feature:
        rows["survival_in_a_new_group"] = X[:1].assign(**{model.group_feature: -1})
    for name, expected in record["first_row"].items():
        found = model.predict_survival_function(rows[name])(list(map(float, expected)))
        assert found[0] == pytest.approx(list(expected.values()), abs=0.01)

    shares = []
    for name, reference in record["posterior"].items():
        draws = np.concatenate(model.posterior_[name])
        pairs = [(draws, reference)]
        if draws.ndim == 2:
            pairs = zip(draws.T, reference.values(), strict=True)
        shares += [[np.mean(own < at[key]) for key in LEVELS] for own, at in pairs]
    assert_shares(np.array(shares), ess=1000)
    return shares


@pytest.mark.parametrize("record", RECORDS)
def test_one_fit(record):
    shares_below_reference(record, 0)


@pytest.mark.slow
@pytest.mark.parametrize("record", RECORDS)
def test_twenty_fits_singly_and_pooled(record):
    shares = [shares_below_reference(record, seed) for seed in range(20)]
    assert_shares(np.mean(shares, axis=0), ess=10_000)
