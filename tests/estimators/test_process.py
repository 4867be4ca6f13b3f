"""The library is a quiet guest in the caller's process."""

import _thread
import pickle
import random
import signal
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from tests.estimators.cases import (
    assert_predicts,
    assert_same_draws,
    every_class,
    fit,
    right_censored,
)

X, Y = right_censored()


def global_state():
    return (
        pickle.dumps(np.random.get_state()),  # noqa: NPY002
        random.getstate(),
        list(warnings.filters),
        np.geterr(),
        [pool["num_threads"] for pool in threadpool_info()],
    )


@every_class
@pytest.mark.parametrize("params", [{}, {"coef_prior": 1.0, "sampler": "hmc"}], ids=str)
def test_no_global_state_is_touched_and_nothing_is_printed(cls, params, capfd):
    with np.errstate(all="raise"):
        before = global_state()
        model = fit(cls, X, Y, random_state=None, **params)
        assert_predicts(model, X, Y)
        model.summary(), model.criteria(), model.case_influence(), model.residuals()
        assert global_state() == before
    assert capfd.readouterr() == ("", "")


def test_importing_draws_nothing_and_reaches_the_submodules():
    code = (
        "import sys, skflexsurv as s; from sklearn.pipeline import Pipeline;"
        "s.metrics, s.plotting, s.datasets, s.distributions, s.families, s.__version__;"
        "Pipeline.predict_survival_function; assert 'matplotlib' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@every_class
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_an_interrupted_fit_can_be_repeated(cls, n_jobs):
    large = right_censored(50_000)
    model = fit(cls, X, Y).set_params(n_draws=400_000, n_jobs=n_jobs)  # for minutes
    # A process started in the background ignores Ctrl-C.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    ctrl_c = threading.Timer(0.3, _thread.interrupt_main)
    ctrl_c.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(*large)
    finally:
        ctrl_c.cancel()
        signal.signal(signal.SIGINT, handler)
    assert vars(model) == model.get_params()
    expected = fit(cls, X, Y)
    assert_same_draws(model.set_params(n_draws=expected.n_draws).fit(X, Y), expected)
