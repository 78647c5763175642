"""One column at a time: its numbers, its gaps, and its labels as codes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..frames import Column as Column
from ..frames import as_column as as_column


def as_numbers(values: Column, label: Hashable) -> np.ndarray:
    """Return a column in float64."""
    if values.dtype.kind in "biuf":
        return values.astype(np.float64, copy=False)
    if values.dtype.kind in "mM":
        advice = "Convert the times to numbers first, such as days since a start."
        raise InputError(f"{_subject(label)} holds {values.dtype}, not numbers. {advice}")
    if pd.api.types.infer_dtype(values) == "integer" and isinstance(values, np.ndarray):
        return values.astype(np.float64)
    others = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").isna().to_numpy()
    row = int(others.argmax())
    raise InputError(
        f"{_subject(label)} must hold real numbers, but row {row} is {values[row]!r} "
        f"({values.dtype}). Correct it, or convert the column."
    )


def gaps(columns: Mapping[Hashable, Column]) -> dict[Hashable, np.ndarray]:
    """Return which rows are missing, for each column that has any. An infinite value is refused."""
    found = {}
    for label, values in _unless_all_finite(columns).items():
        if values.dtype.kind == "f":
            if np.isfinite(values).all():
                continue
            if count := np.isinf(values).sum():
                raise InputError(
                    f"{_subject(label)} has infinite values ({count}). Remove or replace them."
                )
        if values.dtype.kind not in "biu" and (missing := pd.isna(values)).any():
            found[label] = missing
    return found


def _unless_all_finite(columns: Mapping[Hashable, Column]) -> Mapping[Hashable, Column]:
    """Return `columns`, less those of floats if there are many short ones and all are finite."""
    floats = [v for v in columns.values() if v.dtype.kind == "f"] if len(columns) > 64 else []
    if not floats or len(floats[0]) > 2048 or not np.isfinite(np.concatenate(floats)).all():
        return columns
    return {label: values for label, values in columns.items() if values.dtype.kind != "f"}


def report_gaps(counts: Mapping[Hashable, int], rows: int, nan_policy: str) -> str:
    """Return the note for `rows` dropped rows, or the refusal, as `nan_policy` has it."""
    listed = ", ".join(f"{label}: {count}" for label, count in islice(counts.items(), 20))
    listed += f", and {len(counts) - 20:,} more columns" * (len(counts) > 20)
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

    @classmethod
    def crossing(cls, each: Sequence[Labels]) -> Labels:
        """A label for each combination of the given ones that occurs, ordered by the first."""
        crossed = each[0]
        for labels in each[1:]:
            crossed = cls.of(crossed.codes * labels.count + labels.codes)
        return crossed

    @property
    def count(self) -> int:
        return len(self.levels)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=self.count)

    @property
    def examples(self) -> np.ndarray:
        """A row of each level."""
        rows = np.empty(self.count, np.int64)
        rows[self.codes] = np.arange(len(self.codes))
        return rows

    def uneven(self, counts: np.ndarray | None = None) -> bool:
        """Whether some level has twice its share of the rows, of which each code has `counts`."""
        sizes = np.bincount(self.codes, counts)
        return bool(sizes.max() >= 2 * sizes.mean())

    def shared(self, values: np.ndarray) -> np.ndarray | None:
        """Return the one value that each level's rows share, or None if some level has two."""
        each = np.empty(self.count, values.dtype)
        each[self.codes] = values
        return each if (each[self.codes] == values).all() else None


def codes_of(labels: Labels | None) -> np.ndarray | None:
    return None if labels is None else labels.codes
