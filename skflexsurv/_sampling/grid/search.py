"""A grid that covers the target, found by walking out from its centre."""

from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from skflexsurv._sampling.grid.sites import Conditionals
from skflexsurv._sampling.target import Normal
from skflexsurv._typing import FloatArray

DEPTH = 8.0  # the grid ends where the log density has fallen by this much

_MOST_STEPS = 40
_USUAL_NODES = 14  # along an axis
_LARGEST = 1e7  # entries of all the roots; chains are quicker than a larger grid
_SURPRISE = 1.5  # sds by which a step may miss; a spline then does far better
_LEVEL = 0.25  # a walk whose log density has changed less is taking too short steps


class Axis(NamedTuple):
    """How to walk along one of the target's first coordinates."""

    first_step: float = 1.5  # in sds
    longest_step: float = 1.0  # near 0; further out, in proportion to the distance
    reach: float = -np.inf  # each way, the walk goes this far past 0 whatever it finds


class Fitter(Protocol):
    """Fits normals to a target, in *linear* coordinates, with its first ones held."""

    axes: list[Axis]

    def to_linear(self, points: FloatArray) -> FloatArray:
        """Return the linear coordinates of the target's points."""

    def first_guess(self, normal: Normal) -> Conditionals:
        """Return a start at the normal's mean."""

    def moved(
        self, state: Conditionals, held: FloatArray, guess: FloatArray
    ) -> Conditionals:
        """Return a start at other nodes, given a guess at their means."""

    def settle(self, state: Conditionals, floor: float) -> Conditionals | None:
        """Converge, or return None. Nodes below ``floor`` may stay rough."""


def grow(fitter: Fitter, normal: Normal) -> tuple[list[FloatArray], Conditionals] | str:
    """Return the nodes along each axis and all their normals, or why there are none."""
    if _USUAL_NODES ** len(fitter.axes) * len(normal.mean) ** 2 > _LARGEST:
        return "the grid would be too large"
    failure = "the grid's normals did not settle"
    if (line := fitter.settle(fitter.first_guess(normal), -np.inf)) is None:
        return failure
    axes: list[FloatArray] = []
    # Each walk carries along the whole line of nodes that the one before it found.
    for axis in reversed(range(len(fitter.axes))):
        above = _walk(fitter, line, normal, axis, 1)
        below = above and _walk(fitter, line, normal, axis, -1)
        if not (above and below):
            return failure
        states = [*reversed(below), line, *above]
        axes.insert(0, np.array([state.held[0, axis] for state in states]))
        line = Conditionals.join(states, keep_sites=axis > 0)
    return axes, line


def _walk(
    fitter: Fitter, state: Conditionals, normal: Normal, axis: int, sign: int
) -> list[Conditionals] | None:
    """Follow the normals one way along an axis, until they hold no more mass."""
    sd = float(np.linalg.norm(normal.factor[axis]))
    nudge = 1e-3 * normal.factor @ normal.factor[axis] / sd
    ends = fitter.to_linear(np.column_stack([normal.mean, normal.mean + nudge]))
    drift = (ends[:, 1] - ends[:, 0]) / nudge[axis]  # of the means, along the axis
    first, longest, reach = fitter.axes[axis]
    step, found = first * sd, []
    start = top = height = state.log_density.max()
    at = peak = state.held[0, axis]
    for _ in range(_MOST_STEPS):
        step = min(step, longest * max(1, abs(at) / 1.5))
        held, floor = state.held.copy(), top - DEPTH
        held[:, axis] += sign * step
        guess = fitter.moved(state, held, state.mean + sign * step * drift)
        new = fitter.settle(guess, floor)
        # A node far down a cliff would be hard to settle, and to interpolate from.
        fell = new is None or new.log_density.max() + DEPTH < floor < height
        if fell and step > min(sd, longest) / 5:
            step /= 2.5
            continue
        if new is None:
            break
        # Sites are as long as the data, and only a later walk would start from them.
        found.append(new if axis else replace(new, sites=[]))
        best, at = new.log_density.argmax(), held[0, axis]
        if sign * at > reach and new.log_density[best] < min(floor, height):
            return found
        height, drift = new.log_density[best], (new.mean - state.mean) / (sign * step)
        state, (top, peak) = new, max((top, peak), (height, at))
        miss = np.linalg.solve(new.root[best], (new.mean - guess.mean)[best])
        most = 2.5 if abs(height - start) < _LEVEL and len(found) > 1 else 1.3
        step *= np.clip(np.sqrt(_SURPRISE / np.linalg.norm(miss)), 0.7, most)
        if (depth := top - height) > DEPTH:
            # As far as it can go without running into a mode of the first one's width.
            width = abs(at - peak) / np.sqrt(2 * depth)
            step = width * max(np.sqrt(2 * depth) - np.sqrt(2 * DEPTH), first)
    return found if height < top - DEPTH else None
