"""The response and the predictions of it, as the numbers that a metric takes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...contract.functions import name_of
from ...contract.models import Model, Predictive
from ...data.columns import Labels, as_column, as_numbers
from ...data.table import Table
from ...errors import InputError, check_choice
from ...inference.metrics import METRICS, Custom, Metric
from ..moments import typical


def metric_of(given: Any) -> Metric:
    if not callable(given):
        return METRICS[check_choice("metric", given, METRICS)]
    name = name_of(given)
    return Custom(
        name, given, higher_is_better=getattr(given, "higher_is_better", name.endswith("_score"))
    )


def shown_to(model: Predictive, table: Table) -> Table:
    """The table with only the columns that `model` uses, out of all that a list of models does."""
    if model.columns is None:
        return table
    shown = tuple(dict.fromkeys(model.columns))
    return replace(table, shown=shown, measured=shown)


def raw_response(model: Predictive, table: Table) -> Any:
    if model.response is None:
        return table.columns[model.target]
    values = as_column(model.response(shown_to(model, table).view()))
    return values[:, 0] if values.ndim > 1 else values


@dataclass(frozen=True, eq=False)
class Response:
    """What `model`, the first of a list, predicts. If it is a class, values are codes of `classes`."""

    model: Predictive
    metric: Metric
    classes: pd.Index | None

    @classmethod
    def of(cls, models: list[Predictive], metric: Metric, table: Table) -> Response:
        raw, name = raw_response(models[0], table), models[0].response_name or models[0].target
        classifier = any(isinstance(model, Model) and model.classifier for model in models)
        if (
            metric.takes == "numbers"
            and not classifier
            and (raw.dtype.kind in "biuf" or metric.additive)
        ):
            origin = float(typical(as_numbers(raw, models[0].target)))
            return cls(models[0], replace(metric, origin=origin), None)
        classes = pd.Index(Labels.of(raw).levels)
        if len(classes) < 2 or (raw.dtype.kind == "f" and len(classes) > 2 and (raw % 1).any()):
            raise InputError(
                f"The response {name} must have two or more classes, not {len(classes):,} values."
            )
        if isinstance(metric, Custom):
            function = metric.loss

            def of_labels(observed: np.ndarray, predicted: np.ndarray) -> Any:
                return function(
                    *(classes.to_numpy()[codes.astype(int)] for codes in (observed, predicted))
                )

            metric = replace(metric, loss=of_labels, takes="classes")
        elif metric.takes == "numbers" and len(classes) > 2:
            raise InputError(
                f"metric={metric.name!r} has no meaning for the {len(classes)} classes of {name}. "
                "Use 'accuracy', 'log_loss' or 'auc'."
            )
        return cls(models[0], metric, classes)

    @property
    def width(self) -> int:
        """The numbers in one prediction."""
        several = self.classes is not None and len(self.classes) > 2
        return len(self.classes) if several and self.metric.takes == "probabilities" else 1  # type: ignore[arg-type]

    def observed(self, table: Table) -> np.ndarray:
        raw = raw_response(self.model, table)
        if self.classes is None:
            return as_numbers(raw, self.model.target)
        return self.classes.get_indexer(np.asarray(raw)).astype(float)

    def predicted(self, model: Model, fitted: Any, test: Any) -> np.ndarray:
        """What the fitted `model` says of the rows `test`."""
        assert model.predict is not None
        n = len(test)
        if self.classes is not None and self.metric.takes != "classes" and model.probabilities:
            chances = dict(model.probabilities(fitted, test).items())
            columns = [
                np.broadcast_to(np.asarray(chances.get(c, 0.0), float), n) for c in self.classes
            ]
            return columns[1].copy() if len(columns) == 2 else np.column_stack(columns)
        values = as_column(model.predict(fitted, test))
        if values.size != n:
            raise InputError(f"{model.name} gave {values.size} predictions for {n} rows.")
        return self.encoded(values if values.ndim == 1 else values.reshape(n), model.name)

    def encoded(self, values: Any, name: str) -> np.ndarray:
        """Predictions that are numbers or classes. Between two numeric classes, a number is a chance."""
        classes, takes = self.classes, self.metric.takes
        if classes is None:
            return as_numbers(values, f"predicted by {name}")
        if len(classes) == 2 and classes.dtype.kind in "biuf" and values.dtype.kind in "biuf":
            low, high = classes.to_numpy(float)
            chances = (values - low) / (high - low)
            return (
                np.where(np.isnan(chances), np.nan, chances > 0.5)
                if takes == "classes"
                else chances
            )
        codes, missing = classes.get_indexer(np.asarray(values)), pd.isna(values)
        if (codes[~missing] < 0).any() or self.width > 1:
            wanted = "probabilities" if self.width > 1 else f"classes such as {classes[0]!r}"
            raise InputError(
                f"metric={self.metric.name!r} needs {wanted}, which {name} does not predict."
            )
        return np.where(missing, np.nan, codes)

    def decoded(self, predictions: np.ndarray) -> np.ndarray:
        """Predictions as users want them: classes by their labels."""
        if self.classes is None or self.metric.takes != "classes":
            return predictions
        labels = self.classes.to_numpy()[np.nan_to_num(predictions).astype(int)]
        missing = np.isnan(predictions)
        return (
            np.where(
                missing, np.nan, labels.astype(float if labels.dtype.kind in "iuf" else object)
            )
            if missing.any()
            else labels
        )
