"""Estimates from a fraction of the rows, against the density of them all."""

import numpy as np
import pytest

from skflexsurv import BayesianTwoPieceAFT, RMWAFTRegressor
from skflexsurv._model.inference.target import PosteriorTarget
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._progress import Progress
from skflexsurv._sampling import driver
from skflexsurv._sampling import subsampling as surrogate
from skflexsurv._sampling.laplace import Laplace, approximate
from skflexsurv._sampling.transport.proposal import Proposal
from skflexsurv.datasets import make_two_piece_survival
from tests.inference.test_engine import mixed_data
from tests.inference.test_exact_posteriors import LEVELS, assert_levels, stacked

MODELS = [
    BayesianTwoPieceAFT(family="laplace", random_state=0),
    BayesianTwoPieceAFT(family="logistic", random_state=0),
    RMWAFTRegressor(mixing="exponential", coef_prior=1.0, random_state=0),
]


@pytest.fixture(scope="module", params=MODELS, ids=repr)
def case(request):
    """Yield a fit, a surrogate for its posterior, and some proposals."""
    X, y, weight = mixed_data(15_000)
    model = request.param.fit(X, y, sample_weight=weight)
    posterior = PosteriorTarget(LogPosterior(model._fit.problem, None, Progress()))
    rng = np.random.default_rng(1)
    with np.errstate(all="ignore"):
        laplace = Laplace(posterior, approximate(posterior))
        points = laplace.place(Proposal.initial(laplace).sample(40, rng)[0])[0]
        yield model, posterior, surrogate.find_surrogate(laplace, rng), points


@pytest.mark.parametrize("error", [0.0, -1.0, 0.25])
def test_estimates_are_unbiased_however_wrong_the_rough_density(
    case, error, monkeypatch
):
    _, posterior, target, points = case
    monkeypatch.setattr(target, "_level", target._level + error)
    monkeypatch.setattr(target, "share", target.share)
    estimates = np.add(*target.estimate(np.tile(points, 50))).reshape(50, -1)
    ratio = np.exp(estimates - posterior(points))
    assert abs(ratio.mean() - 1) < 4.5 * ratio.std() / np.sqrt(ratio.size)
    # Only an overestimate needs more audits; a good surrogate adds little noise.
    assert error <= 0 or target.share > 0.08
    assert error or ratio.std() < 0.45


def test_the_posterior_is_that_of_all_the_rows(case, monkeypatch):
    model = case[0]
    monkeypatch.setattr(surrogate, "_FEWEST_UNITS", np.inf)
    X, y, weight = mixed_data(15_000)
    exact = type(model)(**model.get_params()).fit(X, y, sample_weight=weight)

    names = list(model.posterior_)
    quantiles = np.quantile(stacked(exact, names), LEVELS, axis=0)
    assert_levels(stacked(model, names), quantiles, reference_ess=1000)
    fits = model._fit, exact._fit
    gap = fits[0].log_marginal_likelihood - fits[1].log_marginal_likelihood
    assert abs(gap) < 4.5 * np.hypot(*(f.log_marginal_likelihood_error for f in fits))


@pytest.mark.parametrize("error", [0.0, 0.7])
def test_chains_on_a_surrogate_keep_the_exact_posterior(error, monkeypatch):
    X, y = make_two_piece_survival(6000, 1, skew=0.3, random_state=0)
    model = BayesianTwoPieceAFT(random_state=0)
    names = ["intercept", "coef", "scale", "skew"]
    exact = stacked(model.fit(X, y), names)
    quantiles = np.quantile(exact, LEVELS, axis=0)

    # Uncorrected, this tilt would move the coefficient by ``error`` sds.
    rough, tilted = surrogate.Surrogate.rough, []

    def tilt(self, points):
        mean, factor = self._normal
        tilted.append(error * (points[-1] - mean[-1]) / np.linalg.norm(factor[-1]))
        return rough(self, points) + tilted[-1]

    monkeypatch.setattr(surrogate.Surrogate, "rough", tilt)
    monkeypatch.setitem(driver.STAGES["auto"], "Laplace importance sampling", repr)
    monkeypatch.setattr(driver, "_HOPELESS", 1)
    monkeypatch.setattr(driver, "_THIN_REGION", 1)
    assert model.fit(X, y).diagnostics_.route[-1][0] == "grid chains"
    assert len(tilted) > 100
    assert_levels(stacked(model, names), quantiles, reference_ess=1000)
