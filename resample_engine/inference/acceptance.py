"""The null values that a test does not reject, found by searching its p-value."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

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


@np.errstate(all="ignore")
def ratios_between(
    nodes: np.ndarray,
    terms: np.ndarray,
    nulls: np.ndarray,
    ratios: np.ndarray,
    errors: Callable[[], np.ndarray],
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the B × k replicates of a t statistic, as a function of the null values.

    Under least squares, the residuals of the fit under the null hypothesis are linear in the null
    value. So each replicate's numerator is linear in it and its variance is quadratic, and three
    runs give the replicates at every null value (Roodman and others, 2019, section 5).

    Parameters
    ----------
    nodes, terms
        2 × k null values, and at each of the two, the replicates' numerators and denominators.
    nulls, ratios, errors
        A third set of null values, the replicates there, and a function for their denominators,
        which is called only if a numerator is too small to give them.
    """

    def share(at: np.ndarray) -> np.ndarray:
        return (at - nodes[0]) / (nodes[1] - nodes[0])

    (start, end), variances = terms[:, 0], terms[:, 1] ** 2
    numerators = start + (end - start) * share(nulls)
    small = (np.abs(numerators) <= 1e-5 * np.maximum(np.abs(start), np.abs(end))).any()
    third = (errors() if small else numerators / ratios) ** 2
    # The data's own arrangement has one variance throughout, and must stay tied with the data.
    level = np.abs(variances - third).max(axis=0) <= 1e-9 * third
    rise = np.where(level, 0, variances[1] - variances[0])
    excess = np.where(level, 0, third - (variances[0] + rise * share(nulls)))
    curves = np.array(
        [start, end - start, variances[0], rise, excess / (nulls - nodes).prod(axis=0)]
    )
    curves = np.ascontiguousarray(curves.transpose(2, 0, 1).reshape(-1, len(start)))
    return lambda at: ratios_at(curves, share(at), (at - nodes).prod(axis=0)).T
