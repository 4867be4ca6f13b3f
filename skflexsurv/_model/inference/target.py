"""`LogPosterior` as a `Target`, with what a location-scale model knows of itself."""

import numpy as np
from scipy.linalg import qr

from skflexsurv._model.draws import Draws
from skflexsurv._model.inference import modes
from skflexsurv._model.inference.grid_search import grow
from skflexsurv._model.inference.propagation import Propagation
from skflexsurv._model.posterior import LogPosterior
from skflexsurv._sampling.target import (
    Grid,
    Normal,
    Objective,
    Target,
    differenced,
)
from skflexsurv._sampling.transport.spline import weighted_quantiles
from skflexsurv._typing import FloatArray
from skflexsurv.exceptions import ImproperPosteriorError
from skflexsurv.families._errors import INFORMATION_PER_EVENT

_GROUPED_COST = 25  # of a row, with its quadrature nodes and the search for them
_COLLAPSED = 1e-5  # of the scale at the posterior's centre
_MISFIT = 3  # in log scale; beyond this the unit spoils steps and first guesses
_VAGUE = 0.2  # an sd of the log spread at which 1 / scale is no longer near normal
_MAY_VANISH = 0.06  # an sd from which the data may allow no cure, or no group effects
_WEAK = 0.5  # an sd of a row's location, in scales, over which its factor bends
_MOST_WEAK = 24  # each costs a spline, fitted from few effective draws
_EDGES = np.array([0.002, 0.998])  # the furthest quantiles that a sample can place
_THIN = 0.1  # 1 - skew² at the boundary
_STEEP = 20  # with more coefficients, the density falls faster towards the boundary
_FEW_COEFFICIENTS = 10  # the linear coordinates hardly bend the prior of so few
_SMALL = 5000  # entries of X; below this, another axis costs little


class PosteriorTarget(Target):
    """The posterior of a survival regression."""

    def __init__(self, posterior: LogPosterior) -> None:
        super().__init__(posterior.blocks, posterior.start, posterior.progress)
        self.posterior, self._model = posterior, posterior.problem.model
        self.n_units, self.n_events = posterior.likelihood.n_rows, posterior.n_events
        own = posterior.problem
        self.cost = self.n_units * (_GROUPED_COST if own.n_groups else 1)
        self._proper = bool(own.location_prior or own.priors or own.coef_priors)
        self._coef, self._spread, self._skew = map(
            posterior.indices, ["coef", "log_spread", "skew"]
        )
        self._location = np.r_[posterior.indices("centre"), self._coef]
        self._set_start()

    def _set_start(self) -> None:
        precision = np.full(self.dimension, 1 + self.n_events / 10)
        precision[np.r_[self._spread, self._location]] = 1 + self.n_events
        precision[self._coef] += self.posterior.coef_precision
        if given := self.posterior.problem.priors.get("intercept"):
            precision[self._location[0]] += (self.posterior.unit / given.sd) ** 2
        self.start, self.start_sd = self.posterior.start, precision**-0.5

    def __call__(self, points: FloatArray) -> FloatArray:
        """Return the log posterior of each point."""
        return self.posterior(points, single=True)

    def with_gradient(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the log posterior and its gradient."""
        return self.posterior.with_gradient(points)

    def with_rough_gradient(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Take the differences in single precision."""
        return self.posterior.with_gradient(points, single=True)

    def checked(self, draws: Draws) -> Draws:
        """Return the draws; raise if their scale has collapsed."""
        least = max(_COLLAPSED * self.posterior.unit, self.posterior.least_scale)
        if not self._model.knows_scale and draws.scale.min() < least:
            raise ImproperPosteriorError("The scale collapsed towards 0 in sampling.")
        return draws

    def report(self, points: FloatArray) -> dict[str, FloatArray]:
        """Return the parameters as users see them; the many coefficients come last."""
        reported = self.checked(self.posterior.draws(points)).report()
        return dict(sorted(reported.items(), key=lambda item: item[1].ndim))

    def search_objective(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Add to the log posterior the log volume that the coefficients have room in.

        The joint mode favours narrow spikes, at skew ±1 or a small scale. With the
        volume, the objective approximates the marginal density of the scalars.
        """
        return self.posterior.with_gradient(points, log_volume=self._log_volume)

    def _log_volume(self, scale: FloatArray, shapes: FloatArray) -> FloatArray:
        width = scale * self._model.location_width(shapes) / self.posterior.unit
        precision = INFORMATION_PER_EVENT * self.n_events / width**2
        precision = precision + np.append(self.posterior.coef_precision, 0.0)[:, None]
        return -0.5 * np.log(precision + 1e-300).sum(axis=0)

    def rescale(self, point: FloatArray) -> bool:
        """Measure locations in this point's scale, if the unit is far from it."""
        posterior = self.posterior
        draw = posterior.draws(point[:, None])
        misfit = abs(np.log(draw.scale[0] / posterior.unit))
        if not (draw.scale[0] > posterior.least_scale and _MISFIT < misfit < np.inf):
            return False
        posterior.restart(draw)
        self._set_start()
        return True

    def curvature(
        self, objective: Objective, normal: Normal, smooth: bool = True
    ) -> tuple[FloatArray, FloatArray]:
        """Take the location's part from one pass over the rows."""
        if not self.posterior.has_information:
            return super().curvature(objective, normal)
        step, floor = (self._smoothing(normal.mean), 0.05) if smooth else (1e-3, 0.0)
        others = np.delete(np.arange(self.dimension), self._location)
        matrix, gradient = differenced(objective, normal, others, step / 2)
        information = self.posterior.location_information(normal.mean, step, floor)
        matrix[np.ix_(self._location, self._location)] = information
        return matrix, gradient

    def _smoothing(self, point: FloatArray) -> float:
        """Return a step, in scales, that spans many kinks but not a short side."""
        shapes = self.posterior.parameters(point[:, None])[0].shapes
        crowding = len(self._location) / max(self.n_events, 1)
        width = self._model.location_width(shapes)[0]
        return float(min(crowding ** (1 / 3), 0.5) * min(width**2 + 2 * crowding, 1))

    def weak_directions(self, normal: Normal) -> FloatArray:
        """Pick rows of whitened X whose locations few events hold, by a pivoted QR.

        Each has an sd above `_WEAK` scales, given the rows picked before it.
        """
        posterior, coef = self.posterior, self._coef
        scale = posterior.parameters(normal.mean[:, None])[0].scale / posterior.unit
        factor = normal.factor[np.ix_(coef, coef)] / (scale * _WEAK)
        Xs = (X - posterior.event_mean for X, _ in posterior.likelihood.whitened_rows())
        rows = np.vstack([X[np.square(X @ factor).sum(axis=1) > 1] for X in Xs])
        triangle, order = qr((rows @ factor).T, mode="r", pivoting=True)
        rows = rows[order[: min(np.sum(abs(triangle.diagonal()) > 1), _MOST_WEAK)]]
        return np.pad(rows, [(0, 0), (0, self.dimension - self.n_scalars - len(coef))])

    def offsets_of_other_modes(self, normal: Normal) -> FloatArray:
        """Look where this model is known to have them."""
        return modes.offsets(self, self.posterior, normal)

    def may_have_plateau(self, normal: Normal) -> bool:
        """Look for a scale, cure fraction or group sd that only its prior bounds."""
        vague = self._proper and any(normal.factor.diagonal()[self._spread] > _VAGUE)
        optional = normal.factor[self.posterior.n_shapes : self.n_curved]
        return vague or any(np.linalg.norm(optional, axis=1) > _MAY_VANISH)

    def boundary_distance(self, points: FloatArray, weight: FloatArray) -> float:
        """Return the short side's events for each coefficient, at the sample's edge.

        At skew ±1 the error has no short side, so every row is a hard constraint on
        the coefficients. Below 1 that region may hold mass; in simulations above 1 it
        held 0.1% at most. The result is infinite if neither the sample nor the prior's
        central 95% reaches it.
        """
        if not len(self._skew):
            return np.inf
        edges, (skew,) = points[:, :4].copy(), self._skew
        edges[skew] = *weighted_quantiles(points[[skew]], weight, _EDGES)[0], -2, 2
        shapes = self.posterior.parameters(edges)[0].shapes
        room = self._model.location_width(shapes) ** 2
        if room.min() >= _THIN:
            return np.inf
        each = self.n_events * room[:2].min() / 4 / len(self._location)
        return float(each * np.sqrt(max(len(self._coef) / _STEEP, 1)))

    def grid(self, normal: Normal) -> Grid | str:
        """Grid the shapes, and the scale too where the linear coordinates would bend.

        They bend a prior that holds the scale or many coefficients, and a shape that
        follows the scale.
        """
        posterior, model = self.posterior, self._model
        if not posterior.is_location_scale:
            return "the model offers no grid"
        many = posterior.n_coef > max(self.n_events / 2, _FEW_COEFFICIENTS)
        shapes, _ = model.constrain(np.zeros((posterior.n_shapes, 2)), np.r_[1.0, 2.0])
        tied = np.ptp(shapes, axis=1).any() and posterior.problem.X.size < _SMALL
        held = (self._proper and many) or model.fixed_scale is not None
        if not (held or tied or self.may_have_plateau(normal)):
            grid = grow(Propagation(posterior, pinned=False), normal)
            if not isinstance(grid, str):
                best = grid.log_density.argmax()
                sd = np.linalg.norm(grid.root[best, 0]) / grid.mean[best, 0]
                if not self._proper or sd < _VAGUE:
                    return grid
        return grow(Propagation(posterior, pinned=True), normal)

    def roughness(self, points: FloatArray) -> FloatArray | None:
        """Return each row's third differences."""
        if not self.posterior.can_thin:
            return None
        parameters, _ = self.posterior.parameters(points)
        return self.posterior.likelihood.third_differences(parameters)

    def subsample(
        self, chance: FloatArray, point: FloatArray, uniform: float
    ) -> Target:
        """Keep a systematic sample of the rows."""
        return PosteriorTarget(self.posterior.thinned(chance, point, uniform))
