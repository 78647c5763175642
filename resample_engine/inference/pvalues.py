"""P-values from replicates under the null hypothesis, and their adjustment for many tests."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..errors import check_choice
from ..kernels.tails import finite_sums, step_down_hits, tail_counts
from .ties import tie_tolerances

ALTERNATIVES = ("two-sided", "greater", "less", "absolute")


@dataclass(frozen=True, kw_only=True, eq=False)
class Tails:
    """How many replicates are at least as extreme as each of k observed values.

    Attributes
    ----------
    counts
        Tails by k. A two-sided test has two tails. A balanced test has three: the tail on the
        observed value's side of 0, the other tail, and that of the absolute values. Any other
        test has one.
    totals
        The replicates that did not fail, or 0 if the observed value is undefined.
    inversion
        For the values that it marks as `"used"`, the `"pvalues"` and Monte Carlo `"errors"` that
        come from inverting an interval, or from refining. They take the place of the counted ones.
    """

    counts: np.ndarray
    totals: np.ndarray
    exact: bool
    inversion: Mapping[str, np.ndarray] | None = None

    @property
    def pvalues(self) -> np.ndarray:
        """The p-values, with each tail's probability b / N if exact, else (b + 1) / (B + 1)."""
        added = 0 if self.exact else 1
        totals = np.where(self.totals > 0, self.totals + added, np.nan)
        return self._unless_inverted(combine_tails((self.counts + added) / totals), "pvalues")

    @property
    def errors(self) -> np.ndarray:
        """The Monte Carlo standard errors of `pvalues`."""
        return self._unless_inverted(self._counting_errors(), "errors")

    def _unless_inverted(self, counted: np.ndarray, key: str) -> np.ndarray:
        inversion = self.inversion
        return (
            counted if inversion is None else np.where(inversion["used"], inversion[key], counted)
        )

    def _counting_errors(self) -> np.ndarray:
        if self.exact:
            return np.where(self.totals > 0, 0.0, np.nan)
        smaller = proportion_error(self.counts[:2].min(axis=0), self.totals)
        if len(self.counts) < 3:
            return len(self.counts) * smaller
        # The tail on the observed side is part of the absolute one, so the two counts covary.
        own, other, absolute = (self.counts + 1) / (self.totals + 2)
        both = np.where(own <= other, own, absolute - own)
        covariance = (both - np.minimum(own, other) * absolute) / np.maximum(self.totals, 1)
        half = proportion_error(self.counts[2], self.totals) / 2
        return np.sqrt(np.maximum(smaller**2 + half**2 + covariance, (smaller - half) ** 2))


def combine_tails(shares: np.ndarray) -> np.ndarray:
    """Return the p-values for the probabilities of `Tails`. They rise with each probability.

    Two tails give twice the smaller. Three give the mean of that and the absolute value's tail.
    """
    if len(shares) == 1:
        return shares[0]
    doubled = np.minimum(2 * shares[:2].min(axis=0), 1.0)
    return doubled if len(shares) == 2 else (doubled + shares[2]) / 2


def proportion_error(hits: np.ndarray | int, totals: np.ndarray | int) -> np.ndarray:
    """The binomial standard error. A hit and a miss are added, so that it is never 0."""
    share = (hits + 1) / (totals + 2)
    return np.sqrt(share * (1 - share) / np.where(totals > 0, totals, np.nan))


def tolerances(observed: np.ndarray, replicates: np.ndarray) -> np.ndarray:
    """Each value's tolerance for ties. A few hundred replicates show the spread well enough."""
    sample = np.sort(replicates[:: len(replicates) // 256 + 1].T)
    return tie_tolerances(sample, observed)


def count_tails(
    observed: np.ndarray,
    replicates: np.ndarray,
    *,
    alternative: str,
    tolerance: np.ndarray,
    exact: bool,
) -> Tails:
    """Count the extreme `replicates` (B by k), ties included and NaNs left out."""
    replicates = np.ascontiguousarray(replicates)

    def count(values: np.ndarray, absolute: bool) -> np.ndarray:
        found = tail_counts(replicates, values - tolerance, values + tolerance, absolute)
        return found.astype(np.int64)

    if alternative == "absolute":
        beyond, _, totals = count(np.abs(observed), True)
        counts = [beyond]
    else:
        above, below, totals = count(observed, False)
        counts = {"greater": [above], "less": [below]}.get(alternative, [above, below])
    if alternative == "balanced":
        counts = [*np.where(observed < 0, counts[::-1], counts), count(np.abs(observed), True)[0]]
    totals[np.isnan(observed)] = 0
    return Tails(counts=np.array(counts), totals=totals, exact=exact)


@dataclass(frozen=True, eq=False)
class StepDown:
    """What Westfall and Young's (1993) step-down max-T compares.

    A value's score is (value - `mean`) × `scale`, or its `absolute` value. It is compared with the
    largest, in each replicate, of itself and all values that were observed to be less extreme.

    Attributes
    ----------
    order, least
        The defined values from the least extreme up, and the score that ties with each.
    """

    mean: np.ndarray
    scale: np.ndarray
    absolute: bool
    order: np.ndarray
    least: np.ndarray

    @classmethod
    def of(
        cls,
        observed: np.ndarray,
        mean: np.ndarray,
        spread: np.ndarray,
        alternative: str,
        tolerance: np.ndarray,
    ) -> StepDown:
        # A value that never varies has no scale. This one keeps its rounding error near 0.
        spread = np.where(spread > tolerance, spread, np.where(tolerance > 0, 1e9 * tolerance, 1.0))
        scale = (-1 if alternative == "less" else 1) / spread
        absolute = alternative not in ("greater", "less")
        scores = np.abs((observed - mean) * scale) if absolute else (observed - mean) * scale
        order = np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]
        least = (scores - np.maximum(tolerance / spread, 1e-10))[order]
        return cls(mean, scale, absolute, order, least)

    def hits(self, replicates: np.ndarray) -> np.ndarray:
        """Return how often the largest score so far reaches each of `least`."""
        return step_down_hits(
            replicates, self.mean, self.scale, self.absolute, self.order, self.least
        )

    def tails(self, hits: np.ndarray, plain: Tails) -> Tails:
        """Return the adjusted test. No value is more significant than a more extreme one."""
        totals = plain.totals[self.order]
        shares = np.maximum.accumulate((hits / np.maximum(totals, 1))[::-1])[::-1]
        counts = np.zeros((1, len(self.mean)), np.int64)
        counts[0, self.order] = np.ceil(shares * totals - 1e-6)
        return Tails(counts=counts, totals=plain.totals, exact=plain.exact)


@dataclass(frozen=True, eq=False)
class NullMoments:
    """The way to the mean and standard deviation of each value's finite replicates.

    Sums are taken about a typical value and in a typical unit, against cancellation and overflow.
    """

    observed: np.ndarray
    centre: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, observed: np.ndarray, replicates: np.ndarray) -> NullMoments:
        sample = np.vstack([replicates[:: len(replicates) // 64 + 1], observed])
        sample = np.sort(np.where(np.isfinite(sample), sample, np.nan), axis=0)
        middle = sample[(sample == sample).sum(axis=0) // 2, np.arange(len(observed))]
        centre = np.nan_to_num(middle)
        unit = np.fmax.reduce(np.abs(sample - centre), axis=0)
        return cls(observed, centre, np.where(unit > 0, unit, 1.0))

    def sums(self, replicates: np.ndarray) -> np.ndarray:
        return finite_sums(replicates, self.centre, 1 / self.unit)

    def moments(self, sums: np.ndarray, exact: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and spreads. The observed values are added unless they are counted."""
        count, first, second = sums if exact else sums + self.sums(self.observed[None].copy())
        count = np.maximum(count, 1)
        mean = first / count
        spread = np.sqrt(np.maximum(second / count - mean**2, 0))
        return self.centre + self.unit * mean, self.unit * spread


def adjust(pvalues: np.ndarray, method: str) -> np.ndarray:
    """Adjust `pvalues` by the method "holm", "bh" or "by". A NaN stays, and is not counted."""
    return ADJUSTMENTS[check_choice("method", method, ADJUSTMENTS)](pvalues)


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Holm's (1979) adjustment, which bounds the chance of any false rejection."""
    adjusted, order = _ascending(pvalues)
    scaled = adjusted[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1.0)
    return adjusted


def benjamini_hochberg(pvalues: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's (1995) adjustment, which bounds the false discovery rate.

    The tests must be independent or positively dependent.
    """
    adjusted, order = _ascending(pvalues)
    scaled = adjusted[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted


def benjamini_yekutieli(pvalues: np.ndarray) -> np.ndarray:
    """Benjamini and Yekutieli's (2001) bound on the false discovery rate, for any dependence."""
    adjusted = benjamini_hochberg(pvalues)
    count = np.count_nonzero(~np.isnan(adjusted))
    return np.minimum(adjusted * (1 / np.arange(1, count + 1)).sum(), 1.0)


ADJUSTMENTS = {"holm": holm, "bh": benjamini_hochberg, "by": benjamini_yekutieli}


def _ascending(pvalues: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a copy of `pvalues`, and the positions that sort those that are not NaN."""
    copy = np.array(pvalues, float)
    return copy, np.argsort(copy)[: np.count_nonzero(~np.isnan(copy))]
