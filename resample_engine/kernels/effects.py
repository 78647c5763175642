"""Absorbed effects: removing them from columns under weights, and their leverage.

`codes` is n × f. Its first column is the factor with the most levels, numbered from 0. The levels
of all the other factors are numbered together, also from 0.

The first factor is removed exactly, by subtracting its levels' means. With M for that projection,
D for the other factors' dummies and W for the weights, their effects b solve D'WMD b = D'WM x.
Conjugate gradients solve that without forming the matrix, in two passes over the rows a step.

Several problems are solved side by side, one in each column of `values` and `weights`. That turns
the scattered additions into vector operations.
"""

import numpy as np

from ..compiling import IntegerMatrix, Integers, Matrix, Output, Stack, Vector, helper, kernel

_FIRST_TOLERANCE = 1e-10
"""Where a round stops if the column is not yet clean. Rounding in a column with large effects
leaves the equations slightly inconsistent, and conjugate gradients diverge if pushed past that."""

_MAX_ROUNDS = 6
_MAX_STEPS = 100_000


@helper
def _add(total: np.ndarray, i: int, a: np.ndarray, j: int, b: np.ndarray, k: int) -> None:
    """total[i] += a[j] * b[k]."""
    at, first, second = np.uint64(i), np.uint64(j), np.uint64(k)
    for c in range(total.shape[1]):
        total[at, c] += a[first, c] * b[second, c]


@helper
def _column_dots(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out = np.zeros(a.shape[1])
    for i in range(len(a)):
        for c in range(len(out)):
            out[c] += a[i, c] * b[i, c] * weights[i, c]
    return out


@helper
def _subtract_means(
    values: np.ndarray, weights: np.ndarray, codes: np.ndarray, shares: np.ndarray
) -> None:
    """Remove the first factor. `shares` is 1 over each level's weight, and 0 if it has none."""
    sums = np.zeros(shares.shape)
    for i in range(len(values)):
        _add(sums, codes[i, 0], weights, i, values, i)
    for i in range(len(values)):
        level = np.uint64(codes[i, 0])
        for c in range(values.shape[1]):
            values[i, c] -= sums[level, c] * shares[level, c]


@helper
def _apply(
    effects: np.ndarray, weights: np.ndarray, codes: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Return D'WMD effects."""
    (levels, width), out = shares.shape, np.zeros(effects.shape)
    means = np.zeros((levels, width))
    for f in range(1, codes.shape[1]):
        for i in range(len(codes)):
            _add(means, codes[i, 0], weights, i, effects, codes[i, f])
    for level in range(len(means)):
        for c in range(width):
            means[level, c] *= -shares[level, c]
    for f in range(1, codes.shape[1]):
        for i in range(len(codes)):
            first, own = np.uint64(codes[i, 0]), np.uint64(codes[i, f])
            for c in range(width):
                out[own, c] += weights[i, c] * (effects[own, c] + means[first, c])
        for other in range(1, codes.shape[1]):
            for i in range(len(codes) * (other != f)):
                _add(out, codes[i, f], weights, i, effects, codes[i, other])
    return out


@helper
def _subtract_others(
    values: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    shares: np.ndarray,
    scales: np.ndarray,
    goals: np.ndarray,
) -> None:
    """Remove the other factors, by conjugate gradients that `scales` preconditions.

    A column stops when the squared norm of its gradient is within its goal. If it never is, the
    column becomes NaN.
    """
    levels, width = scales.shape
    gradient, direction = np.zeros(scales.shape), np.zeros(scales.shape)
    effects, ones = np.zeros(scales.shape), np.ones(scales.shape)
    for f in range(1, codes.shape[1]):
        for i in range(len(values)):
            _add(gradient, codes[i, f], weights, i, values, i)
    norms, turns = _column_dots(gradient, gradient, scales), np.zeros(width)
    lengths, steps = np.zeros(width), 0
    while steps < _MAX_STEPS:
        moving = False
        for c in range(width):
            moving |= norms[c] > goals[c]
        if not moving:
            break
        for level in range(levels):
            for c in range(width):
                direction[level, c] *= turns[c]
                direction[level, c] += gradient[level, c] * scales[level, c]
        image = _apply(direction, weights, codes, shares)
        curvatures = _column_dots(direction, image, ones)
        for c in range(width):
            lengths[c] = norms[c] / curvatures[c] if norms[c] > goals[c] else 0.0
        for level in range(levels):
            for c in range(width):
                effects[level, c] += lengths[c] * direction[level, c]
                gradient[level, c] -= lengths[c] * image[level, c]
        before, norms = norms, _column_dots(gradient, gradient, scales)
        for c in range(width):
            turns[c] = norms[c] / before[c] if norms[c] > goals[c] else 0.0
        steps += 1
    if steps:
        for c in range(width):
            for level in range(levels * (norms[c] > goals[c])):
                effects[level, c] = np.nan
        for f in range(1, codes.shape[1]):
            for i in range(len(values)):
                own = np.uint64(codes[i, f])
                for c in range(width):
                    values[i, c] -= effects[own, c]
        _subtract_means(values, weights, codes, shares)


@kernel
def level_shares(
    weights: Matrix, codes: IntegerMatrix, start: int, stop: int, count: int
) -> np.ndarray:
    """Return 1 over each level's weight, or 0 for none, for factors `start` to `stop`."""
    totals = np.zeros((count, weights.shape[1]))
    for f in range(start, stop):
        for i in range(len(codes)):
            level = np.uint64(codes[i, f])
            for c in range(weights.shape[1]):
                totals[level, c] += weights[i, c]
    for j in range(count):
        for c in range(weights.shape[1]):
            totals[j, c] = 1 / totals[j, c] if totals[j, c] > 0 else 0.0
    return totals


@kernel
def demean(
    values: Output,
    weights: Matrix,
    codes: IntegerMatrix,
    shares: Matrix,
    scales: Matrix,
    tolerance: float,
    absorbed: float,
) -> None:
    """Replace each column of `values` by its residuals, under that column of `weights`.

    A column that shrinks a lot is left with the rounding error of its former size, so it goes round
    again. One that is left with no more than the share `absorbed` of its norm is set to 0.
    """
    width = values.shape[1]
    original = squares = _column_dots(values, values, weights)
    goals, clean = np.empty(width), False
    for _ in range(_MAX_ROUNDS):
        _subtract_means(values, weights, codes, shares)
        share = tolerance if clean else max(tolerance, _FIRST_TOLERANCE)
        if codes.shape[1] > 1:
            for c in range(width):
                goals[c] = share**2 * squares[c]
            _subtract_others(values, weights, codes, shares, scales, goals)
        before, squares = squares, _column_dots(values, values, weights)
        clean = True
        for c in range(width):
            if squares[c] <= absorbed**2 * original[c]:
                squares[c] = 0.0
                for i in range(len(values)):
                    values[i, c] = 0.0
            elif squares[c] < 1e-3 * before[c]:
                clean = False
        if clean and (share == tolerance or codes.shape[1] == 1):
            return


@kernel
def side_by_side_products(columns: Stack, weights: Matrix) -> np.ndarray:
    """Return B columns of packed cross-products, of m × n × B `columns` under `weights`."""
    m, n, width = columns.shape
    out = np.zeros((m * (m + 1) // 2, width))
    for start in range(0, n, 64):  # A block of rows stays in the cache for all its products.
        at = 0
        for a in range(m):
            for b in range(a + 1):
                for i in range(np.uint64(start), np.uint64(min(start + 64, n))):
                    for c in range(width):
                        out[np.uint64(at), c] += weights[i, c] * columns[a, i, c] * columns[b, i, c]
                at += 1
    return out


@helper
def _mean_dummies(
    codes: np.ndarray, rows: np.ndarray, weights: np.ndarray, means: np.ndarray, met: np.ndarray
) -> tuple[float, int]:
    """Put the mean of D over `rows` in `means`, which was 0, and list its levels in `met`.

    Return the rows' weight, and the number of levels listed.
    """
    total, count = 0.0, 0
    for i in rows:
        total += weights[i]
    for i in rows:
        for f in range(1, codes.shape[1] * (weights[i] > 0)):
            if means[codes[i, f]] == 0:
                met[count] = codes[i, f]
                count += 1
            means[codes[i, f]] += max(weights[i] / total, 1e-300)
    return total, count


@kernel
def crossed_products(
    codes: IntegerMatrix, order: Integers, bounds: Integers, weights: Vector, levels: int
) -> np.ndarray:
    """Return D'WMD. The rows of the first factor's level a are order[bounds[a] : bounds[a + 1]]."""
    out, means, met = np.zeros((levels, levels)), np.zeros(levels), np.empty(levels, np.int64)
    for i in range(len(codes)):
        for f in range(1, codes.shape[1]):
            for g in range(1, codes.shape[1]):
                out[codes[i, f], codes[i, g]] += weights[i]
    for a in range(len(bounds) - 1):
        total, count = _mean_dummies(codes, order[bounds[a] : bounds[a + 1]], weights, means, met)
        for j in range(count):
            for k in range(count):
                out[met[j], met[k]] -= total * means[met[j]] * means[met[k]]
        for j in range(count):
            means[met[j]] = 0.0
    return out


@kernel
def crossed_leverage(
    codes: IntegerMatrix, order: Integers, bounds: Integers, weights: Vector, inverse: Matrix
) -> np.ndarray:
    """Return what the other factors add to each row's leverage: its weight times d' inverse d.

    Here d is the row of MD, and `inverse` is a generalized inverse of `crossed_products`.
    """
    out, met = np.zeros(len(codes)), np.empty(len(inverse), np.int64)
    means, pulls = np.zeros(len(inverse)), np.zeros(len(inverse))
    for a in range(len(bounds) - 1):
        rows, shared = order[bounds[a] : bounds[a + 1]], 0.0
        count = _mean_dummies(codes, rows, weights, means, met)[1]
        for j in range(count):
            pull = 0.0
            for k in range(count):
                pull += inverse[met[j], met[k]] * means[met[k]]
            pulls[met[j]] = pull
            shared += pull * means[met[j]]
        for i in rows:
            form = shared
            for f in range(1, codes.shape[1]):
                form -= 2 * pulls[codes[i, f]]
                for g in range(1, codes.shape[1]):
                    form += inverse[codes[i, f], codes[i, g]]
            out[i] = weights[i] * form
        for j in range(count):
            means[met[j]] = 0.0
    return out
