"""A Dask cluster as a backend."""

from __future__ import annotations

import asyncio
import contextlib
import importlib.metadata
import queue
import time
import uuid
from collections import Counter
from collections.abc import Coroutine
from concurrent.futures import Future as LocalFuture
from typing import Any

import dask
import distributed

from ..errors import RunError
from .driver import Capacity, Finished
from .pace import Pace
from .parcel import DISTRIBUTION, Parcel, check_version, engine_version, join, run_task
from .plan import Plan
from .shipping import pack, pack_arguments, unpack_outcome
from .task import Outcome

PIECE_BYTES = 8_000_000  # Dask warns of a large graph from 10 MB
ROSTER_SECONDS = 0.5
SHORTEST, LONGEST = 0.02, 0.4  # seconds per task
TASKS_PER_SECOND = 50  # on a large cluster tasks grow, so that the scheduler is never the limit
CONNECT_SECONDS = 10


def patience() -> float:
    """Seconds to wait for a cluster that has no workers, or a scheduler that is silent."""
    return dask.utils.parse_timedelta(dask.config.get("resample-engine.timeout", 30))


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


class Cluster:
    """Sends the plan to the cluster once, and each task to the worker with the least to do.

    Left to itself, Dask would keep the tasks on the one worker that first held the data. All the
    waiting happens in the client's event loop, so the calling thread never blocks on the network.
    """

    def __init__(self, plan: Plan, client: distributed.Client) -> None:
        self._plan = plan
        self._client = client
        self._events: queue.SimpleQueue[tuple[int, int, LocalFuture[Any]] | None]
        self._events = queue.SimpleQueue()
        self._tasks: dict[int, tuple[str | None, distributed.Future, LocalFuture[Any]]] = {}
        self._load: Counter[str | None] = Counter()
        self._threads: dict[str, int] = {}
        self._parcel: distributed.Future | None = None
        self._function = pack(plan.compute, plan.name)
        self._patience = patience()
        self._heard_at = self._staffed_at = self._checked_at = time.monotonic()
        self._silence = 0.0
        self._check_connected()
        self._roster = self._in_loop(self._watch_roster())

    def capacity(self, pace: Pace) -> Capacity:
        threads = sum(self._threads.values())
        longest = max(LONGEST, threads / TASKS_PER_SECOND)
        return Capacity(max(threads, 1), 2 * threads, SHORTEST * longest / LONGEST, longest)

    def submit(self, start: int, stop: int) -> None:
        plan, threads = self._plan, self._threads
        worker = min(threads, key=lambda w: self._load[w] / threads[w], default=None)
        if self._parcel is None:
            function = self._send(self._function, worker)
            self._parcel = self._submit(
                "_load", worker, Parcel, function, plan.name, engine_version()
            )
            self._function = b""
        arguments = self._send(pack_arguments(plan.arguments(start, stop), plan.name), worker)
        future = self._submit(f"-{start}-{stop}", worker, run_task, self._parcel, arguments)
        result = self._in_loop(_result(future))
        self._load[worker] += 1
        self._tasks[start] = worker, future, result
        result.add_done_callback(lambda done: self._events.put((start, stop, done)))

    def wait(self, timeout: float) -> Finished | None:
        try:
            event = self._events.get(timeout=timeout)
        except queue.Empty:
            event = None
        self._check_health()
        if event is None:
            return None
        start, stop, result = event
        worker, future, _ = self._tasks.pop(start)
        self._load[worker] -= 1
        future.release()
        return start, stop, self._outcome(start, stop, result)

    def close(self) -> None:
        # Dask cancels and forgets whatever no future refers to, the data included.
        with contextlib.suppress(RuntimeError):  # the client's loop may have closed
            self._roster.cancel()
            for _, future, result in self._tasks.values():
                result.cancel()
                future.release()
            if self._parcel is not None:
                self._parcel.release()

    def _submit(self, label: str, worker: str | None, *call: Any) -> distributed.Future:
        """A task for `worker`, or for any other if that one dies."""
        # The key is fresh, because Dask answers a known key with its old value.
        key = f"{self._plan.slug}{label}-{uuid.uuid4().hex}"
        place = {"workers": [worker], "allow_other_workers": True} if worker else {}
        try:
            return self._client.submit(*call, key=key, **place)
        except Exception as error:
            raise self._lost() from error

    def _send(self, packed: bytes, worker: str | None) -> bytes | distributed.Future:
        """`packed` as a task's argument: itself if small, or a future that joins its pieces.

        Tasks hold the pieces, because scattered data would die with its worker.
        """
        if len(packed) <= PIECE_BYTES:
            return packed
        pieces = [
            self._submit("_data", worker, join, packed[at : at + PIECE_BYTES])
            for at in range(0, len(packed), PIECE_BYTES)
        ]
        return self._submit("_data", worker, join, *pieces)

    def _outcome(self, start: int, stop: int, result: LocalFuture[Any]) -> Outcome:
        units = self._plan.describe(start, stop)
        try:
            return unpack_outcome(result.result(), self._plan.name)
        except distributed.KilledWorker as error:
            raise RunError(
                f"Workers kept dying on {units}. The function may crash, or use more memory than "
                "a worker has; the workers' logs say which."
            ) from error
        except Exception as error:
            self._check_connected()
            raise RunError(f"The cluster could not compute {units}: {error!r}") from error

    def _in_loop(self, coroutine: Coroutine[Any, Any, Any]) -> LocalFuture[Any]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._client.loop.asyncio_loop)

    async def _watch_roster(self) -> None:
        """Keep the list of workers up to date. None gets a task before its version is checked."""
        client, version = self._client, importlib.metadata.version
        try:
            found = await client.run_on_scheduler(version, DISTRIBUTION)
        except ImportError as error:
            found = error
        check_version("The Dask scheduler", found, engine_version())
        checks: dict[str, asyncio.Future[Any]] = {}
        while True:
            threads = await client.nthreads()
            self._heard_at = time.monotonic()
            # A busy or dying worker is slow to answer, and must not hold up the others.
            for worker in threads.keys() - checks.keys():
                checks[worker] = asyncio.ensure_future(self._check_worker(worker))
            if waiting := [check for check in checks.values() if not check.done()]:
                await asyncio.wait(waiting, timeout=ROSTER_SECONDS)
            passed = {w for w, check in checks.items() if check.done() and check.result()}
            checks = {w: check for w, check in checks.items() if w in passed or not check.done()}
            self._threads = {worker: n for worker, n in threads.items() if worker in passed}
            if threads.keys() & checks.keys():
                self._staffed_at = self._heard_at
            self._events.put(None)
            await asyncio.sleep(ROSTER_SECONDS)

    async def _check_worker(self, worker: str) -> bool:
        """Whether it answered. A standard function asks, as the worker may lack the engine."""
        try:
            answers = await self._client.run(
                importlib.metadata.version, DISTRIBUTION, workers=[worker], on_error="return"
            )
        except Exception:
            return False
        if not isinstance(answers.get(worker), str | ImportError):
            return False
        check_version(f"The worker at {worker}", answers[worker], engine_version())
        return True

    def _check_connected(self) -> None:
        if self._client.status != "running":
            raise self._lost()

    def _check_health(self) -> None:
        self._check_connected()
        if self._roster.done():
            error = None if self._roster.cancelled() else self._roster.exception()
            if isinstance(error, RunError):
                raise error
            raise self._lost() from error
        if self._heard_at - self._staffed_at > self._patience:
            raise RunError(
                f"The cluster has had no workers for {self._patience:g} seconds, so "
                f"{self._plan.name} cannot go on. Start some with `dask worker`, or wait longer "
                "with dask.config.set({'resample-engine.timeout': '10m'})."
            )
        self._check_scheduler_answers()

    def _check_scheduler_answers(self) -> None:
        # Counted in our own waiting, so that time spent elsewhere (a sleeping laptop, a slow
        # consumer) is not blamed on the scheduler.
        now = time.monotonic()
        if self._heard_at > self._checked_at:
            self._silence = 0.0
        self._silence += min(now - self._checked_at, ROSTER_SECONDS)
        self._checked_at = now
        if self._silence > self._patience + 2 * ROSTER_SECONDS:
            raise self._lost()

    def _lost(self) -> RunError:
        return RunError(
            f"The connection to the Dask scheduler was lost during {self._plan.name}. Connect "
            "again and repeat the call; with checkpoint= it resumes where it stopped."
        )


async def _result(future: distributed.Future) -> Any:
    return await future
