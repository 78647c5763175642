"""Lanes: threads that take tasks from one queue, and compute them or pass them to a process."""

from __future__ import annotations

import contextlib
import contextvars
import queue
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..errors import RunError
from .driver import Finished
from .plan import Plan
from .task import Outcome, attempt

if TYPE_CHECKING:
    from .processes import Process

GRACE_SECONDS = 0.5  # how long a cancelled run waits for its tasks to notice
DEATHS = 3  # a task that takes this many processes with it is taken to be the cause


def _start(body: Callable[..., None], *arguments: object) -> threading.Thread:
    # A daemon, so that a function which never returns cannot keep Python from exiting. It sees
    # the caller's context (np.errstate), as a task run inline does.
    run = contextvars.copy_context().run
    thread = threading.Thread(
        target=run, args=(body, *arguments), name="resample-engine", daemon=True
    )
    thread.start()
    return thread


class Lanes:
    """`workers` threads, which give way one by one to processes as those become ready."""

    def __init__(self, plan: Plan, workers: int, finished: queue.SimpleQueue[Finished]) -> None:
        self.threads_wanted = workers
        self._plan = plan
        self._workers = workers
        self._finished = finished
        self._tasks: queue.SimpleQueue[tuple[int, int] | None] = queue.SimpleQueue()
        self._cancelled = threading.Event()
        self._closed = False
        self._processes: dict[int, Process] = {}
        self._ready: set[int] = set()
        self._threads = [_start(self._thread_lane, lane) for lane in range(workers)]

    def submit(self, start: int, stop: int) -> None:
        self._tasks.put((start, stop))

    def add_processes(self) -> None:
        """Start processes in the background. If that fails, the threads just carry on."""
        _start(self._launch)

    def close(self, *, cancel: bool) -> None:
        self._closed = True
        self._tasks.put(None)
        if cancel:
            self._cancelled.set()
            for process in self._processes.copy().values():
                process.kill()
        deadline = time.monotonic() + GRACE_SECONDS
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))

    def _serve(self, run: Callable[[int, int], Outcome], wanted: Callable[[], bool]) -> None:
        while wanted():
            if (task := self._tasks.get()) is None:
                self._tasks.put(None)  # for the next lane
                return
            try:
                outcome = run(*task)
            except BaseException as error:  # a lane that died in silence would hang the run
                outcome = Outcome(error=error)
            self._finished.put((*task, outcome))

    def _thread_lane(self, lane: int) -> None:
        self._serve(
            self._run_here,
            lambda: lane < min(self.threads_wanted, self._workers - len(self._ready)),
        )

    def _run_here(self, start: int, stop: int) -> Outcome:
        arguments = self._plan.arguments(start, stop)
        return attempt(self._plan.compute, arguments, self._cancelled.is_set)

    def _launch(self) -> None:
        import psutil

        from .shipping import Unsendable, pack

        with contextlib.suppress(Unsendable):
            function = pack(self._plan.compute, self._plan.name)
            # While loading, a process holds the data twice.
            if 2 * len(function) * self._workers < psutil.virtual_memory().available:
                for lane in range(self._workers):
                    _start(self._process_lane, lane, function)

    def _process_lane(self, lane: int, function: bytes) -> None:
        from .processes import pool

        try:
            if self._open_process(lane, function):
                self._ready.add(lane)
                self._serve(lambda *task: self._run_there(lane, function, *task), lambda: True)
        finally:
            if (process := self._processes.pop(lane, None)) is not None:
                pool.give_back(process, keep=0 if self._cancelled.is_set() else self._workers)

    def _open_process(self, lane: int, function: bytes) -> bool:
        from .processes import ProcessDied, pool

        with contextlib.suppress(OSError, ProcessDied):
            if not self._closed:
                self._processes[lane] = process = pool.take()
                return not self._cancelled.is_set() and process.load(function, self._plan.name)
        return False

    def _run_there(self, lane: int, function: bytes, start: int, stop: int) -> Outcome:
        from .processes import ProcessDied
        from .shipping import Unsendable, pack_arguments

        plan = self._plan
        for death in range(1, DEATHS + 1):
            try:
                arguments = pack_arguments(plan.arguments(start, stop), plan.name)
                outcome = self._processes[lane].run(arguments, plan.name)
            except Unsendable:
                break
            except ProcessDied as died:
                del self._processes[lane]
                if death == DEATHS or not self._open_process(lane, function):
                    raise RunError(
                        f"Worker processes kept dying ({died}) on {plan.describe(start, stop)}. "
                        "The function may crash, or use more memory than there is."
                    ) from None
            else:
                if not isinstance(outcome.error, Unsendable):
                    return outcome
                break
        return self._run_here(start, stop)  # its items or outputs cannot be pickled
