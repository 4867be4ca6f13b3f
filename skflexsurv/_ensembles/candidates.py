"""The models that `StackedAFT` tries by default.

The list and the constants were chosen by held-out Brier score; see docs/held-out.md.
"""

from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from skflexsurv._data.columns import as_frequencies
from skflexsurv._data.features import Features
from skflexsurv._data.observations import Observations
from skflexsurv._data.tables import as_table, dense
from skflexsurv._ensembles.splines import RankSplines, is_continuous
from skflexsurv._estimators.rate_mixture import RMWAFTRegressor
from skflexsurv._estimators.two_piece import BayesianTwoPieceAFT
from skflexsurv._prediction.arguments import check_same_rows

# On small data plain stacking weights are noisy. This is one imagined row for each
# candidate, which it alone predicts: a Dirichlet(2) prior.
WEIGHT_PRIOR = 1.0

_EVENTS_PER_KNOT, _MOST_KNOTS = 10, 3  # for each continuous column
_EVENTS_PER_SCALE_EFFECT = 25  # with fewer, they predicted worse than one scale
_MOST_ANCILLARY_COLUMNS = 50  # more take longer than all the other candidates


def candidates(X: Any, outcomes: Observations, **options: Any) -> dict[str, Any]:
    """Return the candidates that the data can support, by name."""
    n_columns = n_continuous = 0
    if X is not None:
        table = as_table(X)
        check_same_rows(table.shape[0], len(outcomes))
        features = Features.learn(
            table, getattr(table, "columns", None), outcomes.weight
        )
        rows = dense(features.encode(table, training=True))[outcomes.weight > 0]
        n_columns, n_continuous = rows.shape[1], sum(is_continuous(rows))
    weight = as_frequencies(outcomes.weight, "auto")[1] * outcomes.informative
    n_events = weight @ (outcomes.upper < np.inf)
    few_columns = 0 < n_columns <= _MOST_ANCILLARY_COLUMNS

    options["coef_prior"] = "proper"
    symmetric = partial(BayesianTwoPieceAFT, skew=0.0, **options)
    models = {
        "two_piece": BayesianTwoPieceAFT(**options),
        "weibull": RMWAFTRegressor(mixing="none", **options),
    }
    if n_continuous:
        n_knots = min(int(n_events / n_continuous / _EVENTS_PER_KNOT), _MOST_KNOTS)
        models["splines"] = Pipeline(
            [("splines", RankSplines(n_knots)), ("model", symmetric(family="normal"))]
        )
    else:
        models["lognormal"] = symmetric(family="normal")
    if few_columns and n_events >= _EVENTS_PER_SCALE_EFFECT * n_columns:
        models["scale_effects"] = symmetric(scale_features="all")
    if weight[outcomes.upper == np.inf].any():  # only a survivor can be cured
        models["cure"] = symmetric(cure=True)
        if few_columns:
            models["cure_effects"] = symmetric(cure="all", location_features=[])
    return models
