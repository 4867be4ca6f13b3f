"""The static data sets of the SurvSet package, one-hot coded and median-imputed."""

import warnings

import numpy as np
import pandas as pd
from SurvSet.data import SurvLoader

from skflexsurv import make_target


def catalogue():
    """Return the static sets' sizes, by name."""
    table = SurvLoader().df_ds.set_index("ds")
    table = table[~table["is_td"]]
    return pd.DataFrame(
        {"rows": table["n"], "columns": table["n_ohe"] + table["n_num"]}
    )


def accuracy_sets():
    """Return the 17 sets on which accuracy is tuned; the others stay unmeasured."""
    table = catalogue().query("100 <= rows <= 3000 and columns <= 200")
    return sorted(
        (name for name in table.index if name[0].lower() <= "h"), key=str.lower
    )


def load(name):
    """Return X and y, without any rows at time 0, which the peers refuse."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        frame = SurvLoader().load_dataset(name)["df"]  # from old pickles
    frame = frame[frame["time"] > 0]
    numbers = frame.filter(regex="^num_").astype(float)
    factors = frame.filter(regex="^fac_").astype(str)
    X = numbers.fillna(numbers.median())
    if factors.shape[1]:
        X = X.join(pd.get_dummies(factors, drop_first=True, dtype=float))
    y = make_target(time=frame["time"], event=np.asarray(frame["event"]) > 0)
    return X.reset_index(drop=True), y
