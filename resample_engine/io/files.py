"""Reading a table from a file of any supported kind."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ..errors import InputError, check_choice, unknown
from .grid import Grid
from .large import LARGE_BYTES, read_large
from .parquet import ParquetTable
from .suffixes import COMPRESSED, EXCEL, PARQUET, TEXT, is_parquet, suffix_of
from .text import read_text
from .workbooks import read_workbook


def load(
    path: str | os.PathLike[str],
    sheet: str | int | None = None,
    columns: Iterable[str] | None = None,
    *,
    labels: Iterable[str] = (),
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read Excel, Parquet or delimited text into a DataFrame.

    Title lines, blank rows, footnotes and a closing row of totals are left out. The separator and
    the decimal mark are worked out from the file.

    Parameters
    ----------
    path : str or path
        A workbook, a Parquet file or folder, or text (``.csv``, ``.tsv``, ``.txt``, ``.csv.gz``).
    sheet : str or int, optional
        A sheet's name, or its position from 0. Needed if several sheets hold anything.
    columns : list of str, optional
        Check and return only these, under these names. Letter case and stray spaces may differ
        from the file's.
    labels : list of str, optional
        Columns that hold labels. They may mix numbers and text, and ``1.1`` differs from ``1.10``.
    decimal : {".", ","}, optional
        The decimal mark of columns whose values, such as ``1.234``, could be read either way.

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
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    file = Path(path).expanduser()
    wanted, labels = None if columns is None else _names(columns), _names(labels)
    if sheet is not None and file.suffix.lower() not in EXCEL:
        raise InputError(f"{file}: sheet={sheet!r} applies only to Excel workbooks. Leave it out.")
    if is_parquet(file):
        return ParquetTable.open(file).to_frame(wanted)
    try:
        if file.suffix.lower() in TEXT and file.is_file() and file.stat().st_size >= LARGE_BYTES:
            frame = read_large(file, wanted, labels, decimal)
            if frame is not None:
                return frame
        return _read_grid(file, sheet).to_frame(wanted, labels, decimal)
    except (InputError, OSError, pa.ArrowException) as error:
        raise InputError(f"{file}: {getattr(error, 'strerror', None) or error}") from error


def _names(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))


def _read_grid(path: Path, sheet: str | int | None) -> Grid:
    if not path.exists():
        raise InputError("There is no such file. Check the path.")
    if path.suffix.lower() in EXCEL:
        return read_workbook(path, sheet)
    if suffix_of(path) in TEXT:
        return read_text(path)
    known = (*TEXT, *(f".csv{ending}" for ending in COMPRESSED), *EXCEL, *PARQUET)
    raise unknown("file type", path.suffix.lower(), known)
