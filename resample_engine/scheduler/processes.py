"""Worker processes on this machine, for functions that hold the GIL.

Each is a loky executor with one process, so that it gets the data once and its death costs one
task. Loky never imports the caller's script, so a script needs no ``__main__`` guard.
"""

from __future__ import annotations

import contextlib
import multiprocessing.resource_tracker
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from ..compat import kill_executor
from ..errors import RunError
from .evidence import reproduces
from .plan import Plan
from .shipping import Unsendable, execute, pack, pack_arguments, unpack, unpack_outcome
from .task import Outcome

IDLE_SECONDS = 300  # A process waits this long for another call.
DEATHS = 3  # A task that takes this many processes with it is taken to be the cause.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

_warm: list[tuple[ProcessPoolExecutor, float]] = []
"""The executors that earlier calls left, and since when."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_warm.clear)


def n_warm() -> int:
    return sum(time.monotonic() - since < IDLE_SECONDS for _, since in _warm)


class WorkerProcesses:
    """The processes of one plan. They start in the background, and any that fails is not used.

    Each must first reproduce `example`, a task that ran here. One that sees other modules or
    settings than the caller could otherwise compute another statistic.
    """

    def __init__(self, plan: Plan, count: int, example: tuple[int, int, Outcome] | None) -> None:
        self._plan, self._count, self._example = plan, count, example
        self._executors: list[ProcessPoolExecutor] = []
        self._idle: deque[ProcessPoolExecutor] = deque()
        self._lock = threading.Lock()
        self._is_closed = False
        self._key = plan.name, os.urandom(16)  # A warm process may hold another plan's function.
        self._setup: tuple[Any, ...] = ()
        threading.Thread(target=self._start, daemon=True).start()

    def take_idle(self) -> ProcessPoolExecutor | None:
        """Return a process that is ready, if there is one, to be passed to `run`."""
        with contextlib.suppress(IndexError):
            return self._idle.popleft()
        return None

    def run(self, executor: ProcessPoolExecutor, start: int, stop: int) -> Outcome | None:
        """Return a task's outcome, or None if its items or outputs cannot be pickled."""
        for _ in range(DEATHS):
            try:
                outcome = self._call(executor, start, stop)
            except BrokenProcessPool as error:
                executor, death = self._open(), error
            else:
                self._idle.append(executor)
                return None if isinstance(outcome.error, Unsendable) else outcome
        refusal = RunError(
            f"Worker processes kept dying on {self._plan.describe(start, stop)}. The function may "
            "crash, or use more memory than there is."
        )
        refusal.__cause__ = death
        return Outcome(error=refusal)

    def close(self, *, kill: bool) -> None:
        """End the processes, or free their data and keep them for a later call."""
        with self._lock:
            self._is_closed, executors, self._executors = True, self._executors, []
        for executor in executors:
            with contextlib.suppress(RuntimeError):  # Its process has died.
                if not kill and len(_warm) < self._count:
                    executor.submit(_unload, self._key)
                    _warm.append((executor, time.monotonic()))
                    continue
            kill_executor(executor)

    def _start(self) -> None:
        with contextlib.suppress(Exception):  # The threads then carry on alone.
            function = pack(self._plan.compute, self._plan.name)
            self._setup = function, os.getcwd(), sys.path, dict(os.environ)
            # While it loads, a process holds the data twice, and this one holds a copy for it.
            if 3 * len(function) * self._count < psutil.virtual_memory().available:
                if os.name == "posix":  # Ctrl-C must not reach a process that is starting.
                    multiprocessing.resource_tracker.ensure_running()
                    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
                for _ in range(self._count):
                    threading.Thread(target=self._add, daemon=True).start()

    def _add(self) -> None:
        for _ in range(2):  # A warm process may have died while it waited.
            with contextlib.suppress(Exception):
                executor = self._open()
                executor.submit(_load, self._key, *self._setup).result()
                if self._reproduces_example(executor):
                    self._idle.append(executor)
                return

    def _reproduces_example(self, executor: ProcessPoolExecutor) -> bool:
        if self._example is None or not isinstance(self._example[2].value, np.ndarray):
            return True
        start, stop, here = self._example
        return reproduces(here.value, lambda: self._call(executor, start, stop).value)

    def _open(self) -> ProcessPoolExecutor:
        with self._lock:
            if self._is_closed:
                raise RunError("The run has ended.")
            try:
                executor = _warm.pop()[0]
            except IndexError:
                options = {"timeout": IDLE_SECONDS, "env": _ONE_THREAD, "initargs": (os.getpid(),)}
                executor = ProcessPoolExecutor(1, initializer=_set_up_process, **options)
            self._executors.append(executor)
        return executor

    def _call(self, executor: ProcessPoolExecutor, start: int, stop: int) -> Outcome:
        name = self._plan.name
        try:
            arguments = pack_arguments(self._plan.arguments(start, stop), name)
        except Unsendable as refusal:
            return Outcome(error=refusal)
        # A process that is new, or that loky has replaced, asks for the function.
        packed = executor.submit(_run, self._key, arguments).result()
        packed = packed or executor.submit(_run, self._key, arguments, *self._setup).result()
        return unpack_outcome(packed, name)


# What follows runs in the worker processes.

Key = tuple[str, bytes]
_loaded: dict[Key, Callable[..., Any]] = {}


def _set_up_process(parent: int) -> None:
    if os.name == "posix":
        os.setsid()  # Ctrl-C goes to the parent alone.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    os.dup2(2, 1)  # Standard output may hold the results of a command.
    sys.stdout = sys.stderr
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent or (os.name != "posix" and psutil.pid_exists(parent)):
        time.sleep(0.5)
    os._exit(0)


def _load(key: Key, function: bytes, folder: str, path: list[str], variables: dict) -> None:
    sys.path[:] = path
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables | _ONE_THREAD)
    _loaded.clear()
    _loaded[key] = unpack(function, key[0])


def _unload(key: Key) -> None:
    _loaded.pop(key, None)


def _run(key: Key, arguments: bytes, *setup: Any) -> bytes | None:
    if setup:
        _load(key, *setup)
    return execute(lambda: _loaded[key], arguments, key[0]) if key in _loaded else None
