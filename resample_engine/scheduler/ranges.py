"""Cuts a range of units into tasks, and puts the tasks' values back in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from .plan import Plan
from .progress import Progress
from .task import Outcome

TASK_BYTES = 8 << 20
TAIL = 0.02  # The last tasks take this share of the run, so that workers finish about together.


class TaskSizer:
    """Hands out consecutive ranges of units, sized from the time that earlier ones took."""

    def __init__(self, plan: Plan, start: int, stop: int) -> None:
        self.unit_seconds = plan.seconds
        self.unit_bytes = 0.0
        self._start, self._position, self._stop, self._grain = start, start, stop, plan.grain
        self._recent_seconds = self._recent_units = 0.0

    @property
    def units_left(self) -> int:
        return self._stop - self._position

    def record(self, units: int, outcome: Outcome) -> None:
        """Learn from a finished task. Old ones fade, as the first may have included compiling."""
        self._recent_seconds = self._recent_seconds / 2 + outcome.seconds
        self._recent_units = self._recent_units / 2 + units
        self.unit_seconds = self._recent_seconds / self._recent_units
        self.unit_bytes = getattr(outcome.value, "nbytes", self.unit_bytes * units) / units

    def take(self, workers: int, shortest: float, first: float, longest: float) -> tuple[int, int]:
        """Return the next task's range, which is one tile if nothing is known of the time.

        Tasks last `first` seconds at the start, when the time is least certain, and grow to
        `longest`. With several workers they shrink to `shortest` toward the end, which is guided
        self-scheduling (Polychronopoulos and Kuck, 1987).
        """
        start, grain, size = self._position, self._grain, 0.0
        if unit := self.unit_seconds:
            size = min(longest / unit, max(first / unit, (start - self._start) / (2 * workers)))
            if workers > 1:
                least = max(shortest / unit, TAIL * (self._stop - self._start) / workers)
                size = min(size, max(least, self.units_left / (2 * workers)))
            if self.unit_bytes:
                size = min(size, TASK_BYTES / self.unit_bytes)
        tiles = max((start + int(size)) // grain, start // grain + 1)
        self._position = min(self._stop, tiles * grain)
        return start, self._position


class Collector:
    """Takes finished tasks in any order, and passes their values on in the order of the units.

    An exception keeps its place in that order, so the one raised is that of the first unit to fail.
    `on_value` hears of each value as soon as it is next.
    """

    def __init__(
        self,
        plan: Plan,
        start: int,
        stop: int,
        progress: Progress,
        on_value: Callable[[Any], None] | None = None,
    ) -> None:
        self.sizer = TaskSizer(plan, start, stop)
        self.progress = progress
        self.waiting: dict[int, tuple[int, Outcome]] = {}
        self._on_value = on_value
        self._position = start
        self._ready: deque[Any] = deque()

    def add(self, start: int, stop: int, outcome: Outcome) -> None:
        if outcome.error is None:
            self.sizer.record(stop - start, outcome)
            self.progress.advance(stop - start)
        self.waiting[start] = stop, outcome
        while self._position in self.waiting:
            self._position, outcome = self.waiting.pop(self._position)
            if outcome.error is not None:
                raise outcome.error
            if self._on_value is not None:
                self._on_value(outcome.value)
            self._ready.append(outcome.value)

    def values(self) -> Iterator[Any]:
        """Yield the values that have come into order since the last call."""
        while self._ready:
            yield self._ready.popleft()
