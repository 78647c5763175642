"""The level at which separate intervals cover all of a statistic's values at once."""

from __future__ import annotations

import numpy as np


def bonferroni_level(level: float, count: int) -> float:
    """The level that suffices for `count` intervals, however their values depend on each other."""
    return 1 - (1 - level) / max(count, 1)


def simultaneous_level(level: float, replicates: np.ndarray, alternative: str) -> float:
    """The least level at which percentile intervals hold all k values of `level` of the replicates.

    It lies between `level`, for values that move as one, and Bonferroni's. Ties are broken at
    random, so values with few distinct replicates count as more nearly independent than they are.
    """
    count, k = replicates.shape
    if k < 2:
        return level
    rng, depths = np.random.default_rng(0), np.full(count, np.inf)
    for column in replicates.T:
        rows = rng.permutation(np.flatnonzero(~np.isnan(column)))
        rows = rows[column[rows].argsort(kind="stable")]
        below = np.arange(1, len(rows) + 1) / (len(rows) + 1)
        tails = {"greater": below, "less": 1 - below}
        own = tails.get(alternative, 2 * np.minimum(below, 1 - below))
        depths[rows] = np.minimum(depths[rows], own)
    depth = float(np.quantile(np.minimum(depths, 1), 1 - level, method="lower"))
    safe = bonferroni_level(level, k)
    # Among the few most extreme replicates, ranks are too coarse to show the dependence.
    return safe if depth * (count + 1) < 5 else min(max(1 - depth, level), safe)
