"""Phrases shared by error messages."""

from collections.abc import Sequence

import numpy as np

from skflexsurv._typing import BoolArray

_SHOWN = 5


def first_few(items: Sequence[object] | np.ndarray) -> str:
    """List the first items and count the others."""
    shown = ", ".join(
        f"{item:g}" if isinstance(item, float) else repr(item)
        for item in np.asarray(items[:_SHOWN], object)
    )
    hidden = len(items) - _SHOWN
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def name_rows(selected: BoolArray) -> str:
    """Name the first selected rows by position."""
    rows = np.flatnonzero(selected)
    return f"{'rows' if len(rows) > 1 else 'row'} {first_few(rows)}"
