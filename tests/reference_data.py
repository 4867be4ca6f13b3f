"""Public data sets and reference posteriors, kept outside the repository.

The data are under copyleft licences, so they are not shipped. Tests that need them
skip unless ``SKFLEXSURV_TEST_DATA`` (default: ``shared`` beside the checkout) is a
folder holding ``data/*.csv`` and ``reference/posteriors.json``.
"""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import skflexsurv

ROOT = Path(
    os.environ.get("SKFLEXSURV_TEST_DATA", Path(__file__).parents[2] / "shared")
)


def read_csv(name):
    path = ROOT / "data" / f"{name}.csv"
    if not path.exists():
        pytest.skip("the external test data are absent")
    return pd.read_csv(path)


def load(name):
    """Return X and y as the reference posteriors use them."""
    frame = read_csv(name)
    target = skflexsurv.make_target
    if name == "smallcell":
        y = target(time=frame["survival"], event=frame["indicator"])
        return frame[["entry", "arm"]], y
    if name == "lung":
        frame = frame.dropna(subset="ph.ecog")
        y = target(time=frame["time"], event=frame["status"] == 2)
        return frame[["age", "sex", "ph.ecog"]], y
    if name == "veteran":
        cells = ("squamous", "smallcell", "adeno")
        X = pd.DataFrame(
            {
                "test": frame["trt"] == 2,
                **{cell: frame["celltype"] == cell for cell in cells},
                "diagtime": frame["diagtime"],
                "age": frame["age"],
                "prior": frame["prior"] == 10,
            }
        )
        return X.astype(float), target(time=frame["time"], event=frame["status"])
    if name == "alloauto":
        return frame[["type"]], target(time=frame["time"], event=frame["delta"])
    if name == "bcdeter":
        return frame[["treat"]], target(lower=frame["lower"], upper=frame["upper"])
    if name == "imotor":
        return frame[["temp"]], target(time=frame["time"], event=frame["status"])
    if name == "channing":
        frame = frame[frame["age"] > frame["ageentry"]]
        y = target(time=frame["age"], event=frame["death"], entry=frame["ageentry"])
        return frame[["gender"]], y
    raise KeyError(name)


def records():
    """Return the reference records as test parameters; none without the data."""
    path = ROOT / "reference" / "posteriors.json"
    found = json.loads(path.read_text()) if path.exists() else []
    return [
        pytest.param(
            record, id="-".join(map(str, [record["data"], *record["params"].values()]))
        )
        for record in found
    ]


def fit_record(record, **params):
    """Fit a record's model and return it with its data."""
    X, y = load(record["data"])
    given = {
        name: tuple(value) if np.ndim(value) else value
        for name, value in record["params"].items()
    }
    estimator = getattr(skflexsurv, record["estimator"])(**given, **params)
    if record["data"] == "channing":  # delayed entry throughout: no proof of propriety
        with pytest.warns(skflexsurv.PriorWarning):
            return estimator.fit(X, y), X, y
    return estimator.fit(X, y), X, y
