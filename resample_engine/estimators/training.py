"""Estimators whose resamples are training sets, and whose outputs are the fits to them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from ..caching import cached_property
from ..contract.models import Model, Predictive
from ..data.columns import Column, as_column
from ..data.dataset import Dataset
from ..data.layouts import Frame
from ..data.request import Request
from ..data.sampling import telling_rows
from ..data.source import Source
from ..data.table import Draw, Table
from ..kernels.sums import labelled_sums
from ..linalg.conditioning import Regression
from ..linalg.nested import cross_products
from ..linalg.packed import unpack
from ..tiles import spans
from .base import Estimator
from .lower import lower
from .reducer import Reducer
from .sums import MomentReducer

Made = TypeVar("Made")

Refit = tuple[str, Callable[[Draw, int], np.ndarray]]
"""A name for errors, and the way from a split's training rows and its number to some outputs."""

PILOT_ROWS = 2048


@dataclass(frozen=True, eq=False)
class CachingTable(Table):
    """A table that keeps what has been made from it, such as a design that serves many fits."""

    @classmethod
    def of(cls, table: Table) -> CachingTable:
        if isinstance(table, cls):
            return table
        return cls(*(getattr(table, field.name) for field in fields(table)))

    def once(self, owner: Hashable, make: Callable[[Table], Made]) -> Made:
        """Return `make(self)`, which is computed only the first time that `owner` asks."""
        if owner not in self._made:
            self._made[owner] = make(self)
        return self._made[owner]

    def response(self, function: Callable[[Any], Any]) -> Column:
        # A callable need not be hashable. It is kept too, so that no other can take its id.
        return self.once(id(function), lambda _: (as_column(self.apply(function)), function))[0]

    @cached_property
    def _made(self) -> dict[Hashable, Any]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        return CachingTable, (self.columns, self.layout, self.shown, self.measured, self.relabelled)


def shown_to(model: Predictive, table: Table) -> CachingTable:
    """Return the table with only the columns that `model` uses, of all that a list of them does."""
    if model.columns is None:
        return CachingTable.of(table)
    shown, layout = tuple(dict.fromkeys(model.columns)), table.layout
    if isinstance(layout, Frame) and not layout.picked:
        layout = replace(layout, picked=True)
    elif shown == table.shown == table.measured:
        return CachingTable.of(table)
    return CachingTable(table.columns, layout, shown, shown)


def pilot_rows(model: Predictive, dataset: Dataset) -> Dataset:
    """Return the model's columns in enough rows to choose centres and scales, and find its rank."""
    table: Table = shown_to(model, dataset.table)
    wanted = max(PILOT_ROWS, 8 * len(model.names or ()))
    if len(table) > 4 * wanted:
        shown = [table.columns[label] for label in table.shown]
        table = table.take(telling_rows(shown, len(table), wanted))
    return replace(dataset, table=table)


class TrainingSums(NamedTuple):
    """One way to the fits of training sets through their sums.

    Attributes
    ----------
    stage
        What follows the problem's name in a checkpoint.
    read, of_runs
        `of_runs(read(table), rows, bounds)` gives `width` sums for each run of the listed rows.
    outputs
        From repeats × folds × width sums, and the training sets' sizes, to a row for each split.
        A row is all NaN where its sums cannot be trusted.
    """

    stage: str
    read: Callable[[CachingTable], Any]
    of_runs: Callable[[Any, np.ndarray, np.ndarray], np.ndarray]
    width: int
    outputs: Callable[[np.ndarray, np.ndarray], np.ndarray]


class FoldEstimator(Estimator):
    """Fits one or more models to the training rows of a split. It has no estimate of its own.

    A subclass offers `of_splits`, or else defines `evaluate` and may offer faster ways beside it.
    """

    functions = ()

    def __init__(self, source: Source) -> None:
        self._bind(source)

    def of_training_sums(self) -> Iterator[TrainingSums]:
        """The ways through sums, of which each is for the splits that the earlier ones fail on."""
        return iter(())

    def without_each_row(self) -> np.ndarray | None:
        """The outputs with each row left out in turn, if there is a formula for them."""
        return None

    def of_splits(self, repeats: range) -> list[Refit]:
        """For each model, what refits it to one split of those repeats."""
        return []

    def _bind(self, source: Source) -> Self:
        self.source, self.dataset = source, source.sample
        self.table = CachingTable.of(source.sample.table)
        return self

    @cached_property
    def _loaded(self) -> Self:
        """What was chosen from the sample stays, so that all fits are in the same coordinates."""
        return copy.copy(self)._bind(self.source.load(""))


class StatisticFits(FoldEstimator):
    """Fits a `Model` whose `statistic`, which is a function of sums, is its fit."""

    def __init__(self, model: Model, source: Source) -> None:
        super().__init__(source)
        self.model, self.pilot = model, lower(model, pilot_rows(model, self.dataset))
        self.cancels = self.pilot.cancels

    @property
    def width(self) -> int:
        return self.pilot.width

    def evaluate(self, draw: Draw, i: int = -1) -> np.ndarray:
        return self.table.once(self, self._on_table).evaluate(draw, i)

    def of_training_sums(self) -> Iterator[TrainingSums]:
        reducer = self.pilot.reducer
        if reducer is None or not (self.source.in_memory or self.pilot.streams):
            return
        read, outputs = partial(_read, reducer, self.model), partial(self._outputs, reducer)
        if isinstance(reducer, MomentReducer) and reducer.order == 2 and reducer.form.cross:
            centred = partial(_ones_and_deviations, read, reducer.origin)
            yield TrainingSums("", centred, _second_moments, reducer.width, outputs)
        else:
            yield TrainingSums("", read, partial(_feature_sums, reducer), reducer.width, outputs)

    def _outputs(self, reducer: Reducer, sums: np.ndarray, n: np.ndarray) -> np.ndarray:
        """A repeat is finished on its own, so that its bits do not depend on the others."""
        finish = partial(reducer.evaluate, self.pilot.outputs)
        return np.concatenate(list(map(finish, sums[:, :, None], n[:, :, None])))

    def _on_table(self, table: Table) -> Estimator:
        return self.pilot.on(Dataset(shown_to(self.model, table), Request()))


def _read(reducer: Reducer, model: Model, table: CachingTable) -> np.ndarray:
    return reducer.read(shown_to(model, table))


def _feature_sums(
    reducer: Reducer, matrix: np.ndarray, rows: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    count = len(bounds) - 1
    runs, total = np.arange(count).repeat(np.diff(bounds)), np.zeros((count, reducer.width))
    for low, high in spans(0, len(rows), max(1, 2**18 // reducer.width)):
        features = reducer.features(matrix.take(rows[low:high], axis=0))
        total += labelled_sums(np.ascontiguousarray(features), runs[low:high], count)
    return total


def _ones_and_deviations(
    read: Callable[[CachingTable], np.ndarray], origin: np.ndarray, table: CachingTable
) -> Regression:
    matrix = read(table)
    columns = np.ones((len(origin) + 1, len(matrix)))
    np.subtract(matrix.T, origin[:, None], out=columns[1:])
    return Regression(columns[:-1].T, columns[-1])


def _second_moments(read: Regression, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the sums of a `MomentReducer`'s features, without making each row's cross-products."""
    count = read.x.shape[1]
    products = unpack(cross_products(read, rows, bounds), count + 1)
    cross, lower = products[:, 1:, 1:], np.tri(count, dtype=bool)
    return np.hstack([products[:, 0, 1:], cross.diagonal(axis1=1, axis2=2), cross[:, lower]])
