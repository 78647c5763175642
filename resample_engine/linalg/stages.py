"""Two-stage least squares for a batch of resamples, from their cross-products.

The columns are the instruments, the parts of the regressors that lie outside them, and the
residuals, all whitened on the data as given. The Cholesky factor of their cross-products holds each
column's coordinates in the resample's own orthonormal instruments. That is the first stage. The
second is least squares on those few coordinates. Without instruments the regressors are their own.

Dummies may come before these columns. The factor then projects them out of all the rest.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..caching import cached_property
from ..kernels.least_squares import back_solve, forward_solve
from .conditioning import Regression
from .fixed import FixedFit, squares
from .normal import factor
from .packed import pack
from .projected import DEMEANED, ProjectedDesign
from .qr import Factored
from .summed import SummedFit, Whitening


@dataclass(frozen=True, eq=False)
class Stages(Whitening):
    """The whitening of the demeaned instruments and design, side by side.

    Attributes
    ----------
    instruments
        How many of the whitened columns are instruments.
    regressors
        The regressors, as combinations of the whitened columns before the residuals.
    dummies
        How many dummies come before the whitened columns.
    absorbed
        The parameters of the absorbed effects, which CR1's correction counts.
    """

    instruments: int
    regressors: np.ndarray
    dummies: int = 0
    absorbed: int = 0

    @classmethod
    def of_projected(cls, design: ProjectedDesign, fit: FixedFit) -> Stages:
        x, inverse, first = design.demeaned.x, design.factored.inverse, design.instruments
        whitener, regressors, solution = inverse, np.eye(len(inverse.T)), inverse @ fit.effects[0]
        if first is not None:
            inside = first.q.T @ x
            outside = x - first.q @ inside
            outside *= squares(outside.T) > DEMEANED**2 * squares(x.T)
            rest = Factored.of(outside, design.ones.max(), DEMEANED)
            whitener = np.block(
                [
                    [first.inverse, -first.inverse @ inside @ rest.inverse],
                    [np.zeros((len(x.T), first.rank)), rest.inverse],
                ]
            )
            regressors = inverse.T @ np.vstack([inside, rest.q.T @ outside]).T
            solution = np.append(np.zeros(len(first.inverse)), solution)
        return cls(
            design.coordinates,
            indicators=0,
            whitener=whitener * math.sqrt(len(x)),
            solution=solution,
            start=fit.effects[0] / math.sqrt(len(x)),
            report=design.loadings * math.sqrt(len(x)),
            estimate=fit.coefficients[0],
            weight=1.0,
            perfect=not fit.rss[0],
            instruments=(first or design.factored).rank,
            regressors=regressors,
        )

    @property
    def columns(self) -> int:
        return self.dummies + super().columns

    def whiten(self, rows: Regression, z: np.ndarray | None = None) -> np.ndarray:
        out = super().whiten(rows if z is None else replace(rows, x=np.hstack([z, rows.x])))
        if self.perfect:
            out[:, -1] = 0
        return out

    def fit(self, packed: np.ndarray, n: np.ndarray) -> StagedFit:
        return StagedFit(self, packed, n)


class StagedFit(SummedFit):
    """The fit of the second stage, whose residuals and influence refer to the columns of the first.

    Attributes
    ----------
    first
        The Cholesky factors of the first stage.
    fitted
        B × rank × instruments: the regressors' coordinates in the orthonormal instruments.
    """

    whitening: Stages

    def __init__(self, stages: Stages, packed: np.ndarray, n: np.ndarray) -> None:
        lead = stages.dummies
        self.first, suspect = factor(packed, stages.columns, lead, n)
        inside = self.first[:, lead:, lead : lead + stages.instruments]
        self.fitted = stages.regressors @ inside[:, :-1]
        columns = np.concatenate([self.fitted, inside[:, -1:]], axis=1)
        products = pack(columns @ columns.mT)
        # With no spare instruments this stage is fitted exactly, which is no cause for suspicion.
        products[:, -1] *= 2
        second, weak = factor(products, columns.shape[1], 0, n)
        super().__init__(stages, second, suspect | weak, n)

    @property
    def rank(self) -> np.ndarray:  # type: ignore[override]
        return super().rank + self.whitening.absorbed

    @property
    def residual_weights(self) -> np.ndarray:
        stages, lead = self.whitening, self.whitening.dummies
        residual = np.zeros((len(self.first), stages.columns))
        residual[:, lead:-1], residual[:, -1] = -self.change @ stages.regressors, 1
        products = (residual[:, None] @ self.first[:, :, :lead])[:, 0]
        residual[:, :lead] = -back_solve(self.first, products)
        return residual

    @cached_property
    def inverse_factors(self) -> np.ndarray:
        stages, lead = self.whitening, self.whitening.dummies
        wanted = np.eye(lead + stages.instruments, stages.columns - 1)
        unmixing = forward_solve(self.first, np.eye(len(wanted)))[0].mT[:, lead:] @ wanted
        second = forward_solve(self.factors, np.eye(len(stages.regressors)))[0].mT
        return second @ self.fitted @ unmixing
