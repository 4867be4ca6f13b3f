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

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skflexsurv._typing import FloatArray, IntArray
from skflexsurv.families._special import HALF_LOG_2PI

# Of each group, given its effects under some of the draws.
LogLikelihood = Callable[[FloatArray, IntArray], FloatArray]

_SPACING = 1.3  # of the search's points, in widths: enough for a normal's mean and sd
_POINTS = _SPACING * np.arange(-2.0, 3)[:, None]
_MOST_STEPS = 40
_SETTLED = 0.55  # a width that shrinks below this share was too coarse to measure
# A normal that eight nodes are placed on has at most 0.3% and 37%.
_OUTER_SHARE, _LARGEST_SHARE = 0.03, 0.6


class Conditional(NamedTuple):
    """The rough mean and sd of each effect's conditional posterior."""

    centre: FloatArray  # (groups, 1, draws)
    width: FloatArray

    def is_near(self, other: "Conditional") -> bool:
        """Whether nodes placed by the other would have served as well."""
        distance = np.abs(self.centre - other.centre) / self.width
        return bool((distance + 2 * np.abs(np.log(self.width / other.width)) < 1).all())


class Integral(NamedTuple):
    """Each group's log likelihood, the nodes, and each node's share of it."""

    log_likelihood: FloatArray  # (groups, draws)
    effects: FloatArray
    shares: FloatArray

    @property
    def is_covered(self) -> bool:
        """Whether the mass lies within the nodes, and on more than one of them."""
        outer = self.shares[:, [0, -1]].max()
        return bool(outer < _OUTER_SHARE and self.shares.max() < _LARGEST_SHARE)


def locate(
    log_likelihood: LogLikelihood, start: Conditional, sd: FloatArray
) -> Conditional:
    """Find every group's conditional posterior, for every draw at once.

    Five points widen until no outer one holds most of the mass, and then narrow on
    their weighted mean. Unlike Newton's method, that cannot be thrown by an edge.
    """
    found = Conditional(*(np.array(part) for part in start))
    (centre, width), draws = start, np.arange(len(sd))
    settled = np.full(centre.shape, False)
    for _ in range(_MOST_STEPS):
        effects = centre + width * _POINTS
        values = log_likelihood(effects, draws) - 0.5 * (effects / sd[draws]) ** 2
        shares = normalise(np.fmax(values, -1e300))[1]
        mean = (shares * _POINTS).sum(axis=1, keepdims=True)
        variance = (shares * _POINTS**2).sum(axis=1, keepdims=True) - mean**2
        ratio = np.sqrt(variance + (_SPACING / 3) ** 2)
        outside = np.maximum(shares[:, :1], shares[:, -1:]) > 0.5
        centre = centre + width * np.where(settled, 0, mean)
        width = width * np.where(settled, 1, np.where(outside, 2, ratio))
        settled = settled | (~outside & (ratio > _SETTLED))
        found.centre[..., draws], found.width[..., draws] = centre, width
        left = ~settled.all(axis=(0, 1))
        if not left.any():
            break
        centre, width = centre[..., left], width[..., left]
        settled, draws = settled[..., left], draws[left]
    return found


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


def integrate(
    log_likelihood: LogLikelihood,
    sd: FloatArray,
    shift: FloatArray,
    n_nodes: int,
    conditional: Conditional,
) -> Integral:
    """Integrate every group's likelihood over its effect."""
    effects, terms = nodes(conditional, sd, shift, n_nodes)
    total, shares = normalise(terms + log_likelihood(effects, np.arange(len(sd))))
    return Integral(total, effects, shares)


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
