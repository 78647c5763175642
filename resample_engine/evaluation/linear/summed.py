"""Fits of resamples from their cross-products.

The design is whitened once, on the data as given, so that a resample's normal equations are close
to the identity. The response is replaced by its residuals, so that nothing large is subtracted.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ...caching import cached_property
from ...contract.arguments import Fit
from ...contract.models import Linear
from ...data.table import Table
from ...kernels.least_squares import back_solve, cholesky, forward_solve, products
from ..evaluator import Arguments, Reducer
from ..moments import unpack
from ..values import Values
from .coordinates import Coordinates, Regression
from .fixed import ClassicalErrors, FixedFit, RowsNeeded, inflation, squares


@dataclass(frozen=True, eq=False)
class LinearReducer(Reducer):
    """Sums of the cross-products of the whitened design and the residual.

    Attributes
    ----------
    whitener
        p × rank, triangular: from the design's coordinates to whitened ones. It leaves the 0/1
        columns alone, so that their sums stay exact.
    solution, start
        The coefficients on the data as given, in the design's coordinates and in whitened ones.
    report, estimate
        The reported coefficients are estimate + report @ (the change from `start`).
    weight
        The mean observation weight.
    perfect
        Whether the data as given are fitted exactly.
    """

    form: Linear
    coordinates: Coordinates
    indicators: int
    whitener: np.ndarray
    solution: np.ndarray
    start: np.ndarray
    report: np.ndarray
    estimate: np.ndarray
    weight: float
    perfect: bool

    @classmethod
    def of(cls, form: Linear, fit: FixedFit) -> LinearReducer | None:
        """None if the design is too ill-conditioned to be whitened accurately."""
        design = fit.design
        coordinates = design.coordinates
        factored = design.factored
        rank = design.factored.rank
        upper = np.linalg.qr(factored.r).R if rank else factored.r
        if not rank or (upper.diagonal() ** 2 < 1e-20 * squares(upper.T)).any():
            return None
        exact = int(factored.kept[: coordinates.indicators].sum())
        total = design.total_weight
        square = np.linalg.inv(upper) * math.sqrt(total)
        square[:, :exact] = np.eye(rank, exact)
        whitener = np.zeros((len(factored.kept), rank))
        whitener[factored.kept] = square
        solution = factored.inverse @ fit.effects[0]
        return cls(
            form,
            (rank + 1) * (rank + 2) // 2,
            coordinates,
            exact,
            whitener,
            solution,
            start=np.linalg.solve(square, solution[factored.kept]),
            report=coordinates.report @ whitener,
            estimate=fit.coefficients[0],
            weight=total / len(design.ones),
            perfect=not fit.rss[0],
        )

    def read(self, table: Table) -> np.ndarray:
        return self.whiten(self.coordinates(Regression.read(self.form, table)))

    def whiten(self, rows: Regression) -> np.ndarray:
        """n × (rank + 1): the whitened design, and then the residual."""
        out = rows.x @ np.column_stack([self.whitener, -self.solution])
        out[:, -1] += rows.y
        if self.perfect:
            size = np.abs(rows.x) @ np.abs(self.solution) + abs(self.coordinates.level)
            out[np.abs(out[:, -1]) <= 1e-13 * (size + np.abs(self.solution).sum()), -1] = 0
        return out

    def features(self, matrix: np.ndarray) -> np.ndarray:
        return products(matrix)

    def fit(self, packed: np.ndarray, n: np.ndarray) -> SummedFit:
        width, floors = len(self.start) + 1, n * self.weight
        return SummedFit(
            self, *cholesky(np.ascontiguousarray(packed), width, self.indicators, floors), n
        )

    def arguments(self, sums: np.ndarray, n: np.ndarray) -> tuple[Arguments, np.ndarray]:
        fit = self.fit(sums[:, 0], n[:, 0])
        return (fit,), fit.suspect

    def for_influence(self, clusters: np.ndarray) -> np.ndarray:
        if self.form.finish is not coefficients:
            return clusters
        rank = len(self.start)
        return unpack(clusters[:, 0, :-1], rank + 1)[:, :rank].T.reshape(rank + 1, -1)

    def influence(
        self,
        values: Values,
        sums: np.ndarray,
        n: np.ndarray,
        clusters: np.ndarray,
        spreads: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.form.finish is not coefficients:
            return super().influence(values, sums, n, clusters, spreads)
        fit, rank = self.fit(sums[:, 0], n[:, 0]), len(self.start)
        scores = (fit.residual_weights @ clusters).reshape(len(sums), rank, -1)
        return fit.loadings @ fit.inverse_factors @ scores, (fit.n - 1) / (fit.n - fit.rank)


def coefficients(fit: Fit) -> np.ndarray:
    """The `finish` of a `Linear` form that has none of its own."""
    return fit.coefficients


def robust_errors(fit: Fit) -> np.ndarray:
    """The standard errors of `coefficients`."""
    return fit.robust_errors


class SummedFit(ClassicalErrors):
    """A `Fit` from the Cholesky factors of whitened cross-products."""

    def __init__(
        self, reducer: LinearReducer, factors: np.ndarray, suspect: np.ndarray, n: np.ndarray
    ) -> None:
        self.reducer, self.factors, self.suspect, self.n = reducer, factors, suspect, n
        self.intercept = reducer.coordinates.constant

    @cached_property
    def change(self) -> np.ndarray:
        """B × rank: the whitened coefficients, less those of the data as given."""
        return back_solve(self.factors, np.ascontiguousarray(self.factors[:, -1, :-1]))

    @cached_property
    def effects(self) -> np.ndarray:
        """B × rank: what each column explains beyond the earlier ones, as a signed root."""
        return self.reducer.start @ self.factors[:, :-1, :-1] + self.factors[:, -1, :-1]

    @cached_property
    def coefficients(self) -> np.ndarray:
        values = self.change @ self.reducer.report.T + self.reducer.estimate
        if len(short := self.lacking):
            values[short] = np.where(
                self.estimable(self.reducer.report, short), values[short], np.nan
            )
        return values

    @cached_property
    def lacking(self) -> np.ndarray:
        """The resamples in which some 0/1 column is aliased."""
        pivots = self.factors.diagonal(axis1=1, axis2=2)[:, : self.reducer.indicators]
        return (pivots == 0).any(axis=1).nonzero()[0]

    def estimable(self, rows: np.ndarray, resamples: Any) -> np.ndarray:
        """Whether those resamples determine `rows` @ whitened coefficients: resamples × rows."""
        leading = np.ascontiguousarray(rows[:, : self.reducer.indicators])
        return forward_solve(self.factors[resamples], leading)[1]

    @property
    def rank(self) -> np.ndarray:  # type: ignore[override]
        return np.count_nonzero(self.factors.diagonal(axis1=1, axis2=2)[:, :-1], axis=1)

    @property
    def rss(self) -> np.ndarray:  # type: ignore[override]
        return self.factors[:, -1, -1] ** 2

    @property
    def ess(self) -> np.ndarray:
        return squares(self.effects[:, int(self.intercept) :])

    @cached_property
    def loadings(self) -> np.ndarray:  # type: ignore[override]
        return (
            forward_solve(self.factors, self.reducer.report)[0] + 0 * self.coefficients[..., None]
        )

    @cached_property
    def inverse_factors(self) -> np.ndarray:
        """B × rank × rank: what makes the whitened design orthonormal in each resample."""
        return forward_solve(self.factors, np.eye(len(self.reducer.start)))[0].swapaxes(1, 2)

    @property
    def residual_weights(self) -> np.ndarray:
        """B × (rank + 1): the combination of the whitened columns that is the residual."""
        return np.column_stack([-self.change, np.ones(len(self.n))])

    def row_influence(self, columns: np.ndarray, *, hc3: bool) -> np.ndarray:
        """B × k × n: each row's effect on each coefficient, from its whitened `columns`."""
        orthonormal = self.inverse_factors @ columns[:-1]
        residuals = self.residual_weights @ columns
        if hc3:
            residuals *= inflation(np.einsum("bjn,bjn->bn", orthonormal, orthonormal))
        return self.loadings @ orthonormal * residuals[:, None]

    def _needs_rows(self, *arguments: object) -> NoReturn:
        raise RowsNeeded

    residuals = robust_errors = property(_needs_rows)
    explained = _needs_rows
