"""Quadrature and root finding, for many points at once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from skflexsurv._blocks import blocks
from skflexsurv._typing import FloatArray

Kernel = Callable[..., FloatArray]

_PANELS = 16
_NEGLIGIBLE = 32.0  # how far below its peak a log integrand is dropped
_MAX_ZOOMS = 24
_MAX_HALVINGS = 8
_AGREEMENT = 1e-6  # halving the step roughly squares the trapezoid rule's error
_RIPPLE = 0.02
_POINTS_PER_BLOCK = 1024


@np.errstate(all="ignore")
def log_integral(
    log_integrand: Kernel, reach: ArrayLike, *args: ArrayLike
) -> FloatArray:
    """Return the log integral of ``exp(log_integrand(u, *args))`` over ``|u| < reach``.

    The integrand is smooth and has one peak, which may be anywhere and very narrow.
    The result has the broadcast shape of ``reach`` and ``args``.
    """
    arrays = np.broadcast_arrays(reach, *args)
    points = np.array([array.ravel() for array in arrays], dtype=float)
    result = np.empty(points.shape[1])
    for block in blocks(len(result), 1, _POINTS_PER_BLOCK):
        result[block] = _integrate(log_integrand, points[0, block], points[1:, block])
    return result.reshape(arrays[0].shape)


def _integrate(
    log_integrand: Kernel, reach: FloatArray, args: FloatArray
) -> FloatArray:
    """Zoom in on each peak, then halve the trapezoid rule's step until it settles."""
    low, step = -reach, 2 * reach / _PANELS

    def evaluate(nodes: FloatArray, active: np.ndarray) -> FloatArray:
        u = nodes[:, None] * step[active]
        u += low[active]
        return np.fmax(log_integrand(u, *args[:, active]), -np.inf)

    nodes = np.arange(_PANELS + 1.0)
    values = np.empty((len(nodes), len(reach)))
    active = np.arange(len(reach))
    for zoom in range(_MAX_ZOOMS + 1):
        values[:, active] = latest = evaluate(nodes, active)
        matters = latest >= latest.max(axis=0) - _NEGLIGIBLE
        first = np.maximum(matters.argmax(axis=0) - 1, 0)
        last = np.minimum(_PANELS + 1 - matters[::-1].argmax(axis=0), _PANELS)
        loose = last - first <= 0.7 * _PANELS
        if zoom == _MAX_ZOOMS or not loose.any():
            break
        active = active[loose]
        low[active] += step[active] * first[loose]
        step[active] *= (last - first)[loose] / _PANELS

    peak = np.nan_to_num(values.max(axis=0))
    total, ripple = _sums(values, peak)
    active = np.arange(len(reach))
    for halving in range(_MAX_HALVINGS):
        panels = 2**halving
        latest = evaluate((np.arange(_PANELS * panels) + 0.5) / panels, active)
        higher = np.maximum(peak[active], latest.max(axis=0))
        coarse = total[active] * np.exp(peak[active] - higher)
        between, other_ripple = _sums(latest, higher)
        between /= panels
        # Two rules can agree by chance, but not if the next coarser ones are close too.
        rough = np.maximum(ripple[active], other_ripple) > _RIPPLE
        peak[active], total[active] = higher, (coarse + between) / 2
        ripple[active] = np.abs(coarse - between) / (coarse + between)
        unsettled = rough | (ripple[active] > _AGREEMENT)
        # Beside a huge logarithm, rounding hides the rule's error.
        active = active[unsettled & (ripple[active] > 1e-13 * np.abs(higher))]
        if not len(active):
            break
    return np.where(peak > -1e308, peak + np.log(total * step), -np.inf)


def _sums(values: FloatArray, peak: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Sum ``exp(values - peak)``; also return how far even and odd rows differ."""
    values -= peak
    values.clip(-700.0, 0.0, out=values)  # underflow is slow
    np.exp(values, out=values)
    even, odd = values[::2].sum(axis=0), values[1::2].sum(axis=0)
    return even + odd, np.abs(even - odd) / (even + odd)
