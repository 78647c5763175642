"""The confidence interval that results return."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from .table import MONTE_CARLO, TextTable, rows_shown, with_error

MOST_ROWS = 100


@dataclass(frozen=True, kw_only=True, eq=False)
class Interval:
    """A confidence interval, which unpacks as ``low, high``.

    Attributes
    ----------
    low, high
        Floats, or Series by name for a statistic with several values.
    level
        The confidence level.
    method
        The method that was used, or ``"none"`` where there is no interval. It is a Series if the
        values differ in this.
    low_error, high_error
        The Monte Carlo standard errors of the ends.
    pointwise_level
        The level of each value's own interval. It is None unless they are simultaneous.
    """

    low: Any
    high: Any
    level: float
    method: Any
    low_error: Any
    high_error: Any
    pointwise_level: float | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.low, self.high))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: int) -> Any:
        return (self.low, self.high)[index]

    def __repr__(self) -> str:
        if isinstance(self.low, float):
            ends = f"low={self.low!r}, high={self.high!r}"
            return f"Interval({ends}, level={self.level:g}, method={self.method!r})"
        table = self.low.to_frame("low").assign(high=self.high, method=self.method)
        return f"{self._title}s\n{table.rename_axis(None)!r}"

    def _repr_html_(self) -> str:
        single = isinstance(self.low, float)
        names = [""] if single else [str(name) for name in self.low.index]
        fields = self.low, self.high, self.low_error, self.high_error, self.method
        table = pd.DataFrame(dict(enumerate(fields)), [""] if single else None).to_numpy()
        rows = []
        for j in rows_shown(names, MOST_ROWS):
            low, high, low_error, high_error, method = table[j]
            spread = (high - low) / 4
            ends = with_error(low, low_error, spread), with_error(high, high_error, spread)
            rows.append([names[j], *ends, method])
        below = [MONTE_CARLO] * any("±" in row[1] + row[2] for row in rows)
        if len(rows) < len(names):
            below.append(f"Only {len(rows)} of {len(names):,} are shown; low and high have all.")
        summary = TextTable(header=["", "low", "high", "method"], rows=rows, below=below)
        return summary.html(self._title + "s" * (not single), [])

    @property
    def _title(self) -> str:
        kind = "simultaneous " * (self.pointwise_level is not None)
        return f"{100 * self.level:g}% {kind}confidence interval"
