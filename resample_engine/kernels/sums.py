"""Weighted column sums for a range of replicates, without building any resample.

The kernels that draw take `blocks` and `totals` as `weights` describes them, and `features` with
one row for each of the caller's rows. Blocks are added in order and tiles have one shape, so a
replicate's bits do not depend on the range that it is computed in.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiling import IntegerMatrix, Integers, Matrix, helper, kernel, summing
from .least_squares import long_dot
from .memory import aligned, viewed
from .random import open_stream
from .weights import (
    BLOCK,
    EXTENT,
    HIGH,
    LANES,
    LOW,
    PLACE,
    ROW,
    SHORT,
    SIZE,
    SLOT,
    choose,
    draw_indices,
    draw_together,
    fill_counts,
    for_each_law,
    scratch,
)


@helper
def _columns(width: int) -> np.ndarray:
    return aligned(width * BLOCK).reshape(width, BLOCK)


@helper
def _load(features: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    """A block's features as columns × rows, with zeros for the rows that the caller lacks."""
    out[:, : block[SIZE]] = 0.0
    _load_run(features, block, out)


@helper
def _load_run(features: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    for c in range(features.shape[1]):
        for i in range(block[LOW], block[HIGH]):
            out[c, i] = features[block[ROW] + i - block[LOW], c]


@helper
def _add_pair(total: float, column: np.ndarray, pair: np.uint64) -> float:
    """Add the two rows whose indices are the halves of `pair`. One load serves both."""
    return total + column[np.uint32(pair)] + column[pair >> np.uint64(32)]


@helper
def _gather(column: np.ndarray, pairs: np.ndarray, draws: int) -> float:
    """Four chains of plain additions, which are faster than SIMD gathers."""
    a = b = c = d = 0.0
    for i in range(draws // 8):
        a, b = _add_pair(a, column, pairs[4 * i]), _add_pair(b, column, pairs[4 * i + 1])
        c, d = _add_pair(c, column, pairs[4 * i + 2]), _add_pair(d, column, pairs[4 * i + 3])
    for i in range(draws // 8 * 8, draws):
        a += column[np.uint32(pairs[np.uint64(i // 2)] >> np.uint64(i % 2 * 32))]
    return (a + b) + (c + d)


@helper
def _gather_together(column: np.ndarray, pairs: np.ndarray, draws: int, out: np.ndarray) -> None:
    """Adds to `out` the draws of each of the replicates that `draw_together` served."""
    for t in range(0, LANES, 4):
        a = b = c = d = 0.0
        for i in range(draws // 2):
            a, b = _add_pair(a, column, pairs[i, t]), _add_pair(b, column, pairs[i, t + 1])
            c, d = _add_pair(c, column, pairs[i, t + 2]), _add_pair(d, column, pairs[i, t + 3])
        if draws % 2:
            last = pairs[draws // 2]
            a, b = a + column[np.uint32(last[t])], b + column[np.uint32(last[t + 1])]
            c, d = c + column[np.uint32(last[t + 2])], d + column[np.uint32(last[t + 3])]
        out[t] += a
        out[t + 1] += b
        out[t + 2] += c
        out[t + 3] += d


@kernel
def gather_sums(
    key: int, start: int, blocks: IntegerMatrix, totals: Matrix, features: Matrix, slots: int
) -> np.ndarray:
    """Multinomial sums of a few features, one at a time: slots × features × replicates."""
    width, count = features.shape[1], totals.shape[1]
    out = np.zeros((slots, width, count + LANES))
    words, columns, counts = scratch(), _columns(width), viewed(aligned(BLOCK // 8), np.uint8)
    together = words.reshape(-1, LANES)
    end = 0
    while (j := end) < len(blocks):
        _load(features, blocks[j], columns)
        end += 1
        sums, place, size = out[blocks[j, SLOT]], blocks[j, PLACE], blocks[j, SIZE]
        if blocks[j, EXTENT] < SHORT:  # Its total is fixed, so replicates can fill the SIMD lanes.
            for b in range(0, count, LANES):
                draw_together(key, start + b, int(totals[j, b]), blocks[j], together)
                for c in range(width):
                    _gather_together(columns[c], together, int(totals[j, b]), sums[c, b:])
            continue
        # One column does not repay counting the draws.
        if width == 1 and blocks[j, EXTENT] <= BLOCK:
            column, total = columns[0], sums[0]
            for b in range(count):
                draw_indices(open_stream(key, start + b, place), int(totals[j, b]), size, 0, words)
                total[b] += _gather(column, words, int(totals[j, b]))
            continue
        while end < len(blocks) and blocks[end, PLACE] == place:
            _load_run(features, blocks[end], columns)
            end += 1  # The runs of rows in one block share its counts.
        for b in range(count):
            stream = open_stream(key, start + b, place)
            fill_counts(stream, totals[j, b], blocks[j], words, counts[:size])
            for k in range(j, end):
                low, high, slot = blocks[k, LOW], blocks[k, HIGH], blocks[k, SLOT]
                for c in range(width):
                    out[slot, c, b] += long_dot(counts[low:], columns[c, low:], high - low)
    return out


@for_each_law
def tile_sums(fill: Any, dtype: Any) -> Callable[..., np.ndarray]:
    """Sums of many features, as a tile of weights times a block: slots × replicates × features.

    The replicates must be whole tiles of `height`, which are multiplied `length` rows at a time.
    With `complement`, a weight w becomes 1 - w.
    """

    @kernel
    def tile_sums(
        key: int,
        start: int,
        blocks: IntegerMatrix,
        totals: Matrix,
        features: Matrix,
        slots: int,
        complement: bool,
        height: int,
        length: int,
    ) -> np.ndarray:
        width, end, stride = features.shape[1], 0, 0
        for j in range(len(blocks)):  # Rows a power of two apart would share cache lines.
            stride = max(stride, blocks[j, SIZE] + 64)
        out, product = np.zeros((slots, totals.shape[1], width)), np.empty((height, width))
        words, strip, tile = scratch(), aligned(height * length), np.empty((height, stride), dtype)
        while (j := end) < len(blocks):
            while end < len(blocks) and blocks[end, PLACE] == blocks[j, PLACE]:
                end += 1  # The runs of rows in one block share its weights.
            for first in range(0, totals.shape[1], height):
                for t in range(height):
                    stream = open_stream(key, start + first + t, blocks[j, PLACE])
                    fill(stream, totals[j, first + t], blocks[j], words, tile[t, : blocks[j, SIZE]])
                for k in range(j, end):
                    low, row = blocks[k, LOW], blocks[k, ROW]
                    rows = features[row : row + blocks[k, HIGH] - low]
                    sums = out[blocks[k, SLOT], first : first + height].ravel()
                    for at in range(0, len(rows), length):
                        part = rows[at : at + length]
                        weights = strip[: height * len(part)].reshape(height, len(part))
                        _cut(tile, low + at, complement, weights)
                        np.dot(weights, part, product)
                        _add(product.ravel(), sums)
        return out

    return tile_sums


@helper
def _cut(tile: np.ndarray, first: int, complement: bool, out: np.ndarray) -> None:
    """The columns of `tile` from `first` on."""
    for t in range(len(out)):
        for i in range(out.shape[1]):
            weight = np.float64(tile[t, np.uint64(first + i)])
            out[t, i] = 1 - weight if complement else weight


@helper
def _add(values: np.ndarray, out: np.ndarray) -> None:
    for c in range(len(out)):
        out[c] += values[c]


@summing
def _split(flags: np.ndarray, on: np.ndarray, off: np.ndarray, size: int) -> tuple[float, float]:
    chosen = rest = 0.0
    for i in range(size):
        weight = np.float64(flags[i])
        chosen += weight * on[i]
        rest += (1 - weight) * off[i]
    return chosen, rest


@kernel
def split_sums(
    law: int, key: int, start: int, blocks: IntegerMatrix, totals: Matrix, on: Matrix, off: Matrix
) -> np.ndarray:
    """Sums of `on` over the flagged rows and of `off` over the rest: replicates × 2 × features.

    The rest is added up too, because the total minus the flagged would cancel beside an outlier.
    """
    width = on.shape[1]
    out = np.zeros((totals.shape[1], 2, width))
    words, on_block, off_block = scratch(), _columns(width), _columns(width)
    same = on.ctypes.data == off.ctypes.data
    for j in range(len(blocks)):
        size = blocks[j, SIZE]
        _load(on, blocks[j], on_block)
        _load(off, blocks[j], off_block)
        others = on_block if same else off_block
        for b in range(len(out)):
            stream = open_stream(key, start + b, blocks[j, PLACE])
            flags = choose(law, stream, int(totals[j, b]), size, words)
            for c in range(width):
                chosen, rest = _split(flags, on_block[c], others[c], size)
                out[b, 0, c] += chosen
                out[b, 1, c] += rest
    return out


@kernel
def moved_sums(features: Matrix, rows: IntegerMatrix, labels: Integers, count: int) -> np.ndarray:
    """Sums by label once `rows` have moved under the labels: orderings × labels × features."""
    out = np.zeros((len(rows), count, features.shape[1]))
    for b in range(len(rows)):
        for i in range(len(labels)):
            label, row = np.uint64(labels[i]), np.uint64(rows[b, i])
            for c in range(features.shape[1]):
                out[b, label, c] += features[row, c]
    return out


@kernel
def labelled_sums(features: Matrix, labels: Integers, count: int) -> np.ndarray:
    """Sums by label: labels × features."""
    out = np.zeros((count, features.shape[1]))
    for i in range(len(features)):
        label = np.uint64(labels[i])
        for c in range(features.shape[1]):
            out[label, c] += features[i, c]
    return out


def group_sums(features: np.ndarray, labels: np.ndarray | None, count: int) -> np.ndarray:
    """`labelled_sums`, or the sums of all rows if there are no labels."""
    if labels is None:
        return np.ones((1, len(features))).dot(features)
    return labelled_sums(features, labels, count)
