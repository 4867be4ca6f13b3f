"""Laws as plain containers, so that pickled curves name nothing private."""

from typing import Any

from skflexsurv._prediction.derived import Average, Residual
from skflexsurv._prediction.law import Law
from skflexsurv._prediction.posterior import Posterior
from skflexsurv._prediction.rows import Rows
from skflexsurv._storage import from_state, to_state


def law_to_state(law: Law) -> dict[str, Any]:
    """Return what defines a law of times, without anything computed from it."""
    if isinstance(law, Residual):
        whole = law_to_state(law.whole)
        return {"whole": whole, "elapsed": law.elapsed, "common": law.common}
    if isinstance(law, Average):
        members = law_to_state(law.members)
        return {"members": members, "share": law.share, "copies": law.copies}
    assert isinstance(law, Rows)
    return {
        "draws": to_state(law.posterior.draws),
        "centre": law.posterior.centre,
        "usual_radius": law.posterior.usual_radius,
        "X": law.X,
    }


def law_from_state(state: dict[str, Any]) -> Law:
    """Invert `law_to_state`."""
    if "whole" in state:
        whole = law_from_state(state["whole"])
        return Residual.after(whole, state["elapsed"], state["common"])
    if "members" in state:
        return Average(
            law_from_state(state["members"]), state["share"], state["copies"]
        )
    draws, X = from_state(state["draws"]), state["X"]
    posterior = Posterior(draws, state["centre"], state["usual_radius"], log_time=True)
    return Rows(posterior, X, posterior.shells(X))
