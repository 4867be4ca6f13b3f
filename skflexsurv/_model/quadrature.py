"""Integrating each group's normal random effect out of its likelihood.

This is adaptive quadrature. The nodes are centred on the mean of the effect's
conditional posterior, and spaced by its sd::

    u = centre + width * a * sinh(t / a),    t = h * (k + shift - n / 2),    k < n

The rule is the trapezoid rule in t, not Gauss's. It is as accurate for smooth
integrands, and the sinh reaches into long tails. Over a uniform ``shift`` it is
unbiased for any integrand. So the kinks of Laplace errors, and the edges at skew ±1,
only add noise, and the samplers stay exact (the pseudo-marginal method: Andrieu and
Roberts, 2009).

Arrays are (groups, nodes, draws).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skflexsurv._typing import FloatArray, IntArray
from skflexsurv.families._special import HALF_LOG_2PI

LogLikelihood = Callable[[FloatArray], FloatArray]  # of each group, given its effect

_SPACING = 1.3  # of the search's points, in widths: enough for a normal's mean and sd
_POINTS = _SPACING * np.arange(-2.0, 3)[:, None]
_MOST_STEPS = 40
_SETTLED = 0.55  # a width that shrinks below this share was too coarse to measure


class Conditional(NamedTuple):
    """The rough mean and sd of each effect's conditional posterior."""

    centre: FloatArray  # (groups, 1, draws)
    width: FloatArray


def locate(
    log_likelihood: LogLikelihood, start: Conditional, sd: FloatArray
) -> Conditional:
    """Find every group's conditional posterior, for every draw at once.

    Five points widen until no outer one holds most of the mass, and then narrow on
    their weighted mean. Unlike Newton's method, that cannot be thrown by an edge.
    """
    centre, width = start
    for _ in range(_MOST_STEPS):
        effects = centre + width * _POINTS
        values = np.fmax(log_likelihood(effects) - 0.5 * (effects / sd) ** 2, -1e300)
        shares = normalise(values)[1]
        mean = (shares * _POINTS).sum(axis=1, keepdims=True)
        variance = (shares * _POINTS**2).sum(axis=1, keepdims=True) - mean**2
        ratio = np.sqrt(variance + (_SPACING / 3) ** 2)
        outside = np.maximum(shares[:, :1], shares[:, -1:]) > 0.5
        centre, width = centre + width * mean, width * np.where(outside, 2, ratio)
        if not outside.any() and ratio.min() > _SETTLED:
            break
    return Conditional(centre, width)


def nodes(
    conditional: Conditional,
    sd: FloatArray,
    shift: FloatArray,
    n_nodes: int,
    stretch: float = 3.0,
) -> tuple[FloatArray, FloatArray]:
    """Return effects, and log weights that include their normal density.

    More nodes lie both closer together and further out. So does a smaller ``stretch``,
    the a above, reach further.
    """
    h = 4 * n_nodes**-0.7
    t = (np.arange(n_nodes)[:, None] - n_nodes / 2 + shift) * (h / stretch)
    effects = conditional.width * (stretch * np.sinh(t))
    effects += conditional.centre
    log_weight = np.square(effects)
    log_weight *= -0.5 / sd**2
    log_weight += np.log(conditional.width * (h / sd)) - HALF_LOG_2PI
    log_weight += np.log(np.cosh(t))
    return effects, log_weight


def shifts(groups: IntArray, scale: FloatArray, sd: FloatArray) -> FloatArray:
    """Return shifts that act as independent uniforms, yet are fixed by the draw."""
    key = 1e6 * np.log(scale * sd)
    return (np.sqrt(groups + 1.5)[:, None, None] * key) % 1


def normalise(log_terms: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the log of the sum over the nodes, and each node's share of it."""
    peak = log_terms.max(axis=1, keepdims=True)
    shares = np.exp(log_terms - peak)
    total = shares.sum(axis=1, keepdims=True)
    shares /= total
    return (peak + np.log(total))[:, 0], shares
