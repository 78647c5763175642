"""Tiles: runs of replicates that are computed together.

BLAS's last bits depend on the shapes of its arguments. So the size of a tile depends on the data
alone, never on the machine, and a replicate always has the same place in its tile.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .scheduler import check_cancelled

TILE_NUMBERS = 2**16
"""How many numbers a tile holds. Its temporary arrays then stay in the cache, and the C library
reuses their memory. It returns larger ones to the system, which can triple the time of a run."""

AHEAD_NUMBERS = 4_000_000
"""How many numbers are drawn at once for tiles that are larger than that. They take just under
32 MiB, the largest array that teaches the C library to keep free memory."""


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


class DrawnAhead:
    """Gives the draws of one tile after another, and makes those of large tiles several at a time.

    The C library keeps free memory of about twice the largest array that it has seen freed. If that
    array is one tile, a tile's temporaries go back to the system and are fetched again each time.
    Only draws that have a `size` and can be sliced are made ahead, and none from `last` on.
    """

    def __init__(self, draw: Callable[[int, int], Any], last: int) -> None:
        self.draw, self.last = draw, last
        self.tiles, self.first, self.end = 1, 0, 0
        self.held: Any = None

    def __call__(self, first: int, end: int) -> Any:
        if self.tiles == 1:
            drawn = self.draw(first, end)
            if getattr(drawn, "size", 0) > TILE_NUMBERS:
                self.tiles = min(8, AHEAD_NUMBERS // drawn.size) or 1
            return drawn
        if first < self.first or end > self.end:
            self.held, self.end = None, 0  # The next draws can then take its memory.
            ahead = max(end, min(self.last, first + self.tiles * (end - first)))
            self.held, self.first, self.end = self.draw(first, ahead), first, ahead
        return self.held[first - self.first : end - self.first]


def spans(start: int, stop: int, size: int) -> Iterator[tuple[int, int]]:
    """The range in pieces, cut at the multiples of `size`."""
    return ((tile.start, tile.stop) for tile in tiles(start, stop, size))


def joined(arrays: list[np.ndarray]) -> np.ndarray:
    """The arrays end to end. A single one is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
