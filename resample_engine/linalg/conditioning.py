"""Conditioning: a design in coordinates that keep its digits, and the way back from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..errors import InputError
from ..kernels.columns import column_kinds, standardise


def typical(matrix: np.ndarray) -> np.ndarray:
    """A value from the middle of each column, which no outlier moves. It looks at a few rows."""
    few = matrix[:: len(matrix) // 128 + 1].T.copy()
    few.sort()
    return few[..., few.shape[-1] // 2].copy()


def check_magnitude(spread: np.ndarray | float, power: int, name: str) -> None:
    """Refuse deviations whose `power`-th powers would overflow or underflow."""
    if size := beyond_floats(spread, power):
        raise InputError(
            f"{name} would raise numbers of about {size:.0e} to the power {power}, which is "
            "beyond floating point. Rescale the data to other units."
        )


def beyond_floats(spread: np.ndarray | float, power: int) -> float:
    """The first of `spread` whose `power`-th power leaves no room in a float, or else 0."""
    limit = 10.0 ** (280 // power)
    for size in np.asarray(spread).ravel().tolist():
        if size and not 1 / limit < size < limit:
            return float(size)
    return 0.0


@dataclass(frozen=True, eq=False)
class Regression:
    """A design, a response, and the square roots of any weights, which may have scaled them."""

    x: np.ndarray
    y: np.ndarray
    root: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def ones(self) -> np.ndarray:
        """The constant column, as the weights scale it."""
        return np.ones(len(self)) if self.root is None else self.root

    @property
    def size(self) -> float:
        """The size of a typical entry, if the columns were standardised before they were scaled."""
        return 1.0 if self.root is None else float(np.mean(self.root**2)) ** 0.5 or 1.0

    def take(self, rows: np.ndarray) -> Self:
        root = None if self.root is None else self.root[rows]
        return replace(self, x=self.x.take(rows, axis=0), y=self.y[rows], root=root)

    def scaled(self, by: np.ndarray | None) -> Self:
        if by is None:
            return self
        return replace(self, x=self.x * by[:, None], y=self.y * by, root=by * self.ones)


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The constant first, if the design spans one, then the 0/1 columns, then the rest, centred.

    Attributes
    ----------
    order
        The design's column behind each new one.
    indicators
        How many leading columns hold only 0 and 1.
    centre, scale
        Taken from each new column, and then divided into it. Scales are powers of two, so exact.
    level
        Taken from the response.
    report
        k × p: from the coefficients in these coordinates to those reported, `level` aside.
    """

    order: np.ndarray
    constant: bool
    indicators: int
    centre: np.ndarray
    scale: np.ndarray
    level: float
    report: np.ndarray

    @classmethod
    def of(cls, raw: Regression, name: str, report: Any = None) -> Coordinates:
        """Choose them for the model `name`, which may `report` combinations of coefficients."""
        x, p = raw.x, raw.x.shape[1]
        binary, unvarying = column_kinds(np.ascontiguousarray(x.T))
        ones = _constant_combination(x, binary, unvarying)
        constant = bool(ones.any())
        first = np.arange(p) == (ones != 0).argmax() if constant else np.zeros(p, bool)
        order = np.lexsort((~binary, ~first))
        exact = (binary | first)[order]
        few = x[:: len(x) // 128 + 1].T[order].T
        centre = np.where(exact, 0.0, typical(few) * constant)
        scale = np.where(exact, 1.0, _scales(np.abs(few - centre)))
        for j in np.flatnonzero(scale == 0):
            scale[j] = _scales(np.abs(x[:, order[j], None] - centre[j]))[0] or 1.0
        back = (np.eye(p)[:, order] - np.outer(ones, centre)) / scale
        if constant:
            back[:, 0] = ones
        level = float(typical(raw.y)) * constant
        check_magnitude(max(raw.y.max() - level, level - raw.y.min()), 2, name)
        report = back if report is None else np.asarray(report, float) @ back
        return cls(order, constant, int(exact.sum()), centre, scale, level, report)

    @property
    def offset(self) -> np.ndarray:
        """What `level` adds to the reported coefficients."""
        return self.report[:, 0] * self.level

    def design(self, x: np.ndarray) -> np.ndarray:
        """The design in these coordinates, by columns, as LAPACK wants it."""
        out = np.empty((len(self.order), len(x)))
        standardise(np.ascontiguousarray(x.T), self.order, self.centre, self.scale, out)
        if self.constant:
            out[0] = 1
        return out.T

    def __call__(self, raw: Regression) -> Regression:
        return Regression(self.design(raw.x), raw.y - self.level).scaled(raw.root)


def _constant_combination(x: np.ndarray, binary: np.ndarray, unvarying: np.ndarray) -> np.ndarray:
    """u such that x @ u is 1: from a constant column, or from leading dummies. Else zeros."""
    ones = np.zeros(x.shape[1])
    for j in unvarying.nonzero()[0]:
        if x[0, j]:
            ones[j] = 1 / x[0, j]
            return ones
    covered = np.zeros(len(x))
    for j in np.flatnonzero(binary):
        covered += x[:, j]
        ones[j] = 1
        if (covered == 1).all():
            return ones
    return np.zeros(x.shape[1])


def _scales(deviations: np.ndarray) -> np.ndarray:
    """For each column, a power of two near its typical entry that is not zero. 0 if it has none."""
    middle = (len(deviations) - 1) - ((deviations > 0).sum(axis=0) - 1) // 2
    ordered = np.sort(deviations, axis=0)
    sizes = ordered[np.minimum(middle, len(ordered) - 1), np.arange(len(middle))]
    return np.ldexp(np.sign(sizes), np.frexp(sizes)[1])
