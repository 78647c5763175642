"""What runs on a cluster's workers."""

from __future__ import annotations

import functools
import importlib.metadata
import sys
import threading
from collections.abc import Callable
from typing import Any

from ..errors import RunError
from .shipping import execute, unpack

DISTRIBUTION = "resample-engine"


@functools.cache
def engine_version() -> str:
    return importlib.metadata.version(DISTRIBUTION)


def runtime() -> str:
    """The engine's version and Python's, since packed code runs on one Python only."""
    return f"{engine_version()} on Python {sys.version_info.major}.{sys.version_info.minor}"


def check_version(who: str, found: object, wanted: str) -> None:
    """Refuse a process with another version of the engine, whose bits could differ."""
    if found != wanted:
        has = f"{DISTRIBUTION} {found}" if isinstance(found, str) else f"no {DISTRIBUTION}"
        raise RunError(f"{who} has {has}, but the caller has {wanted}. Install that version there.")


class Parcel:
    """A plan's packed function and data. Dask moves it as bytes, and each worker unpacks it once.

    Dask never sees the function itself, because one that a worker cannot import would hang the run.
    """

    def __init__(self, packed: bytes, name: str, version: str) -> None:
        self.name = name
        self._packed = packed
        self._version = version
        self._function: Callable[..., Any] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self._packed, self.name, self._version)

    def __sizeof__(self) -> int:
        return len(self._packed)

    def load(self) -> Callable[..., Any]:
        with self._lock:
            if self._function is None:
                # A worker that has just joined can steal a task before the client has checked it.
                check_version(f"The worker at {_worker().address}", runtime(), self._version)
                self._function = unpack(self._packed, self.name)
            return self._function


def _worker() -> Any:
    from distributed import get_worker

    return get_worker()


def join(*pieces: bytes) -> bytes:
    return b"".join(pieces)


def run_task(parcel: Parcel, arguments: bytes) -> bytes:
    worker = _worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return execute(
        parcel.load, arguments, parcel.name, lambda: task is not None and task.state == "cancelled"
    )
