"""Checked data in memory, with their labels."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import positions_by_code
from ..caching import cached_property
from ..errors import InputError
from ..frames import Column
from ..scheduler import map_on_threads
from ..signatures import call_with, parameters
from .columns import Labels, Role, codes_of
from .layouts import SAMPLE, Frame, PairedTables, PassedRows, Sample, Stacked, StackedTables
from .request import CLUSTERS, STRATA, Request, crossed_labels, labels_in
from .source import Batches, Chunk, Found, Shard, Source
from .table import COUNTS, WEIGHTS, Draw, Table


def _at_hand(table: Table) -> list[tuple[Table, None]]:
    return [(table, None)]


@dataclass(frozen=True, eq=False)
class Dataset(Source):
    """A checked table in memory, with its labels."""

    table: Table
    request: Request = Request()  # noqa: RUF009 (It is frozen.)
    notes: tuple[str, ...] = ()

    in_memory = True
    tasks_per_pass = 96

    @property
    def n(self) -> int:
        return len(self.table)

    @property
    def sample(self) -> Dataset:
        return self

    @property
    def is_table(self) -> bool:
        return isinstance(self.table.layout, Frame)

    @property
    def is_one_sample(self) -> bool:
        return isinstance(self.table.layout, Sample)

    @property
    def is_stacked(self) -> bool:
        """Whether the rows are a tuple's samples, one after another in one column."""
        return isinstance(self.table.layout, Stacked)

    @property
    def is_wide_tuple(self) -> bool:
        """Whether the data are a tuple of 2-D samples."""
        return isinstance(self.table.layout, StackedTables | PairedTables)

    @property
    def n_paired(self) -> int:
        """The number of samples among the responses, if those are paired."""
        layout = self.table.layout
        return len(layout.samples if isinstance(layout, PairedTables) else self.responses)

    def load(self, reason: str) -> Dataset:
        return self

    def identity(self) -> object:
        columns = [(str(label), values) for label, values in self.table.columns.items()]
        return columns if self.table.index is None else [*columns, self.table.index.to_frame()]

    def runs(self, rows: int) -> list[tuple[Batches, slice]]:
        runs = [slice(start, min(start + rows, self.n)) for start in range(0, self.n, rows)]
        return [(partial(_at_hand, self.table.take(run)), run) for run in runs]

    def map(self, name: str, function: Callable[[Any], Any], shards: list[Shard]) -> Iterator[Any]:
        """A pass over rows in memory is too quick to be worth sending anywhere."""
        return map_on_threads(function, shards, 0.01 * len(shards))

    def total(
        self, name: str, function: Callable[[Chunk], Found], width: int, segments: Any = None
    ) -> Found:
        return function(Chunk(self.table, codes_of(self.domains), codes_of(self.clusters)))

    @property
    def passed(self) -> PassedRows:
        """Where the rows were in the user's table."""
        layout = self.table.layout
        assert isinstance(layout, Frame)
        index = pd.RangeIndex(self.n) if layout.source is None else layout.source.index
        return PassedRows(index, layout.kept)

    @cached_property
    def by(self) -> Labels | None:
        """The groups that the statistic compares."""
        labels = self.request.grouping(self.table)
        if labels is not None and isinstance(self.table.layout, Stacked):
            return Labels(labels, np.arange(len(self.table.layout.samples)))
        return None if labels is None else Labels.of(labels)

    @cached_property
    def domains(self) -> Labels | None:
        """Each combination of the groups and of any levels that the statistic is taken within."""
        each = [self.labels_by(splitter) for splitter in self.request.splitters]
        return Labels.crossing([*filter(None, [self.by]), *each]) if each else self.by

    def labels_by(self, splitter: Any) -> Labels:
        """Return the levels of a splitter. None stands for the compared groups."""
        if splitter is None or splitter is self.request.by:
            if self.by is None:
                raise InputError("There are no groups to compare. Pass two samples, or give by=.")
            return self.by
        return self.table.once((Labels, splitter), lambda t: Labels.of(labels_in(t, splitter)))

    @cached_property
    def strata(self) -> Labels | None:
        return self._labels(STRATA)

    @cached_property
    def clusters(self) -> Labels | None:
        return self._labels(CLUSTERS)

    @property
    def pairs(self) -> Labels | None:
        """The pair of each row, where paired samples are stacked."""
        layout = self.table.layout
        if not (isinstance(layout, Stacked) and self.request.together):
            return None
        levels = np.arange(self.n // len(layout.samples))
        return Labels(levels.repeat(len(layout.samples)), levels)

    @property
    def responses(self) -> tuple[Hashable, ...]:
        """The columns that hold the measurements."""
        named = self.request.responses
        if named is None or not all(label in self.table.columns for label in named):
            return self.table.measured
        return tuple(named)

    def with_columns(self, changed: Mapping[Hashable, Column]) -> Dataset:
        """Return the same rows with some other columns.

        Labels that do not rest on those are kept.
        """
        request = self.request
        other = Dataset(self.table.with_columns(changed), request, self.notes)
        sources = {
            "by": request.by_columns or [SAMPLE],
            "strata": request.label_columns(STRATA),
            "clusters": request.label_columns(CLUSTERS),
        }
        for name, columns in sources.items():
            if name in vars(self) and changed.keys().isdisjoint(columns):
                vars(other)[name] = vars(self)[name]
        return other

    def with_responses(self, values: Any) -> Dataset:
        """Return the same rows with other measurements, n × len(responses)."""
        matrix = np.asarray(values, float).reshape(len(self.table), -1)
        changed = {label: matrix[:, j].copy() for j, label in enumerate(self.responses)}
        return self.with_columns(changed)

    @property
    def amounts(self) -> np.ndarray | None:
        """Each row's count times its sampling weight, if the rows have either."""
        counts, weights = self.counts, self.table.weights
        return counts if weights is None else weights if counts is None else counts * weights

    def can_change_groups(self, change: Callable[..., Any]) -> bool:
        return self.amounts is None or "weights" in parameters(change)

    def with_groups(self, change: Callable[..., Any]) -> Any:
        """Return the same rows with the responses that `change` makes of each group's, if any.

        A parameter named `weights` gets each group's `amounts`, or None if the rows have none.
        """
        if not self.can_change_groups(change):
            raise InputError(
                "This test cannot take weights=, because its null hypothesis cannot be imposed on "
                "weighted rows. Use the interval of rs.bootstrap."
            )
        values = self.table.numbers(self.responses).copy()
        by = self.by
        members = [np.arange(self.n)] if by is None else positions_by_code(by.codes, by.count)
        amounts = self.amounts
        weights = None if amounts is None else [amounts[rows] for rows in members]
        changed = call_with(change, *(values[rows] for rows in members), weights=weights)
        if changed is None:
            return None
        for rows, new in zip(members, changed, strict=True):
            values[rows] = new
        return self.with_responses(values)

    def shifted(self, amount: float | np.ndarray) -> Dataset:
        """Return the same rows with `amount` added to the first sample."""
        values = self.table.numbers(self.responses)
        if self.by is not None:
            first = (self.by.codes == 0)[:, None]
        elif self.request.together:
            first = np.arange(values.shape[1]) < values.shape[1] // self.n_paired
            amount = np.resize(amount, len(first))
        else:
            first = np.ones(1)
        return self.with_responses(values + first * amount)

    def rebuild(self, draw: Draw, *, altered: bool = False) -> Any:
        """Return a resample in the user's form.

        `altered` says that the responses have been replaced.
        """
        changed = [*draw.changed, *[self.table.relabelled] * (draw.copies is not None)]
        table = self.table.drawn(draw)
        return self.in_users_form(table, draw.rows, changed, draw.weights, altered=altered)

    def in_users_form(
        self,
        table: Table,
        rows: np.ndarray | None,
        changed: list[Any],
        drawn: np.ndarray | None = None,
        *,
        altered: bool,
    ) -> Any:
        """Return `table`, which has those `rows` and `changed` columns, as a user would pass it.

        Counts and weights that have no column follow the data, and then any `drawn` weights.
        """
        request, beside = self.request, []
        if shifts := np.any(request.mu):
            table = replace(self, table=table).shifted(request.mu).table
        changed = [*changed, *(self.responses if altered or shifts else ())]
        counts = np.ones(len(table), np.int64) if table.counts is None else table.counts
        weights = np.ones(len(table)) if table.weights is None else table.weights
        for role, values in (COUNTS, counts), (WEIGHTS, weights):
            for label in request.label_columns(role):
                if label == role or not self.is_table:
                    beside.append(values)
                elif role is COUNTS:
                    table, changed = table.with_columns({label: values}), [*changed, label]
        data = table.with_index(table.layout.whole(table, rows, changed))
        beside += [] if drawn is None else [drawn]
        return (data, *(table.layout.split(table, each) for each in beside)) if beside else data

    def _labels(self, role: Role) -> Labels | None:
        labels = self.request.label_columns(role)
        return crossed_labels([self.table.columns[label] for label in labels]) if labels else None
