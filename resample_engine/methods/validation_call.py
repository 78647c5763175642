"""What cross-validation and permutation importance do first: check the call, and split the data."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..contract.checks import check_model
from ..contract.functions import as_form
from ..contract.metrics import Metric
from ..contract.models import Linear, Model
from ..contract.registry import build
from ..data.counted import Counted
from ..data.dataset import Dataset
from ..data.matrices import as_matrix, count_rows, incomplete_rows, take_rows
from ..data.request import CLUSTERS, Request, crossed_labels
from ..data.source import Source
from ..errors import InputError, check_count
from ..frames import as_column
from ..names import find_column
from ..scheduler import Runner
from ..validation.counted import can_stay_counted, dealt_to_folds
from ..validation.response import Response
from ..validation.splitters import GivenFolds, KFold, OutOfBag, Splitter, as_splitter
from ..validation.study import Study
from ..validation.user_metrics import metrics_of
from .call import describe, given_options, open_data
from .dots import without_dots

MOST_REPEATS = 100_000

Y = "y"
"""The label of the response, for data that are passed as (X, y)."""


@dataclass(frozen=True, eq=False)
class ValidationCall:
    """The checked arguments of a call that scores models on held-out rows.

    Attributes
    ----------
    names
        A distinct label for each model.
    x
        The X of data that were passed as (X, y). `data` is then a table of y.
    options
        What a checkpoint must match, beside the data and the models.
    """

    data: Any
    x: Any
    names: tuple[str, ...]
    models: list[Linear | Model]
    metrics: list[Metric]
    splitter: Splitter
    repeats: int
    request: Request
    options: dict[str, Any]

    @classmethod
    def of(
        cls, data: Any, model: Any, cv: Any, repeats: int, metric: Any, nan_policy: str, design: Any
    ) -> ValidationCall:
        """Check the arguments, of which `design` has the strata, groups, weights and counts."""
        is_pair, x = isinstance(data, tuple) and len(data) == 2, None
        cv = list(cv) if isinstance(cv, Iterator) else cv
        options = {"cv": cv, "repeats": repeats, "metric": metric, **given_options(design)}
        metrics, splitter = metrics_of(metric), as_splitter(cv)
        repeats = check_count("repeats", repeats, 1, MOST_REPEATS)
        if repeats > 1 and not splitter.streams:
            raise InputError(
                f"repeats={repeats} needs a number of folds or rs.Holdout(...) as cv. Any other cv "
                "has fixed splits or sets their number itself, so leave out repeats=."
            )
        if is_pair:
            x, table = _table_of_pair(data[0], data[1], nan_policy)
        design = design | {"strata": splitter.strata(design["strata"], table if is_pair else data)}
        names, models = _labelled(without_dots(model, data, **design), is_pair)
        request = Request(
            columns=list(table) if is_pair else _columns(models),
            categorical=_categorical(models),
            **{key: _column_of(x, given) if is_pair else given for key, given in design.items()},
            nan_policy=nan_policy,
            allows_missing=Model.missing_allowed_by(models),
        )
        repeats = splitter.n_resamples if isinstance(splitter, OutOfBag) else repeats
        data = table if is_pair else data
        return cls(data, x, names, models, metrics, splitter, repeats, request, options)

    def open(self, runner: Runner, seed: Any, **options: Any) -> tuple[Study, Any, list[str]]:
        """Read and split the data. Return the study, and the fields and notes of any result."""
        data = open_data(self.data, self.request, runner)
        _check_table(self.models, data.sample)

        def job() -> dict[str, Any]:
            identity = data.identity() if self.x is None else (data.identity(), self.x)
            return {"data": identity, "plugin": self.models, "options": self.options | options}

        seed = runner.begin(seed, job)
        if data.sample.counts is None:
            study, sizes = self._study(data, seed), describe(data)
        else:
            counted = Counted(data.sample)
            study, sizes = self._study_of_counts(counted, seed, bool(options)), describe(counted)
        if isinstance(self.splitter, GivenFolds):  # They were read as strata, which they are not.
            sizes = [words for words in sizes if "strata" not in words]
        notes = dict.fromkeys(note for response in study.responses for note in response.notes())
        fields = {"details": ", ".join([*sizes, study.splits.words]), "seed": seed}
        return study, fields, [*study.source.notes, *self.splitter.notes(study), *notes]

    def _study_of_counts(self, counted: Counted, seed: int, shuffles: bool) -> Study:
        """A large table stays counted for one set of folds, if weights stand in for its copies."""
        data, cv = counted.sample, self.splitter
        once = self.repeats == 1 and not shuffles
        if once and isinstance(cv, KFold) and can_stay_counted(data, cv, self.models, self.metrics):
            return dealt_to_folds(self._study(data, seed), cv)
        return self._study(counted.load("each copy of a row has a fold of its own"), seed)

    def _study(self, data: Source, seed: int) -> Study:
        """Data on disk are loaded unless both the splits and the metrics allow streaming."""
        models, x = self.models, self.x
        classifier = any(model.classifier for model in models)
        if not self.splitter.streams:
            data = data.load("a cv other than a number or rs.Holdout needs all rows at once")
        elif classifier or any(m.takes != "numbers" or not m.loss for m in self.metrics):
            data = data.load("a classifier, or a metric of your own, needs all rows at once")
        table, passed = data.sample.table, data.sample.passed
        responses = tuple(Response.of(models, metric, table) for metric in self.metrics)
        if x is not None:
            x = x if passed.kept is None else take_rows(x, passed.kept)
            responses = tuple(response.ranked_as_by_scorers() for response in responses)
        return Study(data, passed, models, responses, self.splitter.splits, seed, x)


def distinct(names: Sequence[str]) -> tuple[str, ...]:
    """Return the names, with any that occurs twice followed by its position."""
    return tuple(f"{n} #{i + 1}" if names.count(n) > 1 else n for i, n in enumerate(names))


def _labelled(given: Any, is_pair: bool) -> tuple[tuple[str, ...], list[Linear | Model]]:
    """Return a distinct label for each model, and the checked models."""
    listed = list(given.values()) if isinstance(given, Mapping) else given
    if not isinstance(listed, list | tuple):
        listed = [listed]
    if not listed:
        raise InputError("The list of models is empty.")
    listed = [as_form(each) if isinstance(each, str) else each for each in listed]
    models = [check_model(_for_pair(each) if is_pair else each) for each in listed]
    responses = list(dict.fromkeys(str(each.response_name or each.target) for each in models))
    if len(responses) > 1:
        raise InputError(
            f"The models predict different responses ({', '.join(responses)}), so their scores "
            "cannot be compared. Give them one response, or cross-validate them separately."
        )
    names = list(map(str, given)) if isinstance(given, Mapping) else [m.name for m in models]
    return distinct(names), models


def _for_pair(given: Any) -> Model:
    """Return the model that fits an estimator to X and y. It warns as scikit-learn would."""
    model = given
    if not isinstance(given, Linear | Model):
        if isinstance(given, type) or not hasattr(given, "fit"):
            raise InputError(
                f"{given!r:.60} is not an estimator. With (X, y), pass an object that has fit and "
                "predict, such as Ridge(), or a list or dict of them."
            )
        name = " ".join(repr(given).split())
        if len(name) > 60 or " at 0x" in name:
            steps = [step for _, step in getattr(given, "steps", [("", given)])]
            name = " + ".join(type(step).__name__ for step in steps)
        model = replace(build("estimator", given, unconverged="warn"), name=name)
    if not isinstance(model, Model) or model.target is not None:
        raise InputError(
            f"{model.name} names its own columns, so it needs a table that holds the response too, "
            "and not (X, y)."
        )
    return replace(model, target=Y, columns=[Y], prepare=None)


def _table_of_pair(x: Any, y: Any, nan_policy: str) -> tuple[Any, pd.DataFrame]:
    """Return X, and a table of y. To omit gaps, it has a column with a gap where X has any."""
    x = as_matrix(x)
    if np.ndim(y) == 2 and np.shape(y)[1] == 1:
        y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else np.asarray(y)[:, 0]
    if np.ndim(y) != 1 or len(y) != count_rows(x):
        raise InputError(
            f"In (X, y), y must hold one value for each of the {count_rows(x):,} rows of X, but "
            f"has the shape {np.shape(y)}."
        )
    table = pd.DataFrame({Y: y.array if isinstance(y, pd.Series) else y}, copy=True)
    if nan_policy == "omit":
        table["X"] = np.where(incomplete_rows(x), np.nan, 0)
    return x, table


def _column_of(x: Any, labels: Any) -> Any:
    """Return `labels`, or if they name columns of X, the column or the columns' combinations."""
    if isinstance(labels, list) and hasattr(x, "columns"):
        names = Request(groups=labels).for_data(x).label_columns(CLUSTERS)
        if names != (CLUSTERS,):
            columns = [as_column(x[find_column(name, list(x.columns))]) for name in names]
            crossed = crossed_labels(columns)
            return np.where(np.any([pd.isna(c) for c in columns], axis=0), np.nan, crossed.codes)
    if not isinstance(labels, str):
        return labels
    if not hasattr(x, "columns"):
        raise InputError(f"{labels!r} names a column, but X has no names. Pass the labels.")
    return x[find_column(labels, list(x.columns))]


def _columns(models: list[Linear | Model]) -> list[Hashable] | None:
    """Return the columns that any model uses. None stands for all."""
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
    if not dataset.is_table:
        raise InputError("Cross-validation needs a table or (X, y), not bare samples.")
    for model in models:
        for column in (*(model.columns or ()), model.target):
            if column not in table.columns:
                near = find_column(column, table.columns)
                raise InputError(f"{model.name} uses the column {column!r}, here spelt {near!r}.")
