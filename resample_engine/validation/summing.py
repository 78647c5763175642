"""Models that are fitted from sums: a training set's sums are those of the other folds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..arrays import read_only
from ..contract.models import Model
from ..data.dataset import Dataset, Request
from ..data.source import Part
from ..data.table import Draw, Table
from ..draws.splits import Random, Splits
from ..engine.layout import SumsLayout
from ..estimators.base import Estimator
from ..estimators.reducer import Reducer, read_features
from ..estimators.sums import MomentReducer
from ..kernels.folds import gather, of_others, run_products, sorted_by_label
from ..kernels.sums import labelled_sums
from ..linalg.conditioning import Regression
from ..linalg.packed import unpack
from ..scheduler import Plan, Runner
from ..tiles import spans
from .models import shown_to
from .response import Output, Response
from .study import CachedRows, Fits, Study, labels_of

MOST_SUMS = 2**23
"""How many sums are held at once: repeats × folds × features."""

WIDE = 48
"""From this many columns on, BLAS makes cross-products sooner than the kernel does."""


@dataclass(frozen=True, eq=False)
class FoldSums:
    """Sums the rows of each training set, in memory or on disk.

    Attributes
    ----------
    read
        What is summed of the rows.
    of_runs
        `of_runs(read, rows, bounds)` gives `width` sums for each run of the listed rows.
    """

    name: str
    read: Callable[[CachedRows], Any]
    of_runs: Callable[[Any, np.ndarray, np.ndarray], np.ndarray]
    width: int

    def training_sums(
        self, study: Study, runner: Runner, repeats: range
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each repeat with its folds × (width + 1) training sums. The last is the size."""
        size = max(1, MOST_SUMS // (self.width * study.splits.folds))
        summed = self._in_memory if study.data.in_memory else self._on_disk
        for start, stop in spans(repeats.start, repeats.stop, size):
            yield from enumerate(summed(study, runner, start, stop), start)

    def _in_memory(self, study: Study, runner: Runner, start: int, stop: int) -> np.ndarray:
        compute = partial(self._of_repeats, self.read(study.rows), study.splits)
        seconds = 1e-9 * study.data.n * (3 + self.width / 4)
        plan = Plan(self.name, compute, seconds=seconds, unit="repeats")
        return runner.collect(plan, start, stop)

    def _of_repeats(self, read: Any, splits: Splits, start: int, stop: int) -> np.ndarray:
        of_runs = partial(self._sized, read)
        return np.array([splits.training_sums(r, of_runs) for r, _ in spans(start, stop, 1)])

    def _on_disk(self, study: Study, runner: Runner, start: int, stop: int) -> list[np.ndarray]:
        splits = study.splits
        assert isinstance(splits, Random)
        parts = study.data.parts(
            4 * len(study.dataset.table.shown) + self.width, splits.units.segments
        )
        compute = partial(self._of_parts, splits, parts, range(start, stop))
        plan = Plan(f"{self.name}, repeats {start} to {stop}", compute, unit="parts")
        total = np.zeros((stop - start, splits.folds + 1, self.width + 1))
        for chunk in runner.stream(plan, 0, len(parts)):
            for sums in chunk:
                total += sums
        return [of_others(sums) for sums in total]

    def _of_parts(
        self, splits: Random, parts: list[Part], repeats: range, start: int, stop: int
    ) -> np.ndarray:
        out = np.zeros((stop - start, len(repeats), splits.folds + 1, self.width + 1))
        for total, part in zip(out, parts[start:stop]):
            for chunk in part.chunks():
                read = self.read(CachedRows(chunk.table))
                for sums, repeat in zip(total, repeats):
                    labels = labels_of(chunk, splits, repeat)
                    sums += self._sized(read, *sorted_by_label(labels, splits.folds + 1))
        return out

    def _sized(self, read: Any, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        sums = np.empty((len(bounds) - 1, self.width + 1))
        sums[:, :-1], sums[:, -1] = self.of_runs(read, rows, bounds), np.diff(bounds)
        return sums


def cross_products(read: Regression, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the packed cross-products of the design and response, for each run of `rows`."""
    columns, last = np.ascontiguousarray(read.x.T), np.ascontiguousarray(read.y)
    if len(columns) < WIDE:
        return run_products(columns, last, rows, bounds)
    lower = np.tri(len(columns) + 1, dtype=bool)
    out = np.zeros((len(bounds) - 1, np.count_nonzero(lower)))
    for packed, run in zip(out, np.split(rows, bounds[1:-1])):
        total = np.zeros(lower.shape)
        for low, high in spans(0, len(run), 2048):
            batch = np.empty((len(lower), high - low))
            gather(columns, last, run[low:high], batch)
            total += np.dot(batch, batch.T)
        packed[:] = total[lower]
    return out


@dataclass(frozen=True, eq=False)
class SumsFitter:
    """Fits a `Model` whose `statistic`, bound in `estimator`, is its fit."""

    name: str
    study: Study
    model: Model
    estimator: Estimator
    reducer: Reducer

    def fit(self, runner: Runner, repeats: range) -> list[list[Fits]]:
        sums = self._fold_sums.training_sums(self.study, runner, repeats)
        return [[self._fits(repeat, each)] for repeat, each in sums]

    @property
    def _fold_sums(self) -> FoldSums:
        reducer, read = self.reducer, partial(_read, self.reducer, self.model)
        if isinstance(reducer, MomentReducer) and reducer.order == 2 and reducer.form.cross:
            centred = partial(_ones_and_deviations, read, reducer.origin)
            return FoldSums(self.name, centred, _second_moments, reducer.width)
        return FoldSums(self.name, read, partial(_feature_sums, reducer), reducer.width)

    def _fits(self, repeat: int, sums: np.ndarray) -> Fits:
        values = SumsLayout(self.reducer, self.estimator.outputs, 1, None).evaluate(sums).copy()
        for fold in np.flatnonzero(np.isnan(values).all(axis=1) & self.estimator.cancels).tolist():
            study = self.study.loaded("some fold's sums cancel, so it needs the rows")
            train = Draw(rows=study.splits.train(repeat, fold))
            values[fold] = study.rows.once(self, self._estimator_on).evaluate(train)
        return _Values(self.model.complexity, self.model, values)

    def _estimator_on(self, table: Table) -> Estimator:
        return self.estimator.on(Dataset(shown_to(self.model, table), Request()))


def _read(reducer: Reducer, model: Model, rows: CachedRows) -> np.ndarray:
    return reducer.read(shown_to(model, rows.table))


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
    read: Callable[[CachedRows], np.ndarray], origin: np.ndarray, rows: CachedRows
) -> Regression:
    matrix = read(rows)
    columns = np.ones((len(origin) + 1, len(matrix)))
    np.subtract(matrix.T, origin[:, None], out=columns[1:])
    return Regression(columns[:-1].T, columns[-1])


def _second_moments(read: Regression, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the sums of a `MomentReducer`'s features, without making each row's cross-products."""
    count = read.x.shape[1]
    products = unpack(cross_products(read, rows, bounds), count + 1)
    cross, lower = products[:, 1:, 1:], np.tri(count, dtype=bool)
    return np.hstack([products[:, 0, 1:], cross.diagonal(axis1=1, axis2=2), cross[:, lower]])


@dataclass(frozen=True, eq=False)
class _Values(Fits):
    """The fits of a model whose statistic is its fit. `values` has a row for each fold."""

    model: Model
    values: np.ndarray

    def held_out(self, rows: CachedRows, labels: np.ndarray, response: Response) -> np.ndarray:
        out = response.blank(len(labels))
        order, bounds = sorted_by_label(labels, len(self.values) + 1)
        for fold in np.flatnonzero(np.diff(bounds[:-1])).tolist():
            test = order[bounds[fold] : bounds[fold + 1]]
            out[test] = response.predicted(self._output(fold, rows, test))
        return out

    def by(self, fold: int, rows: CachedRows, response: Response) -> np.ndarray:
        return response.predicted(self._output(fold, rows, slice(None)))

    def _output(self, fold: int, rows: CachedRows, test: np.ndarray | slice) -> Output:
        model = self.model
        if model.features is None:
            given = shown_to(model, rows.table).take(test).copy()
        else:
            given = rows.once(model, partial(_features, model))
            given = given[test] if isinstance(test, slice) else given.take(test, axis=0)
        return Output(model, self.values[fold].copy(), given, len(given))


def _features(model: Model, table: Table) -> np.ndarray:
    """Return the model's features. They are read-only, since all folds share them."""
    return read_only(np.ascontiguousarray(read_features(model, shown_to(model, table))))
