"""Central moments from sums of powers."""

import numpy as np

from .compile import Matrix, Vector, kernel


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
    for b in range(len(sums)):
        lost, size = 0, n[b]
        for j in range(m):
            mean = out[0, b, j] = sums[b, j] / size
            lost += abs(mean + origin[j]) < 1e-12 * abs(origin[j])
        for j in range(m if order > 1 else 0):
            square = out[0, b, j] ** 2
            second = out[1, b, j] = sums[b, np.uint64(m + j)] / size - square
            lost += second < tolerance * square
        for j in range(m if order > 2 else 0):
            mean, second = out[0, b, j], out[1, b, j]
            third = out[2, b, j] = sums[b, 2 * m + j] / size - mean * (3 * second + mean**2)
            if order > 3:
                lower = 4 * mean * third + mean**2 * (6 * second + mean**2)
                out[3, b, j] = sums[b, 3 * m + j] / size - lower
        cancelled[b] = lost > 0
    return out, cancelled
