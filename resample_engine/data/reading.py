"""From data in memory, in any of its forms, to a checked `Dataset`."""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..compat import isolated
from ..errors import InputError
from ..frames import Column, as_column, column_at, joined
from ..io.streams import as_pandas
from ..names import find_columns
from .amounts import amounts, expanded, kept_rows, with_counts, with_own_weights
from .columns import Role, as_numbers, gaps, report_gaps
from .dataset import Dataset
from .layouts import (
    SAMPLE,
    VALUES,
    Frame,
    Matrix,
    Paired,
    PairedTables,
    Sample,
    Stacked,
    StackedTables,
)
from .pairs import as_pairs
from .request import CLUSTERS, DESIGN, Request
from .table import COUNTS, ROW, WEIGHTS, Table


def read(data: Any, request: Request) -> Dataset:
    """Check `data`, and keep what `request` uses of it."""
    request = request.for_data(data)
    dataset = checked(as_table(data, request), request)
    return _noting_pairs(dataset) if dataset.is_stacked and not dataset.is_wide_tuple else dataset


def checked(table: Table, request: Request) -> Dataset:
    """Return the complete rows of `table`, arranged as `request` asks."""
    if (counts := amounts(table, request, COUNTS)) is not None and not counts.all():
        table = kept_rows(table, np.flatnonzero(counts))
    table, missing, dropped = drop_gaps(table, request)
    notes = [report_gaps(missing, dropped, request.nan_policy)] if dropped else []
    if not len(table):
        raise InputError("The data have no rows" + (" without missing values." if notes else "."))
    table = with_own_weights(with_counts(table, request), request)
    if isinstance(table.layout, Paired) and request.stacked:
        table = _interleaved(expanded(table, "stacking pairs needs every row"), table.layout)
    dataset = Dataset(table, request, tuple(notes))
    if isinstance(table.layout, Stacked):
        assert dataset.by is not None
        if not (sizes := dataset.by.sizes).all():
            raise InputError(f"Sample {sizes.argmin() + 1} of the tuple has no values.")
    elif request.by is not None and request.together and not request.stacked:
        dataset = as_pairs(replace(dataset, table=expanded(table, "pairing rows needs them all")))
    return dataset.shifted(-request.mu) if request.mu else dataset


def is_samples(data: Any) -> bool:
    """Whether `data` is a tuple of samples, and not just a tuple of values."""
    return isinstance(data, tuple) and any(np.iterable(s) and not isinstance(s, str) for s in data)


def is_one_sample(data: Any) -> bool:
    """Whether `data` is a flat array, Series or sequence of values."""
    if isinstance(data, list | tuple | range):
        return not (len(data) and np.iterable(data[0]) and not isinstance(data[0], str))
    return getattr(data, "ndim", None) == 1


def as_table(data: Any, request: Request) -> Table:
    """Return the used columns of `data`, unchecked."""
    table = _as_table(as_pandas(data, request.named_columns), request)
    return _with_index(table, data) if request.indexed else table


def _with_index(table: Table, data: Any) -> Table:
    samples = data if is_samples(data) else (data,)
    indexes = [s.index for s in samples if isinstance(s, pd.DataFrame | pd.Series)]
    if isinstance(table.layout, Stacked) and len(indexes) == len(samples):
        indexes = [indexes[0].append(indexes[1:])]
    if not indexes or len(indexes[0]) != len(table):
        return table
    return replace(table.with_columns({ROW: np.arange(len(table))}), index=indexes[0])


def _as_table(data: Any, request: Request) -> Table:
    if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        try:
            data = pd.DataFrame(_with_arrays(data) if isinstance(data, Mapping) else data)
        except ValueError as error:
            raise InputError(f"The data must be columns of one length: {error}.") from None
    if isinstance(data, pd.DataFrame):
        return _from_frame(isolated(data), request, array=False)
    if is_samples(data):
        table = _from_samples(data, request)
    elif (values := _copied(data)).ndim == 2:
        if isinstance(data, list) and len(data) <= 5 and values.shape[1] > 100 * len(data):
            raise InputError(
                f"The data are a list of {len(data)} sequences of {values.shape[1]:,} values, "
                "which may be samples or the rows of a table. For several samples, pass a tuple: "
                "(a, b). For a table, pass np.array(data)."
            )
        return _from_frame(pd.DataFrame(values, copy=False), request, array=True)
    elif request.columns is not None and isinstance(data, pd.Series) and data.name is not None:
        return _from_frame(data.copy().to_frame(), request, array=False)
    else:
        table = Table({VALUES: values}, _sample(data), (VALUES,), (VALUES,))
    if request.columns is not None:
        raise InputError(
            f"The statistic uses the columns {list(request.columns)}, but the data are bare "
            "samples. Pass a DataFrame, or leave out the column or formula."
        )
    return _with_label_arrays(table, request)


def drop_gaps(table: Table, request: Request) -> tuple[Table, dict[Hashable, int], int]:
    """Return the complete rows, each column's count of missing values, and the rows dropped."""
    allowed = request.kept_gaps
    found = {label: rows for label, rows in gaps(table.columns).items() if label not in allowed}
    if not found:
        return table, {}, 0
    kept = np.flatnonzero(~np.logical_or.reduce(list(found.values())))
    complete = kept_rows(table, kept)
    # Long integers were objects only because of their gaps.
    complete = complete.with_columns({label: as_column(complete.columns[label]) for label in found})
    return complete, {k: int(v.sum()) for k, v in found.items()}, len(table) - len(kept)


def snapshot(data: Any) -> Any:
    """Return a copy of arrays or tables, such that changing either leaves the other alone."""
    if isinstance(data, tuple):
        return tuple(map(snapshot, data))
    if isinstance(data, pd.DataFrame | pd.Series):
        return isolated(data)
    return copy.copy(data) if isinstance(data, np.ndarray | list) else data


def _with_arrays(columns: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
    """Convert lists first, because pandas would round long integers beside a gap."""
    return {k: as_column(v) if isinstance(v, list | tuple) else v for k, v in columns.items()}


def _copied(data: Any) -> Column:
    """Return a copy, so that the result is safe from later changes to `data`."""
    try:
        values = as_column(data)
    except ValueError:
        raise InputError(
            "The data's rows differ in length. For several samples, pass a tuple: (a, b)."
        ) from None
    if values.ndim not in (1, 2):
        raise InputError(
            f"data is a {type(data).__name__} with {values.ndim} dimensions. Pass a list or "
            "array, a tuple of samples, a DataFrame or a path."
        )
    return values.copy()


def _sample(data: Any) -> Sample:
    return Sample(True, data.name) if isinstance(data, pd.Series) else Sample()


def _from_frame(frame: pd.DataFrame, request: Request, *, array: bool) -> Table:
    labels = frame.columns.tolist()
    shown = tuple(dict.fromkeys(labels if request.columns is None else request.columns))
    if not shown:
        raise InputError("The data have no columns.")
    sorters, grouped = request.design_columns, request.label_columns(CLUSTERS)
    used = [*shown, *request.by_columns, *sorters]
    places = dict(zip(labels, range(len(labels))))
    named = [label for label in used if not isinstance(label, Role)]
    exact = len(places) == len(labels) and all(label in places for label in named)
    if not exact and (in_index := [c for c in frame.index.names if c in set(named) - {*places}]):
        raise InputError(
            f"{in_index[0]!r} is in the index, and is not a column. Pass data.reset_index()."
        )
    spelt = dict(zip(named, named if exact else find_columns(named, labels)))
    aside = {spelt[label] for label in request.by_columns}
    if request.columns is None:
        aside |= {spelt[label] for label in sorters if label in spelt}
    clusters = spelt.get(grouped[-1]) if grouped else None
    seen = [label for label in shown if spelt[label] == clusters]
    in_use = seen and request.columns is not None and not request.relabel
    table = Table(
        {label: as_column(column_at(frame, places[own])) for label, own in spelt.items()},
        Frame(frame, spelt, array=array, picked=request.columns is not None),
        shown,
        measured=tuple(label for label in shown if spelt[label] not in aside),
        relabelled=None if in_use or clusters is None else [*seen, grouped[-1]][0],
    )
    return _with_label_arrays(table, request)


def _from_samples(data: tuple[Any, ...], request: Request) -> Table:
    samples = [_copied(_numeric(s) if isinstance(s, pd.DataFrame) else s) for s in data]
    if len({sample.ndim for sample in samples}) > 1:
        raise InputError(
            "The samples of a tuple must all be one-dimensional, or all have the same columns. "
            "Pass a table by itself."
        )
    sizes = [len(sample) for sample in samples]
    if request.together:
        _check_pairs(data, sizes)
    if samples[0].ndim == 2:
        return _from_matrices(data, samples, request.together)
    layouts = tuple(map(_sample, data))
    if not request.together:
        which = np.arange(len(sizes)).repeat(sizes)
        columns: dict[Hashable, Column] = {VALUES: _end_to_end(samples), SAMPLE: which}
        return Table(columns, Stacked(layouts), (VALUES,), (VALUES,))
    labels = tuple(Role(f"sample {s + 1}") for s in range(len(samples)))
    return Table(dict(zip(labels, samples)), Paired(layouts), labels, labels)


def _check_pairs(data: tuple[Any, ...], sizes: list[int]) -> None:
    if len(set(sizes)) > 1:
        raise InputError(f"Paired samples must have one length, but these have {sizes}.")
    indexed = [sample for sample in data if isinstance(sample, pd.Series | pd.DataFrame)]
    if not all(sample.index.equals(indexed[0].index) for sample in indexed):
        raise InputError(
            f"The paired {type(indexed[0]).__name__.replace('Frame', 'Frames')} have different "
            "indexes, so it is unclear which values go together. "
            "Align them first, or pass their .to_numpy() to pair them by position."
        )


def _numeric(frame: pd.DataFrame) -> np.ndarray:
    """Return the values of a sample that is a table, whose columns must all hold numbers."""
    if not all(dtype.kind in "biuf" for dtype in set(frame.dtypes)):
        for label, values in frame.items():
            as_numbers(as_column(values.dropna()), label)
    return frame.to_numpy(np.float64, na_value=np.nan)


def _from_matrices(data: tuple[Any, ...], samples: list[Any], together: bool) -> Table:
    """Return 2-D samples as one table. The columns of DataFrames are matched by their labels."""
    widths = [sample.shape[1] for sample in samples]
    if len(set(widths)) > 1 or not widths[0]:
        raise InputError(
            f"The samples have {widths} columns, but must all have the same ones. A sample's "
            "observations go in its rows."
        )
    frames = {s: each.columns for s, each in enumerate(data) if isinstance(each, pd.DataFrame)}
    index = next(iter(frames.values()), pd.RangeIndex(widths[0]))
    for s, own in frames.items():
        if own.has_duplicates or len(odd := index.symmetric_difference(own, sort=False)):
            odd = own[own.duplicated()] if own.has_duplicates else odd
            raise InputError(f"Each sample must have the same columns, once each. See {odd[0]!r}.")
        samples[s] = samples[s][:, own.get_indexer(index)]
    labels = tuple(index.tolist())
    layouts = tuple(Matrix(s in frames, labels) for s in range(len(samples)))
    if together:
        shown = tuple(
            Role(f"column {c} of sample {s + 1}") for s in range(len(data)) for c in labels
        )
        columns: dict[Hashable, Column] = dict(zip(shown, _columns_of(np.hstack(samples))))
        return Table(columns, PairedTables(layouts, labels), shown, shown)
    stacked: dict[Hashable, Column] = dict(zip(labels, _columns_of(np.vstack(samples))))
    stacked[SAMPLE] = np.arange(len(samples)).repeat([len(sample) for sample in samples])
    return Table(stacked, StackedTables(layouts, labels), labels, labels)


def _columns_of(matrix: np.ndarray) -> Iterator[Column]:
    return map(as_column, np.ascontiguousarray(matrix.T))


def _end_to_end(samples: Sequence[Column]) -> np.ndarray:
    arrays = [np.asarray(sample) for sample in samples]
    kinds = {array.dtype.kind for array in arrays}
    if len(kinds) > 1 and kinds & set("mM"):
        raise InputError("Some samples hold times and others do not. Convert the times to numbers.")
    return joined(arrays) if kinds <= set("biuf") else np.concatenate(arrays)


def _with_label_arrays(table: Table, request: Request) -> Table:
    for role in DESIGN:
        if (given := getattr(request, role.name)) is None:
            continue
        if (named := request.label_columns(role))[0] is role:
            kind = "number" if role in (WEIGHTS, COUNTS) else "label"
            parts = given if is_samples(given) else None
            labels = _copied(given if parts is None else _end_to_end([*map(_copied, parts)]))
            if labels.shape != (len(table),):
                raise InputError(
                    f"{role} has the shape {labels.shape}, but needs one {kind} for each of the "
                    f"{len(table)} rows."
                )
            table = table.with_columns({role: labels})
        elif named[0] not in table.columns:
            raise InputError(
                f"{role}={given!r} names a column, but the data are bare samples. Pass an array."
            )
    return table


def _interleaved(table: Table, layout: Paired) -> Table:
    """Return paired samples in one column, a pair at a time."""
    n, count = len(table), len(layout.samples)
    columns = {k: v.repeat(count) for k, v in table.columns.items() if k not in table.shown}
    which = np.tile(np.arange(count), n)
    if isinstance(layout, PairedTables):
        labels = layout.labels
        columns |= zip(labels, _columns_of(table.numbers(table.shown).reshape(n * count, -1)))
        return Table(
            columns | {SAMPLE: which}, StackedTables(layout.samples, labels), labels, labels
        )
    stacked = _end_to_end([table.columns[label] for label in table.shown])
    columns |= {VALUES: stacked.reshape(count, n).T.ravel(), SAMPLE: which}
    return Table(columns, Stacked(layout.samples), (VALUES,), (VALUES,))


def _noting_pairs(dataset: Dataset) -> Dataset:
    """Return `dataset`, with a note if its independent samples look paired."""
    assert dataset.by is not None
    sizes, values = dataset.by.sizes, dataset.table.columns[VALUES]
    pairable = len(sizes) == 2 and sizes[0] == sizes[1] > 3 and values.dtype.kind in "if"
    if dataset.request.together or not pairable or dataset.counts is not None:
        return dataset
    with np.errstate(all="ignore"):
        first, second = (half - half.mean() for half in values.reshape(2, -1))
        r = (first * second).sum() / math.sqrt((first**2).sum()) / np.sqrt((second**2).sum())
    if not (abs(r) > 0.5 and r * r * (sizes[0] - 2) > 16 * (1 - r * r)):
        return dataset
    note = (
        f"The samples are treated as independent, but they have one length and a correlation of "
        f"{r:.2f}. If they are paired, say paired=True (in a permutation test, "
        "permute='within_pairs')."
    )
    return replace(dataset, notes=(*dataset.notes, note))
