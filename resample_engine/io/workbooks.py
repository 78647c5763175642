"""Reading a sheet of a workbook into a grid of text."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..errors import InputError
from .grid import Grid


def read_workbook(path: Path, sheet: str | int | None) -> Grid:
    """Return the cells of one sheet. A cell that holds an error, such as #DIV/0!, is missing."""
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    try:
        with CalamineWorkbook.from_path(path) as book:
            open_sheet = cache(partial(book.get_sheet_by_name, load_merged_cells=False))
            name = _sheet_name(book.sheet_names, sheet, open_sheet)
            rows = open_sheet(name).to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise InputError(
            f"This is not a readable workbook ({error}). Save it again as .xlsx."
        ) from error
    return Grid.of_rows(
        [
            ["#N/A" if isinstance(cell, CellError) else _as_text(cell) for cell in row]
            for row in rows
        ]
    )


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
    """Return a workbook's cell as a CSV file would hold it, so that both follow the same rules."""
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and "e" not in text else text  # 1.234 is no thousand
