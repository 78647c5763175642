"""Fits of a batch of resamples, from their cross-products.

The design is whitened once, on the data as given, so that a resample's normal equations are close
to the identity. The response is replaced by its residuals, so that nothing large is subtracted.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..caching import cached_property
from ..kernels.least_squares import forward_solve
from .conditioning import Coordinates, Regression
from .fixed import ClassicalErrors, FixedFit, explained_share, squares
from .normal import factor, solution
from .packed import pack, unpack
from .sandwich import by_cluster, cluster_factor, inflation, standard_errors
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
        upper: Any = np.linalg.qr(factored.r, "r") if rank else factored.r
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
    def columns(self) -> int:
        """The number of whitened columns, the last of which is the residual."""
        return self.whitener.shape[1] + 1

    @property
    def width(self) -> int:
        """The number of their cross-products."""
        return self.columns * (self.columns + 1) // 2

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
        return SummedFit(self, *factor(packed, self.columns, self.indicators, n * self.weight), n)

    def by_residual(self, sums: np.ndarray) -> np.ndarray:
        """Lay out the clusters' packed cross-products as `SummedFit.cluster_scores` takes them."""
        return unpack(sums, self.columns)[:, :-1].T.reshape(self.columns, -1)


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
        return solution(self.factors, self.factors.shape[1] - 1)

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
        return np.empty(0, int) if pivots.all() else (pivots == 0).any(axis=1).nonzero()[0]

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

    def trusted(self, *outputs: np.ndarray) -> np.ndarray:
        """Return the `outputs` side by side, with a row of NaN for each fit that is suspect."""
        return np.where(self.suspect[:, None], np.nan, np.hstack(outputs))

    def residuals_of(self, columns: np.ndarray) -> np.ndarray:
        """Return B × n residuals, from whitened `columns`, shared or each resample's own."""
        return (self.residual_weights[:, None] @ columns)[:, 0]

    def hc3_errors(
        self, columns: np.ndarray, counts: np.ndarray | None = None, absorbed: Any = 0.0
    ) -> np.ndarray:
        """Return B × k errors, for rows drawn `counts` times that have an `absorbed` leverage."""
        orthonormal = self.inverse_factors @ columns[..., :-1, :]
        leverage = np.einsum("bjn,bjn->bn", orthonormal, orthonormal) + absorbed
        residuals = self.residuals_of(columns) * inflation(leverage)
        return standard_errors(self.loadings @ orthonormal * residuals[:, None], counts)

    def scores(self, columns: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
        """Return each cluster's sums of the residuals times the other whitened `columns`."""
        products = columns[..., :-1, :] * self.residuals_of(columns)[:, None]
        return by_cluster(products, codes, count)

    def cluster_scores(self, products: np.ndarray) -> np.ndarray:
        """Return the same from the clusters' cross-products, as `by_residual` lays them out."""
        return (self.residual_weights @ products).reshape(len(self.n), len(products) - 1, -1)

    def influence(self, scores: np.ndarray) -> np.ndarray:
        """Return each cluster's influence on each coefficient, B × k × clusters."""
        return self.loadings @ self.inverse_factors @ scores

    def cr1_errors(self, scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return B × k errors, for clusters with these `scores` that are drawn `counts` times."""
        correction = cluster_factor(counts.sum(axis=1), self.n, self.rank)
        return standard_errors(self.influence(scores), counts) * correction[:, None]


class DrawnFit(SummedFit):
    """A `Fit` of each resample's whitened columns, B × (rank + 1) × n, so it has residuals too.

    Its `robust_errors` know nothing of clusters, and `explained` needs an unweighted intercept.
    """

    def __init__(self, whitening: Whitening, columns: np.ndarray) -> None:
        fit = whitening.fit(pack(columns @ columns.mT), np.full(len(columns), 1.0 * len(columns.T)))
        super().__init__(whitening, fit.factors, fit.suspect, fit.n)
        self.columns = columns

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.residuals_of(self.columns)

    @cached_property
    def robust_errors(self) -> np.ndarray:
        return self.hc3_errors(self.columns)

    def explained(self, values: np.ndarray) -> tuple[np.ndarray, int]:
        # One count of degrees of freedom cannot serve a resample that has lost a column.
        self.suspect[self.lacking] = True
        orthonormal = self.inverse_factors @ self.columns[:, :-1]
        share = explained_share(values, lambda rows: np.vecdot(orthonormal, rows[:, None]))
        return share, self.columns.shape[1] - 2
