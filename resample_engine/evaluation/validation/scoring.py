"""From held-out predictions to the sums behind scores and their errors, a piece at a time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from ...data.dataset import Dataset
from ...draws.splits import Random, Splits
from ...inference.metrics import CELL, Custom, Folds
from ...kernels.folds import fold_sums
from ...scheduler import check_cancelled
from ..pieces import Share, shares
from .response import Response
from .study import Fits, Rows, Study, labels_of

MOST_TRAINING_ROWS = 10**7
"""Past this many rows in a repeat's training sets, only some, and at least ten, are scored."""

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
        totals[:-1] /= np.maximum(totals[-1], 1) * unit
        totals[-1] = totals[-1] > 0
        if clusters is None:
            return cls(totals @ totals.T, False)
        sums = [fold_sums(row, clusters.labels, clusters.count) for row in totals]
        return cls(np.column_stack(sums), True)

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
        clusters = data.clusters and Folds(data.clusters.codes, data.clusters.count)
        return scorer.ledger(study.rows, study.observed, splits.labels, clusters)
    assert isinstance(splits, Random)
    parts = shares(data, splits.units, 4 * (len(fits[0]) + len(data.sample.table.shown)))
    return reduce(operator.add, data.map("scoring", scorer.of_part, parts))


def jackknifed_losses(study: Study, fits: list[list[Fits]]) -> Losses:
    """For a user's metric, which has no loss of a row: its pseudo-values, for data in memory.

    Each row, or cluster, is left out alone if the calls are few and quick. Otherwise they go in
    at least 20 bundles, which are the same for any seed.
    """
    metric, n, clusters = study.response.metric, study.data.n, study.data.clusters
    assert isinstance(metric, Custom)
    count = max(20, min(2000, 2 * 10**7 // n) // (len(fits) * len(fits[0])))
    units = np.arange(n) if clusters is None else clusters.codes
    bundles = np.random.default_rng(0).permutation(units.max() + 1)[units] % count
    totals, scorer = np.zeros((len(fits[0]) + 1, n)), _Scorer(study.response, study.splits, fits, n)
    for _, _, used, predictions in scorer.repeats(study.rows, study.splits.labels):
        observed = study.observed[used]
        _accumulate(
            totals, used, [metric.pseudo_values(observed, p, bundles[used]) for p in predictions]
        )
    return Losses.of(totals, Folds(bundles, int(bundles.max()) + 1), study.response.unit)


@dataclass(frozen=True, eq=False)
class _Scorer:
    """Scores `fits`, by repeat and model, on any piece of the `n` rows."""

    response: Response
    splits: Splits
    fits: list[list[Fits]]
    n: int

    def of_part(self, share: Share) -> Ledger:
        splits = self.splits
        assert isinstance(splits, Random)
        ledgers = (
            self.ledger(
                Rows(piece.table),
                self.response.observed(piece.table),
                partial(labels_of, piece, splits),
                None if piece.clusters is None else Folds(piece.clusters, splits.units.count),
            )
            for piece in share.pieces()
        )
        return reduce(operator.add, ledgers)

    def ledger(
        self,
        rows: Rows,
        observed: np.ndarray,
        labels_in: Callable[[int], np.ndarray],
        clusters: Folds | None,
    ) -> Ledger:
        """That of `rows`, whose folds in repeat r are `labels_in(r)`."""
        metric, count = self.response.metric, self.splits.folds
        shape = len(self.fits), len(self.fits[0])
        cells, training = np.zeros((*shape, count + 1, CELL)), np.zeros((*shape, count, CELL))
        totals, failed = np.zeros((shape[1] + 1, len(observed))), np.zeros(len(observed), bool)
        for r, labels, used, predictions in self.repeats(rows, labels_in, failed):
            folds, actual = Folds(labels[used], count), observed[used]
            training[r] = self._training(r, rows, observed, labels)
            if not len(actual):
                continue
            with np.errstate(all="ignore"):
                cells[r], losses = zip(*(metric.by_fold(actual, p, folds) for p in predictions))
            _accumulate(totals, used, losses, complete=metric.additive)
        losses = Losses.of(totals, clusters, self.response.unit)
        return Ledger(cells, training, losses, int(failed.sum()))

    def repeats(
        self, rows: Rows, labels_in: Callable[[int], np.ndarray], failed: np.ndarray | None = None
    ) -> Iterator[tuple[int, np.ndarray, Chosen, list[np.ndarray]]]:
        """Each repeat, its labels, the held-out rows that all models predict, and the predictions.

        The other held-out rows are marked in `failed`.
        """
        for r, fits in enumerate(self.fits):
            check_cancelled()
            labels = labels_in(r)
            predictions = [each.held_out(rows, labels) for each in fits]
            held = usable = labels < self.splits.folds
            for values in predictions:
                if np.isnan(values.min()):
                    usable = usable & ~np.isnan(values).reshape(len(held), -1).any(axis=1)
            if failed is not None:
                failed |= held & ~usable
            used = slice(None) if usable.all() else np.flatnonzero(usable)
            yield r, labels, used, [values[used] for values in predictions]

    def _training(self, r: int, rows: Rows, observed: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Models × folds cells. It takes a prediction of every row by each fold."""
        splits, metric = self.splits, self.response.metric
        cells = np.full((len(self.fits[r]), splits.folds, CELL), np.nan)
        wanting = [(m, fits) for m, fits in enumerate(self.fits[r]) if fits.training is None]
        step = max(1, splits.folds // max(10, MOST_TRAINING_ROWS // self.n))
        for fold in range(0, splits.folds, step) if wanting else ():
            train = (
                np.flatnonzero(labels != fold) if splits.complementary else splits.train(r, fold)
            )
            actual = observed[train]
            for m, fits in wanting:
                predicted = fits.by(fold, rows)[train]
                if not np.isnan(predicted).any():
                    cells[m, fold] = metric.cell(actual, predicted)
        return cells


def _accumulate(
    totals: np.ndarray, used: Chosen, losses: list[np.ndarray], *, complete: bool = False
) -> None:
    """Add each model's `losses`, and count the repeat. Rows where one is NaN are passed over."""
    if not complete:
        defined = ~np.isnan(losses).any(axis=0)
        used, losses = np.arange(totals.shape[1])[used][defined], [v[defined] for v in losses]
    for total, values in zip(totals, [*losses, 1]):
        total[used] += values
