"""Fitted models kept with pickle or joblib."""

import copy
import io
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skflexsurv import BayesianTwoPieceAFT, RMWAFTRegressor
from skflexsurv import _storage as storage
from skflexsurv.families import BASELINES, MIXINGS
from tests.estimators.cases import (
    CLASSES,
    every_class,
    fit,
    predictions,
    right_censored,
)
from tests.estimators.write_stored import FOLDER, LEVELS

X, Y = right_censored()


class PublicNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("skflexsurv"):
            assert "._" not in f"{module}.{name}"
        else:
            assert module.split(".")[0] in {"numpy", "builtins", "copyreg"}
        return super().find_class(module, name)


@pytest.mark.parametrize(
    ("cls", "params"),
    [
        *((BayesianTwoPieceAFT, {"family": name}) for name in BASELINES),
        *((RMWAFTRegressor, {"mixing": name}) for name in MIXINGS),
        *((cls, {"coef_prior": 1.0}) for cls in CLASSES),
    ],
    ids=str,
)
def test_a_pickle_is_plain_and_complete(cls, params):
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = fit(cls, frame, Y, n_draws=200, **params)
    fresh = pickle.dumps(model)
    expected = {name: call() for name, call in predictions(model, frame, Y).items()}
    criteria = model.criteria()
    assert len(pickle.dumps(model)) == len(fresh)  # no cache goes with it
    loaded = PublicNamesOnly(io.BytesIO(fresh)).load()
    assert vars(loaded).keys() >= vars(model).keys()
    assert loaded.summary().equals(model.summary())
    assert loaded.propriety_ == model.propriety_
    for name, call in predictions(loaded, frame, Y).items():
        assert_array_equal(call(), expected[name])
    assert_array_equal(loaded.attach_data(frame, Y).criteria(), criteria)


@every_class
def test_a_pickle_holds_no_rows_unless_asked(cls):
    X, y = right_censored(2000)
    weight = 1 + np.arange(2000) % 3
    model = fit(cls, X, y, weight, n_draws=100)
    stored = pickle.dumps(model)
    assert not any(value.tobytes() in stored for value in X[:50].flat)
    assert len(stored) < 30_000  # half of it the distinct times
    loaded = pickle.loads(pickle.dumps(pickle.loads(stored)))
    loaded.criteria(which="log_marginal_likelihood")
    for method in ("criteria", "residuals", "case_influence"):
        with pytest.raises(ValueError, match=r"attach_data.*store_data=True"):
            getattr(loaded, method)()

    changed = X.copy()
    changed[7, 1] += 1e-3
    for data, message in (
        ((changed, y, weight), "X differs"),
        ((X[::-1], y[::-1], weight[::-1]), "X differs"),
        ((X, y), "sample_weight differs"),
        ((X[1:], y[1:], weight[1:]), "number of rows differs"),
    ):
        with pytest.raises(ValueError, match=message):
            loaded.attach_data(*data)
    loaded.attach_data(X * (1 + 1e-15), y, weight)
    kept = pickle.loads(pickle.dumps(model.set_params(store_data=True)))
    model.set_params(store_data=False)
    for other in (loaded, kept, copy.deepcopy(model), copy.copy(model)):
        assert_allclose(other.residuals(), model.residuals())


def test_given_priors_are_stored_by_name():
    priors = {"coef": {"type": stats.t(3, scale=2)}, "shape": stats.gamma(2)}
    model = fit(
        RMWAFTRegressor, pd.DataFrame(X, columns=["type", "b"]), Y, priors=priors
    )
    loaded = PublicNamesOnly(io.BytesIO(pickle.dumps(model))).load()
    assert loaded.priors["coef"]["type"].cdf(1) == priors["coef"]["type"].cdf(1)
    frame = pd.DataFrame(X, columns=["type", "b"])
    assert (
        loaded.attach_data(frame, Y)
        .point_estimate("map")
        .equals(model.point_estimate("map"))
    )


def test_later_parameters_do_not_change_a_stored_fit():
    model = fit(BayesianTwoPieceAFT, X, Y)
    expected = model.predict(X)
    model.set_params(family="laplace", skew=0.5)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)


def test_pipelines_and_curves_load_in_a_new_process(tmp_path):
    pipelines = [make_pipeline(StandardScaler(), cls()).fit(X, Y) for cls in CLASSES]
    curves = pipelines[0].predict_survival_function(X)
    joblib.dump((pipelines, curves, X), tmp_path / "in.joblib")
    code = (
        "import joblib; pipelines, curves, X = joblib.load('in.joblib', mmap_mode='r');"
        "joblib.dump([p.predict(X) for p in pipelines] + [curves([5])[:, 0]], 'out')"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    expected = [pipeline.predict(X) for pipeline in pipelines] + [curves([5])[:, 0]]
    assert_array_equal(joblib.load(tmp_path / "out"), expected)


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", storage.FORMAT + 1)
        stored = pickle.dumps(fit(RMWAFTRegressor, X, Y))
    with pytest.raises(ValueError, match="Upgrade skflexsurv"):
        pickle.loads(stored)


def test_every_format_has_stored_models():
    versions = {int(path.stem.split("-")[1]) for path in FOLDER.glob("*.pkl")}
    assert versions == set(range(1, storage.FORMAT + 1))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pkl")), ids=lambda p: p.stem)
def test_models_stored_in_every_format_still_predict(path):
    record = PublicNamesOnly(io.BytesIO(path.read_bytes())).load()
    model, X, y = record["model"], record["X"], record["y"]
    # Predictions promise 1% of the average over all draws, and may improve within it.
    quantiles = record["quantiles"]
    assert_allclose(model.predict_quantile(X, LEVELS), quantiles, rtol=0.01)
    assert_allclose(model.log_predictive(X, y), record["log_predictive"], atol=0.01)
    if record["coef"] is not None:
        assert_array_equal(model.coef_, record["coef"])
        assert len(model.case_influence().dropna()) == 40  # the training data came too
    if path.stem.endswith("-1"):  # it keeps the behaviour that it was stored with
        assert (model.store_data, model.weight_type) == (True, "frequency")
        assert_allclose(model.predict(X), quantiles[:, 1], rtol=0.01)
