"""Finding the table in a grid of cells: below its titles, above its totals and footnotes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..names import find_column
from .cells import Cells, is_missing, is_number

SAMPLE_ROWS = 100

_TOTAL = r"(?i)^((grand |sub-? ?)?totals?|sum|summe|gesamt|totale|totaal)( ?\(.*\))? ?:?$"
_SUMMARY = r"(?i)^(mean|average|avg|median|overall|all|totals?\b.*|.* total) ?:?$"
_FOOTNOTE = r"(?i)^([#*†©]|(sources?|notes?)\b|[^:]+: |\W+$)"


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The position of the first row that is not blank or a title."""
    filled = [[i for i, cell in enumerate(row) if cell.strip()] for row in rows]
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


def _names_a_column(cells: list[str]) -> bool:
    """Whether `cells` start with text, and go on to numbers."""
    return any(map(is_number, cells)) and not (is_number(cells[0]) or is_missing(cells[0]))


@dataclass(frozen=True)
class Grid:
    """Every cell of a file as text, by column."""

    columns: list[pa.ChunkedArray]
    semicolons: bool = False

    def to_frame(self, wanted: list[str] | None) -> pd.DataFrame:
        """The `wanted` columns of the table, or all of them, each with the type of its values."""
        table = self._table()
        names = [cells.name for cells in table]
        if wanted is None:
            chosen = table
        else:
            positions = {name: position for position, name in enumerate(names)}
            if len(positions) < len(names) or not positions.keys() >= set(wanted):
                positions = {name: names.index(find_column(name, names)) for name in wanted}
            chosen = [table[positions[name]] for name in wanted]
        decimal_marks = cache(lambda: {cells.decimal_mark() for cells in table} - {None})
        values = [cells.values(self.semicolons, decimal_marks) for cells in chosen]
        frame = pd.DataFrame(dict(enumerate(values)), index=range(len(table[0].rows)), copy=False)
        return frame.set_axis(names if wanted is None else wanted, axis="columns")

    def _table(self) -> list[Cells]:
        columns = [pc.utf8_trim_whitespace(column) for column in self.columns]
        top = list(zip(*(column[:SAMPLE_ROWS].to_pylist() for column in columns)))
        if not any(map(any, top)):
            raise InputError("There is no table in it. Start with a row of column names.")
        header = find_header(top)
        if all(is_number(name) or not name for name in top[header]):
            raise InputError(
                f"Row {header + 1} holds numbers where the column names should be. "
                "Add a row of names above it."
            )
        filled = reduce(pc.bit_wise_or, map(pc.binary_length, columns)).to_numpy()
        rows = np.flatnonzero(filled[header + 1 :]) + header + 2
        below = "".join(top[header + 1]) if header + 1 < len(top) else ""
        if len(columns) > 1 and re.fullmatch("[-=]+", below):  # a ruled line, or "no units"
            rows = rows[1:]
        table = [
            Cells(" ".join(name.split()) or f"Unnamed: {position}", _take(column, rows - 1), rows)
            for position, (name, column) in enumerate(zip(top[header], columns))
        ]
        end = len(rows)
        while end and _is_footer(table, end - 1):
            end -= 1
        if not end:
            raise InputError(f"There are no rows of data below the names in row {header + 1}.")
        table = [cells.head(end) for cells in table]
        table = [cells for cells, name in zip(table, top[header]) if name or not cells.is_blank()]
        _refuse_totals(table)
        return table


def _take(column: pa.ChunkedArray, positions: np.ndarray) -> pa.ChunkedArray:
    if len(positions) and positions[-1] - positions[0] + 1 == len(positions):
        return column.slice(positions[0], len(positions))
    return column.take(positions)


def _is_footer(table: list[Cells], position: int) -> bool:
    """Whether the last row left is a footnote, or is labelled as the total."""
    filled = [(cells, text) for cells in table if (text := cells.at(position))]
    if any(re.match(_TOTAL, text) and cells.count(text) == 1 for cells, text in filled):
        return True
    cells, text = filled[0]
    if is_number(text) or is_missing(text) or any(is_number(text) for _, text in filled):
        return False
    is_prose = bool(re.match(_FOOTNOTE, text)) or len(text.split()) > 3
    if len(table) == 1 or len(filled) > 1:
        return is_prose and cells.head(position).looks_numeric()
    # A lone name may be a row whose other values are missing.
    set_apart = position > 0 and cells.rows[position] - cells.rows[position - 1] > 1
    return is_prose or set_apart or cells.head(position).looks_numeric()


def _refuse_totals(table: list[Cells]) -> None:
    """Refuse what may be a row of totals, but is not plainly enough one to be left out."""
    advice = "Delete the row, or if it is data, read the file with pandas and pass the DataFrame."
    last = len(table[0].rows) - 1
    for cells in table:
        if cells.plain_numbers is None:
            position = cells.find(_TOTAL)
            if position < 0 and re.match(_SUMMARY, text := cells.at(last)):
                position = last if cells.count(text) == 1 else -1
            if position >= 0:
                raise InputError(
                    f"Row {cells.rows[position]} is labelled {cells.at(position)!r}, "
                    f"so it looks like a summary of other rows. {advice}"
                )
    summands = [_summands(cells) for cells in table if is_number(cells.at(last))]
    # Short runs such as 1, 2, 3 add up by chance.
    if last > 2 and sum(summands) > 4 and 2 * np.count_nonzero(summands) >= len(summands):
        raise InputError(f"Row {table[0].rows[last]} is the sum of the rows above it. {advice}")


def _summands(cells: Cells) -> int:
    """How many nonzero values add up to the last one, or 0 if they do not."""
    numbers = cells.rough_numbers()
    total, above = numbers[-1], numbers[:-1]
    above = above[np.isfinite(above) & (above != 0)]
    if not np.isclose(above.sum(), total, rtol=1e-4, atol=0):
        return 0
    # So do small numbers of both signs.
    digits = len(re.sub(r"\D", "", cells.at(len(numbers) - 1)))
    return len(above) if digits > 4 or (above > 0).all() else 0
