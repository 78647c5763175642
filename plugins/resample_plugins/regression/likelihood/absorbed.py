"""Poisson regression with absorbed effects, which are fitted anew for any slopes and weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

import resample_engine as rs

from .equations import Linearized

SWEEPS, NEWTON_STEPS = 12, 80
MARGIN_ERROR = 1e-12
"""The effects are fitted once each level's fitted total is this near its observed one."""

SEPARATED_FALLS = 10
"""A count of 0 whose mean falls e-fold in this many Newton steps running is one that the effects
separate together, so its mean is set to the limit of 0."""

FEW_CLUSTERS = 1000
"""A test with at most this many clusters fits the effects once for each, not once a replicate."""


class AbsorbedPoisson(rs.linalg.LinearPredictor):
    """The equations of the profile likelihood, for the response `y` and the design `x`.

    A level whose counts are all 0 has an effect of minus infinity. Its rows then have a mean of 0,
    and say nothing about the slopes.
    """

    def __init__(
        self, y: np.ndarray, x: np.ndarray, offset: np.ndarray, levels: np.ndarray
    ) -> None:
        self.y, self.offset = np.ascontiguousarray(y), offset - offset.max()
        self.effects = rs.linalg.Effects.of(levels)
        self.codes = np.ascontiguousarray(self.effects.codes.T)
        counted = np.all([np.bincount(codes, y)[codes] > 0 for codes in self.codes], axis=0)
        super().__init__(rs.linalg.Conditioned.of(self.effects.demean(x, counted)))
        self.z, self.fragile = self.design.columns, np.arange(len(y))

    def scores(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        fitted = self._fitted(theta, weights)
        residuals = self.y - np.divide(fitted, weights, out=self.y.copy(), where=weights > 0)
        return self.effects.demean(self.z.T, fitted) * residuals[:, None]

    def totals(self, thetas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return (weights * self.y - [*map(self._fitted, thetas, weights)]) @ self.z.T

    def linearize(self, thetas: np.ndarray, weights: np.ndarray) -> Linearized:
        fitted = np.array([*map(self._fitted, thetas, weights)])
        return (weights * self.y - fitted) @ self.z.T, np.array([*map(self._information, fitted)])

    def score_at(
        self, theta: np.ndarray, weights: np.ndarray, null: rs.linalg.Restriction
    ) -> rs.linalg.Score:
        fitted = self._fitted(theta, weights)
        root, each = np.sqrt(fitted), self.effects.demean
        inverse = np.divide(1, root, out=np.zeros_like(root), where=root > 0)
        x, residuals = each(self.z.T, fitted) * root[:, None], (weights * self.y - fitted) * inverse
        rows = rs.linalg.Score.of_regression(x @ null.held, x @ null.free, residuals)

        def demeaned(tile: np.ndarray) -> np.ndarray:
            return each((tile * inverse).T, fitted, exact=False).T * root

        return _AbsorbedScore(**vars(replace(rows, exchangeable=False)), demeaned=demeaned)

    def _information(self, fitted: np.ndarray) -> np.ndarray:
        if not np.isfinite(fitted).all():
            return np.full((len(self.z), len(self.z)), np.nan)
        x = self.effects.demean(self.z.T, fitted, exact=False)
        information = x.T * fitted @ x
        # What the effects leave of a column may be no more than their own error.
        return np.where(information.diagonal() > 1e-9 * (self.z**2 @ fitted), information, np.nan)

    def _fitted(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each row's mean times its weight, at the effects that are best for these slopes.

        Scaling each factor's levels to their totals in turn is quick if the factors are well
        connected. Newton's method finishes the work if they are not.
        """
        observed, fitted = weights * self.y, weights * np.exp(theta @ self.z + self.offset)
        totals = [np.bincount(codes, observed) for codes in self.codes]
        falls = np.zeros(len(fitted))
        for step in range(SWEEPS + NEWTON_STEPS):
            error = 0.0
            for factor, (codes, total) in enumerate(zip(self.codes, totals)):
                ratios = np.divide(
                    total, np.bincount(codes, fitted), out=0 * total, where=total > 0
                )
                fitted *= ratios[codes]
                if factor:
                    error = max(error, np.abs(ratios - 1).max(where=total > 0, initial=0))
            if error < MARGIN_ERROR or not np.isfinite(fitted).all():
                return fitted
            if step >= SWEEPS:
                working = np.divide(observed - fitted, fitted, out=0 * fitted, where=fitted > 0)
                change = working - self.effects.demean(working, fitted)
                fitted *= np.exp(change / max(1, change.max() / 2))
                falls = (falls + 1) * ((change < -0.9) & (observed == 0))
                fitted[falls >= SEPARATED_FALLS] = 0
        return fitted * np.nan


@dataclass(frozen=True, eq=False, kw_only=True)
class _AbsorbedScore(rs.linalg.Score):
    """A score whose residuals are `demeaned` again in each replicate, as the effects are refitted.

    Attributes
    ----------
    clusters
        Each row's cluster and its residual, if the units are clusters.
    """

    demeaned: Callable[[np.ndarray], np.ndarray]
    clusters: tuple[np.ndarray, np.ndarray] | None = None

    def shares(self, residuals: np.ndarray) -> np.ndarray:
        if self.clusters is None:
            return super().shares(self.demeaned(residuals))
        codes, own = self.clusters
        rows = super().shares(self.demeaned(residuals[:, codes] * own))
        return np.array([np.bincount(codes, each, len(self.residuals)) for each in rows])

    def clustered(self, codes: np.ndarray, count: int) -> rs.linalg.Score:
        ones = np.ones(count)
        score = replace(self, residuals=ones, inflation=ones, clusters=(codes, self.residuals))
        if count > FEW_CLUSTERS:
            return score
        identity = np.eye(count)
        shares = [score.shares(some) for some in np.array_split(identity, count // 16 + 1)]
        return rs.linalg.Score.of_units(0 * ones, identity, -np.vstack(shares).T)
