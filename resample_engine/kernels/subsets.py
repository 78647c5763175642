"""Sums of very many features over subsets of the rows, by tables ("the Four Russians").

Five rows have 32 subsets. With the sum of each in a table, a replicate needs one addition for
those rows where a matrix product needs five multiplications.
"""

import numpy as np

from ..compiling import Matrix, Output, helper, kernel
from .memory import aligned

_BITS = 5
_TABLES = 4
_COLUMNS = 128


@helper
def _tabulate(features: np.ndarray, row: int, column: int, width: int, table: np.ndarray) -> None:
    for bit in range(min(_BITS, len(features) - row)):
        for subset in range(1 << bit):
            larger = np.uint64((1 << bit) + subset)
            for c in range(width):
                table[larger, c] = table[subset, c] + features[row + bit, np.uint64(column + c)]


@kernel
def subset_sums(flags: Matrix, features: Matrix, out: Output) -> None:
    """Sets `out` to flags @ features, for flags of 0 and 1."""
    rows = _BITS * _TABLES
    codes = np.zeros(((len(features) + rows - 1) // rows * _TABLES, len(flags)), np.uint8)
    for b in range(len(flags)):
        for i in range(len(features)):
            codes[i // _BITS, b] |= np.uint8(flags[b, i]) << i % _BITS
    tables = aligned((_TABLES << _BITS) * _COLUMNS).reshape(_TABLES, 1 << _BITS, _COLUMNS)
    sums = aligned(len(flags) * _COLUMNS).reshape(len(flags), _COLUMNS)
    tables.fill(0)
    for column in range(0, features.shape[1], _COLUMNS):
        width = min(_COLUMNS, features.shape[1] - column)
        sums.fill(0)
        for first in range(0, len(codes), _TABLES):
            for t in range(_TABLES):
                _tabulate(features, (first + t) * _BITS, column, width, tables[t])
            for b in range(len(flags)):
                p, q, r, s = (
                    codes[first, b],
                    codes[first + 1, b],
                    codes[first + 2, b],
                    codes[first + 3, b],
                )
                for c in range(_COLUMNS):
                    sums[b, c] += (
                        tables[0, p, c] + tables[1, q, c] + (tables[2, r, c] + tables[3, s, c])
                    )
        for b in range(len(flags)):
            for c in range(width):
                out[b, np.uint64(column + c)] = sums[b, c]
