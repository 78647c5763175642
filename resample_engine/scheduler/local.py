"""This machine as a backend: inline at first, then threads, then processes, as each comes to pay."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import queue
import threading
import time
from collections.abc import Callable
from pathlib import Path

from .driver import Capacity, Finished
from .pace import Pace
from .plan import Plan
from .task import Outcome, attempt

INLINE_SECONDS = 0.002  # less work than this is not worth a thread
SHORTEST, LONGEST = 0.001, 0.1  # seconds per task
PROBE_TILES = 8  # with fewer tiles per worker, timing one of them alone would idle the others
GRACE_SECONDS = 0.5  # how long a cancelled run waits for its tasks to notice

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


class Local:
    """Runs tasks in the calling thread until it is clear that lanes (threads) would gain."""

    def __init__(self, plan: Plan, workers: int) -> None:
        self._plan = plan
        self._workers = workers
        self._tasks: queue.SimpleQueue[tuple[int, int] | None] = queue.SimpleQueue()
        self._finished: queue.SimpleQueue[Finished] = queue.SimpleQueue()
        self._cancelled = threading.Event()
        self._lanes: list[threading.Thread] = []
        self._inline_seconds = 0.0

    def capacity(self, pace: Pace) -> Capacity:
        if not self._lanes:
            if self._workers == 1 or not self._threads_pay(pace):
                return _INLINE
            for _ in range(self._workers):
                self._open_lane(self._thread_lane)
        return Capacity(self._workers, 2 * self._workers, SHORTEST, LONGEST)

    def submit(self, start: int, stop: int) -> None:
        if self._lanes:
            self._tasks.put((start, stop))
        else:
            outcome = attempt(self._plan.compute, self._plan.arguments(start, stop))
            self._inline_seconds += outcome.seconds
            self._finished.put((start, stop, outcome))

    def wait(self, timeout: float) -> Finished | None:
        try:
            return self._finished.get(timeout=timeout)
        except queue.Empty:
            return None

    def close(self) -> None:
        self._cancelled.set()
        self._tasks.put(None)
        deadline = time.monotonic() + GRACE_SECONDS
        for lane in self._lanes:
            lane.join(max(0.0, deadline - time.monotonic()))

    def _threads_pay(self, pace: Pace) -> bool:
        tiles = pace.units_left / self._plan.grain
        if tiles <= 1:
            return False
        if pace.unit_seconds is None:
            return tiles < PROBE_TILES * self._workers
        # A first, tiny task is mostly fixed cost, and says little about the rest.
        known = self._plan.seconds is not None or self._inline_seconds > INLINE_SECONDS / 4
        return known and pace.units_left * pace.unit_seconds > INLINE_SECONDS

    def _open_lane(self, body: Callable[[], None]) -> None:
        # A daemon, so that a function which never returns cannot keep Python from exiting.
        lane = threading.Thread(target=body, name="resample-engine", daemon=True)
        lane.start()
        self._lanes.append(lane)

    def _thread_lane(self) -> None:
        while (task := self._tasks.get()) is not None:
            self._finished.put((*task, self._run_here(*task)))
        self._tasks.put(None)

    def _run_here(self, start: int, stop: int) -> Outcome:
        return attempt(
            self._plan.compute, self._plan.arguments(start, stop), self._cancelled.is_set
        )
