"""The experiments of a permutation test: flipping, shuffling and relabelling."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..caching import cached_property
from ..contract.models import Linear
from ..data.columns import Column
from ..data.layouts import SAMPLE, VALUES
from ..data.table import Table
from ..draws.arrangements import Flips, Orders
from ..draws.permutations import Flip, Relabel, Shuffle
from ..draws.units import Units, crossed
from ..draws.weights import SUBSET, Weights
from ..errors import InputError
from ..kernels.sums import moved_sums
from .building import changed_route
from .evaluator import Reducer
from .experiment import Experiment
from .moments import MomentReducer
from .routes import Route, along, in_tiles, tile_size
from .tally import Tally, TwoGroups, TwoSides, held_features, summed

Mirror = Callable[[Table], Mapping[Hashable, Column]]


@dataclass(frozen=True, eq=False)
class Rearranged(Experiment):
    """What the ways of rearranging share. `most` arrangements or fewer are enumerated."""

    key: int
    most: int

    @property
    def draws(self) -> Flip | Relabel | Shuffle:
        raise NotImplementedError

    @property
    def count(self) -> int | None:
        """The number of arrangements, if they are enumerated."""
        return self.draws.count

    def route(self, errors: bool = False) -> Route:
        return changed_route(self.name, self.loaded.binding.evaluator, self.loaded.draws, errors)

    @property
    def _reducer(self) -> Reducer | None:
        """That of a form whose features stay what they are when rows are rearranged."""
        evaluator = self.binding.evaluator
        return None if isinstance(evaluator.form, Linear) else evaluator.reducer

    def _summed(self, tally: Tally, weights: Weights) -> Route:
        data = self.binding.data
        features = held_features(data, self.binding.evaluator, tally, weights.units)
        return self.checked(summed(self.name, data, tally, weights, features))

    def _units(self, strata: np.ndarray | None = None) -> Units:
        data = self.binding.data
        given = None if data.strata is None else data.strata.codes
        return Units.of(data.n, crossed(strata, given), data.clusters, data.counts)


@dataclass(frozen=True, eq=False)
class Flipped(Rearranged):
    """Each row, pair or cluster is mirrored or not."""

    mirror: Mirror

    @cached_property
    def draws(self) -> Flip:
        data = self.binding.data
        units = Units.of(data.n, None, data.clusters or data.pairs)
        return Flip(
            self.binding.evaluator.dataset.table, self.mirror, Flips.of(self.key, units, self.most)
        )

    def route(self, errors: bool = False) -> Route:
        if self._reducer is None or self.count:
            return super().route()
        values, sizes = self.binding.evaluator.values, self.binding.sizes
        tally = TwoSides(self._reducer, values, len(sizes), sizes, spread=True, mirror=self.mirror)
        return self._summed(tally, self.draws.flips.coins)


@dataclass(frozen=True, eq=False)
class Shuffled(Rearranged):
    """Each of `columns` is shuffled. The binding must be in memory."""

    columns: Sequence[Hashable]

    @cached_property
    def draws(self) -> Shuffle:
        table = self.binding.evaluator.dataset.table
        return Shuffle.of(table, self.columns, self._units(), self.key, self.most)

    def route(self, errors: bool = False) -> Route:
        evaluator, reducer = self.binding.evaluator, self._reducer
        if errors or evaluator.n_groups > 1 or not isinstance(reducer, MomentReducer):
            return super().route(errors)
        form = reducer.form
        if not (form.cross and form.order == 2 and list(self.columns) == [form.last_from]):
            return super().route()
        matrix, n = evaluator.matrix, evaluator.dataset.n
        tally = Tally(reducer, evaluator.values, 1, self.binding.sizes)
        given = reducer.summed(matrix[None], np.ones((1, n)))[0]
        columns = np.ascontiguousarray((matrix - reducer.origin).T)
        compute = partial(_with_last_shuffled, tally, given, columns, self.draws)
        size = tile_size(max(n, reducer.width))
        return self.checked(along(in_tiles(self.name, compute, size, None)))


def _with_last_shuffled(
    tally: Tally, given: np.ndarray, columns: np.ndarray, draws: Shuffle, start: int, stop: int
) -> np.ndarray:
    """The `given` sums of moments end with the last column's products, which alone change."""
    sums = given.repeat(stop - start, axis=0)
    shuffled = columns[-1].take(draws.sources(start, stop)[0])
    sums[:, -len(columns) : -1] = np.dot(shuffled, columns[:-1].T)
    return tally.evaluate(sums)


@dataclass(frozen=True, eq=False)
class Relabelled(Rearranged):
    """Rows, or clusters, change groups. In pairs, they do so within each pair."""

    @cached_property
    def draws(self) -> Relabel:
        data, dataset = self.binding.data, self.binding.evaluator.dataset
        assert data.by is not None
        if data.pairs is not None and data.clusters is not None:
            raise InputError("groups= cannot be combined with permute='within_pairs' here.")
        units = self._units(None if data.pairs is None else data.pairs.codes)
        labels = data.by.codes if data.clusters is None else data.clusters.shared(data.by.codes)
        if labels is None:
            raise InputError(
                "Some of the groups= have rows in several of the compared samples, so they cannot "
                "change sample whole. Use rs.bootstrap_test with the same groups=. Pass them as "
                "strata= only if the samples were assigned at random, row by row, within each."
            )
        counts = data.counts if data.clusters is None else None
        orders = Orders.of(self.key, units, self.most, labels, counts)
        if self._reducer and not orders.count and data.by.count == 2:
            strata = np.zeros_like(labels) if units.strata is None else units.strata
            first = np.bincount(strata, (labels == 0) * (1 if counts is None else counts))
            orders = replace(orders, subsets=Weights(SUBSET, self.key, units, first))
        assert dataset.by is not None
        columns = dataset.request.by_columns or [SAMPLE]
        return Relabel(dataset.table, columns, dataset.by.codes, orders)

    def route(self, errors: bool = False) -> Route:
        if self._reducer is None:
            return super().route()
        binding = self.binding
        orders = self.draws.orders
        units = self.draws.orders.units
        sizes = None if units.clusters else binding.sizes
        shape = self._reducer, binding.evaluator.values, len(binding.sizes), sizes
        if orders.subsets is not None:
            return self._summed(TwoGroups(*shape), orders.subsets)
        if binding.on_disk and units.clusters is None:
            return self.loaded.route()
        tally = Tally(*shape)
        features = held_features(binding.data, binding.evaluator, tally, units, always=True)
        assert features is not None
        compute, size = partial(_moved, tally, features, orders), tile_size(units.count)
        return self.checked(along(in_tiles(self.name, compute, size, 2e-9 * features.size)))


def _moved(tally: Tally, features: np.ndarray, orders: Orders, start: int, stop: int) -> np.ndarray:
    assert orders.labels is not None
    rows = orders.tile(start, stop, labels_stay=True)
    return tally.evaluate(moved_sums(features, rows, orders.labels, tally.n_groups))


def negated(columns: Sequence[Hashable], table: Table) -> dict[Hashable, Column]:
    return {label: -table.numbers([label])[:, 0] for label in columns}


def swapped(columns: Sequence[Hashable], table: Table) -> dict[Hashable, Column]:
    first, second = columns
    return {first: table.columns[second], second: table.columns[first]}


def swapped_neighbours(table: Table) -> dict[Hashable, Column]:
    """For two paired samples that share a column, a pair at a time."""
    return {VALUES: table.columns[VALUES].reshape(-1, 2)[:, ::-1].ravel()}
