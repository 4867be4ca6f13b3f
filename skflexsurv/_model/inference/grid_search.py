"""A grid that covers the posterior, found by walking out from its centre."""

import numpy as np

from skflexsurv._model.inference.propagation import Propagation
from skflexsurv._model.inference.sites import Conditionals, Sites
from skflexsurv._sampling.target import Grid, Normal
from skflexsurv._typing import FloatArray

DEPTH = 8.0  # the grid ends where the log density has fallen by this much

# The first step in sds, the longest near 0, and how far past 0 the walk must go: errors
# with two peaks give the skew a mode on each side of a deep valley.
_SKEW_WALK, _OTHER_WALK = (1.0, 0.3, 0.55), (1.5, 1.0, -np.inf)
_MOST_STEPS = 40  # each way; a walk that needs more has lost the posterior
_USUAL_NODES = 14  # along an axis
_LARGEST = 1e7  # entries of all the roots; chains are quicker than a larger grid
_SURPRISE = 1.5  # sds by which a step may miss; a spline then does far better
_LEVEL = 0.25  # a walk whose log density has changed less is taking too short steps


def grow(engine: Propagation, normal: Normal) -> Grid | str:
    """Return the grid, or why there is none."""
    if _USUAL_NODES**engine.n_held * len(normal.mean) ** 2 > _LARGEST:
        return "the grid would be too large"
    failure = "the grid's normals did not settle"
    if (line := engine.settle(engine.first_guess(normal), -np.inf)) is None:
        return failure
    axes: list[FloatArray] = []
    # Each walk carries along the whole line of nodes that the one before it found.
    for axis in reversed(range(engine.n_held)):
        above = _walk(engine, line, normal, axis, 1)
        below = above and _walk(engine, line, normal, axis, -1)
        if not (above and below):
            return failure
        states = [*reversed(below), line, *above]
        axes.insert(0, np.array([state.held[0, axis] for state in states]))
        sites, *arrays = zip(*states, strict=True)
        groups = zip(*sites, strict=True) if axis else ()
        joined = [Sites(*np.concatenate(group, axis=1)) for group in groups]
        line = Conditionals(joined, *map(np.concatenate, arrays))
    # The inverse scale, and the location at the events' mean row.
    curved = np.eye(2, line.mean.shape[1])
    curved[1, 2:] = engine.posterior.event_mean
    mean, root = line.mean, line.root
    if engine.pinned:  # over a plateau in the scale, only the location stays smooth
        curved, root = curved[1:, 1:], root[:, 1:] / mean[:, :1, None]
        mean = mean[:, 1:] / mean[:, :1]
    return Grid(axes, mean, root, line.log_density, line.log_cost, curved, engine.place)


def _walk(
    engine: Propagation, state: Conditionals, normal: Normal, axis: int, sign: int
) -> list[Conditionals] | None:
    """Follow the normals one way along an axis, until they hold no more mass."""
    sd = float(np.linalg.norm(normal.factor[axis]))
    nudge = 1e-3 * normal.factor @ normal.factor[axis] / sd
    ends = np.column_stack([normal.mean, normal.mean + nudge])
    ends = engine.posterior.parameters(ends)[0].linear
    drift = (ends[:, 1] - ends[:, 0]) / nudge[axis]  # of the means, along the axis
    is_skew = engine.posterior.blocks[axis].name == "skew"
    first, longest, reach = _SKEW_WALK if is_skew else _OTHER_WALK
    step, found = first * sd, []
    start = top = height = state.log_density.max()
    at = peak = state.held[0, axis]
    for _ in range(_MOST_STEPS):
        step = min(step, longest * max(1, abs(at) / 1.5))
        held, floor = state.held.copy(), top - DEPTH
        held[:, axis] += sign * step
        guess = engine.moved(state, held, state.mean + sign * step * drift)
        new = engine.settle(guess, floor)
        # A node far down a cliff would be hard to settle, and to interpolate from.
        fell = new is None or new.log_density.max() + DEPTH < floor < height
        if fell and step > min(sd, longest) / 5:
            step /= 2.5
            continue
        if new is None:
            break
        # Sites are as long as the data, and only a later walk would start from them.
        found.append(new if axis else new._replace(sites=[]))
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
