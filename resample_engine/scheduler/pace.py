"""Cuts a range of units into tasks, sized from the time that earlier ones took."""

from __future__ import annotations

from .plan import Plan
from .task import Outcome

GROWTH = 8  # a task is at most this many times as large as the largest one timed, or else short
GUESS_ERROR = 5  # how far off a plan's guess may be
TASK_BYTES = 8 << 20
TAIL = 0.02  # the last tasks last this share of the run, so workers finish about together


class Pace:
    """The units that are still to be handed out, and what one costs."""

    def __init__(self, plan: Plan, start: int, stop: int) -> None:
        self.position = start
        self.stop = stop
        self.unit_seconds = plan.seconds
        self._total = stop - start
        self._grain = plan.grain
        self._largest = 0
        self._unit_bytes = 0.0
        self._recent_seconds = 0.0
        self._recent_units = 0.0

    @property
    def units_left(self) -> int:
        return self.stop - self.position

    def record(self, units: int, outcome: Outcome) -> None:
        """Learn from a finished task. Old ones fade, as the first may have included compiling."""
        self._recent_seconds = self._recent_seconds / 2 + outcome.seconds
        self._recent_units = self._recent_units / 2 + units
        self.unit_seconds = self._recent_seconds / self._recent_units
        self._unit_bytes = getattr(outcome.value, "nbytes", 0) / units
        self._largest = max(self._largest, units)

    def take(self, workers: int, shortest: float, longest: float) -> tuple[int, int]:
        """The next task's range, meant to last between `shortest` and `longest` seconds."""
        start, grain = self.position, self._grain
        end = (start + int(self._size(workers, shortest, longest))) // grain * grain
        self.position = min(self.stop, max(end, (start // grain + 1) * grain))
        return start, self.position

    def _size(self, workers: int, shortest: float, longest: float) -> float:
        if not self.unit_seconds:
            return GROWTH * self._largest
        if self._largest:
            size = min(
                longest / self.unit_seconds,
                max(GROWTH * self._largest, shortest / self.unit_seconds),
            )
        else:
            size = longest / GUESS_ERROR / self.unit_seconds
        if self._unit_bytes:
            size = min(size, TASK_BYTES / self._unit_bytes)
        if workers > 1:
            # Guided self-scheduling (Polychronopoulos and Kuck, 1987): tasks shrink to the end.
            least = max(shortest / self.unit_seconds, TAIL * self._total / workers)
            size = min(size, max(least, self.units_left / (2 * workers)))
        return size
