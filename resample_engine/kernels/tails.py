"""The passes over a test's replicates: for its p-values and its interval, and for max-T."""

import numpy as np

from ..compiling import Integers, Matrix, Vector, helper, kernel

_ROWS = 4
"""How many replicates are taken at once, so that each column's totals are fetched less often."""


@helper
def _value(replicates: np.ndarray, b: int, j: int) -> float:
    """NaN past the last replicate."""
    value = replicates[np.uint64(min(b, len(replicates) - 1)), j]
    return value if b < len(replicates) else np.nan


@kernel
def tail_counts(replicates: Matrix, least: Vector, most: Vector, absolute: bool) -> np.ndarray:
    """For each column, how many values reach `least`, are at most `most`, and are not NaN."""
    out = np.zeros((3, len(least)))
    for first in range(0, len(replicates), _ROWS):
        for j in range(len(least)):
            above = below = usable = 0.0
            for b in range(_ROWS):
                value = _value(replicates, first + b, j)
                value = abs(value) if absolute else value
                above += value >= least[j]
                below += value <= most[j]
                usable += value == value
            out[0, j] += above
            out[1, j] += below
            out[2, j] += usable
    return out


@kernel
def finite_sums(replicates: Matrix, centre: Vector, scale: Vector) -> np.ndarray:
    """For each column's finite values, centred and scaled: their count, sum and sum of squares."""
    out = np.zeros((3, len(centre)))
    for first in range(0, len(replicates), _ROWS):
        for j in range(len(centre)):
            count = total = squares = 0.0
            for b in range(_ROWS):
                value = (_value(replicates, first + b, j) - centre[j]) * scale[j]
                finite = abs(value) < np.inf
                value = value if finite else 0.0
                count += finite
                total += value
                squares += value * value
            out[0, j] += count
            out[1, j] += total
            out[2, j] += squares
    return out


@helper
def _step(largest: float, score: float, least: float) -> tuple[float, int]:
    largest = score if score > largest else largest
    return largest, int((largest >= least) & (score == score))


@kernel
def step_down_hits(
    replicates: Matrix, mean: Vector, scale: Vector, absolute: bool, order: Integers, least: Vector
) -> np.ndarray:
    """For the j-th column in `order`, how often the largest score so far reaches `least[j]`.

    A score is (replicate - mean) × scale. A replicate in which the column is NaN does not count.
    """
    hits, scores = np.zeros(len(order), np.int64), np.empty((_ROWS, len(mean)))
    for first in range(0, len(replicates), _ROWS):
        for b in range(_ROWS):
            for j in range(len(mean)):
                score = (_value(replicates, first + b, j) - mean[j]) * scale[j]
                scores[b, j] = abs(score) if absolute else score
        p = q = r = s = -np.inf
        for j in range(len(order)):
            column = np.uint64(order[j])
            p, p_hit = _step(p, scores[0, column], least[j])
            q, q_hit = _step(q, scores[1, column], least[j])
            r, r_hit = _step(r, scores[2, column], least[j])
            s, s_hit = _step(s, scores[3, column], least[j])
            hits[j] += p_hit + q_hit + r_hit + s_hit
    return hits


@kernel
def ratios_at(terms: Matrix, share: Vector, bend: Vector) -> np.ndarray:
    """Each replicate's t at some null values, as k × B, from the 5k × B `terms` of their curves."""
    out = np.empty((len(share), terms.shape[1]))
    for j in range(len(share)):
        start, slope, variance = terms[5 * j], terms[5 * j + 1], terms[5 * j + 2]
        rise, curvature = terms[5 * j + 3], terms[5 * j + 4]
        along, across, row = share[j], bend[j], out[j]
        for b in range(len(row)):
            squared = max(variance[b] + along * rise[b] + across * curvature[b], 0.0)
            row[b] = (start[b] + along * slope[b]) / np.sqrt(squared)
    return out
