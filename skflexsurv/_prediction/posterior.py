"""The choice of how many draws each row needs.

Averaging over every draw costs rows × times × draws. A row gets the smallest coreset
that passes a check against all the draws, on made-up rows that lie at least as far from
the training data's centre. The choice follows from the draws and the row alone.
"""

import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy.special import expit

from skflexsurv._model.draws import Draws
from skflexsurv._prediction import kernels
from skflexsurv._prediction.coresets import validation
from skflexsurv._prediction.coresets.construction import (
    FEW_NODES,
    Coresets,
    centred,
    median_error,
    whiten,
)
from skflexsurv._prediction.distribution import QUARTILE_RISE, Accuracy, Request
from skflexsurv._prediction.groups import (
    REPEATS,
    common_effect,
    fewer_repeats,
    in_a_new_group,
)
from skflexsurv._roots import solve_increasing
from skflexsurv._typing import FloatArray, IntArray

_SIZES = 16, 64, 128, 256, 1024  # of coresets that no check chooses
_MIN_DRAWS_PER_COLUMN = 8  # with fewer, the draws' own covariance is too noisy to match
_BIN_RATIO = 1.45  # between the edges of the bins of distance; each bin costs a check
_N_BINS = 20
# The standard error that plain thinning would leave in the mean of a log likelihood.
# Matched moments remove its first two orders, so the real error is far smaller.
_THINNING_ERROR = 0.01
_SPREADS_PER_SURVIVAL = 1.85  # a curve's inverse slope at its median
_STEEP = 0.1  # a shorter side than this marks a skew near ±1


class Posterior:
    """Draws, with what prediction works out about them on first use.

    A row's *distance* is the posterior sd of the difference between its predictors and
    those of ``centre``, the training rows' mean, in the units of the response.

    Attributes
    ----------
    spread, narrow_spread : float
        The interquartile range of the errors in a typical draw, and in a narrow one.
    seed, unit
        As for `Predictive`.
    short_side : float
        Roughly the length of the errors' shorter side in the more skewed draws: 1
        without skew, 0 at its ends.
    sizes : list of int
        The sizes of the coresets worth trying. Empty it to use every draw.
    """

    _repeated = False  # whether this is a `new_group`

    def __init__(self, draws: Draws, centre: FloatArray, log_time: bool = True) -> None:
        # Rounding follows the memory layout, which pickling must not change.
        names = "intercept", "coef", "scale", "shapes"
        arrays = {name: np.ascontiguousarray(getattr(draws, name)) for name in names}
        self.draws, self.centre = replace(draws, **arrays), centre  # type: ignore[arg-type]
        few = self.draws[:: max(len(draws) // 256, 1)]
        lower, upper = few.scale * few.errors.ppf(np.array([[0.25], [0.75]]))
        self.narrow_spread, self.spread = np.quantile(upper - lower, [0.05, 0.5])
        self.seed = zlib.crc32(self.draws.intercept.tobytes())
        self.unit = 1.0 if log_time else self.spread
        widths = draws.model.location_width(draws.shapes)
        self.short_side = float(np.quantile(widths, 0.15) ** 2)
        self.sizes = self._worthwhile(_SIZES)
        self._chosen: dict[tuple[int, Accuracy, float], int] = {}

        # The posterior mean, as one draw whose location is the median.
        self.typical = _mean_parameters(self.draws, np.median(median_error(few)))
        n_columns = self._slopes.any(axis=1).sum() if self.sizes else 0
        # As in least squares, a typical row's distance.
        self._usual = self.spread * _sd_at_centre(few, centre) * np.sqrt(n_columns)
        self._edges = self._usual * _BIN_RATIO ** np.arange(1, _N_BINS + 1)

    @property
    def fewest(self) -> int:
        """The size of the smallest coreset, or of the draws if there is none."""
        return min(self.sizes, default=len(self.draws))

    def _worthwhile(self, sizes: tuple[int, ...]) -> list[int]:
        compressible = len(self.centre) * _MIN_DRAWS_PER_COLUMN <= len(self.draws)
        return [size for size in sizes if compressible and 3 * size <= len(self.draws)]

    @cached_property
    def coreset(self) -> Coresets:
        """A function from a size to that many parameter vectors."""
        return Coresets(self.draws, self.centre)

    @cached_property
    def new_group(self) -> "Posterior":
        """The posterior in a group that training did not see, which has the code 0."""
        posterior = Posterior(in_a_new_group(self.draws), self.centre, self.unit == 1)
        posterior._repeated = True
        return posterior

    @cached_property
    def _slopes(self) -> FloatArray:
        """Each predictor's centred coefficients in turn, in the location's units."""
        slopes = [centred(self.draws.coef)]
        for name, predictor in self.draws.ancillary.items():
            weight = self.spread
            if name == "cure":  # survival moves by π (1 - π), and by 1 / 2 in a spread
                cured = expit(predictor(self.centre[None]))
                weight *= 2 * np.mean(cured * (1 - cured))
            slopes.append(np.zeros(slopes[0].shape))
            slopes[-1][predictor.columns] = weight * centred(predictor.coef)
        return np.hstack(slopes) * np.sqrt(len(slopes))

    @cached_property
    def _whitening(self) -> tuple[FloatArray, FloatArray]:
        return whiten(self._slopes)

    def distance(self, X: FloatArray) -> FloatArray:
        """Return the rows' distances; a small scale magnifies them."""
        if not self.sizes:
            return np.full(len(X), np.inf)
        moved = (X[:, : len(self.centre)] - self.centre) @ self._whitening[0]
        distance = np.sqrt(np.vecdot(moved, moved))
        if "scale" in self.draws.ancillary:
            distance *= np.exp(-self.typical.ancillary["scale"](X)[:, 0].clip(None, 0))
        return distance

    def widened(
        self, draws: Draws, X: FloatArray, distance: FloatArray
    ) -> tuple[Draws, FloatArray]:
        """Give each row its true distance, if the draws are too few to match them all.

        The rows become their locations under each draw.
        """
        if (
            len(draws) > min(len(self.centre), FEW_NODES)
            or draws.ancillary
            or draws.groups
        ):
            return draws, X
        away, mean = X - self.centre, draws.coef.mean(axis=1, keepdims=True)
        moved = away @ (draws.coef - mean)
        sd = np.sqrt(np.einsum("rd,rd->r", moved, moved) / len(draws))
        moved *= np.nan_to_num(distance / sd, posinf=1)[:, None]
        moved += away @ mean
        intercept = draws.intercept + self.centre @ draws.coef
        return replace(draws, intercept=intercept, coef=np.eye(len(draws))), moved

    def sizes_for(self, distance: FloatArray, request: Request) -> IntArray:
        """Return the fewest parameter vectors that serve each row."""
        accuracy = request.accuracy
        slack = request.slack if accuracy is Accuracy.SURVIVAL else 1.0
        if accuracy is Accuracy.ROUGH or not self.sizes:
            return np.full(len(distance), self.fewest)
        if accuracy is Accuracy.MEDIAN and "cure" not in self.draws.ancillary:
            accuracy = Accuracy.SURVIVAL
        bins, sizes = self._edges.searchsorted(distance), np.zeros(_N_BINS + 1, int)
        for bin_ in np.flatnonzero(np.bincount(bins)).tolist():
            if (key := (bin_, accuracy, slack)) not in self._chosen:
                self._chosen[key] = self._choose(*key)
            sizes[bin_] = self._chosen[key]
        return sizes[bins]

    @cached_property
    def _directions(self) -> FloatArray:
        root, axes = self._whitening
        moves = validation.directions(self._slopes, axes, self.draws)
        return np.nan_to_num(moves / np.linalg.norm(moves @ root, axis=1)[:, None])

    def _choose(self, bin_: int, accuracy: Accuracy, slack: float) -> int:
        draws = self.draws
        n_groups = 0 if draws.groups is None else len(draws.groups.effects)
        # Near a plateau a quantile hangs on the last digits, and so does the tail of a
        # group that is not checked.
        if accuracy > Accuracy.SURVIVAL and ("cure" in draws.ancillary or n_groups > 1):
            return len(draws)
        check = validation.CHECKS[accuracy]
        if bin_ == _N_BINS or self._edges[bin_] > check.reach * slack * self.spread:
            return len(draws)
        # Most rows lie on the bin's outer edge, and the rest on its inner one.
        radius = np.full((validation.N_ROWS, 1), self._edges[bin_])
        radius[-3:, 0] *= 1 / _BIN_RATIO if bin_ else np.array([0, 0.5, 0.5])
        X = self.centre + radius * self._directions
        if draws.groups is not None:
            # Most of the groups checked are among the least certain.
            order = np.argsort(-draws.groups.effects.var(axis=1))
            ranks = np.linspace(0, 1, len(X)) ** 2 * (n_groups - 1)
            X = np.column_stack([X, order[ranks.round().astype(int)]])
        excess = check.prepare(draws, X, self._points(X, check.levels), self.unit)
        needed, least = 0.0, np.inf
        for size in self._worthwhile(check.sizes):
            if size >= needed:
                error = (
                    excess(*self.widened(self.coreset(size), X, radius[:, 0])) / slack
                )
                if error <= 1:
                    return size
                if error < least:  # errors fall no faster than 1 / size
                    needed, least = size * error, error
        return len(draws)

    def _points(self, X: FloatArray, levels: FloatArray) -> FloatArray:
        """Return rough quantiles of the rows' uncured."""
        rough = self.coreset(self.sizes[0])
        ancillary = {k: v for k, v in rough.ancillary.items() if k != "cure"}
        rough, target = replace(rough, ancillary=ancillary), np.log(-np.log1p(-levels))
        target = np.broadcast_to(target, (len(X), target.shape[-1]))[..., None]

        def residual(u: FloatArray, rows: IntArray) -> FloatArray:
            log_survival = kernels.mean_over_draws(rough, X[rows], u, False)[0]
            return np.log(np.abs(log_survival)) - target[rows]

        slope = QUARTILE_RISE / self.spread
        start = self.typical.location(X)[:, None] + target / slope
        return solve_increasing(residual, start, slope, 0.05, self.spread)[0][..., 0]

    def by_variance(
        self,
        n_rows: int,
        compute: Callable[[Draws, IntArray], FloatArray],
        fewest: int = 64,
        most_usual: int = 32,
    ) -> FloatArray:
        """Return statistics of each row, from as many draws as its variation needs.

        ``compute(draws, rows)`` gives a column for each statistic, and a last one for
        the variance over the draws of the logarithm that they rest on. If a typical row
        needs over ``most_usual`` draws, every row gets them all.
        """
        usual = (self._usual / self.spread / _THINNING_ERROR) ** 2
        sizes = [size for size in self.sizes if size >= fewest]
        # On small data hardly a row could do with a coreset, so none is made. Near a
        # skew of ±1, a likelihood can collapse in a few draws that no coreset has.
        useful = sizes and usual < most_usual and self.short_side > _STEEP
        thinned: Callable[[int], Draws]
        if self._repeated:
            sizes = [len(self.draws) // REPEATS * count for count in (1, 2, 4, 8)]
            thinned = partial(fewer_repeats, self.draws)
        elif useful and self.draws.groups is None:
            thinned = self.coreset
        else:
            return compute(self.draws, np.arange(n_rows))[:, :-1]
        result = compute(thinned(sizes[0]), np.arange(n_rows))
        used = np.full(n_rows, sizes[0])
        for size in [*sizes[1:], np.inf]:
            needed = np.fmin(result[:, -1], np.inf) / _THINNING_ERROR**2
            rows = np.flatnonzero((used < needed) & (needed <= size))
            if len(rows):
                draws = self.draws if size == np.inf else thinned(int(size))
                result[rows], used[rows] = compute(draws, rows), len(draws)
        return result[:, :-1]


def _sd_at_centre(draws: Draws, centre: FloatArray) -> float:
    """Return the sd of the centre's curve, in spreads, given the error's parameters.

    It is read from survival at the median, which a cure fraction's ridge leaves alone.
    """
    draws = replace(
        draws, intercept=draws.intercept + common_effect(draws), groups=None
    )
    median = np.median(draws.location(centre[None]) + median_error(draws))
    log_survival = kernels.by_draw(
        draws, centre[None], np.full((1, 1, 1), median), False
    )
    survival = centred(np.exp(log_survival[0][0]))[0]
    others = centred(np.vstack([np.log(draws.scale), np.arcsinh(draws.shapes)])).T
    return _SPREADS_PER_SURVIVAL * np.std(
        survival - others @ np.linalg.lstsq(others, survival)[0]
    )


def _mean_parameters(draws: Draws, shift: float) -> Draws:
    def mean(values: FloatArray) -> FloatArray:
        return values.mean(axis=-1, keepdims=True)

    ancillary = {
        name: replace(p, intercept=mean(p.intercept), coef=mean(p.coef))
        for name, p in draws.ancillary.items()
    }
    groups = draws.groups and replace(draws.groups, effects=mean(draws.groups.effects))
    return replace(
        draws[:1],
        intercept=mean(draws.intercept) + shift,
        coef=mean(draws.coef),
        ancillary=ancillary,
        groups=groups,
    )
