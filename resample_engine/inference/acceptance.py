"""The null values that a test does not reject, found by searching its p-value."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..caching import cached_property
from ..kernels.tails import ratios_at

PValues = Callable[[np.ndarray], np.ndarray]
"""Gives the p-values of k tests, each at its own null value."""

FARTHEST = 1024
"""An end that lies more than this many standard errors from the estimate is infinite."""


def accepted_range(
    pvalues: PValues,
    alpha: float,
    estimates: np.ndarray,
    scales: np.ndarray,
    sides: tuple[int, ...],
    precision: float,
    *,
    nearest: bool = False,
) -> np.ndarray:
    """Return the lowest and highest null values whose p-value exceeds `alpha`, as 2 × k.

    Parameters
    ----------
    estimates, scales
        Where to start, and about one standard error. A value whose estimate is NaN is skipped.
    sides
        The ends to look for: -1 for the low one and 1 for the high one. Any other is infinite.
    precision
        The share of a scale to which an end is found. The end itself is always accepted.
    nearest
        Whether to stop at the first null value that is rejected, whatever lies beyond it.
    """

    def accepts(steps: np.ndarray | float) -> np.ndarray:
        return pvalues(estimates + scales * steps) > alpha

    # A one-sided or lopsided test may reject the estimate itself.
    start = np.full(len(estimates), np.nan)
    for step in 0, 0.5, -0.5, 1, -1, 2, -2, 4, -4:
        if (lacking := np.isnan(start) & ~np.isnan(estimates)).any():
            start[lacking & accepts(step)] = step
    ends = np.array([start - np.inf, start + np.inf])
    for side in sides:
        inside, outside = _bracket(accepts, start, side, nearest)
        while (open_ := np.abs(outside - inside) > precision).any():
            middle = np.where(open_, (inside + outside) / 2, inside)
            accepted = accepts(middle)
            inside, outside = np.where(accepted, [middle, outside], [inside, middle])
        ends[(side + 1) // 2] = np.where(np.isnan(outside), start + side * np.inf, inside)
    return estimates + scales * ends


def _bracket(
    accepts: Callable[[np.ndarray], np.ndarray], start: np.ndarray, side: int, nearest: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return an accepted step and a rejected one beyond it, which is NaN if the end is infinite."""
    inside, outside = start, np.full(len(start), np.nan)
    searching, distance = ~np.isnan(start), 2
    if not nearest:
        searching &= ~accepts(start + side * FARTHEST)
    while searching.any() and distance <= FARTHEST:
        step = np.where(searching, start + side * distance, inside)
        rejected = searching & ~accepts(step)
        inside, outside = np.where(rejected, [inside, step], [step, outside])
        searching, distance = searching & ~rejected, 2 * distance
    return inside, outside


@dataclass(frozen=True, eq=False)
class Ratios:
    """The replicates of a t statistic, as functions of the null value.

    Under least squares, the residuals of the fit under the null hypothesis are linear in the null
    value. So each replicate's numerator is linear in it and its variance is quadratic, and a few
    runs give the replicates at every null value (Roodman and others, 2019, section 5).

    Attributes
    ----------
    nodes
        2 × k null values, at which the `numerators` and `variances` are known, as 2 × B × k.
    curvature
        B × k: the coefficient of the squared null value in each variance.
    """

    nodes: np.ndarray
    numerators: np.ndarray
    variances: np.ndarray
    curvature: np.ndarray | float = 0.0

    def through(self, nulls: np.ndarray, variances: np.ndarray) -> Ratios:
        """Return the ratios whose variances are also these, at a third set of null values."""
        excess = variances - self._between(self.variances, nulls)
        # The data's own arrangement has one variance throughout, and must stay tied with the data.
        level = np.abs(self.variances - variances).max(axis=0) <= 1e-9 * variances
        curvature = np.where(level, 0, excess / (nulls - self.nodes).prod(axis=0))
        known = np.where(level, self.variances[0], self.variances)
        return Ratios(self.nodes, self.numerators, known, curvature)

    @np.errstate(all="ignore")
    def variances_of(self, nulls: np.ndarray, ratios: np.ndarray) -> np.ndarray | None:
        """Return the variances behind the `ratios` at `nulls`, unless a numerator is too small."""
        numerators = self._between(self.numerators, nulls)
        if (np.abs(numerators) <= 1e-5 * np.abs(self.numerators).max(axis=0)).any():
            return None
        return (numerators / ratios) ** 2

    def __call__(self, nulls: np.ndarray) -> np.ndarray:
        return ratios_at(self._terms, self._share(nulls), (nulls - self.nodes).prod(axis=0)).T

    @cached_property
    def _terms(self) -> np.ndarray:
        """For each value in turn: the numerators and their change, the same of the variances, and
        the curvatures."""
        lines = [
            line
            for ends in (self.numerators, self.variances)
            for line in (ends[0], ends[1] - ends[0])
        ]
        terms = np.array(np.broadcast_arrays(*lines, self.curvature))
        return np.ascontiguousarray(terms.transpose(2, 0, 1).reshape(-1, terms.shape[1]))

    def _share(self, nulls: np.ndarray) -> np.ndarray:
        return (nulls - self.nodes[0]) / (self.nodes[1] - self.nodes[0])  # type: ignore[no-any-return]

    def _between(self, ends: np.ndarray, nulls: np.ndarray) -> np.ndarray:
        return ends[0] + (ends[1] - ends[0]) * self._share(nulls)  # type: ignore[no-any-return]
