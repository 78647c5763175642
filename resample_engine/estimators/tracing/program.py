"""A finished trace: the row-wise steps to sum or sort, and the steps from those to the values."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ...contract.forms import Form
from ...data.dataset import Dataset
from ...data.layouts import VALUES, Frame, Sample, Stacked
from ...data.table import Table
from ...frames import EXACT_INTEGERS
from ...linalg.tolerances import CANCELLATION
from . import functions  # noqa: F401  Importing them registers them.
from .graph import Graph, Input, Refusal, Selection, Step, floats, looked_up, needed, on_rows
from .polynomials import combination, unguarded
from .standins import ESCAPE, StandIn, advice_on, stand_in

_CANCELLING = {np.add, np.subtract, np.less, np.less_equal, np.greater, np.greater_equal}
_CANCELLING |= {np.equal, np.not_equal}


@np.errstate(all="ignore")
def record(function: Callable[..., Any], graph: Graph) -> list[Any]:
    """Call `function` on stand-ins, and return the step or the constant of each of its values.

    Raises
    ------
    Refusal
        With the line of the function at which it arose, if that is known, as a third argument.
    """
    try:
        cells = list(_cells(function(*_stand_ins(graph)), graph))
    except Exception as error:
        raise _explained(error, graph) from error
    if graph.refusal is not None:
        raise Refusal(*graph.refusal.args, "")
    return cells


def columns_read(form: Form, dataset: Dataset) -> tuple[Hashable, ...]:
    """The columns of a table that any step takes, whether or not the values need that step."""
    assert form.finish is not None
    record(form.finish, graph := Graph(dataset))
    taken = needed(argument for step in graph.steps.values() for argument in step.arguments)
    labels = {step.arguments[0] for step in taken if step.function is Input.COLUMN}
    return tuple(label for label in dataset.table.shown if label in labels)


def _explained(error: Exception, graph: Graph) -> Refusal:
    """The refusal for whatever the function raised on stand-ins, but not on the data."""
    if isinstance(error, AttributeError) and isinstance(error.obj, StandIn):
        graph.refuse(f".{error.name}", advice_on(str(error.name)))
    graph.refuse(f"a step that raised {type(error).__name__} ({error})", advice_on(""))
    assert graph.refusal is not None
    frames = traceback.walk_tb(error.__traceback__)
    packages = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in frames]
    lines = [frame.line for frame in traceback.extract_tb(error.__traceback__)]
    outside = [(p, line) for p, line in zip(packages, lines) if p not in (packages[0], "numpy")]
    # A library probes its arguments in many ways before it makes plain arrays of them.
    in_library = len({package for package, _ in outside}) > 1
    line = (outside[0][1] if outside else "") or ""
    for name in {"graph", "cells", "rows", "array", "call"}.intersection(graph.dataset.table.shown):
        if f".{name}" in line:  # The stand-in's own attribute has hidden the column.
            return Refusal(f"the column .{name}", f"Write [{name!r}].", line)
    return Refusal(*ESCAPE if in_library else graph.refusal.args, line)


def _stand_ins(graph: Graph) -> list[StandIn]:
    table = graph.dataset.table
    layout: Any = table.layout
    columns = np.array([graph.step(Input.COLUMN, label) for label in table.shown])
    if isinstance(layout, Frame):
        labelled = layout.picked or not layout.array
        cells = pd.Series(columns, list(table.shown)) if labelled else columns
        return [stand_in(graph, cells, Selection(0), labelled)]
    if isinstance(layout, Stacked):
        column, samples = graph.step(Input.COLUMN, VALUES), enumerate(layout.samples)
        return [stand_in(graph, column, Selection(s), each.series) for s, each in samples]
    paired = zip(columns, [layout] if isinstance(layout, Sample) else layout.samples)
    return [stand_in(graph, column, Selection(0), each.series) for column, each in paired]


def _cells(output: Any, graph: Graph) -> Iterator[Any]:
    """The cells of whatever the function returned, in the order of its values."""
    if isinstance(output, StandIn):
        if output.rows is not None:
            raise graph.refuse("a result with a value for each row", "Reduce it, as by a mean.")
        yield from output.array.flat
    elif isinstance(output, np.ndarray | pd.Series | pd.DataFrame):
        yield from _cells(list(np.ravel(output)), graph)
    elif isinstance(output, Mapping | list | tuple):
        for each in output.values() if isinstance(output, Mapping) else output:
            yield from _cells(each, graph)
    else:
        yield float(output)


@dataclass(frozen=True, eq=False)
class Program:
    """The steps that a traced function's values need. It holds no rows.

    Attributes
    ----------
    by_row, reductions, by_resample
        The steps that have a value for each row, those that reduce them, and the rest, in order.
    outputs
        The step or the constant of each value.
    summed
        The row-wise steps whose sums are needed, with the place of each among the features.
    spreads
        For each sum whose terms have both signs, the root of their sum of squares. The sum can
        be far smaller than that, but its rounding error cannot.
    rounded
        The steps that may be rounded otherwise than in the function. The others rest on quantiles
        and on sums of whole numbers, so their ties are true ones.
    """

    by_row: list[Step]
    reductions: list[Step]
    by_resample: list[Step]
    outputs: list[Any]
    summed: dict[Any, int]
    spreads: dict[Step, float]
    rounded: set[Step]

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, graph: Graph, outputs: list[Any]) -> Program:
        steps = needed([*outputs, *graph.checks])
        sums = [step for step in steps if step.function is Input.SUM]
        summed = dict.fromkeys(step.arguments[1] for step in sums)
        spreads, rounded = {}, set()
        for step in sums:
            terms = graph.selected(Selection(step.arguments[0]), step.arguments[1])
            if terms.min() < 0 < terms.max():
                spreads[step] = float(np.linalg.norm(terms))
            if (terms != np.rint(terms)).any() or np.abs(terms).sum() >= EXACT_INTEGERS:
                rounded.add(step)
        for step in steps:
            expanded = step.function in (combination, unguarded) and step.arguments[:-1] != (1,)
            if expanded or any(
                isinstance(each, Step) and each in rounded for each in step.arguments
            ):
                rounded.add(step)
        return cls(
            [step for step in steps if step.per_row],
            [step for step in steps if not step.per_row and isinstance(step.function, Input)],
            [step for step in steps if not step.per_row and not isinstance(step.function, Input)],
            outputs,
            {cell: j for j, cell in enumerate(summed or [1.0])},
            spreads,
            rounded,
        )

    @property
    def quantiles(self) -> list[Step]:
        return [step for step in self.reductions if step.function is Input.QUANTILE]

    @property
    def columns(self) -> list[Any]:
        """The labels of the columns that it reads."""
        return [step.arguments[0] for step in self.by_row if step.function is Input.COLUMN]

    def features(self, table: Table) -> np.ndarray:
        """What each row adds to each sum, n × m."""
        out = np.empty((len(table), len(self.summed)))
        for j, column in enumerate(looked_up(self.summed, self._on_rows(table))):
            out[:, j] = column
        return out

    @np.errstate(all="ignore")
    def _on_rows(self, table: Table) -> dict[Step, Any]:
        values: dict[Step, Any] = {}
        for step in self.by_row:
            values[step] = on_rows(step, values, table)
        return values

    def shuffling(self, table: Table, label: Hashable) -> Callable[[np.ndarray], np.ndarray]:
        """The way from B orders of one column to the B × m sums.

        A step that rests on that column alone, such as `arm == "B"`, is computed once and shuffled.
        """
        reads = {
            step: {s.arguments[0] for s in needed([step]) if s.function is Input.COLUMN}
            for step in self.by_row
        }
        mixed = [step for step in self.by_row if label in reads[step] and len(reads[step]) > 1]
        used = {*self.summed, *(a for step in mixed for a in step.arguments if isinstance(a, Step))}
        fixed = {s: v for s, v in self._on_rows(table).items() if s in used.difference(mixed)}

        @np.errstate(all="ignore")
        def sums(orders: np.ndarray) -> np.ndarray:
            moved, still = orders.ravel(), np.tile(np.arange(len(table)), len(orders))
            values = {s: v.take(moved if label in reads[s] else still) for s, v in fixed.items()}
            for step in mixed:
                values[step] = on_rows(step, values, table)
            columns = (np.broadcast_to(c, moved.shape) for c in looked_up(self.summed, values))
            return np.column_stack(
                [c.reshape(orders.shape).sum(axis=1, dtype=float) for c in columns]
            )

        return sums

    def of_sums(self, sums: np.ndarray, n: np.ndarray) -> dict[Step, np.ndarray]:
        """The `reductions` that are no quantiles, from B × G × m sums and B × G sizes."""
        found = {}
        for step in self.reductions:
            if step.function is Input.SIZE:
                found[step] = n[:, step.arguments[0]]
            elif step.function is Input.SUM:
                found[step] = sums[:, step.arguments[0], self.summed[step.arguments[1]]]
        return found

    @np.errstate(all="ignore")
    def finish(self, reductions: Mapping[Step, Any], n: np.ndarray) -> tuple[np.ndarray, Any]:
        """The values of B resamples, and which of them only the function itself can be trusted on.

        Those are the resamples that lack a sample, or in which a step cancels or is not finite.
        """
        values = dict(reductions)
        sound: Any = n.all(axis=1)
        for step in self.by_resample:
            operands = looked_up(step.arguments, values)
            values[step] = step.function(*operands)
            sound &= self._is_sound(step, operands, values[step])
        out = np.empty((len(n), len(self.outputs)))
        for j, column in enumerate(looked_up(self.outputs, values)):
            out[:, j] = column
        sound &= np.isfinite(out).all(axis=1)
        return out, ~sound

    def _is_sound(self, step: Step, operands: list[Any], value: np.ndarray) -> Any:
        """Whether each value is finite, and keeps enough of the digits of what was added up."""
        if step in self.rounded and step.function is combination:
            sums = zip(step.arguments[1::2], operands[::2], operands[1::2])
            sizes = [abs(c) * (abs(own) + self.spreads.get(s, 0)) for s, c, own in sums]
            return abs(value) >= CANCELLATION * reduce(np.add, sizes)
        if step in self.rounded and step.function in _CANCELLING:
            a, b = map(floats, operands)
            return abs(a - b if value.dtype == bool else value) >= CANCELLATION * abs(a)
        return value.ndim > 1 or np.isfinite(value)
