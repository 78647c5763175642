"""From held-out predictions to the sums behind one metric's scores and their standard errors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np

from ..caching import cached_property
from ..data.columns import Role
from ..data.source import Chunk
from ..data.table import Table
from ..draws.splits import Splits
from ..estimators.training import CachingTable
from ..kernels.folds import average_losses
from ..linalg.packed import unpack
from ..scheduler import check_cancelled, map_on_threads
from .fits import Fits, add_squared_errors
from .fold_scores import Folds, by_fold, pseudo_values, weights_at, with_pooled
from .response import Response
from .study import Study

MOST_TRAINING_ROWS = 10**7
"""Past this many rows in a repeat's training sets, only some, and at least ten, are scored."""

REPEATS_PER_THREAD = 10

COPIES = Role("copies")
"""The column that says how many independent rows share a row's weight, if there is one."""

Chosen = np.ndarray | slice
Total = TypeVar("Total")


@dataclass(frozen=True, eq=False)
class Losses:
    """The losses of M models, each row's averaged over the repeats that held it out.

    For a metric that is not a mean loss, a row's influence stands for its loss. The losses of
    different rows add up.

    Attributes
    ----------
    sums
        For each cluster, the sums of its rows' M losses and of ones. Without clusters it holds
        just the cross-products of those M + 1 columns. Any sampling weights multiply them.
    totals
        Without clusters, the totals of those columns, and then the number of rows.
    """

    sums: np.ndarray
    totals: np.ndarray | None

    @classmethod
    def of(cls, totals: np.ndarray, clusters: Folds | None, unit: float, table: Table) -> Losses:
        """Average the (M + 1) × rows `totals`, whose last row counts repeats, in place."""
        products = average_losses(totals, 1 / unit)
        if (weights := table.weights) is not None:
            totals *= weights
        if clusters is not None:
            return cls(np.column_stack([clusters.sums(row) for row in totals]), None)
        if weights is not None:
            copies = table.columns.get(COPIES, np.ones(len(weights)))
            count = copies @ (totals[-1] > 0)
            return cls(totals / copies @ totals.T, np.append(totals.sum(axis=1), count))
        sums = unpack(products, len(totals))
        return cls(sums, np.append(sums[-1], sums[-1, -1]))

    def __add__(self, other: Losses) -> Losses:
        totals = None if self.totals is None else self.totals + other.totals
        return Losses(self.sums + other.sums, totals)

    @property
    def means(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._totals[:-1] / self._totals[-1]

    def errors(self, slopes: np.ndarray) -> np.ndarray:
        """Return the standard errors of `slopes` × `means`, arranged as `paired_errors` has it."""
        sums, rows, means = self.sums, self._totals[-1], self.means
        products = sums.T @ sums if self.totals is None else sums
        count = np.count_nonzero(sums[:, -1]) if self.totals is None else self.totals[-1]
        with np.errstate(all="ignore"):
            scale = np.fmax.reduce(slopes) or 1.0  # It is taken out, as its square could overflow.
            centring = np.column_stack([np.eye(len(means)), -means]) * (slopes / scale)[:, None]
            covariance = centring @ products @ centring.T / rows**2 * np.divide(count, count - 1.0)
            return scale * paired_errors(covariance + (np.nan if count < 2 else 0))

    @property
    def _totals(self) -> np.ndarray:
        return self.sums.sum(axis=0) if self.totals is None else self.totals[:-1]


def paired_errors(covariance: np.ndarray) -> np.ndarray:
    """Return M × M standard errors: of each score on the diagonal, and of differences off it."""
    own = covariance.diagonal()
    return np.sqrt(np.maximum(own[:, None] + own - 2 * covariance + np.diag(own), 0))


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


class _Rows(NamedTuple):
    """Some of the data's rows, with their response, their clusters and each repeat's folds."""

    table: CachingTable
    observed: np.ndarray
    labels_in: Callable[[int], np.ndarray]
    clusters: Folds | None


def held_out_sums(study: Study, response: Response, fits: list[list[Fits]]) -> HeldOutSums:
    """Score `fits`, which are listed by repeat and model, on the rows that each held out."""
    return _sum_over_rows(
        study, response, len(fits[0]), partial(_held_out, response, study.splits, fits)
    )


def training_scores(study: Study, response: Response, fits: list[list[Fits]]) -> np.ndarray:
    """Return repeats × models × folds scores on the training rows, for fits that were kept."""
    step = max(1, study.splits.folds // max(10, MOST_TRAINING_ROWS // study.source.n))
    of_rows = partial(_training, response, study.splits, fits, step)
    return response.metric.score(_sum_over_rows(study, response, len(fits[0]), of_rows))


def jackknifed_losses(study: Study, response: Response, fits: list[list[Fits]]) -> Losses:
    """Return pseudo-values in place of losses, for a metric that is a bare function.

    Each row, or cluster, is left out alone if the calls are few and quick. Otherwise they go in
    at least 20 bundles, which are the same for any seed.
    """
    metric, count = response.metric, study.splits.folds
    n, clusters = study.source.n, study.source.clusters
    calls = len(fits) * len(fits[0])
    most = max(20, min(2000, 2 * 10**7 // n) // calls)
    if not metric.pooled and most < n:  # A bundle then takes a call in each fold.
        most = max(20, most // count)
    units = np.arange(n) if clusters is None else clusters.codes
    bundles = np.random.default_rng(0).permutation(units.max() + 1)[units] % most
    totals = _RowTotals.of(response, study.table, study.observed(response), len(fits[0]))
    for repeat, each in enumerate(fits):
        labels = study.splits.labels(repeat)
        used, predictions = totals.predict(each, Folds(labels, count))
        rows, values = np.arange(n)[used], np.empty((len(each), len(predictions[0])))
        for part in [slice(None)] if metric.pooled else Folds(labels[used], count).members:
            observed, own = totals.observed[rows[part]], bundles[rows[part]]
            weights = weights_at(study.table.weights, rows[part])
            values[:, part] = [
                pseudo_values(metric, observed, p[part], own, weights) for p in predictions
            ]
        if len(rows):
            totals.add(used, list(values))
    by_bundle = Folds(bundles, int(bundles.max()) + 1)
    return Losses.of(totals.totals, by_bundle, response.unit, study.table)


def _sum_over_rows(
    study: Study, response: Response, models: int, of_rows: Callable[[_Rows], Total]
) -> Total:
    """Return `of_rows` of all the data. For data on disk, it is added up over their chunks."""
    source, splits = study.source, study.splits
    count = 0 if source.clusters is None else source.clusters.count
    if source.in_memory:  # The rows stay whole, since a metric such as AUC is not a sum.
        clusters = None if source.clusters is None else Folds(source.clusters.codes, count)
        return of_rows(_Rows(study.table, study.observed(response), splits.labels, clusters))
    of_chunk = partial(_of_chunk, of_rows, response, splits, count)
    width = 4 * (models + len(study.table.shown))
    return reduce(operator.add, source.reduce("scoring", of_chunk, width, splits.segments))


def _of_chunk(
    of_rows: Callable[[_Rows], Total], response: Response, splits: Splits, count: int, chunk: Chunk
) -> Total:
    clusters = None if chunk.clusters is None else Folds(chunk.clusters, count)
    table, labels_in = CachingTable.of(chunk.table), partial(splits.labels_in, chunk)
    return of_rows(_Rows(table, response.observed(table), labels_in, clusters))


def _held_out(
    response: Response, splits: Splits, fits: list[list[Fits]], rows: _Rows
) -> HeldOutSums:
    weights = rows.table.weights

    def of_some(first: int) -> tuple[_RowTotals, list[np.ndarray]]:
        totals, sums = _RowTotals.of(response, rows.table, rows.observed, len(fits[0])), []
        for repeat, each in enumerate(fits[first : first + REPEATS_PER_THREAD], first):
            check_cancelled()
            sums.append(totals.score(each, Folds(rows.labels_in(repeat), splits.folds, weights)))
        return totals, sums

    # With few rows, Python's share of the work would only make threads wait for each other.
    n = len(rows.observed)
    seconds = 5e-9 * n * len(fits) if n > 30_000 else 0
    found = map_on_threads(of_some, range(0, len(fits), REPEATS_PER_THREAD), seconds)
    totals, sums = reduce(lambda a, b: (a[0] + b[0], a[1] + b[1]), found)
    losses = Losses.of(totals.totals, rows.clusters, response.unit, rows.table)
    return HeldOutSums(np.array(sums), losses, int(totals.failed.sum()))


def _training(
    response: Response, splits: Splits, fits: list[list[Fits]], step: int, rows: _Rows
) -> np.ndarray:
    """Return the sums of every `step`-th fold, each of which takes a prediction of every row."""
    width = response.n_sums
    sums = np.full((len(fits), len(fits[0]), splits.folds, width), np.nan)
    for repeat, each in enumerate(fits):
        labels = rows.labels_in(repeat)
        for fold in range(0, splits.folds, step):
            check_cancelled()
            others = splits.complementary
            train = np.flatnonzero(labels != fold) if others else splits.train(repeat, fold)
            weights = weights_at(rows.table.weights, train)
            for m, own in enumerate(each):
                predicted = own.held_out(rows.table, np.full(len(labels), fold), response)[train]
                if not np.isnan(predicted).any():
                    sums[repeat, m, fold] = response.metric.sums(
                        rows.observed[train], predicted, weights
                    )
    return sums


@dataclass(frozen=True, eq=False)
class _RowTotals:
    """Some rows, and what has been found of each over the repeats so far.

    Attributes
    ----------
    totals
        (M + 1) × rows: each model's losses, and the number of repeats that they come from.
    failed
        Whether a row was ever held out and not predicted.
    """

    response: Response
    table: CachingTable
    observed: np.ndarray
    totals: np.ndarray
    failed: np.ndarray

    @classmethod
    def of(
        cls, response: Response, table: CachingTable, observed: np.ndarray, models: int
    ) -> _RowTotals:
        n = len(observed)
        return cls(response, table, observed, np.zeros((models + 1, n)), np.zeros(n, bool))

    def __add__(self, other: _RowTotals) -> _RowTotals:
        return replace(self, totals=self.totals + other.totals, failed=self.failed | other.failed)

    def score(self, fits: list[Fits], folds: Folds) -> np.ndarray:
        """Enter one repeat, and return its sums, models × (folds + 1) × sums."""
        plain = self.response.squared and folds.weights is None
        if plain and all(each.design is not None for each in fits):
            return self._score_linear_fits(fits, folds)
        used, predictions = self.predict(fits, folds)
        observed, folds = self.observed[used], folds.take(used)
        if not len(observed):
            return np.zeros((len(fits), folds.count + 1, self.response.n_sums))
        metric = self.response.metric
        with np.errstate(all="ignore"):
            sums, losses = zip(*(by_fold(metric, observed, p, folds) for p in predictions))
        self.add(used, losses)
        return np.array(sums)

    def predict(self, fits: list[Fits], folds: Folds) -> tuple[Chosen, list[np.ndarray]]:
        """Return the held-out rows that all models predict, and each model's predictions."""
        predictions = [each.held_out(self.table, folds.labels, self.response) for each in fits]
        held = usable = folds.labels < folds.count
        for values in predictions:
            if np.isnan(values.min()):
                usable = usable & ~np.isnan(values).reshape(len(held), -1).any(axis=1)
        self.failed[held & ~usable] = True
        used = slice(None) if usable.all() else np.flatnonzero(usable)
        return used, [values[used] for values in predictions]

    def add(self, used: Chosen, losses: Sequence[np.ndarray]) -> None:
        """Enter each model's losses of the `used` rows, except in rows where any is NaN."""
        if any(np.isnan(values.min()) for values in losses):
            defined = ~np.isnan(losses).any(axis=0)
            used, losses = np.arange(len(self.failed))[used][defined], [v[defined] for v in losses]
        for total, values in zip(self.totals, losses):
            total[used] += values
        self.totals[-1][used] += 1

    def _score_linear_fits(self, fits: list[Fits], folds: Folds) -> np.ndarray:
        """Sum squared errors without an array of predictions, which is quicker on many rows."""
        all_held_out = folds.sizes.sum() == len(self.failed)
        self.totals[-1] += 1 if all_held_out else folds.labels < folds.count
        losses: list[np.ndarray] = []
        for _, members in groupby(fits, lambda each: each.design):
            shared = list(members)
            totals = self.totals[len(losses) : len(losses) + len(shared)]
            losses += [*add_squared_errors(shared, self.table, folds.labels, self.observed, totals)]
        features = [folds.sums(column) for column in self._features]
        return np.array([with_pooled([each, *features], folds) for each in losses])

    @cached_property
    def _features(self) -> list[np.ndarray]:
        """The metric's columns after its loss, which do not depend on the predictions."""
        metric = self.response.metric
        return [] if metric.features is None else metric.columns(self.observed, self.observed)[1:]
