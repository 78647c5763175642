"""A table in which each row stands for several: by the caller's counts, or because rows repeat."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..arrays import positions_by_code
from ..frames import Column
from .amounts import expanded
from .columns import Labels
from .dataset import Dataset
from .source import Batches, Shard, Source
from .table import COUNTS, Draw


@dataclass(frozen=True, eq=False)
class Counted(Source):
    """The rows of `sample`, each as many times as its count. Those copies are not in memory.

    Like data on disk it is loaded by whatever needs every row, so each result is that of the
    expanded table. Its chunks hold each row once, with the counts.

    Attributes
    ----------
    original
        The rows that were counted, if the caller gave no counts. They stay with the client.
    """

    sample: Dataset
    original: Source | None = None
    _memory: list[Dataset] = field(default_factory=list, init=False)

    pairs = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Counted, (self.sample,)

    @property
    def counts(self) -> np.ndarray:
        return self.sample.table.columns[COUNTS]  # type: ignore[no-any-return]

    def identity(self) -> object:
        return (self.original or self.sample).identity()

    def runs(self, rows: int) -> list[tuple[Batches, slice]]:
        return self.sample.runs(rows)

    def map(self, name: str, function: Callable[[Any], Any], shards: list[Shard]) -> Iterator[Any]:
        return self.sample.map(name, function, shards)

    def load(self, reason: str) -> Dataset:
        if self.original is not None:
            return self.original.load(reason)
        if not self._memory:
            self._memory.append(replace(self.sample, table=expanded(self.sample.table, reason)))
        return self._memory[0]

    def rebuild(
        self,
        counts: np.ndarray,
        changed: Mapping[Hashable, Column],
        rng: np.random.Generator,
        *,
        altered: bool,
    ) -> Any:
        """Return a resample in the user's form: with counts if the data had them, or else as rows.

        `counts` runs through the rows once if they are drawn with replacement. If they are instead
        rearranged, it runs through them once for each of their `changed` forms.
        """
        rows = np.resize(np.arange(self.sample.n), len(counts))
        if self.request.counts is not None:
            drawn = np.flatnonzero(counts)
            own = {label: values[drawn] for label, values in changed.items()}
            table = self.sample.table.take(rows[drawn]).with_columns(own | {COUNTS: counts[drawn]})
            return self.sample.in_users_form(table, rows[drawn], [*own], altered=altered)
        whole, forms = self.load("this needs the rows of a resample"), np.arange(len(counts))
        equal = Labels.crossing([Labels.of(v) for v in whole.table.columns.values()])
        members = positions_by_code(equal.codes, self.sample.n)
        if changed:
            places = np.concatenate([rng.permutation(own) for own in members])
            order = np.argsort(rows, kind="stable")
            forms = order.repeat(counts[order])[np.argsort(places)]
            new = {label: values[forms] for label, values in changed.items()}
            return whole.rebuild(Draw(new), altered=altered)
        drawn = np.concatenate(
            [own[rng.integers(len(own), size=k)] for own, k in zip(members, counts)]
        )
        return whole.rebuild(Draw(rows=rng.permutation(drawn)), altered=altered)
