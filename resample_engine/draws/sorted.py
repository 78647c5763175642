"""Bootstrap counts that are drawn in the order of the rows' values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.table import Draw
from .base import WeightDraws
from .units import Units, inverse


@dataclass(frozen=True, eq=False)
class SortedCounts(WeightDraws):
    """The iid draws `by_place` of a single sample, whose unit i is the row `order[i]`.

    All rows have the same chances, so the law is unchanged, and no count has to be moved.
    """

    by_place: WeightDraws
    order: np.ndarray

    @property
    def units(self) -> Units:
        return self.by_place.units

    def tile(self, start: int, stop: int) -> np.ndarray:
        return self.by_place.tile(start, stop).take(inverse(self.order), axis=1)

    def draw(self, i: int) -> Draw:
        return Draw(rows=self.order[self.by_place.draw(i).rows])
