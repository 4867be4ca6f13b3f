"""The log posterior in the samplers' coordinates.

A batch of points has shape (dimension, draws). Its rows are named in `blocks`. First
come the scalars that the model has:

- the free coordinate of each shape parameter;
- a coordinate for the groups' sd, and the log odds of cure at the columns' means;
- the log spread and the centre, which stand for the scale and the intercept (see
  `QuantileMoments`). The centre is taken at the events' mean row, where a category
  without events cannot move it.

Then come the coefficients of the location, the scale and the cure, on their designs'
axes (see `Coefficients`).
"""

from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
from scipy import special
from scipy.linalg import lstsq

from skflexsurv._data.observations import Censoring
from skflexsurv._model.coefficients import Coefficients
from skflexsurv._model.draws import Draws, GroupEffects, LinearPredictor
from skflexsurv._model.problem import Problem
from skflexsurv._model.quantiles import QuantileMoments, observed_range
from skflexsurv._model.shards import Parameters, Steps
from skflexsurv._model.total_likelihood import TotalLikelihood
from skflexsurv._progress import Progress
from skflexsurv._sampling.target import Block
from skflexsurv._typing import FloatArray
from skflexsurv.families._special import HALF_LOG_2PI, softplus

STEP = 1e-6  # of the finite differences; the samplers' weights absorb their error
_CHECKED_POINTS = 64
_NOISE = (
    0.6  # sd of an estimated log likelihood; it costs exp(-0.6²) of the sample size
)


class LogPosterior:
    """Likelihood times prior, normalised so that it integrates to the evidence."""

    def __init__(
        self, problem: Problem, n_jobs: int | None, progress: Progress
    ) -> None:
        observations, model = problem.observations, problem.model
        self.problem, self.progress = problem, progress
        self.n_shapes, self.n_coef = len(model.shape_names), problem.design.rank
        blocks = [
            *(Block(name, 1, "curved") for name in model.shape_names),
            Block("group_sd", int(problem.n_groups > 0), "curved"),
            Block("cure_intercept", int("cure" in problem.ancillary), "curved"),
            Block("log_spread", int(model.fixed_scale is None), "skewed"),
            Block("centre", 1, "skewed"),
            Block("coef", self.n_coef, "normal"),
            *(
                Block(f"{name}_coef", ancillary.design.rank, "normal")
                for name, ancillary in problem.ancillary.items()
            ),
        ]
        self.blocks = [block for block in blocks if block.size or block.name == "coef"]
        ends = np.cumsum([block.size for block in self.blocks]).tolist()
        self._rows = {
            block.name: slice(end - block.size, end)
            for block, end in zip(self.blocks, ends, strict=True)
        }
        self.n_scalars, self.dimension = self._rows["coef"].start, ends[-1]

        weight = observations.weight[observations.informative]
        right = observations.censoring[observations.informative] == Censoring.RIGHT
        self.n_events = float(weight[~right].sum())
        low, self.offset, high = np.quantile(observations.typical, [0.1, 0.5, 0.9])
        self.likelihood = TotalLikelihood(problem, self.offset, n_jobs, progress)
        self.event_mean = np.sum(
            [weight @ rows for rows, weight in self.likelihood.whitened_rows()], axis=0
        ) / (self.n_events or 1)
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
        penalty, mean = np.r_[0, prior.precision], self.unit * np.r_[0, prior.mean]
        fit = lstsq(gram + np.diag(penalty), moments + penalty * mean)[0][:, None]
        free, scale = np.zeros((self.n_shapes, 1)), np.array([self.unit])
        censored = 1 - observed_range(self.problem.observations)[1]
        cure = special.logit(
            max(censored / 2, 0.02)
        )  # a guess: half of those are cured
        self.start = self.locate(free, scale, fit[0], fit[1:], np.array([cure]))[:, 0]

    def restart(self, draw: Draws) -> None:
        """Start from one draw instead, and measure locations in its scale.

        Steps and first guesses assume that the unit is near the scale, which that
        of least squares can miss by many powers of ten.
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

    def _set_unit(self, unit: float) -> None:
        problem, prior = self.problem, self.problem.location_prior
        self.unit = unit
        observed, cure = (
            observed_range(problem.observations),
            "cure" in problem.ancillary,
        )
        self._moments = QuantileMoments(problem.model, observed, unit, cure)
        predictors = {
            "coef": (problem.design, None if prior is None else prior.coef_sd, unit),
            **{f"{name}_coef": (*own, 1.0) for name, own in problem.ancillary.items()},
        }
        self.coefficients = {
            name: Coefficients(
                design, sd, problem.coef_priors.get(name, {}), length, self.n_events
            )
            for name, (design, sd, length) in predictors.items()
            if name in self._rows
        }
        self.coef_precision = self.coefficients["coef"].precision

    # The density.

    def __call__(self, points: FloatArray) -> FloatArray:
        """Return the log density of each point; ``-inf`` where it is undefined."""
        parameters, log_prior = self.parameters(points)
        value = self.likelihood(parameters) + log_prior
        return np.where(np.isfinite(value), value, -np.inf)

    def parameters(self, points: FloatArray) -> tuple[Parameters, FloatArray]:
        """Return the model's parameters, and the log prior density of the points."""
        coefs, inputs, coef_prior = self._split(points)
        scalars, log_prior = self._scalars(inputs)
        return self._assemble(scalars, coefs), log_prior + coef_prior

    def _split(
        self, points: FloatArray
    ) -> tuple[dict[str, FloatArray], FloatArray, FloatArray]:
        """Return the coefficients, the inputs of `_scalars`, and the former's prior."""
        coefs, log_prior = {}, np.zeros(points.shape[1])
        inputs = np.zeros((self.n_scalars + 2, points.shape[1]))
        inputs[: self.n_scalars] = points[: self.n_scalars]
        for name, coefficients in self.coefficients.items():
            coefs[name], log_density = coefficients(points[self._rows[name]])
            log_prior += log_density
            inputs[-3:] += self._links(name) @ coefs[name]
        return coefs, inputs, log_prior

    def _links(self, name: str) -> FloatArray:
        """Return how coefficients enter the last three inputs of `_scalars`.

        They move the centre to the columns' means, and give the distance from there
        to the intercept, of the location and of the cure, on which users put priors.
        """
        own = self.coefficients[name]
        links = np.zeros((3, own.size))
        if name == "coef":
            links[:2] = -self.event_mean / self.unit, own.at_means / self.unit
        elif name == "cure_coef":
            links[2] = own.at_means
        return links

    def _scalars(self, inputs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the scalar parameters, ordered as in `Steps`, and their log prior."""
        problem, rows, free = self.problem, self._rows, inputs[: self.n_shapes]
        model, priors = problem.model, problem.priors
        centre, distance, cure_distance = inputs[-3:]
        cure = log_group_sd = np.zeros(len(centre))

        if "cure_intercept" in rows:
            cure = inputs[rows["cure_intercept"]][0]
        mean, log_sd = self._moments(free, cure)
        if model.fixed_scale is None:
            scale = self.unit * np.exp(inputs[rows["log_spread"]][0] - log_sd)
        else:
            scale = np.full(len(centre), model.fixed_scale)
        scale, log_jacobian = model.restrict_scale(free, scale)
        shapes, log_prior = model.constrain(free, scale)
        log_prior = log_prior + log_jacobian + np.log(self.unit)

        intercept = self.unit * centre - scale * mean
        if "intercept" in priors:
            origin = self.unit * distance - self.offset
            intercept, log_density = self._given("intercept", intercept, origin)
            log_prior += log_density
        elif (prior := problem.location_prior) is not None:
            away = (intercept + self.offset - prior.intercept_mean) / prior.intercept_sd
            log_prior -= 0.5 * away**2 + np.log(prior.intercept_sd) + HALF_LOG_2PI
        if problem.location_prior is None:
            log_prior += problem.design.log_volume

        if "cure_intercept" in rows:
            log_density = -softplus(cure) - softplus(-cure)  # a uniform cure fraction
            if "cure_intercept" in priors:
                cure, log_density = self._given("cure_intercept", cure, cure_distance)
            log_prior += log_density
        if "group_sd" in rows:
            # sd = -unit × log Φ(-x). A density that is positive at 0 then has a normal
            # tail in x, where that of log sd would be exponential.
            x = inputs[rows["group_sd"]][0]
            ratio = -special.log_ndtr(-x)
            group_sd, log_density = priors["group_sd"].constrain(
                np.log(self.unit * ratio)
            )
            log_prior += log_density + ratio - np.log(ratio) - x**2 / 2 - HALF_LOG_2PI
            log_group_sd = np.log(group_sd)
        scalars = np.vstack([intercept, np.log(scale), cure, log_group_sd, shapes])
        return scalars, log_prior

    def _given(
        self, name: str, at_means: FloatArray, origin: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Apply a user's prior to an intercept, which is ``at_means - origin``."""
        prior = self.problem.priors[name]
        bend = min(prior.sd, self.unit if name == "intercept" else 1.0) / 2
        intercept, log_density = prior.constrain(at_means - origin, bend)
        return intercept + origin, log_density

    def _assemble(
        self, scalars: FloatArray, coefs: dict[str, FloatArray]
    ) -> Parameters:
        intercept, log_scale, cure, log_group_sd = scalars[:4]
        return Parameters(
            intercept=intercept,
            scale=np.exp(log_scale),
            shapes=scalars[4:],
            cure_intercept=cure if "cure_intercept" in self._rows else None,
            group_sd=np.exp(log_group_sd) if self.problem.n_groups else None,
            **coefs,
        )

    # Its derivatives.

    def with_gradient(
        self, points: FloatArray, prior: bool = True
    ) -> tuple[FloatArray, FloatArray]:
        """Return the log density and its gradient, which is zero where undefined.

        With ``prior=False`` they are those of the likelihood alone. The likelihood is
        differenced once for each scalar parameter, which gives every coefficient's
        slope as well. The chain rule through the coordinates needs no data.
        """
        coefs, inputs, coef_prior = self._split(points)
        (n_inputs, n_draws), coordinates = inputs.shape, np.empty(points.shape)
        moved = inputs[:, None] + STEP * np.eye(n_inputs, n_inputs + 1, 1)[..., None]
        scalars, log_prior = self._scalars(moved.reshape(n_inputs, -1))
        scalars = scalars.reshape(len(scalars), -1, n_draws)
        log_prior = log_prior.reshape(-1, n_draws) if prior else np.zeros((2, 1))
        changes = scalars[:, 1:] - scalars[:, :1]

        varied, sizes, steps = self._steps(changes)
        result = self.likelihood.differences(
            self._assemble(scalars[:, 0], coefs), steps
        )
        value, slopes = result[0], result[1 + len(varied) :]
        by_scalar = np.where(sizes == 0, 0, result[1 : 1 + len(varied)] / sizes)
        by_input = np.einsum("sd,sid->id", by_scalar, changes[varied])
        by_input = (by_input + log_prior[1:] - log_prior[0]) / STEP

        coordinates[: self.n_scalars] = by_input[: self.n_scalars]
        for name, coefficients in self.coefficients.items():
            own, slopes = slopes[: coefficients.size], slopes[coefficients.size :]
            own = own / (STEP * coefficients.unit) + self._links(name).T @ by_input[-3:]
            rows = self._rows[name]
            coordinates[rows] = coefficients.gradient(points[rows], own, STEP, prior)
        if prior:
            value += log_prior[0] + coef_prior
        undefined = ~(np.isfinite(coordinates).all(axis=0) & np.isfinite(value))
        coordinates[:, undefined] = 0
        return np.where(undefined, -np.inf, value), coordinates

    def _steps(self, changes: FloatArray) -> tuple[list[int], FloatArray, Steps]:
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
        sizes[0], sizes[1:4] = STEP * self.unit, STEP
        table = np.zeros((len(sizes), len(varied) + 1, sizes.shape[1]))
        table[varied, np.arange(len(varied)) + 1] = sizes[varied]
        scalar_of = {"coef": 0, "scale_coef": 1, "cure_coef": 2}
        variant_of = {k: 1 + varied.index(scalar_of[k]) for k in self.coefficients}
        return varied, sizes[varied], Steps(*table[:4], table[4:], variant_of)  # type: ignore[call-arg]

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

    # To and from the user's units.

    def draws(self, points: FloatArray) -> Draws:
        """Express points in the user's columns and units; see also `whole_draws`."""
        problem, (own, _) = self.problem, self.parameters(points)
        ancillary = {}
        for name, (design, _) in problem.ancillary.items():
            on_axes = getattr(own, f"{name}_coef")
            on_axes = points[:0] if on_axes is None else on_axes
            coef, columns = design.basis @ on_axes, np.flatnonzero(design.used)
            at_means = getattr(own, f"{name}_intercept", 0.0)
            intercept = at_means - design.mean @ coef
            ancillary[name] = LinearPredictor(columns, intercept, coef[columns])
        coef = problem.design.basis @ own.coef
        intercept = own.intercept + self.offset - problem.design.mean @ coef
        groups = (
            None if own.group_sd is None else GroupEffects(own.group_sd, points[:0])
        )
        return Draws(
            problem.model, intercept, coef, own.scale, own.shapes, ancillary, groups
        )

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

    def points(self, draws: Draws) -> FloatArray:
        """Invert `draws`; roughly, where a given prior bends a scalar."""
        design, rows = self.problem.design, self._rows
        coef = self.coefficients["coef"].on_axes(draws.coef)
        intercept = draws.intercept + design.mean @ draws.coef - self.offset
        free = draws.model.unconstrain(draws.shapes, draws.scale)
        cure = None
        if "cure" in draws.ancillary:
            cure = draws.ancillary["cure"](
                self.problem.ancillary["cure"].design.mean[None]
            )[0]
        points = self.locate(free, draws.scale, intercept, coef, cure)
        for name, predictor in draws.ancillary.items():
            if own := self.coefficients.get(f"{name}_coef"):
                coef = np.zeros((len(own.design.mean), len(draws)))
                coef[predictor.columns] = predictor.coef
                points[rows[f"{name}_coef"]] = own.free(own.on_axes(coef))
        if draws.groups is not None:
            log_sd = self.problem.priors["group_sd"].unconstrain(draws.groups.sd)
            points[rows["group_sd"]] = -special.ndtri_exp(-np.exp(log_sd) / self.unit)
        return points

    def locate(
        self,
        free: FloatArray,
        scale: FloatArray,
        intercept: FloatArray,
        coef: FloatArray,
        cure: FloatArray | None = None,
    ) -> FloatArray:
        """Return points with these `Parameters` and free shapes, and otherwise 0."""
        cure = np.zeros(len(scale)) if cure is None else cure
        (mean, log_sd), rows = self._moments(free, cure), self._rows
        points = np.zeros((self.dimension, len(scale)))
        points[: self.n_shapes] = free
        points[rows.get("cure_intercept", slice(0))] = cure
        if "log_spread" in rows:
            points[rows["log_spread"]] = np.log(scale / self.unit) + log_sd
        centre = intercept + scale * mean + self.event_mean @ coef
        points[rows["centre"]] = centre / self.unit
        points[rows["coef"]] = self.coefficients["coef"].free(coef)
        return points
