"""Two-stage least squares for a batch of resamples, from their cross-products.

The columns are the instruments, the parts of the regressors that lie outside them, and the
residuals, all whitened on the data as given. The Cholesky factor of their cross-products holds each
column's coordinates in the resample's own orthonormal instruments. That is the first stage. The
second is least squares on those few coordinates. Without instruments the regressors are their own.

Dummies may come before these columns. The factor then projects them out of all the rest.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..caching import cached_property
from ..kernels.least_squares import back_solve, cholesky, forward_solve
from .fixed import FixedFit, squares
from .packed import pack
from .projected import DEMEANED, ProjectedDesign
from .qr import Factored


@dataclass(frozen=True, eq=False)
class Stages:
    """How the whitened columns are made, and how the regressors are made of them.

    Attributes
    ----------
    whitener
        From the demeaned instruments, design and response, side by side, to the whitened columns.
    instruments
        How many of those are instruments.
    regressors
        rank × (columns - 1): the regressors as combinations of the columns before the residuals.
    report, estimate
        The reported coefficients are estimate + report @ (the regressors' change of coefficients).
    dummies
        How many dummies come before the whitened columns.
    """

    whitener: np.ndarray
    instruments: int
    regressors: np.ndarray
    report: np.ndarray
    estimate: np.ndarray
    dummies: int = 0

    @classmethod
    def of(cls, design: ProjectedDesign, fit: FixedFit) -> Stages:
        x, inverse, first = design.demeaned.x, design.factored.inverse, design.instruments
        root = math.sqrt(len(x))
        residuals = np.append(-inverse @ fit.effects[0], 1)
        if first is None:
            whitener, regressors = np.vstack([inverse, 0 * inverse[:1]]), np.eye(len(inverse.T))
        else:
            inside = first.q.T @ x
            outside = x - first.q @ inside
            outside *= squares(outside.T) > DEMEANED**2 * squares(x.T)
            rest = Factored.of(outside, design.ones.max(), DEMEANED)
            whitener = np.block(
                [
                    [first.inverse, -first.inverse @ inside @ rest.inverse],
                    [np.zeros((len(x.T), first.rank)), rest.inverse],
                    [np.zeros((1, first.rank + rest.rank))],
                ]
            )
            regressors = inverse.T @ np.vstack([inside, rest.q.T @ outside]).T
            residuals = np.append(np.zeros(len(first.inverse)), residuals)
        whitener = np.column_stack([whitener * root, residuals * bool(fit.rss[0])])
        count = (first or design.factored).rank
        return cls(whitener, count, regressors, design.loadings * root, fit.coefficients[0])

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.dummies + self.whitener.shape[1]

    def whiten(self, x: np.ndarray, y: np.ndarray, z: np.ndarray | None) -> np.ndarray:
        return np.column_stack([x, y] if z is None else [z, x, y]) @ self.whitener

    def fit(self, packed: np.ndarray, n: np.ndarray) -> StagedFit:
        """Return the fits of B resamples of `n` rows, from their packed cross-products."""
        n = np.ascontiguousarray(n)
        first, suspect = cholesky(np.ascontiguousarray(packed), self.width, self.dummies, n)
        inside = first[:, self.dummies :, self.dummies : self.dummies + self.instruments]
        columns = np.concatenate([self.regressors @ inside[:, :-1], inside[:, -1:]], axis=1)
        products = pack(columns @ columns.mT)
        # With no spare instruments this stage is fitted exactly, which is no cause for suspicion.
        products[:, -1] *= 2
        second, weak = cholesky(np.ascontiguousarray(products), columns.shape[1], 0, n)
        return StagedFit(self, first, columns[:, :-1], second, suspect | weak)


@dataclass(frozen=True, eq=False)
class StagedFit:
    """The coefficients of B resamples, and their clusters' influence.

    Attributes
    ----------
    first, second
        The Cholesky factors of the two stages.
    fitted
        B × rank × instruments: the regressors' coordinates in the orthonormal instruments.
    """

    stages: Stages
    first: np.ndarray
    fitted: np.ndarray
    second: np.ndarray
    suspect: np.ndarray

    @cached_property
    def change(self) -> np.ndarray:
        return back_solve(self.second, np.ascontiguousarray(self.second[:, -1, :-1]))

    @property
    def coefficients(self) -> np.ndarray:
        return self.stages.estimate + self.change @ self.stages.report.T

    @cached_property
    def residual(self) -> np.ndarray:
        """B × columns: the combination of the columns that is the residual."""
        stages, lead = self.stages, self.stages.dummies
        residual = np.zeros((len(self.first), stages.width))
        residual[:, lead:-1], residual[:, -1] = -self.change @ stages.regressors, 1
        products = (residual[:, None] @ self.first[:, :, :lead])[:, 0]
        residual[:, :lead] = -back_solve(self.first, products)
        return residual

    @cached_property
    def directions(self) -> tuple[np.ndarray, np.ndarray]:
        """The combinations of the columns that weigh the response for each coefficient, and those
        that are the orthonormal fitted regressors: B × k × columns, and B × rank × columns."""
        stages, lead = self.stages, self.stages.dummies
        stop = lead + stages.instruments
        solved = forward_solve(self.second, np.eye(len(stages.regressors)))[0]
        unmixing = forward_solve(self.first, np.eye(stop))[0].mT[:, lead:]
        orthonormal = np.zeros((len(self.first), len(stages.regressors), stages.width))
        orthonormal[..., :stop] = solved.mT @ self.fitted @ unmixing
        return stages.report @ solved @ orthonormal, orthonormal

    def influence(self, sums: np.ndarray) -> np.ndarray:
        """Return B × k × clusters, from each cluster's packed cross-products, clusters × products.

        A row's influence is its direction times its residual, so a cluster's is a bilinear form in
        its cross-products.
        """
        form = self.directions[0][..., None] * self.residual[:, None, None]
        return pack(form + form.mT * (1 - np.eye(self.stages.width))) @ sums.T
