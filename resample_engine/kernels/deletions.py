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
    totals: Matrix, sizes: Vector, features: Matrix, groups: Integers, lost: float
) -> tuple[np.ndarray, np.ndarray]:
    """The groups' sums less each unit's features, and their sizes less `lost` in the unit's own."""
    count, (n_groups, width) = len(features), totals.shape
    sums, left = np.empty((count, n_groups, width)), np.empty((count, n_groups))
    for i in range(count):
        for g in range(n_groups):
            own = g == _code(groups, i)
            left[i, g] = sizes[g] - lost * own
            for c in range(width):
                sums[i, g, c] = totals[g, c] - features[i, c] if own else totals[g, c]
    return sums, left


@kernel
def rows_over(features: Matrix, limits: Vector) -> np.ndarray:
    """Whether each row has a term larger than its column's limit."""
    over = np.empty(len(features), np.bool_)
    for i in range(len(features)):
        large = 0
        for c in range(len(limits)):
            large += abs(features[i, c]) > limits[c]
        over[i] = large > 0
    return over


@kernel
def central_sums(
    values: Matrix, codes: Integers, strata: int, copies: Integers
) -> tuple[np.ndarray, np.ndarray]:
    """The count, mean, and central sums of powers 2 to 4 of the values: 5 × strata × k.

    NaNs are skipped. The powers are in multiples of each column's largest deviation, which is
    returned too. Unless `copies` is empty, it says how many values each one stands for.
    """
    k = values.shape[1]
    out, base, unit = np.zeros((5, strata, k)), np.full(k, np.nan), np.zeros(k)
    count, mean, squares, cubes, fourths = out[0], out[1], out[2], out[3], out[4]
    for i in range(len(values)):
        s, times = _code(codes, i), copies[i] if len(copies) else 1
        for j in range(k):
            if values[i, j] == values[i, j]:
                # Taken from one of the values, so that equal ones leave exactly 0.
                base[j] = base[j] if base[j] == base[j] else values[i, j]
                count[s, j] += times
                mean[s, j] += times * (values[i, j] - base[j])
    for s in range(strata):
        for j in range(k):
            mean[s, j] /= max(count[s, j], 1)
    for i in range(len(values)):
        for j in range(k):
            deviation = abs(values[i, j] - base[j] - mean[_code(codes, i), j])
            unit[j] = deviation if deviation > unit[j] else unit[j]
    for i in range(len(values)):
        s, times = _code(codes, i), copies[i] if len(copies) else 1
        for j in range(k):
            if unit[j] and values[i, j] == values[i, j]:
                deviation = (values[i, j] - base[j] - mean[s, j]) / unit[j]
                square = deviation * deviation
                squares[s, j] += times * square
                cubes[s, j] += times * square * deviation
                fourths[s, j] += times * square * square
    for s in range(strata):
        for j in range(k):
            mean[s, j] = mean[s, j] + base[j] if count[s, j] else 0
    return out, unit


@kernel
def shape_constants(sums: Stack, unit: Vector, rounding: float, unbiased: bool) -> np.ndarray:
    """From `central_sums`, each value's acceleration, degrees of freedom and expansion: 3 × k.

    The acceleration is NaN unless `unit` is over `rounding` times each mean. The expansion is the
    jackknife's standard error over the bootstrap's, which is 1 if the bootstrap is `unbiased`.
    """
    out = np.empty((3, len(unit)))
    for j in range(len(unit)):
        variance = squares = cubes = fourths = welch = count = free = 0.0
        varies = True
        for s in range(sums.shape[1]):
            size = sums[0, s, j]
            varies &= unit[j] > rounding * abs(sums[1, s, j])
            if size > 1:
                shrink = 1 - 1 / size
                variance += shrink * sums[2, s, j]
                welch += (shrink * sums[2, s, j]) ** 2 / (size - 1)
                squares += shrink * shrink * sums[2, s, j]
                cubes -= shrink * shrink * shrink * sums[3, s, j]
                fourths += shrink * shrink * sums[4, s, j]
                count, free = count + size, free + size - 1
        if varies and 0 < variance < np.inf:
            out[0, j] = cubes / (6 * squares**1.5)
            out[1, j], out[2, j] = variance**2 / max(welch, fourths / 4), variance / squares
        else:
            out[0, j], out[1, j], out[2, j] = np.nan, max(free, 1), count / free if free else 1
        out[2, j] = 1 if unbiased else np.sqrt(out[2, j])
    return out
