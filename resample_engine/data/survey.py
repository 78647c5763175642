"""The first pass over data on disk: it checks them, counts their labels and takes a sample."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..frames import Column, joined
from ..names import find_columns
from ..scheduler import Runner, check_cancelled
from .columns import Labels, Role, report_gaps
from .dataset import CLUSTERS, STRATA, Dataset, Request
from .layouts import Frame
from .partitions import Source
from .reading import as_table, drop_gaps
from .sampling import first_rows, telling_rows
from .stored import BY, Reader, Stored, cells_of, checksum, stacked
from .table import Table

SAMPLE_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class _Batch:
    """What one frame of a partition holds. `counts` and `labels` are by cell."""

    checksum: int
    size: int
    missing: dict[Hashable, int]
    dropped: int
    counts: np.ndarray
    labels: dict[Role, Column]
    sample: pd.DataFrame


def survey(data: Any, request: Request, runner: Runner) -> Dataset | Stored:
    """Check data on disk. They are loaded if the request itself needs all rows."""
    if arrays := [role.name for role in (STRATA, CLUSTERS) if request.label_column(role) == role]:
        without: dict[str, Any] = dict.fromkeys(arrays)
        unlabelled = _survey(data, replace(request, **without), runner)
        reason = "labels given as an array, and not as a column's name, need all rows at once"
        return replace(unlabelled, request=request).load(reason)
    stored = _survey(data, request, runner)
    if request.by is not None and request.together and not request.stacked:
        return stored.load("pairing rows needs them all")
    return stored


def _survey(data: Any, request: Request, runner: Runner) -> Stored:
    with runner.on_own_cluster():
        readers = _readers(Source.of(data), request)
    wanted = max(16, SAMPLE_ROWS // max(1, sum(r.partition.batches for r in readers)))
    found = list(runner.map("survey of the data", partial(_look_through, wanted), readers))
    batches = [batch for each in found for batch in each]
    notes = _gap_notes(batches, request.nan_policy)
    filled = [batch for batch in batches if len(batch.counts)]
    if not filled:
        raise InputError("The data have no rows" + (" without missing values." if notes else "."))
    labels = {r: Labels.of(joined([b.labels[r] for b in filled])) for r in filled[0].labels}
    splitting = [labels[role] for role in _splitting(labels)]
    return Stored(
        request=request,
        sample=_sample(stacked([batch.sample for batch in filled], readers[0].series), request),
        readers=[replace(r, checksums=[b.checksum for b in bs]) for r, bs in zip(readers, found)],
        bounds=[0, *accumulate(sum(len(batch.counts) for batch in each) for each in found)],
        counts=np.concatenate([batch.counts for batch in filled]),
        by=labels.get(BY),
        domains=Labels.crossing(splitting) if splitting else None,
        strata=labels.get(STRATA),
        clusters=labels.get(CLUSTERS),
        notes=notes,
        size=sum(batch.size for batch in batches),
        runner=runner,
    )


def _readers(source: Source, request: Request) -> list[Reader]:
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
    cells, count = cells_of(labels.values(), len(table))
    firsts = first_rows(cells) if count > 1 else [0]
    telling = [table.columns[label] for label in table.shown]
    rows = telling_rows(telling, len(table), wanted)
    if splitting := [labels[role][firsts] for role in _splitting(labels)]:
        domains = cells_of(splitting, count)[0]
        rows = np.union1d(rows, np.take(firsts, first_rows(domains)))
    return batch(
        np.bincount(cells) if count > 1 else np.array([len(table)]),
        {role: values[firsts] for role, values in labels.items()},
        pd.DataFrame(table.take(rows).columns),
    )


def _splitting(roles: Iterable[Role]) -> list[Role]:
    """Return the roles whose labels are crossed into domains."""
    return [role for role in roles if role not in (STRATA, CLUSTERS)]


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


def _sample(rows: pd.DataFrame | pd.Series, request: Request) -> Dataset:
    table = as_table(rows, request)
    if isinstance(table.layout, Frame):
        table = replace(table, layout=replace(table.layout, source=None))
    dataset = Dataset(table, request)
    return dataset.shifted(-request.mu) if request.mu else dataset
