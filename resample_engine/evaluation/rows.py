"""Evaluators of `Rows`, `Weighted` and plain functions, which see one resample at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import read_only
from ..caching import cached_property
from ..compat import detached, isolated
from ..contract.functions import Function
from ..contract.models import Model
from ..contract.signatures import call_with, parameters
from ..data.dataset import Dataset
from ..data.layouts import Frame, Sample, Stacked
from ..data.table import Draw, Table
from ..draws.streams import library_seed
from ..errors import InputError
from .evaluator import Arguments, Evaluator


class WeightedEvaluator(Evaluator):
    batch = False

    def arguments(self, draw: Draw) -> Arguments:
        table, weights = self.dataset.table, draw.weights
        if weights is None:
            counts = np.bincount(draw.take(np.arange(len(table))), minlength=len(table))
            weights = counts.astype(float)
        if self.form.features is not None:
            data = self._frozen
        elif isinstance(table.layout, Frame) and not isinstance(self._view, np.ndarray):
            data = isolated(self._view)
        else:
            data = self._view
        return table.layout.split(table, data), table.layout.split(table, weights)

    @cached_property
    def reads_tiles(self) -> bool:  # type: ignore[override]
        return self.form.features is not None and isinstance(self.dataset.table.layout, Frame)

    def tile(self, draws: Draw, count: int, errors: bool) -> np.ndarray:
        stack, functions = self.tile_matrix(draws, count), self.functions(errors)
        with np.errstate(all="ignore"):
            return np.array(
                [
                    np.concatenate([self.shaped(f(rows, np.ones(len(rows)))) for f in functions])
                    for rows in stack
                ]
            )

    @cached_property
    def _view(self) -> Any:
        view = self.dataset.table.view()
        if isinstance(view, np.ndarray):
            view.flags.writeable = False
        wide = isinstance(view, pd.DataFrame) and view.shape[1] > 16
        return view.copy() if wide else view  # The copy gathers columns of one type.

    @cached_property
    def _frozen(self) -> np.ndarray:
        return read_only(self.matrix)


class RowsEvaluator(Evaluator):
    batch = False
    takes_weights = False

    @cached_property
    def takes_tiles(self) -> bool:  # type: ignore[override]
        table = self.dataset.table
        arrays = all(isinstance(table.columns[label], np.ndarray) for label in table.shown)
        plain = self.form.features is None and not self._asks & {"seed", "groups"}
        if table.index is not None:
            return False
        if isinstance(table.layout, Frame):
            return plain and self.dataset.by is None and not table.layout.array
        return plain and arrays

    @property
    def cells(self) -> int:
        return super().cells if self.form.features is None else self.matrix.size

    @property
    def vectorised(self) -> bool:
        return isinstance(self.form, Function) and bool(self.form.batches)

    def arguments(self, draw: Draw) -> Arguments:
        table = self.dataset.table
        if self.form.features is not None:
            matrix = (
                self.matrix.copy() if draw.rows is None else self.matrix.take(draw.rows, axis=0)
            )
            if self.dataset.request.by is not None:
                return (tuple(matrix[rows] for rows in self.members(draw)),)
            stacked = isinstance(table.layout, Stacked)
            return (table.layout.split(table.drawn(draw), matrix) if stacked else matrix,)
        if self.dataset.request.by is not None:
            drawn = replace(table.drawn(draw), shown=table.measured)
            return (tuple(drawn.take(rows).copy() for rows in self.members(draw)),)
        return self._packed(table.drawn(draw).copy())

    def _frames(self, draws: Draw, count: int) -> Iterator[pd.DataFrame]:
        """A tile's resamples of a table, from one frame: that is quicker than assembling each."""
        rows = (
            np.tile(np.arange(self.dataset.n), count) if draws.rows is None else draws.rows.ravel()
        )
        frames, n = self._take(rows), len(rows) // count
        for label, values in draws.changed.items():
            frames[label] = values.ravel()
        for t in range(count):
            resample = detached(frames.iloc[t * n : (t + 1) * n])
            resample.index = pd.RangeIndex(n)
            yield resample

    @cached_property
    def _take(self) -> Callable[[np.ndarray], pd.DataFrame]:
        frame = self.dataset.table.copy().copy()  # The second copy gathers columns of one type.
        if not (frame.dtypes == np.float64).all():
            return frame.take
        block, labels = frame.to_numpy().T, frame.columns  # NumPy takes rows four times as fast.
        return lambda rows: pd.DataFrame(block.take(rows, axis=1).T, columns=labels, copy=False)

    def deferred(self, functions: list[Any], draw: Draw, i: int) -> Callable[[], list[Any]]:
        keywords: dict[str, Any] = {}
        if "seed" in self._asks:
            keywords["seed"] = library_seed(self.key, i)
        if "groups" in self._asks:
            clusters = self.dataset.clusters
            keywords["groups"] = draw.rows if clusters is None else draw.take(clusters.codes)
        calls = [partial(functions[0], *self.arguments(draw), **keywords)]
        calls += [partial(function, *self.arguments(draw)) for function in functions[1:]]
        return lambda: [call() for call in calls]

    def tile(self, draws: Draw, count: int, errors: bool) -> np.ndarray:
        functions = self.functions(errors)
        if isinstance(self.dataset.table.layout, Frame):
            return np.hstack([self._stacked(f, self._frames(draws, count)) for f in functions])
        return np.hstack([self._apply(f, self._samples(draws, count)) for f in functions])

    @cached_property
    def _asks(self) -> set[str]:
        """The keywords that the function is given."""
        if isinstance(self.form, Function):
            return set()
        return parameters(self.form.finish) & {"seed", "groups"}  # type: ignore[arg-type]

    def _packed(self, data: Any) -> Arguments:
        return data if isinstance(self.form, Function) and isinstance(data, tuple) else (data,)

    def _samples(self, draws: Draw, count: int) -> list[np.ndarray]:
        """Each sample's resamples, count × its size, in memory of their own."""
        table = self.dataset.table
        if draws.rows is not None:
            values = [table.columns[label] for label in table.shown]
            return [v.take(draws.rows[:, rows]) for v in values for rows in self.places(draws)]
        shape = count, len(table)
        tiles = [draws.changed.get(label, table.columns[label]) for label in table.shown]
        return [
            np.array(np.broadcast_to(t, shape)[:, r], order="C")
            for t in tiles
            for r in self.places(draws)
        ]

    def _apply(self, function: Callable[..., Any], samples: list[np.ndarray]) -> np.ndarray:
        if self.vectorised:
            return self._batched(function(*samples), len(samples[0]))
        layout: Any = self.dataset.table.layout
        kinds = [layout] if isinstance(layout, Sample) else layout.samples
        each = [map(kind.wrap, rows) if kind.series else rows for kind, rows in zip(kinds, samples)]
        if isinstance(self.form, Function) or isinstance(layout, Sample):
            return self._stacked(function, *each)
        return self._stacked(function, zip(*each))

    def _stacked(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> np.ndarray:
        """Not by `map`, which would take a StopIteration from the function for the end."""
        one, scalar, rows = self.values.one, self.values.scalar, []
        for each in zip(*arguments):
            output = function(*each)
            if scalar:
                rows.append(output if isinstance(output, float) else one(output)[0])
            else:
                rows.append(one(output))
        return np.array(rows).reshape(len(rows), -1)

    def _batched(self, output: Any, count: int) -> np.ndarray:
        """Several values may come first, as from np.quantile and in SciPy, or last."""
        if self.values.keys is not None or self.values.scalar:
            return self.values.many(output, count)
        output = np.asarray(output)
        return self.values.many(np.moveaxis(output, -1, 0) if self._values_first else output, count)

    @cached_property
    def _values_first(self) -> bool:
        """Found from a batch of one, since a larger one could have as many resamples as values."""
        samples = self._samples(Draw(rows=np.arange(self.dataset.n)[None]), 1)
        return len(np.asarray(self.form.finish(*samples))) > 1  # type: ignore[misc]


def with_axis(form: Function, table: Table) -> Function:
    """`form`, told its axis if it has one and the data are samples."""
    assert form.finish is not None
    if isinstance(table.layout, Frame) or "axis" not in parameters(form.finish):
        return replace(form, batches=False)
    data = table.copy()
    return form.tried_on([np.asarray(s) for s in (data if isinstance(data, tuple) else [data])])


class ModelEvaluator(RowsEvaluator):
    """A `Model` as a statistic: it is fitted to each resample and gives its coefficients."""

    form: Model
    takes_tiles = False

    def functions(self, errors: bool) -> list[Any]:
        return [partial(_coefficients, self.form), self.form.standard_error][: 1 + errors]

    @cached_property
    def _asks(self) -> set[str]:
        return {"seed", "groups"}

    def on(self, dataset: Dataset) -> Evaluator:
        other, old, new = super().on(dataset), self.dataset.table.columns, dataset.table.columns
        moved = {label for label in old if new[label] is not old[label]}
        form = self.form
        if form.features and form.predictors and moved <= {form.target} - set(form.predictors):
            other.matrix = self.matrix
        return other

    def arguments(self, draw: Draw) -> Arguments:
        given = super().arguments(draw)
        return given if self.form.features is None else (*given, draw.take(self._response).copy())

    @cached_property
    def _response(self) -> np.ndarray:
        table, form = self.dataset.table, self.form
        values = table.columns[form.target] if form.response is None else table.apply(form.response)
        return np.asarray(values).reshape(-1)


def _coefficients(model: Model, *train: Any, seed: int, groups: np.ndarray | None) -> Any:
    if model.fit is None:
        raise InputError(f"The model {model.name} has no fit function.")
    fitted = call_with(model.fit, *train, seed=seed, groups=groups)
    return fitted if fitted is None or model.coefficients is None else model.coefficients(fitted)
