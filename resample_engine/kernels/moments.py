"""Central moments from sums of powers, and variances from the effects of clusters."""

import numpy as np

from ..compiling import Integers, Matrix, Stack, Vector, kernel, summing


@kernel
def central_moments(
    sums: Matrix, n: Vector, origin: Vector, order: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the central moments, order × B × m, and the resamples in which they cancel.

    Each row of `sums` has those of the m deviations from `origin`, then of their squares, and so
    on. A variance cancels if it is under `tolerance` times the squared mean. So does a mean within
    rounding of 0, which may be a ratio's denominator.
    """
    m = len(origin)
    out, cancelled = np.empty((order, len(sums), m)), np.zeros(len(sums), np.bool_)
    for p in range(order):
        for j in range(m if m < 8 else 0):  # The longer loop goes inside.
            for b in range(len(sums)):
                out[p, b, j] = sums[b, np.uint64(p * m + j)] / n[b]
        for b in range(0 if m < 8 else len(sums)):
            for j in range(m):
                out[p, b, j] = sums[b, np.uint64(p * m + j)] / n[b]
    flat, lost = out.reshape(order, -1), 0
    mean, second, third, fourth = flat[0], flat[1 % order], flat[2 % order], flat[3 % order]
    for i in range(len(mean) if order > 1 else 0):
        second[i] -= mean[i] * mean[i]
        lost += second[i] < tolerance * mean[i] * mean[i]
    for i in range(len(mean) if order > 2 else 0):
        third[i] -= mean[i] * (3 * second[i] + mean[i] * mean[i])
    for i in range(len(mean) if order > 3 else 0):
        fourth[i] -= mean[i] * (4 * third[i] + mean[i] * (6 * second[i] + mean[i] * mean[i]))
    for i in range(len(mean) if lost else 0):
        cancelled[i // m] |= second[i] < tolerance * mean[i] * mean[i]
    for b in range(len(sums)):
        zeros = 0
        for j in range(m):
            zeros += abs(out[0, b, j] + origin[j]) < 1e-12 * abs(origin[j])
        cancelled[b] |= zeros > 0
    return out, cancelled


@kernel
def largest_deviations(matrix: Matrix, origin: Vector) -> np.ndarray:
    """For each column, how far its values lie from its `origin`."""
    out = np.zeros(len(origin))
    for i in range(len(matrix)):
        for j in range(len(origin)):
            deviation = abs(matrix[i, j] - origin[j])
            if deviation > out[j]:
                out[j] = deviation
    return out


@summing
def _weighted_squares(values: np.ndarray, weights: np.ndarray) -> float:
    """The sum of squared deviations, times count / (count - 1). One unit alone has none."""
    count = total = squares = 0.0
    for i in range(len(values)):
        count += weights[i]
        total += weights[i] * values[i]
    mean = total / count
    for i in range(len(values)):
        squares += weights[i] * (values[i] - mean) ** 2
    return squares * count / (count - 1) if count > 1 + 1e-9 else 0.0


@kernel
def variance_of_totals(effects: Stack, weights: Matrix, bounds: Integers) -> np.ndarray:
    """The variance of the weighted total of B × k × units `effects`, from their spread.

    `bounds` holds the first unit of each stratum and then the end.
    """
    out = np.zeros(effects.shape[:2])
    for b in range(len(effects)):
        for j in range(effects.shape[1]):
            for s in range(len(bounds) - 1):
                low, high = bounds[s], bounds[s + 1]
                out[b, j] += _weighted_squares(effects[b, j, low:high], weights[b, low:high])
    return out
