"""Symmetric baseline distributions of the two-piece model."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from skflexsurv._logs import log1p_in_place
from skflexsurv._typing import FloatArray
from skflexsurv.families._family import Family, check_number, look_up
from skflexsurv.families._numerics import log_integral
from skflexsurv.families._special import (
    HALF_LOG_2PI,
    log_normal_density,
    log_scaled_bessel_k,
)

_LOG_2 = float(np.log(2))
_REACH = 340.0  # integrals run over log(x); x**2 stays finite


class Baseline(Family):
    """Base class of the symmetric distributions that the two-piece model skews.

    A subclass needs only `logpdf`. The density must be symmetric, with its mode at
    zero, and the theorems on propriety assume a scale mixture of normals. Methods
    are given arrays of ``x >= 0``, which they must not change, and return new arrays.
    ``*shapes`` is empty except for Student's t with an estimated ``df``, so a subclass
    can leave it out.

    Attributes
    ----------
    any_power : bool
        Whether the posterior is known to be proper for ``scale_prior_power != 1``.
    tabulated : tuple of str
        Which of ``"logpdf"`` and ``"logsf"`` are slow enough that a fit should read
        them from a table, with a relative error below 2e-6.

    Examples
    --------
    >>> import numpy as np
    >>> from skflexsurv.families import Baseline
    >>> class HyperbolicSecant(Baseline):
    ...     def logpdf(self, x):
    ...         return np.log(2 / np.pi) - x - np.log1p(np.exp(-2 * x))
    >>> np.exp(HyperbolicSecant().logsf(np.array([0.0, 1.0]))).round(4)
    array([0.5   , 0.2244])
    """

    any_power: ClassVar[bool] = False
    tabulated: ClassVar[tuple[str, ...]] = ("logpdf", "logsf")

    @abstractmethod
    def logpdf(self, x: FloatArray, *shapes: FloatArray) -> FloatArray:
        """Return the log density at ``x >= 0``."""

    def logsf(self, x: FloatArray, *shapes: FloatArray) -> FloatArray:
        """Return the log probability above ``x >= 0``; by default, by quadrature."""

        def log_integrand(
            u: FloatArray, x: FloatArray, *shapes: FloatArray
        ) -> FloatArray:
            return u + self.logpdf(x + np.exp(u), *shapes)

        return log_integral(log_integrand, _REACH, x, *shapes)

    def absolute_moment(self, order: float, *shapes: FloatArray) -> FloatArray:
        """Return the mean of ``abs(x) ** order``; by default, by quadrature."""
        if order >= self.tail_index:
            return np.array(np.inf)
        log_half = log_integral(
            lambda u: (order + 1) * u + self.logpdf(np.exp(u)), _REACH
        )
        return 2 * np.exp(log_half)

    @property
    @np.errstate(all="ignore")
    def tail_index(self) -> float:
        """The order from which moments are infinite; ``inf`` for light tails."""
        near, far = self.logpdf(np.array([1e20, 1e21]))
        index = round(float(near - far) / np.log(10) - 1, 8)
        return float(index) if index < 1e6 else np.inf

    def _log_total_mass(self) -> FloatArray:
        return _LOG_2 + Baseline.logsf(self, np.zeros(1))

    def _sf(self, x: FloatArray) -> FloatArray | None:
        """Return the probability above ``x`` where that is quicker than its log."""
        return None

    def _isf(self, probability: FloatArray) -> FloatArray | None:
        """Return the upper quantiles where they have a closed form."""
        return None


class Normal(Baseline):
    """The standard normal baseline: log-normal times when the skew is zero."""

    any_power = True
    tabulated = ("logsf",)

    def logpdf(self, x: FloatArray, *shapes: FloatArray) -> FloatArray:
        """Return the log density at ``x >= 0``."""
        return log_normal_density(x)

    def logsf(self, x: FloatArray, *shapes: FloatArray) -> FloatArray:
        """Return the log probability above ``x >= 0``."""
        return special.log_ndtr(-x)

    def _isf(self, probability: FloatArray) -> FloatArray:
        return -special.ndtri(probability)


class Logistic(Baseline):
    """The standard logistic baseline: log-logistic times when the skew is zero."""

    any_power = True
    tabulated = ()

    def logpdf(self, x: FloatArray, *shapes: FloatArray) -> FloatArray:
        """Return the log density at ``x >= 0``."""
        result = np.asarray(x * -1.0)
        log1p_in_place(np.exp(result, out=result))
        result *= -2
        result -= x
        return result

    def logsf(self, x: FloatArray, *shapes: FloatArray) -> FloatArray:
        """Return the log probability above ``x >= 0``."""
        result = np.asarray(x * -1.0)
        result -= log1p_in_place(np.asarray(np.exp(result)))
        return result

    def _sf(self, x: FloatArray) -> FloatArray | None:
        if type(self).logsf is not Logistic.logsf:  # a subclass with another tail
            return None
        result = np.asarray(np.exp(x))
        result += 1
        return np.reciprocal(result, out=result)

    def _isf(self, probability: FloatArray) -> FloatArray:
        return np.log1p(-probability) - np.log(probability)


class Laplace(Baseline):
    """The standard Laplace baseline: quantile regression when the skew is fixed."""

    any_power = True
    tabulated = ()

    def logpdf(self, x: FloatArray, *shapes: FloatArray) -> FloatArray:
        """Return the log density at ``x >= 0``."""
        return -_LOG_2 - x

    def logsf(self, x: FloatArray, *shapes: FloatArray) -> FloatArray:
        """Return the log probability above ``x >= 0``."""
        return self.logpdf(x)

    def _isf(self, probability: FloatArray) -> FloatArray:
        return -np.log(2 * probability)


@dataclass(frozen=True)
class StudentT(Baseline):
    """Student's t baseline, for heavy tails.

    Parameters
    ----------
    df : "estimate" or float, default="estimate"
        The degrees of freedom.
    df_prior : float, default=10.0
        The ``d`` of the prior ``2 * d * df / (df + d) ** 3`` on an estimated ``df``,
        which is restricted to ``df > 1`` and renormalised. Its median is near
        ``2.4 * d``.

    Examples
    --------
    >>> from skflexsurv.families import StudentT
    >>> StudentT(df=4)
    StudentT(df=4, df_prior=10.0)
    """

    df: float | str = "estimate"
    df_prior: float = 10.0

    tabulated = ("logsf",)

    def __post_init__(self) -> None:
        if not (isinstance(self.df, str) and self.df == "estimate"):
            check_number("df, unless it is 'estimate',", self.df)
        check_number("df_prior", self.df_prior)

    def _df(self, shapes: tuple[FloatArray, ...]) -> FloatArray | float:
        if not shapes and self.df == "estimate":
            raise ValueError(
                "df is to be estimated: give it a value, as StudentT(df=4)."
            )
        return np.multiply(shapes[0], 1.0) if shapes else float(self.df)

    def logpdf(self, x: FloatArray, *shapes: FloatArray) -> FloatArray:
        """Return the log density at ``x >= 0``."""
        df = self._df(shapes)
        result = np.asarray(x * (1 / df))
        result *= x
        np.log1p(result, out=result)
        result *= -0.5 * (df + 1)
        result += _log_t_peak(df)
        return result

    def logsf(self, x: FloatArray, *shapes: FloatArray) -> FloatArray:
        """Return the log probability above ``x >= 0``."""
        x, df = np.broadcast_arrays(x, self._df(shapes))
        result = np.empty(x.shape)
        near = x < 20
        result[near] = np.log(special.stdtr(df[near], -x[near]))
        # Further out stdtr underflows, and Mills' ratio has a rapid series.
        x, df = x[~near], df[~near]
        series = 1.0
        for k in range(7, 0, -1):
            series = 1 - series * (2 * k - 1) / (x * x * (1 + 2 * k / df))
        result[~near] = self.logpdf(x, df) + np.log((x / df + 1 / x) * series)
        return result

    @np.errstate(all="ignore")
    def absolute_moment(self, order: float, *shapes: FloatArray) -> FloatArray:
        """Return the mean of ``abs(x) ** order``."""
        df, half = self._df(shapes), order / 2
        ratio = special.poch(0.5, half) / special.poch(df / 2 - half, half)
        return np.where(df > order, df**half * ratio, np.inf)

    def _log_total_mass(self) -> FloatArray:
        return _LOG_2 + self.logsf(np.zeros(1), np.array([self.tail_index]))

    @property
    def tail_index(self) -> float:
        """The smallest ``df`` allowed."""
        return 1.0 if self.df == "estimate" else float(self.df)


def _log_t_peak(df: FloatArray | float) -> FloatArray:
    """Return the log density at zero; a series takes over where log gammas cancel."""
    inverse = 1 / df
    square = inverse * inverse
    series = inverse * (square * (1 / 24 - square / 20) - 0.25) - HALF_LOG_2PI
    direct = np.log(special.poch(df / 2, 0.5) * np.sqrt(inverse / np.pi))
    return np.where(df > 80, series, direct)


@dataclass(frozen=True)
class GeneralizedHyperbolic(Baseline):
    """The symmetric generalised hyperbolic baseline, with a fixed shape.

    This is ``scipy.stats.genhyperbolic(p, a, 0)``. Its tails are exponential, and
    its centre is rounder than the Laplace's.

    Parameters
    ----------
    p : float, default=1.0
        1 is the hyperbolic distribution and -0.5 the normal-inverse Gaussian.
    a : float, default=1.0
        The tails' rate of decay. A large value approaches a normal distribution.
    """

    p: float = 1.0
    a: float = 1.0

    any_power = True

    def __post_init__(self) -> None:
        check_number("p", self.p, positive=False)
        check_number("a", self.a)
        if not np.isfinite(special.kve(abs(self.p) + 0.5, min(self.a, 1e9))):
            raise ValueError(
                f"The density overflows at p={self.p!r} and a={self.a!r}: "
                "bring p nearer to zero, or raise a."
            )

    def logpdf(self, x: FloatArray, *shapes: FloatArray) -> FloatArray:
        """Return the log density at ``x >= 0``."""
        order, radius = self.p - 0.5, np.hypot(1, x)
        return (
            log_scaled_bessel_k(order, self.a * radius)
            - self.a * x * (x / (1 + radius))
            + order * np.log(radius)
            + (np.log(self.a) / 2 - HALF_LOG_2PI - log_scaled_bessel_k(self.p, self.a))
        )


BASELINES: dict[str, type[Baseline]] = {
    "normal": Normal,
    "logistic": Logistic,
    "laplace": Laplace,
    "student_t": StudentT,
    "generalized_hyperbolic": GeneralizedHyperbolic,
}


def get_baseline(family: str | Baseline) -> Baseline:
    """Return the baseline that a name in `BASELINES` stands for, or the object."""
    return look_up(family, BASELINES, Baseline, "family")
