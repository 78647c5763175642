"""A pass over the rows in pieces that fit in memory, whether the data are there or on disk."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..data.dataset import Dataset
from ..data.stored import Stored
from ..data.table import Table
from ..draws.units import Units
from ..kernels.weights import BLOCK
from ..scheduler import check_cancelled

PIECE, LARGEST_PIECE = 2**21, 2**24
"""How many numbers a piece's features may hold: as a rule, and with many strata."""


@dataclass(frozen=True, eq=False)
class Piece:
    """Consecutive rows, with their group and cluster codes, and their place among the units."""

    table: Table
    groups: np.ndarray | None
    clusters: np.ndarray | None
    units: Units


@dataclass(frozen=True, eq=False)
class Share:
    """One task's rows: a part of the data, with the codes of its cells.

    Attributes
    ----------
    sizes, before
        For each stratum: its rows in all the data, and in the parts before this one.
    rows
        The most rows in a piece.
    """

    batches: Callable[[], Iterable[tuple[Table, np.ndarray | None]]]
    groups: np.ndarray | None
    clusters: np.ndarray | None
    strata: np.ndarray | None
    sizes: np.ndarray
    before: np.ndarray
    rows: int

    def pieces(self) -> Iterator[Piece]:
        before = self.before
        for table, cells in self._runs():
            check_cancelled()
            strata = _at(self.strata, cells)
            held = _sizes(strata, None, len(table), len(before))
            units = Units(self.sizes, strata, None, before, held)
            yield Piece(table, _at(self.groups, cells), _at(self.clusters, cells), units)
            before = before + held

    def _runs(self) -> Iterator[tuple[Table, np.ndarray | slice]]:
        for table, cells in self.batches():
            for start in range(0, len(table), self.rows):
                run = slice(start, start + self.rows)
                yield table.take(run), run if cells is None else cells[run]


def shares(data: Dataset | Stored, units: Units, width: int) -> list[Share]:
    """The data's parts, for features of `width` columns."""
    groups, clusters = (None if each is None else each.codes for each in (data.by, data.clusters))
    # Where clusters are drawn, a row's place in its stratum has no meaning.
    by_rows = units.clusters is None
    strata, sizes = (units.strata, units.sizes) if by_rows else (None, np.array([data.n]))
    rows = _piece_rows(width, len(sizes))
    found, before = [], np.zeros_like(sizes)
    for part in data.parts(rows):
        cells, own = part.cells, _at(strata, part.cells)
        found.append(
            Share(part.batches, _at(groups, cells), _at(clusters, cells), own, sizes, before, rows)
        )
        counts = _at(data.counts, cells)
        n = cells.stop - cells.start if counts is None else counts.sum()
        before = before + _sizes(own, counts, n, len(sizes))
    return found


def _piece_rows(width: int, strata: int) -> int:
    """Each piece draws one block too many in each stratum, so more strata want larger pieces."""
    blocks = min(max(PIECE // width // BLOCK, 32 * (strata - 1)), LARGEST_PIECE // width // BLOCK)
    return max(1, blocks) * BLOCK


def _at(codes: np.ndarray | None, cells: np.ndarray | slice) -> np.ndarray | None:
    return None if codes is None else codes[cells]


def _sizes(strata: np.ndarray | None, counts: np.ndarray | None, n: int, count: int) -> np.ndarray:
    """How many of `n` rows are in each stratum."""
    return np.array([n]) if strata is None else np.bincount(strata, counts, count).astype(np.int64)
