"""Trimmed means of sorted rows, in one pass over the rows that are kept."""

from __future__ import annotations

import numpy as np

import resample_engine as rs

Matrix = rs.compiling.Matrix

_STRIDE = 64
"""The search for a cut passes over this many rows at a time, since their sum compiles to SIMD."""


@rs.compiling.summing
def _total(weights: np.ndarray) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i]
    return total


@rs.compiling.summing
def _moments(values: np.ndarray, weights: np.ndarray, origin: float) -> tuple[float, float]:
    """The weighted sums of the distances from `origin`, and of their squares."""
    first = second = 0.0
    for i in range(len(values)):
        term = weights[i] * (values[i] - origin)
        first += term
        second += term * (values[i] - origin)
    return first, second


@rs.compiling.helper
def _first_kept(weights: np.ndarray, cut: float, step: int) -> tuple[int, float]:
    """The first row that outlasts `cut`, going up or down by `step`, and what it has left."""
    n, rows, passed = len(weights), 0, 0.0
    limit = cut * (1 + 1e-12)  # Fractional weights that add up to the cut may round above it.
    while rows + _STRIDE < n:
        start = rows if step > 0 else n - rows - _STRIDE
        more = _total(weights[start : start + _STRIDE])
        if passed + more > limit:
            break
        rows, passed = rows + _STRIDE, passed + more
    row = rows if step > 0 else n - 1 - rows
    while passed + weights[row] <= limit and 0 <= row + step < n:
        row, passed = row + step, passed + weights[row]
    return row, passed + weights[row] - cut


@rs.compiling.kernel
def _trim(values: Matrix, weights: Matrix, trim: float, fewer: int) -> np.ndarray:
    """Cut each resample as if it had `fewer` rows less than it has.

    The results, each of length B, are the lowest and highest values that are kept, the weight
    that is kept, the trimmed mean less the lowest value, and the Winsorized sum of squares.
    """
    out = np.full((5, len(weights)), np.nan)
    for b in range(len(weights)):
        v, w = values[b % len(values)], weights[b]
        total = _total(w)
        if not total > 0:
            continue
        whole = np.rint(total)
        cut = np.floor(trim * ((whole if abs(total - whole) < 1e-12 * total else total) - fewer))
        low, _ = _first_kept(w, cut, 1)
        high, last = _first_kept(w, cut, -1)
        span, kept = v[high] - v[low], total - 2 * cut
        first, second = _moments(v[low + 1 : high], w[low + 1 : high], v[low])
        first, second = first + last * span, second + (last + cut) * span * span
        out[0, b], out[1, b], out[2, b], out[3, b] = v[low], v[high], kept, first / kept
        out[4, b] = max(second - (first + cut * span) ** 2 / total, 0.0)
    return out


def mean(trim: float, rows: rs.Ordered) -> np.ndarray:
    """The mean without the share `trim` of the weight, rounded down, at each end."""
    lowest, _, _, offset, _ = _trim(rows.values, rows.weights, trim, 0)
    return lowest + offset


def mean_left_out(trim: float, rows: rs.Ordered) -> np.ndarray:
    """Leaving out a row that is trimmed takes the nearest value that is kept out of the mean."""
    lowest, highest, kept, offset, _ = _trim(rows.values, rows.weights, trim, 1)
    lost = rows.values[0].clip(lowest, highest) - lowest
    return lowest + (offset + (offset - lost) / (kept - 1))


def summaries(trim: float, *groups: rs.Ordered) -> list[rs.Summary]:
    """Summaries that turn Student's and Welch's formulas into Yuen's.

    The mean is the trimmed mean, the size is the number of values kept, and the sum of squares is
    the Winsorized one.
    """
    each = [_trim(rows.values, rows.weights, trim, 0)[..., None] for rows in groups]
    origin = each[0][0]
    return [
        rs.Summary(kept, origin, lowest - origin + offset, {2: squares / kept})
        for lowest, _, kept, offset, squares in each
    ]
