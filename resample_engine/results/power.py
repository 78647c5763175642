"""The result of a power simulation."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import check_fraction
from ..inference.intervals import proportion_interval
from ..inference.pvalues import proportion_error
from . import plots
from .base import Result
from .interval import Interval
from .table import MONTE_CARLO, TextTable, probability


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PowerResult(Result):
    """The result of `power`.

    Attributes
    ----------
    pvalues
        The test's p-value on each simulated data set, NaN where it failed.
    alpha
        The test rejects when its p-value is at most this.
    """

    pvalues: np.ndarray
    alpha: float

    @property
    def n_resamples(self) -> int:
        return len(self.pvalues)

    @property
    def n_failed(self) -> int:
        return int(np.isnan(self.pvalues).sum())

    @property
    def power(self) -> float:
        """The share of simulations in which the test rejects."""
        rejected, count = self._counts
        return rejected / count if count else math.nan

    @property
    def monte_carlo_error(self) -> dict[str, float]:
        """The Monte Carlo standard error of ``power``."""
        return {"power": self.largest_error}

    @property
    def largest_error(self) -> float:
        """The Monte Carlo standard error of the power."""
        return float(proportion_error(*self._counts))

    def confidence_interval(self, level: float = 0.95) -> Interval:
        """The Clopper-Pearson interval for the power, which is all Monte Carlo error."""
        level = check_fraction("level", level, 0.95)
        low, high = proportion_interval(*self._counts, level)
        return Interval(
            low=low, high=high, level=level, method="clopper-pearson", low_error=0.0, high_error=0.0
        )

    @property
    def _counts(self) -> tuple[int, int]:
        """The rejections, and the simulations that did not fail."""
        rejected = self.pvalues <= self.alpha * (1 + 1e-12)  # 1 - 0.95 is a p-value of 0.05
        return int(rejected.sum()), self.n_resamples - self.n_failed

    def _notes(self) -> list[str]:
        if not self.n_failed:
            return []
        return [
            f"The test gave no p-value in {self.n_failed:,} of {self.n_resamples:,} simulations; "
            "the power is that among the rest."
        ]

    def _columns(self) -> dict[str, Any]:
        low, high = self.confidence_interval()
        return {
            "power": [self.power],
            "low": low,
            "high": high,
            "alpha": self.alpha,
            "power_mc_error": self.largest_error,
        }

    def _table(self) -> TextTable:
        ends = [f"{end:.4f}" for end in self.confidence_interval()]
        return TextTable(
            above=[self._run_line("simulations")],
            header=("alpha", "power", "95% low", "95% high"),
            rows=[[f"{self.alpha:g}", probability(self.power, self.largest_error), *ends]],
            below=[MONTE_CARLO],
        )

    def _plots(self) -> plots.Kinds:
        return {"power": lambda ax: plots.power(ax, self.pvalues, self.alpha, self.power)}
