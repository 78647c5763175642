"""Deciding whether the mark in a column of values like 1.234 is for decimals or for thousands."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..caching import cached_property
from .cells import SAMPLE_CELLS, Cells


@dataclass(frozen=True)
class DecimalMarks:
    """The evidence that a file gives about its decimal mark.

    A value such as 1,2 is weak evidence, since it may be a list of answers, and 1.2 may be a
    version. In a column that is not `measured`, it can only confirm what the separator suggests.

    Attributes
    ----------
    table, measured
        All the columns, and those that were asked for and do not hold labels.
    given
        The decimal mark, if the user stated it.
    """

    table: Sequence[Cells]
    measured: Sequence[Cells]
    separator: str
    given: str | None

    def settle(self, written: str) -> str | None:
        """Return the decimal mark of a column whose only mark is `written`, or None if in doubt."""
        if self.given is not None:
            return self.given
        if len(self._certain) == 1:
            return next(iter(self._certain))
        usual = "," if self.separator == ";" else "."
        if self._in_measured == {written}:
            return written
        if written == usual == "." and not self._in_measured:
            return written
        if self._in_measured == {usual}:
            return usual
        if self.separator == ";" and self._in_any == {written}:
            return written
        return "." if self.separator == "," and self._in_any == {"."} else None

    @cached_property
    def _certain(self) -> set[str]:
        """The decimal marks of columns with values that have both marks, such as 1.234,5."""
        both = r"\d\.\d{3},\d|\d,\d{3}\.\d"
        return _marks(cells for cells in self.table if len(cells.head(SAMPLE_CELLS).matching(both)))

    @cached_property
    def _in_measured(self) -> set[str]:
        return _marks(self.measured)

    @cached_property
    def _in_any(self) -> set[str]:
        return _marks(self.table)


def _marks(columns: Iterable[Cells]) -> set[str]:
    return {mark for cells in columns if (mark := cells.decimal_mark())}
