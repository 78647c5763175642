"""Cross-validation."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..caching import cached_property
from ..contract.functions import as_form
from ..contract.models import Linear, Model
from ..data.dataset import Dataset, Request
from ..data.layouts import Frame
from ..data.stored import Stored
from ..draws.streams import key_of
from ..errors import InputError
from ..evaluation.validation.fitters import Fitters
from ..evaluation.validation.models import check_model, viewed
from ..evaluation.validation.response import Response, metric_of
from ..evaluation.validation.study import Fits, Study, at_hand
from ..evaluation.validation.summary import summarise
from ..inference.metrics import Metric
from ..names import find_column
from ..results.validation import ValidationResult
from ..scheduler import Runner, check_unchanged
from .call import MOST_VALUES, describe, open_data
from .folds import Folding


def cross_validate(
    data: Any,
    model: Any,
    *,
    cv: Any = 10,
    repeats: int = 1,
    metric: str | Callable[[Any, Any], float] = "mse",
    strata: Any = None,
    groups: Any = None,
    seed: int | np.random.Generator | None = None,
    nan_policy: str = "raise",
    workers: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    checkpoint: Any = None,
) -> ValidationResult:
    """Score models by how well they predict rows that they were not fitted to.

    A score is pooled over all held-out predictions of a repeat, and then averaged over repeats.

    Parameters
    ----------
    data
        A table, a Dask DataFrame or a path.
    model
        A model, a list of them, or a dict of them by label. All see the same folds.
    cv
        A number of shuffled folds, `"loo"`, an array or column of fold labels, a scikit-learn
        splitter, or a `Holdout`, `Rolling` or `OutOfBag`.
    repeats
        How many times random splits are drawn.
    metric
        `"mse"`, `"rmse"`, `"mae"`, `"r2"`, `"accuracy"`, `"log_loss"`, `"auc"`, or a function of
        (observed, predicted). A function is a loss, unless its name ends in `_score` or it has a
        true attribute `higher_is_better`.
    strata, groups
        A column or an array of labels. Strata, by default a classifier's classes, are shared out
        evenly. A group is never on both sides of a split.

    The other parameters, and the errors raised, are those of `bootstrap`.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs, resample_plugins as rp
    >>> data = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 7, 6, 11, 12]})
    >>> round(rs.cross_validate(data, rp.ols("y ~ x"), cv="loo", metric="r2").score, 4)
    0.8642
    """
    names, models = _labelled(model)
    scorer = metric_of(metric)
    folding = Folding.of(cv, repeats, scorer)
    request = Request(
        columns=_columns(models),
        categorical=_categorical(models),
        strata=folding.strata(strata, data),
        groups=groups,
        nan_policy=nan_policy,
        allows_missing=Model.missing_allowed_by(models),
    )
    options = {
        "cv": folding.cv,
        "repeats": repeats,
        "metric": metric,
        "strata": strata,
        "groups": groups,
    }
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        opened = open_data(data, request, runner)
        _check_table(models, at_hand(opened))
        seed = runner.begin(
            seed, lambda: {"data": opened.identity(), "plugin": models, "options": options}
        )
        study = _study(opened, models, scorer, folding, seed)
        # Fold labels were read as strata, which they are not.
        sizes = [s for s in describe(study.data) if not (folding.is_labels and "strata" in s)]
        fields = {
            "title": "Cross-validation" + f" of {names[0]}" * (len(models) == 1),
            "details": ", ".join([*sizes, study.splits.words]),
            "names": names,
            "scalar": not isinstance(model, list | tuple | Mapping),
            "seed": seed,
            "remarks": (
                *study.data.notes,
                *folding.notes(study.response, study.data),
                *study.response.notes(),
            ),
        }
        validation = _Validation(Fitters.of(models, study), runner, fields, [])
        return validation.adding(runner, study.splits.repeats or folding.repeats)


def _labelled(given: Any) -> tuple[tuple[str, ...], list[Linear | Model]]:
    """The models, and a distinct label for each."""
    listed = list(given.values()) if isinstance(given, Mapping) else given
    if not isinstance(listed, list | tuple):
        listed = [listed]
    if not listed:
        raise InputError("The list of models is empty.")
    models = [check_model(as_form(each) if isinstance(each, str) else each) for each in listed]
    responses = list(dict.fromkeys(str(each.response_name or each.target) for each in models))
    if len(responses) > 1:
        raise InputError(
            f"The models predict different responses ({', '.join(responses)}), so their scores "
            "cannot be compared. Give them one response, or cross-validate them separately."
        )
    names = list(map(str, given)) if isinstance(given, Mapping) else [m.name for m in models]
    labels = (f"{n} #{m + 1}" if names.count(n) > 1 else n for m, n in enumerate(names))
    return tuple(labels), models


def _columns(models: list[Linear | Model]) -> list[Hashable] | None:
    """Those that any model uses. None stands for all."""
    if any(model.columns is None for model in models):
        return None
    return [column for model in models for column in model.columns or ()]


def _categorical(models: list[Linear | Model]) -> list[Hashable]:
    """Return the columns that every model which uses them takes as categories."""
    others = {c for model in models for c in model.columns or () if c not in model.categorical}
    return [column for model in models for column in model.categorical if column not in others]


def _check_table(models: list[Linear | Model], dataset: Dataset) -> None:
    """Beside a model that takes all columns, the others must spell theirs exactly."""
    table = dataset.table
    if not isinstance(table.layout, Frame):
        raise InputError("Cross-validation needs a table, such as a DataFrame, not bare samples.")
    for model in models:
        for column in (*(model.columns or ()), model.target):
            if column not in table.columns:
                near = find_column(column, table.columns)
                raise InputError(f"{model.name} uses the column {column!r}, here spelt {near!r}.")


def _study(
    data: Dataset | Stored,
    models: list[Linear | Model],
    metric: Metric,
    folding: Folding,
    seed: int,
) -> Study:
    """Data on disk are loaded unless both the splits and the metric allow streaming."""
    if isinstance(data, Stored):
        classifier = any(isinstance(model, Model) and model.classifier for model in models)
        if not folding.streams:
            data = data.load("a cv other than a number or rs.Holdout needs all rows at once")
        elif classifier or metric.takes != "numbers" or not metric.additive:
            data = data.load("a classifier, or a metric of your own, needs all rows at once")
    if isinstance(data, Dataset):
        data = replace(data, table=viewed(data.table))
    response = Response.of(models, metric, at_hand(data).table)
    split = partial(folding.splits, key_of(seed, "folds"), response, partial(_predictors, models))
    return Study(data, split(data), response, key_of(seed, "plugin"), split)


def _predictors(models: list[Linear | Model], dataset: Dataset) -> pd.DataFrame:
    """Return the columns that any model predicts from, with the data's own index."""
    table, layout = dataset.table, dataset.table.layout
    assert isinstance(layout, Frame)
    others = [label for label in table.shown if label != models[0].target]
    used = [label for m in models for label in (others if m.predictors is None else m.predictors)]
    index = pd.RangeIndex(dataset.n)
    if layout.source is not None:
        index = layout.source.index if layout.kept is None else layout.source.index[layout.kept]
    return pd.DataFrame({label: table.columns[label] for label in used}, index)


@dataclass(frozen=True, eq=False)
class _Validation:
    """The origin of a result, which can list a split's rows or add repeats.

    `fits` holds each repeat's, by model.
    """

    fitters: Fitters
    runner: Runner
    fields: dict[str, Any]
    fits: list[list[Fits]]

    def adding(self, runner: Runner, count: int) -> ValidationResult:
        """The result with `count` more repeats."""
        study, models = self.fitters.study, len(self.fitters.models)
        repeats = range(len(self.fits), len(self.fits) + count)
        if (splits := study.splits.folds * repeats.stop) * models * 8 > MOST_VALUES:
            raise InputError(f"{splits:,} splits of {models} models are too many. Use fewer.")
        grown = replace(self, fits=self.fits + self.fitters.fit(runner, repeats))
        fields: dict[str, Any] = {**self.fields}
        fields["remarks"] += tuple(runner.notes)
        return ValidationResult(
            **fields,
            **vars(summarise(self.fitters, grown.fits)),
            origin=grown,
            metric=study.response.metric.name,
            higher_is_better=study.response.metric.higher_is_better,
            random=study.splits.repeats is None,
            held_out=grown._predictions,
        )

    def extend(self, result: Any, n: int) -> ValidationResult:
        with self.runner.again() as runner:

            def first_repeat() -> np.ndarray:
                return summarise(self.fitters, self.fitters.fit(runner, range(1))).split_scores

            stored = result.split_scores[: self.fitters.study.splits.folds]
            check_unchanged(stored, first_repeat, "be extended")
            return self.adding(runner, n)

    def resample(self, i: int, name: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        splits = self._loaded.splits
        split = divmod(i, splits.folds)
        return self._positions[splits.train(*split)], self._positions[splits.test(*split)]

    def _predictions(self) -> np.ndarray:
        """Repeats × models × the rows that were passed, with NaN for those that were dropped."""
        study = self._loaded
        shape = len(self.fits), len(self.fitters.models), self._passed, *study.response.shape
        if np.prod(shape) > MOST_VALUES:
            raise InputError(f"{np.prod(shape):,} predictions are too many to hold.")
        found = np.full(shape, np.nan)
        for repeat, fits in enumerate(self.fits):
            labels = study.splits.labels(repeat)
            for m, each in enumerate(fits):
                found[repeat, m, self._positions] = each.held_out(study.rows, labels)
        return study.response.decoded(found)

    @property
    def _loaded(self) -> Study:
        return self.fitters.study.loaded("listing rows or their predictions needs them all")

    def __getstate__(self) -> dict[str, Any]:
        """A pickled table forgets which rows were dropped from it, so that is found first."""
        if isinstance(self.fitters.study.data, Stored):
            return vars(self)
        return vars(self) | {"_positions": self._positions, "_passed": self._passed}

    @cached_property
    def _positions(self) -> np.ndarray:
        """Where the rows that were used are among those that were passed."""
        kept = self._layout.kept
        return np.arange(self._loaded.data.n) if kept is None else kept

    @cached_property
    def _passed(self) -> int:
        source = self._layout.source
        return self._loaded.data.n if source is None else len(source)

    @property
    def _layout(self) -> Frame:
        layout = self._loaded.dataset.table.layout
        assert isinstance(layout, Frame)
        return layout
