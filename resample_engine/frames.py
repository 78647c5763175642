"""Taking the columns out of a DataFrame, in the few types that the engine works with."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .arrays import read_only

Column = Any
"""A NumPy array of bool, int64 or float64, or else a pandas array (text, categories, dates)."""

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


class Columns:
    """Columns by label, which stand in for a frame where only `column_of` reads it."""

    def __init__(self, by_label: Mapping[Hashable, Column]) -> None:
        self.by_label = by_label

    def __len__(self) -> int:
        return len(next(iter(self.by_label.values())))


def labels_of(frame: pd.DataFrame) -> list[Hashable]:
    """Those of the columns. pandas keeps text in Arrow, which lists it five times as fast."""
    array = frame.columns.array if type(frame.columns) is pd.Index else None
    if isinstance(array, pd.arrays.ArrowStringArray):
        return array.__arrow_array__().to_pylist()  # type: ignore[no-any-return]
    return frame.columns.tolist()


def column_of(frame: pd.DataFrame | Columns, label: Hashable) -> np.ndarray | pd.Series:
    """A frame's column: a read-only array if it is one of numbers, and otherwise a Series."""
    if isinstance(frame, Columns):
        values = frame.by_label[label]
        return read_only(values) if values.dtype.kind in "biuf" else pd.Series(values, name=label)
    position = frame.columns.get_loc(label)
    return column_at(frame, position) if isinstance(position, int) else frame[label]


def column_at(frame: pd.DataFrame, position: int) -> np.ndarray | pd.Series:
    """`column_of`, by position."""
    # Wrapping the array in a Series takes ten times as long, and no public method avoids that.
    bare = getattr(frame, "_get_column_array", None)
    values = bare(position) if bare else None
    if type(values) is not np.ndarray or values.dtype.kind not in "biuf":
        return frame.iloc[:, position]
    return read_only(values)


def as_column(values: Any) -> Column:
    """`values` by position, with numbers widened to 64 bits and their gaps as NaN."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    elif isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(object), np.nan) if values.mask.any() else values.data
    elif not isinstance(values, np.ndarray | pd.api.extensions.ExtensionArray):
        array = np.asarray(values)
        # NumPy would turn a stray text into a column of text, and NaN among texts into "nan".
        values = np.array(values, dtype=object) if array.dtype.kind in "US" else array
    kind = values.dtype.kind
    if kind == "O" and isinstance(values, np.ndarray):
        if values.ndim != 1 or pd.api.types.infer_dtype(values) not in _NUMBERS:
            return values
        values = pd.array(values)
        kind = values.dtype.kind if values.dtype.kind in "biu" else "f"
    if kind not in "biuf":
        return values
    if not isinstance(values, np.ndarray):
        if kind == "f" or values.isna().any():
            return values.to_numpy(np.float64, na_value=np.nan)
        values = values.to_numpy(values.dtype.numpy_dtype)
    if kind == "b" or (kind == "u" and values.itemsize == 8):
        return values
    return values.astype(np.float64 if kind == "f" else np.int64, copy=False)
