"""Turning the columns of pandas and Arrow into the few types that the engine works with."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .arrays import read_only
from .compat import bare_column

Column = Any
"""A NumPy array of bool, int64 or float64, or else an array of text, categories or dates.

Integers that float64 would round, and that have gaps or exceed 64 bits, are Python objects.
"""

EXACT_INTEGERS = 2**53
"""From this size on, float64 cannot tell neighbouring integers apart."""

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


class Columns:
    """Columns by name, which stand in for a frame where only `column_of` reads it."""

    def __init__(self, by_label: Mapping[Hashable, Column]) -> None:
        self.by_label = by_label

    def __len__(self) -> int:
        return len(next(iter(self.by_label.values())))


def column_of(frame: pd.DataFrame | Columns, label: Hashable) -> np.ndarray | pd.Series:
    """Return a column as a read-only array if it holds numbers, and otherwise as a Series."""
    if isinstance(frame, Columns):
        values = frame.by_label[label]
        return read_only(values) if values.dtype.kind in "biuf" else pd.Series(values, name=label)
    position = frame.columns.get_loc(label)
    return column_at(frame, position) if isinstance(position, int) else frame[label]


def column_at(frame: pd.DataFrame, position: int) -> np.ndarray | pd.Series:
    """Return a column by its position, as `column_of` does by its name."""
    values = bare_column(frame, position)
    if type(values) is not np.ndarray or values.dtype.kind not in "biuf":
        return frame.iloc[:, position]
    return read_only(values)


def as_column(values: Any) -> Column:
    """Return `values` by position, with numbers widened to 64 bits and their gaps as NaN."""
    if type(values) is not np.ndarray:
        values = _as_array(values)
    elif values.dtype == np.float64:
        return values
    kind = values.dtype.kind
    if kind == "O" and isinstance(values, np.ndarray) and values.ndim == 1:
        return _from_objects(values)
    if kind not in "biuf":
        return values
    if not isinstance(values, np.ndarray):
        if kind == "f" or values.isna().any():
            floats = values.to_numpy(np.float64, na_value=np.nan)
            exact = kind == "f" or not _is_long(floats)
            return floats if exact else _from_objects(values.to_numpy(object, na_value=None))
        values = values.to_numpy(values.dtype.numpy_dtype)
    if kind == "b" or (kind == "u" and values.itemsize == 8):
        return values
    return values.astype(np.float64 if kind == "f" else np.int64, copy=False)


def joined(pieces: Sequence[Column]) -> Column:
    """Return one column from its pieces, whose types may differ where some have gaps."""
    if all(values.dtype.kind in "biuf" for values in pieces):
        whole = np.concatenate(pieces)
        if whole.dtype.kind == "f" and any(p.dtype.kind != "f" and _is_long(p) for p in pieces):
            return as_column(np.concatenate(pieces, dtype=object))
        return whole
    whole = pd.concat([pd.Series(values, copy=False) for values in pieces], ignore_index=True)
    filled = [values for values in pieces if not pd.isna(values).all()]
    if not filled or not all(isinstance(values, pd.Categorical) for values in filled):
        return as_column(whole)
    levels = _merged_levels([values.categories for values in filled])
    return pd.Categorical(whole, levels, ordered=all(values.ordered for values in filled))


def cells_of(labels: Iterable[Column], n: int) -> tuple[np.ndarray, int]:
    """Return a code for each combination of labels, in order of appearance, and their number."""
    cells, count = np.broadcast_to(np.int64(0), n), 1
    for values in labels:
        codes, levels = pd.factorize(values)
        if count > 1:
            codes, levels = pd.factorize(cells * len(levels) + codes)
        cells, count = codes, len(levels)
    return cells, count


def from_arrow(table: pa.Table, **options: Any) -> pd.DataFrame:
    """Return an Arrow table as a DataFrame. The `options` are those of its `to_pandas`."""
    kept = [j for j, name in enumerate(table.column_names) if not is_unnamed_index(name)]
    table = table.select(kept)
    columns = [_plain(column) for column in table.columns]
    frame = pa.table(columns, names=table.column_names).to_pandas(**options)
    for position, column in enumerate(columns):
        if pa.types.is_dictionary(column.type) or _has_long_integers_and_gaps(column):
            frame.isetitem(position, _to_series(column).array)
    return frame


def without_views(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with plain text in place of Arrow's views, whose rows pandas cannot take."""
    for position, dtype in enumerate(frame.dtypes):
        kind = dtype.pyarrow_dtype if isinstance(dtype, pd.ArrowDtype) else None
        if kind is not None and plain_type(kind) != kind:
            column = pa.array(frame.iloc[:, position]).cast(plain_type(kind))
            frame = frame.copy(deep=False)
            frame.isetitem(position, pd.arrays.ArrowExtensionArray(column))
    return frame


def is_unnamed_index(name: str) -> bool:
    """Whether `name` is that under which pandas or Dask stores an index that has none."""
    return re.fullmatch(r"__\w*index\w*__", name) is not None


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the type that stands for an Arrow type that pandas cannot compute with."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), plain_type(kind.value_type), kind.ordered)
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(
        kind, kind
    )


def _as_array(values: Any) -> Any:
    """Return a NumPy array, or a pandas array of a type that NumPy lacks."""
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(object), np.nan) if values.mask.any() else values.data
    if isinstance(values, pd.arrays.SparseArray):
        return np.asarray(values)
    if isinstance(values, np.ndarray | pd.api.extensions.ExtensionArray):
        if not isinstance(values.dtype, pd.ArrowDtype):
            return values
        values = pa.array(values)
    if isinstance(values, pa.Array):
        values = pa.chunked_array([values])
    if hasattr(type(values), "__arrow_c_stream__") and not hasattr(values, "columns"):
        return _as_array(_to_series(_plain(pa.chunked_array(values))))
    array = np.asarray(values)
    # NumPy would turn a stray text into a column of text, NaN among texts into "nan", and long
    # integers beside a NaN into floats.
    if array.dtype.kind in "US" or (
        array.dtype.kind == "f" and array.ndim == 1 and _is_long(array)
    ):
        return np.array(values, dtype=object)
    return array


def _is_long(numbers: np.ndarray) -> bool:
    return bool((np.abs(numbers) >= EXACT_INTEGERS).any())


def _from_objects(values: np.ndarray) -> Column:
    """Return objects as numbers if they all are, without rounding any integer."""
    content = pd.api.types.infer_dtype(values)
    if content not in _NUMBERS:
        return values
    missing = pd.isna(values)
    floats = np.where(missing, np.nan, values).astype(np.float64)
    complete = not missing.any()
    if content == "boolean":
        return floats.astype(bool) if complete else floats
    if not _is_long(floats):
        return floats.astype(np.int64) if complete and content == "integer" else floats
    present = floats[~missing]
    if not np.isfinite(present).all() or (present % 1).any():
        return floats
    integers = np.array([None if gap else int(v) for v, gap in zip(values, missing)], dtype=object)
    lossless = integers[~missing].tolist() == present.tolist()
    if complete and (content == "integer" or not lossless):
        for kind in np.int64, np.uint64:
            if np.iinfo(kind).min <= integers.min() and integers.max() <= np.iinfo(kind).max:
                return integers.astype(kind)
    return floats if lossless else integers


def _merged_levels(orders: list[pd.Index]) -> pd.Index:
    """Sort the levels if each piece sorted its own. Otherwise keep the order they were given."""
    orders = sorted(orders, key=len, reverse=True)
    levels = orders[0].append(orders[1:]).unique()
    return (
        levels.sort_values() if all(order.is_monotonic_increasing for order in orders) else levels
    )


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if not pa.types.is_decimal(kind):
        return column if plain_type(kind) == kind else column.cast(plain_type(kind))
    if kind.scale > 0:  # By way of text, each float is the nearest one.
        return column.cast(pa.string()).cast(pa.float64())
    try:
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        return column


def _has_long_integers_and_gaps(column: pa.ChunkedArray) -> bool:
    if column.type not in (pa.int64(), pa.uint64()) or not column.null_count:
        return False
    return _is_long(column.drop_null().to_numpy())


def _to_series(column: pa.ChunkedArray) -> pd.Series:
    if _has_long_integers_and_gaps(column):
        nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
        return column.to_pandas(types_mapper=nullable.get)
    series = column.to_pandas()
    if pa.types.is_dictionary(column.type) and column.num_chunks > 1:
        # Arrow orders the levels by their first appearance, which depends on the chunks.
        orders = [pd.Index(c.dictionary.to_pandas()) for c in column.chunks if len(c.dictionary)]
        return series.cat.set_categories(_merged_levels(orders)) if orders else series
    return series
