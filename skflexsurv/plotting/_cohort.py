"""Rows with outcomes: what was observed of them, and what a model expects.

Nothing here changes when a row's follow-up is split in two, or a count is written out
as rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.constants import golden

from skflexsurv._blocks import BLOCK_SIZE, blocks
from skflexsurv._data.episodes import covariate_patterns, first_and_last
from skflexsurv._data.observations import Observations
from skflexsurv._data.targets import (
    read_bounds,
    read_causes,
    read_recorded,
    to_log_time,
)
from skflexsurv._estimators.unwrap import transform_to_final
from skflexsurv._nonparametric.kaplan_meier import Steps, aalen_johansen, kaplan_meier
from skflexsurv._nonparametric.turnbull import turnbull
from skflexsurv._prediction import SurvivalCurves, arguments
from skflexsurv._prediction.drawing import Chart
from skflexsurv._typing import BoolArray, FloatArray, IntArray
from skflexsurv.plotting._display import fitted

_BAND_ROWS = 8  # stand for the rows at risk in each step of a band


class Estimate(NamedTuple):
    """A model-free curve: survival, or one minus a cause's cumulative incidence."""

    name: str
    steps: Steps
    start: float  # the earliest entry
    end: float  # of follow-up

    def at(self, times: FloatArray | float) -> FloatArray:
        """Evaluate it; Turnbull's falls evenly where it is undetermined."""
        if self.name == "Turnbull":
            return np.asarray(np.interp(times, *self.steps))
        return self.steps(times)


@dataclass(frozen=True)
class Cohort:
    """The informative rows' curves, outcomes and, for competing risks, causes."""

    curves: SurvivalCurves
    outcomes: Observations
    causes: IntArray | None
    pattern: IntArray  # equal for equal covariates
    positions: IntArray  # in the user's data
    n_given: int

    @classmethod
    def read(cls, model: Any, X: Any, y: ArrayLike, weight: ArrayLike | None) -> Self:
        """Predict for the rows; ``X=None`` stands for every one."""
        causes, estimator = None, fitted(model, curves=True)
        X = transform_to_final(model, X)[1]
        if hasattr(estimator, "causes_"):
            outcomes, causes = read_causes(y, weight)
        else:
            read_bounds(y)  # which refuses causes
            outcomes = read_recorded(y, weight)
        to_log_time(outcomes, 1.0)  # which refuses negative times
        curves, n = estimator.predict_survival_function(X), len(outcomes)
        curves = curves[np.zeros(n, int)] if X is None else curves
        arguments.check_same_rows(len(curves), n)
        lower, entry = outcomes.lower.clip(0), outcomes.entry.clip(0)
        outcomes = replace(outcomes, lower=lower, entry=entry)
        if not outcomes.informative.any():
            raise ValueError("y has no informative row of positive weight to draw.")
        pattern = covariate_patterns(X, outcomes)
        whole = cls(curves, outcomes, causes, pattern, np.arange(n), n)
        return whole[outcomes.informative]

    def __getitem__(self, rows: BoolArray) -> Self:
        return replace(
            self,
            curves=self.curves[rows],
            outcomes=self.outcomes[rows],
            causes=None if self.causes is None else self.causes[rows],
            pattern=self.pattern[rows],
            positions=self.positions[rows],
        )

    def split(self, groups: ArrayLike | None) -> Iterator[tuple[Any, Self]]:
        """Yield each label, in order, with its rows."""
        if groups is None:
            yield "", self
            return
        if np.shape(groups) != (self.n_given,):
            raise ValueError(
                f"groups must have one label for each of the {self.n_given:,} rows; "
                f"got shape {np.shape(groups)}."
            )
        labels = pd.Series(groups).iloc[self.positions]
        codes, names = pd.factorize(labels, sort=True, use_na_sentinel=False)
        for code, name in enumerate(names):
            yield name, self[codes == code]

    @cached_property
    def exit(self) -> FloatArray:
        """When each row stops being at risk: in the middle of any interval."""
        lower, upper = self.outcomes.lower, self.outcomes.upper
        return np.where(upper < np.inf, (lower + upper) / 2, lower)

    @cached_property
    def subjects(self) -> FloatArray:
        """Each row's weight, less what only continues an earlier row."""
        return first_and_last(self.outcomes, self.pattern)[0]

    @property
    def censoring_times(self) -> FloatArray:
        """The distinct times at which rows leave for good without an event."""
        rows = self.outcomes
        last = first_and_last(rows, self.pattern)[1]
        return np.unique(rows.lower[(last > 0) & (rows.upper == np.inf)])

    @property
    def enters_late(self) -> bool:
        """Whether any subject enters after the first."""
        entry = self.outcomes.entry
        return bool(self.subjects[entry > entry.min()].any())

    def at_risk(self, times: FloatArray | float) -> FloatArray:
        """Return the weight of the rows under observation just before each time."""
        rows = self.outcomes

        def before(bounds: FloatArray) -> FloatArray:
            order = np.argsort(bounds)
            total = np.append(0, rows.weight[order].cumsum())
            return total[np.searchsorted(bounds[order], times)]

        start = rows.entry.min()  # at which its entrants already count
        entry = np.where(rows.entry > start, rows.entry, np.nextafter(start, -1))
        return before(entry) - before(rows.lower)

    def causes_among(self, cause: int | None) -> list[Any]:
        """Return the one cause asked for, or all; ``[None]`` for one kind of event."""
        found = [] if self.causes is None else np.setdiff1d(self.causes, 0).tolist()
        if cause is not None and cause not in found:
            raise ValueError(
                f"cause={cause!r} needs competing risks with events of that cause; the "
                f"causes in y are {found or 'none'}."
            )
        return (found or [None]) if cause is None else [cause]

    def estimate(self, cause: int | None = None) -> Estimate:
        """Return the model-free curve that suits the censoring."""
        rows = self.outcomes
        event, bounded = rows.lower == rows.upper, rows.upper < np.inf
        span = rows.entry.min(), np.where(bounded, rows.upper, rows.lower).max()
        # Those who enter at 0 are at risk of an event at 0.
        rows = replace(rows, entry=np.where(rows.entry > 0, rows.entry, -np.inf))
        if cause is not None:
            steps = aalen_johansen(
                rows.lower,
                event,
                np.asarray(self.causes == cause),
                rows.weight,
                rows.entry,
            )
            return Estimate("Aalen–Johansen", steps, *span)
        if (bounded & ~event).any():
            return Estimate("Turnbull", turnbull(rows), *span)
        steps = kaplan_meier(rows.lower, event, rows.weight, rows.entry)[0]
        return Estimate("Kaplan–Meier", steps, *span)

    def expected(
        self, times: FloatArray, level: float | None, cause: int | None = None
    ) -> Chart:
        """Return the model's version of `estimate`, at sorted times from its start."""
        start = self.outcomes.entry.min()
        if self.enters_late:
            return self._among_those_at_risk(times, level, cause)
        curve = self.curves.average(self.subjects)
        curve = curve.residual_life(start) if start > 0 else curve
        if cause is None:
            chart = curve._chart("survival", times - start, level)
        else:
            chart = curve._chart("incidence", times - start, level, cause=cause)
        return chart._replace(x=times, xlabel="Time")

    def _among_those_at_risk(
        self, times: FloatArray, level: float | None, cause: int | None
    ) -> Chart:
        """Accumulate the mean hazard of the rows at risk, as Kaplan–Meier does.

        With delayed entry the rows are survivors, and their mean curve is too high.
        After follow-up has ended, each subject counts by its chance of being alive.
        """
        entry, weight, last = self.outcomes.entry, self.outcomes.weight, self.exit.max()
        # The steps follow the events, where the rows at risk change fastest.
        exits = np.unique(self.exit[self.outcomes.upper < np.inf])
        extra = np.append(exits[:: len(exits) // 100 + 1], [entry.min(), last])
        grid = np.union1d(times, extra[extra < times[-1]])

        def exposure(rows: slice, left: Any, right: Any) -> FloatArray:
            time = np.minimum(self.exit[rows, None], right)
            time -= np.maximum(entry[rows, None], left)
            return weight[rows, None] * time.clip(0)

        total, hazard, of_cause = np.zeros((3, len(grid) - 1))
        for rows in blocks(len(entry), len(grid), BLOCK_SIZE):
            cumulative = self.curves[rows].cumulative_hazard(grid)
            entered = np.searchsorted(grid, entry[rows, None]).clip(max=len(grid) - 1)
            spent = cumulative[:, :-1] - np.take_along_axis(cumulative, entered, 1)
            alive = self.subjects[rows, None] * np.exp(-spent.clip(0))
            share = np.where(
                grid[1:] > last, alive, exposure(rows, grid[:-1], grid[1:])
            )
            rise = share * np.diff(cumulative)
            total += share.sum(axis=0)
            hazard += rise.sum(axis=0)
            if cause is not None:
                fall = -np.diff(np.exp(-cumulative))
                part = np.diff(self.curves[rows].incidence(grid, cause))
                of_cause += (rise * part / np.where(fall > 0, fall, np.inf)).sum(axis=0)
        steps = hazard / np.where(total > 0, total, 1)
        survival = np.exp(-np.append(0, steps.cumsum()))
        shown = np.searchsorted(grid, times)
        if cause is not None:
            rise = -np.diff(survival) * of_cause / np.where(hazard > 0, hazard, 1)
            values = np.append(0, rise.cumsum())[None, shown]
            return Chart(times, values, None, "Time", "Cumulative incidence")
        chart = Chart(
            times, survival[None, shown], None, "Time", "Survival probability"
        )
        if level is None:
            return chart

        order, so_far = np.argsort(self.curves.cumulative_hazard(last)), np.zeros(1)
        band, half = np.zeros((2, len(grid))), arguments.read_level(level) / 2
        for k, step in enumerate(steps):
            if step > 0:
                share = exposure(slice(None), grid[k], grid[k + 1])[:, 0]
                share = (share if share.any() else self.subjects)[order].cumsum()
                # Multiples of the golden ratio spread evenly, so the steps' rows
                # differ.
                evenly = (np.arange(_BAND_ROWS) + (k + 1) * golden % 1) / _BAND_ROWS
                some = self.curves[order[np.searchsorted(share, evenly * share[-1])]]
                draws = some.draws("cumulative_hazard", grid[k : k + 2]).sum(axis=0)
                rise = draws[1] - draws[0]
                so_far = so_far + rise * step / rise.mean()
            band[:, k + 1] = np.quantile(so_far, [0.5 + half, 0.5 - half])
        return chart._replace(band=np.exp(-band[:, None, shown]))
