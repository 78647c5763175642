"""P-values from replicates under the null, one value at a time and by step-down max-T."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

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
    counts = np.zeros((2 if alternative == "two-sided" else 1, len(observed)), np.int64)
    totals = np.zeros(len(observed), np.int64)
    fold = np.abs if alternative == "absolute" else np.asarray
    least, most = fold(observed) - tolerance, observed + tolerance
    for block in _blocks(replicates):
        if alternative != "less":
            counts[0] += _count(fold(block) >= least)
        if alternative in ("less", "two-sided"):
            counts[-1] += _count(block <= most)
        totals += _count(block == block)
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
    mean, spread = _null_moments(observed, replicates, tails.exact)
    # A value that never varies has no scale. This one keeps its rounding error near 0.
    spread = np.where(spread > tolerance, spread, np.where(tolerance > 0, 1e9 * tolerance, 1.0))
    fold = {"greater": np.positive, "less": np.negative}.get(alternative, np.abs)
    scores = fold((observed - mean) / spread)
    order = np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]  # least extreme first
    least = (scores - np.maximum(tolerance / spread, 1e-10))[order]
    mean, spread = mean[order], spread[order]
    hits = np.zeros(len(order), np.int64)
    for block in _blocks(replicates):
        null = block.take(order, axis=1)
        null -= mean
        null /= spread
        fold(null, out=null)
        hits += _count((np.fmax.accumulate(null, axis=1) >= least) & (null == null))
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
    blocks = [*_blocks(replicates), *([] if exact else [observed[None]])]
    # Sums are taken about a typical value and in a typical unit, against cancellation and overflow.
    sample = np.vstack([replicates[:: len(replicates) // 64 + 1], observed])
    sample = np.sort(np.where(np.isfinite(sample), sample, np.nan), axis=0)
    centre = np.nan_to_num(sample[_count(sample == sample) // 2, np.arange(len(observed))])
    unit = np.fmax.reduce(np.abs(sample - centre), axis=0)
    unit = np.where(unit > 0, unit, 1.0)
    count, first, second = np.zeros((3, len(observed)))
    for block in blocks:
        scaled = block - centre
        scaled /= unit
        count += len(block)
        if not np.isfinite(scaled).all():
            lost = ~np.isfinite(scaled)
            scaled[lost] = 0.0
            count -= _count(lost)
        first += scaled.sum(axis=0)
        second += np.einsum("ij,ij->j", scaled, scaled)
    count = np.maximum(count, 1)
    mean = first / count
    return centre + unit * mean, unit * np.sqrt(np.maximum(second / count - mean**2, 0))


def _blocks(replicates: np.ndarray) -> Iterator[np.ndarray]:
    """Runs of rows whose temporaries fit the cache."""
    step = max(2**15 // replicates.shape[1], 8)
    for start in range(0, len(replicates), step):
        yield replicates[start : start + step]


def _count(mask: np.ndarray) -> np.ndarray:
    """The trues in each column of one block."""
    return mask.view(np.uint8).sum(axis=0, dtype=np.uint16)
