"""One step of the transport: a block of coordinates, given those before it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from skflexsurv._sampling.transport.spline import Splines
from skflexsurv._typing import FloatArray

_RIDGE = 0.3  # in effective draws; the end ramps rest on few points
_OVERHANG = 2.0  # lengths by which the end ramps go on, to follow a ridge further out


@dataclass(frozen=True)
class ConditionalMap:
    """The map ``shift @ f + exp(log_width @ f) * factor @ splines(standard)``.

    The features ``f`` of the given coordinates are a constant; for each curved one,
    ramps that rise from 0 to 1 between its knots; and the others as they are.
    """

    knots: FloatArray  # (curved coordinates, knots)
    shift: FloatArray  # (block, features)
    log_width: FloatArray  # (features,)
    factor: FloatArray  # lower triangular
    inverse: FloatArray  # of the factor
    splines: Splines  # for the block's first rows

    @classmethod
    def fit(
        cls,
        given: FloatArray,
        values: FloatArray,
        weight: FloatArray,
        ess: float,
        knots: FloatArray,
        n_splines: int,
    ) -> Self:
        """Fit by weighted least squares, with each estimate `_shrunk` to the identity.

        1. Regress the values on f, both over the width, for the shift. Call what is
           left r.
        2. Regress ``log |r| / (1 - leverage)`` on f, for the log width. That is the
           leave-one-out residual: a heavy point in a tail is fitted exactly, and would
           pinch the map shut there. Then repeat both, or the noise of a funnel's mouth
           would move its neck.
        3. Factor the covariance of r over the width, and fit splines to its margins.
        """
        size, features, width = len(values), _features(given, knots), np.ones(1)
        for _ in range(2):
            shift, leverage = _regress(values / width, features / width, weight, ess)
            residual = values - shift @ features
            squares = (residual**2).sum(axis=0) / (1 - leverage) ** 2
            floor = 0.05 / size * (squares / width**2) @ weight * width**2  # tames logs
            log_radius = np.log(squares + floor + 1e-300)[None] / 2
            log_radius -= log_radius @ weight
            (log_width,), _ = _regress(log_radius, features, weight, ess)
            width = np.exp(log_width @ features)
        residual /= width

        covariance = (residual * weight) @ residual.T
        level = max(covariance.diagonal().mean(), 1e-12)
        excess = (covariance / level - np.eye(size)).ravel()
        shape = _shrunk(excess, size * (size + 1) / ess).reshape(size, size)
        factor = np.linalg.cholesky(level * (np.eye(size) + shape))
        inverse = np.asarray(np.linalg.inv(factor), dtype=float)
        blur = 1.5 * np.sqrt(len(features) / ess)  # the error of the shift
        splines = Splines.fit(inverse[:n_splines] @ residual, weight, ess, blur)
        return cls(knots, shift, log_width, factor, inverse, splines)

    def place(
        self, given: FloatArray, standard: FloatArray
    ) -> tuple[FloatArray, FloatArray, Callable[[FloatArray, FloatArray], None]]:
        """Return the values, the log Jacobian, and the chain rule.

        The rule turns a gradient by (given, values) into one by (given, standard), in
        place, and adds that of the log Jacobian.
        """
        features, n_splines = _features(given, self.knots), len(self.splines)
        log_width = self.log_width @ features
        shaped, slope, bend = self.splines.forward(standard[:n_splines])
        width = np.exp(log_width)
        offset = self.factor @ np.concatenate([shaped, standard[n_splines:]]) * width

        def pull_back(by_given: FloatArray, by_value: FloatArray) -> None:
            stretch = (offset * by_value).sum(axis=0) + len(by_value)
            by_feature = self.shift.T @ by_value + np.outer(self.log_width, stretch)
            _, rates = _ramps(given, self.knots)
            by_ramp, by_other = np.split(by_feature[1:], [rates[..., 0].size])
            by_given[: len(rates)] += (rates * by_ramp.reshape(rates.shape)).sum(axis=1)
            by_given[len(rates) :] += by_other
            by_value[:] = width * (self.factor.T @ by_value)
            by_value[:n_splines] = by_value[:n_splines] * slope + bend / slope

        values = self.shift @ features + offset
        return values, self._log_jacobian(log_width, slope), pull_back

    def standardise(
        self, given: FloatArray, values: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Invert the map; the log Jacobian is still that of `place`."""
        features, n_splines = _features(given, self.knots), len(self.splines)
        log_width = self.log_width @ features
        standard = self.inverse @ (values - self.shift @ features) * np.exp(-log_width)
        standard[:n_splines], slope = self.splines.inverse(standard[:n_splines])
        return standard, self._log_jacobian(log_width, slope)

    def _log_jacobian(self, log_width: FloatArray, slope: FloatArray) -> FloatArray:
        linear = len(self.factor) * log_width + np.log(self.factor.diagonal()).sum()
        return linear + np.log(slope).sum(axis=0)


def _features(given: FloatArray, knots: FloatArray) -> FloatArray:
    ramps = _ramps(given, knots)[0].reshape(-1, given.shape[1])
    return np.concatenate([np.ones((1, given.shape[1])), ramps, given[len(knots) :]])


def _ramps(given: FloatArray, knots: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the ramps and their slopes, of shape (coordinates, ramps, points)."""
    rates = 1 / np.diff(knots)[..., None]
    lines = (given[: len(knots), None] - knots[:, :-1, None]) * rates
    low, high = np.zeros((2, knots.shape[1] - 1, 1))
    low[0], high[:-1], high[-1] = -_OVERHANG, 1, 1 + _OVERHANG
    ramps = lines.clip(low, high)
    return ramps, rates * (ramps == lines)


def _regress(
    y: FloatArray, x: FloatArray, weight: FloatArray, ess: float
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients of the rows of y, and the points' leverages.

    Each orthonormal feature φ is shrunk by its own noise, ``Σ w² φ²`` residual
    variances, which is large if it rests on a few heavy points.
    """
    gram = (x * weight) @ x.T
    ridge = _RIDGE / ess * (np.arange(len(gram)) > 0) + 1e-9 * gram.diagonal()
    to_orthonormal = np.linalg.inv(np.linalg.cholesky(gram + np.diag(ridge)))
    orthonormal = to_orthonormal @ x
    coef, squares = orthonormal * weight @ y.T, orthonormal**2 * weight
    variance = max((y**2).sum(axis=0) @ weight - (coef**2).sum(), 0)
    noise = variance * (squares @ weight)[:, None] / (ess * weight @ weight)
    return _shrunk(coef, noise).T @ to_orthonormal, squares.sum(axis=0).clip(0, 0.9)


def _shrunk(estimate: FloatArray, noise: FloatArray | float) -> FloatArray:
    """Multiply each row by ``max(1 - noise / |row|², 0)``, as James and Stein do."""
    energy = (estimate**2).sum(axis=-1, keepdims=True)
    return estimate * (1 - noise / np.maximum(energy, noise + 1e-300))
