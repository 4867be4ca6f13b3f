"""A proposal that draws a form, then the rest from the grid's normals near it."""

import math
from functools import reduce

import numpy as np
from scipy.interpolate import CubicSpline

from skflexsurv._blocks import blocks
from skflexsurv._sampling.grid.search import DEPTH, Grid
from skflexsurv._sampling.grid.sites import Conditionals
from skflexsurv._sampling.importance.proposal import GuardedStudent
from skflexsurv._sampling.importance.spikes import Spiked
from skflexsurv._sampling.laplace import triangular
from skflexsurv._sampling.target import Target
from skflexsurv._typing import FloatArray, IntArray

_CELLS_A_STEP = 6
_FLATTENING = 0.7  # the power of the form's density; below 1 it favours the tails
_GUARD = 0.02
_MOST_SPIKES = 6


class _Axis:
    """Short cells between the nodes, and an exponential tail beyond each end."""

    def __init__(self, nodes: FloatArray) -> None:
        self.nodes = nodes
        edges = np.interp(
            np.linspace(0, 1, _CELLS_A_STEP * (len(nodes) - 1) + 1),
            np.linspace(0, 1, len(nodes)),
            nodes,
        )
        self.starts = np.r_[nodes[0], edges]
        self.strides = np.r_[nodes[0] - nodes[1], np.diff(edges), nodes[-1] - nodes[-2]]
        self._spline = CubicSpline(nodes, np.eye(len(nodes)), bc_type="natural")

    def weights(self, at: FloatArray) -> FloatArray:
        """Return each node's part in interpolating, of shape (nodes, points)."""
        return self._spline(at.clip(self.nodes[0], self.nodes[-1])).T

    def nearest(self, at: FloatArray) -> IntArray:
        return np.searchsorted((self.nodes[1:] + self.nodes[:-1]) / 2, at)

    def locate(
        self, cell: IntArray, offset: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Map uniform offsets to a point in each cell, and its log density there."""
        stride = self.strides[cell]
        tail = (cell == 0) | (cell == len(self.strides) - 1)
        offset = np.where(tail, -np.log1p(-offset), offset)
        return self.starts[cell] + stride * offset, -np.log(abs(stride)) - tail * offset


class Slices:
    """Most proposals go where the mass is, and more where the normals fit worst.

    Attributes
    ----------
    efficiency : float
        The ESS for each proposal, as the normals themselves foretell it. Unlike the
        weights, they know of mass that proposals seldom hit.
    """

    def __init__(self, posterior: Target, grid: Grid, loose: FloatArray) -> None:
        self.posterior, self._from_linear = posterior, grid.from_linear
        self._axes, self._normals = [*map(_Axis, grid.axes)], grid.normals
        self._log_volume = np.linalg.slogdet(grid.normals.root).logabsdet
        self._roots = _aligned(grid.normals, loose[:_MOST_SPIKES])
        size = grid.normals.mean.shape[1]
        self._base = Spiked(
            GuardedStudent(size, 6 + 1.5 * size, _GUARD), min(len(loose), _MOST_SPIKES)
        )

        log_density = grid.normals.log_density - grid.normals.log_density.max()
        density = np.exp(self._by_cell(np.maximum(log_density, -2.5 * DEPTH)))
        cost = np.exp(self._by_cell(grid.normals.log_cost.clip(0, 15)))
        strides = (axis.strides for axis in self._axes)
        volume = np.abs(reduce(np.multiply.outer, strides, np.ones(())))
        mass, share = volume * density, volume * density**_FLATTENING * np.sqrt(cost)
        self._mass, self._share = mass / mass.sum(), share / share.sum()
        self.efficiency = float(1 / np.sum(self._mass**2 / self._share * cost))

    def _by_cell(self, values: FloatArray) -> FloatArray:
        values = values.reshape([len(axis.nodes) for axis in self._axes])
        for axis in self._axes:
            weights = axis.weights(axis.starts + axis.strides / 2)
            values = np.tensordot(values, weights, (0, 0))
        return values

    def sample(
        self, size: int, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Return independent points and their log densities."""
        free, log_free = self._sample_forms(self._share, size, rng)
        standard, log_standard = self._base.sample(size, rng)
        points, log_jacobian = self.place(free, standard)
        return points, log_free + log_standard - log_jacobian

    def forms(self, size: int, rng: np.random.Generator) -> FloatArray:
        """Return free forms that follow the normals' own estimate of the posterior."""
        return self._sample_forms(self._mass, size, rng)[0]

    def place(
        self, free: FloatArray, standard: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Map standard normals to points with these forms; also the log Jacobian."""
        size = standard.shape[1]
        nearest = np.zeros(size, dtype=np.intp)
        for row, axis in zip(free, self._axes, strict=True):
            nearest = nearest * len(axis.nodes) + axis.nearest(row)
        # The mean and the volume are interpolated; the shape is the nearest node's.
        known = np.vstack([self._normals.mean.T, self._log_volume])
        smooth = np.empty((len(known), size))
        for some in blocks(size, len(self._roots), 2**19):
            weights = np.ones((1, smooth[:, some].shape[1]))
            for row, axis in zip(free[:, some], self._axes, strict=True):
                weights = (weights[:, None] * axis.weights(row)).reshape(-1, len(row))
            smooth[:, some] = known @ weights
        linear, log_volume = smooth[:-1], smooth[-1]
        stretch = np.exp((log_volume - self._log_volume[nearest]) / len(linear))
        standard = standard * stretch
        for node in np.unique(nearest):
            at = np.flatnonzero(nearest == node)
            linear[:, at] += self._roots[node] @ standard[:, at]
        points, log_jacobian = self._from_linear(free, linear)
        return points, log_volume - log_jacobian

    def _sample_forms(
        self, share: FloatArray, size: int, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Invert each axis's conditional CDF, so that rounding moves no point far."""
        free, log_density = np.empty((share.ndim, size)), np.zeros(size)
        cell = np.zeros(size, dtype=np.intp)  # among the cells of the axes so far
        for row, axis in enumerate(self._axes):
            count = len(axis.strides)
            table = share.reshape(math.prod(share.shape[:row]), count, -1).sum(axis=2)
            chance = (table / table.sum(axis=1, keepdims=True)).ravel()
            edges, level = np.cumsum(chance) - chance, cell + rng.random(size)
            found = np.searchsorted(edges, level, "right") - 1
            index = (found - count * cell).clip(0, count - 1)
            cell = count * cell + index
            offset = ((level - edges[cell]) / chance[cell]).clip(0, 1 - 1e-16)
            free[row], within = axis.locate(index, offset)
            log_density += np.log(chance[cell]) + within
        return free, log_density


def _aligned(normals: Conditionals, loose: FloatArray) -> FloatArray:
    """Turn the roots to resemble each other, their first axes moving the loose rows."""
    central = triangular(normals.root[normals.log_density.argmax()])
    central = (
        central
        @ np.linalg.qr(
            (loose @ central[len(central) - loose.shape[1] :]).T, mode="complete"
        ).Q
    )
    relative = np.linalg.inv(central) @ normals.root
    return central @ triangular(relative)
