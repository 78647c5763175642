"""Cutting delimited text into cells, provided that none of its rows needs any care.

Bytes are compared 64 at a time, and each comparison gives a word with one bit for each byte. The
bits inside quotes come from a running exclusive or of the quotes' bits (Langdale and Lemire, 2019).
"""

from typing import Annotated, Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from ..compiling import Integers, helper, kernel

Bytes = Annotated[np.ndarray, numba.types.Array(numba.uint8, 1, "C", readonly=True)]
Room = Annotated[np.ndarray, numba.uint8[::1]]
Positions = Annotated[np.ndarray, numba.uint32[::1]]

BLOCK = 64
_LOWER_CASE = 0x20
_QUOTE, _NEWLINE, _RETURN, _SPACE = b'"\n\r '


@intrinsic
def _between(context: Any, address: Any, low: Any, high: Any, fold: Any) -> Any:
    """Return a bit for each of the 64 bytes at `address`: whether low <= (byte | fold) <= high."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = ir.VectorType(ir.IntType(8), BLOCK)
        first = ir.Constant(ir.VectorType(ir.IntType(32), BLOCK), None)

        def repeated(value: Any) -> Any:
            byte, empty = builder.trunc(value, ir.IntType(8)), ir.Constant(block, None)
            one = builder.insert_element(empty, byte, ir.IntType(32)(0))
            return builder.shuffle_vector(one, empty, first)

        low, high, fold = map(repeated, arguments[1:])
        data = builder.load(builder.inttoptr(arguments[0], block.as_pointer()), align=1)
        above_low = builder.sub(builder.or_(data, fold), low)
        within = builder.icmp_unsigned("<=", above_low, builder.sub(high, low))
        return builder.bitcast(within, ir.IntType(BLOCK))

    return numba.int64(*[numba.int64] * 4), generate


@intrinsic
def _count(context: Any, bits: Any) -> Any:
    return numba.int64(numba.int64), lambda c, builder, s, arguments: builder.ctpop(arguments[0])


@intrinsic
def _copy_half_block(context: Any, source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = ir.VectorType(ir.IntType(8), BLOCK // 2).as_pointer()
        source, target = (builder.inttoptr(address, pointer) for address in arguments)
        builder.store(builder.load(source, align=1), target, align=1)

    return numba.void(numba.int64, numba.int64), generate


@helper
def _equal(address: int, byte: int, fold: int) -> int:
    return _between(address, byte, byte, fold)


@helper
def _shifted(bits: int, before: int) -> int:
    """Return, for each byte, the bit of the byte before it. `before` is the last block's bits."""
    return (bits << 1) | (before < 0)


@helper
def _up_to_first(bits: int) -> int:
    """Return the bits up to and including the first that is set, or all if none is."""
    return bits ^ (bits - 1)


@helper
def _may_be_space(byte: int) -> bool:
    """Whether a byte could be a part of white space in UTF-8, such as a no-break space."""
    return byte <= _SPACE or 0x80 <= byte <= 0xC2 or 0xE1 <= byte <= 0xE3


@helper
def _has_word(text: np.ndarray, start: int, candidates: int, words: np.ndarray) -> bool:
    """Whether one of `words` starts at one of the `candidates`, judging by eight letters."""
    while candidates:
        position, word = start + _count(_up_to_first(candidates)) - 1, 0
        for k in range(8):
            letter: Any = np.int64(text[position + k]) | _LOWER_CASE
            if not ord("a") <= letter <= ord("z"):
                break
            word |= letter << (8 * k)
        for known in words:
            if word == known:
                return True
        candidates &= candidates - 1
    return False


@kernel
def find_cells(
    text: Bytes, separator: int, width: int, words: Integers, prefixes: Integers, starts: Positions
) -> int:
    """Set `starts` to where each cell starts, and return the number of whole rows.

    It is 0 unless all rows are plain. A plain row has `width` cells and is not blank. It has no
    stray quote, no NUL, no lone carriage return and none of the `words`.

    `text` is padded with two blocks of filler. `words` and their two-letter `prefixes` are in lower
    case, a letter to a byte.
    """
    base: Any = np.int64(text.ctypes.data)
    rows = quoted = letters = starts[0] = 0
    edges, cells = -1, 1
    for start in range(0, len(text) - 2 * BLOCK, BLOCK):
        at = base + start
        quotes, quoted = _equal(at, _QUOTE, 0), quoted >> 63
        if quotes:
            toggles = quotes
            for step in (1, 2, 4, 8, 16, 32):
                toggles ^= toggles << step
            quoted ^= toggles
        newlines = _equal(at, _NEWLINE, 0) & ~quoted
        ends = newlines | (_equal(at, separator, 0) & ~quoted)
        edges, last_edges = ends | quotes, edges
        stray_quotes = quotes & quoted & ~_shifted(edges, last_edges)
        if quotes:  # A quote that closes must end its cell, or be the first of two.
            ending = _equal(at + 1, separator, 0) | _equal(at + 1, _QUOTE, 0)
            ending |= _equal(at + 1, _NEWLINE, 0) | _equal(at + 1, _RETURN, 0)
            stray_quotes |= quotes & ~quoted & ~ending
        lone_returns = _equal(at, _RETURN, 0) & ~_equal(at + 1, _NEWLINE, 0)
        if stray_quotes | lone_returns | _equal(at, 0, 0):
            return 0

        letters, last_letters = _between(at, ord("a"), ord("z"), _LOWER_CASE), letters
        candidates = 0
        for prefix in prefixes:
            first = _equal(at, prefix & 255, _LOWER_CASE)
            candidates |= first & _equal(at + 1, prefix >> 8, _LOWER_CASE)
        if _has_word(text, start, candidates & ~_shifted(letters, last_letters), words):
            return 0

        rows, slot, cells = rows + _count(newlines), cells, cells + _count(ends)
        while slot < cells:
            for k in range(8):  # Spare entries are overwritten, which is quicker than a branch.
                starts[np.uint64(slot + k)] = start + _count(_up_to_first(ends))
                ends &= ends - 1
            slot += 8
    if not rows * width < cells <= (rows + 1) * width:
        return 0
    for row in range(rows):
        i, last = np.int64(starts[row * width]), starts[(row + 1) * width] - 1
        while i < last and (_may_be_space(text[i]) or text[i] == separator or text[i] == _QUOTE):
            i += 1
        if i == last or text[last] != _NEWLINE:
            return 0
    return rows


@kernel
def cut_column(
    text: Bytes, starts: Positions, width: int, column: int, offsets: Positions, content: Room
) -> bool:
    """Set a column's offsets and content, as Arrow stores text. Return whether it had quotes."""
    has_quotes = False
    source: Any = np.int64(text.ctypes.data)
    target: Any = np.int64(content.ctypes.data)
    filled = offsets[0] = 0
    for row in range(len(offsets) - 1):
        cell = row * width + column
        first, end = np.int64(starts[np.uint64(cell)]), np.int64(starts[np.uint64(cell + 1)]) - 1
        if column == width - 1:
            end -= text[end - 1] == _RETURN
        if text[np.uint64(first)] == _QUOTE:
            has_quotes = inside = True
            for i in range(first + 1, end):
                inside ^= text[i] == _QUOTE
                content[filled] = text[i]
                filled += inside or text[i] != _QUOTE  # Of two quotes, the second is kept.
        else:
            for i in range(0, end - first, BLOCK // 2):
                _copy_half_block(source + first + i, target + filled + i)
            filled += int(end - first)
        offsets[row + 1] = filled
    return has_quotes
