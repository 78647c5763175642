"""Orderings: shuffles, and the enumeration of every distinct arrangement.

`bounds` holds the first position of each stratum and then the end. Nothing crosses a bound.
"""

from typing import Annotated

import numba
import numpy as np

from ..compiling import IntegerMatrix, Integers, helper, kernel
from .random import Stream, below, open_stream
from .weights import BLOCK, HIGH, LOW, PLACE, ROW, SIZE

Orderings = Annotated[np.ndarray, numba.int64[:, ::1]]

_BATCH = 512
_PLACES = np.arange(float(_BATCH))
"""The places in a batch, as floats, so that `_shuffle` converts no integer in its SIMD loop."""


@helper
def _shuffle(stream: Stream, row: np.ndarray, low: int, high: int, picks: np.ndarray) -> None:
    """Fisher and Yates. The picks are made a batch ahead, which compiles to SIMD."""
    part = row[low:high]
    for first in range(1, len(part), _BATCH):
        count = min(_BATCH, len(part) - first)
        for i in range(count):
            picks[i] = below(stream, low + first + i, first + 1 + _PLACES[i])
        for i in range(count):
            here, there = np.uint64(first + i), picks[i]
            part[here], part[there] = part[there], part[here]


@kernel
def shuffle(key: int, start: int, items: IntegerMatrix, bounds: Integers, out: Orderings) -> None:
    """Fill each row of `out` with a shuffle. `items` has one row for all, or is `out` itself."""
    picks = np.empty(_BATCH, np.uint64)
    for b in range(len(out)):
        row, source = out[b], items[b if len(items) > 1 else 0]
        for i in range(len(row)):
            row[i] = source[i]
        stream = open_stream(key, start + b, 0)
        for s in range(len(bounds) - 1):
            _shuffle(stream, row, bounds[s], bounds[s + 1], picks)


@kernel
def arranged(numbers: Integers, labels: Integers, bounds: Integers, counts: Integers) -> np.ndarray:
    """The distinct arrangements of `labels` with the given numbers: numbers × positions.

    `counts` is each stratum's number of arrangements. Within one they go in lexicographic order.
    """
    out = np.empty((len(numbers), len(labels)), np.int64)
    left = np.zeros(labels.max() + 1, np.int64)
    for b in range(len(numbers)):
        rest = numbers[b]
        for s in range(len(counts)):
            number, rest, ways = rest % counts[s], rest // counts[s], counts[s]
            for i in range(bounds[s], bounds[s + 1]):
                left[labels[i]] += 1
            for i in range(bounds[s], bounds[s + 1]):
                for label in range(len(left)):
                    starting_with = ways * left[label] // (bounds[s + 1] - i)
                    if number < starting_with:
                        out[b, i], ways = label, starting_with
                        left[label] -= 1
                        break
                    number -= starting_with
    return out


@kernel
def choices(key: int, start: int, stop: int, size: int, options: int) -> np.ndarray:
    """Independent uniform integers below `options`: replicates × size."""
    out = np.empty((stop - start, size), np.int64)
    for b in range(len(out)):
        stream, row = open_stream(key, start + b, 0), out[b]
        for i in range(size):
            row[i] = below(stream, i, options)
    return out


@kernel
def dealt(key: int, replicate: int, blocks: IntegerMatrix, folds: int) -> np.ndarray:
    """A fold for each of the caller's rows: dealt in turn over all rows, and shuffled in blocks."""
    out = np.empty(blocks[-1, ROW] + blocks[-1, HIGH] - blocks[-1, LOW], np.int64)
    hand, picks = np.empty(BLOCK, np.int64), np.empty(_BATCH, np.uint64)
    for j in range(len(blocks)):
        fold = blocks[j, PLACE] % folds
        for i in range(blocks[j, SIZE]):
            hand[i] = fold
            fold = fold + 1 if fold + 1 < folds else 0
        _shuffle(open_stream(key, replicate, blocks[j, PLACE]), hand, 0, blocks[j, SIZE], picks)
        held, target = hand[blocks[j, LOW] : blocks[j, HIGH]], out[blocks[j, ROW] :]
        for i in range(len(held)):
            target[i] = held[i]
    return out
