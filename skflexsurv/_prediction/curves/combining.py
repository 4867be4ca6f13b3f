"""Curves from those of several models, for the same rows."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from skflexsurv._prediction.combined import Competing, Mixture
from skflexsurv._prediction.curves.sequence import SurvivalCurves
from skflexsurv._prediction.distribution import Predictive


def mix_curves(curves: Sequence[SurvivalCurves], weights: ArrayLike) -> SurvivalCurves:
    """Return the mixture of several models' curves; ``weights`` are zero or more."""
    weights = np.asarray(weights, float)
    used = np.flatnonzero(weights).tolist()
    parts = [curves[k]._distribution for k in used]
    if len({part.causes for part in parts}) > 1:
        raise ValueError("The models to mix must have the same competing risks.")
    if len(parts) == 1:
        return _joined(curves, parts[0])
    return _joined(curves, Mixture.of(parts, weights[used] / weights.sum()))


def competing_curves(by_cause: Mapping[int, SurvivalCurves]) -> SurvivalCurves:
    """Return all-cause curves, from an independent model's curves for each cause."""
    curves = list(by_cause.values())
    n_draws = max(one._distribution.n_draws for one in curves)
    parts = tuple(one._distribution.shuffled(n_draws) for one in curves)
    return _joined(curves, Competing(parts, tuple(map(int, by_cause))))


def _joined(
    curves: Sequence[SurvivalCurves], distribution: Predictive
) -> SurvivalCurves:
    if len(lengths := {len(one) for one in curves}) > 1:
        raise ValueError(
            f"The models give different numbers of curves: {sorted(lengths)}."
        )
    times = np.unique(np.concatenate([one._context.times for one in curves]))
    context = curves[0]._context._replace(times=times)
    return SurvivalCurves(distribution, context, curves[0]._index)
