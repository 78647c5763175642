"""Passes over sorted rows. An array with a single row serves every resample."""

import numpy as np

from ..compiling import IntegerMatrix, Matrix, helper, kernel


@kernel
def gathered(tile: Matrix, places: IntegerMatrix) -> np.ndarray:
    """Each replicate's numbers in each of several orders: (replicates · orders) × rows."""
    out = np.empty((len(tile) * len(places), places.shape[1]))
    for j in range(len(out)):
        numbers, order, target = tile[j // len(places)], places[j % len(places)], out[j]
        for i in range(len(order)):
            target[i] = numbers[np.uint64(order[i])]
    return out


@helper
def _lead(s: np.ndarray, w: np.ndarray, p: np.ndarray) -> float:
    """The share of pairs that are ordered rightly, less that of those ordered wrongly.

    The loop has no branches, since ties that come at random would make them hard to predict.
    """
    ones = zeros = ones_below = zeros_below = lead = 0.0
    previous = s[0]
    for i in range(len(w)):
        new, previous = s[i] != previous, s[i]
        ones_below = ones if new else ones_below
        zeros_below = zeros if new else zeros_below
        one = w[i] * p[i]
        lead += one * zeros_below - (w[i] - one) * ones_below
        ones, zeros = ones + one, zeros + (w[i] - one)
    return lead / (ones * zeros)


@helper
def _untied_lead(w: np.ndarray, p: np.ndarray) -> float:
    """`_lead` where no scores tie. Taking two rows at a time halves each chain of additions."""
    ones = zeros = won = 0.0
    for i in range(len(w) // 2):
        one, next_one = w[2 * i] * p[2 * i], w[2 * i + 1] * p[2 * i + 1]
        zero, both = w[2 * i] - one, one + next_one
        won += both * zeros + next_one * zero
        ones, zeros = ones + both, zeros + (zero + (w[2 * i + 1] - next_one))
    if len(w) % 2:
        one = w[-1] * p[-1]
        won, ones, zeros = won + one * zeros, ones + one, zeros + (w[-1] - one)
    return 2 * won / (ones * zeros) - 1


@kernel
def area_under_curve(scores: Matrix, weights: Matrix, positive: Matrix) -> np.ndarray:
    """The share of pairs in which the positive row has the higher score, with ties as half."""
    out, ties = np.empty(len(weights)), 0
    for b in range(len(out)):
        s, w, p = scores[b % len(scores)], weights[b], positive[b % len(positive)]
        if b == 0 or len(scores) > 1:
            ties = 0
            for i in range(len(s) - 1):
                ties += s[i] == s[i + 1]
        share = _lead(s, w, p) if ties else _untied_lead(w, p)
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
