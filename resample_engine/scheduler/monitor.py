"""Watches a cluster during a run: which workers it has, and whether it is still there."""

from __future__ import annotations

import asyncio
import importlib.metadata
import time
from collections.abc import Callable
from weakref import WeakKeyDictionary

import dask
import distributed

from ..compat import in_loop
from ..errors import RunError
from ..installed import DISTRIBUTION, check_version, engine_version

REFRESH_SECONDS = 0.5

_KNOWN: WeakKeyDictionary[distributed.Client, set[str]] = WeakKeyDictionary()
"""The addresses that each client has found to have the right version."""


def patience() -> float:
    """Seconds to wait for a cluster that has no workers, or a scheduler that is silent."""
    return dask.utils.parse_timedelta(dask.config.get("resample-engine.timeout", 30))


class WorkerMonitor:
    """Watches a cluster. `threads` maps each worker of the right version to its threads."""

    def __init__(
        self, client: distributed.Client, name: str, on_change: Callable[[], None]
    ) -> None:
        self.threads: dict[str, int] = {}
        self.has_answered = False
        self._client = client
        self._known = _KNOWN.setdefault(client, set())
        self._name = name
        self._on_change = on_change
        self._patience = patience()
        self._heard_at = self._staffed_at = self._checked_at = time.monotonic()
        self._silence = 0.0
        if client.status != "running":
            raise self.lost()
        self._watching = in_loop(client, self._watch())

    def check(self) -> None:
        """Raise if the run cannot go on."""
        if self._client.status != "running" or self._is_silent():
            raise self.lost()
        if self._watching.done():
            error = None if self._watching.cancelled() else self._watching.exception()
            if isinstance(error, RunError):
                raise error
            raise self.lost() from error
        if self._heard_at - self._staffed_at > self._patience:
            raise RunError(
                f"The cluster has had no workers for {self._patience:g} seconds, so {self._name} "
                "cannot go on. If they died, their logs say why. Start some with `dask worker`, "
                "or wait longer with dask.config.set({'resample-engine.timeout': '10m'})."
            )

    def lost(self) -> RunError:
        return RunError(
            f"The connection to the Dask scheduler was lost during {self._name}. Connect again "
            "and repeat the call; with checkpoint= it resumes where it stopped."
        )

    def close(self) -> None:
        self._watching.cancel()

    def _is_silent(self) -> bool:
        # Only our own waiting counts, so that a sleeping laptop is not blamed on the scheduler.
        now = time.monotonic()
        if self._heard_at > self._checked_at:
            self._silence = 0.0
        self._silence += min(now - self._checked_at, REFRESH_SECONDS)
        self._checked_at = now
        return self._silence > self._patience + 4 * REFRESH_SECONDS

    async def _watch(self) -> None:
        # A standard function asks for versions, as the other side may lack the engine.
        if (scheduler := self._client.scheduler.address) not in self._known:
            try:
                found = await self._client.run_on_scheduler(
                    importlib.metadata.version, DISTRIBUTION
                )
            except ImportError as error:
                found = error
            except ValueError:  # It blocks run_function. The tasks still check their workers.
                found = engine_version()
            check_version("The Dask scheduler", found, engine_version())
            self._known.add(scheduler)
        checks: dict[str, asyncio.Future[bool]] = {}
        while True:
            threads = await self._client.nthreads()
            # A busy or dying worker is slow to answer, and must not hold up the others.
            for worker in threads.keys() - checks.keys():
                checks[worker] = asyncio.ensure_future(self._check_worker(worker))
            if waiting := [check for check in checks.values() if not check.done()]:
                await asyncio.wait(waiting, timeout=REFRESH_SECONDS)
            passed = {w for w, check in checks.items() if check.done() and check.result()}
            checks = {w: check for w, check in checks.items() if w in passed or not check.done()}
            self.threads = {worker: n for worker, n in threads.items() if worker in passed}
            now = time.monotonic()
            if threads.keys() & checks.keys():
                self._staffed_at = now
            self._heard_at, self.has_answered = now, True
            self._on_change()
            await asyncio.sleep(REFRESH_SECONDS)

    async def _check_worker(self, worker: str) -> bool:
        """Whether it answered. Raises if it has another version of the engine, or none."""
        if worker in self._known:
            return True
        try:
            answers = await self._client.run(
                importlib.metadata.version, DISTRIBUTION, workers=[worker], on_error="return"
            )
        except Exception as error:
            return _is_blocked(error)
        if not isinstance(answers.get(worker), str | ImportError):
            return _is_blocked(answers.get(worker))
        check_version(f"The worker at {worker}", answers[worker], engine_version())
        self._known.add(worker)
        return True


def _is_blocked(answer: object) -> bool:
    """Whether a request was among the `blocked_handlers`. Each task checks the version too."""
    return "explicitly disallowed" in str(answer)
