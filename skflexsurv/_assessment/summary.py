"""Tables of the parameters."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from skflexsurv._model.draws import Draws
from skflexsurv._model.problem import Fit
from skflexsurv._typing import FloatArray
from skflexsurv.families._errors import ErrorModel
from skflexsurv.families._mixings import LogNormalMixing
from skflexsurv.families._rate_mixture import RateMixtureModel
from skflexsurv.families._two_piece import TwoPieceModel

INTERVALS = ("hpd", "equal_tailed")


def parameter_table(draws: Draws, features: Sequence[str]) -> pd.DataFrame:
    """Return a row for each reported parameter and a column for each draw."""
    report = draws.report()
    coefficients = [f"coef[{name}]" if name in report else name for name in features]
    labels = [
        label
        for name in report
        for label in (coefficients if name == "coef" else [name])
    ]
    return pd.DataFrame(
        np.vstack(list(report.values())), index=pd.Index(labels, name="parameter")
    )


@np.errstate(all="ignore")
def summarise(
    fit: Fit, features: Sequence[str], level: float, interval: str
) -> pd.DataFrame:
    """Return estimates, intervals, ratios and diagnostics of every parameter."""
    from arviz_stats.base import array_stats  # slow to import

    table = parameter_table(fit.draws, features)
    values, model = table.to_numpy(), fit.problem.model
    coefficients = slice(1, 1 + len(features))
    moments = np.full(len(table), np.inf)
    for row in range(coefficients.stop, len(table)):
        moments[row] = _moment_limit(model, table.index[row])

    median, lower, upper = _median_and_interval(values, level, interval)
    columns = {
        "median": median,
        "mean": np.where(moments > 1, values.mean(axis=1), np.nan),
        "sd": np.where(moments > 2, values.std(axis=1, ddof=1), np.nan),
        "lower": lower,
        "upper": upper,
    }

    log_ratios = {}
    if fit.problem.observations.log_time:
        log_ratios["time_ratio"] = [v[coefficients] for v in (median, lower, upper)]
    if isinstance(model, RateMixtureModel):
        log_hazard_ratio = -fit.draws.coef / fit.draws.scale
        log_ratios["hazard_ratio"] = list(
            _median_and_interval(log_hazard_ratio, level, interval)
        )
    for name, logs in log_ratios.items():
        for suffix, log in zip(("", "_lower", "_upper"), logs, strict=True):
            columns[name + suffix] = np.full(len(table), np.nan)
            columns[name + suffix][coefficients] = np.exp(log)

    aliased = np.full(len(table), False)
    aliased[coefficients] = fit.problem.design.aliased
    chains = values[~aliased].reshape(-1, fit.n_chains, len(fit.draws) // fit.n_chains)
    for name, diagnostic in {
        "ess_bulk": array_stats.ess(chains, method="bulk"),
        "ess_tail": array_stats.ess(chains, method="tail", prob=(0.05, 0.95)),
        "r_hat": array_stats.rhat(chains),
    }.items():
        columns[name] = np.full(len(table), np.nan)
        columns[name][~aliased] = diagnostic
    return pd.DataFrame({**columns, "aliased": aliased}, index=table.index)


def _median_and_interval(values: FloatArray, level: float, interval: str) -> FloatArray:
    if interval == "hpd":
        from arviz_stats.base import array_stats

        bounds = array_stats.hdi(values, level).T
    else:
        bounds = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=1)
    return np.vstack([np.median(values, axis=1), bounds])


def _moment_limit(model: ErrorModel, name: str) -> float:
    """Return the order below which a parameter's posterior moments exist.

    Where a parameter runs off to a limiting model the likelihood stays positive, so
    the posterior has the prior's tail.
    """
    if name == "df":
        return 1
    if isinstance(model, TwoPieceModel):
        unbounded = name == "skew" and model.parameterization == "inverse_scale"
        return 2 * model.skew_prior[1] if unbounded else np.inf
    if isinstance(model, RateMixtureModel):
        if name == "theta":
            return np.inf if isinstance(model.mixing, LogNormalMixing) else 1
        if name == "cv" and model.shape is None:
            return 0  # it grows like 2 ** (1 / shape) as the shape falls
        if name == "cv" and model.cv_prior == "pareto":
            return model.cv_prior_mean / (model.cv_prior_mean - 1)
    return np.inf


@np.errstate(all="ignore")
def centered_intercept(fit: Fit, at: str | float) -> FloatArray:
    """Return draws of the intercept moved to the errors' mean or a quantile."""
    draws = fit.draws
    level = 0.5 if isinstance(at, str) and at == "median" else at
    if isinstance(level, str) and level == "mean":
        centre = draws.errors.mean()
        if not np.isfinite(centre).all():
            raise ValueError("These errors have no mean. Use at='median'.")
    elif isinstance(level, Real) and 0 < float(level) < 1:
        centre = draws.errors.ppf(np.full(len(draws), float(level)))
    else:
        raise ValueError(
            f"at must be 'median', 'mean' or a number in (0, 1); got {at!r}."
        )
    return (draws.intercept + draws.scale * centre).reshape(fit.n_chains, -1)
