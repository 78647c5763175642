"""The estimator of `rs.Quantile`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..caching import cached_property
from ..contract.forms import Quantile
from ..data.table import Draw
from ..draws.base import WeightDraws
from ..draws.quantiles import OrderStatistics
from ..draws.units import Units
from ..kernels.quantiles import weighted_quantiles
from ..tiles import tile_size
from .base import AS_GIVEN, Batched
from .samples import SamplesEstimator
from .values import Arguments


class QuantileEstimator(SamplesEstimator):
    form: Quantile

    @cached_property
    def levels(self) -> np.ndarray:
        return np.ravel(self.form.q).astype(float)

    @property
    def takes_weights(self) -> bool:
        return True

    def adapted(self, function: Any) -> Callable[..., Any]:
        return function or _side_by_side  # type: ignore[no-any-return]

    def arguments(self, draw: Draw) -> Arguments:
        if draw is AS_GIVEN:
            return tuple(_interpolated(group, self.levels).reshape(1, -1) for group in self.central)
        if draw.weights is None:
            return super().arguments(draw)
        return self._weighted(self.ordered, draw.weights[None])

    def samples(self, stack: np.ndarray, members: list[np.ndarray | slice]) -> Arguments:
        groups = [
            _sorted_near(stack.transpose(0, 2, 1)[..., rows], self.levels) for rows in members
        ]
        return tuple(_interpolated(group, self.levels).reshape(len(stack), -1) for group in groups)

    def of_weights(self, units: Units) -> Batched:
        ordered, n = self.ordered, self.dataset.n

        def of_tile(weights: np.ndarray) -> np.ndarray:
            return self.outputs(self._weighted(ordered, units.on_rows(weights)), len(weights))

        return Batched(of_tile, tile_size(n), 3e-9 * n)

    def shortcut(self, draws: WeightDraws) -> WeightDraws:
        """Where each group is one column of iid rows, only the order statistics need be drawn."""
        plain = draws.is_iid and self.dataset.strata is None
        if not plain or self.matrix.shape[1] > 1 or self.form.standard_error is not None:
            return draws
        central = [columns[0] for columns in self.central]
        return OrderStatistics(draws.key, draws.units, self.levels, central, self._ranked)

    @cached_property
    def central(self) -> list[np.ndarray]:
        """Each group's columns, sorted wherever the quantiles of a bootstrap resample can lie.

        By Hoeffding's bound, one strays more than 6 √n places once in 10³¹ resamples.
        """
        groups = [self.matrix[rows].T for rows in self.members(AS_GIVEN)]
        return [_sorted_near(x, self.levels, 6 * x.shape[1] ** 0.5 + 2) for x in groups]

    @cached_property
    def ordered(self) -> list[list[tuple[np.ndarray, np.ndarray]]]:
        """For each group and column, the sorted values and their rows."""
        groups = [np.arange(len(self.matrix))[rows] for rows in self.members(AS_GIVEN)]
        orders = [[(x, rows[x[rows].argsort()]) for x in self.matrix.T] for rows in groups]
        return [[(x[rows], rows) for x, rows in columns] for columns in orders]

    def _ranked(self) -> list[np.ndarray]:
        """Each group's rows, in the order of the first column."""
        return [columns[0][1] for columns in self.ordered]

    def _weighted(self, ordered: list[Any], weights: np.ndarray) -> Arguments:
        """Each group's quantiles under a tile of weights on the rows."""
        return tuple(
            np.hstack([weighted_quantiles(v, rows, weights, self.levels) for v, rows in columns])
            for columns in ordered
        )


def _side_by_side(*groups: np.ndarray) -> np.ndarray:
    return np.hstack(groups)


def _sorted_near(values: np.ndarray, levels: np.ndarray, reach: float = 0) -> np.ndarray:
    """A copy that is as if sorted along its last axis, up to `reach` places from the quantiles."""
    out, n = np.array(values, order="C"), values.shape[-1]
    low = max(0, math.floor(levels.min() * (n - 1) - reach))
    high = min(n - 1, math.ceil(levels.max() * (n - 1) + reach))
    if n < 1000 or high - low > n / 2:
        out.sort()
        return out
    out.partition(low)
    out[..., low:].partition(high - low)
    out[..., low : high + 1].sort()
    return out


def _interpolated(ordered: np.ndarray, levels: np.ndarray) -> np.ndarray:
    position = levels * (ordered.shape[-1] - 1)
    low, high = (ordered[..., f(position).astype(int)] for f in (np.floor, np.ceil))
    return low + (high - low) * (position % 1)
