"""The two-piece and rate-mixture distributions, with SciPy's interface.

They run on the same code as the estimators, without its interpolation tables.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats
from scipy.integrate import tanhsinh

from skflexsurv._typing import BoolArray, FloatArray
from skflexsurv.families import Baseline, Mixing, StudentT, get_baseline, get_mixing
from skflexsurv.families._rate_mixture import (
    RateMixtureErrors,
    coefficient_of_variation,
)
from skflexsurv.families._two_piece import TwoPieceErrors

__all__ = ["rmw", "two_piece"]


def two_piece(
    skew: ArrayLike = 0.0,
    *,
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    family: str | Baseline = "logistic",
) -> Any:
    """Return a two-piece distribution on the real line.

    This is the distribution of log time under `~skflexsurv.BayesianTwoPieceAFT`, and
    of the response under `~skflexsurv.BayesianTwoPieceRegressor`.

    Parameters
    ----------
    skew : array-like, default=0.0
        In (-1, 1). The baseline is stretched by ``1 + skew`` on the left of the mode
        and by ``1 - skew`` on the right.
    loc : array-like, default=0.0
        The mode.
    scale : array-like, default=1.0
        The scale.
    family : str or Baseline, default="logistic"
        The symmetric baseline. Give Student's t as ``StudentT(df=...)``.

    Returns
    -------
    frozen scipy.stats.rv_continuous
        With ``pdf``, ``cdf``, ``sf``, their logarithms, ``ppf``, ``isf``, ``rvs``,
        ``mean``, ``var``, ``moment`` and the rest.

    Examples
    --------
    >>> from skflexsurv.distributions import two_piece
    >>> errors = two_piece(0.5, family="laplace")
    >>> print(f"{errors.cdf(0.0):.2f} {errors.mean():.2f}")
    0.75 -1.00
    """
    baseline = get_baseline(family)
    if isinstance(baseline, StudentT) and baseline.df == "estimate":
        raise ValueError("Student's t needs its df here: pass family=StudentT(df=4).")
    return _TwoPiece(baseline, name="two_piece", shapes="skew")(
        _within("skew", skew, -1, 1),
        loc=_within("loc", loc, -np.inf, np.inf),
        scale=_within("scale", scale, 0, np.inf),
    )


def rmw(
    shape: ArrayLike = 1.0,
    theta: ArrayLike | None = None,
    *,
    scale: ArrayLike = 1.0,
    mixing: str | Mixing = "gamma",
) -> Any:
    """Return a rate mixture of Weibull distributions, on positive times.

    This is the distribution of time under `~skflexsurv.RMWAFTRegressor`. Its survival
    function is the mean of ``exp(-frailty * (t / scale) ** shape)``.

    Parameters
    ----------
    shape : array-like, default=1.0
        The Weibull shape.
    theta : array-like, optional
        The mixing distribution's parameter; required unless it has none.
    scale : array-like, default=1.0
        The time scale: ``exp(intercept + x @ coef)`` in a regression.
    mixing : str or Mixing, default="gamma"
        The distribution of the frailty.

    Returns
    -------
    frozen scipy.stats.rv_continuous
        With SciPy's usual methods, and ``cv()`` for the coefficient of variation.

    Examples
    --------
    >>> from skflexsurv.distributions import rmw
    >>> lomax = rmw(shape=1.0, theta=4.0)
    >>> print(f"{lomax.sf(4.0):.4f} {lomax.cv() ** 2:.2f}")
    0.0625 2.00
    """
    mixing = get_mixing(mixing)
    if mixing.has_theta == (theta is None):
        need = "needs theta" if mixing.has_theta else "has no theta"
        raise ValueError(f"mixing={mixing!r} {need}; got theta={theta!r}.")
    shape = _within("shape", shape, 0, np.inf)
    theta = _within("theta", 1.0 if theta is None else theta, 0, np.inf)
    frozen = _RateMixture(mixing, a=0.0, name="rmw", shapes="shape, theta")(
        shape, theta, scale=_within("scale", scale, 0, np.inf)
    )
    frozen.cv = partial(coefficient_of_variation, mixing, 1 / shape, theta)
    return frozen


def _within(name: str, value: ArrayLike, low: float, high: float) -> FloatArray:
    array = np.asarray(value, dtype=float)
    outside = array[~((array > low) & (array < high))]
    if outside.size:
        raise ValueError(f"{name} must lie in ({low}, {high}); got {outside[0]}.")
    return array


class _Distribution(stats.rv_continuous):
    """SciPy's generic distribution over one of the package's families."""

    def __init__(self, family: Any, **options: Any) -> None:
        self.family = family
        super().__init__(**options)

    def _updated_ctor_param(self) -> dict[str, Any]:
        # Freezing builds a new instance from these.
        return {**super()._updated_ctor_param(), "family": self.family}

    def _entropy(self, *args: float) -> float:
        def surprise(q: FloatArray) -> FloatArray:
            shapes = [np.full(q.size, value) for value in args]
            x = self._ppf(q.ravel(), *shapes)
            return -self._logpdf(x, *shapes).reshape(q.shape)

        # Over the levels, the range is finite whatever the tails; a mode may be a kink.
        kink = self.cdf(0, *args) or 0.5
        return tanhsinh(surprise, [0, kink], [kink, 1]).integral.sum()

    def _pdf(self, x: FloatArray, *args: FloatArray) -> FloatArray:
        return np.exp(self._logpdf(x, *args))

    def _cdf(self, x: FloatArray, *args: FloatArray) -> FloatArray:
        return np.exp(self._logcdf(x, *args))

    def _sf(self, x: FloatArray, *args: FloatArray) -> FloatArray:
        return np.exp(self._logsf(x, *args))


def _flatten(size: tuple[int, ...], value: FloatArray) -> FloatArray:
    return np.broadcast_to(value, size).ravel()


class _TwoPiece(_Distribution):
    def _argcheck(self, skew: FloatArray) -> BoolArray:
        return np.abs(skew) < 1

    def _fitstart(self, data: Any, args: Any = None) -> tuple[float, ...]:
        return super()._fitstart(data, (0.0,))  # SciPy's start, 1, is out of range

    def _errors(self, skew: FloatArray) -> TwoPieceErrors:
        return TwoPieceErrors(self.family, skew, (), np.size(skew), exact=True)

    @np.errstate(all="ignore")
    def _logpdf(self, x: FloatArray, skew: FloatArray) -> FloatArray:
        return np.where(
            np.isinf(x), -np.inf, self._errors(skew).logpdf(np.atleast_1d(x))
        )

    @np.errstate(all="ignore")
    def _logcdf(self, x: FloatArray, skew: FloatArray) -> FloatArray:
        return self._errors(skew).logcdf(np.atleast_1d(x))

    def _logsf(self, x: FloatArray, skew: FloatArray) -> FloatArray:
        return self._logcdf(-x, -skew)

    @np.errstate(all="ignore")
    def _ppf(self, q: FloatArray, skew: FloatArray) -> FloatArray:
        return self._errors(skew).ppf(q)

    def _isf(self, q: FloatArray, skew: FloatArray) -> FloatArray:
        return -self._ppf(q, -skew)

    @np.errstate(all="ignore")
    def _rvs(self, skew: FloatArray, size: Any = (), random_state: Any = None) -> Any:
        errors = replace(self._errors(_flatten(size, skew)), exact=False)
        return errors.ppf(random_state.uniform(size=errors.n_draws)).reshape(size)

    def _munp(self, n: int, skew: FloatArray) -> FloatArray:
        moment = self.family.absolute_moment(n)
        if n % 2 and np.isinf(moment):
            return np.full(np.shape(skew), np.nan)
        return moment * ((1 - skew) ** (n + 1) + (-1) ** n * (1 + skew) ** (n + 1)) / 2


class _RateMixture(_Distribution):
    def _errors(self, theta: FloatArray) -> RateMixtureErrors:
        return RateMixtureErrors(self.family, theta, np.size(theta), exact=True)

    @np.errstate(all="ignore")
    def _logpdf(
        self, x: FloatArray, shape: FloatArray, theta: FloatArray
    ) -> FloatArray:
        z = np.atleast_1d(np.maximum(shape * np.log(x), -700.0))  # finite at time 0
        power = np.log(shape) + special.xlogy(shape - 1, x)
        value = power + self._errors(theta).log_moment(1, z)
        return np.where(np.isinf(x), -np.inf, value)

    @np.errstate(all="ignore")
    def _logcdf(
        self, x: FloatArray, shape: FloatArray, theta: FloatArray
    ) -> FloatArray:
        return self._errors(theta).logcdf(np.atleast_1d(shape * np.log(x)))

    @np.errstate(all="ignore")
    def _logsf(self, x: FloatArray, shape: FloatArray, theta: FloatArray) -> FloatArray:
        return self._errors(theta).logsf(np.atleast_1d(shape * np.log(x)))

    @np.errstate(all="ignore")
    def _ppf(self, q: FloatArray, shape: FloatArray, theta: FloatArray) -> FloatArray:
        return np.exp(self._errors(theta).ppf(q) / shape)

    @np.errstate(all="ignore")
    def _isf(self, q: FloatArray, shape: FloatArray, theta: FloatArray) -> FloatArray:
        return np.exp(self._errors(theta).at_cumulative_hazard(-np.log(q)) / shape)

    @np.errstate(all="ignore")
    def _rvs(
        self,
        shape: FloatArray,
        theta: FloatArray,
        size: Any = (),
        random_state: Any = None,
    ) -> Any:
        errors = replace(self._errors(_flatten(size, theta)), exact=False)
        z = errors.at_cumulative_hazard(random_state.exponential(size=errors.n_draws))
        return np.exp(z.reshape(size) / shape)

    @np.errstate(all="ignore")
    def _munp(self, n: int, shape: FloatArray, theta: FloatArray) -> FloatArray:
        power = n / shape
        log_frailty = self.family.log_power_mean(-power, theta)
        return np.exp(special.gammaln(1 + power) + log_frailty)
