"""Sorted samples that are never built in full. Like arrays, they have a length and `take`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Repeated:
    """Sorted `values`, each of which is repeated up to its place in `ends`."""

    values: np.ndarray
    ends: np.ndarray

    def __len__(self) -> int:
        return int(self.ends[-1])

    def take(self, places: Any) -> np.ndarray:
        return self.values.take(self.ends.searchsorted(places, "right"))


@dataclass(frozen=True, eq=False)
class Window:
    """The `values` from the place `first` on, of `size` sorted ones. Others read as the nearest."""

    values: np.ndarray
    first: int
    size: int

    def __len__(self) -> int:
        return self.size

    def take(self, places: Any) -> np.ndarray:
        return self.values.take(np.subtract(places, self.first), mode="clip")


Ordered = np.ndarray | Repeated | Window


def sorted_between(values: np.ndarray, low: int, high: int) -> Ordered:
    """Return `values` in order, at least from the place `low` to the place `high`.

    Of a long sample, only the values between two of a subsample's are copied and sorted.
    """
    if (n := len(values)) >= 2**15 and high - low < n / 4:
        step = 61
        margin = round(2 * math.sqrt(n / step))  # This is at least four standard errors of a rank.
        sample = np.concatenate([[-np.inf], np.sort(values[::step]), [np.inf]])
        least, most = sample.take([low // step - margin, high // step + margin], mode="clip")
        below = values < least
        first, near = int(np.count_nonzero(below)), values.compress((values <= most) ^ below)
        if first <= low and high < first + len(near):  # A periodic sample can mislead.
            near.sort()
            return Window(near, first, n)
    return np.sort(values)
