"""Resamples of a counted table, each of which is a new count for every one of its rows.

They have exactly the law of the expanded table's resamples, at a cost that follows the number of
distinct rows.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import stable_order
from ..caching import cached_property
from ..data.columns import Labels
from ..data.counted import Counted
from ..data.dataset import Dataset
from ..data.table import Draw
from ..frames import Column
from ..kernels.counts import HEAVY, dealt, weighted_sums
from ..kernels.weights import COIN, MULTINOMIAL, POISSON, SHORT
from ..tiles import spans, tile_size
from .base import Summation, WeightDraws
from .streams import generator, key_of
from .units import Units
from .weights import Weights

MOST_COPIES = 2**22
"""The copies of light rows are drawn one by one only if there are at most this many."""

VARIATE_SECONDS = 1e-7


@dataclass(frozen=True, eq=False)
class CountDraws(WeightDraws):
    """Draws whose weights are counts of the rows at hand. Their `units` are the rows' copies.

    Attributes
    ----------
    changed
        If the draws rearrange the data, the rows at hand are the source's in each of the forms
        that they can take, one form after another. These are the columns that differ.
    """

    source: Counted
    changed: Mapping[Hashable, Column] = field(default_factory=dict, kw_only=True)

    @property
    def columns(self) -> list[Hashable]:
        return list(self.changed)

    def draw(self, i: int) -> Draw:
        return Draw(weights=self.tile(i, i + 1)[0])

    def resample(self, dataset: Dataset, i: int, name: str | None, altered: bool) -> Any:
        counts = self.tile(i, i + 1)[0]
        if self.fractional:
            return self.source.sample.rebuild(Draw(weights=counts), altered=altered)
        rng = generator(self.key, i)
        return self.source.rebuild(counts.astype(np.int64), self.changed, rng, altered=altered)


@dataclass(frozen=True, eq=False)
class Counts(Summation, CountDraws):
    """The weights that `copies` would put on the expanded table, added up for each row.

    A heavy row takes one variate. The copies of a stratum's light rows make a pool, which takes one
    variate for its total and is then drawn as any rows are. So mostly zeros cost what the rest do.
    """

    copies: Weights

    streams = False

    @property
    def units(self) -> Units:
        return self.copies.units

    @property
    def key(self) -> int:
        return self.copies.key

    @property
    def fractional(self) -> bool:
        return self.copies.fractional

    @property
    def keeps_sizes(self) -> bool:
        return self.copies.keeps_sizes

    @property
    def batch(self) -> int:
        own = tile_size(len(self.heavy), 4096, 2**20)
        return own if self.pool is None else min(own, self.pool.batch)

    def seconds(self, width: int) -> float:
        own = len(self.heavy) * (VARIATE_SECONDS + 3e-10 * width)
        return own if self.pool is None else own + self.pool.seconds(width)

    def tile(self, start: int, stop: int) -> np.ndarray:
        out = np.zeros((stop - start, len(self.source.counts)))
        out[:, self.heavy] = self.of_heavy(start, stop)
        if (pool := self.pool) is not None:
            rows = np.flatnonzero(self._pooled)
            firsts = (np.cumsum(self._pooled) - self._pooled)[rows]
            for a, b in spans(start, stop, tile_size(len(self.light))):
                drawn = pool.tile(a, b)
                each = drawn if len(rows) == len(self.light) else np.add.reduceat(drawn, firsts, 1)
                out[a - start : b - start, rows] += each
        return out

    def arrange(self, features: np.ndarray) -> tuple[np.ndarray, Any]:
        return features[self.heavy], self.pool and self.pool.arrange(features[self.light])

    def sums(self, arranged: Any, start: int, stop: int) -> np.ndarray:
        heavy, light = arranged
        groups, count = self._groups
        sums = weighted_sums(self.of_heavy(start, stop), heavy, groups[self.heavy], count)
        if self.pool is not None:
            sums[:, self._light_groups.levels] += self.pool.sums(light, start, stop)
        return sums

    def of_heavy(self, start: int, stop: int) -> np.ndarray:
        """The weights of the `heavy` rows' copies outside the pools: replicates × those rows."""
        law, sizes, key = self.copies.law, self.heavy_sizes, self._keys[0]
        if law == POISSON:
            return np.array([generator(key, i).poisson(sizes) for i in range(start, stop)], float)
        if law == COIN:  # Each row's copies are dealt between two equal cells.
            ends, totals = np.arange(len(sizes) + 1) * 2, np.tile(sizes, (stop - start, 1))
            return dealt(MULTINOMIAL, key, start, np.ones(ends[-1]), ends, totals)[:, ::2].copy()
        bounds = np.searchsorted(self._strata[self.heavy], np.arange(len(self.units.sizes) + 1))
        return dealt(law, key, start, sizes, bounds, self._shares(start, stop)[:, 1::2].copy())

    @cached_property
    def heavy(self) -> np.ndarray:
        """The rows that have copies outside the pools, by stratum."""
        rows = np.flatnonzero(self.source.counts > self._pooled)
        return rows[stable_order(self._strata[rows], len(self.units.sizes))]

    @cached_property
    def heavy_sizes(self) -> np.ndarray:
        return (self.source.counts - self._pooled)[self.heavy].astype(float)

    @cached_property
    def light(self) -> np.ndarray:
        """The row of each copy in the pools."""
        return np.arange(len(self._pooled)).repeat(self._pooled)

    @cached_property
    def pool(self) -> Weights | None:
        """The draws of the pooled copies."""
        if not len(self.light):
            return None
        copies, strata = self.copies, Labels.of(self._strata[self.light])
        units = Units.of(len(self.light), strata.codes)
        if self._groups[1] > 1:
            units = units.in_domains(self._light_groups, None)
        totals = copies.totals if copies.totals is None else copies.totals[strata.levels]
        varying = None if totals is None or not len(self.heavy) else 2 * strata.levels
        return _Pool(copies.law, copies.key, units, totals, copies.bootknife, self, varying)

    def _shares(self, start: int, stop: int) -> np.ndarray:
        """The totals of each stratum's pool and of its heavy rows: replicates × (2 × strata)."""
        copies, sizes = self.copies, self._sides
        totals = np.tile(np.asarray(copies.totals, float), (stop - start, 1))
        return dealt(
            copies.law, self._keys[1], start, sizes, np.arange(0, len(sizes) + 1, 2), totals
        )

    @cached_property
    def _sides(self) -> np.ndarray:
        pools = np.bincount(self._strata, self._pooled)
        return np.column_stack([pools, self.units.sizes - pools]).ravel()

    @cached_property
    def _pooled(self) -> np.ndarray:
        """How many of each row's copies are in its stratum's pool.

        The kernels take a short stratum's total to be fixed, and may leave one of its units out. So
        such a stratum is pooled whole, and any other short pool is filled up from the heavy rows.
        """
        counts, strata, sizes = self.source.counts, self._strata, self.units.sizes
        light = counts < HEAVY
        if counts[light].sum() > MOST_COPIES:
            light = counts == 1
        pooled = counts * (light | (sizes[strata] < SHORT))
        pools = np.bincount(strata, pooled).astype(np.int64)
        lacking = np.where(pools > 0, np.minimum(SHORT, sizes) - pools, 0)
        if (lacking > 0).any():
            order = stable_order(strata, len(sizes))
            spare, own = (counts - pooled)[order], strata[order]
            before = np.cumsum(spare) - spare - (np.cumsum(sizes - pools) - (sizes - pools))[own]
            pooled[order] += np.clip(lacking[own] - before, 0, spare)
        return pooled

    @cached_property
    def _strata(self) -> np.ndarray:
        return self.units.stratum_codes(len(self.source.counts))

    @cached_property
    def _groups(self) -> tuple[np.ndarray, int]:
        """The slot that each row is summed in, and the number of slots."""
        domains, apart = self.source.domains, self.units.by_domain or self.units
        if domains is None or apart.groups is None:
            return np.zeros(len(self.source.counts), np.int64), 1
        return domains.codes, domains.count

    @cached_property
    def _light_groups(self) -> Labels:
        return Labels.of(self._groups[0][self.light])

    @cached_property
    def _keys(self) -> tuple[int, int]:
        return key_of(self.key, "heavy rows"), key_of(self.key, "pools")


@dataclass(frozen=True, eq=False)
class _Pool(Weights):
    """Weights whose totals, if they vary, are the `columns` of the shares that `counts` deals."""

    counts: Counts | None = None
    columns: np.ndarray | None = None

    def stratum_totals(self, start: int, stop: int) -> np.ndarray:
        if self.counts is None or self.columns is None:
            return super().stratum_totals(start, stop)
        return np.ascontiguousarray(self.counts._shares(start, stop)[:, self.columns].T)


@dataclass(frozen=True, eq=False)
class CountedDeletions(CountDraws):
    """Replicate i lacks one copy of row i. If `fractional`, its stratum makes up for it."""

    units: Units = field()
    fractional: bool = False

    key = 0

    @property
    def count(self) -> int:
        return len(self.source.counts)

    def tile(self, start: int, stop: int) -> np.ndarray:
        counts, rows = self.source.counts, np.arange(start, stop)[:, None]
        left = (counts - (np.arange(len(counts)) == rows)).astype(float)
        return left * self.units.making_up(start, stop) if self.fractional else left
