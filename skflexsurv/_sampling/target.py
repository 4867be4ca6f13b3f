"""What a sampler may know of the density that it samples.

A batch of points has shape (dimension, draws). The coordinates are unbounded, and of
order 1 before the data are seen.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from skflexsurv._progress import Progress
from skflexsurv._typing import FloatArray, IntArray

Objective = Callable[[FloatArray], tuple[FloatArray, FloatArray]]

_MANY_DIMENSIONS = 40


class Block(NamedTuple):
    """Consecutive coordinates, with a hint of their geometry that affects speed alone.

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


class Target(ABC):
    """A density to sample. Only the log density and its gradient must be given.

    Attributes
    ----------
    blocks : sequence of Block
    start : ndarray of shape (dimension,)
        A point of finite density.
    start_sd : ndarray of shape (dimension,)
        A guess at each coordinate's sd.
    n_units : int
        The terms that one evaluation sums: a measure of its cost.
    n_events : float
        A measure of the information. Proposals start with heavier tails if it is low.
    progress : Progress
        The target advances it as it evaluates.
    """

    def __init__(
        self, blocks: Sequence[Block], start: FloatArray, progress: Progress
    ) -> None:
        self.blocks, self.start, self.progress = blocks, start, progress
        self.dimension, self.start_sd = len(start), np.ones(len(start))
        self.n_units, self.n_events = 1, 0.0
        geometry = np.repeat([b.geometry for b in blocks], [b.size for b in blocks])
        self.n_curved = int(np.sum(geometry == "curved"))
        self.n_scalars = int(np.sum(geometry != "normal"))
        self.n_coef = self.dimension - self.n_scalars
        self.is_wide = self.dimension > _MANY_DIMENSIONS

    @abstractmethod
    def __call__(self, points: FloatArray) -> FloatArray:
        """Return the log density of each point; ``-inf`` where it is undefined."""

    @abstractmethod
    def with_gradient(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the log density and its gradient, which is zero where undefined."""

    def report(self, points: FloatArray) -> dict[str, FloatArray]:
        """Return the quantities whose effective sample size counts, by name."""
        ends = np.cumsum([block.size for block in self.blocks])[:-1]
        names = [block.name for block in self.blocks]
        return dict(zip(names, np.split(points, ends), strict=True))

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
        """Return minus a rough Hessian at the normal's mean, and the gradient.

        It spans about one sd. Unless ``smooth``, it may be local.
        """
        return differenced(objective, normal, np.arange(self.dimension))

    def weak_directions(self, normal: Normal, threshold: float) -> FloatArray:
        """Return linear combinations, one a row, that the data hardly identify."""
        return np.empty((0, self.dimension))

    # Hints of mass that importance weights would not reveal.

    def hidden_mass(self, normal: Normal) -> str | None:
        """Return a reason to doubt that the normal covers the density, if any."""
        return None

    def boundary_distance(self, points: FloatArray, weight: FloatArray) -> float:
        """Return how far a sample stays from a region too thin to find; 1 is near."""
        return np.inf

    # Shortcuts.

    def grid(self, normal: Normal) -> Any:
        """Return normal approximations on a grid, or None."""
        return None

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
    _, gradient = objective(
        np.column_stack([point[:, None] + np.hstack([offsets, -offsets]), point])
    )
    columns = (gradient[:, len(steps) : -1] - gradient[:, : len(steps)]) / (2 * steps)
    matrix = np.zeros((len(point), len(point)))
    matrix[:, indices] = columns
    matrix[indices] = columns.T
    matrix[np.ix_(indices, indices)] = (columns[indices] + columns[indices].T) / 2
    return matrix, gradient[:, -1]
