"""Rows in memory or on disk, behind one way of passing over them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from ..arrays import taken
from ..kernels.weights import BLOCK
from ..scheduler import check_cancelled
from .columns import Labels, codes_of
from .table import COUNTS, Table

if TYPE_CHECKING:
    from .dataset import Dataset
    from .request import Request

Found = TypeVar("Found")

Batches = Callable[[], Iterable[tuple[Table, np.ndarray | None]]]
"""Reads a run of rows a table at a time, each with its rows' cells (None: one row in each)."""

HELD_NUMBERS = 2**23
"""Features of up to this many numbers are made once. Larger ones are made a chunk at a time."""

CHUNK_NUMBERS, MOST_CHUNK_NUMBERS = 2**21, 2**24
"""How many numbers the features of a chunk may hold: as a rule, and with many strata."""


class Source:
    """Checked rows with their labels. A `Dataset` holds them, and `Stored` leaves them on disk.
    `Counted` holds each distinct row once.

    Labels are kept by cell, which is a set of rows that share all their labels. In memory each row
    is a cell of its own. `Dataset` says what each kind of label is.

    Attributes
    ----------
    sample
        Rows that are at hand: all of them in memory, and a few of every level on disk.
    in_memory
        Whether the sample is the rows themselves, one by one.
    tasks_per_pass
        Among about how many tasks a pass is shared. It is few if rows are costly to read again.
    """

    in_memory: ClassVar[bool] = False
    tasks_per_pass: ClassVar[int] = 8

    if TYPE_CHECKING:

        @property
        def sample(self) -> Dataset: ...

    @property
    def cells(self) -> Dataset:
        """A row for each cell, with its labels and its count."""
        return self.sample

    @property
    def request(self) -> Request:
        return self.sample.request

    @property
    def notes(self) -> tuple[str, ...]:
        return self.sample.notes

    @property
    def n(self) -> int:
        return int(self.cells.table.columns[COUNTS].sum())

    @property
    def counts(self) -> np.ndarray | None:
        """The number of rows in each cell, or None if it is always 1."""
        return self.cells.table.counts

    @property
    def by(self) -> Labels | None:
        return self.cells.by

    @property
    def domains(self) -> Labels | None:
        return self.cells.domains

    @property
    def strata(self) -> Labels | None:
        return self.cells.strata

    @property
    def clusters(self) -> Labels | None:
        return self.cells.clusters

    @property
    def pairs(self) -> Labels | None:
        return self.cells.pairs

    @property
    def is_weighted(self) -> bool:
        """Whether the rows have sampling weights that are not all equal."""
        return self.sample.table.weights is not None

    def can_hold(self, width: int) -> bool:
        """Whether `width` numbers for every row can be made at once, and not a chunk at a time."""
        return self.in_memory and self.n * width <= HELD_NUMBERS

    def identity(self) -> object:
        """What tells these data from others, for a checkpoint."""
        raise NotImplementedError

    def load(self, reason: str) -> Dataset:
        """All rows in memory. If they do not fit, the error gives `reason`."""
        raise NotImplementedError

    def runs(self, rows: int) -> list[tuple[Batches, slice]]:
        """The rows in runs that one task can read, of about `rows` each, with their cells."""
        raise NotImplementedError

    def map(self, name: str, function: Callable[[Any], Any], shards: list[Shard]) -> Iterator[Any]:
        """`function` of each shard, in order, computed wherever its rows are cheapest to reach."""
        raise NotImplementedError

    def reduce(
        self,
        name: str,
        function: Callable[[Chunk], Found],
        width: int,
        segments: np.ndarray | None = None,
    ) -> Iterator[Found]:
        """One pass over the rows: `function` of each chunk, in order. See `shards`."""
        for found in self.map(name, partial(_of_chunks, function), self.shards(width, segments)):
            yield from found

    def total(
        self,
        name: str,
        function: Callable[[Chunk], Found],
        width: int,
        segments: np.ndarray | None = None,
    ) -> Found:
        """Return the sum of what `reduce` gives. Rows in memory stay whole, as one chunk."""
        return reduce(add, self.reduce(name, function, width, segments))

    def shards(self, width: int, segments: np.ndarray | None = None) -> list[Shard]:
        """Each task's rows, in chunks that leave room for `width` numbers for each row.

        `segments` gives each cell a code, such as its stratum. A chunk then knows how many rows of
        each code come before it.
        """
        count = 1 if segments is None else int(segments.max()) + 1
        rows, before, shards = _chunk_rows(width, count), np.zeros(count, np.int64), []
        labels = codes_of(self.domains), codes_of(self.clusters)
        for batches, cells in self.runs(rows):
            groups, clusters, own, counts = (
                taken(codes, cells) for codes in (*labels, segments, self.counts)
            )
            shards.append(Shard(batches, groups, clusters, own, before, rows))
            n = cells.stop - cells.start if counts is None else counts.sum()
            before = before + _sizes(own, counts, n, count)
        return shards


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows that fit in memory, with the codes of their labels.

    Attributes
    ----------
    before, held
        For each segment, the number of its rows before this chunk, and in it. They are None if
        the chunk is all the rows.
    """

    table: Table
    groups: np.ndarray | None
    clusters: np.ndarray | None
    segments: np.ndarray | None = None
    before: np.ndarray | None = None
    held: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Shard:
    """The rows that one task reads, with the codes of their cells. A chunk has at most `rows`."""

    batches: Batches
    groups: np.ndarray | None
    clusters: np.ndarray | None
    segments: np.ndarray | None
    before: np.ndarray
    rows: int

    def chunks(self) -> Iterator[Chunk]:
        before = self.before
        for table, cells in self.batches():
            for start in range(0, len(table), self.rows):
                check_cancelled()
                run = slice(start, start + self.rows)
                own, rows = run if cells is None else cells[run], table.take(run)
                segments = taken(self.segments, own)
                held = _sizes(segments, None, len(rows), len(before))
                yield Chunk(
                    rows, taken(self.groups, own), taken(self.clusters, own), segments, before, held
                )
                before = before + held


def _of_chunks(function: Callable[[Chunk], Found], shard: Shard) -> list[Found]:
    return [function(chunk) for chunk in shard.chunks()]


def _chunk_rows(width: int, segments: int) -> int:
    """A chunk draws one block too many in each segment, so more segments want larger chunks."""
    usual, most = (numbers // width // BLOCK for numbers in (CHUNK_NUMBERS, MOST_CHUNK_NUMBERS))
    return max(1, min(max(usual, 32 * (segments - 1)), most)) * BLOCK


def _sizes(codes: np.ndarray | None, counts: np.ndarray | None, n: int, count: int) -> np.ndarray:
    """How many of `n` rows have each code."""
    return np.array([n]) if codes is None else np.bincount(codes, counts, count).astype(np.int64)
