"""Draws and fits as plain containers, so that pickles name nothing private."""

from dataclasses import fields
from typing import Any

from skflexsurv._data.design import Design
from skflexsurv._data.observations import Observations
from skflexsurv._model.draws import Draws
from skflexsurv._model.problem import Fit, NormalPrior, Problem
from skflexsurv.families._priors import InverseGammaPrior, PowerPrior
from skflexsurv.families._rate_mixture import RateMixtureModel
from skflexsurv.families._two_piece import TwoPieceModel

# These names and the classes' fields are the stored format. When either changes,
# raise FORMAT and convert older states in `from_state`.
FORMAT = 1
_CLASSES = {
    "design": Design,
    "draws": Draws,
    "fit": Fit,
    "inverse_gamma_prior": InverseGammaPrior,
    "normal_prior": NormalPrior,
    "observations": Observations,
    "power_prior": PowerPrior,
    "problem": Problem,
    "rate_mixture": RateMixtureModel,
    "two_piece": TwoPieceModel,
}
_NAMES = {cls: name for name, cls in _CLASSES.items()}


def _flatten(value: Any) -> Any:
    if type(value) not in _NAMES:
        return value
    state = {f.name: _flatten(getattr(value, f.name)) for f in fields(value)}
    return {"type": _NAMES[type(value)], **state}


def _rebuild(state: Any) -> Any:
    if not isinstance(state, dict) or "type" not in state:
        return state
    state = {"shapes" if name == "form" else name: v for name, v in state.items()}
    values = {name: _rebuild(value) for name, value in state.items() if name != "type"}
    return _CLASSES[state["type"]](**values)


def to_state(value: Draws | Fit) -> dict[str, Any]:
    """Return nested dictionaries of arrays, numbers, strings and public families."""
    return {"format": FORMAT, "value": _flatten(value)}


def from_state(state: dict[str, Any]) -> Any:
    """Invert `to_state`."""
    if state["format"] > FORMAT:
        raise ValueError(
            f"This model was stored in format {state['format']} by a newer skflexsurv; "
            f"this version reads formats up to {FORMAT}. Upgrade skflexsurv to load it."
        )
    return _rebuild(state["value"])
