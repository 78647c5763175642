"""What leave-one-out values say about one estimate. Each stratum is a sample of its own."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .spread import Spread


class Jackknife(NamedTuple):
    standard_error: float
    bias: float
    df: float


@np.errstate(all="ignore")
def jackknife(
    estimates: np.ndarray,
    values: np.ndarray,
    strata: np.ndarray | None,
    counts: np.ndarray | None = None,
    *,
    pooled: bool = False,
) -> list[Jackknife]:
    """Each column's standard error (Tukey), bias (Quenouille) and df (Satterthwaite).

    With `pooled`, the values are centred on the mean of them all, as in a survey's jackknife. A
    statistic that moves the same way without either unit of a pair then still has an error.
    """
    changes = values - np.nan_to_num(estimates, posinf=0, neginf=0)
    spread = Spread.of(changes, strata, counts)
    (sizes, means, squares), unit = spread.sums[:3], spread.unit
    free = np.maximum(sizes - 1, 0)
    if pooled:
        _, sums, unit = Spread.of(changes, None, counts)
        shifts = means - sums[1]
        squares = np.nan_to_num(squares * (spread.unit / unit) ** 2 + sizes * (shifts / unit) ** 2)
    variances = squares * free / np.maximum(sizes, 1)
    total, welch = variances.sum(axis=0), (variances**2 / np.maximum(free, 1)).sum(axis=0)
    biases = np.where(np.isfinite(estimates), (free * means).sum(axis=0), -estimates)
    found = np.column_stack([unit * np.sqrt(total), biases, np.where(total, total**2 / welch, 1)])
    found[~free.any(axis=0)] = np.nan, np.nan, 1
    found[np.isinf(values).any(axis=0)] = np.inf, np.nan, 1
    return [Jackknife(*row) for row in found.tolist()]


@np.errstate(all="ignore")
def from_replacements(estimates: np.ndarray, values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """The stratified jackknife's values, for a statistic that cannot take weights.

    Row i of `values` has unit i replaced by a copy of the next unit of its stratum. The change is
    the difference of the two units' influences, so its running sum gives each unit's influence.
    What does not cancel round the stratum is twice the bias. This is exact for a linear statistic,
    and for any statistic in strata of two.
    """
    order, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
    starts, n = np.cumsum(sizes) - sizes, sizes.repeat(sizes)[:, None]

    def means(rows: np.ndarray) -> np.ndarray:
        return np.add.reduceat(rows, starts).repeat(sizes, axis=0) / n

    changes = values[order] - estimates
    changes[~np.isfinite(changes)] = 0
    drift = means(changes)
    influences = np.cumsum(changes - drift, axis=0) - (changes - drift)
    found = np.empty_like(values)
    found[order] = estimates + (drift / 2 - (influences - means(influences))) * n / (n - 1)
    return np.where(np.isfinite(values), found, values)
