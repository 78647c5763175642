"""Data on disk as a fixed list of partitions, each of which any worker can read."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import InputError
from .files import PARQUET, parquet_files

ROWS = 2**19
"""Small row groups of a file are read together, up to about this many rows."""


def is_stored(data: object) -> bool:
    """Whether `data` is a Dask collection, a Parquet file or a folder."""
    if isinstance(data, str | os.PathLike):
        return Path(data).suffix.lower() in PARQUET or os.path.isdir(data)
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(data, frames.DataFrame | frames.Series)


@dataclass(frozen=True, eq=False)
class Source:
    """The columns on offer, and `readers(columns)`: a function for each partition, in order."""

    columns: list[Hashable]
    readers: Callable[[Sequence[Hashable]], list[Callable[[], pd.DataFrame]]]
    series: bool = False

    @classmethod
    def of(cls, data: Any) -> Source:
        if isinstance(data, str | os.PathLike):
            return _parquet(Path(data).expanduser().resolve())
        frame = data.to_frame() if data.ndim == 1 else data
        return cls(list(frame.columns), partial(_dask_readers, frame), data.ndim == 1)


def _parquet(path: Path) -> Source:
    import pyarrow as pa
    import pyarrow.dataset as ds

    if not path.exists():
        raise InputError(f"There is no file or folder {str(path)!r}.")
    files = parquet_files(path)
    try:
        base = str(path if path.is_dir() else path.parent)
        dataset = ds.dataset(list(map(str, files)), partitioning="hive", partition_base_dir=base)
        fragments = {fragment.path: fragment for fragment in dataset.get_fragments()}
        ordered = [fragments[file.as_posix()] for file in files]
        runs = [(fragment, run) for fragment in ordered for run in _runs(fragment)]
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{str(path)!r} cannot be read as Parquet: {error}") from error
    index = (dataset.schema.pandas_metadata or {}).get("index_columns", [])

    def readers(columns: Sequence[Hashable]) -> list[Callable[[], pd.DataFrame]]:
        keys = ds.get_partition_keys
        return [
            partial(_read, f.path, run, list(columns), keys(f.partition_expression))
            for f, run in runs
        ]

    return Source([name for name in dataset.schema.names if name not in index], readers)


def _runs(fragment: Any) -> list[list[int]]:
    runs: list[list[int]] = []
    rows = ROWS
    for group in fragment.row_groups:
        if rows + group.num_rows > ROWS:
            runs.append([])
            rows = 0
        runs[-1].append(group.id)
        rows += group.num_rows
    return runs


def _read(path: str, groups: list[int], columns: list[str], keys: dict[str, Any]) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    stored = [column for column in columns if column not in keys]
    try:
        with pq.ParquetFile(path) as file:
            if absent := set(stored).difference(file.schema_arrow.names):
                raise InputError(f"{path!r} lacks the columns {sorted(absent)}, which others have.")
            table = file.read_row_groups(groups, stored, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path!r} cannot be read here as Parquet: {error}") from error
    frame = table.to_pandas(ignore_metadata=True, use_threads=False, split_blocks=True)
    return frame.assign(**{key: value for key, value in keys.items() if key in columns})


def _dask_readers(frame: Any, columns: Sequence[Hashable]) -> list[Callable[[], pd.DataFrame]]:
    from dask.optimization import cull

    # Optimised once: which partitions there are depends on the columns that are chosen.
    chosen = frame[list(columns)].optimize()
    graph = dict(chosen.__dask_graph__())
    return [partial(_compute, cull(graph, [key])[0], key) for key in chosen.__dask_keys__()]


def _compute(graph: dict[Any, Any], key: Any) -> pd.DataFrame:
    from dask.local import get_sync

    # A frame that was persisted on a cluster has futures for its partitions.
    held = getattr(sys.modules.get("distributed"), "Future", ())
    return get_sync({k: v.result() if isinstance(v, held) else v for k, v in graph.items()}, key)
