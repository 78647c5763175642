"""What the bootstrap's and the jackknife's results share: estimates with intervals."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..caching import cached_property
from ..errors import InputError, check_choice, check_fraction
from ..inference.intervals import NO_ENDS, End
from ..inference.simultaneous import bonferroni_level
from . import plots
from .base import ReplicatedResult
from .interval import Interval
from .table import TextTable, cut_line, number, rows_shown, with_error

LEVEL = 0.95
SIDES = "two-sided", "less", "greater"


class Bounds(NamedTuple):
    """One value's interval."""

    low: End
    high: End
    method: str

    def toward(self, alternative: str) -> Bounds:
        """The interval with the end that a one-sided `alternative` leaves open made infinite."""
        if self.method == "none" or alternative == "two-sided":
            return self
        if alternative == "less":
            return self._replace(low=End(-math.inf, 0.0))
        return self._replace(high=End(math.inf, 0.0))


NO_BOUNDS = Bounds(*NO_ENDS, "none")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EstimateResult(ReplicatedResult):
    """A result with `estimates`, one for each name, and their uncertainty."""

    estimates: np.ndarray

    @abstractmethod
    def _bounds(self, level: float, method: str | None) -> list[Bounds]:
        """Each value's two-sided interval. At a `level` below 0, its ends have crossed."""

    def _simultaneous_level(self, level: float, alternative: str) -> float:
        """The level at which each value's interval must hold for all to hold at once."""
        return bonferroni_level(level, int((~self._undefined).sum()))

    @property
    @abstractmethod
    def _summaries(self) -> Sequence[Any]:
        """Each value's `standard_error` and `bias`."""

    @property
    def _undefined(self) -> np.ndarray:
        return np.isnan(self.estimates)

    @property
    def estimate(self) -> Any:
        """The statistic of the data."""
        return self._by_name(self.estimates)

    @property
    def standard_error(self) -> Any:
        """The estimate's standard error."""
        return self._by_name([summary.standard_error for summary in self._summaries])

    @property
    def bias(self) -> Any:
        """The estimated bias, which is not subtracted from `estimate`."""
        return self._by_name([summary.bias for summary in self._summaries])

    @property
    def distribution(self) -> np.ndarray:
        """The replicates in the order drawn, B or B by k, read-only."""
        return self.replicates[:, 0] if self.scalar else self.replicates.view()

    def confidence_interval(
        self,
        level: float = LEVEL,
        method: str | None = None,
        *,
        alternative: str = "two-sided",
        simultaneous: bool = False,
    ) -> Interval:
        """A confidence interval, which unpacks as ``low, high``.

        Parameters
        ----------
        level
            The confidence level.
        method
            For a bootstrap, ``"expanded"``, ``"bca"``, ``"percentile"``, ``"basic"``, ``"normal"``
            or ``"studentized"``; for a jackknife, ``"t"`` or ``"normal"``. By default each value
            gets the one that suits it and the design, or NaN if no interval would be honest.
            `Interval.method` says which was used.
        alternative
            With ``"less"`` the low end is minus infinity, and with ``"greater"`` the high end is
            infinity.
        simultaneous
            Whether to raise the level of each value's interval until they cover all values at once.
        """
        pointwise = level = check_fraction("level", level, LEVEL)
        check_choice("alternative", alternative, SIDES)
        if not isinstance(simultaneous, bool | np.bool_):
            raise InputError(f"simultaneous={simultaneous!r} must be True or False.")
        if simultaneous:
            pointwise = self._simultaneous_level(level, alternative)
        central = pointwise if alternative == "two-sided" else 2 * pointwise - 1
        usual = method is None and central == LEVEL
        bounds = self._usual if usual else self._bounds(central, method)
        lows, highs, methods = zip(*(each.toward(alternative) for each in bounds))
        label: Any = methods[0]
        if len(set(methods)) > 1:
            label = pd.Series(methods, index=list(self.names))
        return Interval(
            low=self._by_name([end.value for end in lows]),
            high=self._by_name([end.value for end in highs]),
            level=float(level),
            method=label,
            low_error=self._by_name([end.error for end in lows]),
            high_error=self._by_name([end.error for end in highs]),
            pointwise_level=pointwise if simultaneous else None,
        )

    @cached_property
    def _usual(self) -> list[Bounds]:
        return self._bounds(LEVEL, None)

    def _columns(self) -> dict[str, Any]:
        return {
            "estimate": self.estimates,
            "standard_error": [summary.standard_error for summary in self._summaries],
            "bias": [summary.bias for summary in self._summaries],
            "low": [bounds.low.value for bounds in self._usual],
            "high": [bounds.high.value for bounds in self._usual],
            "method": [bounds.method for bounds in self._usual],
        }

    def _table_of(self, run: str, errors: Sequence[float], closing: str) -> TextTable:
        """The table, given the Monte Carlo `errors` of the standard errors."""
        rows = []
        for j in rows_shown(self.names, self._most_rows):
            low, high, method = self._usual[j]
            error = self._summaries[j].standard_error
            # A few wild replicates can make the standard error far wider than the interval.
            spread = min(error, (high.value - low.value) or error)
            rows.append(
                [
                    self.names[j],
                    number(self.estimates[j], spread),
                    with_error(error, errors[j], error),
                    with_error(low.value, low.error, spread),
                    with_error(high.value, high.error, spread),
                    method,
                ]
            )
        header = "", "estimate", "std. error", "95% low", "95% high", "interval"
        below = [*cut_line(len(self.names), shown=self._most_rows), closing]
        return TextTable(above=[self._run_line(run=run)], header=header, rows=rows, below=below)

    def _plots(self) -> plots.Kinds:
        picture = self._field("picture") or {}
        columns = self._columns()
        band = self.estimates, np.array(columns["low"]), np.array(columns["high"])
        kinds: plots.Kinds = {}
        if "at" in picture:
            kinds["curve"] = lambda ax: plots.curve(ax, picture, *band)
        if len(self.names) == 1:
            kinds |= self._single_plots()
        reference = picture.get("reference")
        forest = {"intervals": lambda ax: plots.intervals(ax, self.names, *band, reference)}
        return kinds | forest if reference is None else forest | kinds

    @abstractmethod
    def _single_plots(self) -> plots.Kinds:
        """The plots of a statistic with one value."""
