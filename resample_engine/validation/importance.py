"""Permutation importance: each split's fit predicts its held-out rows with some columns shuffled.

A shuffle is a permutation of all the rows, and not of one fold's. So a held-out row's new value
comes from the whole column, and small folds, or folds of one group, do not hide what matters.
The shuffled versions are then scored side by side, as if they were models in a cross-validation.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.matrices import spliced
from ..draws.splits import Splits
from ..scheduler import Runner, check_cancelled
from ..tiles import spans
from .fits import Fits, Predictions
from .fitting import HeldOut, padded
from .learner import Learner, Trained
from .study import Study
from .summary import Scores, summarise

MOST_PREDICTIONS = 2**26
"""If the shuffled predictions would be more than this, the predictors go in several passes."""

MOST_PER_PASS = 256
"""The paired errors of one pass take time that is quadratic in its number of predictors."""


def donors(study: Study, shuffle: int) -> np.ndarray:
    """Return the row that each row takes its values from, in one shuffle."""
    return np.random.default_rng([study.key("draws"), shuffle]).permutation(study.source.n)


def shuffled_scores(
    study: Study, runner: Runner, repeats: range, shuffles: int, sets: list[list[Any]]
) -> list[Scores]:
    """Score the study's model with each of the `sets` of columns shuffled, in one or more passes.

    The first score of each pass is that with nothing shuffled. Its repeats are the shuffles.
    """
    splits, response, found = study.splits, study.responses[0], []
    each = len(repeats) * splits.folds * splits.largest_fold(repeats) * math.prod(response.shape)
    size = min(max(1, MOST_PREDICTIONS // (each * shuffles)), MOST_PER_PASS)
    orders = [donors(study, shuffle) for shuffle in range(shuffles)]
    by_shuffle = replace(study, split=lambda _: _EachRepeated(splits, shuffles))
    for first, last in spans(0, len(sets), size):
        name = f"permutation importance of predictors {first + 1} to {last}"
        estimator = _Shuffled(study, orders, sets[first:last])
        outputs, _ = study.replicated(name, estimator, runner, repeats)
        fits = estimator.fits(list(range(1 + last - first)), outputs, repeats)
        found.append(summarise(by_shuffle, response, [[each] for each in fits]))
    return found


class _Shuffled(HeldOut):
    """Its outputs are the padded predictions as given, and then for each set and each shuffle."""

    task = "permutation importance"

    def __init__(self, study: Study, orders: list[np.ndarray], sets: list[list[Any]]) -> None:
        super().__init__(study.models, study)
        self.orders, self.sets = orders, sets
        self._overlap = False  # A fit that started from all rows could predict only those.

    def of_fit(self, learner: Learner, trained: Trained, split: int, longest: int) -> np.ndarray:
        test, orders = self.splits.test(*divmod(split, self.splits.folds)), self.orders
        found = learner.predict(trained, test, self.responses)
        # One call predicts all the shuffles of a set, unless the metric is to score each call.
        together = 1 if self.responses[0].metric.takes == "estimator" else len(orders)
        for columns in self.sets:
            check_cancelled()
            for first in range(0, len(orders), together):
                sources = np.concatenate([each[test] for each in orders[first : first + together]])
                shuffled = _with_shuffled(learner, np.tile(test, together), sources, columns)
                [predicted] = shuffled.predict(trained, np.arange(len(sources)), self.responses)
                found += np.split(predicted, together)
        return np.concatenate([padded(each, longest) for each in found])

    def fits(self, members: list[int], outputs: np.ndarray, repeats: range) -> list[Fits]:
        """Return the fits of each repeat and shuffle. The members after the first are the sets."""
        response, count, found = self.responses[0], len(self.orders), []
        numbers = outputs.reshape(*outputs.shape[:2], 1 + len(self.sets) * count, -1)
        for repeat, own in zip(repeats, numbers):
            plain, *shuffled = self.by_row(repeat, own, response)
            found += [[plain, *shuffled[shuffle::count]] for shuffle in range(count)]
        return [Predictions(members, {response.kind: each}) for each in found]


def _with_shuffled(
    learner: Learner, rows: np.ndarray, sources: np.ndarray, columns: list[Any]
) -> Learner:
    """Return the learner of those rows, with their values in `columns` taken from `sources`."""
    table = learner.table.take(rows)
    if learner.x is not None:
        return Learner(learner.model, table, x=spliced(learner.x, rows, sources, columns))
    changed = {label: learner.table.columns[label][sources] for label in columns}
    return Learner(learner.model, table.with_columns(changed))


class _EachRepeated(Splits):
    """The held-out rows of `splits`, with each repeat `times` times in a row."""

    def __init__(self, splits: Splits, times: int) -> None:
        self._splits, self._times, self.folds = splits, times, splits.folds

    def labels(self, repeat: int) -> np.ndarray:
        return self._splits.labels(repeat // self._times)
