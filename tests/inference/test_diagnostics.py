"""What a fit says of its own sampling."""

import pickle

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from skflexsurv import BayesianTwoPieceAFT, Diagnostics
from skflexsurv._sampling import weights
from skflexsurv._sampling.diagnostics import pareto_k
from skflexsurv.datasets import make_two_piece_survival

DATA = make_two_piece_survival(120, 4, skew=0.8, random_state=0)


@pytest.mark.parametrize("k", [-0.3, 0.2, 0.7, 1.2])
def test_pareto_k_is_that_of_psis_and_near_the_truth(k):
    ratios = stats.genpareto(k).rvs((50, 4000), random_state=0)
    estimates = pareto_k(ratios.copy())
    np.testing.assert_allclose(
        estimates, array_stats.psislw(-np.log(ratios))[1], atol=0.01
    )
    shrunk = (190 * k + 10 * 0.5) / 200
    assert abs(estimates.mean() - shrunk) < 4.5 * estimates.std() / np.sqrt(50)


def test_the_record_gives_the_route_with_reasons_and_survives_a_pickle():
    model = BayesianTwoPieceAFT(random_state=0).fit(*DATA)
    record = model.diagnostics_
    assert isinstance(record, Diagnostics)
    (first, why), last = record.route
    assert first == "Laplace importance sampling"
    assert why
    assert last == ("grid importance sampling", "")
    assert record.pareto_k < 0.7
    assert record.n_evaluations > 4000
    assert record.min_ess == pytest.approx(model.summary()["ess_bulk"].min())
    assert repr(pickle.loads(pickle.dumps(model)).diagnostics_) == repr(record)


def test_a_bad_k_hands_over_to_chains_or_warns(monkeypatch):
    monkeypatch.setattr(weights, "pareto_k", lambda ratios: [0.9])
    record = BayesianTwoPieceAFT(random_state=0).fit(*DATA).diagnostics_
    assert "Pareto k was 0.90" in dict(record.route)["grid importance sampling"]
    assert "chains" in record.route[-1][0]
    assert np.isnan(record.pareto_k)
    with pytest.warns(ConvergenceWarning, match="Pareto k is 0.90"):
        BayesianTwoPieceAFT(sampler="independence", random_state=0).fit(
            *make_two_piece_survival(300, 2, random_state=0)
        )
