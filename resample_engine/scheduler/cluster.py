"""Runs a plan on a Dask cluster."""

from __future__ import annotations

import contextlib
import functools
import queue
import time
import uuid
from collections import Counter
from collections.abc import Generator
from concurrent.futures import Future as LocalFuture
from dataclasses import dataclass
from typing import Any

import distributed

from ..compat import dask_task_is_cancelled, in_loop, inside_dask_task, is_adaptive
from ..errors import RunError
from .heap import reusing_memory
from .monitor import WorkerMonitor, patience
from .plan import Plan
from .ranges import Collector
from .shipping import SerializedFunction, execute, pack, pack_arguments, unpack_outcome
from .task import Outcome

PIECE_BYTES = 8_000_000  # Dask warns of a large graph from 10 MB.
SMALL_BYTES = 500_000
POLL_SECONDS, STALL_SECONDS, CONNECT_SECONDS = 0.1, 5, 10
LONGEST = 0.4  # These are seconds per task.
TASKS_PER_SECOND = 50  # On a large cluster tasks grow, so that the scheduler is never the limit.
IN_FLIGHT, BACKLOG = 2, 16  # So many tasks per thread are sent, and may wait behind a slow one.
ADAPTIVE_IN_FLIGHT = 32  # An adaptive cluster grows only if its threads have over 5 s of work each.


def connect(address: str) -> distributed.Client:
    """Return a client of our own, which does not become the user's default."""
    try:
        timeout = min(CONNECT_SECONDS, patience())
        return distributed.Client(address, set_as_default=False, timeout=timeout)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise RunError(
            f"Cannot reach a Dask scheduler at {address!r} ({error}). Check the address, such as "
            "'tcp://127.0.0.1:8786', and that `dask scheduler` is running there."
        ) from error


@dataclass(frozen=True)
class _Task:
    start: int
    stop: int
    worker: str | None  # This is None for a second try, which Dask places.
    future: distributed.Future
    result: LocalFuture[bytes]


class ClusterRun:
    """Sends the plan to the cluster once, and each task to the worker with the least to do.

    Left to itself, Dask would keep the tasks on the one worker that first held the data. All the
    waiting happens in the client's event loop, so the calling thread never blocks on the network.
    """

    def __init__(self, plan: Plan, collector: Collector, client: distributed.Client) -> None:
        self._plan, self._collector, self._client = plan, collector, client
        self._packed = pack(plan.compute, plan.name)
        self._function: distributed.Future | None = None
        self._demand: distributed.Future | None = None
        self._started = self._proven = False
        self._tasks: dict[int, _Task] = {}
        self._load: Counter[str | None] = Counter()
        self._finished: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self._progressed_at = time.monotonic()
        self._monitor = WorkerMonitor(client, plan.name, lambda: self._finished.put(None))

    def values(self) -> Generator[Any]:
        """Yield each task's value, in order. Closing the generator cancels the rest."""
        self._collector.progress.start()
        try:
            # A Dask task gives up its worker's thread while it waits for tasks that may need it.
            with distributed.worker_client() if inside_dask_task() else contextlib.nullcontext():
                while self._collector.sizer.units_left or self._tasks:
                    self._fill_workers()
                    self._wait()
                    yield from self._collector.values()
        finally:
            # Dask cancels and forgets whatever no future refers to, the data included.
            with contextlib.suppress(RuntimeError):  # The client's loop may have closed.
                self._monitor.close()
                for task in list(self._tasks.values()):
                    self._drop(task)
                for future in filter(None, [self._function, self._demand]):
                    future.release()

    def _fill_workers(self) -> None:
        threads, sizer = self._monitor.threads, self._collector.sizer
        count = max(1, sum(threads.values()))
        depth = ADAPTIVE_IN_FLIGHT if self._proven and is_adaptive(self._client) else IN_FLIGHT
        longest = max(LONGEST, count / TASKS_PER_SECOND)
        if not threads:
            # An adaptive cluster starts its first worker only when it sees a task waiting. This
            # one is harmless to a worker whose version has not been checked.
            if self._monitor.has_answered and (self._demand is None or self._demand.done()):
                self._demand = self._submit("_waiting", time.sleep, POLL_SECONDS)
        elif len(self._collector.waiting) < max(BACKLOG, depth) * count:
            while sizer.units_left and len(self._tasks) < depth * count:
                worker = min(threads, key=lambda w: self._load[w] / threads[w])
                self._start(*sizer.take(count, longest / 20, longest / 5, longest), worker)

    def _wait(self) -> None:
        try:
            task = self._finished.get(timeout=POLL_SECONDS)
        except queue.Empty:
            task = None
        self._monitor.check()
        if task is None or self._tasks.get(task.start) is not task:
            self._rescue_stranded()
        elif self._was_unlucky(task):
            self._try_again(task)
        else:
            self._drop(task)
            self._collector.add(task.start, task.stop, self._outcome(task))

    def _start(self, start: int, stop: int, worker: str | None) -> None:
        arguments = self._send(pack_arguments(self._plan.arguments(start, stop), self._plan.name))
        place = {"workers": [worker], "allow_other_workers": True} if worker else {}
        future = self._submit(f"-{start}-{stop}", _run, self._sent_function(), arguments, **place)
        task = _Task(start, stop, worker, future, in_loop(self._client, _result(future)))
        self._tasks[start] = task
        self._load[worker] += 1
        task.result.add_done_callback(lambda _: self._finished.put(task))

    def _sent_function(self) -> SerializedFunction | distributed.Future:
        """A small function goes with the first task, which may be the only one, to save a trip."""
        first, self._started = not self._started, True
        labels = self._plan.name, SerializedFunction.runtime()
        if first and len(self._packed) <= SMALL_BYTES:
            return SerializedFunction(self._packed, *labels)
        if self._function is None:
            packed, self._packed = self._send(self._packed), b""
            self._function = self._submit("_load", SerializedFunction, packed, *labels)
        return self._function

    def _drop(self, task: _Task) -> None:
        del self._tasks[task.start]
        self._load[task.worker] -= 1
        task.result.cancel()
        task.future.release()

    def _try_again(self, task: _Task) -> None:
        self._drop(task)
        self._start(task.start, task.stop, None)

    def _was_unlucky(self, task: _Task) -> bool:
        """Dask blames a task that several workers held as they died. If the function has worked
        before, the task gets one more chance."""
        error = None if task.result.cancelled() else task.result.exception()
        return isinstance(error, distributed.KilledWorker) and self._proven and bool(task.worker)

    def _rescue_stranded(self) -> None:
        """Dask never wakes a task that found no worker running and whose own worker has gone."""
        threads = self._monitor.threads
        if threads and time.monotonic() - self._progressed_at > STALL_SECONDS:
            for task in list(self._tasks.values()):
                if task.worker is not None and task.worker not in threads:
                    self._try_again(task)

    def _submit(self, label: str, *call: Any, **options: Any) -> distributed.Future:
        # The key is fresh, because Dask answers a known key with its old value.
        key = f"{self._plan.slug}{label}-{uuid.uuid4().hex}"
        try:
            # Without fifo_timeout, Dask runs the last of a burst of tasks first.
            return self._client.submit(*call, key=key, fifo_timeout="0ms", **options)
        except Exception as error:
            raise self._monitor.lost() from error

    def _send(self, packed: bytes) -> bytes | distributed.Future:
        """Return `packed` as a task's argument: itself if small, or a future that joins its pieces.

        Tasks hold the pieces, because scattered data would die with its worker.
        """
        if len(packed) <= PIECE_BYTES:
            return packed
        starts = range(0, len(packed), PIECE_BYTES)
        pieces = [self._submit("_data", _join, packed[at : at + PIECE_BYTES]) for at in starts]
        return self._submit("_data", _join, *pieces)

    def _outcome(self, task: _Task) -> Outcome:
        units = self._plan.describe(task.start, task.stop)
        try:
            packed = task.result.result()
        except distributed.KilledWorker as error:
            raise RunError(
                f"Workers kept dying on {units}. The function may crash, or use more memory than "
                "a worker has; the workers' logs say which."
            ) from error
        except Exception as error:
            self._monitor.check()
            raise RunError(f"The cluster could not compute {units}: {error!r}") from error
        self._proven, self._progressed_at = True, time.monotonic()
        return unpack_outcome(packed, self._plan.name)


async def _result(future: distributed.Future) -> bytes:
    return await future


def _join(*pieces: bytes) -> bytes:
    return b"".join(pieces)


def _run(function: SerializedFunction, arguments: bytes) -> bytes:
    worker = distributed.get_worker()
    is_cancelled = dask_task_is_cancelled(worker)
    load = functools.partial(function.load, worker.address)
    # A worker with no nanny may share the caller's process.
    with reusing_memory() if worker.nanny else contextlib.nullcontext():
        return execute(load, arguments, function.name, is_cancelled)
