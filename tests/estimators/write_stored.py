"""Write small fitted models, with their predictions.

Run ``python -m tests.estimators.write_stored`` when the stored format is raised. The
files of earlier formats stay: every later version must load them.
"""

import pickle
from pathlib import Path

import numpy as np
from scipy import stats

from skflexsurv import (
    BayesianTwoPieceAFT,
    BayesianTwoPieceRegressor,
    CompetingRisksAFT,
    RMWAFTRegressor,
    StackedAFT,
    make_target,
)
from skflexsurv._storage import FORMAT
from skflexsurv.datasets import make_two_piece_survival
from skflexsurv.families import StudentT

FOLDER = Path(__file__).parent / "stored"
LEVELS = [0.1, 0.5, 0.9]


def main():
    X, y = make_two_piece_survival(40, 2, n_groups=5, random_state=0)
    small = {"n_draws": 200, "random_state": 0}
    larger = {"scale_features": [0], "cure": [1], "group_feature": 2}
    priors = {"coef": {0: stats.t(3)}, "shape": stats.lognorm(0.5)}
    weibull = RMWAFTRegressor(mixing="none", **small)
    causes = make_target(time=y["time"], cause=y["event"] * (1 + np.arange(40) % 2))
    for model, target in (
        (BayesianTwoPieceAFT(family=StudentT(df=4), store_data=True, **small), y),
        (RMWAFTRegressor(priors=priors, store_data=True, **larger, **small), y),
        (BayesianTwoPieceRegressor(coef_prior=1.0, store_data=True, **small), y),
        (StackedAFT([weibull, BayesianTwoPieceAFT(**small)], weights=[1, 2]), y),
        (CompetingRisksAFT(weibull), causes),
    ):
        record = {
            "model": model.fit(X, target),
            "X": X[:5],
            "y": target[:5],
            "coef": getattr(model, "coef_", None),
            "quantiles": model.predict_quantile(X[:5], LEVELS),
            "log_predictive": model.log_predictive(X[:5], target[:5]),
        }
        path = FOLDER / f"{type(model).__name__}-{FORMAT}.pkl"
        path.write_bytes(pickle.dumps(record, protocol=4))


if __name__ == "__main__":
    main()
