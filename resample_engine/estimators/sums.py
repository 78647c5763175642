"""The estimators of `rs.Sums` and `rs.Moments`."""

from __future__ import annotations

import math
import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..caching import cached_property
from ..contract.arguments import Summary
from ..contract.forms import Moments
from ..data.table import Draw
from ..kernels.least_squares import products
from ..kernels.moments import central_moments, largest_deviations
from ..linalg.conditioning import beyond_floats, check_magnitude, typical
from ..linalg.packed import unpack
from ..linalg.tolerances import CANCELLATION
from ..tiles import tile_size
from .base import Estimator
from .offers import Batched
from .reducer import MOST_PRODUCTS, Reducer
from .values import Arguments


class SumsEstimator(Estimator):
    may_stream = True

    @cached_property
    def reducer(self) -> Reducer:
        return Reducer(self.form, self.matrix.shape[1])

    def arguments(self, draw: Draw) -> Arguments:
        matrix = draw.take(self.matrix)
        weights = np.ones(len(matrix)) if draw.weights is None else draw.weights
        groups = [(matrix[rows], weights[rows]) for rows in self.members(draw)]
        sums, n = np.array([[w @ x for x, w in groups]]), np.array([[w.sum() for _, w in groups]])
        return self.reducer.arguments(sums, n)[0]


@dataclass(frozen=True, eq=False)
class MomentReducer(Reducer):
    """Sums of powers of the deviations from `origin`: the first powers, the second, and so on."""

    form: Moments
    origin: np.ndarray
    order: int

    @classmethod
    def of(cls, form: Moments, origin: np.ndarray, order: int) -> MomentReducer:
        m = len(origin)
        pairs = m * (m + 1) // 2 if form.cross and order > 1 else 0
        return cls(form, m * order + pairs, origin, order)

    @property
    def too_wide(self) -> bool:
        return self.form.cross and self.width > MOST_PRODUCTS

    def extended(self) -> Reducer:
        return self.of(self.form, self.origin, max(self.order, 2))

    def of_column(self, j: int, count: int) -> tuple[Reducer, np.ndarray] | None:
        if self.form.cross or len(self.origin) != count:
            return None
        alone = self.of(self.form, self.origin[j : j + 1], self.order)
        return alone, np.arange(j, self.width, count)

    def features(self, matrix: np.ndarray) -> np.ndarray:
        powers = [matrix - self.origin]
        for _ in range(1, self.order):
            powers.append(powers[-1] * powers[0])
        if self.form.cross and self.order > 1:
            powers.append(products(np.ascontiguousarray(powers[0])))
        return np.concatenate(powers, axis=1) if len(powers) > 1 else powers[0]

    def summed(self, stack: np.ndarray, members: np.ndarray) -> np.ndarray:
        if self.form.cross and (self.order != 2 or len(members) > 1):
            return super().summed(stack, members)
        powers = [np.subtract(stack.mT, self.origin[:, None], order="C")]
        for _ in range(1, 1 if self.form.cross else self.order):
            powers.append(powers[-1] * powers[0])
        sums = [members @ power.mT for power in powers]
        if self.form.cross:
            grams, pairs = (powers[0] @ powers[0].mT)[:, None], np.tri(len(self.origin), dtype=bool)
            sums += [grams.diagonal(axis1=2, axis2=3), grams[..., pairs]]
        return np.concatenate(sums, axis=2)

    def arguments(self, sums: np.ndarray, n: np.ndarray) -> tuple[Arguments, np.ndarray | bool]:
        each = [self._summary(sums[:, g], n[:, g]) for g in range(n.shape[1])]
        summaries, cancelled = zip(*each)
        return summaries, reduce(operator.or_, cancelled)

    def _summary(self, sums: np.ndarray, n: np.ndarray) -> tuple[Summary, np.ndarray]:
        sums, n = np.ascontiguousarray(sums), np.ascontiguousarray(n)
        m = len(self.origin)
        tolerance = CANCELLATION ** (2 / self.order)
        moments, cancelled = central_moments(sums, n, self.origin, self.order, tolerance)
        offset, central = moments[0], {p + 1: moments[p] for p in range(1, self.order)}
        comoments = None
        if self.form.cross and central:
            comoments = unpack(sums[:, self.order * m :] / n[:, None], m)
            comoments -= offset[:, :, None] * offset[:, None, :]
        return Summary(n[:, None], self.origin, offset, central, comoments), cancelled


class MomentsEstimator(Estimator):
    form: Moments
    may_stream = cancels = True

    @cached_property
    def reducer(self) -> MomentReducer:
        origin = typical(self.matrix)
        check_magnitude(largest_deviations(self.matrix, origin), self.form.order, self.form.name)
        return MomentReducer.of(self.form, origin, self.form.order)

    def arguments(self, draw: Draw) -> Arguments:
        matrix = draw.take(self.matrix)
        return tuple(
            self._summary(matrix[rows], None if draw.weights is None else draw.weights[rows])
            for rows in self.members(draw)
        )

    def classical_pvalue(self, alternative: str) -> np.ndarray | None:
        # A mean is defined in units whose squares are not.
        if self.form.order == 1 and beyond_floats(np.ptp(self.matrix, axis=0), 2):
            return None
        return super().classical_pvalue(alternative)

    def of_orders(self, columns: Sequence[Hashable]) -> Batched | None:
        form, reducer, outputs = self.form, self.reducer, self.outputs
        applies = form.cross and form.order == 2 and list(columns) == [form.last_from]
        if not applies or self.n_groups > 1 or self.gives_standard_errors:
            return None
        n = self.dataset.n
        given = reducer.summed(self.matrix[None], np.ones((1, n)))
        deviations = np.ascontiguousarray((self.matrix - reducer.origin).T)

        def of_tile(orders: np.ndarray) -> np.ndarray:
            # The sums end with the last column's products with the others, and then its squares.
            sums = given.repeat(len(orders), axis=0)
            sums[:, 0, -len(deviations) : -1] = np.dot(
                deviations[-1].take(orders), deviations[:-1].T
            )
            return reducer.evaluate(outputs, sums, np.full((len(orders), 1), float(n)))

        return Batched(of_tile, tile_size(max(n, reducer.width)), checked=True)

    def _summary(self, matrix: np.ndarray, weights: np.ndarray | None) -> Summary:
        """Two passes about one of the group's own values, so that constant rows give exactly 0."""
        origin, n = self.reducer.origin, float(len(matrix)) if weights is None else weights.sum()
        weights = np.ones(len(matrix)) if weights is None else weights
        own = typical(matrix) if len(matrix) else origin * math.nan
        power = deviations = matrix - own
        mean = weights.dot(deviations) / n
        deviations -= mean
        central = {}
        for order in range(2, max(self.form.order, 2) + 1):
            power = power * deviations
            central[order] = (weights.dot(power) / n)[None]
        comoments = ((deviations.T * weights) @ deviations / n)[None] if self.form.cross else None
        if self.n_groups > 1:
            own, mean = origin, own - origin + mean
        return Summary(np.array([[n]]), own, mean[None], central, comoments, (deviations, weights))
