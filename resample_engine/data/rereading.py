"""Reading many data sets that are meant to be like one, as simulated ones are."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..frames import Column, as_column, column_at
from .dataset import Dataset
from .layouts import Frame
from .reading import as_table, checked, is_one_sample, is_samples
from .request import Request
from .table import Table


class Rereader:
    """Reads data sets in the form of `data`, for `request`."""

    def __init__(self, data: Any, request: Request) -> None:
        self._request, self._like, self._shape = request, as_table(data, request), _shape(data)
        self._last: tuple[list[Hashable], dict[Hashable, int], Table] | None = None

    def copied(self, data: Any) -> Table:
        """Return the used columns, unchecked.

        Labels are looked up again only if they have changed.
        """
        if not isinstance(data, pd.DataFrame) or self._request.indexed:
            return self._as_table(data)
        labels, last = data.columns.tolist(), self._last
        if last is None or labels != last[0]:
            table = self._as_table(data)
            assert isinstance(table.layout, Frame)
            places = {label: labels.index(own) for label, own in table.layout.spelt.items()}
            last = self._last = labels, places, table
        _, places, first = last
        columns = {label: as_column(column_at(data, at)).copy() for label, at in places.items()}
        return Table(columns, first.layout, first.shown, first.measured)

    def dataset(self, table: Table) -> Dataset:
        """Check a table that `copied` returned."""
        return checked(self._conformed(table), self._request)

    def whole(self, data: Any) -> Any:
        """Return `data` in the form in which they are read."""
        table = self._as_table(data)
        if (other := self._conformed(table)) is table:
            return data
        if self._request.columns is None:
            return other.copy()
        changed = [label for label, new in other.columns.items() if new is not table.columns[label]]
        return other.layout.whole(other, None, changed)

    def _as_table(self, data: Any) -> Table:
        # Where the columns are named, reading finds any that are absent.
        if self._request.columns is None and (shape := _shape(data)) != self._shape:
            raise InputError(f"simulate returned {shape}, but the data are {self._shape}.")
        return as_table(data, self._request)

    def _conformed(self, table: Table) -> Table:
        """Return `table` with the data's layout and order of levels, on which defaults and signs
        rest.
        """
        like = self._like
        if not isinstance(like.layout, Frame):
            return table if table.layout == like.layout else replace(table, layout=like.layout)
        if table.shown != like.shown:
            table = _with_columns_of(like, table)
        changed = {
            label: _in_order_of(old, new)
            for label, new in table.columns.items()
            if (old := like.columns.get(label)) is not None
            and pd.Categorical in (type(old), type(new))
            and old.dtype is not new.dtype
        }
        return table.with_columns(changed)


def _with_columns_of(like: Table, table: Table) -> Table:
    """Return `table` with the columns of `like`, matched by name, or by position if they share
    none.
    """
    old, new = set(like.shown), set(table.shown)
    if old.isdisjoint(new) and len(old) == len(new):
        return replace(like, columns=dict(zip(like.shown, table.columns.values())))
    if not (old <= new or new <= old):
        raise InputError(
            f"simulate returned the columns {list(table.shown)}, but the data have "
            f"{list(like.shown)}."
        )
    shown = tuple(label for label in dict.fromkeys(like.shown + table.shown) if label in new)
    return replace(table, shown=shown, measured=tuple(c for c in shown if c in table.measured))


def _in_order_of(old: Column, new: Column) -> Column:
    """Return `new`, with its levels in the order of those of `old`, and any others after them."""
    if not isinstance(old, pd.Categorical):
        return as_column(np.asarray(new))
    new = pd.Categorical(new)
    levels = old.categories.union(new.categories, sort=False)
    return new.set_categories(levels, ordered=old.ordered)


def _shape(data: Any) -> str:
    """Return the form of `data`, in words."""
    if is_samples(data):
        return f"a tuple of {len(data)}"
    return "one sample" if is_one_sample(data) else "a table" if np.iterable(data) else repr(data)
