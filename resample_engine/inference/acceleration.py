"""BCa's acceleration, from leave-one-out values that may arrive in pieces."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .ties import EPSILON


@dataclass(frozen=True)
class Spread:
    """The count, mean and central sums of one piece's values: each strata × k. NaNs are skipped.

    The sums of squares and cubes are in multiples of `unit`, so that they cannot overflow.
    """

    strata: np.ndarray
    count: np.ndarray
    mean: np.ndarray
    unit: np.ndarray
    squares: np.ndarray
    cubes: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, strata: np.ndarray | None) -> Spread:
        """From units × k `values`, and each unit's stratum."""
        present, codes = (np.zeros(1, int), None) if strata is None else _present(strata)
        columns = np.ascontiguousarray(values.T)
        usable = columns == columns
        with np.errstate(all="ignore"):
            base = np.fmax.reduce(columns, axis=1)[:, None]
            deviations = np.where(usable, columns - base, 0)
            count = _totals(usable, codes, len(present))
            mean = _totals(deviations, codes, len(present)) / np.maximum(count, 1)
            deviations -= mean.T if codes is None else mean.T[:, codes]
            deviations *= usable
            unit = np.abs(deviations).max(axis=1)
            deviations /= np.where(unit > 0, unit, 1)[:, None]
            squares = deviations * deviations
            sums = [
                _totals(power, codes, len(present)) for power in (squares, squares * deviations)
            ]
            return cls(present, count, np.where(count > 0, base.T + mean, 0), unit, *sums)


def _present(strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    occurs = np.bincount(strata) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1)[strata]


def _totals(columns: np.ndarray, codes: np.ndarray | None, count: int) -> np.ndarray:
    if codes is None:
        return columns.sum(axis=1)[None]
    return np.stack([np.bincount(codes, column, count) for column in columns], axis=1)


def acceleration(pieces: list[Spread]) -> np.ndarray:
    """Efron and Tibshirani's (1993) equation 15.36, with values centred within their strata.

    It is NaN for a value that does not vary beyond rounding.
    """
    with np.errstate(all="ignore"):
        whole = pieces[0] if len(pieces) == 1 else _merged(pieces)
        shrink = np.where(whole.count > 0, 1 / whole.count - 1, 0)
        squares = (shrink**2 * whole.squares).sum(axis=0)
        cubes = (shrink**3 * whole.cubes).sum(axis=0)
        varies = whole.unit > 16 * EPSILON * np.abs(whole.mean).max(axis=0)
        return np.where(varies, cubes / (6 * squares**1.5), np.nan)


def _merged(pieces: list[Spread]) -> Spread:
    """Central sums about the common means, by the parallel-axis rule."""
    present, codes = _present(np.concatenate([piece.strata for piece in pieces]))
    counts, means = (
        np.concatenate([getattr(p, name) for p in pieces]) for name in ("count", "mean")
    )

    def total(rows: np.ndarray) -> np.ndarray:
        return _totals(rows.T, codes, len(present))

    count = total(counts)
    mean = means[0] + total(counts * (means - means[0])) / np.maximum(count, 1)
    shifts = np.where(counts > 0, means - mean[codes], 0)
    unit = np.max([np.abs(shifts).max(axis=0), *(piece.unit for piece in pieces)], axis=0)
    squares = np.concatenate([p.squares * (p.unit / unit) ** 2 for p in pieces])
    cubes = np.concatenate([p.cubes * (p.unit / unit) ** 3 for p in pieces])
    shifts /= unit
    cubes += shifts * (3 * squares + counts * shifts**2)
    return Spread(present, count, mean, unit, total(squares + counts * shifts**2), total(cubes))
