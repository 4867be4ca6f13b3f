"""The methods that show how curves vary over the posterior's draws."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skflexsurv._data.messages import name_rows
from skflexsurv._prediction import arguments, by_draw, evaluation
from skflexsurv._prediction.curves.base import CurvesBase
from skflexsurv._prediction.evaluation import numerical
from skflexsurv._typing import FloatArray

Limits = tuple[FloatArray, FloatArray]
_COLUMNS = ["median", "lower", "upper"]


class UncertaintyMixin(CurvesBase):
    """Credible limits, each draw's values, and simulations that share a draw."""

    def _pair(self, limits: FloatArray) -> Limits:
        return self._shaped(limits[0]), self._shaped(limits[1])

    @numerical
    def interval(self, times: ArrayLike, *, level: float = 0.95) -> Limits:
        """Return the pointwise, equal-tailed credible band of the curves.

        Parameters
        ----------
        times : float or array-like of shape (n_times,)
            From zero to infinity, in any order.
        level : float, default=0.95
            The posterior probability inside the band.

        Returns
        -------
        lower, upper : ndarray of shape (n, n_times)
            On the scale that calling the curves gives.
        """
        limits = self._from_hazard(
            by_draw.band(self._distribution, times, level, False)
        )
        return self._pair(limits if self._context.cumulative else limits[::-1])

    @numerical
    def hazard_interval(self, times: ArrayLike, *, level: float = 0.95) -> Limits:
        """Return the equal-tailed credible band ``(lower, upper)`` of the hazard."""
        return self._pair(by_draw.band(self._distribution, times, level, True))

    @numerical
    def quantile_interval(self, q: ArrayLike, *, level: float = 0.95) -> Limits:
        """Return equal-tailed credible limits ``(lower, upper)`` of the quantiles.

        They show the uncertainty about a quantile. For the range of one new time,
        use `quantile` with two levels.
        """
        at, tails = arguments.read_quantiles(q), by_draw.tails(level)
        return self._pair(
            by_draw.limits(self._distribution, "quantile", at, None, tails)
        )

    @numerical
    def restricted_mean_interval(
        self, horizon: ArrayLike, *, level: float = 0.95
    ) -> Limits:
        """Return equal-tailed limits ``(lower, upper)`` of the restricted mean."""
        end = self._row_times(horizon, "horizon")
        return self._pair(
            by_draw.restricted_mean_limits(self._distribution, end, level)
        )

    @numerical
    def draws(
        self, quantity: str, at: ArrayLike, *, cause: int | None = None
    ) -> FloatArray:
        """Return each posterior draw's own value of a quantity.

        Parameters
        ----------
        quantity : str
            "survival", "cumulative_hazard", "hazard", "restricted_mean", "quantile"
            or, with competing risks, "incidence".
        at : float or array-like of shape (n_points,)
            Times, or levels for "quantile".
        cause : int, default=None
            For "incidence", or for one cause's "hazard".

        Returns
        -------
        ndarray of shape (n, n_points, n_draws)
            The draws weigh equally. Those of one model are in the order of its
            ``posterior_``.
        """
        distribution = self._distribution
        at = by_draw.read_points(distribution, quantity, at, cause)
        shape = len(distribution), at.size, distribution.n_draws
        arguments.check_size(*shape)
        result = np.empty(shape)
        for rows, points in by_draw.tiles(*shape):
            compute = by_draw.QUANTITIES[quantity]
            result[rows, points] = compute(
                distribution[rows], at.ravel()[points], cause
            )
        return self._shaped(result.reshape(shape[0], *at.shape, shape[2]))

    @numerical
    def summary(
        self,
        quantity: str,
        at: ArrayLike,
        level: float = 0.95,
        side: str = "both",
        *,
        cause: int | None = None,
    ) -> pd.DataFrame:
        """Return the posterior median of a quantity, with credible limits.

        Parameters
        ----------
        quantity, at
            As for `draws`. B10 life is ``summary("quantile", 0.1)``.
        level : float, default=0.95
            The posterior probability between the limits.
        side : {"both", "lower", "upper"}, default="both"
            Equal tails, or one limit. The other is then the end of the quantity's
            range.
        cause : int, default=None
            As for `draws`.

        Returns
        -------
        DataFrame
            Columns ``median``, ``lower`` and ``upper``, indexed by the rows of ``X``
            and by ``at``.
        """
        at = by_draw.read_points(self._distribution, quantity, at, cause)
        values = by_draw.limits(
            self._distribution, quantity, at, cause, [0.5, *by_draw.tails(level, side)]
        )
        if side == "lower":
            ends: dict[str, Any] = {
                "survival": 1,
                "incidence": 1,
                "restricted_mean": at,
            }
            values[2] = ends.get(quantity, np.inf)
        elif side == "upper":
            values[1] = 0
        return self._frame(values, _COLUMNS, quantity, at)

    def _frame(
        self, values: FloatArray, columns: list[str], quantity: str, at: FloatArray
    ) -> pd.DataFrame:
        """Tabulate values of shape (columns, rows, points)."""
        index = pd.Index(at.ravel(), name="q" if quantity == "quantile" else "time")
        if not self._single and at.ndim:
            rows = self._index.repeat(at.size)
            levels = [rows.get_level_values(k) for k in range(rows.nlevels)]
            tiled = index[np.tile(np.arange(at.size), len(self._index))]
            index = pd.MultiIndex.from_arrays([*levels, tiled])
        elif not self._single:
            index = self._index
        return pd.DataFrame(values.reshape(len(columns), len(index)).T, index, columns)

    @numerical
    def sample(self, size: int, random_state: Any = None) -> FloatArray:
        """Draw times from the predictive distributions.

        Parameters
        ----------
        size : int
            The number of times for each curve.
        random_state : int, Generator, RandomState or None, default=None
            The source of randomness.

        Returns
        -------
        ndarray of shape (n, size)
            Each column comes from one posterior draw, so its rows share the
            uncertainty about the parameters. A cured row's time is infinite.
        """
        log_times = by_draw.sample(self._distribution, size, random_state)
        return self._shaped(evaluation.to_time(log_times))

    @numerical
    def event_count(
        self,
        horizon: ArrayLike,
        sample_weight: ArrayLike | None = None,
        random_state: Any = None,
        *,
        cause: int | None = None,
    ) -> FloatArray:
        """Simulate how many of the rows have the event by a horizon.

        After `residual_life`, this forecasts a fleet's failures or a trial's events.

        Parameters
        ----------
        horizon : float or array-like of shape (n_horizons,)
            Times, which apply to every row.
        sample_weight : array-like of shape (n,), default=None
            The number of units that each row stands for.
        random_state : int, Generator, RandomState or None, default=None
            The source of randomness.
        cause : int, default=None
            With competing risks, count the events of this cause only.

        Returns
        -------
        ndarray of int, of shape (n_draws,) or (n_horizons, n_draws)
            One future for each posterior draw, followed through all the horizons.
        """
        distribution = self._distribution
        quantity = "survival" if cause is None else "incidence"
        times = by_draw.read_points(distribution, quantity, horizon, cause)
        units = self._weights(sample_weight)
        if (wrong := ~np.isclose(units, units.round(), rtol=1e-12, atol=0)).any():
            raise ValueError(
                "sample_weight counts units here, but is not a whole number in "
                f"{name_rows(wrong)}."
            )
        return by_draw.event_count(
            distribution, times, units.round(), cause, random_state
        )


@numerical
def contrast(
    a: UncertaintyMixin,
    b: UncertaintyMixin,
    quantity: str,
    at: ArrayLike,
    kind: str = "difference",
    level: float = 0.95,
    *,
    cause: int | None = None,
) -> pd.DataFrame:
    """Compare a quantity between two curves, or two sequences row by row.

    Draws are paired if the curves come from one fit, and independent otherwise.

    Parameters
    ----------
    a, b : SurvivalCurve or SurvivalCurves
        Equally many curves, or one that is compared with each of the others.
    quantity, at
        As for `SurvivalCurves.draws`.
    kind : {"difference", "ratio"}, default="difference"
        a − b, or a / b. Equal values, even infinite or zero, give 0 and 1.
    level : float, default=0.95
        The posterior probability between the equal-tailed limits.
    cause : int, default=None
        As for `SurvivalCurves.draws`.

    Returns
    -------
    DataFrame
        Columns ``median``, ``lower``, ``upper`` and ``p_greater``, the posterior
        probability that a's value is above b's. Indexed as by ``summary``.

    Examples
    --------
    >>> from sksurv.datasets import load_veterans_lung_cancer
    >>> from skflexsurv import BayesianTwoPieceAFT, contrast
    >>> X, y = load_veterans_lung_cancer()
    >>> model = BayesianTwoPieceAFT(random_state=0).fit(X, y)
    >>> fit, frail = (
    ...     model.predict_survival_function(X.assign(Karnofsky_score=score)).average()
    ...     for score in (80, 40)
    ... )
    >>> contrast(fit, frail, "restricted_mean", 365)["p_greater"].tolist()
    [1.0]
    """
    if not (isinstance(a, CurvesBase) and isinstance(b, CurvesBase)):
        raise TypeError(
            "contrast compares curves from predict_survival_function; got "
            f"{type(a).__name__} and {type(b).__name__}."
        )
    if kind not in ("difference", "ratio"):
        raise ValueError(f"kind must be 'difference' or 'ratio'; got {kind!r}.")
    pair, levels = [a._distribution, b._distribution], [0.5, *by_draw.tails(level)]
    at, _ = (by_draw.read_points(side, quantity, at, cause) for side in pair)
    named = a if len(pair[1]) == 1 or len(pair[0]) != 1 else b
    n_rows, n_draws = len(named._distribution), max(side.n_draws for side in pair)
    if any(len(side) not in (1, n_rows) for side in pair):
        raise ValueError(
            f"a has {len(pair[0]):,} curves and b has {len(pair[1]):,}. Give equally "
            "many, or compare populations with a.average() and b.average()."
        )
    if pair[0].seed != pair[1].seed or pair[0].n_draws != pair[1].n_draws:
        pair = [side.shuffled(n_draws) for side in pair]
    arguments.check_size(4, n_rows, at.size)
    result, compute = np.empty((4, n_rows, at.size)), by_draw.QUANTITIES[quantity]
    for rows, points in by_draw.tiles(n_rows, at.size, n_draws):
        first, second = (
            compute(side if len(side) == 1 else side[rows], at.ravel()[points], cause)
            for side in pair
        )
        values = first / second if kind == "ratio" else first - second
        values[first == second] = kind == "ratio"
        result[:3, rows, points] = by_draw.percentiles(values, levels)
        result[3, rows, points] = (first > second).mean(axis=-1)
    return named._frame(result, [*_COLUMNS, "p_greater"], quantity, at)
