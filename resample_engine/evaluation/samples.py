"""Evaluators of `Samples` and `Quantile`, which take each group's values."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

from ..caching import cached_property
from ..contract.forms import Quantile
from ..data.table import Draw
from ..errors import InputError
from ..kernels.quantiles import weighted_quantiles
from .evaluator import AS_GIVEN, Arguments, Evaluator


class SamplesEvaluator(Evaluator):
    takes_tiles = True
    takes_weights = False

    def arguments(self, draw: Draw) -> Arguments:
        return self._samples(draw.take(self.matrix)[None], self.members(draw))

    def tile(self, draws: Draw, count: int, errors: bool) -> np.ndarray:
        with np.errstate(all="ignore"):
            samples = self._samples(self.tile_matrix(draws, count), self.places(draws))
            outputs = [self.by_column(function(*samples)) for function in self.functions(errors)]
        return np.hstack([self.values.many(output, count) for output in outputs])

    def outputs(self, functions: list[Any], draw: Draw) -> list[Any]:
        if any(isinstance(rows, np.ndarray) and not len(rows) for rows in self.members(draw)):
            return [np.full((1, len(self.values.names)), np.nan)] * len(functions)
        return [self.by_column(output) for output in super().outputs(functions, draw)]

    def classical(self, alternative: str, arguments: Arguments | None = None) -> np.ndarray | None:
        function = self.form.classical_pvalue
        if function is None:
            return None
        with np.errstate(all="ignore"):
            output = function(*self.arguments(AS_GIVEN), alternative)
        return None if output is None else self.shaped(self.by_column(output))

    def by_column(self, output: Any) -> Any:
        """Columns go in as further resamples, so their values come out to be set side by side."""
        width = self.matrix.shape[1]
        if width == 1 or self._joint:
            return output
        if isinstance(output, dict):
            output = np.stack(list(output.values()), axis=1)
        output = np.asarray(output)
        return output.reshape(len(output) // width, -1)

    @property
    def _joint(self) -> bool:
        return self.dataset.by is None and (self.form.paired or self.dataset.request.together)

    def _samples(self, stack: np.ndarray, members: list[np.ndarray | slice]) -> Arguments:
        if self._joint:
            return tuple(stack[..., column].copy() for column in range(stack.shape[2]))
        flat = stack.transpose(0, 2, 1).reshape(-1, stack.shape[1])
        return tuple(np.array(flat[:, rows], order="C") for rows in members)


class QuantileEvaluator(SamplesEvaluator):
    form: Quantile
    takes_weights = True

    @cached_property
    def levels(self) -> np.ndarray:
        levels = np.ravel(self.form.q)
        if not (levels.size and all(isinstance(q, Real) and 0 <= float(q) <= 1 for q in levels)):
            raise InputError(f"q={self.form.q!r} must be one or more numbers from 0 to 1.")
        return levels.astype(float)

    def arguments(self, draw: Draw) -> Arguments:
        if draw is AS_GIVEN:
            return tuple(_interpolated(group, self.levels).reshape(1, -1) for group in self.central)
        if draw.weights is None:
            return super().arguments(draw)
        return self.weighted(draw.weights[None])

    @cached_property
    def central(self) -> list[np.ndarray]:
        """Each group's columns, sorted wherever the quantiles of a bootstrap resample can lie.

        By Hoeffding's bound, one strays more than 6 √n places once in 10³¹ resamples.
        """
        groups = [self.matrix[rows].T for rows in self.members(AS_GIVEN)]
        return [_sorted_near(x, self.levels, 6 * x.shape[1] ** 0.5 + 2) for x in groups]

    def weighted(self, weights: np.ndarray) -> Arguments:
        """Each group's quantiles under a tile of weights on the rows."""
        return tuple(
            np.hstack([weighted_quantiles(v, rows, weights, self.levels) for v, rows in columns])
            for columns in self.ordered
        )

    def by_column(self, output: Any) -> Any:
        return output

    @cached_property
    def ordered(self) -> list[list[tuple[np.ndarray, np.ndarray]]]:
        """For each group and column, the sorted values and their rows."""
        groups = [np.arange(len(self.matrix))[rows] for rows in self.members(AS_GIVEN)]
        orders = [[(x, rows[x[rows].argsort()]) for x in self.matrix.T] for rows in groups]
        return [[(x[rows], rows) for x, rows in columns] for columns in orders]

    def _samples(self, stack: np.ndarray, members: list[np.ndarray | slice]) -> Arguments:
        groups = [
            _sorted_near(stack.transpose(0, 2, 1)[..., rows], self.levels) for rows in members
        ]
        return tuple(_interpolated(group, self.levels).reshape(len(stack), -1) for group in groups)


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
