"""The estimator of `rs.Quantile`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..arrays import sorting_order
from ..caching import cached_property
from ..contract.forms import Quantile
from ..data.table import Draw
from ..draws.base import WeightDraws
from ..draws.quantiles import OrderStatistics
from ..draws.units import Units
from ..kernels.quantiles import weighted_quantiles, weights_below
from ..ordered import Ordered, sorted_between
from ..tiles import tile_size
from .base import AS_GIVEN
from .offers import Batched
from .samples import SamplesEstimator
from .values import Arguments


class QuantileEstimator(SamplesEstimator):
    form: Quantile
    takes_weights = True

    @cached_property
    def levels(self) -> np.ndarray:
        return np.ravel(self.form.q).astype(float)

    def adapted(self, function: Any) -> Callable[..., Any]:
        return function or _side_by_side  # type: ignore[no-any-return]

    def arguments(self, draw: Draw) -> Arguments:
        if draw is AS_GIVEN:
            found = [[_interpolated(x.take, len(x), self.levels) for x in g] for g in self.central]
            return tuple(np.concatenate(group)[None] for group in found)
        if draw.weights is None:
            return super().arguments(draw)
        return _weighted(self._by_rows, draw.weights[None])

    def samples(self, stack: np.ndarray, members: list[np.ndarray | slice]) -> Arguments:
        groups = [_of_tile(stack.transpose(0, 2, 1)[..., rows], self.levels) for rows in members]
        return tuple(group.reshape(len(stack), -1) for group in groups)

    def of_weights(self, units: Units) -> Batched:
        searches = self._by_rows if units.clusters is None else self._searches(units.clusters.codes)
        outputs, terms = self.outputs, sum(len(s.members) for each in searches for s in each)

        def of_tile(weights: np.ndarray) -> np.ndarray:
            return outputs(_weighted(searches, weights), len(weights))

        return Batched(of_tile, tile_size(units.count, 1024), 1e-9 * terms + 1e-7)

    def shortcut(self, draws: WeightDraws) -> WeightDraws:
        """Where each group is one column of iid rows, only the order statistics need be drawn."""
        plain = draws.is_iid and self.dataset.strata is None
        if not plain or self.matrix.shape[1] > 1 or self.form.standard_error is not None:
            return draws
        central = [columns[0] for columns in self.central]
        return OrderStatistics(draws.key, draws.units, self.levels, central, self._ranked)

    def of_quantiles(self) -> Batched:
        outputs = self.outputs
        return Batched(lambda groups: outputs(groups, len(groups[0])), 1024, 2e-7 * self.n_groups)

    @cached_property
    def central(self) -> list[list[Ordered]]:
        """Each group's columns, sorted wherever the quantiles of a bootstrap resample can lie.

        By Hoeffding's bound, one strays more than 6 √n places once in 10³¹ resamples.
        """
        groups = [self.matrix[rows].T for rows in self.members(AS_GIVEN)]
        spans = [_span(x.shape[1], self.levels, 6 * x.shape[1] ** 0.5 + 2) for x in groups]
        return [[sorted_between(x, *span) for x in group] for group, span in zip(groups, spans)]

    @cached_property
    def ordered(self) -> list[list[tuple[np.ndarray, np.ndarray]]]:
        """For each group and column, the sorted values and their rows."""
        groups = [np.arange(len(self.matrix))[rows] for rows in self.members(AS_GIVEN)]
        orders = [
            [(x, rows[sorting_order(x[rows][None])[0]]) for x in self.matrix.T] for rows in groups
        ]
        return [[(x[rows], rows) for x, rows in columns] for columns in orders]

    def _ranked(self) -> list[np.ndarray]:
        """Each group's rows, in the order of the first column."""
        return [columns[0][1] for columns in self.ordered]

    @cached_property
    def _by_rows(self) -> list[list[Search]]:
        return self._searches(np.arange(self.dataset.n))

    def _searches(self, units: np.ndarray) -> list[list[Search]]:
        """The search of each group and column, given the unit of each row."""
        return [
            [Search.of(values, units[rows], self.levels) for values, rows in columns]
            for columns in self.ordered
        ]


@dataclass(frozen=True, eq=False)
class Search:
    """The way to one column's quantiles under weights on units, without a pass over all its rows.

    The data's own quantiles cut the sorted rows into stretches. A table of each unit's rows in each
    stretch gives the weight below each cut, and a resample's quantile is a short walk from there.

    Attributes
    ----------
    units
        The unit of each of the sorted `values`.
    cuts, cut_of
        The rows at which the stretches after the first start, and which of them each level has.
    bounds, members, counts
        The table, as `weights_below` takes it.
    """

    values: np.ndarray
    units: np.ndarray
    levels: np.ndarray
    cuts: np.ndarray
    cut_of: np.ndarray
    bounds: np.ndarray
    members: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, units: np.ndarray, levels: np.ndarray) -> Search:
        units = units.astype(np.int64, copy=False)
        cuts, cut_of = np.unique((levels * (len(values) - 1)).astype(np.int64), return_inverse=True)
        members, counts = zip(*map(np.unique_counts, np.split(units, cuts)))
        bounds = np.cumsum([0, *map(len, members)])
        table = bounds, np.concatenate(members), np.concatenate(counts, dtype=float)
        return cls(values, units, levels, cuts, cut_of, *table)

    def quantiles(self, weights: np.ndarray) -> np.ndarray:
        """Replicates × levels."""
        running = weights_below(weights, self.bounds, self.members, self.counts)
        starts, below = self.cuts[self.cut_of], running.take(self.cut_of, axis=1)
        return weighted_quantiles(
            self.values, self.units, weights, self.levels, starts, below, running[:, -1].copy()
        )


def _weighted(searches: list[list[Search]], weights: np.ndarray) -> Arguments:
    """Each group's quantiles under a tile of weights on the units."""
    weights = np.ascontiguousarray(weights, float)
    return tuple(np.hstack([search.quantiles(weights) for search in each]) for each in searches)


def _side_by_side(*groups: np.ndarray) -> np.ndarray:
    return np.hstack(groups)


def _span(n: int, levels: np.ndarray, reach: float = 0) -> tuple[int, int]:
    """The first and last of n sorted places that lie within `reach` of the quantiles."""
    low, high = levels.min() * (n - 1) - reach, levels.max() * (n - 1) + reach
    return max(0, math.floor(low)), min(n - 1, math.ceil(high))


def _of_tile(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The quantiles along the last axis. Partitioning is very slow if most values are equal."""
    out, n = np.array(values, order="C"), values.shape[-1]
    low, high = _span(n, levels)
    if n < 1000 or high - low > n / 2 or len(set(out[0, 0, :: n // 16].tolist())) < 12:
        out.sort()
    else:
        out.partition(low)
        out[..., low:].partition(high - low)
        out[..., low : high + 1].sort()
    return _interpolated(partial(out.take, axis=-1), n, levels)


def _interpolated(take: Callable[..., np.ndarray], n: int, levels: np.ndarray) -> np.ndarray:
    """The quantiles of n values, given a function that takes them by their sorted places."""
    position = levels * (n - 1)
    low, high = (take(f(position).astype(int)) for f in (np.floor, np.ceil))
    return low + (high - low) * (position % 1)
