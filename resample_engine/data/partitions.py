"""Data on disk as a fixed list of partitions, each of which any worker can read."""

from __future__ import annotations

import copy
import os
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..io.parquet import ParquetTable
from ..io.suffixes import is_parquet

BATCH_ROWS = 2**20
BATCH_VALUES = 2**22
"""Parquet is read in batches of no more rows and values than these, whatever its row groups."""


def is_stored(data: object) -> bool:
    """Whether `data` is a Dask collection, a Parquet file or a folder."""
    if isinstance(data, str | os.PathLike):
        return is_parquet(Path(data).expanduser())
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(data, frames.DataFrame | frames.Series)


@dataclass(frozen=True, eq=False)
class Partition:
    """Rows that one task reads from first to last. `frames()` yields about `batches` frames."""

    frames: Callable[[], Iterator[pd.DataFrame]]
    batches: int = 1


@dataclass(frozen=True, eq=False)
class Partitioned:
    """The columns on offer, and `partitions(columns)`, in the order of their rows."""

    columns: list[Hashable]
    partitions: Callable[[Sequence[Hashable]], list[Partition]]
    series: bool = False

    @classmethod
    def of(cls, data: Any) -> Partitioned:
        if isinstance(data, str | os.PathLike):
            return _of_parquet(Path(data).expanduser().resolve())
        frame = data.to_frame() if data.ndim == 1 else data
        return cls(list(frame.columns), partial(_dask_partitions, frame), data.ndim == 1)


def _of_parquet(path: Path) -> Partitioned:
    table = ParquetTable.open(path)
    return Partitioned(table.columns, partial(_parquet_partitions, table))


def _parquet_partitions(table: ParquetTable, columns: Sequence[Hashable]) -> list[Partition]:
    rows = max(4096, min(BATCH_ROWS, BATCH_VALUES // max(1, len(columns))))
    types = table.types(columns)
    return [
        Partition(
            partial(file.frames, types, row_groups, rows),
            batches=-(-sum(file.sizes[number] for number in row_groups) // rows),
        )
        for file in table.files
        for row_groups in _runs(file.sizes, rows)
    ]


def _runs(sizes: list[int], most: int) -> list[list[int]]:
    """Return the row groups in runs of up to `most` rows. A larger one cannot be entered midway."""
    runs: list[list[int]] = []
    room = 0
    for number, size in enumerate(sizes):
        if size > room:
            runs.append([])
            room = most
        if size:
            runs[-1].append(number)
            room -= size
    return runs


def _dask_partitions(frame: Any, columns: Sequence[Hashable]) -> list[Partition]:
    # Optimised once: which partitions there are depends on the columns that are chosen.
    chosen = frame[list(columns)].optimize()
    graphs, entangled = _graphs(chosen)
    if entangled:
        graphs, _ = _graphs(chosen.persist())
    return [Partition(partial(_dask_frames, graph, key)) for key, graph in graphs.items()]


def _graphs(frame: Any) -> tuple[dict[Any, dict[Any, Any]], bool]:
    """Return the tasks behind each partition, and whether the frame has to be computed as a whole.

    That is so after a sort or a shuffle, where computing one partition alone reads all the data.
    """
    from dask.optimization import cull

    whole, graphs = dict(frame.__dask_graph__()), {}
    combining: Counter[Any] = Counter()
    for key in frame.__dask_keys__():
        graphs[key], needs = cull(whole, [key])
        combining.update(task for task, inputs in needs.items() if len(inputs) > 1)
    # Only the cluster can run its own kind of shuffle, or supply the futures that tasks refer to.
    needs_cluster = any(
        not _is_future(task)
        and (
            type(task).__module__.startswith("distributed.")
            or any(needed not in whole for needed in getattr(task, "dependencies", ()))
        )
        for task in whole.values()
    )
    return graphs, needs_cluster or max(combining.values(), default=0) > 1


def _dask_frames(graph: dict[Any, Any], key: Any) -> Iterator[pd.DataFrame]:
    from dask.local import get_sync

    yield get_sync({k: _fetched(v) if _is_future(v) else v for k, v in graph.items()}, key)


def _is_future(task: object) -> bool:
    """Whether a task is a future, as is each partition of a frame persisted on a cluster."""
    return isinstance(task, getattr(sys.modules.get("distributed"), "Future", ()))


def _fetched(future: Any) -> pd.DataFrame:
    """Return a future's frame.

    On a worker a future is only a key, which the cluster must look up.
    """
    from distributed import Future, get_worker, worker_client

    if future.client is not None:
        return future.result()
    if (frame := get_worker().data.get(future.key)) is not None:
        return frame
    with worker_client() as client:
        return client.submit(copy.copy, Future(future.key, client), pure=False).result()
