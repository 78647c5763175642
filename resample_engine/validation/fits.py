"""The fits of some models to the training sets of one repeat, and their predictions."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..contract.metrics import METRICS
from ..contract.models import Model
from ..data.table import Table
from ..estimators.nested import Basis, LeastSquaresFits
from ..estimators.training import StatisticFits
from ..kernels.folds import fold_errors, fold_predictions
from ..linalg.nested import Solutions
from ..linalg.tolerances import ESTIMABLE
from .learner import Learner, Trained
from .losses import Folds
from .response import Response


@dataclass(frozen=True, eq=False)
class Fits:
    """The models that one estimator fits, each fitted to every training set of one repeat.

    Attributes
    ----------
    members
        The models' places in the study's list.
    training
        The first metric's sums on the training rows, models × folds, if the fits gave them.
    """

    members: list[int]
    training: np.ndarray | None = field(default=None, kw_only=True)

    def predictions(self, table: Table, labels: np.ndarray, response: Response) -> list[np.ndarray]:
        """Return each model's predictions of the rows, by the fit of each row's fold, or NaN."""
        raise NotImplementedError


def predictions_by_model(
    fits: list[Fits], table: Table, labels: np.ndarray, response: Response
) -> list[np.ndarray]:
    """Return the predictions of all of a repeat's `fits`, in the order of the study's models."""
    found: dict[int, np.ndarray] = {}
    for each in fits:
        found.update(zip(each.members, each.predictions(table, labels, response)))
    return [found[m] for m in sorted(found)]


@dataclass(frozen=True, eq=False)
class Predictions(Fits):
    """Fits of which only the held-out predictions were kept, by their `Response.kind`."""

    by_kind: dict[Hashable, list[np.ndarray]]

    def predictions(self, table: Table, labels: np.ndarray, response: Response) -> list[np.ndarray]:
        return self.by_kind[response.kind]


@dataclass(frozen=True, eq=False)
class Statistics(Fits):
    """The fits of a model whose statistic is its fit. `values` has a row for each fold."""

    model: Model
    values: np.ndarray

    @classmethod
    def of(
        cls, estimator: StatisticFits, members: list[int], outputs: np.ndarray, _: range
    ) -> list[Fits]:
        return [cls(members, estimator.model, own) for own in outputs]

    def predictions(self, table: Table, labels: np.ndarray, response: Response) -> list[np.ndarray]:
        learner = table.once(self.model, partial(Learner.of, self.model))
        found = response.blank(len(labels))
        for values, test in zip(self.values, Folds(labels, len(self.values)).members):
            [found[test]] = learner.predict(Trained(self.model, values.copy()), test, [response])
        return [found]


@dataclass(frozen=True, eq=False)
class Coefficients(Fits):
    """The fits of least-squares models whose designs are the first `widths` columns of `basis`.

    Attributes
    ----------
    solutions
        A row for each fold, with the models' coefficients side by side.
    nulls
        The folds' `Solutions.nulls` in the same way, or None if they determine every prediction.
    """

    basis: Basis
    widths: np.ndarray
    solutions: np.ndarray
    nulls: np.ndarray | None

    @classmethod
    def of(
        cls,
        response: Response,
        estimator: LeastSquaresFits,
        members: list[int],
        outputs: np.ndarray,
        repeats: range,
    ) -> list[Fits]:
        basis, widths, shape = estimator.basis, np.array(estimator.widths), outputs.shape[:2]
        solved = estimator.solutions(outputs.reshape(-1, outputs.shape[2]))
        solutions = np.hstack([each.coefficients for each in solved]).reshape(*shape, -1)
        solutions[..., widths.cumsum() - widths] += basis.coordinates.level
        nulls = np.hstack([each.nulls for each in solved]).reshape(*shape, -1)
        training = [None] * len(repeats)
        if (sums := _training_sums(response, basis, solved)) is not None:
            training = list(sums.reshape(len(members), *shape, -1).swapaxes(0, 1))
        return [
            cls(members, basis, widths, own, null if null.any() else None, training=free)
            for own, null, free in zip(solutions, nulls, training)
        ]

    def predictions(self, table: Table, labels: np.ndarray, response: Response) -> list[np.ndarray]:
        columns, found = self._columns(table), []
        for width, end in zip(self.widths, self.widths.cumsum()):
            own = np.arange(end - width, end)
            values = fold_predictions(columns, self.solutions.take(own, axis=1), labels)
            if self.nulls is not None and (nulls := self.nulls.take(own, axis=1)).any():
                size = fold_predictions(np.abs(columns[:width]), np.abs(nulls), labels)
                values[np.abs(fold_predictions(columns, nulls, labels)) > ESTIMABLE * size] = np.nan
            found.append(response.encoded(values, self.basis.form.name))
        return found

    def add_squared_errors(
        self, table: Table, labels: np.ndarray, observed: np.ndarray, totals: np.ndarray
    ) -> np.ndarray:
        """Add the squared errors to the models' rows of `totals`, and return their sums by fold."""
        columns, ends, members = self._columns(table), self.widths.cumsum(), np.array(self.members)
        return fold_errors(columns, self.solutions, ends, members, labels, observed, totals)

    def _columns(self, table: Table) -> np.ndarray:
        return np.ascontiguousarray(self.basis.read(table).x.T)


def _training_sums(response: Response, basis: Basis, solved: list[Solutions]) -> np.ndarray | None:
    """Return the metric's sums on the training rows, if the sums of squares give them."""
    rss, tss, n = np.array([(each.rss, each.tss, each.n) for each in solved]).swapaxes(0, 1)
    if basis.weighted or not response.squared or np.isnan(rss).any():
        return None
    if response.metric.features is None:
        return np.stack([rss, n], axis=2)
    if response.metric.finish is METRICS["r2"].finish and basis.coordinates.constant:
        return np.stack([rss, 0 * n, tss, n], axis=2)
    return None
