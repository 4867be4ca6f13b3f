"""Normal approximations at fixed nodes, by expectation propagation (Minka, 2001).

In the *linear* coordinates ``(1, -intercept, -coef) / scale`` each standardised bound
is a projection, so each factor of the likelihood can give way to a quadratic, its
*site*, that keeps that projection's mean and variance. Unlike a Hessian, this sees
kinks and the hard constraints at skew ±1.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from skflexsurv._blocks import blocks
from skflexsurv._data.observations import Censoring
from skflexsurv._model.inference.sites import (
    N_ABSCISSAE,
    Conditionals,
    Projections,
    Sites,
)
from skflexsurv._model.likelihood import log_factor
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._model.shards import Shard
from skflexsurv._sampling.target import Normal
from skflexsurv._typing import FloatArray
from skflexsurv.families._errors import ErrorDistribution

_MOST_SWEEPS = 150  # on many rows, a distant node needs dozens
_PIN = 1e10  # the relative precision of a pinned scale
_DAMPING = 0.9  # at most
_TOLERANCE = 0.5  # of a sweep's change, in sds; a fifth of that is usually left
_REACH = 4  # of the quadrature, in sds: the longest step that the sites can follow
_LEAST_CURVATURE = 0.25  # the most that one sweep widens the normal


class _Expansion(NamedTuple):
    """The log of the location's normal prior, to second order about each mean."""

    value: FloatArray
    slope: FloatArray
    precision: FloatArray
    jacobian: FloatArray  # of the location, in the prior's sds


class Propagation:
    """Finds the `Conditionals` of one posterior, with its shape parameters held.

    If the scale is ``pinned``, any spread is held too, and the normals are all but flat
    in their first coordinate.
    """

    def __init__(self, posterior: LogPosterior, pinned: bool) -> None:
        self.posterior, self.pinned = posterior, pinned
        self.n_held = posterior.n_scalars - 1 if pinned else posterior.n_shapes
        self._model, self._shards = posterior.problem.model, posterior.likelihood.shards
        size = posterior.n_coef + 2
        self._columns = [*map(_midpoints, self._shards), np.eye(size, 1)]
        # Of 1 / scale: the Jacobians of the exact rows and of the linear coordinates.
        self._power = posterior.likelihood.n_exact - size
        self._prior_weight, self._prior_mean = _normal_prior(posterior)

    def place(self, held: FloatArray, linear: FloatArray) -> tuple[FloatArray, ...]:
        """Return the points and the log Jacobian; pinned, ``linear`` is -location."""
        if self.pinned:
            scale, location, log_jacobian = self._scale_at(held), -linear, 0 * linear[0]
        else:
            scale, location = 1 / linear[0], -linear[1:] / linear[0]
            log_jacobian = len(linear) * np.log(scale)
        free, unit = held[: self.posterior.n_shapes], self.posterior.unit
        points = self.posterior.locate(free, scale, location[0], location[1:])
        return points, log_jacobian - len(location) * np.log(unit)

    def _scale_at(self, held: FloatArray) -> FloatArray:
        return self.posterior.mean_and_scale(held)[1]

    def first_guess(self, normal: Normal) -> Conditionals:
        """Start at the normal's mean, with every row equally informative."""
        posterior = self.posterior
        mean = posterior.parameters(normal.mean[:, None])[0].linear.T
        precisions = [shard.weight.clip(0)[None] / 2 for shard in self._shards]
        certainty = _PIN if self.pinned else 1 + posterior.n_events
        precisions.append(certainty / mean[:, :1] ** 2)
        sites = [Sites(0 * precision, precision) for precision in precisions]
        if not self.pinned:  # the Jacobians' slope is too steep to learn sweep by sweep
            sites[-1] = sites[-1]._replace(slope=self._power / mean[:, :1])
        curvature, axes = np.linalg.eigh(self._total(self._prior(mean), sites)[1])
        root = axes / np.sqrt(np.abs(curvature))[:, None]
        held, unknown = normal.mean[None, : self.n_held], np.full(1, np.nan)
        return Conditionals(sites, held, mean, root, unknown, unknown)

    def moved(
        self, state: Conditionals, held: FloatArray, guess: FloatArray
    ) -> Conditionals:
        """Carry the sites over to other nodes, as a start."""
        guess = np.where(guess[:, :1] > state.mean[:, :1] / 3, guess, state.mean)
        if not self.pinned:
            return state._replace(held=held, mean=guess)
        inverse = 1 / self._scale_at(held.T)[:, None]
        root = state.root.copy()
        root[:, 0] *= inverse / state.mean[:, :1]
        sites = [*state.sites[:-1], Sites(0 * inverse, _PIN / inverse**2)]
        mean = guess * inverse / guess[:, :1]
        return state._replace(held=held, mean=mean, root=root, sites=sites)

    def settle(self, state: Conditionals, floor: float) -> Conditionals | None:
        """Sweep until the normals stop changing; None if they do not.

        All but the highest may stay unsettled, once sure to lie below ``floor``.
        """
        damping, before, last = np.full(len(state.mean), _DAMPING), np.zeros(1), 0.0
        for _ in range(_MOST_SWEEPS):
            state, change, course = self._sweep(state, damping)
            height = state.log_density
            if not np.isfinite(change + height).all():
                break
            matter = height + change**2 >= min(floor, height.max())
            if last < _REACH and change[matter].max() < _TOLERANCE:
                return state
            # All rows move at once, and can overshoot together.
            damping *= np.where((course * before).sum(axis=1) < 0, 0.6, 1.2)
            last, before = change[matter].max(), course
            damping = damping.clip(0.1, _DAMPING)
        return None

    def _sweep(
        self, state: Conditionals, damping: FloatArray
    ) -> tuple[Conditionals, FloatArray, FloatArray]:
        """Update every site, then take a Newton step on their sum.

        Also returns the update's size (in sds, undamped) and its direction.
        """
        prior = self._prior(state.mean)
        sites, (log_mass, log_cost) = self._match(state, prior, damping)
        log_mass += prior.value + np.linalg.slogdet(state.root).logabsdet
        slope, precision = self._total(prior, sites)
        relative = np.nan_to_num(state.root.mT @ precision @ state.root)
        curvature, axes = np.linalg.eigh(relative.clip(-1e6, 1e6))
        flat = curvature < _LEAST_CURVATURE
        curvature[flat] = _LEAST_CURVATURE
        root = state.root @ axes / np.sqrt(curvature)[:, None]
        standard, narrowing = np.vecmat(slope, root), np.log(curvature) / 2
        step = np.matvec(root, np.where(flat, standard.clip(-0.5, 0.5), standard))
        step /= np.maximum(np.linalg.norm(standard, axis=1, keepdims=True) / _REACH, 1)
        step /= np.maximum(-2 * step[:, :1] / state.mean[:, :1], 1)  # keeps scale > 0
        mean = state.mean + step
        sites = [
            Sites(site.slope - site.precision * (step @ columns), site.precision)
            for columns, site in zip(self._columns, sites, strict=True)
        ]
        new = Conditionals(sites, state.held, mean, root, log_mass, log_cost)
        change = np.sqrt((standard**2 + 2 * narrowing**2).sum(axis=1)) / damping
        course = [step / np.linalg.norm(root, axis=2), narrowing.sum(axis=1)]
        return new, change, np.column_stack(course)

    def _match(
        self, state: Conditionals, prior: _Expansion, damping: FloatArray
    ) -> tuple[list[Sites], FloatArray]:
        """Return the moved sites, and the sums of `Projections.match`.

        Rows' factors are taken at the mean scale. The last site takes up all that
        depends on the scale s itself: its prior, the Jacobians ``s ** -power``, the
        widths of intervals, and the growth as s² of the location prior's expected
        penalty.
        """
        inverse = _project(state, self._columns[-1])
        free, scale = state.held.T[: self.posterior.n_shapes], 1 / state.mean[:, :1]
        scales = np.abs(1 / inverse.abscissae)
        shapes, log_prior = self._model.constrain(
            np.tile(free, 1 + N_ABSCISSAE), np.append(scale, scales)
        )
        errors = self._model.errors(shapes[:, : len(scale)])
        by_scale = log_prior[len(scale) :].reshape(scales.shape)
        penalty = ((prior.jacobian @ state.root) ** 2).sum(axis=(1, 2))[:, None] / 2
        by_scale -= self._power * np.log(scales) + penalty * ((scales / scale) ** 2 - 1)

        moved, sums = [], np.zeros((2, len(damping)))
        groups = zip(self._shards, self._columns, state.sites, strict=False)
        for shard, columns, (slope, precision) in groups:
            parts, sign = [], np.sign(shard.weight[0])
            for rows in blocks(len(shard.weight), scales.size):
                z = _project(state, columns[:, rows])
                log_factors = partial(_log_factors, shard, rows, errors)
                old = Sites(slope[:, rows], precision[:, rows])
                part, logs = z.match(
                    old, log_factors(z.abscissae, scale), damping, sign
                )
                parts.append(part)
                sums += logs
                if shard.kind == Censoring.INTERVAL and not self.pinned:
                    middle = np.broadcast_to(z.mean, z.abscissae.shape)
                    gain = log_factors(middle, scales) - log_factors(middle, scale)
                    by_scale += gain.sum(axis=2, keepdims=True)
            moved.append(Sites(*np.concatenate(parts, axis=2)))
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
        standard = location @ weight.T - self._prior_mean
        jacobian = weight / inverse[..., None]
        jacobian[:, :, 0] -= location @ weight.T / inverse
        slope = -np.vecmat(standard, jacobian)
        precision = jacobian.mT @ jacobian
        precision[:, 0] += slope / inverse
        precision[:, :, 0] += slope / inverse
        return _Expansion(-(standard**2).sum(axis=1) / 2, slope, precision, jacobian)


def _normal_prior(posterior: LogPosterior) -> tuple[FloatArray, FloatArray]:
    """Return W and m: the prior has ``W @ (scale × linear) - m`` near N(0, I)."""
    problem, coef = posterior.problem, posterior.coefficients["coef"]
    weight = np.diag(np.r_[0, 0, np.sqrt(coef.precision) / posterior.unit])
    mean = np.r_[0, 0, -np.sqrt(coef.precision) * coef.mean]
    if given := problem.priors.get("intercept"):
        weight[1, 1:] = np.r_[1, -coef.at_means] / given.sd
        mean[1] = (posterior.offset - given.median) / given.sd
    elif prior := problem.location_prior:
        weight[1, 1] = 1 / prior.intercept_sd
        mean[1] = (posterior.offset - prior.intercept_mean) / prior.intercept_sd
    return weight, mean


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
    width = shard.width[rows]
    if shard.kind == Censoring.INTERVAL:
        z = z - width / (2 * scale)
    return log_factor(shard.kind, errors, z.mT, width, scale.mT).mT * shard.weight[rows]
