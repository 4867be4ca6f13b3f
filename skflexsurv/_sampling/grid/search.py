"""A grid of forms that covers the posterior, found by walking out from its centre."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skflexsurv._sampling.grid.sites import Conditionals
from skflexsurv._sampling.laplace import triangular
from skflexsurv._sampling.target import Normal
from skflexsurv._typing import FloatArray

DEPTH = 8.0  # the grid ends where the log density has fallen by this much

# The first step in sds, and the longest near 0.
_SKEW_STEPS = (1.0, 0.3)
_OTHER_STEPS = (1.5, 1.0)
_MOST_STEPS = 40
_USUAL_NODES = 14  # along an axis
_LARGEST = 1e7  # entries of all the roots; walkers are quicker than a larger grid
_PAST_SYMMETRY = 0.55
_SURPRISE = 1.5  # sds by which a step may miss; a spline then does far better


class Grid(NamedTuple):
    """The nodes along each axis of the free form, and their product's normals."""

    axes: list[FloatArray]
    normals: Conditionals
    from_linear: Any


def grow(propagation: Any, normal: Normal) -> Grid | None:
    """Return None if it is too large, or its normals fail somewhere that matters."""
    if _USUAL_NODES**propagation.n_held * len(normal.mean) ** 2 > _LARGEST:
        return None
    line = propagation.settle(propagation.first_guess(normal), -np.inf)
    if line is None:
        return None
    axes: list[FloatArray] = []
    # The pivot comes last, and carries a whole line of the other parameter with it.
    for axis in reversed(range(propagation.n_held)):
        above = _walk(propagation, line, normal, axis, 1)
        below = above and _walk(propagation, line, normal, axis, -1)
        if not (above and below):
            return None
        states = [*reversed(below), line, *above]
        axes.insert(0, np.array([state.free[0, axis] for state in states]))
        line = Conditionals.join(states, keep_sites=axis > 0)
    if propagation.pinned:
        line = replace(line, mean=line.mean[:, 1:], root=triangular(line.root[:, 1:]))
    return Grid(axes, line, propagation.from_linear)


def _walk(
    propagation: Any, state: Conditionals, normal: Normal, axis: int, sign: int
) -> list[Conditionals] | None:
    """Follow the normals one way along an axis, until they hold no more mass."""
    sd = float(np.linalg.norm(normal.factor[axis]))
    nudge = 1e-3 * normal.factor @ normal.factor[axis] / sd
    here, ahead = propagation.to_linear(
        np.column_stack([normal.mean, normal.mean + nudge])
    ).T
    drift = (ahead - here) / nudge[axis]
    is_skew = propagation.has_skew and axis == 0
    first, longest = _SKEW_STEPS if is_skew else _OTHER_STEPS
    step, floor, found = first * sd, state.log_density.max() - DEPTH, []
    for _ in range(_MOST_STEPS):
        height = state.log_density.max()
        step = min(step, longest * max(1, abs(state.free[0, axis]) / 1.5))
        free = state.free.copy()
        free[:, axis] += sign * step
        guess = propagation.moved(state, free, state.mean + sign * step * drift)
        new = propagation.settle(guess, floor)
        # A node far down a cliff would be hard to settle, and to interpolate from.
        fell = new is None or new.log_density.max() + DEPTH < floor < height
        if fell and step > min(sd, longest) / 5:
            step /= 2.5
            continue
        if new is None:
            break
        best = new.log_density.argmax()
        # Sites are as long as the data, and only a later axis would start from them.
        found.append(new if axis else replace(new, sites=[]))
        # Errors with two peaks give the skew a mode on each side of a deep valley at 0.
        beyond = not is_skew or sign * free[0, axis] > _PAST_SYMMETRY
        if beyond and new.log_density[best] < min(floor, height):
            return found
        floor = max(floor, new.log_density[best] - DEPTH)
        drift, state = (new.mean - state.mean) / (sign * step), new
        miss = np.linalg.solve(new.root[best], (new.mean - guess.mean)[best])
        step *= np.clip(np.sqrt(_SURPRISE / np.linalg.norm(miss)), 0.7, 1.3)
        if (depth := floor + DEPTH - new.log_density[best]) > DEPTH:
            # As far as it can go without running into a mode of the first one's width.
            step = sd * max(np.sqrt(2 * depth) - np.sqrt(2 * DEPTH), first)
    return found if state.log_density.max() < floor else None
