"""Replicates of a permutation test: the choice of route for each way of rearranging."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..contract.models import Linear
from ..data.columns import Column
from ..data.layouts import SAMPLE
from ..data.table import Draw, Table
from ..draws.arrangements import Flips, Orders
from ..draws.permutations import Flip, Relabel, Shuffle
from ..draws.units import Units, crossed
from ..draws.weights import SUBSET, Weights
from ..errors import InputError
from ..kernels.sums import moved_sums
from .binding import Binding
from .evaluator import Evaluator
from .routes import (
    Route,
    along,
    by_tiles,
    in_tiles,
    one_by_one,
    plainly,
    tile_size,
    with_second_look,
)
from .tally import Tally, TwoGroups, TwoSides, held_features, summed

Mirror = Callable[[Table], Mapping[Hashable, Column]]


def plain_route(name: str, evaluator: Evaluator, draws: Any, errors: bool = False) -> Route:
    """The best route that builds the changed columns. `draws` has `has_tiles`, `tile` and `draw`."""
    plain = plainly(evaluator, draws, errors)
    if draws.has_tiles and evaluator.takes_tiles:
        return along(by_tiles(name, evaluator, draws, draws.tile, errors))
    if draws.has_tiles and evaluator.reads_tiles:

        def compute(start: int, stop: int) -> np.ndarray:
            return evaluator.tile(draws.tile(start, stop), stop - start, errors)

        size = tile_size(evaluator.matrix.size, 16)
        return along(replace(in_tiles(name, compute, size, None), holds_gil=True))
    reducer = None if isinstance(evaluator.form, Linear) else evaluator.reducer
    if not draws.has_tiles or reducer is None or reducer.too_wide:
        return along(one_by_one(name, plain))
    size = tile_size(evaluator.dataset.n * reducer.width)
    plan = in_tiles(name, partial(tile_of_sums, evaluator, draws.tile, errors), size, None)
    return with_second_look(name, along(plan), lambda: plain)


def tile_of_sums(
    evaluator: Evaluator, tile: Callable[[int, int], Draw], errors: bool, start: int, stop: int
) -> np.ndarray:
    """The values of a tile of resamples, whose features are made anew from their rows."""
    assert evaluator.reducer is not None
    reducer = evaluator.reducer.for_errors() if errors else evaluator.reducer
    stack = evaluator.tile_matrix(tile(start, stop), stop - start)
    groups = np.zeros(stack.shape[1]) if evaluator.groups is None else evaluator.groups
    members = (groups == np.arange(evaluator.n_groups)[:, None]).astype(float)
    tally = Tally(reducer, evaluator.values, len(members), members.sum(axis=1), errors=errors)
    return tally.evaluate(reducer.summed(stack, members))


@dataclass(frozen=True, eq=False)
class Rearranged:
    """What the ways of rearranging share. `most` arrangements or fewer are enumerated."""

    name: str
    binding: Binding
    key: int
    most: int

    @property
    def draws(self) -> Any:
        raise NotImplementedError

    @property
    def count(self) -> int | None:
        """The number of arrangements, if they are enumerated."""
        return self.draws.count

    def route(self) -> Route:
        return plain_route(self.name, self._loaded.binding.evaluator, self._loaded.draws)

    def resample(self, i: int, name: str | None = None, *, altered: bool = False) -> Any:
        loaded = self._loaded
        return loaded.binding.evaluator.dataset.rebuild(loaded.draws.draw(i), altered=altered)

    @cached_property
    def _loaded(self) -> Any:
        if not self.binding.on_disk:
            return self
        return replace(self, binding=self.binding.loaded("this test needs all rows at once"))

    @property
    def _sums(self) -> bool:
        evaluator = self.binding.evaluator
        return evaluator.reducer is not None and not isinstance(evaluator.form, Linear)

    def _checked(self, fast: Route) -> Route:
        if not self.binding.evaluator.cancels:
            return fast
        return with_second_look(
            self.name,
            fast,
            lambda: plainly(self._loaded.binding.evaluator, self._loaded.draws, False),
        )

    def _summed(self, tally: Tally, weights: Weights) -> Route:
        data = self.binding.data
        features = held_features(data, self.binding.evaluator, tally, weights.units)
        return self._checked(summed(self.name, data, tally, weights, features))

    def _units(self, strata: np.ndarray | None = None) -> Units:
        data = self.binding.data
        given = None if data.strata is None else data.strata.codes
        return Units.of(data.n, crossed(strata, given), data.clusters, data.counts)


@dataclass(frozen=True, eq=False)
class Flipped(Rearranged):
    """Each row, or cluster, is mirrored or not."""

    mirror: Mirror

    @cached_property
    def draws(self) -> Flip:
        data = self.binding.data
        units = Units.of(data.n, None, data.clusters)
        return Flip(
            self.binding.evaluator.dataset.table, self.mirror, Flips.of(self.key, units, self.most)
        )

    def route(self) -> Route:
        binding, evaluator = self.binding, self.binding.evaluator
        if not self._sums or self.count or evaluator.reducer is None:
            return super().route()
        sizes = binding.sizes
        tally = TwoSides(
            evaluator.reducer, evaluator.values, len(sizes), sizes, True, mirror=self.mirror
        )
        return self._summed(tally, self.draws.flips.coins)


@dataclass(frozen=True, eq=False)
class Shuffled(Rearranged):
    """Each of `columns` is shuffled. The binding must be in memory."""

    columns: Sequence[Hashable]

    @cached_property
    def draws(self) -> Shuffle:
        table = self.binding.evaluator.dataset.table
        return Shuffle.of(table, self.columns, self._units(), self.key, self.most)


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
                "change sample whole. To permute within them, pass them as strata= instead."
            )
        counts = data.counts if data.clusters is None else None
        orders = Orders.of(self.key, units, self.most, labels, counts)
        if self._sums and not orders.count and data.by.count == 2:
            strata = np.zeros_like(labels) if units.strata is None else units.strata
            first = np.bincount(strata, (labels == 0) * (1 if counts is None else counts))
            orders = replace(orders, subsets=Weights(SUBSET, self.key, units, first))
        return Relabel(dataset.table, dataset.request.by_columns or [SAMPLE], orders)

    def route(self) -> Route:
        binding, evaluator, orders = self.binding, self.binding.evaluator, self.draws.orders
        if not self._sums or evaluator.reducer is None:
            return super().route()
        units = orders.units
        parts = (
            evaluator.reducer,
            evaluator.values,
            len(binding.sizes),
            None if units.clusters else binding.sizes,
        )
        if orders.subsets is not None:
            return self._summed(TwoGroups(*parts), orders.subsets)
        if binding.on_disk and units.clusters is None:
            return self._loaded.route()
        tally = Tally(*parts)
        features = held_features(binding.data, evaluator, tally, units, always=True)
        assert features is not None
        plan = in_tiles(
            self.name,
            partial(_moved, tally, features, orders),
            tile_size(units.count),
            2e-9 * features.size,
        )
        return self._checked(along(plan))


def _moved(tally: Tally, features: np.ndarray, orders: Orders, start: int, stop: int) -> np.ndarray:
    assert orders.labels is not None
    rows = orders.tile(start, stop, labels_stay=True)
    return tally.evaluate(moved_sums(features, rows, orders.labels, tally.n_groups))


def negated(columns: Sequence[Hashable], table: Table) -> dict[Hashable, Column]:
    return {label: -table.numbers([label])[:, 0] for label in columns}


def swapped(columns: Sequence[Hashable], table: Table) -> dict[Hashable, Column]:
    first, second = columns
    return {first: table.columns[second], second: table.columns[first]}
