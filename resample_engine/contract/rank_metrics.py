"""The AUC and the average precision, which depend only on the order of the scores.

The functions take an `Ordered` of scores, with a mark of 1 on each positive row.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .arguments import Ordered


def each_against_the_rest(
    influence: Callable[[Ordered], np.ndarray],
    observed: np.ndarray,
    predicted: np.ndarray,
    weights: Any,
) -> np.ndarray:
    """Return the rows' `influence`, averaged over the classes. It is NaN if only one occurs."""
    weights = np.ones(len(observed)) if weights is None else np.asarray(weights, float)
    classes = np.flatnonzero(np.bincount(observed.astype(int), weights))
    if len(classes) < 2:
        return np.full(len(observed), np.nan)
    columns = [(1, predicted)] if predicted.ndim == 1 else [*zip(classes, predicted.T[classes])]
    total, unused = np.zeros(len(observed)), np.empty((1, 0), np.int64)
    for c, scores in columns:
        order = scores.argsort()[None]
        values, marks = scores[order].astype(float), (observed[order] == c).astype(float)
        total[order[0]] += influence(Ordered(values, weights[order], unused, marks, unused))
    return total / len(columns)


def _by_score(rows: Ordered) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight of the negative and of the positive rows at each distinct score."""
    return rows.by_value(1 - rows.marks[0]), rows.by_value(rows.marks[0])


def _class_sizes(rows: Ordered) -> tuple[np.ndarray, np.ndarray]:
    return np.vecdot(rows.weights, 1 - rows.marks), np.vecdot(rows.weights, rows.marks)


def auc(rows: Ordered) -> np.ndarray:
    from ..kernels.sorted import area_under_curve

    return area_under_curve(rows.values, rows.weights, rows.marks)


def _shares_won(rows: Ordered) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of its pairs that each row orders rightly, and the size of its class."""
    (zeros, ones), places, positive = _by_score(rows), rows.places[0], rows.marks[0] == 1
    below_zeros, below_ones = ((w.cumsum() - w / 2) / w.sum() for w in (zeros, ones))
    won = np.where(positive, below_zeros[places], 1 - below_ones[places])
    return won, np.where(positive, ones.sum(), zeros.sum())


def auc_influence(rows: Ordered) -> np.ndarray:
    """The spread of these values gives DeLong's (1988) standard error."""
    area, (won, size) = auc(rows), _shares_won(rows)
    return area + (won - area) * rows.total / size


def auc_left_out(rows: Ordered) -> np.ndarray:
    area, (won, size) = auc(rows), _shares_won(rows)
    return np.where(size > 1, area - (won - area) / (size - 1), np.nan)


def auc_trials(rows: Ordered) -> np.ndarray:
    """Hanley and McNeil's variance is that of 2 to 3 times mn / (m + n) trials, for any AUC."""
    negatives, positives = _class_sizes(rows)
    return 2.5 * negatives * positives / rows.total


def average_precision(rows: Ordered) -> np.ndarray:
    from ..kernels import sorted as passes

    return passes.average_precision(rows.values, rows.weights, rows.marks)


def _from_each_score_up(rows: Ordered) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the positive rows at each distinct score, those from it up, and all from it up."""
    zeros, ones = _by_score(rows)
    return ones, ones[::-1].cumsum()[::-1], (ones + zeros)[::-1].cumsum()[::-1]


def average_precision_influence(rows: Ordered) -> np.ndarray:
    """A row moves the precision at each threshold up to its own, and a positive one adds a term."""
    (ones, hits, claimed), places = _from_each_score_up(rows), rows.places[0]
    value, divisors = average_precision(rows), np.where(claimed > 0, claimed, 1)
    precision, leverage = hits / divisors, ones / divisors
    own = rows.marks[0] * ((precision + leverage.cumsum())[places] - value)
    return value + (own - (leverage * precision).cumsum()[places]) * claimed[0] / hits[0]


def average_precision_left_out(rows: Ordered) -> np.ndarray:
    (ones, hits, claimed), places = _from_each_score_up(rows), rows.places[0]
    errors, fewer = claimed - hits, np.maximum(claimed - 1, 1)
    above = np.append((ones * errors / claimed)[:0:-1].cumsum()[::-1], 0)
    # The thresholds up to the row's own lose either a hit or an error.
    without_positive = ((ones * errors / fewer).cumsum() - errors / fewer + above) / (hits[0] - 1)
    without_negative = ((ones * (errors - 1) / fewer).cumsum() + above) / hits[0]
    positive = rows.marks[0] == 1
    missed = np.where(positive, without_positive[places], without_negative[places])
    return np.where(np.where(positive, hits[0], errors[0]) > 1, 1 - missed, np.nan)


def average_precision_trials(rows: Ordered) -> np.ndarray:
    return _class_sizes(rows)[1]
