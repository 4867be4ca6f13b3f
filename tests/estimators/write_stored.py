"""Write one small fitted model of each class, with its predictions.

Run ``python -m tests.estimators.write_stored`` when the stored format is raised. The
files of earlier formats stay: every later version must load them.
"""

import pickle
from pathlib import Path

import numpy as np

from skflexsurv import BayesianTwoPieceAFT, BayesianTwoPieceRegressor, RMWAFTRegressor
from skflexsurv._storage import FORMAT
from skflexsurv.datasets import make_rmw_survival, make_two_piece_survival
from skflexsurv.families import StudentT

FOLDER = Path(__file__).parent / "stored"
LEVELS = [0.1, 0.5, 0.9]


def main():
    for model, make_data in (
        (BayesianTwoPieceAFT(family=StudentT(df=4)), make_two_piece_survival),
        (RMWAFTRegressor(), make_rmw_survival),
        (BayesianTwoPieceRegressor(coef_prior=1.0), make_two_piece_survival),
    ):
        X, y = make_data(40, 2, random_state=0)
        X = np.column_stack([X, X.sum(axis=1)])
        model.set_params(n_draws=200, random_state=0).fit(X, y)
        record = {
            "model": model,
            "X": X[:5],
            "y": y[:5],
            "coef": model.coef_,
            "quantiles": model.predict_quantile(X[:5], LEVELS),
            "log_predictive": model.log_predictive(X[:5], y[:5]),
        }
        path = FOLDER / f"{type(model).__name__}-{FORMAT}.pkl"
        path.write_bytes(pickle.dumps(record, protocol=4))


if __name__ == "__main__":
    main()
