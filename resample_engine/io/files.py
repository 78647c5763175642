"""Reading a table from Excel, Parquet or delimited text."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ..errors import InputError, unknown
from ..names import find_column
from .cells import is_number
from .grid import SAMPLE_ROWS, Grid, find_header

EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
TEXT = (".csv", ".tsv", ".txt", ".tab", ".dat")

# In a tie the earlier one wins, since a comma may also be a decimal mark.
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_SAMPLE_CHARACTERS = 2**20


def load(
    path: str | os.PathLike[str],
    sheet: str | int | None = None,
    columns: Iterable[str] | None = None,
) -> pd.DataFrame:
    """Read Excel, Parquet or delimited text into a DataFrame.

    Title lines, blank rows, footnotes and a closing totals row are left out. The separator and the
    decimal mark are worked out from the file.

    Parameters
    ----------
    path : str or path
        A workbook, a Parquet file or folder, or UTF-8 text (``.csv``, ``.tsv``, ``.txt``).
    sheet : str or int, optional
        A sheet's name, or its position from 0. Needed if several sheets hold anything.
    columns : list of str, optional
        Check and return only these, under these names. Letter case and stray spaces may differ
        from the file's.

    Raises
    ------
    InputError
        If the file cannot be read, is ambiguous, or has text in a numeric column.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "sales.csv")
    ...     _ = path.write_text("Sales by shop\\nShop;Sales\\nA;1,5\\nB;2,25\\nTotal;3,75\\n")
    ...     load(path, columns=["sales"])
       sales
    0   1.50
    1   2.25
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a file, but it is a {type(path).__name__}.")
    file = Path(path).expanduser()
    wanted = [columns] if isinstance(columns, str) else columns
    try:
        return _read(file, sheet, None if wanted is None else list(dict.fromkeys(wanted)))
    except (InputError, OSError, csv.Error, pa.ArrowException) as error:
        raise InputError(f"{file}: {getattr(error, 'strerror', None) or error}") from error


def open_parquet(path: Path) -> Any:
    """A file or folder as an Arrow dataset. A folder such as year=2020 gives a column."""
    import pyarrow.dataset

    files = [file.as_posix() for file in _parquet_files(path)]
    base = path if path.is_dir() else path.parent
    return pyarrow.dataset.dataset(files, partitioning="hive", partition_base_dir=base.as_posix())


def _parquet_files(path: Path) -> list[Path]:
    """The data files at `path` in natural order, in which part.2 comes before part.10."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in path.rglob("*")
        if file.suffix.lower() in PARQUET
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError("The folder holds no .parquet files. Give the path of a file.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _read(path: Path, sheet: str | int | None, columns: list[str] | None) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError("There is no such file. Check the path.")
    if suffix in EXCEL:
        return _excel_grid(path, sheet).to_frame(columns)
    if sheet is not None:
        raise InputError(f"sheet={sheet!r} applies only to Excel workbooks. Leave it out.")
    if suffix in PARQUET or path.is_dir():
        return _read_parquet(path, columns)
    if suffix in TEXT:
        return _text_grid(path).to_frame(columns)
    raise unknown("file type", suffix, TEXT + EXCEL + PARQUET)


def _read_parquet(path: Path, columns: list[str] | None) -> pd.DataFrame:
    dataset = open_parquet(path)
    # pandas stores an unnamed index as a column of its own.
    names = [name for name in dataset.schema.names if not re.fullmatch(r"__\w*index\w*__", name)]
    found = names if columns is None else [find_column(name, names) for name in columns]
    table = dataset.to_table(columns=found).rename_columns(columns or found)
    return table.to_pandas(ignore_metadata=True)


def _excel_grid(path: Path, sheet: str | int | None) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            open_sheet = cache(partial(book.get_sheet_by_name, load_merged_cells=False))
            name = _sheet_name(book.sheet_names, sheet, open_sheet)
            rows = open_sheet(name).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"Not a readable workbook ({error}). Save it again as .xlsx.") from error
    return Grid(_columns([[_as_text(cell) for cell in row] for row in rows]))


def _sheet_name(names: list[str], sheet: str | int | None, open_sheet: Callable[..., Any]) -> str:
    listed = ", ".join(f"{position}: {name!r}" for position, name in enumerate(names))
    if sheet is None:
        filled = [name for name in names if open_sheet(name).height]
        if len(filled) > 1:
            raise InputError(f"There are several sheets ({listed}). Choose one with sheet=.")
        return (filled or names)[0]
    # A command line gives every sheet as text, so "1" is a position unless it is a name.
    choices = {str(position): name for position, name in enumerate(names)}
    if isinstance(sheet, str):
        choices |= {name.strip().casefold(): name for name in names}
    if (key := str(sheet).strip().casefold()) not in choices:
        raise InputError(f"There is no sheet {sheet!r}. The sheets are {listed}.")
    return choices[key]


def _as_text(cell: Any) -> str:
    """A workbook's cell as a CSV file would hold it, so that both follow the same rules."""
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and "e" not in text else text  # 1.234 is no thousand


def _text_grid(path: Path) -> Grid:
    content = path.read_bytes()
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"Line {line} is not UTF-8 text. Save the file as 'CSV UTF-8'.") from None
    if "\0" in text:
        raise InputError("This is not UTF-8 text. Save the file as 'CSV UTF-8'.")
    sample = text[:_SAMPLE_CHARACTERS]
    separator = _find_separator(sample)
    if separator == _NO_SEPARATOR and '"' in text:  # a lone column's gap, unlike a blank line
        text = re.sub(r'(?m)^""(?=\r?$)', "NA", text)
        content = text.encode()
    # Arrow is several times faster, but knows neither padded cells nor unbalanced quotes.
    if separator != " " and f'{separator} "' not in sample and content.count(b'"') % 2 == 0:
        width = len(next(_reader(sample, separator), []))
        if width and (columns := _read_rectangle(content, separator, width)):
            return Grid(columns, semicolons=separator == ";")
    return Grid(_columns(_read_rows(text, separator)), semicolons=separator == ";")


def _find_separator(sample: str) -> str:
    """The separator under which the most rows have as many cells as the header."""

    def support(separator: str) -> int:
        try:
            rows = list(islice(_reader(sample, separator), SAMPLE_ROWS))
        except csv.Error:
            return 0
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


def _read_rectangle(content: bytes, separator: str, width: int) -> list[pa.ChunkedArray] | None:
    """Each column as text, or None unless every line has `width` cells."""
    names = [str(position) for position in range(width)]
    try:
        return pa.csv.read_csv(
            pa.BufferReader(content),
            # Each block makes a piece of every column, so a wide table gets large ones.
            pa.csv.ReadOptions(column_names=names, block_size=2**16 * min(max(width, 16), 2**12)),
            pa.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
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


def _columns(rows: Sequence[Sequence[str]]) -> list[pa.ChunkedArray]:
    return [pa.chunked_array([cells], pa.string()) for cells in zip_longest(*rows, fillvalue="")]
