"""Random weights on rows, one cache-sized block at a time.

Each stratum is cut into blocks. Its total weight is split among them down a binary tree, so that a
task finds the totals of its own blocks without the others', and each block then deals its total
among its rows. Together that is exactly a multinomial, a Dirichlet or a uniform subset.

`blocks` has a row for each block that the caller's rows touch, with the columns named below.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiling import IntegerMatrix, Integers, Matrix, helper, kernel, summing
from .memory import aligned, viewed
from .multinomial import fill_multinomial, listed, suits
from .random import (
    Stream,
    beta,
    draws_to_left,
    exponential,
    fill_words,
    open_stream,
    short_index,
    word,
)

BLOCK = 4096
LANES = 16

SHORT = 256
"""A stratum with fewer rows does not fill the SIMD lanes, and is worth the bootknife."""

# The laws of the weights.
MULTINOMIAL, SUBSET, DIRICHLET, POISSON, COIN = range(5)

# STRATUM's rows are numbered from ORIGIN to ORIGIN + EXTENT, over the whole data. The block starts
# at number PLACE and has SIZE rows, of which the caller holds those from LOW to HIGH, starting at
# its own row ROW. SLOT is the sum that they add to. OMIT is 1 if the block is a short stratum that
# leaves out one random row in each replicate, and 0 otherwise.
STRATUM, ORIGIN, EXTENT, PLACE, SIZE, LOW, HIGH, ROW, SLOT, OMIT = range(10)

Block = np.ndarray
"""One row of `blocks`."""
Words = np.ndarray
"""Room for random words, from `scratch`."""

_NO_ROW = np.uint64(2**32)
_POISSON_STEPS = np.cumsum([2**32 / math.e / math.factorial(k) for k in range(12)]).astype("u4")


@kernel
def block_table(
    sizes: Integers, strata: Integers, before: Integers, held: Integers, slots: Integers
) -> np.ndarray:
    """The `blocks` of a caller that holds runs of rows: `held` after `before`, in one of `strata`.

    A block in which several runs lie is listed once for each.
    """
    most = 0
    for r in range(len(strata)):
        most += 2 + held[r] // BLOCK
    out = np.zeros((most, 10), np.int64)
    count = row = s = origin = 0
    for r in range(len(strata)):
        while s < strata[r]:
            s, origin = s + 1, origin + sizes[s]
        end = before[r] + held[r] if held[r] else 0
        for start in range(before[r] // BLOCK * BLOCK, end, BLOCK):
            size = min(BLOCK, sizes[s] - start)
            low, high = max(before[r] - start, 0), min(end - start, size)
            block = s, origin, sizes[s], origin + start, size, low, high, row, slots[r]
            for column in range(9):
                out[count, column] = block[column]
            count, row = count + 1, row + high - low
    return out[:count]


@kernel
def block_totals(
    law: int, key: int, start: int, stop: int, blocks: IntegerMatrix, totals: Matrix
) -> np.ndarray:
    """Each block's share of its stratum's total, for each replicate: blocks × replicates.

    `totals` is strata × replicates, or strata × 1 if they do not vary.
    """
    out = np.empty((len(blocks), stop - start))
    # The path from the root: each node's first row, its end, and its total in every replicate.
    levels = 2 + int(math.log2(1 + blocks[:, EXTENT].max() // BLOCK))
    lows, highs = np.empty(levels, np.int64), np.empty(levels, np.int64)
    shares = np.empty((levels, stop - start))
    depth = 0
    for j in range(len(blocks)):
        place = blocks[j, PLACE]
        if j == 0 or blocks[j, STRATUM] != blocks[j - 1, STRATUM]:
            depth, lows[0], highs[0] = 0, blocks[j, ORIGIN], blocks[j, ORIGIN] + blocks[j, EXTENT]
            for b in range(stop - start):
                shares[0, b] = totals[blocks[j, STRATUM], min(b, totals.shape[1] - 1)]
        while place >= highs[depth]:
            depth -= 1
        while highs[depth] - lows[depth] > BLOCK:
            low, high = lows[depth], highs[depth]
            middle = low + (high - low + BLOCK - 1) // BLOCK // 2 * BLOCK
            sides = float(middle - low), float(high - middle)
            for b in range(stop - start):
                stream = open_stream(key, start + b, -1 - middle)
                left = left_share(law, stream, shares[depth, b], sides[0], sides[1])
                if place < middle:  # The node becomes its right child, which is needed later.
                    shares[depth + 1, b] = left
                shares[depth, b] -= left
            lows[depth] = middle
            if place < middle:
                depth += 1
                lows[depth], highs[depth] = low, middle
        for b in range(stop - start):
            out[j, b] = shares[depth, b]
    return out


@helper
def left_share(law: int, stream: Stream, total: float, left: float, right: float) -> float:
    if law == DIRICHLET:
        return total * beta(stream, left, right)
    return draws_to_left(stream, total, left, right, law == MULTINOMIAL)


@helper
def choose(law: int, stream: Stream, total: int, size: int, words: np.ndarray) -> np.ndarray:
    """Flags on `size` rows, in the memory of `words`: a fair coin each, or a subset of `total`.

    A subset starts as coins with about the right odds. Setting or clearing random rows then brings
    it to its size, and by symmetry every subset is equally likely.
    """
    flags = viewed(words, np.uint8)
    fill_words(stream, words, (size + 7) // 8)
    odds = np.uint8(128 if law == COIN else min(255, 256 * total // size))
    count = np.int32(0)
    for i in range(size):
        flag = np.uint8(flags[i] < odds)
        flags[i] = flag
        count = np.int32(count + flag)
    if law == SUBSET:
        missing, wanted, i = abs(total - count), np.uint8(count < total), BLOCK
        while missing:
            row = short_index(np.uint32(word(stream, i)), size)
            missing -= flags[row] ^ wanted
            flags[row] = wanted
            i += 1
    return flags


@summing
def add_up(values: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@helper
def _omitted_row(stream: Stream, size: int) -> np.uint64:
    """The row that the bootknife leaves out. Its word lies beyond those that the draws use."""
    return short_index(np.uint32(word(stream, BLOCK)), size)


@helper
def _index_pair(bits: np.uint64, size: int, omitted: np.uint64) -> np.uint64:
    """Two indices as the halves of one word. Each is below `size`, before it skips `omitted`."""
    size32, half = np.uint32(size), np.uint64(32)
    low, high = short_index(np.uint32(bits), size32), short_index(np.uint32(bits >> half), size32)
    return (low + np.uint64(low >= omitted)) | (high + np.uint64(high >= omitted)) << half


@helper
def draw_indices(stream: Stream, draws: int, size: int, omit: int, words: np.ndarray) -> np.ndarray:
    """`draws` indices below `size`, in the memory of `words`. With `omit`, one is never drawn."""
    omitted = _omitted_row(stream, size)
    for i in range(-(-draws // (2 * LANES)) * LANES):  # Whole SIMD vectors leave no slow remainder.
        if omit:  # The compiler makes a loop for each case, and the usual one skips no row.
            words[i] = _index_pair(word(stream, i), size - 1, omitted)
        else:
            words[i] = _index_pair(word(stream, i), size, _NO_ROW)
    return viewed(words, np.uint32)


@helper
def draw_together(key: int, first: int, draws: int, block: np.ndarray, out: np.ndarray) -> None:
    """The words of `draw_indices` for the replicates from `first`, each in a column of `out`."""
    place, size, omit = block[PLACE], block[SIZE], block[OMIT]
    # The streams wait in rows that no short stratum's draws reach.
    start, salt, omitted = SHORT - 1, SHORT - 2, SHORT - 3
    for t in range(LANES):
        stream = open_stream(key, first + t, place)
        out[start, t], out[salt, t] = stream
        out[omitted, t] = _omitted_row(stream, size) if omit else _NO_ROW
    for i in range((draws + 1) // 2):
        for t in range(LANES):
            bits = word((out[start, t], out[salt, t]), i)
            out[i, t] = _index_pair(bits, size - omit, out[omitted, t])


@helper
def is_counted(total: int, block: np.ndarray) -> bool:
    """Whether a block's multinomial draws are made as counts, and not one by one.

    A stratum of one block is not counted, since its draws are then in random order as they come.
    """
    return bool(block[EXTENT] > BLOCK and suits(total, block[SIZE]))


# Each `_fill_` function sets `out` to one replicate's weights on one block. Whole weights are
# bytes, which stay in the nearest cache.


@helper
def _fill_drawn(stream: Stream, total: float, block: Block, words: Words, out: np.ndarray) -> None:
    indices = draw_indices(stream, int(total), len(out), block[OMIT], words)
    for i in range(len(out)):
        out[i] = 0
    for i in range(int(total)):
        out[indices[i]] += np.uint8(1)


@helper
def fill_counts(stream: Stream, total: float, block: Block, words: Words, out: np.ndarray) -> None:
    """Set `out` to multinomial weights, on a block of a stratum of any size."""
    if is_counted(int(total), block):
        fill_multinomial(stream, int(total), words, out)
    else:
        _fill_drawn(stream, total, block, words, out)


@helper
def _fill_poisson(
    stream: Stream, total: float, block: Block, words: Words, out: np.ndarray
) -> None:
    fill_words(stream, words, (len(out) + 1) // 2)
    halves = viewed(words, np.uint32)
    for i in range(len(out)):
        count = np.int32(0)
        for k in range(12):
            count = np.int32(count + (halves[i] > _POISSON_STEPS[k]))
        out[i] = count


@helper
def _fill_subset(stream: Stream, total: float, block: Block, words: Words, out: np.ndarray) -> None:
    copy(choose(SUBSET, stream, int(total), len(out), words)[: len(out)], out)


@helper
def _fill_coins(stream: Stream, total: float, block: Block, words: Words, out: np.ndarray) -> None:
    copy(choose(COIN, stream, int(total), len(out), words)[: len(out)], out)


@helper
def _fill_shares(stream: Stream, total: float, block: Block, words: Words, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = exponential(stream, i)
    if block[OMIT]:
        out[_omitted_row(stream, len(out))] = 0.0
    factor = total / add_up(out)
    for i in range(len(out)):
        out[i] *= factor


_FILLS = {
    MULTINOMIAL: (fill_counts, np.uint8),
    SUBSET: (_fill_subset, np.uint8),
    DIRICHLET: (_fill_shares, np.float64),
    POISSON: (_fill_poisson, np.uint8),
    COIN: (_fill_coins, np.uint8),
}


def for_each_law(
    make: Callable[[Any, Any], Callable[..., np.ndarray]],
) -> Callable[..., np.ndarray]:
    """Make a function of a law and a kernel's arguments, which start with key, start and blocks.

    `make(fill, dtype)` returns that kernel for one helper that fills weights of one type. So no job
    waits while the laws that it does not use are compiled.
    """
    made = functools.cache(make)

    @functools.wraps(make)
    def call(law: int, key: int, start: int, blocks: np.ndarray, *others: Any) -> np.ndarray:
        is_short = law == MULTINOMIAL and blocks[:, EXTENT].max() <= BLOCK
        fill, dtype = (_fill_drawn, np.uint8) if is_short else _FILLS[law]
        return made(fill, dtype)(key, start, blocks, *others)

    return call


@helper
def copy(values: np.ndarray, out: np.ndarray) -> None:
    """Into the start of `out`. Unlike assigning to a slice, this compiles to SIMD."""
    for i in range(len(values)):
        out[i] = values[i]


@helper
def scratch() -> np.ndarray:
    """Room for two blocks' worth of draws, which is 64 sd too many."""
    return viewed(aligned(BLOCK), np.uint64)


@for_each_law
def row_weights(fill: Any, dtype: Any) -> Callable[..., np.ndarray]:
    """Return the weights themselves: replicates × the caller's rows."""

    @kernel
    def row_weights(key: int, start: int, blocks: IntegerMatrix, totals: Matrix) -> np.ndarray:
        out = np.empty((totals.shape[1], blocks[-1, ROW] + blocks[-1, HIGH] - blocks[-1, LOW]))
        words, weights = scratch(), np.empty(BLOCK, dtype)
        for b in range(len(out)):
            for j in range(len(blocks)):
                stream = open_stream(key, start + b, blocks[j, PLACE])
                fill(stream, totals[j, b], blocks[j], words, weights[: blocks[j, SIZE]])
                copy(weights[blocks[j, LOW] : blocks[j, HIGH]], out[b, blocks[j, ROW] :])
        return out

    return row_weights


@kernel
def drawn_rows(key: int, start: int, blocks: IntegerMatrix, totals: Matrix) -> np.ndarray:
    """The rows behind multinomial weights, block by block: replicates × rows."""
    out = np.empty((totals.shape[1], blocks[-1, ROW] + blocks[-1, SIZE]), np.int64)
    words, counts = scratch(), np.empty(BLOCK, np.uint8)
    for b in range(len(out)):
        filled = 0
        for j in range(len(blocks)):
            draws, size, first = int(totals[j, b]), blocks[j, SIZE], blocks[j, ROW]
            stream = open_stream(key, start + b, blocks[j, PLACE])
            if is_counted(draws, blocks[j]):
                fill_multinomial(stream, draws, words, counts[:size])
                indices = listed(counts[:size], words)
            else:
                indices = draw_indices(stream, draws, size, blocks[j, OMIT], words)
            target = out[b, filled:]
            for i in range(draws):
                target[i] = first + indices[i]
            filled += draws
    return out
