"""Coordinates that follow the grid's marginal density, and then its normals."""

import math
from functools import reduce

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import ndtr

from skflexsurv._blocks import blocks
from skflexsurv._sampling.laplace import aligned, triangular
from skflexsurv._sampling.target import Grid, Standardised, Target
from skflexsurv._typing import FloatArray

_CELLS_A_STEP = 6  # the density then changes little within a cell
_DEEPEST, _DEAREST = 20, 15  # in log density and log cost; splines ring beyond these
_FLATTENING = 0.7  # the power of the marginal density; below 1 it favours the tails


class _Axis:
    """Short cells between the nodes, and an exponential tail beyond each end."""

    def __init__(self, nodes: FloatArray) -> None:
        self.nodes = nodes
        steps = np.arange(_CELLS_A_STEP * (len(nodes) - 1) + 1) / _CELLS_A_STEP
        edges = np.interp(steps, np.arange(len(nodes)), nodes)
        self.starts = np.r_[nodes[0], edges]
        self.strides = np.r_[nodes[0] - nodes[1], np.diff(edges), nodes[-1] - nodes[-2]]
        self._spline = CubicSpline(nodes, np.eye(len(nodes)), bc_type="natural")

    def weights(self, at: FloatArray) -> FloatArray:
        """Return each node's part in interpolating, of shape (nodes, points)."""
        return self._spline(at.clip(self.nodes[0], self.nodes[-1])).T


class GridCoordinates(Standardised):
    """Normal scores of the grid's coordinates, then the rest's standardised values.

    Let m be the mass that the grid gives a cell, and c the proposals that one effective
    draw costs there. If ``for_proposals``, the cell's share s is about ``m √c``, which
    maximises the predicted efficiency ``1 / Σ (m² c / s)``. For chains s is m.
    """

    df = 25  # moment matching leaves little to add to the tails
    efficiency: float

    def __init__(
        self, target: Target, grid: Grid, weak: FloatArray, for_proposals: bool
    ) -> None:
        self.target, self._grid = target, grid
        self._axes = [*map(_Axis, grid.axes)]
        self.n_axes, self.n_weak = len(grid.axes), len(weak)
        self.n_curved = self.n_scalars = self.n_axes + len(grid.curved)
        weak = np.pad(weak, [(0, 0), (len(grid.curved), 0)])
        # Roots that resemble each other keep the map nearly continuous between nodes.
        central = triangular(grid.root[grid.log_density.argmax()])
        central = aligned(central, np.vstack([grid.curved, weak]))
        relative = triangular(np.linalg.inv(central) @ grid.root)
        self._roots = central @ relative
        self._log_volume = np.log(np.linalg.diagonal(relative)).sum(axis=1)
        self._log_volume += np.linalg.slogdet(central).logabsdet

        log_density = grid.log_density - grid.log_density.max()
        density = np.exp(self._by_cell(np.maximum(log_density, -_DEEPEST)))
        cost = np.exp(self._by_cell(grid.log_cost.clip(0, _DEAREST)))
        strides = (axis.strides for axis in self._axes)
        volume = np.abs(reduce(np.multiply.outer, strides, np.ones(())))
        mass, usual = volume * density, cost.flat[density.argmax()]
        share = mass * np.sqrt(cost) + volume * density**_FLATTENING * np.sqrt(usual)
        mass, share = mass / mass.sum(), share / share.sum()
        self.efficiency = float(1 / np.sum(mass**2 / share * cost))
        self._share = share if for_proposals else mass

    def _by_cell(self, values: FloatArray) -> FloatArray:
        values = values.reshape([len(axis.nodes) for axis in self._axes])
        for axis in self._axes:
            weights = axis.weights(axis.starts + axis.strides / 2)
            values = np.tensordot(values, weights, (0, 0))
        return values

    def place(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the target's points, and the log Jacobian of the map to them."""
        held, log_jacobian = self._quantiles(z[: self.n_axes])
        size, nearest = z.shape[1], np.zeros(z.shape[1], dtype=np.intp)
        for row, axis in zip(held, self._axes, strict=True):
            middles = (axis.nodes[1:] + axis.nodes[:-1]) / 2
            nearest = nearest * len(axis.nodes) + np.searchsorted(middles, row)
        # The mean and the volume are interpolated; the shape is the nearest node's.
        known = np.vstack([self._grid.mean.T, self._log_volume])
        smooth = np.empty((len(known), size))
        for some in blocks(size, len(self._roots), 2**19):
            weights = np.ones((1, smooth[:, some].shape[1]))
            for row, axis in zip(held[:, some], self._axes, strict=True):
                weights = (weights[:, None] * axis.weights(row)).reshape(-1, len(row))
            smooth[:, some] = known @ weights
        linear, log_volume = smooth[:-1], smooth[-1]
        stretch = np.exp((log_volume - self._log_volume[nearest]) / len(linear))
        standard = z[self.n_axes :] * stretch
        for node in np.unique(nearest):
            at = np.flatnonzero(nearest == node)
            linear[:, at] += self._roots[node] @ standard[:, at]
        points, log_from_linear = self._grid.place(held, linear)
        return points, log_jacobian + log_volume + log_from_linear

    def _quantiles(self, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Invert each axis's distribution function, given the axes before it."""
        log_jacobian = -(scores**2 + np.log(2 * np.pi)).sum(axis=0) / 2
        held, cell = np.empty(scores.shape), np.zeros(scores.shape[1], dtype=np.intp)
        for row, axis in enumerate(self._axes):
            count, earlier = len(axis.strides), math.prod(self._share.shape[:row])
            table = self._share.reshape(earlier, count, -1).sum(axis=2)
            chance = (table / table.sum(axis=1, keepdims=True)).ravel()
            edges, level = np.cumsum(chance) - chance, cell + ndtr(scores[row])
            found = np.searchsorted(edges, level, "right") - 1
            index = (found - count * cell).clip(0, count - 1)
            cell, stride = count * cell + index, axis.strides[index]
            offset = (level - edges[cell]) / chance[cell]
            offset = np.where(index == 0, 1 - offset, offset).clip(0, 1 - 1e-16)
            tail = (index == 0) | (index == count - 1)
            offset = np.where(tail, -np.log1p(-offset), offset)
            held[row] = axis.starts[index] + stride * offset
            log_jacobian += np.log(abs(stride) / chance[cell]) + tail * offset
        return held, log_jacobian
