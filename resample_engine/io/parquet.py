"""The one reader of Parquet files and folders, whether they are loaded or streamed."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from ..errors import InputError
from ..frames import from_arrow, is_unnamed_index, plain_type
from ..names import find_columns
from .suffixes import EXCEL, is_parquet, suffix_of

Types = Mapping[Hashable, pa.DataType]

_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class ParquetFile:
    """One file of a table.

    Attributes
    ----------
    sizes
        The number of rows in each row group.
    keys
        The values that folders named key=value give to all of the file's rows.
    ranges
        Named indexes that pandas stored as a range, and not as a column.
    """

    path: str
    sizes: list[int]
    keys: dict[str, Any]
    ranges: dict[str, range]

    def read(self, types: Types) -> pa.Table:
        """Return all rows of the columns in `types`."""
        with _opened(self.path) as file:
            return self._completed(file.read(_stored(file, types)), types, 0)

    def frames(self, types: Types, row_groups: list[int], rows: int) -> Iterator[pd.DataFrame]:
        """Yield consecutive `row_groups`. A single one comes in batches of at most `rows`."""
        start = sum(self.sizes[: row_groups[0]])
        # Without a buffer of fixed size, Arrow reads a row group's columns whole.
        with _opened(self.path, buffer_size=2**20, pre_buffer=False) as file:
            stored = _stored(file, types)
            if len(row_groups) == 1:
                batches = file.iter_batches(rows, row_groups, stored, use_threads=False)
            else:
                batches = [file.read_row_groups(row_groups, stored, use_threads=False)]
            for batch in batches:
                table = self._completed(batch, types, start)
                yield from_arrow(table, use_threads=False, split_blocks=True)
                start += len(batch)

    def _completed(self, stored: Any, types: Types, start: int) -> pa.Table:
        """Return the columns in `types`, with those types. One that the file lacks is missing."""
        found, n, columns = dict(zip(stored.column_names, stored.columns)), len(stored), []
        for name, kind in types.items():
            column = found.get(name)
            if column is None and name in self.keys:
                column = pa.repeat(self.keys[name], n)
            elif column is None and name in self.ranges:
                index = self.ranges[name][start : start + n]
                column = pa.array(np.arange(index.start, index.stop, index.step))
            if column is None or column.null_count == n:
                column = pa.nulls(n, kind)
            columns.append(column if column.type == kind else column.cast(kind))
        return pa.table(columns, names=list(types))


@dataclass(frozen=True)
class ParquetTable:
    """The files of a table in the order of their rows, and the types that each one stores."""

    files: list[ParquetFile]
    stored_types: list[Types]

    @classmethod
    def open(cls, path: Path) -> ParquetTable:
        """Read the footers of the file at `path`, or of all files in that folder."""
        if not path.exists():
            raise InputError(f"There is no file or folder {str(path)!r}.")
        paths = _data_files(path) if path.is_dir() else [path]
        files: list[ParquetFile] = []
        stored_types: list[Types] = []
        for each, keys in zip(paths, _partition_keys(path, paths)):
            file, types = _read_footer(str(each))
            files.append(replace(file, keys=keys))
            types |= {name: value.type for name, value in keys.items() if name not in types}
            stored_types.append(stored_types[-1] if stored_types[-1:] == [types] else types)
        return cls(files, stored_types)

    @property
    def columns(self) -> list[Hashable]:
        """The columns that any file has."""
        return list(dict.fromkeys(name for types in self._distinct_types() for name in types))

    def types(self, columns: Sequence[Hashable]) -> Types:
        """Return, for each column, a type that holds the values of every file."""
        distinct, common = self._distinct_types(), {}
        for name in columns:
            try:
                common[name] = _widest([types[name] for types in distinct if name in types])
            except pa.ArrowException:
                common[name] = self._type_of_filled_files(name)
        return common

    def to_frame(self, wanted: list[str] | None) -> pd.DataFrame:
        """Return all rows of the `wanted` columns, under those names, or of all columns."""
        found = self.columns if wanted is None else find_columns(wanted, self.columns)
        if not found:
            return pd.DataFrame(index=range(sum(sum(file.sizes) for file in self.files)))
        types = self.types(found)
        table = pa.concat_tables([file.read(types) for file in self.files])
        return from_arrow(table.select(found).rename_columns(wanted or found))

    def _distinct_types(self) -> list[Types]:
        return list({id(types): types for types in self.stored_types}.values())

    def _type_of_filled_files(self, name: Hashable) -> pa.DataType:
        """Return the common type of the files that have values. An empty column's means nothing."""
        filled = {}
        for file, types in zip(self.files, self.stored_types):
            if name in types and types[name] not in filled:
                column = file.read({name: types[name]})[0]
                if column.null_count < len(column):
                    filled[types[name]] = file.path
        try:
            return _widest(list(filled))
        except pa.ArrowException:
            listed = " and ".join(f"{kind} in {path!r}" for kind, path in filled.items())
            raise InputError(
                f"Column {name!r} is stored as {listed}. Write it with one type in all files."
            ) from None


@contextmanager
def _opened(path: str, **options: Any) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, **options) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path!r} cannot be read as Parquet: {error}") from error


def _stored(file: Any, types: Types) -> list[Hashable]:
    names = set(file.schema_arrow.names)
    return [name for name in types if name in names]


def _read_footer(path: str) -> tuple[ParquetFile, dict[Hashable, pa.DataType]]:
    with _opened(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    sizes = [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]
    types = dict(zip(schema.names, schema.types))
    if len(types) < len(schema):
        raise InputError(f"{path!r} has several columns of one name. Rename them.")
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(index, dict) and index.get("name") is not None
    }
    ranges = {name: index for name, index in ranges.items() if len(index) == sum(sizes)}
    types |= {name: pa.int64() for name in ranges if name not in types}
    types = {name: kind for name, kind in types.items() if not is_unnamed_index(name)}
    return ParquetFile(path, sizes, {}, ranges), types


def _widest(kinds: list[pa.DataType]) -> pa.DataType:
    """Return the type that holds all `kinds`. It is a category only if all of them are."""
    kinds = [kind for kind in dict.fromkeys(kinds) if kind != pa.null()] or [pa.null()]
    if len(kinds) == 1:
        return kinds[0]
    values = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    schemas = [pa.schema({"column": plain_type(kind)}) for kind in values]
    widest = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    if all(map(pa.types.is_dictionary, kinds)):
        return pa.dictionary(pa.int32(), widest, all(kind.ordered for kind in kinds))
    return pa.float64() if pa.types.is_floating(widest) else widest


def _data_files(folder: Path) -> list[Path]:
    """Return the Parquet files in `folder`, in natural order: part.2 comes before part.10."""
    if (folder / "_delta_log").exists():
        raise InputError(
            f"{str(folder)!r} is a Delta table, whose files include deleted rows. "
            "Read it with a Delta reader, and pass the table."
        )
    files = []
    for parent, folders, names in os.walk(folder, onerror=_refuse_folder, followlinks=True):
        folders[:] = [name for name in folders if "=" in name or name[0] not in "._"]
        files += [Path(parent, name) for name in names if name[0] not in "._"]
    data = {file for file in files if is_parquet(file) or _starts_as_parquet(file)}
    if not data:
        raise InputError(f"{str(folder)!r} holds no Parquet files. Give the path of a file.")
    for file in files:
        if file not in data and suffix_of(file) in (".csv", ".tsv", *EXCEL):
            raise InputError(
                f"{str(file)!r} is a table in a folder of Parquet files, and would be left out. "
                "Convert it to Parquet, or move it out of the folder."
            )
    return sorted(data, key=_natural_order)


def _natural_order(file: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(file)), str(file)


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"The folder {error.filename!r} cannot be read: {error.strerror}.")


def _starts_as_parquet(file: Path) -> bool:
    """Whether the file is Parquet despite its name. Hive and Athena write no suffix."""
    try:
        with file.open("rb") as stream:
            return stream.read(4) == b"PAR1"
    except OSError as error:
        raise InputError(f"{str(file)!r} cannot be read: {error.strerror}.") from error


def _partition_keys(root: Path, files: list[Path]) -> list[dict[str, pa.Scalar]]:
    """Return each file's values from the folders named key=value between it and `root`."""
    written = [
        dict(map(unquote, part.split("=", 1)) for part in folders if "=" in part)  # type: ignore
        for folders in (file.relative_to(root).parts[:-1] for file in files)
    ]
    values = {}
    for name in dict.fromkeys(name for keys in written for name in keys):
        texts = [keys.get(name, _NO_KEY) for keys in written]
        values[name] = _typed_key(pa.array([None if t == _NO_KEY else t for t in texts], "string"))
    return [{name: values[name][i] for name in keys} for i, keys in enumerate(written)]


def _typed_key(text: pa.Array) -> pa.Array:
    """Return a key as numbers or truth values, unless that would merge some, as 01 and 1."""
    for kind in pa.int64(), pa.float64(), pa.bool_():
        try:
            typed = text.cast(kind)
        except pa.ArrowInvalid:
            continue
        return typed if len(typed.unique()) == len(text.unique()) else text
    return text
