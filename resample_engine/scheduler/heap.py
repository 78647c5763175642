"""Lets a task on a Dask worker reuse the memory of its tiles.

Dask's nanny starts a worker with MALLOC_TRIM_THRESHOLD_ at 64 kB. glibc then returns every
temporary array to the system and fetches the next one page by page, which can take three quarters
of a run. The caller's own process is never touched.
"""

import contextlib
import ctypes
import os
import platform
import threading
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # These are the numbers in malloc.h.
_FIRST_MMAP_THRESHOLD, _LAST_MMAP_THRESHOLD = 128 << 10, 32 << 20
"""Left to itself, glibc raises its threshold from the first to the last, and trims at twice it."""

_lock = threading.Lock()
_tasks = 0


@contextlib.contextmanager
def reusing_memory() -> Iterator[None]:
    """Give glibc its own largest thresholds, until the last thread has left the block."""
    global _tasks
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    is_tuned_by_user = "MALLOC_MMAP_THRESHOLD_" in os.environ
    if not trim.isdecimal() or is_tuned_by_user or platform.libc_ver()[0] != "glibc":
        yield
        return
    with _lock:
        _tasks += 1
        _set_thresholds(2 * _LAST_MMAP_THRESHOLD, _LAST_MMAP_THRESHOLD)
    try:
        yield
    finally:
        with _lock:
            _tasks -= 1
            if not _tasks:
                _set_thresholds(int(trim), _FIRST_MMAP_THRESHOLD)


def _set_thresholds(trim: int, mmap: int) -> None:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, trim)
    mallopt(_M_MMAP_THRESHOLD, mmap)
