"""One column at a time: its type, its gaps, and its labels as codes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import all_finite, read_only
from ..errors import InputError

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


def as_numbers(values: Column, label: Hashable) -> np.ndarray:
    """A column in float64."""
    if values.dtype.kind in "biuf":
        return values.astype(np.float64, copy=False)
    if values.dtype.kind in "mM":
        advice = "Convert the times to numbers first, such as days since a start."
        raise InputError(f"{_subject(label)} holds {values.dtype}, not numbers. {advice}")
    others = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").isna().to_numpy()
    row = int(others.argmax())
    raise InputError(
        f"{_subject(label)} must hold real numbers, but row {row} is {values[row]!r} "
        f"({values.dtype}). Correct it, or convert the column."
    )


def gaps(columns: Mapping[Hashable, Column]) -> dict[Hashable, np.ndarray]:
    """Which rows are missing, for each column that has any. An infinite value is refused."""
    found = {}
    for label, values in columns.items():
        if values.dtype.kind == "f":
            if all_finite(values):
                continue
            if count := np.isinf(values).sum():
                raise InputError(
                    f"{_subject(label)} has infinite values ({count}). Remove or replace them."
                )
        if values.dtype.kind not in "biu" and (missing := pd.isna(values)).any():
            found[label] = missing
    return found


def report_gaps(counts: Mapping[Hashable, int], rows: int, nan_policy: str) -> str:
    """The note for `rows` dropped rows, or the refusal, as `nan_policy` has it."""
    listed = ", ".join(f"{label}: {count}" for label, count in counts.items())
    if nan_policy == "raise":
        raise InputError(
            f"The data have missing values ({listed}). Fill them in, or pass "
            "nan_policy='omit' to drop those rows."
        )
    return f"Dropped {rows} {'row' if rows == 1 else 'rows'} with missing values ({listed})."


def _subject(label: Hashable) -> str:
    return f"The {label}" if isinstance(label, Role) else f"Column {label!r}"


@dataclass(frozen=True)
class Role:
    """The label of a column that the user did not name. It cannot clash with one that they did."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Labels:
    """Labels as positions in `levels`, which are sorted or in a Categorical's own order."""

    codes: np.ndarray
    levels: Any

    @classmethod
    def of(cls, values: Column) -> Labels:
        try:
            codes, levels = pd.factorize(values, sort=True)
        except TypeError as error:
            raise InputError(f"Labels must be numbers, text or dates: {error}.") from None
        return cls(codes.astype(np.int64, copy=False), np.asarray(levels))

    @property
    def count(self) -> int:
        return len(self.levels)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=self.count)

    def uneven(self, counts: np.ndarray | None = None) -> bool:
        """Whether some level has twice its share of the rows, of which each code has `counts`."""
        sizes = np.bincount(self.codes, counts)
        return bool(sizes.max() >= 2 * sizes.mean())

    def shared(self, values: np.ndarray) -> np.ndarray | None:
        """The one value that each level's rows share, or None if some level's rows differ."""
        each = np.empty(self.count, values.dtype)
        each[self.codes] = values
        return each if (each[self.codes] == values).all() else None
