"""Finding the table in a grid of cells: below its titles, above its totals and footnotes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..names import find_columns
from .cells import Cells, is_missing, is_number
from .decimals import DecimalMarks
from .totals import is_total, refuse_totals

SAMPLE_ROWS = 100

_FOOTNOTE = r"(?i)^([#*†©]|(sources?|notes?)\b|[^:]+: |\W+$)"


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """Return the position of the first row that is not blank, a comment or a title."""
    filled = [[i for i, cell in enumerate(row) if cell.strip()] for row in rows]
    comments = _count_comments(rows, filled)
    filled[:comments] = [[]] * comments
    extents = Counter(cells[-1] + 1 for cells in filled if cells)
    # Lone cells set the width only if nothing else is common, as titles may outnumber the rows.
    wide = Counter({extent: count for extent, count in extents.items() if extent > 1})
    if wide.total() > 1 and any(is_number(c) for row in rows if len(row) > 1 for c in row):
        extents = wide
    width = max(extents, key=lambda extent: (extents[extent], extent), default=0)
    for position, cells in enumerate(filled):
        if not cells:
            continue
        apart = filled[position + 1 : position + 2] == [[]]
        if width == 1:
            later = [row[0] for row in rows[position + 1 :] if row and row[0].strip()]
            is_note = bool(re.match(_FOOTNOTE, rows[position][cells[0]]))
            is_title = (is_note or [] in filled[position:][:4]) and _names_a_column(later)
        else:
            is_title = cells[-1] + 1 < width and (apart or 2 * len(cells) <= width)
        if not is_title:
            return position
    return 0


def _count_comments(rows: Sequence[Sequence[str]], filled: list[list[int]]) -> int:
    """Count the leading rows that start with #. The last may be a header, such as "# kids,age"."""
    first = next((i for i, row in enumerate(rows) if filled[i] and row[0][:1] != "#"), None)
    comments = [i for i in range(first or 0) if filled[i]]
    if first is None or not comments:
        return 0
    last = comments[-1]
    as_wide = filled[last][-1] >= filled[first][-1] and len(rows[last]) == len(rows[first])
    has_numbers = any(is_number(cell) for row in rows[first:] for cell in row)
    is_data = any(map(is_number, rows[first])) if has_numbers else rows[last][0].strip() == "#"
    return last if as_wide and is_data else first


def _names_a_column(cells: list[str]) -> bool:
    """Whether `cells` start with text, and go on to numbers."""
    return any(map(is_number, cells)) and not (is_number(cells[0]) or is_missing(cells[0]))


@dataclass(frozen=True)
class Grid:
    """Every cell of a file as text, by column, and the separator if the file has one."""

    columns: list[pa.ChunkedArray]
    separator: str = ""

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[str]], separator: str = "") -> Grid:
        columns = zip_longest(*rows, fillvalue="")
        return cls([pa.chunked_array([cells], pa.string()) for cells in columns], separator)

    def to_frame(
        self, wanted: list[str] | None, labels: list[str], decimal: str | None
    ) -> pd.DataFrame:
        """Return the `wanted` columns of the table, or all, each with the type of its values."""
        table = self.table()
        selection = Selection.of(table, self.separator, wanted, labels, decimal)
        values = [selection.convert(place, table[place]) for place in selection.places]
        return selection.frame(values, len(table[0].rows))

    def table(self) -> list[Cells]:
        """Return the columns of the table, without the rows around it and the blank ones."""
        tops = (column[:SAMPLE_ROWS].to_pylist() for column in self.columns)
        top = [[cell.strip() for cell in row] for row in zip(*tops)]
        if not any(map(any, top)):
            raise InputError("There is no table in it. Start with a row of column names.")
        header = find_header(top)
        if all(is_number(name) or not name for name in top[header]):
            raise InputError(
                f"Row {header + 1} holds numbers where the column names should be. "
                "Add a row of names above it."
            )
        numbers = np.arange(1, len(self.columns[0]) + 1)
        table = [
            Cells(" ".join(name.split()) or f"Unnamed: {position}", column, numbers)
            for position, (name, column) in enumerate(zip(top[header], self.columns))
        ]
        rows = _filled_rows(table, header + 1)
        below = "".join(top[header + 1]) if header + 1 < len(top) else ""
        if len(table) > 1 and re.fullmatch("[-=]+", below):  # a ruled line, or "no units"
            rows = rows[1:]
        table = [cells.take(rows) for cells in table]
        end = len(rows)
        while end and (is_total(table, end - 1) or _is_footnote(table, end - 1)):
            end -= 1
        if not end:
            raise InputError(f"There are no rows of data below the names in row {header + 1}.")
        table = [cells.head(end) for cells in table]
        table = [cells for cells, name in zip(table, top[header]) if name or not cells.is_blank()]
        refuse_totals(table)
        return table


@dataclass(frozen=True)
class Selection:
    """The columns that were asked for, and how to convert them.

    Attributes
    ----------
    places, names
        Each wanted column's position in the table, and its name in the result.
    labels
        The positions of the columns that hold labels.
    """

    places: list[int]
    names: list[str]
    labels: set[int]
    marks: DecimalMarks

    @classmethod
    def of(
        cls,
        table: list[Cells],
        separator: str,
        wanted: list[str] | None,
        labels: list[str],
        decimal: str | None,
    ) -> Selection:
        names = [cells.name for cells in table]
        place_of = {name: place for place, name in enumerate(names)}
        places = list(range(len(table)))
        if wanted is not None:
            places = [place_of[name] for name in find_columns(wanted, names)]
        labelled = {place_of[name] for name in find_columns(labels, names)}
        measured = [table[place] for place in places if place not in labelled]
        marks = DecimalMarks(table, measured, separator, decimal)
        return cls(places, names if wanted is None else wanted, labelled, marks)

    def convert(self, place: int, cells: Cells) -> Any:
        """Return the values of the column at `place`, given its cells."""
        return cells.labels() if place in self.labels else cells.values(self.marks.settle)

    def frame(self, values: list[Any], length: int) -> pd.DataFrame:
        frame = pd.DataFrame(dict(enumerate(values)), index=range(length), copy=False)
        frame.columns = self.names
        return frame


def _filled_rows(table: list[Cells], start: int) -> np.ndarray:
    """Return the positions, from `start` on, of the rows that are not blank."""
    rows = blank = np.arange(start, len(table[0].rows))
    for cells in table:
        if not len(blank):
            return rows
        written = cells.take(blank).written
        blank = blank[pc.or_(pc.equal(written, ""), pc.utf8_is_space(written)).to_numpy()]
    return np.delete(rows, blank - start)


def _is_footnote(table: list[Cells], position: int) -> bool:
    """Whether the row at `position`, which is the last, is a comment or a footnote."""
    filled = [(cells, text) for cells in table if (text := cells.at(position))]
    if not filled:
        return True
    cells, text = filled[0]
    if text.startswith("# ") and not len(cells.head(position).matching("^#")):
        return True
    if is_number(text) or is_missing(text) or any(is_number(text) for _, text in filled):
        return False
    is_prose = bool(re.match(_FOOTNOTE, text)) or len(text.split()) > 3
    if len(table) == 1 or len(filled) > 1:
        return is_prose and cells.head(position).looks_numeric()
    # A lone name may be a row whose other values are missing.
    set_apart = position > 0 and cells.rows[position] - cells.rows[position - 1] > 1
    return is_prose or set_apart or cells.head(position).looks_numeric()
