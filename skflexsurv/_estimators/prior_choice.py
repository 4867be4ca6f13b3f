"""Choosing between the flat and the proper prior, and sampling under the choice."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import stats

from skflexsurv._data.design import Design
from skflexsurv._data.limits import check_variation
from skflexsurv._data.observations import Observations
from skflexsurv._data.propriety import Obstacle, Propriety, prove_propriety
from skflexsurv._data.ties import INTERVAL_ADVICE, refuse_collapse
from skflexsurv._estimators import default_priors as defaults
from skflexsurv._estimators.specification import Specification
from skflexsurv._model.inference.shrinkage import choose_coef_sd
from skflexsurv._model.problem import Ancillary, Fit, NormalPrior, Problem
from skflexsurv._typing import FloatArray
from skflexsurv.exceptions import ImproperPosteriorError, PriorWarning
from skflexsurv.families._errors import ErrorModel
from skflexsurv.families._priors import InverseGammaPrior
from skflexsurv.families._user_prior import UserPrior

_BACKGROUND = Obstacle(
    "with a background hazard the likelihood stays positive as the location grows"
)


@dataclass(frozen=True)
class PriorChoice:
    """One data set and model, to be sampled under whichever prior suits it.

    ``error_model`` takes the proper prior of the scale, or None for the flat prior.
    """

    X: FloatArray
    observations: Observations
    specification: Specification
    error_model: Callable[[InverseGammaPrior | None], ErrorModel]
    coef_prior: str | float
    names: list[str]
    draw: Callable[[Problem], Fit]

    def sample(self) -> tuple[Fit, Propriety]:
        """Return the posterior, and which prior it has and why."""
        self._refuse_unplaced()
        if self.coef_prior not in ("auto", "flat"):
            return self._use_proper_prior()
        design = self._design("coef", flat=True)
        outcome = self._prove(design)
        if isinstance(outcome, Propriety):
            n_columns = int(np.sum(design.whitened & ~design.aliased))
            if self.coef_prior == "auto" and self._is_crowded(n_columns):
                return self._use_proper_prior(
                    f"there are fewer than {defaults.EVENTS_PER_COLUMN} events for "
                    f"each column ({self._n_events:.4g} for {n_columns})"
                )
            problem = self._problem(design, self._flat_model(design), None)
            try:
                return self.draw(problem), outcome
            except ImproperPosteriorError:
                outcome = Obstacle(
                    "the scale collapsed towards 0 while sampling, as it does when the "
                    "model fits many events exactly",
                    advice=INTERVAL_ADVICE,
                )
        if self.coef_prior == "flat":
            raise ImproperPosteriorError(
                "The posterior under the flat prior cannot be shown proper, because "
                f"{outcome.cause}. Use coef_prior='auto', 'proper' or a number for the "
                f"proper prior.{outcome.advice}"
            )
        result = self._use_proper_prior(outcome.cause, outcome.columns)
        if outcome is not _BACKGROUND:  # that is the model's doing, not the data's
            warnings.warn(
                "Using the proper prior instead of the flat one, because "
                f"{outcome.cause}. To choose it without this warning, pass "
                f"coef_prior='proper'.{outcome.advice}",
                PriorWarning,
                stacklevel=3,
            )
        return result

    @cached_property
    def _model(self) -> ErrorModel:
        return replace(self.error_model(None), priors=self.specification.error_priors)  # type: ignore[type-var]

    @cached_property
    def _units(self) -> defaults.ResponseUnits:
        return defaults.ResponseUnits(self.observations, self._model.fixed_scale)

    @property
    def _n_events(self) -> float:
        return float(self.observations.weight[self.observations.upper < np.inf].sum())

    def _is_crowded(self, n_columns: int) -> bool:
        return self._n_events < defaults.EVENTS_PER_COLUMN * n_columns

    @property
    def _is_placed_by_priors(self) -> bool:
        return "intercept" in self.specification.priors and self._model.knows_scale

    def _refuse_unplaced(self) -> None:
        """Raise if every row is open on the same side, and no prior makes up for it."""
        rows, scale = self.observations, next(iter(self._model.ranges), "")
        if not rows.informative.any():
            raise ValueError(
                "y has no event, and no follow-up: every row has a weight of 0, or is "
                "censored as it enters."
            )
        if self._is_placed_by_priors:
            return
        if not (rows.upper[rows.informative] < np.inf).any():
            needed = "'intercept'" + f" and {scale!r}" * (not self._model.knows_scale)
            raise ValueError(
                "y has no event: every row with weight is right-censored, so the data "
                "cannot place the distribution. Check the event coding (True is an "
                "event), or stratify cross-validation by event. For a test without "
                f"failures, give priors= for {needed}."
            )
        if not (rows.lower > rows.entry)[rows.informative].any():
            raise ValueError(
                "Every row of y is left-censored or ends as it enters, so the data "
                "cannot place the distribution. Check the lower bounds and entry times."
            )

    def _design(self, name: str, flat: bool = False) -> Design:
        own, rows = self.specification, self.observations
        # Whitening drops the combinations of columns that never vary. They would move
        # the intercept, so they must stay if that has a prior of its own.
        whiten = name == "coef" and (flat or "intercept" not in own.priors)
        tempered = not flat and (name != "coef" or isinstance(self.coef_prior, str))
        weight, used = rows.weight * rows.informative, own.columns[name]
        design = Design.of_columns(
            self.X, weight, flat, tempered, used, own.given(name), whiten
        )
        check_variation(design.sd, self.names)
        return design

    @cached_property
    def _ancillary(self) -> dict[str, Ancillary]:
        names = [
            k for k in ("scale", "cure") if f"{k}_coef" in self.specification.columns
        ]
        designs = {name: self._design(f"{name}_coef") for name in names}
        return {
            name: Ancillary(design, defaults.ancillary_sd(name, design.rank))
            for name, design in designs.items()
        }

    def _problem(
        self, design: Design, model: ErrorModel, prior: NormalPrior | None
    ) -> Problem:
        own, priors = self.specification, dict(self.specification.priors)
        if own.n_groups and "group_sd" not in priors:
            unit = 1.0 if self.observations.log_time else self._units.unit
            half_normal = stats.halfnorm(0, defaults.GROUP_SD * unit)
            priors["group_sd"] = UserPrior(half_normal, low=0.0)
        structure = self._ancillary, own.n_groups, priors, own.coef_priors
        return Problem(self.X, self.observations, design, model, prior, *structure)

    def _flat_model(self, design: Design) -> ErrorModel:
        model = self._model
        if isinstance(model.scale_prior, InverseGammaPrior) and not model.knows_scale:
            spread = self._units.error_spread(self.X, design)
            return replace(model, scale_prior=defaults.diffuse_shape_prior(spread))  # type: ignore[type-var]
        return model

    def _prove(self, design: Design) -> Propriety | Obstacle:
        if self._is_placed_by_priors and design.aliased[design.whitened].all():
            return Propriety("given", "every prior is proper")
        if self.observations.background_hazard is not None:
            return _BACKGROUND
        return prove_propriety(
            self.X, self.observations, design, self._model, self.names
        )

    def _use_proper_prior(
        self, cause: str | None = None, columns: tuple[str, ...] = ()
    ) -> tuple[Fit, Propriety]:
        design, units = self._design("coef"), self._units
        scale_prior = defaults.proper_scale_prior(units.error_spread(self.X, design))
        model = replace(self.error_model(scale_prior), priors=self._model.priors)  # type: ignore[type-var]
        if "scale" not in model.priors:
            refuse_collapse(self.X, self.observations, design, model, scale_prior)

        def problem(coef_sd: float) -> Problem:
            return self._problem(design, model, units.location_prior(coef_sd))

        if isinstance(self.coef_prior, str):
            coef_sd = defaults.COEF_SD * units.unit
            n_columns = int(np.sum(~design.aliased & ~self.specification.given("coef")))
            if self._is_crowded(n_columns):
                # To start, the columns together explain about half of the variance.
                start = 0.7 * units.spread / np.sqrt(n_columns)
                coef_sd = choose_coef_sd(problem, start, coef_sd)
        else:
            coef_sd = float(self.coef_prior) * units.spread
        strength = float(coef_sd / units.spread)
        outcome = Propriety("proper", "the prior is proper", cause, columns, strength)
        return self.draw(problem(coef_sd)), outcome
