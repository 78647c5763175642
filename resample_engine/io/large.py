"""A quick route for large text files that a program wrote, with the results of the careful one.

The file's first and last lines go through the careful route, which finds the header and the
footnotes. One pass over the bytes shows that no row in between needs care, and cuts out the wanted
columns, which are converted as usual. At any doubt the route gives up, and the file is read whole.
"""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .cells import MISSING, SAMPLE_CELLS, Cells
from .grid import SAMPLE_ROWS, Selection
from .text import block_size, grid_of_text
from .totals import TOTAL_WORDS, may_end_in_sum

LARGE_BYTES = 2**24
"""A smaller file is read sooner than the compiled scan is loaded."""

_HEAD_LINES = SAMPLE_ROWS + SAMPLE_CELLS
_TAIL_BYTES = 2**16


class _NeedsCare(ValueError):
    """The file has something that only the careful route handles."""


def read_large(
    path: Path, wanted: list[str] | None, labels: list[str], decimal: str | None
) -> pd.DataFrame | None:
    """Return the table in an uncompressed text file, or None if it needs the careful route."""
    try:
        sample = _Sample.of(path)
        selection = Selection.of(sample.table, sample.separator, wanted, labels, decimal)
        return _read_rows(path, sample, selection)
    except ValueError:  # If the file is at fault, the careful route gives the cause.
        return None


@dataclass(frozen=True)
class _Sample:
    """The table in a file's first and last lines, and where the rows of data lie in the file."""

    table: list[Cells]
    separator: str
    data_bytes: slice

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
        if above >= len(head) or below >= len(tail) or not head[above - 1].strip():
            raise _NeedsCare
        header, footer = head[:above], tail[len(tail) - below :]
        # These were counted as rows, so each must be one line.
        if any(line.count(b'"') % 2 or b"\r" in line.rstrip() for line in header + footer):
            raise _NeedsCare
        data_bytes = slice(sum(map(len, header)), size - sum(map(len, footer)))
        return cls(table, grid.separator, data_bytes)


def _read_rows(path: Path, sample: _Sample, selection: Selection) -> pd.DataFrame:
    from ..kernels.text import cut_column

    chunks: dict[int, list[pa.Array]] = {place: [] for place in selection.places}
    quoted, length = set(), 0
    for text, starts, rows in _blocks(path, sample):
        offsets, content = np.empty(rows + 1, np.uint32), np.empty_like(text)
        for place, column in chunks.items():
            if cut_column(text, starts, len(sample.table), place, offsets, content):
                quoted.add(place)
            cells = pa.StringArray.from_buffers(rows, pa.py_buffer(offsets), pa.py_buffer(content))
            column.append(pa.concat_arrays([cells]))  # This copies only the part that is used.
        length += rows
    numbers = np.arange(length)

    def convert(place: int) -> Any:
        cells = Cells("", pa.chunked_array(chunks.pop(place)), numbers)
        values = selection.convert(place, cells)
        # Among text, it matters whether an "NA" was in quotes.
        if place in quoted and values.dtype.kind == "O" and cells.has_any(filter(None, MISSING)):
            raise _NeedsCare
        return values

    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        places = list(chunks)  # Each column's text is freed as soon as it is converted.
        values = dict(zip(places, threads.map(convert, places)))
    return selection.frame([values[place] for place in selection.places], length)


def _blocks(path: Path, sample: _Sample) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """Yield each block of rows as its bytes, where each cell starts, and the number of rows."""
    from ..kernels.text import BLOCK, find_cells

    width, position, stop = len(sample.table), sample.data_bytes.start, sample.data_bytes.stop
    words = np.array([int.from_bytes(word[:8].encode(), "little") for word in TOTAL_WORDS])
    prefixes, size = np.unique(words & 0xFFFF), block_size(width)
    buffer, starts = bytearray(size + 3 * BLOCK), np.empty(size + BLOCK, np.uint32)
    with path.open("rb", buffering=0) as file:
        while position < stop:
            file.seek(position)
            end = file.readinto(memoryview(buffer)[: min(size, stop - position)])
            if position + end == stop and buffer[end - 1] != ord("\n"):
                buffer[end], end = ord("\n"), end + 1
            end = buffer.rfind(b"\n", 0, end) + 1
            text = np.frombuffer(buffer, np.uint8, end + 2 * BLOCK)
            text[end:] = ord("_")
            if text.max() > 127:
                str(text.data, "utf-8")  # Any other encoding raises a ValueError.
            if not (
                rows := find_cells(text, ord(sample.separator), width, words, prefixes, starts)
            ):
                raise _NeedsCare
            yield text, starts, rows
            position += int(starts[rows * width])
