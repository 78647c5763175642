"""Tiles: runs of replicates that are computed together.

BLAS's last bits depend on the shapes of its arguments. So the size of a tile depends on the data
alone, never on the machine, and a replicate always has the same place in its tile.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .scheduler import check_cancelled

TILE_NUMBERS = 2**16
"""How many numbers a tile holds. Its temporary arrays then stay in the cache, and the C library
reuses their memory. It returns larger ones to the system, which can triple the time of a run."""


def tile_size(numbers: int, most: int = 256, room: int = TILE_NUMBERS) -> int:
    """How many replicates make a tile, if each takes so many `numbers`. It is a power of two."""
    fitting = room // (numbers or 1) or 1
    return min(most, 1 << (fitting.bit_length() - 1))


class Tile(NamedTuple):
    """The replicates from `first` to `end`, of which those from `start` to `stop` are wanted."""

    first: int
    end: int
    start: int
    stop: int

    @property
    def wanted(self) -> slice:
        """The places of the wanted replicates in the tile."""
        return slice(self.start - self.first, self.stop - self.first)

    def filled(self, wanted: np.ndarray) -> np.ndarray:
        """The wanted replicates' rows in their places, with the first in every other place."""
        if len(wanted) == self.end - self.first:
            return wanted
        rows = wanted[:1].repeat(self.end - self.first, axis=0)
        rows[self.wanted] = wanted
        return rows


def tiles(start: int, stop: int, size: int, short: int = 0) -> Iterator[Tile]:
    """The tiles that cover a range. A first tile of `short` replicates keeps short runs quick."""
    while start < stop:
        check_cancelled()
        first = start // size * size
        end = first + size
        if not first and 0 < short < size:
            first, end = (0, short) if start < short else (short, size)
        yield Tile(first, end, start, min(end, stop))
        start = end


def spans(start: int, stop: int, size: int) -> Iterator[tuple[int, int]]:
    """The range in pieces, cut at the multiples of `size`."""
    return ((tile.start, tile.stop) for tile in tiles(start, stop, size))


def joined(arrays: list[np.ndarray]) -> np.ndarray:
    """The arrays end to end. A single one is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
