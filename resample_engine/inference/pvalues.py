"""P-values from replicates under the null, one value at a time and by step-down max-T."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..kernels.tails import finite_sums, step_down_hits, tail_counts
from .ties import tie_tolerance

ALTERNATIVES = ("two-sided", "greater", "less", "absolute")


@dataclass(frozen=True, kw_only=True, eq=False)
class Tails:
    """How many replicates are at least as extreme as each of k observed values."""

    counts: np.ndarray  # tails by k; a two-sided test has two tails, any other has one
    totals: np.ndarray  # replicates that did not fail; 0 if the observed value is undefined
    exact: bool

    @property
    def pvalues(self) -> np.ndarray:
        """b / N if exact, else (b + 1) / (B + 1); of two tails, twice the smaller."""
        added = 0 if self.exact else 1
        totals = np.where(self.totals > 0, self.totals + added, np.nan)
        return np.minimum(len(self.counts) * (self.counts.min(axis=0) + added) / totals, 1.0)

    @property
    def errors(self) -> np.ndarray:
        """The Monte Carlo standard errors of `pvalues`."""
        if self.exact:
            return np.where(self.totals > 0, 0.0, np.nan)
        return len(self.counts) * proportion_error(self.counts.min(axis=0), self.totals)


def proportion_error(hits: np.ndarray | int, totals: np.ndarray | int) -> np.ndarray:
    """The binomial standard error. A hit and a miss are added, so that it is never 0."""
    share = (hits + 1) / (totals + 2)
    return np.sqrt(share * (1 - share) / np.where(totals > 0, totals, np.nan))


def tolerances(observed: np.ndarray, replicates: np.ndarray) -> np.ndarray:
    """Each value's tolerance for ties. A few hundred replicates show the spread well enough."""
    sample = np.sort(replicates[:: len(replicates) // 256 + 1].T)
    return np.array([tie_tolerance(*pair) for pair in zip(sample, observed.tolist(), strict=True)])


def count_tails(
    observed: np.ndarray,
    replicates: np.ndarray,
    *,
    alternative: str,
    tolerance: np.ndarray,
    exact: bool,
) -> Tails:
    """Count the extreme `replicates` (B by k), ties included and NaNs left out."""
    absolute = alternative == "absolute"
    least, most = (np.abs(observed) if absolute else observed) - tolerance, observed + tolerance
    found = tail_counts(np.ascontiguousarray(replicates), least, most, absolute).astype(np.int64)
    counts, totals = found[{"two-sided": [0, 1], "less": [1]}.get(alternative, [0])], found[2]
    totals[np.isnan(observed)] = 0
    return Tails(counts=counts, totals=totals, exact=exact)


def max_t(
    observed: np.ndarray,
    replicates: np.ndarray,
    tails: Tails,
    *,
    alternative: str,
    tolerance: np.ndarray,
) -> Tails:
    """The counts of Westfall and Young's (1993) step-down max-T, on standardised values.

    Each value is compared with the largest, in each replicate, of itself and all values that
    were observed to be less extreme. `tails` is the unadjusted test.
    """
    replicates = np.ascontiguousarray(replicates)
    mean, spread = _null_moments(observed, replicates, tails.exact)
    # A value that never varies has no scale. This one keeps its rounding error near 0.
    spread = np.where(spread > tolerance, spread, np.where(tolerance > 0, 1e9 * tolerance, 1.0))
    scale = (-1 if alternative == "less" else 1) / spread
    absolute = alternative not in ("greater", "less")
    scores = np.abs((observed - mean) * scale) if absolute else (observed - mean) * scale
    order = np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]  # least extreme first
    least = (scores - np.maximum(tolerance / spread, 1e-10))[order]
    hits = step_down_hits(replicates, mean, scale, absolute, order, least)
    # No value may come out more significant than a more extreme one.
    totals = tails.totals[order]
    shares = np.maximum.accumulate((hits / np.maximum(totals, 1))[::-1])[::-1]
    counts = np.zeros((1, len(observed)), np.int64)
    counts[0, order] = np.ceil(shares * totals - 1e-6)
    return Tails(counts=counts, totals=tails.totals, exact=tails.exact)


def _null_moments(
    observed: np.ndarray, replicates: np.ndarray, exact: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each value's finite replicates, the observed included."""
    # Sums are taken about a typical value and in a typical unit, against cancellation and overflow.
    sample = np.vstack([replicates[:: len(replicates) // 64 + 1], observed])
    sample = np.sort(np.where(np.isfinite(sample), sample, np.nan), axis=0)
    centre = np.nan_to_num(sample[(sample == sample).sum(axis=0) // 2, np.arange(len(observed))])
    unit = np.fmax.reduce(np.abs(sample - centre), axis=0)
    unit = np.where(unit > 0, unit, 1.0)
    counted = [replicates] if exact else [replicates, observed[None].copy()]
    count, first, second = np.sum([finite_sums(rows, centre, 1 / unit) for rows in counted], axis=0)
    count = np.maximum(count, 1)
    mean = first / count
    return centre + unit * mean, unit * np.sqrt(np.maximum(second / count - mean**2, 0))
