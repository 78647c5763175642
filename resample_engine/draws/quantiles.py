"""The order statistics of bootstrap resamples, drawn without the resamples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..caching import cached_property
from ..data.table import Draw
from ..kernels.quantiles import level_sizes, uniform_order_statistics
from ..ordered import Ordered
from .base import WeightDraws
from .streams import generator, key_of
from .units import Units


@dataclass(frozen=True, eq=False)
class OrderStatistics(WeightDraws):
    """Iid resamples of each group, of which only the quantiles at `levels` are drawn at first.

    Attributes
    ----------
    values
        Each group's values, sorted wherever those quantiles can lie.
    ranked
        Gives each group's rows in the order of their values.
    mixed
        Whether the rows are drawn from all groups at once, so that the groups' sizes vary.
    """

    key: int
    units: Units
    levels: np.ndarray
    values: list[Ordered]
    ranked: Callable[[], list[np.ndarray]]
    mixed: bool = False

    def quantiles(self, start: int, stop: int) -> tuple[np.ndarray, ...]:
        """Each group's quantiles: replicates × levels."""
        each = zip(self._groups, self.values, self._sizes(start, stop))
        return tuple(group.quantiles(values, start, sizes) for group, values, sizes in each)

    def draw(self, i: int) -> Draw:
        each = zip(self._groups, self.ranked(), self._sizes(i, i + 1))
        drawn = np.concatenate([ranked[group.places(i, size)] for group, ranked, size in each])
        if self.mixed:
            return Draw(rows=generator(self.key, i).permutation(drawn))
        rows = np.empty_like(drawn)
        rows[np.concatenate([np.sort(ranked) for ranked in self.ranked()])] = drawn
        return Draw(rows=rows)

    def _sizes(self, start: int, stop: int) -> np.ndarray:
        """Groups × replicates."""
        sizes = np.array([len(values) for values in self.values])
        if self.mixed:
            return level_sizes(self.key, start, stop, sizes)
        return sizes[:, None].repeat(stop - start, axis=1)

    @cached_property
    def _groups(self) -> list[_Group]:
        return [_Group(key_of(self.key, g), len(v), self.levels) for g, v in enumerate(self.values)]


@dataclass(frozen=True, eq=False)
class _Group:
    """Resamples of `size` sorted values.

    A resample is a set of uniforms, each pointing at a value. The k-th smallest of them is
    Beta(k, size + 1 - k), so the few that a quantile needs are drawn directly. That is exact.
    """

    key: int
    size: int
    levels: np.ndarray

    def quantiles(self, ordered: Ordered, start: int, sizes: np.ndarray) -> np.ndarray:
        """Replicates × levels, from the sorted values and each replicate's number of draws."""
        position = self.levels * (sizes[:, None] - 1)
        low, high = np.hsplit(ordered.take(self._places(self._drawn(start, sizes)[1])), 2)
        return np.where(sizes[:, None] > 0, low + (high - low) * (position % 1), np.nan)

    def places(self, i: int, size: np.ndarray) -> np.ndarray:
        """Replicate i as places in sorted order: the rest are uniform between those drawn."""
        if not size.item():
            return np.zeros(0, np.int64)
        ranks, uniforms = self._drawn(i, size)
        ranks, firsts = np.unique(ranks[0], return_index=True)
        rng, known = generator(self.key, i), uniforms[0, firsts]
        between = np.diff([-1, *ranks, size.item()]) - 1
        lows, highs = np.append(0, known).repeat(between), np.append(known, 1).repeat(between)
        return self._places(rng.permutation(np.append(known, rng.uniform(lows, highs))))

    def _drawn(self, start: int, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ranks below each level and then those above, and the uniforms that have them."""
        position = self.levels * (sizes[:, None] - 1)
        ranks = np.hstack([np.floor(position), np.ceil(position)]).astype(np.int64)
        return ranks, uniform_order_statistics(self.key, start, sizes, ranks)

    def _places(self, uniforms: np.ndarray) -> np.ndarray:
        return np.minimum((uniforms * self.size).astype(np.int64), self.size - 1)
