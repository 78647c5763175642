"""The jackknife: the values with each row, or cluster, left out."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..caching import cached_property
from ..data.table import Draw
from ..draws.arrangements import Orders
from ..draws.schemes import IID
from ..draws.units import Units, stable_order
from ..inference.acceleration import Spread, acceleration
from ..kernels.deletions import ONE_GROUP, dominant_sizes, sums_without
from ..scheduler import Runner, map_nearby
from .binding import Binding
from .building import tiled, weighted_route
from .experiment import Experiment
from .moments import CANCELLATION
from .pieces import Share, shares
from .reweighted import Reweighted
from .routes import Route, along, by_tiles, joined, tile_size
from .tally import Tally, group_sums, held_features

MOST_DELETIONS = 1000
"""For BCa, a statistic that is not a function of sums is evaluated at most this many times."""

BUNDLES = 250
"""Beyond that, units are left out in this many random bundles."""


@dataclass(frozen=True, eq=False)
class Deletions:
    """Replicate i lacks the units of bundle i."""

    units: Units
    bundles: np.ndarray

    @property
    def count(self) -> int:
        return int(self.bundles.max()) + 1

    def tile(self, start: int, stop: int) -> np.ndarray:
        return (self.bundles != np.arange(start, stop)[:, None]).astype(float)

    def draw(self, i: int) -> Draw:
        rows = np.flatnonzero(self.units.on_rows(self.bundles != i))
        return Draw(rows=rows)


@dataclass(frozen=True, eq=False)
class LeaveOneOut(Experiment):
    """The values without each of `bootstrap`'s units. Sums are the total less the unit's."""

    bootstrap: Reweighted

    @classmethod
    def of(cls, binding: Binding, bootstrap: Reweighted | None = None) -> LeaveOneOut:
        name = f"jackknife of {binding.form.name}"
        return cls(name, binding, bootstrap or Reweighted(name, binding, IID, 0))

    @property
    def units(self) -> Units:
        return self.bootstrap.units

    @property
    def bundled(self) -> bool:
        """Whether `acceleration` is approximate."""
        return self.bootstrap.tally is None and self.units.count > MOST_DELETIONS

    @property
    def draws(self) -> Deletions:
        return Deletions(self.units, np.arange(self.units.count))

    def route(self, errors: bool = False) -> Route:
        """For data in memory, or clusters."""
        if self.bootstrap.tally is not None:
            return self.checked(self._subtracted, always=True)
        return self._built(self.draws)

    def _built(self, draws: Deletions) -> Route:
        """The route that builds what is left of the data, in tiles if it can."""
        evaluator = self.binding.evaluator
        if evaluator.takes_tiles and self.units.clusters is None:
            groups = np.zeros_like(draws.bundles) if evaluator.groups is None else evaluator.groups
            count, cells = evaluator.n_groups, draws.count
            lost = np.bincount(draws.bundles * count + groups, minlength=cells * count)
            lost = lost.reshape(cells, count)
            if (lost < self.binding.sizes).all():
                # A tile's resamples have groups of the same sizes, so it is cut where those change.
                cuts = (np.flatnonzero(np.diff(lost, axis=0).any(axis=1)) + 1).tolist()
                order = stable_order(groups, count)
                tiles = partial(_without, order, draws.bundles[order])
                values = tiled(tiles, partial(evaluator.tile, errors=False))
                return along(by_tiles(self.name, evaluator, draws, values, False, cuts))
        return weighted_route(self.name, evaluator, draws, False)

    @cached_property
    def loaded(self) -> LeaveOneOut:
        return self.of(self.binding.loaded("this needs the rows of a resample"))

    def acceleration(self, runner: Runner, key: int) -> np.ndarray:
        """BCa's constant for each value."""
        binding, units, tally = self.binding, self.units, self.bootstrap.tally
        if self.bundled:
            # Dealt in a random order within each stratum, so each bundle is a stratified sample.
            order = units.sorted(Orders(key, units).tile(0, 1)[0])
            bundles = np.empty_like(order)
            bundles[order] = np.arange(len(order)) % BUNDLES
            route = self._built(Deletions(units, bundles))
            return acceleration([Spread.of(route(runner, 0, BUNDLES), None)])
        if tally is None or self.bootstrap.features is not None:
            return acceleration([Spread.of(self.route()(runner, 0, units.count), units.strata)])
        total = binding.totals[:, : tally.reducer.width]
        total = total if tally.sizes is not None else np.column_stack([total, binding.sizes])
        spreads = partial(_spreads, _Totals.of(tally, total, binding.sizes))
        found = binding.data.map(self.name, spreads, shares(binding.data, units, tally.width))
        return acceleration([spread for spreads in found for spread in spreads])

    def _subtracted(self, runner: Runner, start: int, stop: int) -> np.ndarray:
        binding, tally, features = self.binding, self.bootstrap.tally, self.bootstrap.features
        assert tally is not None
        if features is None:
            features = held_features(
                binding.data, binding.evaluator, tally, self.units, always=True
            )
        assert features is not None
        groups = None if tally.spread else binding.evaluator.groups
        total = group_sums(features, groups, tally.n_groups)
        # Taking away a unit that makes up nearly all of some sum leaves only rounding error.
        limits = dominant_sizes(features, 1 - CANCELLATION)
        return _Totals(tally, total, binding.sizes, limits).less_each(features, groups)[start:stop]


@dataclass(frozen=True, eq=False)
class _Totals:
    """The sums and sizes of the groups. A unit with a feature over its `limits` gets NaN."""

    tally: Tally
    sums: np.ndarray
    sizes: np.ndarray
    limits: np.ndarray

    @classmethod
    def of(cls, tally: Tally, sums: np.ndarray, sizes: np.ndarray) -> _Totals:
        return cls(tally, np.ascontiguousarray(sums), sizes, np.full(sums.shape[1], np.inf))

    def less_each(self, features: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        """The values without each of the units that have these features."""
        size = tile_size(self.sums.size, 2**15, 2**20)

        def tile(first: int) -> np.ndarray:
            units = slice(first, first + size)
            own = ONE_GROUP if groups is None else groups[units]
            sums, sizes, over = sums_without(
                self.sums, self.sizes, features[units], own, self.limits
            )
            values = self.tally.evaluate(sums, sizes)
            return np.where(over[:, None], np.nan, values) if np.count_nonzero(over) else values

        firsts = range(0, len(features), size)
        return joined(list(map_nearby(tile, firsts, 1e-8 * len(features) * self.sums.size)))


def _without(rows: np.ndarray, bundles: np.ndarray, start: int, stop: int) -> Draw:
    """`rows`, which are sorted by group, without each of these bundles."""
    kept = bundles != np.arange(start, stop)[:, None]
    return Draw(rows=np.broadcast_to(rows, kept.shape)[kept].reshape(stop - start, -1))


def _spreads(totals: _Totals, share: Share) -> list[Spread]:
    found = []
    for piece in share.pieces():
        values = totals.less_each(totals.tally.features(piece.table, None), piece.groups)
        found.append(Spread.of(values, piece.units.strata))
    return found
