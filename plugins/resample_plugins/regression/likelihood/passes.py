"""The compiled passes over the rows of a generalized linear model. `z` is columns × rows."""

import math

import numpy as np

import resample_engine as rs

from .families import INVERSE_GAMMA, LOG_GAMMA, LOGIT, POISSON

kernel, helper, summing = rs.compiling.kernel, rs.compiling.helper, rs.compiling.summing

_LOGIT, _POISSON, _LOG_GAMMA = LOGIT.code, POISSON.code, LOG_GAMMA.code
_INVERSE = INVERSE_GAMMA.code

_BLOCK = 512
"""Rows are taken in blocks that stay in the cache from one loop to the next."""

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
def _exp(x: float) -> float:
    """As 2ᵏ exp(x - k log 2), which unlike `math.exp` runs in SIMD lanes. It does not overflow."""
    x = min(max(x, -708.0), 708.0)
    shifted = x * (1 / math.log(2)) + _ROUNDER  # Its last bits are k.
    k = shifted - _ROUNDER
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return power * _small_exp(x - k * _LOG_TWO[0] - k * _LOG_TWO[1])


@helper
def _derivatives(
    family: int, eta: np.ndarray, y: np.ndarray, score: np.ndarray, curvature: np.ndarray
) -> None:
    """The first derivative of each row's log-likelihood, and minus the second."""
    rows = range(len(y))
    if family == _LOGIT:
        for i in rows:
            mean = 1 / (1 + _exp(-eta[i]))
            score[i], curvature[i] = y[i] - mean, mean * (1 - mean)
    elif family == _POISSON:
        for i in rows:
            mean = _exp(eta[i])
            score[i], curvature[i] = y[i] - mean, mean
    elif family == _LOG_GAMMA:
        for i in rows:
            ratio = y[i] * _exp(-eta[i])
            score[i], curvature[i] = ratio - 1, ratio
    elif family == _INVERSE:
        for i in rows:
            mean = 1 / eta[i] if eta[i] > 0 else np.nan
            score[i], curvature[i] = mean - y[i], mean * mean


@summing
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def _combine(z: np.ndarray, first: int, step: np.ndarray, out: np.ndarray) -> None:
    """Sets `out` to `step` times the rows from `first`. Four columns at once save on stores."""
    out[:] = 0
    last, end = len(z) - 1, first + len(out)
    for j in range(0, len(z), 4):
        a, b = z[j, first:end], z[min(j + 1, last), first:end]
        c, d = z[min(j + 2, last), first:end], z[min(j + 3, last), first:end]
        p, q = step[j], step[j + 1] if j < last else 0.0
        r, s = step[j + 2] if j + 1 < last else 0.0, step[j + 3] if j + 2 < last else 0.0
        for i in range(len(out)):
            out[i] += p * a[i] + q * b[i] + (r * c[i] + s * d[i])


@kernel
def advance(
    family: int,
    z: rs.compiling.Matrix,
    y: rs.compiling.Vector,
    weights: rs.compiling.Vector,
    eta: rs.compiling.Vector,
    step: rs.compiling.Vector,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Add `step` to the coefficients behind the linear predictors `eta`.

    Returns the new predictors, scores and curvatures as three rows; the gradient; and the most
    that a predictor moved, or under the inverse link, the most for its size.
    """
    out, gradient = np.empty((3, len(y))), np.zeros(len(z))
    work, largest = np.empty(_BLOCK), np.zeros(_BLOCK)
    for first in range(0, len(y), _BLOCK):
        end = min(first + _BLOCK, len(y))
        old, new = eta[first:end], out[0, first:end]
        w, change = weights[first:end], work[: end - first]
        score, curvature = out[1, first:end], out[2, first:end]
        if _dot(w, w) == 0:
            for i in range(len(w)):
                new[i] = score[i] = curvature[i] = 0.0
            continue
        _combine(z, first, step, change)
        for i in range(len(w)):
            new[i] = old[i] + change[i]
            moved = abs(change[i] / old[i] if family == _INVERSE else change[i])
            largest[i] = moved if moved > largest[i] else largest[i]
        _derivatives(family, new, y[first:end], score, curvature)
        for i in range(len(w)):
            change[i] = w[i] * score[i] if w[i] else 0.0
        for j in range(len(z)):
            gradient[j] += _dot(change, z[j, first:end])
    reach = 0.0
    for i in range(min(_BLOCK, len(y))):
        reach = max(reach, largest[i])
    return out, gradient, reach


@kernel
def narrow_gram(
    z: rs.compiling.Matrix, weights: rs.compiling.Vector, values: rs.compiling.Vector
) -> np.ndarray:
    """The cross-products, with each row weighted by its weight and its value."""
    out, work = np.zeros((len(z), len(z))), np.empty((2, _BLOCK))
    for first in range(0, len(weights), _BLOCK):
        end = min(first + _BLOCK, len(weights))
        w, v, both, scaled = weights[first:end], values[first:end], work[0], work[1, : end - first]
        for i in range(len(w)):
            both[i] = w[i] * v[i] if w[i] else 0.0
        for j in range(len(z)):
            column = z[j, first:end]
            for i in range(len(w)):
                scaled[i] = both[i] * column[i]
            for k in range(j + 1):
                out[k, j] = out[j, k] = out[j, k] + _dot(scaled, z[k, first:end])
    return out


@kernel
def drawn_columns(rows: rs.compiling.Matrix, weights: rs.compiling.Vector) -> np.ndarray:
    """The columns of those `rows` that have weight, and last the weights."""
    drawn, count = np.empty(len(rows) + 1, np.uint64), np.uint64(0)
    for i in range(len(rows)):
        drawn[count] = i
        count += np.uint64(weights[i] > 0)
    out = np.empty((rows.shape[1] + 1, int(count)))
    for first in range(0, int(count), 64):
        some = drawn[first : min(first + 64, int(count))]
        for j in range(rows.shape[1]):
            column = out[j, first:]
            for i in range(len(some)):
                column[i] = rows[some[i], j]
    for i in range(int(count)):
        out[-1, i] = weights[drawn[i]]
    return out
