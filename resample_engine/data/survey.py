"""The first pass over data on disk: it checks them, counts their labels and takes a sample."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..frames import Column, cells_of, joined
from ..names import find_columns
from ..scheduler import Runner, check_cancelled
from .amounts import amounts, mean_weight, with_weights
from .columns import Role, report_gaps
from .dataset import Dataset
from .partitions import Partitioned
from .reading import as_table, drop_gaps
from .request import CLUSTERS, DESIGN, STRATA, Names, Request
from .sampling import first_rows, telling_rows
from .stored import BY, LEVELS, Reader, Stored, checksum, stacked
from .table import COUNTS, WEIGHTS, Layout, Table

SAMPLE_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class _Batch:
    """What one frame of a partition holds. `counts` and `labels` are by cell.

    `weights` has the total, the least and the greatest of any weights.
    """

    checksum: int
    size: int
    missing: dict[Hashable, int]
    dropped: int
    counts: np.ndarray
    labels: dict[Role, list[Column]]
    sample: pd.DataFrame
    weights: tuple[float, float, float] | None = None


def survey(data: Any, request: Request, runner: Runner) -> Dataset | Stored:
    """Check data on disk. They are loaded if the request itself needs all rows."""
    if arrays := [role.name for role in DESIGN if role in request.label_columns(role)]:
        without: dict[str, Any] = dict.fromkeys(arrays)
        unlabelled = _survey(data, replace(request, **without), runner)
        reason = f"{arrays[0]} given as an array, and not as a column's name, need all rows at once"
        return replace(unlabelled, sample=replace(unlabelled.sample, request=request)).load(reason)
    stored = _survey(data, request, runner)
    if request.counts is not None:
        return stored.load("a table of counts is held in memory")
    if request.by is not None and request.together and not request.stacked:
        return stored.load("pairing rows needs them all")
    return stored


def _survey(data: Any, request: Request, runner: Runner) -> Stored:
    with runner.on_own_cluster():
        readers = _readers(Partitioned.of(data), request)
    wanted = max(16, SAMPLE_ROWS // max(1, sum(r.partition.batches for r in readers)))
    found = list(runner.map("survey of the data", partial(_look_through, wanted), readers))
    batches = [batch for each in found for batch in each]
    notes = _gap_notes(batches, request.nan_policy)
    filled = [batch for batch in batches if len(batch.counts)]
    if not filled:
        raise InputError("The data have no rows" + (" without missing values." if notes else "."))
    mean = _mean_weight(filled)
    sample = _sample(stacked([b.sample for b in filled], readers[0].series), request, mean)
    checked = [
        replace(reader, checksums=[batch.checksum for batch in each], mean_weight=mean)
        for reader, each in zip(readers, found)
    ]
    bounds = [0, *accumulate(sum(len(batch.counts) for batch in each) for each in found)]
    size = sum(batch.size for batch in batches)
    return Stored(replace(sample, notes=notes), _cells(filled), checked, bounds, size, runner)


def _cells(batches: list[_Batch]) -> Dataset:
    """Return the table of the cells' labels and counts."""
    columns: dict[Hashable, Column] = {COUNTS: np.concatenate([b.counts for b in batches])}
    names = {}
    for role in batches[0].labels:
        each = zip(*(batch.labels[role] for batch in batches))
        own = [(Role(f"{role} {j}"), joined(list(parts))) for j, parts in enumerate(each)]
        names[role] = Names(label for label, _ in own) or None
        columns.update(own)
    [by], levels = names[BY] or [None], names[LEVELS] or ()
    request = Request(by=by, splitters=levels, strata=names[STRATA], groups=names[CLUSTERS])
    return Dataset(Table(columns, Layout(), (), ()), request)


def _readers(source: Partitioned, request: Request) -> list[Reader]:
    named = request.named_columns
    columns = source.columns if named is None else find_columns(named, source.columns)
    partitions = source.partitions(list(dict.fromkeys(columns)))
    return [Reader(each, request, source.series and named is None) for each in partitions]


def _look_through(wanted: int, reader: Reader) -> list[_Batch]:
    return [_look_at(frame, wanted, reader) for frame in filter(len, reader.partition.frames())]


def _look_at(frame: pd.DataFrame, wanted: int, reader: Reader) -> _Batch:
    check_cancelled()
    whole = reader.table(frame)
    table, missing, dropped = drop_gaps(whole, reader.request)
    batch = partial(
        _Batch, checksum(frame), _size(whole), dict.fromkeys(whole.columns, 0) | missing, dropped
    )
    if not len(table):
        return batch(np.zeros(0, np.int64), {}, pd.DataFrame())
    labels = reader.labels(table)
    cells, count = cells_of(chain(*labels.values()), len(table))
    firsts = first_rows(cells) if count > 1 else [0]
    telling = [table.columns[label] for label in table.shown]
    rows = telling_rows(telling, len(table), wanted)
    if splitting := [values[firsts] for values in (*labels[BY], *labels[LEVELS])]:
        domains = cells_of(splitting, count)[0]
        rows = np.union1d(rows, np.take(firsts, first_rows(domains)))
    weights = amounts(table, reader.request, WEIGHTS)
    if weights is not None:  # Some row of the sample must have weight.
        rows = np.union1d(rows, weights.argmax())
    return batch(
        np.bincount(cells) if count > 1 else np.array([len(table)]),
        {role: [values[firsts] for values in each] for role, each in labels.items()},
        pd.DataFrame(table.take(rows).columns),
        None if weights is None else (weights.sum(), weights.min(), weights.max()),
    )


def _mean_weight(batches: list[_Batch]) -> float | None:
    if batches[0].weights is None:
        return None
    totals, least, most = np.transpose([batch.weights or () for batch in batches])
    n = sum(batch.counts.sum() for batch in batches)
    return mean_weight(totals.sum(), n, least.min(), most.max())


def _size(table: Table) -> int:
    """Return the table's size in bytes.

    A column of anything but numbers also takes a code a row.
    """
    extra = sum(v.nbytes for v in table.columns.values() if v.dtype.kind not in "biuf")
    return 8 * len(table) * len(table.columns) + extra


def _gap_notes(batches: list[_Batch], nan_policy: str) -> tuple[str, ...]:
    missing: Counter[Hashable] = Counter()
    for batch in batches:
        missing.update(batch.missing)
    dropped = sum(batch.dropped for batch in batches)
    return (report_gaps(+missing, dropped, nan_policy),) if dropped else ()


def _sample(rows: pd.DataFrame | pd.Series, request: Request, mean: float | None) -> Dataset:
    table = with_weights(as_table(rows, request), request, mean)
    dataset = Dataset(replace(table, layout=table.layout.of_rows(None)), request)
    return dataset.shifted(-request.mu) if request.mu else dataset
