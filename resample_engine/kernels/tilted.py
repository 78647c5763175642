"""Relabellings drawn from tilted laws, with their likelihood ratios."""

import numpy as np

from ..compiling import IntegerMatrix, Integers, Matrix, Stack, kernel
from .random import open_stream, uniform

LANES = 32
"""The draws that are made side by side, all from one law."""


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
    """Return the sums of `features` by label, count × labels × features, and each draw's ratio.

    `odds` is laws × units × labels, and the laws take equal shares of `count` in turn, each a
    multiple of `LANES`. The units are labelled in order. Unless they are `free`, each stratum has
    `sizes` of each label, and a label's odds are multiplied by how many of it are left. A ratio is
    the draw's probability under equal odds, over that under its own law.
    """
    laws, _, labels = odds.shape
    sums, ratios = np.empty((count, labels, features.shape[1])), np.ones(count)
    own_sums, left = np.empty((labels, features.shape[1], LANES)), np.ones((labels, LANES))
    points, totals = np.empty(LANES), np.empty(LANES)
    chosen, picked = np.empty(LANES), np.empty(LANES)
    for first in range(0, count, LANES):
        stream, law, own = open_stream(key, first, step), first * laws // count, ratios[first:]
        own_sums.fill(0)
        for stratum in range(len(sizes)):
            for g in range(0 if free else labels):
                left[g].fill(sizes[stratum, g])
            for i in range(bounds[stratum], bounds[stratum + 1]):
                for b in range(LANES):
                    totals[b] = picked[b] = 0
                for g in range(labels):
                    weight = odds[law, i, g]
                    for b in range(LANES):
                        totals[b] += weight * left[g, b]
                for b in range(LANES):
                    points[b] = uniform(stream, i * LANES + b) * (1 - 1e-14) * totals[b]
                # Each lane takes the label in whose share of the total its point falls.
                for g in range(labels):
                    weight, used = odds[law, i, g], 0.0 if free else 1.0
                    for b in range(LANES):
                        share = weight * left[g, b]
                        chosen[b] = (points[b] >= 0) & (points[b] < share)
                        points[b] -= share
                    for b in range(LANES):
                        picked[b] += weight * chosen[b]
                        left[g, b] -= used * chosen[b]
                    for c in range(features.shape[1]):
                        feature = features[i, c]
                        for b in range(LANES):
                            own_sums[g, c, b] += chosen[b] * feature
                choices = labels if free else bounds[stratum + 1] - i
                for b in range(LANES):
                    own[b] *= totals[b] / (picked[b] * choices)
        for b in range(LANES):
            for g in range(labels):
                for c in range(features.shape[1]):
                    sums[first + b, g, c] = own_sums[g, c, b]
    return sums, ratios
