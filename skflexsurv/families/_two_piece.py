"""Two-piece errors: a symmetric baseline, stretched differently on each side."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from skflexsurv._logs import log1p_in_place
from skflexsurv._roots import invert
from skflexsurv._typing import FloatArray
from skflexsurv.families._baselines import BASELINES, Baseline, StudentT
from skflexsurv.families._errors import ErrorDistribution, ErrorModel
from skflexsurv.families._numerics import Kernel
from skflexsurv.families._priors import (
    MAX_SKEW,
    PowerPrior,
    ScalePrior,
    constrain_df,
    constrain_skew,
    unconstrain_df,
    unconstrain_skew,
)
from skflexsurv.families._tables import Axis, Table, cached_table
from skflexsurv.families._user_prior import UserPrior

_LOG_DF_AXIS = Axis(0.0, 42.0, width=8.0, step=0.018)


@dataclass(frozen=True)
class TwoPieceErrors(ErrorDistribution):
    """The baseline stretched by ``1 - skew`` on the right and ``1 + skew`` on the left.

    ``shapes`` holds the baseline's own parameters, and ``exact`` bypasses its tables.
    """

    baseline: Baseline
    skew: FloatArray | float
    shapes: tuple[FloatArray, ...]
    n_draws: int
    exact: bool = False

    @cached_property
    def _log_density(self) -> Kernel:
        return self._kernel("logpdf")

    @cached_property
    def _log_tail(self) -> Kernel:
        return self._kernel("logsf")

    def _kernel(self, name: str) -> Kernel:
        if self.exact or name not in self.baseline.tabulated:
            return getattr(self.baseline, name)
        return cached_table(
            (self.baseline._key(), name),
            lambda: _tabulate(self.baseline, name, has_shape=bool(self.shapes)),
        )

    def _fold(self, z: FloatArray) -> FloatArray:
        """Return the distance from the mode in the baseline's units."""
        if isinstance(self.skew, float) and self.skew == 0:
            return np.abs(z)
        x = z * (1 / (1 - self.skew))
        return np.maximum(x, z * (-1 / (1 + self.skew)), out=x)

    def logpdf(self, z: FloatArray) -> FloatArray:
        return self._log_density(self._fold(z), *self.shapes)

    def logsf(self, z: FloatArray) -> FloatArray:
        return self._log_beyond(z, 1)

    def logcdf(self, z: FloatArray) -> FloatArray:
        return self._log_beyond(z, -1)

    def _log_beyond(self, z: FloatArray, side: int) -> FloatArray:
        """Return the log probability on one side of ``z``: 1 above, -1 below."""
        skew = side * self.skew
        outer = self._log_tail(self._fold(z), *self.shapes)
        inner = np.exp(outer)
        inner *= -1 - skew
        outer += np.log1p(-skew, dtype=outer.dtype)
        return _select(z, side, outer, log1p_in_place(inner))

    def sf(self, z: FloatArray) -> FloatArray:
        x = self._fold(z)
        if (outer := self.baseline._sf(x)) is None:
            outer = self._log_tail(x, *self.shapes)
            np.exp(outer, out=outer)
        inner = outer * (-1 - self.skew)
        inner += 1
        outer *= 1 - self.skew
        return _select(z, 1, outer, inner)

    def log_interval(self, lower: FloatArray, upper: FloatArray) -> FloatArray:
        # Mirrored to the right, no interval is so far left that logsf underflows.
        side = np.copysign(1.0, lower + upper)
        lower, upper = side * lower, side * upper
        mirrored = replace(self, skew=side * self.skew) if np.any(self.skew) else self
        return ErrorDistribution.log_interval(
            mirrored, np.minimum(lower, upper), np.maximum(lower, upper)
        )

    def ppf(self, q: FloatArray) -> FloatArray:
        q = q + np.zeros(self.n_draws)
        left = q < (1 + self.skew) / 2
        stretch = np.where(left, -1 - self.skew, 1 - self.skew)
        tail = np.where(left, -q, 1 - q) / stretch
        x = self.baseline._isf(tail)
        return stretch * (self._solve_tail(tail) if x is None else x)

    def _solve_tail(self, probability: FloatArray) -> FloatArray:
        """Invert the baseline's tail, on scales where it is nearly a straight line."""
        width = _width(self.baseline, *self.shapes)

        def log_hazard(v: FloatArray) -> FloatArray:
            x = width * np.expm1(np.abs(v))
            return np.sign(v) * np.log(self._log_tail(x, *self.shapes) / np.log(0.5))

        target = np.log(np.log(probability) / np.log(0.5))
        return width * np.expm1(invert(log_hazard, target, 0.7 * target))

    def mean(self) -> FloatArray:
        moment = self.baseline.absolute_moment(1, *self.shapes) + np.zeros(self.n_draws)
        return -2 * self.skew * np.where(np.isfinite(moment), moment, np.nan)


def _select(
    z: FloatArray, side: int, outer: FloatArray, inner: FloatArray
) -> FloatArray:
    """Return ``outer`` where ``z`` is on the given side of zero, else ``inner``.

    ``inner`` is the larger everywhere but at zero, where they meet, so a minimum and a
    maximum do the work of the much slower ``np.where``.
    """
    np.minimum(inner, z * (-1e300 * side), out=inner)
    return np.fmax(outer, inner, out=outer)


def _width(baseline: Baseline, *shapes: FloatArray) -> FloatArray:
    """Return a length on which the baseline varies: 1 for the standard normal."""
    return 0.4 * np.exp(-baseline.logpdf(np.zeros(1), *shapes))


def _tabulate(baseline: Baseline, name: str, has_shape: bool) -> Table:
    def logpdf(x: FloatArray, *shapes: FloatArray) -> FloatArray:
        return baseline.logpdf(np.abs(x), *shapes)

    def logsf(x: FloatArray, *shapes: FloatArray) -> FloatArray:
        tail = baseline.logsf(np.abs(x), *shapes)
        return np.where(x < 0, np.log1p(-np.exp(tail)), tail)

    if has_shape:  # costly to build and to collapse, so no finer than Student's t needs
        width, shape_axis = 1.0, _LOG_DF_AXIS
        axis = Axis(0.0, 1e14, width=1.0, step=0.06)
    else:  # fine enough near zero for a cusp at the mode
        width, shape_axis = float(_width(baseline)[0]), None
        axis = Axis(0.0, 1e14 * width, width=1e-4 * width, step=0.02)
    if name == "logsf":
        return Table(logsf, 0.0, axis, shape_axis)
    return Table(logpdf, 1 + np.log(0.4 / width), axis, shape_axis)


@dataclass(frozen=True)
class TwoPieceModel(ErrorModel):
    """Two-piece errors with the prior of Rubio and Yu; ``skew=None`` estimates it.

    The engine's scale and skew are always the epsilon parameterisation's.
    """

    baseline: Baseline
    skew: float | None
    skew_prior: tuple[float, float]
    scale_prior: ScalePrior
    parameterization: str
    priors: Mapping[str, UserPrior] = field(default_factory=dict)

    fixed_scale = None

    @property
    def allows_single_precision(self) -> bool:
        return type(self.baseline) in BASELINES.values()

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        skew = (-1.0, 1.0) if self.parameterization == "epsilon" else (0.0, np.inf)
        known = {"scale": (0.0, np.inf), "skew": skew, "df": (1.0, np.inf)}
        return {name: known[name] for name in ("scale", *self.shape_names)}

    @property
    def shape_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("skew",) * (self.skew is None) + ("df",) * (self._df_prior is not None)

    @property
    def _df_prior(self) -> float | None:
        if isinstance(self.baseline, StudentT) and self.baseline.df == "estimate":
            return self.baseline.df_prior
        return None

    def _skew(self, shapes: FloatArray) -> FloatArray | float:
        return shapes[0] if self.skew is None else float(self.skew)

    def without_bounds(self) -> Self:
        return replace(self, priors={})

    def errors(self, shapes: FloatArray) -> TwoPieceErrors:
        own = () if self._df_prior is None else (shapes[-1],)
        return TwoPieceErrors(self.baseline, self._skew(shapes), own, shapes.shape[1])

    def constrain(
        self, free: FloatArray, scale: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        shapes, log_prior = np.empty(free.shape), np.zeros(free.shape[1])
        for row, name in enumerate(self.shape_names):
            shapes[row], log_density = self._constrain_one(name, free[row])
            log_prior += log_density
        prior = self.priors.get("scale", self.scale_prior)
        if isinstance(prior, PowerPrior | UserPrior):
            scale = self._reported_scale(shapes, scale)
        return shapes, log_prior + prior.log_density(scale)

    def _constrain_one(
        self, name: str, free: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        if name not in self.priors:
            if name == "skew":
                return constrain_skew(free, *self.skew_prior)
            return constrain_df(free, cast(float, self._df_prior))
        if name == "df":
            return self.priors[name].constrain(free)
        if self.parameterization == "epsilon":
            skew, log_density = self.priors[name].constrain(free)
        else:
            stretch, log_density = self.priors[name].constrain(-free)
            skew = -np.tanh(np.log(stretch))
        return MAX_SKEW * skew, log_density

    def restrict_scale(
        self, free: FloatArray, scale: FloatArray
    ) -> tuple[FloatArray, FloatArray | float]:
        if "scale" not in self.priors:
            return scale, 0.0
        ratio = np.ones(1)
        if self.parameterization != "epsilon":
            ratio = self.location_width(self.constrain(free, scale)[0])
        log_scale, log_jacobian = self.priors["scale"].restrict(np.log(scale * ratio))
        return np.exp(log_scale) / ratio, log_jacobian

    def unconstrain(self, shapes: FloatArray, scale: FloatArray) -> FloatArray:
        free = np.empty(shapes.shape)
        for row, name in enumerate(self.shape_names):
            free[row] = self._unconstrain_one(name, shapes[row])
        return free

    def _unconstrain_one(self, name: str, values: FloatArray) -> FloatArray:
        if name not in self.priors:
            if name == "skew":
                return unconstrain_skew(values, *self.skew_prior)
            return unconstrain_df(values, cast(float, self._df_prior))
        if name == "df":
            return self.priors[name].unconstrain(values)
        sign = 1 if self.parameterization == "epsilon" else -1
        return sign * self.priors[name].unconstrain(self._reported_skew(values))

    def _reported_scale(self, shapes: FloatArray, scale: FloatArray) -> FloatArray:
        if self.parameterization == "epsilon":
            return scale
        return scale * self.location_width(shapes)

    def _reported_skew(self, skew: FloatArray) -> FloatArray:
        if self.parameterization == "epsilon":
            return skew
        return np.sqrt((1 - skew) / (1 + skew))

    def report(self, shapes: FloatArray, scale: FloatArray) -> dict[str, FloatArray]:
        values = {"scale": self._reported_scale(shapes, scale)}
        values.update(zip(self.shape_names, shapes, strict=True))
        if self.skew is None:
            values["skew"] = self._reported_skew(shapes[0])
        return values

    def report_fixed(self) -> dict[str, float]:
        values = {}
        if self.skew is not None:
            values["skew"] = float(self._reported_skew(np.array(self.skew)))
        if isinstance(self.baseline, StudentT) and self._df_prior is None:
            values["df"] = float(self.baseline.df)
        return values

    def location_width(self, shapes: FloatArray) -> FloatArray:
        skew = self._skew(shapes) + np.zeros(shapes.shape[1])
        return np.sqrt((1 - skew) * (1 + skew))
