"""The methods that describe, check and compare a fitted model."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from skflexsurv._assessment import criteria, export, outliers, residuals, summary
from skflexsurv._assessment.passes import ByVariance
from skflexsurv._assessment.pointwise import Pointwise, pointwise
from skflexsurv._data.features import Features
from skflexsurv._data.propriety import Obstacle, prove_propriety
from skflexsurv._model.draws import Draws
from skflexsurv._model.inference.fit import sample_posterior
from skflexsurv._model.optimum import maximise
from skflexsurv._model.problem import Fit
from skflexsurv._prediction.arguments import read_level
from skflexsurv._prediction.posterior import Posterior
from skflexsurv._threads import serial_blas
from skflexsurv._typing import FloatArray
from skflexsurv.exceptions import ImproperPosteriorError
from skflexsurv.families._two_piece import TwoPieceModel

if TYPE_CHECKING:
    from xarray import DataTree

T = TypeVar("T")

CRITERIA = ("log_marginal_likelihood", "lpml", "elpd_loo", "waic", "dic", "bic")


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {choices}; got {value!r}.")


class AssessmentMixin:
    """Summaries, criteria and diagnostics, computed on demand from the draws."""

    _fit: Fit
    _cache: dict[str, Any]
    n_jobs: int | None
    sampler: str
    verbose: str | bool
    _checked_fit: Callable[..., Fit]
    _features: Features
    _column_names: Callable[[], list[str]]
    _posterior: Callable[[], Posterior]

    def _cached(self, key: str, compute: Callable[[Fit], T]) -> T:
        fit = self._checked_fit()
        if key not in self._cache:
            with serial_blas():
                self._cache[key] = compute(fit)
        return self._cache[key]

    def _derived_rng(self) -> np.random.Generator:
        """Return a generator that is the same whenever the fit is."""
        return np.random.default_rng(self._fit.draws.intercept[:16].copy().view("u4"))

    def _by_row(self, compute: Callable[[Fit, ByVariance, int | None], T]) -> T:
        """Return, and keep, the result of a pass over the training rows."""
        return self._cached(
            compute.__name__,
            lambda fit: compute(fit, self._posterior().by_variance, self.n_jobs),
        )

    def _pointwise(self) -> Pointwise:
        return self._by_row(pointwise)

    def _maximum(self, kind: Any) -> tuple[Draws, float]:
        return self._cached(kind, lambda fit: maximise(fit, kind))

    def summary(self, *, level: float = 0.95, interval: str = "hpd") -> pd.DataFrame:
        """Tabulate the posterior of every estimated parameter.

        Parameters
        ----------
        level : float, default=0.95
            The probability of the credible intervals.
        interval : {"hpd", "equal_tailed"}, default="hpd"
            The shortest interval, or the one that leaves out equal tails.

        Returns
        -------
        DataFrame
            A row for the intercept, each column of the location and each other
            parameter, such as ``scale_coef[age]``. The columns are ``median``,
            ``mean``, ``sd``, ``lower`` and ``upper``; ``p_positive``, the posterior
            probability that a coefficient is positive; for survival times,
            ``time_ratio``, exp(coef); for rate mixtures of one shape, ``hazard_ratio``
            given the frailty, exp(-shape * coef); each ratio's ``_lower`` and
            ``_upper`` bounds, from the interval of its logarithm; ``ess_bulk``,
            ``ess_tail`` and ``r_hat``; and ``aliased``, true for a redundant column. A
            mean or sd that does not exist is NaN. The heading names the kind of
            interval.

        Examples
        --------
        >>> from sksurv.datasets import load_whas500
        >>> from skflexsurv import BayesianTwoPieceAFT
        >>> X, y = load_whas500()
        >>> model = BayesianTwoPieceAFT(random_state=0).fit(X[["age", "bmi"]], y)
        >>> list(model.summary().index)
        ['intercept', 'age', 'bmi', 'scale', 'skew']
        """
        fit = self._checked_fit(rows=False)
        _check_choice("interval", interval, summary.INTERVALS)
        return summary.summarise(fit, self._column_names(), read_level(level), interval)

    @available_if(lambda self: self.group_feature is not None)
    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate each group's shift of the location; positive means longer life.

        Parameters
        ----------
        level : float, default=0.95
            The probability of the equal-tailed credible intervals.

        Returns
        -------
        DataFrame
            By label, with the columns ``median``, ``mean``, ``sd``, ``lower`` and
            ``upper``.
        """
        draws, features = self._checked_fit(rows=False).draws, self._features
        if draws.groups is None or features.group is None:
            raise ValueError("This model was fitted without a group_feature.")
        labels = pd.Index(features.groups, name=features.names[features.group])
        return summary.group_table(draws.groups, labels, read_level(level))

    def point_estimate(self, kind: str = "median") -> pd.Series:
        """Return one value for every estimated parameter.

        Parameters
        ----------
        kind : {"median", "map", "mle"}, default="median"
            The posterior medians, the posterior mode or the maximum-likelihood
            estimate. The mode is that of the density of the coefficients, the log
            scale and the other parameters' unconstrained coordinates. The likelihood's
            maximum ignores the priors and their bounds; one on a boundary is returned
            as its limit, such as a skew of 1 or an infinite theta.

        Returns
        -------
        Series
            Indexed as `summary` is.
        """
        draws = self._checked_fit(rows=False).draws
        _check_choice("kind", kind, ("median", "map", "mle"))
        if kind != "median":
            draws = self._maximum(kind)[0]
        if kind == "mle" and criteria.is_unbounded(*self._maximum(kind), self._fit):
            raise ValueError(
                "There is no maximum-likelihood estimate: there are no events, or the "
                "model can fit them exactly, so the likelihood grows without bound as "
                "the scale shrinks. Use kind='map' or 'median'."
            )
        used = self._fit.problem.design.used
        table = summary.parameter_table(draws, used, self._column_names())
        return pd.Series(np.median(table, axis=1), index=table.index, name=kind)

    def centered_intercept(self, at: str | float = "median") -> FloatArray:
        """Return draws of the intercept for errors centred elsewhere.

        The intercept of a two-piece model is at the errors' mode. Moving it changes
        how the model is reported, not what it predicts.

        Parameters
        ----------
        at : {"median", "mean"} or float, default="median"
            The point of the error distribution to put at zero; a number in (0, 1)
            means that quantile.

        Returns
        -------
        ndarray of shape (n_chains, n_draws_per_chain)
            Aligned with ``posterior_["intercept"]``.
        """
        return summary.centered_intercept(self._checked_fit(rows=False), at)

    def criteria(self, *, which: str | Iterable[str] | None = None) -> pd.Series:
        """Return criteria for comparing models, for the density of time itself.

        Parameters
        ----------
        which : str or list of str, optional
            The criteria to compute; by default all. Greater is better for
            ``"log_marginal_likelihood"``, ``"lpml"`` and ``"elpd_loo"``; the last
            two are the papers' name and ArviZ's for the sum of leave-one-out log
            predictive densities, estimated with Pareto smoothing. Smaller is
            better for ``"waic"``, ``"dic"`` and ``"bic"``.

        Returns
        -------
        Series
            The marginal likelihood comes with ``log_marginal_likelihood_error``,
            its Monte Carlo error, and ``elpd_loo`` with ``elpd_loo_se``, its
            standard error over data sets. ``bic`` is NaN where the likelihood has
            no maximum, as with more columns than events.

        See Also
        --------
        skflexsurv.compare : Several models in one table. It knows when marginal
            likelihoods under improper priors can be compared.
        """
        fit = self._checked_fit(rows=False)
        observations = fit.problem.observations
        which = CRITERIA if which is None else which
        names = [which] if isinstance(which, str) else list(which)
        for name in names:
            _check_choice("which", name, CRITERIA)

        self._checked_fit(rows=names != ["log_marginal_likelihood"])

        found = {}
        if "log_marginal_likelihood" in names:
            found["log_marginal_likelihood"] = fit.log_marginal_likelihood
            found["log_marginal_likelihood_error"] = fit.log_marginal_likelihood_error
        if "lpml" in names:
            found["lpml"] = criteria.total(self._pointwise().log_cpo, observations)
        if "elpd_loo" in names:
            elpd = self._pointwise().log_cpo
            found["elpd_loo"] = criteria.total(elpd, observations)
            found["elpd_loo_se"] = criteria.standard_error(elpd, observations)
        if "waic" in names:
            found["waic"] = criteria.waic(self._pointwise(), observations)
        if "dic" in names:
            found["dic"] = criteria.dic(self._pointwise(), fit)
        if "bic" in names:
            maximum, height = self._maximum("mle")
            bounded = not criteria.is_unbounded(maximum, height, fit)
            found["bic"] = criteria.bic(height, fit.problem) if bounded else np.nan
        return pd.Series(found, dtype=float)

    @available_if(lambda self: hasattr(self, "skew"))
    def skew_log_bayes_factor(self) -> float:
        """Return the log Bayes factor for skewed against symmetric errors.

        The model that was not fitted is sampled once, with the same priors: the
        symmetric one, or, after a fit with ``skew=0.0``, the one that estimates the
        skew. Any other fixed skew is compared, as it is, with symmetry.

        Returns
        -------
        float
            Positive favours skew. It is a ratio of marginal likelihoods, and equals
            the Savage–Dickey ratio.
        """
        return self._cached("skew_log_bayes_factor", self._skew_log_bayes_factor)

    def _skew_log_bayes_factor(self, fit: Fit) -> float:
        problem, names = fit.problem, self._column_names()
        model = cast(TwoPieceModel, problem.model)
        symmetric = model.skew == 0
        model = replace(model, skew=None if symmetric else 0.0)
        if symmetric and problem.location_prior is None:
            outcome = prove_propriety(
                problem.X, problem.observations, problem.design, model, names
            )
            if isinstance(outcome, Obstacle):
                raise ImproperPosteriorError(
                    "The skewed model's posterior cannot be shown proper, because "
                    f"{outcome.cause}. Give coef_prior a number."
                )
        other = sample_posterior(
            replace(problem, model=model),
            n_draws=len(fit.draws),
            sampler=self.sampler,
            rng=self._derived_rng(),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            feature_names=names,
        )
        difference = fit.log_marginal_likelihood - other.log_marginal_likelihood
        return float(-difference if symmetric else difference)

    def case_influence(self) -> pd.DataFrame:
        """Return how surprising and how influential each training row is.

        Leaving out a weighted row drops one copy of it.

        Returns
        -------
        DataFrame
            By training position. ``log_cpo`` is the row's log predictive density or
            probability given all the other rows. ``kl`` is the Kullback–Leibler
            divergence from the posterior to the posterior without the row.
            ``pareto_k`` is the tail shape of the importance ratios behind both;
            above 0.7 they may be unreliable, and it is NaN for a row that has no
            influence at all.
        """
        rows = self._pointwise()
        return pd.DataFrame(
            {"log_cpo": rows.log_cpo, "kl": rows.kl, "pareto_k": rows.pareto_k}
        )

    def residuals(
        self, kind: str = "cox_snell", *, random_state: Any = None
    ) -> FloatArray:
        """Return each training row's residual from its predictive distribution.

        Parameters
        ----------
        kind : {"cox_snell", "martingale", "deviance", "quantile"}, default="cox_snell"
            The Cox–Snell residual is the cumulative hazard from entry to exit:
            Exponential(1) under the model, and censored where the row is
            right-censored. A left- or interval-censored row gets its expected value
            in the interval. Martingale and deviance residuals are positive for an
            early event. Quantile residuals are standard normal under the model and
            positive for a long life; a censored row's is drawn within its bounds.
        random_state : int or Generator, optional
            For those draws. By default they are the same on every call.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        _check_choice("kind", kind, residuals.KINDS)
        bounds = self._by_row(residuals.hazard_bounds)
        seed = self._derived_rng() if random_state is None else random_state
        return residuals.residuals(bounds, kind, np.random.default_rng(seed))

    def to_arviz(self, *, log_likelihood: bool = True) -> "DataTree":
        """Return the fit for ArviZ. Needs the ``arviz`` extra.

        Parameters
        ----------
        log_likelihood : bool, default=True
            Whether to include the pointwise log likelihood, an array of draws × rows
            with at most 500 million values. Its ``row`` coordinate is the training
            position: a row of weight 2 appears twice, and one without information
            not at all.

        Returns
        -------
        xarray.DataTree
            With the groups ``posterior`` and ``log_likelihood``.
        """
        fit = self._checked_fit(rows=log_likelihood)
        return export.to_arviz(fit, self._column_names(), log_likelihood)


class OutlierMixin(AssessmentMixin):
    """Outlier detection through the frailties of a rate mixture."""

    def outliers(self) -> pd.DataFrame:
        """Return the evidence that each training row has an unusual frailty.

        This finds unexpectedly long survivors; `case_influence` finds early events.

        Returns
        -------
        DataFrame
            By training position. ``frailty`` is the posterior mean of the row's
            hazard multiplier, and ``reference`` the posterior geometric mean of the
            value it is tested against: the mean frailty of those alive at the row's
            entry, corrected for right censoring. A positive ``log_bayes_factor``
            favours "outlier", and one above 3 does so strongly.
        """
        return self._by_row(outliers.outliers).copy()
