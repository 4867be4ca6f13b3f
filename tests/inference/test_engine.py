"""The pieces that the samplers rest on, each against a slower way to the same thing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    RMWAFTRegressor,
    make_target,
)
from skflexsurv._model.inference.fit import merge_rows
from skflexsurv._model.inference.target import PosteriorTarget
from skflexsurv._model.likelihood import pointwise_log_likelihood
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._progress import Progress
from skflexsurv._sampling.diagnostics import effective_size, is_assured
from skflexsurv._sampling.grid import GridCoordinates
from skflexsurv._sampling.laplace import Laplace, approximate
from skflexsurv._sampling.transport.proposal import Proposal
from skflexsurv._sampling.weights import Weighted
from skflexsurv.families import BASELINES, MIXINGS

ESTIMATORS = [
    *(BayesianTwoPieceAFT(family=name) for name in BASELINES),
    *(RMWAFTRegressor(mixing=name) for name in MIXINGS),
    BayesianTwoPieceAFT(skew=0.4, coef_prior=1.0),
    RMWAFTRegressor(mixing="none", shape=1.0),
]


def mixed_data(n_rows):
    """Every kind of censoring, delayed entry, weights and a rare category."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(3, 2, (n_rows, 2)), np.arange(n_rows) < 8])
    time = np.exp(X @ [0.2, -0.3, 0.5] + 0.5 * rng.logistic(size=n_rows))
    kind = np.arange(n_rows) % 5
    lower = time * np.select([kind == 2, kind == 3, kind == 4], [0.7, 0, 0.8], 1)
    upper = time * np.select([kind == 2, kind == 3, kind == 4], [np.inf, 1.5, 1.3], 1)
    entry = np.where(np.arange(n_rows) % 7 == 6, 0.3 * lower, 0)
    y = make_target(lower=lower, upper=upper, entry=entry)
    return X, y, rng.integers(0, 3, n_rows) + 0.5


@pytest.fixture(scope="module", params=ESTIMATORS, ids=repr)
def fitted(request):
    X, y, weight = mixed_data(200)
    model = request.param.set_params(random_state=0, n_draws=1000)
    fit = model.fit(X, y, sample_weight=weight)._fit
    posterior = LogPosterior(fit.problem, None, Progress())
    with np.errstate(all="ignore"):
        yield fit, PosteriorTarget(posterior), posterior.points(fit.draws)


def central_differences(function, points, step=1e-5):
    steps = step * np.eye(len(points))[:, :, None]
    return np.array([function(points + s) - function(points - s) for s in steps]) / (
        2 * step
    )


def test_coordinates_invert(fitted):
    fit, target, points = fitted
    for name, values in target.posterior.draws(points).report().items():
        assert_allclose(values, fit.draws.report()[name], rtol=1e-6, atol=1e-9)


def test_gradient_matches_central_differences(fitted):
    posterior, points = fitted[1].posterior, fitted[2][:, ::50]
    value, gradient = posterior.with_gradient(points)
    assert_allclose(value, posterior(points), rtol=1e-12)
    error = np.abs(gradient - central_differences(posterior, points))
    # Scaled by the posterior's sd. A kink within the step spoils the odd one.
    assert np.quantile(error * points.std(axis=1, keepdims=True), 0.9) < 1e-3


def test_single_precision_changes_little(fitted):
    _, target, points = fitted
    # Five times as far out as the draws, where a float32 can overflow.
    far = 5 * points - 4 * points.mean(axis=1, keepdims=True)
    top = target.posterior(points).max()
    for some in points, far:  # what matters is the error beside the fall from the top
        assert_allclose(target(some) - top, target.posterior(some) - top, 1e-3, 1e-3)
    assert (target(points) != target.posterior(points)).any()
    exact, rough = target.with_gradient(points), target.with_rough_gradient(points)
    error = np.abs(rough[1] - exact[1]) * points.std(axis=1, keepdims=True)
    assert np.quantile(error, 0.9) < 0.05


@pytest.mark.parametrize(("noise", "weight"), [(1e-5, 1), (1, 1e6)])
def test_tight_fits_and_large_counts_keep_double_precision(noise, weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    y = X @ [1, 2] + noise * rng.normal(size=100)
    model = BayesianTwoPieceRegressor(n_draws=100, random_state=0)
    fit = model.fit(X, y, np.full(100, weight))._fit
    posterior = LogPosterior(fit.problem, None, Progress())
    points = posterior.points(fit.draws)
    assert_allclose(posterior(points, single=True), posterior(points), 0, 1e-6)


def test_tiled_total_is_the_weighted_sum_over_rows():
    X, y, weight = mixed_data(12_000)
    fit = BayesianTwoPieceAFT(n_draws=50, random_state=0).fit(X, y, weight)._fit
    posterior = LogPosterior(fit.problem, None, Progress())
    parameters, _ = posterior.parameters(posterior.points(fit.draws))
    by_row = pointwise_log_likelihood(fit.draws, X, fit.problem.observations)
    assert_allclose(
        posterior.likelihood(parameters),
        fit.problem.observations.weight @ by_row,
        rtol=1e-9,
    )


def learnt_proposal(posterior, points, ess):
    laplace = Laplace(posterior, approximate(posterior))
    z = np.linalg.solve(laplace.factor, points - laplace.normal.mean[:, None])
    return Proposal.fit(laplace, Weighted(z, np.zeros(z.shape[1])), ess), z


def test_transport_inverts_with_the_right_jacobian_and_chain_rule(fitted):
    _, posterior, points = fitted
    transport = learnt_proposal(posterior, points, 1e5)[0].transport
    standard = 1.5 * np.random.default_rng(0).standard_normal((len(points), 20))
    placed, log_jacobian, pull_back = transport.place(standard)

    back, same_jacobian = transport.standardise(placed)
    assert_allclose(back, standard, atol=1e-8)
    assert_allclose(same_jacobian, log_jacobian, atol=1e-8)
    matrices = central_differences(lambda z: transport.place(z)[0], standard, 1e-6)
    assert_allclose(np.linalg.slogdet(matrices.T)[1], log_jacobian, atol=1e-5)

    def pulled(z):
        placed, log_jacobian, _ = transport.place(z)
        return np.sin(placed).sum(axis=0) + log_jacobian

    expected = central_differences(pulled, standard, 1e-6)
    assert_allclose(pull_back(np.cos(placed)), expected, rtol=1e-5, atol=1e-5)


def assert_normalised(drawn, log_density, points):
    """Any other normalised density has a mean ratio of 1 under a proposal."""
    narrow = stats.multivariate_normal(np.median(points, axis=1), 0.3 * np.cov(points))
    ratio = np.nan_to_num(np.exp(narrow.logpdf(drawn.T) - log_density))
    assert abs(ratio.mean() - 1) < 4.5 * ratio.std() / np.sqrt(len(ratio)) < 0.1


def test_proposals_follow_their_density(fitted):
    _, posterior, points = fitted
    proposal, z = learnt_proposal(posterior, points, 1000)
    drawn, log_density = proposal.sample(50_000, np.random.default_rng(0))
    assert_allclose(proposal.log_density(drawn), log_density, atol=1e-6)
    assert_normalised(drawn, log_density, z)


@pytest.mark.parametrize("n_weak", [0, 2])
def test_proposals_through_the_grid_follow_their_density(fitted, n_weak):
    _, posterior, points = fitted
    grid = posterior.grid(approximate(posterior))
    grid = GridCoordinates(posterior, grid, np.eye(3)[:n_weak], for_proposals=True)
    z, log_density = Proposal.initial(grid).sample(50_000, np.random.default_rng(0))
    drawn, log_jacobian = grid.place(z)
    assert_normalised(drawn, log_density - log_jacobian, points)


def test_merged_rows_keep_the_likelihood_and_the_fit_keeps_the_users():
    X, y, weight = mixed_data(40)
    rows = np.random.default_rng(0).integers(40, size=400)
    # An unused column must not keep rows apart, and a used one must.
    X = np.column_stack([X[rows], np.arange(400) % 2, np.arange(400)])
    model = BayesianTwoPieceAFT(
        location_features=[0, 1], scale_features=[3], n_draws=20, random_state=0
    )
    fit = model.fit(X, y[rows], sample_weight=weight[rows])._fit
    merged = merge_rows(fit.problem)
    assert len(fit.problem.X) == 400
    assert len(merged.X) == len(np.unique(2 * rows + X[:, 3]))
    totals = [
        each.observations.weight
        @ pointwise_log_likelihood(fit.draws, each.X, each.observations)
        for each in (merged, fit.problem)
    ]
    assert_allclose(*totals)


def test_repeats_are_unbiased_and_sum_to_the_size():
    rng = np.random.default_rng(0)
    pool = Weighted(np.zeros((1, 30)), rng.normal(size=30))
    counts = np.array([pool.repeats(20, rng) for _ in range(4000)])
    assert (counts.sum(axis=1) == 20).all()
    assert np.abs(counts.mean(axis=0) - 20 * pool.weight).max() < 4.5 * 0.5 / np.sqrt(
        4000
    )


@pytest.mark.parametrize("spread", [0.3, 0.6, 0.8, 1.0, 1.5])
def test_an_assured_ess_holds_for_the_worst_parameter(spread):
    rng = np.random.default_rng(0)
    pool = Weighted(np.zeros((1, 6000)), spread * rng.normal(size=6000))
    repeats = pool.repeats(4000, rng)
    worst = np.repeat(pool.weight * rng.choice([-1, 1], 6000), repeats)
    ess = effective_size(worst.reshape(4, -1), "bulk")
    other = np.repeat(rng.normal(size=6000), repeats)
    by_draw = np.repeat(repeats, repeats)
    doubts = ~is_assured(by_draw[np.argsort([worst, other])])
    assert not is_assured(by_draw, worst_order=True) or not doubts.any()
    assert ess >= 1000 or doubts[0]
    assert effective_size(other.reshape(4, -1), "bulk") >= 1000 or doubts[1]
    assert not doubts[0] or spread > 0.3
    assert not doubts[1] or spread > 0.6
