"""Permutation importance."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.matrices import column_labels, with_columns
from ..errors import InputError, check_count, unknown
from ..results.importance import ImportanceResult
from ..scheduler import Runner
from ..validation.importance import donors, shuffled_scores
from ..validation.study import Study
from ..validation.summary import mean_of_known
from .validation_call import ValidationCall, distinct

MOST_SHUFFLES = 10_000


def permutation_importance(
    data: Any,
    model: Any,
    *,
    cv: Any = 5,
    repeats: int = 5,
    metric: Any = "mse",
    columns: Any = None,
    strata: Any = None,
    groups: Any = None,
    weights: Any = None,
    counts: Any = None,
    seed: int | np.random.Generator | None = None,
    nan_policy: str = "raise",
    workers: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    checkpoint: Any = None,
) -> ImportanceResult:
    """Measure how much worse a model's held-out score is when each predictor is shuffled.

    The model is fitted once to each training set. It then predicts the held-out rows as they are,
    and with one predictor's values taken from other rows (Breiman, 2001). Predictors that stand in
    for each other can each seem unimportant, so shuffle those together.

    Parameters
    ----------
    data, model
        A table and one model, or `(X, y)` and one scikit-learn estimator.
    repeats
        How many times each predictor is shuffled.
    metric
        One metric of those that `cross_validate` takes.
    columns
        What to shuffle: a list of columns, or a dict from a name to the columns that are shuffled
        together. By default it is each predictor in turn. An array's columns go by position.

    Notes
    -----
    The other parameters, and the errors raised, are those of `cross_validate`.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs, resample_plugins as rp
    >>> data = pd.DataFrame({"x": range(20), "z": [0, 1] * 10}).eval("y = 2 * x")
    >>> result = rs.permutation_importance(data, rp.ols("y ~ x + z"), seed=1)
    >>> (result.importance > 1e-9).to_dict()
    {'x': True, 'z': False}
    """
    shuffles = check_count("repeats", repeats, 1, MOST_SHUFFLES)
    if isinstance(data, tuple) and len(data) == 2:
        data = with_columns(data[0]), data[1]
    design = {"strata": strata, "groups": groups, "weights": weights, "counts": counts}
    call = ValidationCall.of(data, model, cv, 1, metric, nan_policy, design)
    if len(call.models) > 1 or len(call.metrics) > 1:
        raise InputError("permutation_importance takes one model and one metric.")
    named = _named_sets(columns)
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        study, fields, notes = call.open(runner, seed, shuffles=shuffles, columns=named)
        study = study.loaded("shuffling a column needs all rows at once")
        labels, sets = _chosen(named, call, study)
        fields |= {
            "title": f"Permutation importance in {call.names[0]}",
            "names": distinct(list(map(str, labels))),
            "scalar": False,
            "positional": all(type(label) is int for label in labels),
        }
        splits = range(study.splits.repeats or call.repeats)
        return _Importance(study, splits, shuffles, sets, runner, fields, notes).result(runner)


def _named_sets(columns: Any) -> dict[Hashable, list[Hashable]] | None:
    """Return the `columns` option as a list of columns for each name."""
    if columns is None:
        return None

    def listed(given: Any) -> list[Any]:
        return list(given) if np.iterable(given) and not isinstance(given, str) else [given]

    pairs = columns.items() if isinstance(columns, Mapping) else [(c, c) for c in listed(columns)]
    sets = [(name, listed(each)) for name, each in pairs]
    if not sets or not all(
        each and all(isinstance(c, Hashable) for c in (name, *each)) for name, each in sets
    ):
        raise InputError(
            f"columns={columns!r:.60} must be a list of columns, or a dict such as "
            "{'size': ['width', 'height']}."
        )
    return dict(sets)


def _chosen(
    named: dict[Hashable, list[Hashable]] | None, call: ValidationCall, study: Study
) -> tuple[list[Hashable], list[list[Any]]]:
    """Return each set's name and its columns: labels in a table, and positions in an X."""
    labels = study.predictors if study.x is None else column_labels(study.x)
    columns = labels if study.x is None else range(len(labels))
    if not labels:
        raise InputError(f"{call.names[0]} has no predictors to shuffle.")
    if named is None:
        return labels, [[column] for column in columns]
    known = dict(zip(labels, columns))
    if absent := [label for each in named.values() for label in each if label not in known]:
        raise unknown("predictor", absent[0], labels)
    return list(named), [[known[label] for label in each] for each in named.values()]


@dataclass(frozen=True, eq=False)
class _Importance:
    """The origin of a result, which can give a shuffle's order or add shuffles."""

    study: Study
    repeats: range
    shuffles: int
    sets: list[list[Any]]
    runner: Runner
    fields: dict[str, Any]
    notes: list[str]

    def result(self, runner: Runner) -> ImportanceResult:
        passes = shuffled_scores(self.study, runner, self.repeats, self.shuffles, self.sets)
        metric = self.study.responses[0].metric
        scores = [each.repeat_scores for each in passes]
        worsening = np.hstack([each[:, 1:] - each[:, :1] for each in scores])
        worsening = 0 - worsening if metric.higher_is_better else worsening
        by_shuffle = worsening.reshape(len(self.repeats), self.shuffles, -1)
        return ImportanceResult(
            **self.fields,
            remarks=(*self.notes, *runner.notes),
            origin=self,
            metric=metric.name,
            score=float(passes[0].scores[0]),
            replicates=mean_of_known(by_shuffle, 0),
            errors=lambda: np.concatenate([each.errors()[0, 1:] for each in passes]),
            failed=max(each.failed for each in passes),
        )

    def extend(self, result: Any, n: int) -> ImportanceResult:
        """The fits were not kept, so all the shuffles are predicted again."""
        count = check_count("repeats", self.shuffles + n, 1, MOST_SHUFFLES)
        with self.runner.again() as runner:
            return replace(self, shuffles=count).result(runner)

    def resample(self, i: int, name: str | None = None) -> np.ndarray:
        return donors(self.study, i)
