"""Tables of the parameters."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from skflexsurv._model.draws import Draws, GroupEffects
from skflexsurv._model.problem import Fit
from skflexsurv._typing import BoolArray, FloatArray, IntArray
from skflexsurv.families._errors import ErrorModel
from skflexsurv.families._mixings import LogNormalMixing
from skflexsurv.families._rate_mixture import RateMixtureModel
from skflexsurv.families._two_piece import TwoPieceModel

INTERVALS = ("hpd", "equal_tailed")


def coefficient_columns(draws: Draws, used: BoolArray) -> dict[str, IntArray]:
    """Return the coded columns of each vector of coefficients that the model has."""
    columns = {f"{name}_coef": own.columns for name, own in draws.ancillary.items()}
    return {"coef": np.flatnonzero(used), **columns}


def parameter_table(
    draws: Draws, used: BoolArray, features: Sequence[str]
) -> pd.DataFrame:
    """Return a row for each reported parameter and a column for each draw."""
    report, columns = draws.report(), coefficient_columns(draws, used)
    report["coef"] = report["coef"][used]
    labels = []
    for name in report:
        own = [features[j] for j in columns.get(name, ())]
        # A location's column goes by its own name, unless a parameter has that name.
        plain = name == "coef"
        labels += [k if plain and k not in report else f"{name}[{k}]" for k in own]
        labels += [name] * (name not in columns)
    return pd.DataFrame(
        np.vstack(list(report.values())), index=pd.Index(labels, name="parameter")
    )


@np.errstate(all="ignore")
def summarise(
    fit: Fit, features: Sequence[str], level: float, interval: str
) -> pd.DataFrame:
    """Return estimates, intervals, ratios and diagnostics of every parameter."""
    from arviz_stats.base import array_stats  # slow to import

    model, design = fit.problem.model, fit.problem.design
    table = parameter_table(fit.draws, design.used, features)
    values = table.to_numpy()
    sizes = {k: len(v) for k, v in coefficient_columns(fit.draws, design.used).items()}
    names = np.array([k for k in fit.draws.report() for _ in range(sizes.get(k, 1))])
    location = names == "coef"
    aliased = np.ptp(values, axis=1) == 0
    moments = np.array([_moment_limit(model, name) for name in names])

    median, lower, upper = median_and_interval(values, level, interval)
    signed = np.isin(names, list(sizes)) & ~aliased
    columns = {
        "median": median,
        "mean": np.where(moments > 1, values.mean(axis=1), np.nan),
        "sd": np.where(moments > 2, values.std(axis=1, ddof=1), np.nan),
        "lower": lower,
        "upper": upper,
        "p_positive": np.where(signed, (values > 0).mean(axis=1), np.nan),
    }

    log_ratios = {}
    if fit.problem.observations.log_time:
        log_ratios["time_ratio"] = [v[location] for v in (median, lower, upper)]
    # Hazards are proportional only if all rows share one shape.
    if isinstance(model, RateMixtureModel) and "scale" not in fit.draws.ancillary:
        log_hazard_ratio = -values[location] / fit.draws.scale
        log_ratios["hazard_ratio"] = list(
            median_and_interval(log_hazard_ratio, level, interval)
        )
    for name, logs in log_ratios.items():
        for suffix, log in zip(("", "_lower", "_upper"), logs, strict=True):
            columns[name + suffix] = np.full(len(table), np.nan)
            columns[name + suffix][location] = np.exp(log)

    # R-hat needs two chains, so a single short one is cut in half.
    n_chains = max(fit.n_chains, 2)
    length = len(fit.draws) // n_chains
    chains = values[~aliased, : n_chains * length].reshape(-1, n_chains, length)
    for name, diagnostic in {
        "ess_bulk": array_stats.ess(chains, method="bulk"),
        "ess_tail": array_stats.ess(chains, method="tail", prob=(0.05, 0.95)),
        "r_hat": array_stats.rhat(chains),
    }.items():
        columns[name] = np.full(len(table), np.nan)
        columns[name][~aliased] = diagnostic
    result = pd.DataFrame({**columns, "aliased": aliased}, index=table.index)
    return result.rename_axis(columns=_heading(level, interval))


def group_table(groups: GroupEffects, labels: pd.Index, level: float) -> pd.DataFrame:
    """Return estimates and equal-tailed intervals of the groups' effects."""
    effects = groups.effects
    median, lower, upper = median_and_interval(effects, level, "equal_tailed")
    moments = {"mean": effects.mean(axis=1), "sd": effects.std(axis=1, ddof=1)}
    table = pd.DataFrame(
        {"median": median, **moments, "lower": lower, "upper": upper}, labels
    )
    return table.rename_axis(columns=_heading(level, "equal_tailed"))


def _heading(level: float, interval: str) -> str:
    return f"{100 * level:g}% {'HPD' if interval == 'hpd' else 'equal-tailed'}"


def median_and_interval(values: FloatArray, level: float, interval: str) -> FloatArray:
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
    if name in model.priors:  # whose tails are the user's choice
        prior = model.priors[name].distribution
        return 1 + np.isfinite(prior.mean()) + np.isfinite(prior.var())
    if name == "df":
        return 1
    if isinstance(model, TwoPieceModel):
        unbounded = name == "skew" and model.parameterization == "inverse_scale"
        return 2 * model.skew_prior[1] if unbounded else np.inf
    if isinstance(model, RateMixtureModel):
        if name == "theta":
            return np.inf if isinstance(model.mixing, LogNormalMixing) else 1
        if name == "cv" and (model.shape is None or "theta" in model.priors):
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
