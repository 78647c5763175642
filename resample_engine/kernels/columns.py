"""Passes over the columns of a design, which is given as columns × rows."""

import numpy as np

from ..compiling import Integers, Matrix, Output, Vector, kernel


@kernel
def column_kinds(columns: Matrix) -> np.ndarray:
    """2 × columns: whether each holds only 0 and 1, and whether it is constant."""
    out = np.ones((2, len(columns)), np.bool_)
    for j in range(len(columns)):
        others = changes = first = 0
        while first < columns.shape[1] and not (others and changes):
            values, start = columns[j, first : 2 * first + 32], columns[j, 0]
            for i in range(len(values)):
                others += (values[i] != 0) & (values[i] != 1)
                changes += values[i] != start
            first += len(values)
        out[0, j], out[1, j] = others == 0, changes == 0
    return out


@kernel
def standardise(
    columns: Matrix, order: Integers, centre: Vector, scale: Vector, out: Output
) -> None:
    """Sets `out` to the columns in `order`, less `centre` and over `scale`."""
    for j in range(len(order)):
        column, middle, size = columns[order[j]], centre[j], scale[j]
        for i in range(len(column)):
            out[j, i] = (column[i] - middle) / size
