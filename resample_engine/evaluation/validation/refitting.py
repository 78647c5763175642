"""The general way: each model is fitted to the rows of each training set, a task at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...arrays import read_only
from ...caching import cached_property
from ...contract.models import Linear, Model, Predictive
from ...contract.signatures import call_with, parameters
from ...data.columns import Column
from ...data.dataset import Dataset, Request
from ...data.table import Table
from ...draws.splits import Splits
from ...draws.streams import library_seed
from ...errors import InputError, ReplicateError
from ...inference.metrics import CELL
from ...kernels.folds import sorted_by_label
from ...scheduler import Plan, Runner
from ..binding import evaluator_of
from ..evaluator import read_features
from ..linear.qr import estimable
from ..routes import blaming, spans
from .models import is_least_squares, learns, prepared, shown_to
from .response import Response, raw_response
from .solving import Basis
from .study import CachedRows, Fits, Study

Predictor = Callable[[np.ndarray], np.ndarray]
"""From the positions of rows to their predictions."""

COMPLEXITY, PREDICTIONS = CELL, CELL + 1
"""A fit's numbers are its training cell, its complexity, and its predictions, padded with NaN."""


@dataclass(frozen=True, eq=False)
class Learner:
    """A model that can be fitted to any rows of `table`. If it can be, it is prepared only once."""

    model: Linear | Model
    table: Table
    response: Response
    clusters: np.ndarray | None

    @classmethod
    def of(cls, model: Linear | Model, study: Study) -> Learner:
        table, clusters = shown_to(model, study.dataset.table), study.dataset.clusters
        model = model if learns(model) else prepared(model, table)
        return cls(model, table, study.response, None if clusters is None else clusters.codes)

    def fit(self, train: np.ndarray, seed: int) -> tuple[Predictor | None, float | None]:
        """The fit to the rows `train`, or None if it failed; and its complexity."""
        model = self.model
        if learns(model) or is_least_squares(model):
            table = self.table.take(train)
            model = prepared(model, table)
        if is_least_squares(model):
            predict, rank = self._least_squares(model, train, table)
            return predict, rank if model.complexity is None else model.complexity
        assert isinstance(model, Model)
        return self._predictor(model, self._fitted(model, train, seed)), model.complexity

    @property
    def shares_work(self) -> bool:
        """Whether `fit_without` applies."""
        model = self.model
        return isinstance(model, Model) and model.without is not None and not learns(model)

    def fit_without(self, others: np.ndarray) -> tuple[Predictor | None, float | None]:
        """`fit`, to all rows but `others`."""
        assert isinstance(self.model, Model)
        return self._predictor(self.model, self._without(others)), self.model.complexity

    def _predictor(self, model: Model, fitted: Any) -> Predictor | None:
        if fitted is None:
            return None
        if self.shares_work:  # Predicting all rows is then allowed, and saves copying any.
            return partial(self.response.predicted(model, fitted, self._matrix).take, axis=0)
        return partial(self._predict, model, fitted)

    @cached_property
    def _without(self) -> Callable[[np.ndarray], Any]:
        assert isinstance(self.model, Model) and self.model.without is not None
        return self.model.without(self._matrix, np.array(self._raw_response))

    def _fitted(self, model: Model, train: np.ndarray, seed: int) -> Any:
        if model.fit is None:
            return evaluator_of(model, Dataset(self.table.take(train), Request())).estimate
        given = [self._given(model, train)]
        if model.features is not None:
            given.append(np.asarray(self._raw_response[train]))
        groups = self._groups(train) if "groups" in parameters(model.fit) else None
        return call_with(model.fit, *given, seed=seed, groups=groups)

    def _groups(self, train: np.ndarray) -> np.ndarray | None:
        """In a bootstrap resample, copies of one row must stay together just as clusters do."""
        if self.clusters is not None:
            return self.clusters[train]
        return train if np.bincount(train).max() > 1 else None

    def _predict(self, model: Model, fitted: Any, rows: np.ndarray) -> np.ndarray:
        test = self._given(model, rows)
        if model is self.model or model.features is None:
            return self.response.predicted(model, fitted, test)
        out = self.response.blank(len(rows))
        known = model.can_predict(test, lambda: self.table.take(rows).view())
        if known.any():
            out[known] = self.response.predicted(model, fitted, test[known])
        return out

    def _least_squares(
        self, model: Linear | Model, train: np.ndarray, table: Table
    ) -> tuple[Predictor, int]:
        rows = CachedRows(table)
        basis = Basis.of(model, rows)
        solved, coordinates = basis.solve(model, rows), basis.coordinates
        solution, null = solved.solutions[0], solved.nulls.get(0, np.empty((basis.width, 0)))

        def predict(test: np.ndarray) -> np.ndarray:
            if test is train:
                return self.response.encoded(
                    basis.read(rows).x @ solution + coordinates.level, model.name
                )
            features = self._features(model, test)
            x = coordinates.design(features)
            values = x @ solution + coordinates.level
            if null.size or not np.isfinite(features).all():
                values[~(estimable(x, null) & np.isfinite(features).all(axis=1))] = np.nan
            return self.response.encoded(values, model.name)

        return predict, basis.width - null.shape[1]

    def _given(self, model: Model, rows: np.ndarray) -> Any:
        """What the model's functions get of those rows."""
        return (
            self.table.take(rows).copy() if model.features is None else self._features(model, rows)
        )

    def _features(self, model: Predictive, rows: np.ndarray) -> np.ndarray:
        """They may be NaN, for a level or a range that the training rows lack."""
        if model is self.model or model.features is None:
            return take_rows(self._matrix, rows)
        features = self.table.take(rows).apply(model.features)
        return np.require(features, float, "W").reshape(len(rows), -1)

    @cached_property
    def _matrix(self) -> np.ndarray:
        """Read-only, since it is shared by all folds."""
        return read_only(read_features(self.model, self.table))

    @cached_property
    def _raw_response(self) -> Column:
        return raw_response(self.model, self.table)


def take_rows(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """In the matrix's own layout. `take` would first copy all of one that goes by columns."""
    return matrix.take(rows, axis=0) if matrix.flags.c_contiguous else matrix.T.take(rows, axis=1).T


@dataclass(frozen=True, eq=False)
class Refitter:
    """Fits `learners` to every split. A unit of work is one model on one split."""

    learners: list[Learner]
    splits: Splits
    response: Response
    observed: np.ndarray
    key: int

    @classmethod
    def of(cls, models: list[Linear | Model], study: Study) -> Refitter:
        learners = [Learner.of(model, study) for model in models]
        return cls(learners, study.splits, study.response, study.observed, study.key)

    def fit(self, runner: Runner, repeats: range) -> list[list[Fits]]:
        folds, count = self.splits.folds, len(self.learners)
        longest = max(np.bincount(self.splits.labels(r))[:folds].max() for r in repeats)
        compute = partial(self._units, PREDICTIONS + int(longest) * math.prod(self.response.shape))
        plan = Plan("cross-validation", compute, holds_gil=True, unit="fits", cycle=count)
        numbers = runner.collect(plan, repeats.start * folds * count, repeats.stop * folds * count)
        by_repeat = numbers.reshape(len(repeats), folds, count, -1)
        return [self._unpacked(repeat, each) for repeat, each in zip(repeats, by_repeat)]

    def _units(self, width: int, start: int, stop: int) -> np.ndarray:
        out = np.full((stop - start, width), np.nan)
        for unit, _ in spans(start, stop, 1):
            split, m = divmod(unit, len(self.learners))
            learner = self.learners[m]
            try:
                with blaming(
                    f"cross-validation of {learner.model.name}", split, split + 1, "split"
                ):
                    self._fill(out[unit - start], learner, split)
            except ReplicateError as error:
                # A refusal of the data or the metric is bad input, wherever it comes to light.
                if isinstance(error.__cause__, InputError):
                    raise InputError(f"In split {split}: {error.__cause__}") from error.__cause__
                raise
        return out

    def _fill(self, numbers: np.ndarray, learner: Learner, split: int) -> None:
        repeat, fold = divmod(split, self.splits.folds)
        train, test = self.splits.train(repeat, fold), self.splits.test(repeat, fold)
        if learner.shares_work and self._overlap and (others := self._others(train)) is not None:
            predict, complexity = learner.fit_without(others)
        else:
            predict, complexity = learner.fit(train, library_seed(self.key, split))
        numbers[COMPLEXITY] = np.nan if complexity is None else complexity
        if predict is None or not len(test):
            return
        held_out, fitted = predict(test).ravel(), predict(train)
        numbers[PREDICTIONS : PREDICTIONS + len(held_out)] = held_out
        if not np.isnan(fitted).any():
            numbers[:CELL] = self.response.metric.cell(self.observed[train], fitted)

    @cached_property
    def _overlap(self) -> bool:
        """Whether the training sets overlap so much that a fit to all rows pays."""
        folds, n = self.splits.folds, len(self.observed)
        return folds > 2 and folds * len(self.splits.train(0, folds // 2)) > 1.5 * n

    def _others(self, train: np.ndarray) -> np.ndarray | None:
        """The rows that are not in `train`, unless that has some row twice."""
        left_out = np.ones(len(self.observed), bool)
        left_out[train] = False
        others = np.flatnonzero(left_out)
        return others if len(others) + len(train) == len(left_out) else None

    def _unpacked(self, repeat: int, numbers: np.ndarray) -> list[Fits]:
        """Each model's fits, from folds × models × a fit's numbers."""
        labels, folds = self.splits.labels(repeat), self.splits.folds
        order, bounds = sorted_by_label(labels, folds + 1)
        found: list[Fits] = []
        for own in numbers.swapaxes(0, 1):
            padded = own[:, PREDICTIONS:].reshape(folds, -1, *self.response.shape)
            filled = np.arange(padded.shape[1]) < np.diff(bounds[:-1])[:, None]
            predictions = self.response.blank(len(labels))
            predictions[order[: bounds[-2]]] = padded[filled]
            complexity = np.fmax.reduce(own[:, COMPLEXITY])
            found.append(_Predictions(own[:, :CELL].copy(), complexity, predictions))
        return found


@dataclass(frozen=True, eq=False)
class _Predictions(Fits):
    values: np.ndarray

    def held_out(self, rows: CachedRows, labels: np.ndarray) -> np.ndarray:
        return self.values
