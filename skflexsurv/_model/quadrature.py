"""Integrating each group's normal random effect out of its likelihood.

This is adaptive quadrature. The nodes are centred on the mode of the effect's
conditional posterior, and spaced by its width there::

    u = centre + width * a * sinh(t / a),    t = h * (k + shift - n / 2),    k < n

The rule is the trapezoid rule in t, not Gauss's. It is as accurate for smooth
integrands, and the sinh reaches into long tails. Over a uniform ``shift`` it is
unbiased for any integrand, so where kinks limit its accuracy, the errors of groups with
different shifts cancel instead of adding up.

Arrays are (groups, nodes, draws).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skflexsurv._typing import FloatArray, IntArray
from skflexsurv.families._special import HALF_LOG_2PI

LogLikelihood = Callable[[FloatArray], FloatArray]  # of each group, given its effect

_STENCIL = np.array([[-1.5], [0.0], [1.5]])  # in widths, which smooths over kinks
_MOST_STEPS = 30
_CLOSE = 1.0  # in widths: Newton's step from here lands close enough


class Conditional(NamedTuple):
    """The mode and the width of each effect's conditional posterior."""

    centre: FloatArray  # (groups, 1, draws)
    width: FloatArray


def find_modes(
    log_likelihood: LogLikelihood, start: Conditional, sd: FloatArray, scale: FloatArray
) -> Conditional:
    """Run Newton's method on every group and draw at once, with differenced slopes."""
    centre, width = start
    for _ in range(_MOST_STEPS):
        values = log_likelihood(centre + width * _STENCIL)
        below, middle, above = np.split(values, 3, axis=1)
        gap = width * _STENCIL[-1]
        slope = (above - below) / (2 * gap) - centre / sd**2
        precision = np.fmax((2 * middle - above - below) / gap**2, 0) + sd**-2
        # The parabola is trusted only near the stencil, and widths change gradually.
        previous, reach = width, 3 * np.maximum(width, scale)
        step = np.nan_to_num(slope / precision).clip(-reach, reach)
        width = (precision**-0.5).clip(previous / 4, previous * 2)
        centre = centre + step
        if ((np.abs(step) < _CLOSE * width) & (width > previous / 2)).all():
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


def shifts(groups: IntArray) -> FloatArray:
    """Return a shift for each group's code, spread evenly over (0, 1)."""
    golden_ratio = (1 + np.sqrt(5)) / 2
    return ((0.5 + golden_ratio * groups) % 1)[:, None, None]


def normalise(log_terms: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the log of the sum over the nodes, and each node's share of it."""
    peak = log_terms.max(axis=1, keepdims=True)
    shares = np.exp(log_terms - peak)
    total = shares.sum(axis=1, keepdims=True)
    shares /= total
    return (peak + np.log(total))[:, 0], shares
