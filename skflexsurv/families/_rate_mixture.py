"""Errors of a rate mixture of Weibulls: ``log(exponential / frailty)``."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from skflexsurv._logs import log1mexp
from skflexsurv._roots import invert
from skflexsurv._typing import FloatArray
from skflexsurv.families._errors import UNDERFLOW, ErrorDistribution, ErrorModel
from skflexsurv.families._frailty import FREE_LIMIT, Mixing
from skflexsurv.families._mixings import MIXINGS
from skflexsurv.families._priors import ScalePrior, log_dispersion_density
from skflexsurv.families._special import log_gamma_curvature
from skflexsurv.families._tables import Axis, Table, cached_table
from skflexsurv.families._user_prior import UserPrior

_AXIS = Axis(-80.0, 80.0, width=2.5, step=0.03)
_STEP = 4e-3  # of the central difference that gives the prior's Jacobian
_SIDES = np.array([[-_STEP], [_STEP]])


@dataclass(frozen=True)
class RateMixtureErrors(ErrorDistribution):
    """The error whose survival function is ``E[exp(-frailty * exp(z))]``.

    ``theta`` has one value a draw, or just one. ``exact`` bypasses the tables.
    """

    mixing: Mixing
    theta: FloatArray
    n_draws: int
    exact: bool = False

    def log_moment(self, k: int, z: FloatArray) -> FloatArray:
        """Return ``log E[frailty**k * exp(-frailty * exp(z))]``, for k = 0, 1, 2."""
        if self.exact or not self.mixing.tabulated:
            return self.mixing.log_moment(k, z, self.theta)
        result = self._log_term(k, z)
        if k:
            result -= k * z
        return result

    @property
    def log_mean_frailty(self) -> FloatArray:
        """The log of each draw's mean frailty."""
        return self.mixing.log_mean(self.theta) + np.zeros(self.n_draws)

    def _log_term(self, k: int, z: FloatArray) -> FloatArray:
        """Return ``k * z + log_moment(k, z)``, which is negative."""
        if self.exact or not self.mixing.tabulated:
            return _exact_log_term(self.mixing, k, z, self.theta)
        table = cached_table((self.mixing._key(), k), lambda: _tabulate(self.mixing, k))
        shapes = (self.theta,) if self.mixing.has_theta else ()
        standard = z + self.mixing._log_centre(self.theta)
        return table(standard * (1 / self.mixing._spread(self.theta)), *shapes)

    def logpdf(self, z: FloatArray) -> FloatArray:
        return self._log_term(1, z)

    def logsf(self, z: FloatArray) -> FloatArray:
        return self._log_term(0, z)

    def logcdf(self, z: FloatArray) -> FloatArray:
        logsf = self.logsf(z)
        result = log1mexp(logsf)
        if logsf.max(initial=-1.0) > -UNDERFLOW:
            # This far left, density and probability are both exp(z) E[frailty].
            np.copyto(result, self.logpdf(z), where=logsf > -UNDERFLOW)
        return result

    def ppf(self, q: FloatArray) -> FloatArray:
        return self.at_cumulative_hazard(-np.log1p(-q))

    def at_cumulative_hazard(self, hazard: FloatArray) -> FloatArray:
        """Return the ``z`` at which ``-logsf(z)`` takes the given values."""
        hazard = hazard + np.zeros(self.n_draws)
        z = self.mixing._invert(hazard, self.theta)
        if z is not None:
            return z
        centre = self.mixing._log_centre(self.theta)
        spread = self.mixing._spread(self.theta)

        def log_hazard(standard: FloatArray) -> FloatArray:
            return np.log(-self.logsf(standard * spread - centre))

        target = np.log(hazard)
        return invert(log_hazard, target, target) * spread - centre

    def mean(self) -> FloatArray:
        power = 1e-5
        up, down = (self.mixing.log_power_mean(p, self.theta) for p in (power, -power))
        return np.full(self.n_draws, -np.euler_gamma) - (up - down) / (2 * power)


def _exact_log_term(
    mixing: Mixing, k: int, z: FloatArray, theta: FloatArray
) -> FloatArray:
    result = mixing.log_moment(k, z, theta)
    for _ in range(k):
        result += z
    return result


def _tabulate(mixing: Mixing, k: int) -> Table:
    def exact(standard: FloatArray, *shapes: FloatArray) -> FloatArray:
        theta = shapes[0] if shapes else np.ones(1)
        z = standard * mixing._spread(theta) - mixing._log_centre(theta)
        return _exact_log_term(mixing, k, z, theta)

    shape_axis = mixing._log_theta_axis if mixing.has_theta else None
    return Table(exact, float(k), _AXIS, shape_axis)


@np.errstate(all="ignore")
def coefficient_of_variation(
    mixing: Mixing, scale: FloatArray, theta: FloatArray
) -> FloatArray:
    """Return the survival time's coefficient of variation, at ``scale = 1 / shape``."""
    theta = np.clip(theta, 1e-100, 1e100)  # an estimate may be at a limit, 0 or inf
    total = log_gamma_curvature(1.0, scale) + mixing.dispersion(scale, theta)
    return np.sqrt(np.expm1(total))


@dataclass(frozen=True)
class RateMixtureModel(ErrorModel):
    """A rate mixture with the prior of Vallejos and Steel; ``shape=None`` estimates it.

    The engine's scale is ``1 / shape``.
    """

    mixing: Mixing
    shape: float | None
    scale_prior: ScalePrior
    cv_prior: str
    cv_prior_mean: float
    priors: Mapping[str, UserPrior] = field(default_factory=dict)

    @property
    def allows_single_precision(self) -> bool:
        return type(self.mixing) in MIXINGS.values()

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        names = ("shape",) * (self.shape is None) + self.shape_names
        return dict.fromkeys(names, (0.0, np.inf))

    @property
    def shape_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("theta",) if self.mixing.has_theta else ()

    @property
    def fixed_scale(self) -> float | None:  # type: ignore[override]
        return None if self.shape is None else 1 / self.shape

    def without_bounds(self) -> "RateMixtureModel":
        cls = _UnboundedModel if self.mixing.has_theta else RateMixtureModel
        return cls(**{**vars(self), "priors": {}})

    def errors(self, shapes: FloatArray) -> RateMixtureErrors:
        theta = shapes[0] if self.mixing.has_theta else np.ones((), shapes.dtype)
        return RateMixtureErrors(self.mixing, theta, shapes.shape[1])

    @np.errstate(all="ignore")
    def constrain(
        self, free: FloatArray, scale: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        log_prior = self._log_scale_prior(scale)
        if not self.mixing.has_theta:
            return free, log_prior

        # Past the limit the model no longer changes, and the prior keeps falling.
        within = free.clip(-FREE_LIMIT, FREE_LIMIT)
        log_prior -= np.abs(free - within)[0]
        if "theta" in self.priors:
            theta, log_density = self.priors["theta"].constrain(within)
            return theta, log_prior + log_density[0]

        # The density of the dispersion, times the slope of that in the free coordinate.
        sides = self.mixing._theta(within + _SIDES, scale)
        below, above = np.log(self.mixing.dispersion(scale, sides))
        log_dispersion = (below + above) / 2
        log_prior += log_dispersion + np.log(np.abs(above - below) / (2 * _STEP))
        log_prior += log_dispersion_density(
            np.exp(log_dispersion),
            self.mixing.max_dispersion(scale),
            log_gamma_curvature(1.0, scale),
            self.cv_prior,
            self.cv_prior_mean,
        )
        # Only overflow, or a dispersion lost to rounding, is not finite here.
        log_prior[~np.isfinite(log_prior)] = -np.inf
        return self.mixing._theta(within, scale), log_prior

    def _log_scale_prior(self, scale: FloatArray) -> FloatArray:
        if "shape" in self.priors:
            return self.priors["shape"].log_density(1 / scale)
        if self.shape is None:
            return self.scale_prior.log_density(scale)
        return np.zeros(len(scale))

    def restrict_scale(
        self, free: FloatArray, scale: FloatArray
    ) -> tuple[FloatArray, FloatArray | float]:
        if "shape" not in self.priors:
            return scale, 0.0
        log_shape, log_jacobian = self.priors["shape"].restrict(-np.log(scale))
        return np.exp(-log_shape), log_jacobian

    @np.errstate(all="ignore")
    def unconstrain(self, shapes: FloatArray, scale: FloatArray) -> FloatArray:
        if "theta" in self.priors:
            return self.priors["theta"].unconstrain(shapes)
        bound = self.mixing.min_theta(scale)
        excess = (shapes - bound) / np.where(bound > 0, bound, 1.0)
        return np.log(excess.clip(np.exp(-FREE_LIMIT), np.exp(FREE_LIMIT)))

    def report(self, shapes: FloatArray, scale: FloatArray) -> dict[str, FloatArray]:
        values = {"shape": 1 / scale} if self.shape is None else {}
        values.update(zip(self.shape_names, shapes, strict=True))
        if values:
            cv = coefficient_of_variation(self.mixing, scale, self.errors(shapes).theta)
            bounded = self.mixing.has_theta and "theta" not in self.priors
            if bounded or np.isfinite(cv).all():
                values["cv"] = cv
        return values

    def report_fixed(self) -> dict[str, float]:
        return {} if self.shape is None else {"shape": self.shape}


class _UnboundedModel(RateMixtureModel):
    """For maximising: theta is any multiple of its bound, with no prior."""

    def _unit(self, scale: FloatArray) -> FloatArray:
        bound = self.mixing.min_theta(scale)
        return np.where(bound > 0, bound, 1.0)

    def constrain(
        self, free: FloatArray, scale: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        theta = self._unit(scale) * np.exp(free.clip(-FREE_LIMIT, FREE_LIMIT))
        return theta, self._log_scale_prior(scale)

    def unconstrain(self, shapes: FloatArray, scale: FloatArray) -> FloatArray:
        return np.log(shapes / self._unit(scale))
