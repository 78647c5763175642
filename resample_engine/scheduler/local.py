"""This machine as a backend: inline, then threads, then processes, as each comes to pay."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import queue
from dataclasses import dataclass
from pathlib import Path

from .driver import Capacity, Finished
from .lanes import Lanes
from .pace import Pace
from .plan import Plan
from .task import Outcome, attempt

INLINE_SECONDS = 0.002  # less work than this is not worth a thread
SHORTEST, LONGEST = 0.001, 0.1  # seconds per task
PROBE_TILES = 8  # with fewer tiles per worker, timing one of them alone would idle the others
TRIAL_SECONDS = 0.05  # per worker, to see whether a function that may hold the GIL scales
GLANCE, HOPELESS = 0.25, 0.6  # a share of the trial, and a share of the speed-up that ends it then
SCALES = 0.85  # the share of a perfect speed-up at which threads are good enough
COLD_START, WARM_START = 0.5, 0.03  # seconds that processes must save to be worth using

_INLINE = Capacity(workers=1, in_flight=1, shortest=SHORTEST, longest=LONGEST)


def available_cores() -> int:
    """The cores that this process may use, by its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _quota() or cores or 1)


@functools.cache
def _quota() -> int | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            text = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files)
            quota, period = map(int, text.split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


@dataclass
class _Tally:
    """Totals over some finished tasks."""

    tasks: int = 0
    units: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0

    def add(self, units: int, outcome: Outcome) -> None:
        self.tasks += 1
        self.units += units
        self.seconds += outcome.seconds
        self.cpu_seconds += outcome.cpu_seconds


class Local:
    """Runs tasks in the calling thread until it is clear that lanes would gain."""

    def __init__(self, plan: Plan, workers: int) -> None:
        self._plan = plan
        self._workers = workers
        self._finished: queue.SimpleQueue[Finished] = queue.SimpleQueue()
        self._in_flight = 0
        self._lanes: Lanes | None = None
        self._inline, self._threaded = _Tally(), _Tally()
        self._best_inline = math.inf  # seconds per unit
        self._judge_at = GLANCE * TRIAL_SECONDS * workers if plan.holds_gil else math.inf

    def capacity(self, pace: Pace) -> Capacity:
        if self._lanes is None:
            if self._workers == 1:
                return _INLINE
            if not self._threads_pay(pace):
                return Capacity(1, 1, 0.0, self._probe_seconds())
            self._lanes = Lanes(self._plan, self._workers, self._finished)
        if self._threaded.seconds > self._judge_at:
            speed_up = self._speed_up()
            glance = self._judge_at < TRIAL_SECONDS * self._workers / 2
            if speed_up >= (HOPELESS if glance else SCALES) * self._workers:
                self._judge_at *= 4  # a short trial can flatter threads, so look again later
            else:
                self._judge_at = math.inf
                self._leave_threads(self._lanes, speed_up, pace)
        # Queued tasks keep the lanes busy while this thread waits for the GIL or writes to disk.
        longest = min(LONGEST, self._judge_at / (2 * self._workers))
        return Capacity(self._workers, 2 * self._workers, SHORTEST, longest)

    def submit(self, start: int, stop: int) -> None:
        self._in_flight += 1
        if self._lanes is not None:
            self._lanes.submit(start, stop)
            return
        outcome = attempt(self._plan.compute, self._plan.arguments(start, stop))
        if isinstance(outcome.error, KeyboardInterrupt):
            raise outcome.error
        self._inline.add(stop - start, outcome)
        self._best_inline = min(self._best_inline, outcome.seconds / (stop - start))
        self._finished.put((start, stop, outcome))

    def wait(self, timeout: float) -> Finished | None:
        try:
            start, stop, outcome = finished = self._finished.get(timeout=timeout)
        except queue.Empty:
            return None
        self._in_flight -= 1
        if self._lanes is not None:
            self._threaded.add(stop - start, outcome)
        return finished

    def close(self) -> None:
        if self._lanes is not None:
            self._lanes.close(cancel=self._in_flight > 0)

    def _probe_seconds(self) -> float:
        """How long an inline task may last while other cores wait for the verdict."""
        if self._plan.holds_gil:
            return TRIAL_SECONDS / 4
        timing = self._plan.seconds is None and self._inline.seconds < INLINE_SECONDS / 4
        return INLINE_SECONDS / 4 if timing else LONGEST

    def _threads_pay(self, pace: Pace) -> bool:
        tiles = pace.units_left / self._plan.grain
        few = tiles < PROBE_TILES * self._workers
        if tiles <= 1 or pace.unit_seconds is None:
            return tiles > 1 and few
        seconds_left = pace.units_left * pace.unit_seconds
        if self._plan.holds_gil and not few:
            # Threads are judged against the speed here. The first task may have been warming up.
            timed = self._inline.tasks > 1 and self._inline.seconds > TRIAL_SECONDS / 5
            return timed and seconds_left > TRIAL_SECONDS / 2
        # A first, tiny task is mostly fixed cost, and says little about the rest.
        known = self._plan.seconds is not None or self._inline.seconds > INLINE_SECONDS / 4
        return known and seconds_left > INLINE_SECONDS

    def _serial_seconds(self) -> float:
        """The time of a unit on one thread."""
        inline, threaded = self._inline, self._threaded
        if inline.cpu_seconds < inline.seconds / 2:  # it waits, so CPU time says nothing
            return self._best_inline
        return min(self._best_inline, threaded.cpu_seconds / threaded.units)

    def _speed_up(self) -> float:
        threaded = self._threaded
        return self._workers * self._serial_seconds() * threaded.units / threaded.seconds

    def _leave_threads(self, lanes: Lanes, speed_up: float, pace: Pace) -> None:
        """Threads do not scale: use processes, if there is time to start them."""
        if self._inline.tasks:  # threads that fight for the GIL are slower than fewer would be
            lanes.threads_wanted = 1 if speed_up < 1.2 else math.ceil(2 * speed_up)
        seconds_left = self._serial_seconds() * pace.units_left
        saved = seconds_left * (1 / max(speed_up, 1) - 1 / self._workers)
        if saved > WARM_START:
            from .processes import pool

            if saved > COLD_START or len(pool) >= self._workers:
                lanes.add_processes()
