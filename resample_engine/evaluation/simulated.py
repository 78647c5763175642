"""Replicates on data that a user's function simulates.

A simulated data set usually differs from the data only in its numbers. Such sets are evaluated a
tile at a time, as draws that change columns are. Any other is bound to the form on its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..caching import cached_property
from ..data.columns import Column
from ..data.dataset import Dataset
from ..data.layouts import SAMPLE
from ..data.reading import snapshot
from ..data.rereading import Rereader
from ..data.table import Draw, Table
from ..draws.streams import generator
from ..scheduler import check_cancelled
from .binding import evaluator_of
from .building import OfTile, Tiling, from_new_sums
from .evaluator import AS_GIVEN, Pending
from .experiment import Experiment
from .routes import Route, along, finished, in_batches, tile_size

Changes = dict[Hashable, np.ndarray]


@dataclass(frozen=True, eq=False)
class Simulated(Experiment):
    """The values on `simulate(*given, rng)`, named as those on the data are.

    Attributes
    ----------
    relearns
        Whether the form is prepared on each data set, instead of once on the data.
    """

    simulate: Callable[..., Any]
    key: int
    given: tuple[Any, ...] = ()
    relearns: bool = False

    def route(self, errors: bool = False) -> Route:
        tiling = self._tiling(errors)
        size = tile_size(tiling.cells if tiling else self.binding.evaluator.cells, 64)
        values = partial(self._values, tiling, size, errors)
        return along(in_batches(self.stage(errors), values, lambda i: values(i, i + 1)[0], size))

    def resample(self, i: int, name: str | None = None, *, altered: bool = False) -> Any:
        return self._reader.whole(self.simulate(*snapshot(self.given), generator(self.key, i)))

    def _tiling(self, errors: bool) -> Tiling | None:
        evaluator = self.binding.evaluator
        if self.relearns:
            return None
        if evaluator.takes_tiles:
            return Tiling(partial(evaluator.tile, errors=errors), evaluator.cells)
        return from_new_sums(evaluator, errors, anywhere=True)

    def _values(
        self, tiling: Tiling | None, size: int, errors: bool, start: int, stop: int
    ) -> np.ndarray:
        datasets, evaluator = self._datasets(start, stop), self.binding.evaluator
        out = evaluator.failed(errors)[None].repeat(len(datasets), axis=0)
        left = np.ones(len(out), bool)
        if tiling:
            for alike in self._by_types(datasets):
                rows, changes = np.array([*alike]), [*alike.values()]
                out[rows] = self._tile(tiling.values, size, changes, (start + rows) % size)
                left[rows] = evaluator.cancels & np.isnan(out[rows]).all(axis=1)
        if alone := left.nonzero()[0].tolist():
            out[alone] = finished([self._ready(datasets[j], start + j, errors) for j in alone])
        return out

    def _datasets(self, start: int, stop: int) -> list[Dataset]:
        """Each step is taken for the whole batch before the next, as in `in_turn`."""
        generators = [generator(self.key, i) for i in range(start, stop)]
        copies, tables = [snapshot(self.given) for _ in generators], []
        for given, rng in zip(copies, generators):
            check_cancelled()
            tables.append(self._reader.copied(self.simulate(*given, rng)))
        return [self._reader.dataset(table) for table in tables]

    def _by_types(self, datasets: list[Dataset]) -> list[dict[int, Changes]]:
        """The new columns of the data sets that fit in a tile, apart if their types differ."""
        found: dict[tuple[np.dtype, ...], dict[int, Changes]] = defaultdict(dict)
        for j, dataset in enumerate(datasets):
            if changes := self._changes(dataset.table):
                found[tuple(values.dtype for values in changes.values())][j] = changes
        return list(found.values())

    def _changes(self, table: Table) -> Changes | None:
        own = self.binding.evaluator.dataset.table
        if type(table.layout) is not type(own.layout) or table.shown != own.shown:
            return None
        changes = {}
        for label, values in table.columns.items():
            if len(values) != len(old := own.columns[label]):
                return None
            if label not in self._grouping and values.dtype.kind in "biuf":
                changes[label] = values
            elif not _same(values, old):
                return None
        return changes

    def _tile(
        self, of_tile: OfTile, size: int, changes: list[Changes], places: np.ndarray
    ) -> np.ndarray:
        """Each has its own place in a full tile, since BLAS's bits depend on the shapes."""
        if not self.binding.evaluator.vectorised:
            size, places = len(changes), np.arange(len(changes))
        at = dict(zip(places.tolist(), changes))
        full = [at.get(place, changes[0]) for place in range(size)]
        tile = Draw({label: np.array([each[label] for each in full]) for label in changes[0]})
        with np.errstate(all="ignore"):
            return of_tile(tile, size)[places]

    def _ready(self, dataset: Dataset, i: int, errors: bool) -> Pending:
        evaluator = self.binding.evaluator
        if dataset.by is not None and dataset.by.count < min(2, evaluator.n_groups):
            return partial(evaluator.failed, errors)
        form = self.binding.form if self.relearns else evaluator.form
        bound = evaluator_of(form, dataset, evaluator.key)
        outputs = bound.deferred(bound.functions(errors), AS_GIVEN, i)
        if bound.form.names == evaluator.form.names:
            return partial(evaluator.row, outputs)

        def by_name() -> np.ndarray:
            named = [dict(zip(bound.values.names, bound.shaped(each))) for each in outputs()]
            names = evaluator.values.names
            return np.array([each.get(name, np.nan) for each in named for name in names])

        return by_name

    @cached_property
    def _reader(self) -> Rereader:
        dataset = self.binding.evaluator.dataset
        request = replace(dataset.request, by=self.binding.form.by, strata=None, groups=None)
        return Rereader(dataset.rebuild(AS_GIVEN), request)

    @cached_property
    def _grouping(self) -> set[Hashable]:
        return {*self.binding.evaluator.dataset.request.by_columns, SAMPLE}


def _same(new: Column, old: Column) -> bool:
    if isinstance(new, np.ndarray):
        return isinstance(old, np.ndarray) and bool((new == old).all())
    return bool(new.equals(old))
