"""Permutation importance: each split's fit predicts its held-out rows with some columns shuffled.

A shuffle is a permutation of all the rows, and not of one fold's. So a held-out row's new value
comes from the whole column, and small folds, or folds of one group, do not hide what matters.
The shuffled versions are then scored side by side, as if they were models in a cross-validation.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..contract.models import Linear, Model
from ..data.matrices import spliced
from ..data.table import Draw
from ..draws.splits import Splits
from ..draws.streams import library_seed
from ..scheduler import Runner, check_cancelled
from ..tiles import spans
from .fits import Fits, Predictions
from .learner import Learner, Trained
from .refitting import HeldOut, by_row, largest_fold, padded
from .study import Study
from .summary import Scores, summarise

MOST_PREDICTIONS = 2**26
"""If the shuffled predictions would be more than this, the predictors go in several passes."""

MOST_PER_PASS = 256
"""The paired errors of one pass take time that is quadratic in its number of predictors."""


@dataclass(frozen=True, eq=False)
class Shuffling:
    """One model on the splits of `study`, with `count` shuffles that follow from `key`."""

    model: Linear | Model
    study: Study
    key: int
    count: int

    def donors(self, shuffle: int) -> np.ndarray:
        """Return the row that each row takes its values from, in one shuffle."""
        return np.random.default_rng([self.key % 2**64, shuffle]).permutation(self.study.source.n)

    def scores(self, runner: Runner, repeats: int, sets: list[list[Hashable]]) -> list[Scores]:
        """Score the model with each of the `sets` of columns shuffled, in one or more passes.

        The first score of each pass is that with nothing shuffled. Its repeats are the shuffles.
        """
        splits, response = self.study.splits, self.study.responses[0]
        longest = largest_fold(splits, range(repeats))
        each = repeats * splits.folds * longest * math.prod(response.shape) * self.count
        size = min(max(1, MOST_PREDICTIONS // each), MOST_PER_PASS)
        donors = [self.donors(shuffle) for shuffle in range(self.count)]
        study, found = replace(self.study, splits=_EachRepeated(splits, self.count)), []
        for first, last in spans(0, len(sets), size):
            name = f"permutation importance of predictors {first + 1} to {last}"
            estimator = _Shuffled(self.model, self.study, donors, sets[first:last])
            numbers, _ = self.study.replicated(name, estimator, runner, range(repeats))
            by_repeat = numbers.reshape(repeats, splits.folds, 1 + (last - first) * self.count, -1)
            fits = [row for r in range(repeats) for row in self._as_fits(r, by_repeat[r])]
            found.append(summarise(study, response, fits))
        return found

    def _as_fits(self, repeat: int, numbers: np.ndarray) -> list[list[Fits]]:
        """Return each shuffle's fits, from the padded predictions of one repeat's folds."""
        labels, response = self.study.splits.labels(repeat), self.study.responses[0]
        plain, *shuffled = (
            Predictions(None, {response.kind: by_row(each, labels, response)})
            for each in numbers.swapaxes(0, 1)
        )
        return [[plain, *shuffled[shuffle :: self.count]] for shuffle in range(self.count)]


class _Shuffled(HeldOut):
    """Its outputs are the padded predictions as given, and then for each set and each shuffle."""

    task = "permutation importance"

    def __init__(
        self, model: Linear | Model, study: Study, donors: list[np.ndarray], sets: list[list[Any]]
    ) -> None:
        super().__init__([model], study)
        self.response, self.donors, self.sets = study.responses[0], donors, sets

    def of_split(self, longest: int, learner: Learner, draw: Draw, split: int) -> np.ndarray:
        trained = learner.fit(np.asarray(draw.rows), library_seed(self.key, split))
        test, donors = self.test(split), self.donors
        found = learner.predict(trained, test, [self.response])
        # One call predicts all the shuffles of a set, unless the metric is to score each call.
        together = 1 if self.response.metric.takes == "estimator" else len(donors)
        for columns in self.sets:
            check_cancelled()
            for first in range(0, len(donors), together):
                sources = np.concatenate([each[test] for each in donors[first : first + together]])
                predicted = self._shuffled(trained, np.tile(test, together), sources, columns)
                found += np.split(predicted, together)
        return np.array([padded(each, longest) for each in found])

    def _shuffled(
        self, trained: Trained, rows: np.ndarray, donors: np.ndarray, columns: Sequence[Any]
    ) -> np.ndarray:
        """Predict those rows, with their values in `columns` taken from `donors`."""
        learner, table = self.learners[0], self.learners[0].table.take(rows)
        if not len(rows):
            return self.response.blank(0)
        if learner.x is None:
            changed = {label: learner.table.columns[label][donors] for label in columns}
            shuffled = Learner(learner.model, table.with_columns(changed))
        else:
            shuffled = Learner(learner.model, table, x=spliced(learner.x, rows, donors, columns))
        return shuffled.predict(trained, np.arange(len(rows)), [self.response])[0]


class _EachRepeated(Splits):
    """The held-out rows of `splits`, with each repeat `times` times in a row."""

    def __init__(self, splits: Splits, times: int) -> None:
        self._splits, self._times, self.folds = splits, times, splits.folds

    def labels(self, repeat: int) -> np.ndarray:
        return self._splits.labels(repeat // self._times)
