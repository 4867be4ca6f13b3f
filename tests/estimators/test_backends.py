"""Every public method gives one result under each of joblib's backends."""

import pickle
from contextlib import ExitStack

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skflexsurv import RMWAFTRegressor, _parallel
from skflexsurv.datasets import make_two_piece_survival
from tests.estimators.cases import predictions

X, Y = make_two_piece_survival(5000, 3, random_state=0)


def results(n_jobs):
    model = RMWAFTRegressor(
        mixing="exponential", n_draws=200, n_jobs=n_jobs, random_state=0
    ).fit(X, Y)
    return [
        model.posterior_["coef"],
        model.criteria(which=["lpml", "waic", "dic"]),
        model.residuals(),
        model.outliers(),
        model.case_influence(),
        model.to_arviz().log_likelihood.to_dataset().to_array(),
        *(call() for call in predictions(model, X[:5], Y[:5]).values()),
    ]


@pytest.fixture(scope="module")
def alone():
    return results(None)


@pytest.fixture(autouse=True)
def hand_out_small_passes(monkeypatch):
    monkeypatch.setattr(_parallel, "_LEAST_JOB", 0)
    monkeypatch.setattr(_parallel, "_LEAST_TOTAL", 900_000)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing", "dask"])
def test_results_do_not_depend_on_the_backend(alone, backend):
    with ExitStack() as stack:
        if backend == "dask":
            distributed = pytest.importorskip("distributed")
            cluster = distributed.LocalCluster(
                host="127.0.0.1",
                n_workers=1,
                threads_per_worker=2,
                dashboard_address="127.0.0.1:0",
            )
            stack.enter_context(distributed.Client(stack.enter_context(cluster)))
        stack.enter_context(joblib.parallel_config(backend=backend))
        found = results(2)
    for one, other in zip(alone, found, strict=True):
        assert_array_equal(one, other)


def test_a_job_carries_only_its_own_rows(monkeypatch):
    carried, marks = [], [np.float64(row).tobytes() for row in X[::50, 0]]

    def run(tasks):
        tasks = list(tasks)
        for sent in map(pickle.dumps, tasks):
            carried.append(np.mean([mark in sent for mark in marks]))
        return [function(*args) for function, args, _ in tasks]

    monkeypatch.setattr(_parallel, "Parallel", lambda count: run)
    with joblib.parallel_config(backend="loky"):
        results(2)
    assert 0 < max(carried) < 0.5
