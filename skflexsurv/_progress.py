"""The progress bar."""

import sys
from typing import Self

from tqdm import tqdm

_DELAY_SECONDS = 2


class Progress:
    """Counts evaluations of the posterior against a total that grows as needed."""

    def __init__(self, verbose: bool | int | str = False) -> None:
        self.done = 0.0
        automatic = verbose == "auto"
        hidden: bool | None = not verbose
        if automatic and "ipykernel" not in sys.modules:
            hidden = None  # tqdm's word for "unless on a terminal"
        self._bar = tqdm(
            desc="Sampling",
            bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
            total=1,
            delay=_DELAY_SECONDS if automatic else 0,
            leave=not automatic,
            disable=hidden,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.close()

    def expect(self, evaluations: int) -> None:
        """Announce how much work is now thought to remain."""
        self._bar.total = self._bar.n + evaluations

    def advance(self, evaluations: float) -> None:
        """Record work done."""
        self.done += evaluations
        self._bar.total = max(self._bar.total, self._bar.n + evaluations)
        self._bar.update(evaluations)
