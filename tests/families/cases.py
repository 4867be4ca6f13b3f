"""Every registered family, and two that a user might write, as models to test."""

import numpy as np
import pytest

from skflexsurv.families import BASELINES, MIXINGS, Baseline, Mixing
from skflexsurv.families._priors import InverseGammaPrior, PowerPrior
from skflexsurv.families._rate_mixture import RateMixtureModel
from skflexsurv.families._two_piece import TwoPieceModel


class HyperbolicSecant(Baseline):
    def logpdf(self, x):
        return np.log(2 / np.pi) - x - np.log1p(np.exp(-2 * x))


class WeibullMixing(Mixing):
    def logpdf(self, u, theta):
        return np.log(theta) + theta * u - np.exp(theta * u)

    def min_theta(self, scale):
        return 2 * scale


ALL_BASELINES = {**BASELINES, "user_baseline": HyperbolicSecant}
ALL_MIXINGS = {**MIXINGS, "user_mixing": WeibullMixing}
WITH_THETA = [name for name, mixing in ALL_MIXINGS.items() if mixing.has_theta]


def two_piece_model(
    baseline, skew=None, skew_prior=(0.5, 0.5), power=1.0, parameterization="epsilon"
):
    return TwoPieceModel(
        baseline, skew, skew_prior, PowerPrior(power), parameterization
    )


def rate_mixture_model(mixing, shape=None, cv_prior="pareto", cv_prior_mean=1.5):
    prior = InverseGammaPrior(2.0, 3.0)
    return RateMixtureModel(mixing, shape, prior, cv_prior, cv_prior_mean)


MODELS = {
    **{name: two_piece_model(family()) for name, family in ALL_BASELINES.items()},
    **{name: rate_mixture_model(family()) for name, family in ALL_MIXINGS.items()},
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=list(MODELS))


def errors_at(model, free):
    """Return the errors with each form parameter at the given free coordinates."""
    free = np.asarray(free, dtype=float)
    stacked = np.tile(free, (len(model.shape_names), 1))
    return model.errors(model.constrain(stacked, np.full(len(free), 0.7))[0])
