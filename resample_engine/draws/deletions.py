"""The jackknife's resamples, which leave out each unit, or each bundle of units, in turn."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import stable_order
from ..caching import cached_property
from ..data.columns import Labels
from ..data.dataset import Dataset
from ..data.table import Draw
from .arrangements import Orders
from .base import WeightDraws, tile_by_groups
from .units import Units, ranks_within


@dataclass(frozen=True, eq=False)
class Deletions(WeightDraws):
    """Replicate i lacks unit i, or if the units are `dealt` into bundles, those of bundle i."""

    units: Units
    dealt: np.ndarray | None = None

    @property
    def one_by_one(self) -> bool:
        return self.dealt is None

    @cached_property
    def bundles(self) -> np.ndarray:
        """The bundle of each unit."""
        return np.arange(self.units.count) if self.dealt is None else self.dealt

    @cached_property
    def count(self) -> int:
        return self.units.count if self.dealt is None else int(self.dealt.max()) + 1

    def tile(self, start: int, stop: int) -> np.ndarray:
        return (self.bundles != np.arange(start, stop)[:, None]).astype(float)

    def draw(self, i: int) -> Draw:
        return Draw(rows=np.flatnonzero(self.units.on_rows(self.bundles != i)))

    def row_tiles(self, start: int, stop: int, dataset: Dataset) -> list[tuple[Any, Draw]]:
        """The tiles are cut from one mask, since listing each resample would take longer."""
        by = dataset.domains or Labels(np.zeros(dataset.n, np.int64), [0])
        order = stable_order(by.codes, by.count)
        bundles = self.units.on_rows(self.bundles)
        gone = np.flatnonzero((start <= bundles) & (bundles < stop))
        sizes = np.tile(by.sizes, (stop - start, 1))
        np.subtract.at(sizes, (bundles[gone] - start, by.codes[gone]), 1)
        found, bundles = [], bundles[order]
        for each in set(map(tuple, sizes[sizes.all(axis=1)].tolist())):
            places = np.flatnonzero((sizes == each).all(axis=1))
            kept = bundles != start + places[:, None]
            left = np.broadcast_to(order, kept.shape)[kept].reshape(len(places), -1)
            found.append((places, tile_by_groups(left, each)))
        return found


class WeightedDeletions(Deletions):
    """Replicate i lacks unit i, and the rest of its stratum of n units has weight n / (n - 1)."""

    fractional = True

    def tile(self, start: int, stop: int) -> np.ndarray:
        return self.units.making_up(start, stop) * super().tile(start, stop)

    draw = WeightDraws.draw


class Replacements(Deletions):
    """Replicate i has a copy of the next unit of its stratum in place of unit i.

    It keeps the strata's sizes for a statistic that cannot take weights.
    """

    row_tiles = WeightDraws.row_tiles

    def tile(self, start: int, stop: int) -> np.ndarray:
        out, copied = super().tile(start, stop), self._next[start:stop]
        out[np.arange(len(copied)), copied] *= 2
        return out

    def draw(self, i: int) -> Draw:
        kept = np.arange(self.units.count)
        kept[i] = self._next[i]
        return self.listing(np.delete(kept, i) if self._next[i] == i else kept)

    @cached_property
    def _next(self) -> np.ndarray:
        units = self.units
        places = np.arange(1, units.count + 1)
        places[units.bounds[1:] - 1] = units.bounds[:-1]
        return units.unsorted(units.sorted(np.arange(units.count))[places][None])[0]


def random_bundles(units: Units, key: int, count: int) -> tuple[Deletions, np.ndarray | None]:
    """About `count` bundles of random units, and the sample that each bundle comes from.

    Each of a few compared samples has bundles of its own. Otherwise, every bundle is a stratified
    sample of all the units.
    """
    order = units.sorted(Orders(key, units).tile(0, 1)[0])
    bundles = np.empty_like(order)
    if units.stratified or not 1 < len(units.sizes) <= 5:
        bundles[order] = np.arange(len(order)) % count
        return Deletions(units, bundles), None
    counts = np.minimum(units.sizes, count // len(units.sizes))
    firsts = (np.cumsum(counts) - counts).repeat(units.sizes)
    bundles[order] = firsts + ranks_within(units.sizes) % counts.repeat(units.sizes)
    return Deletions(units, bundles), np.arange(len(counts)).repeat(counts)


def consecutive_bundles(units: Units) -> Deletions:
    """About 7 ∛n runs of consecutive rows. A run takes the same stretch of every series."""
    count = min(int(units.sizes.min()), round(7 * int(units.sizes.max()) ** (1 / 3)))
    runs = ranks_within(units.sizes) * count // units.sizes.repeat(units.sizes)
    return Deletions(units, units.unsorted(runs[None])[0])
