"""Column sums under the rearrangements of a permutation test, without building any resample."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..data.source import Chunk
from ..kernels.sums import moved_sums
from ..tiles import tile_size
from .arrangements import Orders
from .base import Mirror, Summation
from .units import Units
from .weights import Weights

SIZEABLE = 1e-3
"""A sum that holds a term of this share of its column's largest loses under 1e-10 or so of its
size if it is found by subtraction."""


@dataclass(frozen=True, eq=False)
class ByFlags(Summation):
    """Sums that follow from a weight of 0 or 1 on each unit."""

    flags: Summation

    @property
    def units(self) -> Units:
        return self.flags.units

    @property
    def batch(self) -> int:
        return self.flags.batch

    def within(self, chunk: Chunk) -> Self:
        return replace(self, flags=self.flags.within(chunk))

    def seconds(self, width: int) -> float:
        return self.flags.seconds(width)


class TwoGroupSums(ByFlags):
    """The flagged units are the first group, and the rest are the second."""

    flags: Weights

    def arrange(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the features, and their totals if the second group's sums can be found safely by
        subtraction. That is so when it is certain to hold a sizeable term of every column."""
        features, first = self.flags.arrange(features), self.flags.totals
        size = np.abs(features)
        sizeable = np.count_nonzero(size >= SIZEABLE * size.max(axis=0), axis=0).min()
        safe = first is not None and sizeable > first.sum()
        return features, features.sum(axis=0) if safe else None

    def sums(self, arranged: Any, start: int, stop: int) -> np.ndarray:
        features, total = arranged
        return self.flags.split(features, features, start, stop, total)


@dataclass(frozen=True, eq=False)
class FlippedSums(ByFlags):
    """The flagged units take the columns that `mirror` gives, and the rest stay as they are."""

    flags: Weights
    mirror: Mirror = field()

    keeps_sizes = True
    separates_groups = False

    def arrange(self, features: np.ndarray) -> list[np.ndarray]:
        return [self.flags.arrange(side) for side in np.hsplit(features, 2)]

    def sums(self, arranged: Any, start: int, stop: int) -> np.ndarray:
        as_given, mirrored = arranged
        return self.flags.split(mirrored, as_given, start, stop).sum(axis=1)


@dataclass(frozen=True, eq=False)
class RelabelledSums(Summation):
    """The units move under any number of labels, in the given `orders`."""

    orders: Orders
    n_groups: int

    streams = False

    @property
    def units(self) -> Units:
        return self.orders.units

    @property
    def batch(self) -> int:
        return tile_size(self.units.count)

    def sums(self, arranged: Any, start: int, stop: int) -> np.ndarray:
        assert self.orders.labels is not None
        rows = self.orders.tile(start, stop, labels_stay=True)
        return moved_sums(arranged, rows, self.orders.labels, self.n_groups)

    def seconds(self, width: int) -> float:
        return 2e-9 * self.units.count * (width + 1)
