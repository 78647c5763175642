"""What leave-one-out values say about one estimate. Each stratum is a sample of its own."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np


class Deviations(NamedTuple):
    """Leave-one-out values less their stratum's mean, in units in which no power overflows."""

    scaled: np.ndarray  # at most 1 in size
    unit: float  # infinite if a value is, NaN if there are none
    codes: np.ndarray  # each one's stratum
    sizes: np.ndarray  # of the strata, at least 1
    means: np.ndarray  # of the strata, less `first`
    first: float
    counts: np.ndarray  # how many values each stands for


class Jackknife(NamedTuple):
    standard_error: float
    bias: float
    df: float


def deviations(
    values: np.ndarray, strata: np.ndarray | None, counts: np.ndarray | None = None
) -> Deviations:
    """Centre `values` within `strata` (integer codes), leaving out NaNs."""
    codes = np.zeros(len(values), np.intp) if strata is None else strata
    counts = np.ones(len(values)) if counts is None else counts
    if not np.isfinite(values).all():
        kept = ~np.isnan(values)
        values, codes, counts = values[kept], codes[kept], counts[kept]
        if not len(values) or np.isinf(values).any():
            unit = math.inf if len(values) else math.nan
            zero, one = np.zeros(1), np.ones(1)
            return Deviations(zero, unit, np.zeros(1, np.intp), one, zero, 0, one)
    first = values.item(0)
    shifted = values - first  # exact for values that are close, so constants give exact zeros
    sizes = np.maximum(np.bincount(codes, counts), 1)
    means = np.bincount(codes, counts * shifted) / sizes
    shifted -= means[codes]
    unit = float(np.abs(shifted).max())
    return Deviations(shifted / (unit or 1.0), unit, codes, sizes, means, first, counts)


def jackknife(
    estimate: float,
    values: np.ndarray,
    strata: np.ndarray | None,
    counts: np.ndarray | None = None,
    *,
    pooled: bool = False,
) -> Jackknife:
    """Tukey's standard error, Quenouille's bias and Satterthwaite's degrees of freedom.

    With `pooled`, the values are centred on the mean of them all, as in a survey's jackknife. A
    statistic that moves the same way without either unit of a pair then still has an error.
    """
    parts = deviations(values, strata, counts)
    free = parts.sizes - 1
    if not free.any():
        return Jackknife(math.inf if math.isinf(parts.unit) else math.nan, math.nan, 1.0)
    centred = deviations(values, None, counts) if pooled else parts
    variances = np.bincount(parts.codes, parts.counts * centred.scaled**2) * free / parts.sizes
    total = float(variances.sum())
    return Jackknife(
        standard_error=centred.unit * math.sqrt(total),
        bias=float((free * (parts.first - estimate + parts.means)).sum()),
        df=total**2 / float((variances**2 / np.maximum(free, 1)).sum()) if total else 1.0,
    )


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


def influence(
    estimates: np.ndarray,
    values: np.ndarray,
    strata: np.ndarray | None,
    counts: np.ndarray | None = None,
) -> np.ndarray:
    """(n - 1) times the change on putting each unit back, where n is the size of its stratum."""
    strata = np.zeros(len(values), np.intp) if strata is None else strata
    sizes = np.bincount(strata, counts)[strata, None]
    with np.errstate(invalid="ignore"):
        return (sizes - 1) * (estimates - values)
