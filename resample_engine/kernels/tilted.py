"""Relabellings drawn from a mixture of tilted laws, with their importance weights."""

import numpy as np

from ..compiling import IntegerMatrix, Integers, Matrix, Stack, helper, kernel
from .random import open_stream, uniform

LANES = 32
"""The draws that are made side by side, all from one law."""


@helper
def _combine(odds: np.ndarray, law: int, amounts: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to each lane's sum of the labels' `amounts`, weighted by one law's odds."""
    for b in range(LANES):
        out[b] = 0
    for g in range(len(odds)):
        weight = odds[g, law]
        for b in range(LANES):
            out[b] += weight * amounts[g, b]


@helper
def _choose(
    odds: np.ndarray,
    law: int,
    left: np.ndarray,
    points: np.ndarray,
    totals: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Set `chosen` to 1 at the label in whose share each lane's uniform point falls."""
    _combine(odds, law, left, totals)
    for b in range(LANES):
        points[b] *= totals[b]
    for g in range(len(odds)):
        weight = odds[g, law]
        for b in range(LANES):
            share = weight * left[g, b]
            chosen[g, b] = (points[b] >= 0) & (points[b] < share)
            points[b] -= share


@kernel
def tilted_sums(
    key: int,
    step: int,
    count: int,
    odds: Stack,
    bounds: Integers,
    sizes: IntegerMatrix,
    free: bool,
    features: Matrix,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of `features` by label, count × labels × features, and each draw's weight.

    `odds` is units × labels × laws, and `count` is a multiple of the laws times `LANES`. The units
    are labelled in turn. Unless they are `free`, each stratum has `sizes` of each label, and a
    label's odds are multiplied by how many of it are left. A weight is the draw's probability under
    equal odds, over that under the mixture.
    """
    _, labels, laws = odds.shape
    sums, weights = np.empty((count, labels, features.shape[1])), np.empty(count)
    own_sums, ratios = np.empty((labels, features.shape[1], LANES)), np.empty((laws, LANES))
    left, chosen = np.ones((labels, LANES)), np.empty((labels, LANES))
    points, totals, picked = np.empty(LANES), np.empty(LANES), np.empty(LANES)
    for first in range(0, count, LANES):
        stream, own = open_stream(key, first, step), first * laws // count
        own_sums.fill(0)
        ratios.fill(1)
        for stratum in range(len(sizes)):
            for g in range(0 if free else labels):
                left[g].fill(sizes[stratum, g])
            for i in range(bounds[stratum], bounds[stratum + 1]):
                unit = odds[i]
                for b in range(LANES):
                    points[b] = uniform(stream, i * LANES + b) * (1 - 1e-14)
                _choose(unit, own, left, points, totals, chosen)
                choices = labels if free else bounds[stratum + 1] - i
                for k in range(laws):
                    one, two = unit[0, k], unit[1, k]
                    for b in range(LANES if labels == 2 else 0):
                        top = one * chosen[0, b] + two * chosen[1, b]
                        ratios[k, b] *= top * choices / (one * left[0, b] + two * left[1, b])
                    if labels > 2:
                        _combine(unit, k, left, totals)
                        _combine(unit, k, chosen, picked)
                        for b in range(LANES):
                            ratios[k, b] *= picked[b] * choices / totals[b]
                for g in range(labels):
                    for b in range(0 if free else LANES):
                        left[g, b] -= chosen[g, b]
                    for c in range(features.shape[1]):
                        feature = features[i, c]
                        for b in range(LANES):
                            own_sums[g, c, b] += chosen[g, b] * feature
        for b in range(LANES):
            weights[first + b] = laws / ratios[:, b].sum()
            for g in range(labels):
                for c in range(features.shape[1]):
                    sums[first + b, g, c] = own_sums[g, c, b]
    return sums, weights
