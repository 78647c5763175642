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
from ...linalg.tolerances import CANCELLATION
from . import functions  # noqa: F401  Importing them registers them.
from .graph import Graph, Input, Refusal, Selection, Step, floats, looked_up, needed, on_rows
from .polynomials import combination
from .standins import ESCAPE, StandIn, advice_on, stand_in

_DIFFERENCES = {np.subtract, np.less, np.less_equal, np.greater, np.greater_equal}
_DIFFERENCES |= {np.equal, np.not_equal}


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
    advice = f"{advice_on('')} Pick a column as d['x'], and not as d.x."
    graph.refuse(f"a step that raised {type(error).__name__} ({error})", advice)
    assert graph.refusal is not None
    frames = traceback.walk_tb(error.__traceback__)
    packages = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in frames]
    lines = [frame.line for frame in traceback.extract_tb(error.__traceback__)]
    outside = [(p, line) for p, line in zip(packages, lines) if p not in (packages[0], "numpy")]
    # A library probes its arguments in many ways before it makes plain arrays of them.
    in_library = len({package for package, _ in outside}) > 1
    return Refusal(*ESCAPE if in_library else graph.refusal.args, outside[0][1] if outside else "")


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
    by_row, by_resample
        The steps that have a value for each row, and the others, each in order.
    outputs
        The step or the constant of each value.
    summed
        The row-wise steps whose sums are needed, with the place of each among the features.
    quantiles
        The steps that are quantiles.
    spreads
        For each sum whose terms have both signs, the root of their sum of squares. The sum can
        be far smaller than that, but its rounding error cannot.
    """

    by_row: list[Step]
    by_resample: list[Step]
    outputs: list[Any]
    summed: dict[Any, int]
    quantiles: list[Step]
    spreads: dict[Step, float]

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, graph: Graph, outputs: list[Any]) -> Program:
        steps = needed([*outputs, *graph.checks])
        sums = [step for step in steps if step.function is Input.SUM]
        summed = dict.fromkeys(step.arguments[1] for step in sums)
        terms = ((s, graph.selected(Selection(s.arguments[0]), s.arguments[1])) for s in sums)
        return cls(
            [step for step in steps if step.per_row],
            [step for step in steps if not step.per_row],
            outputs,
            {cell: j for j, cell in enumerate(summed or [1.0])},
            [step for step in steps if step.function is Input.QUANTILE],
            {step: float(np.linalg.norm(x)) for step, x in terms if x.min() < 0 < x.max()},
        )

    @property
    def columns(self) -> list[Any]:
        """The labels of the columns that it reads."""
        return [step.arguments[0] for step in self.by_row if step.function is Input.COLUMN]

    @np.errstate(all="ignore")
    def features(self, table: Table) -> np.ndarray:
        """What each row adds to each sum, n × m."""
        values: dict[Step, Any] = {}
        for step in self.by_row:
            values[step] = on_rows(step, values, table)
        out = np.empty((len(table), len(self.summed)))
        for j, column in enumerate(looked_up(self.summed, values)):
            out[:, j] = column
        return out

    @np.errstate(all="ignore")
    def finish(
        self, sums: Any, n: np.ndarray, quantiles: Mapping[Step, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values of B resamples, and which of them only the function itself can be trusted on.

        Those are the resamples in which some step cancels or is not finite. `sums` is B × G × m,
        and `n` is B × G.
        """
        values: dict[Step, Any] = dict(quantiles)
        sound: Any = n.all(axis=1)
        for step in self.by_resample:
            function, given = step.function, step.arguments
            if function is Input.SIZE:
                values[step] = n[:, given[0]]
            elif function is Input.SUM:
                values[step] = sums[:, given[0], self.summed[given[1]]]
            elif function is not Input.QUANTILE:
                operands = looked_up(given, values)
                values[step] = function(*operands)
                sound &= self._is_sound(step, operands, values[step])
        out = np.empty((len(n), len(self.outputs)))
        for j, column in enumerate(looked_up(self.outputs, values)):
            out[:, j] = column
        sound &= np.isfinite(out).all(axis=1)
        return out, ~sound

    def _is_sound(self, step: Step, operands: list[Any], value: np.ndarray) -> Any:
        """Whether each value is finite, and keeps enough of the digits of what was added up."""
        if step.function is combination and (
            len(operands) > 2 or step.arguments[1] in self.spreads
        ):
            sums = zip(step.arguments[1::2], operands[::2], operands[1::2])
            sizes = [abs(c) * (abs(own) + self.spreads.get(s, 0)) for s, c, own in sums]
            return abs(value) >= CANCELLATION * reduce(np.add, sizes)
        if step.function in _DIFFERENCES or step.function is np.add:
            a, b = map(floats, operands)
            return abs(a - b if value.dtype == bool else value) >= CANCELLATION * abs(a)
        return value.ndim > 1 or np.isfinite(value)
