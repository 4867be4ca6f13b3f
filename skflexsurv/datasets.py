"""Simulated right-censored data from the package's models."""

from collections.abc import Callable
from inspect import cleandoc
from numbers import Integral
from string import Template
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.utils import check_scalar

from skflexsurv._data.targets import make_target
from skflexsurv._typing import FloatArray
from skflexsurv.distributions import rmw, two_piece
from skflexsurv.families import Baseline, Mixing, get_mixing
from skflexsurv.families._family import check_number

__all__ = ["make_rmw_survival", "make_two_piece_survival"]

_PILOT_SIZE = 10_000
_MAX_LOG_TIME = 700.0  # follow-up ends here at the latest, so that times are finite
_SHARED_ENTRIES = """\
scale_coef : array-like of shape (n_features,), optional
    A row's errors are multiplied by ``exp(X @ scale_coef)``.
cure : float, default=0.0
    The share that never has the event, at ``X = 0``; in [0, 1).
cure_coef : array-like of shape (n_features,), optional
    The columns' effects on the log odds of cure.
background_hazard : float, default=0.0
    A constant hazard of the event from other causes, which ``y`` then records.
n_groups : int, default=0
    The number of groups, of equal sizes.
group_sd : float, default=0.5
    The sd of the groups' normal effects on log time.
censoring : float, default=0.3
    Roughly the share of right-censored rows, among those not cured; in [0, 1).
    Censoring times are log-normal, and independent of everything else. With a cure
    fraction and 0 here, the cured are censored after the last event.
random_state : int, Generator, RandomState or None, default=None
    The source of randomness.

Returns
-------
X : ndarray of shape (n_samples, n_features)
    Independent standard normal covariates. With groups, one more column holds their
    labels, for ``group_feature=-1``.
y : structured ndarray of shape (n_samples,)
    The fields ``event`` and ``time``, as scikit-survival takes them."""

Function = TypeVar("Function", bound=Callable[..., Any])


def _documented(function: Function) -> Function:
    text = Template(cleandoc(function.__doc__ or ""))
    function.__doc__ = text.substitute(rest=_SHARED_ENTRIES)
    return function


@_documented
def make_two_piece_survival(
    n_samples: int = 200,
    n_features: int | None = None,
    *,
    family: str | Baseline = "logistic",
    skew: float = 0.0,
    scale: float = 1.0,
    coef: ArrayLike | None = None,
    intercept: float = 0.0,
    scale_coef: ArrayLike | None = None,
    cure: float = 0.0,
    cure_coef: ArrayLike | None = None,
    background_hazard: float = 0.0,
    n_groups: int = 0,
    group_sd: float = 0.5,
    censoring: float = 0.3,
    random_state: Any = None,
) -> tuple[FloatArray, np.ndarray]:
    """Simulate ``log(time) = intercept + X @ coef + scale * error``, two-piece errors.

    Parameters
    ----------
    n_samples : int, default=200
        The number of rows.
    n_features : int, optional
        The number of columns: by default the length of ``coef``, or else 3.
    family : str or Baseline, default="logistic"
        The symmetric baseline. Give Student's t as ``StudentT(df=...)``.
    skew : float, default=0.0
        In (-1, 1); positive gives a longer left tail.
    scale : float, default=1.0
        The errors' scale.
    coef : array-like of shape (n_features,), optional
        By default ``(1, -1, 1, ...) / sqrt(n_features)``.
    intercept : float, default=0.0
        The mode of log time at ``X = 0``.
    $rest

    Examples
    --------
    >>> from skflexsurv.datasets import make_two_piece_survival
    >>> X, y = make_two_piece_survival(500, skew=0.5, random_state=0)
    >>> X.shape, y.dtype.names
    ((500, 3), ('event', 'time'))
    """
    errors = two_piece(skew, scale=scale, family=family)
    return _simulate(
        errors.rvs,
        n_samples,
        _coefficients(coef, n_features),
        intercept=intercept,
        scale_coef=scale_coef,
        cure=cure,
        cure_coef=cure_coef,
        background_hazard=background_hazard,
        n_groups=n_groups,
        group_sd=group_sd,
        censoring=censoring,
        random_state=random_state,
    )


@_documented
def make_rmw_survival(
    n_samples: int = 200,
    n_features: int | None = None,
    *,
    mixing: str | Mixing = "gamma",
    shape: float = 1.5,
    theta: float | None = None,
    coef: ArrayLike | None = None,
    intercept: float = 0.0,
    scale_coef: ArrayLike | None = None,
    cure: float = 0.0,
    cure_coef: ArrayLike | None = None,
    background_hazard: float = 0.0,
    n_groups: int = 0,
    group_sd: float = 0.5,
    censoring: float = 0.3,
    random_state: Any = None,
) -> tuple[FloatArray, np.ndarray]:
    """Simulate Weibull times whose hazard each row's own frailty multiplies.

    Parameters
    ----------
    n_samples : int, default=200
        The number of rows.
    n_features : int, optional
        The number of columns: by default the length of ``coef``, or else 3.
    mixing : str or Mixing, default="gamma"
        The distribution of the frailty.
    shape : float, default=1.5
        The Weibull shape.
    theta : float, optional
        The mixing distribution's parameter, if it has one. By default it is 1 above
        the least that `~skflexsurv.RMWAFTRegressor` allows.
    coef : array-like of shape (n_features,), optional
        By default ``(1, -1, 1, ...) / sqrt(n_features)``.
    intercept : float, default=0.0
        The log of the Weibull's time scale at ``X = 0``.
    $rest

    Examples
    --------
    >>> from skflexsurv.datasets import make_rmw_survival
    >>> X, y = make_rmw_survival(100, coef=[1.0, 0.0], censoring=0, random_state=0)
    >>> X.shape, bool(y["event"].all())
    ((100, 2), True)
    """
    check_number("shape", shape)
    mixing = get_mixing(mixing)
    if theta is None and mixing.has_theta:
        theta = float(mixing.min_theta(np.array(1 / shape))) + 1
    times = rmw(shape, theta, mixing=mixing)

    @np.errstate(divide="ignore")
    def log_times(**options: Any) -> FloatArray:
        return np.log(times.rvs(**options))

    return _simulate(
        log_times,
        n_samples,
        _coefficients(coef, n_features),
        intercept=intercept,
        scale_coef=scale_coef,
        cure=cure,
        cure_coef=cure_coef,
        background_hazard=background_hazard,
        n_groups=n_groups,
        group_sd=group_sd,
        censoring=censoring,
        random_state=random_state,
    )


def _coefficients(
    coef: ArrayLike | None, n_features: int | None, name: str = "coef"
) -> FloatArray:
    if coef is None:
        n_features = 3 if n_features is None else n_features
        check_scalar(n_features, "n_features", Integral, min_val=1)
        return (-1.0) ** np.arange(n_features) / np.sqrt(n_features)
    values = np.atleast_1d(np.asarray(coef, dtype=float))
    expected = (len(values) if n_features is None else n_features,)
    if values.shape != expected or not np.isfinite(values).all():
        raise ValueError(
            f"{name} must hold {expected[0]} finite numbers; got {coef!r}."
        )
    return values


def _simulate(
    draw_errors: Callable[..., FloatArray],
    n_samples: int,
    coef: FloatArray,
    *,
    intercept: float,
    scale_coef: ArrayLike | None,
    cure: float,
    cure_coef: ArrayLike | None,
    background_hazard: float,
    n_groups: int,
    group_sd: float,
    censoring: float,
    random_state: Any,
) -> tuple[FloatArray, np.ndarray]:
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(n_groups, "n_groups", Integral, min_val=0, max_val=n_samples)
    check_number("intercept", intercept, positive=False)
    for name, value, limit in (
        ("censoring", censoring, 1),
        ("cure", cure, 1),
        ("background_hazard", background_hazard, np.inf),
        ("group_sd", group_sd, np.inf),
    ):
        if not 0 <= value < limit:
            raise ValueError(f"{name} must lie in [0, {limit}); got {value!r}.")
    if cure_coef is not None and not cure:
        raise ValueError("cure_coef needs a cure fraction: set cure above 0.")
    on_scale, on_cure = (
        0 * coef if values is None else _coefficients(values, len(coef), name)
        for name, values in (("scale_coef", scale_coef), ("cure_coef", cure_coef))
    )
    rng = np.random.default_rng(random_state)
    X = rng.standard_normal((n_samples, len(coef)))
    errors = draw_errors(size=n_samples, random_state=rng)
    log_time = intercept + X @ coef + np.exp(X @ on_scale) * errors

    log_end = np.full(n_samples, np.inf)
    if censoring:
        # A separate sample places the censoring, which keeps it independent.
        sd = np.hypot(np.linalg.norm(coef), group_sd * bool(n_groups))
        pilot = rng.normal(intercept, sd, _PILOT_SIZE)
        pilot += draw_errors(size=_PILOT_SIZE, random_state=rng)
        pilot = pilot.clip(-_MAX_LOG_TIME, _MAX_LOG_TIME)
        spread = np.ptp(np.quantile(pilot, [0.25, 0.75])) / 2
        center = np.quantile(rng.normal(pilot, spread), 1 - censoring)
        log_end = rng.normal(center, spread, n_samples)
    if n_groups:
        labels = np.arange(n_samples) * n_groups // n_samples
        log_time += rng.normal(0, group_sd, n_groups)[labels]
    if cure:
        log_end = np.where(censoring, log_end, log_time.max() + 1)
        log_time[rng.logistic(logit(cure) + X @ on_cure) > 0] = np.inf
    if n_groups:
        X = np.column_stack([X, labels])
    known: dict[str, Any] = {}
    if background_hazard:
        known["background_hazard"] = np.full(n_samples, background_hazard)
        other_cause = rng.exponential(1 / background_hazard, n_samples)
        log_time = np.minimum(log_time, np.log(other_cause))
    log_end = np.minimum(log_end, _MAX_LOG_TIME)
    time = np.exp(np.minimum(log_time, log_end))
    return X, make_target(time=time, event=log_time <= log_end, **known)
