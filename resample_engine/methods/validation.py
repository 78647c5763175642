"""Cross-validation."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from ..contract.functions import as_form
from ..contract.models import Model, Predictive
from ..data.dataset import Dataset, Request
from ..data.layouts import Frame
from ..data.names import find_column
from ..data.stored import Stored
from ..draws.splits import OutOfBag, Splits
from ..draws.streams import key_of, library_seed
from ..errors import InputError, NoScore, check_count
from ..evaluation.validation.refitting import check_model
from ..evaluation.validation.response import Response, metric_of, shown_to
from ..evaluation.validation.scoring import Held
from ..evaluation.validation.study import Study, bind, rows_at_hand, sums_suffice
from ..inference.metrics import LOSS, ROWS, Custom, no_information_loss, point_632_plus
from ..results.validation import ValidationResult
from ..scheduler import Runner
from .folds import fold_labels, is_dealt, splits_of
from .job import MOST_VALUES, describe, open_data


def cross_validate(
    data: Any,
    model: Any,
    *,
    cv: Any = 10,
    repeats: int = 1,
    metric: str | Callable[[Any, Any], float] = "mse",
    strata: Any = None,
    groups: Any = None,
    seed: int | np.random.Generator | None = None,
    nan_policy: str = "raise",
    workers: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    checkpoint: Any = None,
) -> ValidationResult:
    """Score models by how well they predict rows that they were not fitted to.

    A score is pooled over all held-out predictions of a repeat, and then averaged over repeats.

    Parameters
    ----------
    data
        A table, a Dask DataFrame or a path.
    model
        A model, a list of them, or a dict of them by label. All see the same folds.
    cv
        A number of shuffled folds, `"loo"`, an array or column of fold labels, a scikit-learn
        splitter, or a `Holdout`, `Rolling` or `OutOfBag`.
    repeats
        How many times random splits are drawn.
    metric
        `"mse"`, `"rmse"`, `"mae"`, `"r2"`, `"accuracy"`, `"log_loss"`, `"auc"`, or a function of
        (observed, predicted). A function is a loss, unless its name ends in `_score` or it has a
        true attribute `higher_is_better`.
    strata, groups
        A column or an array of labels. Strata, by default a classifier's classes, are shared out
        evenly. A group is never on both sides of a split.

    The other parameters, and the errors raised, are those of `bootstrap`.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs, resample_plugins as rp
    >>> data = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 7, 6, 11, 12]})
    >>> round(rs.cross_validate(data, rp.ols("y ~ x"), cv="loo", metric="r2").score, 4)
    0.8642
    """
    labels, models = _models(model)
    repeats, scorer = check_count("repeats", repeats, 1, 100_000), metric_of(metric)
    if isinstance(cv, OutOfBag):
        if repeats != 1 or not scorer.additive:
            raise InputError(
                "OutOfBag takes no repeats=, and a metric that is a mean loss, so not 'auc' or a function."
            )
        repeats = cv.n_resamples
    every = any(each.columns is None for each in models)
    columns = None if every else [column for each in models for column in each.columns or ()]
    request = Request(
        columns=columns, strata=fold_labels(cv, strata), groups=groups, nan_policy=nan_policy
    )
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        opened = open_data(data, request, runner)
        models = _on_table(models, rows_at_hand(opened))
        if isinstance(opened, Stored) and (reason := _needs_rows(models, opened, cv, scorer)):
            opened = opened.load(f"{reason} needs all rows at once")
        options = {
            "cv": cv,
            "repeats": repeats,
            "metric": metric,
            "strata": strata,
            "groups": groups,
        }
        seed = runner.begin(
            seed, lambda: {"data": opened.identity(), "plugin": models, "options": options}
        )
        response = Response.of(models, scorer, rows_at_hand(opened).table)
        splitting = partial(splits_of, cv, key_of(seed, "folds"), response, repeats)
        splits, notes = splitting(opened)
        if splits.folds * repeats * len(models) * 8 > MOST_VALUES:
            raise InputError(
                f"{splits.folds * repeats:,} splits of {len(models)} models are too many. Use fewer."
            )
        in_memory = cache(
            lambda: (
                splits
                if isinstance(opened, Dataset)
                else splitting(opened.load("a split's rows need all rows at once"))[0]
            )
        )
        study = Study(
            models,
            opened,
            splits,
            response,
            key_of(seed, "plugin"),
            lambda r, f: in_memory().split(r, f)[0],
        )
        fields = {
            "title": "Cross-validation" + f" of {labels[0]}" * (len(models) == 1),
            "details": ", ".join(
                [
                    *describe(opened)[: 1 if fold_labels(cv, None) is not None else None],
                    splits.words,
                ]
            ),
            "names": labels,
            "scalar": not isinstance(model, list | tuple | Mapping),
            "seed": seed,
            "remarks": (*opened.notes, *notes, *_metric_notes(response)),
        }
        fits = study.fit(runner, 0, splits.repeats or repeats)
        return _Validation(
            study, in_memory, runner, fields, fits, isinstance(cv, OutOfBag)
        ).result()


def _models(given: Any) -> tuple[tuple[str, ...], list[Predictive]]:
    listed = (
        list(given.values())
        if isinstance(given, Mapping)
        else given
        if isinstance(given, list | tuple)
        else [given]
    )
    if not listed:
        raise InputError("The list of models is empty.")
    models = [check_model(as_form(each) if isinstance(each, str) else each) for each in listed]
    responses = list(dict.fromkeys(str(each.response_name or each.target) for each in models))
    if len(responses) > 1:
        raise InputError(
            f"The models predict different responses ({', '.join(responses)}), so their scores "
            "cannot be compared. Give them one response, or cross-validate them separately."
        )
    names = (
        [str(label) for label in given]
        if isinstance(given, Mapping)
        else [each.name for each in models]
    )
    return tuple(
        name + f" #{m + 1}" * (names.count(name) > 1) for m, name in enumerate(names)
    ), models


def _on_table(models: list[Predictive], dataset: Dataset) -> list[Predictive]:
    """The models, with their columns spelt as the table has them."""
    table = dataset.table
    if not isinstance(table.layout, Frame):
        raise InputError("Cross-validation needs a table, such as a DataFrame, not bare samples.")
    for model in models:
        if missing := [c for c in (*(model.columns or ()), model.target) if c not in table.columns]:
            near = find_column(missing[0], table.columns)
            raise InputError(
                f"{model.name} uses the column {missing[0]!r}, which here is spelt {near!r}."
            )
    return models


def _needs_rows(models: list[Predictive], data: Stored, cv: Any, metric: Any) -> str | None:
    """What keeps data on disk from being streamed, if anything does."""
    if not is_dealt(cv):
        return f"cv={cv!r}"
    if metric.takes != "numbers" or not metric.additive:
        return f"the metric {metric.name}"
    for model in models:
        if (model.prepare and model.learns) or (isinstance(model, Model) and model.classifier):
            return model.name
        ready = model.prepared(shown_to(model, data.sample.table).view())
        if not sums_suffice(ready) or not bind(ready, data).evaluator.streams:
            return model.name
    return None


def _metric_notes(response: Response) -> list[str]:
    metric = response.metric
    if isinstance(metric, Custom):
        return [
            f"A {'higher' if metric.higher_is_better else 'lower'} {metric.name} is taken to be better."
        ]
    if response.classes is not None and metric.takes == "numbers":
        return [f"The {metric.name} is that of the predicted probability of {response.classes[1]}."]
    return []


@dataclass(frozen=True, eq=False)
class _Validation:
    """The origin of a result, which can list a split's rows or add repeats."""

    study: Study
    in_memory: Callable[[], Splits]
    runner: Runner
    fields: dict[str, Any]
    fits: list[list[Held]]
    bagged: bool

    def result(self) -> ValidationResult:
        study, metric = self.study, self.study.response.metric
        ledger, losses, covariance = study.score(self.fits)
        pooled = ledger.cells[:, :, -1]
        if not pooled[..., ROWS].any():
            raise NoScore(
                "No held-out row could be scored: the fits failed, had more terms than training "
                "rows, or (for AUC) the folds have one class each. Use simpler models or fewer folds."
            )
        training = np.array(
            [
                [t if held.training is None else held.training for held, t in zip(*pair)]
                for pair in zip(self.fits, ledger.training)
            ]
        )
        each, train_scores = metric.score(pooled), _mean(metric.score(training), (0, 2))
        scores, slopes = _mean(each, 0), metric.slope(pooled.sum(axis=0))
        if self.bagged:
            scores, train_scores, slopes = np.transpose(
                [self._corrected(m, loss) for m, loss in enumerate(losses)]
            )
        if np.isnan(scores).all():
            raise NoScore(f"{metric.name} is undefined on these data. Is the response constant?")
        present = study.splits.present(len(self.fits))
        return ValidationResult(
            **self.fields,
            origin=self,
            metric=metric.name,
            higher_is_better=metric.higher_is_better,
            scores=scores,
            train_scores=train_scores,
            covariance=covariance * np.outer(slopes, slopes),
            complexities=np.array([held.complexity for held in self.fits[0]], float),
            split_scores=metric.score(ledger.cells[:, :, :-1]).swapaxes(1, 2)[present],
            repeat_scores=each,
            random=study.splits.repeats is None,
            failed=ledger.failed,
            held_out=None if isinstance(study.data, Stored) else self._predictions,
        )

    def resample(self, i: int, name: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        repeat, fold = np.argwhere(self.study.splits.present(len(self.fits)))[i].tolist()
        train, test = self.in_memory().split(repeat, fold)
        return self._positions[train], self._positions[test]

    def extend(self, result: Any, n: int) -> ValidationResult:
        with self.runner.again() as runner:
            more = self.study.fit(runner, len(self.fits), len(self.fits) + n)
            return replace(self, fits=self.fits + more).result()

    @cached_property
    def _positions(self) -> np.ndarray:
        """Where the rows that were used are in the data as passed."""
        data = self.study.data
        layout: Any = (data.load("") if isinstance(data, Stored) else data).table.layout
        return np.arange(data.n) if layout.kept is None else layout.kept

    def _predictions(self) -> np.ndarray:
        study, cache = self.study, {}  # type: ignore[var-annotated]
        table = rows_at_hand(study.data).table
        found = np.array(
            [
                [held.predictions(table, study.splits.labels(r), cache) for held in fits]
                for r, fits in enumerate(self.fits)
            ]
        )
        source = getattr(table.layout, "source", None)
        if source is not None and len(source) > len(table):
            found, used = np.full((*found.shape[:2], len(source), *found.shape[3:]), np.nan), found
            found[:, :, self._positions] = used
        return study.response.decoded(found)

    def _corrected(self, m: int, out_of_bag: float) -> tuple[float, float, float]:
        """The .632+ score, the score on the training rows, and the slope in the out-of-bag loss."""
        study, metric = self.study, self.study.response.metric
        rows, observed = (
            np.arange(study.data.n),
            study.response.observed(rows_at_hand(study.data).table),
        )
        predict = study.learner(m).fit(rows, library_seed(study.key, -1))[0]
        if predict is None:
            raise InputError(f"{study.models[m].name} cannot be fitted to all rows.")
        predicted = predict(rows)
        cell = metric.cell(observed, predicted)
        loss, weight = point_632_plus(
            cell[LOSS] / len(rows), out_of_bag, no_information_loss(metric, observed, predicted)
        )
        corrected = np.array([loss * len(rows), *cell[1:]])
        return (
            float(metric.score(corrected)),
            float(metric.score(cell)),
            weight * float(metric.slope(corrected)),
        )


def _mean(values: np.ndarray, axis: Any) -> np.ndarray:
    """Without the NaNs."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / (~np.isnan(values)).sum(axis)
