"""From a column of text cells to numbers, truth values, dates or labels."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..caching import cached_property
from ..errors import InputError

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "No Data")
# These could be labels, so they count only among numbers, and there in any letter case.
_PLACEHOLDERS = ("none", "missing", "n.a.", ".", "..", "-", "--", "–", "—", "?")
MISSING_NUMBER = frozenset(
    case(mark)
    for mark in MISSING + _PLACEHOLDERS
    for case in (str, str.lower, str.upper, str.title, str.capitalize)
)

_SPACES = " \u00a0\u202f'’"  # as marks between thousands
_NUMBER = {
    decimal: (
        rf"^[-+−]?((\d+|[1-9]\d{{0,2}}([{thousands}{_SPACES}]\d{{3}})+)([{decimal}]\d*)?"
        rf"|[{decimal}]\d+)([eE][-+]?\d+)?$|^[-+]?(?i:inf|infinity)$"
    )
    for decimal, thousands in (".,", ",.")
}
_ANY_NUMBER = re.compile("|".join(_NUMBER.values()))
# An amount such as $5 or 12% makes its column numeric, so it is refused and not a category.
_AMOUNT = rf"^[-+−('$€£¥ ]*[.,]?\d[\d,{_SPACES}]*(\.[\d,]*)?([eE][-+]?\d+)?[-)%$€£¥ \xa0]*$"
_SAMPLE = 1_000


def is_number(text: str) -> bool:
    return _ANY_NUMBER.match(text.strip()) is not None


def is_missing(text: str) -> bool:
    return text.strip() in MISSING_NUMBER


@dataclass(frozen=True)
class Cells:
    """A column's name, its trimmed cells, and the number in the file of each cell's row."""

    name: str
    text: pa.ChunkedArray
    rows: np.ndarray

    def at(self, position: int) -> str:
        return self.text[position].as_py()

    def head(self, length: int) -> Cells:
        return Cells(self.name, self.text.slice(0, length), self.rows[:length])

    def count(self, text: str) -> int:
        return _count(pc.equal(self.text, text))

    def is_blank(self) -> bool:
        return self.count("") == len(self.rows)

    def find(self, pattern: str) -> int:
        """The position of a cell that matches `pattern`, or -1."""
        return pc.index(pc.match_substring_regex(self.text, pattern), True).as_py()

    def looks_numeric(self) -> bool:
        """Whether numbers make up half of the cells, or half of the different values."""
        present = self._present.drop_null()
        present = present.take(np.arange(0, len(present), 1 + len(present) // (10 * _SAMPLE)))
        return any(
            2 * _count(pc.match_substring_regex(text, f"{_AMOUNT}|{_NUMBER[',']}")) >= len(text)
            for text in (pc.unique(present), present)
        )

    def decimal_mark(self) -> str | None:
        """The decimal mark, if the column's first numbers allow only one."""
        marks = self.head(_SAMPLE)._marks()
        return marks[0] if len(marks) == 1 else None

    @cached_property
    def plain_numbers(self) -> pa.ChunkedArray | None:
        """The column in float64, if it is written as a program would write it."""
        start = self.text[:_SAMPLE]
        if _cast(start, pa.float64()) is not None:
            if (numbers := _cast(self.text, pa.float64())) is not None:
                return numbers
        elif _cast(_blank_out(start, MISSING_NUMBER), pa.float64()) is None:
            return None
        return _cast(self._present, pa.float64())

    def rough_numbers(self) -> np.ndarray:
        """The column as numbers, under any decimal mark that fits, or else all NaN."""
        if self.plain_numbers is not None:
            return self.plain_numbers.to_numpy()
        if marks := self._marks():
            return self._in_plain_form(marks[0]).cast(pa.float64()).to_numpy()
        return np.full(len(self.rows), np.nan)

    def values(self, semicolons: bool, file_marks: Callable[[], set[Any]]) -> Any:
        """The column in its own type. `file_marks` gives the decimal marks of the whole file."""
        if self.plain_numbers is not None:
            # Only a comma elsewhere, or the semicolons that go with one, cast doubt on 1.234.
            if not (self._is_ambiguous() and (semicolons or "," in file_marks())):
                return self._exact(self.plain_numbers, self.text)
        elif not self.looks_numeric():
            return self._labels()
        text = self._in_plain_form(self._choose_mark(file_marks))
        return self._exact(text.cast(pa.float64()), text)

    @cached_property
    def _present(self) -> pa.ChunkedArray:
        return _blank_out(self.text, MISSING_NUMBER)

    def _fits(self, mark: str) -> pa.ChunkedArray:
        return pc.match_substring_regex(self._present, _NUMBER[mark]).fill_null(True)

    def _marks(self) -> list[str]:
        """The decimal marks under which every cell is a number."""
        return [mark for mark in _NUMBER if _count(self._fits(mark)) == len(self.rows)]

    def _is_ambiguous(self) -> bool:
        """Whether plain numbers have points, and all of them could mark thousands."""
        plausible = all(
            re.match(_NUMBER[","], text) or is_missing(text) for text in self.text[:20].to_pylist()
        )
        has_points = plausible and pc.any(pc.match_substring(self.text, ".")).as_py()
        return has_points and len(self._marks()) > 1

    def _first_marked(self) -> int:
        return pc.index(pc.match_substring_regex(self._present, "[.,]"), True).as_py()

    def _choose_mark(self, file_marks: Callable[[], set[Any]]) -> str:
        marks = self._marks()
        if not marks:
            likeliest = max(map(self._fits, _NUMBER), key=_count)
            raise self._refusal(
                pc.index(likeliest, False).as_py(),
                "is not a number like the others. Correct it, blank it if it is missing, or name "
                "the columns that you need with columns=.",
            )
        if len(marks) == 1 or (first := self._first_marked()) < 0:
            return marks[0]
        if len(file_marks()) == 1:
            return next(iter(file_marks()))
        raise self._refusal(
            first,
            "is ambiguous: its mark could be for decimals or for thousands. Save the file without "
            "thousands separators, and with a number of decimals other than three.",
        )

    def _in_plain_form(self, mark: str) -> pa.ChunkedArray:
        thousands = "," if mark == "." else "."
        text = pc.replace_substring_regex(self._present, f"[{thousands}{_SPACES}]", "")
        return pc.replace_substring(pc.replace_substring(text, ",", "."), "−", "-")

    def _exact(self, numbers: pa.ChunkedArray, text: pa.ChunkedArray) -> Any:
        """Whole numbers as integers, so that long identifiers stay distinct."""
        if (integers := _cast(text, pa.int64())) is not None:
            return integers.to_numpy()
        too_long = (pc.max(pc.abs(numbers)).as_py() or 0) >= 2**53
        if too_long and pc.all(pc.utf8_is_digit(self._present)).as_py():
            return self._present.to_pandas()
        return numbers.to_numpy()

    def _labels(self) -> Any:
        text = _blank_out(self.text, MISSING)
        if (truths := _cast(text, pa.bool_())) is not None:
            return truths.to_pandas().astype("boolean" if truths.null_count else bool)
        dates = _cast(text, pa.timestamp("us"))
        return (text if dates is None else dates).to_pandas()

    def _refusal(self, position: int, reason: str) -> InputError:
        cell = f"{self.at(position)!r} in row {self.rows[position]} of column {self.name!r}"
        return InputError(f"{cell} {reason}")


def _cast(text: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    try:
        text[:20].cast(kind)  # Arrow pays dearly for each cell that fails
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def _blank_out(text: Any, marks: Iterable[str]) -> Any:
    missing = pc.is_in(text, pa.array(list(marks), pa.string()))
    if not _count(missing):
        return text
    # An array of nulls, because with a single null Arrow 18 garbles a sliced column of text.
    return pc.if_else(missing, pa.nulls(len(text), pa.string()), text)


def _count(mask: pa.ChunkedArray) -> int:
    return pc.sum(mask, min_count=0).as_py()
