"""A fit in ArviZ's format."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from skflexsurv._assessment.passes import block_log_likelihood, map_blocks
from skflexsurv._data.limits import MAX_CELLS
from skflexsurv._model.problem import Fit

if TYPE_CHECKING:
    from xarray import DataTree


def to_arviz(fit: Fit, features: Sequence[str], log_likelihood: bool) -> "DataTree":
    """Return the posterior and, if asked, the pointwise log likelihood."""
    try:
        from arviz_base import from_dict
    except ImportError as error:
        raise ImportError("to_arviz needs: pip install 'skflexsurv[arviz]'") from error

    groups = {"posterior": {name: v.copy() for name, v in fit.posterior.items()}}
    coords: dict[str, Any] = {"feature": list(features)}
    dims = {"coef": ["feature"], "y": ["row"]}
    for name, predictor in fit.draws.ancillary.items():
        coords[f"{name}_feature"] = [features[j] for j in predictor.columns]
        dims[f"{name}_coef"] = [f"{name}_feature"]
    if log_likelihood:
        # ArviZ knows no weights, so a row is repeated, its weight shared equally.
        observations = fit.problem.observations
        copies = np.ceil(observations.weight * observations.informative)
        if (size := copies.sum() * len(fit.draws)) > MAX_CELLS:
            raise ValueError(
                f"The pointwise log likelihood would hold {size:,.0f} values; the "
                f"limit is {MAX_CELLS:,}. Pass log_likelihood=False, and use "
                "criteria() and case_influence() for leave-one-out."
            )
        rows = np.repeat(np.arange(len(copies)), copies.astype(int))
        values = map_blocks(block_log_likelihood, fit.draws, fit.problem)[rows]
        values *= (observations.weight[rows] / copies[rows])[:, None]
        groups["log_likelihood"] = {"y": values.T.reshape(fit.n_chains, -1, len(rows))}
        coords["row"] = rows
    return from_dict(
        groups,
        sample_dims=["chain", "draw"],
        coords=coords,
        dims=dims,
    )
