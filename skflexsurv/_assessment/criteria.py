"""Criteria for choosing between models, all on the time scale."""

import numpy as np

from skflexsurv._assessment.passes import block_log_likelihood, map_blocks
from skflexsurv._assessment.pointwise import Pointwise
from skflexsurv._data.design import Design
from skflexsurv._data.observations import Observations
from skflexsurv._model.draws import Draws, GroupEffects, LinearPredictor
from skflexsurv._model.problem import Fit, Problem
from skflexsurv._typing import FloatArray


def total(values: FloatArray, observations: Observations) -> float:
    """Return the weighted sum over the informative rows."""
    rows = observations.informative
    return float(np.sum(values[rows] * observations.weight[rows]))


def standard_error(values: FloatArray, observations: Observations) -> float:
    """Return the standard error of `total` over data sets of the same size."""
    mean = total(values, observations) / _count(observations)
    return float(np.sqrt(total((values - mean) ** 2, observations)))


def _count(observations: Observations) -> float:
    return float(observations.weight[observations.informative].sum())


def waic(rows: Pointwise, observations: Observations) -> float:
    """Return Watanabe's criterion, on the deviance scale."""
    return -2 * total(rows.log_predictive - rows.variance, observations)


def dic(rows: Pointwise, fit: Fit) -> float:
    """Return the deviance information criterion, plugging in posterior medians."""
    return 2 * _plug_in(fit) - 4 * total(rows.mean, fit.problem.observations)


def _plug_in(fit: Fit) -> float:
    """Return the log likelihood at the posterior medians."""
    values = map_blocks(block_log_likelihood, _central_draw(fit), fit.problem)[:, 0]
    return total(values, fit.problem.observations)


def _central_draw(fit: Fit) -> Draws:
    """Return the medians, taking the location's on centred, uncorrelated columns.

    The medians of strongly correlated parameters, such as the intercept and the
    coefficient of a calendar year, together make a point far from the posterior.
    """
    draws, problem = fit.draws, fit.problem
    columns = np.arange(len(draws.coef))
    location = _central(
        LinearPredictor(columns, draws.intercept, draws.coef), problem.design
    )
    groups = draws.groups
    return Draws(
        draws.model,
        location.intercept,
        location.coef,
        _median(draws.scale),
        _median(draws.shapes),
        {
            k: _central(v, problem.ancillary[k].design)
            for k, v in draws.ancillary.items()
        },
        groups and GroupEffects(_median(groups.sd), _median(groups.effects)),
    )


def _central(predictor: LinearPredictor, design: Design) -> LinearPredictor:
    columns = predictor.columns
    mean = design.mean[columns]
    sd = design.sd[columns, None]
    basis = design.basis[columns]
    coef = basis @ _median(np.linalg.pinv(sd * basis) @ (sd * predictor.coef))
    centre = _median(predictor.intercept + mean @ predictor.coef)
    return LinearPredictor(columns, centre - mean @ coef, coef)


def _median(values: FloatArray) -> FloatArray:
    return np.median(values, axis=-1, keepdims=True)


def is_unbounded(maximum: Draws, height: float, fit: Fit) -> bool:
    """Whether a search for the likelihood's maximum ran up a spike.

    On events that it fits exactly, the scale collapses and the log likelihood gains
    far more than the usual half a unit a parameter. A rate mixture's scale also
    vanishes at its Pareto limit, but there the gain is the usual one.
    Without events there is no maximum either.
    """
    rows = fit.problem.observations
    if np.isinf(rows.upper[rows.informative]).all():
        return True
    if maximum.scale[0] > np.median(fit.draws.scale) / 30:
        return False
    return height - _plug_in(fit) > 2 * fit.problem.n_parameters


def bic(height: float, problem: Problem) -> float:
    """Return Schwarz's criterion from the maximised log likelihood."""
    return problem.n_parameters * np.log(_count(problem.observations)) - 2 * height
