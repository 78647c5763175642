"""The estimators of any model, which is fitted to each training set's rows and then predicts."""

from __future__ import annotations

import math
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from ..caching import cached_property
from ..contract.models import Linear, Model
from ..data.table import Draw
from ..draws.splits import Splits
from ..draws.streams import library_seed
from ..estimators.training import FoldEstimator, Refit
from ..kernels.folds import sorted_by_label
from .fits import Fits, Predictions
from .fold_scores import weights_at
from .learner import Learner, Trained
from .response import Response
from .study import Study


class HeldOut(FoldEstimator):
    """A model's outputs are its fit's complexity, and its padded predictions of each kind.

    Attributes
    ----------
    responses
        One for each kind of prediction that the metrics take. The first is the first metric's.
    """

    task = "cross-validation"

    def __init__(self, models: list[Linear | Model], study: Study) -> None:
        super().__init__(study.source)
        self.learners = [Learner.of(model, study) for model in models]
        kinds: dict[Hashable, Response] = {}
        for response in study.responses:
            kinds.setdefault(response.kind, response)
        self.splits, self.responses, self.key = study.splits, list(kinds.values()), study.key

    def of_splits(self, repeats: range) -> list[Refit]:
        of_split = partial(self.of_split, largest_fold(self.splits, repeats))
        return [(f"{self.task} of {e.model.name}", partial(of_split, e)) for e in self.learners]

    def of_split(self, longest: int, learner: Learner, draw: Draw, split: int) -> np.ndarray:
        trained = self._trained(learner, draw.rows, split)
        predictions = learner.predict(trained, self.test(split), self.responses)
        complexity = np.nan if trained.complexity is None else trained.complexity
        return np.concatenate([[complexity], *(padded(each, longest) for each in predictions)])

    def test(self, split: int) -> np.ndarray:
        return self.splits.test(*divmod(split, self.splits.folds))

    def fits(self, outputs: np.ndarray, repeats: range) -> list[list[Fits]]:
        """Return the fits by repeat and model, from repeats × folds outputs."""
        numbers = outputs.reshape(*outputs.shape[:2], len(self.learners), -1).swapaxes(1, 2)
        ends = np.cumsum([0, *(math.prod(response.shape) for response in self.responses)])
        ends = 1 + ends * ((numbers.shape[-1] - 1) // ends[-1])

        def unpacked(repeat: int, own: np.ndarray) -> Fits:
            predictions = {
                response.kind: by_row(own[:, low:high], self.splits.labels(repeat), response)
                for response, low, high in zip(self.responses, ends, ends[1:])
            }
            return Predictions(np.fmax.reduce(own[:, 0]), predictions)

        return [[unpacked(r, own) for own in by_model] for r, by_model in zip(repeats, numbers)]

    def _trained(self, learner: Learner, train: Any, split: int) -> Trained:
        if learner.shares_work and self._overlap and (others := self._others(train)) is not None:
            return learner.fit_without(others)
        return learner.fit(train, library_seed(self.key, split))

    @cached_property
    def _overlap(self) -> bool:
        """Whether the training sets overlap so much that a fit to all rows pays."""
        folds, n = self.splits.folds, self.source.n
        return folds > 2 and folds * len(self.splits.train(0, folds // 2)) > 1.5 * n

    def _others(self, train: np.ndarray) -> np.ndarray | None:
        """Return the rows that are not in `train`, or None if that has some row twice."""
        left_out = np.ones(self.source.n, bool)
        left_out[train] = False
        others = np.flatnonzero(left_out)
        return others if len(others) + len(train) == len(left_out) else None


class TrainingScores(HeldOut):
    """A model's output is the first metric on the training rows. Its fit has the seed as before."""

    def of_split(self, longest: int, learner: Learner, draw: Draw, split: int) -> np.ndarray:
        response, train = self.responses[0], np.asarray(draw.rows)
        [predicted] = learner.predict(self._trained(learner, train, split), train, [response])
        if np.isnan(predicted).any():
            return np.array([np.nan])
        observed = self.table.once(response, response.observed)[train]
        return np.array(
            [response.metric(observed, predicted, weights_at(self.table.weights, train))]
        )


def largest_fold(splits: Splits, repeats: range) -> int:
    """Return the most rows that any split of those repeats holds out."""
    return int(
        max((np.bincount(splits.labels(r))[: splits.folds].max() for r in repeats), default=0)
    )


def padded(predictions: np.ndarray, rows: int) -> np.ndarray:
    """Return a fold's predictions as flat numbers, with NaN up to `rows`, so that all are alike."""
    found = np.full((rows, *predictions.shape[1:]), np.nan)
    found[: len(predictions)] = predictions
    return found.ravel()


def by_row(folds: np.ndarray, labels: np.ndarray, response: Response) -> np.ndarray:
    """Return each row's prediction, from each fold's `padded` ones and the rows' fold labels."""
    order, bounds = sorted_by_label(labels, len(folds) + 1)
    folds = folds.reshape(len(folds), -1, *response.shape)
    predictions = response.blank(len(labels))
    predictions[order[: bounds[-2]]] = folds[
        np.arange(folds.shape[1]) < np.diff(bounds[:-1])[:, None]
    ]
    return predictions
