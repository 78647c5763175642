"""A pass over the rows in pieces that fit in memory, whether the data are there or on disk."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..data.dataset import Dataset
from ..data.stored import Stored
from ..data.table import Table
from ..draws.units import Units
from ..scheduler import check_cancelled

PIECE = 2**21
"""How many numbers a piece's features may hold."""


@dataclass(frozen=True, eq=False)
class Piece:
    """Consecutive rows, with their group and cluster codes, and their place among the units."""

    table: Table
    groups: np.ndarray | None
    clusters: np.ndarray | None
    units: Units


@dataclass(frozen=True, eq=False)
class Share:
    """One task's rows: a part of the data, with the codes of its cells and the rows before it."""

    load: Callable[[], tuple[Table, np.ndarray | None]]
    codes: list[np.ndarray | None]
    sizes: np.ndarray
    before: np.ndarray
    rows: int

    def pieces(self) -> Iterator[Piece]:
        table, cells = self.load()
        before = self.before
        for start in range(0, len(table), self.rows):
            check_cancelled()
            run = slice(start, start + self.rows)
            which = run if cells is None else cells[run]
            groups, clusters, strata = (None if c is None else c[which] for c in self.codes)
            piece = table.take(run)
            held = (
                np.array([len(piece)])
                if strata is None
                else np.bincount(strata, minlength=len(before))
            )
            yield Piece(piece, groups, clusters, Units(self.sizes, strata, None, before, held))
            before = before + held


def shares(data: Dataset | Stored, units: Units, width: int) -> list[Share]:
    """The data's parts, for features of `width` columns."""
    rows = max(1, PIECE // width // 4096) * 4096
    codes = [None if labels is None else labels.codes for labels in (data.by, data.clusters)]
    codes.append(units.strata if units.clusters is None else None)
    sizes = units.sizes if units.clusters is None else np.array([data.n])
    found, before = [], np.zeros_like(sizes)
    for part in data.parts(rows):
        own = [None if c is None else c[part.cells] for c in codes]
        found.append(Share(part.load, own, sizes, before, rows))
        counts = None if data.counts is None else data.counts[part.cells]
        if own[2] is not None:
            before = before + np.bincount(own[2], counts, len(sizes)).astype(np.int64)
        else:
            before = before + (
                part.cells.stop - part.cells.start if counts is None else counts.sum()
            )
    return found
