"""The log posterior, and its derivatives."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
from scipy import special
from scipy.linalg import lstsq

from skflexsurv._model.coordinates import Coordinates
from skflexsurv._model.draws import Draws, GroupEffects
from skflexsurv._model.problem import Problem
from skflexsurv._model.quantiles import observed_range
from skflexsurv._model.shards import Perturbations
from skflexsurv._model.total_likelihood import TotalLikelihood
from skflexsurv._progress import Progress
from skflexsurv._typing import FloatArray

STEP = 1e-6  # of the finite differences
_SINGLE_STEP = 1e-3  # in single precision, whose slopes only steer proposals
_WIDEST_START = 3.0  # the root mean square of the standardised residuals
_CHECKED_POINTS = 64
# The sd allowed in an estimated log likelihood. It costs exp(-0.6²) of the sample size.
_NOISE = 0.6


class LogPosterior(Coordinates):
    """Likelihood times prior, normalised so that it integrates to the evidence."""

    def __init__(
        self, problem: Problem, n_jobs: int | None, progress: Progress
    ) -> None:
        observations, self.progress = problem.observations, progress
        low, offset, high = np.quantile(observations.typical, [0.1, 0.5, 0.9])
        self.likelihood = TotalLikelihood(problem, offset, n_jobs, progress)
        blocks = list(self.likelihood.whitened_rows())
        n_events = float(sum(weight.sum() for _, weight in blocks))
        event_total = np.sum([weight @ rows for rows, weight in blocks], axis=0)
        super().__init__(problem, offset, event_total / (n_events or 1), n_events)
        # Unclipped, one wild response would leave the start far from any good fit.
        self._start_at_least_squares(10 * (high - low) or np.inf)
        self.least_scale = 1e-12 * self.unit  # anything less is rounding error

    @property
    def is_location_scale(self) -> bool:
        """Whether rows matter through their residuals alone, under unbent priors."""
        problem = self.problem
        priors = [*problem.model.priors.values(), *problem.priors.values()]
        priors += problem.coef_priors.get("coef", {}).values()
        bent = any(prior.is_bent for prior in priors)
        background = problem.observations.background_hazard is not None
        return not (problem.ancillary or problem.n_groups or bent or background)

    @property
    def has_information(self) -> bool:
        """Whether `location_information` is available."""
        priors = self.problem.coef_priors.get("coef", {}).values()
        bent = "intercept" in self.problem.priors or any(p.is_bent for p in priors)
        return not (self.problem.n_groups or bent)

    @property
    def can_thin(self) -> bool:
        """Whether `thinned` is available."""
        return not self.problem.n_groups

    def _start_at_least_squares(self, limit: float) -> None:
        model, products = self.problem.model, self.likelihood.normal_equations(limit)
        gram, moments = products[1:, 1:], products[1:, 0]
        squares = products[0, 0] - moments @ lstsq(gram, moments)[0]
        # The rough fit may be exact, and the prior's scale is then the better guess.
        spread = np.sqrt(max(squares, 1e-16 * products[0, 0]) / gram[0, 0])
        self._set_unit(model.fixed_scale or max(spread, model.prior_scale / 2) or 1.0)

        prior = self.coefficients["coef"]
        # Data can overrule a heavy-tailed prior, and their mode is the harder to find.
        precision = np.where(
            prior.is_heavy, prior.precision.clip(0, 1), prior.precision
        )
        penalty, mean = np.r_[0, precision], self.unit * np.r_[0, prior.mean]
        fit = lstsq(gram + np.diag(penalty), moments + penalty * mean)[0][:, None]
        censored = 1 - observed_range(self.problem.observations)[1]
        # A guess: half of the censored rows are cured.
        cure = special.logit([max(censored / 2, 0.02)])
        free, scale = np.zeros((self.n_shapes, 1)), np.array([self.unit])
        self.start = self.locate(free, scale, fit[0], fit[1:], cure)[:, 0]

        # A prior that fights the data leaves larger residuals for the scale to span.
        own, _ = self.parameters(self.start[:, None])
        z = own.linear[:, 0]
        excess = np.sqrt(abs(z @ products @ z) / gram[0, 0])
        if excess > _WIDEST_START and model.fixed_scale is None:
            self._set_unit(self.unit * excess)
            self.start = self.locate(
                free, scale * excess, own.intercept, own.coef, cure
            )[:, 0]

    def restart(self, draw: Draws) -> None:
        """Start from one draw instead, and measure locations in its scale.

        Step sizes and first guesses assume that the unit is near the scale, which
        that of least squares can miss by many powers of ten.
        """
        self._set_unit(float(draw.scale[0]))
        self.start = self.points(draw)[:, 0]

    def refine_quadrature(self, points: FloatArray, noise: float = _NOISE) -> bool:
        """Give the groups enough nodes for these points; whether that took more."""
        some = points[:, :: -(-points.shape[1] // _CHECKED_POINTS)]
        grouped = self.problem.n_groups > 0
        return grouped and self.likelihood.refine(self.parameters(some)[0], noise)

    def thinned(self, chance: FloatArray, point: FloatArray, start: float) -> Self:
        """Return a copy, in the same coordinates, with `TotalLikelihood.thinned`."""
        other = copy(self)
        other.likelihood = self.likelihood.thinned(
            chance, self.parameters(point[:, None])[0], start
        )
        return other

    def __call__(self, points: FloatArray, single: bool = False) -> FloatArray:
        """Return the log density of each point; ``-inf`` where it is undefined."""
        parameters, log_prior = self.parameters(points)
        value = self.likelihood(parameters, single) + log_prior
        return np.where(np.isfinite(value), value, -np.inf)

    def with_gradient(
        self,
        points: FloatArray,
        prior: bool = True,
        single: bool = False,
        log_volume: Callable[[FloatArray, FloatArray], FloatArray] | None = None,
    ) -> tuple[FloatArray, FloatArray]:
        """Return the log density and its gradient, which is zero where undefined.

        With ``prior=False`` they are those of the likelihood alone. ``log_volume``, a
        function of the scale and the shapes, is added to the prior.

        The likelihood is differenced once for each scalar parameter, which gives every
        coefficient's slope as well. The chain rule through the coordinates needs no
        data.
        """
        coefs, inputs, coef_prior = self._split(points)
        (n_inputs, n_draws), coordinates = inputs.shape, np.empty(points.shape)
        moved = inputs[:, None] + STEP * np.eye(n_inputs, n_inputs + 1, 1)[..., None]
        scalars, log_prior = self._scalars(moved.reshape(n_inputs, -1))
        if log_volume:
            log_prior += log_volume(np.exp(scalars[1]), scalars[4:])
        scalars = scalars.reshape(len(scalars), -1, n_draws)
        log_prior = log_prior.reshape(-1, n_draws) if prior else np.zeros((2, 1))
        changes = scalars[:, 1:] - scalars[:, :1]

        step = _SINGLE_STEP if single else STEP
        varied, sizes, steps = self._steps(changes * (step / STEP), step)
        result = self.likelihood.differences(
            self._assemble(scalars[:, 0], coefs), steps, single
        )
        value, slopes = result[0], result[1 + len(varied) :]
        by_scalar = np.where(sizes == 0, 0, result[1 : 1 + len(varied)] / sizes)
        by_input = np.einsum("sd,sid->id", by_scalar, changes[varied])
        by_input = (by_input + log_prior[1:] - log_prior[0]) / STEP

        coordinates[: self.n_scalars] = by_input[: self.n_scalars]
        for name, coefficients in self.coefficients.items():
            own, slopes = slopes[: coefficients.size], slopes[coefficients.size :]
            own = own / (step * coefficients.unit) + self._links[name].T @ by_input[-3:]
            rows = self._rows[name]
            coordinates[rows] = coefficients.gradient(points[rows], own, STEP, prior)
        if prior:
            value += log_prior[0] + coef_prior
        undefined = ~(np.isfinite(coordinates).all(axis=0) & np.isfinite(value))
        coordinates[:, undefined] = 0
        return np.where(undefined, -np.inf, value), coordinates

    def _steps(
        self, changes: FloatArray, step: float
    ) -> tuple[list[int], FloatArray, Perturbations]:
        """Return the scalars to vary, each one's step, and the variants."""
        rows = self._rows
        has = [True, "log_spread" in rows or "scale_coef" in rows]
        has += ["cure_intercept" in rows, "group_sd" in rows]
        varied = [
            k for k, present in enumerate(has + [True] * self.n_shapes) if present
        ]
        # A shape goes only as far as a coordinate takes it, and so stays in its range.
        furthest = np.abs(changes).argmax(axis=1, keepdims=True)
        sizes = np.take_along_axis(changes, furthest, axis=1)[:, 0]
        sizes[0], sizes[1:4] = step * self.unit, step
        table = np.zeros((len(sizes), len(varied) + 1, sizes.shape[1]))
        table[varied, np.arange(len(varied)) + 1] = sizes[varied]
        scalar_of = {"coef": 0, "scale_coef": 1, "cure_coef": 2}
        variant_of = {k: 1 + varied.index(scalar_of[k]) for k in self.coefficients}
        return (
            varied,
            sizes[varied],
            Perturbations._make([*table[:4], table[4:], variant_of]),
        )

    def location_information(
        self, point: FloatArray, step: float, floor: float
    ) -> FloatArray:
        """Return minus the Hessian in the centre and coefficients, over ``step``."""
        parameters, _ = self.parameters(point[:, None])
        matrix = self.unit**2 * self.likelihood.information(parameters, step, floor)
        prior = self.problem.location_prior
        intercept = 0.0 if prior is None else (self.unit / prior.intercept_sd) ** 2
        matrix += np.diag([intercept, *self.coef_precision])
        shear = np.eye(self.n_coef + 1)
        shear[0, 1:] = -self.event_mean
        return shear.T @ matrix @ shear

    def whole_draws(self, points: FloatArray, rng: np.random.Generator) -> Draws:
        """Return `draws` with what the samplers leave out, drawn given each point.

        That is the groups' effects, and combinations of coefficients that X cannot see.
        """
        problem, draws = self.problem, self.draws(points)
        design, prior = problem.design, problem.location_prior
        if draws.groups is not None:
            own, _ = self.parameters(points)
            effects = self.likelihood.draw_effects(own, problem.n_groups, rng)
            draws = replace(draws, groups=GroupEffects(draws.groups.sd, effects))
        if prior is not None and (~design.aliased).sum() > design.rank:
            unseen = self.coefficients["coef"].unseen(prior.coef_sd, len(draws), rng)
            intercept = draws.intercept - design.mean @ unseen
            draws = replace(draws, intercept=intercept, coef=draws.coef + unseen)
        return draws
