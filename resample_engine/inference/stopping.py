"""Rules for stopping a run early, which are passed as ``until=``."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Protocol

import numpy as np

from ..errors import InputError, check_fraction
from .pvalues import Tails, combine_tails


class Progress(Protocol):
    """What a rule reads of the result so far. Only that of a test has `tails`."""

    n_resamples: int
    largest_error: float
    tails: Tails


def looks(cap: int) -> Iterator[int]:
    """The numbers of replicates at which a rule is tried: 199, 299, 499, 699, 999, ..., `cap`.

    They are fixed, so where a run stops does not depend on how it was split among workers.
    """
    counts = (step * 10**power - 1 for power in itertools.count(2) for step in (2, 3, 5, 7, 10))
    yield from itertools.takewhile(lambda count: count < cap, counts)
    yield cap


@dataclass(frozen=True)
class Decided:
    """Stop a test once it is clear on which side of `alpha` each p-value lies.

    Parameters
    ----------
    alpha
        The significance level.
    risk
        A bound on the chance that the run stops with any decision other than the one that
        infinitely many resamples would give. It concerns `pvalue`, not `adjusted_pvalue`.

    Notes
    -----
    After b extreme replicates in n, the tail probabilities p with (n + 1) Binomial(b; n, p) > risk
    form an interval that holds the true one at every n at once, except with probability `risk`
    (Robbins 1970). The risk is shared equally among all tails of all values.

    Examples
    --------
    >>> import resample_engine as rs
    >>> data = [3.1, 4.2, 2.8, 5.0, 3.9] * 6
    >>> rs.permutation_test(data, "mean", until=rs.Decided(0.05), seed=1).n_resamples
    699
    """

    alpha: float = 0.05
    risk: float = 0.001

    def __post_init__(self) -> None:
        check_fraction("alpha", self.alpha)
        check_fraction("risk", self.risk)

    def met(self, result: Progress) -> bool:
        """Whether every p-value is decided."""
        tails = result.tails
        if tails.exact:
            return True
        hits, misses = tails.counts, tails.totals - tails.counts
        risk = self.risk / hits.size
        highest = combine_tails(1 - _lowest_probability(misses, hits, risk))
        rejected = (highest < self.alpha) & (tails.pvalues <= self.alpha)
        accepted = combine_tails(_lowest_probability(hits, misses, risk)) >= self.alpha
        decided = rejected | accepted | (tails.totals == 0)
        if tails.inversion is not None:
            # An inverted p-value is not a count, so it gets the normal form of Robbins' bound.
            reach = math.sqrt(math.log((result.n_resamples + 1) / risk**2)) * tails.errors
            near = np.abs(tails.pvalues - self.alpha) < reach
            decided = np.where(tails.inversion["used"], ~near, decided)
        return bool(decided.all())

    def note(self, result: Progress) -> str:
        """The sentence that says how the run ended."""
        if not self.met(result):
            return (
                f"After all {result.n_resamples:,} resamples, a p-value is still too near "
                f"{self.alpha:g} to tell whether it is above or below. Raise n_resamples to settle "
                "it."
            )
        return (
            f"Stopped after {result.n_resamples:,} resamples. The risk that more resamples would "
            f"put a p-value on the other side of {self.alpha:g} is at most {self.risk:g}."
        )


def _lowest_probability(hits: np.ndarray, misses: np.ndarray, risk: float) -> np.ndarray:
    """Return the low end of Robbins' interval for the probability of a hit, by bisection."""
    from scipy.special import betaln, xlog1py, xlogy

    limit = betaln(hits + 1, misses + 1) + math.log(risk)
    low, high = np.zeros(hits.shape), hits / np.maximum(hits + misses, 1)
    for _ in range(30):
        middle = (low + high) / 2
        outside = xlogy(hits, middle) + xlog1py(misses, -middle) <= limit
        low, high = np.where(outside, middle, low), np.where(outside, high, middle)
    return low


@dataclass(frozen=True)
class Precise:
    """Stop once the Monte Carlo standard error of what is reported is at most `tolerance`.

    Parameters
    ----------
    tolerance
        The largest error allowed in a p-value, in a power, or in a bootstrap's standard errors
        and the ends of its default 95% intervals, each in its own units.

    Examples
    --------
    >>> import resample_engine as rs
    >>> fit = rs.bootstrap([3.1, 4.2, 2.8, 5.0] * 6, "mean", until=rs.Precise(0.02), seed=1)
    >>> fit.largest_error <= 0.02
    True
    """

    tolerance: float

    def __post_init__(self) -> None:
        given = self.tolerance
        is_number = isinstance(given, Real) and not isinstance(given, bool)
        if not (is_number and 0 < given < math.inf):
            raise InputError(f"tolerance={given!r} must be a positive number, such as 0.001.")

    def met(self, result: Progress) -> bool:
        """Whether every Monte Carlo error is small enough."""
        return result.largest_error <= self.tolerance

    def note(self, result: Progress) -> str:
        """The sentence that says how the run ended."""
        if not self.met(result):
            return (
                f"After all {result.n_resamples:,} resamples the Monte Carlo error is not yet "
                f"down to {self.tolerance:g}; raise n_resamples to get there."
            )
        return (
            f"Stopped after {result.n_resamples:,} resamples, with Monte Carlo standard errors of "
            f"at most {self.tolerance:g}."
        )
