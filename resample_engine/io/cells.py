"""From a column of text cells to numbers, truth values, dates or labels."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..caching import cached_property
from ..errors import InputError
from ..frames import EXACT_INTEGERS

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
SAMPLE_CELLS = 1_000

QUOTED = "\x1e"
"""Ends a cell such as "NA" that its quotes mark as text. Trimming drops it, as white space."""


def is_number(text: str) -> bool:
    return _ANY_NUMBER.match(text.strip()) is not None


def is_missing(text: str) -> bool:
    return text.strip() in MISSING_NUMBER


@dataclass(frozen=True)
class Cells:
    """A column's name, its cells as they were written, and the number of each one's row."""

    name: str
    written: pa.ChunkedArray
    rows: np.ndarray

    @cached_property
    def text(self) -> pa.ChunkedArray:
        """The cells without the spaces around them."""
        # As signed bytes, the characters beyond ASCII are below the space too.
        is_bare = all(part.view(np.int8).min() > ord(" ") for part in self._bytes())
        return self.written if is_bare else pc.utf8_trim_whitespace(self.written)

    @cached_property
    def last_letter(self) -> str:
        """The latest letter of the alphabet in any cell. It rules out a search at little cost."""
        return chr(max(((part | 0x20).max() for part in self._bytes()), default=0))

    def _bytes(self) -> Iterator[np.ndarray]:
        for chunk in filter(len, self.written.chunks):
            _, offsets, content = chunk.buffers()
            ends = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
            if ends[-1] > ends[0]:
                yield np.frombuffer(content, np.uint8)[ends[0] : ends[-1]]

    def at(self, position: int) -> str:
        return self.written[position].as_py().strip()

    def head(self, length: int) -> Cells:
        if length >= len(self.rows):
            return self
        return Cells(self.name, self.written.slice(0, length), self.rows[:length])

    def take(self, positions: np.ndarray) -> Cells:
        """Return the cells at `positions`, which are in increasing order."""
        if len(positions) and positions[-1] - positions[0] + 1 == len(positions):
            run = slice(positions[0], positions[-1] + 1)
            return Cells(self.name, self.written[run], self.rows[run])
        # Arrow's own take would first join all the chunks.
        starts = np.cumsum([0, *map(len, self.written.chunks)])
        parts = np.split(positions, positions.searchsorted(starts[1:]))
        chunks = [c.take(p - s) for c, p, s in zip(self.written.chunks, parts, starts) if len(p)]
        return Cells(self.name, pa.chunked_array(chunks, pa.string()), self.rows[positions])

    def count(self, text: str) -> int:
        return _count(pc.equal(self.text, text))

    def has_any(self, texts: Iterable[str]) -> bool:
        return _count(pc.is_in(self.text, pa.array(list(texts), pa.string()))) > 0

    def is_blank(self) -> bool:
        return self.count("") == len(self.rows)

    def matching(self, pattern: str) -> np.ndarray:
        """Return the positions of the cells that match `pattern`."""
        return np.flatnonzero(pc.match_substring_regex(self.text, pattern).to_numpy())

    def looks_numeric(self) -> bool:
        """Whether numbers make up half of the cells, or half of the different values."""
        n, most = len(self.rows), 10 * SAMPLE_CELLS
        present = self.take(np.arange(0, n, 1 + n // most))._present.drop_null()
        if len(present) < SAMPLE_CELLS and n >= most:  # The column is mostly empty.
            present = self._present.drop_null()
        values, counts = pc.value_counts(present).flatten()
        numeric = counts.filter(pc.match_substring_regex(values, f"{_AMOUNT}|{_NUMBER[',']}"))
        return 2 * len(numeric) >= len(values) or 2 * _count(numeric) >= len(present)

    def decimal_mark(self) -> str | None:
        """Return the decimal mark, if the column's first numbers allow only one."""
        marks = self.head(SAMPLE_CELLS)._marks
        return marks[0] if len(marks) == 1 else None

    def rough_numbers(self) -> np.ndarray:
        """Return the column as floats, under the likeliest decimal mark, with NaN for any text."""
        if self._plain_numbers is not None:
            return self._plain_numbers.to_numpy().astype(np.float64, copy=False)
        mark = max(_NUMBER, key=lambda mark: _count(self._fits(mark)))
        blank = pa.nulls(len(self.rows), pa.string())
        text = pc.if_else(self._fits(mark), self._in_plain_form(mark), blank)
        return text.cast(pa.float64()).to_numpy()

    def values(self, settle: Callable[[str], str | None]) -> Any:
        """Return the column in its own type. `settle` gives the decimal mark if it is in doubt."""
        if self._plain_numbers is not None and not self._points_may_mark_thousands():
            return self._exact(self._plain_numbers)
        if self._plain_numbers is None and not self.looks_numeric():
            return self._not_numbers()
        return self._exact(_parse_numbers(self._in_plain_form(self._choose_mark(settle))))

    def labels(self) -> Any:
        """Return a column of labels. They are numbers only if that keeps all of them apart."""
        if self._plain_numbers is None and not self._marks:
            return self._not_numbers()
        if self._plain_numbers is not None:
            numbers = self._plain_numbers
        elif len(self._marks) == 1:
            numbers = _parse_numbers(self._in_plain_form(self._marks[0]))
        else:
            return self._present.to_pandas()
        # A program that turns integers into floats writes 1 as 1.0, and means the same label.
        spellings = pc.replace_substring_regex(self._present.unique(), r"[.,]0$", "").unique()
        distinct = numbers.unique()
        if len(distinct) < len(spellings) or _count(pc.is_inf(distinct)):
            return self._present.to_pandas()
        return self._exact(numbers)

    @cached_property
    def _present(self) -> pa.ChunkedArray:
        return _blank_out(self.text, MISSING_NUMBER)

    @cached_property
    def _plain_numbers(self) -> pa.ChunkedArray | None:
        """The column in int64 or float64, if it is written as a program would write it."""
        start = self.head(SAMPLE_CELLS)
        if _cast(start._present, pa.float64()) is None:
            return None
        # Arrow would take 0x10 for an integer.
        whole = _cast(start._present, pa.int64()) is not None and not self._has_hexadecimals()
        for kind in [pa.int64()] * whole + [pa.float64()]:
            clean = _cast(start.written, kind) is not None
            numbers = _cast(self.written, kind) if clean else None
            if numbers is not None or (numbers := _cast(self._present, kind)) is not None:
                return numbers
        return None

    def _has_hexadecimals(self) -> bool:
        return self.last_letter >= "x" and len(self.matching("^0[xX]")) > 0

    def _fits(self, mark: str) -> pa.ChunkedArray:
        return pc.match_substring_regex(self._present, _NUMBER[mark]).fill_null(True)

    @cached_property
    def _marks(self) -> list[str]:
        """The decimal marks under which every cell is a number."""
        start = self.head(SAMPLE_CELLS)
        possible = _NUMBER if start is self else start._marks
        return [mark for mark in possible if _count(self._fits(mark)) == len(self.rows)]

    def _points_may_mark_thousands(self) -> bool:
        assert self._plain_numbers is not None
        if self._plain_numbers.type == pa.int64() or "," not in self.head(20)._marks:
            return False
        return len(self._marks) > 1

    def _choose_mark(self, settle: Callable[[str], str | None]) -> str:
        if not self._marks:
            likeliest = max(map(self._fits, _NUMBER), key=_count)
            raise self._refusal(
                pc.index(likeliest, False).as_py(),
                "is not a number like the others. Correct it, or blank it if it is missing. If the "
                "column holds labels, write C(column) in a formula, or give rs.load labels=. If it "
                "is not needed, name the columns that are.",
            )
        if len(self._marks) == 1:
            return self._marks[0]
        first = pc.index(pc.match_substring_regex(self._present, "[.,]"), True).as_py()
        mark = "." if first < 0 else settle("." if "." in self.at(first) else ",")
        if mark is None:
            raise self._refusal(
                first,
                "is ambiguous: its mark could be for decimals or for thousands. Give rs.load "
                "decimal='.' or decimal=',', or save the file without thousands separators and "
                "with a number of decimals other than three.",
            )
        return mark

    def _in_plain_form(self, mark: str) -> pa.ChunkedArray:
        thousands = "," if mark == "." else "."
        text = pc.replace_substring_regex(self._present, f"[{thousands}{_SPACES}]", "")
        return pc.replace_substring(pc.replace_substring(text, ",", "."), "−", "-")

    def _exact(self, numbers: pa.ChunkedArray) -> Any:
        """Return the numbers, or the text if it holds identifiers that numbers would merge."""
        whole = numbers.type == pa.int64()
        if whole and self._differ_by_leading_zeros(numbers):
            return self._present.to_pandas()
        values = np.concatenate([part.to_numpy(zero_copy_only=False) for part in numbers.chunks])
        largest = max(np.fmax.reduce(values), -float(np.fmin.reduce(values)))
        rounded = values.dtype.kind == "f" and largest >= EXACT_INTEGERS
        if rounded and pc.all(pc.match_substring_regex(self._present, r"^[-+]?\d+$")).as_py():
            return self._present.to_pandas()
        return values

    def _differ_by_leading_zeros(self, integers: pa.ChunkedArray) -> bool:
        """Whether the column has labels such as 01 and 1."""
        starts_with_zero = pc.starts_with(self.text, "0")
        if not _count(pc.and_(starts_with_zero, pc.not_equal(integers, 0))):
            return False
        return len(self._present.unique()) > len(integers.unique())

    def _not_numbers(self) -> Any:
        """Return truth values, dates or text."""
        for blanked in False, True:  # Most columns of truth values or dates have no gaps.
            text = _blank_out(self.text, MISSING) if blanked else self.text
            if (truths := _cast(text, pa.bool_())) is not None:
                return truths.to_pandas().astype("boolean" if truths.null_count else bool)
            if (dates := _cast(text, pa.timestamp("us"))) is not None:
                return dates.to_pandas()
        if text.null_count:
            text = pc.if_else(pc.ends_with(self.written, QUOTED), self.text, text)
        return text.to_pandas()

    def _refusal(self, position: int, reason: str) -> InputError:
        cell = f"{self.at(position)!r} in row {self.rows[position]} of column {self.name!r}"
        return InputError(f"{cell} {reason}")


def _parse_numbers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    integers = _cast(text, pa.int64())
    return text.cast(pa.float64()) if integers is None else integers


def _cast(text: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    """Return the cells as `kind`, or None. Arrow pays dearly for each one that fails."""
    try:
        text[:20].cast(kind)
        return pa.chunked_array([chunk.cast(kind) for chunk in text.chunks], kind)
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
