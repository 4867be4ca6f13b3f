"""The columns of ``X``, and how each is coded for the model."""

import warnings
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Self

import numpy as np
from scipy import sparse

from skflexsurv._data import tables
from skflexsurv._data.messages import first_few, name_rows
from skflexsurv._data.tables import Label
from skflexsurv._typing import FloatArray, IntArray
from skflexsurv.exceptions import UnidentifiedRowWarning

_DIGEST_BYTES = 5  # a float holds such codes exactly


@dataclass(frozen=True)
class Features:
    """The training columns. ``vars`` of this holds built-in values only.

    A numeric column is coded as itself, and a categorical one as an indicator for
    each level but its first. The column of groups is no covariate.

    Attributes
    ----------
    names : list of str
        Of the columns of ``X``: their own, or ``x0``, ``x1``, ...
    named : bool
        Whether the names are their own.
    levels : dict
        For the position of each categorical column, the levels that occur, in order,
        each with its share of the training weight.
    group : int or None
        The position of the column of groups.
    groups : list
        Their labels, in the order of their codes.
    """

    names: list[str]
    named: bool
    levels: dict[int, dict[Label, float]] = field(default_factory=dict)
    group: int | None = None
    groups: list[Label] = field(default_factory=list)

    @classmethod
    def numeric(cls, n_columns: int, names: Any = None) -> Self:
        """Describe columns of numbers."""
        if names is None:
            return cls([f"x{j}" for j in range(n_columns)], named=False)
        return cls([str(name) for name in names], named=True)

    @classmethod
    def learn(
        cls, table: Any, names: Any, weight: FloatArray, group_feature: Any = None
    ) -> Self:
        """Find the levels and groups in the result of `tables.as_table`."""
        plain = cls.numeric(table.shape[1], names)
        group, groups = None, list[Label]()
        if group_feature is not None:
            group = plain._position(group_feature, "group_feature")
            groups = _group_labels(table, group, plain.names[group], weight)
        levels = {}
        for j in tables.categorical_columns(table):
            if j != group:
                codes, labels = tables.factorize(tables.column(table, j))
                tables.refuse_missing(codes < 0, plain.names[j])
                shares = (np.bincount(codes, weight) / weight.sum()).tolist()
                levels[j] = {k: s for k, s in zip(labels, shares, strict=True) if s}
        return cls(plain.names, plain.named, levels, group, groups)

    def _coded(self) -> list[tuple[int, str]]:
        """Return the source column and the name of each coded covariate."""
        coded = []
        for j, name in enumerate(self.names):
            if j in self.levels:
                coded += [(j, f"{name}={level}") for level in list(self.levels[j])[1:]]
            elif j != self.group:
                coded.append((j, name))
        return coded

    @property
    def coded_names(self) -> list[str]:
        """The name of each coded covariate, such as ``Celltype=large``."""
        return [name for _, name in self._coded()]

    def encode(self, table: Any, *, training: bool = False) -> Any:
        """Return the coded covariates and then, if there are groups, their codes.

        The result is sparse if ``table`` is, and may share its memory.
        """
        plain = [j for j, _ in self._coded() if j not in self.levels]
        numbers = tables.numbers(table, plain, self.names)
        if len(plain) == len(self.names):
            return numbers
        parts, start = [], 0
        for j in self.levels:
            stop = np.searchsorted(plain, j)
            parts += [numbers[:, start:stop], self._indicators(table, j, training)]
            start = int(stop)
        parts.append(numbers[:, start:])
        if self.group is not None:
            parts.append(self._group_codes(table, self.group)[:, None])
        if sparse.issparse(numbers):
            return sparse.hstack(list(map(sparse.csr_array, parts)), "csr", float)
        return np.ascontiguousarray(np.hstack(parts, dtype=float))

    def _indicators(self, table: Any, position: int, training: bool) -> FloatArray:
        """Code one categorical column.

        An unseen level gets the training shares of the known ones, and so their
        average effect, which does not depend on which of them comes first.
        """
        name, shares = self.names[position], self.levels[position]
        codes, labels = tables.factorize(tables.column(table, position))
        tables.refuse_missing(codes < 0, name)
        known = {level: k for k, level in enumerate(shares)}
        index = np.array([known.get(label, -1) for label in labels])[codes]
        unseen = [label for label in labels if label not in known]
        if unseen and not training:  # in training, only rows of weight 0 are unseen
            warnings.warn(
                f"Column {name!r} of X has the unseen category {first_few(unseen)} in "
                f"{name_rows(index < 0)}. It is given the average effect of the "
                f"training categories, {first_few(list(shares))}.",
                UnidentifiedRowWarning,
                stacklevel=6,
            )
        indicators = (index[:, None] == np.arange(1, len(shares))).astype(float)
        indicators[index < 0] = list(shares.values())[1:]
        return indicators

    def _group_codes(self, table: Any, position: int) -> IntArray:
        """Return group codes; each unknown label, and each missing one, is new.

        A new label's code is the same in every call, so that it keeps its effect.
        """
        codes, labels = tables.factorize(tables.column(table, position))
        known = {label: k for k, label in enumerate(self.groups)}
        numbers = [known[v] if v in known else len(known) + _digest(v) for v in labels]
        unlabelled = len(known) + 256**_DIGEST_BYTES + np.arange(len(codes))
        return np.where(codes < 0, unlabelled, np.array([*numbers, 0])[codes])

    def _position(self, key: Any, parameter: str) -> int:
        """Return the position of the column that a name or a position stands for."""
        n_columns = len(self.names)
        if isinstance(key, str):
            if not self.named:
                raise ValueError(
                    f"{parameter} names the column {key!r}, but X has no column names. "
                    'Pass a DataFrame, call set_output(transform="pandas") on the '
                    "pipeline, or give positions."
                )
            if key in self.names:
                return self.names.index(key)
            whole = " A categorical column is selected whole." * (
                key in self.coded_names
            )
            raise ValueError(
                f"{parameter} names {key!r}, which is no column of X. The columns are "
                f"{first_few(self.names)}.{whole}"
            )
        if isinstance(key, bool) or not isinstance(key, int | np.integer):
            raise ValueError(
                f"{parameter} takes names or positions of columns; got {key!r}."
            )
        if not -n_columns <= key < n_columns:
            raise ValueError(
                f"{parameter} has the position {key}, but X has {n_columns} columns."
            )
        return int(key % n_columns)

    def select(
        self, selection: Any, X: Any, parameter: str, *, allow_empty: bool = False
    ) -> IntArray:
        """Return the sorted indices of the coded covariates that a selection means.

        A selection is ``"all"``, names or positions, a mask, or a callable that
        returns one of those from ``X``. ``allow_empty`` lets ``[]`` select nothing.
        """
        if isinstance(selection, str) and selection == "all":
            chosen, deliberate = list(range(len(self.names))), True
        else:
            keys = selection(X) if callable(selection) else selection
            keys = list(keys) if np.iterable(keys) and not np.isscalar(keys) else [keys]
            deliberate = not keys and not callable(selection)
            if keys and all(isinstance(key, bool | np.bool_) for key in keys):
                if len(keys) != len(self.names):
                    raise ValueError(
                        f"{parameter} is a mask of length {len(keys)}, but X has "
                        f"{len(self.names)} columns."
                    )
                chosen = np.flatnonzero(keys).tolist()
            else:
                chosen = [self._position(key, parameter) for key in keys]
                if self.group in chosen and not callable(selection):
                    raise ValueError(
                        f"{parameter} includes {self.names[self.group]!r}, but that is "
                        "the group_feature, which is no covariate."
                    )
        if not set(chosen) - {self.group} and not (allow_empty and deliberate):
            raise ValueError(
                f"{parameter}={selection!r} selects no column of X. The columns are "
                f"{first_few(self.names) or 'none'}."
            )
        return np.flatnonzero(np.isin([j for j, _ in self._coded()], chosen))


def _digest(label: Label) -> int:
    """Return a number that depends on the label alone; 7 and 7.0 are one label."""
    whole = isinstance(label, float) and label.is_integer()
    text = repr(int(label) if whole else label).encode()
    return int.from_bytes(blake2b(text, digest_size=_DIGEST_BYTES).digest())


def _group_labels(
    table: Any, position: int, name: str, weight: FloatArray
) -> list[Label]:
    codes, labels = tables.factorize(tables.column(table, position))
    if (codes < 0).any():
        raise ValueError(
            f"The group_feature {name!r} is missing in {name_rows(codes < 0)}. Drop "
            "those rows, or give them labels: one each, if they are unrelated."
        )
    if np.ptp(codes[weight > 0]) == 0:
        raise ValueError(
            f"The group_feature {name!r} holds a single group, whose effect cannot be "
            "told from the intercept. Leave out group_feature, and drop that column."
        )
    return labels
