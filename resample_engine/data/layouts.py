"""The forms that data come in, each with its way back from the table."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import read_only
from ..compat import frame_of_blocks
from ..frames import Column, without_views
from .columns import Role
from .table import Layout, Table

VALUES, SAMPLE = Role("data"), Role("sample")


def _frozen(values: Column) -> Column:
    return read_only(values) if isinstance(values, np.ndarray) else values.copy()


def _floats(values: Column) -> Column:
    return _frozen(values.astype(float, copy=False) if values.dtype.kind in "biu" else values)


@dataclass(frozen=True)
class Sample(Layout):
    """An array, a list or a Series."""

    series: bool = False
    name: Hashable = None

    def wrap(self, values: Column) -> Any:
        return pd.Series(values, name=self.name, copy=False) if self.series else np.asarray(values)

    def view(self, table: Table) -> Any:
        return _floats(table.columns[VALUES])

    def copy(self, table: Table) -> Any:
        return self.wrap(table.columns[VALUES].copy())


@dataclass(frozen=True)
class Paired(Layout):
    """A tuple whose samples are the columns."""

    samples: tuple[Sample, ...]

    def view(self, table: Table) -> Any:
        return tuple(_floats(table.columns[label]) for label in table.shown)

    def copy(self, table: Table) -> Any:
        pairs = zip(self.samples, table.shown)
        return tuple(sample.wrap(table.columns[label].copy()) for sample, label in pairs)


@dataclass(frozen=True)
class Stacked(Layout):
    """A tuple whose samples share one column, with a second that says which is which."""

    samples: tuple[Sample, ...]

    def view(self, table: Table) -> Any:
        return _floats(table.columns[VALUES])

    def copy(self, table: Table) -> Any:
        parts = self.split(table, table.columns[VALUES])
        return tuple(sample.wrap(part) for sample, part in zip(self.samples, parts))

    def split(self, table: Table, values: np.ndarray) -> Any:
        return tuple(values[table.columns[SAMPLE] == s] for s in range(len(self.samples)))


@dataclass(frozen=True)
class Matrix(Sample):
    """A 2-D sample of a tuple: an array, or with its columns' labels as `name`, a DataFrame."""

    def wrap(self, values: Column) -> Any:
        return pd.DataFrame(values, columns=self.name, copy=False) if self.series else values


@dataclass(frozen=True)
class StackedTables(Stacked):
    """A tuple of 2-D samples, one after another under the columns `labels`."""

    labels: tuple[Hashable, ...] = ()

    def view(self, table: Table) -> Any:
        return read_only(table.numbers(table.shown))

    def copy(self, table: Table) -> Any:
        parts = self.split(table, table.numbers(table.shown))
        return tuple(sample.wrap(part) for sample, part in zip(self.samples, parts))


@dataclass(frozen=True)
class PairedTables(Paired):
    """A tuple of 2-D samples side by side, each of which has the columns `labels`."""

    labels: tuple[Hashable, ...] = ()

    def view(self, table: Table) -> Any:
        return tuple(np.hsplit(read_only(table.numbers(table.shown)), len(self.samples)))

    def copy(self, table: Table) -> Any:
        return tuple(s.wrap(part.copy()) for s, part in zip(self.samples, self.view(table)))


@dataclass(frozen=True, eq=False)
class Frame(Layout):
    """A DataFrame or a 2-D array.

    Attributes
    ----------
    source
        The whole frame. It stays with the client, since workers need only the used columns.
    kept
        The rows of `source` that the table has, if not all.
    spelt
        Each used column's label in `source`.
    array
        Whether the user passed an array. Its columns are shown as a frame if they were picked.
    """

    source: pd.DataFrame | None
    spelt: Mapping[Hashable, Hashable]
    kept: np.ndarray | None = None
    array: bool = False
    picked: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Frame, (None, self.spelt, None, self.array, self.picked)

    def view(self, table: Table) -> Any:
        columns = {label: _frozen(table.columns[label]) for label in table.shown}
        return self._assemble(columns, joined=len(table) < 2048)

    def copy(self, table: Table) -> Any:
        columns = {label: table.columns[label].copy() for label in table.shown}
        return self._assemble(columns, joined=True)

    def whole(self, table: Table, rows: np.ndarray | None, changed: Collection[Hashable]) -> Any:
        if self.source is None:
            frame = pd.DataFrame({old: table.columns[new] for new, old in self.spelt.items()})
        else:
            frame = without_views(self.source)
            frame = frame if self.kept is None else frame.iloc[self.kept]
            frame = (frame if rows is None else frame.iloc[rows]).reset_index(drop=True)
            for label in self.spelt.keys() & changed:
                frame[self.spelt[label]] = table.columns[label]
        return frame.to_numpy(copy=True) if self.array else frame

    def of_rows(self, rows: np.ndarray | None) -> Frame:
        if rows is None:
            return replace(self, source=None, kept=None)
        return replace(self, kept=rows if self.kept is None else self.kept[rows])

    def _assemble(self, columns: dict[Hashable, Column], *, joined: bool) -> Any:
        if self.array and not self.picked:
            return np.stack(list(columns.values()), axis=1)
        arrays = list(columns.values())
        if not all(values.dtype.kind in "biuf" for values in arrays):
            return pd.DataFrame(columns, copy=False)
        if joined and len(arrays) > 16 and all(values.dtype == np.float64 for values in arrays):
            # One block is read far sooner than many, and made sooner if they are short.
            blocks = [(np.stack(arrays), np.arange(len(arrays)))]
        else:
            blocks = [(values[None], np.array([j])) for j, values in enumerate(arrays)]
        labels = _labels(*columns).view()
        return frame_of_blocks(blocks, pd.RangeIndex(len(arrays[0])), labels)


class PassedRows(NamedTuple):
    """The index of a user's table, and the positions of the rows that are used, if not all."""

    labels: pd.Index
    kept: np.ndarray | None

    @property
    def n(self) -> int:
        return len(self.labels)

    @property
    def positions(self) -> np.ndarray:
        return np.arange(self.n) if self.kept is None else self.kept


@lru_cache(maxsize=16, typed=True)
def _labels(*labels: Hashable) -> pd.Index:
    """Return a cached index of column names, since making one takes longer than the rest of a
    frame.
    """
    return pd.Index(labels, dtype=object if isinstance(labels[0], str) else None)


@dataclass(frozen=True, eq=False)
class Long(Paired):
    """A table of a response and a group, whose groups' rows were paired."""

    response: Hashable
    by: Hashable
    levels: Any

    def whole(self, table: Table, rows: np.ndarray | None, changed: Collection[Hashable]) -> Any:
        values = np.concatenate(self.copy(table))
        return pd.DataFrame({self.response: values, self.by: self.levels.repeat(len(table))})
