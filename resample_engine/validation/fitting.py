"""From a list of models to their estimators, and through the driver to every split's fits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..contract.forms import Moments, Sums
from ..contract.models import Linear, Model
from ..engine.replicate import joined_routes
from ..estimators.nested import LeastSquaresFits
from ..estimators.training import FoldEstimator, StatisticFits
from ..scheduler import Runner
from .fits import Coefficients, Fits, Statistics
from .learner import is_least_squares, learns, prepared
from .refitting import HeldOut, TrainingScores
from .scoring import training_scores
from .study import Study


class Group(NamedTuple):
    """Models that one estimator fits, by their places in the list.

    `fits(estimator, outputs, repeats)` lists their fits by repeat and model.
    """

    members: list[int]
    name: str
    estimator: FoldEstimator
    fits: Callable[[Any, np.ndarray, range], list[list[Fits]]]


@dataclass(frozen=True, eq=False)
class Fitting:
    """The prepared models of a study. Those that are `refitted` keep only their predictions."""

    study: Study
    models: list[Linear | Model]
    groups: list[Group]
    refitted: list[int]

    @classmethod
    def of(cls, models: list[Linear | Model], study: Study) -> Fitting:
        """Lower the models. Data on disk are loaded if a model needs their rows."""
        ready = [model if learns(model) else prepared(model, study.table) for model in models]
        rest = [m for m, model in enumerate(ready) if not _sums_suffice(model)]
        if rest and not study.source.in_memory:
            return cls.of(models, study.loaded(f"{ready[rest[0]].name} needs all rows at once"))
        # The widest design goes first, and takes with it those that can share its sums.
        waiting = sorted(
            set(range(len(ready))) - set(rest), key=lambda m: len(ready[m].names or ())
        )
        groups = []
        while waiting:
            model = ready[m := waiting.pop()]
            name = f"cross-validation of model {m + 1}, {model.name}"
            if is_least_squares(model):
                others = {
                    other: ready[other] for other in waiting if is_least_squares(ready[other])
                }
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
        return cls(study, ready, groups, rest)

    def fit(self, runner: Runner, repeats: range) -> tuple[list[list[Fits]], str]:
        """Return each model's fits for each of the repeats, and the routes that they took."""
        found: list[dict[int, Fits]] = [{} for _ in repeats]
        routes = []
        for members, name, estimator, fits in self.groups:
            outputs, route = self.study.replicated(name, estimator, runner, repeats)
            routes.append(route)
            for by_model, own in zip(found, fits(estimator, outputs, repeats), strict=True):
                by_model.update(zip(members, own, strict=True))
        listed = [[by_model[m] for m in range(len(self.models))] for by_model in found]
        return listed, joined_routes(routes)

    def training_scores(self, runner: Runner, fits: list[list[Fits]]) -> np.ndarray:
        """Return the first metric on each split's training rows, repeats × models × folds."""
        study, response = self.study, self.study.responses[0]
        scores = np.empty((len(fits), len(self.models), study.splits.folds))
        for members, *_ in self.groups:
            own = [[each[m] for m in members] for each in fits]
            sums = [[one.training for one in each] for each in own]
            if all(one is not None for each in sums for one in each):
                scores[:, members] = response.metric.score(np.array(sums))
                continue
            with runner.again() as again:
                if members == self.refitted:
                    estimator = TrainingScores([self.models[m] for m in members], study)
                    found, _ = study.replicated(
                        "training scores", estimator, again, range(len(own))
                    )
                    scores[:, members] = found.swapaxes(1, 2)
                else:
                    scores[:, members] = training_scores(study, response, own)
        return scores


def _sums_suffice(model: Linear | Model) -> bool:
    """Return whether a training set's sums are all that fitting `model` needs."""
    if learns(model) or is_least_squares(model):
        return not learns(model)
    assert isinstance(model, Model)
    statistic = model.statistic
    return model.fit is None and isinstance(statistic, Sums | Moments) and not learns(statistic)
