"""The response and the predictions of it, as the numbers that a metric takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...contract.functions import name_of
from ...contract.models import Linear, Model, Predictive
from ...data.columns import Column, Labels, as_column, as_numbers
from ...data.table import Table
from ...errors import InputError, check_choice
from ...inference.metrics import METRICS, Custom, Metric, squared_error
from ..evaluator import checked_matrix
from ..moments import check_magnitude, typical
from .models import shown_to


def metric_of(given: Any) -> Metric:
    if not callable(given):
        return METRICS[check_choice("metric", given, METRICS)]
    name = name_of(given)
    higher = getattr(given, "higher_is_better", name.endswith("_score"))
    metric = Custom(name, given, higher_is_better=bool(higher))
    return replace(metric, takes="probabilities") if _asks_for_chances(given) else metric


def _asks_for_chances(function: Callable[..., Any]) -> bool:
    """Whether it or its second parameter is named as scikit-learn's for probabilities are."""
    try:
        second = list(inspect.signature(function).parameters)[1]
    except (TypeError, ValueError, IndexError):
        return False
    # Older releases, such as 1.6, call the probabilities of a log loss y_pred.
    return second in ("y_score", "y_proba", "y_prob") or "log_loss" in name_of(function)


def raw_response(model: Predictive, table: Table) -> Column:
    if model.response is None:
        return table.columns[model.target]
    values = shown_to(model, table).response(model.response)
    return values[:, 0] if values.ndim > 1 else values


@dataclass(frozen=True, eq=False)
class Response:
    """What `model`, the first of a list, predicts.

    Attributes
    ----------
    classes
        If the response is a class, its values are positions among these.
    unit
        About the size of a loss. Losses are divided by it before they are squared.
    """

    model: Predictive
    metric: Metric
    classes: pd.Index | None = None
    unit: float = 1.0

    @classmethod
    def of(cls, models: list[Linear | Model], metric: Metric, table: Table) -> Response:
        raw = raw_response(models[0], table)
        classifier = any(isinstance(model, Model) and model.classifier for model in models)
        text = raw.dtype.kind not in "biuf"
        if classifier or metric.takes != "numbers" or (text and isinstance(metric, Custom)):
            return cls._of_classes(models[0], metric, raw)
        return cls._of_numbers(models[0], metric, raw)

    @classmethod
    def _of_numbers(cls, model: Predictive, metric: Metric, raw: Column) -> Response:
        observed = _numbers(raw, model)
        origin = float(typical(observed))
        spread = max(observed.max() - origin, origin - observed.min())
        if isinstance(metric, Custom) or not spread:
            return cls(model, _about(metric, origin))
        check_magnitude(spread, 2, f"The metric {metric.name}")
        unit = float(metric.loss(np.array([spread]), np.zeros(1))[0])
        return cls(model, _about(metric, origin), unit=unit)

    @classmethod
    def _of_classes(cls, model: Predictive, metric: Metric, raw: Column) -> Response:
        classes, name = pd.Index(Labels.of(raw).levels), model.response_name or model.target
        measured = raw.dtype.kind == "f" and len(classes) > 2 and (raw % 1).any()
        if len(classes) < 2 or measured:
            found = "is a measurement" if measured else "has only one"
            raise InputError(f"The response {name} must have two or more classes, but {found}.")
        if isinstance(metric, Custom):
            takes = "classes" if metric.takes == "numbers" else metric.takes
            of_codes = partial(_with_labels, metric.loss, classes.to_numpy(), takes)
            metric = replace(metric, loss=of_codes, takes=takes)
        elif metric.takes == "numbers" and len(classes) > 2:
            raise InputError(
                f"metric={metric.name!r} has no meaning for the {len(classes)} classes of {name}. "
                "Use 'accuracy', 'log_loss' or 'auc'."
            )
        return cls(model, metric, classes)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one row's prediction."""
        count = 0 if self.classes is None else len(self.classes)
        return (count,) if count > 2 and self.metric.takes == "probabilities" else ()

    @property
    def squared(self) -> bool:
        """Whether the loss is the squared error of a number."""
        return self.classes is None and self.metric.loss is squared_error

    def blank(self, n: int) -> np.ndarray:
        """The predictions of `n` rows that have none."""
        return np.full((n, *self.shape), np.nan)

    def observed(self, table: Table) -> np.ndarray:
        raw = raw_response(self.model, table)
        if self.classes is None:
            return _numbers(raw, self.model)
        return self.classes.get_indexer(np.asarray(raw)).astype(float)

    def predicted(self, model: Model, fitted: Any, test: Any) -> np.ndarray:
        """What the fitted `model` says of the rows `test`."""
        assert model.predict is not None
        n, takes = len(test), self.metric.takes
        methods = [model.probabilities, *[model.decision] * (self.metric.name == "auc")]
        for method in filter(None, methods) if takes != "classes" else ():
            if self.classes is not None and (found := method(fitted, test)) is not None:
                columns = self._by_class(dict(found.items()), model.name, n)
                return columns if self.shape else columns[:, 1].copy()
        if model.classifier and takes == "probabilities":
            raise self._lacking("probabilities", model.name)
        values = as_column(model.predict(fitted, test))
        if values.size != n:
            raise InputError(f"{model.name} gave {values.size} predictions for {n} rows.")
        return self.encoded(values if values.ndim == 1 else values.reshape(n), model.name)

    def encoded(self, values: Column, name: str) -> np.ndarray:
        """Predictions of numbers or classes. Between two numeric classes, a number is a chance."""
        classes = self.classes
        if classes is None:
            return as_numbers(values, f"predicted by {name}")
        if len(classes) == 2 and classes.dtype.kind in "biuf" and values.dtype.kind in "biuf":
            low, high = classes.to_numpy(float)
            chances = (values - low) / (high - low)
            if self.metric.takes != "classes":
                return chances
            return np.where(np.isnan(chances), np.nan, chances > 0.5)
        if self.metric.takes == "probabilities":
            raise self._lacking("probabilities", name)
        codes, missing = classes.get_indexer(np.asarray(values)), pd.isna(values)
        if (codes[~missing] < 0).any():
            raise self._lacking(f"classes such as {classes.tolist()[0]!r}", name)
        return np.where(missing, np.nan, codes)

    def decoded(self, predictions: np.ndarray) -> np.ndarray:
        """Predictions as users want them: classes by their labels."""
        if self.classes is None or self.metric.takes != "classes":
            return predictions
        labels = self.classes.to_numpy()[np.nan_to_num(predictions).astype(int)]
        if (missing := np.isnan(predictions)).any():
            labels = labels.astype(float if labels.dtype.kind in "iuf" else object)
            labels[missing] = np.nan
        return labels

    def notes(self) -> list[str]:
        """How the metric was read."""
        metric = self.metric
        if isinstance(metric, Custom):
            better = "higher" if metric.higher_is_better else "lower"
            given = " It is given classes, not probabilities." * (metric.takes == "classes")
            return [f"A {better} {metric.name} is taken to be better.{given}"]
        if self.classes is not None and metric.takes == "numbers":
            return [f"The {metric.name} is that of the predicted probability of {self.classes[1]}."]
        return []

    def _by_class(self, chances: dict[Any, Any], name: str, n: int) -> np.ndarray:
        """A class that is left out, as one that the training rows lack may be, has no chance."""
        assert self.classes is not None
        if not any(each in chances for each in self.classes):
            raise self._lacking(f"probabilities of {self.classes.tolist()[:5]}", name)
        columns = np.empty((n, len(self.classes)))
        for c, each in enumerate(self.classes):
            columns[:, c] = chances.get(each, 0.0)
        return columns

    def _lacking(self, wanted: str, name: str) -> InputError:
        return InputError(
            f"metric={self.metric.name!r} needs {wanted}, which {name} does not predict. "
            "Use another metric or model."
        )


def _numbers(raw: Column, model: Predictive) -> np.ndarray:
    values = as_numbers(raw, model.target)
    checked_matrix(values, len(values), f"responses of {model.name}")
    return np.ascontiguousarray(values)


def _about(metric: Metric, origin: float) -> Metric:
    return metric if metric.origin is None else replace(metric, origin=origin)


def _with_labels(
    function: Callable[..., Any],
    labels: np.ndarray,
    takes: str,
    observed: np.ndarray,
    predicted: np.ndarray,
) -> Any:
    """Probabilities go in the order of the sorted labels, where scikit-learn looks for them."""
    if takes == "classes":
        given = labels[predicted.astype(int)]
    elif predicted.ndim > 1:
        given = predicted[:, labels.argsort()]
    else:
        given = predicted if labels[0] < labels[1] else 1 - predicted
    return function(labels[observed.astype(int)], given)
