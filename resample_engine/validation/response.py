"""The response and a model's predictions of it, as the numbers that one metric takes."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..caching import cached_property
from ..contract.metrics import Metric, squared_error
from ..contract.models import Linear, Model, Predictive
from ..data.columns import Column, Labels, as_column, as_numbers
from ..data.table import Table
from ..errors import InputError
from ..estimators.reducer import checked_matrix
from ..estimators.training import shown_to
from ..linalg.conditioning import check_magnitude, typical
from .user_metrics import UsersMetric, as_labels

_SOURCES = {
    "numbers": ("probabilities",),
    "probabilities": ("probabilities",),
    "scores": ("probabilities", "decision"),
    "decisions": ("decision", "probabilities"),
}
"""For each kind of prediction, what is asked of a classifier before `predict`, in order."""

_OF_UNSEEN_CLASS = {"probabilities": 0.0, "decision": -1e300}
"""The value for a class that the training rows lack."""


def raw_response(model: Predictive, table: Table) -> Column:
    """Return the values that `model` predicts, as they are in the data."""
    if model.response is None:
        return table.columns[model.target]
    values = as_column(shown_to(model, table).apply(model.response))
    return values[:, 0] if values.ndim > 1 else values


@dataclass(frozen=True, eq=False)
class Output:
    """What a `fitted` model says of the `n` rows `test`. Several metrics share each answer.

    Attributes
    ----------
    truth
        Gives the rows' response and any weights, for a scorer that calls the estimator itself.
    """

    model: Model
    fitted: Any
    test: Any
    n: int
    truth: Callable[[], tuple[np.ndarray, np.ndarray | None]] | None = None

    @cached_property
    def predictions(self) -> Column:
        assert self.model.predict is not None
        values = as_column(self.model.predict(self.fitted, self.test))
        if values.size != self.n:
            raise InputError(f"{self.model.name} gave {values.size} predictions for {self.n} rows.")
        return values if values.ndim == 1 else values.reshape(self.n)

    @cached_property
    def probabilities(self) -> Any:
        return self.model.probabilities and self.model.probabilities(self.fitted, self.test)

    @cached_property
    def decision(self) -> Any:
        return self.model.decision and self.model.decision(self.fitted, self.test)


@dataclass(frozen=True, eq=False)
class Response:
    """The response of `model`, the first of a list, as `metric` sees it.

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
        model, raw = models[0], raw_response(models[0], table)
        classifiers = [each.classifier for each in models]
        if metric.takes == "estimator":
            _check_estimators(models, metric)
        any_kind = metric.takes in ("labels", "estimator")
        needs_classes = raw.dtype.kind not in "biuf" if any_kind else metric.takes != "numbers"
        classes = _classes(model, raw) if any(classifiers) or needs_classes else None
        if classes is not None and metric.takes == "numbers":
            _check_numbers_of_classes(model, metric, classes, classifiers)
        observed = table.once((model, classes is None), lambda _: _numbered(model, classes, raw))
        if isinstance(metric, UsersMetric):
            metric = metric.for_labels(None if classes is None else classes.to_numpy(), observed)
        unit = _size_of_loss(metric, observed) if classes is None else 1.0
        return cls(model, metric.prepared(observed), classes, unit)

    def ranked_as_by_scorers(self) -> Response:
        """Return the response with two classes ranked by a decision function, if there is one.

        scikit-learn's scorers prefer it, since probabilities near 0 or 1 can be rounded into ties.
        """
        if self.metric.takes != "scores" or self.shape or isinstance(self.metric, UsersMetric):
            return self
        return replace(self, metric=replace(self.metric, takes="decisions"))

    def reported(self) -> Response:
        """Return the response whose predictions users are shown, with probabilities if possible."""
        if self.metric.takes != "decisions":
            return self
        return replace(self, metric=replace(self.metric, takes="scores"))

    @property
    def kind(self) -> Hashable:
        """Responses of one kind take the same predictions."""
        return (
            self if self.metric.takes == "estimator" else (self.metric.takes, self.classes is None)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row's prediction."""
        count = 0 if self.classes is None else len(self.classes)
        return (count,) if count > 2 and self.metric.takes in _SOURCES else ()

    @property
    def n_sums(self) -> int:
        """The length of the metric's `sums`."""
        rows = np.zeros(1), np.zeros((1, *self.shape))
        with np.errstate(all="ignore"):
            return 1 + (len(self.metric.columns(*rows)) if self.metric.from_sums else 1)

    @property
    def squared(self) -> bool:
        """Whether the loss is the squared error of a number."""
        return self.classes is None and self.metric.loss is squared_error

    def blank(self, n: int) -> np.ndarray:
        """Return the predictions of `n` rows that have none."""
        return np.full((n, *self.shape), np.nan)

    def observed(self, table: Table) -> np.ndarray:
        """Return the response of each row of `table`, as a number or a class's position."""
        model, classes = self.model, self.classes
        return table.once(
            (model, classes is None),
            lambda _: _numbered(model, classes, raw_response(model, table)),
        )

    def predicted(self, output: Output) -> np.ndarray:
        """Return the predictions that the metric takes, from what a fitted model says."""
        metric, model = self.metric, output.model
        if isinstance(metric, UsersMetric) and metric.takes == "estimator":
            assert model.as_estimator is not None and output.truth is not None
            (estimator, x), (y, w) = model.as_estimator(output.fitted, output.test), output.truth()
            return np.full(output.n, metric.called(estimator, x, y, weights=w))
        for source in _SOURCES.get(metric.takes, ()) if self.classes is not None else ():
            if (by_class := getattr(output, source)) is not None:
                return self._in_columns(dict(by_class.items()), source, output)
        if model.classifier and self._needs_more_than_classes:
            raise self._lacking("probabilities", model.name)
        return self.encoded(output.predictions, model.name)

    def encoded(self, values: Column, name: str) -> np.ndarray:
        """Return what the model `name` predicted, numbers or classes, as the metric takes it."""
        classes, takes = self.classes, self.metric.takes
        numeric = classes is not None and classes.dtype.kind in "biuf"
        if classes is None or (numeric and takes == "labels"):
            return as_numbers(values, f"predicted by {name}")
        if numeric and len(classes) == 2 and values.dtype.kind in "biuf":
            # A number between two numeric classes is read as the probability of the second.
            low, high = classes.to_numpy(float)
            chances = (values - low) / (high - low)
            if takes != "classes":
                return chances
            return np.where(np.isnan(chances), np.nan, chances > 0.5)
        if self._needs_more_than_classes:
            raise self._lacking("probabilities", name)
        codes, missing = classes.get_indexer(np.asarray(values)), pd.isna(values)
        if (codes[~missing] < 0).any():
            raise self._lacking(f"classes such as {classes.tolist()[0]!r}", name)
        return np.where(missing, np.nan, codes)

    def decoded(self, predictions: np.ndarray) -> np.ndarray:
        """Return predictions as users want them, with classes by their labels."""
        takes = self.metric.takes
        if takes == "estimator":
            raise InputError(
                f"The scorer {self.metric.name} makes its own predictions, so none are kept. "
                "List another metric first."
            )
        if self.classes is None or takes not in ("classes", "labels"):
            return predictions
        classes, missing = self.classes.to_numpy(), np.isnan(predictions)
        known = predictions[~missing]
        labels = classes[known.astype(int)] if takes == "classes" else as_labels(classes, known)
        if not missing.any():
            return labels.reshape(predictions.shape)
        found = np.full(predictions.shape, np.nan, float if labels.dtype.kind in "iuf" else object)
        found[~missing] = labels
        return found

    def notes(self) -> list[str]:
        """Return sentences on how the metric was read."""
        metric, classes = self.metric, self.classes
        if isinstance(metric, UsersMetric):
            return metric.notes
        if classes is not None and metric.takes == "numbers":
            return [f"The {metric.name} is that of the predicted probability of {classes[1]}."]
        one_sided = metric.name in ("precision", "recall", "f1", "average_precision")
        if one_sided and classes is not None and len(classes) == 2 and classes[1] != 1:
            return [f"The positive class is {classes[1]}."]
        return []

    @property
    def _needs_more_than_classes(self) -> bool:
        return self.metric.takes in ("probabilities", "scores", "decisions")

    def _in_columns(self, by_class: dict[Any, Any], source: str, output: Output) -> np.ndarray:
        """Return a column for each class, or for the second of two."""
        assert self.classes is not None
        if not any(each in by_class for each in self.classes):
            raise self._lacking(f"probabilities of {self.classes.tolist()[:5]}", output.model.name)
        wanted = self.classes.tolist()[0 if self.shape else 1 :]
        columns = np.empty((output.n, len(wanted)))
        for c, each in enumerate(wanted):
            columns[:, c] = by_class.get(each, _OF_UNSEEN_CLASS[source])
        return columns if self.shape else columns[:, 0]

    def _lacking(self, wanted: str, name: str) -> InputError:
        return InputError(
            f"metric={self.metric.name!r} needs {wanted}, which {name} does not predict. "
            "Use another metric or model."
        )


def _numbered(model: Predictive, classes: pd.Index | None, raw: Column) -> np.ndarray:
    if classes is not None:
        return classes.get_indexer(np.asarray(raw)).astype(float)
    values = as_numbers(raw, model.target)
    checked_matrix(values, len(values), f"responses of {model.name}")
    return np.ascontiguousarray(values)


def _classes(model: Predictive, raw: Column) -> pd.Index:
    classes = pd.Index(Labels.of(raw).levels)
    measured = raw.dtype.kind == "f" and len(classes) > 2 and (raw % 1).any()
    if len(classes) < 2 or measured:
        found = "is a measurement" if measured else "has only one"
        raise InputError(f"The response {_name(model)} must have two or more classes, but {found}.")
    return classes


def _check_numbers_of_classes(
    model: Predictive, metric: Metric, classes: pd.Index, classifiers: list[bool]
) -> None:
    """A metric of numbers scores a classifier by its probabilities, which run from 0 to 1."""
    if len(classes) > 2:
        raise InputError(
            f"metric={metric.name!r} has no meaning for the {len(classes)} classes of "
            f"{_name(model)}. Use one such as 'accuracy', 'f1', 'log_loss' or 'auc'."
        )
    numeric = classes.dtype.kind in "iuf"
    if numeric and not all(classifiers) and abs(classes[1] - classes[0]) != 1:
        raise InputError(
            f"A classifier's {metric.name} is measured on probabilities, and a regression's in the "
            f"units of {_name(model)}, whose values are {classes[0]} and {classes[1]}. To compare "
            "the two, recode the response as 0 and 1."
        )


def _check_estimators(models: list[Linear | Model], metric: Metric) -> None:
    for model in models:
        if not (isinstance(model, Model) and model.as_estimator):
            raise InputError(
                f"The scorer {metric.name} takes a scikit-learn estimator, which {model.name} is "
                "not. Use a function of (observed, predicted), or a scorer from make_scorer."
            )


def _size_of_loss(metric: Metric, observed: np.ndarray) -> float:
    """Return the loss of predicting a typical value for the most extreme one, or else 1."""
    if metric.loss is None:
        return 1.0
    middle = float(typical(observed))
    extreme = max(observed.min(), observed.max(), key=lambda value: abs(value - middle))
    if extreme != middle:
        check_magnitude(abs(extreme - middle), 2, f"The metric {metric.name}")
    with np.errstate(all="ignore"):
        loss = abs(float(metric.loss(np.array([extreme]), np.array([middle]))[0]))
    return loss if 0 < loss < np.inf else 1.0


def _name(model: Predictive) -> Hashable:
    return model.response_name or model.target
