"""The rules that default intervals follow. `defaults` chooses one for each value.

A rule is a few numbers, so a saved result can give its interval at any level. A level below 0
stands for ends that have crossed, as in a one-sided interval whose level is below a half.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from .intervals import NO_ENDS, End, Ends, Replicates
from .roots import root


class Rule:
    """The way to one value's interval.

    Attributes
    ----------
    method
        What `Interval.method` calls it.
    resamples
        Whether the ends come from the replicates, and so have Monte Carlo error.
    """

    method: str
    resamples: ClassVar[bool] = False

    def ends(self, value: Replicates, level: float) -> Ends:
        return NO_ENDS

    def refusal(self, value: Replicates) -> str | None:
        """Why there is no honest interval, if there is none."""
        return "failed" if self.resamples and value.failed_often else None


@dataclass(frozen=True)
class Withheld(Rule):
    """No interval, for the `reason` that `refusal` gives."""

    reason: str
    method = "none"

    def refusal(self, value: Replicates) -> str:
        return self.reason


@dataclass(frozen=True)
class Declared(Rule):
    """The percentile, basic or normal interval, which a part of a composed statistic asks for."""

    method: str
    resamples = True

    def ends(self, value: Replicates, level: float) -> Ends:
        return getattr(value, self.method)(level)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Expanded(Rule):
    """The outer ends of the percentile and BCa intervals, at a z widened for the sample's size.

    Attributes
    ----------
    acceleration, df, expansion
        As in `Spread.shape`. Without an acceleration, the percentile interval alone is widened.
    all_above, all_below
        For a function of quantiles, the chance that the data miss the true quantile altogether,
        so that they set no lower, or no upper, bound on the value.
    saturates
        Whether a value of 0 or ±1 in every replicate may be the end of the statistic's range.
    """

    acceleration: float
    df: float
    expansion: float
    all_above: float = 0.0
    all_below: float = 0.0
    saturates: bool = False

    method = "expanded"
    resamples = True

    def ends(self, value: Replicates, level: float) -> Ends:
        low, high = value.expanded(level, self.acceleration, self.df, self.expansion)
        tail = (1 - level) / 2
        return (
            End(-math.inf, 0.0) if self.all_above > tail else low,
            End(math.inf, 0.0) if self.all_below > tail else high,
        )

    def refusal(self, value: Replicates) -> str | None:
        if value.failed_often:
            return "failed"
        below, tied, above = value.sides
        if not below and not above:
            return "saturated" if self.saturates and abs(value.estimate) in (0, 1) else None
        one_sided = tied + below + above >= 50 and not (below and above)
        return "extreme" if one_sided and not math.isnan(self.acceleration) else None


@dataclass(frozen=True, kw_only=True)
class Variance(Expanded):
    """The expanded interval of a variance, whose upper end is at least that of a χ² interval.

    A sample that lacks the population's tails has no large replicates, so no quantile of them
    reaches far enough. The χ² law has the jackknife's `variation`, its standard error over the
    variance, and is read at the same widened tail. `power` is 0.5 for a standard deviation.
    """

    variation: float
    power: float

    def ends(self, value: Replicates, level: float) -> Ends:
        from scipy.special import gammaincinv, ndtr, stdtrit

        low, high = super().ends(value, level)
        shape = self.variation**-2
        share = float(gammaincinv(shape, ndtr(stdtrit(self.df, (1 - level) / 2)))) / shape
        upper = value.estimate / share**self.power if share else math.inf
        return low, End(upper, 0.0) if upper > high.value else high


@dataclass(frozen=True, eq=False)
class Student(Rule):
    """The estimate's error follows a mixture of t laws, with these standard errors and weights."""

    method: str
    df: float
    errors: tuple[float, ...]
    weights: tuple[float, ...] = (1.0,)

    def tail(self, distance: float) -> float:
        """The chance that the estimate exceeds the true value by `distance` or more."""
        from scipy.special import stdtr

        if not max(self.errors):
            return float(distance <= 0)
        return float(np.dot(self.weights, stdtr(self.df, -distance / np.array(self.errors))))

    def margin(self, level: float) -> float:
        """Half of the interval's width."""
        from scipy.special import stdtrit

        tail = (1 - level) / 2
        least, most = (-f(self.errors) * float(stdtrit(self.df, tail)) for f in (min, max))
        if least == most:
            return most
        return root(lambda margin: math.log(self.tail(margin) / tail), least, most)

    def ends(self, value: Replicates, level: float) -> Ends:
        margin = self.margin(level)
        return End(value.estimate - margin, 0.0), End(value.estimate + margin, 0.0)

    def refusal(self, value: Replicates) -> str | None:
        """A maximum can show no error under the jackknife, although its replicates vary."""
        below, _, above = value.sides
        return "extreme" if not max(self.errors) and (below or above) else None


@dataclass(frozen=True)
class Proportion:
    """Lancaster's mid-p interval for `hits` out of `trials`."""

    hits: float
    trials: float

    @property
    def centre(self) -> float:
        return self.hits / self.trials

    def limits(self, level: float) -> tuple[float, float]:
        tail = (1 - level) / 2
        low = _mid_p_low(self.hits, self.trials, tail)
        return low, 1 - _mid_p_low(self.trials - self.hits, self.trials, tail)


@dataclass(frozen=True)
class Wilson:
    """Wilson's interval for a share, from its effective number of trials and a t law's `df`."""

    centre: float
    trials: float
    df: float

    def limits(self, level: float) -> tuple[float, float]:
        from scipy.special import stdtrit

        z = float(stdtrit(self.df, (1 + level) / 2)) / math.sqrt(self.trials)
        reach = z * math.sqrt(self.centre * (1 - self.centre) + z * z / 4)
        low, high = ((self.centre + z * z / 2 + side * reach) / (1 + z * z) for side in (-1, 1))
        ends = (0.0 if self.centre == 0 else low, 1.0 if self.centre == 1 else high)
        return ends if level > 0 else (low, high)


def _mid_p_low(k: float, n: float, tail: float) -> float:
    """The proportion at which P(more than k) + P(k) / 2 is `tail`."""
    from scipy.special import betainc, betaincinv

    if k in (0, n):
        return min(2 * tail, 1) ** (1 / n) if k else 1 - min(2 - 2 * tail, 1) ** (1 / n)

    def excess(p: float) -> float:
        return (betainc(k, n - k + 1, p) + betainc(k + 1, n - k, p)) / 2 - tail

    return root(
        excess, float(betaincinv(k, n - k + 1, tail)), float(betaincinv(k + 1, n - k, tail))
    )


@dataclass(frozen=True, eq=False)
class OrderStatistics:
    """An interval for the `q` quantile of `n` values, between two fractional order statistics.

    Attributes
    ----------
    centre
        The quantile of the data.
    ordered, first
        The sorted values near the quantile, and the rank of the first, counted from 1.
    law
        For a series or clusters, the law of the share below the quantile (Woodruff's method).
        Independent values have Hutson's ranks, which come from the beta law.
    """

    q: float
    n: int
    centre: float
    ordered: np.ndarray
    first: int
    law: Student | None = None

    def ranks(self, level: float) -> tuple[float, float]:
        if self.law is not None:
            margin = self.law.margin(level)
            return (self.q - margin) * (self.n + 1), (self.q + margin) * (self.n + 1)
        tail = (1 - level) / 2
        return _low_rank(self.q, self.n, tail), self.n + 1 - _low_rank(1 - self.q, self.n, tail)

    def limits(self, level: float) -> tuple[float, float]:
        """An end that the data cannot bound is infinite."""
        ranks = self.first + np.arange(len(self.ordered))
        lower, upper = self.ranks(level)
        low = float(np.interp(lower, ranks, self.ordered, left=-math.inf))
        high = float(np.interp(upper, ranks, self.ordered, right=math.inf))
        return (min(low, self.centre), max(high, self.centre)) if level > 0 else (low, high)


@lru_cache(maxsize=256)
def _low_rank(q: float, n: int, tail: float) -> float:
    """The rank whose order statistic exceeds the `q` quantile with the chance `tail`."""
    from scipy.special import betainc, ndtri

    z, middle, spread = float(ndtri(tail)), q * (n + 1), math.sqrt(n * q * (1 - q))
    ends = (middle + z * spread + side * (2 + z * z) for side in (-1, 1))
    low, high = (min(max(end, 1e-9), n + 1 - 1e-9) for end in ends)
    return root(lambda rank: betainc(n + 1 - rank, rank, 1 - q) - tail, low, high)


@dataclass(frozen=True, eq=False)
class Joined(Rule):
    """The interval of a weighted sum of independent parts, from the parts' own intervals.

    The distances to their ends add as standard errors do (Newcombe; Zou and Donner).
    """

    method: str
    parts: tuple[Proportion | Wilson | OrderStatistics, ...]
    weights: tuple[float, ...]

    def ends(self, value: Replicates, level: float) -> Ends:
        centres = [weight * part.centre for weight, part in zip(self.weights, self.parts)]
        limits = [
            [weight * end for end in part.limits(level)][:: 1 if weight > 0 else -1]
            for weight, part in zip(self.weights, self.parts)
        ]
        if len(limits) == 1:  # Its ends stay exact, as they may be 0, 1 or values of the data.
            offset = value.estimate - centres[0]
            offset *= abs(offset) > 1e-12 * abs(value.estimate)
            return End(limits[0][0] + offset, 0.0), End(limits[0][1] + offset, 0.0)
        down, up = (math.hypot(*np.subtract(ends, centres)) for ends in zip(*limits))
        down, up = (down, up) if level > 0 else (-down, -up)
        return End(value.estimate - down, 0.0), End(value.estimate + up, 0.0)


def smallest_tail(excludes: Callable[[float], bool], halvings: int) -> float:
    """The one-sided p-value that an interval implies, given whether it `excludes` at a level."""
    inside, outside = -8.0, 8.0  # The tails are those of these normal deviates.
    for _ in range(halvings):
        z = (inside + outside) / 2
        inside, outside = (inside, z) if excludes(-math.erf(z / math.sqrt(2))) else (z, outside)
    return math.erfc(-outside / math.sqrt(2)) / 2


# A saved result names each rule's class, so these names must not change.
_STORED = {
    "withheld": Withheld,
    "declared": Declared,
    "expanded": Expanded,
    "variance": Variance,
    "student": Student,
    "proportion": Proportion,
    "wilson": Wilson,
    "order statistics": OrderStatistics,
    "joined": Joined,
}
_NAMES = {kind: name for name, kind in _STORED.items()}


def as_data(item: Any) -> Any:
    """A rule, or a tuple of rules, as the plain data that a saved result holds."""
    if type(item) in _NAMES:
        own = {field.name: as_data(getattr(item, field.name)) for field in fields(item)}
        return {"rule": _NAMES[type(item)], **own}
    return tuple(map(as_data, item)) if isinstance(item, tuple) else item


def from_data(item: Any) -> Any:
    """The inverse of `as_data`."""
    if isinstance(item, Mapping):
        own = {name: from_data(value) for name, value in item.items() if name != "rule"}
        return _STORED[item["rule"]](**own)
    return tuple(map(from_data, item)) if isinstance(item, tuple) else item
