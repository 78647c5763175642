"""Runs a plan on this machine, as graphs for Dask's local scheduler.

The first tasks are timed in the calling thread, which is all that a job of a few milliseconds
needs. The rest run as Dask tasks on threads. If those do not scale, they hand their tasks to
worker processes.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import os
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..compat import inside_dask_task, run_graph
from .plan import ItemPlan, Plan
from .progress import Progress
from .ranges import Collector
from .task import Outcome, apply_to_each, attempt, check_time_limit, inside_task

if TYPE_CHECKING:
    from .processes import WorkerProcesses

INLINE_SECONDS = 0.002  # Less work than this is not worth a thread.
GRAPH_SECONDS = 0.005  # On one thread, less work than this is not worth a graph.
IMPORT_SECONDS = 0.05  # Importing Dask takes about this long.
SHORTEST, FIRST, LONGEST = 0.001, 0.02, 0.1  # These are seconds per task.
FEW_TILES = 8  # With fewer tiles per worker, timing one of them alone would idle the others.
GRAPH_TASKS, GRAPH_BYTES = 1024, 64 << 20  # A graph holds its values until it ends.
TRIAL_SECONDS = 0.012  # A function that may hold the GIL is timed this long on each thread.
HOPELESS, GOOD = 0.6, 0.85  # Threads need these shares of a perfect speed-up: at first, and later.
COLD_START, WARM_START = 0.5, 0.03  # Processes must save this many seconds to be worth using.
GRACE_SECONDS = 0.5  # A cancelled run waits this long for its tasks to notice.

_seconds_without_dask = 0.0
call_workers: contextvars.ContextVar[int | None] = contextvars.ContextVar("workers", default=1)
"""The `workers` option of the call that is running."""


def n_cores(asked: int | None) -> int:
    """Return how many cores to use. Within a task, ours or the user's, the others are taken."""
    if inside_task() or (asked is None and inside_dask_task()):
        return 1
    if asked is not None:
        return asked
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _container_quota() or cores or 1)


@functools.cache
def _container_quota() -> int | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            text = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files)
            quota, period = map(int, text.split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


def map_on_threads(
    function: Callable[[Any], Any], items: Sequence[Any], seconds: float
) -> Iterator[Any]:
    """Yield ``function(item)`` for each item, computed on this machine even if there is a cluster.

    This suits a pass that costs less than sending its data. `seconds` guesses its whole time.
    """
    if len(items) < 2 or seconds < INLINE_SECONDS:
        return (function(item) for item in items)
    compute = functools.partial(apply_to_each, function)
    plan = ItemPlan("pass over the rows", compute, seconds=seconds / len(items), items=items)
    run = LocalRun(
        plan, Collector(plan, 0, len(items), Progress(plan, 0, False)), n_cores(call_workers.get())
    )
    return (output for outputs in run.values() for output in outputs)


@dataclass
class _Timings:
    """Totals over some finished tasks."""

    tasks: int = 0
    units: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    best: float = math.inf  # the least time per unit

    def add(self, units: int, outcome: Outcome) -> None:
        self.tasks += 1
        self.units += units
        self.seconds += outcome.seconds
        self.cpu_seconds += outcome.cpu_seconds
        self.best = min(self.best, outcome.seconds / units)


class LocalRun:
    """One plan's run on this machine."""

    def __init__(self, plan: Plan, collector: Collector, workers: int) -> None:
        self._plan, self._collector, self._workers = plan, collector, workers
        self._sizer = collector.sizer
        self._units = self._sizer.units_left
        self._alone, self._threaded = _Timings(), _Timings()
        self._may_hold_gil = plan.holds_gil and workers > 1
        self._judge_at = TRIAL_SECONDS * workers if self._may_hold_gil else math.inf
        self._example: tuple[int, int, Outcome] | None = None
        self._turns: threading.Semaphore | None = None
        self._processes: WorkerProcesses | None = None
        self._is_cancelled = False

    def values(self) -> Generator[Any]:
        """Yield each task's value, in order. No task is running while the caller has one."""
        try:
            while self._sizer.units_left:
                if threads := self._choose_threads():
                    self._run_graph(threads)
                else:
                    self._run_inline()
                yield from self._collector.values()
        finally:
            if self._processes is not None:
                self._processes.close(kill=self._is_cancelled)

    def _choose_threads(self) -> int:
        """Return the number of threads for the next graph, or 0 to run one task inline."""
        sizer, alone = self._sizer, self._alone
        tiles = sizer.units_left / self._plan.grain
        threads = self._workers if tiles > 1 else 1
        few = threads > 1 and tiles < FEW_TILES * threads
        if self._threaded.tasks:
            return self._workers
        if sizer.unit_seconds is None:
            return threads if few else 0
        seconds_left = sizer.units_left * sizer.unit_seconds
        # A first, tiny task is mostly fixed cost or warming up, and says little about the rest.
        if self._plan.seconds is None and alone.seconds < INLINE_SECONDS / 4:
            return 0
        if inside_task():
            if alone.tasks != 1 or alone.seconds > FIRST:
                check_time_limit(seconds_left)
            return 0
        if self._may_hold_gil and not few:
            if seconds_left < 2 * TRIAL_SECONDS:
                threads = 1
            elif alone.tasks < 2 or alone.seconds < TRIAL_SECONDS * 0.8:
                return 0  # Threads will be judged against the speed of one alone.
        is_long = seconds_left > (INLINE_SECONDS if threads > 1 else GRAPH_SECONDS)
        return threads if is_long and _repays_importing_dask(seconds_left) else 0

    def _run_inline(self) -> None:
        timed = self._plan.seconds is not None or self._alone.seconds > INLINE_SECONDS / 4
        seconds = (TRIAL_SECONDS if self._may_hold_gil else FIRST) if timed else INLINE_SECONDS / 2
        start, stop = self._sizer.take(1, 0, seconds, LONGEST)
        outcome = attempt(self._plan.compute, self._plan.arguments(start, stop))
        self._finish(self._alone, (start, stop, outcome))

    def _run_graph(self, threads: int) -> None:
        ranges = self._next_ranges(threads)
        self._collector.progress.start()
        task = functools.partial(self._run_next, ranges)
        finish = functools.partial(self._finish, self._threaded if threads > 1 else self._alone)
        executor = _DaemonThreads(min(threads, len(ranges))) if threads > 1 else None
        try:
            # Queued tasks keep the threads busy while this one waits for the GIL or the disk.
            in_flight = 2 * threads - (executor is None)
            submit = executor.submit if executor else None
            run_graph(self._plan.slug, task, len(ranges), submit, in_flight, finish)
        except BaseException:
            self._is_cancelled = True
            if self._processes is not None:
                self._processes.close(kill=True)
            raise
        finally:
            if executor is not None:
                executor.shutdown(GRACE_SECONDS if self._is_cancelled else 0)

    def _next_ranges(self, threads: int) -> deque[tuple[int, int]]:
        """Return the tasks of the next graph. It has few until the size of their values is seen."""
        sizer, ranges = self._sizer, deque[tuple[int, int]]()
        first = TRIAL_SECONDS / 2 if self._may_hold_gil and threads > 1 else FIRST
        units = GRAPH_BYTES / sizer.unit_bytes if sizer.unit_bytes else 0
        while sizer.units_left and len(ranges) < max(GRAPH_TASKS, FEW_TILES * threads):
            ranges.append(sizer.take(threads, SHORTEST, first, LONGEST))
            is_full = len(ranges) >= FEW_TILES * threads and ranges[-1][1] - ranges[0][0] > units
            if is_full or threads < self._workers:
                break
        return ranges

    def _run_next(self, ranges: deque[tuple[int, int]]) -> tuple[int, int, Outcome]:
        """Compute the first range that is left, so that units finish about in order."""
        while not self._is_cancelled:
            if self._processes is not None and (executor := self._processes.take_idle()):
                start, stop = ranges.popleft()
                outcome = self._processes.run(executor, start, stop)
                return start, stop, outcome or self._compute_here(start, stop)
            if (turns := self._turns) is None or turns.acquire(timeout=FIRST):
                start, stop = ranges.popleft()
                outcome = self._compute_here(start, stop)
                if turns is not None:
                    turns.release()
                return start, stop, outcome
        return 0, 0, Outcome()

    def _compute_here(self, start: int, stop: int) -> Outcome:
        arguments = self._plan.arguments(start, stop)
        return attempt(self._plan.compute, arguments, lambda: self._is_cancelled)

    def _finish(self, timings: _Timings, task: tuple[int, int, Outcome]) -> None:
        start, stop, outcome = task
        if not self._sizer.unit_bytes and isinstance(outcome.value, list) and not inside_task():
            self._sizer.unit_bytes = _size_of(outcome.value[0])
        self._collector.add(start, stop, outcome)
        timings.add(stop - start, outcome)
        if self._example is None and outcome.error is None and outcome.seconds < LONGEST:
            self._example = task
        if self._threaded.seconds > self._judge_at:
            self._judge_threads()

    def _judge_threads(self) -> None:
        """If the threads do not scale, use fewer, and start processes if there is time for that."""
        alone, threaded, workers = self._alone, self._threaded, self._workers
        serial = alone.best
        if (
            alone.cpu_seconds >= alone.seconds / 2
        ):  # The CPU time of a task that waits says nothing.
            serial = min(serial, threaded.cpu_seconds / threaded.units)
        speed_up = workers * serial * threaded.units / threaded.seconds
        is_first_look = self._judge_at < 2 * TRIAL_SECONDS * workers
        if speed_up >= (HOPELESS if is_first_look else GOOD) * workers:
            self._judge_at *= 4  # A short trial can flatter threads, so they are judged again.
            return
        self._judge_at = math.inf
        if alone.tasks:  # Threads that fight for the GIL are slower than fewer would be.
            self._turns = threading.Semaphore(1 if speed_up < 1.2 else math.ceil(2 * speed_up))
        seconds_left = serial * (self._units - alone.units - threaded.units)
        if (saved := seconds_left * (1 / max(speed_up, 1) - 1 / workers)) > WARM_START:
            from . import processes

            if saved > COLD_START or processes.n_warm() >= workers:
                self._processes = processes.WorkerProcesses(self._plan, workers, self._example)


def _repays_importing_dask(seconds: float) -> bool:
    """Whether this work and all that went without Dask before it take longer than its import.

    Until Dask has been imported, no callback of the user's can be waiting for tasks.
    """
    global _seconds_without_dask
    _seconds_without_dask += seconds
    return "dask" in sys.modules or _seconds_without_dask > IMPORT_SECONDS


def _size_of(value: Any) -> int:
    """Return about how many bytes the arrays and tables in a value take, and at least 1."""
    if isinstance(value, list | tuple):
        return 1 + sum(map(_size_of, value))
    size = getattr(value, "size", 0)
    return 1 + 8 * size if isinstance(size, int) else 1


class _DaemonThreads:
    """An executor whose threads cannot keep Python from exiting, as the standard one's can.

    They see the caller's context, such as `np.errstate`, as a task that runs inline does.
    """

    def __init__(self, count: int) -> None:
        self._calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._count = count
        self._threads: list[threading.Thread] = []

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._calls.put((future, function, arguments))
        if len(self._threads) < self._count:
            serve = functools.partial(contextvars.copy_context().run, self._serve)
            self._threads.append(threading.Thread(None, serve, "resample-engine", daemon=True))
            self._threads[-1].start()
        return future

    def shutdown(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for _ in self._threads:
            self._calls.put(None)
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))

    def _serve(self) -> None:
        for future, function, arguments in iter(self._calls.get, None):
            try:
                future.set_result(function(*arguments))
            except BaseException as error:
                future.set_exception(error)
