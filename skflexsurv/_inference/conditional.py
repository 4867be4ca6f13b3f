"""How the coefficients shift and widen with the lead coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from skflexsurv._inference.approximation import Normal
from skflexsurv._typing import FloatArray


def _shrunk(estimate: FloatArray, noise: float) -> FloatArray:
    """Shrink each row towards zero by the share of its energy that is ``noise``."""
    energy = (estimate**2).sum(axis=-1, keepdims=True)
    return estimate * (1 - noise / np.maximum(energy, noise + 1e-300))


@dataclass(frozen=True)
class Conditional:
    """The map ``coef = shift(lead) + exp(log_width(lead)) * factor @ standard``.

    Shift and log width are piecewise linear in the first lead coordinate, the pivot,
    and linear in the others. They are level beyond the last knots, as the posterior
    is at skew ±1 and at the Weibull limit. Sampling ``standard`` in place of the
    coefficients removes the funnels that lead there.
    """

    origin: FloatArray  # of the lead
    knots: FloatArray  # of the pivot
    shift: FloatArray  # (coefficients, features)
    log_width: FloatArray  # (features,)
    factor: FloatArray  # lower triangular

    @classmethod
    def from_normal(
        cls, normal: Normal, n_lead: int, knots: FloatArray | None = None
    ) -> Self:
        """Return the normal's own conditional, between the knots."""
        origin, factor = normal.mean[:n_lead], normal.factor
        if knots is None:
            knots = origin[0] + factor[0, 0] * np.array([-4.0, 4.0])
        slopes = factor[n_lead:, :n_lead] @ np.linalg.inv(factor[:n_lead, :n_lead])
        level = normal.mean[n_lead:] + slopes[:, 0] * (knots[0] - origin[0])
        shift = np.column_stack([level, slopes[:, :1] * np.diff(knots), slopes[:, 1:]])
        return cls(
            origin, knots, shift, np.zeros(shift.shape[1]), factor[n_lead:, n_lead:]
        )

    @classmethod
    def fit(
        cls,
        normal: Normal,
        n_lead: int,
        points: FloatArray,
        weight: FloatArray,
        ess: float,
    ) -> Self:
        """Fit to weighted points, leaving ``normal`` only as far as ``ess`` supports."""
        levels = [0.002, 0.03, 0.2, 0.5, 0.8, 0.97, 0.998]
        knots = np.unique(
            np.quantile(points[0], levels, weights=weight, method="inverted_cdf")
        )
        start = cls.from_normal(normal, n_lead, knots)
        n_coef = len(points) - n_lead
        if not n_coef:
            return start
        residual, _ = start.standardise(points)
        features = start._features(points[:n_lead])
        gram = (features * weight) @ features.T
        ramps = np.arange(1, len(knots))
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
        log_radius = 0.5 * np.log(squares + 0.2 * variance / n_coef + 1e-300)
        log_radius -= log_radius @ weight
        log_width = weighted @ log_radius
        log_width = _shrunk(log_width[:, None], log_radius**2 @ weight / ess)[:, 0]
        residual *= np.exp(-log_width @ features)

        covariance = (residual * weight) @ residual.T
        sphere = max(covariance.diagonal().mean(), 1e-12) * np.eye(n_coef)
        noise = sphere[0, 0] ** 2 * n_coef * (n_coef + 1) / ess
        covariance = sphere + _shrunk((covariance - sphere).ravel(), noise).reshape(
            sphere.shape
        )
        return replace(
            start,
            shift=start.shift + start.factor @ shift.T @ to_orthonormal,
            log_width=log_width @ to_orthonormal,
            factor=start.factor @ np.linalg.cholesky(covariance),
        )

    def place(
        self, lead: FloatArray, standard: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return whole points, and the log Jacobian of ``standard`` to ``coef``."""
        features = self._features(lead)
        log_width = self.log_width @ features
        coef = self.shift @ features + np.exp(log_width) * (self.factor @ standard)
        return np.vstack([lead, coef]), self._log_jacobian(log_width)

    def standardise(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Invert `place`; the log Jacobian is the one that it returns."""
        n_lead = len(self.origin)
        features = self._features(points[:n_lead])
        log_width = self.log_width @ features
        standard = self._inverse @ (points[n_lead:] - self.shift @ features)
        return standard * np.exp(-log_width), self._log_jacobian(log_width)

    def pull_back(
        self, points: FloatArray, gradient: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Turn a gradient at points into those in lead and ``standard``.

        The result includes the gradient of the log Jacobian.
        """
        n_lead, n_ramps = len(self.origin), len(self.knots) - 1
        features = self._features(points[:n_lead])
        by_coef = gradient[n_lead:]
        offset = points[n_lead:] - self.shift @ features
        by_log_width = (offset * by_coef).sum(axis=0) + len(by_coef)
        by_feature = self.shift.T @ by_coef + self.log_width[:, None] * by_log_width
        ramps = slice(1, 1 + n_ramps)
        rising = (features[ramps] > 0) & (features[ramps] < 1)
        by_lead = gradient[:n_lead].copy()
        by_lead[0] += (1 / self._gaps) @ (rising * by_feature[ramps])
        by_lead[1:] += by_feature[1 + n_ramps :]
        return by_lead, np.exp(self.log_width @ features) * (self.factor.T @ by_coef)

    @cached_property
    def _inverse(self) -> FloatArray:
        return np.linalg.inv(self.factor)

    @cached_property
    def _gaps(self) -> FloatArray:
        return np.diff(self.knots)

    def _features(self, lead: FloatArray) -> FloatArray:
        ramps = ((lead[0] - self.knots[:-1, None]) / self._gaps[:, None]).clip(0, 1)
        return np.concatenate(
            [np.ones((1, lead.shape[1])), ramps, lead[1:] - self.origin[1:, None]]
        )

    def _log_jacobian(self, log_width: FloatArray) -> FloatArray:
        return len(self.factor) * log_width + np.log(self.factor.diagonal()).sum()
