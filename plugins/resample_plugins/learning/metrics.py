"""A metric of saved predictions, as a statistic."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.inputs import Columns, check_column, matrix_of, of_columns

_SIDED = "precision", "recall", "f1", "auc", "average_precision", "log_loss", "brier"
"""The metrics whose value depends on which of two classes is the positive one."""


@rs.statistic
def metric(name: str | rs.Metric, observed: Hashable, predicted: Columns) -> rs.Form:
    """A metric of predictions that have been saved, such as a test set's AUC or F1.

    The model is taken as given, so an interval allows for the choice of the test set alone.

    Parameters
    ----------
    name
        One of `rs.metrics()`, or an `rs.Metric`.
    observed
        The column of true values or classes. The second of two classes is the positive one, in
        sorted order or in a Categorical's own.
    predicted
        The column of predictions: numbers, classes, or the positive class's probabilities or
        scores. A list of columns gives a value for each, on the same resamples.

    Examples
    --------
    >>> import pandas as pd
    >>> test = pd.DataFrame({"sick": [0, 0, 1, 1], "risk": [0.1, 0.4, 0.35, 0.8]})
    >>> rs.evaluate(test, metric("auc", "sick", "risk"))
    0.75
    """
    if not isinstance(name, rs.Metric):
        name = rs.metrics()[rs.check_choice("metric", name, rs.metrics())]
    check_column("observed", observed)
    fields = of_columns(predicted)
    if observed is None or not fields or observed in fields["columns"]:
        raise rs.InputError(
            f"observed={observed!r} and predicted={predicted!r} must name different columns."
        )
    columns = fields.pop("columns")
    form, fields_of = _form_for(name)

    def prepare(data: Any) -> dict[str, Any]:
        pairs = [_Pair.of(name, data, observed, column) for column in columns]
        found, classes = fields_of(name, pairs, data), pairs[0].classes
        if classes is not None and len(classes) == 2 and classes[1] != 1 and name.name in _SIDED:
            found["remark"] = lambda data, values: f"The positive class is {classes[1]}."
        return found

    return form(
        **fields,
        name=name.name,
        columns=[observed, *columns],
        prepare=prepare,
        learns=name.takes != "numbers",
        learns_frequencies=False,
        null_value=name.by_chance,
        permute=observed,
        refuses={"signs", "within_pairs"},
        null=f"the predictions are unrelated to {observed}",
        impose_null=lambda *groups: None,
    )


@dataclass(frozen=True)
class _Pair:
    """The columns of observed and of predicted values, and the classes that they have if any."""

    observed: Hashable
    predicted: Hashable
    takes: str
    classes: Any = None

    @classmethod
    def of(cls, metric: rs.Metric, data: Any, observed: Hashable, predicted: Hashable) -> _Pair:
        if not hasattr(data, "columns"):
            raise rs.InputError(f"{metric.name} takes a table with the named columns.")
        if metric.takes == "numbers":
            return cls(observed, predicted, metric.takes)
        both = metric.takes == "classes"
        classes = _classes(metric, data[observed], data[predicted] if both else None)
        if not both and len(classes) != 2:
            raise rs.InputError(
                f"{metric.name} of one column of predictions takes two classes, but {observed} has "
                f"{len(classes):,}: {classes[:5].tolist()}. To score one class against the rest, "
                "make a column that says whether a row is in it."
            )
        return cls(observed, predicted, metric.takes, classes)

    def __call__(self, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        """The two columns as a metric takes them."""
        observed = self._read(rows, self.observed, self.takes != "numbers")
        predicted = self._read(rows, self.predicted, self.takes == "classes")
        if self.takes == "probabilities" and not 0 <= predicted.min() <= predicted.max() <= 1:
            raise rs.InputError(
                f"{self.predicted} must hold probabilities, from 0 to 1, but it runs from "
                f"{predicted.min():g} to {predicted.max():g}."
            )
        return observed, predicted

    def _read(self, rows: Any, column: Hashable, labelled: bool) -> np.ndarray:
        if not labelled:
            return matrix_of(rows, [column])[:, 0]
        codes, labels = _factorized(rows[column])
        places = self.classes.get_indexer(labels)
        if (places < 0).any():
            raise rs.InputError(
                f"{column} has the label {labels[places < 0][0]!r}, which is not one of the "
                "classes."
            )
        return places.astype(float)[codes]


def _factorized(column: Any) -> tuple[np.ndarray, Any]:
    """Each row's place among the labels that occur, and those labels. True is the label 1."""
    import pandas as pd

    codes, labels = pd.factorize(column)
    plain = [int(label) if isinstance(label, bool | np.bool_) else label for label in labels]
    return codes, pd.Index(plain)


def _classes(metric: rs.Metric, observed: Any, predicted: Any) -> Any:
    """The labels of the observed classes and of any predicted ones, in order."""
    import pandas as pd

    found = _factorized(observed)[1]
    others = found[:0] if predicted is None else _factorized(predicted)[1].difference(found, False)
    for column, labels in (observed, found), (predicted, others):
        if labels.dtype.kind == "f" and (labels % 1 != 0).any():
            raise rs.InputError(
                f"{metric.name} takes classes, but {column.name} has numbers such as "
                f"{labels[labels % 1 != 0][0]:g}. Make them classes with a threshold."
            )
    found = found.append(others) if len(others) else found
    if len({isinstance(label, str) for label in found}) > 1:
        raise rs.InputError(
            f"The classes mix text and numbers: {found[:6].tolist()}. Give {observed.name} and its "
            "predictions the same labels."
        )
    if isinstance(observed.dtype, pd.CategoricalDtype):
        declared = _factorized(observed.cat.categories)[1]
        kept = declared if len(declared) == 2 else declared[declared.isin(found)]
        return kept.append(found.difference(declared)) if len(others) else kept
    return pd.Index([0, 1]) if found.isin([0, 1]).all() else found.sort_values()


def _form_for(metric: rs.Metric) -> tuple[Callable[..., rs.Form], Callable[..., dict[str, Any]]]:
    """The fastest form that serves the metric, and the function that gives its other fields."""
    if metric.from_sums:
        return rs.Sums, _of_sums
    if metric.of_sorted is not None and metric.takes in ("probabilities", "scores"):
        return rs.Sorted, _of_sorted_rows
    return rs.Weighted, _of_weights


def _of_sums(metric: rs.Metric, pairs: list[_Pair], data: Any) -> dict[str, Any]:
    """Each column of predictions has sums of its own, and they lie side by side."""
    metrics, widths = [], []
    for pair in pairs:
        # A class that is only predicted counts too, as in scikit-learn.
        seen = np.arange(len(pair.classes), dtype=float) if pair.takes == "classes" else None
        observed, predicted = pair(data if seen is None else data[:1])
        metrics.append(metric.prepared(observed if seen is None else seen))
        widths.append(len(metrics[-1].columns(observed[:1], predicted[:1])))

    def features(rows: Any) -> np.ndarray:
        return np.column_stack([c for m, p in zip(metrics, pairs) for c in m.columns(*p(rows))])

    def of_each(function: Callable[..., Any], sums: np.ndarray, n: np.ndarray) -> np.ndarray:
        found = np.column_stack(
            [function(own, n) for own in np.hsplit(sums, np.cumsum(widths[:-1], dtype=int))]
        )
        return np.where(n[:, None] > 0, found, np.nan)

    binary = all(pair.classes is not None and len(pair.classes) == 2 for pair in pairs)
    counted = metric.counted == "always" or (metric.counted == "binary" and binary)
    return {
        "features": features,
        "finish": partial(of_each, metric.finish),
        "trials": metric.trials and partial(of_each, metric.trials),
        "bounds": metric.bounds,
        "interval": "mid-p" if counted else None,
    }


def _of_sorted_rows(metric: rs.Metric, pairs: list[_Pair], data: Any) -> dict[str, Any]:
    def features(rows: Any) -> np.ndarray:
        each = [pair(rows) for pair in pairs]
        return np.column_stack([*(predicted for _, predicted in each), each[0][0]])

    return {
        "features": features,
        "marked": True,
        "finish": metric.of_sorted,
        "left_out": metric.left_out,
        "trials": metric.trials,
        "bounds": metric.bounds,
    }


def _of_weights(metric: rs.Metric, pairs: list[_Pair], data: Any) -> dict[str, Any]:
    def finish(columns: np.ndarray, weights: np.ndarray) -> list[float]:
        drawn = weights > 0
        each = columns[drawn].T.reshape(len(pairs), 2, -1)
        return [metric(observed, predicted, weights[drawn]) for observed, predicted in each]

    return {
        "features": lambda rows: np.column_stack([c for pair in pairs for c in pair(rows)]),
        "finish": finish,
    }
