"""A quick route for large text files that a program wrote, with the results of the careful one.

The file's first and last lines go through the careful route, which finds the header, the footnotes
and each column's type. One pass over the bytes shows that no row in between needs care, and pandas
then parses only the wanted columns. At any doubt the route gives up, and the file is read whole.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..compat import exact_float_options
from ..errors import InputError
from ..frames import EXACT_INTEGERS
from .cells import MISSING, MISSING_NUMBER, SAMPLE_CELLS, Cells, is_missing, is_number
from .grid import SAMPLE_ROWS, Selection
from .text import grid_of_text
from .totals import TOTAL_WORDS, may_end_in_sum

LARGE_BYTES = 2**24
"""A smaller file is read sooner than the compiled scan is loaded."""

_HEAD_LINES = SAMPLE_ROWS + SAMPLE_CELLS
_TAIL_BYTES = 2**16


class _NeedsCare(Exception):
    """The file has something that only the careful route handles."""


def read_large(
    path: Path, wanted: list[str] | None, labels: list[str], decimal: str | None
) -> pd.DataFrame | None:
    """Return the table in an uncompressed text file, or None if it needs the careful route."""
    try:
        sample = _Sample.of(path)
        selection = Selection.of(sample.table, sample.separator, wanted, labels, decimal)
        return _read_rows(path, sample, selection)
    except (
        _NeedsCare,
        InputError,
        ValueError,
        OverflowError,
    ):  # The careful route gives the cause.
        return None


@dataclass(frozen=True)
class _Sample:
    """The table in a file's first and last lines, and where the rows of data lie in the file."""

    table: list[Cells]
    separator: str
    header_lines: int
    data_bytes: slice
    has_footer: bool

    @classmethod
    def of(cls, path: Path) -> _Sample:
        size = path.stat().st_size
        with path.open("rb") as file:
            head = list(islice(file, _HEAD_LINES))
            if 2 * file.tell() > size - _TAIL_BYTES:
                raise _NeedsCare
            file.seek(size - max(_TAIL_BYTES, 4 * len(head[-1])))
            tail = file.readlines()[1:]
        # A cut inside a quoted cell leaves an odd number of quotes.
        if not tail or any(b"".join(lines).count(b'"') % 2 for lines in (head, tail)):
            raise _NeedsCare
        grid = grid_of_text(b"".join(head + tail).decode("utf-8-sig"))
        table = grid.table()
        if len(table) < len(grid.columns) or grid.separator == " " or may_end_in_sum(table):
            raise _NeedsCare
        above, below = table[0].rows[0] - 1, len(grid.columns[0]) - table[0].rows[-1]
        if below >= len(tail) or not head[above - 1].strip():
            raise _NeedsCare
        header, footer = head[:above], tail[len(tail) - below :]
        # These were counted as rows, so each must be one line.
        if any(line.count(b'"') % 2 or b"\r" in line.rstrip() for line in header + footer):
            raise _NeedsCare
        data_bytes = slice(sum(map(len, header)), size - sum(map(len, footer)))
        return cls(table, grid.separator, above, data_bytes, any(map(bytes.strip, footer)))


def _scan(path: Path, sample: _Sample) -> tuple[int, np.ndarray, bool]:
    """Return the number of rows, which columns have leading zeros, and whether cells are bare.

    Cells are bare if none has quotes or spaces around it.
    """
    from ..kernels.text import BLOCK, count_plain_rows

    text = np.asarray(np.memmap(path, np.uint8, "r"))[sample.data_bytes]
    cut = (len(text) // BLOCK - 1) * BLOCK
    end = text[cut:].tobytes().removesuffix(b"\n") + b"\n"
    words = np.array([int.from_bytes(word[:8].encode(), "little") for word in TOTAL_WORDS])
    flags = np.zeros(len(sample.table) + 1, bool)
    rows = count_plain_rows(
        text[: cut + BLOCK],
        np.frombuffer(end.ljust(3 * BLOCK, b"_"), np.uint8),
        ord(sample.separator),
        words,
        np.unique(words & 0xFFFF),
        flags,
    )
    if rows < 0:
        raise _NeedsCare
    return rows, flags[:-1], not flags[-1]


class _Parse(Enum):
    """How pandas parses a column: the type that it is told, and the cells that are missing."""

    INTEGERS = None, MISSING_NUMBER
    FLOATS = "float64", MISSING_NUMBER
    TRUTHS = None, ()
    TEXT = None, MISSING  # pandas is slower if it is told that a column is text.
    # These two leave the conversion to the careful route: of each level, or of each cell.
    LEVELS = "category", ()
    CELLS = "str", ()


def _read_rows(path: Path, sample: _Sample, selection: Selection) -> pd.DataFrame:
    rows, leading_zeros, bare = _scan(path, sample)
    ways = {
        place: _how_to_parse(
            sample.table[place], place in selection.labels, leading_zeros[place], bare
        )
        for place in selection.places
    }
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        parsed = pd.read_csv(
            path,
            sep=sample.separator,
            # pandas takes up to twice as long if it is told to skip the header too.
            skiprows=sample.header_lines - 1,
            header=0,
            names=range(len(sample.table)),
            nrows=rows if sample.has_footer else None,
            usecols=list(ways) if len(ways) < len(sample.table) else None,
            dtype={place: way.value[0] for place, way in ways.items() if way.value[0]},
            keep_default_na=False,
            na_values={place: list(way.value[1]) for place, way in ways.items()},
            **exact_float_options(),
        )
    if len(parsed) != rows:
        raise _NeedsCare
    values = {place: parsed[place] for place in ways}
    for place, way in ways.items():
        if way is _Parse.INTEGERS:
            _check_integers(values[place], place in selection.labels)
        elif way is _Parse.TRUTHS and values[place].dtype != bool:
            raise _NeedsCare
        elif way is _Parse.TEXT:
            values[place] = _checked_text(values[place])
        elif way in (_Parse.LEVELS, _Parse.CELLS):
            values[place] = _converted(values[place], place, selection, bare)
    return selection.frame([values[place] for place in selection.places], rows)


def _how_to_parse(sample: Cells, is_label: bool, has_leading_zeros: bool, bare: bool) -> _Parse:
    """Leave a column to pandas alone only if its text has nothing more to tell."""
    plain = sample.plain_type()
    if plain == "int64" and not has_leading_zeros:
        return _Parse.INTEGERS
    if plain == "float64" and not is_label:
        return _Parse.FLOATS
    if plain in ("str", "bool") and bare:
        return _Parse.TEXT if plain == "str" else _Parse.TRUTHS
    # pandas converts the levels of a category if they all look like numbers or truth values.
    levels = sample.written.unique().to_pylist()
    if 2 * len(levels) > len(sample.rows) or all(map(_may_be_converted, levels)):
        return _Parse.CELLS
    return _Parse.LEVELS


def _may_be_converted(level: str) -> bool:
    return is_number(level) or is_missing(level) or level.strip().lower() in ("true", "false")


def _check_integers(column: pd.Series, is_label: bool) -> None:
    """Give up if a column that began as integers holds anything else, apart from gaps."""
    if column.dtype == np.int64:
        return
    if column.dtype != np.float64:
        raise _NeedsCare
    values = column.to_numpy()
    if is_label or (np.abs(values) >= EXACT_INTEGERS).any() or (np.floor(values) < values).any():
        raise _NeedsCare


def _cells(text: pd.Series | pd.Index) -> Cells:
    array = pa.array(text, pa.string(), from_pandas=True)
    chunks = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    return Cells("", chunks, np.arange(len(array)))


def _checked_text(column: pd.Series) -> pd.Series:
    """Give up if a column that began as text goes on as numbers."""
    if pd.api.types.infer_dtype(column) != "string" or _cells(column).looks_numeric():
        raise _NeedsCare
    return column.infer_objects()


def _converted(column: pd.Series, place: int, selection: Selection, bare: bool) -> Any:
    """Convert text as the careful route does. Of a category, only its levels are converted."""
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    if is_category and column.cat.categories.inferred_type != "string":
        raise _NeedsCare
    cells = _cells(column.cat.categories if is_category else column)
    values = selection.convert(place, cells)
    # pandas does not say whether "NA" was in quotes, which matters among text.
    if not bare and values.dtype.kind == "O" and cells.has_any(filter(None, MISSING)):
        raise _NeedsCare
    if not is_category:
        return values
    codes = column.cat.codes.to_numpy()
    some_rows = column.iloc[:: 1 + len(codes) // (10 * SAMPLE_CELLS)].astype(object)
    if _cells(some_rows).looks_numeric() != cells.looks_numeric():
        raise _NeedsCare
    return values[codes] if isinstance(values, np.ndarray) else values.array.take(codes)
