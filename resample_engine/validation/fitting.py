"""From a study's models to their estimators, and through the driver to every split's fits."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import taken
from ..caching import cached_property
from ..contract.forms import Moments, Sums
from ..contract.models import Linear, Model
from ..draws.streams import library_seed
from ..engine.replicate import joined_routes
from ..estimators.nested import LeastSquaresFits
from ..estimators.training import FoldEstimator, Refit, StatisticFits
from ..scheduler import Runner
from .fits import Coefficients, Fits, Predictions, Statistics
from .learner import Learner, Trained, is_least_squares, prepared
from .losses import Folds
from .response import Response
from .scoring import training_scores
from .study import Study


class Group(NamedTuple):
    """Models that one estimator fits, by their places in the list.

    `fits(estimator, members, outputs, repeats)` gives the fits of each of those repeats.
    """

    members: list[int]
    name: str
    estimator: FoldEstimator
    fits: Callable[[Any, list[int], np.ndarray, range], list[Fits]]


@dataclass(frozen=True, eq=False)
class Fitting:
    """A study's models in groups. `fits` lists what has been fitted so far, by repeat and group."""

    study: Study
    groups: list[Group]
    fits: list[list[Fits]]
    complexities: np.ndarray
    route: str = ""

    @classmethod
    def of(cls, study: Study) -> Fitting:
        """Lower the models. Data on disk are loaded if a model needs their rows."""
        ready = [
            each if each.needs_all_rows else prepared(each, study.table) for each in study.models
        ]
        rest = [m for m, model in enumerate(ready) if not _sums_suffice(model)]
        loaded = study.loaded(f"{ready[rest[0]].name} needs all rows at once") if rest else study
        if loaded is not study:
            return cls.of(loaded)
        # The widest design goes first, and takes with it those that can share its sums.
        waiting = sorted({*range(len(ready))} - {*rest}, key=lambda m: len(ready[m].names or ()))
        groups = []
        while waiting:
            model = ready[m := waiting.pop()]
            name = f"cross-validation of model {m + 1}, {model.name}"
            if is_least_squares(model):
                others = {o: ready[o] for o in waiting if is_least_squares(ready[o])}
                linear = LeastSquaresFits(model, study.source, others)
                waiting = [other for other in waiting if other not in linear.shared]
                fits = partial(Coefficients.of, study.responses[0])
                groups.append(Group([m, *linear.shared], name, linear, fits))
            else:
                assert isinstance(model, Model)
                groups.append(Group([m], name, StatisticFits(model, study.source), Statistics.of))
        if rest:
            held_out = HeldOut([ready[m] for m in rest], study)
            groups.append(Group(rest, "cross-validation", held_out, HeldOut.fits))
        return cls(study, groups, [], np.full(len(ready), np.nan))

    def adding(self, runner: Runner, count: int) -> Fitting:
        """Return the fitting with `count` more repeats."""
        repeats = range(len(self.fits), len(self.fits) + count)
        by_group, routes, complexities = [], [], self.complexities.copy()
        for members, name, estimator, fits in self.groups:
            outputs, route = self.study.replicated(name, estimator, runner, repeats)
            by_group.append(fits(estimator, members, outputs, repeats))
            routes.append(route)
            if not self.fits:
                complexities[members] = estimator.complexities(outputs[0])
        grown = self.fits + [list(each) for each in zip(*by_group)]
        return replace(self, fits=grown, complexities=complexities, route=joined_routes(routes))

    def training_scores(self, runner: Runner) -> np.ndarray:
        """Return the first metric on each split's training rows, repeats × models × folds."""
        study, repeats = self.study, range(len(self.fits))
        scores = np.empty((len(repeats), len(study.models), study.splits.folds))
        for (members, _, estimator, _), own in zip(self.groups, zip(*self.fits)):
            if all(each.training is not None for each in own):
                sums = np.array([each.training for each in own])
                scores[:, members] = study.responses[0].metric.score(sums)
                continue
            with runner.again() as again:
                if isinstance(estimator, HeldOut):
                    refits = _TrainingScores([each.model for each in estimator.learners], study)
                    found, _ = study.replicated("training scores", refits, again, repeats)
                    scores[:, members] = found.swapaxes(1, 2)
                else:
                    scores[:, members] = training_scores(study, own)
        return scores


def _sums_suffice(model: Linear | Model) -> bool:
    """Return whether a training set's sums are all that fitting `model` needs."""
    if model.needs_all_rows or is_least_squares(model):
        return not model.needs_all_rows
    assert isinstance(model, Model)
    statistic = model.statistic
    return (
        model.fit is None and isinstance(statistic, Sums | Moments) and not statistic.needs_all_rows
    )


class HeldOut(FoldEstimator):
    """Fits any models to each training set's rows, and predicts the rows that are held out.

    A model's outputs are its fit's complexity, and its `padded` predictions of each kind.

    Attributes
    ----------
    responses
        One for each kind of prediction that the metrics take. The first is the first metric's.
    """

    task = "cross-validation"

    def __init__(self, models: list[Linear | Model], study: Study) -> None:
        super().__init__(study.source)
        self.learners = [Learner.of(m, study.table, study.source.clusters, study.x) for m in models]
        kinds: dict[Hashable, Response] = {}
        for response in study.responses:
            kinds.setdefault(response.kind, response)
        self.splits, self.responses, self.key = study.splits, [*kinds.values()], study.key("plugin")

    def of_splits(self, repeats: range) -> list[Refit]:
        refit = partial(self._refit, self.splits.largest_fold(repeats))
        return [(f"{self.task} of {e.model.name}", partial(refit, e)) for e in self.learners]

    def of_fit(self, learner: Learner, trained: Trained, split: int, longest: int) -> np.ndarray:
        """Return the outputs of one fit, given the most rows that any split holds out."""
        test = self.splits.test(*divmod(split, self.splits.folds))
        predictions = learner.predict(trained, test, self.responses)
        complexity = np.nan if trained.complexity is None else trained.complexity
        return np.concatenate([[complexity], *(padded(each, longest) for each in predictions)])

    def complexities(self, outputs: np.ndarray) -> list[float | None]:
        return list(np.fmax.reduce(outputs[:, :: outputs.shape[1] // len(self.learners)]))

    def fits(self, members: list[int], outputs: np.ndarray, repeats: range) -> list[Fits]:
        numbers = outputs.reshape(*outputs.shape[:2], len(members), -1)[..., 1:]
        ends = np.cumsum([math.prod(response.shape) for response in self.responses])
        parts = [*zip(self.responses, np.split(numbers, ends * numbers.shape[3] // ends[-1], 3))]
        return [
            Predictions(members, {r.kind: self.by_row(repeat, own[i], r) for r, own in parts})
            for i, repeat in enumerate(repeats)
        ]

    def by_row(self, repeat: int, numbers: np.ndarray, response: Response) -> list[np.ndarray]:
        """Return M predictions of all rows, from the folds × M `padded` ones of a repeat."""
        folds = numbers.reshape(*numbers.shape[:2], -1, *response.shape)
        found = np.full((folds.shape[1], self.source.n, *response.shape), np.nan)
        for own, test in zip(folds, Folds(self.splits.labels(repeat), len(folds)).members):
            found[:, test] = own[:, : len(test)]
        return list(found)

    def _refit(self, longest: int, learner: Learner, train: np.ndarray, split: int) -> np.ndarray:
        shared = learner.fit_from_all_rows(train) if learner.shares_work and self._overlap else None
        trained = shared or learner.fit(train, library_seed(self.key, split))
        return self.of_fit(learner, trained, split, longest)

    @cached_property
    def _overlap(self) -> bool:
        """Whether the training sets overlap so much that a fit to all rows pays."""
        folds, n = self.splits.folds, self.source.n
        return folds > 2 and folds * len(self.splits.train(0, folds // 2)) > 1.5 * n


class _TrainingScores(HeldOut):
    """A model's output is the first metric on the training rows. Its fit has the seed as before."""

    def of_fit(self, learner: Learner, trained: Trained, split: int, longest: int) -> np.ndarray:
        response, table = self.responses[0], self.dataset.table
        train = self.splits.train(*divmod(split, self.splits.folds))
        [predicted] = learner.predict(trained, train, [response])
        if np.isnan(predicted).any():
            return np.array([np.nan])
        observed, weights = response.observed(table)[train], taken(table.weights, train)
        return np.array([response.metric(observed, predicted, weights)])


def padded(predictions: np.ndarray, rows: int) -> np.ndarray:
    """Return a fold's predictions as flat numbers, with NaN up to `rows`, so that all are alike."""
    found = np.full((rows, *predictions.shape[1:]), np.nan)
    found[: len(predictions)] = predictions
    return found.ravel()
