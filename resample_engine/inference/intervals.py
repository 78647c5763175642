"""Bootstrap standard errors and confidence intervals, each with its Monte Carlo error.

The intervals are those of Efron and Tibshirani (1993), *An Introduction to the Bootstrap*,
chapters 12 to 14. Quantiles are type 6: the p quantile of B values has rank p (B + 1).
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..caching import cached_property
from .ties import tie_tolerance

MOST_FAILED = 0.1
"""With a larger share of failed replicates, the rest no longer stand for them all."""

FARTHEST = 1 / 50
"""An expanded end leaves at least this share of its nominal tail beyond it, so that it settles."""

_NORMAL = NormalDist()


class End(NamedTuple):
    """One end of an interval."""

    value: float
    error: float  # Monte Carlo standard error; infinite if the end lies beyond every replicate
    rank: float = math.inf  # among the replicates, from the nearer extreme


Ends = tuple[End, End]
NO_ENDS = End(math.nan, math.nan), End(math.nan, math.nan)


class Accuracy(NamedTuple):
    """A value's standard error and bias, and the Monte Carlo standard error of each."""

    standard_error: float
    standard_error_error: float
    bias: float
    bias_error: float


class Replicates:
    """The bootstrap replicates of one value. An interval is None where it is undefined.

    Parameters
    ----------
    estimate
        The value on the data.
    values
        Its replicates, NaN where they failed.
    scale
        The factor that takes a subsample's deviation from the estimate to the full sample's.
    """

    def __init__(self, estimate: float, values: np.ndarray, scale: float = 1.0) -> None:
        self.estimate = estimate
        self.scale = scale
        self.values = values if scale == 1 else estimate + scale * (values - estimate)

    @cached_property
    def ordered(self) -> np.ndarray:
        """The replicates that did not fail, sorted."""
        return _ordered(self.values)

    @property
    def failed_often(self) -> bool:
        return len(self.values) - len(self.ordered) > MOST_FAILED * len(self.values)

    @cached_property
    def accuracy(self) -> Accuracy:
        """Computed in units of the range, so that no power overflows or underflows."""
        values = np.ascontiguousarray(self.values)
        if math.isnan(most := float(values.max(initial=-math.inf))):
            values = self.ordered
            most = float(values.max(initial=-math.inf))
        if (count := len(values)) < 2:
            return Accuracy(math.nan, math.nan, math.nan, math.nan)
        least = float(values.min())
        if not math.isfinite(unit := most - least):
            return Accuracy(math.inf, math.nan, least + most - self.estimate, math.nan)
        if unit == 0:
            return Accuracy(0.0, 0.0, self.scale * (least - self.estimate), 0.0)
        middle = min(max(self.estimate, least), most)
        scaled = (values - middle) / unit
        mean = float(scaled.sum()) / count
        squares = np.square(scaled - mean)
        second, fourth = float(squares.sum()), float(np.square(squares).sum())
        spread = unit * math.sqrt(second / (count - 1))
        return Accuracy(
            standard_error=spread,
            standard_error_error=spread * math.sqrt(max(fourth / second**2 - 1 / count, 0)) / 2,
            bias=self.scale * (middle - self.estimate + unit * mean),
            bias_error=self.scale * spread / math.sqrt(count),
        )

    @cached_property
    def sides(self) -> tuple[int, int, int]:
        """How many replicates lie below the estimate, tie with it, and lie above it."""
        tolerance = tie_tolerance(self.ordered, self.estimate)
        below = int(self.ordered.searchsorted(self.estimate - tolerance, "left"))
        not_above = int(self.ordered.searchsorted(self.estimate + tolerance, "right"))
        return below, not_above - below, len(self.ordered) - not_above

    def percentile(self, level: float) -> Ends:
        tail = (1 - level) / 2
        return _end(self.ordered, tail), _end(self.ordered, 1 - tail)

    def basic(self, level: float) -> Ends:
        """The percentile interval, reflected in the estimate."""
        return _pivot(2 * self.estimate, 1.0, self.percentile(level))

    def normal(self, level: float) -> Ends:
        """The estimate, plus or minus z standard errors."""
        z = -_NORMAL.inv_cdf((1 - level) / 2)
        margin, error = z * self.accuracy.standard_error, z * self.accuracy.standard_error_error
        return End(self.estimate - margin, error), End(self.estimate + margin, error)

    def bca(self, level: float, acceleration: float) -> Ends | None:
        """Bias-corrected and accelerated (equation 14.10), with ties counted half."""
        below, tied, above = self.sides
        if math.isnan(acceleration) or [below, tied, above].count(0) == 2:
            return None
        z = _NORMAL.inv_cdf((1 - level) / 2)
        low, high = (self._bca_point(side * z, acceleration) for side in (1, -1))
        if math.isinf(low[0]) or math.isinf(high[0]):
            return None
        return _end(self.ordered, _cdf(low[0]), low[1]), _end(self.ordered, _cdf(high[0]), high[1])

    def expanded(self, level: float, acceleration: float, df: float, expansion: float) -> Ends:
        """The outer ends of the percentile and BCa intervals, with `expansion` times t for z.

        The widening is Hesterberg's. Without an acceleration, the percentile interval stands alone.
        """
        from scipy.special import stdtrit

        tail = (1 - level) / 2
        z, limit = -expansion * float(stdtrit(df, tail)), -_NORMAL.inv_cdf(FARTHEST * tail)
        corrects = not math.isnan(acceleration) and len(self.ordered) > 1

        def end(side: int) -> End:
            deviate, extra = self._bca_point(side * z, acceleration) if corrects else (side * z, 0)
            if not z <= side * deviate <= limit:
                deviate, extra = side * min(max(side * deviate, z), limit), 0.0
            return _end(self.ordered, _cdf(deviate), extra)

        return end(-1), end(1)

    @cached_property
    def _median_bias(self) -> tuple[float, float]:
        """The share of the replicates below the estimate, and its normal deviate."""
        (below, tied, _), count = self.sides, len(self.ordered)
        share = min(max(below + tied / 2, 0.5), count - 0.5) / count
        return share, _NORMAL.inv_cdf(share)

    def _bca_point(self, z: float, acceleration: float) -> tuple[float, float]:
        """BCa's deviate in place of `z`, and the variance that its own error adds to the share."""
        share, z0 = self._median_bias
        stretch = 1 - acceleration * (z0 + z)
        if stretch <= 0:  # Past this pole the formula wraps round to the other tail.
            return math.copysign(math.inf, acceleration), 0.0
        adjusted = z0 + (z0 + z) / stretch
        p = _cdf(adjusted)
        # The delta method: `share` comes from the same replicates, and its error moves p.
        slope = math.exp((z0 * z0 - adjusted * adjusted) / 2) * (1 + 1 / (stretch * stretch))
        covariance = p * (1 - share) if p < share else share * (1 - p)
        return adjusted, slope * (slope * share * (1 - share) - 2 * covariance)

    def studentized(self, level: float, errors: np.ndarray, symmetric: bool = False) -> Ends | None:
        """The bootstrap-t interval. `errors` is the data's standard error, then each replicate's.

        A replicate with no standard error to speak of has an infinite t, unless it ties with the
        estimate. A `symmetric` interval takes both ends from the quantile of |t| (Hall, 1988).
        """
        error = errors.item(0)
        if not 0 < error < math.inf or not math.isfinite(self.estimate):
            return None
        shifts = self.values - self.estimate
        with np.errstate(divide="ignore", invalid="ignore"):
            # A variance that should be 0 is left at about epsilon, so its root at about 1e-8.
            t = shifts / np.where(errors[1:] < 1e-7 * error, 0.0, errors[1:])
        t[np.abs(shifts) <= tie_tolerance(self.ordered, self.estimate)] = 0.0
        ordered = _ordered(np.abs(t) if symmetric else t)
        if len(ordered) < (1 - MOST_FAILED) * len(self.ordered):
            return None
        if symmetric:
            end = _end(ordered, abs(level))
            end = end._replace(value=math.copysign(end.value, level))
            return _pivot(self.estimate, error, (End(-end.value, end.error, end.rank), end))
        tail = (1 - level) / 2
        return _pivot(self.estimate, error, (_end(ordered, tail), _end(ordered, 1 - tail)))


def proportion_interval(hits: int, count: int, level: float) -> tuple[float, float]:
    """The Clopper-Pearson interval for a binomial proportion."""
    from scipy.special import betaincinv

    tail = (1 - level) / 2
    low = betaincinv(hits, count - hits + 1, tail) if hits else 0.0
    high = betaincinv(hits + 1, count - hits, 1 - tail) if hits < count else 1.0
    return float(low), float(high)


def _cdf(z: float) -> float:
    return 0.5 * math.erfc(-z * 0.5**0.5)


def _ordered(values: np.ndarray) -> np.ndarray:
    """`values` sorted, without NaNs."""
    ordered = values.copy()
    ordered.sort()
    return ordered[: ordered.searchsorted(math.nan)]


def _pivot(centre: float, unit: float, ends: Ends) -> Ends:
    """The interval `centre - unit * ends`."""
    high, low = (End(centre - unit * end.value, unit * end.error, end.rank) for end in ends)
    return low, high


def _end(ordered: np.ndarray, p: float, extra_variance: float = 0.0) -> End:
    """The p quantile. Its error is that of its rank, times the slope of the values nearby."""
    count = len(ordered)
    rank = (p * (count + 1) * 1e7 + 0.5) // 1 / 1e7  # 0.025 * 10,000 is a whole number
    value, depth = _at_rank(ordered, rank), min(rank, count + 1 - rank)
    if ordered.item(0) == ordered.item(-1):
        return End(value, 0.0)
    if depth < 1 or math.isinf(value):
        return End(value, math.inf, depth)
    rank_error = math.sqrt(count * max(p * (1 - p) + extra_variance, 0))
    reach = max(2 * rank_error, 1)
    left, right = max(rank - reach, 1), min(rank + reach, count)
    slope = (_at_rank(ordered, right) - _at_rank(ordered, left)) / (right - left)
    return End(value, slope * rank_error, depth)


def _at_rank(ordered: np.ndarray, rank: float) -> float:
    """The value at a fractional rank, counted from 1."""
    if not 1 < rank < len(ordered):
        return ordered.item(0 if rank <= 1 else -1)
    below = ordered.item((whole := int(rank)) - 1)
    if whole == rank or math.isinf(below):
        return below
    return below + (rank - whole) * (ordered.item(whole) - below)
