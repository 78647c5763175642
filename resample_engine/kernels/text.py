"""One pass over the bytes of delimited text, which finds out whether its rows need any care.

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
Flags = Annotated[np.ndarray, numba.boolean[::1]]

BLOCK = 64
_LOWER_CASE = 0x20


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


@helper
def _equal(address: int, byte: int, fold: int = 0) -> int:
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
def count_plain_rows(
    body: Bytes, end: Bytes, separator: int, words: Integers, prefixes: Integers, flags: Flags
) -> int:
    """Return the number of rows, or -1 unless all of them are plain.

    A plain row has a cell for each column and is not blank. It has no stray quote, no NUL, no lone
    carriage return and none of the `words`.

    `body` and `end` are the text in two runs of whole blocks, each followed by one more block to
    look ahead into. `words` and their two-letter `prefixes` are in lower case, a letter to a byte.
    `flags` has an entry for each column, which is set if a number in it has a leading zero, and a
    last one, which is set if any cell has quotes or may have white space at either end.
    """
    width = len(flags) - 1
    rows = separators_in_row = content_in_row = quoted = content = letters = spaces = untidy = 0
    edges = -1
    for text in (body, end):
        base: Any = np.int64(text.ctypes.data)
        for start in range(0, len(text) - BLOCK, BLOCK):
            at = base + start
            quotes, quoted = _equal(at, ord('"')), quoted >> 63
            if quotes:
                toggles = quotes
                for step in (1, 2, 4, 8, 16, 32):
                    toggles ^= toggles << step
                quoted ^= toggles
            newlines = _equal(at, ord("\n")) & ~quoted
            separators = _equal(at, separator) & ~quoted
            edges, last_edges = newlines | separators | quotes, edges
            stray_quotes = quotes & quoted & ~_shifted(edges, last_edges)
            returns = _equal(at, ord("\r"))
            lone_returns = returns & ~_equal(at + 1, ord("\n"))
            if stray_quotes | lone_returns | _equal(at, 0):
                return -1

            # Any byte beyond ASCII might be part of a space.
            spaces, last_spaces = ~(_between(at, ord("!"), 127, 0) | edges | returns), spaces
            untidy |= quotes | (spaces & _shifted(edges, last_edges))
            untidy |= _shifted(spaces, last_spaces) & (edges | returns)

            letters, last_letters = _between(at, ord("a"), ord("z"), _LOWER_CASE), letters
            word_starts = letters & ~_shifted(letters, last_letters)
            if word_starts:
                candidates = 0
                for prefix in prefixes:
                    first = _equal(at, prefix & 255, _LOWER_CASE)
                    candidates |= first & _equal(at + 1, prefix >> 8, _LOWER_CASE)
                if _has_word(text, start, candidates & word_starts, words):
                    return -1

            content, last_content = _between(at, ord("!"), 255, 0) & ~edges, content
            zeros = _equal(at, ord("0")) & ~_shifted(content, last_content)
            zeros &= _between(at + 1, ord("0"), ord("9"), 0)
            unread = content
            while True:
                row = _up_to_first(newlines)
                while zeros & row:
                    column = separators_in_row + _count(separators & _up_to_first(zeros))
                    flags[min(column, width - 1)] = True
                    zeros &= zeros - 1
                separators_in_row += _count(separators & row)
                content_in_row |= unread & row
                if not newlines:
                    break
                if separators_in_row != width - 1 or not content_in_row:
                    return -1
                rows, separators_in_row, content_in_row = rows + 1, 0, 0
                newlines, separators, unread = newlines & ~row, separators & ~row, unread & ~row
    flags[width] = untidy != 0
    return -1 if quoted < 0 else rows
