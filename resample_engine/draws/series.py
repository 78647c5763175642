"""Draws of runs of consecutive rows, for time series. Each stratum is a series of its own."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..data.table import Draw
from ..kernels.series import CIRCULAR, MOVING, STATIONARY, series_rows, series_sums
from .base import Summation, WeightDraws
from .units import Units

KINDS = {"stationary": STATIONARY, "moving": MOVING, "circular": CIRCULAR}


@dataclass(frozen=True, eq=False)
class Runs(Summation, WeightDraws):
    """Block resamples, made of runs of `length` rows or of that mean length."""

    kind: int
    key: int
    units: Units
    length: float

    streams = False

    @property
    def keeps_places(self) -> bool:
        return not self.units.mixes_domains

    keeps_sizes = separates_groups = keeps_places  # type: ignore[assignment]

    def rows(self, start: int, stop: int) -> np.ndarray:
        units = self.units
        drawn = series_rows(self.kind, self.key, start, stop, units.bounds, self.length)
        return drawn if units.order is None else units.unsorted(units.order[drawn])

    def tile(self, start: int, stop: int) -> np.ndarray:
        n = self.units.count
        cells = self.rows(start, stop) + n * np.arange(stop - start)[:, None]
        return np.bincount(cells.ravel(), minlength=cells.size).reshape(-1, n).astype(float)

    def draw(self, i: int) -> Draw:
        return Draw(rows=self.rows(i, i + 1)[0])

    def arrange(self, features: np.ndarray) -> list[np.ndarray]:
        """Each series' running sums."""
        return [
            _running(part.T)
            for part in np.split(self.units.sorted(features), self.units.bounds[1:-1])
        ]

    def sums(self, features: list[np.ndarray], start: int, stop: int) -> np.ndarray:
        slots = np.zeros(len(features), int) if self.units.groups is None else self.units.groups
        out = np.zeros((stop - start, slots.max() + 1, len(features[0])))
        for s, running in enumerate(features):
            out[:, slots[s]] += series_sums(
                self.kind, self.key, start, stop, s, self.length, running
            )
        return out

    def seconds(self, width: int) -> float:
        return (2 + width) * 1e-9 * (self.units.count / self.length + 32)


def _running(columns: np.ndarray) -> np.ndarray:
    """Cumulative sums from 0, each beside the rounding error so far (Knuth's two-sum)."""
    out = np.zeros((len(columns), columns.shape[1] + 1, 2))
    out[:, 1:, 0] = np.cumsum(columns, axis=1)
    before, after = out[:, :-1, 0], out[:, 1:, 0]
    added = after - before
    out[:, 1:, 1] = np.cumsum((before - (after - added)) + (columns - added), axis=1)
    return out


@np.errstate(all="ignore")
def block_length(series: list[np.ndarray], kind: str) -> float:
    """The length that best estimates the variance of the mean of series that share one law.

    Politis and White (2004), with the correction of Patton, Politis and White (2009).
    """
    n = max(map(len, series))
    quiet = max(5, int(math.log10(n)))
    farthest = min(math.ceil(math.sqrt(n)) + quiet, n - 1)
    scale = max(np.ptp(values) for values in series)
    if not scale > 0:
        return 1.0
    covariances = np.sum([_lagged_products((x - x.mean()) / scale, farthest) for x in series], 0)
    total = sum(map(len, series))
    small = np.abs(covariances) < 2 * math.sqrt(math.log10(total) / total) * covariances[0]
    first = next(
        (k for k in range(1, farthest - quiet + 1) if small[k : k + quiet].all()), farthest
    )
    window = min(2 * first, farthest)
    lags = np.arange(1, window + 1)
    tapered = 2 * np.minimum(1, 2 * (1 - lags / window)) * covariances[lags]
    spectrum = covariances[0] + tapered.sum()
    longest = math.ceil(min(3 * math.sqrt(n), n / 3))
    constant = 1.0 if kind == "stationary" else 1.5
    best = (constant * (lags @ tapered / spectrum) ** 2 * n) ** (1 / 3)
    return float(np.clip(np.nan_to_num(best, nan=1), 1, longest))


def _lagged_products(x: np.ndarray, farthest: int) -> np.ndarray:
    size = 1 << (len(x) + farthest).bit_length()
    return np.fft.irfft(np.abs(np.fft.rfft(x, size)) ** 2)[: farthest + 1]
