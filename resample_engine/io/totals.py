"""Telling rows of totals from rows of data, by their labels and by what adds up."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from ..errors import InputError
from .cells import SAMPLE_CELLS, Cells, is_number

TOTAL_WORDS = ("total", "totals", "totale", "totaal", "subtotal", "sum", "summe", "gesamt")
"""A label that matches TOTAL has a word that starts with the first eight letters of one of these.

Each holds an "s" or a "t", which `_total_rows` relies on.
"""
TOTAL = r"(?i)^((grand |sub-? ?)?totals?|sum|summe|gesamt|totale|totaal)( ?\(.*\))? ?:?$"
_NEVER_DATA = r"(?i)^(grand|sub)|:$"
_SUMMARY = r"(?i)^(mean|average|avg|median|overall|all|totals?\b.*|.* total) ?:?$"

ROUNDING = 0.01
"""A total may be off by this share, because it and its terms were rounded."""
NEARLY = 0.1
"""A total that is off by this share may be out of date, so it is neither used nor left out."""

_ADVICE = "Delete the row, or if it is data, read the file with pandas and pass the DataFrame."


def is_total(table: Sequence[Cells], position: int) -> bool:
    """Whether the row at `position`, which is the last, is labelled as the total and is one."""
    table = [cells.head(position + 1) for cells in table]
    for place, cells in enumerate(table):
        label = cells.at(position)
        if not re.match(TOTAL, label) or cells.count(label) > 1:
            continue
        figures = _figures(table, place, position)
        if re.search(_NEVER_DATA, label) or _is_among_numbers(cells):
            return True
        if not figures:
            return any(not other.at(position) for other in table)
        terms = [_terms_of_last(column, ROUNDING) for column in figures]
        # Two terms add up by chance, as the ranks 1, 2 and 3 do.
        return all(terms) or max(terms) > 2 or sum(terms) > 2
    return False


def refuse_totals(table: Sequence[Cells]) -> None:
    """Refuse a row that may summarise others, but not plainly enough to be left out."""
    last = len(table[0].rows) - 1
    for place, cells in enumerate(table):
        totals = _total_rows(cells)
        if len(totals) and _summarise_others(table, place, totals):
            raise _labelled_as_summary(cells, totals[0])
        label = cells.at(last)
        if re.match(_SUMMARY, label) and not re.match(TOTAL, label) and cells.count(label) == 1:
            raise _labelled_as_summary(cells, last)
    terms = [_terms_of_unlabelled(cells) for cells in _ending_in_numbers(table)]
    # Short runs such as 1, 2, 3 add up by chance.
    if last > 2 and sum(terms) > 4 and 2 * np.count_nonzero(terms) >= len(terms):
        raise InputError(f"Row {table[0].rows[last]} is the sum of the rows above it. {_ADVICE}")


def may_end_in_sum(table: Sequence[Cells]) -> bool:
    """Whether the last row could be the sum of a long table of which these are some rows."""
    numeric = _ending_in_numbers(table)
    return 2 * sum(map(_may_end_in_sum, numeric)) >= max(len(numeric), 1)


def _ending_in_numbers(table: Sequence[Cells]) -> list[Cells]:
    """Return the columns whose last cell is a number. Of many, a few dozen stand for all."""
    numeric = [cells for cells in table if is_number(cells.at(len(cells.rows) - 1))]
    return numeric[:: 1 + len(numeric) // 32]


def _may_end_in_sum(cells: Cells) -> bool:
    """Whether the last value is large enough, beside the first ones, to be the column's sum."""
    last = len(cells.rows) - 1
    # The rows just above the last are included, since an id or a time grows throughout.
    places = np.union1d(np.arange(min(SAMPLE_CELLS, last)), np.arange(max(last - 2, 0), last + 1))
    numbers = np.nan_to_num(cells.take(places).rough_numbers())
    above, total = numbers[:-1], abs(numbers[-1])
    one_sign = (above >= 0).all() or (above <= 0).all()
    return bool(total > 0.999 * np.abs(above).sum() if one_sign else total > np.abs(above).max())


def _labelled_as_summary(cells: Cells, position: int) -> InputError:
    return InputError(
        f"Row {cells.rows[position]} is labelled {cells.at(position)!r}, "
        f"and it looks like a summary of other rows. {_ADVICE}"
    )


def _total_rows(cells: Cells) -> np.ndarray:
    return cells.matching(TOTAL) if cells.last_letter >= "s" else np.zeros(0, np.int64)


def _is_among_numbers(cells: Cells) -> bool:
    """Whether the label in the last cell stands in a column of numbers, such as years."""
    return len(cells.rows) > 1 and cells.head(len(cells.rows) - 1).looks_numeric()


def _figures(table: Sequence[Cells], place: int, position: int) -> list[Cells]:
    """Return the columns with a number in that row. Those before its label are usually keys."""
    after = [cells for cells in table[place + 1 :] if is_number(cells.at(position))]
    return after or [cells for cells in table[:place] if is_number(cells.at(position))]


def _summarise_others(table: Sequence[Cells], place: int, totals: np.ndarray) -> bool:
    """Whether anything but their label suggests that the rows at `totals` are not data."""
    labels, first = table[place], int(totals[0])
    if any(re.search(_NEVER_DATA, label) for label in labels.text.take(totals).unique().tolist()):
        return True
    is_other = np.ones(len(labels.rows), bool)
    is_other[totals] = False
    # Each total needs two rows to add up. With fewer, the ids of a balanced design would pass.
    if is_other.sum() < 2 * len(totals):
        return False
    if len(totals) == 1 and _stands_out(table, first):
        return True
    for cells in _figures(table, place, first):
        numbers = cells.rough_numbers()
        present = numbers[np.isfinite(numbers)]
        if not len(present) or (present == present[0]).all():
            continue
        numbers = np.where(np.isfinite(numbers), numbers, 0)
        stated, others = numbers[totals].sum(), numbers[is_other].sum()
        if len(totals) > 1:
            # With a grand total below the subtotals, every row is counted twice.
            slack = min(ROUNDING * abs(others), len(numbers) * _half_unit(cells.at(first)))
            if others and min(abs(stated - others), abs(stated - 2 * others)) <= slack:
                return True
        elif _is_near(stated, others, NEARLY) or _is_near(stated, numbers[:first].sum(), ROUNDING):
            return True
        elif is_other.sum() > 2 and (slack := _half_unit(cells.at(first))) < 0.5:
            is_mean = abs(stated - others / is_other.sum()) <= slack
            if is_mean:
                return True
    return False


def _stands_out(table: Sequence[Cells], position: int) -> bool:
    """Whether a row leaves a cell empty that all others fill, or alone follows a blank line."""
    after_blanks = np.flatnonzero(np.diff(table[0].rows) > 1) + 1
    return after_blanks.tolist() == [position] or any(
        not cells.at(position) and cells.count("") == 1 for cells in table
    )


def _is_near(stated: float, actual: float, share: float) -> bool:
    return actual != 0 and abs(stated - actual) <= share * abs(actual)


def _half_unit(number: str) -> float:
    """Return half a unit of the last digit that was written."""
    decimals = re.search(r"[.,](\d*)$", number)
    return 0.5 / 10 ** min(len(decimals[1]), 15) if decimals else 0.5


def _terms_of_last(cells: Cells, share: float) -> int:
    """Return how many values add up to the last one, to within `share`, or 0 if they do not."""
    numbers = cells.rough_numbers()
    above = numbers[:-1][np.isfinite(numbers[:-1]) & (numbers[:-1] != 0)]
    return len(above) if _is_near(numbers[-1], above.sum(), share) else 0


def _terms_of_unlabelled(cells: Cells) -> int:
    """Return `_terms_of_last` for a row with no label, where the evidence must be stronger."""
    last = len(cells.rows) - 1
    if last > SAMPLE_CELLS and not _may_end_in_sum(cells):
        return 0
    if not (terms := _terms_of_last(cells, 1e-4)):
        return 0
    # A huge value that occurs twice adds up by chance, and so do small numbers of both signs.
    numbers, digits = cells.rough_numbers(), len(re.sub(r"\D", "", cells.at(last)))
    repeated = terms > 1 and (numbers[:-1] == numbers[-1]).any()
    return 0 if repeated or (digits <= 4 and (numbers < 0).any()) else terms
