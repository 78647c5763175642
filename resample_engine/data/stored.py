"""Data that stay on disk. One pass surveys them, and from then on only tasks read their rows."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, RunError
from ..scheduler import Runner
from .columns import Column, Labels, Role, as_column, report_gaps
from .dataset import GROUPS, STRATA, Dataset, Part, Request
from .layouts import Frame
from .names import find_column
from .partitions import Source, is_stored
from .reading import as_table, drop_gaps, read
from .table import Table

__all__ = ["Stored", "is_stored", "survey"]

BY = Role("by")
SAMPLE_ROWS = 20_000
MOST_LEVELS = 2000
"""A column with no more distinct values than this has each of them in the sample."""


@dataclass(frozen=True, eq=False)
class _Reader:
    """Reads one partition as a checked table. `rows` is how many it had when it was surveyed."""

    frame: Callable[[], pd.DataFrame]
    request: Request
    series: bool
    rows: int | None = None

    def raw(self) -> Any:
        frame = self.frame()
        return frame.iloc[:, 0] if self.series else frame

    def digest(self) -> str:
        rows = pd.util.hash_pandas_object(self.frame(), index=False)
        return hashlib.blake2b(rows.to_numpy().tobytes()).hexdigest()

    def labels(self, table: Table) -> dict[Role, Column]:
        found = {
            role: table.columns.get(self.request.label_column(role)) for role in (STRATA, GROUPS)
        }
        found[BY] = self.request.grouping(table)
        return {role: values for role, values in found.items() if values is not None}

    def load(self, mu: float, first: np.ndarray | None) -> tuple[Table, np.ndarray]:
        """The complete rows and their cells, with `mu` taken from the cells that are `first`."""
        table = drop_gaps(as_table(self.raw(), self.request))[0]
        if len(table) != self.rows:
            raise RunError(
                f"A partition had {self.rows:,} rows and now has {len(table):,}. The data must not "
                "change, or be random, while they are resampled."
            )
        cells = _cells(self.labels(table).values(), len(table))
        if mu:
            dataset = Dataset(table, replace(self.request, by=None))
            table = dataset.shifted(-mu if first is None else -mu * first[cells, None]).table
        return table, cells


def _cells(labels: Iterable[Column], n: int) -> np.ndarray:
    """A code for each combination of labels, in order of first appearance."""
    cells = None
    for values in labels:
        codes, levels = pd.factorize(values)
        cells = codes if cells is None else pd.factorize(cells * len(levels) + codes)[0]
    return np.broadcast_to(np.int64(0), n) if cells is None else cells


def _first_rows(codes: np.ndarray) -> np.ndarray:
    """Where each code first appears, given codes in order of first appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


@dataclass(frozen=True, eq=False)
class _Survey:
    """What one partition holds."""

    missing: dict[Hashable, int]
    dropped: int
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    labels: dict[Role, Column] = field(default_factory=dict)
    sample: pd.DataFrame | None = None
    size: int = 0


def _survey(wanted: int, reader: _Reader) -> _Survey:
    table, missing, dropped = drop_gaps(as_table(reader.raw(), reader.request))
    if not len(table):
        return _Survey(missing, dropped)
    labels = reader.labels(table)
    cells = _cells(labels.values(), len(table))
    firsts, counts = (
        (_first_rows(cells), np.bincount(cells)) if labels else ([], np.array([len(table)]))
    )
    rows = [np.arange(0, len(table), -(-len(table) // wanted))]
    shown = [table.columns[label] for label in table.shown]
    rows += [_telling_rows(values) for values in shown + [v for r, v in labels.items() if r == BY]]
    taken = table.take(np.unique(np.concatenate(rows))).columns
    size = sum(
        8 * len(table) if v.dtype.kind in "biuf" else v.nbytes + 8 * len(table)
        for v in table.columns.values()
    )
    own = {role: values[firsts] for role, values in labels.items()}
    return _Survey(missing, dropped, counts, own, pd.DataFrame(taken), size)


def _telling_rows(values: Column) -> np.ndarray:
    """A row for each level, or if a number has too many, for each extreme."""
    numeric = values.dtype.kind in "biuf"
    if not numeric or len(pd.unique(values[: 4 * MOST_LEVELS])) <= MOST_LEVELS:
        codes, levels = pd.factorize(values)
        if not numeric or len(levels) <= MOST_LEVELS:
            return _first_rows(codes)[: 2 * MOST_LEVELS]
    return np.array([values.argmin(), values.argmax()])


def _joined(columns: list[Column]) -> Column:
    """One column from its partitions'. Categories are united, in order where they have one."""
    if all(isinstance(values, pd.Categorical) for values in columns):
        same = all(values.categories.equals(columns[0].categories) for values in columns)
        return pd.api.types.union_categoricals(
            columns, sort_categories=not same, ignore_order=not same
        )
    return as_column(pd.concat([pd.Series(values, copy=False) for values in columns]))


def _stacked(frames: list[Any], series: bool) -> Any:
    frames = [pd.DataFrame(frame) for frame in frames]
    frames = [frame for frame in frames if len(frame)]
    frame = pd.DataFrame(
        {c: _joined([as_column(f[c]) for f in frames]) for c in frames[0]}, copy=False
    )
    return frame.iloc[:, 0].rename(None) if series else frame


@dataclass(frozen=True, eq=False)
class Stored:
    """Surveyed data on disk. Labels are per cell, as `Part` explains, and `counts` sizes the cells.

    Attributes
    ----------
    sample
        Some of the rows, with every level and every extreme among them.
    size
        About how many bytes the used columns take in memory.
    """

    request: Request
    sample: Dataset
    readers: list[_Reader]
    bounds: np.ndarray
    counts: np.ndarray
    by: Labels | None
    strata: Labels | None
    clusters: Labels | None
    notes: tuple[str, ...]
    size: int
    runner: Runner
    _memory: list[Dataset] = field(default_factory=list)

    pairs = None

    @property
    def n(self) -> int:
        return int(self.counts.sum())

    def identity(self) -> object:
        """What tells these data from others, for a checkpoint. It takes a pass."""
        return list(self.map("fingerprint of the data", _Reader.digest, self.readers))

    def parts(self, rows: int) -> list[Part]:
        """The partitions that have rows, whatever `rows` would suit."""
        first = None if self.by is None else self.by.codes == 0
        found = []
        for reader, low, high in zip(self.readers, self.bounds, self.bounds[1:]):
            own = None if first is None or not self.request.mu else first[low:high]
            found.append(Part(partial(reader.load, self.request.mu, own), slice(low, high)))
        return found

    def map(self, name: str, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        with self.runner.again() as runner:
            yield from runner.map(name, function, items)

    def load(self, reason: str) -> Dataset:
        """All rows in memory. If they do not fit, the error gives `reason`."""
        if not self._memory:
            import psutil

            free = psutil.virtual_memory().available
            if 5 * self.size > min(free, _memory_limit()):
                raise InputError(
                    f"The data are too large for this: {reason}, and working on {self.n:,} rows "
                    f"({self.size / 1e9:.2g} GB) takes more memory than is free. Plugins built on "
                    "sums (mean, t_stat, ratio, ols, or your own rs.Sums) stream data of any size; "
                    "otherwise, pass a random sample of the rows."
                )
            frames = list(self.map("loading", _Reader.raw, self.readers))
            dataset = read(_stacked(frames, self.readers[0].series), self.request)
            self._memory.append(replace(dataset, notes=self.notes or dataset.notes))
        return self._memory[0]


def _memory_limit() -> int:
    from distributed.system import MEMORY_LIMIT  # It heeds containers and ulimit.

    return MEMORY_LIMIT


def survey(data: Any, request: Request, runner: Runner) -> Dataset | Stored:
    """Check data on disk, and count their labels."""
    for role in STRATA, GROUPS:
        if request.label_column(role) == role:
            raise InputError(f"For data on disk, {role} must be the name of a column.")
    source = Source.of(data)
    named = request.named_columns
    columns = (
        source.columns
        if named is None
        else dict.fromkeys(find_column(c, source.columns) for c in named)
    )
    series = source.series and named is None
    readers = [_Reader(frame, request, series) for frame in source.readers(list(columns))]
    look = partial(_survey, max(16, SAMPLE_ROWS // max(1, len(readers))))
    surveys = list(runner.map("survey of the data", look, readers))
    missing = sum((Counter(each.missing) for each in surveys), Counter())
    dropped = sum(each.dropped for each in surveys)
    notes = (report_gaps(missing, dropped, request.nan_policy),) if dropped else ()
    held = [(r, each) for r, each in zip(readers, surveys) if each.sample is not None]
    if not held:
        raise InputError("The data have no rows" + (" without missing values." if notes else "."))
    found = [each for _, each in held]
    labels = {
        role: Labels.of(_joined([each.labels[role] for each in found])) for role in found[0].labels
    }
    sample = as_table(_stacked([each.sample for each in found], series), request)
    if isinstance(sample.layout, Frame):
        sample = replace(sample, layout=replace(sample.layout, source=None))
    stored = Stored(
        request,
        Dataset(sample, request).shifted(-request.mu) if request.mu else Dataset(sample, request),
        [replace(reader, rows=int(each.counts.sum())) for reader, each in held],
        np.cumsum([0, *(len(each.counts) for each in found)]),
        np.concatenate([each.counts for each in found]),
        labels.get(BY),
        labels.get(STRATA),
        labels.get(GROUPS),
        notes,
        sum(each.size for each in found),
        runner,
    )
    pairs_rows = request.by is not None and request.together and not request.stacked
    return stored.load("pairing rows in order needs them all") if pairs_rows else stored
