"""Distributions as plain containers, so that pickled curves name nothing private."""

from typing import Any

from skflexsurv import _storage
from skflexsurv._prediction.combined import Competing, KnownHazard, Mixture
from skflexsurv._prediction.derived import Average, Residual
from skflexsurv._prediction.posterior import Posterior
from skflexsurv._prediction.rows import Rows

# What each wrapper stores, in the order of its constructor. The names tell them apart.
_STORED: dict[type, tuple[str, ...]] = {
    Residual: ("whole", "elapsed"),
    Average: ("members", "share", "copies"),
    Mixture: ("parts", "weights", "owner"),
    Competing: ("parts", "labels"),
    KnownHazard: ("times", "hazards"),
}


def to_state(value: Any) -> Any:
    """Return what defines a distribution of times, and nothing computed from it."""
    if isinstance(value, Rows):
        draws, centre = _storage.to_state(value.posterior.draws), value.posterior.centre
        return {"draws": draws, "centre": centre, "X": value.X, "chosen": value.chosen}
    if isinstance(value, tuple):
        return tuple(map(to_state, value))
    if type(value) in _STORED:
        return {name: to_state(getattr(value, name)) for name in _STORED[type(value)]}
    return value


def from_state(state: Any) -> Any:
    """Invert `to_state`."""
    if isinstance(state, tuple):
        return tuple(map(from_state, state))
    if not isinstance(state, dict):
        return state
    for cls, names in _STORED.items():
        if state.keys() >= set(names):
            return cls(*(from_state(state[name]) for name in names))
    posterior = Posterior(_storage.from_state(state["draws"]), state["centre"])
    rows, chosen = Rows.of(posterior, state["X"]), state.get("chosen")
    return rows if chosen is None else rows.select(chosen)
