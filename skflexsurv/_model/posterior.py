"""The log posterior in the samplers' coordinates.

A batch of points has shape (dimension, draws). Its rows, named in `blocks`, are the
*scalars* (the free shape parameters, the log spread if the scale is estimated, and the
centre) and then the coefficients of the whitened columns. See `QuantileMoments` for
spread and centre. The centre is taken at the events' mean row, where a category without
events cannot move it.
"""

from copy import copy
from typing import Self

import numpy as np
from scipy.linalg import lstsq

from skflexsurv._data.observations import Censoring
from skflexsurv._model.draws import Draws
from skflexsurv._model.problem import Problem
from skflexsurv._model.quantiles import QuantileMoments, observed_levels
from skflexsurv._model.total_likelihood import Parameters, TotalLikelihood
from skflexsurv._progress import Progress
from skflexsurv._sampling.target import Block
from skflexsurv._typing import FloatArray

_STEP = 1e-6  # of the finite differences; the accept step absorbs their error
_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


class LogPosterior:
    """Likelihood times prior, normalised so that it integrates to the evidence."""

    def __init__(
        self, problem: Problem, n_jobs: int | None, progress: Progress
    ) -> None:
        observations, model = problem.observations, problem.model
        self.problem, self.progress = problem, progress
        self.n_shapes = len(model.shape_names)
        self.n_scalars = self.n_shapes + (model.fixed_scale is None) + 1
        self.n_coef = problem.design.basis.shape[1]
        self.dimension = self.n_scalars + self.n_coef
        self.blocks = [
            *(Block(name, 1, "curved") for name in model.shape_names),
            Block("log_spread", int(model.fixed_scale is None), "skewed"),
            Block("centre", 1, "skewed"),
            Block("coef", self.n_coef, "normal"),
        ]
        # Whether each row's factor depends on its standardised residual alone, under a
        # flat or normal prior, with no blocks but these.
        self.is_location_scale = True
        # Whether `location_information` and `thinned` are available.
        self.has_information = self.can_thin = True

        weight = observations.weight[observations.informative]
        right = observations.censoring[observations.informative] == Censoring.RIGHT
        self.n_events = float(weight[~right].sum())
        low, self.offset, high = np.quantile(observations.typical, [0.1, 0.5, 0.9])
        self.likelihood = TotalLikelihood(problem, self.offset, n_jobs, progress)

        self.event_mean = np.sum(
            [weight @ rows for rows, weight in self.likelihood.whitened_rows()], axis=0
        ) / (self.n_events or 1)

        # Unclipped, one wild response would leave the start far from any good fit.
        location, spread = self.likelihood.least_squares(10 * (high - low) or np.inf)
        if problem.location_prior is not None:  # the rough fit may be exact
            spread = max(spread, 0.03 * problem.location_prior.intercept_sd)
        self._set_unit(model.fixed_scale or spread or 1.0)
        self.least_scale = 1e-12 * self.unit  # anything less is rounding error
        shrunk = location[1:] / (1 + self.coef_precision / weight.sum())
        self.start = self.locate(
            np.zeros((self.n_shapes, 1)),
            np.array([self.unit]),
            location[:1],
            shrunk[:, None],
        )[:, 0]

    def restart(self, draw: Draws) -> None:
        """Start from one draw instead, and measure locations in its scale.

        Steps and first guesses assume that the unit is near the scale, which that
        of least squares can miss by many powers of ten.
        """
        self._set_unit(float(draw.scale[0]))
        self.start = self.points(draw)[:, 0]

    def thinned(self, chance: FloatArray, point: FloatArray, start: float) -> Self:
        """Return a copy, in the same coordinates, with `TotalLikelihood.thinned`."""
        other = copy(self)
        other.likelihood = self.likelihood.thinned(
            chance, self.parameters(point[:, None])[0], start
        )
        return other

    def _set_unit(self, unit: float) -> None:
        problem, prior = self.problem, self.problem.location_prior
        self.unit = unit
        self._moments = QuantileMoments(
            problem.model, observed_levels(problem.observations), unit
        )
        self.coef_precision = np.zeros(self.n_coef)
        self._log_constant = (self.n_coef + 1) * np.log(unit)
        if prior is None:
            self._log_constant += problem.design.log_volume
        else:
            coef_sd = prior.coef_sd * problem.design.spread
            self.coef_precision = (unit / coef_sd) ** 2
            self._log_constant -= np.log(coef_sd).sum() + np.log(prior.intercept_sd)
            self._log_constant -= (self.n_coef + 1) * _LOG_ROOT_TWO_PI

    def __call__(self, points: FloatArray) -> FloatArray:
        """Return the log density of each point; ``-inf`` where it is undefined."""
        parameters, log_prior = self.parameters(points)
        value = self.likelihood(parameters) + log_prior + self._log_coef_prior(points)
        return np.where(np.isfinite(value), value, -np.inf)

    def with_gradient(
        self, points: FloatArray, prior: bool = True
    ) -> tuple[FloatArray, FloatArray]:
        """Return the log density and its gradient, which is zero where undefined.

        With ``prior=False`` they are those of the likelihood alone.
        """
        n_scalars, n_draws = self.n_scalars, points.shape[1]
        # Variants: the point itself, then a step in each scalar, last first.
        steps = _STEP * np.eye(n_scalars, n_scalars + 1, 1)[::-1, :, None]
        scalars = (self._scalars(points)[:, None] + steps).reshape(n_scalars, -1)
        intercept, scale, shapes, log_prior = self.from_scalars(scalars)
        shape = (n_scalars + 1, n_draws)
        values, slopes = self.likelihood.with_slopes(
            Parameters(
                intercept.reshape(shape),
                self.unit * points[n_scalars:],
                scale.reshape(shape),
                shapes.reshape(self.n_shapes, *shape),
            )
        )
        if prior:
            values += log_prior.reshape(shape) + self._log_coef_prior(points)
            slopes -= _STEP * self.coef_precision[:, None] * points[n_scalars:]
        gradient = np.vstack([values[:0:-1] - values[0], slopes]) / _STEP
        gradient[n_scalars:] -= self.event_mean[:, None] * gradient[n_scalars - 1]
        undefined = ~np.isfinite(gradient).all(axis=0)
        gradient[:, undefined] = 0
        return np.where(undefined, -np.inf, values[0]), gradient

    def location_information(
        self, point: FloatArray, step: float, floor: float
    ) -> FloatArray:
        """Return minus the Hessian in the centre and coefficients, over ``step``."""
        parameters, _ = self.parameters(point[:, None])
        matrix = self.unit**2 * self.likelihood.information(parameters, step, floor)
        if (prior := self.problem.location_prior) is not None:
            matrix += np.diag(
                [(self.unit / prior.intercept_sd) ** 2, *self.coef_precision]
            )
        shear = np.eye(self.n_coef + 1)
        shear[0, 1:] = -self.event_mean
        return shear.T @ matrix @ shear

    def parameters(self, points: FloatArray) -> tuple[Parameters, FloatArray]:
        """Return the model's parameters, and the log prior of the scalars."""
        intercept, scale, shapes, log_prior = self.from_scalars(self._scalars(points))
        coef = self.unit * points[self.n_scalars :]
        return Parameters(intercept, coef, scale, shapes), log_prior

    def from_scalars(self, points: FloatArray) -> tuple[FloatArray, ...]:
        """Return intercept, scale, shapes and their log prior, at zero coefficients."""
        model, prior = self.problem.model, self.problem.location_prior
        free = points[: self.n_shapes]
        mean, log_sd = self._moments(free)
        if model.fixed_scale is None:
            scale = self.unit * np.exp(points[self.n_shapes] - log_sd)
        else:
            scale = np.full(points.shape[1], model.fixed_scale)
        intercept = self.unit * points[self.n_scalars - 1] - scale * mean
        shapes, log_prior = model.constrain(free, scale)
        if prior is not None:
            away = intercept + (self.offset - prior.intercept_mean)
            log_prior = log_prior - 0.5 * (away / prior.intercept_sd) ** 2
        return intercept, scale, shapes, log_prior + self._log_constant

    def draws(self, points: FloatArray) -> Draws:
        """Express points in the user's columns and units."""
        (intercept, whitened, scale, shapes), _ = self.parameters(points)
        design = self.problem.design
        coef = design.basis @ whitened
        intercept = intercept + self.offset - design.mean @ coef
        return Draws(self.problem.model, intercept, coef, scale, shapes)

    def points(self, draws: Draws) -> FloatArray:
        """Invert `draws`, dropping any part of ``coef`` that the data cannot see."""
        design = self.problem.design
        sd = design.sd[:, None]
        whitened = lstsq(sd * design.basis, sd * draws.coef)[0]
        intercept = draws.intercept + design.mean @ draws.coef - self.offset
        free = draws.model.unconstrain(draws.shapes, draws.scale)
        return self.locate(free, draws.scale, intercept, whitened)

    def locate(
        self,
        free: FloatArray,
        scale: FloatArray,
        intercept: FloatArray,
        coef: FloatArray,
    ) -> FloatArray:
        """Return the points that have these `Parameters` and free shapes."""
        mean, log_sd = self._moments(free)
        estimated = self.problem.model.fixed_scale is None
        spread = [np.log(scale / self.unit) + log_sd] if estimated else []
        centre = (intercept + scale * mean + self.event_mean @ coef) / self.unit
        return np.vstack([free, *spread, centre, coef / self.unit])

    def _scalars(self, points: FloatArray) -> FloatArray:
        """Return the scalars with the centre moved to the columns' means."""
        scalars = points[: self.n_scalars].copy()
        scalars[-1] -= self.event_mean @ points[self.n_scalars :]
        return scalars

    def _log_coef_prior(self, points: FloatArray) -> FloatArray:
        return -0.5 * self.coef_precision @ points[self.n_scalars :] ** 2
