"""The samplers' unbounded coordinates, and the prior's density in them.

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

import numpy as np
from scipy import special

from skflexsurv._logs import softplus
from skflexsurv._model.coefficients import Coefficients
from skflexsurv._model.draws import Draws, GroupEffects, LinearPredictor
from skflexsurv._model.problem import Problem
from skflexsurv._model.quantiles import QuantileMoments, observed_range
from skflexsurv._model.shards import Parameters
from skflexsurv._sampling.target import Block
from skflexsurv._typing import FloatArray, IntArray
from skflexsurv.families._special import log_normal_density


class Coordinates:
    """Maps points to parameters and back.

    Parameters
    ----------
    problem : Problem
    offset : float
        The response is measured from here.
    event_mean : ndarray
        The events' mean row, on the axes of the location's design.
    n_events : float
    """

    def __init__(
        self, problem: Problem, offset: float, event_mean: FloatArray, n_events: float
    ) -> None:
        self.problem, self.offset, model = problem, offset, problem.model
        self.event_mean, self.n_events = event_mean, n_events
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

    def indices(self, name: str) -> IntArray:
        """Return the rows of a block; none if the model lacks it."""
        return np.arange(self.dimension)[self._rows.get(name, slice(0))]

    def _set_unit(self, unit: float) -> None:
        """Measure locations in ``unit``, which should be near the scale."""
        problem, prior = self.problem, self.problem.location_prior
        self.unit = unit
        observed = observed_range(problem.observations)
        cure = "cure" in problem.ancillary
        self._moments = QuantileMoments(problem.model, observed, unit, cure)
        # Where its prior holds the intercept tighter than the data hold the quantiles,
        # the intercept is the better coordinate.
        self._shear = 1.0
        if given := problem.priors.get("intercept"):
            self._shear -= 1 / (1 + self.n_events * (given.sd / unit) ** 2)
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
        self._links = {name: self._links_of(name) for name in self.coefficients}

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
            inputs[-3:] += self._links[name] @ coefs[name]
        return coefs, inputs, log_prior

    def _links_of(self, name: str) -> FloatArray:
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
        """Return the scalars, ordered as in `Perturbations`, and their log prior."""
        problem, rows, free = self.problem, self._rows, inputs[: self.n_shapes]
        model, priors = problem.model, problem.priors
        centre, distance, cure_distance = inputs[-3:]
        cure = log_group_sd = np.zeros(len(centre))

        if "cure_intercept" in rows:
            cure = inputs[rows["cure_intercept"]][0]
        mean, scale = self.mean_and_scale(inputs, cure)
        scale, log_jacobian = model.restrict_scale(free, scale)
        shapes, log_prior = model.constrain(free, scale)
        log_prior = log_prior + log_jacobian + np.log(self.unit)

        intercept = self.unit * centre - self._shear * scale * mean
        if "intercept" in priors:
            origin = self.unit * distance - self.offset
            intercept, log_density = self._given("intercept", intercept, origin)
            log_prior += log_density
        elif (prior := problem.location_prior) is not None:
            away = (intercept + self.offset - prior.intercept_mean) / prior.intercept_sd
            log_prior += log_normal_density(away) - np.log(prior.intercept_sd)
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
            log_prior += log_density + ratio - np.log(ratio) + log_normal_density(x)
            log_group_sd = np.log(group_sd)
        scalars = np.array([intercept, np.log(scale), cure, log_group_sd, *shapes])
        return scalars, log_prior

    def mean_and_scale(
        self, points: FloatArray, cure: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the observed errors' mean, and the scale before a prior bounds it."""
        mean, log_sd = self._moments(points[: self.n_shapes], cure)
        if fixed := self.problem.model.fixed_scale:
            return mean, np.full(points.shape[1], fixed)
        return mean, self.unit * np.exp(points[self._rows["log_spread"]][0] - log_sd)

    def _given(
        self, name: str, at_means: FloatArray, origin: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Apply a user's prior to an intercept, which is ``at_means - origin``."""
        prior = self.problem.priors[name]
        intercept, log_density = prior.constrain(at_means - origin, self._bend(name))
        return intercept + origin, log_density

    def _unbent(self, name: str, intercept: FloatArray) -> FloatArray:
        """Return the free value that `_given` turns into an intercept."""
        if name not in self.problem.priors:
            return intercept
        return self.problem.priors[name].unconstrain(intercept, self._bend(name))

    def _bend(self, name: str) -> float:
        unit = self.unit if name == "intercept" else 1.0
        return min(self.problem.priors[name].sd, unit) / 2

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

    def draws(self, points: FloatArray) -> Draws:
        """Express points in the user's columns and units."""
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

    def points(self, draws: Draws) -> FloatArray:
        """Invert `draws`; roughly, where a given prior bounds the scale."""
        design, rows = self.problem.design, self._rows
        coef = self.coefficients["coef"].on_axes(draws.coef)
        intercept = draws.intercept + design.mean @ draws.coef - self.offset
        free = draws.model.unconstrain(draws.shapes, draws.scale)
        cure = None
        if odds := draws.ancillary.get("cure"):
            mean = self.problem.ancillary["cure"].design.mean[odds.columns]
            cure = self._unbent("cure_intercept", odds.intercept) + mean @ odds.coef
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
        origin = self.coefficients["coef"].at_means @ coef - self.offset
        intercept = self._unbent("intercept", intercept - origin) + origin
        centre = intercept + self._shear * scale * mean + self.event_mean @ coef
        points[rows["centre"]] = centre / self.unit
        points[rows["coef"]] = self.coefficients["coef"].free(coef)
        return points
