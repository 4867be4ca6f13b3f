"""The normals on the grid, and what samples from them."""

import numpy as np
import pytest
from scipy import special, stats

from skflexsurv import BayesianTwoPieceAFT, BayesianTwoPieceRegressor, make_target
from skflexsurv._model.inference.grid_search import DEPTH
from skflexsurv._model.inference.sites import Projections, Sites
from skflexsurv._model.inference.target import PosteriorTarget
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._progress import Progress
from skflexsurv._sampling.grid import GridCoordinates
from skflexsurv._sampling.laplace import approximate
from skflexsurv._sampling.transport.proposal import Defensive, Proposal
from skflexsurv._sampling.weights import Weighted
from skflexsurv.datasets import make_two_piece_survival


@pytest.mark.parametrize("mean", [-2.5, -0.4, 0.0, 0.7])
def test_a_site_matches_the_moments_behind_a_hard_boundary(mean):
    z = Projections(np.array([[mean]]), np.array([[2.0]]))
    step = np.where(z.abscissae < 0, 0, -np.inf)
    site, (log_mass, log_cost) = z.match(Sites(*np.zeros((2, 1, 1))), step, np.ones(1))

    expected = stats.truncnorm(-np.inf, -mean / 2, mean, 2)
    variance = 1 / (1 / 4 + site.precision.item())
    assert variance == pytest.approx(expected.var())
    assert mean + variance * site.slope.item() == pytest.approx(expected.mean())
    shift, log_chance = (expected.mean() - mean) / 2, special.log_ndtr(-mean / 2)
    assert log_mass.item() == pytest.approx(log_chance - shift**2 / 2)
    assert log_cost.item() == pytest.approx(max(-log_chance - shift**2, 0))


@np.errstate(all="ignore")
def test_the_grid_has_the_skews_marginal_density_up_to_the_boundary():
    rng = np.random.default_rng(0)
    x = rng.normal(size=25)
    y = x - rng.gamma(3, size=25)
    model = BayesianTwoPieceRegressor(family="normal", n_draws=10, random_state=0)
    problem = model.fit(x[:, None], y)._fit.problem
    posterior = PosteriorTarget(LogPosterior(problem, None, Progress()))
    grid = posterior.grid(approximate(posterior))
    (free,) = grid.axes
    skews = np.sin(np.pi * (special.ndtr(free) - 0.5))

    # The scale integrates out, which leaves a sum over a lattice of lines.
    intercept, slope = np.meshgrid(np.linspace(-8, 3, 500), np.linspace(-2, 4, 200))
    residual = y[:, None] - intercept.ravel() - x[:, None] * slope.ravel()
    left, right = (
        (side**2).sum(axis=0) for side in (residual.clip(max=0), residual.clip(0))
    )
    squares = left / (1 + skews[:, None]) ** 2 + right / (1 - skews[:, None]) ** 2
    exact = special.logsumexp(-len(y) / 2 * np.log(squares), axis=1) - free**2 / 2

    assert skews.max() > 0.9999
    assert exact[[0, -1]].max() < exact.max() - DEPTH + 1
    assert np.ptp((grid.log_density - exact)[exact > exact.max() - 5]) < 0.3


@pytest.mark.parametrize("family", ["normal", "laplace", "student_t"])
@np.errstate(all="ignore")
def test_the_grid_predicts_its_efficiency_at_the_boundary(family):
    X, y = make_two_piece_survival(120, 8, skew=0.8, random_state=0)
    model = BayesianTwoPieceAFT(family=family, random_state=0).fit(X, y)
    assert np.mean(model.posterior_["skew"] > 0.99) > 0.02
    posterior = PosteriorTarget(LogPosterior(model._fit.problem, None, Progress()))
    grid = posterior.grid(approximate(posterior))
    grid = GridCoordinates(posterior, grid, np.empty((0, 8)), for_proposals=True)
    rng = np.random.default_rng(0)
    # One outsize weight can halve a batch's efficiency, so the median is compared.
    batches = (Proposal.initial(grid).sample(10_000, rng) for _ in range(7))
    found = np.median([Weighted(z, grid(z) - q).efficiency for z, q in batches])
    assert 0.5 < found / grid.efficiency < 2


def test_draws_with_cauchy_tails_follow_their_density():
    base = Defensive(4, 10, 0.02, n_weak=2)
    points = base.sample(200_000, np.random.default_rng(0))
    log_density = base.log_density(points)
    # Mostly beyond the body's reach, in the second Cauchy direction.
    other = stats.norm([0, 8, 0, 0], [0.8, 6, 0.8, 0.8]).logpdf(points.T).sum(axis=1)
    ratio = np.exp(other - log_density)
    assert abs(ratio.mean() - 1) < 4.5 * ratio.std() / np.sqrt(len(ratio)) < 0.15


@pytest.mark.parametrize("n_columns", [0, 2])
@pytest.mark.filterwarnings("ignore::skflexsurv.TiedTimesWarning")
def test_the_grid_settles_on_many_rows_tied_at_the_boundary(n_columns):
    X, y = make_two_piece_survival(1500, 2, random_state=0)
    months = np.ceil(y["time"] / np.median(y["time"]))
    y = make_target(time=months.clip(max=6), event=y["event"] & (months <= 6))
    model = BayesianTwoPieceAFT(location_features=[*range(n_columns)], random_state=0)
    assert model.fit(X, y).skew_ < -0.99
    assert model.diagnostics_.route[-1][0] == "grid importance sampling"
