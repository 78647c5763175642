"""The jackknife of a function of sums: the sums without a unit are the total less the unit's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..draws.counts import CountedDeletions
from ..draws.deletions import Deletions
from ..draws.units import Units
from ..estimators.base import Estimator
from ..kernels.deletions import ONE_GROUP, dominant_sizes, rows_over, sums_without
from ..kernels.folds import of_others
from ..kernels.sums import group_sums
from ..linalg.tolerances import CANCELLATION
from ..scheduler import Runner, map_on_threads
from ..tiles import joined, tile_size
from .layout import SumsLayout, unit_features
from .plans import Compute, with_row_fallback
from .problem import Problem


def deletion_layout(estimator: Estimator, units: Units) -> SumsLayout | None:
    """The layout of the sums that units are taken from, if the values are of sums."""
    by_rows = units.clusters is None
    return SumsLayout.of(estimator, units, keeps_sizes=by_rows, separates_groups=by_rows)


def by_subtraction(problem: Problem[Deletions | CountedDeletions]) -> Compute | None:
    """All the replicates take one pass, which is too quick to be worth sending anywhere."""
    estimator, draws, units = problem.estimator, problem.draws, problem.draws.units
    layout = deletion_layout(estimator, units)
    if layout is None or (units.clusters is None and not estimator.has_all_rows):
        return None
    features = unit_features(estimator, layout, units)
    groups = None if layout.spread else estimator.groups
    bundles: Any = getattr(draws, "dealt", None)

    def of_units(runner: Runner, start: int, stop: int) -> np.ndarray:
        terms = features if units.clusters else estimator.dataset.table.for_all_copies(features)
        strata = group_sums(terms, units.strata, len(units.sizes)) if draws.fractional else None
        totals = Totals(layout, group_sums(terms, groups, layout.n_groups), estimator.sizes, strata)
        return totals.less_each(features, groups, units)[start:stop]

    def of_bundles(runner: Runner, start: int, stop: int) -> np.ndarray:
        count = 1 if groups is None else layout.n_groups
        codes, size = bundles * count + (0 if groups is None else groups), draws.count * count
        sums = group_sums(features, codes, size).reshape(draws.count, -1)
        lost = np.bincount(codes, minlength=size).reshape(draws.count, count)
        others = of_others(np.vstack([sums, np.zeros_like(sums[0])]))
        return layout.evaluate(others, estimator.sizes - lost)[start:stop]

    return with_row_fallback(problem, of_units if bundles is None else of_bundles)


@dataclass(frozen=True, eq=False)
class Totals:
    """The sums and sizes of the groups, and in a stratified sample the sums of the strata."""

    layout: SumsLayout
    sums: np.ndarray
    sizes: np.ndarray
    by_stratum: np.ndarray | None = None

    def less_each(
        self, features: np.ndarray, groups: np.ndarray | None, units: Units
    ) -> np.ndarray:
        """The values without each of the units that have these features.

        Taking away a unit that makes up nearly all of some sum leaves only rounding error, so its
        values are NaN, as they are where the sums cancel.
        """
        size = tile_size(self.sums.size, 2**15, 2**17)
        limits = dominant_sizes(features, 1 - CANCELLATION)
        if units.held is not None:  # These units are only a part of the data.
            limits = np.maximum(limits, (1 - CANCELLATION) * np.abs(self.sums).min(axis=0))

        def tile(first: int) -> np.ndarray:
            chosen = slice(first, first + size)
            taken, lost = features[chosen], 1.0
            unknown = rows_over(taken, limits)
            if self.by_stratum is not None and units.strata is not None:
                strata = units.strata[chosen]
                n = units.sizes[strata, None]
                taken, lost = (n * taken - self.by_stratum[strata]) / np.maximum(n - 1, 1), 0.0
                unknown |= n[:, 0] == 1
            own = ONE_GROUP if groups is None else groups[chosen]
            values = self.layout.evaluate(*sums_without(self.sums, self.sizes, taken, own, lost))
            return np.where(unknown[:, None], np.nan, values) if unknown.any() else values

        firsts = range(0, len(features), size)
        return joined(list(map_on_threads(tile, firsts, 1e-8 * len(features) * self.sums.size)))
