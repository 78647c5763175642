"""The probability of a far tail of a permutation distribution, by adaptive importance sampling.

The draws come from a mixture of tilted laws, each centred on one arrangement from the last round.
Each round keeps its most extreme draws, as in the cross-entropy method (Rubinstein and Kroese,
2004), until they reach the tail. A single law would not do, since a tail can have several separate
parts, as that of Welch's t has beside an outlier. The estimate comes from new draws alone, so it is
unbiased, and its standard error is that of a mean.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..draws.tilted import Mixture, Tilting
from ..kernels.tilted import LANES
from ..scheduler import check_cancelled

PRECISION = 0.02
"""The relative standard error at which an estimate is accepted."""

SMALLEST = 1e-100
"""The search stops at a tail with about this probability, which then bounds the one wanted."""

LAWS = 16, 64, 512
"""The sizes of the mixture in successive attempts. With many units, one of 4 comes first."""

MOST_ODDS = 2**22
"""An attempt is made only if its units × labels × laws are at most this many."""

MOST_UNITS = 2**18
"""A test of more units than this is not refined."""

KEPT_SHARE = 0.08
"""A round keeps this share of its draws, the most extreme, to centre the next round's laws on."""

BATCH, MOST_BATCHES = 2048, 64
"""An estimate is given up if it would take more batches of draws than this."""


class Tail(NamedTuple):
    """A probability and its Monte Carlo error. If `is_bound`, the one wanted is smaller."""

    probability: float
    error: float
    is_bound: bool = False


class _Round(NamedTuple):
    values: np.ndarray
    sums: np.ndarray
    weights: np.ndarray

    def share(self, level: float) -> np.ndarray:
        """Return each draw's estimate of the probability of reaching `level`."""
        return np.where(self.values >= level, self.weights, 0.0)


@dataclass(frozen=True, eq=False)
class TailSampler:
    """Estimates the probability that `statistic`, a function of the sums by label, is large."""

    tilting: Tilting
    statistic: Callable[[np.ndarray], np.ndarray]
    key: int
    _steps: itertools.count[int] = field(default_factory=itertools.count)

    def tail(self, threshold: float, beside: float = 0.0) -> Tail | None:
        """Return the probability of reaching `threshold`, or None if the estimate does not settle.

        `beside` is a probability that this one will be added to, which lowers the precision needed.
        """
        size = self.tilting.sizes.shape[1] * len(self.tilting.labels)
        for laws in (4, *LAWS) if size > 2**15 else LAWS:
            if size * laws > MOST_ODDS:
                break
            last, level = self._climb(laws, threshold, max(SMALLEST, 1e-4 * beside))
            reached = last.share(level).mean()
            if level < threshold and beside:
                return Tail(0.0, 0.0)  # The tail is negligible, or no arrangement is in it.
            is_bound = level < threshold and reached < SMALLEST
            if found := self._estimate(laws, last, level if is_bound else threshold, beside):
                return found._replace(is_bound=is_bound)
        return None

    def _round(self, mixture: Mixture, count: int) -> _Round:
        check_cancelled()
        features, sums, weights = self.tilting.draw(mixture, self.key, next(self._steps), count)
        values = self.statistic(features)
        return _Round(np.where(np.isnan(values), -np.inf, values), sums, weights)

    def _climb(self, laws: int, threshold: float, negligible: float) -> tuple[_Round, float]:
        """Return the last round and the level that it reached, which is at most `threshold`."""
        count, mixture = max(1024, LANES * laws), self.tilting.equal_odds()
        level, stalls = -np.inf, 0
        for _ in range(200):
            last = self._round(mixture, count)
            higher = last.values[last.values > level + 1e-9 * abs(np.nan_to_num(level))]
            stalls = 0 if len(higher) else stalls + 1
            if len(higher):
                kept = np.sort(last.values)[-int(KEPT_SHARE * count)]
                level = min(max(kept, higher.min()), threshold)
            shares = last.share(level)
            if level == threshold or stalls > 2 or shares.mean() < negligible:
                break
            mixture = self.tilting.mixture_for(_chosen(last.sums, shares, laws))
        return last, level

    def _estimate(self, laws: int, last: _Round, level: float, beside: float) -> Tail | None:
        """Fit the mixture to the tail, and then draw from it until the estimate is precise."""
        features, given = self.tilting.as_given()
        given = given[self.statistic(features) >= level]
        for fits in range(5):
            shares = last.share(level)
            if not shares.any() and not len(given):
                return None
            targets = _chosen(last.sums, shares, laws) if shares.any() else given.repeat(laws, 0)
            targets[: len(given)] = given  # The data show one part of the tail for certain.
            mixture = self.tilting.mixture_for(targets)
            count = max(BATCH, LANES * laws)
            rounds = [last := self._round(mixture, count)]
            if not fits:
                continue
            found = last.share(level)
            while True:
                mean = float(found.mean())
                error = mean * float((found / (mean or 1.0)).std()) / len(found) ** 0.5
                wanted = PRECISION * (mean * (mean + beside)) ** 0.5
                if len(rounds) > 1 and mean > 0 and error <= wanted:
                    return Tail(mean, error)
                if not mean or len(rounds) * (error / wanted) ** 2 > MOST_BATCHES:
                    break
                rounds.append(self._round(mixture, count))
                found = np.append(found, rounds[-1].share(level))
            last = _Round(*map(np.concatenate, zip(*rounds)))
        return None


def _chosen(sums: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Return the sums of `count` draws, chosen systematically by their weights.

    Half of the chance goes by the weights' fourth roots, which keeps alive any part of the tail
    that is small so far.
    """
    weights = weights / weights.max()
    chances = weights / weights.sum() + weights**0.25 / (weights**0.25).sum()
    return sums[chances.cumsum().searchsorted((2 * np.arange(count) + 1) / count)]
