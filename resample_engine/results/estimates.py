"""What the bootstrap's and the jackknife's results share: estimates with intervals."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..caching import cached_property
from ..errors import check_fraction
from ..inference.intervals import NO_ENDS, End
from . import plots
from .base import ReplicatedResult
from .interval import Interval
from .table import MOST_ROWS, number, with_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVEL = 0.95


class Bounds(NamedTuple):
    """One value's interval."""

    low: End
    high: End
    method: str


NO_BOUNDS = Bounds(*NO_ENDS, "none")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EstimateResult(ReplicatedResult):
    """A result with `estimates`, one for each name, and their uncertainty."""

    estimates: np.ndarray

    @abstractmethod
    def _bounds(self, level: float, method: str | None) -> list[Bounds]:
        """Each value's interval."""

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
        return self._distribution

    def confidence_interval(self, level: float = LEVEL, method: str | None = None) -> Interval:
        """A two-sided interval, which unpacks as ``low, high``.

        Parameters
        ----------
        level
            The confidence level.
        method
            For a bootstrap, ``"bca"``, ``"percentile"``, ``"basic"``, ``"normal"`` or
            ``"studentized"``; for a jackknife, ``"t"`` or ``"normal"``. By default it is the one
            that suits the run, and a value that failed too often gets NaN. `Interval.method`
            says which was used.
        """
        usual = method is None and level == LEVEL
        checked = LEVEL if usual else check_fraction("level", level, LEVEL)
        bounds = self._usual if usual else self._bounds(checked, method)
        lows, highs, methods = zip(*bounds)
        label: Any = methods[0]
        if len(set(methods)) > 1:
            import pandas as pd

            label = pd.Series(methods, index=list(self.names))
        return Interval(
            low=self._by_name([end.value for end in lows]),
            high=self._by_name([end.value for end in highs]),
            level=float(level),
            method=label,
            low_error=self._by_name([end.error for end in lows]),
            high_error=self._by_name([end.error for end in highs]),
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

    def _rows(self, errors: Sequence[float]) -> list[list[str]]:
        """The table's rows, given the Monte Carlo `errors` of the standard errors."""
        rows = []
        for j, name in enumerate(self.names[:MOST_ROWS]):
            low, high, method = self._usual[j]
            error = self._summaries[j].standard_error
            # A few wild replicates can make the standard error far wider than the interval.
            spread = min(error, (high.value - low.value) or error)
            rows.append(
                [
                    name,
                    number(self.estimates[j], spread),
                    with_error(error, errors[j], error),
                    with_error(low.value, low.error, spread),
                    with_error(high.value, high.error, spread),
                    method,
                ]
            )
        return rows

    def _plots(self) -> dict[str, Callable[[Axes], None]]:
        picture = self._field("picture") or {}
        columns = self._columns()
        band = self.estimates, np.array(columns["low"]), np.array(columns["high"])
        kinds: dict[str, Callable[[Axes], None]] = {}
        if "at" in picture:
            kinds["curve"] = lambda ax: plots.curve(ax, picture, *band)
        if len(self.names) == 1:
            kinds |= self._single_plots()
        return kinds | {"intervals": lambda ax: plots.intervals(ax, self.names, *band)}

    @abstractmethod
    def _single_plots(self) -> dict[str, Callable[[Axes], None]]:
        """The plots of a statistic with one value."""


HEADER = ("", "estimate", "std. error", "95% low", "95% high", "interval")
