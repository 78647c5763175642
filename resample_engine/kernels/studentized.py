"""Counts of extreme t values for many columns, from matrix products in single precision.

Single precision is only a screen. A value that its rounding error could put on either side of a
threshold, or that may be the largest so far, is computed again in double precision. So the counts
do not depend on the last bits of the products.
"""

from typing import Annotated

import numba
import numpy as np

from ..compiling import IntegerMatrix, Integers, Matrix, Output, Stack, helper, kernel, summing

Singles = Annotated[np.ndarray, numba.types.Array(numba.float32, 2, "C", readonly=True)]

HEIGHT = 256
"""The replicates in a tile."""

LARGEST = 1e6
"""A larger t counts as this one, since the variance that it is divided by has cancelled."""

# The columns of `limits`, and the rows of the counts.
BASE, OBSERVED, TOLERANCE, MEAN, SCALE, LEAST, FLOOR = range(7)
ABOVE, BELOW, UNDEFINED, HITS, FAILED = range(5)


@summing
def _dot(weights: np.ndarray, column: np.ndarray) -> float:
    total = 0.0
    for i in range(len(column)):
        total += weights[i] * column[i]
    return total


@summing
def _dot_squares(weights: np.ndarray, column: np.ndarray) -> float:
    total = 0.0
    for i in range(len(column)):
        total += weights[i] * column[i] * column[i]
    return total


@helper
def _exact(
    moved: np.ndarray, b: int, factors: np.ndarray, column: np.ndarray, base: float
) -> float:
    """Return the t of replicate `b`, which is NaN where it would be 0 / 0."""
    count = len(factors)
    if len(moved) > count * HEIGHT:
        base += _dot_squares(moved[count * HEIGHT + b], column)
    numerator = _dot(moved[b], column)
    variance = base + factors[0] * numerator**2
    for r in range(1, count):
        variance += factors[r] * _dot(moved[r * HEIGHT + b], column) ** 2
    if variance <= 1e-14 * base:
        return np.sign(numerator) * LARGEST if abs(numerator) > 1e-7 else np.nan
    return min(max(numerator / np.sqrt(variance), -LARGEST), LARGEST)


@helper
def _move(weights: np.ndarray, tile: np.ndarray, flips: bool, out: np.ndarray) -> None:
    for r in range(len(weights)):
        for b in range(len(tile)):
            row = out[r * HEIGHT + b]
            for i in range(len(row) if flips else 0):
                row[i] = weights[r, i] * tile[b, i]
            for i in range(0 if flips else len(row)):
                row[i] = weights[r, np.uint32(tile[b, i])]


@helper
def _screen(
    numerators: np.ndarray,
    variances: np.ndarray,
    largest: np.ndarray,
    limits: np.ndarray,
    errors: np.ndarray,
    absolute: bool,
    folded: bool,
    unclear: np.ndarray,
) -> tuple[int, int]:
    """Return how many values are clearly above the observed one, and how many are unclear."""
    single = np.float32
    observed, tolerance = single(limits[OBSERVED]), single(limits[TOLERANCE])
    mean, scale, floor = single(limits[MEAN]), single(limits[SCALE]), single(limits[FLOOR])
    numerator_error, variance_error = single(errors[0]), single(errors[1])
    above = count = np.int32(0)
    for b in range(HEIGHT):
        inverse = single(1) / np.sqrt(variances[b])
        t = numerators[b] * inverse
        error = (numerator_error + abs(t) * variance_error * inverse) * inverse + tolerance
        excess = (abs(t) if absolute else t) - observed
        score = (t - mean) * scale
        score = (abs(score) if folded else score) + error * abs(scale)
        clear = (abs(excess) > error) & (variances[b] > variance_error + variance_error)
        clear &= (score < largest[b]) | (score < floor)
        above = np.int32(above + np.int32(clear & (excess > 0)))
        count = np.int32(count + np.int32(not clear))
        unclear[b] = not clear
    return int(above), int(count)


@kernel
def count_extremes(
    out: Output,
    tile: Matrix,
    flips: bool,
    weights: Stack,
    factors: Matrix,
    errors: Matrix,
    columns: Matrix,
    singles: Singles,
    squares: Singles,
    runs: IntegerMatrix,
    slots: Integers,
    terms: Integers,
    limits: Matrix,
    absolute: bool,
    folded: bool,
) -> None:
    """Add the counts of a tile of up to `HEIGHT` replicates to `out`.

    `columns` are in the order of step-down max-T. `singles` and their `squares` are the same in
    single precision, but within each block they are sorted by term: `runs` has the bounds of each
    block's terms, and `slots` has each column's place in its block. `absolute` says that absolute
    values are counted, and `folded` that max-T takes those of the scores.
    """
    height, n = tile.shape
    count = factors.shape[1]
    linear, widest = count * HEIGHT, runs[0, -1]
    moved = np.zeros((len(weights), weights.shape[1] * HEIGHT, n))
    for term in range(len(weights)):
        _move(weights[term], tile, flips, moved[term])
    rounded = moved.astype(np.float32)
    products = np.empty((widest, linear), np.float32)
    summed_squares = np.zeros((widest, HEIGHT), np.float32)
    variances, unclear = np.empty(HEIGHT, np.float32), np.zeros(HEIGHT, np.uint8)
    words = unclear.view(np.uint64)
    largest, near_largest = np.full(HEIGHT, -np.inf), np.full(HEIGHT, -np.inf, np.float32)
    failed = np.zeros(HEIGHT)
    for run in runs:
        for term in range(len(weights)):
            low, high = run[term], run[term + 1]
            own = slice(low - run[0], high - run[0])
            if high > low:
                np.dot(singles[low:high], rounded[term, :linear].T, products[own])
            if high > low and len(squares):
                np.dot(squares[low:high], rounded[term, linear:].T, summed_squares[own])
        for j in range(run[0], run[-1]):
            term, limit, sums = terms[j], limits[j], products[slots[j]]
            base, own_squares = np.float32(limit[BASE]), summed_squares[slots[j] * len(squares[:1])]
            factor = np.float32(factors[term, 0])
            for b in range(HEIGHT):
                variances[b] = base + own_squares[b] + factor * sums[b] * sums[b]
            for r in range(1, count):
                factor, others = np.float32(factors[term, r]), sums[r * HEIGHT :]
                for b in range(HEIGHT):
                    variances[b] += factor * others[b] * others[b]
            for b in range(height, HEIGHT):  # A place without a replicate is never clear.
                variances[np.uint64(b)] = 0
            above, pending = _screen(
                sums, variances, near_largest, limit, errors[term], absolute, folded, unclear
            )
            below, least, hits = HEIGHT - above - pending, limit[LEAST], 0
            for word in range(HEIGHT // 8 if pending else 0):
                if not words[word]:
                    continue
                for b in range(8 * word, min(8 * word + 8, height)):
                    if not unclear[b]:
                        continue
                    t = _exact(moved[term], b, factors[term], columns[j], limit[BASE])
                    if t != t:
                        out[UNDEFINED, j] += 1
                        failed[b] = 1
                        hits -= largest[b] >= least
                        continue
                    excess = (abs(t) if absolute else t) - limit[OBSERVED]
                    above += excess >= -limit[TOLERANCE]
                    below += excess <= limit[TOLERANCE]
                    score = (t - limit[MEAN]) * limit[SCALE]
                    largest[b] = max(largest[b], abs(score) if folded else score)
                    near_largest[b] = largest[b]
            for b in range(HEIGHT):
                hits += largest[b] >= least
            out[ABOVE, j] += above
            out[BELOW, j] += below
            out[HITS, j] += hits
    out[FAILED, 0] += failed.sum()
