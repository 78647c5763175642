"""The solver: fits of a batch of resamples, from their cross-products.

The design is whitened once, on the data as given, so that a resample's normal equations are close
to the identity. The response is replaced by its residuals, so that nothing large is subtracted.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ..caching import cached_property
from ..kernels.least_squares import back_solve, cholesky, forward_solve
from .conditioning import Coordinates, Regression
from .fixed import ClassicalErrors, FixedFit, RowsNeeded, explained_share, squares
from .packed import pack
from .sandwich import inflation, standard_errors
from .tolerances import ROUNDING, SINGULAR


@dataclass(frozen=True, eq=False)
class Whitening:
    """A change of a design's columns after which their cross-products are well conditioned.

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
    def of(cls, fit: FixedFit) -> Whitening | None:
        """Whiten by `fit`. None if the design is too ill-conditioned to be whitened accurately."""
        design = fit.design
        coordinates = design.coordinates
        factored = design.factored
        rank = design.factored.rank
        upper = np.linalg.qr(factored.r).R if rank else factored.r
        if not rank or (upper.diagonal() ** 2 < SINGULAR * squares(upper.T)).any():
            return None
        exact = int(factored.kept[: coordinates.indicators].sum())
        total = design.total_weight
        square = np.linalg.inv(upper) * math.sqrt(total)
        square[:, :exact] = np.eye(rank, exact)
        whitener = np.zeros((len(factored.kept), rank))
        whitener[factored.kept] = square
        solution = factored.inverse @ fit.effects[0]
        return cls(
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

    @property
    def width(self) -> int:
        """The number of cross-products of the whitened design and the residual."""
        return (len(self.start) + 1) * (len(self.start) + 2) // 2

    def whiten(self, rows: Regression) -> np.ndarray:
        """n × (rank + 1): the whitened design, and then the residual."""
        out = rows.x @ np.column_stack([self.whitener, -self.solution])
        out[:, -1] += rows.y
        if self.perfect:
            size = np.abs(rows.x) @ np.abs(self.solution) + abs(self.coordinates.level)
            out[np.abs(out[:, -1]) <= 10 * ROUNDING * (size + np.abs(self.solution).sum()), -1] = 0
        return out

    def fit(self, packed: np.ndarray, n: np.ndarray) -> SummedFit:
        """The fits of B resamples of `n` rows, from their packed cross-products."""
        width, floors = len(self.start) + 1, n * self.weight
        return SummedFit(
            self, *cholesky(np.ascontiguousarray(packed), width, self.indicators, floors), n
        )


class SummedFit(ClassicalErrors):
    """A `Fit` from the Cholesky factors of whitened cross-products."""

    def __init__(
        self, whitening: Whitening, factors: np.ndarray, suspect: np.ndarray, n: np.ndarray
    ) -> None:
        self.whitening, self.factors, self.suspect, self.n = whitening, factors, suspect, n
        self.intercept = whitening.coordinates.constant

    @cached_property
    def change(self) -> np.ndarray:
        """B × rank: the whitened coefficients, less those of the data as given."""
        return back_solve(self.factors, np.ascontiguousarray(self.factors[:, -1, :-1]))

    @cached_property
    def effects(self) -> np.ndarray:
        """B × rank: what each column explains beyond the earlier ones, as a signed root."""
        return self.whitening.start @ self.factors[:, :-1, :-1] + self.factors[:, -1, :-1]

    @cached_property
    def coefficients(self) -> np.ndarray:
        values = self.change @ self.whitening.report.T + self.whitening.estimate
        if len(short := self.lacking):
            values[short] = np.where(
                self.estimable(self.whitening.report, short), values[short], np.nan
            )
        return values

    @cached_property
    def lacking(self) -> np.ndarray:
        """The resamples in which some 0/1 column is aliased."""
        pivots = self.factors.diagonal(axis1=1, axis2=2)[:, : self.whitening.indicators]
        return (pivots == 0).any(axis=1).nonzero()[0]

    def estimable(self, rows: np.ndarray, resamples: Any) -> np.ndarray:
        """Whether those resamples determine `rows` @ whitened coefficients: resamples × rows."""
        leading = np.ascontiguousarray(rows[:, : self.whitening.indicators])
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
            forward_solve(self.factors, self.whitening.report)[0] + 0 * self.coefficients[..., None]
        )

    @cached_property
    def inverse_factors(self) -> np.ndarray:
        """B × rank × rank: what makes the whitened design orthonormal in each resample."""
        return forward_solve(self.factors, np.eye(len(self.whitening.start)))[0].swapaxes(1, 2)

    @property
    def residual_weights(self) -> np.ndarray:
        """B × (rank + 1): the combination of the whitened columns that is the residual."""
        return np.column_stack([-self.change, np.ones(len(self.n))])

    def row_influence(self, columns: np.ndarray, *, hc3: bool) -> np.ndarray:
        """Each row's influence on each coefficient, B × k × n, from its whitened `columns`."""
        orthonormal = self.inverse_factors @ columns[..., :-1, :]
        residuals = (self.residual_weights[:, None] @ columns)[:, 0]
        if hc3:
            residuals *= inflation(np.einsum("bjn,bjn->bn", orthonormal, orthonormal))
        return self.loadings @ orthonormal * residuals[:, None]

    def influence(self, scores: np.ndarray) -> np.ndarray:
        """Each unit's influence, from its sums of residual × whitened design: B × rank × units."""
        return self.loadings @ self.inverse_factors @ scores

    def _needs_rows(self, *arguments: object) -> NoReturn:
        raise RowsNeeded

    residuals = robust_errors = property(_needs_rows)
    explained = _needs_rows


class DrawnFit(SummedFit):
    """A `Fit` of each resample's whitened columns, B × (rank + 1) × n, so it has residuals too.

    Attributes
    ----------
    weighted, clustered
        Whether the rows have observation weights, and whether they lie in clusters. A tile of
        columns says neither what those are, so what depends on them needs the rows.
    """

    def __init__(
        self, whitening: Whitening, columns: np.ndarray, *, weighted: bool, clustered: bool
    ) -> None:
        sizes = np.full(len(columns), float(columns.shape[2]))
        fit = whitening.fit(pack(columns @ columns.swapaxes(1, 2)), sizes)
        super().__init__(whitening, fit.factors, fit.suspect, fit.n)
        self.columns, self.weighted, self.clustered = columns, weighted, clustered

    @cached_property
    def residuals(self) -> np.ndarray:
        return (self.residual_weights[:, None] @ self.columns)[:, 0]

    @cached_property
    def robust_errors(self) -> np.ndarray:
        if self.clustered:
            raise RowsNeeded
        return standard_errors(self.row_influence(self.columns, hc3=True))

    def explained(self, values: np.ndarray) -> tuple[np.ndarray, int]:  # type: ignore[override]
        if self.weighted or not self.intercept:
            raise RowsNeeded
        # One count of degrees of freedom cannot serve a resample that has lost a column.
        self.suspect[self.lacking] = True
        orthonormal = self.inverse_factors @ self.columns[:, :-1]
        share = explained_share(values, lambda rows: np.vecdot(orthonormal, rows[:, None]))
        return share, self.columns.shape[1] - 2
