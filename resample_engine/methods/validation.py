"""Cross-validation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..results.validation import ValidationResult
from ..scheduler import Runner, check_unchanged
from ..validation.fits import predictions_by_model
from ..validation.fitting import Fitting
from ..validation.splitters import OutOfBag
from ..validation.summary import mean_of_known, summarise
from .call import MOST_VALUES
from .validation_call import ValidationCall, distinct

_LISTING = "listing rows or their predictions needs them all"


def cross_validate(
    data: Any,
    model: Any,
    *,
    cv: Any = 10,
    repeats: int = 1,
    metric: Any = "mse",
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
) -> ValidationResult:
    """Score models by how well they predict rows that they were not fitted to.

    A score is pooled over all held-out predictions of a repeat, and then averaged over repeats.
    AUC and scikit-learn's scorers are averaged over the folds instead.

    Parameters
    ----------
    data
        A table, a Dask DataFrame or a path. For scikit-learn estimators it may be `(X, y)`, and X
        then reaches them as it is: a DataFrame, an array, a sparse matrix or texts, gaps included.
    model
        A model or, with `(X, y)`, an estimator; a list of them; or a dict of them by label. All
        see the same folds.
    cv
        A number of shuffled folds, `"loo"`, an array or column of fold labels, a scikit-learn
        splitter, a list of (train, test) positions, or a `Holdout`, `Rolling` or `OutOfBag`.
    repeats
        How many times random splits are drawn.
    metric
        A name such as `"mse"`, `"r2"`, `"accuracy"`, `"f1"`, `"log_loss"` or `"auc"`, a `Metric`, a
        scikit-learn scorer or its name, or a function of (observed, predicted), whose direction is
        found by trying it on perfect predictions. A list or dict of them is scored from one set of
        fits: the result's `metrics` has them all, and its other attributes go by the first.
    strata, groups
        A column or an array of labels. Strata, by default a classifier's classes, are shared out
        evenly. A group is never on both sides of a split.
    weights
        Sampling weights, which weight both the fits and the scores.

    Notes
    -----
    The other parameters, and the errors raised, are those of `bootstrap`.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs, resample_plugins as rp
    >>> data = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 7, 6, 11, 12]})
    >>> round(rs.cross_validate(data, rp.ols("y ~ x"), cv="loo", metric="r2").score, 4)
    0.8642
    """
    design = {"strata": strata, "groups": groups, "weights": weights, "counts": counts}
    call = ValidationCall.of(data, model, cv, repeats, metric, nan_policy, design)
    for each in call.metrics if isinstance(cv, OutOfBag) else ():
        if each.loss is None:
            raise InputError(
                f"The .632+ estimate needs a metric that is a mean loss, which {each.name} is "
                "not. Use another, such as 'mse' or 'accuracy', or a number of folds."
            )
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        study, fields, notes = call.open(runner, seed)
        fields |= {
            "title": "Cross-validation" + f" of {call.names[0]}" * (len(call.models) == 1),
            "names": call.names,
            "scalar": not isinstance(model, list | tuple | Mapping),
        }
        validation = _Validation(Fitting.of(study), runner, fields, notes)
        return validation.adding(runner, study.splits.repeats or call.repeats)


@dataclass(frozen=True, eq=False)
class _Validation:
    """The origin of a result, which can list a split's rows or add repeats."""

    fitting: Fitting
    runner: Runner
    fields: dict[str, Any]
    notes: list[str]

    def adding(self, runner: Runner, count: int) -> ValidationResult:
        """Return the result with `count` more repeats."""
        study, models = self.fitting.study, len(self.fitting.study.models)
        splits = study.splits.folds * (len(self.fitting.fits) + count)
        if splits * models * 8 > MOST_VALUES:
            raise InputError(
                f"{splits:,} splits of {models} models are too many scores to hold. Use fewer "
                "splits, repeats or models."
            )
        fitting = self.fitting.adding(runner, count)
        grown, names = replace(self, fitting=fitting), [r.metric.name for r in study.responses]
        first, *further = (summarise(study, each, fitting.fits) for each in study.responses)
        training: Any = first.apparent
        if training is None:
            is_free = all(each.training is not None for repeat in fitting.fits for each in repeat)
            training = grown._training_scores() if is_free else grown._training_scores
        return ValidationResult(
            **self.fields,
            remarks=(*self.notes, *runner.notes),
            origin=grown,
            route=fitting.route,
            metric=names[0],
            higher_is_better=study.responses[0].metric.higher_is_better,
            scores=first.scores,
            train_scores=training,
            errors=first.errors,
            complexities=fitting.complexities,
            split_scores=first.split_scores,
            repeat_scores=first.repeat_scores,
            random=study.splits.repeats is None,
            failed=first.failed,
            held_out=grown._predictions,
            further_scores={name: each.scores for name, each in zip(distinct(names)[1:], further)},
        )

    def extend(self, result: Any, n: int) -> ValidationResult:
        study = self.fitting.study
        with self.runner.again() as runner:

            def first_repeat() -> np.ndarray:
                fits = replace(self.fitting, fits=[]).adding(runner, 1).fits
                return summarise(study, study.responses[0], fits).split_scores

            check_unchanged(result.split_scores[: study.splits.folds], first_repeat, "be extended")
            return self.adding(runner, n)

    def resample(self, i: int, name: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        study = self.fitting.study.loaded(_LISTING)
        split, positions = divmod(i, study.splits.folds), study.passed.positions
        return positions[study.splits.train(*split)], positions[study.splits.test(*split)]

    def _training_scores(self) -> np.ndarray:
        return mean_of_known(self.fitting.training_scores(self.runner), (0, 2))

    def _predictions(self) -> np.ndarray:
        """Return repeats × models × the rows that were passed, with NaN for dropped rows."""
        study, fits = self.fitting.study.loaded(_LISTING), self.fitting.fits
        response, splits = study.responses[0].reported(), study.splits
        shape = len(fits), len(study.models), study.passed.n, *response.shape
        if np.prod(shape) > MOST_VALUES:
            raise InputError(f"{np.prod(shape):,} predictions are too many to hold.")
        if response is not study.responses[0]:
            # Predictions of that kind were not needed for the score, so the models are refitted.
            fitting = Fitting.of(replace(study, responses=(response,), split=lambda _: splits))
            with self.runner.again() as runner:
                fits = fitting.adding(runner, len(fits)).fits
        found = np.full(shape, np.nan)
        for repeat, each in enumerate(fits):
            predictions = predictions_by_model(each, study.table, splits.labels(repeat), response)
            found[repeat][:, study.passed.positions] = predictions
        return response.decoded(found)
