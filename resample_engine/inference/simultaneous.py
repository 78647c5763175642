"""The level at which separate intervals cover all of a statistic's values at once."""

from __future__ import annotations

import numpy as np

FEWEST_RANKS = 5
"""Among this few of the most extreme replicates, ranks are too coarse to show any dependence."""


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
    rng, depths = np.random.default_rng(0), np.ones(count)
    for column in replicates.T:
        depths = np.minimum(depths, _depths(column, alternative, rng))
    depth = float(np.quantile(depths, 1 - level, method="lower"))
    safe = bonferroni_level(level, k)
    return safe if depth * (count + 1) < FEWEST_RANKS else min(max(1 - depth, level), safe)


def step_down(pvalues: np.ndarray, replicates: np.ndarray, alternative: str) -> np.ndarray:
    """Adjust p-values that come from intervals, by step-down max-T on the replicates' ranks.

    The smallest becomes one less the level at which the simultaneous intervals first exclude a null
    value. Each next one is adjusted for the values that are left, so none exceeds Holm's.
    """
    adjusted, count = np.array(pvalues, float), len(replicates)
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    rng, depths = np.random.default_rng(0), np.ones(count)
    for left, j in enumerate(order[::-1], 1):
        depths = np.minimum(depths, _depths(replicates[:, j], alternative, rng))
        share = np.mean(depths <= pvalues[j]) if pvalues[j] * (count + 1) >= FEWEST_RANKS else 1
        adjusted[j] = min(max(share, pvalues[j]), left * pvalues[j])
    adjusted[order] = np.maximum.accumulate(adjusted[order])
    return adjusted


def _depths(column: np.ndarray, alternative: str, rng: np.random.Generator) -> np.ndarray:
    """Return one less the level at which the percentile interval first holds each replicate."""
    rows = rng.permutation(np.flatnonzero(~np.isnan(column)))
    rows = rows[column[rows].argsort(kind="stable")]
    below, depths = np.arange(1, len(rows) + 1) / (len(rows) + 1), np.ones(len(column))
    tails = {"greater": below, "less": 1 - below}
    depths[rows] = tails.get(alternative, 2 * np.minimum(below, 1 - below))
    return depths
