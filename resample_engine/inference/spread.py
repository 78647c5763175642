"""The moments of leave-one-out values that may arrive in pieces, and the constants they give."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..kernels.deletions import ONE_GROUP, central_sums, shape_constants
from ..kernels.sums import labelled_sums
from .ties import EPSILON

_FIRST = np.zeros(1, np.int64)


class Spread(NamedTuple):
    """How values vary within the strata that they come from. NaNs are skipped.

    Attributes
    ----------
    sums
        The count, the mean, and the central sums of the powers 2, 3 and 4: each strata × k.
    unit
        What the powers are in multiples of, so that they cannot overflow.
    """

    strata: np.ndarray
    sums: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(
        cls, values: np.ndarray, strata: np.ndarray | None, counts: np.ndarray | None = None
    ) -> Spread:
        """From units × k `values`, each unit's stratum, and how many units each stands for."""
        present, codes = (_FIRST, ONE_GROUP) if strata is None else _present(strata)
        counts = np.empty(0, np.int64) if counts is None else np.ascontiguousarray(counts)
        return cls(
            present, *central_sums(np.ascontiguousarray(values), codes, len(present), counts)
        )

    def shape(self, *, bootknife: bool = False) -> np.ndarray:
        """Return the three constants that the BCa and expanded intervals need: 3 × k.

        The acceleration is Efron and Tibshirani's (1993) equation 15.36, with values centred within
        their strata, and is NaN for a value that does not vary beyond rounding. The degrees of
        freedom are Satterthwaite's, or fewer if the tails are heavy. The expansion is the
        jackknife's standard error over the bootstrap's, and is 1 for the unbiased `bootknife`.
        """
        return shape_constants(self.sums, self.unit, 16 * EPSILON, bootknife)


def _present(strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    occurs = np.bincount(strata) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1)[strata]


@np.errstate(all="ignore")
def merged(pieces: list[Spread]) -> Spread:
    """The spread of all the pieces' values, by the parallel-axis rule."""
    if len(pieces) == 1:
        return pieces[0]
    present, codes = _present(np.concatenate([piece.strata for piece in pieces]))
    counts, means, *powers = np.concatenate([piece.sums for piece in pieces], axis=1)
    units = np.concatenate([np.broadcast_to(p.unit, p.sums.shape[1:]) for p in pieces])

    def total(rows: np.ndarray) -> np.ndarray:
        return labelled_sums(rows, codes, len(present))

    count = total(counts)
    origin = np.take_along_axis(means, counts.argmax(axis=0)[None], axis=0)
    mean = origin + total(counts * (means - origin)) / np.maximum(count, 1)
    shifts = np.where(counts > 0, means - mean[codes], 0)
    unit = np.maximum(np.abs(shifts), units).max(axis=0)
    divisor = np.where(unit > 0, unit, 1)
    shifts /= divisor
    squares, cubes, fourths = (sums * (units / divisor) ** p for p, sums in enumerate(powers, 2))
    fourths += shifts * (4 * cubes + shifts * (6 * squares + counts * shifts**2))
    cubes += shifts * (3 * squares + counts * shifts**2)
    squares += counts * shifts**2
    return Spread(present, np.array([count, mean, *map(total, (squares, cubes, fourths))]), unit)
