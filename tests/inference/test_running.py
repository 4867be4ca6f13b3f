"""The ESS goal, the cap, workers and the progress bar."""

import io
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_validate

from skflexsurv import BayesianTwoPieceAFT, RMWAFTRegressor
from skflexsurv import _parallel as workers
from skflexsurv import _progress as progress
from skflexsurv._sampling import driver, importance
from skflexsurv._sampling.mcmc import loop
from skflexsurv.datasets import make_two_piece_survival
from skflexsurv.metrics import log_score


@pytest.fixture(scope="module")
def large():
    return make_two_piece_survival(100_000, 3, skew=0.3, random_state=0)


def assert_same_draws(one, other):
    for name, draws in one.posterior_.items():
        np.testing.assert_array_equal(draws, other.posterior_[name])


@pytest.mark.parametrize("sampler", ["auto", "hmc"])
@pytest.mark.parametrize("n_draws", [1000, 4000, 10_001])
def test_promised_ess(sampler, n_draws):
    X, y = make_two_piece_survival(150, 3, random_state=0)
    model = RMWAFTRegressor(n_draws=n_draws, sampler=sampler, random_state=0).fit(X, y)
    assert model.posterior_["theta"].size == n_draws
    assert model.summary()["ess_bulk"].min() >= n_draws / 4


@pytest.mark.parametrize("n_draws", [10, 12, 37, 200])
def test_few_draws_come_without_a_warning(n_draws):
    X, y = make_two_piece_survival(150, 3, random_state=0)
    model = BayesianTwoPieceAFT(n_draws=n_draws, random_state=0).fit(X, y)
    assert model.posterior_["skew"].size == n_draws


@pytest.mark.parametrize("sampler", ["independence", "hmc"])
def test_the_cap_warns_and_names_a_remedy(sampler, monkeypatch):
    monkeypatch.setattr(loop, "_EVALUATIONS_PER_DRAW", (1, 1))
    monkeypatch.setattr(loop, "_EXPLORING_ROUNDS", 0)
    monkeypatch.setattr(importance, "_BUDGET", 1)
    monkeypatch.setattr(driver, "_HOPELESS", 1)
    X, y = make_two_piece_survival(100, 25, skew=0.9, censoring=0.1, random_state=0)
    model = BayesianTwoPieceAFT(coef_prior="flat", sampler=sampler, random_state=0)
    with pytest.warns(
        ConvergenceWarning, match=r"ESS of \d+ for \w+.*skew_prior=\(2, 2\)"
    ):
        model.fit(X, y)
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_do_not_change_the_draws(large, backend):
    alone = BayesianTwoPieceAFT(random_state=0).fit(*large)
    with joblib.parallel_config(backend=backend):
        assert_same_draws(
            alone, BayesianTwoPieceAFT(random_state=0, n_jobs=2).fit(*large)
        )


def test_a_fit_inside_a_parallel_search_starts_no_workers(large, monkeypatch):
    started = []

    def pool(*args):
        started.append(args)
        return ThreadPoolExecutor(*args)

    monkeypatch.setattr(workers, "ThreadPoolExecutor", pool)
    model = BayesianTwoPieceAFT(n_jobs=2, random_state=0)
    with joblib.parallel_config(backend="threading"):
        cross_validate(model, *large, cv=4, n_jobs=2, scoring=log_score)
    assert not started
    model.fit(*large)
    assert started


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_dask_cluster_changes_nothing(large):
    distributed = pytest.importorskip("distributed")
    small = make_two_piece_survival(150, 3, random_state=0)

    def run(n_jobs):
        grid = {"family": ["normal", "student_t"]}
        search = GridSearchCV(
            BayesianTwoPieceAFT(random_state=0),
            grid,
            scoring=log_score,
            cv=3,
            n_jobs=n_jobs,
        )
        return search.fit(*small), BayesianTwoPieceAFT(
            random_state=0, n_jobs=n_jobs
        ).fit(*large)

    with (
        distributed.LocalCluster(
            host="127.0.0.1",
            n_workers=2,
            threads_per_worker=1,
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        distributed.Client(cluster),
        distributed.get_task_stream() as stream,
        joblib.parallel_config(backend="dask"),
    ):
        search, model = run(-1)
    assert any("_evaluate" in str(task["key"]) for task in stream.data)
    search_alone, model_alone = run(None)
    assert_same_draws(model_alone, model)
    np.testing.assert_array_equal(
        search.cv_results_["mean_test_score"],
        search_alone.cv_results_["mean_test_score"],
    )


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("verbose", "stream", "notebook", "delay", "shown"),
    [
        ("auto", Terminal, False, 0, True),
        ("auto", io.StringIO, True, 0, True),
        ("auto", Terminal, False, 1000, False),
        ("auto", io.StringIO, False, 0, False),
        (True, io.StringIO, False, 1000, True),
        (False, Terminal, False, 0, False),
    ],
)
def test_progress_bar(verbose, stream, notebook, delay, shown, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "_DELAY_SECONDS", delay)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    BayesianTwoPieceAFT(verbose=verbose).fit(*make_two_piece_survival(random_state=0))
    assert ("Sampling" in sys.stderr.getvalue()) == shown
