"""Counting the rows that repeat, and drawing new counts for them with one variate each."""

import math

import numpy as np

from ..compiling import Integers, Matrix, Vector, helper, kernel
from .random import GOLDEN, draws_to_left, open_stream
from .weights import SHORT, left_share

HEAVY = SHORT
"""One binomial takes about as long as drawing this many rows."""

_FEW, _STRETCH = 16, 1024


@helper
def _hash(value: int, code: int) -> np.uint64:
    """A word whose high bits depend on all of the key's."""
    bits = np.uint64(value) + np.uint64(code) * GOLDEN
    return (bits ^ (bits >> np.uint64(32))) * GOLDEN


@helper
def _surely_more(values: np.ndarray, codes: np.ndarray, most: int) -> bool:
    """Whether more than `most` keys hash to different bits, of a set that stays in the cache."""
    width = 9 + int(math.log2(most // 64 + 2))
    seen, count = np.zeros(1 << (width - 6), np.uint64), np.uint64(0)
    for i in range(len(values)):
        bit = _hash(values[i], codes[i] if len(codes) else 0) >> np.uint64(64 - width)
        at, place = bit >> np.uint64(6), bit & np.uint64(63)
        count += ~(seen[at] >> place) & np.uint64(1)
        seen[at] |= np.uint64(1) << place
        if count > most:
            return True
    return False


@helper
def _slot(slots: np.ndarray, shift: np.uint64, value: int, code: int) -> np.uint64:
    """The place in the hash table that has this key, or else the empty one where it belongs."""
    at = _hash(value, code) >> shift
    while slots[at, 3] and (slots[at, 0] != value or slots[at, 1] != code):
        at = (at + np.uint64(1)) & np.uint64(len(slots) - 1)
    return at


@helper
def _count_known(values: np.ndarray, start: int, slots: np.ndarray) -> tuple[int, int]:
    """Count whole stretches of rows that hold only keys already in `slots`.

    Comparing every row with each of a few keys runs in SIMD lanes, which hashing does not. The end
    of those stretches is returned, with the sum of the capped counts.
    """
    known, found = np.empty((2, _FEW), np.int64)
    size = 0
    for at in range(len(slots)):
        if slots[at, 3]:
            known[size], size = at, size + 1
    while start + _STRETCH <= len(values):
        rest = _STRETCH
        for k in range(size):
            key, count = slots[known[k], 0], 0
            for i in range(_STRETCH):
                count += values[np.uint64(start + i)] == key
            found[k], rest = count, rest - count
        if rest:
            break
        for k in range(size):
            slots[known[k], 3] += found[k]
        start += _STRETCH
    cost = 0
    for k in range(size):
        cost += min(slots[known[k], 3], HEAVY)
    return start, cost


@kernel
def tally(values: Integers, codes: Integers, most: int, recode: bool) -> tuple[np.ndarray, ...]:
    """The first row and the count of each distinct pair of a value and a code, in no order.

    With `recode`, each row's new code is returned too. `codes` may be empty. The first rows are
    empty if the counts, each capped at HEAVY, add up to more than `most`.
    """
    shift, size, cost, i = np.uint64(54), 0, 0, 0
    slots = np.zeros((1024, 4), np.int64)  # The value, the code, the first row and the count.
    recoded = np.empty(len(values) * recode, np.int64)
    while True:
        room = len(slots) // (4 if len(slots) < 2**14 else 2)
        while i < len(values) and size < room and cost <= most:
            code = codes[i] if len(codes) else 0
            at = _slot(slots, shift, values[i], code)
            count = slots[at, 3]
            if not count:
                slots[at, 0], slots[at, 1], slots[at, 2] = values[i], code, i
                size += 1
            slots[at, 3] = count + 1
            cost += count < HEAVY
            if recode:
                recoded[i] = slots[at, 2]
            i += 1
            if not i % _STRETCH and size <= _FEW and not (recode or len(codes)):
                i, cost = _count_known(values, i, slots)
        if len(slots) == 1024 and i < len(values) and _surely_more(values, codes, most):
            cost = most + 1
        if i == len(values) or cost > most:
            break
        old, slots, shift = slots, np.zeros((4 * len(slots), 4), np.int64), shift - np.uint64(2)
        for j in range(len(old)):
            if old[j, 3]:
                at = _slot(slots, shift, old[j, 0], old[j, 1])
                for c in range(4):
                    slots[at, c] = old[j, c]
    firsts, counts = np.empty((2, size * (cost <= most)), np.int64)
    for j in range(len(slots) * (cost <= most)):
        if slots[j, 3]:
            size -= 1
            firsts[size], counts[size] = slots[j, 2], slots[j, 3]
    return firsts, counts, recoded


@kernel
def dealt(
    law: int, key: int, start: int, sizes: Vector, bounds: Integers, totals: Matrix
) -> np.ndarray:
    """Each stratum's total, dealt among its cells of `sizes` rows: replicates × cells.

    `totals` is replicates × strata. Each cell takes its share of what the earlier ones have left.
    """
    out = np.zeros((len(totals), len(sizes)))
    for s in range(len(bounds) - 1):
        rows = 0.0
        for j in range(bounds[s], bounds[s + 1]):
            rows += sizes[j]
        for b in range(len(totals)):
            left, rest = totals[b, s], rows
            for j in range(bounds[s], bounds[s + 1]):
                rest -= sizes[j]
                if left and sizes[j]:
                    stream = open_stream(key, start + b, j)
                    out[b, j] = left_share(law, stream, left, sizes[j], rest) if rest else left
                    left -= out[b, j]
    return out


@kernel
def contingency_tables(
    key: int, start: int, stop: int, sizes: Vector, strata: Integers, margins: Matrix
) -> np.ndarray:
    """How many of each cell's rows get each label in a shuffle: replicates × labels × cells.

    `margins` is strata × labels. Each cell draws its rows' labels from those that are left, one
    hypergeometric variate at a time (Patefield, 1981).
    """
    count, labels = len(sizes), margins.shape[1]
    out = np.zeros((stop - start, labels, count))
    for b in range(len(out)):
        left = margins.copy()
        for j in range(count):
            s, wanted, rest = strata[j], sizes[j], 0.0
            for g in range(labels):
                rest += left[s, g]
            for g in range(labels):
                rest -= left[s, g]
                if wanted and left[s, g]:
                    stream = open_stream(key, start + b, j * labels + g)
                    k = draws_to_left(stream, wanted, left[s, g], rest, False) if rest else wanted
                    out[b, g, j] = k
                    wanted -= k
                    left[s, g] -= k
    return out


@kernel
def weighted_sums(weights: Matrix, features: Matrix, slots: Integers, count: int) -> np.ndarray:
    """Sums by slot, each added in the order of the rows: replicates × slots × features."""
    out = np.zeros((len(weights), count, features.shape[1]))
    for b in range(len(weights)):
        for i in range(len(features)):
            slot = np.uint64(slots[i])
            for c in range(features.shape[1]):
                out[b, slot, c] += weights[b, i] * features[i, c]
    return out


@kernel
def rescaled(counts: Matrix, weights: Vector, groups: Integers, n_groups: int) -> np.ndarray:
    """`counts` times `weights`, scaled in each group to add up to its count of weighted rows."""
    out = np.empty(counts.shape)
    for b in range(len(counts)):
        rows, totals = np.zeros(n_groups), np.zeros(n_groups)
        for i in range(len(weights)):
            out[b, i] = counts[b, i] * weights[i]
            rows[np.uint64(groups[i])] += counts[b, i] * (weights[i] > 0)
            totals[np.uint64(groups[i])] += out[b, i]
        for g in range(n_groups):
            rows[g] = rows[g] / totals[g] if totals[g] else 0.0
        for i in range(len(weights)):
            out[b, i] *= rows[np.uint64(groups[i])]
    return out
