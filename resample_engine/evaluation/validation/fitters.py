"""The choice of how each model of a list is fitted: from sums, from leverages, or from its rows."""

from __future__ import annotations

from dataclasses import dataclass

from ...contract.forms import Moments, Sums
from ...contract.models import Linear, Model
from ...data.dataset import Dataset
from ...scheduler import Runner
from ..binding import evaluator_of
from ..evaluator import Evaluator
from .models import learns, pilot_rows, prepared
from .refitting import Refitter
from .study import Fits, Fitter, Study
from .summing import MOST_SUMS, SumsFitter

Assignment = tuple[list[int], Fitter]
"""A fitter, and the places of its models in the list."""


@dataclass(frozen=True, eq=False)
class Fitters:
    """How all the `models` of `study` are fitted."""

    study: Study
    models: list[Linear | Model]
    assignments: list[Assignment]

    @classmethod
    def of(cls, models: list[Linear | Model], study: Study) -> Fitters:
        """Data on disk are loaded if some model needs their rows."""
        table = study.dataset.table
        ready = [model if learns(model) else prepared(model, table) for model in models]
        summable = {m: model for m, model in enumerate(ready) if _sums_suffice(model)}
        assignments = _by_sums(summable, study) + _by_least_squares(summable, study)
        taken = {m for members, _ in assignments for m in members}
        if rest := [m for m in range(len(models)) if m not in taken]:
            if not isinstance(study.data, Dataset):
                return cls.of(models, study.loaded(f"{ready[rest[0]].name} needs all rows at once"))
            assignments.append((rest, Refitter.of([ready[m] for m in rest], study)))
        return cls(study, ready, assignments)

    def fit(self, runner: Runner, repeats: range) -> list[list[Fits]]:
        """For each of the repeats, each model's fits."""
        found: list[dict[int, Fits]] = [{} for _ in repeats]
        for members, fitter in self.assignments:
            for by_model, fits in zip(found, fitter.fit(runner, repeats), strict=True):
                by_model.update(zip(members, fits, strict=True))
        return [[by_model[m] for m in range(len(self.models))] for by_model in found]


def _sums_suffice(model: Linear | Model) -> bool:
    """Whether a training set's sums are all that fitting `model` needs."""
    if learns(model) or isinstance(model, Linear):
        return not learns(model)
    statistic = model.statistic
    return model.fit is None and isinstance(statistic, Sums | Moments) and not learns(statistic)


def _serves(evaluator: Evaluator, study: Study) -> bool:
    """Whether the evaluator's sums hold for all the study's rows, and are not too many."""
    reducer = evaluator.reducer
    if reducer is None or reducer.width * study.splits.folds > 4 * MOST_SUMS:
        return False
    return isinstance(study.data, Dataset) or evaluator.streams


def _by_sums(models: dict[int, Linear | Model], study: Study) -> list[Assignment]:
    found: list[Assignment] = []
    for m, model in models.items():
        if isinstance(model, Model):
            evaluator = evaluator_of(model, pilot_rows(model, study.dataset))
            if evaluator.reducer is not None and _serves(evaluator, study):
                fitter = SumsFitter(_name(m, model), study, model, evaluator, evaluator.reducer)
                found.append(([m], fitter))
    return found


def _by_least_squares(models: dict[int, Linear | Model], study: Study) -> list[Assignment]:
    """The widest design goes first, and takes with it those that are its leading columns."""
    linear = {m: model for m, model in models.items() if isinstance(model, Linear)}
    if not linear:
        return []
    from .linear import LeverageFitter, LinearFitter, nested_width, pilot  # They load LAPACK.

    in_memory, found = isinstance(study.data, Dataset), []
    singly = in_memory and study.splits.complementary and study.splits.folds == study.data.n
    waiting = sorted(linear, key=lambda m: len(linear[m].names or ()))
    while waiting:
        m = waiting.pop()
        first = pilot(linear[m], study.dataset, exact=singly)
        widths = {m: first.raw.x.shape[1]}
        if not singly:
            if not _serves(first, study):
                continue
            widths |= {o: width for o in waiting if (width := nested_width(linear[o], first))}
            waiting = [other for other in waiting if other not in widths]
        kind, members = LeverageFitter if singly else LinearFitter, [linear[o] for o in widths]
        fitter: Fitter = kind(_name(m, linear[m]), study, first, members, list(widths.values()))
        found.append((list(widths), fitter))
    return found


def _name(m: int, model: Linear | Model) -> str:
    return f"cross-validation of model {m + 1}, {model.name}"
