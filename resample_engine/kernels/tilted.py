"""Relabellings drawn from a mixture of tilted laws, with their importance weights."""

import numpy as np

from ..compiling import IntegerMatrix, Integers, Matrix, Stack, kernel
from .random import open_stream, uniform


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

    `odds` is units × labels × laws, and the laws take equal shares of the draws. The units are
    labelled in turn. Unless they are `free`, each stratum has `sizes` of each label, and a label's
    odds are multiplied by how many of it are left. A weight is the draw's probability under equal
    odds, over that under the mixture.
    """
    _, labels, laws = odds.shape
    sums, weights = np.zeros((count, labels, features.shape[1])), np.empty(count)
    left, ratios, totals = np.ones(labels), np.empty(laws), np.empty(laws)
    for b in range(count):
        stream, own = open_stream(key, b, step), b * laws // count
        ratios[:] = 1
        for stratum in range(len(sizes)):
            for g in range(0 if free else labels):
                left[g] = sizes[stratum, g]
            for i in range(bounds[stratum], bounds[stratum + 1]):
                unit = np.uint64(i)
                for k in range(laws):
                    totals[k] = odds[unit, 0, k] * left[0] + odds[unit, 1, k] * left[1]
                for g in range(2, labels):
                    for k in range(laws):
                        totals[k] += odds[unit, g, k] * left[g]
                point, passed, chosen = uniform(stream, i) * totals[own] * (1 - 1e-14), 0.0, 0
                for g in range(labels - 1):
                    passed += odds[unit, g, own] * left[g]
                    chosen += point >= passed
                label, choices = np.uint64(chosen), labels if free else bounds[stratum + 1] - i
                for k in range(laws):
                    ratios[k] *= odds[unit, label, k] * choices / totals[k]
                left[label] -= not free
                for c in range(features.shape[1]):
                    sums[b, label, c] += features[unit, c]
        weights[b] = laws / ratios.sum()
    return sums, weights
