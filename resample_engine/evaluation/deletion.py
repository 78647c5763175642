"""The jackknife: the values with each row, or cluster, left out."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..caching import cached_property
from ..contract.models import Linear
from ..data.table import Draw
from ..draws.deletions import Deletions, Replacements, WeightedDeletions, random_bundles
from ..draws.schemes import IID
from ..draws.units import Units, stable_order
from ..errors import InputError
from ..inference.jackknife import from_replacements
from ..inference.spread import Spread, merged
from ..kernels.deletions import ONE_GROUP, dominant_sizes, rows_over, sums_without
from ..scheduler import Runner, map_nearby
from .binding import Binding
from .building import tiled, weighted_route
from .experiment import Experiment
from .moments import CANCELLATION
from .pieces import Share, shares
from .reweighted import Reweighted
from .routes import Route, along, by_tiles, joined, plainly, tile_size, with_second_look
from .tally import Tally, group_sums, held_features

MOST_DELETIONS = 1000
"""For an interval, a statistic that is not a function of sums is evaluated at most this often."""

BUNDLES = 250
"""Beyond that, units are left out in about this many random bundles."""

_DELETIONS = {"plain": Deletions, "weighted": WeightedDeletions, "replaced": Replacements}


@dataclass(frozen=True, eq=False)
class LeaveOneOut(Experiment):
    """The values without each of `bootstrap`'s units. Sums are the total less the unit's.

    Attributes
    ----------
    keeps_strata
        Whether the rest of a design's stratum makes up for the unit, as a standard error needs.
    """

    bootstrap: Reweighted
    keeps_strata: bool = True

    @classmethod
    def of(cls, binding: Binding, bootstrap: Reweighted | None = None) -> LeaveOneOut:
        name = f"jackknife of {binding.form.name}"
        return cls(name, binding, bootstrap or Reweighted(name, binding, IID, 0))

    @property
    def units(self) -> Units:
        return self.bootstrap.units

    @property
    def bundled(self) -> bool:
        """Whether `spread` is that of bundles of units."""
        # A deletion from sums finishes every group, which for many groups takes quadratic time.
        many_groups = len(self.binding.sizes) > BUNDLES and not self.binding.on_disk
        return (self.bootstrap.tally is None or many_groups) and self.units.count > MOST_DELETIONS

    @cached_property
    def kind(self) -> str:
        """What makes up for a unit that is left out, as `JackknifeResult.deletion` names it."""
        if not (self.units.stratified and self.keeps_strata):
            return "plain"
        evaluator = self.binding.evaluator
        needs_rows = isinstance(evaluator.form, Linear) and evaluator.reducer is None
        return "weighted" if evaluator.takes_weights and not needs_rows else "replaced"

    @cached_property
    def draws(self) -> Deletions:
        return _DELETIONS[self.kind](self.units, np.arange(self.units.count))

    def route(self, errors: bool = False) -> Route:
        """For data in memory, or clusters."""
        if self.bootstrap.tally is not None:
            return self.checked(self._subtracted, always=True)
        return self._built(self.draws)

    def values(self, runner: Runner) -> np.ndarray:
        """The values without each unit, units × k, for data in memory or clusters."""
        values = self.route()(runner, 0, self.units.count)
        if self.kind != "replaced":
            return values
        return from_replacements(self.binding.estimate, values, np.asarray(self.units.strata))

    def without(self, runner: Runner, draws: Deletions) -> np.ndarray:
        """The values without each bundle of `draws`, bundles × k, for data in memory."""
        tally, features = self.bootstrap.tally, self.bootstrap.features
        if tally is None or features is None or tally.sizes is None:
            return self._built(draws)(runner, 0, draws.count)
        evaluator, shape = self.binding.evaluator, (draws.count, tally.n_groups)
        cells = draws.bundles * shape[1] + (0 if evaluator.groups is None else evaluator.groups)
        sums = group_sums(features, cells, shape[0] * shape[1]).reshape(*shape, -1)
        sizes = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        values = tally.evaluate(_sums_of_the_others(sums), tally.sizes - sizes)
        plain = partial(plainly, evaluator, draws, False)
        return with_second_look(self.name, lambda *_: values, plain)(runner, 0, draws.count)

    def spread(self, runner: Runner, key: int) -> Spread:
        """The moments of the leave-one-out values, within each stratum, with plain deletions."""
        if self.kind != "plain":
            return replace(self, keeps_strata=False).spread(runner, key)
        if self.bundled:
            draws, samples = random_bundles(self.units, key, BUNDLES)
            return Spread.of(self.without(runner, draws), samples)
        if self.bootstrap.tally is None or self.bootstrap.features is not None:
            return Spread.of(self.values(runner), self.units.strata)
        return self._spread_by_parts(self.bootstrap.tally)

    @cached_property
    def loaded(self) -> LeaveOneOut:
        if not self.binding.on_disk:
            return self
        loaded = self.of(self.binding.loaded("this needs the rows of a resample"))
        return replace(loaded, keeps_strata=self.keeps_strata)

    def _built(self, draws: Deletions) -> Route:
        """The route that builds what is left of the data, in tiles if it can."""
        evaluator = self.binding.evaluator
        if evaluator.takes_tiles and self.units.clusters is None and type(draws) is Deletions:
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

    def _subtracted(self, runner: Runner, start: int, stop: int) -> np.ndarray:
        binding, units = self.binding, self.units
        tally, features = self.bootstrap.tally, self.bootstrap.features
        assert tally is not None
        if features is None:
            features = held_features(binding.data, binding.evaluator, tally, units, always=True)
        assert features is not None
        groups = None if tally.spread else binding.evaluator.groups
        by_stratum = None
        if self.kind == "weighted":
            by_stratum = group_sums(features, units.strata, len(units.sizes))
        total = group_sums(features, groups, tally.n_groups)
        totals = _Totals(tally, total, binding.sizes, by_stratum)
        return totals.less_each(features, groups, units)[start:stop]

    def _spread_by_parts(self, tally: Tally) -> Spread:
        """`spread` for rows that are on disk, or too many to hold the features of."""
        binding, units = self.binding, self.units
        parts = shares(binding.data, units, tally.width)
        total = binding.totals[:, : tally.reducer.width]
        total = total if tally.sizes is not None else np.column_stack([total, binding.sizes])
        totals = _Totals(tally, np.ascontiguousarray(total), binding.sizes)
        spreads, unknown, first = [], [], 0
        for found in binding.data.map(self.name, partial(_spreads, totals), parts):
            for spread, rows, count in found:
                spreads.append(spread)
                unknown += (first + rows).tolist()
                first += count
        if unknown:
            with suppress(InputError):  # The rows do not fit in memory, so these count as failed.
                spreads.append(self.loaded._spread_from_rows(unknown))
        return merged(spreads)

    def _spread_from_rows(self, rows: list[int]) -> Spread:
        """The spread of the values without each of these rows, whose sums cancelled."""
        values = [*map(plainly(self.binding.evaluator, self.draws, False), rows)]
        strata = self.units.strata
        return Spread.of(np.array(values), None if strata is None else strata[rows])


@dataclass(frozen=True, eq=False)
class _Totals:
    """The sums and sizes of the groups, and in a stratified sample the sums of the strata."""

    tally: Tally
    sums: np.ndarray
    sizes: np.ndarray
    by_stratum: np.ndarray | None = None

    def less_each(
        self, features: np.ndarray, groups: np.ndarray | None, units: Units
    ) -> np.ndarray:
        """The values without each of the units that have these features.

        Taking away a unit that makes up nearly all of some sum leaves only rounding error, so its
        values are NaN, as they are where the sums cancel.
        """
        size = tile_size(self.sums.size, 2**15, 2**20)
        limits = dominant_sizes(features, 1 - CANCELLATION)
        if units.held is not None:  # These units are only a part of the data.
            limits = np.maximum(limits, (1 - CANCELLATION) * np.abs(self.sums).min(axis=0))

        def tile(first: int) -> np.ndarray:
            chosen = slice(first, first + size)
            taken, lost = features[chosen], 1.0
            unknown = rows_over(taken, limits)
            if self.by_stratum is not None and units.strata is not None:
                strata = units.strata[chosen]
                n = units.sizes[strata, None]
                taken, lost = (n * taken - self.by_stratum[strata]) / np.maximum(n - 1, 1), 0.0
                unknown |= n[:, 0] == 1
            own = ONE_GROUP if groups is None else groups[chosen]
            values = self.tally.evaluate(*sums_without(self.sums, self.sizes, taken, own, lost))
            return np.where(unknown[:, None], np.nan, values) if unknown.any() else values

        firsts = range(0, len(features), size)
        return joined(list(map_nearby(tile, firsts, 1e-8 * len(features) * self.sums.size)))


def _without(rows: np.ndarray, bundles: np.ndarray, start: int, stop: int) -> Draw:
    """`rows`, which are sorted by group, without each of these bundles."""
    kept = bundles != np.arange(start, stop)[:, None]
    return Draw(rows=np.broadcast_to(rows, kept.shape)[kept].reshape(stop - start, -1))


def _sums_of_the_others(sums: np.ndarray) -> np.ndarray:
    """For each row, the sum of all the other rows, without a subtraction that could cancel."""
    out = np.zeros_like(sums)
    out[1:] += np.cumsum(sums[:-1], axis=0)
    out[:-1] += np.cumsum(sums[:0:-1], axis=0)[::-1]
    return out


def _spreads(totals: _Totals, share: Share) -> list[tuple[Spread, np.ndarray, int]]:
    """For each piece, its spread, the rows that got no values, and its number of rows."""
    found = []
    for piece in share.pieces():
        features = totals.tally.features(piece.table, None)
        values = totals.less_each(features, piece.groups, piece.units)
        rows = np.flatnonzero(np.isnan(values[:, 0]))
        rows = rows[np.isnan(values[rows]).all(axis=1)]
        found.append((Spread.of(values, piece.units.strata), rows, len(values)))
    return found
