"""Local worker processes, for functions that hold the GIL.

Each is a fresh interpreter that talks over its standard input and output. It never imports the
caller's script, so no ``__main__`` guard is needed, and it exits when its parent does.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from typing import IO, Any

from .shipping import execute, unpack, unpack_outcome
from .task import Outcome

IDLE_SECONDS = 300  # how long a process waits for another call
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class ProcessDied(Exception):
    """The process ended without answering."""


class Process:
    """The parent's handle on one worker process. One thread uses it at a time."""

    def __init__(self) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD,
            start_new_session=True,  # Ctrl-C goes to the parent alone
        )

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def load(self, function: bytes | None, name: str) -> bool:
        """Have it keep this packed function, or none. False if it could not be unpacked."""
        return self._ask("load", function, name, os.getcwd(), sys.path)

    def run(self, arguments: bytes, name: str) -> Outcome:
        """Call the function that was loaded."""
        return unpack_outcome(self._ask("run", arguments, name), name)

    def kill(self) -> None:
        """End it at once. Any thread may call this."""
        self._child.kill()
        self._child.wait()

    def close(self) -> None:
        self.kill()
        with contextlib.suppress(OSError), self._child:  # leaving it closes the pipes
            pass

    def _ask(self, *request: Any) -> Any:
        assert self._child.stdin and self._child.stdout
        try:
            _write(self._child.stdin, request)
            return pickle.load(self._child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            raise ProcessDied(f"exit status {self._child.returncode}") from None


class _Pool:
    """Processes that an earlier call left warm."""

    def __init__(self) -> None:
        self._idle: list[Process] = []

    def __len__(self) -> int:
        return sum(process.alive for process in self._idle.copy())

    def take(self) -> Process:
        with contextlib.suppress(IndexError):
            while not (process := self._idle.pop()).alive:
                process.close()
            return process
        return Process()

    def give_back(self, process: Process, keep: int) -> None:
        """Free its data and keep it warm, unless `keep` others are waiting already."""
        with contextlib.suppress(ProcessDied):
            if len(self) < keep and process.load(None, ""):
                self._idle.append(process)
            else:
                process.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def forget(self) -> None:
        self._idle = []


pool = _Pool()
atexit.register(pool.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget)


def _write(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()


def serve() -> None:
    """The worker process: answer requests until the parent goes or stops asking."""
    incoming, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a user's function prints must stay out of the replies
    sys.stdout = sys.stderr
    requests: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    threading.Thread(target=_follow, args=(os.getppid(),), daemon=True).start()
    server = _Server()
    with contextlib.suppress(queue.Empty, BrokenPipeError):
        while True:
            _write(replies, server.answer(*requests.get(timeout=IDLE_SECONDS)))
    os._exit(0)


class _Server:
    function: Any = None

    def answer(self, verb: str, *details: Any) -> Any:
        if verb == "load":
            return self._load(*details)
        return execute(lambda: self.function, *details)

    def _load(self, function: bytes | None, name: str, folder: str, path: list[str]) -> bool:
        self.function = None
        sys.path[:] = path
        try:
            os.chdir(folder)
            self.function = function and unpack(function, name)
        except (OSError, ValueError):
            return False
        return True


def _listen(incoming: IO[bytes], requests: queue.SimpleQueue[tuple[Any, ...]]) -> None:
    try:
        while True:
            requests.put(pickle.load(incoming))
    finally:
        os._exit(0)


def _follow(parent: int) -> None:
    # A fork of the parent can hold the pipe open after the parent has died.
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)
