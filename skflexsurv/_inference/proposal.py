"""A density close to the posterior that is quick to draw from and to evaluate."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln

from skflexsurv._inference.approximation import Normal
from skflexsurv._inference.conditional import Conditional
from skflexsurv._typing import FloatArray

_SLICE_RANKS = np.array([0.0, 0.12, 0.5, 0.88, 1.0])
_WIDE_DF = 3.0


@dataclass(frozen=True)
class StudentMixture:
    """A mixture of multivariate t distributions; components run along axis 0."""

    share: FloatArray
    mean: FloatArray
    factor: FloatArray
    df: FloatArray

    @classmethod
    def guarded(cls, normal: Normal, df: float, guard: float) -> Self:
        """Return one t, but for a share ``guard`` that is wider and heavier."""
        widening = 1 + 2 / np.sqrt(len(normal.mean) + 1)
        return cls(
            np.array([1 - guard, guard]),
            np.stack([normal.mean] * 2),
            np.stack([normal.factor * np.sqrt(1 - 1 / df), normal.factor * widening]),
            np.array([df, _WIDE_DF]),
        )

    @classmethod
    def sliced(cls, points: FloatArray, weight: FloatArray, ess: float) -> Self:
        """Fit a t to each of five overlapping slices along the first coordinate.

        The end slices are repeated, stretched along it, and one component is wide:
        a tail that the points have missed then shows up in the next batch.
        """
        order = np.argsort(points[0])
        rank = np.empty(len(weight))
        rank[order] = np.cumsum(weight[order]) - weight[order] / 2
        member = [
            np.interp(rank, _SLICE_RANKS, row) for row in np.eye(len(_SLICE_RANKS))
        ]
        weights = np.array([*member, np.ones(len(weight))]) * weight
        share = weights.sum(axis=1) + 1e-12
        weights /= share[:, None]
        mean = weights @ points.T
        away = points - mean[:, :, None]
        covariance = (away * weights[:, None]) @ away.transpose(0, 2, 1)
        pooled = (2 / (2 + share * ess))[:, None, None]
        factor = np.linalg.cholesky((1 - pooled) * covariance + pooled * covariance[-1])

        ends = [0, len(_SLICE_RANKS) - 1]
        stretched = factor[ends]
        stretched[:, :, 0] *= 3
        factor[-1] *= 1.8
        share[-1] = 0.04
        share = np.append(share, [0.025, 0.025])
        df = np.full(len(share), 10.0)
        df[-3:] = _WIDE_DF, 5.0, 5.0
        factor[:-1] *= 0.95
        return cls(
            share / share.sum(),
            np.vstack([mean, mean[ends]]),
            np.concatenate([factor, stretched]),
            df,
        )

    def sample(self, size: int, rng: np.random.Generator) -> FloatArray:
        """Return independent points, of shape (dimension, size)."""
        parts = []
        counts = rng.multinomial(size, self.share)
        for count, mean, factor, df in zip(
            counts, self.mean, self.factor, self.df, strict=True
        ):
            normal = rng.standard_normal((len(mean), count))
            normal *= np.sqrt(df / rng.chisquare(df, count))
            parts.append(mean[:, None] + factor @ normal)
        return np.hstack(parts).take(rng.permutation(size), axis=1)

    def log_density(self, points: FloatArray) -> FloatArray:
        """Return the log density of each point."""
        dimension, df = len(points), self.df
        standard = np.linalg.inv(self.factor) @ (points - self.mean[:, :, None])
        terms = np.einsum("cdn,cdn->cn", standard, standard)
        terms /= df[:, None]
        np.log1p(terms, out=terms)
        terms *= -(df[:, None] + dimension) / 2
        terms += (
            np.log(self.share)
            + gammaln((df + dimension) / 2)
            - gammaln(df / 2)
            - dimension / 2 * np.log(np.pi * df)
            - np.log(self.factor.diagonal(axis1=1, axis2=2)).sum(axis=1)
        )[:, None]
        top = terms.max(axis=0)
        terms -= top
        return top + np.log(np.exp(terms, out=terms).sum(axis=0))


def _spherical(dimension: int, df: float, guard: float) -> StudentMixture:
    return StudentMixture.guarded(
        Normal(np.zeros(dimension), np.eye(dimension)), df, guard
    )


@dataclass(frozen=True)
class Proposal:
    """A mixture for the lead, times a t for the coefficients given the lead."""

    lead: StudentMixture
    conditional: Conditional
    standard: StudentMixture

    @classmethod
    def from_normal(cls, normal: Normal, n_lead: int, n_events: float) -> Self:
        """Give the normal tails that are the heavier, the fewer the events."""
        n_coef = len(normal.mean) - n_lead
        df = 4 + n_events / 40
        guard = 0.01 + 0.3 / df
        lead = Normal(normal.mean[:n_lead], normal.factor[:n_lead, :n_lead])
        return cls(
            StudentMixture.guarded(lead, min(df, 40), guard),
            Conditional.from_normal(normal, n_lead),
            _spherical(n_coef, min(df + n_coef, 20 + 8 * n_coef), guard / 2),
        )

    @classmethod
    def fit(
        cls,
        normal: Normal,
        n_lead: int,
        points: FloatArray,
        weight: FloatArray,
        ess: float,
    ) -> Self:
        """Fit to points whose weights sum to 1 and are worth ``ess`` draws."""
        conditional = Conditional.fit(normal, n_lead, points, weight, ess)
        n_coef = len(points) - n_lead
        # The squared radius has relative variance 2 / n_coef + 2 / (df - 4), roughly.
        squares = (conditional.standardise(points)[0] ** 2).sum(axis=0)
        excess = (squares - n_coef) ** 2 @ weight - 2 * n_coef
        df = 4 + 1 / (max(excess, 0) / (2 * n_coef**2 + 1) + 1 / (8 + 4 * n_coef))
        return cls(
            StudentMixture.sliced(points[:n_lead], weight, ess),
            conditional,
            _spherical(n_coef, df, 0.01 + 0.25 / df),
        )

    def sample(
        self, size: int, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Return independent points and their log densities."""
        lead, standard = self.lead.sample(size, rng), self.standard.sample(size, rng)
        points, log_jacobian = self.conditional.place(lead, standard)
        return points, self._log_density(lead, standard) - log_jacobian

    def log_density(self, points: FloatArray) -> FloatArray:
        """Return the log density of each point."""
        standard, log_jacobian = self.conditional.standardise(points)
        lead = points[: len(points) - len(standard)]
        return self._log_density(lead, standard) - log_jacobian

    def _log_density(self, lead: FloatArray, standard: FloatArray) -> FloatArray:
        return self.lead.log_density(lead) + self.standard.log_density(standard)
