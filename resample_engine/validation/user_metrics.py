"""From whatever is passed as `metric` to a `Metric`: a name, a function or a scikit-learn scorer.

A user's function or scorer works with the response's own labels. It can take three kinds of
prediction beyond those of `Metric`:

- `"labels"`: whatever the model's `predict` gives, be that a class or a number;
- `"decisions"`: a decision function, or else probabilities;
- `"estimator"`: the fitted estimator itself. The function is then called with each fit, and its
  value stands as the prediction of every row that it was given.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..compat import scorer_parts
from ..contract.functions import name_of
from ..contract.metrics import METRICS, Metric, Takes
from ..contract.registry import REGISTRY
from ..errors import InputError, unknown

_BY_PARAMETER: dict[str, Takes] = {
    "y_proba": "probabilities",
    "y_prob": "probabilities",
    "y_score": "scores",
    "pred_decision": "decisions",
}
_BY_METHOD: dict[str, Takes] = {
    "predict": "labels",
    "predict_proba": "probabilities",
    "decision_function": "decisions",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class UsersMetric(Metric):
    """A function or scorer, `given` by the user.

    Attributes
    ----------
    replays
        Whether it is a scorer, which is shown the predictions through a stand-in for the estimator.
    direction_known
        Whether `higher_is_better` was stated or has been found.
    """

    given: Callable[..., Any]
    replays: bool = False
    direction_known: bool = True

    def for_labels(self, labels: np.ndarray | None, observed: np.ndarray) -> UsersMetric:
        """Return the metric for a response with those classes, with its direction found."""
        if self.takes == "estimator":
            return self
        metric = replace(self, function=partial(_call, self, labels))
        higher = None if self.direction_known else _is_higher_better(metric, labels, observed)
        if higher is None:
            return metric
        return replace(metric, higher_is_better=higher, direction_known=True)

    def called(self, *arguments: Any, weights: np.ndarray | None) -> float:
        """Return the one number that the user's function makes of `arguments`."""
        options = {} if weights is None else {"sample_weight": weights.copy()}
        if options and not _takes_weights(self.given):
            raise InputError(
                "With weights=, a metric of your own needs a parameter sample_weight, as those of "
                "scikit-learn have."
            )
        value = self.given(*arguments, **options)
        if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
            raise InputError(f"The metric {self.name} must return one number, not {value!r:.60}.")
        return float(np.ravel(value)[0])

    @property
    def notes(self) -> list[str]:
        """Sentences on the metric's direction."""
        if self.direction_known:
            better = "higher" if self.higher_is_better else "lower"
            return [f"A {better} {self.name} is better."] * self.pooled
        return [
            f"A lower {self.name} is taken to be better. This is a guess, because perfect "
            "predictions give neither its highest value nor its lowest. Set the function's "
            "attribute higher_is_better to say which."
        ]


def metrics_of(given: Any) -> list[Metric]:
    """Return the metrics of one name, function or scorer, or of a list or dict of them."""
    if isinstance(given, Mapping):
        metrics = [replace(_metric_of(each), name=str(name)) for name, each in given.items()]
    else:
        metrics = list(map(_metric_of, given if isinstance(given, list | tuple) else [given]))
    if not metrics:
        raise InputError("The list of metrics is empty.")
    return metrics


def _metric_of(given: Any) -> Metric:
    if isinstance(given, Metric):
        return given
    if isinstance(given, str):
        return METRICS.get(given) or _by_name(given)
    if not callable(given):
        raise InputError(f"metric={given!r:.60} must be a name such as 'mse', or a function.")
    parameters = _positional_parameters(given)
    required = [p for p in parameters if p.default is p.empty]
    if scorer_parts(given)[0] is not None or len(required) == 3:
        return _of_scorer(given)
    name, higher = name_of(given), getattr(given, "higher_is_better", None)
    takes = _BY_PARAMETER.get(parameters[1].name if len(parameters) > 1 else "", "labels")
    return UsersMetric(
        name=name,
        # Older releases of scikit-learn, such as 1.6, call the probabilities of a log loss y_pred.
        takes="probabilities" if "log_loss" in name and len(parameters) > 1 else takes,
        higher_is_better=bool(higher),
        function=given,
        given=given,
        direction_known=higher is not None,
    )


def _positional_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _by_name(name: str) -> Metric:
    """Return a plugin's metric, or else scikit-learn's scorer."""
    offered = REGISTRY.metrics()
    if name in offered:
        return offered[name]
    if find_spec("sklearn") is not None:
        from sklearn.metrics import get_scorer

        with suppress(ValueError):
            return replace(_of_scorer(get_scorer(name)), name=name)
    error = unknown("metric", name, offered)
    raise InputError(f"{error} The name of any scikit-learn scorer will do too.")


def _of_scorer(scorer: Any) -> UsersMetric:
    """A scorer that does not say which predictions it takes is given the estimator."""
    function, methods, negated = scorer_parts(scorer)
    takes = _BY_METHOD.get(methods[0] if methods else "", "estimator")
    if takes == "probabilities" and "decision_function" in methods:
        takes = "scores"
    return UsersMetric(
        name="neg_" * negated + name_of(function or scorer),
        takes=takes,
        higher_is_better=True,
        function=_shared_value,
        pooled=False,
        given=scorer,
        replays=takes != "estimator",
    )


def _shared_value(observed: np.ndarray, predicted: np.ndarray, weights: Any) -> float:
    return predicted[0]


def as_labels(labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return predictions of the kind "labels" in the classes' own type, if they are all classes."""
    if labels.dtype.kind not in "biuf":
        return labels[predicted.astype(int)]
    return predicted.astype(labels.dtype if np.isin(predicted, labels).all() else float)


def _call(
    metric: UsersMetric,
    labels: np.ndarray | None,
    observed: np.ndarray,
    predicted: np.ndarray,
    weights: Any,
) -> float:
    """Call the user's function or scorer with copies, in the form that scikit-learn uses."""
    if labels is None:
        observed, predicted = observed.copy(), predicted.copy()
    else:
        observed = labels[observed.astype(int)]
        predicted = _in_sorted_order(metric.takes, labels, predicted)
    if not metric.replays:
        return metric.called(observed, predicted, weights=weights)
    try:
        return metric.called(_StandIn(labels, predicted), predicted, observed, weights=weights)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"The scorer {metric.name} cannot score these models: {error}") from error


def _takes_weights(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(p.kind is p.VAR_KEYWORD or p.name == "sample_weight" for p in parameters)


def _in_sorted_order(takes: Takes, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """scikit-learn looks for probabilities and scores in the order of the sorted labels."""
    if takes == "labels":
        return as_labels(labels, predicted)
    if predicted.ndim > 1:
        return predicted[:, labels.argsort()]
    if labels[0] < labels[1]:
        return predicted.copy()
    return -predicted if takes == "decisions" else 1 - predicted


class _StandIn:
    """An estimator that gives a scorer predictions which have already been made."""

    def __init__(self, labels: np.ndarray | None, predicted: np.ndarray) -> None:
        self._predicted = predicted
        if labels is not None:
            self.classes_ = np.sort(labels)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        kind = "classifier" if hasattr(self, "classes_") else "regressor"
        return Tags(estimator_type=kind, target_tags=TargetTags(required=True))

    def predict(self, x: Any) -> np.ndarray:
        return self._predicted

    decision_function = predict

    def predict_proba(self, x: Any) -> np.ndarray:
        values = self._predicted
        return np.column_stack([1 - values, values]) if values.ndim == 1 else values


def _is_higher_better(metric: Metric, labels: Any, observed: np.ndarray) -> bool | None:
    """Try the metric on perfect predictions and on poor ones. Return None if they do not decide.

    A signed error, for instance, is higher for some poor predictions and lower for others.
    """

    def value(predicted: np.ndarray) -> float:
        try:
            with np.errstate(all="ignore"):
                return metric.sums(observed, predicted)[0]
        except Exception:  # These predictions are made up, and the function need not accept them.
            return np.nan

    perfect, poor = _trial_predictions(metric.takes, labels, observed)
    best = next((v for v in map(value, perfect) if not np.isnan(v)), np.nan)
    others = np.array([value(predicted) for predicted in poor])
    others = others[~np.isnan(others) & ~np.isclose(others, best, rtol=1e-9, atol=0)]
    if (best > others).any() == (best < others).any():
        return None
    return bool((best > others).any())


def _trial_predictions(takes: Takes, labels: Any, observed: np.ndarray) -> tuple[Any, Any]:
    """Return perfect predictions, nearly perfect ones in case those fail, and some poor ones."""
    order = np.argsort(observed, kind="stable")
    alternate = np.empty(len(observed), bool)
    alternate[order] = np.arange(len(observed)) % 2 == 1
    if labels is None:
        opposite = np.empty(len(observed))
        opposite[order] = observed[order[::-1]]
        biased = [(observed + end) / 2 for end in (observed.min(), observed.max())]
        near = observed + 1e-6 * (observed.mean() - observed)
        return [observed, near], [opposite, np.where(alternate, opposite, observed), *biased]
    right = observed.astype(int)
    wrong = (right + 1) % len(labels)
    if takes == "labels":
        numeric = labels.dtype.kind in "biuf"
        values = labels.astype(float) if numeric else np.arange(len(labels), dtype=float)
    else:
        values = 0.98 * np.eye(len(labels)) + 0.02 / len(labels)
        values = values[:, 1] if len(labels) == 2 else values
    return [values[right]], [values[wrong], values[np.where(alternate, wrong, right)]]
