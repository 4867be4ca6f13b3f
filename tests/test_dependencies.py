"""What the package assumes of its dependencies beyond their documented interfaces.

A failure here means that a dependency has changed, and names the code to adapt.
"""

import ast
from importlib import import_module
from importlib.util import find_spec
from numbers import Real
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sksurv.base import SurvivalAnalysisMixin
from sksurv.linear_model import IPCRidge
from sksurv.util import Surv

# Found without importing it, since a missing name would break the import.
SOURCE = Path(find_spec("skflexsurv").origin).parent
PRIVATE = {
    "sklearn.utils._safe_indexing",
    "sklearn.utils._param_validation.HasMethods",
    "sklearn.utils._param_validation.Interval",
    "sklearn.utils._param_validation.StrOptions",
}
UNDOCUMENTED = {
    "arviz_stats.base.array_stats",
    "joblib.parallel.get_active_backend",
    "sksurv.meta.ensemble_selection.EnsembleAverage",
    "sksurv.meta.ensemble_selection.MeanEstimator",
    "sksurv.meta.ensemble_selection.MeanRankEstimator",
}


def test_every_private_import_is_listed_here():
    imported = {
        f"{node.module}.{alias.name}"
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and not node.module.startswith("skflexsurv")
        for alias in node.names
    }
    assert {name for name in imported if "._" in name} == PRIVATE


@pytest.mark.parametrize("name", sorted(PRIVATE | UNDOCUMENTED))
def test_the_name_exists(name):
    module, _, attribute = name.rpartition(".")
    assert hasattr(import_module(module), attribute), f"{name} is gone: replace it"


def test_psislw_negates_its_argument_and_normalises():
    from arviz_stats.base import array_stats

    log_likelihood = np.random.default_rng(0).normal(0, 0.5, (2, 4000))
    log_weights, _ = array_stats.psislw(log_likelihood.copy())
    expected = special.log_softmax(-log_likelihood, axis=1)
    untouched = expected < np.median(expected)  # only the largest are smoothed
    assert np.allclose(log_weights[untouched], expected[untouched], atol=0.01), (
        "psislw no longer turns log likelihoods into normalised log weights of "
        "1 / likelihood. Leave-one-out in _assessment/pointwise.py is wrong until "
        "it is adapted."
    )


def test_scikit_learn_validates_by_parameter_constraints():
    from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

    class Model(BaseEstimator):
        _parameter_constraints = {  # noqa: RUF012
            "a": [Interval(Real, 0, 1, closed="left"), StrOptions({"auto"})],
            "b": [HasMethods(["fit"]), None],
        }

        def __init__(self, a=0.0, b=None):
            self.a, self.b = a, b

    Model("auto", DummyRegressor())._validate_params()
    for name, value in [("a", 1.0), ("a", "other"), ("b", 3)]:
        with pytest.raises(ValueError, match=f"'{name}' parameter of"):
            Model(**{name: value})._validate_params()


def test_safe_indexing_goes_by_position():
    from sklearn.utils import _safe_indexing

    frame = pd.DataFrame([[1, 2], [3, 4]], index=[1, 0], columns=[1, 0])
    message = "_safe_indexing no longer takes integers as positions"
    assert _safe_indexing(frame, np.array([0])).to_numpy().tolist() == [[1, 2]], message
    assert _safe_indexing(frame, [0], axis=1).to_numpy().tolist() == [[1], [3]], message


def test_a_search_asks_its_scorers_whether_they_take_weights():
    class Scorer:
        def _accept_sample_weight(self):
            return True

        def __call__(self, estimator, X, y, **weights):
            return len(weights)

    search = GridSearchCV(DummyRegressor(), {}, scoring={"a": Scorer()}, refit=False)
    search.fit(np.ones((5, 1)), np.ones(5), sample_weight=np.ones(5))
    assert search.cv_results_["mean_test_a"] == 1, (
        "scikit-learn no longer asks _accept_sample_weight: adapt metrics._Scorer"
    )


def test_scikit_survival_reads_the_direction_from_predict_risk_score():
    class Times(SurvivalAnalysisMixin, BaseEstimator):
        _predict_risk_score = False

        def predict(self, X):
            return X[:, 0]

        def predict_survival_function(self, X):
            pass

    message = (
        "_predict_risk_score has changed: adapt metrics and _estimators.predictive"
    )
    times = np.array([1.0, 2, 3])
    y = Surv.from_arrays([True] * 3, times)
    assert Times().score(times[:, None], y) == 1, message
    assert IPCRidge()._predict_risk_score is False, message
    assert make_pipeline(Times())._predict_risk_score is False, message
    assert hasattr(make_pipeline(Times()), "predict_survival_function"), (
        "Importing scikit-survival no longer makes Pipeline forward this method"
    )


def test_joblib_tells_the_active_backend():
    def look():
        backend, _ = joblib.parallel.get_active_backend(prefer="threads")
        return backend.uses_threads, backend.nesting_level

    (nested,) = joblib.Parallel(2, backend="threading")([joblib.delayed(look)()])
    assert (look(), nested) == ((True, 0), (True, 1)), "Adapt skflexsurv._parallel"


def test_scipy_calls_the_private_hooks_of_a_distribution():
    class Exponential(stats.rv_continuous):
        def __init__(self, family=None, **options):
            self.family = family
            super().__init__(**options)

        def _updated_ctor_param(self):
            return {**super()._updated_ctor_param(), "family": self.family}

        def _pdf(self, x, rate):
            return rate * np.exp(-rate * x)

        def _fitstart(self, data, args=None):
            raise LookupError

    distribution = Exponential("kept", a=0)
    assert distribution(1.0).dist.family == "kept", (
        "Freezing no longer uses _updated_ctor_param: adapt skflexsurv.distributions"
    )
    with pytest.raises(LookupError):  # fit takes its start from _fitstart
        distribution.fit([1.0, 2.0])
