"""The choice of how many draws each row needs.

Averaging over every draw costs rows × times × draws. A row gets the smallest stand-in
that passes a check against all the draws, on made-up rows that lie at least as far
from the training data's centre. The choice follows from the draws and the row alone.
"""

from collections.abc import Callable
from enum import Enum
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from skflexsurv._blocks import blocks
from skflexsurv._data.design import Design
from skflexsurv._model.draws import Draws
from skflexsurv._prediction.compression import HAZARD_SIZES, Compressor, whiten
from skflexsurv._prediction.probes import (
    BodyProbes,
    HazardProbes,
    LateProbes,
    TailProbes,
    probe_offsets,
)
from skflexsurv._typing import FloatArray, IntArray

_SIZES = (16, 64, 128, 256, 1024)
_MIN_DRAWS_PER_COLUMN = 8
_SHELL_RATIO = 1.45
_LAST_SHELL = 20
# The standard error that plain thinning would leave in the mean of a log likelihood.
# Matched moments remove its first two orders, so the real error is far smaller.
_THINNING_ERROR = 0.01
_MAX_USUAL_SIZE = 32
_WALL = 0.1
_MERGED_RADIUS = (
    0.04  # of the spread; it biases a mean curve by up to its square over 2
)


class Precision(Enum):
    """What a prediction must get right."""

    BODY = BodyProbes  # survival probabilities and the median
    HAZARD = HazardProbes  # hazards and densities
    TAILS = TailProbes  # also other quantiles and early residual life
    LATE = LateProbes  # also late residual life, and all that lies further out


class Posterior:
    """Draws, with what prediction works out about them on first use.

    Attributes
    ----------
    centre : ndarray
        The training rows' mean.
    usual_radius : float
        A typical training row's radius: the posterior sd of the difference between its
        location and the centre's.
    spread : float
        The interquartile range of a typical draw's errors.
    short_side : float
        Roughly the length of the errors' shorter side in the more skewed draws: 1
        without skew, 0 at its ends.
    unit : float
        What an error in the modelled response is measured against.
    difference_step : float
        The step of finite differences, which balances rounding against curvature.
    sizes : list of int
        The sizes of the stand-ins worth trying.
    """

    def __init__(
        self, draws: Draws, centre: FloatArray, usual_radius: float, log_time: bool
    ) -> None:
        self.usual_radius = usual_radius
        # Rounding follows the memory layout, which pickling must not change.
        arrays = draws.intercept, draws.coef, draws.scale, draws.shapes
        self.draws = draws = Draws(draws.model, *map(np.ascontiguousarray, arrays))
        self.centre = centre
        self._few = draws[:: max(len(draws) // 16, 1)]
        lower, upper = (self._error_quantile(q) for q in (0.25, 0.75))
        self.spread = float(np.median(upper - lower))
        widths = draws.model.location_width(draws.shapes)
        self.short_side = float(np.quantile(widths, 0.15) ** 2)
        self.unit = 1.0 if log_time else self.spread
        self.difference_step = 1e-5 * min(self.spread, 1)
        self.sizes = self._worthwhile(_SIZES)
        self._mean_coef = draws.coef.mean(axis=1)
        self._chosen: dict[tuple[int, Precision], Draws] = {}

    @classmethod
    def of(cls, draws: Draws, design: Design, log_time: bool) -> Self:
        """Take from the design where the training rows lie."""
        sd, rank = design.sd[:, None], design.basis.shape[1]
        some = draws.coef[:, :: max(len(draws) // 200, 1)]
        variance = 0.0
        if rank > 0 and len(sd) * _MIN_DRAWS_PER_COLUMN <= len(draws):
            whitened = np.linalg.lstsq(design.basis * sd, some * sd)[0]
            # The median ignores the wide posterior of a rare category's coefficient.
            variance = rank * np.median(whitened.var(axis=1))
        return cls(draws, design.mean, float(np.sqrt(variance)), log_time)

    def _worthwhile(self, sizes: tuple[int, ...]) -> list[int]:
        compressible = len(self.centre) * _MIN_DRAWS_PER_COLUMN <= len(self.draws)
        return [size for size in sizes if compressible and 3 * size <= len(self.draws)]

    def _error_quantile(self, q: float) -> FloatArray:
        return self._few.scale * self._few.errors.ppf(np.full(len(self._few), q))

    def guess(self, X: FloatArray, q: float) -> FloatArray:
        """Return a rough quantile of each row's predictive distribution."""
        level = min(max(q, 1e-6), 1 - 1e-6)  # further out, heavy tails overflow
        central = self._few.location(self.centre[None]) + self._error_quantile(level)
        return X @ self._mean_coef + (
            np.median(central) - self.centre @ self._mean_coef
        )

    @cached_property
    def stand_in(self) -> Compressor:
        """A function from one of `sizes` to that many parameter vectors."""
        return Compressor(self.draws, self.centre)

    @cached_property
    def _coef_root(self) -> FloatArray:
        """A root of the coefficients' covariance."""
        return whiten(self.draws.coef)[0]

    @cached_property
    def _probe_offsets(self) -> FloatArray:
        return probe_offsets(self.draws)

    def _radius(self, shell: int) -> float:
        return self.usual_radius * _SHELL_RATIO ** (shell + 1)

    def _squared_radii(self, X: FloatArray) -> FloatArray:
        result = np.empty(len(X))
        for rows in blocks(len(X), X.shape[1]):
            moved = (X[rows] - self.centre) @ self._coef_root
            result[rows] = np.einsum("ij,ij->i", moved, moved)
        return result

    def shells(self, X: FloatArray) -> IntArray:
        """Group rows by their radius."""
        if not self.sizes:
            return np.zeros(len(X), np.intp)
        bounds = [self._radius(shell) ** 2 for shell in range(_LAST_SHELL)]
        return np.searchsorted(bounds, self._squared_radii(X))

    def merged(self, X: FloatArray, share: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Replace rows whose locations are close in every draw by their mean row.

        The mean of their curves then errs only in second order.
        """
        close = _MERGED_RADIUS * self.spread * np.sqrt(self.short_side)
        near = self._squared_radii(X) < close**2
        cell = np.floor(X[near] @ self._mean_coef / (close / 2))
        group = np.unique(cell, return_inverse=True)[1]
        total = np.bincount(group, share[near])
        weights = share[near] / total[group], (group, np.flatnonzero(near))
        means = csr_array(weights, (len(total), len(X))) @ X
        return np.vstack([means, X[~near]]), np.append(total, share[~near])

    def draws_for(self, shell: int, precision: Precision) -> Draws:
        """Return the fewest parameter vectors that serve the rows of a shell."""
        if (shell, precision) not in self._chosen:
            self._chosen[shell, precision] = self._choose(shell, precision)
        return self._chosen[shell, precision]

    def by_variance(
        self,
        n_rows: int,
        compute: Callable[[Draws, IntArray], FloatArray],
        fewest: int = 64,
    ) -> FloatArray:
        """Return statistics of each row, from as many draws as its variation needs.

        ``compute(draws, rows)`` gives a column for each statistic, and a last one for
        the variance over the draws of the logarithm that they rest on.
        """
        usual = (self.usual_radius / self.spread / _THINNING_ERROR) ** 2
        sizes = [size for size in self.sizes if size >= fewest]
        # On small data hardly a row could do with a stand-in, so none is made. Near a
        # skew of ±1, a likelihood can collapse in a few draws that no stand-in has.
        if not (sizes and usual < _MAX_USUAL_SIZE and self.short_side > _WALL):
            return compute(self.draws, np.arange(n_rows))[:, :-1]
        result = compute(self.stand_in(sizes[0]), np.arange(n_rows))
        used = np.full(n_rows, sizes[0])
        for size in [*sizes[1:], np.inf]:
            needed = np.fmin(result[:, -1], np.inf) / _THINNING_ERROR**2
            rows = np.flatnonzero((used < needed) & (needed <= size))
            if len(rows):
                draws = self.draws if size == np.inf else self.stand_in(int(size))
                result[rows], used[rows] = compute(draws, rows), len(draws)
        return result[:, :-1]

    def _choose(self, shell: int, precision: Precision) -> Draws:
        radius, reach = self._radius(shell), precision.value.reach * self.spread
        if not self.sizes or shell == _LAST_SHELL or radius > reach:
            return self.draws
        # Most probes lie on the shell's outer edge, and the rest on its inner one.
        X = self.centre + radius * self._probe_offsets
        inner = [1 / _SHELL_RATIO] * 3 if shell else [0, 0.5, 0.5]
        X[-3:] = self.centre + np.c_[inner] * (X[-3:] - self.centre)
        rough = self.stand_in(self.sizes[0])
        probes = precision.value(self.draws, rough, X, self.spread, self.unit)
        needed, sizes = 0.0, self.sizes
        if precision is Precision.HAZARD:
            sizes = self._worthwhile(HAZARD_SIZES)
        for size in sizes:
            if size >= needed:
                excess = probes.excess(self.stand_in(size))
                if excess <= 1:
                    return self.stand_in(size)
                needed = size * excess  # errors fall no faster than 1 / size
        return self.draws
