"""The estimator of `rs.Sorted`, which sorts the rows once and then only weights them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..arrays import sorting_order
from ..caching import cached_property
from ..contract.arguments import Ordered
from ..contract.forms import Sorted
from ..data.table import Draw
from ..draws.base import WeightDraws
from ..draws.deletions import Deletions
from ..draws.sorted import SortedCounts
from ..draws.units import Units
from ..errors import InputError
from ..kernels.sorted import gathered
from ..kernels.weights import BLOCK
from ..tiles import tile_size
from .base import AS_GIVEN
from .offers import Batched
from .samples import SamplesEstimator
from .values import Arguments

MOST_RELABELLED = 4
"""Groups that are not pooled each take a pass over all rows when they are relabelled, so with more
than this many it is quicker to build them."""

_NO_MARKS, _NO_CODES = np.empty((1, 0)), np.empty((1, 0), np.int64)


@dataclass(frozen=True, eq=False)
class _Sorting:
    """Some rows, sorted by each of c columns. The arrays are c × n, and `rows` are the data's."""

    rows: np.ndarray
    values: np.ndarray
    marks: np.ndarray
    groups: np.ndarray

    def column(self, j: int) -> _Sorting:
        arrays = self.rows, self.values, self.marks, self.groups
        return _Sorting(*(array[j % len(array)][None] for array in arrays))


class SortedEstimator(SamplesEstimator):
    """Columns that are taken one at a time go in as further resamples, as those of `Samples` do."""

    form: Sorted
    takes_weights = True

    def arguments(self, draw: Draw) -> Arguments:
        if draw.rows is not None or draw.groups is not None:
            return super().arguments(draw)
        return self._weighted([s.rows for s in self._sortings], self.weights_of(draw)[None])

    def samples(self, stack: np.ndarray, members: list[np.ndarray | slice]) -> Arguments:
        """Resamples that have been built must each be sorted, except where they are the data."""
        groups = np.zeros(stack.shape[1], np.int64)
        for code, places in enumerate(members):
            groups[places] = code
        if self._joint:
            return tuple(self._built(stack, slice(j, j + 1), groups) for j in range(self._width))
        parts = [slice(None)] if self.form.pooled else members
        return tuple(self._built(stack[:, p], slice(self._width), groups[p]) for p in parts)

    def of_weights(self, units: Units) -> Batched:
        of_row = units.on_rows(np.arange(units.count))
        return self._batched(partial(self._weighted, [of_row[s.rows] for s in self._sortings]))

    def shortcut(self, draws: WeightDraws) -> WeightDraws:
        """One large sample of iid rows, in one order, can have its counts drawn in that order."""
        plain = draws.is_iid and len(draws.units.sizes) == 1 and self._width == 1
        large = self.dataset.n > BLOCK
        return SortedCounts(draws, self._sortings[0].rows[0]) if plain and large else draws

    def of_sorted_counts(self) -> Batched:
        [sorting] = self._sortings
        return self._batched(lambda counts: (self._ordered(sorting, counts),))

    def of_labels(self) -> Batched | None:
        if not self.form.pooled and self.n_groups > MOST_RELABELLED:
            return None
        sorting = self._sortings[0] if self.form.pooled else self._sorted(slice(None))

        def arguments(labels: np.ndarray) -> Arguments:
            moved = gathered(labels, sorting.rows)
            if self.form.pooled:
                ordered = self._ordered(sorting, np.ones(moved.shape))
                return (replace(ordered, groups=moved.astype(np.int64)),)
            return tuple(self._ordered(sorting, 1.0 * (moved == g)) for g in range(self.n_groups))

        return self._batched(arguments)

    def of_deletions(self, draws: Deletions) -> Batched | None:
        if self.form.left_out is None or draws.fractional or draws.units.clusters is not None:
            return None
        return Batched(partial(self._left_out.take, axis=0), 2**16, 1e-8)

    def influence(self) -> np.ndarray | None:
        """The changes that rows make one at a time need not add up to that of their cluster."""
        single = (self.source.clusters or self.source.pairs) is None and self.dataset.counts is None
        if self.form.left_out is None or not single:
            return None
        return self.estimate - self._left_out

    @cached_property
    @np.errstate(all="ignore")
    def _left_out(self) -> np.ndarray:
        """The values without each row, n × k."""
        assert self.form.left_out is not None
        n, found = self.dataset.n, []
        for j in range(1 if self._joint else self._width):
            sortings = [sorting.column(j) for sorting in self._sortings]
            output = self.form.left_out(
                *(self._ordered(s, np.ones(s.rows.shape)) for s in sortings)
            )
            rows = np.hstack([s.rows[0] for s in sortings])[:n]
            values = np.asarray(output, float)
            if values.ndim not in (1, 2) or len(values) != n:
                raise InputError(
                    f"The left_out of {self.form.name} returned the shape {values.shape}. It must "
                    f"return a row for each of the {n:,} rows."
                )
            found.append(np.empty((n, values.size // n)))
            found[-1][rows] = values.reshape(n, -1)
        return self.values.many(np.hstack(found), n)

    @property
    def _joint(self) -> bool:
        return self.dataset.by is None and bool(self.form.paired)

    @cached_property
    def _width(self) -> int:
        """The number of columns that are sorted."""
        width = self.matrix.shape[1] - self.form.marked
        if not width:
            raise InputError(
                f"{self.form.name} has marked=True, so it needs a second feature to sort by."
            )
        return width

    @cached_property
    def _sortings(self) -> list[_Sorting]:
        """The sorted rows of each argument of the form's functions."""
        if self._joint:
            return list(map(self._sorted(slice(None)).column, range(self._width)))
        parts = [slice(None)] if self.form.pooled else self.members(AS_GIVEN)
        return [self._sorted(places) for places in parts]

    def _sorted(self, places: np.ndarray | slice) -> _Sorting:
        columns = np.ascontiguousarray(self.matrix[places, : self._width].T)
        order = sorting_order(columns)
        rows = order if isinstance(places, slice) else places[order]
        return _Sorting(
            rows,
            np.take_along_axis(columns, order, axis=1),
            self.matrix[:, -1][rows] if self.form.marked else _NO_MARKS,
            self.codes[rows].astype(np.int64, copy=False) if self.form.pooled else _NO_CODES,
        )

    def _weighted(self, owners: list[np.ndarray], tile: np.ndarray) -> Arguments:
        """The arguments under a tile of weights on units, given the unit of each sorted row."""
        tile = np.ascontiguousarray(tile, float)
        return tuple(
            self._ordered(s, gathered(tile, own)) for s, own in zip(self._sortings, owners)
        )

    def _ordered(self, sorting: _Sorting, weights: np.ndarray) -> Ordered:
        def for_each(array: np.ndarray) -> np.ndarray:
            shared = len(array) in (1, len(weights))
            return array if shared else np.tile(array, (len(weights) // len(array), 1))

        order = sorting.rows if self._joint else _NO_CODES
        values, marks, groups = map(for_each, (sorting.values, sorting.marks, sorting.groups))
        return Ordered(
            values, weights, order, marks, groups, self.n_groups if self.form.pooled else 1
        )

    def _built(self, stack: np.ndarray, columns: slice, groups: np.ndarray) -> Ordered:
        """The `columns` of B × n × m features in order, given the group in each of the n places."""
        form, (count, n, _) = self.form, stack.shape
        values = np.array(stack[..., columns].transpose(0, 2, 1), order="C").reshape(-1, n)
        weights, marks = np.ones(values.shape), _NO_MARKS
        if not (form.marked or form.pooled or self._joint):
            values.sort()
            return Ordered(values, weights, _NO_CODES, marks, _NO_CODES)
        if np.array_equal(values[0], values[-1]) and (values == values[0]).all():
            values = values[:1]
        order = values.argsort()
        if form.marked:
            firsts = np.arange(0, count * n, n).repeat(len(weights) // count)[:, None]
            marks = stack[..., -1].take(order + firsts)
        values = np.take_along_axis(values, order, axis=1)
        codes = groups[order] if form.pooled else _NO_CODES
        return self._ordered(_Sorting(order, values, marks, codes), weights)

    def _batched(self, arguments: Callable[[np.ndarray], Arguments]) -> Batched:
        outputs, numbers = self.outputs, self.dataset.n * self._width
        size = tile_size(numbers, 512, 2**17)
        return Batched(lambda tile: outputs(arguments(tile), len(tile)), size, 2e-9 * numbers)
