"""Least squares on tiles of resamples, for a `finish` that needs each resample's residuals."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...caching import cached_property
from ...data.table import Draw
from ...scheduler import Plan
from ..routes import in_tiles, tile_size
from .evaluator import LinearEvaluator, manages
from .fixed import RowsNeeded, explained_share, inflation
from .summed import LinearReducer, SummedFit


class DrawnFit(SummedFit):
    """A `Fit` of each resample's whitened columns, B × (rank + 1) × n."""

    def __init__(self, reducer: LinearReducer, columns: np.ndarray) -> None:
        count, width, n = columns.shape
        grams = columns @ columns.swapaxes(1, 2)
        fit = reducer.fit(grams[:, np.tri(width, dtype=bool)], np.full(count, float(n)))
        super().__init__(reducer, fit.factors, fit.suspect, fit.n)
        self.columns = columns

    @cached_property
    def residuals(self) -> np.ndarray:
        return (self.residual_weights[:, None] @ self.columns)[:, 0]

    @cached_property
    def robust_errors(self) -> np.ndarray:
        basis = self._orthonormal
        scaled = self.residuals * inflation(np.einsum("bjn,bjn->bn", basis, basis))
        effects = self.loadings @ basis * scaled[:, None]
        return np.sqrt(np.vecdot(effects, effects))

    def explained(self, values: np.ndarray) -> tuple[np.ndarray, int]:  # type: ignore[override]
        if not self.intercept or self.reducer.form.weights is not None:
            raise RowsNeeded
        # One count of degrees of freedom cannot serve a resample that has lost a column.
        self.suspect[self.lacking] = True
        share = explained_share(values, lambda rows: np.vecdot(self._orthonormal, rows[:, None]))
        return share, self.columns.shape[1] - 2

    @cached_property
    def _orthonormal(self) -> np.ndarray:
        return self.inverse_factors @ self.columns[:, :-1]


def drawn_plan(
    name: str, evaluator: LinearEvaluator, tiles: Callable[[int, int], Draw] | None, errors: bool
) -> Plan | None:
    """The plan, if resamples come in `tiles` and the design can be whitened."""
    if tiles is None or (reducer := evaluator.whitening) is None:
        return None
    functions = evaluator.functions(errors)
    if not all(manages(f, DrawnFit(reducer, evaluator.matrix.T[None])) for f in functions):
        return None

    def compute(start: int, stop: int) -> np.ndarray:
        stack = evaluator.tile_matrix(tiles(start, stop), stop - start)
        fit = DrawnFit(reducer, stack.swapaxes(1, 2))
        found = np.hstack([evaluator.values.many(f(fit), stop - start) for f in functions])
        return np.where(fit.suspect[:, None], np.nan, found)

    return in_tiles(name, compute, tile_size(evaluator.matrix.size), None)
