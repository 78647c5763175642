"""Finding that a table has few distinct rows, so that it can be resampled as a counted one.

The choice depends on the whole table alone, and the distinct rows are put in the order of their
values. So a table gives the same answer in memory and on disk, however it is partitioned.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ..errors import InputError
from ..frames import joined
from ..kernels.counts import HEAVY, tally
from .columns import Labels
from .counted import Counted
from .dataset import Dataset
from .source import Batches, Source
from .table import COUNTS, Table

FEWEST_ROWS = 1000
"""Fewer rows than this are resampled in less time than a few binomials take."""

GAIN = 3
"""Rows are counted if that makes drawing them at least this many times as quick."""

MOST_HELD = 2**21
"""They are not counted if more rows than this would still be drawn one by one."""

_NO_CODES = np.empty(0, np.int64)


def counted_if_tied(source: Source) -> Source:
    """Return the distinct rows of `source` with their counts, or `source` if they are too many."""
    drawn_together = source.request.groups is not None or source.pairs is not None
    if source.n < FEWEST_ROWS or drawn_together or source.sample.table.counts is not None:
        return source
    most, found = min(source.n // GAIN, MOST_HELD), None
    for piece in _pieces(source, most):
        try:
            found = piece and _merged([piece] if found is None else [found, piece])
        except InputError:  # Some column's values have no order.
            return source
        if found is None or np.minimum(found.columns[COUNTS], HEAVY).sum() > most:
            return source
    assert found is not None
    found = replace(found, layout=found.layout.of_rows(None))
    return Counted(Dataset(found, source.request, source.notes), source)


def _pieces(source: Source, most: int) -> Iterator[Table | None]:
    """Yield the distinct rows of each batch.

    Data on disk are read in growing waves of parts, so that little is read if they are not tied.
    """
    at_hand = _distinct(source.sample.table, most)
    if source.in_memory or at_hand is None:  # If a sample has too many, so has the whole.
        yield at_hand
        return
    runs, size = [batches for batches, _ in source.runs(source.n)], 1
    while runs:
        wave, runs, size = runs[:size], runs[size:], min(2 * size, 16)
        for pieces in list(source.map("counting rows", partial(_of_batches, most), wave)):  # type: ignore[arg-type]
            yield from pieces


def _of_batches(most: int, batches: Batches) -> list[Table | None]:
    found: list[Table | None] = []
    for table, _ in batches():
        found.append(_distinct(table, most))
        if found[-1] is None:
            break
    return found


def _distinct(table: Table, most: int) -> Table | None:
    """Return each distinct row once, with its count, or None if they would be slow to draw.

    Columns of floats come first, since they are the likeliest to have no ties.
    """
    columns = sorted(table.columns.values(), key=lambda v: "iuf".find(v.dtype.kind), reverse=True)
    codes = _NO_CODES
    for number, values in enumerate(columns, 1):
        if values.dtype.kind in "iuf":
            bits = np.ascontiguousarray(values).view(np.int64)
        else:
            try:
                bits = values.astype(np.int64) if values.dtype == bool else pd.factorize(values)[0]
            except TypeError:  # The values cannot be hashed.
                return None
        firsts, counts, codes = tally(bits, codes, most, number < len(columns))
        if not len(firsts):
            return None
    return table.take(firsts).with_columns({COUNTS: counts})


def _merged(pieces: list[Table]) -> Table:
    """Return the distinct rows of all `pieces` in the order of their values, with their counts."""
    columns = {label: joined([p.columns[label] for p in pieces]) for label in pieces[0].columns}
    counts = columns.pop(COUNTS)
    cells = Labels.crossing([Labels.of(values) for values in columns.values()])
    totals = np.bincount(cells.codes, counts).astype(np.int64)
    return replace(pieces[0], columns=columns).take(cells.examples).with_columns({COUNTS: totals})
