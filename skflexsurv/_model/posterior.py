"""The log posterior in the samplers' coordinates.

A batch of points has shape (dimension, draws). Its rows are the free form
parameters, the log spread (if the scale is estimated) and the centre, together
called the *lead*, and then the coefficients of the whitened columns. See `Anchor`
for spread and centre. The centre is taken at the events' mean row, where a category
without events cannot move it.
"""

from collections.abc import Iterator
from copy import copy
from typing import Self

import numpy as np
from scipy.linalg import lstsq

from skflexsurv._data.observations import Censoring
from skflexsurv._model.anchor import Anchor, observed_levels
from skflexsurv._model.draws import Draws
from skflexsurv._model.problem import Problem
from skflexsurv._model.total_likelihood import Parameters, TotalLikelihood
from skflexsurv._progress import Progress
from skflexsurv._typing import FloatArray

_STEP = 1e-6  # of the finite differences; the accept step absorbs their error
_MANY_DIMENSIONS = 40
_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


class LogPosterior:
    """Likelihood times prior, normalised so that it integrates to the evidence."""

    def __init__(
        self, problem: Problem, n_jobs: int | None, progress: Progress
    ) -> None:
        observations, model = problem.observations, problem.model
        self.problem, self.progress = problem, progress
        self.n_shapes = len(model.shape_names)
        self.has_skew = "skew" in model.shape_names  # if so, it is the first
        self.n_lead = self.n_shapes + (model.fixed_scale is None) + 1
        self.n_coef = problem.design.basis.shape[1]
        self.dimension = self.n_lead + self.n_coef
        self.is_wide = self.dimension > _MANY_DIMENSIONS

        weight = observations.weight[observations.informative]
        right = observations.censoring[observations.informative] == Censoring.RIGHT
        self.n_events = float(weight[~right].sum())
        low, self._offset, high = np.quantile(observations.typical, [0.1, 0.5, 0.9])
        self.likelihood = TotalLikelihood(problem, self._offset, n_jobs, progress)

        self._event_mean = np.sum(
            [weight @ rows for rows, weight in self.likelihood.whitened_rows()], axis=0
        ) / (self.n_events or 1)

        # Unclipped, one wild response would leave the start far from any good fit.
        location, spread = self.likelihood.least_squares(10 * (high - low) or np.inf)
        if problem.location_prior is not None:  # the rough fit may be exact
            spread = max(spread, 0.03 * problem.location_prior.intercept_sd)
        self._set_unit(model.fixed_scale or spread or 1.0)
        self.least_scale = 1e-12 * self.unit  # anything less is rounding error
        shrunk = location[1:] / (1 + self.coef_precision / weight.sum())
        self.start = self._locate(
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
        self._anchor = Anchor(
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
        n_lead, n_draws = self.n_lead, points.shape[1]
        # Variants: the point itself, then a step in each lead coordinate, last first.
        steps = _STEP * np.eye(n_lead, n_lead + 1, 1)[::-1, :, None]
        lead = (self._lead(points)[:, None] + steps).reshape(n_lead, -1)
        intercept, scale, shapes, log_prior = self.from_lead(lead)
        shape = (n_lead + 1, n_draws)
        values, slopes = self.likelihood.with_slopes(
            Parameters(
                intercept.reshape(shape),
                self.unit * points[n_lead:],
                scale.reshape(shape),
                shapes.reshape(self.n_shapes, *shape),
            )
        )
        if prior:
            values += log_prior.reshape(shape) + self._log_coef_prior(points)
            slopes -= _STEP * self.coef_precision[:, None] * points[n_lead:]
        gradient = np.vstack([values[:0:-1] - values[0], slopes]) / _STEP
        gradient[n_lead:] -= self._event_mean[:, None] * gradient[n_lead - 1]
        undefined = ~np.isfinite(gradient).all(axis=0)
        gradient[:, undefined] = 0
        return np.where(undefined, -np.inf, values[0]), gradient

    def smoothing(self, point: FloatArray) -> float:
        """Return a step, in scales, that spans many kinks but not a short side."""
        shapes = self.parameters(point[:, None])[0].shapes
        crowding = (self.n_coef + 1) / max(self.n_events, 1)
        width = self.problem.model.location_width(shapes)[0]
        return float(min(crowding ** (1 / 3), 0.5) * min(width**2 + 2 * crowding, 1))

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
        shear[0, 1:] = -self._event_mean
        return shear.T @ matrix @ shear

    def parameters(self, points: FloatArray) -> tuple[Parameters, FloatArray]:
        """Return the model's parameters, and the log prior of the lead."""
        intercept, scale, shapes, log_prior = self.from_lead(self._lead(points))
        coef = self.unit * points[self.n_lead :]
        return Parameters(intercept, coef, scale, shapes), log_prior

    def centred_rows(self) -> Iterator[FloatArray]:
        """Yield blocks of whitened X, measured from where the centre is taken."""
        return (rows - self._event_mean for rows, _ in self.likelihood.whitened_rows())

    def from_lead(self, points: FloatArray) -> tuple[FloatArray, ...]:
        """Return intercept, scale, form and their log prior, for zero coefficients."""
        model, prior = self.problem.model, self.problem.location_prior
        free = points[: self.n_shapes]
        mean, log_sd = self._anchor(free)
        if model.fixed_scale is None:
            scale = self.unit * np.exp(points[self.n_shapes] - log_sd)
        else:
            scale = np.full(points.shape[1], model.fixed_scale)
        intercept = self.unit * points[self.n_lead - 1] - scale * mean
        shapes, log_prior = model.constrain(free, scale)
        if prior is not None:
            away = intercept + (self._offset - prior.intercept_mean)
            log_prior = log_prior - 0.5 * (away / prior.intercept_sd) ** 2
        return intercept, scale, shapes, log_prior + self._log_constant

    def draws(self, points: FloatArray) -> Draws:
        """Express points in the user's columns and units."""
        (intercept, whitened, scale, shapes), _ = self.parameters(points)
        design = self.problem.design
        coef = design.basis @ whitened
        intercept = intercept + self._offset - design.mean @ coef
        return Draws(self.problem.model, intercept, coef, scale, shapes)

    def points(self, draws: Draws) -> FloatArray:
        """Invert `draws`, dropping any part of ``coef`` that the data cannot see."""
        design = self.problem.design
        sd = design.sd[:, None]
        whitened = lstsq(sd * design.basis, sd * draws.coef)[0]
        intercept = draws.intercept + design.mean @ draws.coef - self._offset
        free = draws.model.unconstrain(draws.shapes, draws.scale)
        return self._locate(free, draws.scale, intercept, whitened)

    def to_linear(self, points: FloatArray) -> FloatArray:
        """Return the points' `Parameters.linear`."""
        return self.parameters(points)[0].linear

    def from_linear(
        self, held: FloatArray, linear: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Invert `to_linear`, given the first coordinates; also its log Jacobian.

        If those settle the scale, ``linear`` comes without its first row.
        """
        if len(held) == self.n_lead - 1:
            scale, log_jacobian = self.scale_at(held), np.zeros(linear.shape[1])
        else:
            scale, log_jacobian, linear = 1 / linear[0], np.log(linear[0]), linear[1:]
        free, location = held[: self.n_shapes], -scale * linear
        points = self._locate(free, scale, location[0], location[1:])
        return points, log_jacobian + len(linear) * np.log(self.unit / scale)

    def scale_at(self, held: FloatArray) -> FloatArray:
        """Return the scale, from the lead without its centre."""
        return self.from_lead(np.vstack([held, np.zeros(held.shape[1])]))[1]

    @property
    def linear_prior(self) -> tuple[FloatArray, FloatArray]:
        """The prior's mean and 1 / sd of ``scale * linear``; zeros if it is flat."""
        mean, weight = np.zeros((2, self.n_coef + 2))
        if (prior := self.problem.location_prior) is not None:
            mean[1] = self._offset - prior.intercept_mean
            weight[1] = 1 / prior.intercept_sd
            weight[2:] = np.sqrt(self.coef_precision) / self.unit
        return mean, weight

    def _locate(
        self,
        free: FloatArray,
        scale: FloatArray,
        intercept: FloatArray,
        coef: FloatArray,
    ) -> FloatArray:
        mean, log_sd = self._anchor(free)
        estimated = self.problem.model.fixed_scale is None
        spread = [np.log(scale / self.unit) + log_sd] if estimated else []
        centre = (intercept + scale * mean + self._event_mean @ coef) / self.unit
        return np.vstack([free, *spread, centre, coef / self.unit])

    def _lead(self, points: FloatArray) -> FloatArray:
        """Return the lead with its centre moved to the columns' means."""
        lead = points[: self.n_lead].copy()
        lead[-1] -= self._event_mean @ points[self.n_lead :]
        return lead

    def _log_coef_prior(self, points: FloatArray) -> FloatArray:
        return -0.5 * self.coef_precision @ points[self.n_lead :] ** 2
