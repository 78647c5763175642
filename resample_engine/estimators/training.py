"""Estimators whose resamples are training sets, and whose outputs are the fits to them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from ..caching import cached_property
from ..contract.models import Model, Predictive
from ..data.dataset import Dataset
from ..data.layouts import Frame
from ..data.sampling import telling_rows
from ..data.source import Source
from ..data.table import Draw, Table
from ..kernels.sums import labelled_sums
from ..tiles import spans
from .base import Estimator
from .lower import lower
from .reducer import Reducer

Refit = tuple[str, Callable[[np.ndarray, int], np.ndarray]]
"""A name for errors, and the way from a split's training rows and its number to some outputs."""

PILOT_ROWS = 2048


def shown_to(model: Predictive, table: Table) -> Table:
    """Return the table with only the columns that `model` uses, of all that a list of them does."""
    if model.columns is None:
        return table
    shown, layout = tuple(dict.fromkeys(model.columns)), table.layout
    if isinstance(layout, Frame) and not layout.picked:
        layout = replace(layout, picked=True)
    elif shown == table.shown == table.measured:
        return table
    return Table(table.columns, layout, shown, shown)


def pilot_rows(model: Predictive, dataset: Dataset) -> Dataset:
    """Return the model's columns in enough rows to choose centres and scales, and find its rank."""
    table = shown_to(model, dataset.table)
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
    read: Callable[[Table], Any]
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

    def complexities(self, outputs: np.ndarray) -> list[float | None]:
        """Return each model's complexity, given the outputs of one repeat."""
        raise NotImplementedError

    def _bind(self, source: Source) -> Self:
        self.source, self.dataset = source, source.sample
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
        return self.dataset.table.once(self, self._on_table).evaluate(draw, i)

    def of_training_sums(self) -> Iterator[TrainingSums]:
        reducer = self.pilot.reducer
        if reducer is None or not (self.has_all_rows or self.pilot.streams):
            return
        read, outputs = partial(_read, reducer, self.model), partial(self._outputs, reducer)
        yield TrainingSums("", read, partial(_feature_sums, reducer), reducer.width, outputs)

    def complexities(self, outputs: np.ndarray) -> list[float | None]:
        return [self.model.complexity]

    def _outputs(self, reducer: Reducer, sums: np.ndarray, n: np.ndarray) -> np.ndarray:
        """A repeat is finished on its own, so that its bits do not depend on the others."""
        finish = partial(reducer.evaluate, self.pilot.outputs)
        return np.concatenate(list(map(finish, sums[:, :, None], n[:, :, None])))

    def _on_table(self, table: Table) -> Estimator:
        return self.pilot.on(Dataset(shown_to(self.model, table)))


def _read(reducer: Reducer, model: Model, table: Table) -> np.ndarray:
    return reducer.read(shown_to(model, table))


def _feature_sums(
    reducer: Reducer, matrix: np.ndarray, rows: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    count = len(bounds) - 1
    if len(rows) * reducer.width < 1024 * count:  # The runs are too short to take one at a time.
        features = np.ascontiguousarray(reducer.features(matrix.take(rows, axis=0)))
        return labelled_sums(features, np.arange(count).repeat(np.diff(bounds)), count)
    total = np.zeros((count, reducer.width))
    for own, (start, stop) in zip(total, pairwise(bounds.tolist())):
        for low, high in spans(start, stop, max(256, 2**18 // reducer.width)):
            stack = matrix.take(rows[low:high], axis=0)[None]
            own += reducer.summed(stack, np.ones((1, high - low)))[0, 0]
    return total
