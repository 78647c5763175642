"""Data that stay on disk. Once they are surveyed, only tasks read their rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, pairwise, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from ..errors import RunError
from ..frames import Column, as_column, cells_of, joined
from ..hashing import checksum
from ..memory import check_room_for_rows
from ..scheduler import Runner
from .amounts import with_weights
from .columns import Role
from .dataset import Dataset
from .partitions import Partition
from .reading import as_table, drop_gaps, read
from .request import CLUSTERS, STRATA, Request, labels_in
from .source import Batches, Source
from .table import Table

BY, LEVELS = Role("by"), Role("levels")


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads one partition, whose frames must have the `checksums` that the survey found."""

    partition: Partition
    request: Request
    series: bool
    checksums: Sequence[int] = ()
    mean_weight: float | None = None

    def table(self, frame: pd.DataFrame) -> Table:
        return as_table(frame.iloc[:, 0] if self.series else frame, self.request)

    def labels(self, table: Table) -> dict[Role, list[Column]]:
        """Return the columns that sort rows into compared groups, levels, strata and clusters."""
        request, groups = self.request, self.request.grouping(table)
        return {
            BY: [] if groups is None else [groups],
            LEVELS: [labels_in(table, splitter) for splitter in request.splitters],
            STRATA: [table.columns[label] for label in request.label_columns(STRATA)],
            CLUSTERS: [table.columns[label] for label in request.label_columns(CLUSTERS)],
        }

    def frames(self) -> Iterator[pd.DataFrame]:
        for frame, expected in zip_longest(filter(len, self.partition.frames()), self.checksums):
            if frame is None or checksum(frame) != expected:
                raise RunError(
                    "A partition has changed since it was first read. The data must not change, "
                    "or be random, while they are resampled: run the call again on fixed data."
                )
            yield frame

    def batches(self, groups: np.ndarray | None) -> Iterator[tuple[Table, np.ndarray]]:
        """Yield the complete rows and their cells.

        `groups` has each cell's group, if `mu` needs it.
        """
        first_cell = 0
        for frame in self.frames():
            table = drop_gaps(self.table(frame), self.request)[0]
            if not len(table):
                continue
            table = with_weights(table, self.request, self.mean_weight)
            cells, count = cells_of(chain(*self.labels(table).values()), len(table))
            cells = cells + first_cell if first_cell else cells
            first_cell += count
            if mu := self.request.mu:
                amount = -mu if groups is None else -mu * (groups[cells, None] == 0)
                table = Dataset(table, replace(self.request, by=None)).shifted(amount).table
            yield table, cells


@dataclass(frozen=True, eq=False)
class Stored(Source):
    """Surveyed data on disk. Only its labels and a sample of its rows are held.

    Attributes
    ----------
    sample
        Some of the rows, with every level and every extreme among them.
    bounds
        The first cell of each reader, and then the end.
    size
        About how many bytes the used columns take in memory.
    """

    sample: Dataset
    _cells: Dataset
    readers: list[Reader]
    bounds: list[int]
    size: int
    runner: Runner
    _memory: list[Dataset] = field(default_factory=list, init=False)

    @property
    def cells(self) -> Dataset:
        return self._cells

    def identity(self) -> object:
        return [list(reader.checksums) for reader in self.readers]

    def runs(self, rows: int) -> list[tuple[Batches, slice]]:
        """Return the partitions that have complete rows, whatever number of `rows` would suit."""
        groups = self.by.codes if self.by is not None and self.request.mu else None
        return [
            (partial(reader.batches, None if groups is None else groups[a:b]), slice(a, b))
            for reader, (a, b) in zip(self.readers, pairwise(self.bounds))
            if b > a
        ]

    def map(self, name: str, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Make one pass over the shards, on the workers."""
        with self.runner.again() as runner:
            yield from runner.map(name, function, items)

    def load(self, reason: str) -> Dataset:
        if not self._memory:
            advice = (
                "Plugins built on sums (mean, t_stat, ratio, ols, or your own rs.Sums) stream data "
                "of any size; otherwise, pass a random sample of the rows (of whole clusters, if "
                "there are any)."
            )
            check_room_for_rows(self.n, self.size, reason, advice)
            read_whole = self.map("loading", lambda reader: list(reader.frames()), self.readers)
            frames = [frame for each in read_whole for frame in each]
            self._memory.append(read(stacked(frames, self.readers[0].series), self.request))
        return self._memory[0]


def stacked(frames: list[pd.DataFrame], series: bool) -> pd.DataFrame | pd.Series:
    """Return the rows of all `frames`, as a Series if that is what was passed."""
    columns = {label: joined([as_column(f[label]) for f in frames]) for label in frames[0]}
    if series:
        return pd.Series(*columns.values(), copy=False)
    return pd.DataFrame(columns, copy=False)
