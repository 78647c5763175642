"""The estimators that call a user's function on each resample.

They serve `rs.Weighted`, `rs.Rows`, plain functions, and models that are used as statistics.
"""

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
from ..data.dataset import Dataset
from ..data.layouts import Frame, Sample
from ..data.table import Draw
from ..draws.streams import library_seed
from ..draws.units import Units
from ..errors import InputError
from ..signatures import parameters
from ..tiles import tile_size
from .base import Estimator
from .offers import Batched
from .values import Arguments, Values


class WeightedEstimator(Estimator):
    batched = False

    def arguments(self, draw: Draw) -> Arguments:
        table, weights = self.dataset.table, self.weights_of(draw)
        data = self._view if self.form.features is None else read_only(self.matrix)
        data = isolated(data) if isinstance(data, pd.DataFrame) else data
        return table.layout.split(table, data), table.layout.split(table, weights)

    def of_weights(self, units: Units) -> Batched:
        def of_tile(tile: np.ndarray) -> np.ndarray:
            return np.array([self.evaluate(Draw(weights=units.on_rows(each))) for each in tile])

        return Batched(of_tile, tile_size(self.footprint, 32, 2**17), vectorised=False)

    def of_columns(self, *, anywhere: bool = False) -> Batched | None:
        if self.form.features is None or not self.dataset.is_table:
            return None

        def of_one(matrix: np.ndarray) -> np.ndarray:
            return np.hstack([self.shaped(f(matrix, np.ones(len(matrix)))) for f in self.functions])

        size = tile_size(self.matrix.size, 16)
        return Batched(lambda tile: np.array([of_one(m) for m in self.tile_matrix(tile)]), size)

    @cached_property
    def _view(self) -> Any:
        view = self.dataset.table.view()
        if isinstance(view, np.ndarray):
            view.flags.writeable = False
        wide = isinstance(view, pd.DataFrame) and view.shape[1] > 16
        return view.copy() if wide else view  # The copy gathers columns of one type.


class RowsEstimator(Estimator):
    batched = takes_weights = False

    @property
    def footprint(self) -> int:
        return super().footprint if self.form.features is None else self.matrix.size

    def arguments(self, draw: Draw) -> Arguments:
        table, by = self.dataset.table, self.dataset.request.by
        if self.form.features is not None:
            matrix = self.matrix.copy() if draw.rows is None else self.matrix.take(draw.rows, 0)
            if by is not None:
                return (tuple(matrix[rows] for rows in self.members(draw)),)
            stacked = self.dataset.is_stacked
            return (table.layout.split(table.drawn(draw), matrix) if stacked else matrix,)
        if by is not None:
            drawn = replace(table.drawn(draw), shown=table.measured)
            return (tuple(drawn.take(rows).copy() for rows in self.members(draw)),)
        return (table.drawn(draw).copy(),)

    def returned(self, functions: tuple[Any, ...], draw: Draw, i: int) -> list[Any]:
        keywords: dict[str, Any] = {}
        if "seed" in self.keywords:
            keywords["seed"] = library_seed(self.key, i)
        if "groups" in self.keywords:
            clusters = self.dataset.clusters
            keywords["groups"] = draw.rows if clusters is None else draw.take(clusters.codes)
        if "weights" in self.keywords:
            weights = self.dataset.table.weights
            keywords["weights"] = None if weights is None else np.array(draw.take(weights))
        value = functions[0](*self.arguments(draw), **keywords)
        return [value, *(function(*self.arguments(draw)) for function in functions[1:])]

    @cached_property
    def keywords(self) -> set[str]:
        """Which of `seed` and `groups` the function is given."""
        return parameters(self.functions[0]) & {"seed", "groups"}

    def of_rows(self) -> Batched | None:
        table, layout = self.dataset.table, self.dataset.table.layout
        if self.form.features is not None or self.keywords or table.index is not None:
            return None
        if isinstance(layout, Frame):
            serves = self.dataset.by is None and not layout.array
        else:
            plain = all(isinstance(table.columns[label], np.ndarray) for label in table.shown)
            serves = plain and not self.dataset.is_wide_tuple
        size = tile_size(self.footprint, 1024, 2**16)
        return Batched(self._of_tile, size, vectorised=False) if serves else None

    def of_columns(self, *, anywhere: bool = False) -> Batched | None:
        return self.of_rows()

    def on_samples(self, function: Callable[..., Any], samples: list[np.ndarray]) -> np.ndarray:
        """The values of each resample, given each sample's resamples as the rows of an array."""
        each = self.wrapped(samples)
        return self.each(function, each[0] if self.dataset.is_one_sample else zip(*each))

    def wrapped(self, samples: list[np.ndarray]) -> list[Iterable[Any]]:
        """Each sample's resamples, as Series if the sample was one."""
        layout: Any = self.dataset.table.layout
        kinds = [layout] if isinstance(layout, Sample) else layout.samples
        return [map(kind.wrap, rows) if kind.series else rows for kind, rows in zip(kinds, samples)]

    def each(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> np.ndarray:
        """The values of `function` on each set of arguments.

        The loop is no `map`, which would take a StopIteration from the function for the end.
        """
        one, scalar, rows = self.values.one, self.values.scalar, []
        for given in zip(*arguments):
            output = function(*given)
            if scalar:
                rows.append(output if isinstance(output, float) else one(output)[0])
            else:
                rows.append(one(output))
        return np.array(rows).reshape(len(rows), -1)

    def samples(self, tile: Draw) -> list[np.ndarray]:
        """Each sample's resamples, B × its size, in memory of their own."""
        table, places = self.dataset.table, self.places(tile)
        if tile.rows is not None:
            values = [table.columns[label] for label in table.shown]
            return [v.take(tile.rows[:, rows]) for v in values for rows in places]
        columns = [tile.changed.get(label, table.columns[label]) for label in table.shown]
        whole = [np.broadcast_to(values, (tile.count, len(table))) for values in columns]
        return [np.array(values[:, rows], order="C") for values in whole for rows in places]

    def _of_tile(self, tile: Draw) -> np.ndarray:
        """Each function gets resamples of its own, which it may change."""
        if self.dataset.is_table:
            found = [self.each(function, self._frames(tile)) for function in self.functions]
        else:
            found = [self.on_samples(function, self.samples(tile)) for function in self.functions]
        return np.hstack(found)

    def _frames(self, tile: Draw) -> Iterator[pd.DataFrame]:
        """A tile's resamples of a table, from one frame: that is quicker than assembling each."""
        count = tile.count
        rows = np.tile(np.arange(self.dataset.n), count) if tile.rows is None else tile.rows.ravel()
        frames, n = self._take(rows), len(rows) // count
        for label, values in tile.changed.items():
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


class FunctionEstimator(RowsEstimator):
    """A plain function. A tuple is unpacked for it, and it may take batches along an `axis`."""

    form: Function

    def __init__(self, form: Function, dataset: Dataset, key: int = 0) -> None:
        assert form.finish is not None
        if form.batches is None and (dataset.is_table or "axis" not in parameters(form.finish)):
            form = replace(form, batches=False)
        elif form.batches is None:
            data = dataset.table.copy()
            form = form.tried_on(
                [np.asarray(s) for s in ([data] if dataset.is_one_sample else data)]
            )
        super().__init__(form, dataset, key)

    @cached_property
    def keywords(self) -> set[str]:
        return set()

    def arguments(self, draw: Draw) -> Arguments:
        (data,) = super().arguments(draw)
        return data if isinstance(data, tuple) else (data,)

    def of_rows(self) -> Batched | None:
        batched = super().of_rows()
        if batched is None or not self.form.batches:
            return batched
        return replace(batched, size=tile_size(self.footprint, 1024, 2**18), vectorised=True)

    def on_samples(self, function: Callable[..., Any], samples: list[np.ndarray]) -> np.ndarray:
        if not self.form.batches:
            return self.each(function, *self.wrapped(samples))
        output, values = function(*samples), self.values
        if values.keys is None and not values.scalar and self._values_first:
            output = np.moveaxis(np.asarray(output), -1, 0)
        return values.many(output, len(samples[0]))

    @cached_property
    def _values_first(self) -> bool:
        """Whether a batch's several values come along the first axis, as from `np.quantile`.

        It is found from a batch of one, since a larger one could have as many resamples as values.
        """
        samples = self.samples(Draw(rows=np.arange(self.dataset.n)[None]))
        return len(np.asarray(self.functions[0](*samples))) > 1


class ModelEstimator(RowsEstimator):
    """A `Model` as a statistic: it is fitted to each resample and gives its coefficients."""

    form: Model

    def __init__(self, form: Model, dataset: Dataset, key: int = 0) -> None:
        super().__init__(form, dataset, key)
        if form.fit is None:
            raise InputError(f"The model {form.name} has no fit function.")
        self.keywords = parameters(form.fit) & {"seed", "groups", "weights"}
        self.reads_weights = "weights" in self.keywords
        self.functions = (partial(_coefficients, form.fit, form.coefficients),)

    @cached_property
    def values(self) -> Values:
        if self._observed is None:
            raise InputError(
                f"{self.form.name} cannot be fitted to the data as given. Look for separated "
                "classes, too few distinct values, or too few iterations to converge."
            )
        return super().values

    def on(self, dataset: Dataset) -> Estimator:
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


def _coefficients(fit: Callable[..., Any], read: Any, *train: Any, **keywords: Any) -> Any:
    fitted = fit(*train, **keywords)
    return fitted if fitted is None or read is None else read(fitted)
