"""What the engine hands to the `finish` of `Moments`, `Sorted` and `Linear`.

B counts resamples.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..caching import cached_property


@dataclass(frozen=True)
class Summary:
    """The moments of one group's m features.

    Attributes
    ----------
    n : B × 1
        The group's size.
    origin : m
        A point near the data, which all groups share.
    offset : B × m
        The mean minus `origin`. Differences of offsets keep digits that differences of means lose.
    central : dict of B × m
        The central moments, with divisor n, by their order from 2 up.
    comoments : B × m × m
        The second central moments of all pairs, with divisor n, if the form asked for `cross`.
    rows : (n × m, n) or None
        The deviations from the mean and their weights, if one resample was summarised from its
        rows. A `finish` that cannot trust `comoments` returns all NaN, and is then given these.
    """

    n: np.ndarray
    origin: np.ndarray
    offset: np.ndarray
    central: dict[int, np.ndarray]
    comoments: np.ndarray | None = None
    rows: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.offset

    @property
    def variance(self) -> np.ndarray:
        """With divisor n - 1."""
        return self.central[2] * (self.n / (self.n - 1))


@dataclass(frozen=True, eq=False)
class Ordered:
    """Rows in increasing order of one feature, with their weights in each of B resamples.

    Every array is C-contiguous and must not be changed. One that is the same in all resamples has
    a single row, which NumPy broadcasts, and which a compiled loop reads as `a[b % len(a)]`.

    Attributes
    ----------
    values : 1 × n or B × n
        The feature. Tied values are next to each other, in no particular order.
    weights : B × n
        A whole weight means the same as repeating the row. A row that was not drawn has 0.
    order : 1 × n or B × n
        If the form is `paired`, each row's number from 0 to n - 1, which is the same in all the
        columns. Otherwise the array is empty.
    marks : 1 × n or B × n
        The last feature, if the form is `marked`. Otherwise the array is empty.
    groups : 1 × n or B × n
        Each row's group, from 0 to `n_groups` - 1, if the form is `pooled`. Otherwise the array
        is empty.
    """

    values: np.ndarray
    weights: np.ndarray
    order: np.ndarray
    marks: np.ndarray
    groups: np.ndarray
    n_groups: int = 1

    @cached_property
    def total(self) -> np.ndarray:
        """B: the sum of the weights."""
        return self.weights.sum(axis=1)

    @cached_property
    def places(self) -> np.ndarray:
        """The place of each row's value among the distinct values, in the shape of `values`."""
        places = np.zeros(self.values.shape, np.int64)
        np.cumsum(self.values[:, 1:] != self.values[:, :-1], axis=1, out=places[:, 1:])
        return places

    def by_value(self, amounts: np.ndarray | float = 1.0) -> np.ndarray:
        """The weighted sum of the rows' `amounts` at each distinct value, in the first resample."""
        return np.bincount(self.places[0], self.weights[0] * amounts)


class Fit(Protocol):
    """Least-squares fits with k reported coefficients. Each attribute is computed when first used.

    A `finish` that leaves `residuals`, `robust_errors` and `explained` alone runs from sums.
    With observation weights, rows are scaled by the weights' square roots.
    """

    @property
    def coefficients(self) -> np.ndarray:
        """B × k. NaN where a coefficient cannot be estimated."""

    @property
    def n(self) -> np.ndarray:
        """B: the number of rows."""

    @property
    def rank(self) -> np.ndarray:
        """B: the rank of the design, with that of any absorbed effects."""

    @property
    def intercept(self) -> int:
        """1 if the design spans a constant, and else 0. With absorbed effects, their rank."""

    @property
    def rss(self) -> np.ndarray:
        """B: the residual sum of squares."""

    @property
    def ess(self) -> np.ndarray:
        """B: the explained sum of squares, beyond an intercept or absorbed effects."""

    @property
    def unscaled_covariance(self) -> np.ndarray:
        """B × k × k: the coefficients' classical covariance over the error variance."""

    @property
    def classical_errors(self) -> np.ndarray:
        """B × k: the standard errors that assume equal variances."""

    @property
    def robust_errors(self) -> np.ndarray:
        """B × k: HC3 standard errors, or CR1 if the call has `groups`."""

    @property
    def residuals(self) -> np.ndarray:
        """B × n, in the resample's order."""

    def explained(self, values: np.ndarray) -> tuple[np.ndarray, int]:
        """Regresses B × n `values` on the design and a constant.

        Returns the B values of R², and their degrees of freedom.
        """
