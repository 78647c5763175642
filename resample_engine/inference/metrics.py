"""Scores of predictions.

A score is made from a *cell* of four sums: the loss, the rows, and the response's deviations and
their squares. Cells add, over folds and over pieces of the data.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..errors import InputError
from ..kernels.sums import labelled_sums

LOSS, ROWS, DEVIATIONS, SQUARES = range(4)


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
        A value near the response, from which its deviations are taken.
    """

    name: str
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray]
    takes: Literal["numbers", "classes", "probabilities"] = "numbers"
    transform: Callable[[Any, Any], Any] = lambda loss, variance: loss
    higher_is_better: bool = False
    origin: float = 0.0

    additive = True

    def score(self, cells: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.transform(cells[..., LOSS] / cells[..., ROWS], variance_of(cells))

    def slope(self, cells: np.ndarray) -> np.ndarray:
        """How far the score moves for each unit of mean loss."""
        with np.errstate(all="ignore"):
            loss = cells[..., LOSS] / cells[..., ROWS]
            step = 1e-20 * np.where(loss > 0, loss, 1)  # A complex step has no rounding error.
            return np.abs(np.imag(self.transform(loss + step * 1j, variance_of(cells))) / step)

    def cell(self, observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return self.by_fold(observed, predicted, np.zeros(len(observed), np.int64), 1)[0][0]

    def by_fold(
        self,
        observed: np.ndarray,
        predicted: np.ndarray,
        folds: np.ndarray,
        count: int,
        sizes: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each fold's cell followed by the pooled one, and each row's loss.

        `sizes` is the number of rows in each fold, if that is known.
        """
        losses, cells = self.loss(observed, predicted), np.zeros((count + 1, 4))
        cells[:-1, LOSS] = labelled_sums(losses[:, None], folds, count)[:, 0]
        cells[:-1, ROWS] = np.bincount(folds, minlength=count) if sizes is None else sizes
        if self.name == "r2":
            deviations = observed - self.origin
            cells[:-1, 2:] = labelled_sums(
                np.column_stack([deviations, deviations**2]), folds, count
            )
        cells[-1] = cells.sum(axis=0)
        return cells, losses


def variance_of(cells: np.ndarray) -> np.ndarray:
    """The response's variance, or NaN where it has none."""
    square = cells[..., SQUARES] / cells[..., ROWS]
    variance = square - (cells[..., DEVIATIONS] / cells[..., ROWS]) ** 2
    return np.where(variance > 1e-14 * square, variance, np.nan)


def squared_error(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    errors = observed - predicted
    return np.multiply(errors, errors, out=errors)


def _surprise(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    if predicted.ndim == 1:
        chance = np.where(observed == 1, predicted, 1 - predicted)
    else:
        chance = predicted[np.arange(len(observed)), observed.astype(int)]
    tiny = np.finfo(float).eps
    return -np.log(np.clip(chance, tiny, 1 - tiny))


def _members(folds: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(
        np.argsort(folds, kind="stable"), np.bincount(folds, minlength=count).cumsum()[:-1]
    )


class _AreaUnderCurve(Metric):
    """Averaged within folds, whose predictions are on one scale. One-class folds count for nothing."""

    additive = False

    def by_fold(
        self,
        observed: np.ndarray,
        predicted: np.ndarray,
        folds: np.ndarray,
        count: int,
        sizes: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        cells, values = np.zeros((count + 1, 4)), np.full(len(observed), np.nan)
        for fold, rows in enumerate(_members(folds, count)):
            if len(np.unique(observed[rows])) > 1:
                values[rows] = self.loss(observed[rows], predicted[rows])
                cells[fold, :2] = values[rows].mean(), 1
        cells[-1] = cells.sum(axis=0)
        return cells, values


def _placements(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Values whose mean is the AUC and whose spread gives DeLong's (1988) standard error.

    With more than two classes, the AUC is the mean of each class's against the rest.
    """
    if predicted.ndim > 1:
        each = [_placements(observed == c, predicted[:, int(c)]) for c in np.unique(observed)]
        return np.mean(each, axis=0)
    values, positive = np.empty(len(observed)), observed == 1
    for own, sign in (positive, 1), (~positive, -1):
        scores, others = sign * predicted[own], np.sort(sign * predicted[~own])
        beaten = (others.searchsorted(scores) + others.searchsorted(scores, "right")) / (
            2 * len(others)
        )
        values[own] = beaten.mean() + (beaten - beaten.mean()) / own.mean()
    return values


@dataclass(frozen=True, kw_only=True)
class Custom(Metric):
    """A user's function of (observed, predicted), held in `loss`, which need not be a mean.

    Jackknife pseudo-values stand in for the rows' losses, and equal them if it is a mean.

    Attributes
    ----------
    bundles
        The bundle that each row is left out with. It is set for the rows being scored.
    """

    bundles: np.ndarray | None = None

    additive = False

    def cell(self, observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return np.array([self._value(observed, predicted), 1, 0, 0])

    def by_fold(
        self,
        observed: np.ndarray,
        predicted: np.ndarray,
        folds: np.ndarray,
        count: int,
        sizes: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        assert self.bundles is not None
        whole, n = self.cell(observed, predicted), len(observed)
        cells = [self._tried(observed[rows], predicted[rows]) for rows in _members(folds, count)]
        values = np.full(n, np.nan)
        for bundle in np.unique(self.bundles):
            inside = self.bundles == bundle
            rest, size = self._tried(observed[~inside], predicted[~inside])[LOSS], inside.sum()
            values[inside] = (n * whole[LOSS] - (n - size) * rest) / size
        return np.array([*cells, whole]), values

    def _value(self, observed: np.ndarray, predicted: np.ndarray) -> float:
        value = self.loss(observed.copy(), predicted.copy())
        if np.size(value) != 1:
            raise InputError(
                f"The metric {self.name} must return one number, not {np.size(value)}."
            )
        return float(np.ravel(value)[0])

    def _tried(self, observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """The cell of a subset, on which the metric may well be undefined: one row, or one class."""
        try:
            return self.cell(observed, predicted) if len(observed) else np.full(4, np.nan)
        except (ValueError, ZeroDivisionError):
            return np.full(4, np.nan)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("mse", squared_error),
        Metric("rmse", squared_error, transform=lambda loss, variance: np.sqrt(loss)),
        Metric("mae", lambda observed, predicted: np.abs(observed - predicted)),
        Metric("r2", squared_error, "numbers", lambda loss, variance: 1 - loss / variance, True),
        Metric(
            "accuracy",
            lambda observed, predicted: 1.0 * (observed != predicted),
            "classes",
            lambda loss, variance: 1 - loss,
            True,
        ),
        Metric("log_loss", _surprise, "probabilities"),
        _AreaUnderCurve("auc", _placements, "probabilities", higher_is_better=True),
    )
}


def no_information_loss(metric: Metric, observed: np.ndarray, predicted: np.ndarray) -> float:
    """The mean loss of every prediction for every response, or for 2,000 of them, evenly ranked."""
    values, counts = np.unique(observed, return_counts=True)
    if len(values) > 2000:
        values = np.sort(observed)[((np.arange(2000) + 0.5) * len(observed) / 2000).astype(int)]
        counts = np.ones(2000)
    losses = [metric.loss(np.full(len(predicted), value), predicted).mean() for value in values]
    return float(np.average(losses, weights=counts))


def point_632_plus(
    training: float, out_of_bag: float, no_information: float
) -> tuple[float, float]:
    """Efron and Tibshirani's (1997) equation 32, and the weight that it gives the out-of-bag loss."""
    capped = min(out_of_bag, no_information)
    overfitting = (capped - training) / (no_information - training) if capped > training else 0.0
    extra = 0.368 * 0.632 * overfitting / (1 - 0.368 * overfitting)
    return 0.368 * training + 0.632 * out_of_bag + (capped - training) * extra, 0.632 + extra
