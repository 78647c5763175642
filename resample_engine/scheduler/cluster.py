"""A Dask cluster as a backend."""

from __future__ import annotations

import contextlib
import queue
import time
import uuid
from collections import Counter
from concurrent.futures import Future as LocalFuture
from dataclasses import dataclass
from typing import Any

import distributed

from ..errors import RunError
from .driver import Capacity, Finished
from .pace import Pace
from .parcel import Parcel, join, run_task, runtime
from .plan import Plan
from .roster import Roster, in_loop, patience
from .shipping import pack, pack_arguments, unpack_outcome
from .task import Outcome

PIECE_BYTES = 8_000_000  # Dask warns of a large graph from 10 MB
SMALL_BYTES = 500_000
STALL_SECONDS = 5
SHORTEST, LONGEST = 0.02, 0.4  # seconds per task
TASKS_PER_SECOND = 50  # on a large cluster tasks grow, so that the scheduler is never the limit
CONNECT_SECONDS = 10


def connect(address: str) -> distributed.Client:
    """A client of our own, which does not become the user's default."""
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
    worker: str | None  # where it was sent; None for a second try, which Dask places
    future: distributed.Future
    result: LocalFuture[bytes]


class Cluster:
    """Sends the plan to the cluster once, and each task to the worker with the least to do.

    Left to itself, Dask would keep the tasks on the one worker that first held the data. All the
    waiting happens in the client's event loop, so the calling thread never blocks on the network.
    """

    def __init__(self, plan: Plan, client: distributed.Client) -> None:
        self._plan = plan
        self._client = client
        self._function = pack(plan.compute, plan.name)
        self._parcel: distributed.Future | None = None
        self._started = False
        self._tasks: dict[int, _Task] = {}
        self._load: Counter[str | None] = Counter()
        self._finished: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self._succeeded_at: float | None = None
        self._began_at = time.monotonic()
        self._roster = Roster(client, plan.name, on_change=lambda: self._finished.put(None))

    def capacity(self, pace: Pace) -> Capacity:
        threads = sum(self._roster.threads.values())
        longest = max(LONGEST, threads / TASKS_PER_SECOND)
        # An adaptive cluster starts its first worker only when it sees a task waiting.
        in_flight = 2 * threads or int(self._roster.has_answered)
        return Capacity(max(threads, 1), in_flight, SHORTEST * longest / LONGEST, longest)

    def submit(self, start: int, stop: int) -> None:
        threads = self._roster.threads
        self._start(
            start, stop, min(threads, key=lambda w: self._load[w] / threads[w], default=None)
        )

    def wait(self, timeout: float) -> Finished | None:
        try:
            task = self._finished.get(timeout=timeout)
        except queue.Empty:
            task = None
        self._roster.check()
        if task is None or self._tasks.get(task.start) is not task:
            self._rescue_stranded()
            return None
        if self._was_unlucky(task):
            self._try_again(task)
            return None
        self._drop(task)
        return task.start, task.stop, self._outcome(task)

    def close(self) -> None:
        # Dask cancels and forgets whatever no future refers to, the data included.
        with contextlib.suppress(RuntimeError):  # the client's loop may have closed
            self._roster.close()
            for task in list(self._tasks.values()):
                self._drop(task)
            if self._parcel is not None:
                self._parcel.release()

    def _start(self, start: int, stop: int, worker: str | None) -> None:
        plan = self._plan
        arguments = self._send(pack_arguments(plan.arguments(start, stop), plan.name))
        place = {"workers": [worker], "allow_other_workers": True} if worker else {}
        future = self._submit(
            f"-{start}-{stop}", run_task, self._parcel_for_task(), arguments, **place
        )
        task = _Task(start, stop, worker, future, in_loop(self._client, _result(future)))
        self._tasks[start] = task
        self._load[worker] += 1
        task.result.add_done_callback(lambda _: self._finished.put(task))

    def _parcel_for_task(self) -> Parcel | distributed.Future:
        """A small one goes with the first task, which may be the only one, to save a round trip."""
        first, self._started = not self._started, True
        if first and len(self._function) <= SMALL_BYTES:
            return Parcel(self._function, self._plan.name, runtime())
        if self._parcel is None:
            function, self._function = self._send(self._function), b""
            self._parcel = self._submit("_load", Parcel, function, self._plan.name, runtime())
        return self._parcel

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
        proven = self._succeeded_at is not None
        return isinstance(error, distributed.KilledWorker) and proven and task.worker is not None

    def _rescue_stranded(self) -> None:
        """Dask never wakes a task that found no worker running and whose own worker has gone."""
        threads = self._roster.threads
        if threads and time.monotonic() - (self._succeeded_at or self._began_at) > STALL_SECONDS:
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
            raise self._roster.lost() from error

    def _send(self, packed: bytes) -> bytes | distributed.Future:
        """`packed` as a task's argument: itself if small, or a future that joins its pieces.

        Tasks hold the pieces, because scattered data would die with its worker.
        """
        if len(packed) <= PIECE_BYTES:
            return packed
        pieces = [
            self._submit("_data", join, packed[at : at + PIECE_BYTES])
            for at in range(0, len(packed), PIECE_BYTES)
        ]
        return self._submit("_data", join, *pieces)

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
            self._roster.check()
            raise RunError(f"The cluster could not compute {units}: {error!r}") from error
        self._succeeded_at = time.monotonic()
        return unpack_outcome(packed, self._plan.name)


async def _result(future: distributed.Future) -> bytes:
    return await future
