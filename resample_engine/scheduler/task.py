"""One task, as it runs anywhere, and what the code inside it can ask."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .blas import OneThread

RESTART_FACTOR = 8
"""A call is stopped for its time limit only if this many times its past work is still to come."""


class Cancelled(BaseException):
    """Ends a task that nobody waits for. It is no `Exception`, so that no handler mistakes it."""


@dataclass
class TooLong(BaseException):
    """Ends a call that would need these `seconds` more, which is over its `time_limit`."""

    seconds: float


@dataclass(frozen=True)
class Outcome:
    """A task's value or exception, and the wall and CPU time that it took."""

    value: Any = None
    error: BaseException | None = None
    seconds: float = 0.0
    cpu_seconds: float = 0.0


class _Current(threading.local):
    is_cancelled: Callable[[], bool] | None = None  # None outside our tasks
    limit: tuple[float, float] | None = None  # the seconds allowed, and when they began


_current = _Current()


def inside_task() -> bool:
    """Return whether this thread is running one of our tasks."""
    return _current.is_cancelled is not None


def check_cancelled() -> None:
    """End the current task if its run was cancelled. Long computations call this between tiles."""
    is_cancelled = _current.is_cancelled
    if is_cancelled is not None and is_cancelled():
        raise Cancelled


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Within a task, raise `TooLong` as soon as a plan is expected to take over `seconds`."""
    outer, _current.limit = _current.limit, (seconds, time.perf_counter())
    try:
        yield
    finally:
        _current.limit = outer


def check_time_limit(seconds_left: float) -> None:
    if _current.limit is not None:
        allowed, began = _current.limit
        if seconds_left > max(allowed, RESTART_FACTOR * (time.perf_counter() - began)):
            raise TooLong(seconds_left)


def call(
    compute: Callable[..., Any],
    arguments: tuple[Any, ...],
    is_cancelled: Callable[[], bool] | None = None,
) -> Any:
    """Run ``compute(*arguments)`` as a task. Within another task, it is cancelled with that one."""
    outer = _current.is_cancelled
    _current.is_cancelled = is_cancelled or outer or bool
    try:
        check_cancelled()
        return compute(*arguments)
    finally:
        _current.is_cancelled = outer


def attempt(
    compute: Callable[..., Any],
    arguments: tuple[Any, ...],
    is_cancelled: Callable[[], bool] | None = None,
) -> Outcome:
    """Like `call`, but timed, on one BLAS thread, and with any exception returned."""
    with OneThread():
        wall, cpu = time.perf_counter(), time.thread_time()
        try:
            value = call(compute, arguments, is_cancelled)
        except BaseException as error:
            return Outcome(error=error)
        return Outcome(value, None, time.perf_counter() - wall, time.thread_time() - cpu)


def apply_to_each(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    """Return ``function(item)`` for each item. This is the body of a task of `Runner.map`."""
    outputs = []
    for item in items:
        check_cancelled()
        outputs.append(function(item))
    return outputs
