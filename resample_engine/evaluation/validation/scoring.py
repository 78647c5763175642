"""From held-out predictions to the sums behind scores and their errors, a piece at a time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby

import numpy as np

from ...data.dataset import Dataset
from ...draws.splits import Random, Splits
from ...inference.metrics import CELL, Custom, Folds, Metric
from ...kernels.folds import average_losses
from ...scheduler import check_cancelled, map_nearby
from ..moments import unpack
from ..pieces import Piece, Share, shares
from .response import Response
from .study import CachedRows, Fits, Study, labels_of

MOST_TRAINING_ROWS = 10**7
"""Past this many rows in a repeat's training sets, only some, and at least ten, are scored."""

TOGETHER = 10
"""How many repeats one thread scores."""

Chosen = np.ndarray | slice


@dataclass(frozen=True, eq=False)
class Losses:
    """The losses of M models, each row's averaged over the repeats that held it out. They add.

    `sums` has, for each cluster, the sums of its rows' M losses and of ones. Without clusters it
    has just the cross-products of those M + 1 columns.
    """

    sums: np.ndarray
    clustered: bool

    @classmethod
    def of(cls, totals: np.ndarray, clusters: Folds | None, unit: float) -> Losses:
        """From (M + 1) × rows `totals`, whose last row counts the repeats. They are overwritten."""
        products = average_losses(totals, 1 / unit)
        if clusters is None:
            return cls(unpack(products, len(totals)), False)
        return cls(np.column_stack([clusters.sums(row) for row in totals]), True)

    def __add__(self, other: Losses) -> Losses:
        return Losses(self.sums + other.sums, self.clustered)

    @property
    def means(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._totals[:-1] / self._totals[-1]

    def errors(self, slopes: np.ndarray) -> np.ndarray:
        """M × M: the standard errors of `slopes` × `means`, and off the diagonal of differences."""
        sums, rows, means = self.sums, self._totals[-1], self.means
        products = sums.T @ sums if self.clustered else sums
        count = np.count_nonzero(sums[:, -1]) if self.clustered else rows
        with np.errstate(all="ignore"):
            scale = np.fmax.reduce(slopes)  # Taken out, so that squaring it cannot overflow.
            centring = np.column_stack([np.eye(len(means)), -means]) * (slopes / scale)[:, None]
            covariance = centring @ products @ centring.T / rows**2 * np.divide(count, count - 1.0)
            own = covariance.diagonal()
            variances = own[:, None] + own - 2 * covariance + np.diag(own)
            return scale * np.sqrt(np.maximum(variances, 0) + (np.nan if count < 2 else 0))

    @property
    def _totals(self) -> np.ndarray:
        return self.sums.sum(axis=0) if self.clustered else self.sums[-1]


@dataclass(frozen=True, eq=False)
class Ledger:
    """Sums over some rows, for R repeats of K folds and M models. Ledgers add.

    Attributes
    ----------
    cells
        R × M × (K + 1) cells: each fold's, and then the pooled one.
    training
        R × M × K cells, where the fits did not bring their own.
    failed
        The number of rows that were held out and got no prediction.
    """

    cells: np.ndarray
    training: np.ndarray
    losses: Losses
    failed: int

    def __add__(self, other: Ledger) -> Ledger:
        return Ledger(
            self.cells + other.cells,
            self.training + other.training,
            self.losses + other.losses,
            self.failed + other.failed,
        )


def score(study: Study, fits: list[list[Fits]]) -> Ledger:
    """The ledger of all the study's rows."""
    data, splits = study.data, study.splits
    scorer = _Scorer(study.response, splits, fits, data.n)
    if isinstance(data, Dataset):
        clusters = (
            None if data.clusters is None else Folds(data.clusters.codes, data.clusters.count)
        )
        return scorer.ledger(study.rows, study.observed, splits.labels, clusters)
    assert isinstance(splits, Random)
    parts = shares(data, splits.units, 4 * (len(fits[0]) + len(data.sample.table.shown)))
    return reduce(operator.add, data.map("scoring", scorer.of_part, parts))


def jackknifed_losses(study: Study, fits: list[list[Fits]]) -> Losses:
    """For a user's metric, which has no loss of a row: its pseudo-values, for data in memory.

    Each row, or cluster, is left out alone if the calls are few and quick. Otherwise they go in
    at least 20 bundles, which are the same for any seed.
    """
    metric = study.response.metric
    n = study.data.n
    clusters = study.data.clusters
    assert isinstance(metric, Custom)
    count = max(20, min(2000, 2 * 10**7 // n) // (len(fits) * len(fits[0])))
    units = np.arange(n) if clusters is None else clusters.codes
    bundles = np.random.default_rng(0).permutation(units.max() + 1)[units] % count
    sheet = _Sheet.of(study.rows, study.observed, fits)
    for repeat, each in enumerate(fits):
        used, predictions = sheet.predict(
            each, Folds(study.splits.labels(repeat), study.splits.folds)
        )
        if len(observed := study.observed[used]):
            sheet.add(used, [metric.pseudo_values(observed, p, bundles[used]) for p in predictions])
    return Losses.of(sheet.totals, Folds(bundles, int(bundles.max()) + 1), study.response.unit)


@dataclass(frozen=True, eq=False)
class _Sheet:
    """Some rows, and what has been found of each over the repeats so far.

    Attributes
    ----------
    totals
        (M + 1) × rows: each model's losses, and the number of repeats that they come from.
    failed
        Whether a row was ever held out and not predicted.
    """

    rows: CachedRows
    observed: np.ndarray
    totals: np.ndarray
    failed: np.ndarray

    @classmethod
    def of(cls, rows: CachedRows, observed: np.ndarray, fits: list[list[Fits]]) -> _Sheet:
        n = len(observed)
        return cls(rows, observed, np.zeros((len(fits[0]) + 1, n)), np.zeros(n, bool))

    def __add__(self, other: _Sheet) -> _Sheet:
        return replace(self, totals=self.totals + other.totals, failed=self.failed | other.failed)

    def score(self, metric: Metric, fits: list[Fits], folds: Folds) -> np.ndarray:
        """Enter one repeat, and return its cells: models × (folds + 1)."""
        if all(each.family is not None for each in fits):
            return self._score_at_once(metric, fits, folds)
        used, predictions = self.predict(fits, folds)
        observed, folds = self.observed[used], Folds(folds.labels[used], folds.count)
        if not len(observed):
            return np.zeros((len(fits), folds.count + 1, CELL))
        with np.errstate(all="ignore"):
            cells, losses = zip(*(metric.by_fold(observed, p, folds) for p in predictions))
        self.add(used, losses)
        return np.array(cells)

    def predict(self, fits: list[Fits], folds: Folds) -> tuple[Chosen, list[np.ndarray]]:
        """The held-out rows that all models predict, and each model's predictions of them."""
        predictions = [each.held_out(self.rows, folds.labels) for each in fits]
        held = usable = folds.labels < folds.count
        for values in predictions:
            if np.isnan(values.min()):
                usable = usable & ~np.isnan(values).reshape(len(held), -1).any(axis=1)
        self.failed[held & ~usable] = True
        used = slice(None) if usable.all() else np.flatnonzero(usable)
        return used, [values[used] for values in predictions]

    def add(self, used: Chosen, losses: Sequence[np.ndarray]) -> None:
        """Enter each model's losses of the `used` rows, but for rows where any is NaN."""
        if any(np.isnan(values.min()) for values in losses):
            defined = ~np.isnan(losses).any(axis=0)
            used, losses = np.arange(len(self.failed))[used][defined], [v[defined] for v in losses]
        for total, values in zip(self.totals, losses):
            total[used] += values
        self.totals[-1][used] += 1

    def _score_at_once(self, metric: Metric, fits: list[Fits], folds: Folds) -> np.ndarray:
        """Without an array of predictions, which would take longer than the fits did."""
        self.totals[-1] += (
            1 if folds.sizes.sum() == len(self.failed) else folds.labels < folds.count
        )
        losses: list[np.ndarray] = []
        for _, members in groupby(fits, lambda each: each.family):
            family = list(members)
            totals = self.totals[len(losses) : len(losses) + len(family)]
            losses.extend(
                family[0].add_errors(family, self.rows, folds.labels, self.observed, totals)
            )
        return np.array([metric.cells(each, self.observed, folds) for each in losses])


@dataclass(frozen=True, eq=False)
class _Scorer:
    """Scores `fits`, by repeat and model, on any piece of the `n` rows."""

    response: Response
    splits: Splits
    fits: list[list[Fits]]
    n: int

    def of_part(self, share: Share) -> Ledger:
        return reduce(operator.add, (self._of_piece(piece) for piece in share.pieces()))

    def ledger(
        self,
        rows: CachedRows,
        observed: np.ndarray,
        labels_in: Callable[[int], np.ndarray],
        clusters: Folds | None,
    ) -> Ledger:
        """That of `rows`, whose folds in repeat r are `labels_in(r)`."""

        def of_some(first: int) -> tuple[_Sheet, list[np.ndarray], list[np.ndarray]]:
            sheet, cells, training = _Sheet.of(rows, observed, self.fits), [], []
            for repeat, fits in enumerate(self.fits[first : first + TOGETHER], first):
                check_cancelled()
                folds = Folds(labels_in(repeat), self.splits.folds)
                cells.append(sheet.score(self.response.metric, fits, folds))
                training.append(self._training(repeat, sheet, folds.labels))
            return sheet, cells, training

        # With few rows, Python's share of the work would only make threads wait for each other.
        seconds = 5e-9 * len(observed) * len(self.fits) if len(observed) > 30_000 else 0
        found = map_nearby(of_some, range(0, len(self.fits), TOGETHER), seconds)
        sheet, cells, training = reduce(lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2]), found)
        losses = Losses.of(sheet.totals, clusters, self.response.unit)
        return Ledger(np.array(cells), np.array(training), losses, int(sheet.failed.sum()))

    def _of_piece(self, piece: Piece) -> Ledger:
        splits, observed = self.splits, self.response.observed(piece.table)
        assert isinstance(splits, Random)
        clusters = None if piece.clusters is None else Folds(piece.clusters, splits.units.count)
        return self.ledger(
            CachedRows(piece.table), observed, partial(labels_of, piece, splits), clusters
        )

    def _training(self, repeat: int, sheet: _Sheet, labels: np.ndarray) -> np.ndarray:
        """Models × folds cells. It takes a prediction of every row by each fold."""
        splits = self.splits
        metric = self.response.metric
        fits = self.fits[repeat]
        cells = np.full((len(fits), splits.folds, CELL), np.nan)
        wanting = [m for m, each in enumerate(fits) if each.training is None]
        step = max(1, splits.folds // max(10, MOST_TRAINING_ROWS // self.n))
        for fold in range(0, splits.folds, step) if wanting else ():
            others = splits.complementary
            train = np.flatnonzero(labels != fold) if others else splits.train(repeat, fold)
            observed = sheet.observed[train]
            for m in wanting:
                predicted = fits[m].by(fold, sheet.rows)[train]
                if not np.isnan(predicted).any():
                    cells[m, fold] = metric.cell(observed, predicted)
        return cells
