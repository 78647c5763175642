"""The jackknife's passes: sums without each unit, and the spread of the values that follow.

An empty array of codes puts every unit in group, or stratum, 0.
"""

import numpy as np

from ..compiling import Integers, Matrix, Stack, Vector, helper, kernel

ONE_GROUP = np.empty(0, np.int64)


@helper
def _code(codes: np.ndarray, i: int) -> int:
    return codes[i] if len(codes) else 0


@kernel
def dominant_sizes(features: Matrix, share: float) -> np.ndarray:
    """For each column, `share` of its absolute sum. Infinite if it has only one term."""
    sizes, terms = np.zeros(features.shape[1]), np.zeros(features.shape[1])
    for i in range(len(features)):
        for c in range(features.shape[1]):
            sizes[c] += abs(features[i, c])
            terms[c] += features[i, c] != 0
    for c in range(len(sizes)):
        sizes[c] = np.inf if terms[c] == 1 else share * sizes[c]
    return sizes


@kernel
def sums_without(
    totals: Matrix, sizes: Vector, features: Matrix, groups: Integers, limits: Vector
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The groups' sums and sizes without each unit, and whether it has a term over `limits`."""
    count, (n_groups, width) = len(features), totals.shape
    sums, left = np.empty((count, n_groups, width)), np.empty((count, n_groups))
    over = np.empty(count, np.bool_)
    for i in range(count):
        large = 0
        for g in range(n_groups):
            own = g == _code(groups, i)
            left[i, g] = sizes[g] - own
            for c in range(width):
                sums[i, g, c] = totals[g, c] - features[i, c] if own else totals[g, c]
                large += abs(features[i, c]) > limits[c]
        over[i] = large > 0
    return sums, left, over


@kernel
def central_sums(values: Matrix, codes: Integers, strata: int) -> tuple[np.ndarray, np.ndarray]:
    """The count, mean, central squares and cubes of the values that are not NaN: 4 × strata × k.

    The last two are in multiples of each column's largest deviation, which is returned too.
    """
    k = values.shape[1]
    out, base, unit = np.zeros((4, strata, k)), np.full(k, np.nan), np.zeros(k)
    count, mean, squares, cubes = out[0], out[1], out[2], out[3]
    for i in range(len(values)):
        s = _code(codes, i)
        for j in range(k):
            if values[i, j] == values[i, j]:
                # Taken from one of the values, so that equal ones leave exactly 0.
                base[j] = base[j] if base[j] == base[j] else values[i, j]
                count[s, j] += 1
                mean[s, j] += values[i, j] - base[j]
    for s in range(strata):
        for j in range(k):
            mean[s, j] /= max(count[s, j], 1)
    for i in range(len(values)):
        for j in range(k):
            deviation = abs(values[i, j] - base[j] - mean[_code(codes, i), j])
            unit[j] = deviation if deviation > unit[j] else unit[j]
    for i in range(len(values)):
        s = _code(codes, i)
        for j in range(k):
            if unit[j] and values[i, j] == values[i, j]:
                deviation = (values[i, j] - base[j] - mean[s, j]) / unit[j]
                squares[s, j] += deviation * deviation
                cubes[s, j] += deviation * deviation * deviation
    for s in range(strata):
        for j in range(k):
            mean[s, j] = mean[s, j] + base[j] if count[s, j] else 0
    return out, unit


@kernel
def skew(sums: Stack, unit: Vector, rounding: float) -> np.ndarray:
    """BCa's constant from `central_sums`. NaN unless `unit` is over `rounding` times each mean."""
    out = np.empty(len(unit))
    for j in range(len(unit)):
        squares = cubes = 0.0
        for s in range(sums.shape[1]):
            shrink = 1 / sums[0, s, j] - 1 if sums[0, s, j] else 0.0
            squares += shrink * shrink * sums[2, s, j]
            cubes += shrink * shrink * shrink * sums[3, s, j]
            if not unit[j] > rounding * abs(sums[1, s, j]):
                cubes = np.nan
        out[j] = cubes / (6 * squares**1.5)
    return out
