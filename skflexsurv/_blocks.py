"""Working through large arrays in pieces that fit the cache."""

from collections.abc import Iterator

TILE_SIZE = 32_768  # elements; a few temporaries of this size fit the L2 cache
BLOCK_SIZE = 2**20  # values held at once: 8 MB, and enough for tables to pay off


def blocks(length: int, width: int, size: int = TILE_SIZE) -> Iterator[slice]:
    """Cut ``length`` items of ``width`` elements each into blocks of about ``size``."""
    step = max(size // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, length, step))
