"""Passes over sorted rows. An array with a single row serves every resample."""

import numpy as np

from ..compiling import IntegerMatrix, Matrix, kernel


@kernel
def gathered(tile: Matrix, places: IntegerMatrix) -> np.ndarray:
    """Each replicate's numbers in each of several orders: (replicates · orders) × rows."""
    out = np.empty((len(tile) * len(places), places.shape[1]))
    for j in range(len(out)):
        numbers, order, target = tile[j // len(places)], places[j % len(places)], out[j]
        for i in range(len(order)):
            target[i] = numbers[np.uint64(order[i])]
    return out


@kernel
def area_under_curve(scores: Matrix, weights: Matrix, positive: Matrix) -> np.ndarray:
    """The share of pairs in which the positive row has the higher score, with ties as half.

    The loop has no branches, since ties that come at random would make them hard to predict.
    """
    out = np.empty(len(weights))
    for b in range(len(out)):
        s, w, p = scores[b % len(scores)], weights[b], positive[b % len(positive)]
        ones = zeros = ones_below = zeros_below = lead = 0.0
        previous = s[0]
        for i in range(len(w)):
            new, previous = s[i] != previous, s[i]
            ones_below = ones if new else ones_below
            zeros_below = zeros if new else zeros_below
            one = w[i] * p[i]
            lead += one * zeros_below - (w[i] - one) * ones_below
            ones, zeros = ones + one, zeros + (w[i] - one)
        share = lead / (ones * zeros)
        # Under fractional weights, a perfect ranking may miss its end by rounding.
        out[b] = (1 + (np.sign(share) if abs(share) > 1 - 1e-13 else share)) / 2
    return out


@kernel
def average_precision(scores: Matrix, weights: Matrix, positive: Matrix) -> np.ndarray:
    """The positive rows' mean precision, each with its own score as the threshold."""
    out = np.empty(len(weights))
    for b in range(len(out)):
        s, w, p = scores[b % len(scores)], weights[b], positive[b % len(positive)]
        hits = claimed = counted = missed = 0.0
        for j in range(len(w)):
            i = np.uint64(len(w) - 1 - j)
            hits, claimed = hits + w[i] * p[i], claimed + w[i]
            last = s[i] != s[i - np.uint64(i > 0)] or i == 0
            reached = hits if last else counted
            missed += (reached - counted) * (claimed - hits) / max(claimed, 1e-300)
            counted = reached
        out[b] = 1 - missed / hits if claimed > hits else np.nan
    return out
