"""Evaluators of `Sums` and `Moments`."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..caching import cached_property
from ..contract.arguments import Summary
from ..contract.forms import Moments
from ..data.table import Draw
from ..errors import InputError
from ..kernels.least_squares import products
from ..kernels.moments import central_moments, largest_deviations
from .evaluator import Arguments, Evaluator, Reducer

CANCELLATION = 1e-6
"""A result this much smaller than the sums behind it is computed again from the rows."""


class SumsEvaluator(Evaluator):
    @cached_property
    def reducer(self) -> Reducer:
        return Reducer(self.form, self.matrix.shape[1])

    def arguments(self, draw: Draw) -> Arguments:
        matrix = draw.take(self.matrix)
        weights = np.ones(len(matrix)) if draw.weights is None else draw.weights
        groups = [(matrix[rows], weights[rows]) for rows in self.members(draw)]
        sums, n = np.array([[w @ x for x, w in groups]]), np.array([[w.sum() for _, w in groups]])
        return self.reducer.arguments(sums, n)[0]


def typical(matrix: np.ndarray) -> np.ndarray:
    """A value from the middle of each column, which no outlier moves. It looks at a few rows."""
    few = matrix[:: len(matrix) // 128 + 1].T.copy()
    few.sort()
    return few[..., few.shape[-1] // 2].copy()


def check_magnitude(spread: np.ndarray | float, power: int, name: str) -> None:
    """Refuse deviations whose `power`-th powers would overflow or underflow."""
    if size := _beyond_floats(spread, power):
        raise InputError(
            f"{name} would raise numbers of about {size:.0e} to the power {power}, which is "
            "beyond floating point. Rescale the data to other units."
        )


def _beyond_floats(spread: np.ndarray | float, power: int) -> float:
    limit = 10.0 ** (280 // power)
    for size in np.asarray(spread).ravel().tolist():
        if size and not 1 / limit < size < limit:
            return float(size)
    return 0.0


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

    def for_errors(self) -> Reducer:
        return self.of(self.form, self.origin, max(self.order, 2))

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
            grams, pairs = _grams(powers[0])[:, None], np.tri(len(self.origin), dtype=bool)
            sums += [grams.diagonal(axis1=2, axis2=3), grams[..., pairs]]
        return np.concatenate(sums, axis=2)

    def arguments(self, sums: np.ndarray, n: np.ndarray) -> tuple[Arguments, np.ndarray | bool]:
        first, cancelled = self._summary(sums[:, 0], n[:, 0])
        summaries = [first]
        for g in range(1, n.shape[1]):
            summary, own = self._summary(sums[:, g], n[:, g])
            summaries.append(summary)
            cancelled |= own
        return tuple(summaries), cancelled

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


def _grams(columns: np.ndarray) -> np.ndarray:
    """B × m × m cross-products of B × m × n `columns`. BLAS is slow on only a few."""
    if columns.shape[1] < 5:
        return np.vecdot(columns[:, None], columns[:, :, None])
    return columns @ columns.mT


def unpack(packed: np.ndarray, width: int) -> np.ndarray:
    """Symmetric matrices from their lower triangles."""
    index = np.arange(width)
    high, low = np.maximum.outer(index, index), np.minimum.outer(index, index)
    return packed[..., high * (high + 1) // 2 + low]


class MomentsEvaluator(Evaluator):
    form: Moments
    cancels = True

    @cached_property
    def reducer(self) -> MomentReducer:
        if self.form.order not in (1, 2, 3, 4):
            raise InputError(f"{self.form.name} has order={self.form.order!r}; use 1 to 4.")
        origin = typical(self.matrix)
        check_magnitude(largest_deviations(self.matrix, origin), self.form.order, self.form.name)
        return MomentReducer.of(self.form, origin, self.form.order)

    def arguments(self, draw: Draw) -> Arguments:
        matrix = draw.take(self.matrix)
        return tuple(
            self._summary(matrix[rows], None if draw.weights is None else draw.weights[rows])
            for rows in self.members(draw)
        )

    def classical(self, alternative: str, arguments: Arguments | None = None) -> np.ndarray | None:
        # A mean is defined in units whose squares are not.
        if self.form.order == 1 and _beyond_floats(np.ptp(self.matrix, axis=0), 2):
            return None
        return super().classical(alternative, arguments)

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
        return Summary(np.array([[n]]), own, mean[None], central, comoments)
