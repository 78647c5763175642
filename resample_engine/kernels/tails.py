"""The passes over a test's replicates: for its p-values, and for step-down max-T."""

import numpy as np

from .compile import Integers, Matrix, Vector, kernel


@kernel
def tail_counts(replicates: Matrix, least: Vector, most: Vector, absolute: bool) -> np.ndarray:
    """For each column, how many values reach `least`, are at most `most`, and are not NaN."""
    above, below, usable = np.zeros(len(least)), np.zeros(len(least)), np.zeros(len(least))
    for b in range(len(replicates)):
        for j in range(len(least)):
            value = abs(replicates[b, j]) if absolute else replicates[b, j]
            above[j] += value >= least[j]
            below[j] += value <= most[j]
            usable[j] += value == value
    return np.stack((above, below, usable))


@kernel
def finite_sums(replicates: Matrix, centre: Vector, scale: Vector) -> np.ndarray:
    """For each column's finite values, centred and scaled: their count, sum and sum of squares."""
    counts, sums, squares = np.zeros(len(centre)), np.zeros(len(centre)), np.zeros(len(centre))
    for b in range(len(replicates)):
        for j in range(len(centre)):
            value = (replicates[b, j] - centre[j]) * scale[j]
            finite = abs(value) < np.inf
            value = value if finite else 0.0
            counts[j] += finite
            sums[j] += value
            squares[j] += value * value
    return np.stack((counts, sums, squares))


@kernel
def step_down_hits(
    replicates: Matrix, mean: Vector, scale: Vector, absolute: bool, order: Integers, least: Vector
) -> np.ndarray:
    """For the j-th column in `order`, how often the largest score so far reaches `least[j]`.

    A score is (replicate - mean) × scale. A replicate in which the column is NaN does not count.
    """
    hits, scores = np.zeros(len(order), np.int64), np.empty(len(mean))
    for b in range(len(replicates)):
        for j in range(len(mean)):
            score = (replicates[b, j] - mean[j]) * scale[j]
            scores[j] = abs(score) if absolute else score
        largest = -np.inf
        for j in range(len(order)):
            score = scores[np.uint64(order[j])]
            largest = score if score > largest else largest
            hits[j] += (largest >= least[j]) & (score == score)
    return hits
