"""A short run of simulation-based calibration, and proof that it can fail."""

import pytest

from skflexsurv._model.coefficients import Coefficients
from skflexsurv.families._user_prior import UserPrior
from tests.model.calibration import SCENARIOS, run

# For each parameter. With 150 of them, a right sampler fails once in 700 seeds.
LEVEL = 1e-5
# Small samples leave the prior in charge, where a wrong term shows most.
MORE = {"Weibull, 4 rows": 80, "bounded priors, Weibull": 40}


def smallest_p(name, n_replicates):
    return min(run(SCENARIOS[name], n_replicates)[0].values())


@pytest.mark.parametrize("name", SCENARIOS)
def test_short_run(name):
    assert smallest_p(name, MORE.get(name, 4 if "groups" in name else 8)) > LEVEL


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_long_run(name):
    assert smallest_p(name, 100) > LEVEL


def without_log_jacobian(self, parameter):
    return self.distribution.logpdf(parameter)


def half_the_priors_sd(self, free, each=Coefficients._each):
    values, log_prior = each(self, free)
    return values, 4 * log_prior


@pytest.mark.parametrize(
    ("name", "cls", "method", "broken"),
    [
        ("Weibull, 4 rows", UserPrior, "log_density", without_log_jacobian),
        ("Weibull, 4 rows", Coefficients, "_each", half_the_priors_sd),
    ],
)
def test_the_short_run_catches_a_broken_term(name, cls, method, broken, monkeypatch):
    monkeypatch.setattr(cls, method, broken)
    assert smallest_p(name, MORE[name]) < LEVEL
