"""From held-out predictions to the sums behind scores and their errors, a piece at a time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data.table import Table
from ...inference.metrics import Custom, Metric
from ...kernels.sums import labelled_sums
from ...scheduler import check_cancelled
from .response import Response

MOST_TRAINING_ROWS = 10**7
"""Past this many rows in a repeat's training sets, only ten or more of them are scored row by row."""


@dataclass(frozen=True, eq=False)
class Held:
    """One model, fitted to each training set of one repeat.

    Attributes
    ----------
    training
        The cell of each fold's training rows, or None if they have yet to be scored.
    """

    training: np.ndarray | None
    complexity: float

    def predictions(self, table: Table, labels: np.ndarray, cache: dict[Any, Any]) -> np.ndarray:
        """Each row's prediction by the fit of its label. `cache` lasts as long as `table` is in use."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Ledger:
    """Sums over some rows, for R repeats of K folds and M models. Ledgers add.

    Attributes
    ----------
    cells
        R × M × (K + 1) × 4: each fold's, and then the pooled one.
    training
        R × M × K × 4, where the fits did not bring their own.
    units
        For each cluster, the sums of its rows' M losses (means over repeats) and of ones. Without
        clusters, just the cross-products of those M + 1 columns.
    failed
        The rows that were held out and got no prediction.
    """

    cells: np.ndarray
    training: np.ndarray
    units: np.ndarray
    failed: int

    def __add__(self, other: Ledger) -> Ledger:
        return Ledger(
            self.cells + other.cells,
            self.training + other.training,
            self.units + other.units,
            self.failed + other.failed,
        )


def score_rows(
    response: Response,
    fits: list[list[Held]],
    table: Table,
    labels_of: Any,
    folds: int,
    clusters: tuple[np.ndarray, int] | None,
) -> Ledger:
    """The ledger of `table`, whose folds in repeat r are `labels_of(r)`."""
    observed, metric, n, models = (
        response.observed(table),
        response.metric,
        len(table),
        len(fits[0]),
    )
    cells, training = (
        np.zeros((len(fits), models, folds + 1, 4)),
        np.zeros((len(fits), models, folds, 4)),
    )
    losses, times, failed = np.zeros((models + 1, n)), np.zeros(n), np.zeros(n, bool)
    cache: dict[Any, Any] = {}
    if isinstance(metric, Custom):
        count = max(20, 2000 // (len(fits) * models))
        units = np.arange(n) if clusters is None else clusters[0]
        bundles = np.random.default_rng(0).permutation(units.max() + 1)[units] % count
        clusters = bundles, int(bundles.max()) + 1
    for r, repeat in enumerate(fits):
        check_cancelled()
        labels = labels_of(r)
        predictions = [held.predictions(table, labels, cache) for held in repeat]
        rows = _usable(predictions, labels < folds, failed)
        own = labels[rows]
        sizes = np.bincount(own, minlength=folds)
        scorer = replace(metric, bundles=bundles[rows]) if isinstance(metric, Custom) else metric
        with np.errstate(all="ignore"):
            for m, held in enumerate(repeat if len(own) else ()):
                cells[r, m], values = scorer.by_fold(
                    observed[rows], predictions[m][rows], own, folds, sizes
                )
                losses[m, rows] += values if metric.additive else np.nan_to_num(values)
                if held.training is None:
                    training[r, m] = _training_cells(
                        metric, held, table, labels, folds, observed, cache
                    )
        times[rows] += 1 if metric.additive or not len(own) else ~np.isnan(values)
    losses[:-1] /= np.maximum(times, 1)
    losses[-1] = times > 0
    units = (
        losses @ losses.T
        if clusters is None
        else labelled_sums(np.ascontiguousarray(losses.T), *clusters)
    )
    return Ledger(cells, training, units, int(failed.sum()))


def _usable(
    predictions: list[np.ndarray], held: np.ndarray, failed: np.ndarray
) -> np.ndarray | slice:
    """The held-out rows that every model predicts. The others are marked in `failed`."""
    lacking = [values for values in predictions if np.isnan(values.min())]
    if not lacking:
        return slice(None) if held.all() else np.flatnonzero(held)
    missing = np.any(
        [np.isnan(values).reshape(len(held), -1).any(axis=1) for values in lacking], axis=0
    )
    failed |= held & missing
    return np.flatnonzero(held & ~missing)


def _training_cells(
    metric: Metric,
    held: Held,
    table: Table,
    labels: np.ndarray,
    folds: int,
    observed: np.ndarray,
    cache: dict[Any, Any],
) -> np.ndarray:
    cells = np.full((folds, 4), np.nan)
    for fold in range(0, folds, max(1, folds // max(10, MOST_TRAINING_ROWS // len(labels)))):
        rows = labels != fold
        cells[fold] = metric.cell(
            observed[rows], held.predictions(table, np.full(len(labels), fold), cache)[rows]
        )
    return cells


def covariance_of_means(units: np.ndarray, clustered: bool) -> tuple[np.ndarray, np.ndarray]:
    """The models' mean losses over rows and their covariance, from a ledger's `units`."""
    products = units.T @ units if clustered else units
    totals = units.sum(axis=0) if clustered else units[-1]
    count = np.count_nonzero(units[:, -1]) if clustered else totals[-1]
    with np.errstate(all="ignore"):
        means = totals[:-1] / totals[-1]
        centring = np.column_stack([np.eye(len(means)), -means]) / totals[-1]
        return means, centring @ products @ centring.T * np.divide(count, count - 1.0)
