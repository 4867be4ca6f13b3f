"""Posteriors known in closed form, or by plain random-walk Metropolis."""

import numpy as np
import pytest
from scipy import special, stats

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    RMWAFTRegressor,
    make_target,
)
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._progress import Progress
from skflexsurv._sampling import driver
from skflexsurv.datasets import make_two_piece_survival
from skflexsurv.families import StudentT

LEVELS = np.array([0.025, 0.25, 0.5, 0.75, 0.975])


def assert_levels(draws, quantiles, reference_ess=np.inf):
    """``draws`` is (draw, parameter) and ``quantiles`` (level, parameter)."""
    shares = (draws < quantiles[:, None]).mean(axis=1).T
    error = np.sqrt(LEVELS * (1 - LEVELS) * (1 / 1000 + 1 / reference_ess))
    assert np.abs((shares - LEVELS) / error).max() < 4.5


def stacked(model, names):
    return np.dstack([model.posterior_[name] for name in names]).reshape(4000, -1)


@pytest.mark.parametrize("sampler", ["auto", "independence", "hmc"])
@pytest.mark.parametrize(("n", "p"), [(12, 2), (300, 5), (400, 60), (12_000, 4)])
def test_normal_linear_model(n, p, sampler):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) @ rng.normal(size=(p, p)) + 5
    y = X @ rng.normal(size=p) + 3 * rng.normal(size=n)
    model = BayesianTwoPieceRegressor(
        family="normal", skew=0.0, coef_prior="flat", sampler=sampler, random_state=0
    )
    model.fit(X, y)

    design = np.column_stack([np.ones(n), X])
    fit, (squares,), *_ = np.linalg.lstsq(design, y)
    df, gram = n - p - 1, design.T @ design
    sd = np.sqrt(squares / df * np.linalg.inv(gram).diagonal())
    location = fit + np.outer(stats.t.ppf(LEVELS, df), sd)
    scale = np.sqrt(squares / stats.chi2.isf(LEVELS, df))
    assert_levels(
        stacked(model, ["intercept", "coef", "scale"]),
        np.column_stack([location, scale]),
    )

    evidence = special.gammaln(df / 2) - df / 2 * np.log(np.pi * squares)
    evidence -= np.log(2) + np.linalg.slogdet(gram)[1] / 2
    error = model._fit.log_marginal_likelihood_error
    assert abs(model._fit.log_marginal_likelihood - evidence) < 4.5 * error < 0.2


def random_walk(X, y, n_steps, n_chains=200):
    """Two-piece normal errors under Jeffreys' prior, sharing nothing with the package.

    Returns the second half's draws of (intercept, coef, scale, skew).
    """
    rng = np.random.default_rng(1)
    design = np.column_stack([np.ones(len(y)), X])

    def log_density(state):  # the skew is the sine of a uniform angle
        residual = y - state[:, :-2] @ design.T
        stretch = 1 - np.sin(state[:, -1:]) * np.sign(residual)
        squares = np.square(residual / stretch).sum(axis=1)
        return -len(y) * state[:, -2] - squares / 2 * np.exp(-2 * state[:, -2])

    start = np.append(np.linalg.lstsq(design, y)[0], [0, 0])
    state = start + 0.05 * rng.normal(size=(n_chains, len(start)))
    height, root, kept = log_density(state), 0.1 * np.eye(len(start)), []
    for step in range(n_steps):
        if step < n_steps // 4 and step % 200 == 199:
            root = np.linalg.cholesky(np.cov(state.T)).T
        size = 0.02 * 50 ** rng.random((n_chains, 1))
        trial = state + size * (rng.normal(size=state.shape) @ root)
        trial_height = np.where(
            np.abs(trial[:, -1]) < np.pi / 2, log_density(trial), -np.inf
        )
        accept = trial_height - height > -rng.exponential(size=n_chains)
        state, height = (
            np.where(accept[:, None], trial, state),
            np.where(accept, trial_height, height),
        )
        if step >= n_steps // 2 and step % 50 == 0:
            kept.append(state)
    draws = np.stack(kept, axis=1)
    return np.dstack([draws[..., :-2], np.exp(draws[..., -2]), np.sin(draws[..., -1])])


@pytest.mark.parametrize(
    ("n", "p", "skew", "n_steps"),
    [(50, 5, 0.6, 30_000), pytest.param(100, 20, 0.8, 400_000, marks=pytest.mark.slow)],
)
def test_mass_at_the_boundary_matches_a_random_walk(n, p, skew, n_steps, monkeypatch):
    X, y = make_two_piece_survival(
        n, p, family="normal", skew=skew, censoring=0, random_state=0
    )
    y = np.log(y["time"])
    chains = random_walk(X, y, n_steps)
    reference = chains.reshape(-1, chains.shape[-1])
    assert np.mean(np.abs(reference[:, -1]) > 0.99) > 0.01, (
        "the case misses the boundary"
    )
    # The chains are independent, so the variance of their means gives the ESS.
    ess = (len(chains) * reference.var(axis=0) / chains.mean(axis=1).var(axis=0)).min()

    assert ess > 500

    def check(**params):
        model = BayesianTwoPieceRegressor(
            family="normal", coef_prior="flat", random_state=0, **params
        )
        draws = stacked(model.fit(X, y), ["intercept", "coef", "scale", "skew"])
        assert_levels(draws, np.quantile(reference, LEVELS, axis=0), ess)
        return model._fit

    default = check()
    check(sampler="hmc")
    # Chains on the grid, which otherwise serve only far more columns.
    monkeypatch.setattr(driver, "_HOPELESS", 1)
    monkeypatch.setattr(driver, "_THIN_REGION", 1)
    chained = check()
    assert chained.diagnostics[0][-1] == ("grid chains", "")
    gap = chained.log_marginal_likelihood - default.log_marginal_likelihood
    errors = [fit.log_marginal_likelihood_error for fit in (chained, default)]
    assert abs(gap) < 4.5 * np.hypot(*errors)


@pytest.mark.parametrize(
    ("n", "gap"), [(30, 6), (200, 4), (200, 6), (1500, 4), (1500, 6)]
)
def test_errors_with_two_peaks_give_the_skew_both_its_modes(n, gap):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n, 2)), gap / 2 + rng.normal(size=n)
    # Mirrored rows make the posterior symmetric, with a deep valley at skew 0.
    model = BayesianTwoPieceRegressor(random_state=0)
    skew = model.fit(np.vstack([X, X]), np.append(y, -y)).posterior_["skew"]
    assert np.mean(np.abs(skew) < 0.2) < 0.05
    assert abs(np.mean(skew > 0) - 0.5) < 4.5 * 0.5 / np.sqrt(1000)


@pytest.mark.parametrize("seed", range(4))
def test_a_scale_that_only_the_prior_bounds_matches_weighted_prior_draws(seed):
    rng = np.random.default_rng(seed)
    x, visit = rng.normal(size=15), rng.lognormal(size=15)
    failed = rng.lognormal(x, 2) < visit
    y = make_target(
        lower=np.where(failed, 0, visit), upper=np.where(failed, visit, np.inf)
    )
    model = RMWAFTRegressor(mixing="none", coef_prior=2.5, random_state=0)
    problem = model.fit(x[:, None], y)._fit.problem

    prior, size = problem.location_prior, 500_000
    centre = rng.normal(prior.intercept_mean, prior.intercept_sd, size)
    coef = rng.normal(0, prior.coef_sd / x.std(), size)
    shape = rng.gamma(
        problem.model.scale_prior.shape, 1 / problem.model.scale_prior.rate, size
    )
    z = shape * (np.log(visit)[:, None] - centre - (x - x.mean())[:, None] * coef)
    survival = np.exp(-np.exp(z.clip(max=30)))
    weight = np.where(failed[:, None], 1 - survival, survival).prod(axis=0)

    ess = weight.sum() ** 2 / (weight @ weight)
    assert ess > 1000
    reference = np.column_stack([centre - x.mean() * coef, coef, shape])
    quantiles = np.quantile(
        reference, LEVELS, axis=0, weights=weight, method="inverted_cdf"
    )
    assert_levels(stacked(model, ["intercept", "coef", "shape"]), quantiles, ess)
    error = np.hypot(model._fit.log_marginal_likelihood_error, ess**-0.5)
    assert abs(model._fit.log_marginal_likelihood - np.log(weight.mean())) < 4.5 * error


@pytest.mark.parametrize("wild", [1e6, 1e9])
def test_one_wild_response_does_not_move_a_student_fit(wild):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = X @ [1, 2] + rng.normal(size=200)
    model = BayesianTwoPieceRegressor(family=StudentT(df=3), random_state=0)
    # Far enough out, a row's likelihood no longer depends on where exactly it is.
    mild = stacked(model.fit(X, np.append(1e3, y[1:])), ["coef", "scale", "skew"])
    draws = stacked(model.fit(X, np.append(wild, y[1:])), ["coef", "scale", "skew"])
    assert_levels(draws, np.quantile(mild, LEVELS, axis=0), reference_ess=1000)
    assert model.point_estimate("map")["scale"] == pytest.approx(model.scale_, rel=0.1)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("n", "p", "skew", "seed"),
    [
        (300, 2, 1 - 1e-9, 0),
        (300, 4, -1 + 1e-9, 0),
        (1000, 10, 1 - 1e-9, 0),
        slow(500, 50, 0.8, 0),
        *((500, 50, 0.3, seed) for seed in range(3)),
        (100, 20, 0.3, 0),
        *(slow(500, 50, 0.3, seed) for seed in range(3, 12)),
        *(slow(100, 20, 0.5, seed) for seed in range(1, 9)),
    ],
)
def test_hard_simulated_data_reach_the_ess_and_cover_the_truth(n, p, skew, seed):
    coef = np.random.default_rng(seed).normal(size=p) / np.sqrt(p)
    X, y = make_two_piece_survival(n, skew=skew, coef=coef, random_state=seed + 100)
    model = BayesianTwoPieceAFT(coef_prior="flat", random_state=0).fit(X, y)
    assert model.summary()["ess_bulk"].min() >= 1000
    draws = stacked(model, ["coef"])
    assert np.abs((draws.mean(axis=0) - coef) / draws.std(axis=0)).max() < 4.5
    assert abs(skew) < 0.9 or model.skew_ * skew > 0.9


@pytest.mark.parametrize(
    "prior", [stats.cauchy(0, 0.001), stats.t(3, 0, 2), stats.norm(0.1, 0.05)]
)
def test_a_given_prior_reweights_the_flat_posterior_even_into_two_modes(prior):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 100))
    noise -= np.polyval(np.polyfit(x, noise, 1), x)
    y = 0.38 * x + noise
    model = BayesianTwoPieceRegressor(
        family="normal", skew=0.0, priors={"coef": prior}, random_state=0
    )
    flat = stats.t(98, 0.38, noise.std() / x.std() / np.sqrt(98))
    levels = np.linspace(0, 1, 200_001)[1:-1]
    values = np.union1d(prior.ppf(levels), flat.ppf(levels[::20]))
    mass = np.cumsum(flat.pdf(values) * prior.pdf(values) * np.gradient(values))
    quantiles = np.interp(LEVELS, mass / mass[-1], values)
    if prior.dist.name == "cauchy":
        assert abs(quantiles[1]) < 0.01 < 0.2 < quantiles[3], "the case has one mode"
    assert_levels(stacked(model.fit(x[:, None], y), ["coef"]), quantiles[:, None])


@pytest.mark.slow
@np.errstate(all="ignore")
def test_the_ridge_of_a_cure_model_with_short_follow_up_matches_brute_force():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(400, 2))
    X[:, 0] = X[:, 0] > 0
    time = np.exp(X @ [0.5, -0.3] + 0.7 * np.log(rng.exponential(size=400)))
    time[rng.random(400) < special.expit(X @ [1, 0.5] - 0.8)] = np.inf
    end = rng.uniform(0.3, 1, 400)
    y = make_target(time=np.minimum(time, end), event=time < end)
    fit = RMWAFTRegressor(mixing="none", cure="all", random_state=0).fit(X, y)._fit

    # Plain importance sampling, from a t that is far wider than the draws.
    posterior = LogPosterior(fit.problem, None, Progress())
    points = posterior.points(fit.draws)
    wide = stats.multivariate_t(points.mean(axis=1), 1.5 * np.cov(points), df=3)
    proposals = wide.rvs(1_500_000, rng)
    log_weight = posterior(proposals.T) - wide.logpdf(proposals)
    weight = special.softmax(log_weight)
    ess = 1 / (weight @ weight)
    assert ess > 3000
    quantiles = np.quantile(
        proposals, LEVELS, axis=0, weights=weight, method="inverted_cdf"
    )
    assert_levels(points.T, quantiles, ess)
    gap = fit.log_marginal_likelihood - special.logsumexp(log_weight, b=1 / len(weight))
    assert abs(gap) < 4.5 * np.hypot(fit.log_marginal_likelihood_error, ess**-0.5)
