"""Least squares for a batch of resamples: from cross-products, and on their residuals.

Cross-products are packed: the lower triangle, row by row, with the response last.
"""

import math

import numpy as np

from ..compiling import (
    IntegerMatrix,
    Integers,
    Matrix,
    Output,
    Stack,
    Vector,
    helper,
    kernel,
    summing,
)
from .weights import add_up

ALIASED = 1e-11
"""A column of exact sums is aliased if the others leave no more than this share of its square.
Rounding leaves up to about 1e-13 there."""

_STRIP, _HEIGHT = 512, 32
"""So many rows of so many replicates make a product that stays in the cache."""


@summing
def long_dot(a: np.ndarray, b: np.ndarray, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += a[i] * b[i]
    return total


@helper
def _dot(a: np.ndarray, i: int, b: np.ndarray, j: int, size: int) -> float:
    """The product of the first `size` entries of a[i] and b[j]."""
    if size > 16:
        return long_dot(a[i], b[j], size)
    total = 0.0
    for c in range(size):
        total += a[i, c] * b[j, c]
    return total


def products(columns: np.ndarray) -> np.ndarray:
    """Return each row's packed cross-products."""
    return labelled_products(columns, np.arange(len(columns)), len(columns))


def labelled_products(columns: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Return the packed cross-products summed by label, without storing each row's."""
    width = columns.shape[1]
    # The result is made here because NumPy, unlike Numba, asks for huge pages.
    out = np.zeros((count, width * (width + 1) // 2))
    _add_products(columns, labels, out)
    return out


@kernel
def _add_products(columns: Matrix, labels: Integers, out: Output) -> None:
    for i in range(len(columns)):
        label, at = np.uint64(labels[i]), np.uint64(0)
        for a in range(columns.shape[1]):
            for b in range(a + 1):
                out[label, at] += columns[i, a] * columns[i, b]
                at += np.uint64(1)


@helper
def _inflated(lower: np.ndarray, first: int, sizes: np.ndarray, work: np.ndarray) -> bool:
    """Whether all other columns leave under a millionth of the size of one from `first` on."""
    for r in range(first, len(lower) - 1):
        work[0, :] = 0
        work[0, r] = 1 / lower[r, r]
        for i in range(r + 1, len(lower) - 1):
            work[0, i] = -long_dot(lower[i, r:], work[0, r:], i - r) / lower[i, i]
        if not _dot(work, 0, work, 0, len(lower)) * sizes[r] < 1e6:
            return True
    return False


@kernel
def cholesky(
    packed: Matrix, width: int, indicators: int, floors: Vector
) -> tuple[np.ndarray, np.ndarray]:
    """The lower factors, and which of them cannot be trusted.

    The first `indicators` columns hold 0 and 1, so their sums are exact and a vanishing pivot means
    that the column is aliased: it is left out, with zeros in its column of the factor. Any other
    column that is nearly explained by the rest, for its own size or the replicate's floor, may be
    rounding error or not, which only the rows can tell. Every pivot can be fair while that is so,
    as when a polynomial's x has an outlier that was not drawn, but then their product is small.
    """
    factors, suspect = np.zeros((len(packed), width, width)), np.zeros(len(packed), np.bool_)
    sizes, work = np.empty(width), np.empty((1, width))
    for b in range(len(packed)):
        lower, at, determinant = factors[b], 0, 1.0
        for i in range(width):
            for j in range(i):
                if lower[j, j] > 0:
                    lower[i, j] = (packed[b, at + j] - _dot(lower, i, lower, j, j)) / lower[j, j]
            square = packed[b, at + i]
            pivot = square - _dot(lower, i, lower, i, i)
            at += i + 1
            if i < indicators and pivot <= ALIASED * max(packed[b, 0], square):
                continue
            measured = indicators <= i < width - 1
            sizes[i] = max(square, floors[b]) if measured else square
            suspect[b] |= not pivot >= 1e-7 * sizes[i]
            if pivot > 0:
                lower[i, i] = math.sqrt(pivot)
                determinant *= pivot / sizes[i] if measured else 1.0
        if determinant < 1e-5 and not suspect[b]:
            suspect[b] = _inflated(lower, indicators, sizes, work)
    return factors, suspect


@kernel
def back_solve(factors: Stack, effects: Matrix) -> np.ndarray:
    """Solves L' x = effects in the leading columns of each factor. Aliased columns get 0."""
    out = effects.copy()
    for b in range(len(out)):
        for i in range(out.shape[1] - 1, -1, -1):
            solved = out[b, i] / factors[b, i, i] if factors[b, i, i] > 0 else 0.0
            out[b, i] = solved
            for j in range(i):
                out[b, j] -= solved * factors[b, i, j]
    return out


@kernel
def forward_solve(factors: Stack, rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Solves L x = row in the leading columns, for each factor and row.

    Also says which rows are estimable: those for which the aliased columns' equations hold too.
    """
    out = np.zeros((len(factors), len(rows), rows.shape[1]))
    estimable = np.ones((len(factors), len(rows)), np.bool_)
    for b in range(len(factors)):
        lower, solved = factors[b], out[b]
        for r in range(len(rows)):
            largest = 0.0
            for i in range(rows.shape[1]):
                largest = max(largest, abs(rows[r, i]))
                rest = rows[r, i] - _dot(lower, i, solved, r, i) if largest else 0.0
                if lower[i, i] > 0:
                    solved[r, i] = rest / lower[i, i]
                elif abs(rest) > 1e-6 * largest:
                    estimable[b, r] = False
    return out, estimable


@kernel
def cluster_products(columns: Matrix, factors: Matrix, codes: Integers, count: int) -> np.ndarray:
    """Return k × m × clusters: the sums of m × n `columns` times each of k × n `factors`."""
    out = np.zeros((len(factors), len(columns), count))
    for j in range(len(factors)):
        for c in range(len(columns)):
            for i in range(len(codes)):
                out[j, c, np.uint64(codes[i])] += factors[j, i] * columns[c, i]
    return out


@kernel
def refit(
    q: Matrix, residuals: Vector, rows: IntegerMatrix, multipliers: Matrix, weights: Matrix
) -> tuple[np.ndarray, np.ndarray]:
    """Fit new noise on the orthonormal columns `q`, without keeping the noise or its residuals.

    A replicate's noise is `residuals` at its row of `rows`, or times its row of `multipliers`. The
    other of those two has no rows. Return the effects of the noise, and the sums of its squared
    residuals under each row of `weights`.
    """
    count, (n, rank) = len(rows) + len(multipliers), q.shape
    effects, squares = np.zeros((count, rank)), np.zeros((count, len(weights)))
    noise, work = np.empty(min(count, _HEIGHT) * n), np.empty(_HEIGHT * _STRIP)
    for first in range(0, count, _HEIGHT):
        own = effects[first : first + _HEIGHT]
        height, product = len(own), np.empty(own.shape)
        for low in range(0, n, _STRIP):
            high = min(low + _STRIP, n)
            strip = noise[height * low : height * high].reshape(height, high - low)
            for b in range(height):
                if len(rows):
                    _take(residuals, rows[first + b, low:high], strip[b])
                else:
                    _multiply(residuals[low:high], multipliers[first + b, low:high], strip[b])
            np.dot(strip, q[low:high], product)
            for b in range(height):
                for c in range(rank):
                    own[b, c] += product[b, c]
        for low in range(0, n if len(weights) else 0, _STRIP):
            high = min(low + _STRIP, n)
            strip = noise[height * low : height * high].reshape(height, high - low)
            fitted = np.dot(own, q[low:high].T, work[: strip.size].reshape(strip.shape))
            for b in range(height):
                for j in range(len(weights)):
                    squares[first + b, j] += _distance(strip[b], fitted[b], weights[j, low:high])
    return effects, squares


@helper
def _take(values: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = values[np.uint64(rows[i])]


@helper
def _multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = a[i] * b[i]


@summing
def _distance(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted sum of squared differences."""
    total = 0.0
    for i in range(len(a)):
        total += (a[i] - b[i]) * (a[i] - b[i]) * weights[i]
    return total


@kernel
def subtract_from(values: Matrix, out: Output) -> np.ndarray:
    """Sets `out` to `values` - `out`, and returns the sum of squares of each of its rows."""
    squares = np.empty(len(out))
    for b in range(len(out)):
        for i in range(out.shape[1]):
            out[b, i] = values[b, i] - out[b, i]
        squares[b] = long_dot(out[b], out[b], out.shape[1])
    return squares


@kernel
def centred(rows: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row less its mean, with the means and the sums of squares that are left."""
    out, means, squares = np.empty(rows.shape), np.empty(len(rows)), np.empty(len(rows))
    for b in range(len(rows)):
        mean = means[b] = add_up(rows[b]) / rows.shape[1]
        for i in range(rows.shape[1]):
            out[b, i] = rows[b, i] - mean
        squares[b] = long_dot(out[b], out[b], rows.shape[1])
    return out, means, squares
