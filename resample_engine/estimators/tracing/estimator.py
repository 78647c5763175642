"""The estimator of a traced function. Its reference computation is the function itself."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from ...caching import cached_property
from ...contract.forms import Form, Quantile
from ...contract.functions import Traced
from ...data.dataset import Dataset
from ...data.table import Draw, Table
from ...draws.units import Units
from ...errors import InputError
from ...linalg.tolerances import ROUNDING
from ...signatures import parameters
from ...tiles import tile_size
from ..base import AS_GIVEN, Estimator
from ..callback import FunctionEstimator
from ..offers import Batched
from ..quantile import QuantileEstimator
from ..reducer import Reducer, spread_out
from ..values import Arguments, Values
from .graph import Graph, Input, Refusal, Selection, Step, floats
from .program import Program, record
from .standins import UNPAIRED

AGREEMENT = 1e-9
"""A trace that differs from the real calls by more than this share of their values is not used."""

DISAGREEMENT = 1e-3
"""A larger difference than this is no rounding error, so the function is refused."""

MOST_REPEATS = 2**24
"""Rows with counts are written out for the function, where it is needed, up to this many."""

CHECKED_ROWS = 4096
"""The resamples on which a trace is checked have at most this many rows."""


def traced_estimator(form: Traced, dataset: Dataset, key: int = 0) -> Estimator:
    """Trace and check the function. One of its columns' quantiles alone becomes a `Quantile`."""
    plain = FunctionEstimator(form, dataset, key)
    _ = plain.values  # An error on the real data is the function's own, and is raised as it is.
    try:
        estimator = TracedEstimator(form, plain)
    except Refusal as refusal:
        operation, advice, line = refusal.args
        if operation == UNPAIRED and dataset.pairs is not None:
            return plain  # A test that swaps values within pairs keeps them in rows of their own.
        raise InputError(
            f"rs.trace cannot follow {operation} in {form.name}{f', at `{line}`' * bool(line)}. "
            f"{advice} Without rs.trace, the function runs as it is."
        ) from refusal.__cause__
    quantiles = _as_quantile(estimator)
    return estimator if quantiles is None else QuantileEstimator(quantiles, dataset, key)


@dataclass(frozen=True, eq=False)
class TracedReducer(Reducer):
    program: Program

    def read(self, table: Table) -> np.ndarray:
        return self.program.features(table)

    def arguments(self, sums: np.ndarray, n: np.ndarray) -> tuple[Arguments, np.ndarray]:
        values, suspect = self.program.finish(self.program.of_sums(sums, n), n)
        return (values,), suspect


class TracedEstimator(Estimator):
    """It offers sums if the function needs nothing else, and otherwise takes tiles of weights.

    Its `arguments` are the values themselves.

    Attributes
    ----------
    plain
        The estimator that calls the function on each resample.
    trusted
        Whether the program keeps the function's digits on these data.
    """

    cancels = True

    def __init__(self, form: Traced, plain: FunctionEstimator) -> None:
        super().__init__(form, plain.dataset, plain.key)
        self.plain, self.functions = plain, (floats,)
        assert form.finish is not None
        self.function = form.finish
        if "axis" in parameters(self.function) and not self.dataset.is_table:
            self.function = partial(self.function, axis=-1 if plain.form.batches else 0)
        graph = Graph(self.dataset)
        self.program = Program.of(graph, record(self.function, graph))
        self.sums_changed_rows = graph.any_rows
        if self.dataset.table.relabelled in self.program.columns:
            advice = "Each copy of a cluster gets a new label. Make a table of the clusters first."
            raise Refusal("the column that groups= names", advice, "")
        self.trusted = self._agrees(graph)

    @cached_property
    def values(self) -> Values:
        return self.plain.values

    def arguments(self, draw: Draw) -> Arguments:
        if draw.weights is None:
            return ((self.plain.estimate if draw is AS_GIVEN else self.plain.evaluate(draw))[None],)
        # The function takes no weights, so it is traced again about the weighted values.
        graph, weights = Graph(self.dataset, draw.weights), draw.weights
        program = Program.of(graph, record(self.function, graph))
        found = {step: graph.value(step) for step in program.reductions}
        values, suspect = program.finish(found, np.ones((1, 1)))
        repeatable = not (weights % 1).any() and weights.sum() <= MOST_REPEATS
        if repeatable and (suspect[0] or not self.trusted):
            return self.arguments(Draw(rows=np.arange(len(weights)).repeat(weights.astype(int))))
        return (values,)

    def on(self, dataset: Dataset) -> Estimator:
        other = copy.copy(self)
        known = "estimate", "_observed", "as_given", "matrix", "totals", "sizes", "unit_features"
        for name in known:
            vars(other).pop(name, None)
        other.dataset = other.source = dataset
        other.plain = FunctionEstimator(self.plain.form, dataset, self.key)
        other.plain.values = self.values
        return other

    def read(self, table: Table) -> np.ndarray:
        return self.program.features(table)

    def series(self) -> np.ndarray:
        return self.plain.series()

    @cached_property
    def reducer(self) -> Reducer | None:
        if self.program.quantiles or not self.trusted:
            return None
        return TracedReducer(self.form, len(self.program.summed), self.program)

    @property
    def streams(self) -> bool:
        return self.reducer is not None and self.sums_changed_rows

    def of_rows(self) -> Batched | None:
        return self.plain.of_rows()

    def of_columns(self, *, anywhere: bool = False) -> Batched | None:
        return (self.sums_changed_rows and super().of_columns()) or self.plain.of_columns()

    def of_orders(self, columns: Sequence[Hashable]) -> Batched | None:
        if (reducer := self.reducer) is None or not self.sums_changed_rows or len(columns) > 1:
            return None
        n, outputs = self.dataset.n, self.outputs
        sums = self.program.shuffling(self.dataset.table, columns[0])

        def of_tile(orders: np.ndarray) -> np.ndarray:
            sizes = np.full((len(orders), 1), float(n))
            return reducer.evaluate(outputs, sums(orders)[:, None], sizes)

        return Batched(of_tile, tile_size(n), checked=True)

    def of_weights(self, units: Units) -> Batched | None:
        if not self.trusted:
            return None
        program, graph, searches = self.program, Graph(self.dataset), []
        features, n_groups = np.column_stack([self.matrix, np.ones(self.dataset.n)]), self.n_groups
        terms = units.add_up(spread_out(features, self.groups, n_groups))
        of_row = units.on_rows(np.arange(units.count))
        for sample, mask, cell in dict.fromkeys(step.arguments[:3] for step in program.quantiles):
            steps = [s for s in program.quantiles if s.arguments[:3] == (sample, mask, cell)]
            if not len(graph.selected(rows := Selection(sample, mask), cell)):
                return None
            levels = [step.arguments[3] for step in steps]
            searches.append((steps, graph.search(rows, cell, levels, of_row)))

        def of_tile(weights: np.ndarray) -> np.ndarray:
            weights = np.ascontiguousarray(weights, float)
            sums = (weights @ terms).reshape(len(weights), n_groups, -1)
            found = program.of_sums(sums, n := sums[..., -1])
            for steps, search in searches:
                found.update(zip(steps, search.quantiles(weights).T))
            values, suspect = program.finish(found, n)
            return np.where(suspect[:, None], np.nan, values)

        return Batched(of_tile, tile_size(units.count, 1024), checked=True)

    @np.errstate(all="ignore")
    def _agrees(self, graph: Graph) -> bool:
        """Compare the program with real calls, on the data and on two resamples of other sizes.

        The kernels add in another order than NumPy does, so the values must also withstand a change
        in the last digits of the sums. A third moment of data that lie far from 0 does not.
        """
        dataset, program, random = self.dataset, self.program, np.random.default_rng(0)
        size = min(dataset.n, CHECKED_ROWS)
        draws = [Draw(rows=random.integers(0, dataset.n, k)) for k in (size + 1, size - size // 4)]
        graphs = [graph, *(Graph(replace(dataset, table=dataset.table.drawn(d))) for d in draws)]
        draws, reductions = [AS_GIVEN, *draws], {}
        for step in program.reductions:
            exact = np.hstack([each.value(step) for each in graphs])
            error = ROUNDING / 10 * (step in program.rounded) * random.choice([-1, 1], 3)
            reductions[step] = np.hstack([exact, exact * (1 + error)])
        values, suspect = program.finish(
            reductions, np.c_[[not self.is_empty(d) for d in draws * 2]]
        )
        if values.shape[1] != len(self.values.names):
            raise _disagreement(values.shape[1], f"{len(self.values.names)} values")
        if not len(sound := np.flatnonzero(~suspect[:3])):
            return True
        with warnings.catch_warnings(action="ignore"):
            real = np.array([self.arguments(draws[j])[0][0] for j in sound])
        found, scale = values[sound], np.abs(values[sound]).max(axis=0)
        if (np.abs(found - values[sound + 3]) > AGREEMENT * scale).any():
            return False
        if (wrong := ~(np.abs(found - real) <= DISAGREEMENT * scale)).any():
            raise _disagreement(found[wrong][0], real[wrong][0])
        return bool((np.abs(found - real) <= AGREEMENT * scale).all())


def _disagreement(found: Any, real: Any) -> Refusal:
    return Refusal(
        f"some step (the trace gives {found} where a real call gives {real})",
        "Look for random numbers, a change to an array in place, a test of a value's type, or "
        "integers that overflow.",
        "",
    )


def _as_quantile(estimator: TracedEstimator) -> Quantile | None:
    """The form whose order statistics can be drawn, if only whole columns' quantiles are needed."""
    program, values, table = estimator.program, estimator.values, estimator.dataset.table
    inputs = {step.function for step in program.reductions}
    plain = all(step.function is Input.COLUMN for step in program.by_row)
    whole = all(
        s.arguments[1] is True and isinstance(s.arguments[2], Step) for s in program.quantiles
    )
    if not (inputs == {Input.QUANTILE} and plain and whole and estimator.trusted):
        return None
    labels, levels = program.columns, sorted({step.arguments[3] for step in program.quantiles})
    shared = {f.name: getattr(estimator.form, f.name) for f in fields(Form)}
    own: dict[str, Any] = {
        "features": partial(_columns, [table.shown.index(label) for label in labels]),
        "finish": partial(_of_quantiles, program, levels),
        "names": None if values.scalar else values.names,
        "interval": shared["interval"] or Quantile.interval,
    }
    return Quantile(**shared | own, q=levels)


def _columns(places: list[int], data: Any) -> np.ndarray:
    if isinstance(data, tuple):
        return np.column_stack([data[j] for j in places])
    if isinstance(data, np.ndarray):
        return data.reshape(len(data), -1)[:, places]
    return data.iloc[:, places].to_numpy(float)  # type: ignore[no-any-return]


def _of_quantiles(program: Program, levels: list[float], *groups: np.ndarray) -> np.ndarray:
    found = {}
    for step in program.quantiles:
        sample, _, column, level = step.arguments
        found[step] = groups[sample][
            :, program.by_row.index(column) * len(levels) + levels.index(level)
        ]
    return program.finish(found, np.ones((len(groups[0]), 1)))[0]
