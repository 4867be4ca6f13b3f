"""Checks of a stand-in against all the draws, on made-up rows."""

import numpy as np

from skflexsurv._model.draws import Draws
from skflexsurv._prediction.mixture import log_h_of_level, mixture_log_h
from skflexsurv._prediction.roots import solve
from skflexsurv._typing import FloatArray

# Half of what is promised: other rows can be worse than the probes.
_SURVIVAL_TOLERANCE = 0.001
_TIME_TOLERANCE = 0.004
_HAZARD_TOLERANCE = 0.007

_N_PROBES = 16
_BODY_LEVELS = np.array([0.02, 0.1, 0.25, 0.42, 0.58, 0.75, 0.9, 0.98])
_HAZARD_LEVELS = np.array([0.005, 0.05, 0.2, 0.4, 0.6, 0.8, 0.92, 0.975, 0.993])
# Residual life is checked from, and over, cumulative hazards up to this.
_MAX_HAZARD = -np.log(0.005)
EARLY = 0.6  # a cumulative hazard; life after it needs `LateProbes`


def probe_offsets(draws: Draws) -> FloatArray:
    """Return moves away from the centre, each adding an sd of 1 to the location.

    The first ones go where stand-ins fail soonest, in both senses; the rest are random.
    """
    varying = np.flatnonzero(np.ptp(draws.coef, axis=1))
    offsets = np.zeros((_N_PROBES, len(draws.coef)))
    if not len(varying):
        return offsets
    coef = draws.coef[varying]
    coef -= coef.mean(axis=1, keepdims=True)
    sd = coef.std(axis=1)
    coef /= sd[:, None]
    # Columns whose coefficients are far from normal, as a rare category's is.
    square = coef * coef
    oddness = (
        np.abs(np.vecdot(square, coef)) + np.abs(np.vecdot(square, square - 3)) / 2
    )
    odd = np.eye(len(coef))[np.argsort(-oddness)[:3]]
    # The combinations that move most with the scale and with the form.
    correlation = coef @ coef.T / len(draws)
    variance, axes = np.linalg.eigh(correlation)
    root = axes * np.sqrt(variance.clip(0)) @ axes.T
    errors = np.vstack([np.log(draws.scale), draws.shapes[:1].argsort().argsort()])
    noise = np.random.default_rng(0).normal(size=(_N_PROBES, len(coef)))
    targets = np.vstack([errors[np.ptp(errors, axis=1) > 0] @ coef.T, noise @ root.T])
    moves = np.linalg.lstsq(correlation, targets.T)[0].T
    moves = np.vstack([odd, moves])[: _N_PROBES // 2]
    moves /= np.sqrt(np.vecdot(moves @ correlation, moves))[:, None] * sd
    offsets[::2, varying], offsets[1::2, varying] = moves, -moves
    return offsets


def _quantiles(
    draws: Draws, X: FloatArray, q: FloatArray, spread: float
) -> tuple[FloatArray, FloatArray]:
    """Return rough quantiles at a row of levels for each row, and the slopes there."""
    rows, target = X.repeat(q.shape[1], axis=0), log_h_of_level(q).ravel()
    start = draws.location(rows).mean(axis=1) + target * spread / 2
    found = solve(
        lambda which, u: (
            mixture_log_h(draws, rows[which], u[:, None])[:, 0] - target[which]
        ),
        start,
        np.full(len(start), 1.5 / spread),
        unit=spread,
        tolerance=0.05,
    )
    return found[0].reshape(q.shape), found[1].reshape(q.shape)


def _staggered(levels: FloatArray, n_rows: int) -> FloatArray:
    """Give each row its own level in every gap, so that together they miss no kink."""
    index = np.arange(len(levels))
    shift = (np.arange(n_rows)[:, None] * 0.618 + 0.5) % 1
    return np.interp(index[:-1] + shift, index, levels)


class BodyProbes:
    """Tests survival probabilities and the median."""

    reach = 0.8  # the radius, over the spread, beyond which hardly a stand-in passes

    def __init__(
        self, draws: Draws, rough: Draws, X: FloatArray, spread: float, unit: float
    ) -> None:
        q = _staggered(_BODY_LEVELS, len(X))
        self._X, self._unit = X, unit
        self._middle = q.shape[1] // 2
        self._u, self._slope = _quantiles(rough, X, q, spread)
        self._log_h = mixture_log_h(draws, X, self._u)

    def excess(self, stand_in: Draws) -> float:
        """Return the largest error, as a multiple of its tolerance."""
        log_h = mixture_log_h(stand_in, self._X, self._u)
        survival = np.exp(-np.exp(log_h)) - np.exp(-np.exp(self._log_h))
        median = ((log_h - self._log_h) / self._slope)[:, self._middle] / self._unit
        return np.maximum(
            np.abs(survival).max() / _SURVIVAL_TOLERANCE,
            np.abs(median).max() / _TIME_TOLERANCE,
        )


class HazardProbes:
    """Tests the hazard and the density."""

    reach = 0.22

    def __init__(
        self, draws: Draws, rough: Draws, X: FloatArray, spread: float, unit: float
    ) -> None:
        q = _staggered(_HAZARD_LEVELS, len(X))
        q = np.column_stack([q, np.tile(_HAZARD_LEVELS[[0, -1]], (len(X), 1))])
        u = _quantiles(rough, X, q, spread)[0]
        self._X, self._u = X, np.hstack([u, u + 1e-4 * spread])
        self._rates = self._log_rates(draws)

    def _log_rates(self, draws: Draws) -> FloatArray:
        before, after = np.hsplit(np.exp(mixture_log_h(draws, self._X, self._u)), 2)
        log_hazard = np.log(after - before)
        return np.stack([log_hazard, log_hazard - before])

    def excess(self, stand_in: Draws) -> float:
        """Return the largest error, as a multiple of its tolerance."""
        return np.abs(self._log_rates(stand_in) - self._rates).max() / _HAZARD_TOLERANCE


class TailProbes:
    """Tests quantiles, and the curves and quantiles of life after an `EARLY` time."""

    reach = 0.22
    _levels = np.array([0.005, 0.05, 0.25, 0.5, 0.75, 0.9, 0.98, 0.997])
    _latest = 1.5 * EARLY

    def __init__(
        self, draws: Draws, rough: Draws, X: FloatArray, spread: float, unit: float
    ) -> None:
        u = _quantiles(rough, X, np.tile(self._levels, (len(X), 1)), spread)[0]
        # A close neighbour of each point tests the hazard there.
        step = 0.02 * spread
        self._X, self._unit = X, unit
        self._u = np.hstack([u, u + step])
        self._cumulative = np.exp(mixture_log_h(draws, X, self._u))
        before, after = np.hsplit(self._cumulative, 2)
        self._hazard = np.tile((after - before) / step, 2)

    def excess(self, stand_in: Draws) -> float:
        """Return the largest error, as a multiple of its tolerance."""
        error = np.exp(mixture_log_h(stand_in, self._X, self._u)) - self._cumulative

        def between(values: FloatArray, at_zero: float) -> FloatArray:
            """Return the change from each start, time zero first, to each point."""
            starts = np.pad(values, ((0, 0), (1, 0)), constant_values=at_zero)
            return values[:, None, :] - starts[:, :, None]

        stretch = between(self._u / self._unit, -np.inf)
        spent = between(self._cumulative, 0)
        start = self._cumulative[:, None, :] - spent
        promised = (stretch > 0) & (start < self._latest) & (spent < _MAX_HAZARD)
        error = np.abs(between(error, 0))
        survival = error * np.exp(-spent)
        time = error / (self._hazard[:, None, :] * self._unit * -np.expm1(-stretch))
        worst = np.maximum(survival / _SURVIVAL_TOLERANCE, time / _TIME_TOLERANCE)
        return worst[promised].max() if promised.any() else np.inf


class LateProbes(TailProbes):
    """Tests residual life after any time."""

    reach = 0.15
    _levels = np.array([0.005, 0.05, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999, 0.9999])
    _latest = _MAX_HAZARD
