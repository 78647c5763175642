"""Reading the tables of other libraries, such as polars and DuckDB, without importing them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from ..frames import from_arrow, plain_type
from ..names import distinct_columns


def as_pandas(data: Any, columns: Sequence[Hashable] | None = None) -> Any:
    """Return another library's table or column in pandas, and any other data as they are.

    A query is run once, and only the `columns` are kept from it, if they are given.
    """
    kind = type(data)
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if hasattr(kind, "collect_schema") and hasattr(kind, "collect"):  # a polars LazyFrame
        if columns:
            data = data.select(distinct_columns(columns, data.collect_schema().names()))
        return _read_stream(data.collect(), None)
    in_memory = hasattr(kind, "to_pandas")
    if not hasattr(kind, "__arrow_c_stream__"):
        return data.to_pandas() if in_memory else data
    if in_memory and not hasattr(kind, "columns"):
        name = getattr(data, "name", None) or None
        return from_arrow(_decoded(pa.table({"": pa.chunked_array(data)})))[""].rename(name)
    return _read_stream(data, None if in_memory else columns)


def _read_stream(data: Any, columns: Sequence[Hashable] | None) -> pd.DataFrame:
    with pa.RecordBatchReader.from_stream(data) as reader:
        if columns:
            names = distinct_columns(columns, reader.schema.names)
            schema = reader.schema.empty_table().select(names).schema
            table = pa.Table.from_batches((batch.select(names) for batch in reader), schema)
        else:
            table = reader.read_all()
    return from_arrow(table if table.schema.pandas_metadata else _decoded(table))


def _decoded(table: pa.Table) -> pa.Table:
    """Turn unordered dictionaries into their values, since the order of their levels is chance."""
    columns = table.columns
    for position, column in enumerate(columns):
        # Earlier versions of polars mark an Enum in its field's metadata, and not as ordered.
        is_enum = "ENUM" in str(table.field(position).metadata)
        if pa.types.is_dictionary(column.type) and not (column.type.ordered or is_enum):
            kind = plain_type(column.type)
            columns[position] = column.cast(kind).cast(kind.value_type)
    return pa.table(columns, names=table.column_names)
