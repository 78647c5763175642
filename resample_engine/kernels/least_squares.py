"""Least squares for a batch of resamples: from cross-products, and on their residuals.

Cross-products are packed: the lower triangle, row by row, with the response last.
"""

import math

import numpy as np

from ..compiling import Integers, Matrix, Output, Stack, Vector, helper, kernel, summing
from .weights import add_up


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
    """Each row's packed cross-products."""
    width = columns.shape[1]
    # Made here because NumPy, unlike Numba, asks for huge pages.
    out = np.empty((len(columns), width * (width + 1) // 2))
    _fill_products(columns, out)
    return out


@kernel
def _fill_products(columns: Matrix, out: Output) -> None:
    width = columns.shape[1]
    for i in range(len(columns)):
        at = np.uint64(0)
        for a in range(width):
            for b in range(a + 1):
                out[i, at] = columns[i, a] * columns[i, b]
                at += np.uint64(1)


@kernel
def labelled_products(columns: Matrix, labels: Integers, count: int) -> np.ndarray:
    """Packed cross-products summed by label, without storing each row's."""
    width = columns.shape[1]
    out = np.zeros((count, width * (width + 1) // 2))
    for i in range(len(columns)):
        label, at = np.uint64(labels[i]), np.uint64(0)
        for a in range(width):
            for b in range(a + 1):
                out[label, at] += columns[i, a] * columns[i, b]
                at += np.uint64(1)
    return out


@helper
def _inflated(lower: np.ndarray, first: int, sizes: np.ndarray, work: np.ndarray) -> bool:
    """Whether all other columns leave under a millionth of the size of one from `first` on."""
    for r in range(first, len(lower) - 1):
        work[0, :] = 0
        work[0, r] = 1 / lower[r, r]
        for i in range(r + 1, len(lower) - 1):
            work[0, i] = -_dot(lower, i, work, 0, i) / lower[i, i]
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
            if i < indicators and pivot <= 1e-12 * max(packed[b, 0], square):
                continue
            measured = indicators <= i < width - 1
            sizes[i] = max(square, floors[b]) if measured else square
            if not pivot >= 1e-7 * sizes[i]:
                suspect[b] = True
            elif pivot > 0:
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
def independent_rows(rows: Matrix, tolerance: float) -> np.ndarray:
    """Which rows are no combination of earlier ones, by Gram-Schmidt applied twice."""
    basis, rank = rows.copy(), 0
    independent = np.zeros(len(rows), np.bool_)
    size = rows.shape[1]
    for r in range(len(rows)):
        for c in range(size):
            basis[rank, c] = rows[r, c]
        for _ in range(2):
            for k in range(rank):
                along = _dot(basis, k, basis, rank, size)
                for c in range(size):
                    basis[rank, c] -= along * basis[k, c]
        left = math.sqrt(_dot(basis, rank, basis, rank, size))
        if left > tolerance * math.sqrt(_dot(rows, r, rows, r, size)):
            for c in range(size):
                basis[rank, c] /= left
            independent[r] = True
            rank += 1
    return independent


@summing
def _weighted_squares(values: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i] * values[i] * weights[i]
    return total


@kernel
def squares_by(rows: Matrix, weights: Matrix) -> np.ndarray:
    """(rows * rows) @ weights.T, without the temporary."""
    out = np.empty((len(rows), len(weights)))
    for b in range(len(rows)):
        for j in range(len(weights)):
            out[b, j] = _weighted_squares(rows[b], weights[j])
    return out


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
