"""Turning a long table, with responses and a column of two levels, into pairs."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from ..errors import InputError
from .columns import Labels, Role, report_gaps
from .dataset import Dataset
from .layouts import Long, Matrix, Paired, PairedTables, Sample
from .request import STRATA
from .table import WEIGHTS, Table


def as_pairs(dataset: Dataset) -> Dataset:
    """Return a row for each pair. Rows are paired by their `groups` label, or else in order."""
    by, table, request = dataset.by, dataset.table, dataset.request
    assert by is not None
    if by.count != 2:
        raise InputError(
            f"Pairs need two levels, but the data have {by.count}. Keep the rows of the two levels "
            "that you want to compare."
        )
    responses, group = tuple(table.measured), request.by_columns[0]
    if dataset.clusters is None:
        rows = _in_order(dataset, by)
        notes = [f"Rows were paired in their order within each level of {group}."]
    else:
        rows, notes = _by_id(dataset, by, dataset.clusters)
    layout: Paired
    if len(responses) == 1:
        layout = Long((Sample(),) * 2, responses[0], group, table.columns[group][rows[:, 0]])
        names = [str(level) for level in by.levels]
    else:
        layout = PairedTables((Matrix(True, responses),) * 2, responses)
        names = [f"{response} of {level}" for level in by.levels for response in responses]
    labels: tuple[Hashable, ...] = tuple(map(Role, names))
    values = (table.columns[response][own] for own in rows for response in responses)
    columns = dict(zip(labels, values))
    if dataset.strata is not None:
        if np.ptp(dataset.strata.codes[rows], axis=0).any():
            raise InputError("The two rows of some pair are in different strata.")
        columns |= {label: table.columns[label][rows[0]] for label in request.label_columns(STRATA)}
    if table.weights is not None:
        if np.ptp(table.weights[rows], axis=0).any():
            raise InputError(
                "The two rows of some pair have different weights. Give each pair one."
            )
        columns[WEIGHTS] = table.weights[rows[0]]
    paired = Table(columns, layout, labels, labels)
    return Dataset(
        paired, replace(request, by=None, groups=None, counts=None), (*dataset.notes, *notes)
    )


def _in_order(dataset: Dataset, by: Labels) -> np.ndarray:
    """Return the rows of each level, 2 × pairs."""
    if dataset.notes or dataset.strata is not None or by.sizes[0] != by.sizes[1]:
        raise InputError(
            "Pass the column that identifies each pair as groups=. Without it, rows are paired in "
            f"their order, which needs two levels of equal size (here {by.sizes.tolist()}), no "
            "missing values and no strata."
        )
    return np.array([np.flatnonzero(by.codes == level) for level in range(2)])


def _by_id(dataset: Dataset, by: Labels, ids: Labels) -> tuple[np.ndarray, list[str]]:
    """Return the rows of each level in the order of the ids, 2 × pairs, and any notes."""
    counts = np.bincount(2 * ids.codes + by.codes)
    if counts.max() > 1:
        which, level = divmod(int(counts.argmax()), 2)
        raise InputError(
            f"Pairs need one row for each id and level, but {ids.levels[which]} in groups= has "
            f"{counts.max()} rows of {by.levels[level]}. Average them first."
        )
    rows = np.full((2, ids.count), -1)
    rows[by.codes, ids.codes] = np.arange(dataset.n)
    complete = (rows >= 0).all(axis=0)
    if complete.all():
        return rows, []
    if not complete.any():
        raise InputError("No id in groups= has a row of both levels, so there are no pairs.")
    alone = int(np.count_nonzero(~complete))
    note = report_gaps({"ids without a partner": alone}, alone, dataset.request.nan_policy)
    return rows[:, complete], [note]
