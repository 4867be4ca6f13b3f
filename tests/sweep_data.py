"""Real data sets as users would load them, and a pipeline that takes any of them."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sksurv import datasets

from skflexsurv import BayesianTwoPieceAFT, RMWAFTRegressor, make_target
from skflexsurv.families import BASELINES, MIXINGS
from tests.reference_data import load, read_csv

# Time, event, and the columns that are identifiers or leak the outcome.
RIGHT_CENSORED = {
    "alloauto": ("time", "delta", []),
    "capacitor": ("time", "status", []),
    "colon": ("time", "status", ["id"]),
    "flchain": ("futime", "death", ["chapter"]),
    "gbsg": ("rfstime", "status", ["pid"]),
    "imotor": ("time", "status", []),
    "kidney": ("time", "status", ["id", "frail"]),
    "lung": ("time", "status", []),
    "nafld1": ("futime", "status", ["id", "case.id"]),
    "rats": ("time", "status", ["litter"]),
    "rotterdam": ("dtime", "death", ["pid", "rtime", "recur"]),
    "smallcell": ("survival", "indicator", []),
    "veteran": ("time", "status", []),
}
OTHER = ["bcdeter", "channing", "cracks", "tobin", "turbine"]
PACKAGED = [
    "aids",
    "breast_cancer",
    "flchain",
    "gbsg2",
    "veterans_lung_cancer",
    "whas500",
]
NAMES = [*RIGHT_CENSORED, *OTHER, *(f"sksurv.{name}" for name in PACKAGED)]

MODELS = {
    **{name: BayesianTwoPieceAFT(family=name) for name in BASELINES},
    **{f"rmw_{name}": RMWAFTRegressor(mixing=name) for name in MIXINGS},
}


def load_raw(name):
    """Return X, y and the frequency weights (or None)."""
    if name.startswith("sksurv."):
        X, y = getattr(datasets, name.replace("sksurv.", "load_"))()
        return X.drop(columns="chapter", errors="ignore"), y, None
    if name == "bcdeter":
        return *load(name), None
    frame = read_csv(name)
    if name in RIGHT_CENSORED:
        time, event, others = RIGHT_CENSORED[name]
        if name == "colon":
            frame = frame[frame["etype"] == 2]
        y = make_target(time=frame[time], event=frame[event] == frame[event].max())
        return frame.drop(columns=[time, event, *others]), y, None
    if name == "channing":
        y = make_target(
            time=frame["age"], event=frame["death"], entry=frame["ageentry"]
        )
        return frame[["gender"]], y, None
    if name == "tobin":
        upper = np.exp(frame["durable"])
        y = make_target(lower=upper.where(upper > 1), upper=upper)
        return frame[["age", "quant"]], y, None
    if name == "cracks":
        lower, upper = np.append(0, frame["days"]), np.append(frame["days"], np.inf)
        weight = np.append(frame["fail"], 167 - frame["fail"].sum())
    else:
        hours, unknown = frame["hours"], np.full(len(frame), np.nan)
        lower, upper = np.append(unknown, hours), np.append(hours, unknown)
        weight = np.append(frame["failed"], frame["inspected"] - frame["failed"])
    X = pd.DataFrame({"one": np.ones(len(weight))})
    return X, make_target(lower=lower, upper=upper), weight


def pipeline(model):
    """Impute, code the categories in full, and fit."""
    categories = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    columns = ColumnTransformer(
        [
            ("numbers", SimpleImputer(), make_column_selector(dtype_include="number")),
            ("categories", categories, make_column_selector(dtype_exclude="number")),
        ]
    )
    return Pipeline([("columns", columns), ("model", model)])
