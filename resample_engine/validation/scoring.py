"""Passes over the rows that score the fits' predictions. What they find in each chunk adds up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from ..arrays import taken
from ..caching import cached_property
from ..data.source import Chunk
from ..data.table import Table
from ..draws.splits import Splits
from ..scheduler import check_cancelled, map_on_threads
from .fits import Coefficients, Fits, predictions_by_model
from .losses import Folds, Losses, by_fold, with_pooled
from .response import Response
from .study import Study

MOST_TRAINING_ROWS = 10**7
"""Past this many rows in a repeat's training sets, only some, and at least ten, are scored."""

REPEATS_PER_THREAD = 10


@dataclass(frozen=True, eq=False)
class HeldOutSums:
    """One metric's sums over some rows, for R repeats of K folds and M models. They add up.

    Attributes
    ----------
    sums
        R × M × (K + 1) results of `Metric.sums`: each fold's, and then the pooled one.
    failed
        The number of rows that were held out and got no prediction.
    """

    sums: np.ndarray
    losses: Losses
    failed: int

    def __add__(self, other: HeldOutSums) -> HeldOutSums:
        return HeldOutSums(
            self.sums + other.sums, self.losses + other.losses, self.failed + other.failed
        )


def held_out_sums(
    study: Study, response: Response, fits: list[list[Fits]], bundles: np.ndarray | None = None
) -> HeldOutSums:
    """Score `fits`, which are listed by repeat and group, on the rows that each held out.

    Given each row's bundle, the losses are pseudo-values, and bundles take the place of clusters.
    """
    source, splits, models = study.source, study.splits, sum(len(f.members) for f in fits[0])
    count = 0 if source.clusters is None else source.clusters.count
    count = count if bundles is None else int(bundles.max()) + 1
    of_chunk = partial(_held_out, response, splits, fits, models, bundles, count)
    return source.total("scoring", of_chunk, 4 * (models + len(study.table.shown)), splits.segments)


def _held_out(
    response: Response,
    splits: Splits,
    fits: list[list[Fits]],
    models: int,
    bundles: np.ndarray | None,
    n_clusters: int,
    chunk: Chunk,
) -> HeldOutSums:
    table, n = chunk.table, len(chunk.table)

    def of_some(first: int) -> _RowTotals:
        rows = _RowTotals(response, table, np.zeros((models + 1, n)), np.zeros(n, bool), [])
        for repeat, each in enumerate(fits[first : first + REPEATS_PER_THREAD], first):
            check_cancelled()
            folds = Folds(splits.labels_in(chunk, repeat), splits.folds, table.weights, bundles)
            rows.sums.append(rows.score(each, folds))
        return rows

    # With few rows, Python's share of the work would only make threads wait for each other.
    seconds = 5e-9 * n * len(fits) if n > 30_000 else 0
    rows = reduce(add, map_on_threads(of_some, range(0, len(fits), REPEATS_PER_THREAD), seconds))
    codes = chunk.clusters if bundles is None else bundles
    clusters = None if codes is None else Folds(codes, n_clusters)
    losses = Losses.of(rows.totals, clusters, response.unit, table)
    return HeldOutSums(np.array(rows.sums), losses, int(rows.failed.sum()))


@dataclass(frozen=True, eq=False)
class _RowTotals:
    """What has been found of the rows of `table` in the repeats so far.

    Attributes
    ----------
    totals
        (M + 1) × rows: each model's losses, and the number of repeats that they come from.
    failed
        Whether a row was ever held out and not predicted.
    sums
        What `score` gave for each repeat.
    """

    response: Response
    table: Table
    totals: np.ndarray
    failed: np.ndarray
    sums: list[np.ndarray]

    def __add__(self, later: _RowTotals) -> _RowTotals:
        totals, failed = self.totals + later.totals, self.failed | later.failed
        return _RowTotals(self.response, self.table, totals, failed, self.sums + later.sums)

    def score(self, fits: list[Fits], folds: Folds) -> np.ndarray:
        """Enter one repeat, and return its sums, models × (folds + 1) × sums."""
        response, observed = self.response, self.response.observed(self.table)
        linear = [each for each in fits if isinstance(each, Coefficients) and each.nulls is None]
        if response.squared and folds.weights is None and len(linear) == len(fits):
            return self._score_linear_fits(linear, folds, observed)
        predictions = predictions_by_model(fits, self.table, folds.labels, response)
        held = folds.labels < folds.count
        usable = _known(predictions) & held
        self.failed[held & ~usable] = True
        if not usable.any():
            return np.zeros((len(predictions), folds.count + 1, response.n_sums))
        used = slice(None) if usable.all() else np.flatnonzero(usable)
        observed, folds = observed[used], folds.take(used)
        with np.errstate(all="ignore"):
            scored = [by_fold(response.metric, observed, p[used], folds) for p in predictions]
        sums, losses = zip(*scored)
        if not (defined := _known(losses)).all():
            used, losses = np.flatnonzero(usable)[defined], tuple(v[defined] for v in losses)
        for total, values in zip(self.totals, [*losses, 1]):
            total[used] += values
        return np.array(sums)

    def _score_linear_fits(
        self, fits: list[Coefficients], folds: Folds, observed: np.ndarray
    ) -> np.ndarray:
        """Sum squared errors without an array of predictions, which is twice as quick."""
        all_held_out = folds.sizes.sum() == len(observed)
        self.totals[-1] += 1 if all_held_out else folds.labels < folds.count
        losses = np.empty((len(self.totals) - 1, folds.count))
        for each in fits:
            found = each.add_squared_errors(self.table, folds.labels, observed, self.totals)
            losses[each.members] = found
        features = [folds.sums(column) for column in self._features]
        return np.array([with_pooled([each, *features], folds) for each in losses])

    @cached_property
    def _features(self) -> list[np.ndarray]:
        """The metric's columns after its loss, which do not depend on the predictions."""
        metric, observed = self.response.metric, self.response.observed(self.table)
        return [] if metric.features is None else metric.columns(observed, observed)[1:]


def _known(each: Sequence[np.ndarray]) -> np.ndarray:
    """Return which rows have no NaN in any of the arrays."""
    known = np.ones(len(each[0]), bool)
    for values in each:
        if np.isnan(values.min()):
            known &= ~np.isnan(values).reshape(len(known), -1).any(axis=1)
    return known


def training_scores(study: Study, fits: Sequence[Fits]) -> np.ndarray:
    """Return repeats × models × folds scores on the training rows, from each repeat's fits."""
    source, splits, response = study.source, study.splits, study.responses[0]
    step = max(1, splits.folds // max(10, MOST_TRAINING_ROWS // source.n))
    of_chunk = partial(_training, response, splits, fits, step)
    width = 4 * (len(fits[0].members) + len(study.table.shown))
    return response.metric.score(source.total("scoring", of_chunk, width, splits.segments))


def _training(
    response: Response, splits: Splits, fits: Sequence[Fits], step: int, chunk: Chunk
) -> np.ndarray:
    """Return the sums of every `step`-th fold, each of which takes a prediction of every row."""
    table, metric, observed = chunk.table, response.metric, response.observed(chunk.table)
    sums = np.full((len(fits), len(fits[0].members), splits.folds, response.n_sums), np.nan)
    for repeat, each in enumerate(fits):
        labels = splits.labels_in(chunk, repeat)
        for fold in range(0, splits.folds, step):
            check_cancelled()
            others = splits.complementary
            train = np.flatnonzero(labels != fold) if others else splits.train(repeat, fold)
            weights = taken(table.weights, train)
            for m, own in enumerate(each.predictions(table, np.full(len(table), fold), response)):
                if not np.isnan(predicted := own[train]).any():
                    sums[repeat, m, fold] = metric.sums(observed[train], predicted, weights)
    return sums
