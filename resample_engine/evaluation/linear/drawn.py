"""Least squares on tiles of resamples, for a `finish` that needs each resample's residuals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...caching import cached_property
from ...data.table import Draw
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


class _ClusteredFit(DrawnFit):
    """A tile does not say which cluster each row is in, and robust errors depend on that."""

    robust_errors = SummedFit.robust_errors  # type: ignore[assignment]


def drawn_fits(
    evaluator: LinearEvaluator, errors: bool, *, reread: bool = False
) -> Callable[[Draw, int], np.ndarray] | None:
    """From a tile of draws to their values, if the design can be whitened."""
    if (reducer := evaluator.whitening) is None:
        return None
    if reread:  # A column of 0 and 1 may then hold any numbers, so only the rows can alias it.
        reducer = replace(reducer, indicators=0)
    functions = evaluator.functions(errors)
    kind = DrawnFit if evaluator.dataset.clusters is None else _ClusteredFit
    if not all(manages(f, kind(reducer, evaluator.matrix.T[None])) for f in functions):
        return None

    def values(draws: Draw, count: int) -> np.ndarray:
        fit = kind(reducer, evaluator.tile_matrix(draws, count).swapaxes(1, 2))
        found = np.hstack([evaluator.values.many(f(fit), count) for f in functions])
        return np.where(fit.suspect[:, None], np.nan, found)

    return values
