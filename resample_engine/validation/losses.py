"""A metric fold by fold: its sums, and each row's part in its standard error."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..arrays import taken
from ..caching import cached_property
from ..contract.metrics import Metric
from ..data.columns import Role
from ..data.table import Table
from ..kernels.folds import average_losses, fold_sizes, fold_sums, sorted_by_label
from ..linalg.packed import unpack

STEP = 1e-5
"""The relative step of a central difference, which leaves an error near 1e-10."""

COPIES = Role("copies")
"""The column that says how many independent rows share a row's weight, if there is one."""


@dataclass(frozen=True, eq=False)
class Folds:
    """Rows sorted into `count` folds by their `labels`. A row labelled `count` is in none.

    Attributes
    ----------
    weights
        With sampling weights, a fold's sums are weighted, and its size is its total weight.
    bundles
        Each row's bundle, if a jackknife is to leave out a bundle at a time.
    """

    labels: np.ndarray
    count: int
    weights: np.ndarray | None = None
    bundles: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> Folds:
        weights, bundles = taken(self.weights, rows), taken(self.bundles, rows)
        return Folds(self.labels[rows], self.count, weights, bundles)

    def sums(self, values: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """Return each fold's sum of `values`, which are those of the given rows."""
        values = values if self.weights is None else values * self.weights[rows]
        return fold_sums(np.ascontiguousarray(values), self.labels[rows], self.count + 1)[:-1]

    @cached_property
    def sizes(self) -> np.ndarray:
        if self.weights is not None:
            return self.sums(np.ones(len(self.labels)))
        return fold_sizes(self.labels, self.count + 1)[:-1]

    @property
    def members(self) -> list[np.ndarray]:
        rows, bounds = sorted_by_label(self.labels, self.count + 1)
        return [rows[start:stop] for start, stop in pairwise(bounds[:-1].tolist())]


def by_fold(
    metric: Metric, observed: np.ndarray, predicted: np.ndarray, folds: Folds
) -> tuple[np.ndarray, np.ndarray]:
    """Return each fold's `Metric.sums` followed by the pooled ones, and a value for each row.

    A row's value is its loss if the metric has one, and otherwise its influence or pseudo-value.
    It is NaN where the metric is undefined, and for a bare function unless the folds have bundles.
    """
    if metric.loss is not None:
        columns = metric.columns(observed, predicted)
        return with_pooled([folds.sums(column) for column in columns], folds), columns[0]
    if metric.from_sums:
        return _of_features(metric, observed, predicted, folds)
    sums, values = np.zeros((folds.count + 1, 2)), np.full(len(observed), np.nan)
    parts: list[Any] = [*folds.members, slice(None)]
    for fold, rows in enumerate(parts if metric.pooled else parts[:-1]):
        y, p, weights = observed[rows], predicted[rows], taken(folds.weights, rows)
        if metric.influence is None:
            value = _value_or_nan(metric, y, p, weights)
            if folds.bundles is not None and (fold == folds.count or not metric.pooled):
                values[rows] = pseudo_values(metric, y, p, folds.bundles[rows], weights)
        elif len(y) and (weights is None or weights.any()):
            values[rows] = own = metric.influence(y, p, weights)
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


@np.errstate(all="ignore")
def _gradient(metric: Metric, sums: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return the score's derivative in each sum along the last axis, or 0 where the step is 0."""
    point, change = sums[..., None, :], steps[..., None] * np.eye(sums.shape[-1])
    above, below = metric.score(np.array([point + change, point - change]))
    return (above - below) / np.where(steps > 0, 2 * steps, 1)


def slope_in_loss(metric: Metric, sums: np.ndarray) -> np.ndarray:
    """Return how far each score moves for a unit of the rows' values that `by_fold` gives."""
    if metric.loss is None:
        return np.ones(sums.shape[:-1])
    return np.abs(_gradient(metric, sums, STEP * np.abs(sums))[..., 0]) * sums[..., -1]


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
    whole, values = _value_or_nan(metric, observed, predicted, weights), np.empty(len(observed))
    sizes = np.ones(len(observed)) if weights is None else weights
    n = sizes.sum()
    for bundle in np.unique(bundles):
        inside = bundles == bundle
        others, size = ~inside, sizes[inside].sum()
        rest = _value_or_nan(metric, observed[others], predicted[others], taken(weights, others))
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


@dataclass(frozen=True, eq=False)
class Losses:
    """The losses of M models, each row's averaged over the repeats that held it out.

    For a metric that is not a mean loss, a row's influence stands for its loss. The losses of
    different rows add up.

    Attributes
    ----------
    sums
        For each cluster, the sums of its rows' M losses and of ones. Without clusters it holds
        just the cross-products of those M + 1 columns. Any sampling weights multiply them.
    totals
        Without clusters, the totals of those columns, and then the number of rows.
    """

    sums: np.ndarray
    totals: np.ndarray | None

    @classmethod
    def of(cls, totals: np.ndarray, clusters: Folds | None, unit: float, table: Table) -> Losses:
        """Average the (M + 1) × rows `totals`, whose last row counts repeats, in place."""
        products = average_losses(totals, 1 / unit)
        if (weights := table.weights) is not None:
            totals *= weights
        if clusters is not None:
            return cls(np.column_stack([clusters.sums(row) for row in totals]), None)
        if weights is not None:
            copies = table.columns.get(COPIES, np.ones(len(weights)))
            count = copies @ (totals[-1] > 0)
            return cls(totals / copies @ totals.T, np.append(totals.sum(axis=1), count))
        sums = unpack(products, len(totals))
        return cls(sums, np.append(sums[-1], sums[-1, -1]))

    def __add__(self, other: Losses) -> Losses:
        totals = None if self.totals is None else self.totals + other.totals
        return Losses(self.sums + other.sums, totals)

    @property
    def means(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._totals[:-1] / self._totals[-1]

    def errors(self, slopes: np.ndarray) -> np.ndarray:
        """Return the standard errors of `slopes` × `means`, arranged as `paired_errors` has it."""
        sums, rows, means = self.sums, self._totals[-1], self.means
        products = sums.T @ sums if self.totals is None else sums
        count = np.count_nonzero(sums[:, -1]) if self.totals is None else self.totals[-1]
        with np.errstate(all="ignore"):
            scale = np.fmax.reduce(slopes) or 1.0  # It is taken out, as its square could overflow.
            centring = np.column_stack([np.eye(len(means)), -means]) * (slopes / scale)[:, None]
            covariance = centring @ products @ centring.T / rows**2 * np.divide(count, count - 1.0)
            return scale * paired_errors(covariance + (np.nan if count < 2 else 0))

    @property
    def _totals(self) -> np.ndarray:
        return self.sums.sum(axis=0) if self.totals is None else self.totals[:-1]


def paired_errors(covariance: np.ndarray) -> np.ndarray:
    """Return M × M standard errors: of each score on the diagonal, and of differences off it."""
    own = covariance.diagonal()
    return np.sqrt(np.maximum(own[:, None] + own - 2 * covariance + np.diag(own), 0))
