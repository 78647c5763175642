"""A result's summary as text and as HTML, and the wording of its numbers."""

from __future__ import annotations

import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import count
from typing import Any

MOST_ROWS = 25
"""A longer table is cut; `to_frame()` has it all."""

MONTE_CARLO = "± is the Monte Carlo standard error."


@dataclass(frozen=True, kw_only=True)
class TextTable:
    """Cells of text under headings. The first column is set left and the others right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    above: Sequence[str] = ()
    below: Sequence[str] = ()

    def text(self, title: str, notes: Sequence[str]) -> str:
        cells = [[" ".join(cell.splitlines()) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells)]
        grid = [
            "   ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
            for name, *rest in cells
        ]
        closing = [*self.below, *(f"Note: {note}" for note in notes)]
        parts = [title, *_wrap(self.above)], grid, _wrap(closing)
        return "\n\n".join("\n".join(part) for part in parts if part)

    def html(self, title: str, notes: Sequence[str]) -> str:
        body = "".join(_row("td", row) for row in self.rows)
        closing = [*self.below, *(f"Note: {note}" for note in notes)]
        # The classes keep MathJax from reading a $ in a column's name as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<div><strong>{escape(title)}</strong></div>{_lines(self.above)}"
            '<table style="border-collapse:collapse;margin:0.5em 0;'
            'font-variant-numeric:tabular-nums">'
            f'<thead style="border-bottom:1px solid">{_row("th", self.header)}</thead>'
            f"<tbody>{body}</tbody></table>"
            f'<div style="font-size:90%;opacity:0.8;max-width:60em">{_lines(closing)}</div></div>'
        )


def _wrap(lines: Sequence[str]) -> list[str]:
    return [textwrap.fill(line, 96, subsequent_indent="  ") for line in lines]


def _lines(lines: Sequence[str]) -> str:
    return "".join(f"<div>{escape(line)}</div>" for line in lines)


def _row(tag: str, cells: Sequence[str]) -> str:
    style = "padding:0.2em 0.8em;white-space:nowrap;text-align:"
    return "<tr>{}</tr>".format(
        "".join(
            f'<{tag} style="{style}{"right" if j else "left"}">{escape(cell)}</{tag}>'
            for j, cell in enumerate(cells)
        )
    )


def rows_shown(names: Sequence[str], most: int, order: Any = None) -> list[int]:
    """Return the positions of the first `most` names, in `order` if one is given.

    The levels of a category, such as ``g[T.b]``, give way to other terms, which they would hide.
    """
    places = list(range(len(names)) if order is None else order)
    if len(names) <= most or not any("[" in name for name in names):
        return places[:most]
    counts: defaultdict[str, Iterator[int]] = defaultdict(count)
    ranks = {j: next(counts[re.sub(r"\[.*?\]", "", names[j])]) for j in places}
    kept = set(sorted(places, key=ranks.__getitem__)[:most])
    return [j for j in places if j in kept]


def cut_line(total: int, which: str = "", shown: int = MOST_ROWS) -> list[str]:
    """Return the line under a table that shows only some of its `total` rows."""
    if total <= shown:
        return []
    start = f"The {which}" if which else "Only"
    return [f"{start} {shown} of {total:,} are shown; to_frame() has them all."]


def number(value: float, spread: float = math.nan) -> str:
    """`value`, as far as the third significant digit of `spread`, or else to 4 digits."""
    if not math.isfinite(value):
        return str(value)
    if not 1e-12 * abs(value) < spread < math.inf:
        return f"{value + 0.0:.4g}" if abs(value) < 1e4 else f"{value:.7g}"
    last = _exponent(spread) - 2
    if -8 <= last <= 6:
        return f"{value:z.{max(-last, 0)}f}"
    return f"{value:z.{max(_exponent(value) - last, 0) if value else 0}e}"


def with_error(value: float, error: float, spread: float = math.nan) -> str:
    """`number(value, spread)` followed by its Monte Carlo error, to the same digit."""
    shown = number(value, spread)
    if not math.isfinite(value) or not error > 0:
        return shown
    if math.isinf(error):
        return f"{shown} ±?"
    if "e" in shown:
        return f"{shown} ±{error:.0e}"
    decimals = len(shown.partition(".")[2])
    return f"{shown} ±{max(error, 10.0**-decimals):.{decimals}f}"


def probability(value: float, error: float = 0.0) -> str:
    """A p-value or a power, with its Monte Carlo error if it has one."""
    if value < 1e-4 and not error > 0:
        return f"{value:.1e}" if value else "0"
    if 0 < value < 5e-5 and error < math.inf:
        return f"{value:.{max(_exponent(value) - _exponent(error), 1)}e} ±{error:.0e}"
    last = min(_exponent(error), -4) if error > 0 else -4
    return with_error(value, error, 10.0 ** (last + 2))


def listing(names: Sequence[str]) -> str:
    """Names for a sentence, the first few only."""
    more = f" and {len(names) - 4:,} more" if len(names) > 5 else ""
    return ", ".join(names[: 4 if more else 5]) + more


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))
