"""One step of the transport: a block of coordinates, given those before it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from skflexsurv._sampling.importance.warp import Warp
from skflexsurv._sampling.target import Normal
from skflexsurv._typing import FloatArray


def _shrunk(estimate: FloatArray, noise: float) -> FloatArray:
    """Shrink each row towards zero by the share of its energy that is ``noise``."""
    energy = (estimate**2).sum(axis=-1, keepdims=True)
    return estimate * (1 - noise / np.maximum(energy, noise + 1e-300))


class Placed(NamedTuple):
    """A layer's output, with what its gradient needs."""

    values: FloatArray
    log_jacobian: FloatArray
    ramps: FloatArray
    width: FloatArray
    offset: FloatArray
    slope: FloatArray
    bend: FloatArray


@dataclass(frozen=True)
class Layer:
    """The map ``shift(given) + exp(log_width(given)) * factor @ warp(standard)``.

    Shift and log width are sums of piecewise linear functions of the first given
    coordinates, the pivots, and linear functions of the others. They are level beyond
    the last knots, as the posterior is at skew ±1 and at the normal and Weibull
    limits. The warp takes the first rows.
    """

    origin: FloatArray  # of the given coordinates
    knots: FloatArray  # (pivots, knots)
    shift: FloatArray  # (block, features)
    log_width: FloatArray  # (features,)
    factor: FloatArray
    warp: Warp

    @classmethod
    def from_normal(cls, normal: Normal, block: slice, knots: FloatArray) -> Self:
        """Return the normal's own conditional, between the knots."""
        given = slice(block.start)
        origin, factor = normal.mean[given], normal.factor
        knots = knots[given]
        slopes = factor[block, given] @ np.linalg.inv(factor[given, given])
        by_pivot, by_other = np.hsplit(slopes, [len(knots)])
        level = normal.mean[block] + by_pivot @ (knots[:, 0] - origin[: len(knots)])
        rises = (by_pivot[:, :, None] * np.diff(knots)).reshape(len(level), -1)
        shift = np.column_stack([level, rises, by_other])
        log_width = np.zeros(shift.shape[1])
        return cls(
            origin, knots, shift, log_width, factor[block, block], Warp.identity()
        )

    def refit(
        self, points: FloatArray, weight: FloatArray, ess: float, skewed: FloatArray
    ) -> "Layer":
        """Move from a normal's layer towards the points, as far as ``ess`` supports.

        The rows of ``skewed`` are the combinations of the block that get a warp.
        """
        size = len(self.factor)
        features = self._features(points[: len(self.origin)])
        residual = self._inverse @ (points[len(self.origin) :] - self.shift @ features)
        gram = (features * weight) @ features.T
        ramps = np.arange(len(features))[self._ramps]
        gram[ramps, ramps] += 0.3 / ess  # the end ramps rest on few points
        gram += np.diag(1e-9 * gram.diagonal() + 1e-30)
        to_orthonormal = np.linalg.inv(np.linalg.cholesky(gram))
        features = to_orthonormal @ features
        weighted = features * weight

        shift = weighted @ residual.T
        variance = ((residual - shift.T @ features) ** 2).sum(axis=0) @ weight
        shift = _shrunk(shift, variance / ess)
        residual -= shift.T @ features

        squares = (residual**2).sum(axis=0)
        log_radius = 0.5 * np.log(squares + 0.05 * variance / size + 1e-300)
        log_radius -= log_radius @ weight
        log_width = weighted @ log_radius
        log_width = _shrunk(log_width[:, None], log_radius**2 @ weight / ess)[:, 0]
        residual *= np.exp(-log_width @ features)

        covariance = (residual * weight) @ residual.T
        level = max(covariance.diagonal().mean(), 1e-12)
        excess = (covariance / level - np.eye(size)).ravel()
        shape = _shrunk(excess, size * (size + 1) / ess).reshape(size, size)
        root = np.linalg.cholesky(level * (np.eye(size) + shape))
        root = root @ np.linalg.qr((skewed @ self.factor @ root).T, mode="complete").Q
        return Layer(
            self.origin,
            self.knots,
            self.shift + self.factor @ shift.T @ to_orthonormal,
            log_width @ to_orthonormal,
            self.factor @ root,
            Warp.fit(
                np.linalg.inv(root)[: len(skewed)] @ residual,
                weight,
                ess,
                1.5 * np.sqrt(len(features) / ess),
            ),
        )

    def place(self, given: FloatArray, standard: FloatArray) -> Placed:
        """Apply the map."""
        features = self._features(given)
        log_width = self.log_width @ features
        log_jacobian = len(self.factor) * log_width + self._log_determinant
        slope = bend = standard[:0]
        if n_warped := len(self.warp):
            warped, slope, bend = self.warp.forward(standard[:n_warped])
            standard = np.concatenate([warped, standard[n_warped:]])
            log_jacobian += np.log(slope).sum(axis=0)
        width = np.exp(log_width)
        offset = self.factor @ standard
        offset *= width
        values = self.shift @ features + offset
        ramps = features[self._ramps]
        return Placed(values, log_jacobian, ramps, width, offset, slope, bend)

    def standardise(
        self, given: FloatArray, values: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Invert the map; the log Jacobian is still that of `place`."""
        features = self._features(given)
        log_width = self.log_width @ features
        standard = self._inverse @ (values - self.shift @ features) * np.exp(-log_width)
        standard[: len(self.warp)], slope = self.warp.inverse(
            standard[: len(self.warp)]
        )
        log_jacobian = len(self.factor) * log_width + self._log_determinant
        return standard, log_jacobian + np.log(slope).sum(axis=0)

    def pull_back(self, placed: Placed, gradient: FloatArray) -> None:
        """Turn a gradient by (given, values) into one by (given, standard), in place.

        The result includes the gradient of the log Jacobian.
        """
        n_given, n_pivots = len(self.origin), len(self.knots)
        by_value = gradient[n_given:]
        if n_given:
            by_log_width = (placed.offset * by_value).sum(axis=0) + len(by_value)
            by_feature = (
                self.shift.T @ by_value + self.log_width[:, None] * by_log_width
            )
            rising = (placed.ramps > 0) & (placed.ramps < 1)
            by_ramp = (rising * by_feature[self._ramps]).reshape(
                *self._rates.shape[:2], -1
            )
            gradient[:n_pivots] += (self._rates * by_ramp).sum(axis=1)
            gradient[n_pivots:n_given] += by_feature[self._ramps.stop :]
        by_value[:] = placed.width * (self.factor.T @ by_value)
        if n_warped := len(self.warp):
            by_value[:n_warped] *= placed.slope
            by_value[:n_warped] += placed.bend / placed.slope

    @cached_property
    def _inverse(self) -> FloatArray:
        return np.asarray(np.linalg.inv(self.factor), dtype=float)

    @cached_property
    def _log_determinant(self) -> float:
        return float(np.linalg.slogdet(self.factor).logabsdet)

    @cached_property
    def _rates(self) -> FloatArray:
        """How fast each ramp rises, shaped (pivots, ramps, 1)."""
        return 1 / np.diff(self.knots)[:, :, None]

    @cached_property
    def _ramps(self) -> slice:
        """The features after the constant that rise from 0 to 1 between two knots."""
        return slice(1, 1 + self._rates.size)

    def _features(self, given: FloatArray) -> FloatArray:
        features = np.ones((len(self.log_width), given.shape[1]))
        if n_pivots := len(self.knots):
            ramps = given[:n_pivots, None] - self.knots[:, :-1, None]
            ramps *= self._rates
            ramps.reshape(self._rates.size, -1).clip(0, 1, out=features[self._ramps])
            features[self._ramps.stop :] = (
                given[n_pivots:] - self.origin[n_pivots:, None]
            )
        return features
