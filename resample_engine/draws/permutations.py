"""What a permutation test does to a table. Each gives one resample, or a tile of them.

A tile is a `Draw` whose arrays have a row for each replicate, with the groups in fixed places.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import stable_order
from ..data.columns import Column, Labels, codes_of
from ..data.layouts import SAMPLE, Stacked
from ..data.source import Source
from ..data.table import Draw, Table
from ..errors import InputError
from .arrangements import Flips, Orders
from .base import ColumnDraws, Mirror, RowDraws, Summation
from .summations import FlippedSums, RelabelledSums, TwoGroupSums
from .units import Units, crossed, inverse
from .weights import SUBSET, Weights


@dataclass(frozen=True, eq=False)
class Flip(ColumnDraws):
    """Each unit either stays or takes the columns that `mirror` gives: other signs, or swapped."""

    table: Table
    mirror: Mirror
    flips: Flips

    @classmethod
    def of(cls, source: Source, mirror: Mirror, key: int, most: int) -> Flip:
        """Flips of each row, pair or cluster. Up to `most` patterns are enumerated."""
        units = Units.of(source.n, None, source.clusters or source.pairs)
        return cls(source.sample.table, mirror, Flips.of(key, units, most))

    @property
    def summation(self) -> Summation | None:
        return None if self.count else FlippedSums(self.flips.coins, self.mirror)

    @property
    def count(self) -> int | None:
        return self.flips.count

    def tile(self, start: int, stop: int) -> Draw:
        flipped = self.flips.units.on_rows(self.flips.tile(start, stop) > 0)
        mirrored = self.mirror(self.table)
        return Draw({k: np.where(flipped, v, self.table.columns[k]) for k, v in mirrored.items()})


def negated(columns: Sequence[Hashable], table: Table) -> dict[Hashable, Column]:
    return {label: -table.numbers([label])[:, 0] for label in columns}


def swapped(columns: Sequence[Hashable], table: Table) -> dict[Hashable, Column]:
    """The mirror of two paired samples, each of which has half of the `columns`."""
    half = len(columns) // 2
    return {label: table.columns[columns[j - half]] for j, label in enumerate(columns)}


def swapped_neighbours(table: Table) -> dict[Hashable, Column]:
    """The mirror of two paired samples that share a column, a pair at a time."""
    return {label: table.columns[label].reshape(-1, 2)[:, ::-1].ravel() for label in table.shown}


@dataclass(frozen=True, eq=False)
class Relabel(RowDraws):
    """Units change groups. `columns` are those that the rows' `groups` are read from."""

    table: Table
    columns: Sequence[Hashable]
    groups: Labels
    orders: Orders

    @classmethod
    def of(cls, source: Source, key: int, most: int, *, labels_only: bool) -> Relabel:
        """Rows or clusters change groups, or within their pairs. Up to `most` ways are enumerated.

        If a route needs the `labels_only`, it is quicker to draw two groups as a subset.
        """
        by, clusters, dataset = source.by, source.clusters, source.sample
        assert by is not None and dataset.by is not None
        if source.pairs is not None and clusters is not None:
            raise InputError("groups= cannot be combined with permute='within_pairs' here.")
        units = movable(source, codes_of(source.pairs))
        labels = by.codes if clusters is None else clusters.shared(by.codes)
        if labels is None:
            raise InputError(
                "Some of the groups= have rows in several of the compared samples, so a whole "
                "group cannot move to another sample. Use rs.bootstrap_test with the same "
                "groups=. If rows were assigned at random within each group, pass the groups as "
                "strata= instead."
            )
        counts = source.counts if clusters is None else None
        orders = Orders.of(key, units, most, labels, counts)
        if labels_only and not orders.count and by.count == 2:
            strata = units.stratum_codes(len(labels))
            first = np.bincount(strata, (labels == 0) * (1 if counts is None else counts))
            orders = replace(orders, subsets=Weights(SUBSET, key, units, first))
        return cls(dataset.table, dataset.request.by_columns or [SAMPLE], dataset.by, orders)

    @property
    def count(self) -> int | None:
        return self.orders.count

    @property
    def summation(self) -> Summation:
        if self.orders.subsets is not None:
            return TwoGroupSums(self.orders.subsets)
        return RelabelledSums(self.orders, self.groups.count)

    @property
    def keeps_places(self) -> bool:
        return self.orders.units.clusters is None

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self.orders.tile(start, stop, labels_stay=True)

    def labels(self, start: int, stop: int) -> np.ndarray:
        """Each row's new group: replicates × rows, in float64."""
        orders = self.orders
        if orders.subsets is not None:
            first = orders.subsets.tile(start, stop)
            return orders.units.on_rows(np.subtract(1, first, out=first))
        moved = self.rows(start, stop)
        labels = np.empty(moved.shape)
        np.put_along_axis(labels, moved, self.groups.codes[_some_row(orders.units)], axis=1)
        return orders.units.on_rows(labels)

    def draw(self, i: int) -> Draw:
        moved = self.rows(i, i + 1)[0]
        bare = isinstance(self.table.layout, Stacked) and self.table.weights is None
        if self.keeps_places and bare:
            return Draw({label: self.table.columns[label][moved] for label in self.table.shown})
        units = self.orders.units
        sources = units.on_rows(_some_row(units)[inverse(moved)])
        changed = {label: self.table.columns[label][sources] for label in self.columns}
        return Draw(changed, groups=self.groups.codes[sources])


@dataclass(frozen=True, eq=False)
class Shuffle(ColumnDraws):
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
    def of(cls, source: Source, columns: Sequence[Hashable], key: int, most: int) -> Shuffle:
        """Shuffles of rows in memory. Up to `most` arrangements are enumerated."""
        table, units = source.sample.table, movable(source)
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


def movable(source: Source, pairs: np.ndarray | None = None) -> Units:
    """The rows or clusters, each of which may move within its stratum and its pair."""
    strata = crossed(pairs, codes_of(source.strata))
    return Units.of(source.n, strata, source.clusters, source.counts)


def equal_clusters(clusters: Labels, reason: str) -> np.ndarray:
    """Each cluster's rows, as clusters × rows. They must be of one size because of `reason`."""
    sizes = clusters.sizes
    if sizes.min() < sizes.max():
        raise InputError(
            f"The groups= must all have the same size, because {reason}. They have from "
            f"{sizes.min()} to {sizes.max()} rows. Use the interval of rs.bootstrap with the same "
            "groups=, which keeps each group's rows together."
        )
    return stable_order(clusters.codes, clusters.count).reshape(clusters.count, -1)


def swapped_rows(members: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Orderings of clusters as orderings of rows."""
    return members[orders].reshape(len(orders), -1).take(inverse(members.ravel()), axis=1)


def _some_row(units: Units) -> np.ndarray:
    """A row of each unit."""
    return np.arange(units.count) if units.clusters is None else units.clusters.examples
