"""Rearrangements of units for permutation tests: at random, or every distinct one in turn."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ..arrays import stable_order
from ..caching import cached_property
from ..kernels.orders import arranged, shuffle
from .units import Units
from .weights import COIN, Weights


@dataclass(frozen=True, eq=False)
class Flips:
    """A coin for each unit. If `count` is set, replicate i has the bits of i."""

    key: int
    units: Units
    count: int | None

    @classmethod
    def of(cls, key: int, units: Units, most: int) -> Flips:
        """Every pattern if there are at most `most`, else random ones."""
        total = int(units.sizes.sum())
        return cls(key, units, 2**total if total < most.bit_length() else None)

    @cached_property
    def coins(self) -> Weights:
        return Weights(COIN, self.key, self.units, None)

    def tile(self, start: int, stop: int) -> np.ndarray:
        """1 where a unit is flipped, else 0: replicates × units."""
        if self.count is None:
            return self.coins.tile(start, stop)
        return (np.arange(start, stop)[:, None] >> np.arange(self.units.count) & 1).astype(float)

    def signs(self, start: int, stop: int) -> np.ndarray:
        """-1 where a unit is flipped, else 1."""
        signs = self.tile(start, stop)
        signs *= -2  # Further arrays of the tile's size would be fetched from the system each time.
        signs += 1
        return signs


@dataclass(frozen=True, eq=False)
class Orders:
    """Orderings of the units within their strata.

    Attributes
    ----------
    labels
        A code for each unit. Orderings that match the codes to the units alike count as one.
    ways
        Each stratum's number of distinct arrangements, if they are enumerated.
    subsets
        Draws the units that get label 0, where there are two labels and only they matter.
    """

    key: int
    units: Units
    labels: np.ndarray | None = None
    ways: np.ndarray | None = None
    subsets: Weights | None = None

    @classmethod
    def of(
        cls,
        key: int,
        units: Units,
        most: int,
        labels: np.ndarray | None = None,
        counts: np.ndarray | None = None,
    ) -> Orders:
        """Every distinct arrangement if there are at most `most`, else random ones.

        With `counts`, each of `labels` and of the units' strata stands for that many units.
        """
        if counts is not None and labels is not None:
            # A stratum with two labels has at least as many arrangements as it has units.
            strata, width = units.stratum_codes(len(labels)), labels.max() + 1
            mixed = np.bincount(np.unique(strata * width + labels) // width) > 1
            if units.sizes[mixed].sum() > most:
                return cls(key, units, labels)
            each = Units(units.sizes, strata.repeat(counts))
            return cls(key, units, labels, cls.of(key, each, most, labels.repeat(counts)).ways)
        codes = np.arange(units.count) if labels is None else labels
        ways, total = [], 1
        ordered = units.sorted(codes)
        for low, high in itertools.pairwise(units.bounds):
            ways.append(_arrangements(ordered[low:high], most // total))
            total *= ways[-1]
            if total > most:
                return cls(key, units, labels)
        return cls(key, units, codes, np.array(ways))

    @property
    def count(self) -> int | None:
        return None if self.ways is None else int(self.ways.prod())

    def tile(self, start: int, stop: int, *, labels_stay: bool = False) -> np.ndarray:
        """The unit that each place takes its value from: replicates × units.

        The labels are the values that move, or with `labels_stay`, everything else is.
        """
        units = self.units
        places = np.arange(units.count) if units.order is None else units.order
        if self.labels is None or (self.ways is None and self.subsets is None):
            out = np.empty((stop - start, len(places)), np.int64)
            shuffle(self.key, start, places[None], units.bounds, out)
            return units.unsorted(out)
        if self.subsets is not None:
            wanted = self.subsets.tile(start, stop).take(places, axis=1) == 0
        elif self.ways is not None:
            numbers = np.arange(start, stop) % self.ways.prod()
            wanted = arranged(numbers, units.sorted(self.labels), units.bounds, self.ways)
        # Within a stratum, the j-th unit that wants a label is matched to the j-th that has it.
        wanting = places[np.argsort(wanted, axis=1, kind="stable")]
        having = places[stable_order(units.sorted(self.labels), len(places))][None]
        order = np.empty_like(wanting)
        to, source = (having, wanting) if labels_stay else (wanting, having)
        np.put_along_axis(order, to, source, axis=1)
        return order


def _arrangements(codes: np.ndarray, most: int) -> int:
    """The number of distinct orderings of `codes`, or else some number above `most`."""
    if len(set(codes[:40].tolist())) > 20:
        return most + 1
    ways, placed = 1, 0
    for size in np.unique_counts(codes).counts.tolist():
        placed += size
        if min(size, placed - size) > 40:
            return most + 1
        ways *= math.comb(placed, size)
        if ways > most:
            break
    return ways
