"""What a sampler may know of the density that it samples.

A batch of points has shape (dimension, draws). The coordinates are unbounded, and of
order 1 before the data are seen.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from skflexsurv._progress import Progress
from skflexsurv._typing import FloatArray, IntArray

Objective = Callable[[FloatArray], tuple[FloatArray, FloatArray]]

DIFFUSE_SD = 3.0  # covers coordinates that are of order 1 before the data are seen
_MANY_DIMENSIONS = 40  # beyond this, even a near-normal target has uneven weights


class Block(NamedTuple):
    """Consecutive coordinates, with a hint of their geometry that affects speed alone.

    Blocks come in this order. The first two kinds are the *scalars*.

    - ``"curved"``: the other coordinates' means and spreads may depend on these in any
      smooth way, as on the neck of a funnel or along a bent ridge.
    - ``"skewed"``: their own margins may be lopsided or long-tailed.
    - ``"normal"``: close to normal given the others, as coefficients are.
    """

    name: str
    size: int
    geometry: Literal["curved", "skewed", "normal"]


class Normal(NamedTuple):
    """A normal distribution with covariance ``factor @ factor.T``."""

    mean: FloatArray
    factor: FloatArray  # lower triangular


class Grid(NamedTuple):
    """The target's first coordinates held on a grid, with a normal at each node.

    The normals are of other, *linear* coordinates. Arrays run over the nodes.
    """

    axes: list[FloatArray]  # the nodes are all combinations of these values
    mean: FloatArray
    root: FloatArray  # of the covariance
    log_density: FloatArray  # of the held coordinates, up to a constant
    log_cost: FloatArray  # the proposals that one effective draw would take
    curved: FloatArray  # linear combinations on which the rest may depend nonlinearly
    # From (held, linear) to the target's points, with the log Jacobian.
    place: Callable[[FloatArray, FloatArray], tuple[FloatArray, ...]]


class Target(ABC):
    """A density to sample. Only the log density and its gradient must be given."""

    n_units = 1  # the terms that one evaluation sums
    cost = 1  # of an evaluation, in plain rows
    n_events = 0.0  # the information; proposals start with heavier tails if it is low

    def __init__(
        self, blocks: Sequence[Block], start: FloatArray, progress: Progress
    ) -> None:
        """Take a ``start`` of finite density, and a bar to advance in evaluating."""
        self.blocks, self.start, self.progress = blocks, start, progress
        self.dimension, self.start_sd = len(start), np.ones(len(start))
        self.n_curved = sum(b.size for b in blocks if b.geometry == "curved")
        self.n_scalars = sum(b.size for b in blocks if b.geometry != "normal")
        self.is_wide = self.dimension > _MANY_DIMENSIONS

    @abstractmethod
    def __call__(self, points: FloatArray) -> FloatArray:
        """Return the log density of each point; ``-inf`` where it is undefined."""

    @abstractmethod
    def with_gradient(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the log density and its gradient, which is zero where undefined."""

    def with_rough_gradient(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the log density, and a gradient good enough to steer chains."""
        return self.with_gradient(points)

    def report(self, points: FloatArray) -> dict[str, FloatArray]:
        """Return the quantities whose effective sample size counts, by name."""
        return {"point": points}

    # Help for the Laplace approximation.

    def search_objective(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the function whose maximum is a good centre, and its gradient."""
        return self.with_gradient(points)

    def rescale(self, point: FloatArray) -> bool:
        """Change coordinates if they suit this point badly, and `start` there."""
        return False

    def curvature(
        self, objective: Objective, normal: Normal, smooth: bool = True
    ) -> tuple[FloatArray, FloatArray]:
        """Return minus a Hessian at the normal's mean, and the gradient.

        If ``smooth``, the Hessian spans about one sd, and so sees past kinks.
        """
        return differenced(objective, normal, np.arange(self.dimension))

    def weak_directions(self, normal: Normal) -> FloatArray:
        """Return weakly identified combinations of the non-scalars, one a row."""
        return np.empty((0, self.dimension - self.n_scalars))

    # What is known of mass that importance weights would not reveal.

    def offsets_of_other_modes(self, normal: Normal) -> FloatArray:
        """Return moves from the mean, one a column, that may lead to another mode."""
        return DIFFUSE_SD * np.eye(self.dimension)

    def may_have_plateau(self, normal: Normal) -> bool:
        """Tell whether the density may level off, beyond a normal-looking peak."""
        return False

    def boundary_distance(self, points: FloatArray, weight: FloatArray) -> float:
        """Return how far a sample stays from a region too thin to hit by chance.

        Below 1 the region may hold real mass; below 2 a tail leads towards it.
        """
        return np.inf

    # Shortcuts. Without them a fit is slower, and still right.

    def grid(self, normal: Normal) -> Grid | str:
        """Return normal approximations on a grid, or the reason why there are none."""
        return "the model offers no grid"

    def roughness(self, points: FloatArray) -> FloatArray | None:
        """Return each unit's third differences, or None if units cannot be sampled.

        The points lie on lines of four: every line's first, then every second, ...
        """
        return None

    def subsample(
        self, chance: FloatArray, point: FloatArray, uniform: float
    ) -> "Target":
        """Return the target with each unit kept by chance, and weighted up to match."""
        raise NotImplementedError


class Standardised(ABC):
    """Coordinates ``z`` in which an approximation to the target is a standard normal.

    The samplers work in these. They come in the order curved, skewed, weakly
    identified, other.
    """

    target: Target
    n_curved: int
    n_scalars: int
    n_weak: int
    df: float  # how far the approximation's tails are trusted, as a Student's t
    efficiency: float | None = None  # the ESS for each proposal, if it can be predicted

    @abstractmethod
    def place(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the target's points, and the log Jacobian of the map to them."""

    def __call__(self, z: FloatArray) -> FloatArray:
        """Return the log density of ``z``."""
        points, log_jacobian = self.place(z)
        return np.fmax(self.target(points) + log_jacobian, -np.inf)  # never NaN


def differenced(
    objective: Objective, normal: Normal, indices: IntArray, least_step: float = 0.0
) -> tuple[FloatArray, FloatArray]:
    """Return minus the Hessian in some rows and columns, and the gradient.

    The gradient is differenced over one conditional sd, which smooths over kinks.
    """
    point, factor = normal
    steps = 1 / np.linalg.norm(np.linalg.inv(factor)[:, indices], axis=0)
    steps = np.maximum(steps, least_step)
    offsets = np.eye(len(point))[:, indices] * steps
    _, gradient = objective(point[:, None] + np.c_[offsets, -offsets, 0 * point])
    columns = (gradient[:, len(steps) : -1] - gradient[:, : len(steps)]) / (2 * steps)
    matrix = np.zeros((len(point), len(point)))
    matrix[:, indices] = columns
    matrix[indices] = columns.T
    matrix[np.ix_(indices, indices)] = (columns[indices] + columns[indices].T) / 2
    return matrix, gradient[:, -1]
