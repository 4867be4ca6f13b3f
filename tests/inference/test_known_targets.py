"""The samplers on densities with known answers, which are no survival models."""

import numpy as np
import pytest
from scipy import special, stats

from skflexsurv._progress import Progress
from skflexsurv._sampling.driver import sample_target
from skflexsurv._sampling.laplace import approximate
from skflexsurv._sampling.target import Block, Target
from tests.inference.test_exact_posteriors import LEVELS, assert_levels


class Known(Target):
    """A normalised density that offers no shortcut, and no word on its modes."""

    def __init__(self, log_density, to_uniform, start, n_curved=1):
        rest = len(start) - n_curved
        blocks = [Block("a", n_curved, "curved"), Block("b", rest, "normal")]
        super().__init__(blocks, np.array(start, float), Progress())
        self.log_density, self.to_uniform = log_density, to_uniform

    def __call__(self, points):
        return np.fmax(self.log_density(points), -np.inf)

    def with_gradient(self, points):
        values, steps = self(points), 1e-6 * np.eye(len(points))[..., None]
        slopes = np.array([self(points + step) - values for step in steps]) / 1e-6
        return values, np.where(np.isfinite(slopes), slopes, 0)


def normal(x, mean=0.0, sd=1.0):
    return -(((x - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))


def funnel():
    """Neal's: the first coordinate is the log variance of the other five."""
    return Known(
        lambda x: normal(x[0], sd=3) + normal(x[1:], sd=np.exp(x[0] / 2)).sum(axis=0),
        lambda x: special.ndtr([x[0] / 3, *x[1:] * np.exp(-x[0] / 2)]),
        np.ones(6),
    )


def banana():
    return Known(
        lambda x: normal(x[0]) + normal(x[1], x[0] ** 2, 0.3),
        lambda x: special.ndtr([x[0], (x[1] - x[0] ** 2) / 0.3]),
        [1, 0],
    )


def two_modes():
    """Twenty sds apart and of unequal widths. The search starts in the lighter one."""
    modes = (0.25, -1.0, 0.1), (0.75, 1.5, 0.15)
    return Known(
        lambda x: np.logaddexp(
            *(np.log(w) + normal(x, mean, sd).sum(axis=0) for w, mean, sd in modes)
        ),
        lambda x: sum(w * special.ndtr((x - mean) / sd) for w, mean, sd in modes),
        -np.ones(4),
    )


def hard_boundary():
    """Independent exponentials: the density is greatest where it drops to zero."""
    return Known(
        lambda x: np.where((x > 0).all(axis=0), -x.sum(axis=0), -np.inf),
        stats.expon.cdf,
        np.ones(3),
    )


@np.errstate(all="ignore")
def check(target, seed):
    rng = np.random.default_rng(seed)
    sample, route = sample_target(target, approximate(target), 4000, "auto", rng)
    assert sample.shortfall is None
    assert_levels(target.to_uniform(sample.points).T, LEVELS[:, None])
    assert abs(sample.log_evidence) < 4.5 * sample.log_evidence_error < 0.3
    return [method for method, _ in route][-1]


SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("make", [funnel, banana, two_modes, hard_boundary])
def test_the_last_resort_needs_no_knowledge(make, seed):
    assert check(make(), seed) == "tempered chains"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("make", [funnel, banana, hard_boundary])
def test_the_whole_cascade_given_that_there_is_one_mode(make, seed):
    target = make()
    target.offsets_of_other_modes = lambda normal: np.empty((target.dimension, 0))
    assert check(target, seed) != "Laplace importance sampling"
