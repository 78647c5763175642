"""The general route: each model is fitted to the rows of each training set, a task at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..caching import cached_property
from ..contract.models import Linear, Model
from ..draws.splits import Splits
from ..draws.streams import library_seed
from ..engine.plans import naming_failures
from ..errors import InputError, ReplicateError
from ..kernels.folds import sorted_by_label
from ..scheduler import Plan, Runner
from ..tiles import spans
from .fold_scores import weights_at
from .learner import Learner, Trained
from .response import Response
from .study import CachedRows, Fits, Study


@dataclass(frozen=True, eq=False)
class Refitter:
    """Fits `learners` to every split. A unit of work is one model on one split.

    Attributes
    ----------
    responses
        One for each kind of prediction that the metrics take. The first is the first metric's.
    """

    learners: list[Learner]
    splits: Splits
    responses: list[Response]
    key: int

    @classmethod
    def of(cls, models: list[Linear | Model], study: Study) -> Refitter:
        learners = [Learner.of(model, study) for model in models]
        kinds: dict[Hashable, Response] = {}
        for response in study.responses:
            kinds.setdefault(response.kind, response)
        return cls(learners, study.splits, list(kinds.values()), study.key)

    def fit(self, runner: Runner, repeats: range) -> list[list[Fits]]:
        widths = [math.prod(response.shape) for response in self.responses]
        longest = largest_fold(self.splits, repeats)
        numbers = self._run("cross-validation", partial(self._held_out, longest), runner, repeats)
        ends = 1 + longest * np.cumsum([0, *widths])

        def unpacked(repeat: int, own: np.ndarray) -> Fits:
            predictions = {
                response.kind: by_row(own[:, low:high], self.splits.labels(repeat), response)
                for response, low, high in zip(self.responses, ends, ends[1:])
            }
            return Predictions(np.fmax.reduce(own[:, 0]), predictions)

        return [[unpacked(r, own) for own in by_model] for r, by_model in zip(repeats, numbers)]

    def training_scores(self, runner: Runner, repeats: range) -> np.ndarray:
        """Return the first metric on the training rows, repeats × models × folds.

        The fits were not kept, so they are made again, with the same seeds.
        """
        return self._run("training scores", self._training_score, runner, repeats)[..., 0]

    def _run(
        self,
        name: str,
        of_split: Callable[[Learner, int, int], np.ndarray],
        runner: Runner,
        repeats: range,
    ) -> np.ndarray:
        """Return `of_split(learner, repeat, fold)` as repeats × models × folds × numbers."""
        folds, count = self.splits.folds, len(self.learners)
        plan = Plan(name, partial(self._units, of_split), holds_gil=True, unit="fits", cycle=count)
        numbers = runner.collect(plan, repeats.start * folds * count, repeats.stop * folds * count)
        return numbers.reshape(len(repeats), folds, count, -1).swapaxes(1, 2)

    def _units(
        self, of_split: Callable[[Learner, int, int], np.ndarray], start: int, stop: int
    ) -> np.ndarray:
        found = []
        for unit, _ in spans(start, stop, 1):
            split, m = divmod(unit, len(self.learners))
            with naming_the_split(f"cross-validation of {self.learners[m].model.name}", split):
                found.append(of_split(self.learners[m], *divmod(split, self.splits.folds)))
        return np.array(found)

    def _held_out(self, longest: int, learner: Learner, repeat: int, fold: int) -> np.ndarray:
        """Return the fit's complexity, and then its padded predictions of each kind."""
        trained = self._trained(learner, repeat, fold)
        predictions = learner.predict(trained, self.splits.test(repeat, fold), self.responses)
        complexity = np.nan if trained.complexity is None else trained.complexity
        return np.concatenate([[complexity], *(padded(each, longest) for each in predictions)])

    def _training_score(self, learner: Learner, repeat: int, fold: int) -> np.ndarray:
        response, train = self.responses[0], self.splits.train(repeat, fold)
        [predicted] = learner.predict(self._trained(learner, repeat, fold), train, [response])
        if np.isnan(predicted).any():
            return np.array([np.nan])
        weights = weights_at(learner.table.weights, train)
        return np.array([response.metric(self._observed[train], predicted, weights)])

    def _trained(self, learner: Learner, repeat: int, fold: int) -> Trained:
        train = self.splits.train(repeat, fold)
        if learner.shares_work and self._overlap and (others := self._others(train)) is not None:
            return learner.fit_without(others)
        return learner.fit(train, library_seed(self.key, repeat * self.splits.folds + fold))

    @cached_property
    def _observed(self) -> np.ndarray:
        return self.responses[0].observed(self.learners[0].table)

    @cached_property
    def _overlap(self) -> bool:
        """Whether the training sets overlap so much that a fit to all rows pays."""
        folds, n = self.splits.folds, len(self.learners[0].table)
        return folds > 2 and folds * len(self.splits.train(0, folds // 2)) > 1.5 * n

    def _others(self, train: np.ndarray) -> np.ndarray | None:
        """Return the rows that are not in `train`, or None if that has some row twice."""
        left_out = np.ones(len(self.learners[0].table), bool)
        left_out[train] = False
        others = np.flatnonzero(left_out)
        return others if len(others) + len(train) == len(left_out) else None


@dataclass(frozen=True, eq=False)
class Predictions(Fits):
    """Fits of which only the held-out predictions were kept, by their `Response.kind`."""

    by_kind: dict[Hashable, np.ndarray]

    def held_out(self, rows: CachedRows, labels: np.ndarray, response: Response) -> np.ndarray:
        return self.by_kind[response.kind]


@contextmanager
def naming_the_split(name: str, split: int) -> Iterator[None]:
    """Say in which split an exception arose. A refusal of the data or metric stays bad input."""
    try:
        with naming_failures(name, split, split + 1, "split"):
            yield
    except ReplicateError as error:
        if isinstance(error.__cause__, InputError):
            raise InputError(f"In split {split}: {error.__cause__}") from error.__cause__
        raise


def largest_fold(splits: Splits, repeats: range) -> int:
    """Return the most rows that any split of those repeats holds out."""
    return int(max(np.bincount(splits.labels(r))[: splits.folds].max() for r in repeats))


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
