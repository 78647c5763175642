"""The one internal table, and a draw: the difference between it and a resample."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ..errors import InputError, unknown
from ..formula import Design, Formula
from ..frames import Column, Columns, as_column
from ..names import find_column
from .columns import Labels, Role, as_numbers

ROW, WEIGHTS, COUNTS = Role("row"), Role("weights"), Role("counts")

Made = TypeVar("Made")


@dataclass(frozen=True)
class Draw:
    """One resample. The default is the data themselves.

    Attributes
    ----------
    changed
        New values for some columns, put in before `rows` are taken.
    rows
        The positions taken, in order and with repeats.
    weights
        Fractional weights on all rows, in place of `rows`.
    copies
        For each row taken, the number of its cluster in the resample: one drawn twice has two.
    groups
        For each row taken, the code of its group, where that is known without reading the columns.
    """

    changed: Mapping[Hashable, Column] = field(default_factory=dict)
    rows: np.ndarray | None = None
    weights: np.ndarray | None = None
    copies: np.ndarray | None = None
    groups: np.ndarray | None = None

    @property
    def count(self) -> int:
        """The number of resamples in a tile, which is a draw whose arrays have a row for each."""
        return len(next(iter(self.changed.values())) if self.rows is None else self.rows)

    @property
    def size(self) -> int:
        """The number of new values in a tile of changed columns."""
        return sum(column.size for column in self.changed.values())

    def __getitem__(self, some: slice) -> Draw:
        """Return some of the resamples in a tile of changed columns."""
        return replace(self, changed={label: new[some] for label, new in self.changed.items()})

    def take(self, values: Any) -> Any:
        """Return the drawn rows of an array that has one for each row of the table."""
        return values if self.rows is None or values is None else values[self.rows]


class Layout:
    """The form in which a user passed the data, and the way back to it from a table."""

    def view(self, table: Table) -> Any:
        """Return the shown columns, read-only, with a row for each of the table's."""
        raise NotImplementedError

    def copy(self, table: Table) -> Any:
        """Return the shown columns, as a copy in the user's form."""
        raise NotImplementedError

    def whole(self, table: Table, rows: np.ndarray | None, changed: Collection[Hashable]) -> Any:
        """Return a resample in the user's form, with the columns that the job did not use."""
        return self.copy(table)

    def of_rows(self, rows: np.ndarray | None) -> Layout:
        """Return the layout of those of the table's rows, or for None, of rows that it lacks."""
        return self

    def split(self, table: Table, values: np.ndarray) -> Any:
        """Return one value for each row, arranged as `copy` arranges the rows."""
        return values


@dataclass(frozen=True, eq=False)
class Table:
    """Checked columns of one length, and the way back to the form that the user passed.

    Attributes
    ----------
    shown
        The columns that a plugin's functions see.
    measured
        Those that hold measurements: not groups, strata or clusters.
    relabelled
        The column of cluster labels, if repeats of a cluster are to be told apart in it.
    index
        The user's pandas index, if a function reads it. The column ROW has each row's place in it.
    """

    columns: Mapping[Hashable, Column]
    layout: Layout
    shown: tuple[Hashable, ...]
    measured: tuple[Hashable, ...]
    relabelled: Hashable | None = None
    index: pd.Index | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_made"}

    def once(self, owner: Hashable, make: Callable[[Table], Made]) -> Made:
        """Return `make(self)`, which is computed only the first time that `owner` asks."""
        made = vars(self).setdefault("_made", {})
        if owner not in made:
            made[owner] = make(self)
        return made[owner]

    @property
    def weights(self) -> np.ndarray | None:
        """The rows' sampling weights, which average 1 over the whole data, unless all are equal."""
        return self.columns.get(WEIGHTS)

    @property
    def counts(self) -> np.ndarray | None:
        """The number of rows that each row stands for, if the table is a counted one."""
        return self.columns.get(COUNTS)

    def view(self) -> Any:
        """Return what a function that works row by row is given. It cannot change the table."""
        return self.with_index(self.layout.view(self))

    def apply(self, function: Callable[[Any], Any]) -> Any:
        """Call `function` on the `view`.

        A formula's own functions get the bare columns, which is quicker.
        """
        direct = type(getattr(function, "__self__", function)) in (Design, Formula)
        return function(Columns(self.columns) if direct else self.view())

    def copy(self) -> Any:
        """Return the used data in the user's form, for a function to keep."""
        return self.with_index(self.layout.copy(self))

    def with_index(self, data: Any) -> Any:
        """Return `data`, which the layout made of this table, with the user's index put back."""
        if self.index is None:
            return data
        parts = data if isinstance(data, tuple) else (data,)
        places = self.layout.split(self, self.columns[ROW])
        for part, rows in zip(
            parts, places if isinstance(places, tuple) else [places] * len(parts)
        ):
            if isinstance(part, pd.DataFrame | pd.Series):
                part.index = self.index[rows]
        return data

    def numbers(self, labels: Sequence[Hashable]) -> np.ndarray:
        """Return the columns as an n × len(labels) matrix of float64."""
        if not labels:
            raise InputError(
                "The data have no column to measure: every column names strata, groups, weights "
                "or counts."
            )
        if absent := [label for label in labels if label not in self.columns]:
            raise unknown("column", absent[0], self.shown)
        if len(labels) == 1:
            return as_numbers(self.columns[labels[0]], labels[0])[:, None]
        columns = [as_numbers(self.columns[label], label) for label in labels]
        if len(labels) > 16 and len(self) < 2048:  # Many short columns are joined faster as rows.
            return np.ascontiguousarray(np.array(columns).T)
        return np.stack(columns, axis=1)

    def column(self, label: Hashable) -> Column:
        """Return the column that `label` names, which may be spelt a little differently."""
        return self.columns[label if label in self.columns else find_column(label, self.columns)]

    def with_columns(self, changed: Mapping[Hashable, Column]) -> Table:
        return replace(self, columns={**self.columns, **changed}) if changed else self

    def for_all_copies(self, features: np.ndarray) -> np.ndarray:
        """Return each row's `features` times the number of rows that it stands for."""
        return features if self.counts is None else features * self.counts[:, None]

    def without(self, label: Hashable) -> Table:
        return replace(self, columns={k: v for k, v in self.columns.items() if k != label})

    def take(self, rows: np.ndarray | slice) -> Table:
        return replace(self, columns={label: v[rows] for label, v in self.columns.items()})

    def drawn(self, draw: Draw) -> Table:
        """Return the resample's rows. Its weights, if any, are left to the caller."""
        table = self.with_columns(draw.changed)
        if draw.rows is None:
            return table
        table = table.take(draw.rows)
        if draw.copies is None or self.relabelled is None:
            return table
        labels = _tell_apart(table.columns[self.relabelled], draw.copies)
        return table.with_columns({self.relabelled: labels})


def _tell_apart(labels: Column, copies: np.ndarray) -> Column:
    """Return the clusters' labels, with a new one for each copy of a cluster after its first."""
    each = pd.Index(labels[Labels(copies, range(copies.max() + 1)).examples])
    repeated = each.duplicated()
    room = {"f": 2**52, "i": 2**62, "u": 2**62}.get(each.dtype.kind)
    if room and abs(each.max()) < room:
        fresh_numbers = each.max() + repeated.cumsum().astype(each.dtype.str)
        return np.where(repeated, fresh_numbers, each)[copies]
    fresh = [
        f"{old} #{i}" if again else str(old) for i, (old, again) in enumerate(zip(each, repeated))
    ]
    return as_column(pd.Series(fresh))[copies]
