"""Several fitted models in one table."""

from collections.abc import Hashable, Mapping
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from skflexsurv._assessment.criteria import standard_error, total
from skflexsurv._assessment.pointwise import SMOOTHING_THRESHOLD
from skflexsurv._data.observations import Observations
from skflexsurv._estimators.assessed import AssessmentMixin
from skflexsurv._estimators.unwrap import final_estimator
from skflexsurv._model.problem import Problem
from skflexsurv._sampling.diagnostics import RELIABLE_K
from skflexsurv._typing import FloatArray
from skflexsurv.families._priors import PowerPrior
from skflexsurv.families._rate_mixture import RateMixtureModel
from skflexsurv.families._two_piece import TwoPieceModel

COLUMNS = [
    "elpd_loo",
    "elpd_loo_se",
    "elpd_diff",
    "elpd_diff_se",
    "log_bayes_factor",
    "log_pseudo_bayes_factor",
    "log_marginal_likelihood",
    "log_marginal_likelihood_error",
    "lpml",
    "waic",
    "dic",
    "bic",
    "n_high_pareto_k",
    "note",
]


def compare(
    models: Mapping[Any, Any], *, reference: Hashable | None = None
) -> pd.DataFrame:
    """Rank models fitted to the same target by their leave-one-out predictions.

    Parameters
    ----------
    models : dict
        Fitted estimators of this package, or pipelines or searches that end in one,
        by name.
    reference : key of ``models``, optional
        The model that differences and Bayes factors are taken against; by default
        the best.

    Returns
    -------
    DataFrame
        One row a model, best ``elpd_loo`` first, with every entry of its
        ``criteria()`` and these, where positive favours it over the reference:

        - ``elpd_diff``, with its paired standard error ``elpd_diff_se``;
        - ``log_pseudo_bayes_factor``, the difference in ``lpml``, which equals it;
        - ``log_bayes_factor``, which is NaN where it would depend on an arbitrary
          constant in the priors. ``note`` then says why.

        ``n_high_pareto_k`` counts the influential rows whose leave-one-out estimate
        is unreliable.

    Raises
    ------
    ValueError
        If the models were fitted to different targets.

    Examples
    --------
    >>> from sksurv.datasets import load_veterans_lung_cancer
    >>> from skflexsurv import BayesianTwoPieceAFT, compare
    >>> X, y = load_veterans_lung_cancer()
    >>> X = X[["Karnofsky_score"]]
    >>> models = {
    ...     family: BayesianTwoPieceAFT(family=family, random_state=0).fit(X, y)
    ...     for family in ["normal", "logistic"]
    ... }
    >>> compare(models, reference="normal").loc["normal", "elpd_diff"].item()
    0.0
    """
    estimators = _fitted_estimators(models)
    if reference is not None and reference not in estimators:
        raise ValueError(f"reference must be one of {list(models)}; got {reference!r}.")
    _check_same_target(estimators)
    rows = {name: dict(model.criteria()) for name, model in estimators.items()}
    ranking = sorted(rows, key=lambda name: -rows[name]["elpd_loo"])
    reference = ranking[0] if reference is None else reference

    base, base_row = estimators[reference], rows[reference]
    observations = base._fit.problem.observations
    for name, model in estimators.items():
        row, pointwise, problem = rows[name], model._pointwise(), model._fit.problem
        row["n_high_pareto_k"] = _count_unreliable(model)
        if not np.array_equal(problem.observations.weight, observations.weight):
            row["note"] = "No differences: the weights differ, and so the data do."
            continue
        gain = pointwise.log_cpo - base._pointwise().log_cpo
        row["elpd_diff"] = total(gain, observations)
        row["elpd_diff_se"] = standard_error(gain, observations)
        row["log_pseudo_bayes_factor"] = row["lpml"] - base_row["lpml"]
        obstacle = _bayes_factor_obstacle(problem, base._fit.problem)
        row["note"] = f"No Bayes factor: {obstacle}." if obstacle else ""
        if not obstacle:
            evidence = "log_marginal_likelihood"
            row["log_bayes_factor"] = row[evidence] - base_row[evidence]
    return pd.DataFrame(
        [rows[name] for name in ranking], index=pd.Index(ranking), columns=COLUMNS
    )


def leave_one_out(models: Mapping[Any, Any]) -> tuple[FloatArray, FloatArray, int]:
    """Return a column of log predictive densities for each model, and row weights.

    The last result is the most rows whose estimate is unreliable under one model.
    """
    estimators = _fitted_estimators(models)
    _check_same_target(estimators)
    first, *others = (m._fit.problem.observations for m in estimators.values())
    if not all(np.array_equal(first.weight, other.weight) for other in others):
        raise ValueError(
            "The models were fitted with different weights, and so to different "
            "targets."
        )
    densities = np.column_stack([m._pointwise().log_cpo for m in estimators.values()])
    doubtful = max(_count_unreliable(model) for model in estimators.values())
    return densities[first.informative], first.weight[first.informative], doubtful


def _count_unreliable(model: AssessmentMixin) -> int:
    pointwise = model._pointwise()
    influential = pointwise.largest_ratio > SMOOTHING_THRESHOLD
    return int(np.sum(influential & ~(pointwise.pareto_k <= RELIABLE_K)))


def _fitted_estimators(models: Mapping[Any, Any]) -> dict[Any, AssessmentMixin]:
    if not isinstance(models, Mapping):
        raise TypeError(
            f"models must be a dict of fitted models by name; got {type(models)}."
        )
    if not models:
        raise ValueError("models is empty.")
    estimators = {name: final_estimator(model) for name, model in models.items()}
    for name, estimator in estimators.items():
        if not isinstance(estimator, AssessmentMixin):
            raise TypeError(
                f"models[{name!r}] ends in a {type(estimator).__name__}, which is not "
                "a single model of skflexsurv. Compare it by cross-validation, with a "
                "scorer from skflexsurv.metrics."
            )
    return estimators


def _check_same_target(estimators: dict[Any, AssessmentMixin]) -> None:
    targets = {
        name: model._checked_fit().problem.observations
        for name, model in estimators.items()
    }
    log_time = any(target.log_time for target in targets.values())
    bounds = {name: _bounds(target, log_time) for name, target in targets.items()}
    first = next(iter(bounds))
    for name, own in bounds.items():
        if own.shape != bounds[first].shape:
            detail = f"{len(bounds[first])} rows against {len(own)}"
        elif len(differing := np.flatnonzero((own != bounds[first]).any(axis=1))):
            detail = f"first at row {differing[0]}"
        else:
            continue
        raise ValueError(
            f"Models {first!r} and {name!r} were fitted to different targets "
            f"({detail}). Fit them to the same y, in the same units and order."
        )


@np.errstate(divide="ignore")
def _bounds(observations: Observations, log_time: bool) -> FloatArray:
    bounds = np.array([observations.lower, observations.upper, observations.entry]).T
    if log_time > observations.log_time:
        bounds = np.log(np.maximum(bounds, 0))
    background = observations.background_hazard
    return np.c_[bounds, np.zeros(len(bounds)) if background is None else background]


def _bayes_factor_obstacle(first: Problem, second: Problem) -> str | None:
    """Return why the arbitrary constants of two priors do not cancel, if so."""
    models = first.model, second.model
    if type(first.model) is not type(second.model):
        return "two-piece models and rate mixtures have unrelated priors on the scale"
    if first.observations.log_time != second.observations.log_time:
        return "the priors are on time in one model and on log time in the other"
    flat, other = _flat_columns(first), _flat_columns(second)
    if bool(flat) != bool(other):
        return "one model has the flat prior and the other the proper prior"
    if flat != other:
        return "the priors are flat and X differs; give coef_prior a number"

    two_piece = [model for model in models if isinstance(model, TwoPieceModel)]
    powers = {
        m.scale_prior.power
        if isinstance(m.scale_prior, PowerPrior) and not m.priors.get("scale")
        else None
        for m in two_piece
    }
    if len(powers) > 1 and None in powers:
        return "only one model has an improper prior on the scale"
    if len(powers) > 1:
        return "the values of scale_prior_power differ"
    if powers - {1, None} and two_piece[0].baseline != two_piece[1].baseline:
        return "scale_prior_power is not 1 and the families differ"

    diffuse = [not m.knows_scale for m in models if isinstance(m, RateMixtureModel)]
    if sum(diffuse) == 1:
        return (
            "only one model estimates the shape under the diffuse prior; give it a "
            "shape_prior"
        )
    return None


def _flat_columns(problem: Problem) -> list[bytes]:
    """Return a fingerprint of the columns with a flat prior, whatever their order."""
    if problem.location_prior is not None:
        return []
    rows, design = problem.observations.informative, problem.design
    used = np.flatnonzero(design.whitened & ~design.aliased)
    digests = sorted(blake2b((problem.X[rows, j] + 0.0).data).digest() for j in used)
    return digests + [b"intercept"] * ("intercept" not in problem.priors)
