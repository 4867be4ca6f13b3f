"""The stored format: plain containers, so that pickles name nothing private.

A record is ``{"type": name, "fields": {...}}``. `_SCHEMA` gives the stored name of each
field of each class, in the class's order, so private names can change freely. To change
the schema itself, raise `FORMAT` and add a migration.
"""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from scipy import stats

from skflexsurv._data.design import Design
from skflexsurv._data.features import Features
from skflexsurv._data.observations import Observations
from skflexsurv._model.draws import Draws, GroupEffects, LinearPredictor
from skflexsurv._model.problem import Ancillary, Fit, NormalPrior, Problem
from skflexsurv.families._priors import InverseGammaPrior, PowerPrior
from skflexsurv.families._rate_mixture import RateMixtureModel
from skflexsurv.families._two_piece import TwoPieceModel
from skflexsurv.families._user_prior import UserPrior

FORMAT = 2
_SCHEMA: dict[str, tuple[type, str]] = {
    "ancillary": (Ancillary, "design coef_sd"),
    "design": (
        Design,
        "mean sd basis aliased constant spread log_volume span flat used whitened",
    ),
    "draws": (Draws, "model intercept coef scale shapes ancillary groups"),
    "features": (Features, "names named levels group groups"),
    "fit": (
        Fit,
        "problem draws n_chains diagnostics log_marginal_likelihood "
        "log_marginal_likelihood_error",
    ),
    "group_effects": (GroupEffects, "sd effects"),
    "inverse_gamma_prior": (InverseGammaPrior, "shape rate"),
    "linear_predictor": (LinearPredictor, "columns intercept coef"),
    "normal_prior": (NormalPrior, "intercept_mean intercept_sd coef_sd"),
    "observations": (
        Observations,
        "lower upper entry weight log_time background_hazard",
    ),
    "power_prior": (PowerPrior, "power"),
    "problem": (
        Problem,
        "X observations design model location_prior ancillary n_groups priors "
        "coef_priors",
    ),
    "rate_mixture": (
        RateMixtureModel,
        "mixing shape scale_prior cv_prior cv_prior_mean priors",
    ),
    "two_piece": (
        TwoPieceModel,
        "baseline skew skew_prior scale_prior parameterization priors",
    ),
    "user_prior": (UserPrior, "distribution low high"),
}
_NAMES = {cls: name for name, (cls, _) in _SCHEMA.items()}


def _flatten(value: Any) -> Any:
    if type(value) in _NAMES:
        name = _NAMES[type(value)]
        parts = (
            [getattr(value, f.name) for f in fields(value)]
            if is_dataclass(value)
            else value
        )
        value = dict(zip(_SCHEMA[name][1].split(), parts, strict=True))
    elif isinstance(value, dict):
        name = "dict"
    elif _is_named_distribution(value):  # SciPy's pickles may not outlive its version
        name = "distribution"
        value = {"name": value.dist.name, "args": value.args, "keywords": value.kwds}
    else:
        return list(map(_flatten, value)) if isinstance(value, list) else value
    return {"type": name, "fields": {key: _flatten(v) for key, v in value.items()}}


def _is_named_distribution(value: Any) -> bool:
    family = getattr(value, "dist", None)
    return isinstance(family, stats.rv_continuous) and isinstance(
        getattr(stats, str(family.name), None), type(family)
    )


def _rebuild(state: Any) -> Any:
    if not isinstance(state, dict):
        return list(map(_rebuild, state)) if isinstance(state, list) else state
    values = {key: _rebuild(value) for key, value in state["fields"].items()}
    if state["type"] == "dict":
        return values
    if state["type"] == "distribution":
        return getattr(stats, values["name"])(*values["args"], **values["keywords"])
    cls, names = _SCHEMA[state["type"]]
    return cls(*(values[name] for name in names.split()))


def _from_format_1(state: Any) -> Any:
    """Return the record in format 2. Format 1 had the location's predictor alone."""
    if not isinstance(state, dict):
        return state
    own = {key: _from_format_1(value) for key, value in state.items()}
    name, nothing = own.pop("type"), _flatten({})
    if name == "design":
        own["used"] = own["whitened"] = np.full(len(own["mean"]), True)
    elif name == "draws":
        own.update(shapes=own.pop("form"), ancillary=nothing, groups=None)
    elif name == "fit":
        own["diagnostics"] = (), 0, np.nan
    elif name == "observations":
        own["background_hazard"] = None
    elif name == "problem":
        own.update(ancillary=nothing, n_groups=0, priors=nothing, coef_priors=nothing)
    elif name in ("rate_mixture", "two_piece"):
        own["priors"] = nothing
    return {"type": name, "fields": own}


def to_state(value: Any) -> dict[str, Any]:
    """Return nested dictionaries of arrays, numbers, strings and public families."""
    return {"format": FORMAT, "value": _flatten(value)}


def from_state(state: dict[str, Any]) -> Any:
    """Invert `to_state`, of this version or an earlier one."""
    if state["format"] > FORMAT:
        raise ValueError(
            f"This model was stored in format {state['format']} by a newer skflexsurv; "
            f"this version reads formats up to {FORMAT}. Upgrade skflexsurv to load it."
        )
    value = state["value"]
    return _rebuild(_from_format_1(value) if state["format"] == 1 else value)
