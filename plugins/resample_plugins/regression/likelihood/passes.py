"""Compiled passes over the rows of a model with a linear predictor. `z` is columns × rows."""

import math

import numpy as np

import resample_engine as rs

kernel, helper, summing = rs.compiling.kernel, rs.compiling.helper, rs.compiling.summing

LOGIT, POISSON, LOG_GAMMA = range(3)
"""The pairs of a family and a link whose derivatives are compiled."""

BLOCK = 512
"""Rows are taken in blocks that stay in the cache from one loop to the next."""

SHARED_BLOCK = 256
"""A block is shorter if it holds the linear predictors of a batch of fits."""

_TAYLOR = np.array([1 / math.factorial(k) for k in range(14)])
_LOG_TWO = 0.693147180369123816490, 1.90821492927058770002e-10  # The first has few enough bits.
_ROUNDER = 1.5 * 2**52


@summing
def _small_exp(x: float) -> float:
    """The series, as two shorter chains of operations that the processor can overlap."""
    even = odd = 0.0
    for k in range(6, 0, -1):
        even, odd = (even + _TAYLOR[2 * k]) * (x * x), (odd + _TAYLOR[2 * k + 1]) * (x * x)
    return 1 + (even + x * (1 + odd))


@helper
def exp(x: float) -> float:
    """As 2ᵏ exp(x - k log 2), which unlike `math.exp` runs in SIMD lanes. It does not overflow."""
    x = min(max(x, -708.0), 708.0)
    shifted = x * (1 / math.log(2)) + _ROUNDER  # Its last bits are k.
    k = shifted - _ROUNDER
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return power * _small_exp(x - k * _LOG_TWO[0] - k * _LOG_TWO[1])


@summing
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def combine(z: np.ndarray, first: int, step: np.ndarray, out: np.ndarray) -> None:
    """Add `step` times the rows from `first` to `out`. Four columns at once save on stores."""
    last, end = len(z) - 1, first + len(out)
    for j in range(0, len(z), 4):
        a, b = z[j, first:end], z[min(j + 1, last), first:end]
        c, d = z[min(j + 2, last), first:end], z[min(j + 3, last), first:end]
        p, q = step[j], step[j + 1] if j < last else 0.0
        r, s = step[j + 2] if j + 1 < last else 0.0, step[j + 3] if j + 2 < last else 0.0
        for i in range(len(out)):
            out[i] += p * a[i] + q * b[i] + (r * c[i] + s * d[i])


@summing
def _eight_dots(u: np.ndarray, v: np.ndarray, z: np.ndarray, k: int, first: int) -> tuple:
    """The products of `u` and of `v` with four columns from k. Sharing them saves on loads."""
    last, end = len(z) - 1, first + len(u)
    a, b = z[k, first:end], z[min(k + 1, last), first:end]
    c, d = z[min(k + 2, last), first:end], z[min(k + 3, last), first:end]
    ua = ub = uc = ud = va = vb = vc = vd = 0.0
    for i in range(len(u)):
        ua, ub, uc, ud = ua + u[i] * a[i], ub + u[i] * b[i], uc + u[i] * c[i], ud + u[i] * d[i]
        va, vb, vc, vd = va + v[i] * a[i], vb + v[i] * b[i], vc + v[i] * c[i], vd + v[i] * d[i]
    return (ua, ub, uc, ud), (va, vb, vc, vd)


@helper
def add_products(
    z: np.ndarray, first: int, by: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Add the cross-products of the rows from `first`, weighted `by`, to a lower triangle."""
    last, end = len(z) - 1, first + len(by)
    u, v = work[0, : len(by)], work[1, : len(by)]
    for j in range(0, len(z), 2):
        this, following = z[j, first:end], z[min(j + 1, last), first:end]
        for i in range(len(by)):
            u[i], v[i] = by[i] * this[i], by[i] * following[i]
        for k in range(0, j + 1, 4):
            upper, lower = _eight_dots(u, v, z, k, first)
            for m in range(min(4, len(z) - k)):
                out[j, k + m] += upper[m]
                if j < last:
                    out[j + 1, k + m] += lower[m]


@helper
def mirror(lower: np.ndarray) -> None:
    for j in range(len(lower)):
        for k in range(j):
            lower[k, j] = lower[j, k]


@kernel
def narrow_products(z: rs.compiling.Matrix, weights: rs.compiling.Matrix) -> np.ndarray:
    """The cross-products under each row of `weights`."""
    out, work = np.zeros((len(weights), len(z), len(z))), np.empty((2, BLOCK))
    for b in range(len(weights)):
        for first in range(0, z.shape[1], BLOCK):
            by = weights[b, first : first + BLOCK]
            if by[0] or dot(by, by):
                add_products(z, first, by, work, out[b])
        mirror(out[b])
    return out


@helper
def _derive(family: int, y: np.ndarray, w: np.ndarray, eta: np.ndarray, curve: np.ndarray) -> None:
    if family == LOGIT:
        for i in range(len(y)):
            odds = exp(eta[i])
            rest = 1 / (1 + odds)  # Subtracting the mean from 1 would hide separation.
            mean = odds * rest
            eta[i], curve[i] = w[i] * (y[i] * rest - (1 - y[i]) * mean), w[i] * mean * rest
    elif family == POISSON:
        for i in range(len(y)):
            mean = w[i] * exp(eta[i])
            eta[i], curve[i] = w[i] * y[i] - mean, mean
    else:
        for i in range(len(y)):
            ratio = w[i] * y[i] * exp(-eta[i])
            eta[i], curve[i] = ratio - w[i], ratio


@kernel
def derivatives(
    family: int,
    y: rs.compiling.Vector,
    weights: rs.compiling.Matrix,
    etas: rs.compiling.Output,
    curvatures: rs.compiling.Output,
) -> None:
    """Replace the linear predictors `etas` by the first derivatives of the weighted log-likelihood.

    `curvatures` is set to minus the second derivatives. If it has one row, it keeps only the last.
    """
    for b in range(len(etas)):
        _derive(family, y, weights[b], etas[b], curvatures[min(b, len(curvatures) - 1)])


@kernel
def total_scores(
    family: int,
    z: rs.compiling.Matrix,
    y: rs.compiling.Vector,
    offset: rs.compiling.Vector,
    thetas: rs.compiling.Matrix,
    weights: rs.compiling.Matrix,
    curvatures: rs.compiling.Output,
) -> np.ndarray:
    """Return the total scores of each fit. A block of rows stays in the cache for all the fits.

    `offset` may be empty. So may `curvatures`, which is otherwise set as by `derivatives`.
    """
    totals, product = np.zeros(thetas.shape), np.empty(thetas.shape)
    block, spare = np.empty(len(z) * SHARED_BLOCK), np.empty(SHARED_BLOCK)
    work = np.empty(len(thetas) * SHARED_BLOCK)
    for first in range(0, len(y), SHARED_BLOCK):
        end = min(first + SHARED_BLOCK, len(y))
        columns = block[: len(z) * (end - first)].reshape(len(z), -1)
        etas = work[: len(thetas) * (end - first)].reshape(len(thetas), -1)
        known = offset[first:end]
        for j in range(len(z)):
            source, target = z[j, first:end], columns[j]
            for i in range(len(source)):
                target[i] = source[i]
        np.dot(thetas, columns, etas)
        for b in range(len(thetas)):
            eta = etas[b]
            for i in range(len(known)):
                eta[i] += known[i]
            curve = curvatures[b, first:end] if len(curvatures) else spare[: end - first]
            _derive(family, y[first:end], weights[b, first:end], eta, curve)
        np.dot(etas, columns.T, product)
        totals += product
    return totals


@kernel
def total_score(
    family: int,
    z: rs.compiling.Matrix,
    y: rs.compiling.Vector,
    offset: rs.compiling.Vector,
    theta: rs.compiling.Vector,
    weights: rs.compiling.Vector,
    curvatures: rs.compiling.Output,
) -> np.ndarray:
    """The total score of a single fit, which reads `z` once where matrix products read it twice.

    `offset` may be empty. So may `curvatures`, whose one row is otherwise set as by `derivatives`.
    """
    total, work = np.zeros(len(z)), np.empty((2, BLOCK))
    for first in range(0, len(y), BLOCK):
        end = min(first + BLOCK, len(y))
        w, eta, known = weights[first:end], work[0, : end - first], offset[first:end]
        curve = curvatures[0, first:end] if len(curvatures) else work[1, : end - first]
        if dot(w, w) == 0:
            curve[:] = 0
            continue
        eta[:] = 0
        for i in range(len(known)):
            eta[i] = known[i]
        combine(z, first, theta, eta)
        _derive(family, y[first:end], w, eta, curve)
        for j in range(len(z)):
            total[j] += dot(eta, z[j, first:end])
    return total
