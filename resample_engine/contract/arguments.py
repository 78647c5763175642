"""What the engine hands to the `finish` of `Moments` and `Linear`. B counts resamples."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np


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
    """

    n: np.ndarray
    origin: np.ndarray
    offset: np.ndarray
    central: dict[int, np.ndarray]
    comoments: np.ndarray | None = None

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.offset

    @property
    def variance(self) -> np.ndarray:
        """With divisor n - 1."""
        return self.central[2] * (self.n / (self.n - 1))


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
