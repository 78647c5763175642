"""Scores of predictions.

A score is made from a *cell* of four sums: the loss, the rows, and the response's deviations and
their squares. Cells add, over folds and over pieces of the data.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from ..caching import cached_property
from ..errors import InputError
from ..kernels.folds import fold_sizes, fold_sums, sorted_by_label

LOSS, ROWS, DEVIATIONS, SQUARES = range(4)
CELL = 4


@dataclass(frozen=True, eq=False)
class Folds:
    """Rows sorted into `count` folds by their `labels`. A row labelled `count` is in none."""

    labels: np.ndarray
    count: int

    def sums(self, values: np.ndarray) -> np.ndarray:
        return fold_sums(values, self.labels, self.count + 1)[:-1]

    @cached_property
    def sizes(self) -> np.ndarray:
        return fold_sizes(self.labels, self.count + 1)[:-1]

    @cached_property
    def members(self) -> list[np.ndarray]:
        rows, bounds = sorted_by_label(self.labels, self.count + 1)
        return np.split(rows, bounds[1:-1])[:-1]


@dataclass(frozen=True)
class Metric:
    """A function of the mean loss.

    Attributes
    ----------
    takes
        What a prediction must be. Classes are codes, and probabilities are those of the second
        class, or with more than two, a column for each.
    transform
        The score, from the mean loss and the response's variance.
    origin
        A value near the response, from which its deviations are taken, if the score needs them.
    additive
        Whether each row has a loss of its own, whatever the other rows are.
    """

    name: str
    loss: Callable[[np.ndarray, np.ndarray], Any]
    takes: Literal["numbers", "classes", "probabilities"] = "numbers"
    transform: Callable[[Any, Any], Any] = lambda loss, variance: loss
    higher_is_better: bool = False
    origin: float | None = None

    additive: ClassVar[bool] = True

    def score(self, cells: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.transform(cells[..., LOSS] / cells[..., ROWS], self._variance(cells))

    def slope(self, cells: np.ndarray) -> np.ndarray:
        """How far the score moves for each unit of mean loss."""
        with np.errstate(all="ignore"):
            loss = cells[..., LOSS] / cells[..., ROWS]
            step = 1e-10 * np.where(loss > 0, loss, 1)  # A complex step has no rounding error.
            return np.abs(np.imag(self.transform(loss + step * 1j, self._variance(cells))) / step)

    def cell(self, observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        cell = np.array([self.loss(observed, predicted).sum(), len(observed), 0, 0])
        if self.origin is not None:
            deviations = observed - self.origin
            cell[DEVIATIONS:] = deviations.sum(), deviations @ deviations
        return cell

    def by_fold(
        self, observed: np.ndarray, predicted: np.ndarray, folds: Folds
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each fold's cell followed by the pooled one, and each row's loss."""
        losses = self.loss(observed, predicted)
        return self.cells(folds.sums(losses), observed, folds), losses

    def cells(self, losses: np.ndarray, observed: np.ndarray, folds: Folds) -> np.ndarray:
        """Each fold's cell followed by the pooled one, given each fold's sum of losses."""
        cells = np.zeros((folds.count + 1, CELL))
        cells[:-1, LOSS], cells[:-1, ROWS] = losses, folds.sizes
        if self.origin is not None:
            deviations = observed - self.origin
            cells[:-1, DEVIATIONS] = folds.sums(deviations)
            cells[:-1, SQUARES] = folds.sums(deviations * deviations)
        cells[-1] = cells.sum(axis=0)
        return cells

    def _variance(self, cells: np.ndarray) -> np.ndarray | None:
        """The response's, or NaN where it has none."""
        if self.origin is None:
            return None
        square = cells[..., SQUARES] / cells[..., ROWS]
        variance = square - (cells[..., DEVIATIONS] / cells[..., ROWS]) ** 2
        return np.where(variance > 1e-14 * square, variance, np.nan)


class AreaUnderCurve(Metric):
    """Averaged within folds, whose predictions are on one scale. One-class folds do not count."""

    additive = False

    def cell(self, observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return self.by_fold(observed, predicted, Folds(np.zeros(len(observed), int), 1))[0][0]

    def by_fold(
        self, observed: np.ndarray, predicted: np.ndarray, folds: Folds
    ) -> tuple[np.ndarray, np.ndarray]:
        cells, values = np.zeros((folds.count + 1, CELL)), np.full(len(observed), np.nan)
        for fold, rows in enumerate(folds.members):
            classes = observed[rows]
            if (classes != classes[:1]).any():
                values[rows] = found = self.loss(classes, predicted[rows])
                cells[fold, LOSS], cells[fold, ROWS] = found.mean(), 1
        cells[-1] = cells.sum(axis=0)
        return cells, values


class Custom(Metric):
    """A user's function of (observed, predicted), held in `loss`, which need not be a mean."""

    additive = False

    def cell(self, observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        value = self.loss(observed.copy(), predicted.copy())
        if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
            raise InputError(f"The metric {self.name} must return one number, not {value!r:.60}.")
        return np.array([np.ravel(value)[0], 1.0, 0, 0])

    def by_fold(
        self, observed: np.ndarray, predicted: np.ndarray, folds: Folds
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows have no losses of their own: see `pseudo_values`."""
        whole = self.cell(observed, predicted)
        cells = [self._tried(observed[rows], predicted[rows]) for rows in folds.members]
        return np.array([*cells, whole]), np.full(len(observed), np.nan)

    def pseudo_values(
        self, observed: np.ndarray, predicted: np.ndarray, bundles: np.ndarray
    ) -> np.ndarray:
        """Each row's, by a jackknife of `bundles`. For a mean loss, it is its bundle's mean."""
        whole, n = self.cell(observed, predicted)[LOSS], len(observed)
        values = np.full(n, np.nan)
        for bundle in np.unique(bundles):
            inside = bundles == bundle
            rest, size = self._tried(observed[~inside], predicted[~inside])[LOSS], inside.sum()
            values[inside] = (n * whole - (n - size) * rest) / size
        return values

    def _tried(self, observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """The cell of a subset, on which the metric may well be undefined: one row, one class."""
        try:
            return self.cell(observed, predicted) if len(observed) else np.full(CELL, np.nan)
        except (ValueError, ZeroDivisionError):
            return np.full(CELL, np.nan)


def squared_error(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    errors = observed - predicted
    return np.multiply(errors, errors, out=errors)


def absolute_error(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    errors = observed - predicted
    return np.abs(errors, out=errors)


def _mistakes(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return (observed != predicted).astype(float)


def _surprise(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Chances are clipped as scikit-learn clips them."""
    if predicted.ndim == 1:
        chance = np.where(observed == 1, predicted, 1 - predicted)
    else:
        chance = predicted[np.arange(len(observed)), observed.astype(int)]
    tiny = np.finfo(float).eps
    return -np.log(np.clip(chance, tiny, 1 - tiny))


def _placements(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Values whose mean is the AUC and whose spread gives DeLong's (1988) standard error.

    With more than two classes, the AUC is the mean of each class's against the rest.
    """
    if predicted.ndim > 1:
        each = [_placements(observed == c, predicted[:, int(c)]) for c in np.unique(observed)]
        return np.mean(each, axis=0)
    positive = observed == 1
    distinct, ranks = np.unique(predicted, return_inverse=True)
    # For each distinct prediction, the share of each class that lies below it, ties counted half.
    shares = (np.bincount(ranks, own, len(distinct)) / own.sum() for own in (~positive, positive))
    negatives, positives = (share.cumsum() - share / 2 for share in shares)
    beaten = np.where(positive, negatives[ranks], 1 - positives[ranks])
    area, prevalence = beaten[positive].mean(), positive.mean()
    return area + (beaten - area) / np.where(positive, prevalence, 1 - prevalence)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("mse", squared_error),
        Metric("rmse", squared_error, transform=lambda loss, variance: np.sqrt(loss)),
        Metric("mae", absolute_error),
        Metric(
            "r2",
            squared_error,
            transform=lambda loss, variance: 1 - loss / variance,
            higher_is_better=True,
            origin=0.0,
        ),
        Metric(
            "accuracy",
            _mistakes,
            "classes",
            transform=lambda loss, variance: 1 - loss,
            higher_is_better=True,
        ),
        Metric("log_loss", _surprise, "probabilities"),
        AreaUnderCurve("auc", _placements, "probabilities", higher_is_better=True),
    )
}


def no_information_loss(metric: Metric, observed: np.ndarray, predicted: np.ndarray) -> float:
    """The mean loss of every prediction for every response, without forming the n² pairs."""
    if metric.loss is squared_error:
        return observed.var() + predicted.var() + (observed.mean() - predicted.mean()) ** 2
    if metric.loss is absolute_error:
        # A gap between neighbouring values counts for each pair that lies on both sides of it.
        points, n = np.sort(np.concatenate([observed, predicted])), len(observed)
        a, b = (np.sort(v).searchsorted(points[:-1], "right") / n for v in (observed, predicted))
        return float(np.diff(points) @ (a * (1 - b) + b * (1 - a)))
    classes, counts = np.unique(observed, return_counts=True)
    losses = [metric.loss(np.full(len(predicted), each), predicted).mean() for each in classes]
    return float(np.average(losses, weights=counts))


def point_632_plus(
    training: float, out_of_bag: float, no_information: float
) -> tuple[float, float]:
    """Efron and Tibshirani's (1997) equation 32, and the weight it gives the out-of-bag loss."""
    capped = min(out_of_bag, no_information)
    overfitting = (capped - training) / (no_information - training) if capped > training else 0.0
    extra = 0.368 * 0.632 * overfitting / (1 - 0.368 * overfitting)
    return 0.368 * training + 0.632 * out_of_bag + (capped - training) * extra, 0.632 + extra
