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

from ..errors import InputError
from ..io.files import PARQUET, open_parquet

BATCH_ROWS = 2**20
BATCH_VALUES = 2**22
"""Parquet is read in batches of no more rows and values than these, whatever its row groups."""


def is_stored(data: object) -> bool:
    """Whether `data` is a Dask collection, a Parquet file or a folder."""
    if isinstance(data, str | os.PathLike):
        path = Path(data).expanduser()
        return path.suffix.lower() in PARQUET or path.is_dir()
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(data, frames.DataFrame | frames.Series)


@dataclass(frozen=True, eq=False)
class Partition:
    """Rows that one task reads from first to last. `frames()` yields about `batches` frames."""

    frames: Callable[[], Iterator[pd.DataFrame]]
    batches: int = 1


@dataclass(frozen=True, eq=False)
class Source:
    """The columns on offer, and `partitions(columns)`, in the order of their rows."""

    columns: list[Hashable]
    partitions: Callable[[Sequence[Hashable]], list[Partition]]
    series: bool = False

    @classmethod
    def of(cls, data: Any) -> Source:
        if isinstance(data, str | os.PathLike):
            return _parquet_source(Path(data).expanduser().resolve())
        frame = data.to_frame() if data.ndim == 1 else data
        return cls(list(frame.columns), partial(_dask_partitions, frame), data.ndim == 1)


@dataclass(frozen=True)
class _File:
    """A Parquet file, the sizes of its row groups, and the columns that its folders' names give."""

    path: str
    sizes: list[int]
    keys: dict[str, Any]


def _parquet_source(path: Path) -> Source:
    import pyarrow as pa
    import pyarrow.dataset as ds

    if not path.exists():
        raise InputError(f"There is no file or folder {str(path)!r}.")
    try:
        dataset = open_parquet(path)
        fragments = {fragment.path: fragment for fragment in dataset.get_fragments()}
        files = [
            _File(
                name,
                [group.num_rows for group in fragments[name].row_groups],
                ds.get_partition_keys(fragments[name].partition_expression),
            )
            for name in dataset.files
        ]
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{str(path)!r} cannot be read as Parquet: {error}") from error
    index = (dataset.schema.pandas_metadata or {}).get("index_columns", [])
    columns = [name for name in dataset.schema.names if name not in index]
    return Source(columns, partial(_parquet_partitions, files))


def _parquet_partitions(files: list[_File], columns: Sequence[Hashable]) -> list[Partition]:
    rows = max(4096, min(BATCH_ROWS, BATCH_VALUES // max(1, len(columns))))
    return [
        Partition(
            partial(_parquet_frames, file.path, file.keys, groups, list(columns), rows),
            batches=-(-sum(file.sizes[group] for group in groups) // rows),
        )
        for file in files
        for groups in _runs(file.sizes, rows)
    ]


def _runs(sizes: list[int], most: int) -> list[list[int]]:
    """Row groups in runs of up to `most` rows. A larger one cannot be entered midway."""
    runs: list[list[int]] = []
    room = 0
    for group, size in enumerate(sizes):
        if size > room:
            runs.append([])
            room = most
        if size:
            runs[-1].append(group)
            room -= size
    return runs


def _parquet_frames(
    path: str, keys: dict[str, Any], groups: list[int], columns: list[Hashable], rows: int
) -> Iterator[pd.DataFrame]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    inside = [column for column in columns if column not in keys]
    outside = {key: value for key, value in keys.items() if key in columns}
    try:
        # Without a buffer of fixed size, Arrow reads a row group's columns whole.
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            if absent := [column for column in inside if column not in file.schema_arrow.names]:
                raise InputError(f"{path!r} lacks the columns {absent}, which other files have.")
            batches = (
                file.iter_batches(rows, groups, inside, use_threads=False)
                if len(groups) == 1
                else [file.read_row_groups(groups, inside, use_threads=False)]
            )
            for batch in batches:
                frame = batch.to_pandas(ignore_metadata=True, use_threads=False, split_blocks=True)
                yield frame.assign(**outside)[columns] if outside else frame
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path!r} cannot be read here as Parquet: {error}") from error


def _dask_partitions(frame: Any, columns: Sequence[Hashable]) -> list[Partition]:
    # Optimised once: which partitions there are depends on the columns that are chosen.
    chosen = frame[list(columns)].optimize()
    graphs, entangled = _graphs(chosen)
    if entangled:
        graphs, _ = _graphs(chosen.persist())
    return [Partition(partial(_dask_frames, graph, key)) for key, graph in graphs.items()]


def _graphs(frame: Any) -> tuple[dict[Any, dict[Any, Any]], bool]:
    """The tasks behind each partition, and whether the frame has to be computed as a whole.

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
    """A frame that was persisted on a cluster has futures for its partitions."""
    return isinstance(task, getattr(sys.modules.get("distributed"), "Future", ()))


def _fetched(future: Any) -> pd.DataFrame:
    """A future that has travelled to a worker is just a key, which its cluster has to look up."""
    from distributed import Future, get_worker, worker_client

    if future.client is not None:
        return future.result()
    if (frame := get_worker().data.get(future.key)) is not None:
        return frame
    with worker_client() as client:
        return client.submit(copy.copy, Future(future.key, client), pure=False).result()
