"""Reading which columns act on what, and the priors that the user gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skflexsurv._data.features import Features
from skflexsurv._data.messages import first_few
from skflexsurv._typing import BoolArray
from skflexsurv.families._errors import ErrorModel
from skflexsurv.families._user_prior import UserPrior

_SELECTED_BY = {
    "coef": "location_features",
    "scale_coef": "scale_features",
    "cure_coef": "cure",
}


@dataclass(frozen=True)
class Specification:
    """The model's structure, on the coded columns.

    Attributes
    ----------
    columns : dict of ndarray
        A mask for ``"coef"`` and, if the model has them, ``"scale_coef"`` and
        ``"cure_coef"``. The last is empty for a cure fraction without covariates.
    n_groups : int
    error_priors, priors, coef_priors : dict
        The given priors, as `ErrorModel` and `Problem` take them.
    """

    columns: dict[str, BoolArray]
    n_groups: int
    error_priors: dict[str, UserPrior]
    priors: dict[str, UserPrior]
    coef_priors: dict[str, dict[int, UserPrior]]

    @classmethod
    def read(
        cls, params: Mapping[str, Any], features: Features, X: Any, model: ErrorModel
    ) -> Self:
        """Check an estimator's parameters against the training columns."""
        columns, positions = {}, np.arange(len(features.coded_names))
        for name, parameter in _SELECTED_BY.items():
            selection = params.get(parameter)
            if isinstance(selection, bool | np.bool_):
                selection = [] if selection else None
            if selection is not None:
                chosen = features.select(selection, X, parameter, allow_empty=True)
                columns[name] = np.isin(positions, chosen)
        if not columns.get("scale_coef", np.True_).any():
            del columns["scale_coef"]

        ranges = {"intercept": (-np.inf, np.inf), **model.ranges}
        if "cure_coef" in columns:
            ranges["cure_intercept"] = ranges["intercept"]
        if features.groups:
            ranges["group_sd"] = 0.0, np.inf
        vectors = [name for name, used in columns.items() if used.any()]

        own = cls(columns, len(features.groups), {}, {}, {})
        for name, value in (params["priors"] or {}).items():
            if name in vectors:
                by_column = _by_column(name, value, columns[name], features, X)
                own.coef_priors.update({name: by_column} if by_column else {})
            elif name in ranges:
                prior = UserPrior(value, *ranges[name])
                prior.check(repr(name))
                (own.error_priors if name in model.ranges else own.priors)[name] = prior
            else:
                hint = " The cv follows from shape and theta." * (name == "cv")
                raise ValueError(
                    f"priors names {name!r}, which this model does not estimate. It "
                    f"has {', '.join(map(repr, [*vectors, *ranges]))}.{hint}"
                )
        for name, parameter, default in (
            ("skew", "skew_prior", "auto"),
            ("shape", "shape_prior", "auto"),
            ("scale", "scale_prior_power", 1),
        ):
            if name in own.error_priors and not np.array_equal(
                params[parameter], default
            ):
                raise ValueError(
                    f"The prior on {name!r} is given twice: in priors and as "
                    f"{parameter}."
                )
        return own

    def given(self, name: str) -> BoolArray:
        """Return a mask of the columns that have a given prior in one predictor."""
        positions = np.arange(len(self.columns[name]))
        return np.isin(positions, list(self.coef_priors.get(name, ())))


def _by_column(
    name: str, value: Any, used: BoolArray, features: Features, X: Any
) -> dict[int, UserPrior]:
    """Read one distribution for all entries, a list of them, or a dict by column."""
    names, entries = features.coded_names, np.flatnonzero(used)
    parameter = f"priors[{name!r}]"
    items: list[tuple[Any, Any]]
    if isinstance(value, Mapping):
        items = [
            (
                [names.index(key)]  # also one level of a categorical column
                if features.named and key in names
                else features.select([key], X, parameter),
                distribution,
            )
            for key, distribution in value.items()
        ]
    elif isinstance(value, Sequence) and not isinstance(value, str):
        if len(value) != len(entries):
            raise ValueError(
                f"{parameter} has {len(value)} entries, for {len(entries)} "
                f"coefficients: {first_few([names[j] for j in entries])}."
            )
        items = [([j], one) for j, one in zip(entries, value, strict=True)]
    else:
        items = [(entries, value)]

    result: dict[int, UserPrior] = {}
    for chosen, distribution in items:
        prior = UserPrior(distribution)
        prior.check(f"{name!r} of {first_few([names[j] for j in chosen])}")
        for j in map(int, chosen):
            if not used[j]:
                raise ValueError(
                    f"{parameter} names {names[j]!r}, which {_SELECTED_BY[name]} "
                    "leaves out."
                )
            if j in result:
                raise ValueError(f"{parameter} gives the prior of {names[j]!r} twice.")
            result[j] = prior
    return result
