"""Each draw's restricted means, from one integral that all the rows share.

The mean up to a horizon is ``exp(location)`` times the integral of ``S(v) exp(v)``,
where ``v`` is the scaled error, up to the horizon's ``v``. Whole panels of it are
summed once, and a row adds only its part of the last.
"""

import numpy as np

from skflexsurv._model.draws import Draws
from skflexsurv._prediction.mixture import draw_blocks, median_error
from skflexsurv._typing import FloatArray
from skflexsurv.families._rate_mixture import RateMixtureErrors

# Panels grow from the mode, which may be a kink, up to a constant length.
_GROWTH = 0.3
_LONGEST = 1.2
_DEPTH = 20.0  # log times this far below the horizon or the mode add nothing
_REACH = 600.0  # the integrand stays finite
_NODES = 0.5 + np.array([-1, 0, 1]) * 0.15**0.5  # Gauss's, on the unit interval
_WEIGHTS = np.array([5, 8, 5]) / 18


def _panel(
    draws: Draws, centre: FloatArray, start: FloatArray, end: FloatArray
) -> FloatArray:
    """Integrate between limits that broadcast to (panels, draws)."""
    v = start + _NODES[:, None, None] * (end - start)
    values = draws.errors.sf((v + centre) / draws.scale)
    values *= np.exp(v)
    return np.tensordot(_WEIGHTS, values, 1) * (end - start)


def _edges(low: float, high: float, spread: float) -> FloatArray:
    """Return the panels' edges, which do not depend on the range that they cover."""
    width = min(spread, 1) / 2
    turn = np.arccosh(_LONGEST / _GROWTH / width)
    growing = width * np.sinh(np.arange(_GROWTH, turn, _GROWTH))
    side = np.append(growing, np.arange(growing[-1] + _LONGEST, 700, _LONGEST))
    edges = np.concatenate([-side[::-1], [0], side])
    return edges[edges.searchsorted(low) - 1 : edges.searchsorted(high, "right")]


def means_by_draw(
    draws: Draws, X: FloatArray, horizon: FloatArray, spread: float
) -> FloatArray:
    """Return the restricted means, of shape (rows, draws)."""
    # A rate mixture's errors can lie far from zero, and have no kink there.
    shifted = isinstance(draws.errors, RateMixtureErrors)
    centre = median_error(draws) if shifted else np.zeros(len(draws))
    log_horizon = np.log(horizon[:, None])
    location = np.minimum(draws.location(X) + centre, log_horizon + _REACH)
    end = np.fmax(log_horizon - location, -_REACH).clip(None, _REACH)
    edges = _edges(min(end.min(), 0) - _DEPTH, end.max(), spread)[:, None]
    area = np.empty(end.shape)
    for some, part in draw_blocks(draws, len(_NODES) * max(len(X), len(edges))):
        whole = np.empty((len(edges), len(part)))
        whole[0] = np.exp(edges[0]) * part.errors.sf(
            (edges[0] + centre[some]) / part.scale
        )
        whole[1:] = _panel(part, centre[some], edges[:-1], edges[1:])
        panel = edges[:, 0].searchsorted(end[:, some], "right") - 1
        area[:, some] = np.take_along_axis(whole.cumsum(axis=0), panel, axis=0)
        area[:, some] += _panel(part, centre[some], edges.take(panel), end[:, some])
    return np.exp(location + np.log(area))
