"""A metric fold by fold: its sums, each row's part in its standard error, and the .632+ rule."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..caching import cached_property
from ..contract.metrics import Metric, absolute_error, squared_error
from ..kernels.folds import fold_sizes, fold_sums, sorted_by_label

STEP = 1e-5
"""The relative step of a central difference, which leaves an error near 1e-10."""


@dataclass(frozen=True, eq=False)
class Folds:
    """Rows sorted into `count` folds by their `labels`. A row labelled `count` is in none.

    With sampling `weights`, a fold's sums are weighted, and its size is its total weight.
    """

    labels: np.ndarray
    count: int
    weights: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> Folds:
        return Folds(self.labels[rows], self.count, weights_at(self.weights, rows))

    def sums(self, values: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """Return each fold's sum of `values`, which are those of the given rows."""
        values = values if self.weights is None else values * self.weights[rows]
        return fold_sums(np.ascontiguousarray(values), self.labels[rows], self.count + 1)[:-1]

    @cached_property
    def sizes(self) -> np.ndarray:
        if self.weights is not None:
            return self.sums(np.ones(len(self.labels)))
        return fold_sizes(self.labels, self.count + 1)[:-1]

    @cached_property
    def members(self) -> list[np.ndarray]:
        rows, bounds = sorted_by_label(self.labels, self.count + 1)
        return np.split(rows, bounds[1:-1])[:-1]


def weights_at(weights: np.ndarray | None, rows: np.ndarray | slice) -> np.ndarray | None:
    return None if weights is None else weights[rows]


def by_fold(
    metric: Metric, observed: np.ndarray, predicted: np.ndarray, folds: Folds
) -> tuple[np.ndarray, np.ndarray]:
    """Return each fold's `Metric.sums` followed by the pooled ones, and a value for each row.

    A row's value is its loss if the metric has one, and otherwise its influence. It is NaN where
    the metric is undefined, and for a bare function, which needs `pseudo_values`.
    """
    if metric.loss is not None:
        columns = metric.columns(observed, predicted)
        return with_pooled([folds.sums(column) for column in columns], folds), columns[0]
    if metric.from_sums:
        return _of_features(metric, observed, predicted, folds)
    sums, values = np.zeros((folds.count + 1, 2)), np.full(len(observed), np.nan)
    parts: list[np.ndarray | slice] = [*folds.members, slice(None)]
    for fold, rows in enumerate(parts if metric.pooled else parts[:-1]):
        weights = weights_at(folds.weights, rows)
        if metric.influence is None:
            value = _value_or_nan(metric, observed[rows], predicted[rows], weights)
        elif len(observed[rows]) and (weights is None or weights.any()):
            values[rows] = own = metric.influence(observed[rows], predicted[rows], weights)
            value = np.average(own, weights=weights)
        else:
            continue
        sums[fold] = (0, 0) if np.isnan(value) else (value, 1)
    if not metric.pooled:
        sums[-1] = sums.sum(axis=0)
    if not sums[-1, -1] and metric.function is not None:
        # With no value at all, any error is the user's to see.
        metric.sums(observed, predicted, folds.weights)
    return sums, values


def with_pooled(columns: list[np.ndarray], folds: Folds) -> np.ndarray:
    """Return each fold's `Metric.sums` followed by the pooled ones, from each column's by fold."""
    sums = np.zeros((len(columns) + 1, folds.count + 1))
    sums[:, :-1] = [*columns, folds.sizes]
    sums[:, -1] = sums.sum(axis=1)
    return sums.T


def _of_features(
    metric: Metric, observed: np.ndarray, predicted: np.ndarray, folds: Folds
) -> tuple[np.ndarray, np.ndarray]:
    """A row's influence is the product of its features with the gradient of the pooled score."""
    totals, sizes = np.zeros(1), np.zeros(1)
    for rows, columns in metric.blocks(observed, predicted):
        totals = totals + np.array([folds.sums(column, rows) for column in columns])
        sizes = sizes + np.array([np.abs(column).sum() for column in columns])
    sums, n = with_pooled(list(totals), folds), len(observed)
    *gradient, of_size = sums[-1, -1] * _gradient(metric, sums[-1], STEP * np.append(sizes, n))
    values = np.full(n, metric.score(sums[-1]) + of_size)
    for rows, columns in metric.blocks(observed, predicted):
        values[rows] += np.dot(gradient, columns)
    return sums, values


def _gradient(metric: Metric, sums: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return the score's derivative in each sum, or 0 where the step is 0."""
    above, below = metric.score(sums + np.diag(steps) * [[[1]], [[-1]]])
    return (above - below) / np.where(steps > 0, 2 * steps, 1)


def slope_in_loss(metric: Metric, sums: np.ndarray) -> np.ndarray:
    """Return how far each score moves for a unit of the rows' values that `by_fold` gives."""
    if metric.loss is None:
        return np.ones(sums.shape[:-1])
    step = np.zeros(sums.shape)
    step[..., 0] = STEP * np.abs(sums[..., 0])
    with np.errstate(all="ignore"):
        above, below = metric.score(np.array([sums + step, sums - step]))
        return np.abs(above - below) * (sums[..., -1] / np.where(step[..., 0], 2 * step[..., 0], 1))


def pseudo_values(
    metric: Metric,
    observed: np.ndarray,
    predicted: np.ndarray,
    bundles: np.ndarray,
    weights: np.ndarray | None,
) -> np.ndarray:
    """Return each row's pseudo-value, by a jackknife that leaves out a bundle of rows at a time.

    If the metric is a mean loss, a row's pseudo-value is its bundle's mean loss.
    """
    whole, values = (
        _value_or_nan(metric, observed, predicted, weights),
        np.full(len(observed), np.nan),
    )
    sizes = np.ones(len(observed)) if weights is None else weights
    n = sizes.sum()
    for bundle in np.unique(bundles):
        inside = bundles == bundle
        others, size = ~inside, sizes[inside].sum()
        rest = _value_or_nan(
            metric, observed[others], predicted[others], weights_at(weights, others)
        )
        values[inside] = whole if size in (0, n) else (n * whole - (n - size) * rest) / size
    return values


def _value_or_nan(
    metric: Metric, observed: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None
) -> float:
    """A function may well be undefined on a subset of the rows, such as one row or one class."""
    try:
        return metric(observed, predicted, weights) if len(observed) else np.nan
    except (ValueError, ZeroDivisionError):
        return np.nan


def no_information_loss(
    metric: Metric, observed: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None
) -> float:
    """Return the mean loss of every prediction for every response, without forming n² pairs."""
    assert metric.loss is not None
    shares = np.ones(len(observed)) if weights is None else weights
    shares = shares / shares.sum()
    if metric.loss is squared_error:
        spreads = (shares @ (v - shares @ v) ** 2 for v in (observed, predicted))
        return float(sum(spreads) + (shares @ (observed - predicted)) ** 2)
    if metric.loss is absolute_error:
        # A gap between neighbouring values counts for each pair that lies on both sides of it.
        points, places = np.unique(np.concatenate([observed, predicted]), return_inverse=True)
        a, b = (np.bincount(own, shares, len(points)).cumsum()[:-1] for own in np.split(places, 2))
        return float(np.diff(points) @ (a * (1 - b) + b * (1 - a)))
    classes, codes = np.unique(observed, return_inverse=True)
    losses = [shares @ metric.loss(np.full(len(predicted), each), predicted) for each in classes]
    return float(np.bincount(codes, shares) @ losses)


def point_632_plus(
    training: float, out_of_bag: float, no_information: float
) -> tuple[float, float]:
    """Return Efron and Tibshirani's (1997) equation 32, and its weight on the out-of-bag loss."""
    capped = min(out_of_bag, no_information)
    overfitting = (capped - training) / (no_information - training) if capped > training else 0.0
    extra = 0.368 * 0.632 * overfitting / (1 - 0.368 * overfitting)
    return 0.368 * training + 0.632 * out_of_bag + (capped - training) * extra, 0.632 + extra
