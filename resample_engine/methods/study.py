"""What cross-validation and permutation importance do first: check the call, and split the data."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..contract.checks import check_model
from ..contract.dots import has_dot
from ..contract.functions import as_form
from ..contract.metrics import Metric
from ..contract.models import Linear, Model
from ..contract.registry import build
from ..data.counted import Counted
from ..data.dataset import Dataset
from ..data.layouts import Frame
from ..data.matrices import as_matrix, count_rows, incomplete_rows, take_rows
from ..data.request import CLUSTERS, Request, crossed_labels
from ..data.source import Source
from ..draws.streams import key_of
from ..errors import InputError
from ..estimators.training import CachingTable
from ..frames import as_column
from ..names import find_column
from ..scheduler import Runner
from ..validation.response import Response
from ..validation.scorers import metrics_of
from ..validation.study import Study
from .call import describe, given_options, open_data
from .counted_folds import MOST_EXPANDED, dealt_to_folds, fits_copies_by_weight
from .dots import without_dots
from .folds import SplitRule, units_to_deal

Y = "y"
"""The label of the response, for data that are passed as (X, y)."""


@dataclass(frozen=True, eq=False)
class StudyCall:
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
    rule: SplitRule
    request: Request
    options: dict[str, Any]

    @classmethod
    def of(
        cls,
        data: Any,
        model: Any,
        *,
        cv: Any,
        repeats: int,
        metric: Any,
        strata: Any,
        groups: Any,
        weights: Any,
        counts: Any,
        nan_policy: str,
    ) -> StudyCall:
        is_pair = isinstance(data, tuple) and len(data) == 2
        metrics, rule, x = metrics_of(metric), SplitRule.of(cv, repeats), None
        if has_dot(model):
            model = without_dots(
                model,
                data,
                strata=rule.strata(strata, data),
                groups=groups,
                weights=weights,
                counts=counts,
            )
        names, models = _labelled(model, is_pair)
        options = {"cv": rule.cv, "repeats": repeats, "metric": metric}
        design = {"strata": strata, "groups": groups, "weights": weights, "counts": counts}
        options |= given_options(design)
        columns = _columns(models)
        if is_pair:
            x, data = _table_of_pair(data[0], data[1], nan_policy)
            columns = list(data)
        design["strata"] = rule.strata(strata, data)
        request = Request(
            columns=columns,
            categorical=_categorical(models),
            **{key: _column_of(x, given) if is_pair else given for key, given in design.items()},
            nan_policy=nan_policy,
            allows_missing=Model.missing_allowed_by(models),
        )
        return cls(data, x, names, models, metrics, rule, request, options)

    def open(self, runner: Runner, seed: Any, **options: Any) -> tuple[Study, dict[str, Any]]:
        """Read and split the data. Return the study, and the fields that any result of it has."""
        data: Source = open_data(self.data, self.request, runner)
        _check_table(self.models, data.sample)

        def job() -> dict[str, Any]:
            identity = data.identity() if self.x is None else (data.identity(), self.x)
            return {"data": identity, "plugin": self.models, "options": self.options | options}

        seed = runner.begin(seed, job)
        described: Source = data
        if data.sample.counts is None:
            study = self._study(data, seed)
        else:
            described = Counted(data.sample)
            study = self._study_of_counts(described, seed, shuffles=bool(options))
        # Fold labels were read as strata, which they are not.
        sizes = [s for s in describe(described) if not (self.rule.is_labels and "strata" in s)]
        notes = [note for response in study.responses for note in response.notes()]
        return study, {
            "details": ", ".join([*sizes, study.splits.words]),
            "seed": seed,
            "remarks": (
                *study.source.notes,
                *self.rule.notes(study.responses, study.source),
                *dict.fromkeys(notes),
            ),
        }

    def _study_of_counts(self, counted: Counted, seed: int, *, shuffles: bool) -> Study:
        """A large table stays counted for one set of folds, if weights stand in for its copies."""
        data, folds = counted.sample, self.rule.cv
        plain = isinstance(folds, int) and self.rule.repeats == 1 and data.clusters is None
        plain = plain and 1 < folds < counted.n // data.n and counted.n > MOST_EXPANDED
        plain = plain and not shuffles and all(m.from_sums or m.influence for m in self.metrics)
        if not (plain and all(fits_copies_by_weight(model, data.table) for model in self.models)):
            return self._study(counted.load("each copy of a row has a fold of its own"), seed)
        table = CachingTable.of(data.table)
        responses = tuple(Response.of(self.models, metric, table) for metric in self.metrics)
        units = units_to_deal(responses, data)
        data, splits = dealt_to_folds(data, units, folds, key_of(seed, "folds"))
        data = replace(data, table=CachingTable.of(data.table))
        return Study(data, splits, responses, key_of(seed, "plugin"), lambda data: splits)

    def _study(self, data: Source, seed: int) -> Study:
        """Data on disk are loaded unless both the splits and the metrics allow streaming."""
        models, x = self.models, self.x
        if not data.in_memory:
            classifier = any(isinstance(model, Model) and model.classifier for model in models)
            if not self.rule.streams:
                data = data.load("a cv other than a number or rs.Holdout needs all rows at once")
            elif classifier or any(m.takes != "numbers" or not m.loss for m in self.metrics):
                data = data.load("a classifier, or a metric of your own, needs all rows at once")
        if data.in_memory:
            data = replace(data.sample, table=CachingTable.of(data.sample.table))
            if x is not None and (kept := layout_of(data).kept) is not None:
                x = take_rows(x, kept)
        table = data.sample.table
        responses = tuple(Response.of(models, metric, table) for metric in self.metrics)
        if x is not None:
            responses = tuple(response.ranked_as_by_scorers() for response in responses)
        predictors = partial(_predictors, models, x)
        split = partial(self.rule.splits, key_of(seed, "folds"), responses, predictors)
        return Study(data, split(data), responses, key_of(seed, "plugin"), split, x)


def layout_of(dataset: Dataset) -> Frame:
    layout = dataset.table.layout
    assert isinstance(layout, Frame)
    return layout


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
    if not isinstance(table.layout, Frame):
        raise InputError("Cross-validation needs a table or (X, y), not bare samples.")
    for model in models:
        for column in (*(model.columns or ()), model.target):
            if column not in table.columns:
                near = find_column(column, table.columns)
                raise InputError(f"{model.name} uses the column {column!r}, here spelt {near!r}.")


def predictor_labels(models: list[Linear | Model], dataset: Dataset) -> list[Hashable]:
    """Return the labels of the columns that any of the models predicts from."""
    found: list[Hashable] = []
    for model in models:
        used = dataset.table.measured if model.columns is None else model.columns
        found += (
            [c for c in used if c != model.target] if model.predictors is None else model.predictors
        )
    return list(dict.fromkeys(found))


def _predictors(models: list[Linear | Model], x: Any, dataset: Dataset) -> Any:
    """Return the X that a splitter sees: the one given, or the predictors with the data's index."""
    if x is not None:
        return x
    layout, index = layout_of(dataset), pd.RangeIndex(dataset.n)
    if layout.source is not None:
        index = layout.source.index if layout.kept is None else layout.source.index[layout.kept]
    columns = {label: dataset.table.columns[label] for label in predictor_labels(models, dataset)}
    return pd.DataFrame(columns, index)
