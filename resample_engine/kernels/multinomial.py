"""Multinomial counts on a large block of rows, from one random byte for each row.

Independent Poisson counts, given their total, are multinomial, and they stay so when uniform draws
are added. So each row gets a Poisson count whose mean is a little under 1, and the block is then
topped up to its total. If the counts already exceed it, which is rare, they are drawn again.

A byte can only give chances in 256ths. Those are the main part of a mixture that is exactly the
Poisson law. About one row in ninety is drawn again, from the rest of that mixture.
"""

import math

import numpy as np

from ..compiling import helper
from .memory import viewed
from .random import Stream, exponential, fill_words, mix, short_index, whole_part, word

MEAN = 0.94
"""The mean of the Poisson counts. Its chances of 0 and 1 are almost whole 256ths."""

_CELLS = np.array([101, 94, 44, 14, 3, *[0] * 11])
_POISSON = np.array([math.exp(-MEAN) * MEAN**k / math.factorial(k) for k in range(len(_CELLS))])
_KEPT = float((_POISSON[:5] / _CELLS[:5]).min() * 256)
_GAP = -1 / math.log(_KEPT)
_STEPS = tuple(np.cumsum(_CELLS[:4]).astype(np.uint8))
_REST = (np.cumsum(_POISSON - _KEPT * _CELLS / 256)[:-1] / (1 - _KEPT) * 2**32).clip(max=2**32 - 1)
_REST_STEPS = _REST.astype(np.uint32)
_AT_ONCE = 64


@helper
def suits(total: int, size: int) -> bool:
    """Whether `total` draws from `size` rows are enough to be made in this way, and to repay it."""
    return size >= 512 and total >= MEAN * size + math.sqrt(size)


@helper
def fill_multinomial(stream: Stream, total: int, words: np.ndarray, out: np.ndarray) -> None:
    """Counts that add up to `total`. `words` is room to work in."""
    size, missing = len(out), -1
    while missing < 0:
        stream = mix(stream[0]), stream[1]
        _fill_poisson(stream, words, out)
        count = np.uint16(0)
        for i in range(size):
            count = np.uint16(count + out[i])
        missing = total - int(np.int64(count))
    fill_words((mix(stream[0]), stream[1]), words, (missing + 1) // 2)
    rows = viewed(words, np.uint32)
    for i in range(missing):
        rows[i] = short_index(rows[i], size)
    for i in range(missing):
        out[rows[i]] += np.uint8(1)


@helper
def listed(counts: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Each row's number as often as its count, in the memory of `words`."""
    rows, filled = viewed(words, np.uint32), np.uint64(0)
    for i in range(len(counts)):
        for copy in range(4):  # Spare copies are overwritten, which is quicker than a branch.
            rows[filled + np.uint64(copy)] = i
        if counts[i] > 4:
            for copy in range(4, counts[i]):
                rows[filled + np.uint64(copy)] = i
        filled += np.uint64(counts[i])
    return rows


@helper
def _fill_poisson(stream: Stream, words: np.ndarray, out: np.ndarray) -> None:
    size = len(out)
    fill_words(stream, words, (size + 7) // 8)
    chances = viewed(words, np.uint8)
    for i in range(size):
        byte = chances[i]
        low = np.uint8(np.uint8(byte >= _STEPS[0]) + np.uint8(byte >= _STEPS[1]))
        out[i] = np.uint8(low + np.uint8(byte >= _STEPS[2]) + np.uint8(byte >= _STEPS[3]))
    # The rows that are drawn again lie at geometric distances from each other.
    gaps, counts = words[:_AT_ONCE], viewed(words[_AT_ONCE:], np.uint32)
    row, first = -1, size
    while row < size:
        for i in range(_AT_ONCE):
            gaps[i] = whole_part(1 + exponential(stream, first + i) * _GAP)
        for i in range(_AT_ONCE):
            bits, count = np.uint32(word(stream, first + _AT_ONCE + i)), np.uint32(0)
            for k in range(len(_REST_STEPS)):
                count = np.uint32(count + (bits > _REST_STEPS[k]))
            counts[i] = count
        for i in range(_AT_ONCE):
            row += int(np.int64(gaps[i]))
            if row >= size:
                break
            out[np.uint64(row)] = counts[i]
        first += 2 * _AT_ONCE
