"""Two shortcuts to the fits of new noise on a fixed design. Neither builds the residuals.

Each takes a `BaseFit`, which has a `design`, its `effects` and the `residuals` that become noise.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.least_squares import cluster_products, refit
from .fixed import MAX_NUMBERS, EffectsFit, FixedDesign
from .sandwich import standard_errors


class RowRefits:
    """Fits a tile of noise in one call of a kernel, so that threads seldom wait for the GIL.

    A tile holds multipliers on `units`, or if those are None, the rows to take. The fits get the
    sums of squared residuals that the `asked` attributes need, and any robust errors are HC3.
    """

    def __init__(self, base: Any, units: Any, asked: set[str]) -> None:
        self.base, self.units = base, units
        self.weights = np.ones((1 if asked else 0, len(base.residuals)))
        if "robust_errors" in asked:
            self.weights = np.ascontiguousarray(np.vstack([self.weights, base.design.hc3]))

    def __call__(self, tile: np.ndarray) -> EffectsFit:
        design, residuals = self.base.design, np.ascontiguousarray(self.base.residuals)
        rows = np.ascontiguousarray(tile[:0] if self.units else tile, np.int64)
        factors = np.ascontiguousarray(self.units.on_rows(tile) if self.units else tile[:0], float)
        moved, sums = refit(design.factored.by_rows, residuals, rows, factors, self.weights)
        fit = EffectsFit(design, moved + self.base.effects)
        if len(self.weights):
            sums[design.is_perfect(fit.effects, sums[:, 0])] = 0
            fit.rss, fit.robust_errors = sums[:, 0], np.sqrt(sums[:, 1:])
        return fit


@dataclass(frozen=True, eq=False)
class ClusterRefits:
    """Wild fits by cluster from a few sums of each, at a cost that does not grow with the rows.

    With an orthonormal design Q, cluster g's residuals e_g have the effects u_g = Q_g' e_g. Under
    multipliers v, the fit's effects move by m = Σ v_g u_g, and the cluster's new residuals are
    v_g e_g - Q_g m. Its influence on coefficient j, whose loadings are l_j, is then
    v_g l_j'u_g - l_j' Q_g'Q_g m. So u_g and Q_g'Q_g l_j are all that is needed of its rows.

    Absorbed effects that cross the clusters are fitted again, so they move that influence too. With
    few levels, their dummies join Q. Otherwise each cluster's residuals are demeaned on their own,
    which makes the cluster's multiplier one more entry of m.

    Attributes
    ----------
    effects
        clusters × m: the effects of each cluster's residuals.
    overlap
        k × m × clusters: how a change of effects changes each cluster's influence.
    """

    design: FixedDesign
    base: np.ndarray
    effects: np.ndarray
    overlap: np.ndarray

    @classmethod
    def of(cls, whole: FixedDesign, bases: list[Any]) -> list[ClusterRefits] | None:
        """Return the sums for each base fit on the design `whole`, unless they are too many."""
        assert whole.clusters is not None
        codes, count, rank = whole.clusters.codes, whole.clusters.count, whole.factored.rank
        levels = whole.crossing_levels
        dummies = (whole.across_clusters if levels < count else whole.q)[:, rank:]
        demeans = levels and not dummies.size
        numbers = count * (rank + (count if demeans else levels))
        # A number in a product of matrices costs about a hundredth of demeaning a row.
        if numbers * len(whole.loadings) > MAX_NUMBERS or numbers > 100 * len(codes):
            return None

        def sums(factors: np.ndarray, *parts: np.ndarray) -> np.ndarray:
            each = [
                cluster_products(np.ascontiguousarray(p.T), factors, codes, count) for p in parts
            ]
            return np.concatenate(each, axis=1)

        found, step = [], max(1, min(32, 2**22 // len(codes)))
        for base in bases:
            design, residuals = base.design, base.residuals
            effects = sums(residuals[None], design.q, dummies)[0].T
            overlap = [sums(design.directions, design.regressors, dummies)]
            if demeans:
                effects = np.hstack([effects, np.eye(count)])
                for first in range(0, count, step):
                    apart = residuals * (np.arange(first, count)[:step, None] == codes)
                    absorbed = apart - whole.within(apart, exact=True)
                    overlap.append(sums(design.directions, absorbed.T))
            found.append(cls(design, base.effects, effects, np.concatenate(overlap, axis=1)))
        return found

    def __call__(self, multipliers: np.ndarray) -> EffectsFit:
        """Return the fits with their CR1 errors, for B × clusters multipliers."""
        design, moved, rank = self.design, multipliers @ self.effects, len(self.base)
        fit = EffectsFit(design, moved[:, :rank] + self.base)
        own = design.loadings @ self.effects[:, :rank].T
        each = [standard_errors(multipliers * u - moved @ o) for u, o in zip(own, self.overlap)]
        errors = np.transpose(each) * design.cluster_factor
        fit.robust_errors = errors * (errors > design.rounding(fit.effects))
        return fit
