"""The general way: each model is fitted to the rows of each training set, a task at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...contract.functions import call_with
from ...contract.models import Linear, Model, Predictive
from ...data.dataset import Dataset, Request
from ...data.table import Table
from ...draws.splits import Splits
from ...draws.streams import library_seed
from ...errors import InputError
from ...scheduler import Plan, Runner
from ..binding import evaluator_of
from ..evaluator import read_features
from ..routes import blaming, spans
from .response import Response, raw_response, shown_to
from .scoring import Held

Predictor = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Learner:
    """A model that can be fitted to any rows of `table`. Its features are made once if they can be."""

    model: Predictive
    table: Table
    response: Response
    clusters: np.ndarray | None

    @classmethod
    def of(cls, model: Predictive, dataset: Dataset, response: Response) -> Learner:
        table = shown_to(model, dataset.table)
        clusters = None if dataset.clusters is None else dataset.clusters.codes
        return cls(
            model if model.learns else model.prepared(table.view()), table, response, clusters
        )

    def fit(self, train: np.ndarray, seed: int) -> tuple[Predictor | None, float]:
        """A function from rows to predictions, or None if the fit failed; and its complexity."""
        learns = self.model.prepare is not None
        model = self.model.prepared(self.table.take(train).view()) if learns else self.model
        complexity = np.nan if model.complexity is None else model.complexity
        if isinstance(model, Linear):
            predict, rank = self._least_squares(model, train)
            return predict, rank if model.complexity is None else complexity
        assert isinstance(model, Model)

        def given(rows: np.ndarray) -> Any:
            if model.features is None:
                return self.table.take(rows).copy()
            return self._features(model, rows) if learns else self._matrix[rows]

        if model.fit is None and model.statistic is not None:
            fitted = evaluator_of(
                model.statistic, Dataset(self.table.take(train), Request())
            ).estimate
        else:
            shown = (
                [given(train)]
                if model.features is None
                else [given(train), np.asarray(self._raw[train])]
            )
            # In a bootstrap resample, copies of one row must stay together just as clusters do.
            repeated = train if len(np.unique(train)) < len(train) else None
            groups = repeated if self.clusters is None else self.clusters[train]
            fitted = call_with(model.fit, *shown, seed=seed, groups=groups)  # type: ignore[arg-type]

        def predict_rows(rows: np.ndarray) -> np.ndarray:
            test = given(rows)
            if model.features is None or (known := np.isfinite(test).all(axis=1)).all():
                return self.response.predicted(model, fitted, test)
            out = np.full((len(rows), self.response.width), np.nan)
            if known.any():
                out[known] = self.response.predicted(model, fitted, test[known]).reshape(
                    known.sum(), -1
                )
            return out if self.response.width > 1 else out[:, 0]

        return None if fitted is None else predict_rows, complexity

    def _least_squares(self, model: Linear, train: np.ndarray) -> tuple[Predictor, int]:
        from ..linear.coordinates import Coordinates, Regression
        from ..linear.fixed import Design

        if self.model.prepare is None:
            (coordinates, rows), own = self._regression, self._regression[1].take(train)
        else:
            raw = Regression.read(model, self.table.take(train))
            coordinates = Coordinates.of(model, raw)
            rows, own = None, coordinates(raw)
        factored = Design.of(coordinates, own).factored
        solution = factored.inverse @ (own.y @ factored.q)

        def predict(test: np.ndarray) -> np.ndarray:
            shared = rows is not None and rows.root is None
            x = rows.x[test] if shared else coordinates.design(self._features(model, test))  # type: ignore[union-attr]
            values = np.where(factored.estimable(x), x @ solution + coordinates.level, np.nan)
            return self.response.encoded(values, model.name)

        return predict, factored.rank

    def _features(self, model: Predictive, rows: np.ndarray) -> np.ndarray:
        """They may be NaN, for a level that the training rows lack."""
        table = self.table.take(rows)
        if model.features is None:
            return table.numbers(table.measured)
        return np.array(model.features(table.view()), dtype=float).reshape(len(rows), -1)

    @cached_property
    def _matrix(self) -> np.ndarray:
        return read_features(self.model, self.table)

    @cached_property
    def _raw(self) -> Any:
        return raw_response(self.model, self.table)

    @cached_property
    def _regression(self) -> tuple[Any, Any]:
        from ..linear.coordinates import Coordinates, Regression

        raw = Regression.read(self.model, self.table)  # type: ignore[arg-type]
        coordinates = Coordinates.of(self.model, raw)  # type: ignore[arg-type]
        return coordinates, coordinates(raw)


@dataclass(frozen=True, eq=False)
class Refitter:
    """Fits `learners` to every split. A unit of work is one model on one split."""

    name: str
    learners: list[Learner]
    splits: Splits
    observed: np.ndarray
    key: int

    def fit(self, runner: Runner, start: int, stop: int) -> list[list[Held]]:
        """For each of the repeats, each model's predictions."""
        splits, count, width = self.splits, len(self.learners), self.learners[0].response.width
        longest = max(
            np.bincount(splits.labels(r), minlength=splits.folds)[: splits.folds].max()
            for r in range(start, stop)
        )
        present, each = splits.present(stop), splits.folds * count
        plan = Plan(
            self.name, _Fits(self, present, 5 + longest * width), holds_gil=True, unit="fits"
        )
        rows = runner.collect(plan, start * each, stop * each).reshape(
            stop - start, splits.folds, count, -1
        )
        return [
            [self._held(r, rows[r - start, :, m]) for m in range(count)] for r in range(start, stop)
        ]

    def _held(self, repeat: int, rows: np.ndarray) -> Held:
        labels, width = self.splits.labels(repeat), self.learners[0].response.width
        sizes = np.bincount(labels, minlength=len(rows))[: len(rows)]
        padded = rows[:, 5:].reshape(len(rows), -1, width)
        predictions = np.full((len(labels), width), np.nan)
        predictions[np.argsort(labels, kind="stable")[: sizes.sum()]] = padded[
            np.arange(padded.shape[1]) < sizes[:, None]
        ]
        return _Stored(
            rows[:, :4].copy(),
            np.fmax.reduce(rows[:, 4]),
            predictions if width > 1 else predictions[:, 0],
        )


@dataclass(frozen=True, eq=False)
class _Stored(Held):
    values: np.ndarray

    def predictions(self, table: Table, labels: np.ndarray, cache: dict[Any, Any]) -> np.ndarray:
        return self.values


@dataclass(frozen=True, eq=False)
class _Fits:
    """For each unit: the training cell, the complexity, and the predictions, padded to `width`."""

    refitter: Refitter
    present: np.ndarray
    width: int

    def __call__(self, start: int, stop: int) -> np.ndarray:
        fitter, out = self.refitter, np.full((stop - start, self.width), np.nan)
        for unit, _ in spans(start, stop, 1):
            number, m = divmod(unit, len(fitter.learners))
            repeat, fold = divmod(number, fitter.splits.folds)
            if not self.present[repeat, fold]:
                continue
            learner, row = fitter.learners[m], out[unit - start]
            train, test = fitter.splits.split(repeat, fold)
            with blaming(f"cross-validation of {learner.model.name}", number, number + 1, "split"):
                predict, row[4] = learner.fit(train, library_seed(fitter.key, number))
                if predict is None or not len(test):
                    continue
                values = predict(test).ravel()
                row[5 : 5 + len(values)] = values
                row[:4] = learner.response.metric.cell(fitter.observed[train], predict(train))
        return out


def check_model(model: Any) -> Predictive:
    """`model`, named, if it can be cross-validated."""
    usable = isinstance(model, Linear) and model.finish is None
    if not (
        usable
        or (
            isinstance(model, Model)
            and (model.prepare or (model.predict and (model.fit or model.statistic)))
        )
    ):
        hint = " Wrap it: rp.estimator(model, 'y ~ x')." if hasattr(model, "get_params") else ""
        raise InputError(
            f"{getattr(model, 'name', None) or repr(model)[:60]} is not a model. Pass one such as "
            f"rp.ols('y ~ x'), an rs.Model with fit and predict, or a list of them.{hint}"
        )
    if model.target in (model.predictors or ()):
        raise InputError(
            f"The response {model.target!r} is among the predictors of {model.name}. Remove it there."
        )
    columns = None if model.columns is None else list(dict.fromkeys([*model.columns, model.target]))
    return replace(model, name=model.name or type(model).__name__, columns=columns)
