"""The record of a trace: its steps, and their values on the data."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from ...arrays import sorting_order
from ...data.dataset import Dataset
from ...data.table import Table
from ...errors import InputError
from ..quantile import Search

KEPT_NUMBERS = 2**26
"""Beyond about this many numbers, a graph forgets its row-wise values, and computes them again."""


class Input(Enum):
    """The steps whose values come from the rows. Each comment gives the step's arguments."""

    COLUMN = "column"  # The column's label.
    SIZE = "size"  # The sample's number.
    SUM = "sum"  # The sample's number, and what each row adds.
    QUANTILE = "quantile"  # The sample's number, the rows' mask, their values, and the level.


@dataclass(frozen=True, eq=False)
class Step:
    """A function of earlier steps and of constants.

    Attributes
    ----------
    number
        Its place in the order in which the steps were recorded.
    per_row
        Whether it has a value for each row, and not one for each resample.
    varies
        Whether it rests on a reduction, so that its value differs between resamples.
    """

    function: Any
    arguments: tuple[Any, ...]
    number: int
    per_row: bool
    varies: bool


class Selection(NamedTuple):
    """The rows of one sample at which `mask` holds. The mask is a step, or True for all rows."""

    sample: int
    mask: Any = True


class Refusal(InputError):
    """An operation that cannot be traced. Its two arguments are the operation and the advice."""


def varies(cell: Any) -> bool:
    return isinstance(cell, Step) and cell.varies


def per_row(cell: Any) -> bool:
    return isinstance(cell, Step) and cell.per_row


def needed(cells: Iterable[Any], known: Any = ()) -> list[Step]:
    """The steps that `cells` rest on, in order, but for those behind a `known` one."""
    found: set[Step] = set()
    waiting = list(cells)
    while waiting:
        if isinstance(step := waiting.pop(), Step) and step not in found and step not in known:
            found.add(step)
            waiting += step.arguments
    return sorted(found, key=lambda step: step.number)


def looked_up(cells: Iterable[Any], values: dict[Step, Any]) -> list[Any]:
    return [values[cell] if isinstance(cell, Step) else cell for cell in cells]


def on_rows(step: Step, values: dict[Step, Any], table: Table) -> Any:
    """The value of a step that is a column or a function, given those of the earlier steps."""
    if step.function is Input.COLUMN:
        return table.columns[step.arguments[0]]
    return step.function(*looked_up(step.arguments, values))


def kept(mask: Any, values: Any) -> np.ndarray:
    """What each row adds to a sum over `mask`. Rows outside it may hold anything, even NaN."""
    return np.where(mask, values, 0.0)


def floats(values: Any) -> np.ndarray:
    return np.asarray(values, float)


class Graph:
    """The steps of one trace. Equal steps are one object, so no sum is taken twice.

    Attributes
    ----------
    weights
        Fractional weights on the rows, under which the values are found.
    steps
        All that have been recorded.
    shifts
        The row-wise steps that are another plus a constant, each with that step and the constant.
    checks
        Steps that the result does not use, but that must be finite for it to be right.
    refusal
        The first refusal, which stands even if the function catches it.
    any_rows
        Whether the steps also serve for rows unlike those at hand.
    """

    def __init__(self, dataset: Dataset, weights: np.ndarray | None = None) -> None:
        self.dataset, self.weights = dataset, weights
        self.checks: list[Step] = []
        self.refusal: Refusal | None = None
        self.any_rows = True
        self.steps: dict[Hashable, Step] = {}
        self.shifts: dict[Step, tuple[Step, float]] = {}
        self._values: dict[Step, Any] = {}

    def refuse(self, operation: str, advice: str) -> Refusal:
        refusal = Refusal(operation, advice)
        self.refusal = self.refusal or refusal
        return refusal

    def step(self, function: Any, *arguments: Any) -> Any:
        """The step that applies `function`, or its value if all the arguments are constants."""
        is_input = isinstance(function, Input)
        if not (is_input or any(isinstance(each, Step) for each in arguments)):
            return function(*arguments)
        key = function, *map(_identity, arguments)
        if key not in self.steps:
            by_row = function is Input.COLUMN if is_input else any(map(per_row, arguments))
            varying = not by_row if is_input else any(map(varies, arguments))
            self.steps[key] = Step(function, arguments, len(self.steps), by_row, varying)
        return self.steps[key]

    def narrowed(self, rows: Selection, mask: Any) -> Selection:
        both = mask if rows.mask is True else self.step(np.logical_and, rows.mask, mask)
        return Selection(rows.sample, both)

    def sum(self, rows: Selection, cell: Any) -> Step:
        """The sum of a row-wise step that rests on no reduction, or with 1 the number of rows."""
        if rows.mask is True and not isinstance(cell, Step):
            size = self.step(Input.SIZE, rows.sample)
            return size if cell == 1 else self.step(np.multiply, size, cell)  # type: ignore[no-any-return]
        added = cell if rows.mask is True else self.step(kept, rows.mask, cell)
        return self.step(Input.SUM, rows.sample, added)  # type: ignore[no-any-return]

    def value(self, cell: Any) -> Any:
        """The value on the data. That of a reduction is an array of one number."""
        most = KEPT_NUMBERS / self.dataset.n
        if len(self._values) > most and sum(map(per_row, self._values)) > most:
            self._values = {s: value for s, value in self._values.items() if not s.per_row}
        for step in needed([cell], self._values):
            self._values[step] = self._computed(step)
        return looked_up([cell], self._values)[0]

    def positions(self, rows: Selection) -> np.ndarray | slice:
        """Where the rows lie in the table."""
        by = self.dataset.by
        if by is None and rows.mask is True:
            return slice(None)
        chosen = np.broadcast_to(self.value(rows.mask), self.dataset.n)
        return np.flatnonzero(chosen if by is None else chosen & (by.codes == rows.sample))

    def selected(self, rows: Selection, cell: Any) -> np.ndarray:
        """The values of `cell` in these rows, as floats."""
        return np.broadcast_to(floats(self.value(cell)), self.dataset.n)[self.positions(rows)]

    def search(self, rows: Selection, cell: Any, levels: Any, units: np.ndarray) -> Search:
        """The way to the quantiles of `cell` under weights on units, given each row's unit."""
        values = self.selected(rows, cell)
        order = sorting_order(values[None])[0]
        return Search.of(values[order], units[self.positions(rows)][order], np.array(levels))

    def _computed(self, step: Step) -> Any:
        if step.per_row or not isinstance(step.function, Input):
            return on_rows(step, self._values, self.dataset.table)
        if step.function is Input.QUANTILE:
            sample, mask, cell, level = step.arguments
            if not len(values := self.selected(rows := Selection(sample, mask), cell)):
                return np.full(1, np.nan)
            if self.weights is None:
                return np.quantile(values, [level])
            search = self.search(rows, cell, [level], np.arange(self.dataset.n))
            return search.quantiles(self.weights[None].copy())[0]
        rows = Selection(step.arguments[0])
        values = self.selected(rows, step.arguments[1] if step.function is Input.SUM else 1)
        if self.weights is not None:
            values = values * self.weights[self.positions(rows)]
        return values.sum(keepdims=True)


def _identity(argument: Any) -> Any:
    """What tells an argument from others. The step keeps it alive, so its id is not used again."""
    if isinstance(argument, int | float | str | np.generic):
        return type(argument), argument
    return id(argument)
