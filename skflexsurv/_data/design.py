"""The design matrix: centring, whitening and aliased columns."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.constants import golden
from scipy.linalg import lapack

from skflexsurv._blocks import blocks
from skflexsurv._data.messages import name_rows
from skflexsurv._data.tables import dense
from skflexsurv._typing import BoolArray, FloatArray, IntArray
from skflexsurv.exceptions import UnidentifiedRowWarning

# A column is dependent if the earlier ones leave less than this share of its sd,
# which is wide enough for a dependency that has passed through single precision.
_DEPENDENT = 1e-6
_ROUNDING = 16 * np.finfo(float).eps  # relative error allowed for in a stored value
_BROKEN = 1e-4  # how far off the training rows' span a new row may lie, relatively
_BLOCK_SIZE = 65_536


def _blocks(X: FloatArray, at_least: int = 64) -> Iterator[slice]:
    return blocks(X.shape[0], X.shape[1], max(_BLOCK_SIZE, at_least * X.shape[1]))


def spread_subset(rows: IntArray, n_parameters: int) -> IntArray:
    """Return a few hundred of the rows, at uneven steps, as data can be periodic."""
    size = max(500, 4 * n_parameters)
    if len(rows) <= 2 * size:
        return rows
    return rows[np.unique((np.arange(size) * golden % 1 * len(rows)).astype(int))]


def _moments(
    X: FloatArray, weight: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the columns' means and sds, and a triangular root of their correlation.

    A QR decomposition is updated block by block: it needs no copy of ``X``, and
    resolves dependencies that a cross-product would round away.
    """
    origin = X[weight.argmax()]  # takes out large offsets, and constants exactly
    root_weight = np.sqrt(weight / weight.sum())
    width = X.shape[1] + 1
    root = np.empty((0, width))
    for rows in _blocks(X, at_least=4 * width):
        stack = np.empty((len(root) + len(X[rows]), width), order="F")
        stack[: len(root)] = root
        block = stack[len(root) :]
        block[:, 0] = 1
        np.subtract(X[rows], origin, out=block[:, 1:])
        block *= root_weight[rows, None]
        panel = min(4 + width // 16, 32, *stack.shape)
        root = np.triu(lapack.dgeqrt(panel, stack, overwrite_a=True)[0][:width])
    mean = origin + root[0, 1:] / root[0, 0]
    root = root[1:, 1:]
    sd = np.hypot.reduce(root, axis=0, initial=0.0)
    constant = sd <= _ROUNDING * np.abs(mean)
    sd[constant] = 1
    root[:, constant] = 0
    return mean, sd, root / sd


def _rarity(
    X: FloatArray, weight: FloatArray, mean: FloatArray, sd: FloatArray
) -> FloatArray:
    """Return how much more than its sd a column moves in the rows where it moves.

    The variance over the mean absolute deviation is half the gap between any two
    values, however rare one of them is. The result is 1 for a normal column.
    """
    deviation = sum(weight[rows] @ np.abs(X[rows] - mean) for rows in _blocks(X))
    ratio = deviation / (weight.sum() * sd * np.sqrt(2 / np.pi))
    return 1 / ratio.clip(100 * _DEPENDENT, 1)


def _independent_columns(
    root: FloatArray, noise: FloatArray, max_rank: int
) -> tuple[BoolArray, FloatArray]:
    """Select columns from left to right, and return the matrix that whitens them."""
    n_columns = root.shape[1]
    max_rank = min(max_rank, *root.shape)
    if 0 < max_rank == n_columns and np.abs(root.diagonal()).min() > _DEPENDENT:
        inverse = lapack.dtrtri(root)[0] * np.sign(root.diagonal())
        if (noise @ np.abs(inverse)).max() < 1 / 2:
            return np.full(n_columns, True), inverse

    kept = np.full(n_columns, False)
    axes = np.zeros((max_rank, len(root)))
    whiten = np.zeros((max_rank, n_columns))
    rank = 0
    for column in range(n_columns):
        if rank == max_rank:
            break
        residual = root[:, column].copy()
        along = np.zeros(rank)
        for _ in range(2):  # the second pass restores orthogonality
            step = axes[:rank] @ residual
            residual -= step @ axes[:rank]
            along += step
        combination = np.append(-along @ whiten[:rank, :column], 1)
        length = np.linalg.norm(residual)
        if length > max(_DEPENDENT, np.abs(combination) @ noise[: column + 1]):
            kept[column] = True
            axes[rank] = residual / length
            whiten[rank, : column + 1] = combination / length
            rank += 1
    return kept, whiten[:rank].T


def _principal_axes(
    root: FloatArray, noise: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the axes along which the columns vary, and the sd along each."""
    _, spread, axes = np.linalg.svd(root, full_matrices=False)
    varies = spread > np.maximum(_DEPENDENT, np.abs(axes) @ noise)
    # A fixed sign for each axis, so that equivalent data give the same draws.
    axes *= np.copysign(1, axes @ np.sqrt(np.arange(2, len(noise) + 2)))[:, None]
    return axes[varies].T, spread[varies]


@dataclass(frozen=True)
class Design:
    """The linear map from whitened coefficients ``b`` to the user's.

    Attributes
    ----------
    mean, sd : ndarray of shape (columns,)
        Weighted. The sd is the unit in which columns are standardised: 1 for a
        constant column, and larger than the plain sd for a tempered one.
    basis : ndarray of shape (columns, rank)
        ``(X - mean) @ basis`` has identity weighted covariance, and
        ``coef = basis @ b``. Rows of aliased columns are zero.
    aliased : ndarray of shape (columns,)
        Constant or, under the flat prior, dependent on earlier columns.
    constant : ndarray of shape (columns,)
        Whether each column is constant.
    spread : ndarray of shape (rank,)
        Under the proper prior, the sd of the standardised data along each of their
        principal axes, which ``basis`` follows. Ones under the flat prior.
    log_volume : float
        Under the flat prior, the log absolute determinant of ``basis[~aliased]``.
    span : ndarray of shape (whitened columns, rank), or None
        Orthonormal axes of the standardised rows, if the columns are dependent
        for another reason than a lack of rows.
    flat : bool
        Whether this is the design for the flat prior.
    used : ndarray of shape (columns,)
        Whether each column is in the predictor. The others count as aliased.
    whitened : ndarray of shape (columns,)
        The columns that are whitened together, and of which all the above holds. Each
        other column that is not aliased is only standardised, and has an axis of its
        own at the end of ``basis``.
    """

    mean: FloatArray
    sd: FloatArray
    basis: FloatArray
    aliased: BoolArray
    constant: BoolArray
    spread: FloatArray
    log_volume: float
    span: FloatArray | None
    flat: bool
    used: BoolArray
    whitened: BoolArray

    @property
    def rank(self) -> int:
        """The number of axes."""
        return self.basis.shape[1]

    def axes_of(self, columns: Sequence[int]) -> IntArray:
        """Return the axes of columns that have their own."""
        return self.basis[columns].argmax(axis=1)

    def whiten(self, X: FloatArray) -> FloatArray:
        """Return the rows' coordinates; ``X`` may end in a column of groups."""
        return (self.basis.T @ (X[:, : len(self.mean)] - self.mean).T).T

    @classmethod
    def of_columns(
        cls,
        X: FloatArray,
        weight: FloatArray,
        flat: bool,
        tempered: bool,
        used: BoolArray,
        given: BoolArray,
        whiten: bool = True,
    ) -> Self:
        """Return the design of the ``used`` columns, with an entry for every column.

        A column with a ``given`` prior always has its own axis, even if it is constant.
        Unless ``whiten``, so has every column that varies.
        """
        together = used & ~given & whiten
        if together.all() and X.shape[1] == len(used):
            return cls.from_data(X, weight, flat, tempered)
        first, second = np.flatnonzero(together), np.flatnonzero(used & ~together)
        joint = cls.from_data(X[:, first], weight, flat, tempered)
        single = cls.from_data(X[:, second], weight, False, tempered)
        own = second[given[second] | ~single.constant]

        def entries(name: str, otherwise: float) -> Any:
            values = np.full(len(used), otherwise, getattr(joint, name).dtype)
            values[first], values[second] = getattr(joint, name), getattr(single, name)
            return values

        sd, aliased = entries("sd", 1), entries("aliased", True) & ~given
        basis = np.zeros((len(used), joint.rank + len(own)))
        basis[first, : joint.rank] = joint.basis
        basis[own, joint.rank + np.arange(len(own))] = 1 / sd[own]
        return replace(
            joint,
            mean=entries("mean", 0),
            sd=sd,
            basis=basis,
            aliased=aliased,
            constant=entries("constant", False),
            spread=np.append(joint.spread, np.ones(len(own))),
            used=used,
            whitened=together,
        )

    @classmethod
    def from_data(
        cls, X: FloatArray, weight: FloatArray, flat: bool, tempered: bool = False
    ) -> Self:
        """Decompose ``X``; rows of weight zero play no part.

        A rare category's sd is tiny, so that a prior on its standardised coefficient
        allows vast effects. ``tempered`` gives such columns a larger unit.
        """
        mean, sd, root = _moments(X, weight)
        constant = np.count_nonzero(root, axis=0) == 0
        if tempered:
            rarity = np.where(constant, 1, _rarity(X, weight, mean, sd))
            sd, root = sd * rarity, root / rarity
        noise = np.where(constant, 0, _ROUNDING * np.abs(mean) / sd)
        max_rank = int(np.count_nonzero(weight)) - 1
        if flat:
            kept, whiten = _independent_columns(root, noise, max_rank)
            aliased, spread = ~kept, np.ones(whiten.shape[1])
            log_volume = np.log(np.abs(whiten[kept].diagonal()) / sd[kept]).sum()
            axes = None
            if aliased.any():
                axes = np.linalg.qr(root.T @ (root @ whiten))[0]
        else:
            axes, spread = _principal_axes(root, noise)
            axes[constant] = 0
            aliased, whiten, log_volume = constant, axes / spread, 0.0
            if len(spread) == len(sd) or 0 < max_rank <= len(spread):
                axes = None
        basis, every = whiten / sd[:, None], np.full(len(sd), True)
        volume = float(log_volume)
        return cls(
            mean, sd, basis, aliased, constant, spread, volume, axes, flat, every, every
        )

    def identify(self, X: Any) -> Any:
        """Return rows for which ``intercept + rows @ coef`` is the right prediction.

        A row that breaks a dependency among the training columns gets a warning.
        Under the flat prior it is projected onto the training rows' span, which
        gives the prediction of the minimum-norm coefficients; the proper prior
        already covers it.
        """
        if self.span is None:
            return X
        identified, columns = X, np.flatnonzero(self.whitened)
        mean = self.mean[columns]
        sd = self.sd[columns]
        constant = self.constant[columns]
        broken = np.full(X.shape[0], False)
        slack = _ROUNDING * np.abs(mean / sd)[~constant].sum()
        for rows in _blocks(X):
            z = (dense(X[rows]).take(columns, axis=1) - mean) / sd
            moved = np.abs(z[:, constant]) > _DEPENDENT * np.abs(mean[constant])
            z[:, constant] = 0
            projected = z @ self.span @ self.span.T
            allowed = _BROKEN * (1 + np.abs(z).max(axis=1)) + slack
            outside = np.abs(z - projected).max(axis=1) > allowed
            broken[rows] = outside | moved.any(axis=1)
            if self.flat and outside.any():
                identified = dense(X, copy=True) if identified is X else identified
                identified[rows][np.ix_(outside, columns)] = (
                    mean + sd * projected[outside]
                )
        if broken.any():
            source = "the minimum-norm coefficients" if self.flat else "the prior"
            warnings.warn(
                f"The training data do not identify {name_rows(broken)} of X: a column "
                "that was constant, or a combination of others, no longer is (an "
                f"unseen category does this). The prediction relies on {source}.",
                UnidentifiedRowWarning,
                stacklevel=4,
            )
        return identified

    def leverage(self, X: FloatArray) -> FloatArray:
        """Return each row's squared norm in whitened coordinates."""
        result = np.empty(len(X))
        for rows in _blocks(X):
            whitened = self.whiten(X[rows])
            result[rows] = np.einsum("ij,ij->i", whitened, whitened)
        return result
