"""The choice of how each model of a list is fitted: from sums, from leverages, or from its rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..contract.forms import Moments, Sums
from ..contract.models import Linear, Model
from ..data.dataset import Dataset
from ..estimators.lower import lower
from ..estimators.reducer import read_features
from ..scheduler import Runner
from .linear import LeverageFitter, LinearFitter, RidgeFitter
from .models import is_least_squares, learns, pilot_rows, prepared, shown_to
from .refitting import Refitter
from .scoring import training_scores
from .solving import Basis
from .study import Fits, Fitter, Study
from .summing import MOST_SUMS, SumsFitter

Assignment = tuple[list[int], Fitter]
"""A fitter, and the places of its models in the list."""


@dataclass(frozen=True, eq=False)
class Fitters:
    """The models of a study, each assigned to the quickest fitter that can take it."""

    study: Study
    models: list[Linear | Model]
    assignments: list[Assignment]

    @classmethod
    def of(cls, models: list[Linear | Model], study: Study) -> Fitters:
        """Choose a fitter for each model. Data on disk are loaded if a model needs their rows."""
        table = study.dataset.table
        ready = [model if learns(model) else prepared(model, table) for model in models]
        summable = {m: model for m, model in enumerate(ready) if _sums_suffice(model)}
        linear = {m: model for m, model in summable.items() if is_least_squares(model)}
        others = {m: model for m, model in summable.items() if m not in linear}
        assignments = _by_sums(others, study) + _by_least_squares(linear, study)
        taken = {m for members, _ in assignments for m in members}
        if rest := [m for m in range(len(models)) if m not in taken]:
            if not study.data.in_memory:
                return cls.of(models, study.loaded(f"{ready[rest[0]].name} needs all rows at once"))
            assignments.append((rest, Refitter.of([ready[m] for m in rest], study)))
        return cls(study, ready, assignments)

    @property
    def route(self) -> str:
        """The name of the slowest way that some model is fitted."""
        return (
            "rows"
            if any(isinstance(fitter, Refitter) for _, fitter in self.assignments)
            else "sums"
        )

    def fit(self, runner: Runner, repeats: range) -> list[list[Fits]]:
        """Return each model's fits, for each of the repeats."""
        found: list[dict[int, Fits]] = [{} for _ in repeats]
        for members, fitter in self.assignments:
            for by_model, fits in zip(found, fitter.fit(runner, repeats), strict=True):
                by_model.update(zip(members, fits, strict=True))
        return [[by_model[m] for m in range(len(self.models))] for by_model in found]

    def training_scores(self, runner: Runner, fits: list[list[Fits]]) -> np.ndarray:
        """Return the first metric on each split's training rows, repeats × models × folds."""
        study, response = self.study, self.study.responses[0]
        scores = np.empty((len(fits), len(self.models), study.splits.folds))
        for members, fitter in self.assignments:
            own = [[each[m] for m in members] for each in fits]
            sums = [[one.training for one in each] for each in own]
            if all(one is not None for each in sums for one in each):
                scores[:, members] = response.metric.score(np.array(sums))
                continue
            with runner.again() as again:
                if isinstance(fitter, Refitter):
                    scores[:, members] = fitter.training_scores(again, range(len(fits)))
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


def _are_few(width: int, study: Study) -> bool:
    """Return whether that many sums can be held for each fold."""
    return width * study.splits.folds <= 4 * MOST_SUMS


def _by_sums(models: dict[int, Linear | Model], study: Study) -> list[Assignment]:
    found: list[Assignment] = []
    for m, model in models.items():
        assert isinstance(model, Model)
        estimator = lower(model, pilot_rows(model, study.dataset))
        reducer, holds = estimator.reducer, study.data.in_memory or estimator.streams
        if reducer is not None and holds and _are_few(reducer.width, study):
            found.append(([m], SumsFitter(_name(m, model), study, model, estimator, reducer)))
    return found


def _by_least_squares(models: dict[int, Linear | Model], study: Study) -> list[Assignment]:
    """The widest design goes first, and takes with it those that can share its sums."""
    in_memory, found = study.data.in_memory, []
    singly = in_memory and study.splits.complementary and study.splits.folds == study.data.n
    waiting = sorted(models, key=lambda m: len(models[m].names or ()))
    while waiting:
        m = waiting.pop()
        basis, penalised = Basis.of(models[m], study.rows), isinstance(models[m], Model)
        kind = RidgeFitter if penalised else LeverageFitter if singly else LinearFitter
        widths = {m: basis.width}
        if kind is not LeverageFitter:
            if not _are_few(basis.unwhitened.width, study):
                continue
            alike = {o: models[o] for o in waiting if _could_share(models[o], models[m])}
            widths |= _nested_widths(alike, basis, study.dataset)
            waiting = [other for other in waiting if other not in widths]
        members = [models[o] for o in widths]
        fitter: Fitter = kind(_name(m, models[m]), study, basis, members, list(widths.values()))
        found.append((list(widths), fitter))
    return found


def _could_share(model: Linear | Model, larger: Linear | Model) -> bool:
    """Return whether, by their columns' names, the two models could share their sums.

    One design must be the leading columns of the other, or if they have penalties, all of it.
    """
    names, all_names = list(model.names or ()), list(larger.names or ())
    if not names or names != all_names[: len(names)]:
        return False
    if isinstance(model, Linear) and isinstance(larger, Linear):
        return model.weights == larger.weights
    return isinstance(model, Model) and isinstance(larger, Model) and names == all_names


def _nested_widths(
    models: dict[int, Linear | Model], larger: Basis, dataset: Dataset
) -> dict[int, int]:
    """Return the widths of the designs that are leading columns of `larger` in sampled rows."""
    if not models:
        return {}
    table, coordinates, widths = pilot_rows(larger.form, dataset).table, larger.coordinates, {}
    whole = read_features(larger.form, table)
    for m, model in models.items():
        x = read_features(model, shown_to(model, table))
        width = x.shape[1]
        # A constant that later columns help to make up cannot stand in for the first.
        own_constant = not coordinates.constant or (x == x[0]).all(axis=0).any()
        in_place = (coordinates.order[:width] < width).all()
        if own_constant and in_place and np.array_equal(x, whole[:, :width]):
            widths[m] = width
    return widths


def _name(m: int, model: Linear | Model) -> str:
    return f"cross-validation of model {m + 1}, {model.name}"
