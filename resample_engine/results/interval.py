"""The confidence interval that results return."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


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
        kind = "simultaneous " * (self.pointwise_level is not None)
        return f"{100 * self.level:g}% {kind}confidence intervals\n{table.rename_axis(None)!r}"
