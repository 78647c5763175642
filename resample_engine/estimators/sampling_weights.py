"""Sampling weights, for any estimator that can take fractional weights on its rows.

In each resample and group, the rows' weights are scaled to add up to the number of rows that have
any. So `n` still counts rows, and the scale of the weights changes nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..caching import cached_property
from ..data.dataset import Dataset
from ..data.table import WEIGHTS, Draw, Table
from ..draws.units import Units
from ..errors import InputError
from ..kernels.counts import rescaled
from ..tiles import tile_size
from .base import Estimator
from .offers import Batched
from .reducer import Reducer
from .values import Arguments, Values


def with_sampling_weights(estimator: Estimator) -> Estimator:
    """The estimator under the weights of its rows, if they have any."""
    if estimator.dataset.table.weights is None:
        return estimator
    if not (estimator.reads_weights or estimator.takes_weights):
        raise InputError(
            f"{estimator.form.name} cannot take weights=. Statistics of sums, moments, quantiles "
            "or ranks can, and so can regressions. Pass a function of your own to rs.trace, or "
            "write it as rs.Weighted(lambda data, weights: ...). If each weight is the number of "
            "rows that its row stands for, use counts=."
        )
    return estimator if estimator.reads_weights else SampledEstimator(estimator)


@dataclass(frozen=True, eq=False)
class SampledReducer(Reducer):
    """Sums the rows that have weight, their weights, and the weighted features of `inner`.

    Its matrix is that of `inner`, followed by the weights.
    """

    inner: Reducer

    @classmethod
    def of(cls, inner: Reducer) -> SampledReducer:
        return cls(inner.form, 2 + inner.width, inner)

    @property
    def too_wide(self) -> bool:
        return self.inner.too_wide

    def extended(self) -> Reducer:
        return self.of(self.inner.extended())

    def of_column(self, j: int, count: int) -> tuple[Reducer, np.ndarray] | None:
        own = self.inner.of_column(j, count)
        return own and (self.of(own[0]), np.append([0, 1], 2 + own[1]))

    def read(self, table: Table) -> np.ndarray:
        return np.column_stack([self.inner.read(table), table.columns[WEIGHTS]])

    def features(self, matrix: np.ndarray) -> np.ndarray:
        weights = matrix[:, -1:]
        own = self.inner.features(np.ascontiguousarray(matrix[:, :-1]))
        return np.hstack([weights > 0, weights, weights * own])

    def arguments(self, sums: np.ndarray, n: np.ndarray) -> tuple[Arguments, np.ndarray | bool]:
        rows, weight = sums[..., :1], sums[..., 1:2]
        scale = np.divide(rows, weight, out=np.zeros(rows.shape), where=weight > 0)
        return self.inner.arguments(sums[..., 2:] * scale, np.ascontiguousarray(rows[..., 0]))


class SampledEstimator(Estimator):
    """Hands `inner` each resample as weights. It offers nothing that would ignore them."""

    inner: Estimator

    def __init__(self, inner: Estimator) -> None:
        self.inner = inner
        super().__init__(inner.form, inner.dataset, inner.key)
        self.functions, self.batched = inner.functions, inner.batched
        self.cancels, self.sums_changed_rows = inner.cancels, inner.sums_changed_rows

    @cached_property
    def values(self) -> Values:
        return self.inner.values

    @property
    def has_standard_errors(self) -> bool:
        """The form's own would ignore the weights. Those from the influence on sums do not."""
        return self.inner.has_standard_errors and self.reducer is not None

    def on(self, dataset: Dataset) -> Estimator:
        return SampledEstimator(self.inner.on(dataset))

    @cached_property
    def unweighted(self) -> Estimator:
        table = self.dataset.table
        columns = {label: column for label, column in table.columns.items() if label != WEIGHTS}
        return self.inner.on(replace(self.dataset, table=replace(table, columns=columns)))

    def adapted(self, function: Any) -> Callable[..., Any]:
        return self.inner.adapted(function)

    def read(self, table: Table) -> np.ndarray:
        return np.column_stack([self.inner.read(table), table.columns[WEIGHTS]])

    def series(self) -> np.ndarray:
        return self.inner.series()

    def arguments(self, draw: Draw) -> Arguments:
        return self.inner.arguments(Draw(weights=self._weights(self.weights_of(draw)[None])[0]))

    @cached_property
    def reducer(self) -> Reducer | None:
        return self.inner.reducer and SampledReducer.of(self.inner.reducer)

    @property
    def streams(self) -> bool:
        return self.inner.streams

    def of_weights(self, units: Units) -> Batched | None:
        inner = self.inner.giving(self.values, *self.functions)
        if (batched := inner.of_weights(Units.of(self.dataset.n))) is None:
            return None

        def of_tile(tile: np.ndarray) -> np.ndarray:
            return batched.outputs(self._weights(units.on_rows(tile)))

        return replace(batched, outputs=of_tile, size=min(batched.size, tile_size(self.dataset.n)))

    def _weights(self, counts: np.ndarray) -> np.ndarray:
        """The weights of resamples that have each row so many times: replicates × rows."""
        weights = np.ascontiguousarray(self.dataset.table.columns[WEIGHTS])
        return rescaled(np.ascontiguousarray(counts, float), weights, self.codes, self.n_groups)
