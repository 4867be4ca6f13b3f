"""Integrating each group's normal random effect out of its likelihood.

This is adaptive quadrature. The nodes are centred on the mean of the effect's
conditional posterior, and spaced by its sd::

    u = centre + width * a * sinh(t / a),    t = h * (k + shift - n / 2),    k < n

The rule is the trapezoid rule in t, not Gauss's. It is as accurate for smooth
integrands, and the sinh reaches into long tails. Over a uniform ``shift`` it is
unbiased for any integrand that the nodes cover. So the kinks of Laplace errors, and the
edges at skew ±1, only add noise, and the samplers stay exact (the pseudo-marginal
method: Andrieu and Roberts, 2009).

Arrays are (groups, nodes, draws).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skflexsurv._typing import BoolArray, FloatArray, IntArray

# Of each group, given its effects under some of the draws.
LogLikelihood = Callable[[FloatArray, IntArray], FloatArray]

_SPACING = 1.3  # of the search's points, in widths: enough for a normal's mean and sd
_POINTS = _SPACING * np.arange(-2.0, 3)[:, None]
_MOST_STEPS = 40
_SETTLED = 0.55  # a width that shrinks below this share was too coarse to measure
# A normal that eight nodes are placed on has at most 0.1% and 37%.
_OUTER_SHARE, _LARGEST_SHARE = 0.06, 0.6


class Conditional(NamedTuple):
    """The rough mean and sd of each effect's conditional posterior."""

    centre: FloatArray  # (groups, 1, draws)
    width: FloatArray


class Integral(NamedTuple):
    """Each group's log likelihood, the nodes, and each node's share of it."""

    log_likelihood: FloatArray  # (groups, draws)
    effects: FloatArray
    shares: FloatArray

    @property
    def is_covered(self) -> BoolArray:
        """For each draw, whether all the mass lies within the nodes, and on several."""
        peaks = self.shares.max(axis=0)
        inside = (peaks[[0, -1]] < _OUTER_SHARE).all(axis=0)
        return inside & (peaks < _LARGEST_SHARE).all(axis=0)


def locate(
    log_likelihood: LogLikelihood, start: Conditional, sd: FloatArray
) -> Conditional:
    """Find every group's conditional posterior, for every draw at once.

    Five points widen until no outer one holds most of the mass, and then narrow on
    their weighted mean. Unlike Newton's method, that cannot be thrown by an edge.
    """
    found, left = Conditional(*map(np.array, start)), np.arange(len(sd))
    settled, points = np.full(found.centre.shape, False), _POINTS.astype(sd.dtype)
    for _ in range(_MOST_STEPS):
        centre, width = (values.take(left, axis=2) for values in found)
        effects = centre + width * points
        values = log_likelihood(effects, left) - 0.5 * (effects / sd[left]) ** 2
        shares = normalise(np.fmax(values, np.finfo(sd.dtype).min))[1]
        mean = (shares * points).sum(axis=1, keepdims=True)
        variance = (shares * points**2).sum(axis=1, keepdims=True) - mean**2
        ratio = np.sqrt(variance + (_SPACING / 3) ** 2)
        outside = np.maximum(shares[:, :1], shares[:, -1:]) > 0.5
        found.centre[..., left] = centre + width * np.where(settled, 0, mean)
        found.width[..., left] = width * np.where(
            settled, 1, np.where(outside, 2, ratio)
        )
        settled = settled | (~outside & (ratio > _SETTLED))
        unsettled = ~settled.all(axis=(0, 1))
        if not unsettled.any():
            break
        settled, left = settled.compress(unsettled, axis=2), left[unsettled]
    return found


def nodes(
    conditional: Conditional,
    sd: FloatArray,
    shift: FloatArray,
    n_nodes: int,
    stretch: float = 2.2,
) -> tuple[FloatArray, FloatArray]:
    """Return effects, and log weights that include their normal density.

    More nodes lie both closer together and further out. So does a smaller ``stretch``,
    the a above, reach further.
    """
    h = 4 * n_nodes**-0.7
    steps = np.arange(n_nodes, dtype=sd.dtype)[:, None] - n_nodes / 2
    # The exponentials in sinh and cosh factor into a node's part and a shift's.
    node = np.exp(steps * (h / stretch))
    shifted = np.exp(shift * (h / stretch), dtype=sd.dtype)
    length = conditional.width * (stretch / 2)
    up, down = node * (length * shifted), 1 / node * (length / shifted)
    effects = up - down
    effects += conditional.centre
    up += down
    up *= h / stretch / math.sqrt(2 * math.pi) / sd
    np.multiply(effects, math.sqrt(0.5) / sd, out=down)
    return effects, np.subtract(np.log(up, out=up), np.square(down, out=down), out=up)


def integrate(
    log_likelihood: LogLikelihood,
    conditional: Conditional,
    sd: FloatArray,
    shift: FloatArray,
    n_nodes: int,
) -> Integral:
    """Integrate every group's likelihood over its effect."""
    effects, terms = nodes(conditional, sd, shift, n_nodes)
    terms += log_likelihood(effects, np.arange(len(sd)))
    total, shares = normalise(terms)
    return Integral(total, effects, shares)


def shifts(groups: IntArray, scale: FloatArray, sd: FloatArray) -> FloatArray:
    """Return shifts that act as independent uniforms, yet are fixed by the draw."""
    key = 1e6 * np.log(scale * sd, dtype=float)
    product = np.sqrt(groups + 1.5)[:, None, None] * key
    return product - np.floor(product)


def normalise(log_terms: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the log of the sum over the nodes, and each node's share of it."""
    peak = log_terms.max(axis=1, keepdims=True)
    shares = log_terms - peak
    np.exp(shares, out=shares)
    total = shares.sum(axis=1, keepdims=True)
    shares *= 1 / total
    return (peak + np.log(total))[:, 0], shares
