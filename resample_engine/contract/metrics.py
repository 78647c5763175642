"""The metrics of predictions. Each is written once, with its direction and what it is made from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self, get_args

import numpy as np

from ..errors import InputError, check_choice
from . import rank_metrics as ranks
from .arguments import Ordered

Takes = Literal["numbers", "classes", "probabilities", "scores", "decisions", "labels", "estimator"]
"""The kinds of prediction. `Metric` explains the first four, and `user_metrics` the rest."""

BLOCK_CELLS = 2**22
"""Features are made for so few rows at a time that they hold at most this many numbers."""


def _mean(sums: np.ndarray, n: np.ndarray) -> np.ndarray:
    return sums[:, 0] / n


@dataclass(frozen=True, kw_only=True, eq=False)
class Metric:
    """A measure of how well `predicted` agrees with `observed`.

    A metric that is a function of column sums gives a `loss`, `features` or both, and a `finish`.
    Any other gives a `function` or an `influence`. Classes are passed as positions 0, 1, ... among
    the sorted labels, or in a Categorical's own order.

    Attributes
    ----------
    takes
        What a prediction is: `"numbers"`, `"classes"`, `"probabilities"`, or `"scores"`, which are
        probabilities or else a decision function. Probabilities and scores are those of the second
        of two classes, or with more classes, a column for each.
    loss
        `loss(observed, predicted)` gives each row's loss, which is the first column that is summed.
        Any further `features` must then depend on `observed` alone.
    features
        `features(observed, predicted)` gives n × m numbers, each row's from that row alone.
    prepare
        `prepare(observed)` gives a dict of further keywords for `features`, from all the data.
    finish
        `finish(sums, n)` gives B values from B × m weighted sums and B total weights, as in `Sums`.
        By default it is the mean of the first column.
    function
        `function(observed, predicted, weights)` gives the value. `weights` may be None.
    influence
        Called like `function`, it gives a value for each row. Their weighted mean is the metric,
        and their spread gives its standard error, which otherwise takes a jackknife.
    pooled
        If false, a `function` or `influence` is computed within each fold and then averaged.
    of_sorted, left_out
        For a metric of two classes' scores, the `finish` and `left_out` of a `Sorted` whose marks
        are the observed classes. With them `rp.metric` takes one pass over sorted rows.
    trials, bounds
        As in `Form`, for the intervals of `rp.metric`. `trials` is called like `finish`, or like
        `of_sorted`.
    counted
        Whether the metric is a proportion of its `trials` `"always"`, or with `"binary"` classes.
    by_chance
        The value of predictions that are unrelated to what is observed, if that is always the same.

    Examples
    --------
    >>> import numpy as np, resample_engine as rs
    >>> mape = rs.Metric(name="mape", loss=lambda y, predicted: np.abs(predicted / y - 1))
    >>> mape(np.array([1.0, 2.0]), np.array([1.5, 2.0]))
    0.25
    """

    name: str
    takes: Takes = "numbers"
    higher_is_better: bool = False
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    features: Callable[..., np.ndarray] | None = None
    prepare: Callable[[np.ndarray], Mapping[str, Any]] | None = None
    finish: Callable[[np.ndarray, np.ndarray], np.ndarray] = _mean
    function: Callable[[np.ndarray, np.ndarray, Any], float] | None = None
    influence: Callable[[np.ndarray, np.ndarray, Any], np.ndarray] | None = None
    pooled: bool = True
    of_sorted: Callable[[Ordered], np.ndarray] | None = None
    left_out: Callable[[Ordered], np.ndarray] | None = None
    trials: Callable[..., np.ndarray] | None = None
    bounds: tuple[float, float] = (0.0, 1.0)
    counted: Literal["always", "binary"] | None = None
    by_chance: float | None = None

    def __post_init__(self) -> None:
        check_choice("takes", self.takes, get_args(Takes))
        if self.from_sums == bool(self.function or self.influence):
            raise InputError(
                f"The metric {self.name} needs either a loss or features, or else a function or "
                "an influence."
            )
        if self.from_sums and not self.pooled:
            raise InputError(f"The metric {self.name} is made of sums, which are always pooled.")

    def __call__(self, observed: np.ndarray, predicted: np.ndarray, weights: Any = None) -> float:
        """Return the metric of these rows, each of which counts as much as its weight."""
        metric = self.prepared(observed)
        return float(metric.score(metric.sums(observed, predicted, weights)))

    @property
    def from_sums(self) -> bool:
        """Whether the metric is a function of column sums."""
        return bool(self.loss or self.features)

    def prepared(self, observed: np.ndarray) -> Self:
        """Return the metric with what `prepare` finds in all the observed values."""
        if self.prepare is None or self.features is None:
            return self
        return replace(
            self, prepare=None, features=partial(self.features, **self.prepare(observed))
        )

    def columns(self, observed: np.ndarray, predicted: np.ndarray) -> list[np.ndarray]:
        """Return the columns that are summed: the loss, and then the features."""
        found = [] if self.loss is None else [np.asarray(self.loss(observed, predicted), float)]
        if self.features is not None:
            features = np.asarray(self.features(observed, predicted), float)
            found += [features] if features.ndim == 1 else list(features.T)
        return found

    def blocks(self, observed: np.ndarray, predicted: np.ndarray) -> Iterator[tuple[slice, Any]]:
        """Yield runs of rows with their `columns`. Only a metric with no loss takes several."""
        size = max(1, len(observed))
        if self.loss is None:
            size = max(1, BLOCK_CELLS // len(self.columns(observed[:1], predicted[:1])))
        for start in range(0, max(1, len(observed)), size):
            rows = slice(start, start + size)
            yield rows, self.columns(observed[rows], predicted[rows])

    def sums(self, observed: np.ndarray, predicted: np.ndarray, weights: Any = None) -> np.ndarray:
        """Return the weighted sums of the columns, followed by the total weight.

        A metric that is not made of sums gives its value and 1, so that adding these averages it.
        """
        if self.function is not None:
            return np.array([self.function(observed, predicted, weights), 1.0])
        if self.influence is not None:
            values = self.influence(observed, predicted, weights)
            return np.array([np.average(values, weights=weights), 1.0])
        each = [
            [column.sum() if weights is None else column @ weights[rows] for column in columns]
            for rows, columns in self.blocks(observed, predicted)
        ]
        return np.append(np.sum(each, axis=0), len(observed) if weights is None else weights.sum())

    def score(self, sums: np.ndarray) -> np.ndarray:
        """Return the metric for each result of `sums` along the last axis, or NaN for no rows."""
        flat = sums.reshape(-1, sums.shape[-1])
        with np.errstate(all="ignore"):
            values = np.where(flat[:, -1] > 0, self.finish(flat[:, :-1], flat[:, -1]), np.nan)
        return values.reshape(sums.shape[:-1])


# Numbers


def squared_error(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    errors = observed - predicted
    return np.multiply(errors, errors, out=errors)


def absolute_error(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    errors = observed - predicted
    return np.abs(errors, out=errors)


def _root_mean(sums: np.ndarray, n: np.ndarray) -> np.ndarray:
    return np.sqrt(sums[:, 0] / n)


def _middle(observed: np.ndarray) -> dict[str, float]:
    """Squares are summed about a value from the middle of the data, so that they do not cancel."""
    return {"origin": float(np.median(observed[:: len(observed) // 256 + 1]))}


def _deviations(observed: np.ndarray, predicted: np.ndarray, origin: float) -> np.ndarray:
    columns = np.empty((2, len(observed)))
    np.square(np.subtract(observed, origin, out=columns[0]), out=columns[1])
    return columns.T


def _explained_share(sums: np.ndarray, n: np.ndarray) -> np.ndarray:
    """R² is undefined where the response's variance is no more than rounding error."""
    residual, deviations, squares = sums.T
    total = squares - deviations * (deviations / n)
    return 1 - residual / np.where(total > 1e-14 * squares, total, np.nan)


# Classes


def _mistakes(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return (observed != predicted).astype(float)


def _share_right(sums: np.ndarray, n: np.ndarray) -> np.ndarray:
    return 1 - sums[:, 0] / n


def _count_classes(observed: np.ndarray) -> dict[str, int]:
    return {"n_classes": max(2, int(observed.max()) + 1)}


def _confusion(observed: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Return, for each class, whether the row is rightly put in it, is in it, and is put in it."""
    classes = np.arange(n_classes)[:, None]
    actual, claimed = observed == classes, predicted == classes
    return np.vstack([actual & claimed, actual, claimed]).T


def _of_confusion(
    name: str, function: Callable[..., np.ndarray], trials: Callable[..., np.ndarray], **more: Any
) -> Metric:
    """Return the metric that is `function(hits, actual, claimed)`, each B × classes."""
    return Metric(
        name=name,
        takes="classes",
        higher_is_better=True,
        features=_confusion,
        prepare=_count_classes,
        finish=partial(_from_counts, function),
        trials=partial(_trials_from_counts, trials),
        **more,
    )


def _from_counts(function: Callable[..., np.ndarray], sums: np.ndarray, n: np.ndarray) -> Any:
    return function(*np.split(sums / n[:, None], 3, axis=1))


def _trials_from_counts(trials: Callable[..., np.ndarray], sums: np.ndarray, n: np.ndarray) -> Any:
    return n * _from_counts(trials, sums, n)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """A ratio with nothing below it is 0, as in scikit-learn."""
    return np.where(below > 0, above / below, 0.0)


def _over_classes(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Return the second of two classes' value, or else the mean over the classes that occur."""
    return values[:, 1] if values.shape[1] == 2 else values.sum(axis=1) / (present > 0).sum(axis=1)


def _precision(hits: np.ndarray, actual: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    return _over_classes(_ratio(hits, claimed), actual + claimed)


def _recall(hits: np.ndarray, actual: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    return _over_classes(_ratio(hits, actual), actual + claimed)


def _f1(hits: np.ndarray, actual: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    return _over_classes(_ratio(2 * hits, actual + claimed), actual + claimed)


def _balanced_accuracy(hits: np.ndarray, actual: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    return _ratio(hits, actual).sum(axis=1) / (actual > 0).sum(axis=1)


def _disagreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the chance that independent draws differ. With a single class it is exactly 0."""
    return (first * (second.sum(axis=1, keepdims=True) - second)).sum(axis=1)


def _matthews(hits: np.ndarray, actual: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    covariance = _disagreement(actual, claimed) - (actual - hits).sum(axis=1)
    variances = _disagreement(actual, actual) * _disagreement(claimed, claimed)
    return _ratio(covariance, np.sqrt(variances))


def _kappa(hits: np.ndarray, actual: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    return 1 - (actual - hits).sum(axis=1) / _disagreement(actual, claimed)


# The trials that a metric of classes rests on, as a share of the rows


def _all_rows(sums: np.ndarray, n: np.ndarray) -> np.ndarray:
    return n


def _as_the_rarest(shares: np.ndarray) -> np.ndarray:
    """A mean over classes is only as steady as the rate of the rarest one."""
    return (shares > 0).sum(axis=1) * np.where(shares > 0, shares, 1).min(axis=1)


def _of_classes(shares: np.ndarray) -> np.ndarray:
    return shares[:, 1] if shares.shape[1] == 2 else _as_the_rarest(shares)


def _precision_trials(hits: np.ndarray, actual: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    return _of_classes(claimed)


def _recall_trials(hits: np.ndarray, actual: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    return _of_classes(actual)


def _f1_trials(hits: np.ndarray, actual: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    """By the delta method, F1 has the variance of a proportion of so many trials."""
    both = actual + claimed
    return _of_classes(both / (2 - _ratio(2 * hits, both)))


def _balanced_trials(hits: np.ndarray, actual: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    return _as_the_rarest(actual)


def _agreement_trials(hits: np.ndarray, actual: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    """Near a perfect score, one mistake moves κ or the MCC across its range as one trial would."""
    return 2 * _disagreement(actual, claimed)


# Probabilities


def _log_loss(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Probabilities are clipped as scikit-learn clips them."""
    if predicted.ndim == 1:
        chance = np.where(observed == 1, predicted, 1 - predicted)
    else:
        chance = predicted[np.arange(len(observed)), observed.astype(int)]
    tiny = np.finfo(float).eps
    return -np.log(np.clip(chance, tiny, 1 - tiny))


def _brier(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    if predicted.ndim == 1:
        return squared_error(observed, predicted)
    return ((predicted - (observed[:, None] == np.arange(predicted.shape[1]))) ** 2).sum(axis=1)


METRICS = {
    metric.name: metric
    for metric in (
        Metric(name="mse", loss=squared_error),
        Metric(name="rmse", loss=squared_error, finish=_root_mean),
        Metric(name="mae", loss=absolute_error),
        Metric(
            name="r2",
            higher_is_better=True,
            loss=squared_error,
            features=_deviations,
            prepare=_middle,
            finish=_explained_share,
        ),
        Metric(
            name="accuracy",
            takes="classes",
            higher_is_better=True,
            loss=_mistakes,
            finish=_share_right,
            trials=_all_rows,
            counted="always",
        ),
        _of_confusion("balanced_accuracy", _balanced_accuracy, _balanced_trials),
        _of_confusion("precision", _precision, _precision_trials, counted="binary"),
        _of_confusion("recall", _recall, _recall_trials, counted="binary"),
        _of_confusion("f1", _f1, _f1_trials, counted="binary"),
        _of_confusion("mcc", _matthews, _agreement_trials, bounds=(-1, 1), by_chance=0),
        _of_confusion("kappa", _kappa, _agreement_trials, bounds=(-1, 1), by_chance=0),
        Metric(name="log_loss", takes="probabilities", loss=_log_loss),
        Metric(name="brier", takes="probabilities", loss=_brier),
        Metric(
            name="auc",
            takes="scores",
            higher_is_better=True,
            influence=partial(ranks.each_against_the_rest, ranks.auc_influence),
            of_sorted=ranks.auc,
            left_out=ranks.auc_left_out,
            trials=ranks.auc_trials,
            by_chance=0.5,
            pooled=False,
        ),
        Metric(
            name="average_precision",
            takes="scores",
            higher_is_better=True,
            influence=partial(ranks.each_against_the_rest, ranks.average_precision_influence),
            of_sorted=ranks.average_precision,
            left_out=ranks.average_precision_left_out,
            trials=ranks.average_precision_trials,
        ),
    )
}
