"""One task, as it runs on any backend, and what the code inside it can ask."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .blas import OneThread
from .heap import keeping_tiles


class Cancelled(BaseException):
    """Ends a task that nobody waits for. Not an `Exception`, so that no handler mistakes it."""


@dataclass(frozen=True)
class Outcome:
    """A task's value or exception, and the wall and CPU time that it took."""

    value: Any = None
    error: BaseException | None = None
    seconds: float = 0.0
    cpu_seconds: float = 0.0


class _Current(threading.local):
    is_cancelled: Callable[[], bool] | None = None  # None outside our tasks


_current = _Current()


def inside_task() -> bool:
    """Whether this thread is running one of our tasks."""
    return _current.is_cancelled is not None


def check_cancelled() -> None:
    """End the current task if its run was cancelled. Long computations call this between tiles."""
    is_cancelled = _current.is_cancelled
    if is_cancelled is not None and is_cancelled():
        raise Cancelled


def _never() -> bool:
    return False


def call(
    compute: Callable[..., Any],
    arguments: tuple[Any, ...],
    is_cancelled: Callable[[], bool] | None = None,
) -> Any:
    """``compute(*arguments)`` as a task. Nested in another task, it is cancelled with that one."""
    outer = _current.is_cancelled
    _current.is_cancelled = is_cancelled or outer or _never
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
    with OneThread(), keeping_tiles():
        wall, cpu = time.perf_counter(), time.thread_time()
        try:
            value = call(compute, arguments, is_cancelled)
        except BaseException as error:
            return Outcome(error=error)
        return Outcome(value, None, time.perf_counter() - wall, time.thread_time() - cpu)


def apply_to_each(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    """The body of a task of `Runner.map`."""
    outputs = []
    for item in items:
        check_cancelled()
        outputs.append(function(item))
    return outputs
