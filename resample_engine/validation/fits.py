"""A model's fits to the training sets of one repeat, and their predictions."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ..contract.metrics import METRICS
from ..contract.models import Model
from ..data.table import Table
from ..estimators.nested import Basis, LeastSquaresFits
from ..estimators.reducer import read_features
from ..estimators.training import CachingTable, StatisticFits, shown_to
from ..kernels.folds import fold_errors, fold_predictions
from ..linalg.nested import Solutions
from ..linalg.tolerances import ESTIMABLE
from .fold_scores import Folds
from .response import Output, Response


@dataclass(frozen=True, eq=False)
class Fits:
    """One model, fitted to each training set of one repeat.

    Attributes
    ----------
    training
        The first metric's sums on each fold's training rows, if the fit gave them for nothing.
    design
        What linear fits share, if they predict every held-out row. It is None for other fits.
    """

    complexity: float | None
    training: np.ndarray | None = field(default=None, kw_only=True)
    design: ClassVar[Basis | None] = None

    def held_out(self, table: CachingTable, labels: np.ndarray, response: Response) -> np.ndarray:
        """Return each row's prediction by the fit of the fold that is its label, or NaN."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Predictions(Fits):
    """Fits of which only the held-out predictions were kept, by their `Response.kind`."""

    by_kind: dict[Hashable, np.ndarray]

    def held_out(self, table: CachingTable, labels: np.ndarray, response: Response) -> np.ndarray:
        return self.by_kind[response.kind]


@dataclass(frozen=True, eq=False)
class Statistics(Fits):
    """The fits of a model whose statistic is its fit. `values` has a row for each fold."""

    model: Model
    values: np.ndarray

    @classmethod
    def of(cls, estimator: StatisticFits, outputs: np.ndarray, _: range) -> list[list[Fits]]:
        """Return the fits by repeat and model, from repeats × folds outputs."""
        return [[cls(estimator.model.complexity, estimator.model, own)] for own in outputs]

    def held_out(self, table: CachingTable, labels: np.ndarray, response: Response) -> np.ndarray:
        out = response.blank(len(labels))
        for values, test in zip(self.values, Folds(labels, len(self.values)).members):
            if len(test):
                given = self._inputs(table, test)
                out[test] = response.predicted(Output(self.model, values.copy(), given, len(test)))
        return out

    def _inputs(self, table: CachingTable, test: np.ndarray) -> Any:
        if self.model.features is None:
            return shown_to(self.model, table).take(test).copy()
        return table.once(self.model, partial(_features, self.model)).take(test, axis=0)


def _features(model: Model, table: Table) -> np.ndarray:
    return np.ascontiguousarray(read_features(model, shown_to(model, table)))


@dataclass(frozen=True, eq=False)
class Coefficients(Fits):
    """The least-squares coefficients of each fold.

    Attributes
    ----------
    solutions
        A row for each fold, and then one of NaN for the data's rows that are not held out.
    nulls
        The folds' `Solutions.nulls` in the same way, or None if they determine every prediction.
    """

    basis: Basis
    solutions: np.ndarray
    nulls: np.ndarray | None

    @classmethod
    def of(
        cls, response: Response, estimator: LeastSquaresFits, outputs: np.ndarray, _: range
    ) -> list[list[Fits]]:
        """Return the fits by repeat and model, from repeats × folds outputs."""
        basis, (repeats, folds), by_model = estimator.basis, outputs.shape[:2], []
        solutions = estimator.solutions(outputs.reshape(repeats * folds, -1))
        for model, width, solved in zip(estimator.models, estimator.widths, solutions):
            both = np.full((2, repeats, folds + 1, width), np.nan)
            both[:, :, :-1] = np.reshape(solved[:2], (2, repeats, folds, width))
            both[0, :, :, 0] += basis.coordinates.level
            lacking = np.count_nonzero(solved.nulls.reshape(repeats, -1), axis=1)
            if (complexity := model.complexity) is None:
                complexity = width if solved.rank[:folds].max() == width else estimator.rank(width)
            sums = _training_sums(response, basis, solved)
            training = [None] * repeats if sums is None else sums.reshape(repeats, folds, -1)
            by_model.append(
                [
                    cls(complexity, basis, own, nulls if lacks else None, training=free)
                    for own, nulls, lacks, free in zip(*both, lacking, training)
                ]
            )
        return [list(each) for each in zip(*by_model)]

    def held_out(self, table: CachingTable, labels: np.ndarray, response: Response) -> np.ndarray:
        columns = np.ascontiguousarray(self.basis.read(table).x[:, : self.solutions.shape[1]].T)
        values = fold_predictions(columns, self.solutions, labels)
        if self.nulls is not None:
            size = fold_predictions(np.abs(columns), np.abs(self.nulls), labels)
            part = np.abs(fold_predictions(columns, self.nulls, labels))
            values[part > ESTIMABLE * size] = np.nan
        return response.encoded(values, self.basis.form.name)

    @property
    def design(self) -> Basis | None:  # type: ignore[override]
        return self.basis if self.nulls is None else None


def add_squared_errors(
    fits: list[Any], table: CachingTable, labels: np.ndarray, y: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """Add the squared errors of fits of one `design` to each row's `totals`. Sum them by fold."""
    solutions = [each.solutions for each in fits]
    widths = np.array([each.shape[1] for each in solutions])
    columns = np.ascontiguousarray(fits[0].design.read(table).x[:, : widths.max()].T)
    return fold_errors(columns, np.hstack(solutions), widths.cumsum(), labels, y, totals)


def _training_sums(response: Response, basis: Basis, solved: Solutions) -> np.ndarray | None:
    """Return the metric's sums on the training rows, if the sums of squares give them."""
    if basis.weighted or not response.squared or np.isnan(solved.rss).any():
        return None
    if response.metric.features is None:
        return np.array([solved.rss, solved.n]).T
    if response.metric.finish is METRICS["r2"].finish and basis.coordinates.constant:
        return np.array([solved.rss, 0 * solved.n, solved.tss, solved.n]).T
    return None
