"""What a permutation test does to a table. Each gives one resample, or a tile of them.

A tile is a `Draw` whose arrays have a row for each replicate, with the groups in fixed places.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..data.columns import Column, Labels
from ..data.layouts import VALUES, Stacked
from ..data.table import Draw, Table
from ..errors import InputError
from .arrangements import Flips, Orders
from .units import Units, crossed, inverse, stable_order


@dataclass(frozen=True, eq=False)
class Flip:
    """Each unit either stays or takes the columns that `mirror` gives: other signs, or swapped."""

    table: Table
    mirror: Callable[[Table], Mapping[Hashable, Column]]
    flips: Flips

    has_tiles = True

    @property
    def count(self) -> int | None:
        return self.flips.count

    def tile(self, start: int, stop: int) -> Draw:
        flipped = self.flips.units.on_rows(self.flips.tile(start, stop) > 0)
        mirrored = self.mirror(self.table)
        return Draw({k: np.where(flipped, v, self.table.columns[k]) for k, v in mirrored.items()})

    def draw(self, i: int) -> Draw:
        return Draw({label: tile[0] for label, tile in self.tile(i, i + 1).changed.items()})


@dataclass(frozen=True, eq=False)
class Relabel:
    """Units change groups. `columns` are those that the rows' `groups` are read from."""

    table: Table
    columns: Sequence[Hashable]
    groups: np.ndarray
    orders: Orders

    @property
    def count(self) -> int | None:
        return self.orders.count

    @property
    def has_tiles(self) -> bool:
        return self.orders.units.clusters is None

    def tile(self, start: int, stop: int) -> Draw:
        return Draw(rows=self.orders.tile(start, stop, labels_stay=True))

    def draw(self, i: int) -> Draw:
        moved = self.orders.tile(i, i + 1, labels_stay=True)[0]
        if self.has_tiles and isinstance(self.table.layout, Stacked):
            return Draw({VALUES: self.table.columns[VALUES][moved]})
        units = self.orders.units
        sources = units.on_rows(_some_row(units)[inverse(moved)])
        changed = {label: self.table.columns[label][sources] for label in self.columns}
        return Draw(changed, groups=self.groups[sources])


@dataclass(frozen=True, eq=False)
class Shuffle:
    """Each of `columns` is shuffled on its own, against the rest of the table.

    Attributes
    ----------
    orders
        Of the columns' units, laid end to end.
    members
        Each cluster's rows, if clusters of one size swap their values row for row.
    """

    table: Table
    columns: Sequence[Hashable]
    units: Units
    orders: Orders
    members: np.ndarray | None

    @classmethod
    def of(
        cls, table: Table, columns: Sequence[Hashable], units: Units, key: int, most: int
    ) -> Shuffle:
        values = [Labels.of(table.columns[label]).codes for label in columns]
        members = None
        if units.clusters is not None:
            shared = [units.clusters.shared(codes) for codes in values]
            values = [codes for codes in shared if codes is not None]
            if len(values) < len(columns):
                members = equal_clusters(units.clusters, f"{columns[0]} varies within groups")
                values = [np.arange(units.count)] * len(columns)
        copies = np.arange(len(columns)).repeat(units.count)
        strata = crossed(
            copies, None if units.strata is None else np.tile(units.strata, len(columns))
        )
        labels = np.concatenate(values)
        orders = Orders.of(key, Units.of(len(labels), strata), most, labels)
        return cls(table, columns, units, orders, members)

    @property
    def count(self) -> int | None:
        return self.orders.count

    @property
    def has_tiles(self) -> bool:
        return all(isinstance(self.table.columns[label], np.ndarray) for label in self.columns)

    def tile(self, start: int, stop: int) -> Draw:
        pairs = zip(self.columns, self.sources(start, stop))
        return Draw({label: self.table.columns[label].take(rows) for label, rows in pairs})

    def draw(self, i: int) -> Draw:
        pairs = zip(self.columns, self.sources(i, i + 1))
        return Draw({label: self.table.columns[label][rows[0]] for label, rows in pairs})

    def sources(self, start: int, stop: int) -> list[np.ndarray]:
        """For each column, the row that each row takes its value from: replicates × rows."""
        units, tile = self.units, self.orders.tile(start, stop)
        each = tile.reshape(len(tile), len(self.columns), -1).swapaxes(0, 1)
        moved = [part - c * units.count if c else part for c, part in enumerate(each)]
        if self.members is not None:
            return [swapped_rows(self.members, part) for part in moved]
        if units.clusters is not None:
            return [units.on_rows(_some_row(units)[part]) for part in moved]
        return moved


def equal_clusters(clusters: Labels, reason: str) -> np.ndarray:
    """Each cluster's rows, as clusters × rows. They must be of one size because of `reason`."""
    sizes = clusters.sizes
    if sizes.min() < sizes.max():
        raise InputError(
            f"As {reason}, whole groups can swap only if they have one size, but they have from "
            f"{sizes.min()} to {sizes.max()} rows. Use the interval of rs.bootstrap with the same "
            "groups=, which keeps each group's rows together."
        )
    return stable_order(clusters.codes, clusters.count).reshape(clusters.count, -1)


def swapped_rows(members: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Orderings of clusters as orderings of rows."""
    return members[orders].reshape(len(orders), -1).take(inverse(members.ravel()), axis=1)


def _some_row(units: Units) -> np.ndarray:
    """A row of each unit."""
    if units.clusters is None:
        return np.arange(units.count)
    rows = np.empty(units.count, np.int64)
    rows[units.clusters.codes] = np.arange(len(units.clusters.codes))
    return rows
