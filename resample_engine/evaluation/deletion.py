"""The jackknife: the values with each row, or cluster, left out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..caching import cached_property
from ..data.table import Draw
from ..draws.arrangements import Orders
from ..draws.units import Units, inverse
from ..inference.acceleration import Spread, acceleration
from ..scheduler import Runner
from .binding import Binding
from .building import weighted_route
from .evaluator import AS_GIVEN, Evaluator
from .experiment import Experiment
from .moments import CANCELLATION
from .pieces import Share, shares
from .reweighted import tally_of, units_of
from .routes import Route, along, by_tiles, joined, spans, tile_size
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

    def tile(self, start: int, stop: int) -> np.ndarray:
        return (self.bundles != np.arange(start, stop)[:, None]).astype(float)

    def draw(self, i: int) -> Draw:
        rows = np.flatnonzero(self.units.on_rows(self.bundles != i))
        return Draw(rows=rows)


@dataclass(frozen=True, eq=False)
class LeaveOneOut(Experiment):
    """The leave-one-out values. Where there are sums, they are the total less the unit's."""

    units: Units

    @classmethod
    def of(cls, binding: Binding, units: Units | None = None) -> LeaveOneOut:
        return cls(f"jackknife of {binding.form.name}", binding, units or units_of(binding.data)[0])

    @property
    def bundled(self) -> bool:
        """Whether `acceleration` is approximate."""
        return self._tally is None and self.units.count > MOST_DELETIONS

    @property
    def draws(self) -> Deletions:
        return Deletions(self.units, np.arange(self.units.count))

    def route(self, errors: bool = False) -> Route:
        """For data in memory, or clusters."""
        evaluator = self.binding.evaluator
        if self._tally is not None:
            return self.checked(self._subtracted, always=True)
        # A tile must lose all its rows from one group, so it is cut where the group changes.
        groups = evaluator.groups
        cuts = [] if groups is None else (np.flatnonzero(np.diff(groups)) + 1).tolist()
        if evaluator.takes_tiles and self.units.clusters is None and self.binding.sizes.min() > 1:
            tiles = partial(_without_rows, evaluator)
            return along(by_tiles(self.name, evaluator, self.draws, tiles, False, cuts))
        return weighted_route(self.name, evaluator, self.draws, False)

    @cached_property
    def loaded(self) -> LeaveOneOut:
        return self.of(self.binding.loaded("this needs the rows of a resample"))

    def acceleration(self, runner: Runner, key: int) -> np.ndarray:
        """BCa's constant for each value."""
        binding, units, tally = self.binding, self.units, self._tally
        if self.bundled:
            # Dealt in a random order within each stratum, so each bundle is a stratified sample.
            order = units.sorted(Orders(key, units).tile(0, 1)[0])
            bundles = np.empty_like(order)
            bundles[order] = np.arange(len(order)) % BUNDLES
            route = weighted_route(self.name, binding.evaluator, Deletions(units, bundles), False)
            return acceleration([Spread.of(route(runner, 0, BUNDLES), None)])
        if tally is None or self._features is not None:
            return acceleration([Spread.of(self.route()(runner, 0, units.count), units.strata)])
        total = np.column_stack([binding.totals[:, : tally.reducer.width], binding.sizes])
        found = binding.data.map(
            self.name, partial(_spreads, tally, total), shares(binding.data, units, tally.width)
        )
        return acceleration([spread for spreads in found for spread in spreads])

    @cached_property
    def _tally(self) -> Tally | None:
        return tally_of(self.binding, self.units, counted=True)

    @cached_property
    def _features(self) -> np.ndarray | None:
        assert self._tally is not None
        return held_features(self.binding.data, self.binding.evaluator, self._tally, self.units)

    def _subtracted(self, runner: Runner, start: int, stop: int) -> np.ndarray:
        binding, tally = self.binding, self._tally
        assert tally is not None
        features = self._features
        if features is None:
            features = held_features(
                binding.data, binding.evaluator, tally, self.units, always=True
            )
        assert features is not None
        groups = None if tally.spread else binding.evaluator.groups
        total = group_sums(features, groups, tally.n_groups)
        values = joined(list(_without_each(tally, total, features, groups)))
        # Taking away a unit that makes up nearly all of some sum leaves only rounding error.
        size = np.abs(features)
        dominant = size > (1 - CANCELLATION) * (np.ones(len(size)) @ size)
        if dominant.any():
            alone = np.count_nonzero(features, axis=0) == 1
            values = np.where(dominant[:, ~alone].any(axis=1)[:, None], np.nan, values)
        return values[start:stop]


def _without_rows(evaluator: Evaluator, start: int, stop: int) -> Draw:
    """The rows without each of these, sorted by group, so that groups keep their places."""
    n = evaluator.dataset.n
    order = np.concatenate([np.arange(n)[rows] for rows in evaluator.members(AS_GIVEN)])
    places = np.arange(n - 1)
    return Draw(rows=order[places + (places >= inverse(order)[start:stop, None])])


def _without_each(
    tally: Tally, total: np.ndarray, features: np.ndarray, groups: np.ndarray | None
) -> Iterator[np.ndarray]:
    for low, high in spans(0, len(features), tile_size(total.size, 2**13)):
        rest = total[None].repeat(high - low, axis=0)
        if groups is None:
            rest[:, 0] -= features[low:high]
        else:
            rest[np.arange(high - low), groups[low:high]] -= features[low:high]
        yield tally.evaluate(rest)


def _spreads(tally: Tally, total: np.ndarray, share: Share) -> list[Spread]:
    found = []
    for piece in share.pieces():
        values = _without_each(tally, total, tally.features(piece.table, None), piece.groups)
        found.append(Spread.of(joined(list(values)), piece.units.strata))
    return found
