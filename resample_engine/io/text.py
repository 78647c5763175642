"""Reading delimited text into a grid of cells."""

from __future__ import annotations

import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from ..errors import InputError
from .cells import MISSING, QUOTED, is_number
from .grid import SAMPLE_ROWS, Grid, find_header

# In a tie the earlier one wins, since a comma may also be a decimal mark.
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_SAMPLE_CHARACTERS = 2**20
_QUOTED_MARK = re.compile(f'"(?<!"")({"|".join(map(re.escape, filter(None, MISSING)))})"(?!")')


def read_text(path: Path) -> Grid:
    """Return the cells of a text file."""
    return grid_of_text(_decode(path))


def grid_of_text(text: str) -> Grid:
    """Return the cells of delimited text, whose separator is found from its first rows."""
    text = _name_row_names(text)
    sample = text[:_SAMPLE_CHARACTERS]
    separator = _find_separator(sample)
    quotes = text.count('"') if '"' in text else 0
    if quotes and _has_bare_numbers(sample, separator):
        text = _QUOTED_MARK.sub(rf'"\1{QUOTED}"', text)
    if quotes and separator == _NO_SEPARATOR:  # In a lone column, "" is a gap and no blank line.
        text = re.sub(r'(?m)^""(?=\r?$)', "NA", text)
    # Arrow is several times faster, but knows neither padded cells nor unbalanced quotes.
    if separator != " " and f'{separator} "' not in sample and quotes % 2 == 0:
        width = max(map(len, _first_rows(sample, separator)[:1]), default=0)
        if width and (columns := _read_rectangle(text, separator, width, quoted=quotes > 0)):
            return Grid(columns, separator)
    return Grid.of_rows(_read_rows(text, separator), separator)


def block_size(width: int) -> int:
    """Return how many bytes to parse at once. A wide table's blocks are larger, for its chunks."""
    return 2**16 * min(max(width, 64), 2**12)


def _decode(path: Path) -> str:
    from bs4 import UnicodeDammit

    with pa.input_stream(path) as stream:  # Arrow decompresses according to the suffix.
        text = UnicodeDammit(stream.read(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError("This is not text in a known encoding. Save the file as 'CSV UTF-8'.")
    return text


def _name_row_names(text: str) -> str:
    """Give the header its missing first cell, if R's write.table wrote the rows' names."""
    start = re.match(r'"[^"\n]*"(?:([\t;|, ])"[^"\n]*")*\r?\n"[^"\n]*"([\t;|, ])', text)
    if start is None or start[1] not in (None, start[2]):
        return text
    header, *rows = _first_rows(text[:_SAMPLE_CHARACTERS], start[2]) or [[]]
    names = {row[0] for row in rows if len(row) == len(header) + 1}
    # A last cell that is always empty comes from a trailing separator.
    if len(names) == len(rows) and any(row[-1] for row in rows):
        return f'""{start[2]}{text}'
    return text


def _has_bare_numbers(sample: str, separator: str) -> bool:
    """Whether numbers go without quotes, so that quotes mark a cell as text."""
    outside_quotes = '"'.join(sample.split('"')[::2])
    return re.search(rf"(?m)(^|[{separator}]) *[-+]?\.?\d", outside_quotes) is not None


def _find_separator(sample: str) -> str:
    """Return the separator under which the most rows have as many cells as the header."""

    def support(separator: str) -> int:
        rows = _first_rows(sample, separator)
        rows = [row for row in rows[find_header(rows) :] if row]
        if not rows or len(rows[0]) < 2:
            return 0
        # One column of 1,5 or of names with spaces also splits evenly, but under no true header.
        if all(map(is_number, rows[0])) and len(rows[0]) == 2 and separator == ",":
            return 0
        even = [row for row in rows if len(row) == len(rows[0])]
        if separator == " ":
            tabular = 2 * len(even) > len(rows) and any(is_number(c) for r in even for c in r)
            return len(even) if tabular and not any(map(is_number, rows[0])) else 0
        return len(even)

    scores = {separator: support(separator) for separator in _SEPARATORS if separator in sample}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    return " " if support(" ") else _NO_SEPARATOR


def _reader(text: str, separator: str, strict: bool = False) -> Any:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _first_rows(sample: str, separator: str) -> list[list[str]]:
    try:
        rows = list(islice(_reader(sample, separator), SAMPLE_ROWS))
    except csv.Error:
        return []
    was_cut = len(sample) == _SAMPLE_CHARACTERS and len(rows) > 1
    return rows[:-1] if was_cut else rows


def _read_rectangle(
    text: str, separator: str, width: int, *, quoted: bool
) -> list[pa.ChunkedArray] | None:
    """Return each column as text, or None unless every line has `width` cells."""
    names = [str(position) for position in range(width)]
    try:
        return pa.csv.read_csv(
            pa.BufferReader(text.encode()),
            pa.csv.ReadOptions(column_names=names, block_size=block_size(width)),
            pa.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        ).columns
    except pa.ArrowInvalid:
        return None


def _read_rows(text: str, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        rows.extend(_reader(text, separator, strict=True))
    except csv.Error as error:
        raise InputError(
            f"Row {len(rows) + 1} cannot be read ({error}). Look for a stray quotation mark."
        ) from None
    header = find_header(rows[:SAMPLE_ROWS])
    for number, row in enumerate(rows[header:], start=header + 1):
        if any(row[len(rows[header]) :]) and any(map(is_number, row)):
            raise InputError(
                f"Row {number} has {len(row)} cells, but the header in row {header + 1} has "
                f"{len(rows[header])}. Name every column, and quote values that hold {separator!r}."
            )
    return rows
