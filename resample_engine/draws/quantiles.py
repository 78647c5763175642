"""The order statistics of bootstrap resamples, drawn without the resamples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..caching import cached_property
from ..data.table import Draw
from ..kernels.quantiles import uniform_order_statistics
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
    """

    key: int
    units: Units
    levels: np.ndarray
    values: list[np.ndarray]
    ranked: Callable[[], list[np.ndarray]]

    def quantiles(self, start: int, stop: int) -> tuple[np.ndarray, ...]:
        """Each group's quantiles: replicates × levels."""
        return tuple(g.quantiles(v, start, stop) for g, v in zip(self._groups, self.values))

    def draw(self, i: int) -> Draw:
        rows = np.empty(self.units.count, np.int64)
        for group, ranked in zip(self._groups, self.ranked()):
            rows[np.sort(ranked)] = ranked[group.places(i)]
        return Draw(rows=rows)

    @cached_property
    def _groups(self) -> list[_Group]:
        return [_Group(key_of(self.key, g), len(v), self.levels) for g, v in enumerate(self.values)]


@dataclass(frozen=True, eq=False)
class _Group:
    """Resamples of `size` sorted values.

    A resample is `size` uniforms, each pointing at a value. The k-th smallest of them is
    Beta(k, size + 1 - k), so the few that a quantile needs are drawn directly. That is exact.
    """

    key: int
    size: int
    levels: np.ndarray

    def quantiles(self, ordered: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Replicates × levels, from the sorted values."""
        ranks = self._ranks()
        values = ordered[self._places(self._uniforms(start, stop))]
        position = self.levels * (self.size - 1)
        low, high = (values[:, ranks.searchsorted(f(position))] for f in (np.floor, np.ceil))
        return low + (high - low) * (position % 1)

    def places(self, i: int) -> np.ndarray:
        """Replicate i as places in sorted order: the rest are uniform between those drawn."""
        rng, known = generator(self.key, i), self._uniforms(i, i + 1)[0]
        between = np.diff([-1, *self._ranks(), self.size]) - 1
        lows, highs = np.append(0, known).repeat(between), np.append(known, 1).repeat(between)
        return self._places(rng.permutation(np.append(known, rng.uniform(lows, highs))))

    def _ranks(self) -> np.ndarray:
        position = self.levels * (self.size - 1)
        return np.union1d(np.floor(position), np.ceil(position)).astype(np.int64)

    def _uniforms(self, start: int, stop: int) -> np.ndarray:
        return uniform_order_statistics(self.key, start, stop, self.size, self._ranks())

    def _places(self, uniforms: np.ndarray) -> np.ndarray:
        return np.minimum((uniforms * self.size).astype(np.int64), self.size - 1)
