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
from scipy import stats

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


def load_structured(name):
    """Return X and y as the references with priors, predictors and groups use them."""
    target = skflexsurv.make_target
    if name == "no_failures":
        y = target(time=np.repeat([500, 1500], 6), event=np.full(12, False))
        return pd.DataFrame({"one": np.ones(12)}), y
    frame = read_csv(name)
    if name == "imotor":
        X = {"arrhenius": 11604.5 / (frame["temp"] + 273.15)}
    elif name == "veteran":
        cells = {cell: frame["celltype"] == cell for cell in ("smallcell", "adeno")}
        X = {"karno": frame["karno"] / 10 - 6, **cells}
    elif name == "gbsg":
        frame["time"] = frame["rfstime"]
        X = {
            "hormon": frame["hormon"],
            "log_nodes": np.log(frame["nodes"]),
            "log_pgr": np.log1p(frame["pgr"]),
        }
    elif name == "colon":
        frame = frame[frame["etype"] == 1]
        treated = frame["rx"] == "Lev+5FU"
        X = {"treated": treated, "node4": frame["node4"], "age": frame["age"] / 10 - 6}
    elif name == "kidney":
        X = frame[["age", "sex", "id"]]
    elif name == "rats":
        X = {"rx": frame["rx"], "male": frame["sex"] == "m", "litter": frame["litter"]}
    elif name == "lung":
        frame = frame.dropna(subset=["inst", "ph.ecog"])
        frame = frame.assign(status=frame["status"] == 2)
        X = frame[["age", "sex", "ph.ecog", "inst"]]
    elif name == "rotterdam":
        X = {"log_nodes": np.log1p(frame["nodes"]), "grade3": frame["grade"] == 3}
        age = frame["age"] + frame["dtime"] / 365.25
        hazard = np.exp(-10.5 + 0.095 * age) / 365.25
        y = target(time=frame["dtime"], event=frame["death"], background_hazard=hazard)
        return pd.DataFrame(X), y
    return pd.DataFrame(X), target(time=frame["time"], event=frame["status"])


def structured_model(record, **params):
    """Return a structured record's estimator, with its priors as SciPy's objects."""

    def frozen(value):
        if isinstance(value, dict):
            return {key: frozen(entry) for key, entry in value.items()}
        return getattr(stats, value[0])(*value[1:])

    params = {
        **record["params"],
        "priors": frozen(record["params"]["priors"]),
        **params,
    }
    return getattr(skflexsurv, record["estimator"])(**params)


def records(file="posteriors"):
    """Return the reference records as test parameters; none without the data."""
    path = ROOT / "reference" / f"{file}.json"

    def shown(params):
        return [v for name, v in params.items() if name != "priors"]

    found = json.loads(path.read_text()) if path.exists() else []
    return [
        pytest.param(
            record, id="-".join(map(str, [record["data"], *shown(record["params"])]))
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
