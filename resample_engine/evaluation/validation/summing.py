"""Models that are fitted from sums: a training set's sums are those of the other folds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...contract.models import Model
from ...data.stored import Stored
from ...data.table import Draw, Table
from ...draws.splits import Random, Splits
from ...kernels.sums import labelled_sums
from ...scheduler import Plan, Runner
from ..binding import Binding
from ..evaluator import Reducer, read_features
from ..pieces import Piece, Share, shares
from ..tally import Tally
from .response import Response, shown_to
from .scoring import Held

ByFold = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
"""From a reducer's matrix, labels and their count to the sums by label."""


def folds_of(piece: Piece, splits: Random, repeat: int) -> np.ndarray:
    """The fold of each of a piece's rows."""
    if piece.clusters is None:
        return splits.of_units(repeat, piece.units)
    return splits.of_units(repeat, splits.units)[piece.clusters]


def training_sums(
    name: str,
    binding: Binding,
    splits: Splits,
    by_fold: ByFold,
    runner: Runner,
    start: int,
    stop: int,
) -> np.ndarray:
    """Repeats × folds × (m + 1): each training set's sums, and its size."""
    evaluator, count = binding.evaluator, splits.folds + 1
    assert evaluator.reducer is not None
    if isinstance(binding.data, Stored):
        assert isinstance(splits, Random)
        parts = shares(binding.data, splits.units, evaluator.matrix.shape[1])
        read = partial(_read, evaluator.reducer, evaluator.dataset.table)
        compute = partial(_of_parts, read, by_fold, splits, parts, range(start, stop))
        plan = Plan(f"{name}, repeats {start} to {stop}", compute, unit="parts")
        sums = np.zeros(())
        for chunk in runner.stream(plan, 0, len(parts)):
            for part in chunk:
                sums = sums + part
    else:
        matrix = evaluator.matrix

        def of_repeats(first: int, end: int) -> np.ndarray:
            return np.array(
                [_sized(by_fold, matrix, splits.labels(r), count) for r in range(first, end)]
            )

        seconds = 1e-9 * len(matrix) * (5 + evaluator.reducer.width)
        sums = runner.collect(Plan(name, of_repeats, seconds=seconds, unit="repeats"), start, stop)
    # The folds before and the folds after are added, as the total less the fold would cancel.
    others = np.cumsum(sums[:, :0:-1], axis=1)[:, ::-1].copy()
    others[:, 1:] += np.cumsum(sums[:, :-2], axis=1)
    return others


def _read(reducer: Reducer, like: Table, table: Table) -> np.ndarray:
    return reducer.read(Table(table.columns, table.layout, like.shown, like.measured))


def _sized(by_fold: ByFold, matrix: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    return np.column_stack([by_fold(matrix, labels, count), np.bincount(labels, minlength=count)])


def _of_parts(
    read: Callable[[Table], np.ndarray],
    by_fold: ByFold,
    splits: Random,
    parts: list[Share],
    repeats: range,
    start: int,
    stop: int,
) -> np.ndarray:
    def of_pieces(share: Share) -> Iterator[list[np.ndarray]]:
        for piece in share.pieces():
            matrix = read(piece.table)
            yield [
                _sized(by_fold, matrix, folds_of(piece, splits, r), splits.folds + 1)
                for r in repeats
            ]

    return np.array([np.sum(list(of_pieces(share)), axis=0) for share in parts[start:stop]])


def in_memory(binding: Binding) -> Any:
    """The evaluator on all rows, for a fold whose sums cancel."""
    return binding.loaded("some fold's sums cancel, so it needs the rows").evaluator


@dataclass(frozen=True, eq=False)
class SumsFitter:
    """Fits a `Model` whose `statistic`, bound in `binding`, is its fit."""

    name: str
    model: Model
    binding: Binding
    splits: Splits
    response: Response
    rows_of: Callable[[int, int], np.ndarray]

    def fit(self, runner: Runner, start: int, stop: int) -> list[list[Held]]:
        evaluator = self.binding.evaluator
        assert evaluator.reducer is not None
        by_fold = partial(_feature_sums, evaluator.reducer)
        sums = training_sums(self.name, self.binding, self.splits, by_fold, runner, start, stop)
        tally, found = Tally(evaluator.reducer, evaluator.values, 1, None), []
        for repeat, each in enumerate(sums, start):
            values = tally.evaluate(each).copy()
            for fold in np.flatnonzero(np.isnan(values).all(axis=1)) if evaluator.cancels else ():
                values[fold] = in_memory(self.binding).plain(Draw(rows=self.rows_of(repeat, fold)))
            complexity = np.nan if self.model.complexity is None else self.model.complexity
            found.append([_Values(None, complexity, self.model, self.response, values)])
        return found  # type: ignore[return-value]


def _feature_sums(
    reducer: Reducer, matrix: np.ndarray, labels: np.ndarray, count: int
) -> np.ndarray:
    step, total = max(1, 2**20 // reducer.width), np.zeros((count, reducer.width))
    for first in range(0, len(matrix), step):
        features = np.ascontiguousarray(reducer.features(matrix[first : first + step]))
        total += labelled_sums(features, labels[first : first + step], count)
    return total


@dataclass(frozen=True, eq=False)
class _Values(Held):
    model: Model
    response: Response
    values: np.ndarray

    def predictions(self, table: Table, labels: np.ndarray, cache: dict[Any, Any]) -> np.ndarray:
        model, table = self.model, shown_to(self.model, table)
        if model.features is not None and model not in cache:
            cache[model] = read_features(model, table)
        out = np.full((len(labels), self.response.width), np.nan)
        for fold in np.flatnonzero(np.bincount(labels)[: len(self.values)]):
            rows = np.flatnonzero(labels == fold)
            test = (
                table.take(rows).copy()
                if model.features is None
                else cache[model].take(rows, axis=0)
            )
            out[rows] = self.response.predicted(model, self.values[fold].copy(), test).reshape(
                len(rows), -1
            )
        return out if self.response.width > 1 else out[:, 0]
