"""Cross-validation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..caching import cached_property
from ..draws.splits import Bagged, OutOfBag
from ..errors import InputError
from ..results.validation import ValidationResult
from ..scheduler import Runner, check_unchanged
from ..validation.fits import Fits
from ..validation.fitting import Fitting
from ..validation.response import Response
from ..validation.study import Study
from ..validation.summary import Scores, mean_of_known, summarise
from .call import MOST_VALUES
from .study import StudyCall, distinct, layout_of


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
    call = StudyCall.of(
        data,
        model,
        cv=cv,
        repeats=repeats,
        metric=metric,
        strata=strata,
        groups=groups,
        weights=weights,
        counts=counts,
        nan_policy=nan_policy,
    )
    for each in call.metrics if isinstance(cv, OutOfBag) else ():
        if each.loss is None:
            raise InputError(
                f"The .632+ estimate needs a metric that is a mean loss, which {each.name} is "
                "not. Use another, such as 'mse' or 'accuracy', or a number of folds."
            )
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        study, fields = call.open(runner, seed)
        fields |= {
            "title": "Cross-validation" + f" of {call.names[0]}" * (len(call.models) == 1),
            "names": call.names,
            "scalar": not isinstance(model, list | tuple | Mapping),
        }
        validation = _Validation(Fitting.of(call.models, study), runner, fields, [])
        return validation.adding(runner, study.splits.repeats or call.rule.repeats)


@dataclass(frozen=True, eq=False)
class _Validation:
    """The origin of a result, which can list a split's rows or add repeats.

    `fits` holds each repeat's fits, by model.
    """

    fitting: Fitting
    runner: Runner
    fields: dict[str, Any]
    fits: list[list[Fits]]

    def adding(self, runner: Runner, count: int) -> ValidationResult:
        """Return the result with `count` more repeats."""
        study, models = self.fitting.study, len(self.fitting.models)
        repeats = range(len(self.fits), len(self.fits) + count)
        if (splits := study.splits.folds * repeats.stop) * models * 8 > MOST_VALUES:
            raise InputError(
                f"{splits:,} splits of {models} models are too many scores to hold. Use fewer "
                "splits, repeats or models."
            )
        fits, route = self.fitting.fit(runner, repeats)
        grown = replace(self, fits=self.fits + fits)
        by_metric = [self._scores(response, grown.fits) for response in study.responses]
        first, metrics = by_metric[0], [response.metric for response in study.responses]
        training: Any = first.apparent
        if training is None:
            is_free = all(each.training is not None for repeat in grown.fits for each in repeat)
            training = grown._training_scores() if is_free else grown._training_scores
        fields = dict(self.fields)
        fields["remarks"] += tuple(runner.notes)
        return ValidationResult(
            **fields,
            origin=grown,
            route=route,
            metric=metrics[0].name,
            higher_is_better=metrics[0].higher_is_better,
            scores=first.scores,
            train_scores=training,
            errors=first.errors,
            complexities=np.array([each.complexity for each in grown.fits[0]], float),
            split_scores=first.split_scores,
            repeat_scores=first.repeat_scores,
            random=study.splits.repeats is None,
            failed=first.failed,
            held_out=grown._predictions,
            further_scores={
                name: each.scores
                for name, each in zip(distinct([m.name for m in metrics])[1:], by_metric[1:])
            },
        )

    def extend(self, result: Any, n: int) -> ValidationResult:
        study = self.fitting.study
        with self.runner.again() as runner:

            def first_repeat() -> np.ndarray:
                fits, _ = self.fitting.fit(runner, range(1))
                return self._scores(study.responses[0], fits).split_scores

            check_unchanged(result.split_scores[: study.splits.folds], first_repeat, "be extended")
            return self.adding(runner, n)

    def resample(self, i: int, name: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        splits = self._loaded.splits
        split = divmod(i, splits.folds)
        return self._positions[splits.train(*split)], self._positions[splits.test(*split)]

    def _scores(self, response: Response, fits: list[list[Fits]]) -> Scores:
        study = self.fitting.study
        bagged = self.fitting.models if isinstance(study.splits, Bagged) else None
        return summarise(study, response, fits, bagged)

    def _training_scores(self) -> np.ndarray:
        return mean_of_known(self.fitting.training_scores(self.runner, self.fits), (0, 2))

    def _predictions(self) -> np.ndarray:
        """Return repeats × models × the rows that were passed, with NaN for dropped rows."""
        study = self._loaded
        response, all_fits = study.responses[0].reported(), self.fits
        shape = len(self.fits), len(self.fitting.models), self._passed, *response.shape
        if np.prod(shape) > MOST_VALUES:
            raise InputError(f"{np.prod(shape):,} predictions are too many to hold.")
        if response is not study.responses[0]:
            # Predictions of that kind were not needed for the score, so the models are refitted.
            fitting = Fitting.of(self.fitting.models, replace(study, responses=(response,)))
            with self.runner.again() as runner:
                all_fits, _ = fitting.fit(runner, range(len(self.fits)))
        found = np.full(shape, np.nan)
        for repeat, fits in enumerate(all_fits):
            labels = study.splits.labels(repeat)
            for m, each in enumerate(fits):
                found[repeat, m, self._positions] = each.held_out(study.table, labels, response)
        return response.decoded(found)

    @property
    def _loaded(self) -> Study:
        return self.fitting.study.loaded("listing rows or their predictions needs them all")

    def __getstate__(self) -> dict[str, Any]:
        """A pickled table forgets which rows were dropped from it, so that is found first."""
        if not self.fitting.study.source.in_memory:
            return vars(self)
        return vars(self) | {"_positions": self._positions, "_passed": self._passed}

    @cached_property
    def _positions(self) -> np.ndarray:
        """Where the rows that were used are among those that were passed."""
        kept = layout_of(self._loaded.source.sample).kept
        return np.arange(self._loaded.source.n) if kept is None else kept

    @cached_property
    def _passed(self) -> int:
        source = layout_of(self._loaded.source.sample).source
        return self._loaded.source.n if source is None else len(source)
