"""BCa's acceleration, from leave-one-out values that may arrive in pieces."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..kernels.deletions import ONE_GROUP, central_sums, skew
from ..kernels.sums import labelled_sums
from .ties import EPSILON

_FIRST = np.zeros(1, np.int64)


class Spread(NamedTuple):
    """How one piece's values vary within the strata that it has. NaNs are skipped.

    Attributes
    ----------
    sums
        The count, the mean, and the central sums of squares and of cubes: each strata × k.
    unit
        What the powers are in multiples of, so that they cannot overflow.
    """

    strata: np.ndarray
    sums: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, strata: np.ndarray | None) -> Spread:
        """From units × k `values`, and each unit's stratum."""
        present, codes = (_FIRST, ONE_GROUP) if strata is None else _present(strata)
        return cls(present, *central_sums(np.ascontiguousarray(values), codes, len(present)))


def _present(strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    occurs = np.bincount(strata) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1)[strata]


def acceleration(pieces: list[Spread]) -> np.ndarray:
    """Efron and Tibshirani's (1993) equation 15.36, with values centred within their strata.

    It is NaN for a value that does not vary beyond rounding.
    """
    whole = pieces[0] if len(pieces) == 1 else _merged(pieces)
    return skew(whole.sums, whole.unit, 16 * EPSILON)


@np.errstate(all="ignore")
def _merged(pieces: list[Spread]) -> Spread:
    """Central sums about the common means, by the parallel-axis rule."""
    present, codes = _present(np.concatenate([piece.strata for piece in pieces]))
    counts, means, squares, cubes = np.concatenate([piece.sums for piece in pieces], axis=1)
    units = np.concatenate([np.broadcast_to(p.unit, p.sums.shape[1:]) for p in pieces])

    def total(rows: np.ndarray) -> np.ndarray:
        return labelled_sums(rows, codes, len(present))

    count = total(counts)
    mean = means[0] + total(counts * (means - means[0])) / np.maximum(count, 1)
    shifts = np.where(counts > 0, means - mean[codes], 0)
    unit = np.maximum(np.abs(shifts), units).max(axis=0)
    shifts /= unit
    squares *= (units / unit) ** 2
    cubes *= (units / unit) ** 3
    cubes += shifts * (3 * squares + counts * shifts**2)
    squares += counts * shifts**2
    return Spread(present, np.array([count, mean, total(squares), total(cubes)]), unit)
