"""The data of a batch: each file is read once, however many jobs use it."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from ..data.partitions import Partitioned, is_stored
from ..data.stored import stacked
from ..errors import InputError
from ..hashing import fingerprint
from ..io.files import load
from ..io.streams import as_pandas
from ..memory import WORKING_COPIES, free_memory
from ..names import distinct_columns
from .job import Job

Columns = list[Hashable] | None


class Files:
    """Reads files for the jobs that are `wanted`: pairs of a job and its sheet."""

    def __init__(self, wanted: Iterable[tuple[Job, Any]]) -> None:
        self._columns: dict[tuple[Path, Any], dict[Hashable, bool]] = {}
        self._tables: dict[Hashable, pd.DataFrame | InputError] = {}
        self._converted: dict[int, tuple[Any, Any]] = {}
        for job, sheet in wanted:
            if isinstance(job.args[0], str | os.PathLike):
                try:
                    columns, labels = job.columns or (), job.columns_of_labels
                except InputError:  # an unknown plugin, which that job reports
                    continue
                is_label = self._columns.setdefault((Path(job.args[0]), sheet), {})
                is_label.update({column: column in labels for column in columns})

    def data(self, job: Job, sheet: Any = None) -> Any:
        """The job's data, with a file read and checked. Parquet is checked, but stays on disk."""
        data = job.args[0]
        if not isinstance(data, str | os.PathLike):
            if id(data) not in self._converted:  # A stream can be read only once.
                self._converted[id(data)] = data, as_pandas(data)
            return self._converted[id(data)][1]
        if is_stored(data) and sheet is None:
            distinct_columns(job.named_columns, Partitioned.of(data).columns)
            return data
        key = Path(data), sheet
        labels, table = job.columns_of_labels, None
        shared = self._columns[key]
        if job.columns and all(shared[column] == (column in labels) for column in job.columns):
            table = self._load(*key, shared, [column for column in shared if shared[column]])
        if not isinstance(table, pd.DataFrame):  # A fault may lie in another job's column.
            table = self._load(*key, job.columns or None, labels)
        if isinstance(table, InputError):
            raise InputError(str(table))
        distinct_columns(job.named_columns, table.columns)
        return table if job.columns is None else table[job.columns]

    def _load(self, path: Path, sheet: Any, columns: Any, labels: Any) -> pd.DataFrame | InputError:
        key = path, sheet, None if columns is None else tuple(columns), tuple(labels)
        if key not in self._tables:
            try:
                self._tables[key] = load(path, sheet, columns, labels=labels)
            except InputError as error:
                self._tables[key] = error
        return self._tables[key]


def in_memory(data: Any, columns: Columns) -> Any:
    """The `columns` of data on disk, if they fit."""
    room, frames = free_memory() / WORKING_COPIES, []
    for frame in _partitions(data, columns):
        frames.append(frame)
        if (room := room - frame.memory_usage().sum()) < 0:
            raise InputError(
                "by= holds the job's columns in memory, and these do not fit. Write a Parquet "
                "folder for each level, and give each one a job."
            )
    if not frames:
        raise InputError("The data have no rows.")
    table = stacked(frames, series=False)
    return table.iloc[:, 0] if getattr(data, "ndim", 2) == 1 else table


def identity(data: Any, columns: Columns) -> Any:
    """What tells these data from others: the values of the columns that are used."""
    if is_stored(data):
        return [fingerprint(identity(frame, None)) for frame in _partitions(data, columns)]
    if isinstance(data, pd.DataFrame) and columns is not None:
        data = data[distinct_columns(columns, data.columns)]
    return data.reset_index(drop=True) if isinstance(data, pd.DataFrame | pd.Series) else data


def _partitions(data: Any, columns: Columns) -> Iterator[pd.DataFrame]:
    source = Partitioned.of(data)
    chosen = source.columns if columns is None else distinct_columns(columns, source.columns)
    return (frame for partition in source.partitions(chosen) for frame in partition.frames())
