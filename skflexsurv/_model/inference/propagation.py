"""Normal approximations at fixed nodes, by expectation propagation (Minka, 2001).

In the *linear* coordinates ``(1, -intercept, -coef) / scale`` each standardised bound
is a projection, so each factor of the likelihood can give way to a quadratic that
keeps that projection's mean and variance. Unlike a Hessian, this sees kinks and the
hard walls at skew ±1.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skflexsurv._blocks import blocks
from skflexsurv._data.observations import Censoring
from skflexsurv._model.likelihood import log_factor
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._model.shards import Shard
from skflexsurv._sampling.grid.search import Axis, grow
from skflexsurv._sampling.grid.sites import (
    N_ABSCISSAE,
    Conditionals,
    Grid,
    Projections,
    Sites,
)
from skflexsurv._sampling.laplace import triangular
from skflexsurv._sampling.target import Normal
from skflexsurv._typing import FloatArray
from skflexsurv.families._errors import ErrorDistribution

# Errors with two peaks give the skew a mode on each side of a deep valley at 0.
_SKEW_AXIS = Axis(first_step=1.0, longest_step=0.3, reach=0.55)
_MOST_SWEEPS = 60
_PIN = 1e10  # the relative precision of a pinned scale
_DAMPING = 0.9
_TOLERANCE = 0.25  # of a sweep's change, in sds
_LEAST_CURVATURE = 0.25  # the most that one sweep widens the normal


class _Expansion(NamedTuple):
    """The log of the location's normal prior, to second order about each mean."""

    value: FloatArray
    slope: FloatArray
    precision: FloatArray
    jacobian: FloatArray  # of the location, in the prior's sds


class _Sweep(NamedTuple):
    """Updated normals, with the size (in sds, undamped) and course of the update."""

    state: Conditionals
    change: FloatArray
    course: FloatArray


class Propagation:
    """Finds the `Conditionals` of one posterior.

    If the scale is ``pinned``, any spread is held along with the form, and the normals
    are all but flat in their first coordinate.
    """

    def __init__(self, posterior: LogPosterior, pinned: bool) -> None:
        self.pinned = pinned
        self.n_held = posterior.n_scalars - 1 if pinned else posterior.n_shapes
        self.posterior, self._model = posterior, posterior.problem.model
        names = [*self._model.shape_names, "log_spread"][: self.n_held]
        self.axes = [_SKEW_AXIS if name == "skew" else Axis() for name in names]
        self._shards = posterior.likelihood.shards
        self._prior_mean, self._prior_weight = _linear_prior(posterior)
        size = posterior.n_coef + 2
        self._columns = [*map(_midpoints, self._shards), np.eye(size, 1)]
        # Of 1 / scale: the Jacobians of the exact rows and of the linear coordinates.
        self._power = posterior.likelihood.n_exact - size

    def grid(self, normal: Normal) -> Grid | str:
        """Return the grid, or why there is none."""
        if isinstance(found := grow(self, normal), str):
            return found
        axes, normals = found
        # The inverse scale, and the location at the events' mean row.
        curved = np.eye(2, self.posterior.n_coef + 2)
        curved[1, 2:] = self.posterior.event_mean
        if self.pinned:
            curved = curved[1:, 1:]
            root = triangular(normals.root[:, 1:])
            normals = replace(normals, mean=normals.mean[:, 1:], root=root)
        return Grid(axes, normals, self.from_linear, curved)

    def to_linear(self, points: FloatArray) -> FloatArray:
        """Return the points' `Parameters.linear`."""
        return self.posterior.parameters(points)[0].linear

    def from_linear(
        self, held: FloatArray, linear: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Invert `to_linear`, given the first coordinates; also its log Jacobian.

        If those settle the scale, ``linear`` comes without its first row.
        """
        if len(held) == self.posterior.n_scalars - 1:
            scale, log_jacobian = self.scale_at(held), np.zeros(linear.shape[1])
        else:
            scale, log_jacobian, linear = 1 / linear[0], np.log(linear[0]), linear[1:]
        free, location = held[: self.posterior.n_shapes], -scale * linear
        points = self.posterior.locate(free, scale, location[0], location[1:])
        return points, log_jacobian + len(linear) * np.log(self.posterior.unit / scale)

    def scale_at(self, held: FloatArray) -> FloatArray:
        """Return the scale, from the lead without its centre."""
        rest = np.zeros((self.posterior.dimension - len(held), held.shape[1]))
        return self.posterior.parameters(np.vstack([held, rest]))[0].scale

    def first_guess(self, normal: Normal) -> Conditionals:
        """Start at the normal's mean, with every row equally informative."""
        posterior = self.posterior
        mean = self.to_linear(normal.mean[:, None]).T
        precisions = [shard.weight.clip(0)[None] / 2 for shard in self._shards]
        certainty = _PIN if self.pinned else 1 + posterior.n_events
        precisions.append(certainty / mean[:, :1] ** 2)
        sites = [Sites(0 * precision, precision) for precision in precisions]
        curvature, axes = np.linalg.eigh(self._total(self._prior(mean), sites)[1])
        root = axes / np.sqrt(np.abs(curvature))[:, None]
        free, unknown = normal.mean[None, : self.n_held], np.full(1, np.nan)
        return Conditionals(free, mean, root, sites, unknown, unknown)

    def moved(
        self, state: Conditionals, held: FloatArray, guess: FloatArray
    ) -> Conditionals:
        """Carry the sites over to other nodes, as a start."""
        guess = np.where(guess[:, :1] > state.mean[:, :1] / 3, guess, state.mean)
        if not self.pinned:
            return replace(state, held=held, mean=guess)
        inverse = 1 / self.scale_at(held.T)[:, None]
        root = state.root.copy()
        root[:, 0] *= inverse / state.mean[:, :1]
        sites = [*state.sites[:-1], Sites(0 * inverse, _PIN / inverse**2)]
        mean = guess * inverse / guess[:, :1]
        return replace(state, held=held, mean=mean, root=root, sites=sites)

    def settle(self, state: Conditionals, floor: float) -> Conditionals | None:
        """Sweep until the normals stop changing; None if they do not.

        All but the highest may stay unsettled, once sure to lie below ``floor``.
        """
        damping, before = np.full(len(state.mean), _DAMPING), np.zeros(1)
        for _ in range(_MOST_SWEEPS):
            state, change, course = self._sweep(state, damping)
            height = state.log_density
            if not np.isfinite(change + height).all():
                break
            if (
                change[height + change**2 >= min(floor, height.max())].max()
                < _TOLERANCE
            ):
                return state
            # All rows move at once, and can overshoot together.
            damping *= np.where((course * before).sum(axis=1) < 0, 0.6, 1.2)
            damping, before = damping.clip(0.1, _DAMPING), course
        return None

    def _sweep(self, state: Conditionals, damping: FloatArray) -> _Sweep:
        """Update every site, then take a Newton step on their sum."""
        prior = self._prior(state.mean)
        sites, (log_density, log_cost) = self._match(state, prior, damping)
        log_density += prior.value + np.linalg.slogdet(state.root).logabsdet
        slope, precision = self._total(prior, sites)
        curvature, axes = np.linalg.eigh(
            np.nan_to_num(state.root.mT @ precision @ state.root).clip(-1e6, 1e6)
        )
        flat = curvature < _LEAST_CURVATURE
        curvature[flat] = _LEAST_CURVATURE
        root = state.root @ axes / np.sqrt(curvature)[:, None]
        standard, narrowing = np.vecmat(slope, root), np.log(curvature) / 2
        step = np.matvec(root, np.where(flat, standard.clip(-0.5, 0.5), standard))
        step /= np.maximum(-2 * step[:, :1] / state.mean[:, :1], 1)  # keeps scale > 0
        sites = [
            Sites(site.slope - site.precision * (step @ columns), site.precision)
            for columns, site in zip(self._columns, sites, strict=True)
        ]
        return _Sweep(
            Conditionals(
                state.held, state.mean + step, root, sites, log_density, log_cost
            ),
            np.sqrt((standard**2 + 2 * narrowing**2).sum(axis=1)) / damping,
            np.column_stack(
                [step / np.linalg.norm(root, axis=2), narrowing.sum(axis=1)]
            ),
        )

    def _match(
        self, state: Conditionals, prior: _Expansion, damping: FloatArray
    ) -> tuple[list[Sites], FloatArray]:
        """Return the moved sites, and the sums of `Projections.match`."""
        inverse = _project(state, self._columns[-1])
        # Each node counts as a draw: at the mean scale, or at the node's own.
        free = np.tile(state.held.T[: self.posterior.n_shapes], N_ABSCISSAE)
        scale = np.tile(1 / state.mean[:, 0], N_ABSCISSAE)
        scales = np.abs(1 / inverse.abscissae.ravel())
        shapes, log_prior = self._model.constrain(
            np.tile(free, 2), np.r_[scale, scales]
        )
        errors = self._model.errors(shapes[:, : len(scale)])
        by_scale = log_prior[len(scale) :] - self._power * np.log(scales)
        spread = np.tile(
            ((prior.jacobian @ state.root) ** 2).sum(axis=(1, 2)), N_ABSCISSAE
        )
        by_scale -= spread / 2 * ((scales / scale) ** 2 - 1)

        moved, sums = [], np.zeros((2, len(damping)))
        for shard, columns, sites in zip(
            self._shards, self._columns, state.sites, strict=False
        ):
            parts = []
            for rows in blocks(len(shard.weight), len(scale)):
                z = _project(state, columns[:, rows])
                log_factors = partial(_log_factors, shard, rows, errors)
                part, logs = z.match(
                    Sites(sites.slope[:, rows], sites.precision[:, rows]),
                    log_factors(z.abscissae, scale),
                    damping,
                    sign=np.sign(shard.weight[0]),
                )
                parts.append(part)
                sums += logs
                if shard.kind == Censoring.INTERVAL and not self.pinned:
                    # The interval's width follows the scale.
                    middle = np.broadcast_to(z.mean, z.abscissae.shape)
                    gain = log_factors(middle, scales) - log_factors(middle, scale)
                    by_scale += gain.sum(axis=2).ravel()
            moved.append(Sites(*np.concatenate(parts, axis=2)))
        by_scale = by_scale.reshape(inverse.abscissae.shape)
        if self.pinned:
            sums[0] += by_scale.mean(axis=0)[:, 0]
            return [*moved, state.sites[-1]], sums
        by_scale[inverse.abscissae < 0] = -np.inf
        part, logs = inverse.match(state.sites[-1], by_scale, damping)
        return [*moved, part], sums + logs

    def _total(
        self, prior: _Expansion, sites: list[Sites]
    ) -> tuple[FloatArray, FloatArray]:
        """Return the gradient and minus the Hessian of the prior and all sites."""
        slope, precision = prior.slope, prior.precision
        for columns, site in zip(self._columns, sites, strict=True):
            slope = slope + site.slope @ columns.T
            precision = precision + (columns * site.precision[:, None]) @ columns.T
        return slope, precision

    def _prior(self, mean: FloatArray) -> _Expansion:
        inverse, weight = mean[:, :1], self._prior_weight
        location = mean / inverse
        standard = weight * (location - self._prior_mean)
        jacobian = np.diag(weight) / inverse[..., None]
        jacobian[:, :, 0] -= weight * location / inverse
        slope = -np.vecmat(standard, jacobian)
        precision = jacobian.mT @ jacobian
        precision[:, 0] += slope / inverse
        precision[:, :, 0] += slope / inverse
        return _Expansion(-(standard**2).sum(axis=1) / 2, slope, precision, jacobian)


def _midpoints(shard: Shard) -> FloatArray:
    """Return the shard's columns, with an interval's middle for its bound."""
    if shard.kind != Censoring.INTERVAL:
        return shard.columns
    return np.vstack([shard.columns[0] + shard.width / 2, shard.columns[1:]])


def _project(state: Conditionals, columns: FloatArray) -> Projections:
    spread = state.root.mT @ columns
    sd = np.sqrt(np.einsum("ncr,ncr->nr", spread, spread))
    return Projections(state.mean @ columns, sd)


def _log_factors(
    shard: Shard,
    rows: slice,
    errors: ErrorDistribution,
    z: FloatArray,
    scale: FloatArray,
) -> FloatArray:
    """Return the weighted log factors at ``z``, of shape (abscissae, nodes, rows)."""
    bound, width = z.reshape(len(scale), -1), shard.width[rows]
    if shard.kind == Censoring.INTERVAL:
        bound = bound - width / (2 * scale[:, None])
    values = log_factor(shard.kind, errors, bound.T, width, scale)
    return values.T.reshape(z.shape) * shard.weight[rows]


def _linear_prior(posterior: LogPosterior) -> tuple[FloatArray, FloatArray]:
    """Return the prior's mean and 1 / sd of ``scale * linear``; zeros if it is flat."""
    mean, weight = np.zeros((2, posterior.n_coef + 2))
    if (prior := posterior.problem.location_prior) is not None:
        mean[1] = posterior.offset - prior.intercept_mean
        weight[1] = 1 / prior.intercept_sd
        weight[2:] = np.sqrt(posterior.coef_precision) / posterior.unit
    return mean, weight
