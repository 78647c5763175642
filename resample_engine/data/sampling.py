"""A few rows that stand for a table: enough to learn its levels, ranges and scales from."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..frames import Column

FEW_LEVELS, MOST_LEVELS = 32, 2000


def telling_rows(columns: Iterable[Column], n: int, wanted: int) -> np.ndarray:
    """Return about `wanted` evenly spaced rows of `n`, and one for each column's levels or
    extremes.
    """
    spaced = np.arange(0, n, -(-n // wanted))
    return np.unique(np.concatenate([spaced, *map(_landmarks, columns)]))


def first_rows(codes: np.ndarray) -> np.ndarray:
    """Return where each code first appears, given codes in order of first appearance."""
    if not len(codes):
        return np.zeros(0, np.int64)
    highest = np.maximum.accumulate(codes)
    return highest.searchsorted(np.arange(highest[-1] + 1))


def _landmarks(values: Column) -> np.ndarray:
    if values.dtype.kind not in "biuf":
        # One level too many is enough for a formula to refuse them.
        return first_rows(pd.factorize(values)[0])[: MOST_LEVELS + 1]
    if len(pd.unique(values[: 2 * MOST_LEVELS])) <= MOST_LEVELS:
        codes, levels = pd.factorize(values)
        if _could_be_categories(levels, len(values)):
            return first_rows(codes)
    return np.array([values.argmin(), values.argmax()])


def _could_be_categories(levels: np.ndarray, n: int) -> bool:
    """Whether numbers may be categories. If measurements counted, every row would be a level."""
    if len(levels) > MOST_LEVELS:
        return False
    return len(levels) <= max(FEW_LEVELS, n // 2) or not (levels % 1).any()
